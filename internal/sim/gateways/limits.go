package gateways

import (
	"errors"
	"math"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim/gateway"
)

func rated(l gateway.Limits) bool { return l.PacketRate > 0 || l.ByteRate > 0 }

// checkLimits says what is wrong with the limits.
func checkLimits(l gateway.Limits) error {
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
func (g *Gateway) SetLimits(l gateway.Limits) error {
	if err := checkLimits(l); err != nil {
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

// SetFaults replaces the faults, on open connections too. The aimed faults that it replaces are spent.
func (g *Gateway) SetFaults(f gateway.Faults) {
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
