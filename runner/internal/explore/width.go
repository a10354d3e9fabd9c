package explore

import (
	"cmp"
	"runtime"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	// serverWidth is how many histories run at once to begin with. They mostly wait, and each holds a few connections.
	serverWidth = 128
	// clientWidth is the same for a client, of which each history starts a copy.
	clientWidth = 16
)

// room is what bounds a campaign's Parallel.
type room struct {
	// It starts at first, and may grow to widest. That starts at workers.
	first, widest, workers int
	// refusesAnyway is set once the server has turned away a history that ran alone, and has let a hello in.
	refusesAnyway bool
}

// chooseWidth sets how many histories run at once. Only the default for a server on this machine can grow.
func (c *campaign) chooseWidth(t *specs.Target) {
	asked := c.Parallel
	if !t.Reference {
		asked = cmp.Or(asked, t.Profile.Limits.Parallel)
	}
	switch {
	case t.Reference:
		c.Parallel = cmp.Or(asked, runtime.GOMAXPROCS(0))
	case t.Side == codec.Client:
		c.Parallel = cmp.Or(asked, clientWidth)
		turns := make(chan struct{}, c.Parallel)
		for _, f := range c.fronts {
			f.turns = turns
		}
	case t.Datagram() && !t.Loopback(): // it may be a very small device
		c.Parallel = cmp.Or(asked, 1)
	default:
		c.Parallel = cmp.Or(asked, serverWidth)
		if asked == 0 && t.Loopback() && !t.Datagram() {
			c.widest = 2 * serverWidth
		}
	}
	c.widest = max(c.widest, c.Parallel)
	if most := t.Suite.MostAtOnce; most != nil && !t.Reference && t.Side == codec.Server {
		c.Parallel, c.widest = min(c.Parallel, most(t)), min(c.widest, most(t))
	}
	c.first, c.workers = c.Parallel, c.widest
}

// widen makes room for one more history after one that passed on a server with capacity to spare.
func (c *campaign) widen(p played) {
	if c.Parallel < c.widest && p.Verdict == reports.Pass && !p.front.target.Strained() {
		c.Parallel++
	}
}

// makeRoom eases off after a history that was turned away, and reports whether a limit may explain that.
// If none can, the search takes up its width again.
func (c *campaign) makeRoom(p played) bool {
	full := p.health == nil || p.health.Verdict != reports.Pass
	switch {
	case p.width == 1 && !full && !c.refusesAnyway:
		c.refusesAnyway, c.Parallel, c.widest = true, c.first, c.first
		return false
	case p.width == 1, c.refusesAnyway && !full:
		return false
	case p.width <= c.Parallel: // it began after we last eased off
		c.narrow()
	}
	return true
}

// narrow halves the width, which then does not grow.
func (c *campaign) narrow() {
	c.Parallel = max(c.Parallel/2, 1)
	c.widest = c.Parallel
}
