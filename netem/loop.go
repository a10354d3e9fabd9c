package netem

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mqdrill/mqdrill/internal/netem/memory"
)

// Forever is a deadline that never comes.
const Forever = time.Duration(math.MaxInt64)

// Clock is all that a peer knows of time.
type Clock interface {
	// Now is the time since the loop began.
	Now() time.Duration
	// Time is Now as a date.
	Time() time.Time
	// After calls f on the loop once d has passed.
	After(d time.Duration, f func()) *Timer
}

// Loop runs timers and network events one at a time, so nothing that it calls
// needs a lock. It belongs to the goroutine that made it, and things happen
// only while that goroutine is inside [Loop.Run].
type Loop struct {
	// Memory, if set, is the command's budget. While it is spent, connections hold little.
	Memory *memory.Budget

	slowestAnswer time.Duration // to any recorded connection

	ctx    context.Context
	epoch  time.Time
	timers timerHeap
	err    error

	virtual bool
	now     time.Duration // in virtual time
	parcels []parcel
	carried int // how many of the parcels have arrived

	// In real time the owner holds mu except while Run sleeps, which is when
	// socket goroutines take their turns.
	mu         sync.Mutex
	wake       chan struct{}
	until      func() bool
	alarm      time.Duration
	flushes    []func()
	lag        time.Duration
	turn, busy time.Duration
	panicked   any
	closed     bool
}

// NewVirtual returns a loop whose time jumps from each event to the next.
func NewVirtual(ctx context.Context) *Loop {
	return &Loop{ctx: ctx, virtual: true, epoch: time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// NewReal returns a loop on the wall clock. Its owner must close it.
func NewReal(ctx context.Context) *Loop {
	l := &Loop{ctx: ctx, epoch: time.Now(), wake: make(chan struct{}, 1)}
	l.mu.Lock()
	return l
}

// Virtual reports whether time is simulated.
func (l *Loop) Virtual() bool { return l.virtual }

// Now implements [Clock].
func (l *Loop) Now() time.Duration {
	if l.virtual {
		return l.now
	}
	return time.Since(l.epoch)
}

// Time implements [Clock].
func (l *Loop) Time() time.Time { return l.epoch.Add(l.Now()) }

// Epoch is the date at which the loop began.
func (l *Loop) Epoch() time.Time { return l.epoch }

// Lag is the longest that this machine has kept the loop waiting. It bounds
// the error of any time that the loop has measured.
func (l *Loop) Lag() time.Duration { return l.lag }

// Turn is when the read or the timer that is being handled came up. It costs far less than [Loop.Now].
func (l *Loop) Turn() time.Duration {
	if l.virtual {
		return l.now
	}
	return l.turn
}

// Busy is the time that a real loop has spent on what its sockets brought.
func (l *Loop) Busy() time.Duration { return l.busy }

// Abort makes Run return, now and until [Loop.Revive].
func (l *Loop) Abort(err error) {
	if l.err == nil {
		l.err = err
	}
}

// Revive lets a loop that was aborted or cancelled run again, to clean up.
func (l *Loop) Revive(ctx context.Context) { l.ctx, l.err = ctx, nil }

// Err says why the loop was aborted or cancelled, or is nil.
func (l *Loop) Err() error {
	if l.err == nil && l.ctx.Err() != nil {
		l.err = context.Cause(l.ctx)
	}
	return l.err
}

// Run handles events until done reports true, the deadline passes or
// [Loop.Err] is set. It returns whether done was true. done may be nil.
func (l *Loop) Run(deadline time.Duration, done func() bool) bool {
	if done == nil {
		done = func() bool { return false }
	}
	if l.virtual {
		return l.runVirtual(deadline, done)
	}
	return l.runReal(deadline, done)
}

func (l *Loop) runVirtual(deadline time.Duration, done func() bool) bool {
	for !done() {
		if l.Err() != nil {
			return false
		}
		if l.carry(deadline) {
			continue
		}
		if len(l.timers.entries) == 0 || l.timers.next() > deadline {
			if deadline != Forever {
				l.now = max(l.now, deadline)
			}
			return false
		}
		l.now = l.timers.next()
		l.timers.pop().f()
	}
	return true
}

// carry delivers the first parcel, if that is what comes next.
func (l *Loop) carry(deadline time.Duration) bool {
	if l.carried == len(l.parcels) {
		return false
	}
	p := l.parcels[l.carried]
	if p.when > deadline || len(l.timers.entries) > 0 && l.timers.entries[0].before(&p.timerEntry) {
		return false
	}
	if l.carried++; 2*l.carried >= len(l.parcels) {
		l.parcels, l.carried = slices.Delete(l.parcels, 0, l.carried), 0
	}
	l.now = p.when
	p.arrive()
	return true
}

// Sleeping in short naps lets the loop notice when the machine starves it.
const nap = 50 * time.Millisecond

func (l *Loop) runReal(deadline time.Duration, done func() bool) bool {
	l.until = done
	sleep := time.NewTimer(nap)
	defer sleep.Stop()
	for {
		l.Flush()
		now := l.Now()
		l.turn = now
		switch {
		case done():
			return true
		case l.Err() != nil:
			return false
		case l.timers.next() <= min(now, deadline):
			l.timers.pop().f()
			continue
		case now >= deadline:
			return false
		}
		l.alarm = min(l.timers.next(), deadline, now+nap)
		sleep.Reset(l.alarm - now)
		cancelled := l.ctx.Done()
		l.mu.Unlock()
		select {
		case <-sleep.C:
		case <-l.wake:
		case <-cancelled:
		}
		l.mu.Lock()
		if p := l.panicked; p != nil {
			l.panicked = nil
			panic(p)
		}
		if late := l.Now() - l.alarm; late > 0 {
			l.lag = max(l.lag, late)
			// What arrived while we were starved gets its turn before the deadline does.
			if late > nap/5 && l.Now() >= deadline {
				deadline = l.Now() + nap/5
			}
		}
	}
}

// Do runs f on a real loop from another goroutine, and returns when it has run.
// It reports false if the loop is closed. A panic in f is raised again in Run.
func (l *Loop) Do(f func()) (ran bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return false
	}
	defer func() {
		if p := recover(); p != nil && l.panicked == nil {
			l.panicked = p
			l.rouse()
		}
	}()
	ran, l.turn = true, l.Now()
	f()
	l.Flush()
	l.busy += l.Now() - l.turn
	if l.err != nil || l.timers.next() < l.alarm || l.until() {
		l.rouse()
	}
	return ran
}

// Close ends a real loop: nothing runs on it any more.
func (l *Loop) Close() {
	if !l.virtual && !l.closed {
		l.Flush()
		l.closed = true
		l.mu.Unlock()
	}
}

func (l *Loop) rouse() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// Flush hands each socket all that this turn has written to it, in one piece. Every turn ends with it.
func (l *Loop) Flush() {
	for _, f := range l.flushes {
		f()
	}
	clear(l.flushes)
	l.flushes = l.flushes[:0]
}
