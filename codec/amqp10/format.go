package amqp10

import (
	"bytes"

	"github.com/mqdrill/mqdrill/codec"
)

// Format is AMQP 1.0 as a [codec.Format]. Both sides speak the same frames.
type Format struct{}

// Split measures a protocol header or a frame.
func (Format) Split(data []byte, _ int) (int, error) {
	switch {
	case len(data) < FrameHeaderSize:
		return 0, nil
	case string(data[:len(magic)]) == magic:
		return FrameHeaderSize, nil
	}
	size, _, err := frameHeader(data)
	return size, err
}

// Type names a packet by its performative.
func (Format) Type(_ codec.Side, packet []byte) string {
	if bytes.HasPrefix(packet, []byte(magic)) {
		return Packet{Body: &ProtocolHeader{}}.Name()
	}
	if d := peekDescriptor(packet); isPerformative(d) || isSASL(d) {
		return d.String()
	}
	if size, offset, err := frameHeader(packet); err == nil && size == offset {
		return Packet{}.Name()
	}
	return "malformed"
}

// Dissect shows a packet, and the sections of a message that lies whole within it.
func (f Format) Dissect(from codec.Side, packet []byte) (codec.Dissection, error) {
	p, _, err := decode(packet)
	if p.Body == nil && err != nil {
		return codec.Dissection{Summary: f.Type(from, packet) + " " + codec.Brief(packet)}, err
	}
	return p.dissect(), err
}

// Recode decodes a packet and encodes it again. A transfer's payload is copied.
func (Format) Recode(_ codec.Side, packet []byte) ([]byte, error) {
	p, err := Decode(packet)
	if err != nil {
		return nil, err
	}
	return p.Bytes(), nil
}

// Recognise knows a stream by its protocol header, or failing that by a performative.
func (Format) Recognise(_ codec.Side, data []byte) codec.Confidence {
	if len(data) < FrameHeaderSize {
		return codec.Foreign
	}
	if p, _ := Decode(data[:FrameHeaderSize]); p.Body != nil {
		// Earlier protocols of the name have a zero for the major version, or a one for the id.
		if h := p.Body.(*ProtocolHeader); h.Current() {
			return codec.Certain
		} else if h.Major > 0 && h.Protocol != 1 {
			return codec.Likely
		}
		return codec.Foreign
	}
	size, offset, err := frameHeader(data)
	if err != nil || size > codec.MaxPacket {
		return codec.Foreign
	}
	switch d := peekDescriptor(data); {
	case size == offset && data[5] == FrameAMQP:
		return codec.Plausible
	case isPerformative(d) && data[5] == FrameAMQP, isSASL(d) && data[5] == FrameSASL:
		return codec.Likely
	}
	return codec.Foreign
}
