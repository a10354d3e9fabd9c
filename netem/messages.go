package netem

import (
	"fmt"

	"github.com/mqdrill/mqdrill/codec"
)

// gather takes a part of a WebSocket message on a connection whose messages are its packets, and lets the message arrive with its last part.
func (c *Conn) gather(part []byte, text, last bool) {
	switch {
	case c.deaf:
	case len(c.gathered)+len(part) > codec.MaxPacket:
		c.gathered, c.deaf = nil, true
		c.seal(true)
		c.notify(fmt.Errorf("a packet over %d MiB is %w", codec.MaxPacket>>20, codec.ErrLimit))
	case !last:
		c.gathered = append(c.gathered, part...)
		c.keepRation()
	case c.gathered == nil:
		c.arrive(part, text)
	default:
		whole := append(c.gathered, part...) //nolint:gocritic // it is dropped next
		c.gathered = nil
		c.arrive(whole, text)
	}
}
