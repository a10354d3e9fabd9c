package mqtt

import (
	"encoding/binary"
	"strings"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec"
)

// fail records a fault unless an earlier one was found. Decoding goes on.
func (d *Decoder) fail(r *rule, field, format string, args ...any) {
	if d.err == nil {
		d.err = d.Version.errorf(d.typ, r, field, format, args...)
	}
}

func (d *Decoder) short(r *rule, field string) {
	if len(d.rest) == 0 {
		d.fail(r, field, "it is missing")
	}
	d.fail(r, field, "it runs past the end")
	d.rest = nil
}

func (d *Decoder) byte(field string) byte {
	if len(d.rest) < 1 {
		d.short(malformed, field)
		return 0
	}
	b := d.rest[0]
	d.rest = d.rest[1:]
	return b
}

func (d *Decoder) uint16(field string) uint16 {
	if len(d.rest) < 2 {
		d.short(malformed, field)
		return 0
	}
	n := binary.BigEndian.Uint16(d.rest)
	d.rest = d.rest[2:]
	return n
}

// varint reads a Variable Byte Integer. The size is 0 if b ends inside it, and -1 if it is over four bytes.
func varint(b []byte) (value, size int) {
	for i, c := range b {
		value |= int(c&0x7F) << (7 * i)
		if c < 0x80 {
			return value, i + 1
		}
		if i == 3 {
			return 0, -1
		}
	}
	return 0, 0
}

func (d *Decoder) varint(field string) (int, bool) {
	n, size := varint(d.rest)
	switch {
	case size < 0:
		d.fail(malformed, field, "it is longer than four bytes")
		fallthrough
	case size == 0:
		d.short(malformed, field)
		return 0, false
	case size > varintSize(n) && d.Version == V5:
		d.fail(ruleMinimalVarint, field, "%d is written in %d bytes", n, size)
	}
	d.rest = d.rest[size:]
	return n, true
}

// binary reads a field that starts with its length; r is the rule that demands the field.
func (d *Decoder) binary(r *rule, field string) []byte {
	if b := d.rest; len(b) >= 2 {
		if end := 2 + int(binary.BigEndian.Uint16(b)); end <= len(b) {
			d.rest = b[end:]
			return b[2:end:end]
		}
	}
	d.short(r, field)
	return nil
}

func (d *Decoder) string(r *rule, field string) string {
	s := view(d.binary(r, field))
	d.checkString(field, s)
	return s
}

// checkString does not quote s: in a damaged CONNECT, any field may hold the password.
func (d *Decoder) checkString(field, s string) {
	switch {
	case plain(s):
	case !utf8.ValidString(s):
		d.fail(ruleUTF8, field, "it is not well-formed UTF-8")
	case strings.IndexByte(s, 0) >= 0:
		d.fail(ruleNull, field, "it holds U+0000")
	}
}

func (d *Decoder) checkTopic(field, topic string, wildcard *rule) {
	d.checkString(field, topic)
	if r, why := topicFault(topic, wildcard); r != nil {
		d.fail(r, field, "it %s", why)
	}
}

func (d *Decoder) filter(r *rule) string {
	filter := d.string(r, "Topic Filter")
	if r, why := d.Version.filterFault(filter); r != nil {
		d.fail(r, "Topic Filter", "%s %s", codec.Brief(filter), why)
	}
	return filter
}

// newPacketID reads the identifier of a packet that starts an exchange.
func (d *Decoder) newPacketID() uint16 {
	id := d.uint16("Packet Identifier")
	if id == 0 {
		r := ruleClientPacketID
		if d.from == codec.Server {
			r = ruleServerPacketID
		}
		d.fail(r, "Packet Identifier", "it is 0")
	}
	return id
}

