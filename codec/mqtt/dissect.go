package mqtt

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// Dissect implements [codec.Format].
func (v Version) Dissect(from codec.Side, packet []byte) (codec.Dissection, error) {
	p, err := v.Decode(from, packet)
	if p == nil {
		name := v.Type(from, packet)
		return codec.Dissection{
			Summary: name + " " + codec.Brief(packet),
			Fields:  []codec.Field{{Name: "Packet Type", Value: name}},
		}, err
	}
	s := v.sheet(p, packet[0])
	return codec.Dissection{Summary: s.summary.String(), Fields: s.fields}, err
}

// Summary returns a packet's line in a transcript.
func (v Version) Summary(p Packet) string {
	if raw, ok := p.(Raw); ok {
		return raw.Type().String() + " " + codec.Brief(raw)
	}
	return v.sheet(p, p.Type().Header()).summary.String()
}

// sheet collects a packet's fields and, for those worth a glance, its summary.
type sheet struct {
	v       Version
	t       Type
	summary strings.Builder
	fields  []codec.Field
}

// maxSummary is the length, in bytes, past which a summary takes no more fields.
const maxSummary = 400

func (s *sheet) note(text string) {
	switch {
	case s.summary.Len() < maxSummary:
		s.summary.WriteString(" " + text)
	case !strings.HasSuffix(s.summary.String(), " …"):
		s.summary.WriteString(" …")
	}
}

func (s *sheet) field(name, value string) {
	s.fields = append(s.fields, codec.Field{Name: name, Value: value})
}

func (s *sheet) number(name, key string, n int) {
	s.field(name, strconv.Itoa(n))
	s.note(key + "=" + strconv.Itoa(n))
}

func (s *sheet) text(name, key, value string) {
	s.field(name, codec.Show(value))
	s.note(key + "=" + codec.Brief(value))
}

func (s *sheet) flag(name, key string, set bool) {
	s.field(name, strconv.Itoa(int(bit(set, 1))))
	if set {
		s.note(key)
	}
}

func (s *sheet) id(id uint16) { s.number("Packet Identifier", "id", int(id)) }

func (s *sheet) codes(codes ...Code) {
	name := "Reason Code"
	if s.v != V5 {
		name = "Return Code"
	}
	for _, c := range codes {
		s.field(name, s.v.Explain(s.t, c))
		s.note("code=" + s.v.Explain(s.t, c))
	}
}

// outcome shows a reason code that may have been left out, and properties.
func (s *sheet) outcome(code Code, form Form, props Properties) {
	if s.v == V5 && (code != Success || form != Shortest) {
		s.codes(code)
	}
	s.properties("Properties", props)
}

// String shows the property as a summary does.
func (p Property) String() string {
	return strings.ToLower(strings.ReplaceAll(p.ID.String(), " ", "-")) + "=" + p.value(codec.Brief)
}

func (p Property) value(show func(string) string) string {
	switch {
	case p.ID.Numeric():
		return strconv.FormatUint(uint64(p.Num), 10)
	case p.ID == UserProperty:
		return show(p.Name) + ":" + show(p.Text)
	case p.ID == AuthData || !p.ID.Known():
		return hidden(p.Text)
	}
	return show(p.Text)
}

func hidden(secret string) string { return fmt.Sprintf("(%d bytes)", len(secret)) }

func (s *sheet) properties(name string, props Properties) {
	if len(props) == 0 || s.v != V5 {
		return
	}
	group := codec.Field{Name: name}
	for _, p := range props {
		group.Fields = append(group.Fields, codec.Field{Name: p.ID.String(), Value: p.value(codec.Show)})
		s.note(p.String())
	}
	s.fields = append(s.fields, group)
}

