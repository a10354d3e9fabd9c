package amqp10

import (
	"slices"
	"strings"
)

// DefaultPriority is the priority of a message that states none.
const DefaultPriority = 4

// Header holds a message's delivery details (3.2.1).
type Header struct {
	Durable       bool
	Priority      Opt[uint8]
	TTL           Opt[uint32] // in milliseconds
	FirstAcquirer bool
	DeliveryCount uint32
}

func (p *Header) fields(w *walker) {
	w.toggle("durable", &p.Durable)
	if w.spent() {
		return
	}
	optional(w, "priority", TypeUbyte, &p.Priority)
	optional(w, "ttl", TypeUint, &p.TTL)
	w.toggle("first-acquirer", &p.FirstAcquirer)
	defaulted(w, "delivery-count", TypeUint, &p.DeliveryCount)
}

// Properties holds a message's standard properties (3.2.4).
type Properties struct {
	MessageID          Value // a ulong, uuid, binary or string, as is CorrelationID
	UserID             []byte
	To                 string
	Subject            string
	ReplyTo            string
	CorrelationID      Value
	ContentType        Symbol
	ContentEncoding    Symbol
	AbsoluteExpiryTime Opt[Timestamp]
	CreationTime       Opt[Timestamp]
	GroupID            string
	GroupSequence      Opt[uint32]
	ReplyToGroupID     string
}

var idTypes = []Type{TypeString, TypeUlong, TypeUUID, TypeBinary}

func (p *Properties) fields(w *walker) {
	w.polymorphic("message-id", &p.MessageID, idTypes...)
	w.binary("user-id", &p.UserID)
	w.string("to", &p.To)
	w.string("subject", &p.Subject)
	if w.spent() {
		return
	}
	w.string("reply-to", &p.ReplyTo)
	w.polymorphic("correlation-id", &p.CorrelationID, idTypes...)
	w.symbol("content-type", &p.ContentType)
	w.symbol("content-encoding", &p.ContentEncoding)
	if w.spent() {
		return
	}
	optional(w, "absolute-expiry-time", TypeTimestamp, &p.AbsoluteExpiryTime)
	optional(w, "creation-time", TypeTimestamp, &p.CreationTime)
	w.string("group-id", &p.GroupID)
	optional(w, "group-sequence", TypeUint, &p.GroupSequence)
	w.string("reply-to-group-id", &p.ReplyToGroupID)
}

func (*Header) Descriptor() Descriptor     { return DescHeader }
func (*Properties) Descriptor() Descriptor { return DescProperties }

// Message is a message of format 0 (3.2). A nil section is left out. The body is
// one of Data, Sequences and Value; with neither of the first two it is Value, even if that is null.
type Message struct {
	Header                *Header
	DeliveryAnnotations   Map
	MessageAnnotations    Map
	Properties            *Properties
	ApplicationProperties Map
	Data                  [][]byte
	Sequences             []List
	Value                 Value
	Footer                Map
}

// Bytes returns the message's encoding.
func (m *Message) Bytes() []byte {
	const dataHead, others = 8, 120 // the most that a data section adds, and what the other sections usually take
	var size int
	for _, data := range m.Data {
		size += dataHead + len(data)
	}
	if size == 0 || m.Header != nil || m.Properties != nil || len(m.DeliveryAnnotations)+len(m.MessageAnnotations)+len(m.ApplicationProperties)+len(m.Footer) > 0 {
		size += others
	}
	return m.Append(make([]byte, 0, size))
}

