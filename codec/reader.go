package codec

import "encoding/binary"

// Reader takes big-endian fields off the front of a packet without copying.
// After a read runs past the end, every read returns zero and Short names the
// field, so a decoder checks once, when it is done.
type Reader struct {
	Data  []byte // what is left
	Short string // the first field that did not fit, or ""
}

// Bytes takes n bytes. The result aliases the packet.
func (r *Reader) Bytes(field string, n int) []byte {
	if uint(n) > uint(len(r.Data)) {
		if r.Short == "" {
			r.Short = field
		}
		r.Data = nil
		return nil
	}
	b := r.Data[:n:n]
	r.Data = r.Data[n:]
	return b
}

// Rest takes all that is left.
func (r *Reader) Rest() []byte {
	b := r.Data
	r.Data = nil
	return b
}

// Uint8 takes one byte.
func (r *Reader) Uint8(field string) uint8 {
	if b := r.Bytes(field, 1); len(b) == 1 {
		return b[0]
	}
	return 0
}

// Uint16 takes two bytes.
func (r *Reader) Uint16(field string) uint16 {
	if b := r.Bytes(field, 2); len(b) == 2 {
		return binary.BigEndian.Uint16(b)
	}
	return 0
}

// Uint32 takes four bytes.
func (r *Reader) Uint32(field string) uint32 {
	if b := r.Bytes(field, 4); len(b) == 4 {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

// Uint64 takes eight bytes.
func (r *Reader) Uint64(field string) uint64 {
	if b := r.Bytes(field, 8); len(b) == 8 {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}
