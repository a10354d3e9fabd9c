package netem

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
)

// Why a connection ended. An orderly close by the other end is [io.EOF].
var (
	ErrClosed      = errors.New("closed by us")
	ErrCut         = errors.New("cut by an injected fault")
	ErrReset       = errors.New("reset")
	ErrUnreachable = errors.New("cannot connect")
)

// Port is a connection as a peer sees it. Defects wrap it.
type Port interface {
	// Send queues bytes, normally one packet, and does not keep them. On a
	// connection that has ended it does nothing.
	Send(data []byte)
	// Close ends the connection after what was sent; Reset does so with a TCP reset.
	Close()
	Reset()
	// Backlog is the number of bytes that were sent and have not left yet.
	Backlog() int
	// Info describes the connection.
	Info() *Info
}

// Handler is a peer's half of one connection.
type Handler interface {
	// Receive takes one whole packet, which is valid during the call only.
	// Bytes that cannot be framed come as a last packet, for the decoder to refuse.
	Receive(packet []byte)
	// Closed is called once, last, whoever ended the connection, and never from within a Port's method.
	Closed(why error)
}

// Info describes a connection. The addresses of one that we dial are known once it is open.
type Info struct {
	Client, Server netip.AddrPort
	Transport      Transport
	Secure         bool
	WholeMessages  bool     // see [Endpoint]
	Offered        []string // the WebSocket subprotocols that the client offered
	Subprotocol    string   // the one that the server chose
	ALPN           string   // the protocol that TLS agreed on
	// TextIn says that the latest bytes arrived in a WebSocket text frame.
	// Setting TextOut sends text frames from then on.
	TextIn, TextOut bool
	// Group is the multicast group that the connection is in, if any. GroupIn says that the latest datagram
	// was sent to it. While GroupOut is set, ours are.
	Group             netip.AddrPort
	GroupIn, GroupOut bool
	// SplitIn says that the latest packet took several reads, and MergedIn that it shared one with an earlier packet.
	SplitIn, MergedIn bool
	// SplitOver is how long the reads of a split packet took, from the first to the last.
	SplitOver time.Duration
	// Unfinished says that the bytes which have arrived end inside a packet.
	Unfinished bool
}

// pipe is what carries a connection's bytes: a socket, or memory.
type pipe interface {
	write(data []byte)
	close(reset bool)
	backlog() int
}

// Conn is our end of a stream, or of an exchange of datagrams with one address.
// Set it up with Handle, Impair, Aim and Record before its loop next runs.
type Conn struct {
	// NotBefore, if set, returns the earliest time at which a packet of ours may leave. It is told of our close as a nil packet.
	NotBefore func(packet []byte) time.Duration
	// Divert, if set, is given all that we send, and sends what it likes in its place, at once or later.
	Divert func(data []byte, send func([]byte))

	ration *ration

	loop    *Loop
	side    codec.Side
	info    Info
	pipe    pipe
	handler Handler
	framer  codec.Framer                                // with no format, bytes are handed over as they come
	types   func(from codec.Side, packet []byte) string // if set, it names packets in place of a format
	tap     *tap
	faults  []*Fault
	out, in lane

	gathered []byte // the start of a WebSocket message that is to arrive whole

	handshake *Handshake // of a connection that we dialled

	feeds        Port
	outgoingOnly bool

	merging bool
	merged  []byte // what waits to leave in one write

	wroteAt    time.Duration // when a recorded connection last wrote
	unanswered bool          // nothing has arrived since
	heldSince  time.Duration // when the packet that the framer holds began to arrive

	opened   bool
	sealed   bool // nothing more may be sent
	deaf     bool // nothing more may be received
	shut     bool // the pipe was closed
	notified bool // the handler was told
	gone     bool // the other end has closed

	losses Hindrance
}

func newConn(loop *Loop, side codec.Side, e Endpoint, format codec.Format) *Conn {
	c := &Conn{loop: loop, side: side, info: Info{Transport: e.Transport, Secure: e.Secure, WholeMessages: e.WholeMessages}}
	c.framer.Format = format
	c.out = lane{conn: c, from: side}
	c.in = lane{conn: c, from: side.Other()}
	return c
}

// Handle sets who receives the connection's packets.
func (c *Conn) Handle(h Handler) { c.handler = h }

// Adopt gives a format to a connection that had none, lets accept set it up, and
// then starts it again with the bytes from which the protocol was recognised.
func (c *Conn) Adopt(format codec.Format, received []byte, accept func() Handler) {
	c.framer.Format = format
	c.handler = accept()
	c.arrive(received, c.info.TextIn)
}

