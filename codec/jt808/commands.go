package jt808

// Control orders a reset, a change of server or the like (8.16).
type Control struct {
	Command   uint8  `json:"command"`
	Arguments String `json:"arguments"` // separated by semicolons
}

func (*Control) ID() ID { return IDControl }

func (b *Control) walk(w *walker) {
	number(w, "command", 1, &b.Command)
	w.text("arguments", rest, &b.Arguments)
}

// QueryAttributes asks what the terminal is (8.17).
type QueryAttributes struct{}

func (*QueryAttributes) ID() ID       { return IDQueryAttributes }
func (*QueryAttributes) walk(*walker) {}

// AttributesResponse answers a [QueryAttributes] (8.18).
type AttributesResponse struct {
	Type       uint16 `json:"type"`
	Maker      String `json:"maker"`
	Model      String `json:"model"`
	TerminalID String `json:"terminal_id"`
	ICCID      Bytes  `json:"iccid"` // ten bytes; issued ones hold the digits A to F too
	Hardware   String `json:"hardware"`
	Firmware   String `json:"firmware"`
	GNSS       uint8  `json:"gnss"`
	Radio      uint8  `json:"radio"`
}

func (*AttributesResponse) ID() ID { return IDAttributesResponse }

func (b *AttributesResponse) walk(w *walker) {
	bits(w, "terminal type", 2, &b.Type)
	w.padded("maker", 5, &b.Maker)
	w.padded("model", byEdition(w, 20, 30), &b.Model)
	walkTerminalID(w, &b.TerminalID)
	w.bytes("ICCID", 10, &b.ICCID)
	w.text("hardware version", w.length("hardware version length", 1, len(b.Hardware)), &b.Hardware)
	w.text("firmware version", w.length("firmware version length", 1, len(b.Firmware)), &b.Firmware)
	bits(w, "GNSS module", 1, &b.GNSS)
	bits(w, "communication module", 1, &b.Radio)
}

// MaxText is the longest text for the driver, in bytes.
const MaxText = 1024

// TextOnDisplay is the flag that shows a text on the terminal's display.
const TextOnDisplay = 1 << 2

// The types of a 2019 text.
const (
	TextNotice  = 1
	TextService = 2
)

// Text is a message for the driver (8.27).
type Text struct {
	Flags uint8  `json:"flags"`
	Type  uint8  `json:"text_type,omitempty"` // 2019 only
	Text  String `json:"text"`
}

func (*Text) ID() ID { return IDText }

func (b *Text) walk(w *walker) {
	bits(w, "flags", 1, &b.Flags)
	if w.edition == Edition2019 {
		number(w, "text type", 1, &b.Type)
		if b.Type != TextNotice && b.Type != TextService {
			w.refuse(w.rule, "text type", "%d is neither 1 nor 2", b.Type)
		}
	}
	w.text("text", rest, &b.Text)
	if len(b.Text) > MaxText {
		w.refuse(w.rule, "text", "it has %d bytes, and the most is %d", len(b.Text), MaxText)
	}
}

// MediaUpload is a picture or a recording, with where it was made (8.51).
type MediaUpload struct {
	Media    uint32   `json:"media_id"`
	Type     uint8    `json:"type"`
	Format   uint8    `json:"format"`
	Event    uint8    `json:"event"`
	Channel  uint8    `json:"channel"`
	Position Position `json:"position"`
	Data     Bytes    `json:"data"`
}

func (*MediaUpload) ID() ID { return IDMediaUpload }

func (b *MediaUpload) walk(w *walker) {
	walkMediaID(w, &b.Media)
	number(w, "media type", 1, &b.Type)
	number(w, "format", 1, &b.Format)
	number(w, "event", 1, &b.Event)
	number(w, "channel", 1, &b.Channel)
	b.Position.fields(w)
	w.bytes("data", rest, &b.Data)
}

func walkMediaID(w *walker, id *uint32) {
	if number(w, "media ID", 4, id); *id == 0 {
		w.refuse(w.rule, "media ID", "it is 0")
	}
}

// MediaResponse confirms a [MediaUpload], or asks for some of its sub-packages again (8.52).
type MediaResponse struct {
	Media    uint32   `json:"media_id"`
	Packages []uint16 `json:"packages,omitempty"`
}

func (*MediaResponse) ID() ID { return IDMediaResponse }

func (b *MediaResponse) walk(w *walker) {
	walkMediaID(w, &b.Media)
	if w.more(len(b.Packages) > 0) {
		walkPackages(w, 1, &b.Packages)
	}
}

// UplinkData carries data that the standard does not define (8.61).
type UplinkData struct {
	Type uint8 `json:"type"`
	Data Bytes `json:"data"`
}

func (*UplinkData) ID() ID { return IDUplinkData }

func (b *UplinkData) walk(w *walker) {
	bits(w, "type", 1, &b.Type)
	w.bytes("data", rest, &b.Data)
}
