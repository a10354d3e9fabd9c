package amqp10

import (
	"bytes"
	"encoding/binary"

	"github.com/mqdrill/mqdrill/codec"
)

// FrameHeaderSize is the length of a frame header, and of a protocol header.
const FrameHeaderSize = 8

// The frame types (2.3.1).
const (
	FrameAMQP = 0
	FrameSASL = 1
)

// Protocol is the id in a protocol header.
type Protocol uint8

// The protocol ids (2.2, 5.2, 5.3).
const (
	ProtocolAMQP Protocol = 0
	ProtocolTLS  Protocol = 2
	ProtocolSASL Protocol = 3
)

const magic = "AMQP"

// ProtocolHeader starts each layer of a connection (2.2). It is not a frame.
type ProtocolHeader struct {
	Protocol               Protocol
	Major, Minor, Revision uint8
}

// HeaderFor returns the protocol header of version 1.0.0 of a layer.
func HeaderFor(p Protocol) *ProtocolHeader { return &ProtocolHeader{Protocol: p, Major: 1} }

// Current reports whether the header names version 1.0.0 of a layer that the standard defines.
func (h *ProtocolHeader) Current() bool {
	return *h == *HeaderFor(h.Protocol) && (h.Protocol == ProtocolAMQP || h.Protocol == ProtocolTLS || h.Protocol == ProtocolSASL)
}

// Descriptor returns 0, as a protocol header has none.
func (*ProtocolHeader) Descriptor() Descriptor { return 0 }

func (h *ProtocolHeader) fields(w *walker) {
	number(w, "protocol-id", TypeUbyte, &h.Protocol)
	number(w, "major", TypeUbyte, &h.Major)
	number(w, "minor", TypeUbyte, &h.Minor)
	number(w, "revision", TypeUbyte, &h.Revision)
}

// Packet is a frame or a protocol header.
type Packet struct {
	Channel  uint16
	Extended []byte    // the extended header, whose length is a multiple of four
	Body     Composite // a performative, a SASL frame's body, a [*ProtocolHeader], or nil in an empty frame
}

// Name returns the standard's name for the packet's body.
func (p Packet) Name() string {
	switch p.Body.(type) {
	case nil:
		return "empty"
	case *ProtocolHeader:
		return "protocol-header"
	}
	return p.Body.Descriptor().String()
}

// SASL reports whether the packet is a SASL frame.
func (p Packet) SASL() bool { return p.Body != nil && isSASL(p.Body.Descriptor()) }

func isSASL(d Descriptor) bool         { return d >= DescSASLMechanisms && d <= DescSASLOutcome }
func isPerformative(d Descriptor) bool { return d >= DescOpen && d <= DescClose }

// Bytes returns the packet's encoding.
func (p Packet) Bytes() []byte { return p.Append(nil) }

// Append appends the packet's encoding, legal or not.
func (p Packet) Append(b []byte) []byte {
	if h, ok := p.Body.(*ProtocolHeader); ok {
		return append(append(b, magic...), byte(h.Protocol), h.Major, h.Minor, h.Revision)
	}
	start := len(b)
	b = append(b, 0, 0, 0, 0, byte((FrameHeaderSize+len(p.Extended))/4), byte(bit(p.SASL())), byte(p.Channel>>8), byte(p.Channel))
	b = append(b, p.Extended...)
	if p.Body != nil {
		w := walker{mode: writing, out: b}
		w.write(p.Body)
		b = w.out
	}
	if t, ok := p.Body.(*Transfer); ok {
		b = append(b, t.Payload...)
	}
	binary.BigEndian.PutUint32(b[start:], uint32(len(b)-start))
	return b
}

// RawFrame puts a frame header before any bytes.
func RawFrame(frameType uint8, channel uint16, body []byte) []byte {
	b := binary.BigEndian.AppendUint32(nil, uint32(FrameHeaderSize+len(body)))
	return append(append(b, FrameHeaderSize/4, frameType, byte(channel>>8), byte(channel)), body...)
}