// Impair puts the connection on a bad link. Each direction draws from its own source, derived from seed.
func (c *Conn) Impair(link Link, seed uint64) {
	for side, i := range [...]Impairment{codec.Client: link.Up, codec.Server: link.Down} {
		l := c.lane(codec.Side(side))
		if l.channel = nil; !i.clean() {
			l.channel = &channel{Impairment: i, rand: rand.New(rand.NewPCG(seed, uint64(side)))}
		}
	}
}

// Aim arms faults. Of those that are due for a packet, the first one armed acts.
func (c *Conn) Aim(faults ...*Fault) { c.faults = append(c.faults, faults...) }

// AimOutgoing arms faults for what we send only, so that the two legs of a relay can share them.
func (c *Conn) AimOutgoing(faults ...*Fault) { c.Aim(faults...); c.outgoingOnly = true }

// Throttle stops reading the connection while the port that it feeds is far behind.
func (c *Conn) Throttle(feeds Port) { c.feeds = feeds }

// Faults returns the faults that were armed.
func (c *Conn) Faults() []*Fault { return c.faults }

// Record sends the connection's events to observe, as flow number id.
func (c *Conn) Record(id int, label string, observe func(*Event)) {
	c.tap = newTap(&Flow{ID: id, Label: label, Info: &c.info}, c.framer.Format, observe)
	c.tap.Mark(Event{Kind: Opened, At: c.loop.Now(), From: codec.Client})
}

// Flow returns the connection's flow in the trace, if it is recorded.
func (c *Conn) Flow() *Flow {
	if c.tap == nil {
		return nil
	}
	return c.tap.flow
}

// Info implements [Port].
func (c *Conn) Info() *Info { return &c.info }

// Opened reports whether the connection was ever established.
func (c *Conn) Opened() bool { return c.opened }

// Ending reports whether either end has closed the connection.
func (c *Conn) Ending() bool { return c.sealed || c.gone }

// Finished reports whether both ends are done with the connection.
func (c *Conn) Finished() bool { return c.gone }

// Merge makes all that is sent before the loop next runs leave in one write, as a client with a buffer does. It acts on TCP only.
func (c *Conn) Merge() { c.merging = c.info.Transport == TCP }

// Send implements [Port].
func (c *Conn) Send(data []byte) {
	switch {
	case c.Divert != nil && !c.sealed:
		c.Divert(data, c.send)
	case !c.merging:
		c.send(data)
	default:
		if c.merged == nil {
			c.loop.After(0, c.flush)
		}
		c.merged = append(c.merged, data...)
	}
}

func (c *Conn) flush() {
	if data := c.merged; data != nil {
		c.merged = nil
		c.send(data)
	}
}

func (c *Conn) send(data []byte) {
	switch {
	case c.sealed:
	case len(c.faults) == 0:
		c.out.carry(data)
	case c.datagram() || c.framer.Format == nil:
		c.out.aim(data)
	default:
		for _, packet := range codec.SplitAll(c.framer.Format, data) {
			if !c.sealed {
				c.out.aim(packet)
			}
		}
	}
}

// Backlog implements [Port].
func (c *Conn) Backlog() int { return c.out.queued + c.pipe.backlog() }

// Close implements [Port].
func (c *Conn) Close() { c.end(false) }

// Reset implements [Port].
func (c *Conn) Reset() { c.end(true) }

func (c *Conn) end(reset bool) {
	c.seal(reset)
	if !c.notified {
		c.deaf, c.notified = true, true
		c.loop.After(0, func() { c.tell(ErrClosed) })
	}
}

// Cut breaks the connection as a network failure would. What each side had
// already sent is still delivered; then the target sees the stream end.
func (c *Conn) Cut() {
	c.note(c.side, "cut")
	c.cut()
}

func (c *Conn) cut() {
	c.seal(false)
	c.deaf = true
	c.in.behind(func() { c.notify(ErrCut) })
}

// Partition lets nothing cross until [Conn.Heal], a close included, and leaves
// the socket open: a half-open link. Streams wait, and datagrams are lost.
func (c *Conn) Partition() {
	c.note(c.side, "partition")
	c.out.stalled, c.in.stalled = true, true
	if h := c.handshake; h != nil && !h.over {
		h.impaired = true
		h.path.Partition()
	}
}

