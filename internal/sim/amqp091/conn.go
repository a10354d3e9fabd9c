package amqp091

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

const (
	handshakeTimeout = 60 * time.Second
	closeTimeout     = 30 * time.Second
	// A connection with this much unsent gets no more deliveries until it has drained.
	maxBacklog = 1 << 20
	// One that goes on asking while it reads nothing is dropped at this much.
	fatalBacklog = 4 * maxBody
	drainPoll    = 2 * time.Millisecond
)

// The reasons that concern a connection.
const (
	wrongProtocol    Reason = "protocol not supported"
	outOfSequence    Reason = "method out of sequence"
	unknownMechanism Reason = "mechanism not offered"
	loginRefused     Reason = "login refused"
	badTuning        Reason = "limits not acceptable"
	hostRefused      Reason = "virtual host refused"
	pastChannelMax   Reason = "channel over channel-max"
	alreadyOpen      Reason = "channel is open already"
	notOpen          Reason = "channel is not open"
	illegalField     Reason = "illegal field name"
)

// stage is how far a connection has come. The first four name what comes next.
type stage uint8

const (
	greeting stage = iota
	authenticating
	tuning
	opening
	running
	closing // we sent connection.close
	ended
)

// Conn is the broker's side of one connection.
type Conn struct {
	link
	broker     *Broker
	id         int
	stage      stage
	deadline   *netem.Timer
	draining   *netem.Timer
	properties wire.Table
	channelMax uint16
	host       *host
	channels   map[uint16]*channel
	owned      map[string]*queue
	window     window
	guest      *guest     // in a gateway
	subscribed []*binding // those that the guest feeds
}

// Receive implements [netem.Handler].
func (c *Conn) Receive(packet []byte) {
	if c.port.Backlog() > fatalBacklog {
		c.port.Reset()
		c.Closed(nil)
	}
	if c.stage != ended {
		c.heard = c.clock.Now()
		c.broker.Steps.Receive(c, packet)
	}
}

// Closed implements [netem.Handler].
func (c *Conn) Closed(error) {
	c.leave(ended)
	if g := c.guest; g != nil {
		c.guest = nil
		g.Leave()
	}
	c.pulse.Stop()
	c.deadline.Stop()
	c.draining.Stop()
	delete(c.broker.conns, c.id)
}

// Send sends a command to the client.
func (c *Conn) Send(cmd Command) { c.broker.Steps.Send(c, cmd) }

// Drop closes the socket without a word.
func (c *Conn) Drop() {
	c.port.Close()
	c.Closed(nil)
}

func (c *Conn) leave(next stage) {
	was := c.stage
	c.stage = max(was, next)
	if was == running {
		c.broker.parts.release(c)
	}
}

func (c *Conn) release() {
	for _, ch := range c.channels {
		ch.paused = true
	}
	for _, ch := range inOrder(c.channels) {
		ch.release()
	}
	for _, q := range inOrder(c.owned) {
		q.delete()
	}
	clear(c.channels)
}

func (c *Conn) capable(name string) bool { return !c.format.Strict && capable(c.properties, name) }

func (c *Conn) resume() {
	for _, ch := range inOrder(c.channels) {
		ch.resume()
	}
}

func (c *Conn) writable() bool {
	if c.port.Backlog() < maxBacklog {
		return true
	}
	if !c.draining.Pending() {
		c.draining = c.clock.After(drainPoll, c.resume)
	}
	return false
}

var ourHeader = wire.Format{}.Encode(0, &wire.Version)

func (c *Conn) receive(packet []byte) {
	if c.stage == greeting && !bytes.Equal(packet, ourHeader) {
		c.broker.Steps.Raise(c, Command{}, &Exception{Scope: socketScope, Reason: wrongProtocol})
		return
	}
	cmd, done, e := c.read(packet)
	if done {
		e = c.broker.Steps.Execute(c, cmd)
	}
	if e != nil {
		c.broker.Steps.Raise(c, cmd, e)
	}
}

func (c *Conn) raise(cause Command, e *Exception) {
	ch := c.channels[cause.Channel]
	switch {
	case e.Reason == wrongProtocol:
		c.Send(Command{Method: &wire.Version})
		c.Drop()
	case e.Scope == socketScope || c.stage < running && e.Reason != hostRefused && e.Reason != loginRefused: // 2.2.4
		c.Drop()
	case c.stage >= closing || ch != nil && ch.closing && e.Reason == strayContent:
	case e.Scope == channelScope && ch != nil:
		if !ch.closing {
			c.Send(e.close(cause))
			ch.closing = true
			ch.release()
		}
		c.forget(ch.id)
	default:
		e.Scope = connectionScope
		c.Send(e.close(cause))
		c.leave(closing)
		c.deadline.Reset(closeTimeout)
	}
}

func (c *Conn) execute(cmd Command) *Exception {
	switch cmd.Method.(type) {
	case *wire.ConnectionClose:
		// When both close at once, each still owes the other an answer.
		crossed := c.stage == closing
		c.leave(closing)
		c.Send(Command{Method: &wire.ConnectionCloseOk{}})
		if !crossed {
			c.Drop()
		}
		return nil
	case *wire.ConnectionCloseOk:
		if c.stage == closing {
			c.Drop()
			return nil
		}
	}
	switch {
	case c.stage < running:
		return c.negotiate(cmd.Method)
	case c.stage > running:
		return nil
	case cmd.Channel != 0:
		return c.onChannel(cmd)
	}
	switch cmd.Method.(type) {
	case *wire.ConnectionUpdateSecret:
		c.Send(Command{Method: &wire.ConnectionUpdateSecretOk{}})
	case *wire.ConnectionBlocked, *wire.ConnectionUnblocked:
	default:
		return refuse(wire.CommandInvalid, outOfSequence, wire.Name(cmd.Method))
	}
	return nil
}

