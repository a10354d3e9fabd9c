package jt808

import (
	"fmt"

	"github.com/mqdrill/mqdrill/codec"
)

// ID says what a message is (annex B).
type ID uint16

// The messages whose bodies are decoded. Any other body is [Raw].
const (
	IDTerminalResponse      ID = 0x0001
	IDHeartbeat             ID = 0x0002
	IDLogout                ID = 0x0003
	IDTimeQuery             ID = 0x0004
	IDTerminalResendRequest ID = 0x0005
	IDRegister              ID = 0x0100
	IDAuthenticate          ID = 0x0102
	IDParametersResponse    ID = 0x0104
	IDAttributesResponse    ID = 0x0107
	IDLocation              ID = 0x0200
	IDLocationResponse      ID = 0x0201
	IDLocationBatch         ID = 0x0704
	IDMediaUpload           ID = 0x0801
	IDUplinkData            ID = 0x0900
	IDPlatformResponse      ID = 0x8001
	IDResendRequest         ID = 0x8003
	IDTimeResponse          ID = 0x8004
	IDRegisterResponse      ID = 0x8100
	IDSetParameters         ID = 0x8103
	IDQueryAllParameters    ID = 0x8104
	IDControl               ID = 0x8105
	IDQueryParameters       ID = 0x8106
	IDQueryAttributes       ID = 0x8107
	IDQueryLocation         ID = 0x8201
	IDTrack                 ID = 0x8202
	IDConfirmAlarm          ID = 0x8203
	IDLinkCheck             ID = 0x8204
	IDText                  ID = 0x8300
	IDMediaResponse         ID = 0x8800
)

// The messages of an upgrade, whose bodies are [Raw].
const (
	IDUpgradeResult ID = 0x0108
	IDUpgrade       ID = 0x8108
)

// kind is what is known of one message.
type kind struct {
	name  string
	rule  string // the requirement that gives its layout
	since Edition
	body  func() Body
}

func kindOf[T any, P interface {
	*T
	Body
}](name, section string, since Edition) kind {
	return kind{name, "JT808-" + section + "-1", since, func() Body { return P(new(T)) }}
}

var kinds = map[ID]kind{
	IDTerminalResponse:      kindOf[TerminalResponse]("terminal-response", "8.1", Edition2013),
	IDPlatformResponse:      kindOf[PlatformResponse]("platform-response", "8.2", Edition2013),
	IDHeartbeat:             kindOf[Heartbeat]("heartbeat", "8.3", Edition2013),
	IDTimeQuery:             kindOf[TimeQuery]("time-query", "8.4", Edition2019),
	IDTimeResponse:          kindOf[TimeResponse]("time-response", "8.5", Edition2019),
	IDResendRequest:         kindOf[ResendRequest]("resend-request", "8.6", Edition2013),
	IDTerminalResendRequest: kindOf[TerminalResendRequest]("terminal-resend-request", "8.6", Edition2019),
	IDRegister:              kindOf[Register]("register", "8.8", Edition2013),
	IDRegisterResponse:      kindOf[RegisterResponse]("register-response", "8.9", Edition2013),
	IDLogout:                kindOf[Logout]("logout", "8.10", Edition2013),
	IDAuthenticate:          kindOf[Authenticate]("authenticate", "8.11", Edition2013),
	IDSetParameters:         kindOf[SetParameters]("set-parameters", "8.12", Edition2013),
	IDQueryAllParameters:    kindOf[QueryAllParameters]("query-all-parameters", "8.13", Edition2013),
	IDQueryParameters:       kindOf[QueryParameters]("query-parameters", "8.14", Edition2013),
	IDParametersResponse:    kindOf[ParametersResponse]("parameters-response", "8.15", Edition2013),
	IDControl:               kindOf[Control]("control", "8.16", Edition2013),
	IDQueryAttributes:       kindOf[QueryAttributes]("query-attributes", "8.17", Edition2013),
	IDAttributesResponse:    kindOf[AttributesResponse]("attributes-response", "8.18", Edition2013),
	IDLocation:              kindOf[Location]("location", "8.21", Edition2013),
	IDQueryLocation:         kindOf[QueryLocation]("query-location", "8.22", Edition2013),
	IDLocationResponse:      kindOf[LocationResponse]("location-response", "8.23", Edition2013),
	IDTrack:                 kindOf[Track]("track", "8.24", Edition2013),
	IDConfirmAlarm:          kindOf[ConfirmAlarm]("confirm-alarm", "8.25", Edition2013),
	IDLinkCheck:             kindOf[LinkCheck]("link-check", "8.26", Edition2019),
	IDText:                  kindOf[Text]("text", "8.27", Edition2013),
	IDLocationBatch:         kindOf[LocationBatch]("location-batch", "8.48", Edition2013),
	IDMediaUpload:           kindOf[MediaUpload]("media-upload", "8.51", Edition2013),
	IDMediaResponse:         kindOf[MediaResponse]("media-response", "8.52", Edition2013),
	IDUplinkData:            kindOf[UplinkData]("uplink-data", "8.61", Edition2013),
}

