// Package amqp091 reads and writes the frames of AMQP 0-9-1.
//
// It knows two dialects. The default is the standard as deployed software
// speaks it: amended by RabbitMQ's errata, with the common extension methods.
// The strict one is the letter. On the wire they differ in the type octets of
// field tables and in the set of methods.
package amqp091

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
)

// The frame types. The prose gives 4 for a heartbeat; the grammar, the XML and
// every implementation say 8.
const (
	FrameMethod    = 1
	FrameHeader    = 2
	FrameBody      = 3
	FrameHeartbeat = 8
)

const (
	// FrameEnd is the last octet of every frame.
	FrameEnd = 0xCE
	// FrameMinSize is the least frame-max, and the limit before tuning.
	FrameMinSize = 4096
	// Overhead is what a frame adds to its payload.
	Overhead = headerSize + 1

	headerSize = 7
	magic      = "AMQP"
)

// The classes that the framing rules single out.
const (
	ClassConnection = 10
	ClassBasic      = 60

	firstPrivateClass = 0xF000
)

// Frame is one unit of a connection: a frame, or the protocol header.
type Frame struct {
	Channel uint16
	Payload Payload
}

// Payload is what a frame carries: a pointer to a method's struct, or a
// [*ProtocolHeader], [*ContentHeader], [*Body], [*Heartbeat] or [*Opaque].
type Payload interface{ payload() }

// ProtocolHeader opens a connection, and is a server's way to refuse a version.
type ProtocolHeader struct{ ID, Major, Minor, Revision uint8 }

// Version is the protocol header of 0-9-1.
var Version = ProtocolHeader{Minor: 9, Revision: 1}

// ContentHeader follows a method that carries content.
type ContentHeader struct {
	ClassID    uint16
	Weight     uint16
	BodySize   uint64
	Properties Properties
}

// Body is a part of a content's body. When decoded, it aliases the packet.
type Body struct{ Data []byte }

// Heartbeat shows that its sender is alive.
type Heartbeat struct{}

// Opaque is a frame that is written as given. A method of a private class is decoded as one.
type Opaque struct {
	Type uint8
	Data []byte
}

func (*ProtocolHeader) payload() {}
func (*ContentHeader) payload()  {}
func (*Body) payload()           {}
func (*Heartbeat) payload()      {}
func (*Opaque) payload()         {}

// Decode reads one frame. With the error for an illegal frame it returns as
// much as it could read, so the payload may be partly filled in, or nil.
func (f Format) Decode(from codec.Side, packet []byte) (Frame, error) {
	if bytes.HasPrefix(packet, []byte(magic)) {
		if len(packet) != 8 {
			return Frame{}, codec.Errorf(RuleProtocolHeader, "protocol-header", "is %d octets long, not 8", len(packet))
		}
		return Frame{Payload: &ProtocolHeader{packet[4], packet[5], packet[6], packet[7]}}, nil
	}
	if len(packet) > 0 && !knownType(packet[0]) {
		return Frame{}, errFrameType(packet[0])
	}
	if len(packet) < Overhead || int64(len(packet)) != frameSize(packet) {
		return Frame{}, codec.Errorf(RuleFrameSize, "size", "does not match the frame's %d octets", len(packet))
	}
	frame := Frame{Channel: binary.BigEndian.Uint16(packet[1:])}
	if end := packet[len(packet)-1]; end != FrameEnd {
		return frame, codec.Errorf(RuleFrameEnd, "frame-end", "is 0x%02X, not 0xCE", end)
	}
	data := packet[headerSize : len(packet)-1 : len(packet)-1]
	var err error
	switch packet[0] {
	case FrameMethod:
		frame.Payload, err = f.decodeMethod(from, frame.Channel, data)
		return frame, err
	case FrameHeartbeat:
		frame.Payload = &Heartbeat{}
		if frame.Channel != 0 {
			err = codec.Errorf(RuleHeartbeatChannel, "channel", "is %d in a heartbeat", frame.Channel)
		} else if len(data) > 0 {
			err = codec.Errorf(RuleHeartbeatPayload, "size", "is %d in a heartbeat", len(data))
		}
		return frame, err
	case FrameHeader:
		frame.Payload, err = f.decodeContentHeader(data)
	default:
		frame.Payload = &Body{data}
	}
	if frame.Channel == 0 {
		err = codec.Errorf(RuleContentChannel, "channel", "is 0 in a content frame")
	}
	return frame, err
}

