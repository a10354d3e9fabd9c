package jt808

// Bits of a position's status (table 24).
const (
	StatusACC   = 1 << 0 // the ignition is on
	StatusFixed = 1 << 1 // the receiver has a fix
	StatusSouth = 1 << 2
	StatusWest  = 1 << 3
)

// Bits of a position's alarm flags (table 25).
const (
	AlarmEmergency = 1 << 0
	AlarmOverspeed = 1 << 1
)

// Position is the basic location information (table 23).
type Position struct {
	Alarm     uint32 `json:"alarm"`
	Status    uint32 `json:"status"`
	Latitude  uint32 `json:"latitude"`  // millionths of a degree; Status has the hemisphere
	Longitude uint32 `json:"longitude"` // the same
	Altitude  uint16 `json:"altitude"`  // metres
	Speed     uint16 `json:"speed"`     // tenths of a km/h
	Direction uint16 `json:"direction"` // degrees clockwise from north
	Time      Time   `json:"time"`
}

func (p *Position) fields(w *walker) {
	bits(w, "alarm", 4, &p.Alarm)
	bits(w, "status", 4, &p.Status)
	number(w, "latitude", 4, &p.Latitude)
	number(w, "longitude", 4, &p.Longitude)
	number(w, "altitude", 2, &p.Altitude)
	number(w, "speed", 2, &p.Speed)
	number(w, "direction", 2, &p.Direction)
	if p.Direction > 359 {
		w.refuse("JT808-8.21-2", "direction", "%d is past 359", p.Direction)
	}
	w.time("time", &p.Time)
}

// Extra is one item of additional location information (table 26).
type Extra struct {
	ID    uint8 `json:"id"`
	Value Bytes `json:"value"`
}

// Some of the extras of table 27.
const (
	ExtraMileage    = 0x01
	ExtraFuel       = 0x02
	ExtraTyres      = 0x05 // 2019 only
	ExtraCabin      = 0x06 // 2019 only
	ExtraOverspeed  = 0x11
	ExtraSignal     = 0x30
	ExtraSatellites = 0x31
)

var extraSizes = [256]uint8{
	ExtraMileage: 4, ExtraFuel: 2, 0x03: 2, 0x04: 2, ExtraTyres: 30, ExtraCabin: 2, ExtraOverspeed: 5,
	0x12: 6, 0x13: 7, 0x25: 4, 0x2a: 2, 0x2b: 4, ExtraSignal: 1, ExtraSatellites: 1,
}

// Size returns the length that table 27 gives the item, or 0 if it gives none.
func (x Extra) Size(e Edition) int {
	switch {
	case e != Edition2019 && (x.ID == ExtraTyres || x.ID == ExtraCabin):
		return 0
	case x.ID == ExtraOverspeed && len(x.Value) > 0 && x.Value[0] == 0: // in no area, so without an area's ID
		return 1
	}
	return int(extraSizes[x.ID])
}

func (x *Extra) fields(w *walker) {
	bits(w, "extra ID", 1, &x.ID)
	if x.ID == 0 {
		w.refuse("JT808-8.21-5", "extra ID", "it is 0")
	}
	w.bytes("extra value", w.length("extra length", 1, len(x.Value)), &x.Value)
	if size := x.Size(w.edition); size != 0 && size != len(x.Value) {
		w.refuse("JT808-8.21-6", "extra length", "item 0x%02x has %d bytes, and table 27 gives it %d", x.ID, len(x.Value), size)
	}
}

// Location is a location report (8.21).
type Location struct {
	Position
	Extras []Extra `json:"extras,omitempty"`
}

func (*Location) ID() ID { return IDLocation }

func (b *Location) walk(w *walker) {
	b.fields(w)
	list(w, "extra", rest, &b.Extras, (*Extra).fields)
}

// QueryLocation asks where the terminal is now (8.22).
type QueryLocation struct{}

func (*QueryLocation) ID() ID       { return IDQueryLocation }
func (*QueryLocation) walk(*walker) {}

// LocationResponse answers a [QueryLocation] (8.23).
type LocationResponse struct {
	Serial   uint16   `json:"reply_serial"`
	Location Location `json:"location"`
}

func (*LocationResponse) ID() ID { return IDLocationResponse }

func (b *LocationResponse) walk(w *walker) {
	number(w, "reply serial", 2, &b.Serial)
	b.Location.walk(w)
}

// Track asks for reports at another interval for a while; interval 0 ends that (8.24).
type Track struct {
	Interval uint16 `json:"interval"` // seconds
	Validity uint32 `json:"validity"` // seconds
}

func (*Track) ID() ID { return IDTrack }

func (b *Track) walk(w *walker) {
	number(w, "interval", 2, &b.Interval)
	if b.Interval != 0 || w.more(b.Validity != 0) {
		number(w, "validity", 4, &b.Validity)
	}
}

// ConfirmAlarm says that a person has seen an alarm (8.25).
type ConfirmAlarm struct {
	Serial uint16 `json:"alarm_serial"` // 0 for every alarm of the types
	Types  uint32 `json:"types"`
}

func (*ConfirmAlarm) ID() ID { return IDConfirmAlarm }

func (b *ConfirmAlarm) walk(w *walker) {
	number(w, "alarm serial", 2, &b.Serial)
	bits(w, "alarm types", 4, &b.Types)
}

// The kinds of a batch.
const (
	BatchNormal    = 0
	BatchBlindArea = 1 // reports that were stored while the link was down
)

// LocationBatch is several location reports in one message (8.48).
type LocationBatch struct {
	Kind  uint8      `json:"kind"`
	Items []Location `json:"items"`
}

func (*LocationBatch) ID() ID { return IDLocationBatch }

func (b *LocationBatch) walk(w *walker) {
	n := w.length("count", 2, len(b.Items))
	if n == 0 {
		w.refuse("JT808-8.48-2", "count", "it is 0")
	}
	if number(w, "kind", 1, &b.Kind); b.Kind > BatchBlindArea {
		w.refuse("JT808-8.48-2", "kind", "%d is neither 0 nor 1", b.Kind)
	}
	list(w, "item", n, &b.Items, func(item *Location, w *walker) { w.sized("item", item.walk) })
}

// Locations returns the reports that a body holds.
func Locations(body Body) []Location {
	switch b := body.(type) {
	case *Location:
		return []Location{*b}
	case *LocationResponse:
		return []Location{b.Location}
	case *LocationBatch:
		return b.Items
	}
	return nil
}
