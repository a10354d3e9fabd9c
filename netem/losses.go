package netem

import (
	"hash/maphash"
	"time"

	"github.com/mqdrill/mqdrill/internal/netem/memory"
)

// Losses is what a bad link has kept from the two ends of an exchange of datagrams.
type Losses struct {
	// Ours and Theirs are set if a datagram of that end was lost, and no copy of it came through later.
	Ours, Theirs bool
	Corrupted    bool
	// ResentInVain is set if a resend of ours has reached the other end since it last sent anything.
	ResentInVain bool
	// Latest is when the link last lost a datagram, or let through one that it had lost before.
	Latest time.Duration
}

// Losses returns those of a connection that is recorded.
func (c *Conn) Losses() Losses {
	c.losses.Ours, c.losses.Theirs = len(c.out.owed) > 0, len(c.in.owed) > 0
	return c.losses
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