// Append appends the message's encoding, legal or not.
func (m *Message) Append(b []byte) []byte {
	if m.Header != nil {
		w := walker{mode: writing, out: b}
		start := w.beginWrite(DescHeader)
		m.Header.fields(&w)
		w.endWrite(start)
		b = w.out
	}
	b = appendMapSection(b, DescDeliveryAnnotations, m.DeliveryAnnotations)
	b = appendMapSection(b, DescMessageAnnotations, m.MessageAnnotations)
	if m.Properties != nil {
		w := walker{mode: writing, out: b}
		start := w.beginWrite(DescProperties)
		m.Properties.fields(&w)
		w.endWrite(start)
		b = w.out
	}
	b = appendMapSection(b, DescApplicationProperties, m.ApplicationProperties)
	for _, data := range m.Data {
		b = appendVariable(appendDescriptor(b, DescData), CodeVbin8, data)
	}
	for _, sequence := range m.Sequences {
		b = appendList(appendDescriptor(b, DescSequence), sequence)
	}
	if m.Value != nil || len(m.Data)+len(m.Sequences) == 0 {
		b = AppendValue(appendDescriptor(b, DescValue), m.Value)
	}
	return appendMapSection(b, DescFooter, m.Footer)
}

func appendMapSection(b []byte, d Descriptor, m Map) []byte {
	if m == nil {
		return b
	}
	return appendMap(appendDescriptor(b, d), m)
}

// DecodeMessage reads the payload of a whole delivery. With an error it returns what it could read.
func DecodeMessage(payload []byte) (m Message, err error) {
	err = m.Decode(payload)
	return m, err
}

// Decode is [DecodeMessage] for a stream of messages: it writes over the sections that m has, to save allocating them.
func (m *Message) Decode(payload []byte) error {
	old := *m
	*m = Message{Data: old.Data[:0]}
	w := walker{decoder: decoder{data: payload}}
	var last, body Descriptor
	for len(w.data) > 0 {
		d := w.section()
		if w.lost {
			break
		}
		repeatable := d == DescData || d == DescSequence
		w.field = d.String()
		w.refuse(d < last || d == last && !repeatable, "AMQP10-3.2-4", w.field, "is repeated or out of order")
		if isBody(d) {
			w.refuse(body != 0 && body != d, "AMQP10-3.2-5", w.field, "follows a body of another kind")
			body = d
		}
		last = d
		m.readSection(&w, d, &old)
	}
	if len(m.Data) == 0 && old.Data == nil {
		m.Data = nil // and not the room that was reserved
	}
	w.refuse(body == 0, "AMQP10-3.2-5", "message", "has no body")
	if p := m.Properties; p != nil && p.ContentEncoding != "" {
		w.refuse(body != DescData, "AMQP10-3.2.4-3", "content-encoding", "is set, and the body is not data")
		w.refuse(strings.EqualFold(string(p.ContentEncoding), "identity"), "AMQP10-3.2.4-4", "content-encoding", "is identity")
	}
	return w.err
}

func isSection(d Descriptor) bool { return d >= DescHeader && d <= DescFooter }
func isBody(d Descriptor) bool    { return d >= DescData && d <= DescValue }

// section reads the descriptor of a message's next section.
func (d *decoder) section() Descriptor {
	if b := d.data; len(b) > 2 && Code(b[0]) == CodeDescribed && Code(b[1]) == CodeSmallUlong && isSection(Descriptor(b[2])) {
		d.data = b[3:]
		return Descriptor(b[2])
	}
	d.field = "message"
	if d.code() == CodeDescribed {
		if descriptor := d.descriptor(); isSection(descriptor) {
			return descriptor
		}
	}
	d.fail("AMQP10-3.2-4", "holds a value that is not a section")
	return 0
}

