package amqp10

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

const (
	// minIdleTimeOut is the shortest that we serve.
	minIdleTimeOut = 50 * time.Millisecond
	// No message is sent past the first backlog, and a partner that lets the second build up is dropped.
	softBacklog, hardBacklog = 1 << 20, 16 << 20
	// maxLinks and maxPartial bound a connection's links, and the bytes of its incomplete messages.
	maxLinks, maxPartial = 4096, 16 << 20
)

type phase uint8

const (
	awaitingHeader phase = iota
	authenticating
	awaitingOpen
	open
	closing // we have sent close, and discard all but the partner's
	over
)

// conn is one end of a connection (2.4).
type conn struct {
	env  *sim.Env
	port netem.Port
	app  application
	*parts

	side        codec.Side
	phase       phase
	layer       wire.Protocol // the header that a client has sent, or that a server insists on
	negotiate   bool          // a server takes SASL or AMQP, whichever comes
	local       *wire.Open
	remote      *wire.Open
	remoteClose *wire.Close
	openSent    bool
	why         error

	outgoing       map[uint32]*session // by our channel
	incoming       map[uint16]*session // by the partner's
	links, partial int

	buf                   []byte
	lastSent, lastHeard   time.Duration
	watchdog, beat, retry *netem.Timer
}

func newConn(env *sim.Env, p *parts, app application, side codec.Side, container string) *conn {
	c := &conn{
		env: env, parts: p, app: app, side: side, outgoing: map[uint32]*session{}, incoming: map[uint16]*session{},
		local: &wire.Open{
			ContainerID: container, MaxFrameSize: wire.Some(p.maxFrame), ChannelMax: wire.Some(p.channelMax),
			IdleTimeOut: uint32(p.idleTimeOut.Milliseconds()),
			Properties:  wire.Map{{Key: wire.Symbol("product"), Value: wire.String("mqdrill")}},
		},
	}
	c.watchdog = env.After(p.patience, c.checkIdle)
	return c
}

// frameLimit is the largest frame that we may send.
func (c *conn) frameLimit() int {
	if c.remote == nil {
		return wire.MinMaxFrameSize
	}
	return int(min(c.remote.FrameLimit(), c.maxFrame))
}

func (c *conn) send(channel uint16, body wire.Composite) {
	if c.phase >= closing {
		return
	}
	c.buf = wire.Packet{Channel: channel, Body: body}.Append(c.buf[:0])
	switch {
	case len(c.buf) > c.frameLimit() && c.object(wire.FrameSizeTooSmall, "an answer does not fit in a frame"):
	case c.port.Backlog() > hardBacklog:
		c.phase = over
		c.port.Reset()
	default:
		c.lastSent = c.env.Now()
		c.port.Send(c.buf)
	}
}

// congested reports whether messages must wait for the port, and sees to it that they go later.
func (c *conn) congested() bool {
	if c.port.Backlog() < softBacklog {
		return false
	}
	if !c.retry.Pending() {
		c.retry = c.env.After(10*time.Millisecond, func() {
			for _, s := range inOrder(c.outgoing) {
				s.pump()
			}
		})
	}
	return true
}

func inOrder[K cmp.Ordered, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, k := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[k])
	}
	return values
}

// start sends a client's protocol header for a layer.
func (c *conn) start(layer wire.Protocol) {
	c.layer, c.phase = layer, awaitingHeader
	c.send(0, wire.HeaderFor(layer))
}

// Receive implements [netem.Handler].
func (c *conn) Receive(packet []byte) {
	c.lastHeard = c.env.Now()
	p, err := wire.Decode(bytes.Clone(packet)) // we keep parts of it
	header, _ := p.Body.(*wire.ProtocolHeader)
	_, unframed := wire.Format{}.Split(packet, 0)
	switch {
	case c.phase == authenticating && (err != nil || !p.SASL() || len(packet) > wire.MinMaxFrameSize), c.phase == closing && unframed != nil:
		c.hangUp()
	case c.phase != awaitingOpen && c.phase != open:
		c.handle(p)
	case unframed != nil:
		c.close(fault(wire.FramingError, "the frame header is malformed"))
		c.hangUp()
	case header != nil || p.SASL():
		c.object(wire.FramingError, "this is not an AMQP frame")
	case len(packet) > int(c.maxFrame):
		c.object(wire.FramingError, "the frame is larger than max-frame-size")
	case binary.BigEndian.Uint16(packet[6:]) > c.channelMax:
		c.object(wire.FramingError, "the channel is above channel-max")
	case err != nil && !tolerable(p, err):
		c.object(wire.DecodeError, cmp.Or(codec.RuleOf(err), "a value is past a limit"))
	default:
		c.handle(p)
	}
}

