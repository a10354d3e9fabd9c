package memory

import (
	"fmt"
	"sync/atomic"
)

// The most that one trace holds.
const (
	MaxEvents     = 100_000
	MaxTraceBytes = 128 << 20
)

const (
	// EventWeight stands for what an event takes besides its data, here and where its packet waits to be read.
	EventWeight = 256
	// maxShared is the weight of all shared traces together. One alone never reaches it.
	maxShared = MaxTraceBytes + MaxEvents*EventWeight
	// OwnShare is the weight that a trace may reach whatever the others hold, and what is kept of one that was flooded.
	OwnShare = 1 << 20
)

// ErrFlood says that a trace is full.
var ErrFlood = fmt.Errorf("more than %d packets or %d MiB crossed in one exchange, or in all that ran at once", MaxEvents, MaxTraceBytes>>20)

// sharedWeight is what the shared traces of the process hold.
var sharedWeight atomic.Int64

// Share is the part that one trace, or one connection, takes of the budget of all exchanges with real targets.
type Share struct{ taken int64 }

// Grow adds to the share, which may be by less than nothing, and reports whether there is room for it.
func (s *Share) Grow(weight int64) bool {
	s.taken += weight
	return sharedWeight.Add(weight) <= maxShared || s.taken <= OwnShare
}

// Resize is [Share.Grow] to a whole weight.
func (s *Share) Resize(weight int64) bool { return s.Grow(weight - s.taken) }
