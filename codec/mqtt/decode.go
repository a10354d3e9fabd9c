package mqtt

import (
	"bytes"
	"fmt"
	"strings"
	"unsafe"

	"github.com/mqdrill/mqdrill/codec"
)

// Decode decodes one whole packet into memory of its own. With an error, which
// names the first fault, it returns as much of the packet as could be read; that
// is nil if the fixed header is at fault.
func (v Version) Decode(from codec.Side, packet []byte) (Packet, error) {
	d := Decoder{Version: v}
	return d.Decode(from, bytes.Clone(packet))
}

// Decoder decodes PUBLISH and its acknowledgements without allocating.
//
// The packet that it returns is borrowed. It is overwritten by the next call,
// and its strings and slices are views of the input. Clone whatever is kept.
type Decoder struct {
	Version Version

	from    codec.Side
	typ     Type
	rest    []byte
	err     error
	publish Publish
	ack     Ack
}

// The packets that travel in one direction only.
const (
	clientOnly = inConnect | inSubscribe | inUnsubscribe | inPingreq
	serverOnly = inConnack | inSuback | inUnsuback | inPingresp
)

// Decode is [Version.Decode] with a borrowed result.
func (d *Decoder) Decode(from codec.Side, packet []byte) (Packet, error) {
	d.from, d.typ, d.err = from, TypeOf(packet), nil
	if n := len(packet); n >= 2 && int(packet[1]) == n-2 && n < 130 {
		d.rest = packet[2:]
	} else if !d.remainingLength(packet) {
		return nil, d.err
	}
	if d.typ == PUBLISH {
		d.readPublish(packet[0])
		return &d.publish, d.err
	}
	if d.typ == 0 || d.typ == AUTH && d.Version != V5 {
		d.fail(malformed, "Packet Type", "%d is reserved", uint8(d.typ))
		return nil, d.err
	}
	d.checkHeader(packet[0])
	p := d.readBody()
	if len(d.rest) > 0 {
		d.fail(malformed, "Remaining Length", "%d bytes follow the last field", len(d.rest))
	}
	return p, d.err
}

func (d *Decoder) remainingLength(packet []byte) bool {
	if len(packet) < 2 {
		d.fail(malformed, "Fixed Header", "the packet ends inside it")
		return false
	}
	d.rest = packet[1:]
	n, ok := d.varint("Remaining Length")
	if ok && n != len(d.rest) {
		d.fail(malformed, "Remaining Length", "it is %d, and %d bytes follow", n, len(d.rest))
	}
	return ok
}

func (d *Decoder) checkHeader(header byte) {
	// In 3.1 a resent PUBREL, SUBSCRIBE or UNSUBSCRIBE has DUP, and other flags are unused.
	if want := d.typ.Header(); header != want && d.Version != V31 {
		r := flagRules[d.typ]
		if r == nil {
			r = ruleFlags
		}
		d.fail(r, "Flags", "they are %04b, and %v needs %04b", header&15, d.typ, want&15)
	}
	foreign := serverOnly
	if d.from == codec.Server {
		if foreign = clientOnly; d.Version != V5 {
			foreign |= inDisconnect
		}
	}
	if foreign.has(d.typ) {
		d.fail(protocolError, "Packet Type", "a %v does not send %v", d.from, d.typ)
	}
}

func (d *Decoder) readBody() Packet {
	switch d.typ {
	case CONNECT:
		return d.readConnect()
	case CONNACK:
		return d.readConnack()
	case PUBACK, PUBREC, PUBREL, PUBCOMP:
		a := &d.ack
		a.Kind, a.ID = d.typ, d.uint16("Packet Identifier")
		a.Code, a.Props, a.Form = d.readOutcome(a.Props[:0])
		return a
	case SUBSCRIBE:
		return d.readSubscribe()
	case SUBACK:
		s := &Suback{ID: d.uint16("Packet Identifier"), Props: d.properties(SUBACK, nil)}
		s.Codes = d.readCodes(ruleSubackEmpty)
		return s
	case UNSUBSCRIBE:
		return d.readUnsubscribe()
	case UNSUBACK:
		u := &Unsuback{ID: d.uint16("Packet Identifier"), Props: d.properties(UNSUBACK, nil)}
		if d.Version == V5 {
			u.Codes = d.readCodes(codeRules[UNSUBACK])
		}
		return u
	case PINGREQ:
		return &Pingreq{}
	case PINGRESP:
		return &Pingresp{}
	case DISCONNECT:
		p := &Disconnect{}
		p.Code, p.Props, p.Form = d.readOutcome(nil)
		return p
	}
	a, empty := &Auth{}, len(d.rest) == 0
	a.Code, a.Props, _ = d.readOutcome(nil)
	if !empty && !a.Props.Has(AuthMethod) {
		d.fail(ruleAuthMethod, "Authentication Method", "it is missing")
	}
	return a
}

