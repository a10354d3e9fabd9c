package coap

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
)

// Format is one of CoAP's wire formats. It implements [codec.Format].
type Format struct {
	Stream     bool // the framing of RFC 8323, for TCP and TLS
	WebSocket  bool // with Stream: a frame is one WebSocket message, and its Len is zero
	LongTokens bool // tokens may be longer than 8 bytes, as RFC 8974 allows
}

// The three formats.
var (
	UDP       = Format{}
	TCP       = Format{Stream: true}
	WebSocket = Format{Stream: true, WebSocket: true}
)

// The requirements that a message which [Format.Decode] refuses can break.
const (
	RuleVersion      = "RFC7252-3-1"
	RuleTokenLength  = "RFC7252-3-3"
	RuleBareMarker   = "RFC7252-3-5"
	RuleTruncated    = "RFC7252-3-6"
	RuleReservedCode = "RFC7252-3-7"
	RuleOptionOrder  = "RFC7252-3.1-1"
	RuleOptionDelta  = "RFC7252-3.1-2"
	RuleOptionLength = "RFC7252-3.1-3"
	RuleEmpty        = "RFC7252-4.1-1"
	RuleACKContent   = "RFC7252-4.2-3"
	RuleRSTContent   = "RFC7252-4.2-4"
	RuleEmptyNON     = "RFC7252-4.3-1"
	RuleFrameLength  = "RFC8323-3.2-1"
	RuleZeroLen      = "RFC8323-4.2-1"
)

const (
	payloadMarker = 0xff
	maxToken      = 8
	maxOptions    = 1 << 16 // more than any datagram holds
	// A nibble of 13, 14 or 15 is followed by 1, 2 or 4 bytes that count from these.
	base13, base14, base15 = 13, 269, 65805
)

// Decode reads one message into m, whose token, option values and payload then
// alias data. It allocates nothing once m.Options has room. After an error m
// holds what could be read: a datagram of 4 bytes gives at least Type and ID.
func (f Format) Decode(m *Message, data []byte) error {
	*m = Message{Options: m.Options[:0]}
	var rest []byte
	switch {
	case f.WebSocket:
		if len(data) < 2 {
			return codec.Errorf(RuleTruncated, "Header", "has %d of 2 bytes", len(data))
		}
		if data[0]>>4 != 0 {
			return codec.Errorf(RuleZeroLen, "Len", "is %d, not 0", data[0]>>4)
		}
		m.Code, rest = Code(data[1]), data[2:]
	case f.Stream:
		if n, err := f.Split(data, 0); err != nil {
			return err
		} else if n != len(data) || n == 0 {
			return codec.Errorf(RuleFrameLength, "Len", "does not agree with the frame's %d bytes", len(data))
		}
		at := 1 + extension(data[0]>>4)
		m.Code, rest = Code(data[at]), data[at+1:]
	default:
		if len(data) < 4 {
			return codec.Errorf(RuleTruncated, "Header", "has %d of 4 bytes", len(data))
		}
		m.Type, m.Code, m.ID, rest = Type(data[0]>>4&3), Code(data[1]), binary.BigEndian.Uint16(data[2:]), data[4:]
		if data[0]>>6 != 1 {
			return codec.Errorf(RuleVersion, "Version", "is %d, not 1", data[0]>>6)
		}
	}
	n := int(data[0] & 15)
	if n > maxToken {
		if err := f.checkTokenLength(data[0] & 15); err != nil {
			return err
		}
		n, rest = extended(n, rest)
	}
	if uint(n) > uint(len(rest)) {
		return codec.Errorf(RuleTruncated, "Token", "runs past the end of the message")
	}
	m.Token = rest[:n:n]
	if err := m.decodeOptions(rest[n:]); err != nil {
		return err
	}
	return f.checkCode(m, len(data))
}

// Parse is [Format.Decode] for a message that outlives data.
func (f Format) Parse(data []byte) (Message, error) {
	var m Message
	err := f.Decode(&m, slices.Clone(data))
	return m, err
}

func (f Format) checkTokenLength(nibble byte) error {
	if nibble == 15 || nibble > maxToken && !f.LongTokens {
		return codec.Errorf(RuleTokenLength, "Token Length", "%d is reserved", nibble)
	}
	return nil
}

func (m *Message) decodeOptions(rest []byte) error {
	options, number := m.Options, 0
	var err error
	for len(rest) > 0 {
		head := rest[0]
		delta, length := int(head>>4), int(head&15)
		rest = rest[1:]
		if head == payloadMarker {
			m.Payload = rest
			if len(rest) == 0 {
				err = codec.Errorf(RuleBareMarker, "Payload Marker", "is followed by no payload")
			}
			break
		}
		if delta >= base13 || length >= base13 {
			if delta == 15 {
				err = codec.Errorf(RuleOptionDelta, "Option Delta", "15 is reserved for the payload marker")
				break
			}
			if length == 15 {
				err = codec.Errorf(RuleOptionLength, "Option Length", "15 is reserved")
				break
			}
			delta, rest = extended(delta, rest)
			length, rest = extended(length, rest)
		}
		number += delta
		if delta < 0 || uint(length) > uint(len(rest)) || number > math.MaxUint16 || len(options) == maxOptions {
			err = optionError(number, delta >= 0 && uint(length) <= uint(len(rest)))
			break
		}
		options = append(options, Option{Number(number), rest[:length:length]})
		rest = rest[length:]
	}
	m.Options = options
	return err
}