func (f Format) decodeMethod(from codec.Side, channel uint16, data []byte) (Payload, error) {
	d := newDecoder(f, data, RuleArguments)
	class, id := d.Uint16("class-id"), d.Uint16("method-id")
	if d.Short != "" {
		return nil, d.finish()
	}
	if class >= firstPrivateClass {
		return &Opaque{FrameMethod, data}, nil
	}
	info := Lookup(class, id)
	if info == nil || f.senders(info) == neither {
		return &Opaque{FrameMethod, data}, codec.Errorf(RuleMethodID, "method-id", "class %d has no method %d", class, id)
	}
	method, fields := info.alloc()
	d.arguments(info.layout, fields)
	switch {
	case class == ClassConnection && channel != 0:
		return method, codec.Errorf(RuleConnectionChannel, "channel", "is %d in %s", channel, info.Name)
	case class != ClassConnection && channel == 0:
		return method, codec.Errorf(RuleMethodChannel, "channel", "is 0 in %s", info.Name)
	case f.senders(info)&(1<<from) == 0:
		return method, codec.Errorf(RuleSender, "method-id", "a %s does not send %s", from, info.Name)
	}
	return method, d.finish()
}

// Append writes a frame after dst, legal or not. A short string is cut at 255 octets.
func (f Format) Append(dst []byte, frame Frame) []byte {
	start := len(dst)
	dst = append(dst, 0, byte(frame.Channel>>8), byte(frame.Channel), 0, 0, 0, 0)
	var kind byte
	switch p := frame.Payload.(type) {
	case *ProtocolHeader:
		return append(append(dst[:start], magic...), p.ID, p.Major, p.Minor, p.Revision)
	case *ContentHeader:
		kind, dst = FrameHeader, f.appendContentHeader(dst, p)
	case *Body:
		kind, dst = FrameBody, append(dst, p.Data...)
	case *Heartbeat:
		kind = FrameHeartbeat
	case *Opaque:
		kind, dst = p.Type, append(dst, p.Data...)
	default:
		kind, dst = FrameMethod, f.appendMethod(dst, p)
	}
	dst[start] = kind
	binary.BigEndian.PutUint32(dst[start+3:], uint32(len(dst)-start-headerSize))
	return append(dst, FrameEnd)
}

// Encode returns the bytes of some frames on one channel.
func (f Format) Encode(channel uint16, payloads ...Payload) []byte {
	var out []byte
	for _, p := range payloads {
		out = f.Append(out, Frame{channel, p})
	}
	return out
}

// Content returns a method with its content, cut into frames of at most frameMax octets. Zero is no limit.
func Content(method Payload, props Properties, body []byte, frameMax int) []Payload {
	frames := make([]Payload, 0, 3)
	frames = append(frames, method, &ContentHeader{ClassID: ClassBasic, BodySize: uint64(len(body)), Properties: props})
	for part := range slices.Chunk(body, room(frameMax)) {
		frames = append(frames, &Body{part})
	}
	return frames
}

// AppendBody writes a body after dst, in frames of at most frameMax octets.
func AppendBody(dst []byte, channel uint16, body []byte, frameMax int) []byte {
	for part := range slices.Chunk(body, room(frameMax)) {
		dst = be.AppendUint32(be.AppendUint16(append(dst, FrameBody), channel), uint32(len(part)))
		dst = append(append(dst, part...), FrameEnd)
	}
	return dst
}

// room is how much of a body fits in one frame.
func room(frameMax int) int {
	if frameMax <= Overhead {
		return math.MaxInt32
	}
	return frameMax - Overhead
}

func knownType(t byte) bool {
	return t == FrameMethod || t == FrameHeader || t == FrameBody || t == FrameHeartbeat
}

func errFrameType(t byte) error {
	return codec.Errorf(RuleFrameType, "type", "%d is no frame type", t)
}

func frameSize(header []byte) int64 { return int64(binary.BigEndian.Uint32(header[3:])) + Overhead }
