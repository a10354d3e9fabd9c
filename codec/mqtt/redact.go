package mqtt

import "github.com/mqdrill/mqdrill/codec"

// Redact implements [codec.Format]. The secrets are the Password, the Authentication Data and any User
// Property that is named like one. Lengths are kept, so that the packet stays as legal or as illegal as it was.
func (v Version) Redact(_ codec.Side, packet []byte) {
	switch body := Body(packet); TypeOf(packet) {
	case CONNECT:
		v.redactConnect(body)
	case CONNACK:
		redactProperties(body, 2)
	case AUTH:
		redactProperties(body, 1)
	default:
		if v == V5 {
			redactUserProperties(packet, body)
		}
	}
}

// redactUserProperties serves the packets that hold no other secret.
func redactUserProperties(packet, body []byte) {
	w := walk{rest: body}
	switch TypeOf(packet) {
	case PUBLISH:
		const qosBits = 0x06
		w.field()
		if packet[0]&qosBits != 0 {
			w.take(2)
		}
	case PUBACK, PUBREC, PUBREL, PUBCOMP:
		w.take(3)
	case DISCONNECT:
		w.take(1)
	default:
		w.take(2)
	}
	if len(w.rest) > 0 {
		w.properties()
		mask(w.named)
	}
}

func redactProperties(body []byte, offset int) {
	if len(body) > offset {
		w := walk{rest: body[offset:]}
		w.properties()
		mask(w.secrets)
	}
}

// redactConnect tries both layouts, since the level in an illegal packet may lie.
func (v Version) redactConnect(body []byte) {
	head := walk{rest: body}
	head.field()
	if len(head.rest) < 4 {
		if len(body) > 12 { // past the longest legal header: a damaged length swallowed the payload
			codec.Mask(body[12:])
		}
		return
	}
	level, flags, rest := Version(head.rest[0]&0x7F), head.rest[1], head.rest[4:]
	v5 := level == V5 || level != V31 && level != V311 && v == V5
	w := walkConnect(rest, flags, v5)
	if other := walkConnect(rest, flags, !v5); !w.exact() && other.exact() {
		w = other
	}
	mask(w.secrets)
	if !w.exact() && (flags&FlagPassword != 0 || len(w.rest) > 0) {
		// The flags or lengths are wrong, so the password may be in any field.
		mask(w.fields)
		codec.Mask(w.rest)
	}
}

func walkConnect(rest []byte, flags byte, v5 bool) walk {
	w := walk{rest: rest}
	if v5 {
		w.properties()
	}
	w.field()
	if flags&FlagWill != 0 {
		if v5 {
			w.properties()
		}
		w.field()
		w.field()
	}
	if flags&FlagUsername != 0 {
		w.field()
	}
	if flags&FlagPassword != 0 {
		w.secrets = append(w.secrets, w.field())
	}
	return w
}

// walk steps over a packet's fields by their lengths alone.
type walk struct {
	rest    []byte
	short   bool
	fields  [][]byte // the contents of every string and binary field
	secrets [][]byte
	named   [][]byte // those of the secrets that are user properties
}

func (w *walk) exact() bool { return !w.short && len(w.rest) == 0 }

// take returns the next n bytes, or as many as there are.
func (w *walk) take(n int) []byte {
	if n > len(w.rest) {
		n, w.short = len(w.rest), true
	}
	b := w.rest[:n]
	w.rest = w.rest[n:]
	return b
}

func (w *walk) field() []byte {
	length := w.take(2)
	if len(length) < 2 {
		return nil
	}
	b := w.take(int(length[0])<<8 | int(length[1]))
	w.fields = append(w.fields, b)
	return b
}

func (w *walk) varint() int {
	n, size := varint(w.rest)
	if size <= 0 {
		w.short = true
	}
	w.take(max(size, 1))
	return n
}

func (w *walk) properties() {
	props := walk{rest: w.take(w.varint())}
	for len(props.rest) > 0 {
		switch id := PropertyID(props.take(1)[0]); properties[id].data {
		case byteData, boolData:
			props.take(1)
		case twoByteData:
			props.take(2)
		case fourByteData:
			props.take(4)
		case varintData:
			props.varint()
		case pairData:
			if name, value := props.field(), props.field(); codec.NamesSecret(name) {
				w.secrets, w.named = append(w.secrets, value), append(w.named, value)
			}
		case stringData, binaryData:
			if b := props.field(); id == AuthData || props.short {
				w.secrets = append(w.secrets, b)
			}
		default: // nothing after it can be told apart
			w.short = true
			w.secrets = append(w.secrets, props.take(len(props.rest)))
		}
	}
	w.short = w.short || props.short
	w.fields = append(w.fields, props.fields...)
}

func mask(spans [][]byte) {
	for _, s := range spans {
		codec.Mask(s)
	}
}
