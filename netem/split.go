package netem

import "time"

// The pauses that make the other end read a split packet in pieces.
const (
	shortestPause = 100 * time.Millisecond
	longestPause  = 2 * time.Second
	bytePause     = 2 * time.Millisecond
)

// timeAnswer notes how long the other end took over what we last wrote.
func (c *Conn) timeAnswer() {
	if c.unanswered {
		c.unanswered = false
		c.loop.slowestAnswer = max(c.loop.slowestAnswer, c.loop.Now()-c.wroteAt)
	}
}

// ReadPause is how long the other end needs to read what was sent, to judge by its slowest answer on any of the loop's connections.
func (c *Conn) ReadPause() time.Duration {
	return min(max(2*c.loop.slowestAnswer, shortestPause), longestPause)
}

// split sends a packet in two pieces or, with the offset 0, in single bytes. A full pause after
// each byte could outlast a timeout, so only the first two and the last but one get it.
func (l *lane) split(packet []byte, offset int) {
	at, pause := max(l.conn.loop.Now(), l.last), l.conn.ReadPause()
	if offset > 0 {
		l.schedule(at, packet[:min(offset, len(packet))])
		if offset < len(packet) {
			l.schedule(at+pause, packet[offset:])
		}
		return
	}
	for i := range packet {
		l.schedule(at, packet[i:i+1])
		if i < 2 || i == len(packet)-2 {
			at += pause
		} else {
			at += bytePause
		}
	}
}
