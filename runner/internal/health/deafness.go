package health

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
)

// hearing follows the hellos that go to a datagram server twice in each beat. It has no connection to lose when it reboots.
type hearing struct {
	mu      sync.Mutex // held while a silence is weighed
	silence silence

	// waiting counts the hellos that have been sent and had no answer yet, and lost those that gave up since the last answer.
	waiting, lost atomic.Int32
	// queued is set while a hello has yet to be sent, as when it waits for one of a few client ids.
	queued atomic.Bool
}

// silence is the longest time for which the server has sent nothing to any of our clients.
// One that is overrun loses hellos too, but goes on answering others.
type silence struct {
	mu      sync.Mutex
	since   time.Time
	longest time.Duration
}

func (s *silence) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.longest, s.since = max(s.longest, now.Sub(s.since)), now
}

// take returns the longest silence, and starts afresh.
func (s *silence) take() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	longest := s.longest
	s.longest, s.since = 0, time.Now()
	return longest
}

func (w *Watch) probe() {
	if w.hearing.queued.Swap(true) {
		return
	}
	var sent, answered bool
	hello := greet.Knock(w.ctx, w.target, w.prefix, func() {
		sent = true
		w.hearing.waiting.Add(1)
		w.hearing.queued.Store(false)
	}, func() {
		answered = true
		w.hearing.waiting.Add(-1)
		w.tasks.Go(w.heard)
	})
	if answered {
		return
	}
	if sent {
		w.hearing.waiting.Add(-1)
	} else {
		w.hearing.queued.Store(false)
	}
	if hello.Trouble == trouble.Unreachable || sent && hello.Trouble != trouble.Busy && w.hearing.lost.Add(1) > 2 {
		w.judge(hello)
	}
}

// heard notes an answer to a hello. If it follows a long silence, the hellos of that time tell why:
// a server that was only slow now answers them all, and one that was deaf never got them.
func (w *Watch) heard() {
	h := &w.hearing
	h.mu.Lock()
	defer h.mu.Unlock()
	silence := h.silence.take()
	if silence > 4*w.paced(w.beat()/2) && h.waiting.Load() > 1 && sleep(w.ctx, w.beat()/4) && h.waiting.Load() > 1 {
		w.raise(Deaf, fmt.Sprintf("it was deaf to other clients for %v, as during a reboot", silence.Round(100*time.Millisecond)))
	}
	h.lost.Store(0)
}
