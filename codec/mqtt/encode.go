package mqtt

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// MaxVarint is the largest Variable Byte Integer.
const MaxVarint = 1<<28 - 1

// Append appends a packet to dst. It writes whatever it is given, legal or not.
func (v Version) Append(dst []byte, p Packet) []byte { return p.appendTo(dst, v) }

// Encode returns a packet's bytes.
func (v Version) Encode(p Packet) []byte { return p.appendTo(nil, v) }

// Size returns the length of a packet's encoding, as Maximum Packet Size counts it.
func (v Version) Size(p Packet) int {
	if p, ok := p.(*Publish); ok {
		n := p.remainingLength(v)
		return 1 + varintSize(n) + n
	}
	return len(v.Encode(p))
}

// Frame puts a fixed header before any bytes.
func Frame(header byte, body []byte) Raw {
	return append(appendVarint([]byte{header}, len(body)), body...)
}

// Body returns what follows the fixed header of an encoded packet.
func Body(packet []byte) []byte {
	if len(packet) == 0 {
		return nil
	}
	_, size := varint(packet[1:])
	if size <= 0 {
		return nil
	}
	return packet[1+size:]
}

func varintSize(n int) int { return (bits.Len(uint(n)|1) + 6) / 7 }

func appendVarint(dst []byte, n int) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func appendUint16(dst []byte, n uint16) []byte { return binary.BigEndian.AppendUint16(dst, n) }

func appendString[T string | []byte](dst []byte, s T) []byte {
	return append(appendUint16(dst, uint16(len(s))), s...)
}

// begin starts a packet with one byte for its Remaining Length, which finish fills in.
func begin(dst []byte, t Type) ([]byte, int) { return append(dst, t.Header(), 0), len(dst) + 2 }

func finish(dst []byte, body int) []byte {
	var length [binary.MaxVarintLen64]byte
	return slices.Replace(dst, body-1, body, appendVarint(length[:0], len(dst)-body)...)
}

func bit(set bool, mask byte) byte {
	if set {
		return mask
	}
	return 0
}

func (ps Properties) size() (n int) {
	for i := range ps {
		switch p := &ps[i]; properties[p.ID].data {
		case byteData, boolData:
			n += 2
		case twoByteData:
			n += 3
		case fourByteData:
			n += 5
		case varintData:
			n += 1 + varintSize(int(p.Num))
		case stringData, binaryData:
			n += 3 + len(p.Text)
		case pairData:
			n += 5 + len(p.Name) + len(p.Text)
		default:
			n += 1 + len(p.Text)
		}
	}
	return n
}

func (ps Properties) appendTo(dst []byte, v Version) []byte {
	if v != V5 {
		return dst
	}
	dst = appendVarint(dst, ps.size())
	for i := range ps {
		p := &ps[i]
		dst = append(dst, byte(p.ID))
		switch properties[p.ID].data {
		case byteData, boolData:
			dst = append(dst, byte(p.Num))
		case twoByteData:
			dst = appendUint16(dst, uint16(p.Num))
		case fourByteData:
			dst = binary.BigEndian.AppendUint32(dst, p.Num)
		case varintData:
			dst = appendVarint(dst, int(p.Num))
		case stringData, binaryData:
			dst = appendString(dst, p.Text)
		case pairData:
			dst = appendString(appendString(dst, p.Name), p.Text)
		default:
			dst = append(dst, p.Text...)
		}
	}
	return dst
}

// Flags returns the Connect Flags that the packet is written with.
func (c *Connect) Flags() byte {
	flags := bit(c.CleanStart, FlagCleanStart) | bit(c.Username != nil, FlagUsername) | bit(c.Password != nil, FlagPassword)
	if w := c.Will; w != nil {
		flags |= FlagWill | byte(w.QoS&3)<<3 | bit(w.Retain, FlagWillRetain)
	}
	return flags ^ c.FlipFlags
}

func (c *Connect) appendTo(dst []byte, v Version) []byte {
	level, name := c.Version, c.Protocol
	if level == 0 {
		level = v
	}
	if name == "" {
		name = level.ProtocolName()
	}
	dst, body := begin(dst, CONNECT)
	dst = append(appendString(dst, name), byte(level), c.Flags())
	dst = c.Props.appendTo(appendUint16(dst, c.KeepAlive), v)
	dst = appendString(dst, c.ClientID)
	if w := c.Will; w != nil {
		dst = appendString(appendString(w.Props.appendTo(dst, v), w.Topic), w.Payload)
	}
	for _, s := range []*string{c.Username, c.Password} {
		if s != nil {
			dst = appendString(dst, *s)
		}
	}
	return finish(dst, body)
}

