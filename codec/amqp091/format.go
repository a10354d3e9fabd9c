package amqp091

import (
	"bytes"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// Format is AMQP 0-9-1 as a [codec.Format]. The zero value is the default dialect.
type Format struct {
	Strict bool // the letter of the standard, without errata or extensions
}

var _ codec.Format = Format{}

// Split measures the protocol header or frame at the start of data.
func (Format) Split(data []byte, _ int) (int, error) {
	switch {
	case len(data) == 0:
		return 0, nil
	case knownType(data[0]):
		if len(data) < headerSize {
			return 0, nil
		}
		return int(min(frameSize(data), codec.MaxPacket+1)), nil
	case bytes.HasPrefix(data, []byte(magic)):
		return 8, nil
	case len(data) < len(magic) && strings.HasPrefix(magic, string(data)):
		return 0, nil
	}
	return 0, errFrameType(data[0])
}

// The types of the packets that are no methods.
const (
	TypeProtocolHeader = "protocol-header"
	TypeContentHeader  = "content-header"
	TypeContentBody    = "content-body"
	TypeHeartbeat      = "heartbeat"
	typeUnknown        = "unknown"
)

// Type names a method as the XML does, and any other frame by its kind.
func (Format) Type(_ codec.Side, packet []byte) string {
	if info := methodIn(packet); info != nil {
		return info.Name
	}
	switch {
	case len(packet) == 0:
	case packet[0] == FrameHeader:
		return TypeContentHeader
	case packet[0] == FrameBody:
		return TypeContentBody
	case packet[0] == FrameHeartbeat:
		return TypeHeartbeat
	case bytes.HasPrefix(packet, []byte(magic)):
		return TypeProtocolHeader
	}
	return typeUnknown
}

// Name is [Format.Type] for a decoded payload.
func Name(p Payload) string {
	switch p.(type) {
	case *ProtocolHeader:
		return TypeProtocolHeader
	case *ContentHeader:
		return TypeContentHeader
	case *Body:
		return TypeContentBody
	case *Heartbeat:
		return TypeHeartbeat
	case *Opaque, nil:
		return typeUnknown
	}
	return InfoOf(p).Name
}

const argumentsAt = headerSize + 4

func methodIn(packet []byte) *Info {
	if len(packet) < argumentsAt || packet[0] != FrameMethod {
		return nil
	}
	return byID[be.Uint32(packet[headerSize:])]
}

// Recode decodes a frame and encodes it again.
func (f Format) Recode(from codec.Side, packet []byte) ([]byte, error) {
	frame, err := f.Decode(from, packet)
	if err != nil {
		return nil, err
	}
	return f.Append(nil, frame), nil
}

// Recognise is certain of the protocol header and of connection.start.
func (f Format) Recognise(from codec.Side, data []byte) codec.Confidence {
	n, err := f.Split(data, 0)
	if err != nil || n == 0 {
		return codec.Foreign
	}
	if n > len(data) {
		if methodIn(data) != nil && n <= codec.MaxPacket {
			return codec.Plausible
		}
		return codec.Foreign
	}
	frame, err := f.Decode(from, data[:n])
	if err != nil {
		return codec.Foreign
	}
	switch p := frame.Payload.(type) {
	case *ProtocolHeader:
		if *p == Version {
			return codec.Certain
		}
		return codec.Foreign
	case *ConnectionStart:
		if p.VersionMajor == 0 && p.VersionMinor == 9 {
			return codec.Certain
		}
		return codec.Foreign
	case *Body, *Opaque:
		return codec.Plausible
	}
	return codec.Likely
}

// Redact masks SASL responses and renewed secrets. Of a PLAIN response it keeps the user's name.
func (Format) Redact(_ codec.Side, packet []byte) {
	if len(packet) == 0 {
		return
	}
	if packet[0] == FrameMethod || packet[0] == FrameHeader {
		maskNamedSecrets(packet)
	}
	info := methodIn(packet)
	if info == nil || info.Class != ClassConnection || !secretive[info.Name] {
		// Bytes that could not be framed, or a damaged method id, may hide a login.
		if packet[0] != FrameBody && packet[0] != FrameHeader && info == nil {
			_, after, _ := bytes.Cut(packet, []byte("PLAIN"))
			codec.Mask(after)
		}
		return
	}
	r := codec.Reader{Data: packet[argumentsAt:]}
	var plain bool
	if info.Name == "connection.start-ok" {
		r.Bytes("client-properties", int(r.Uint32("client-properties")))
		plain = string(r.Bytes("mechanism", int(r.Uint8("mechanism")))) == "PLAIN"
	}
	secret := r.Bytes("response", int(r.Uint32("response")))
	if info.Name != "connection.secure-ok" {
		r.Bytes("locale", int(r.Uint8("locale")))
	}
	if len(r.Data) != 1 { // the lengths do not add up, so the secret may be anywhere
		secret = bytes.TrimSuffix(packet[argumentsAt:], []byte{FrameEnd})
	} else if parts := bytes.SplitN(secret, []byte{0}, 3); plain && len(parts) == 3 {
		secret = parts[2]
	}
	codec.Mask(secret)
}

// maskNamedSecrets masks the long strings in tables whose field is named like a secret. It goes by
// a field's shape alone, so that it finds them at any depth, and in a frame that is cut short.
func maskNamedSecrets(frame []byte) {
	const longestName = 64
	for at := range len(frame) - 4 {
		if frame[at] != 'S' || frame[at+1] != 0 || frame[at+2] != 0 {
			continue
		}
		value, size := frame[at+5:], int(frame[at+3])<<8|int(frame[at+4])
		for n := 1; n <= longestName && n < at; n++ {
			if int(frame[at-n-1]) == n && codec.NamesSecret(frame[at-n:at]) {
				codec.Mask(value[:min(size, len(value))])
			}
			if frame[at-n-1] < ' ' { // no name holds it
				break
			}
		}
	}
}

var secretive = map[string]bool{"connection.start-ok": true, "connection.secure-ok": true, "connection.update-secret": true}
