// Package memory bounds what a command holds: in the whole process, and in the traces of its exchanges.
package memory

import (
	"context"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
	"time"
)

// Budget bounds the memory of a command, over all its flows and sessions. It measures
// what the process holds, so nothing has to be counted, and nothing can be left out.
type Budget struct {
	limit int
	spent atomic.Bool
	held  int // at the last check that [Budget.Glance] made
	// ceiling is how much may be allocated before sockets wait for the next check, or 0 while nobody watches.
	ceiling atomic.Int64
}

// Shortage says how far a process is over its budget.
type Shortage struct {
	// Excess is how many bytes to free, with some room to spare.
	Excess int
	// Dire says that it is a quarter over, so refusing what is new has not been enough.
	Dire bool
}

// NewBudget returns a budget of so many bytes. It takes effect through [Budget.Watch].
func NewBudget(bytes int) *Budget { return &Budget{limit: bytes} }

// Spent reports whether the process was over its budget when it was last measured. A nil budget never is.
func (b *Budget) Spent() bool { return b != nil && b.spent.Load() }

// Watch calls [Budget.Check] whenever the process may be over its budget, until ctx is done.
func (b *Budget) Watch(ctx context.Context, relieve func(Shortage)) {
	const glance, recheck = 10 * time.Millisecond, time.Second
	ticker := time.NewTicker(glance)
	defer ticker.Stop()
	var held int
	var checked time.Time
	defer b.ceiling.Store(0)
	for {
		b.ceiling.Store(int64(max(b.limit, held) + b.limit/4))
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		// A check costs a collection, so it waits until there is an eighth of the budget to collect.
		if allocated() > max(b.limit, held)+b.limit/8 || b.Spent() && time.Since(checked) > recheck {
			held, checked = b.Check(relieve), time.Now()
		}
	}
}

// Glance calls [Budget.Check] if the process may be over its budget. It serves a command of one goroutine, in place of [Budget.Watch].
func (b *Budget) Glance(relieve func(Shortage)) {
	if allocated() > max(b.limit, b.held)+b.limit/8 {
		b.held = b.Check(relieve)
	}
}

// Check measures what the process holds, lets relieve free some if that is too much, and returns what is then held.
func (b *Budget) Check(relieve func(Shortage)) int {
	runtime.GC()
	held := live()
	if held > b.limit {
		relieve(Shortage{Excess: held - b.limit + b.limit/8, Dire: held > b.limit+b.limit/4})
		debug.FreeOSMemory() // which collects, too
		held = live()
	}
	b.spent.Store(held > b.limit)
	return held
}

// Overdue reports whether a large read has to wait for a check, which many busy readers would otherwise outrun.
func (b *Budget) Overdue(read int) bool {
	const large = 32 << 10
	if b == nil || read < large {
		return false
	}
	ceiling := b.ceiling.Load()
	return ceiling != 0 && int64(allocated()) > ceiling
}

// allocated is what the process holds, with its garbage.
func allocated() int { return withStacks("/memory/classes/heap/objects:bytes") }

// live is what the process held at the latest collection.
func live() int { return withStacks("/gc/heap/live:bytes") }

func withStacks(heap string) int {
	samples := []metrics.Sample{{Name: heap}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	return int(samples[0].Value.Uint64() + samples[1].Value.Uint64())
}
