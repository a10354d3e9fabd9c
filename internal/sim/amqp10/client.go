package amqp10

import (
	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/sim"
)

// client is one connection with one session, on which its user attaches links.
type client struct {
	conn    *conn
	session *session
	saslClient
	outbox

	onOpen     func()
	onAttached func(*link)
	onDetached func(*link)
	onMessage  func(*link, *wire.Message)
	onClosed   func(why error)
}

func dialClient(env *sim.Env, p *parts, dial sim.Dialer) *client {
	c := &client{
		outbox: outbox{}, onAttached: func(*link) {}, onDetached: func(*link) {},
		onMessage: func(*link, *wire.Message) {}, onClosed: func(error) {},
	}
	c.conn = newConn(env, p, c, codec.Client, env.Login.ClientID)
	c.conn.local.Hostname = wire.VirtualHost(env.Path)
	c.conn.port = p.Dialer(env, dial)(c.conn)
	c.conn.start(p.layers[0])
	return c
}

func (*client) begun(*session) {}

func (c *client) opened(conn *conn) {
	c.session = conn.begin(wire.Opt[uint16]{})
	if c.session != nil {
		c.onOpen()
	}
}

func (c *client) sender(name string, target wire.Terminus, mode wire.SenderSettleMode) *link {
	return c.session.attach(&wire.Attach{Name: name, Role: wire.Sender, SndSettleMode: wire.Some(mode),
		Source: &wire.Source{Outcomes: outcomes}, Target: target})
}

func (c *client) receiver(name string, node wire.Node, mode wire.SenderSettleMode) *link {
	return c.session.attach(&wire.Attach{Name: name, Role: wire.Receiver, SndSettleMode: wire.Some(mode), RcvSettleMode: c.conn.receiveMode,
		Source: &wire.Source{Node: node, Outcomes: outcomes}, Target: &wire.Target{}})
}

// send queues a message. done is told its outcome, or nil when it has gone out settled.
func (c *client) send(l *link, m *wire.Message, state wire.State, done func(outcome wire.State)) {
	d := l.newDelivery(m.Bytes(), state)
	d.onUpdate = func() {
		outcome := d.partners
		if transactional, ok := outcome.(*wire.TransactionalState); ok {
			outcome = transactional.Outcome
		}
		if d.settled || wire.Terminal(outcome) {
			d.onUpdate = nil
			d.conclude(d.partners)
			done(outcome)
		}
	}
	c.post(l, d)
}

func (c *client) attached(l *link) {
	switch {
	case l.local == nil:
		l.refuse(wire.NotAllowed, "a client takes no links")
	case l.remote.Local() != nil:
		if l.local.Role == wire.Receiver {
			l.grant()
		}
		c.onAttached(l)
	}
}

func (c *client) take(l *link, d *delivery) {
	c.outbox.take(l, d)
	if d.settled {
		c.conn.env.After(0, d.onUpdate)
	}
}

func (c *client) arrived(l *link, d *delivery) {
	m, err := wire.DecodeMessage(d.payload)
	if err != nil && codec.RuleOf(err) != "AMQP10-3.2-5" {
		d.conclude(&wire.Rejected{Error: fault(wire.DecodeError, "the message is malformed")})
		return
	}
	d.conclude(&wire.Accepted{})
	c.onMessage(l, &m)
}

func (c *client) flowed(*link, *wire.Flow) {}

func (c *client) detached(l *link, _ bool) {
	delete(c.outbox, l)
	c.onDetached(l)
}

func (c *client) ended(s *session) {
	if s == c.session {
		c.conn.close(nil)
	}
}

func (c *client) closed(_ *conn, why error) { c.onClosed(why) }
