package amqp10

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/sim"
)

// client is one connection with one session, on which its user attaches links.
type client struct {
	conn    *conn
	session *session
	outbox  map[*link][]*delivery

	onOpen     func()
	onAttached func(*link)
	onDetached func(*link)
	onMessage  func(*link, *wire.Message)
	onClosed   func(why error)
}

func dialClient(env *sim.Env, p *parts, dial sim.Dialer) *client {
	c := &client{
		outbox: map[*link][]*delivery{}, onAttached: func(*link) {}, onDetached: func(*link) {},
		onMessage: func(*link, *wire.Message) {}, onClosed: func(error) {},
	}
	c.conn = newConn(env, p, c, codec.Client, env.Login.ClientID)
	c.conn.local.Hostname = wire.VirtualHost(env.Path)
	c.conn.port = p.Dialer(env, dial)(c.conn)
	c.conn.start(p.layers[0])
	return c
}

func (c *client) authenticate(conn *conn, frame wire.Composite) {
	switch f := frame.(type) {
	case *wire.ProtocolHeader:
		return
	case *wire.SASLMechanisms:
		for _, init := range []*wire.SASLInit{wire.Login(conn.env.Login.Username, conn.env.Login.Password), wire.Login("", "")} {
			if slices.Contains(f.Mechanisms, init.Mechanism) {
				conn.send(0, init)
				return
			}
		}
	case *wire.SASLOutcome:
		if f.Code == wire.SASLOK {
			conn.start(wire.ProtocolAMQP)
			return
		}
	}
	conn.why = sim.ErrDenied
	conn.hangUp()
}

func (c *client) opened(conn *conn) {
	if c.session = conn.begin(wire.Opt[uint16]{}); c.session != nil {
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
	d := &delivery{payload: m.Bytes(), state: state, settled: l.local.SndSettleMode == wire.Some(wire.Settled)}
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
	c.outbox[l] = append(c.outbox[l], d)
	l.pump()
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

func (c *client) next(l *link) *delivery {
	if len(c.outbox[l]) == 0 {
		return nil
	}
	return c.outbox[l][0]
}

func (c *client) take(l *link, d *delivery) {
	c.outbox[l][0], c.outbox[l] = nil, c.outbox[l][1:]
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
