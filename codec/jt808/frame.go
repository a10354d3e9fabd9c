// Package jt808 is the wire format of JT/T 808, which vehicle terminals speak
// to monitoring platforms, in its 2013 and 2019 editions.
//
// It has two layers. A [Frame] is what stands between two flags: a header and
// the bytes of a body, which may be one sub-package of a long message. A
// [Message] has its body decoded. Section numbers are those of 2019.
package jt808

import (
	"bytes"
	"encoding/binary"
	"iter"

	"github.com/mqdrill/mqdrill/codec"
)

// Flag opens and closes every frame.
const Flag = 0x7e

// Escape, followed by 0x01 or 0x02, stands for itself or for [Flag].
const Escape = 0x7d

// MaxBody is the most that the header's ten length bits can announce.
const MaxBody = 1023

// maxFrame is the longest header, body and checksum, all escaped, between flags.
const maxFrame = 2*(21+MaxBody+1) + 2

// The message body attributes (figure 2).
const (
	encryptionShift = 10
	splitBit        = 1 << 13
	versionBit      = 1 << 14
	reservedBit     = 1 << 15
)

// Edition is the year of the standard that a frame follows.
type Edition uint16

// The editions. The 2011 one has the header of 2013.
const (
	Edition2013 Edition = 2013
	Edition2019 Edition = 2019
)

// Header is the message header (4.4.3), without the body's length.
type Header struct {
	ID         ID
	Edition    Edition
	Version    uint8 // the protocol version, in 2019 only
	Phone      Phone
	Serial     uint16
	Encryption uint8 // three bits: 0 for none, 1 for RSA
	Reserved   bool  // bit 15 of the attributes

	// Split marks a sub-package: number Index, from 1, of Total.
	Split        bool
	Total, Index uint16
}

// NewHeader returns the header of a plain message.
func NewHeader(edition Edition, phone Phone, id ID, serial uint16) Header {
	h := Header{ID: id, Edition: edition, Phone: phone, Serial: serial}
	if edition == Edition2019 {
		h.Version = 1
	}
	return h
}

// Append writes the header of a body of this length, unescaped.
func (h Header) Append(dst []byte, length int) []byte {
	attributes := uint16(length&MaxBody) | uint16(h.Encryption&7)<<encryptionShift
	if h.Split {
		attributes |= splitBit
	}
	if h.Reserved {
		attributes |= reservedBit
	}
	dst = binary.BigEndian.AppendUint16(dst, uint16(h.ID))
	if h.Edition == Edition2019 {
		dst = append(binary.BigEndian.AppendUint16(dst, attributes|versionBit), h.Version)
		dst = append(dst, h.Phone[:]...)
	} else {
		dst = append(binary.BigEndian.AppendUint16(dst, attributes), h.Phone[shortPhone:]...)
	}
	dst = binary.BigEndian.AppendUint16(dst, h.Serial)
	if h.Split {
		dst = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(dst, h.Total), h.Index)
	}
	return dst
}

// readHeader takes a header off r, and returns the body length that it announces.
func readHeader(r *codec.Reader) (Header, int) {
	h := Header{ID: ID(r.Uint16("message ID")), Edition: Edition2013}
	attributes := r.Uint16("body attributes")
	h.Encryption = uint8(attributes >> encryptionShift & 7)
	h.Split, h.Reserved = attributes&splitBit != 0, attributes&reservedBit != 0
	phone := h.Phone[shortPhone:]
	if attributes&versionBit != 0 {
		h.Edition, h.Version, phone = Edition2019, r.Uint8("protocol version"), h.Phone[:]
	}
	copy(phone, r.Bytes("terminal phone number", len(phone)))
	h.Serial = r.Uint16("serial number")
	if h.Split {
		h.Total, h.Index = r.Uint16("total packages"), r.Uint16("package number")
	}
	return h, int(attributes & MaxBody)
}

// Frame is a header and the bytes of its body.
type Frame struct {
	Header
	Data []byte
}

// Content returns the header and the body, which is what the checksum covers.
func (f Frame) Content() []byte {
	return append(f.Append(make([]byte, 0, 22+len(f.Data)), len(f.Data)), f.Data...)
}

// Encode returns the frame as it travels. A body past [MaxBody] needs [Fragment].
func (f Frame) Encode() []byte { return Seal(f.Content()) }

