package capture

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/netem"
)

// ErrMemory says that reading stopped because giving up every flow did not bring the process within [Options.Memory].
var ErrMemory = errors.New("what must be remembered of the capture is over the memory budget")

const (
	// glanceEvery is how much work is done between two looks at the memory, in bytes. A frame counts frameWork more than its size.
	glanceEvery, frameWork = 4 << 20, 256
	// worthDropping is the size from which an unfinished packet is given up before any flow is.
	worthDropping = 64 << 10

	whyDropped = "a packet that did not fit in the memory budget"
)

// keepBudget frees memory if the process is over its budget: first the largest unfinished packets, then the quietest flows.
func (r *reader) keepBudget() error {
	r.work = 0
	if r.Memory == nil {
		return nil
	}
	r.Memory.Glance(r.dropPackets)
	for r.Memory.Spent() {
		if len(r.flows) == 0 {
			return ErrMemory
		}
		r.Memory.Check(r.endQuietest)
	}
	return nil
}

func (r *reader) dropPackets(short memory.Shortage) {
	flows := slices.DeleteFunc(slices.Collect(maps.Values(r.flows)), func(f *flow) bool { return f.unfinished() < worthDropping })
	slices.SortFunc(flows, func(a, b *flow) int { return cmp.Or(b.unfinished()-a.unfinished(), a.first.frame-b.first.frame) })
	for _, f := range flows {
		if short.Excess <= 0 {
			return
		}
		short.Excess -= f.unfinished()
		r.Dropped++
		for from := range codec.Side(2) {
			p := &piece{stamp: stamp{f.latest, r.now.frame}, from: from}
			if w := f.webSocket; w != nil && len(w.sides[from].message) > 0 {
				w.lose(&w.sides[from], p, whyDropped)
			}
			if f.framing != nil {
				f.framing.drop(p)
			}
		}
	}
}

// unfinished returns the bytes that a flow holds of packets whose end has not come.
func (f *flow) unfinished() (size int) {
	if f.next == nil {
		return 0
	}
	for side := range codec.Side(2) {
		if f.webSocket != nil {
			size += cap(f.webSocket.sides[side].message)
		}
		if f.framing != nil {
			size += cap(f.framing.sides[side].framer.Held())
		}
	}
	return size
}

// drop gives up the sender's unfinished packet. If its length is known, the next one is found at once.
func (s *framing) drop(p *piece) {
	side := &s.sides[p.from^s.flow.client]
	if len(side.framer.Held()) == 0 {
		return
	}
	side.skip = side.framer.Missing()
	side.lost = side.skip == 0
	side.restart()
	s.emit(netem.Gap, p, nil, whyDropped)
}

// endQuietest ends the quieter half of each queue.
func (r *reader) endQuietest(memory.Shortage) {
	for kind := range r.queues {
		q := &r.queues[kind]
		for n := (q.length + 1) / 2; n > 0 && q.oldest != nil; n-- {
			if kind == recognised {
				r.Evicted++
			}
			q.oldest.forget()
		}
	}
	r.dispatch.drain() // so that their observers let go too
}