// String returns the message's name, or its number in hex if it has none.
func (id ID) String() string {
	if k, ok := kinds[id]; ok {
		return k.name
	}
	return fmt.Sprintf("0x%04x", uint16(id))
}

// Named returns the message with this name.
func Named(name string) (ID, bool) {
	for id, k := range kinds {
		if k.name == name {
			return id, true
		}
	}
	return 0, false
}

// Sender is the side that sends a message of the standard.
func (id ID) Sender() codec.Side { return codec.Side(id >> 15) }

// LayoutRule returns the requirement that gives the body's layout, or "" for a [Raw] body.
func (id ID) LayoutRule(e Edition) string {
	if k := kinds[id]; e >= k.since {
		return k.rule
	}
	return ""
}

// NewBody returns an empty body of the type that an edition gives the message.
func NewBody(id ID, e Edition) Body {
	if k, ok := kinds[id]; ok && e >= k.since {
		return k.body()
	}
	return &Raw{Of: id}
}

// Body is a pointer to one of this package's message types.
type Body interface {
	ID() ID
	walk(*walker)
}

// Raw is a body that passes through as bytes: that of another message, an
// encrypted one, or one sub-package of several.
type Raw struct {
	Of   ID    `json:"-"`
	Data Bytes `json:"data"`
}

func (b *Raw) ID() ID         { return b.Of }
func (b *Raw) walk(w *walker) { w.bytes("data", rest, &b.Data) }

// Message is a header and a decoded body.
type Message struct {
	Header
	Body Body
}

// Encode returns the message as one frame, whatever it holds.
func (m Message) Encode() []byte { return Frame{m.Header, EncodeBody(m.Edition, m.Body)}.Encode() }

// EncodeBody returns the bytes of a body.
func EncodeBody(e Edition, body Body) []byte {
	w := walker{edition: e, writing: true, out: make([]byte, 0, 64)}
	body.walk(&w)
	return w.out
}

// Decode reads one frame and its body, which may alias packet. With an error,
// Body is still set if only a value is illegal, for a tolerant peer to go on with.
func Decode(from codec.Side, packet []byte) (Message, error) {
	f, err := DecodeFrame(packet)
	if err != nil {
		return Message{Header: f.Header}, err
	}
	return f.Decode(from)
}

// Decode reads the frame's body, as the package's [Decode] does.
func (f Frame) Decode(from codec.Side) (Message, error) { return f.decode(from, &walker{}) }

func (f Frame) decode(from codec.Side, w *walker) (Message, error) {
	m := Message{Header: f.Header}
	w.edition, w.rule, w.in.Data = f.Edition, f.ID.LayoutRule(f.Edition), f.Data
	// In 2013 either side asks for sub-packages with 0x8003 (7.12).
	if w.rule != "" && f.ID.Sender() != from && (f.ID != IDResendRequest || f.Edition != Edition2013) {
		return m, codec.Errorf("JT808-B-1", "message ID", "only the other side sends %s", f.ID)
	}
	if f.Encryption != 0 || f.Total > 1 {
		m.Body = &Raw{Of: f.ID}
	} else {
		m.Body = NewBody(f.ID, f.Edition)
	}
	m.Body.walk(w)
	if w.finish("body"); w.broken {
		m.Body = nil
	}
	return m, w.err
}

// IsAnswer reports whether a message answers another, and so gets no answer
// itself. A resend request counts: its answer is the sub-packages.
func (id ID) IsAnswer() bool {
	switch id {
	case IDTerminalResponse, IDPlatformResponse, IDRegisterResponse, IDTimeResponse, IDParametersResponse,
		IDAttributesResponse, IDLocationResponse, IDMediaResponse, IDResendRequest, IDTerminalResendRequest,
		0x0500, 0x0608, 0x0700, 0x0802, 0x0805: // vehicle control, areas, recorder, media search, camera
		return true
	}
	return false
}

// General returns the body of either side's general response, or nil.
func (m Message) General() *Response {
	switch b := m.Body.(type) {
	case *TerminalResponse:
		return (*Response)(b)
	case *PlatformResponse:
		return (*Response)(b)
	}
	return nil
}

// Resend returns the body of either side's resend request, or nil.
func (m Message) Resend() *ResendRequest {
	switch b := m.Body.(type) {
	case *ResendRequest:
		return b
	case *TerminalResendRequest:
		return (*ResendRequest)(b)
	}
	return nil
}

// From returns the general response as a side sends it.
func (b Response) From(side codec.Side) Body {
	if side == codec.Client {
		return (*TerminalResponse)(&b)
	}
	return (*PlatformResponse)(&b)
}

// From returns the resend request as a side sends it in an edition.
func (b ResendRequest) From(side codec.Side, e Edition) Body {
	if side == codec.Client && e == Edition2019 {
		return (*TerminalResendRequest)(&b)
	}
	return &b
}