// Rewrite returns a legal frame with its body changed as a plain value, which can take
// forms and faults that the typed fields cannot. The payload stays.
func Rewrite(frame []byte, change func(descriptor Descriptor, fields List) Value) []byte {
	v, payload, _ := DecodeValue(frame[4*int(frame[4]):])
	described, _ := v.(Described)
	fields, ok := described.Value.(List)
	if !ok {
		return frame
	}
	body := AppendValue(nil, change(DescriptorOf(described.Descriptor), fields))
	return RawFrame(frame[5], binary.BigEndian.Uint16(frame[6:]), append(body, payload...))
}

// Decode reads one packet. If the packet is illegal but its layout is intact, as with a
// value out of range, Decode returns its body as well as the error.
func Decode(data []byte) (Packet, error) {
	p, intact, err := decode(data)
	if !intact {
		p.Body = nil
	}
	return p, err
}

// decode is Decode with whatever fields could be read.
func decode(data []byte) (p Packet, intact bool, err error) {
	if bytes.HasPrefix(data, []byte(magic)) {
		if len(data) != FrameHeaderSize {
			return p, false, codec.Errorf("AMQP10-2.2-1", "protocol header", "has %d bytes, not 8", len(data))
		}
		return Packet{Body: &ProtocolHeader{Protocol(data[4]), data[5], data[6], data[7]}}, true, nil
	}
	size, offset, err := frameHeader(data)
	switch {
	case err != nil:
		return p, false, err
	case data[5] > FrameSASL:
		return p, false, unknownType(data[5])
	case size != len(data):
		return p, false, codec.Errorf("AMQP10-2.3.1-1", "SIZE", "is %d in a frame of %d bytes", size, len(data))
	}
	p.Channel = binary.BigEndian.Uint16(data[6:])
	if offset > FrameHeaderSize {
		p.Extended = data[FrameHeaderSize:offset]
	}
	rule, restRule, allowed := "AMQP10-2.3.2-1", "AMQP10-2.3.2-2", isPerformative
	if data[5] == FrameSASL {
		rule, restRule, allowed = "AMQP10-5.3.1-2", "AMQP10-5.3.1-2", isSASL
	} else if offset == size {
		return p, true, nil
	}
	if offset == size || Code(data[offset]) == CodeNull {
		return p, false, codec.Errorf(rule, "frame body", "is empty or null")
	}
	w := walker{decoder: decoder{data: data[offset:], field: "frame body"}}
	p.Body = w.composite(w.code(), rule, allowed)
	if t, ok := p.Body.(*Transfer); ok {
		t.Payload = w.data
	} else {
		w.refuse(len(w.data) > 0, restRule, "frame body", "has bytes after a value that takes no payload")
	}
	return p, !w.lost, w.err
}

func unknownType(t uint8) error {
	return codec.Errorf("AMQP10-2.3.1-3", "TYPE", "%#02x is neither an AMQP nor a SASL frame", t)
}

// frameHeader returns a frame's size and where its body starts.
func frameHeader(data []byte) (size, offset int, err error) {
	if len(data) < FrameHeaderSize {
		return 0, 0, codec.Errorf("AMQP10-2.3.1-1", "frame header", "has %d bytes, not 8", len(data))
	}
	size, offset = int(min(binary.BigEndian.Uint32(data), 1<<31-1)), 4*int(data[4])
	switch {
	case size < FrameHeaderSize:
		err = codec.Errorf("AMQP10-2.3.1-1", "SIZE", "%d is less than the frame header", size)
	case size > codec.MaxPacket && data[5] > FrameSASL: // text of another protocol, most likely
		err = unknownType(data[5])
	case offset < FrameHeaderSize || offset > size:
		err = codec.Errorf("AMQP10-2.3.1-2", "DOFF", "%d points outside the frame's body", data[4])
	}
	return size, offset, err
}

// peekDescriptor returns the descriptor of a frame's body, or 0.
func peekDescriptor(frame []byte) Descriptor {
	if len(frame) < FrameHeaderSize || frame[4] < 2 || 4*int(frame[4]) >= len(frame) {
		return 0
	}
	d := decoder{data: frame[4*int(frame[4]):]}
	if d.code() != CodeDescribed {
		return 0
	}
	return d.descriptor()
}
