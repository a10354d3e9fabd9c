package netem

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
)

// lane is one direction of a connection: its aimed faults, then its link.
type lane struct {
	conn    *Conn
	from    codec.Side
	channel *channel // nil on a clean link

	inFlight  int           // timers that have yet to fire
	queued    int           // bytes in flight or parked
	last      time.Duration // when the latest of them is due
	horizon   time.Duration // the same, counting the link's delays alone
	stalled   bool
	parked    []func()
	swapped   []byte
	disturbed bool
	// owed are the datagrams that the link has lost since it last let them through, and passed those that it has let through, by their hashes.
	owed, passed map[uint64]bool
}

// aim passes one packet through the faults.
func (l *lane) aim(packet []byte) {
	c := l.conn
	kind := c.typeOf(l.from, packet)
	var due *Fault
	for _, f := range c.faults {
		if f.strikes(l.from, kind, packet) && due == nil {
			due = f
		}
	}
	earlier := l.swapped
	l.swapped = nil
	if due == nil {
		l.carry(packet)
	} else {
		due.hits++
		c.note(l.from, actionNames[due.action]+" "+kind)
		l.strike(due, packet)
	}
	if earlier != nil {
		l.carry(earlier)
	}
}

func (l *lane) strike(f *Fault, packet []byte) {
	c, now := l.conn, l.conn.loop.Now()
	switch f.action {
	case drop:
	case duplicate:
		l.carry(packet)
		l.carry(packet)
	case hold:
		l.schedule(now+f.delay, packet)
	case stall:
		l.stalled = true
		l.carry(packet)
	case swap:
		l.swapped = bytes.Clone(packet)
	case split:
		if l == &c.in || c.datagram() || c.info.WholeMessages {
			l.carry(packet)
			return
		}
		l.split(packet, f.offset)
	case cutBefore:
		c.cut()
	case cutAfter:
		if l == &c.in {
			c.seal(false)
		}
		l.carry(packet)
		c.cut()
	}
}

// carry passes bytes over the link.
func (l *lane) carry(data []byte) {
	c := l.conn
	switch {
	case l.stalled && c.datagram():
		c.note(l.from, "lost in the partition")
	case c.datagram() && l.overflows():
		l.disturbed = true
		c.note(l.from, "lost in the link's full buffer")
	case l.stalled:
		data = bytes.Clone(data)
		l.queued += len(data)
		l.parked = append(l.parked, func() {
			l.queued -= len(data)
			l.carry(data)
		})
	case l == &c.out && c.NotBefore != nil && l.holdBack(data):
	case l.channel != nil:
		l.impair(data)
	case l.inFlight > 0 && !c.datagram():
		l.schedule(0, data)
	case c.datagram() && c.lane(l.from.Other()).channel != nil:
		l.account(data, fate{})
		c.emerge(l.from, data)
	default:
		c.emerge(l.from, data)
	}
}

// holdBack reports whether a packet has to wait for [Conn.NotBefore], and then sees to it.
func (l *lane) holdBack(data []byte) bool {
	at := l.conn.NotBefore(data)
	if at <= l.conn.loop.Now() {
		return false
	}
	l.horizon = max(l.horizon, at)
	l.schedule(at, data)
	return true
}

func (l *lane) impair(data []byte) {
	c, now := l.conn, l.conn.loop.Now()
	deliver := func(at time.Duration, data []byte) {
		l.disturbed = l.disturbed || at < l.horizon && c.datagram() // jitter lets it overtake
		l.horizon = max(l.horizon, at)
		l.schedule(at, data)
	}
	var f fate
	switch {
	case c.datagram():
		f = l.channel.datagram(now, data, deliver)
		l.account(data, f)
	case l == &c.out && !c.info.WholeMessages:
		f = l.channel.stream(now, data, deliver)
	default:
		// The receiver takes whole packets, so this one arrives with its last segment.
		var last time.Duration
		f = l.channel.stream(now, data, func(at time.Duration, _ []byte) { last = at })
		deliver(last, data)
	}
	if f != (fate{}) {
		l.disturbed = true
		if c.tap != nil {
			c.note(l.from, f.describe(c, l.from, data))
		}
	}
}

func (f fate) describe(c *Conn, from codec.Side, data []byte) string {
	var parts []string
	for i, n := range [...]int{f.lost, f.duplicated, f.reordered, f.corrupted} {
		verb := [...]string{"lost", "duplicated", "reordered", "corrupted"}[i]
		switch {
		case n == 0:
		case c.datagram():
			parts = append(parts, verb)
		case n == 1:
			parts = append(parts, verb+" a segment of")
		default:
			parts = append(parts, fmt.Sprintf("%s %d segments of", verb, n))
		}
	}
	return "the link " + strings.Join(parts, ", ") + " " + c.typeOf(from, data)
}

func (c *Conn) typeOf(from codec.Side, packet []byte) string {
	if c.types != nil {
		return c.types(from, packet)
	}
	if c.framer.Format == nil {
		return "data"
	}
	return c.framer.Format.Type(from, packet)
}

// schedule lets bytes out at a time, and on a stream never before earlier ones.
func (l *lane) schedule(at time.Duration, data []byte) {
	data = bytes.Clone(data)
	l.queued += len(data)
	if !l.conn.datagram() {
		at = max(at, l.last)
	}
	byGroup := *l.byGroup()
	l.later(at, func() {
		l.queued -= len(data)
		since := *l.byGroup()
		*l.byGroup() = byGroup
		l.conn.emerge(l.from, data)
		*l.byGroup() = since
	})
}

// behind runs f after all that the lane holds has come out.
func (l *lane) behind(f func()) {
	switch {
	case l.stalled:
		l.parked = append(l.parked, func() { l.behind(f) })
	case l.inFlight == 0 && l == &l.conn.out:
		f()
	default:
		l.later(l.last, f)
	}
}

func (l *lane) later(at time.Duration, f func()) {
	at = max(at, l.conn.loop.Now())
	l.last = max(l.last, at)
	l.inFlight++
	l.conn.loop.at(at, func() {
		l.inFlight--
		f()
	})
}

func (l *lane) resume() {
	parked := l.parked
	l.stalled, l.parked = false, nil
	for _, f := range parked {
		f()
	}
}
