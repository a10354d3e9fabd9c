package sim

import (
	"time"

	"github.com/mqdrill/mqdrill/netem"
)

// Schedule says how long a sender waits for an answer after a transmission, counted from 0,
// and whether it then sends again or gives up.
type Schedule func(transmission int) (wait time.Duration, again bool)

// Endless is a number of resends that is never used up.
const Endless = int(^uint(0) >> 1)

// Every waits the same time after each transmission.
func Every(wait time.Duration, resends int) Schedule {
	return func(n int) (time.Duration, bool) { return wait, n < resends }
}

// Doubling waits twice as long after each transmission as after the one before.
func Doubling(first time.Duration, resends int) Schedule {
	const mostDoublings = 20 // which keeps the wait from overflowing
	return func(n int) (time.Duration, bool) { return first << min(n, mostDoublings), n < resends }
}

// Retransmission is a packet that is being sent until it is answered. A nil one is stopped.
type Retransmission struct {
	timer   *netem.Timer
	stopped bool
}

// Retransmit calls send at once, with 0, and then as the schedule says, until it is stopped.
// When the last wait has passed it calls giveUp, unless that is nil. Peers and specs share it:
//
//	defer sim.Retransmit(s, sim.Every(retry, 3), func(int) { m.Send(request) }, nil).Stop()
//	return m.Expect("an answer", answers(request))
func Retransmit(clock netem.Clock, schedule Schedule, send func(transmission int), giveUp func()) *Retransmission {
	r, n := new(Retransmission), 0
	send(n)
	wait, again := schedule(n)
	r.timer = clock.After(wait, func() {
		if !again {
			if giveUp != nil {
				giveUp()
			}
			return
		}
		n++
		send(n)
		if !r.stopped {
			wait, again = schedule(n)
			r.timer.Reset(wait)
		}
	})
	return r
}

// Stop ends the retransmission.
func (r *Retransmission) Stop() {
	if r != nil {
		r.stopped = true
		r.timer.Stop()
	}
}

// Pending reports whether it is still waiting for an answer.
func (r *Retransmission) Pending() bool { return r != nil && r.timer.Pending() }