// Checksum is the exclusive or of a header and a body (4.4.5).
func Checksum(content []byte) (sum byte) {
	for _, b := range content {
		sum ^= b
	}
	return sum
}

// Seal adds the checksum to a header and body, escapes them and adds the flags.
func Seal(content []byte) []byte { return SealWith(content, Checksum(content)) }

// SealWith is [Seal] with a checksum of the caller's choice.
func SealWith(content []byte, checksum byte) []byte {
	out := append(make([]byte, 0, len(content)+8), Flag)
	for _, b := range content {
		out = appendEscaped(out, b)
	}
	return append(appendEscaped(out, checksum), Flag)
}

func needsEscape(b byte) bool { return b == Flag || b == Escape }

func appendEscaped(dst []byte, b byte) []byte {
	if needsEscape(b) {
		return append(dst, Escape, b-Escape+1)
	}
	return append(dst, b)
}

// escapeAt reports whether an escape sequence starts at data[i].
func escapeAt(data []byte, i int) bool {
	return data[i] == Escape && i+1 < len(data) && (data[i+1] == 1 || data[i+1] == 2)
}

// unescape restores what stands between the flags. It reads on past a fault.
func unescape(inner []byte) (out []byte, err error) {
	if bytes.IndexByte(inner, Escape) < 0 {
		return inner, nil
	}
	out = make([]byte, 0, len(inner))
	for i := 0; i < len(inner); i++ {
		b := inner[i]
		if escapeAt(inner, i) {
			i++
			b += inner[i] - 1
		} else if b == Escape && err == nil {
			err = codec.Errorf("JT808-4.4.2-2", "escape", "0x7d at byte %d is not followed by 0x01 or 0x02", i+1)
		}
		out = append(out, b)
	}
	return out, err
}

// DecodeFrame reads one frame, flags included. Data may alias packet. With an
// error, the frame has a header (its Edition is not 0) if one could be read.
func DecodeFrame(packet []byte) (Frame, error) {
	if len(packet) < 2 || packet[0] != Flag || packet[len(packet)-1] != Flag {
		return Frame{}, codec.Errorf("JT808-4.4.2-1", "flag", "%d bytes do not stand between two 0x7e flags", len(packet))
	}
	inner := packet[1 : len(packet)-1]
	content, err := unescape(inner)
	if i := bytes.IndexByte(inner, Flag); i >= 0 {
		err = codec.Errorf("JT808-4.4.2-2", "escape", "0x7e at byte %d is not escaped", i+1)
	}
	r := codec.Reader{Data: content}
	h, length := readHeader(&r)
	if len(r.Data) == 0 {
		if err == nil {
			r.Uint8("checksum")
			err = codec.Errorf("JT808-4.4.1-1", r.Short, "the frame ends before this field")
		}
		return Frame{}, err
	}
	f := Frame{h, r.Bytes("body", len(r.Data)-1)}
	switch got, want := r.Data[0], Checksum(content[:len(content)-1]); {
	case err != nil:
	case got != want:
		err = codec.Errorf("JT808-4.4.5-1", "checksum", "it is 0x%02x, and the bytes give 0x%02x", got, want)
	case length != len(f.Data):
		err = codec.Errorf("JT808-4.4.3-1", "body length", "it is %d, and the body has %d bytes", length, len(f.Data))
	case !isBCD(h.Phone[:]):
		err = codec.Errorf("JT808-4.2-1", "terminal phone number", "%s is not decimal digits", h.Phone)
	case h.Edition == Edition2019 && h.Version == 0:
		err = codec.Errorf("JT808-4.4.3-2", "protocol version", "it is 0, and versions start at 1")
	case h.Split && (h.Index == 0 || h.Index > h.Total):
		err = codec.Errorf("JT808-4.4.3-9", "package number", "it is %d of %d", h.Index, h.Total)
	}
	return f, err
}

// Frames yields the frames of a datagram. The standard does not hold a datagram
// to one, and two flags in a row can only be the end of one and the next's start.
func Frames(packet []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := packet; ; {
			end := bytes.Index(rest, []byte{Flag, Flag}) + 1
			if end <= 1 {
				yield(rest)
				return
			}
			if !yield(rest[:end:end]) {
				return
			}
			rest = rest[end:]
		}
	}
}
