package netem

import (
	"errors"
	"fmt"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
)

// What one connection may have waiting before its source is paused: as a rule, and while the loop's budget is spent.
const maxRelayed, maxRelayedWhenSpent = 8 << 20, 16 << 10

// congested reports whether to stop reading a stream, so that TCP slows its sender down.
func (c *Conn) congested() bool {
	if c.deaf {
		return false
	}
	room := maxRelayed
	if c.loop.Memory.Spent() {
		room = maxRelayedWhenSpent
	}
	// A budget also bounds what a slow link holds of the bytes that have been read.
	return c.feeds != nil && c.feeds.Backlog() > room || c.loop.Memory != nil && c.in.queued > room
}

// overflows reports whether a datagram finds the link's buffer full.
func (l *lane) overflows() bool {
	return l.queued > maxRelayedWhenSpent && l.conn.loop.Memory.Spent()
}

// Held is how many bytes [Conn.Abort] would free: an unfinished packet, and what waits for the socket.
func (c *Conn) Held() int { return cap(c.framer.Held()) + c.pipe.backlog() }

// Abort resets the connection at once, and drops what it holds.
func (c *Conn) Abort() {
	c.Reset()
	c.closePipe(true)
	c.StopRecording()
	c.framer = codec.Framer{Format: c.framer.Format}
	if s, ok := c.pipe.(*socket); ok {
		s.abort()
	}
}

func (s *socket) abort() {
	s.turn.data, s.turn.messages = nil, nil
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting.data, s.waiting.messages = nil, nil
	if s.wire != nil && !s.conn.datagram() {
		s.wire.close(true)
	}
}

// Guard gives a real loop a budget until its context is done. relieve runs on the loop.
func (l *Loop) Guard(bytes int, relieve func(memory.Shortage)) {
	l.Memory = memory.NewBudget(bytes)
	go l.Memory.Watch(l.ctx, func(s memory.Shortage) { l.Do(func() { relieve(s) }) })
}

// ration is a connection's part of the traces' budget.
type ration struct {
	unrecorded int64 // the weight of the packets that no trace has counted
	share      memory.Share
}

// Ration puts under the traces' budget what a trace does not see: the connection's unfinished
// packet, and all that it receives while it is not recorded. [Conn.Discard] gives that back.
func (c *Conn) Ration() { c.ration = new(ration) }

func (r *ration) release() {
	if r != nil {
		r.share.Resize(0)
		*r = ration{}
	}
}

// keepRation ends a connection that takes too much. If it is recorded its exchange ends too, so that nobody takes that for the peer's close.
func (c *Conn) keepRation() {
	r := c.ration
	if r == nil || c.deaf {
		return
	}
	weight := r.unrecorded + int64(len(c.gathered)) + 2*int64(len(c.framer.Held())) // the tap holds it too
	if r.share.Resize(weight) && !errors.Is(c.loop.err, memory.ErrFlood) {
		return
	}
	if c.tap != nil {
		c.loop.Abort(fmt.Errorf("the target floods us: %w", memory.ErrFlood))
	} else {
		c.notify(memory.ErrFlood)
	}
	c.Discard()
}