func (d *Decoder) readPublish(header byte) {
	p := &d.publish
	p.Dup, p.QoS, p.Retain, p.ID = header&8 != 0, QoS(header>>1&3), header&1 != 0, 0
	switch {
	case p.QoS > QoS2:
		d.fail(ruleQoS3, "QoS", "both bits are set")
	case p.Dup && p.QoS == QoS0:
		d.fail(ruleDupAtQoS0, "DUP", "it is set at QoS 0")
	}
	p.Topic = view(d.binary(ruleTopicName, "Topic Name"))
	if !plain(p.Topic) {
		d.checkTopic("Topic Name", p.Topic, rulePublishWildcard)
	}
	if p.QoS > QoS0 {
		p.ID = d.newPacketID()
	}
	if p.Props = p.Props[:0]; d.Version == V5 {
		p.Props = d.properties(PUBLISH, p.Props)
	}
	if p.Topic == "" && !p.Props.Has(TopicAlias) {
		d.fail(ruleEmptyTopic, "Topic Name", "it is empty")
	}
	p.Payload = d.rest
}

func (d *Decoder) readConnack() *Connack {
	flags := d.byte("Connect Acknowledge Flags")
	c := &Connack{SessionPresent: flags&1 != 0 && d.Version != V31}
	if flags > 1 && d.Version != V31 {
		d.fail(ruleConnackFlags, "Connect Acknowledge Flags", "reserved bits are set in %08b", flags)
	}
	c.Code = d.code()
	if c.SessionPresent && c.Code != Success {
		d.fail(ruleRefusedSession, "Session Present", "it is set in a refusal")
	}
	c.Props = d.properties(CONNACK, nil)
	return c
}

// readOutcome reads the reason code and properties that a 5.0 packet may end without.
func (d *Decoder) readOutcome(props Properties) (code Code, _ Properties, form Form) {
	if d.Version != V5 || len(d.rest) == 0 {
		return Success, props, Shortest
	}
	code = d.code()
	if len(d.rest) > 0 {
		if props = d.properties(d.typ, props); len(props) == 0 {
			form = WithLength
		}
	} else if code == Success {
		form = WithCode
	}
	return code, props, form
}

func (d *Decoder) readSubscribe() *Subscribe {
	s := &Subscribe{ID: d.newPacketID(), Props: d.properties(SUBSCRIBE, nil)}
	if len(d.rest) == 0 {
		d.fail(ruleSubscribeEmpty, "Payload", "it has no topic filter")
	}
	reserved := byte(0xFC)
	if d.Version == V5 {
		reserved = 0xC0
	}
	for len(d.rest) > 0 && !d.flooded(len(s.Filters)) {
		f := Subscription{Filter: d.filter(ruleSubscribeFilter)}
		options := d.byte("Subscription Options")
		if d.Version == V31 {
			options &= 3
		}
		f.Reserved, options = options&reserved, options&^reserved
		f.QoS, f.NoLocal, f.RetainAsPublished = QoS(options&3), options&4 != 0, options&8 != 0
		f.RetainHandling = RetainHandling(options >> 4)
		switch {
		case f.Reserved != 0:
			d.fail(ruleOptionsReserved, "Subscription Options", "reserved bits are set in %08b", f.Options())
		case f.QoS > QoS2:
			d.fail(ruleOptionsQoS, "Maximum QoS", "it is 3")
		case f.RetainHandling > SendNoRetained:
			d.fail(protocolError, "Retain Handling", "it is 3")
		case f.NoLocal && strings.HasPrefix(f.Filter, SharePrefix):
			d.fail(ruleSharedNoLocal, "No Local", "it is set on a shared subscription")
		}
		s.Filters = append(s.Filters, f)
	}
	return s
}

func (d *Decoder) readUnsubscribe() *Unsubscribe {
	u := &Unsubscribe{ID: d.newPacketID(), Props: d.properties(UNSUBSCRIBE, nil)}
	if len(d.rest) == 0 {
		d.fail(ruleUnsubscribeEmpty, "Payload", "it has no topic filter")
	}
	for len(d.rest) > 0 && !d.flooded(len(u.Filters)) {
		u.Filters = append(u.Filters, d.filter(ruleUnsubscribeFilter))
	}
	return u
}

// MaxItems is the most filters or properties that are read from one list. Each takes many times its size on the wire.
const MaxItems = 1 << 16

// flooded reports whether to stop reading a list that has more to come: it is too long, or the packet is already illegal.
func (d *Decoder) flooded(items int) bool {
	if items >= MaxItems && d.err == nil {
		d.err = fmt.Errorf("a list of over %d items is %w", MaxItems, codec.ErrLimit)
	}
	return d.err != nil && items >= 64
}

func (d *Decoder) readCodes(ifEmpty *rule) []Code {
	if len(d.rest) == 0 {
		d.fail(ifEmpty, "Payload", "it has no code")
	}
	codes := make([]Code, len(d.rest))
	for i := range codes {
		codes[i] = d.code()
	}
	return codes
}

// view returns b as a string without copying it.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