func (m *Message) readSection(w *walker, d Descriptor, old *Message) {
	switch d {
	case DescHeader:
		m.Header = renew(old.Header)
		c, after := w.beginRead(d)
		m.Header.fields(w)
		w.endRead(c, after)
	case DescProperties:
		if old.Properties == nil {
			m.reserve(old)
		} else {
			m.Properties = renew(old.Properties)
		}
		c, after := w.beginRead(d)
		m.Properties.fields(w)
		w.endRead(c, after)
	case DescDeliveryAnnotations:
		m.DeliveryAnnotations = w.annotations(old.DeliveryAnnotations)
		if v := m.DeliveryAnnotations.Get(Symbol("rejected")); v != nil {
			described, _ := v.(Described)
			w.refuse(DescriptorOf(described.Descriptor) != DescError, "AMQP10-3.2.2-1", w.field, `"rejected" is not an error`)
		}
	case DescMessageAnnotations:
		m.MessageAnnotations = w.annotations(old.MessageAnnotations)
	case DescFooter:
		m.Footer = w.annotations(old.Footer)
	case DescApplicationProperties:
		m.ApplicationProperties = w.mapSection(old.ApplicationProperties)
		w.refuse(slices.ContainsFunc(m.ApplicationProperties, func(p Pair) bool {
			t := TypeOf(p.Value)
			return TypeOf(p.Key) != TypeString || t >= TypeList && t <= TypeArray
		}), "AMQP10-3.2.5-1", w.field, "has a key that is not a string, or a value that is a list, map or array")
	case DescData:
		if c := w.code(); w.holds(c, TypeBinary) {
			m.Data = append(m.Data, w.sized(c))
		}
	case DescSequence:
		if c := w.code(); w.holds(c, TypeList) {
			m.Sequences = append(m.Sequences, w.decoder.list(c))
		}
	case DescValue:
		m.Value = w.value()
	}
}

// reserve makes room, in one allocation, for the properties and for what usually follows them.
func (m *Message) reserve(old *Message) {
	room := new(struct {
		properties Properties
		pairs      [1]Pair
		data       [1][]byte
	})
	m.Properties = &room.properties
	if old.ApplicationProperties == nil {
		old.ApplicationProperties = room.pairs[:0]
	}
	if m.Data == nil {
		m.Data = room.data[:0]
	}
}

func renew[T Header | Properties](p *T) *T {
	if p == nil {
		return new(T)
	}
	var zero T
	*p = zero
	return p
}

// holds reports whether a section holds its type, and skips it otherwise.
func (d *decoder) holds(c Code, t Type) bool {
	if c.Type() != t {
		d.mistyped(c, t.String())
	}
	return c.Type() == t
}

func (d *decoder) mapSection(into Map) Map {
	if c := d.code(); d.holds(c, TypeMap) {
		return d.pairs(c, into)
	}
	return nil
}

func (w *walker) annotations(into Map) Map {
	m := w.mapSection(into)
	w.refuse(slices.ContainsFunc(m, func(p Pair) bool { return TypeOf(p.Key) != TypeSymbol && TypeOf(p.Key) != TypeUlong }),
		"AMQP10-3.2.10-1", w.field, "has a key that is neither a symbol nor a ulong")
	return m
}

// Section is one section of a message, as it was encoded.
type Section struct {
	Descriptor Descriptor
	Bytes      []byte
}

// Bare reports whether the section is part of the bare message, which no intermediary may touch.
func (s Section) Bare() bool { return s.Descriptor >= DescProperties && s.Descriptor <= DescValue }

// Sections cuts a message into its sections without reading what they hold. The rest is
// what follows the last whole section, which is nothing in a complete message.
func Sections(payload []byte) (sections []Section, rest []byte) {
	for d := (decoder{data: payload}); len(d.data) > 0; {
		descriptor := d.section()
		d.skip()
		if d.lost {
			break
		}
		n := len(payload) - len(d.data)
		sections, payload = append(sections, Section{descriptor, payload[:n:n]}), d.data
	}
	return sections, payload
}

// skip passes over a value by its size.
func (d *decoder) skip() {
	for values := 1; values > 0 && !d.lost; values-- {
		switch c := d.code(); {
		case c == CodeDescribed:
			values += 2
		case c >= CodeVbin8:
			d.sized(c)
		default:
			d.take(uint64(c.width()))
		}
	}
}

// Bare returns the bytes of a message's bare message.
func Bare(payload []byte) []byte {
	var bare []byte
	sections, _ := Sections(payload)
	for _, s := range sections {
		if s.Bare() {
			bare = append(bare, s.Bytes...)
		}
	}
	return bare
}
