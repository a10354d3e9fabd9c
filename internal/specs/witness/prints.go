package witness

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"
)

// Print stands for a message's address and payload. It ties a delivery to its publication, unless two publications have one print.
type Print uint64

// PrintOf returns a message's print. The middle of a long payload counts only where its damage could be proven.
func (r *Record) PrintOf(address string, payload []byte) Print {
	const edge = 256
	sum := bits.RotateLeft64(xxhash.Sum64String(address), 1) + uint64(len(payload))
	if len(payload) > 2*edge && !r.Claimed {
		sum = bits.RotateLeft64(sum^xxhash.Sum64(payload[:edge]), 1)
		payload = payload[len(payload)-edge:]
	}
	return Print(sum ^ xxhash.Sum64(payload))
}

// prints is a Bloom filter in two generations. It holds at least the latest [generation] prints, and a few that it was never given.
type prints struct {
	words [2]*[1 << 16]uint64 // the newer first
	added int
	// lossy is set once it has dropped a generation.
	lossy bool
}

const generation = 1 << 18

// place returns a print's word in a generation, and its bits there.
func (p Print) place() (word uint16, mask uint64) {
	return uint16(p), 1<<(p>>16&63) | 1<<(p>>22&63) | 1<<(p>>28&63) | 1<<(p>>34&63) | 1<<(p>>40&63)
}

// Met reports whether a print may have been given to [Record.Meet].
func (r *Record) Met(p Print) bool {
	word, mask := p.place()
	for _, words := range r.prints.words {
		if words != nil && words[word]&mask == mask {
			return true
		}
	}
	return false
}

// Meet remembers a print, and reports whether it is surely new.
func (r *Record) Meet(p Print) (isNew bool) {
	isNew = !r.Met(p)
	f := &r.prints
	if f.added%generation == 0 {
		f.lossy = f.words[1] != nil
		f.words[0], f.words[1] = new([1 << 16]uint64), f.words[0]
	}
	word, mask := p.place()
	f.words[0][word] |= mask
	f.added++
	return isNew
}

// Invented reports whether nobody can have published a message with this print.
func (r *Record) Invented(p Print) bool { return r.Complete() && !r.prints.lossy && !r.Met(p) }
