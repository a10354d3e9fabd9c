package codec

import (
	"fmt"
	"slices"
)

// maxSpare is the largest buffer that one packet hands on to the next.
const maxSpare = 64 << 10

// Unframed is the note of a gap in a trace whose bytes were seen, and make no packets.
const Unframed = "the rest of the stream cannot be framed"

// Framer cuts one direction of a stream into packets, however it arrives.
type Framer struct {
	Format Format

	held []byte // the start of a packet whose end has not come
	need int    // that packet's length, once it is known
	err  error
}

// Feed takes the stream's next bytes and calls emit for each packet that they
// complete. The packet is valid during the call only. Bytes that cannot be
// framed are emitted as one last packet, for a decoder to name their fault;
// after that, Feed discards everything and [Framer.Err] says why.
func (f *Framer) Feed(data []byte, emit func(packet []byte)) {
	if f.err != nil {
		return
	}
	// Once a held packet is complete, the rest is read where it lies, and the buffer serves the next start.
	var spare []byte
	if missing := f.Missing(); missing > 0 && missing < len(data) {
		packet := append(f.held, data[:missing]...)
		f.held, f.need, data = nil, 0, data[missing:]
		emit(slices.Clip(packet))
		if cap(packet) <= maxSpare {
			spare = packet[:0]
		}
	}
	seen := len(f.held)
	if seen > 0 {
		f.held = append(f.held, data...)
		data = f.held
	}
	whole := len(data)
	for len(data) > 0 {
		if f.need == 0 {
			f.need, f.err = f.Format.Split(data, seen)
			if f.err == nil && (f.need > MaxPacket || f.need == 0 && len(data) > MaxPacket) {
				f.err = fmt.Errorf("a packet over %d MiB is %w", MaxPacket>>20, ErrLimit)
				f.held = nil
				return
			}
		}
		if f.err != nil {
			f.held = nil
			emit(data)
			return
		}
		if f.need == 0 || f.need > len(data) {
			break
		}
		packet := data[:f.need:f.need]
		data, seen, f.need = data[f.need:], 0, 0
		emit(packet)
	}
	switch {
	case len(data) == 0:
		f.held = nil
	case len(data) != whole || f.held == nil:
		f.held = append(spare, data...)
	}
}

// Held returns the bytes of the packet that is not yet complete.
func (f *Framer) Held() []byte { return f.held }

// Missing returns how many bytes that packet still lacks, or 0 if its length is unknown.
func (f *Framer) Missing() int { return max(f.need-len(f.held), 0) }

// Err says why the stream can no longer be framed, or is nil.
func (f *Framer) Err() error { return f.err }

// SplitAll cuts a whole stream into packets. An incomplete end is the last of them.
func SplitAll(format Format, stream []byte) [][]byte {
	var packets [][]byte
	f := Framer{Format: format}
	f.Feed(stream, func(p []byte) { packets = append(packets, p) })
	if f.Err() != nil && len(packets) == 0 {
		return [][]byte{stream}
	}
	if rest := f.Held(); len(rest) > 0 {
		packets = append(packets, rest)
	}
	return packets
}
