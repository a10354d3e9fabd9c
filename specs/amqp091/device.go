package amqp091

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
	peers "github.com/mqdrill/mqdrill/sim/amqp091"
	"github.com/mqdrill/mqdrill/specs"
)

// Device is the client under test. The reference broker serves it, and a spec steps in where it likes.
type Device struct {
	s *Session
	// Broker may be changed until the device has connected.
	Broker *peers.Broker
	// Before, if set, sees each command that the broker is about to carry out, and reports true to keep it from the broker.
	Before func(command) bool
	// Sending, if set, sees each command of the broker's, and reports true to keep it from the device.
	Sending func(command) bool

	conn    *peers.Conn
	socket  *netem.Conn
	handler netem.Handler
	got     []command // what the device has sent since the spec last looked
	why     error
	endedAt time.Duration
}

// Device prepares to serve the client under test. Whatever queue or exchange it names is there.
func (s *Session) Device() *Device {
	d := &Device{s: s, Broker: peers.NewBroker(s.Env())}
	d.Broker.Provide()
	steps := d.Broker.Steps
	d.Broker.Steps.Execute = func(c *peers.Conn, cmd command) *peers.Exception {
		if d.conn = c; len(d.got) < netem.MaxEvents {
			d.got = append(d.got, cmd)
		}
		if d.Before != nil && d.Before(cmd) {
			return nil
		}
		return steps.Execute(c, cmd)
	}
	d.Broker.Steps.Send = func(c *peers.Conn, cmd command) {
		if d.Sending == nil || !d.Sending(cmd) {
			steps.Send(c, cmd)
		}
	}
	return d
}

// Connect waits for the device to connect.
func (d *Device) Connect(faults ...*netem.Fault) *Device {
	if !d.accept(d.s.Initiative(), faults...) {
		d.s.Idle("connected")
	}
	return d
}

func (d *Device) accept(limit time.Duration, faults ...*netem.Fault) bool {
	return d.s.Accept("device", limit, func(c *netem.Conn) netem.Handler {
		d.socket, d.handler, d.why = c, d.Broker.Accept(c), nil
		return d
	}, faults...) != nil
}

// greet serves a device's login and first requests, so that a habit in them is charged only to the specs that cite it.
func greet(base *specs.Session, m *specs.Mailbox[[]byte], first []byte) {
	if m.Ended() {
		return
	}
	d := newSession(base).Device()
	d.socket, d.handler = m.Conn, d.Broker.Accept(m.Conn)
	m.Handle(d)
	d.Receive(first)
	for _, l := range m.Waiting {
		d.Receive(l.Packet)
	}
	if _, opened := d.Within(base.Patience(), is[*wire.ConnectionOpen]); opened {
		base.Wait(base.Quiet(), d.ended)
	}
}

// Receive implements [netem.Handler].
func (d *Device) Receive(packet []byte) { d.handler.Receive(packet) }

// Closed implements [netem.Handler].
func (d *Device) Closed(why error) {
	d.why, d.endedAt = why, d.s.Now()
	d.handler.Closed(why)
}

func (d *Device) ended() bool  { return d.why != nil }
func (d *Device) hungUp() bool { return errors.Is(d.why, io.EOF) || errors.Is(d.why, netem.ErrReset) }

// Within returns the device's next command that matches, and forgets those before it.
func (d *Device) Within(limit time.Duration, match func(command) bool) (cmd command, ok bool) {
	d.s.Wait(limit, func() bool {
		for len(d.got) > 0 && !ok {
			cmd, d.got, ok = d.got[0], d.got[1:], match(d.got[0])
		}
		return ok || d.ended()
	})
	return cmd, ok
}

// Does waits for something that the device is to do by itself. what completes "the device never ...".
func (d *Device) Does(what string, match func(command) bool) command {
	cmd, ok := d.Within(d.s.Initiative(), match)
	if !ok {
		d.s.Idle("%s", what)
	}
	return cmd
}

// Answers judges that the device sends a command in answer to the broker.
func (d *Device) Answers(acceptable string, match func(command) bool) {
	cmd, ok := d.Within(d.s.Patience(), func(c command) bool { return match(c) || is[*wire.ConnectionClose](c) })
	switch {
	case ok:
		d.s.Require(match(cmd), acceptable, "%s", describe(cmd.Method))
	case d.ended():
		d.s.Fail(acceptable, "the connection ended")
	default:
		d.s.Fail(acceptable, "it did not come")
	}
}

// Halt connects, and keeps from the broker the first command that matches and
// all after it. It returns that command once the device has fallen quiet, so
// that what the device sends next is a reaction to the spec.
func (d *Device) Halt(what string, match func(command) bool) command {
	var halted bool
	d.Before = func(c command) bool {
		halted = halted || match(c)
		return halted
	}
	cmd := d.Connect().Does(what, match)
	if d.s.Wait(d.s.Quiet()/2, d.ended) || slices.ContainsFunc(d.got, is[*wire.ConnectionClose]) {
		d.s.Idle("waited for the answer to its %s", wire.Name(cmd.Method))
	}
	d.got = nil
	return cmd
}

// Send sends frames to the device, behind the broker's back.
func (d *Device) Send(channel uint16, payloads ...wire.Payload) {
	d.socket.Send(d.s.format.Encode(channel, payloads...))
}

// Reaction returns the first thing that the device does, heartbeats aside.
func (d *Device) Reaction() answer {
	cmd, ok := d.Within(d.s.Patience(), func(command) bool { return true })
	switch m := cmd.Method.(type) {
	case *wire.ChannelClose:
		if m.ReplyCode != wire.ReplySuccess {
			return answer{command: cmd, scope: closedChannel, code: m.ReplyCode, text: m.ReplyText}
		}
	case *wire.ConnectionClose:
		if m.ReplyCode != wire.ReplySuccess {
			return answer{command: cmd, scope: closedConnection, code: m.ReplyCode, text: m.ReplyText}
		}
	}
	switch {
	case ok:
		return answer{command: cmd}
	case d.hungUp():
		return answer{scope: closedSocket, text: "the device closed the socket"}
	case d.ended():
		return answer{scope: silent, text: "the device sent what the broker cannot read"}
	}
	return answer{scope: silent, text: "nothing came"}
}

// Finish lets the device carry on until it leaves or has been quiet for a while.
func (d *Device) Finish() {
	deadline := d.s.Now() + d.s.Initiative()
	for more := true; more && d.s.Now() < deadline; {
		_, more = d.Within(d.s.Quiet(), func(command) bool { return true })
	}
}

// FinishAll is [Device.Finish] for a device that may do its work on one connection after another.
func (d *Device) FinishAll() {
	const most = 8
	for range most {
		if d.Finish(); !d.ended() || !d.accept(d.s.Quiet()) {
			return
		}
	}
}

// fromServer aims a fault at the broker's frames.
func fromServer(kind string) netem.Aim { return netem.From(codec.Server, kind) }

// isRequest matches a synchronous request that works on an open channel.
func isRequest(c command) bool {
	return wire.Awaits(c.Method) && c.Channel != 0 && !is[*wire.ChannelOpen](c) && !is[*wire.ChannelClose](c)
}
