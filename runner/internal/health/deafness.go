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
	mu       sync.Mutex
	answered time.Time

	// waiting counts the hellos that have had no answer yet, and lost those that gave up since the last answer.
	waiting, lost atomic.Int32
}

func (w *Watch) probe() {
	w.hearing.waiting.Add(1)
	var answered bool
	hello := greet.Knock(w.ctx, w.target, w.prefix, func() {
		answered = true
		w.hearing.waiting.Add(-1)
		w.tasks.Go(w.heard)
	})
	if answered {
		return
	}
	w.hearing.waiting.Add(-1)
	if hello.Trouble == trouble.Unreachable || hello.Trouble != trouble.Busy && w.hearing.lost.Add(1) > 2 {
		w.judge(hello)
	}
}

// heard notes an answer. If it ends a long silence, the hellos of that time tell why:
// a server that was only slow now answers them all, and one that was deaf never got them.
func (w *Watch) heard() {
	h := &w.hearing
	h.mu.Lock()
	defer h.mu.Unlock()
	if silence := time.Since(h.answered); silence > 4*w.paced(w.beat()/2) && h.waiting.Load() > 1 && sleep(w.ctx, w.beat()/4) && h.waiting.Load() > 1 {
		w.raise(Deaf, fmt.Sprintf("it was deaf to other clients for %v, as during a reboot", silence.Round(100*time.Millisecond)))
	}
	h.answered = time.Now()
	h.lost.Store(0)
}