// handshake is the client's part of it, by stage.
var handshake = [...]string{wire.TypeProtocolHeader, "connection.start-ok", "connection.tune-ok", "connection.open"}

func (c *Conn) negotiate(method wire.Payload) *Exception {
	if wire.Name(method) != handshake[c.stage] {
		return refuse(wire.CommandInvalid, outOfSequence, wire.Name(method))
	}
	b := c.broker
	switch m := method.(type) {
	case *wire.ProtocolHeader:
		properties := identity(c.format, "publisher_confirms", "basic.nack", "exchange_exchange_bindings",
			"consumer_cancel_notify", "authentication_failure_close")
		c.stage = authenticating
		c.Send(Command{Method: &wire.ConnectionStart{
			VersionMinor: 9, ServerProperties: properties.With("host", wire.LongString("localhost")),
			Mechanisms: "PLAIN AMQPLAIN", Locales: "en_US",
		}})
	case *wire.ConnectionStartOk:
		if e := c.login(m); e != nil {
			return e
		}
		c.stage = tuning
		c.Send(Command{Method: new(b.Tune)})
	case *wire.ConnectionTuneOk:
		// Zero asks for no limit of the client's own (erratum 10), which leaves ours.
		c.channelMax, c.frameMax = lower(b.Tune.ChannelMax, m.ChannelMax), int(lower(b.Tune.FrameMax, m.FrameMax))
		if m.ChannelMax > c.channelMax || int64(m.FrameMax) > int64(c.frameMax) || m.FrameMax != 0 && m.FrameMax < wire.FrameMinSize {
			return refuse(wire.NotAllowed, badTuning, "")
		}
		c.stage = opening
		c.beat(m.Heartbeat, c.Send, c.Drop)
	case *wire.ConnectionOpen:
		c.host = c.open(m.VirtualHost)
		if c.host == nil {
			return refuse(wire.InvalidPath, hostRefused, m.VirtualHost)
		}
		c.stage = running
		c.deadline.Stop()
		c.Send(Command{Method: &wire.ConnectionOpenOk{}})
	}
	return nil
}

// lower returns the lower of two limits, of which zero is none.
func lower[N uint16 | uint32](a, b N) N {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

func (c *Conn) login(m *wire.ConnectionStartOk) *Exception {
	c.properties = m.ClientProperties
	var login sim.Login
	var readable bool
	switch m.Mechanism {
	case "PLAIN":
		parts := strings.Split(string(m.Response), "\x00")
		readable = len(parts) == 3
		if readable {
			login.Username, login.Password = parts[1], parts[2]
		}
	case "AMQPLAIN":
		fields, err := c.format.DecodeFields(string(m.Response))
		user, _ := fields.Get("LOGIN").(wire.LongString)
		secret, _ := fields.Get("PASSWORD").(wire.LongString)
		login.Username, login.Password, readable = string(user), string(secret), err == nil
	default:
		return refuse(wire.CommandInvalid, unknownMechanism, m.Mechanism)
	}
	if readable && c.broker.parts.admit(c, login) {
		return nil
	}
	e := &Exception{Scope: socketScope, Code: wire.AccessRefused, Reason: loginRefused}
	if c.capable("authentication_failure_close") {
		e.Scope = connectionScope
	}
	return e
}

// fieldName is 4.2.5.5's rule, with the hyphen that the standard's own x-match needs.
var fieldName = regexp.MustCompile(`^[a-zA-Z$#][a-zA-Z0-9$#_-]{0,127}$`)

func (c *Conn) onChannel(cmd Command) *Exception {
	ch := c.channels[cmd.Channel]
	answer := func(m wire.Payload) { c.Send(Command{Channel: cmd.Channel, Method: m}) }
	switch cmd.Method.(type) {
	case *wire.ChannelOpen:
		if c.channelMax != 0 && cmd.Channel > c.channelMax {
			return refuse(wire.NotAllowed, pastChannelMax, "")
		}
		if ch == nil {
			c.channels[cmd.Channel] = &channel{conn: c, id: cmd.Channel, consumers: map[string]*consumer{}, unacked: map[uint64]*delivery{}}
			answer(&wire.ChannelOpenOk{})
			return nil
		}
		if !ch.closing {
			return refuse(wire.ChannelError, alreadyOpen, "")
		}
	case *wire.ChannelClose:
		if ch != nil {
			if !ch.closing {
				ch.release()
				delete(c.channels, ch.id)
			}
			answer(&wire.ChannelCloseOk{})
			return nil
		}
	case *wire.ChannelCloseOk:
		if ch != nil && !ch.closing {
			return refuse(wire.CommandInvalid, outOfSequence, "channel.close-ok")
		}
		delete(c.channels, cmd.Channel)
		return nil
	}
	switch {
	case ch == nil:
		return refuse(wire.ChannelError, notOpen, "")
	case ch.closing:
		return nil
	case c.format.Strict && slices.ContainsFunc(cmd.Properties.Headers, func(f wire.Field) bool { return !fieldName.MatchString(f.Name) }):
		return refuse(wire.CommandInvalid, illegalField, "")
	}
	return ch.execute(cmd)
}
