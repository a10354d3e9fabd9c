// Package stalls lets the specs of a run learn from each other which steps the target never answers.
package stalls

import (
	"sync"
	"sync/atomic"

	"github.com/mqdrill/mqdrill/internal/specs/callsite"
)

// Ledger remembers how the long waits for one target have ended, so that a step which the target never answers costs the run one
// wait of patience. Once enough specs have waited out that step in vain, and none has ever got past it, the others stop early.
type Ledger struct {
	mu    sync.Mutex
	steps map[Step]*Record
}

// Step is a line that waits or what a history is owed, and what we had last sent when the wait began.
type Step struct {
	Where callsite.Location
	Owed  string
	After string
	Hello bool
}

// Record counts how the waits at one step have ended.
type Record struct {
	InVain, Answered atomic.Int32
	// Hellos are all alike and come one after another, so one of them is enough.
	hello bool
}

const enoughInVain = 4

// Hopeless reports whether further waits at the step may stop early.
func (r *Record) Hopeless() bool {
	return r.Answered.Load() == 0 && (r.InVain.Load() >= enoughInVain || r.hello && r.InVain.Load() > 0)
}

// Of returns the record of a step. With no ledger, it is a new one each time.
func (w *Ledger) Of(step Step) *Record {
	if w == nil {
		return new(Record)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.steps == nil {
		w.steps = map[Step]*Record{}
	}
	if w.steps[step] == nil {
		w.steps[step] = &Record{hello: step.Hello}
	}
	return w.steps[step]
}