func optionError(number int, whole bool) error {
	switch {
	case !whole:
		return codec.Errorf(RuleTruncated, "Option", "runs past the end of the message")
	case number > math.MaxUint16:
		return codec.Errorf(RuleOptionOrder, "Option Delta", "leads to number %d, past the last, 65535", number)
	}
	return fmt.Errorf("more than %d options are %w", maxOptions, codec.ErrLimit)
}

// checkCode applies Table 1 of RFC 7252: which codes go in which types.
func (f Format) checkCode(m *Message, size int) error {
	switch c := m.Code; {
	case c != Empty && !c.IsRequest() && !c.IsResponse() && (!f.Stream || !c.IsSignal()):
		return codec.Errorf(RuleReservedCode, "Code", "class %d is reserved", c.Class())
	case f.Stream:
		return nil
	case c == Empty && size > 4:
		return codec.Errorf(RuleEmpty, "Code", "is 0.00, yet %d bytes follow the Message ID", size-4)
	case c == Empty && m.Type == NON:
		return codec.Errorf(RuleEmptyNON, "Code", "a Non-confirmable message is Empty")
	case c != Empty && m.Type == RST:
		return codec.Errorf(RuleRSTContent, "Code", "a Reset carries %v", c)
	case c.IsRequest() && m.Type == ACK:
		return codec.Errorf(RuleACKContent, "Code", "an Acknowledgement carries the request %v", c)
	}
	return nil
}

// extension returns how many bytes extend a nibble.
func extension(nibble byte) int { return [16]int{13: 1, 14: 2, 15: 4}[nibble] }

// extended returns the value that a nibble and its extension stand for, or -1 if data is too short.
func extended(nibble int, data []byte) (int, []byte) {
	switch {
	case nibble < base13:
		return nibble, data
	case nibble == 13 && len(data) >= 1:
		return base13 + int(data[0]), data[1:]
	case nibble == 14 && len(data) >= 2:
		return base14 + int(binary.BigEndian.Uint16(data)), data[2:]
	case nibble == 15 && len(data) >= 4:
		return base15 + int(min(binary.BigEndian.Uint32(data), 1<<30)), data[4:]
	}
	return -1, nil
}

// Split measures the frame at the start of a stream. A datagram is one message, and so is a WebSocket's.
func (f Format) Split(data []byte, _ int) (int, error) {
	if !f.Stream || f.WebSocket || len(data) == 0 {
		return len(data), nil
	}
	if err := f.checkTokenLength(data[0] & 15); err != nil {
		return 0, err
	}
	body, rest := extended(int(data[0]>>4), data[1:])
	if body < 0 {
		return 0, nil
	}
	token, _ := extended(int(data[0]&15), rest[min(1, len(rest)):])
	if token < 0 {
		return 0, nil
	}
	return 2 + extension(data[0]>>4) + extension(data[0]&15) + token + body, nil
}

// Append writes m after dst, legal or not. Options are written in order of
// their numbers, and a token of more than 12 bytes as RFC 8974 does it.
func (f Format) Append(dst []byte, m *Message) []byte {
	options := m.Options
	for i := 1; i < len(options); i++ {
		if options[i].Number < options[i-1].Number {
			options = options.Add()
			break
		}
	}
	if f.Stream {
		var n int
		if !f.WebSocket {
			n = bodyLength(options, m.Payload)
		}
		dst = append(appendExtension(append(dst, nibble(n)<<4|nibble(len(m.Token))), n), byte(m.Code))
	} else {
		dst = append(dst, 1<<6|byte(m.Type&3)<<4|nibble(len(m.Token)), byte(m.Code), byte(m.ID>>8), byte(m.ID))
	}
	if len(m.Token) >= base13 {
		dst = appendExtension(dst, len(m.Token))
	}
	dst = appendOptions(append(dst, m.Token...), options)
	if len(m.Payload) > 0 {
		dst = append(append(dst, payloadMarker), m.Payload...)
	}
	return dst
}

// Encode returns the bytes of m.
func (f Format) Encode(m Message) []byte {
	return f.Append(make([]byte, 0, 8+len(m.Token)+bodyLength(m.Options, m.Payload)), &m)
}

func appendOptions(dst []byte, options Options) []byte {
	var last Number
	for i := range options {
		o := &options[i]
		delta, length := int(o.Number-last), len(o.Value)
		if delta < base13 && length < base13 {
			dst = append(dst, byte(delta<<4|length))
		} else {
			dst = appendExtension(appendExtension(append(dst, nibble(delta)<<4|nibble(length)), delta), length)
		}
		dst, last = append(dst, o.Value...), o.Number
	}
	return dst
}

func bodyLength(options Options, payload []byte) int {
	n := len(payload) + min(len(payload), 1)
	var last Number
	for _, o := range options {
		n += 1 + extension(nibble(int(o.Number-last))) + extension(nibble(len(o.Value))) + len(o.Value)
		last = o.Number
	}
	return n
}

func nibble(n int) byte {
	switch {
	case n < base13:
		return byte(n)
	case n < base14:
		return 13
	case n < base15:
		return 14
	}
	return 15
}

func appendExtension(dst []byte, n int) []byte {
	switch {
	case n < base13:
		return dst
	case n < base14:
		return append(dst, byte(n-base13))
	case n < base15:
		return binary.BigEndian.AppendUint16(dst, uint16(n-base14))
	}
	return binary.BigEndian.AppendUint32(dst, uint32(n-base15))
}
