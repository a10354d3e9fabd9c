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
	// cells has the generations side by side, so that a look-up reads one line of the cache.
	cells *[1 << 16][2]uint64
	added int
}

const generation = 1 << 18

// place returns a print's cell, and its bits in either word of that.
func (p Print) place() (cell uint16, mask uint64) {
	return uint16(p), 1<<(p>>16&63) | 1<<(p>>22&63) | 1<<(p>>28&63) | 1<<(p>>34&63) | 1<<(p>>40&63)
}

func (f *prints) has(p Print) bool {
	cell, mask := p.place()
	return f.cells != nil && (f.cells[cell][0]&mask == mask || f.cells[cell][1]&mask == mask)
}

// Meet remembers a print, and reports whether it is surely new.
func (r *Record) Meet(p Print) (isNew bool) {
	f := &r.prints
	isNew = !f.has(p)
	current := f.added / generation % 2
	switch {
	case f.cells == nil:
		f.cells = new([1 << 16][2]uint64)
	case f.added%generation == 0:
		for i := range f.cells {
			f.cells[i][current] = 0
		}
	}
	cell, mask := p.place()
	f.cells[cell][current] |= mask
	f.added++
	return isNew
}

// Invented reports whether nobody can have published a message with this print.
func (r *Record) Invented(p Print) bool {
	return r.Complete() && r.prints.added <= 2*generation && !r.prints.has(p)
}
