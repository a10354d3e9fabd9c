package amqp091

import (
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp091"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// devicePeer is our end of a device's connection. The reference broker serves it, and the
// device's commands wait in the mailbox. A spec steps in where it likes.
type devicePeer struct {
	*specs.Mailbox[command]
	s *session
	// broker may be changed until the device has connected.
	broker *peers.Broker
	// withholds, if set, sees each command of the device's, and reports true to keep it from the broker.
	withholds func(command) bool
	// drops, if set, sees each command of the broker's, and reports true to keep it from the device.
	drops func(command) bool

	conn    *peers.Conn
	execute func(*peers.Conn, command) *peers.Exception
	arrived command // what the packet in hand has completed
}

// newBroker prepares to serve the client under test. Whatever queue or exchange it names is there.
func (s *session) newBroker() *devicePeer {
	d := &devicePeer{s: s, broker: peers.NewBroker(s.Env())}
	d.broker.Provide()
	steps := d.broker.Steps
	d.execute = steps.Execute
	d.broker.Steps.Execute = func(c *peers.Conn, cmd command) *peers.Exception {
		d.conn, d.arrived = c, cmd
		if d.withholds != nil && d.withholds(cmd) {
			return nil
		}
		return steps.Execute(c, cmd)
	}
	d.broker.Steps.Send = func(c *peers.Conn, cmd command) {
		if d.drops == nil || !d.drops(cmd) {
			steps.Send(c, cmd)
		}
	}
	return d
}

// device returns a device's connection, which the reference broker serves as it is.
func (s *session) device(faults ...*netem.Fault) *devicePeer { return s.newBroker().accept(faults...) }

// accept waits for the device to connect.
func (d *devicePeer) accept(faults ...*netem.Fault) *devicePeer {
	if !d.tryAccept(d.s.Initiative(), faults...) {
		d.s.Idle("connected")
	}
	return d
}

func (d *devicePeer) tryAccept(limit time.Duration, faults ...*netem.Fault) bool {
	return d.s.Accept("device", limit, func(c *netem.Conn) netem.Handler {
		served := d.broker.Accept(c)
		d.Mailbox = specs.NewMailbox(d.s.Session, func(packet []byte) (command, error) {
			d.arrived = command{}
			served.Receive(packet)
			return d.arrived, nil
		})
		d.Conn, d.Intercept, d.Refuses, d.Show = c, isPartial, is[*wire.ConnectionClose], showCommand
		return closingBoth{d.Mailbox, served.Closed}
	}, faults...) != nil
}

// haltAt accepts the device, and keeps from the broker the first command that matches and all after it.
// It returns that command once the device has fallen quiet, so that what the device sends next is a reaction to the spec.
func (d *devicePeer) haltAt(did string, match func(command) bool) command {
	var halted bool
	d.withholds = func(c command) bool {
		halted = halted || match(c)
		return halted
	}
	cmd := d.accept().GetOrSkip(did, match)
	if d.s.Wait(d.s.Quiet()/2, d.Ended) || d.Has(is[*wire.ConnectionClose]) {
		d.s.Idle("waited for the answer to its %s", wire.Name(cmd.Method))
	}
	d.TakeAll(nil)
	return cmd
}

// resume lets the broker carry out a command that was kept from it, and all that comes later.
func (d *devicePeer) resume(cmd command) {
	d.withholds = nil
	d.TakeAll(nil)
	d.execute(d.conn, cmd)
}

// send sends frames to the device, behind the broker's back.
func (d *devicePeer) send(channel uint16, payloads ...wire.Payload) {
	d.Send(d.s.format.Encode(channel, payloads...))
}

// expectCloseOk holds that the device answers a close of ours. It may have sent one of its own first.
func (d *devicePeer) expectCloseOk(class string) {
	name := class + ".close-ok"
	_, ok := d.Await(func(c command) bool { return wire.Name(c.Method) == name })
	d.s.Require(ok, name, "%s", d.Silence())
}

// reaction returns the first thing that the device does, heartbeats aside.
func (d *devicePeer) reaction() answer {
	cmd, ok := d.Await(nil)
	if a := answerIn(cmd); ok && a.code != wire.ReplySuccess {
		return a
	}
	switch {
	case ok:
		return answer{command: cmd}
	case d.HungUp():
		return answer{scope: closedSocket, text: "the device closed the socket"}
	case d.Ended():
		return answer{scope: silent, text: "the device sent what the broker cannot read"}
	}
	return answer{scope: silent, text: "nothing came"}
}

// again starts the device afresh, to see whether it does on an ordinary connection what it has not done on this one.
func (d *devicePeer) again() *devicePeer {
	d.s.Step("to see whether the device goes on when nothing is unusual")
	d.Cut()
	d.s.Relaunch()
	return d.s.newBroker()
}

// finish lets the device carry on until it leaves or has been quiet for a while.
func (d *devicePeer) finish() {
	deadline := d.s.Now() + d.s.Initiative()
	for more := true; more && d.s.Now() < deadline; {
		_, more = d.Within(d.s.Quiet(), nil)
	}
}

// finishAll is finish for a device that may do its work on one connection after another.
func (d *devicePeer) finishAll() {
	const most = 8
	for range most {
		d.finish()
		if !d.Ended() || !d.tryAccept(d.s.Quiet()) {
			return
		}
	}
}

func fromServer(kind string) netem.Aim { return netem.From(codec.Server, kind) }
func fromClient(kind string) netem.Aim { return netem.From(codec.Client, kind) }
