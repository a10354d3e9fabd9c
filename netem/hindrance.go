package netem

import (
	"hash/maphash"
	"time"

	"github.com/mqdrill/mqdrill/internal/netem/memory"
)

// Hindrance is what a bad link has done to a connection or a handshake.
type Hindrance struct {
	// Disturbed is set if it has lost, duplicated, reordered or corrupted anything at random.
	Disturbed bool
	// Horizon is when its random delays will have let through all that it holds now.
	Horizon time.Duration
	// Delayed is set while a handshake is held up, by the link or a fault, and Spoilt until it has succeeded all the same.
	Delayed, Spoilt bool

	// The rest is for an exchange of datagrams that is recorded.

	// Ours and Theirs are set if a datagram of that end was lost, and no copy of it came through later.
	Ours, Theirs bool
	Corrupted    bool
	// ResentInVain is set if a resend of ours has reached the other end since it last sent anything.
	ResentInVain bool
	// Latest is when the link last lost a datagram, or let through one that it had lost before.
	Latest time.Duration
}

// Hindrance says what the link has done to the connection so far.
func (c *Conn) Hindrance() Hindrance {
	met := c.losses
	met.Disturbed, met.Horizon = c.out.disturbed || c.in.disturbed, max(c.out.horizon, c.in.horizon)
	met.Ours, met.Theirs = len(c.out.owed) > 0, len(c.in.owed) > 0
	return met
}

// account notes what the link did with a datagram.
func (l *lane) account(data []byte, f fate) {
	c, lost := l.conn, f.lost > 0
	if c.tap == nil {
		return
	}
	if l.owed == nil {
		l.owed, l.passed = map[uint64]bool{}, map[uint64]bool{}
	}
	c.losses.Corrupted = c.losses.Corrupted || f.corrupted > 0
	datagram := maphash.Bytes(datagramSeed, data)
	if lost || l.owed[datagram] {
		c.losses.Latest = c.loop.Now()
	}
	if l == &c.in {
		c.losses.ResentInVain = false
	} else if !lost && l.passed[datagram] {
		c.losses.ResentInVain = true
	}
	switch {
	case len(l.passed)+len(l.owed) > memory.MaxEvents: // a long-lived flow is no spec's
	case !lost:
		l.passed[datagram] = true
		delete(l.owed, datagram)
	default:
		l.owed[datagram] = true
	}
}

var datagramSeed = maphash.MakeSeed()
