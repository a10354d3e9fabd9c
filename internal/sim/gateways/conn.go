package gateways

import (
	"bytes"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// sniffTimeout is how long a connection may take to show which of a listener's protocols it speaks.
const sniffTimeout = 30 * time.Second

// conn stands between a connection and its protocol's server. It counts, and it applies the limits.
type conn struct {
	*netem.Conn
	gateway  *Gateway
	listener *BoundListener
	serial   uint64
	client   *Client // whom its traffic counts for; nameless until somebody logs in
	peer     netem.Handler
	chosen   bool // peer is the protocol's server, and no longer the sniffer

	heard time.Duration // kept up only under an idle timeout
	idle  *netem.Timer

	packets, bytes bucket
	waiting        [][]byte // over the rate limits
	release        *netem.Timer
	ended          error // why it ended while packets waited
}

func (l *BoundListener) accept(socket *netem.Conn) {
	g, s := l.gateway, l.gateway.server
	if most := g.limits.MaxConnections; l.socket == nil || g.full() || most > 0 && len(g.conns) >= most ||
		g.limits.ConnectionRate > 0 && !g.arrivals.take(s.loop.Now(), g.limits.ConnectionRate, 1) {
		g.Counts.Refused++
		socket.Close()
		return
	}
	g.Counts.Accepted++
	s.serial++
	c := &conn{Conn: socket, gateway: g, listener: l, serial: s.serial}
	c.client = &Client{Gateway: g, Address: socket.Info().Client, Since: s.loop.Time(), conn: c}
	g.conns[socket.Info()] = c
	socket.Handle(c)
	if len(l.Protocols) == 1 {
		c.choose(0)
		return
	}
	c.peer, c.idle = l.Sniff(socket, c.choose), s.loop.After(sniffTimeout, c.Close)
}

func (c *conn) choose(protocol int) netem.Handler {
	c.chosen = true
	c.impair()
	c.limit()
	c.peer = c.listener.servers[protocol].Accept(c)
	return c
}

// limit applies the gateway's limits, which are new or have changed.
func (c *conn) limit() {
	limits, loop := &c.gateway.limits, c.gateway.server.loop
	c.idle.Stop()
	if limits.IdleTimeout > 0 {
		c.heard, c.idle = loop.Now(), loop.After(limits.IdleTimeout, c.watchSilence)
	}
	if rated(*limits) && !c.datagram() {
		c.Throttle(brake{c})
	}
	if len(c.waiting) > 0 {
		c.release.Reset(0)
	}
}

func (c *conn) datagram() bool { return c.Info().Transport == netem.UDP }

// watchSilence looks back when it fires, so that no packet has to reset a timer.
func (c *conn) watchSilence() {
	if rest := c.heard + c.gateway.limits.IdleTimeout - c.gateway.server.loop.Now(); rest > 0 {
		c.idle.Reset(rest)
	} else {
		c.Close()
	}
}

// Receive implements [netem.Handler].
func (c *conn) Receive(packet []byte) {
	g := c.gateway
	if !c.chosen {
		c.peer.Receive(packet) // it comes again once the protocol is known
		return
	}
	if g.limits.IdleTimeout > 0 {
		c.heard = g.server.loop.Now()
	}
	switch {
	case len(c.waiting) == 0 && (!rated(g.limits) || c.pay(packet)):
		c.pass(packet)
	case c.datagram(): // it is lost, as in a full socket buffer
	default:
		if c.waiting = append(c.waiting, bytes.Clone(packet)); !c.release.Pending() {
			c.release = g.server.loop.After(c.pause(), c.drain)
		}
	}
}

func (c *conn) pass(packet []byte) {
	g, s := c.gateway, c.gateway.server
	g.Counts.PacketsIn++
	g.Counts.BytesIn += uint64(len(packet))
	c.client.Counts.PacketsIn++
	c.client.Counts.BytesIn += uint64(len(packet))
	s.current = c
	c.peer.Receive(packet)
	if s.current = nil; len(s.events) > 0 {
		s.announce()
	}
}

// pay takes a packet out of the connection's allowance, if any is left.
func (c *conn) pay(packet []byte) bool {
	if c.pause() > 0 {
		return false
	}
	limits, now := &c.gateway.limits, c.gateway.server.loop.Now()
	c.packets.take(now, limits.PacketRate, 1)
	c.bytes.take(now, limits.ByteRate, len(packet))
	return true
}

func (c *conn) pause() time.Duration {
	limits, now := &c.gateway.limits, c.gateway.server.loop.Now()
	return max(c.packets.wait(now, limits.PacketRate), c.bytes.wait(now, limits.ByteRate))
}

func (c *conn) drain() {
	for len(c.waiting) > 0 {
		packet := c.waiting[0]
		if !c.pay(packet) {
			c.release.Reset(c.pause())
			return
		}
		c.waiting[0], c.waiting = nil, c.waiting[1:]
		c.pass(packet)
	}
	if why := c.ended; why != nil {
		c.ended = nil
		c.Closed(why)
	}
}

// brake stops a socket from being read while packets wait, so that TCP slows the client down.
type brake struct{ *conn }

func (b brake) Backlog() int { return min(len(b.waiting), 1) * codec.MaxPacket }

// Send implements [netem.Port].
func (c *conn) Send(data []byte) {
	g := c.gateway
	if receiver := g.server.receiver; receiver != nil {
		receiver.follow(c)
	}
	g.Counts.PacketsOut++
	g.Counts.BytesOut += uint64(len(data))
	c.client.Counts.PacketsOut++
	c.client.Counts.BytesOut += uint64(len(data))
	// Servers hold back by themselves. This is for one that does not.
	if c.Backlog() > codec.MaxPacket+congested {
		c.Reset()
	}
	c.Conn.Send(data)
}

// Close implements [netem.Port].
func (c *conn) Close() {
	c.Conn.Close()
	c.abandon()
}

// Reset implements [netem.Port].
func (c *conn) Reset() {
	c.Conn.Reset()
	c.abandon()
}

// abandon drops the packets that wait: nothing is received after a close.
func (c *conn) abandon() {
	if len(c.waiting) > 0 {
		c.waiting = nil
		c.release.Reset(0)
	}
}

// Closed implements [netem.Handler].
func (c *conn) Closed(why error) {
	if len(c.waiting) > 0 {
		c.ended = why
		return
	}
	c.idle.Stop()
	c.release.Stop()
	delete(c.gateway.conns, c.Info())
	c.peer.Closed(why)
}
