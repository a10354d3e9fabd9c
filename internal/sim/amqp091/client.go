package amqp091

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
)

// Login is how a client connects.
type Login struct {
	Format             wire.Format
	Username, Password string
	VirtualHost        string
	// Tune is what the client wants. It takes the server's limits where they are lower, or these are zero.
	Tune wire.ConnectionTuneOk
	// Capabilities are the extensions that it announces, such as consumer_cancel_notify.
	Capabilities []string
}

// StartOk returns the client's answer to a server's greeting, or nil if they share no mechanism.
func (l Login) StartOk(start *wire.ConnectionStart) *wire.ConnectionStartOk {
	ok := &wire.ConnectionStartOk{ClientProperties: identity(l.Format, l.Capabilities...), Locale: "en_US"}
	if locales := strings.Fields(string(start.Locales)); len(locales) > 0 && !slices.Contains(locales, ok.Locale) {
		ok.Locale = locales[0]
	}
	offered := strings.Fields(string(start.Mechanisms))
	switch {
	case l.Username == "" && slices.Contains(offered, "EXTERNAL"):
		ok.Mechanism = "EXTERNAL"
	case l.Username == "" && slices.Contains(offered, "ANONYMOUS"):
		ok.Mechanism = "ANONYMOUS"
	case slices.Contains(offered, "PLAIN"):
		ok.Mechanism, ok.Response = "PLAIN", wire.Plain(l.Username, l.Password)
	case slices.Contains(offered, "AMQPLAIN"):
		fields := wire.Table{{Name: "LOGIN", Value: wire.LongString(l.Username)}, {Name: "PASSWORD", Value: wire.LongString(l.Password)}}
		ok.Mechanism, ok.Response = "AMQPLAIN", wire.LongString(l.Format.AppendTable(nil, fields)[4:])
	default:
		return nil
	}
	return ok
}

// TuneOk returns the client's answer to a server's limits.
func (l Login) TuneOk(tune *wire.ConnectionTune) *wire.ConnectionTuneOk {
	return &wire.ConnectionTuneOk{
		ChannelMax: cmp.Or(lower(tune.ChannelMax, l.Tune.ChannelMax), 1<<16-1),
		FrameMax:   lower(tune.FrameMax, l.Tune.FrameMax),
		Heartbeat:  l.Tune.Heartbeat,
	}
}

// Client is the reference client's connection layer. It shakes hands, keeps the
// heartbeat and answers closes; what to ask for is up to its owner.
type Client struct {
	link
	Login
	// Steps may be wrapped before the connection starts.
	Steps ClientSteps
	// Manual leaves the handshake and the answers to the owner too. Framing errors are still raised.
	Manual bool
	// OnCommand sees each command from the server, after the client has dealt with it.
	OnCommand func(Command)
	// OnClosed is told why the connection ended.
	OnClosed func(why error)

	stage   stage
	closing map[uint16]bool // the channels on which we sent channel.close
}

// ClientSteps are the stages that a client's traffic passes, in order.
type ClientSteps struct {
	Receive func(packet []byte)
	Execute func(Command) *Exception
	Raise   func(cause Command, e *Exception)
	Send    func(Command)
}

// NewClient returns a client that has sent nothing yet.
func NewClient(clock netem.Clock, port netem.Port, login Login) *Client {
	c := &Client{
		link: newLink(clock, port, login.Format, codec.Server), Login: login, closing: map[uint16]bool{},
		OnCommand: func(Command) {}, OnClosed: func(error) {},
	}
	c.Steps = ClientSteps{c.receive, c.execute, c.raise, c.write}
	return c
}

// Start sends the protocol header.
func (c *Client) Start() { c.Call(0, &wire.Version) }

// Call sends a method that has no content.
func (c *Client) Call(channel uint16, method wire.Payload) {
	c.Send(Command{Channel: channel, Method: method})
}

// Send sends a command.
func (c *Client) Send(cmd Command) {
	switch m := cmd.Method.(type) {
	case *wire.ConnectionTuneOk:
		c.frameMax = int(m.FrameMax)
		c.heard = c.clock.Now()
		if !c.Manual {
			c.beat(m.Heartbeat, c.Send, c.Drop)
		}
	case *wire.ConnectionClose:
		c.stage = max(c.stage, closing)
	case *wire.ChannelClose:
		c.closing[cmd.Channel] = true
	}
	c.Steps.Send(cmd)
}

// FrameMax returns the agreed limit, or 0 if there is none.
func (c *Client) FrameMax() int { return c.frameMax }

// Running reports whether the connection is open and nobody has begun to close it.
func (c *Client) Running() bool { return c.stage == running }

// Drop closes the socket without a word.
func (c *Client) Drop() {
	c.stage = ended
	c.pulse.Stop()
	c.port.Close()
}

// Receive implements [netem.Handler].
func (c *Client) Receive(packet []byte) {
	if c.stage != ended {
		c.heard = c.clock.Now()
		c.Steps.Receive(packet)
	}
}

// Closed implements [netem.Handler].
func (c *Client) Closed(why error) {
	c.stage = ended
	c.pulse.Stop()
	c.OnClosed(why)
}

func (c *Client) receive(packet []byte) {
	cmd, done, e := c.read(packet)
	if done {
		e = c.Steps.Execute(cmd)
	}
	if e != nil {
		c.Steps.Raise(cmd, e)
	}
}

func (c *Client) raise(cause Command, e *Exception) {
	switch {
	case e.Scope == socketScope || c.stage < opening:
		c.Drop()
	case c.stage < closing:
		e.Scope = connectionScope
		c.Send(e.close(cause))
	}
}

func (c *Client) execute(cmd Command) *Exception {
	if _, ok := cmd.Method.(*wire.ConnectionOpenOk); ok {
		c.stage = max(c.stage, running)
	}
	if !c.Manual {
		discard, e := c.answer(cmd)
		if discard || e != nil {
			return e
		}
	}
	c.OnCommand(cmd)
	return nil
}

// answer does what the connection and channel classes ask of a client.
func (c *Client) answer(cmd Command) (discard bool, e *Exception) {
	switch cmd.Method.(type) {
	case *wire.ConnectionClose:
		crossed := c.stage == closing
		c.Call(0, &wire.ConnectionCloseOk{})
		if !crossed {
			c.Drop()
		}
		return false, nil
	case *wire.ConnectionCloseOk:
		c.Drop()
		return false, nil
	}
	if c.stage == closing {
		return true, nil
	}
	switch m := cmd.Method.(type) {
	case *wire.ProtocolHeader:
		c.Drop()
	case *wire.ConnectionStart:
		ok := c.StartOk(m)
		if m.VersionMajor != 0 || m.VersionMinor != 9 || ok == nil {
			c.OnCommand(cmd)
			return true, &Exception{Scope: socketScope, Reason: wrongProtocol}
		}
		c.Call(0, ok)
	case *wire.ConnectionSecure: // none of our mechanisms has a second step
		c.Drop()
	case *wire.ConnectionTune:
		c.stage = opening
		c.Call(0, c.TuneOk(m))
		c.Call(0, &wire.ConnectionOpen{VirtualHost: c.VirtualHost})
	case *wire.ChannelClose:
		c.Call(cmd.Channel, &wire.ChannelCloseOk{})
	case *wire.ChannelCloseOk:
		delete(c.closing, cmd.Channel)
	case *wire.ChannelFlow:
		if !c.closing[cmd.Channel] {
			c.Call(cmd.Channel, &wire.ChannelFlowOk{Active: m.Active})
		}
	default:
		return c.closing[cmd.Channel], nil
	}
	return false, nil
}
