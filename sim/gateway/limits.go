package gateway

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/netem"
)

// Limits bound what a gateway takes. Zero is no limit. Rates are per second, and allow a second's worth at once.
type Limits struct {
	MaxConnections int
	ConnectionRate float64
	// PacketRate and ByteRate hold for each connection. A stream is slowed down, and datagrams are lost.
	PacketRate, ByteRate float64
	// IdleTimeout closes a connection, or forgets an address, that has sent nothing for so long.
	IdleTimeout time.Duration
}

func (l *Limits) rated() bool { return l.PacketRate > 0 || l.ByteRate > 0 }

// Check says what is wrong with the limits.
func (l Limits) Check() error {
	for _, rate := range []float64{l.ConnectionRate, l.PacketRate, l.ByteRate} {
		if rate != 0 && !(rate >= 0.01 && rate <= 1e12) {
			return errors.New("a rate is from 0.01 to 1e12, or 0 for no limit")
		}
	}
	if l.MaxConnections < 0 || l.IdleTimeout < 0 {
		return errors.New("a limit cannot be negative")
	}
	return nil
}

// SetLimits changes the limits, for open connections too. It closes none that are over MaxConnections.
func (g *Gateway) SetLimits(l Limits) error {
	if err := l.Check(); err != nil {
		return err
	}
	g.limits, g.arrivals = l, bucket{}
	for _, c := range g.connections() {
		if c.packets, c.bytes = (bucket{}), (bucket{}); c.chosen {
			c.limit()
		}
	}
	return nil
}

// bucket is a rate limiter. It holds the time by which all that it has let through will be paid for.
type bucket struct{ paid time.Duration }

// wait returns how long it is until less than a second's worth is owed.
func (b *bucket) wait(now time.Duration, rate float64) time.Duration {
	if rate == 0 {
		return 0
	}
	return max(0, b.paid-now-max(0, time.Second-price(rate, 1)))
}

func (b *bucket) take(now time.Duration, rate float64, n int) bool {
	if rate == 0 || b.wait(now, rate) > 0 {
		return false
	}
	b.paid = max(b.paid, now) + price(rate, n)
	return true
}

func price(rate float64, n int) time.Duration {
	return time.Duration(math.Floor(float64(n) / rate * float64(time.Second)))
}

// Faults are what a gateway's network does wrong.
type Faults struct {
	// The outages of the Link count from when it is set.
	Link netem.Link
	// Aimed faults count their packets over all the gateway's connections.
	Aimed []*netem.Fault
}

// SetFaults replaces the faults, on open connections too. The aimed faults that it replaces are spent.
func (g *Gateway) SetFaults(f Faults) {
	for _, old := range g.faults.Aimed {
		if !slices.Contains(f.Aimed, old) {
			*old = netem.Fault{} // connections keep their faults, but this one is aimed at nothing
		}
	}
	for _, i := range []*netem.Impairment{&f.Link.Up, &f.Link.Down} {
		i.Outages = slices.Clone(i.Outages)
		for n := range i.Outages {
			i.Outages[n].Start += g.server.loop.Now()
		}
	}
	g.faults = f
	for _, c := range g.connections() {
		if c.chosen {
			c.impair()
			c.Heal()
		}
	}
}

func (g *Gateway) impairHandshake(h *netem.Handshake) {
	h.Impair(g.faults.Link, g.server.rand.Uint64())
	h.Aim(g.faults.Aimed...)
}

func (c *conn) impair() {
	g := c.gateway
	c.Impair(g.faults.Link, g.server.rand.Uint64())
	for _, f := range g.faults.Aimed {
		if !slices.Contains(c.Faults(), f) {
			c.Aim(f)
		}
	}
}
