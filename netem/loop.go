package netem

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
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
	lag        atomic.Int64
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

// Lag is the longest that this machine has kept the loop, a timer or a write waiting. It bounds
// the error of any time that the loop has measured.
func (l *Loop) Lag() time.Duration { return time.Duration(l.lag.Load()) }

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

const (
	// Sleeping in short naps lets the loop notice when the machine starves it.
	nap = 50 * time.Millisecond
	// After a stall this long, timers wait for a nap while the sockets are read. Otherwise a timer would find a peer
	// silent whose packets are waiting for us. A nap that the machine stalls too is taken again, up to mostRespites in all.
	longStall    = 4 * nap
	mostRespites = 4
)

func (l *Loop) runReal(deadline time.Duration, done func() bool) bool {
	l.until = done
	sleep := time.NewTimer(nap)
	defer sleep.Stop()
	began := l.Now()
	expected := began // when the loop should next look at the clock
	var respite time.Duration
	var respites int
	for {
		l.Flush()
		now := l.Now()
		l.turn = now
		late := now - expected
		l.noteLag(late)
		switch {
		case late > longStall && respites < mostRespites:
			respite, respites = now+nap, respites+1
		case late > nap/5 && now >= deadline && respites == 0: // what has arrived gets its turn before the deadline does
			respite, respites = now+nap/5, 1
		}
		expected = now
		due := min(l.timers.next(), deadline)
		switch {
		case done():
			return true
		case l.Err() != nil:
			return false
		case now < respite:
		case due > now:
			respites = 0
		case l.timers.next() == due:
			l.noteLag(now - max(due, began))
			l.timers.pop().f()
			continue
		default:
			l.noteLag(now - max(due, began))
			return false
		}
		l.alarm = min(max(due, respite), now+nap)
		expected = l.alarm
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
	}
}

// noteLag may be called from any goroutine.
func (l *Loop) noteLag(late time.Duration) {
	for known := l.lag.Load(); int64(late) > known && !l.lag.CompareAndSwap(known, int64(late)); {
		known = l.lag.Load()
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
