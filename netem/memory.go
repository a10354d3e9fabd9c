package netem

import "github.com/mqdrill/mqdrill/codec"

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