// handle takes a packet whose form has been checked.
func (c *conn) handle(p wire.Packet) {
	header, _ := p.Body.(*wire.ProtocolHeader)
	theirClose, closes := p.Body.(*wire.Close)
	if closes && c.remoteClose == nil {
		c.remoteClose = theirClose
	}
	switch c.phase {
	case awaitingHeader:
		c.header(header)
	case authenticating:
		c.app.authenticate(c, p.Body)
	case awaitingOpen, open:
		c.frame(p)
	case closing:
		if closes {
			c.hangUp()
		}
	case over:
	}
}

// tolerable reports whether a frame's only fault is a field that we have no use for.
func tolerable(p wire.Packet, err error) bool {
	_, flow := p.Body.(*wire.Flow)
	return flow && slices.Contains([]string{"AMQP10-2.7.4-3", "AMQP10-2.7.4-7", "AMQP10-2.7.4-8"}, codec.RuleOf(err))
}

// header takes what stands where a protocol header must (2.2). It is nil if that is none.
func (c *conn) header(h *wire.ProtocolHeader) {
	if c.negotiate && h != nil && h.Protocol != wire.ProtocolTLS && h.Current() {
		c.layer = h.Protocol
	}
	c.negotiate = false
	if c.side == codec.Server {
		c.send(0, wire.HeaderFor(c.layer))
	}
	switch {
	case h == nil || *h != *wire.HeaderFor(c.layer):
		c.hangUp()
	case c.layer == wire.ProtocolSASL:
		c.phase = authenticating
		c.app.authenticate(c, h)
	default:
		c.phase = awaitingOpen
		if c.side == codec.Client {
			c.sendOpen()
		}
	}
}

func (c *conn) sendOpen() {
	if !c.openSent {
		c.openSent = true
		c.send(0, c.local)
	}
}

func (c *conn) frame(p wire.Packet) {
	o, isOpen := p.Body.(*wire.Open)
	misplaced := isOpen != (c.phase == awaitingOpen) || isOpen && p.Channel != 0
	if misplaced && c.object(wire.IllegalState, "open comes first, once, and on channel 0") {
		return
	}
	switch body := p.Body.(type) {
	case nil:
	case *wire.Open:
		c.onOpen(o)
	case *wire.Close:
		c.why = refusal{body.Error}
		c.close(nil)
		c.hangUp()
	case *wire.Begin:
		c.onBegin(p.Channel, body)
	default:
		if s := c.incoming[p.Channel]; s != nil {
			s.frame(body)
		} else {
			c.object(wire.IllegalState, "no session has begun on this channel")
		}
	}
}

func (c *conn) onOpen(o *wire.Open) {
	if c.remote != nil {
		return
	}
	c.remote, c.phase = o, open
	c.sendOpen()
	c.watchdog.Stop()
	if c.idleTimeOut > 0 {
		c.watchdog.Reset(2 * c.idleTimeOut)
	}
	if idle := time.Duration(o.IdleTimeOut) * time.Millisecond; idle >= minIdleTimeOut {
		c.beat = c.env.After(idle/2, func() { c.keepAlive(idle / 2) })
	} else if idle > 0 {
		c.close(fault(wire.InvalidField, "idle-time-out is too short"))
		return
	}
	c.app.opened(c)
}

func (c *conn) keepAlive(every time.Duration) {
	if c.phase != open {
		return
	}
	if c.env.Now()-c.lastSent >= every {
		c.send(0, nil)
	}
	c.beat.Reset(c.lastSent + every - c.env.Now())
}

// checkIdle holds the partner to twice the idle-time-out that we announced (2.4.5).
func (c *conn) checkIdle() {
	switch left := c.lastHeard + 2*c.idleTimeOut - c.env.Now(); {
	case c.phase != open:
		c.close(fault(wire.ResourceLimitExceeded, "no open came"))
		c.hangUp()
	case left > 0:
		c.watchdog.Reset(left)
	default:
		c.close(fault(wire.ResourceLimitExceeded, "the idle timeout has run out"))
	}
}

// object closes the connection over a fault of the partner's, and reports whether it did.
func (c *conn) object(condition wire.Symbol, description string) bool {
	enforced := c.enforces(condition)
	if enforced {
		c.close(fault(condition, description))
	}
	return enforced
}

// close sends close, and waits for the partner's.
func (c *conn) close(cause *wire.Error) {
	if c.phase != awaitingOpen && c.phase != open {
		return
	}
	c.sendOpen()
	c.send(0, &wire.Close{Error: cause})
	c.phase = max(c.phase, closing)
	if cause != nil {
		c.why = refusal{cause}
	}
	c.watchdog.Reset(c.patience)
	// The caller may be in the middle of a session's or a node's work.
	c.env.After(0, c.dropSessions)
}

func (c *conn) hangUp() {
	c.phase = over
	c.port.Close()
}

func (c *conn) dropSessions() {
	for _, s := range inOrder(c.outgoing) {
		s.drop()
	}
}

// Closed implements [netem.Handler].
func (c *conn) Closed(why error) {
	c.phase = over
	c.watchdog.Stop()
	c.beat.Stop()
	c.retry.Stop()
	c.dropSessions()
	c.app.closed(c, cmp.Or(c.why, why))
}
