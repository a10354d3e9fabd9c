package netem

import "time"

// Timer is a call that is due on a loop. A nil Timer is a stopped one.
type Timer struct {
	loop  *Loop
	f     func()
	index int // in the heap, or -1
}

// After implements [Clock]. Timers that are due together run in the order in which they were set.
func (l *Loop) After(d time.Duration, f func()) *Timer { return l.at(l.Now()+max(d, 0), f) }

func (l *Loop) at(when time.Duration, f func()) *Timer {
	t := &Timer{loop: l, f: f}
	l.timers.push(when, t)
	return t
}

// Stop cancels the call.
func (t *Timer) Stop() {
	if t.Pending() {
		t.loop.timers.remove(t.index)
	}
}

// Reset makes the call due after d, whether or not it has run or was stopped.
func (t *Timer) Reset(d time.Duration) {
	t.Stop()
	t.loop.timers.push(t.loop.Now()+max(d, 0), t)
}

// Pending reports whether the call is still to come.
func (t *Timer) Pending() bool { return t != nil && t.index >= 0 }

// timerHeap is a four-way heap with its keys inline. A fleet keeps hundreds of
// thousands of timers, and container/heap would chase a pointer per comparison.
type timerHeap struct {
	entries []timerEntry
	serial  uint64
}

type timerEntry struct {
	when   time.Duration
	serial uint64
	timer  *Timer
}

func (a *timerEntry) before(b *timerEntry) bool {
	return a.when < b.when || a.when == b.when && a.serial < b.serial
}

func (h *timerHeap) next() time.Duration {
	if len(h.entries) == 0 {
		return Forever
	}
	return h.entries[0].when
}

func (h *timerHeap) push(when time.Duration, t *Timer) {
	h.serial++
	h.entries = append(h.entries, timerEntry{})
	h.settle(len(h.entries)-1, timerEntry{when, h.serial, t})
}

func (h *timerHeap) pop() *Timer { return h.remove(0) }

func (h *timerHeap) remove(i int) *Timer {
	t, last := h.entries[i].timer, len(h.entries)-1
	moved := h.entries[last]
	h.entries[last] = timerEntry{}
	h.entries = h.entries[:last]
	if i < last {
		h.settle(i, moved)
	}
	t.index = -1
	return t
}

// settle moves the hole at i up or down until e fits in it.
func (h *timerHeap) settle(i int, e timerEntry) {
	fill := func(from int) {
		h.entries[i] = h.entries[from]
		h.entries[i].timer.index = i
		i = from
	}
	for i > 0 && e.before(&h.entries[(i-1)/4]) {
		fill((i - 1) / 4)
	}
	for first := 4*i + 1; first < len(h.entries); first = 4*i + 1 {
		least := first
		for c := first + 1; c < min(first+4, len(h.entries)); c++ {
			if h.entries[c].before(&h.entries[least]) {
				least = c
			}
		}
		if !h.entries[least].before(&e) {
			break
		}
		fill(least)
	}
	h.entries[i] = e
	e.timer.index = i
}
