package stomp

import (
	"time"

	"github.com/mqdrill/mqdrill/netem"
)

// pulse is one side's heart-beating. Its owner keeps sent and heard up to date,
// so that busy traffic costs no timer operations.
type pulse struct {
	sent, heard    time.Duration
	beater, waiter *netem.Timer
}

// keep calls beat whenever most of the interval has passed with nothing sent.
func (p *pulse) keep(clock netem.Clock, interval time.Duration, beat func()) {
	if interval == 0 {
		return
	}
	idle := interval * 3 / 4
	p.beater = clock.After(idle, func() {
		if clock.Now()-p.sent >= idle {
			p.sent = clock.Now()
			p.beater.Reset(idle)
			beat()
			return
		}
		p.beater.Reset(p.sent + idle - clock.Now())
	})
}

// expect calls dead once nothing has been heard for that long. Zero is never.
func (p *pulse) expect(clock netem.Clock, patience time.Duration, dead func()) {
	if p.waiter.Stop(); patience == 0 {
		return
	}
	p.heard = clock.Now()
	p.waiter = clock.After(patience, func() {
		if left := p.heard + patience - clock.Now(); left > 0 {
			p.waiter.Reset(left)
			return
		}
		dead()
	})
}

func (p *pulse) stop() {
	p.beater.Stop()
	p.waiter.Stop()
}