// Heal ends a partition or a stall.
func (c *Conn) Heal() {
	if c.handshake != nil {
		c.handshake.path.Heal()
	}
	if c.out.stalled || c.in.stalled {
		c.note(c.side, "link restored")
		c.out.resume()
		c.in.resume()
	}
}

// Discard closes the connection at once, whatever the link still holds.
func (c *Conn) Discard() {
	c.sealed, c.deaf, c.notified = true, true, true
	c.closePipe(false)
	if h := c.handshake; h != nil && h.delayed() {
		h.abandon()
	}
	c.StopRecording()
	c.ration.release()
}

// StopRecording ends the connection's flow in the trace.
func (c *Conn) StopRecording() {
	if tap := c.tap; tap != nil {
		c.tap = nil
		tap.End(c.loop.Now())
	}
}

func (c *Conn) datagram() bool { return c.info.Transport == UDP }

func (c *Conn) lane(from codec.Side) *lane {
	if from == c.side {
		return &c.out
	}
	return &c.in
}

func (c *Conn) note(from codec.Side, text string) {
	if c.tap != nil {
		c.tap.Mark(Event{Kind: Injected, At: c.loop.Now(), From: from, Note: text})
	}
}

func (c *Conn) seal(reset bool) {
	c.flush()
	if !c.sealed {
		c.sealed = true
		if c.NotBefore != nil {
			c.NotBefore(nil)
		}
		c.out.behind(func() { c.closePipe(reset) })
	}
}

func (c *Conn) closePipe(reset bool) {
	if c.shut {
		return
	}
	c.shut = true
	if c.tap != nil && !c.datagram() {
		c.tap.Close(Event{At: c.loop.Now(), From: c.side, Reset: reset})
	}
	c.pipe.close(reset)
}

func (c *Conn) notify(why error) {
	if !c.notified {
		c.notified = true
		c.tell(why)
	}
}

func (c *Conn) tell(why error) {
	if c.handler != nil {
		c.handler.Closed(why)
	}
}

// emerge takes what comes out of a lane.
func (c *Conn) emerge(from codec.Side, data []byte) {
	switch {
	case from != c.side:
		if !c.notified && c.handler != nil {
			c.handler.Receive(data)
		}
	case !c.shut && !c.gone:
		if c.tap != nil {
			c.wroteAt, c.unanswered = c.loop.Now(), true
			c.tap.Feed(Event{At: c.wroteAt, From: from, Data: data, Text: c.info.TextOut, ToGroup: c.info.GroupOut})
		}
		c.pipe.write(data)
	}
}

// arrive takes bytes from the pipe.
func (c *Conn) arrive(data []byte, text bool) {
	c.info.TextIn = text
	if c.tap != nil {
		c.timeAnswer()
		c.tap.Feed(Event{At: c.loop.Now(), From: c.in.from, Data: data, Text: text, ToGroup: c.info.GroupIn})
	}
	if !c.deaf {
		c.frame(data)
		c.keepRation()
	}
}

func (c *Conn) frame(data []byte) {
	if c.datagram() || c.framer.Format == nil {
		c.admit(data)
		return
	}
	c.info.SplitIn, c.info.MergedIn = len(c.framer.Held()) > 0, false
	if c.info.SplitIn {
		c.info.SplitOver = c.loop.Now() - c.heldSince
	}
	c.framer.Feed(data, func(packet []byte) {
		c.admit(packet)
		c.info.SplitIn, c.info.MergedIn = false, true
	})
	c.info.Unfinished = len(c.framer.Held()) > 0
	if !c.info.SplitIn && c.info.Unfinished {
		c.heldSince = c.loop.Now()
	}
	if err := c.framer.Err(); errors.Is(err, codec.ErrLimit) {
		c.seal(true)
		c.notify(err)
	}
}

func (c *Conn) admit(packet []byte) {
	if c.ration != nil && c.tap == nil {
		c.ration.unrecorded += int64(len(packet) + memory.EventWeight)
	}
	switch {
	case c.deaf:
	case len(c.faults) == 0 || c.outgoingOnly:
		c.in.carry(packet)
	default:
		c.in.aim(packet)
	}
}

// hangUp takes the end of the pipe.
func (c *Conn) hangUp(why error) {
	if c.gone {
		return
	}
	c.gone = true
	if c.tap != nil && c.opened && !c.datagram() && !errors.Is(why, ErrClosed) {
		c.tap.Close(Event{At: c.loop.Now(), From: c.in.from, Reset: errors.Is(why, ErrReset)})
	}
	c.in.behind(func() {
		c.sealed = true
		c.closePipe(false)
		c.notify(why)
	})
}