func (d *Decoder) code() Code {
	field := "Reason Code"
	if d.Version != V5 {
		field = "Return Code"
	}
	c := Code(d.byte(field))
	legal := c.LegalIn(d.typ)
	switch {
	case d.Version == V5:
	case d.typ == CONNACK:
		legal = c <= RefusedNotAuthorized
	default:
		legal = c <= GrantedQoS2 || c == UnspecifiedError
	}
	if !legal && d.err == nil {
		d.fail(codeRules[d.typ], field, "0x%02x is not one of those of %v", uint8(c), d.typ)
	}
	return c
}

// willProperties stands for a packet type where the properties are those of a will.
const willProperties Type = 0

// properties appends the properties of a packet of type t to ps.
func (d *Decoder) properties(t Type, ps Properties) Properties {
	switch {
	case d.Version != V5:
		return ps
	case len(d.rest) == 0:
		d.short(rulePropertyLength, "Property Length")
		return ps
	case d.rest[0] == 0:
		d.rest = d.rest[1:]
		return ps
	}
	n, _ := d.varint("Property Length")
	if n > len(d.rest) {
		d.short(malformed, "Properties")
		return ps
	}
	after := d.rest[n:]
	d.rest = d.rest[:n]
	var seen uint64
	for len(d.rest) > 0 && !d.flooded(len(ps)) {
		p := d.property()
		// 3.3.2.3 forbids a second of every other property of PUBLISH, but says nothing of the last two.
		repeats := p.ID == UserProperty || t == PUBLISH && (p.ID == SubscriptionID || p.ID == PayloadFormat || p.ID == MessageExpiry)
		if seen&(1<<p.ID) != 0 && !repeats {
			d.fail(protocolError, p.ID.String(), "it is given twice")
		}
		seen |= 1 << p.ID
		d.checkProperty(t, &p)
		ps = append(ps, p)
	}
	d.rest = after
	return ps
}

func (d *Decoder) property() Property {
	p := Property{ID: PropertyID(d.byte("Property"))}
	switch field := properties[p.ID].name; properties[p.ID].data {
	case byteData, boolData:
		p.Num = uint32(d.byte(field))
	case twoByteData:
		p.Num = uint32(d.uint16(field))
	case fourByteData:
		p.Num = uint32(d.uint16(field))<<16 | uint32(d.uint16(field))
	case varintData:
		n, _ := d.varint(field)
		p.Num = uint32(n)
	case stringData:
		p.Text = d.string(malformed, field)
	case binaryData:
		p.Text = view(d.binary(malformed, field))
	case pairData:
		p.Name = d.string(ruleStringPair, field)
		p.Text = d.string(ruleStringPair, field)
	default:
		d.fail(malformed, p.ID.String(), "the standard defines no such property")
		p.Text, d.rest = view(d.rest), nil
	}
	return p
}

func (d *Decoder) checkProperty(t Type, p *Property) {
	known := &properties[p.ID]
	switch field := known.name; {
	case !known.in.has(t) && t == willProperties:
		d.fail(malformed, field, "it does not belong in a will")
	case !known.in.has(t):
		d.fail(malformed, field, "it does not belong in %v", t)
	case known.data == boolData && p.Num > 1:
		d.fail(protocolError, field, "it is %d, not 0 or 1", p.Num)
	case p.ID == SubscriptionID && t == PUBLISH && d.from == codec.Client:
		d.fail(ruleClientSubID, field, "it is in a client's PUBLISH")
	case p.ID == SessionExpiry && t == DISCONNECT && d.from == codec.Server:
		d.fail(ruleServerExpiry, field, "it is in a server's DISCONNECT")
	case p.ID == ResponseTopic && HasWildcard(p.Text):
		d.fail(ruleResponseWildcard, field, "it holds a wildcard")
	case p.Num != 0:
	case p.ID == TopicAlias:
		d.fail(ruleAliasZero, field, "it is 0")
	case p.ID == SubscriptionID || p.ID == ReceiveMaximum || p.ID == MaximumPacketSize:
		d.fail(protocolError, field, "it is 0")
	}
}