func (v Version) sheet(p Packet, header byte) *sheet {
	s := &sheet{v: v, t: p.Type()}
	s.summary.WriteString(s.t.String())
	s.field("Packet Type", s.t.String())
	if s.t != PUBLISH && header != s.t.Header() {
		s.field("Flags", fmt.Sprintf("%04b", header&15))
		s.note(fmt.Sprintf("flags=%04b", header&15))
	}
	switch p := p.(type) {
	case *Connect:
		s.connect(p)
	case *Connack:
		s.flag("Session Present", "session-present", p.SessionPresent)
		s.codes(p.Code)
		s.properties("Properties", p.Props)
	case *Publish:
		s.flag("DUP", "dup", p.Dup)
		s.number("QoS", "qos", int(p.QoS))
		s.flag("RETAIN", "retain", p.Retain)
		if p.QoS > QoS0 {
			s.id(p.ID)
		}
		s.text("Topic Name", "topic", p.Topic)
		s.properties("Properties", p.Props)
		s.text("Payload", "payload", view(p.Payload))
	case *Ack:
		s.id(p.ID)
		s.outcome(p.Code, p.Form, p.Props)
	case *Subscribe:
		s.id(p.ID)
		s.properties("Properties", p.Props)
		for _, f := range p.Filters {
			s.subscription(f)
		}
	case *Suback:
		s.id(p.ID)
		s.properties("Properties", p.Props)
		s.codes(p.Codes...)
	case *Unsubscribe:
		s.id(p.ID)
		s.properties("Properties", p.Props)
		for _, f := range p.Filters {
			s.text("Topic Filter", "filter", f)
		}
	case *Unsuback:
		s.id(p.ID)
		s.properties("Properties", p.Props)
		s.codes(p.Codes...)
	case *Disconnect:
		s.outcome(p.Code, p.Form, p.Props)
	case *Auth:
		s.outcome(p.Code, WithCode, p.Props)
	}
	return s
}

func (s *sheet) connect(c *Connect) {
	level := c.Version
	if level == 0 {
		level = s.v
	}
	if c.Protocol != "" {
		s.text("Protocol Name", "protocol", c.Protocol)
	} else {
		s.field("Protocol Name", codec.Show(level.ProtocolName()))
	}
	s.number("Protocol Level", "level", int(level))
	s.field("Connect Flags", fmt.Sprintf("%08b", c.Flags()))
	if c.FlipFlags != 0 {
		s.note(fmt.Sprintf("connect-flags=%08b", c.Flags()))
	}
	if s.v == V5 {
		s.flag("Clean Start", "clean", c.CleanStart)
	} else {
		s.flag("Clean Session", "clean", c.CleanStart)
	}
	s.number("Keep Alive", "keep-alive", int(c.KeepAlive))
	s.properties("Properties", c.Props)
	s.text("Client Identifier", "client", c.ClientID)
	if w := c.Will; w != nil {
		s.text("Will Topic", "will-topic", w.Topic)
		s.number("Will QoS", "will-qos", int(w.QoS))
		s.flag("Will Retain", "will-retain", w.Retain)
		s.properties("Will Properties", w.Props)
		s.text("Will Payload", "will-payload", view(w.Payload))
	}
	if c.Username != nil {
		s.text("User Name", "user", *c.Username)
	}
	if c.Password != nil {
		s.field("Password", hidden(*c.Password))
		s.note("password=" + hidden(*c.Password))
	}
}

func (s *sheet) subscription(f Subscription) {
	outer := s.fields
	s.fields = nil
	s.text("Topic Filter", "filter", f.Filter)
	s.number("QoS", "qos", int(f.QoS))
	if s.v == V5 {
		s.flag("No Local", "no-local", f.NoLocal)
		s.flag("Retain As Published", "retain-as-published", f.RetainAsPublished)
		s.field("Retain Handling", strconv.Itoa(int(f.RetainHandling)))
		if f.RetainHandling != SendRetained {
			s.note(fmt.Sprintf("retain-handling=%d", f.RetainHandling))
		}
	}
	if f.Reserved != 0 {
		s.field("Reserved", fmt.Sprintf("%08b", f.Reserved))
		s.note(fmt.Sprintf("reserved=%08b", f.Reserved))
	}
	s.fields = append(outer, codec.Field{Name: "Subscription", Fields: s.fields})
}