func (c *Connack) appendTo(dst []byte, v Version) []byte {
	dst, body := begin(dst, CONNACK)
	dst = append(dst, bit(c.SessionPresent, 1), byte(c.Code))
	return finish(c.Props.appendTo(dst, v), body)
}

func (p *Publish) remainingLength(v Version) int {
	n := 2 + len(p.Topic) + len(p.Payload)
	if p.QoS > 0 {
		n += 2
	}
	if v == V5 {
		props := p.Props.size()
		n += varintSize(props) + props
	}
	return n
}

func (p *Publish) appendTo(dst []byte, v Version) []byte {
	n := p.remainingLength(v)
	dst = slices.Grow(dst, 1+varintSize(n)+n)
	dst = append(dst, byte(PUBLISH)<<4|bit(p.Dup, 8)|byte(p.QoS&3)<<1|bit(p.Retain, 1))
	dst = appendString(appendVarint(dst, n), p.Topic)
	if p.QoS > 0 {
		dst = appendUint16(dst, p.ID)
	}
	if v == V5 {
		dst = p.Props.appendTo(dst, v)
	}
	return append(dst, p.Payload...)
}

// appendOutcome writes a reason code and properties, as far as they are needed or asked for.
func appendOutcome(dst []byte, v Version, code Code, props Properties, form Form) []byte {
	switch {
	case v != V5:
	case len(props) > 0 || form == WithLength:
		dst = props.appendTo(append(dst, byte(code)), v)
	case code != Success || form == WithCode:
		dst = append(dst, byte(code))
	}
	return dst
}

func (a *Ack) appendTo(dst []byte, v Version) []byte {
	if v != V5 || a.Code == Success && a.Form == Shortest && len(a.Props) == 0 {
		return append(dst, a.Kind.Header(), 2, byte(a.ID>>8), byte(a.ID))
	}
	dst, body := begin(dst, a.Kind)
	return finish(appendOutcome(appendUint16(dst, a.ID), v, a.Code, a.Props, a.Form), body)
}

// Options returns the byte that follows the filter in a SUBSCRIBE.
func (s Subscription) Options() byte {
	return byte(s.QoS&3) | bit(s.NoLocal, 4) | bit(s.RetainAsPublished, 8) | byte(s.RetainHandling&3)<<4 | s.Reserved
}

func (s *Subscribe) appendTo(dst []byte, v Version) []byte {
	dst, body := begin(dst, SUBSCRIBE)
	dst = s.Props.appendTo(appendUint16(dst, s.ID), v)
	for _, f := range s.Filters {
		dst = append(appendString(dst, f.Filter), f.Options())
	}
	return finish(dst, body)
}

func appendCodes(dst []byte, v Version, t Type, id uint16, props Properties, codes []Code) []byte {
	dst, body := begin(dst, t)
	dst = props.appendTo(appendUint16(dst, id), v)
	for _, c := range codes {
		dst = append(dst, byte(c))
	}
	return finish(dst, body)
}

func (s *Suback) appendTo(dst []byte, v Version) []byte {
	return appendCodes(dst, v, SUBACK, s.ID, s.Props, s.Codes)
}

func (u *Unsubscribe) appendTo(dst []byte, v Version) []byte {
	dst, body := begin(dst, UNSUBSCRIBE)
	dst = u.Props.appendTo(appendUint16(dst, u.ID), v)
	for _, f := range u.Filters {
		dst = appendString(dst, f)
	}
	return finish(dst, body)
}

func (u *Unsuback) appendTo(dst []byte, v Version) []byte {
	if v != V5 {
		return appendCodes(dst, v, UNSUBACK, u.ID, nil, nil)
	}
	return appendCodes(dst, v, UNSUBACK, u.ID, u.Props, u.Codes)
}

func (*Pingreq) appendTo(dst []byte, _ Version) []byte { return append(dst, PINGREQ.Header(), 0) }

func (*Pingresp) appendTo(dst []byte, _ Version) []byte { return append(dst, PINGRESP.Header(), 0) }

func (d *Disconnect) appendTo(dst []byte, v Version) []byte {
	dst, body := begin(dst, DISCONNECT)
	return finish(appendOutcome(dst, v, d.Code, d.Props, d.Form), body)
}

func (a *Auth) appendTo(dst []byte, _ Version) []byte {
	dst, body := begin(dst, AUTH)
	if a.Code != Success || len(a.Props) > 0 {
		dst = a.Props.appendTo(append(dst, byte(a.Code)), V5)
	}
	return finish(dst, body)
}

func (r Raw) appendTo(dst []byte, _ Version) []byte { return append(dst, r...) }
