package amqp10

import (
	"errors"
	"math"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Config sets up a [Conn].
type Config struct {
	// Side is the side that we play. A server lets anyone in, and grants every link that is asked for.
	Side codec.Side
	// Layer is the protocol id that a client starts with.
	Layer wire.Protocol
	Open  *wire.Open
	// NumberFrom is our first channel and our first handle, as far as the partner's limits allow.
	NumberFrom uint32
	// Amend may change each begin and attach before it is sent.
	Amend func(wire.Composite)
}

// Conn is the reference peers' transport layer with a caller, such as a spec, for its application.
// It logs in, answers and counts as they do. It leaves credit, outcomes and timeouts to the caller,
// and goes on after a partner's fault where it can, since judging that is a monitor's job.
type Conn struct {
	// Sessions are all that either side has begun, oldest first.
	Sessions []*Session
	conn     *conn
}

// Session is our end of a session of a [Conn].
type Session struct {
	// Links are all that either side has attached, oldest first.
	Links   []*Link
	session *session
	driver  *driver
}

// Link is our end of a link of a [Conn].
type Link struct {
	// Received are the whole messages that the partner has sent, oldest first.
	Received []*Delivery
	link     *link
}

// Delivery is a message on its way to or from the partner of a [Conn].
type Delivery struct {
	Payload  []byte
	delivery *delivery
}

// NewConn starts a connection that writes to port. The caller reads, and calls [Conn.Handle].
func NewConn(env *sim.Env, port netem.Port, config Config) *Conn {
	p := soundParts()
	p.limits = limits{maxFrame: 64 << 10, handleMax: math.MaxUint32, window: 1 << 16, numberFrom: config.NumberFrom, patience: 24 * time.Hour}
	p.driven, p.amend, p.enforces = true, config.Amend, func(wire.Symbol) bool { return false }
	d := &driver{Conn: &Conn{}, authenticator: saslClient{}, outbox: outbox{}, sessions: map[*session]*Session{}, links: map[*link]*Link{}}
	c := newConn(env, p, d, config.Side, "")
	d.conn, c.port, c.local = c, port, config.Open
	if config.Side == codec.Client {
		c.start(config.Layer)
	} else {
		c.negotiate = true
		d.authenticator = &saslServer{mechanisms: []wire.Symbol{wire.Plain, wire.Anonymous, wire.External}, admits: func([]byte) bool { return true }}
	}
	return d.Conn
}

// Handle takes a protocol header or a frame of the partner's.
func (c *Conn) Handle(p wire.Packet) { c.conn.handle(p) }

// Negotiated reports whether the protocol headers and SASL are done, so that frames may be sent.
func (c *Conn) Negotiated() bool {
	return c.conn.phase == awaitingOpen || c.conn.openSent
}

// Denied reports whether a client's SASL dialogue has failed.
func (c *Conn) Denied() bool { return errors.Is(c.conn.why, sim.ErrDenied) }

// Open sends a server's open before the client's has come.
func (c *Conn) Open() { c.conn.sendOpen() }

// Close sends our close.
func (c *Conn) Close(cause *wire.Error) { c.conn.close(cause) }

// Remote returns the partner's open, or nil.
func (c *Conn) Remote() *wire.Open { return c.conn.remote }

// RemoteClose returns the partner's close, or nil.
func (c *Conn) RemoteClose() *wire.Close { return c.conn.remoteClose }

// Begin sends a begin. It returns nil if the partner's channel-max leaves no channel.
func (c *Conn) Begin() *Session {
	if _, free := c.conn.freeChannel(0); !free {
		return nil
	}
	c.conn.begin(wire.Opt[uint16]{})
	return c.Sessions[len(c.Sessions)-1]
}

// Channel returns our channel.
func (s *Session) Channel() uint16 { return s.session.channel }

// RemoteChannel returns the partner's channel.
func (s *Session) RemoteChannel() uint16 { return s.session.remoteChannel }

// RemoteBegin returns the partner's begin, or nil.
func (s *Session) RemoteBegin() *wire.Begin { return s.session.begun }

// RemoteEnd returns the partner's end, or nil.
func (s *Session) RemoteEnd() *wire.End { return s.session.remoteEnd }

// Send sends a frame that has no effect on the session's state.
func (s *Session) Send(body wire.Composite) { s.session.send(body) }

// End sends our end.
func (s *Session) End() { s.session.end(nil) }

// SessionFlow returns a flow with the session's state.
func (s *Session) SessionFlow() *wire.Flow { return s.session.flow() }

// SetWindow sets the incoming window that the next flow announces.
func (s *Session) SetWindow(frames uint32) { s.session.window = frames }

// MayTransfer reports whether the partner's window has room for a frame.
func (s *Session) MayTransfer() bool { return s.session.mayTransfer() }

// MayAttach reports whether the partner's handle-max leaves a handle.
func (s *Session) MayAttach() bool {
	_, free := s.session.freeHandle(0)
	return free
}

// Attach sends an attach. Its handle is filled in, and then change has the last word.
func (s *Session) Attach(a *wire.Attach, change func(*wire.Attach)) *Link {
	l := &link{s: s.session, ledger: &ledger{}}
	added := s.driver.add(l)
	l.fill(a)
	change(a)
	l.sendAttach(a)
	return added
}

// Local returns our attach.
func (l *Link) Local() *wire.Attach { return l.link.local }

// Remote returns the partner's attach, or nil.
func (l *Link) Remote() *wire.Attach { return l.link.remote }

// RemoteDetach returns the partner's detach, or nil.
func (l *Link) RemoteDetach() *wire.Detach { return l.link.remoteDetach }

// Detach sends our detach, unless the link is gone.
func (l *Link) Detach(closed bool, cause *wire.Error) { l.link.sendDetach(closed, cause) }

// Credit returns what is left of the link's credit.
func (l *Link) Credit() uint32 { return l.link.credit }

// Flow sets the link's credit, and returns the flow that would tell the partner.
func (l *Link) Flow(credit uint32) *wire.Flow {
	l.link.credit = credit
	return l.link.flow()
}

// Grant sets a receiving link's credit, and tells the partner.
func (l *Link) Grant(credit uint32) { l.link.s.send(l.Flow(credit)) }

// Deliver sends a message as credit and the window allow. Its state may be nil.
func (l *Link) Deliver(payload []byte, state wire.State) *Delivery {
	d := l.link.newDelivery(payload, state)
	l.link.s.app.(*driver).post(l.link, d)
	return &Delivery{payload, d}
}

// Start uses one credit for a delivery whose frames the caller sends with [Link.Transfer]. It returns the first, without a payload.
func (l *Link) Start() (*Delivery, *wire.Transfer) {
	d := l.link.newDelivery(nil, nil)
	d.tag = l.link.ledger.newTag()
	l.link.number(d)
	return &Delivery{delivery: d}, l.link.nextTransfer(d)
}

// Transfer sends one frame of a delivery.
func (l *Link) Transfer(t *wire.Transfer) {
	t.Handle = l.link.local.Handle
	l.link.s.transfer(t)
}

// ID returns the delivery-id.
func (d *Delivery) ID() uint32 { return d.delivery.id }

// Tag returns the delivery-tag.
func (d *Delivery) Tag() []byte { return []byte(d.delivery.tag) }

// Resumed reports whether its first transfer had the resume flag.
func (d *Delivery) Resumed() bool { return d.delivery.resume }

// State returns what the partner last said of the delivery, or nil.
func (d *Delivery) State() wire.State { return d.delivery.partners }

// Settled reports whether it was sent settled, or the partner has settled it.
func (d *Delivery) Settled() bool { return d.delivery.settled }

// Report sends our state of the delivery, and leaves it unsettled.
func (d *Delivery) Report(state wire.State) {
	d.delivery.state = state
	d.delivery.tell(false)
}

// Settle settles the delivery with a state, which may be nil.
func (d *Delivery) Settle(state wire.State) {
	d.delivery.second = false
	d.delivery.conclude(state)
}

// driver is the application of a [Conn].
type driver struct {
	*Conn
	authenticator
	outbox
	sessions map[*session]*Session
	links    map[*link]*Link
}

func (d *driver) begun(s *session) {
	d.sessions[s] = &Session{session: s, driver: d}
	d.Sessions = append(d.Sessions, d.sessions[s])
}

func (d *driver) add(l *link) *Link {
	// A link that is resumed on another connection must not use its old tags again.
	l.ledger.serial = uint64(d.conn.env.Rand.Uint32())
	s := d.sessions[l.s]
	d.links[l] = &Link{link: l}
	s.Links = append(s.Links, d.links[l])
	return d.links[l]
}

func (d *driver) attached(l *link) {
	switch {
	case l.local != nil:
	case d.conn.side == codec.Client:
		delete(l.s.theirs, l.remote.Handle)
	default:
		d.add(l)
		l.answer(d.grant(l.remote))
	}
}

// grant returns the attach that gives a client what it asks for.
func (d *driver) grant(asked *wire.Attach) *wire.Attach {
	node := func(t wire.Terminus, ours bool) wire.Node {
		if wire.NodeOf(t).Dynamic && ours {
			return wire.Node{Address: d.conn.local.ContainerID + "dynamic", Dynamic: true}
		}
		return wire.Node{Address: wire.NodeOf(t).Address}
	}
	a := &wire.Attach{
		SndSettleMode: asked.SndSettleMode, RcvSettleMode: asked.RcvSettleMode,
		Source: &wire.Source{Node: node(asked.Source, asked.Role == wire.Receiver)},
		Target: &wire.Target{Node: node(asked.Target, asked.Role == wire.Sender)},
	}
	if _, ok := asked.Target.(*wire.Coordinator); ok {
		a.Target = &wire.Coordinator{Capabilities: []wire.Symbol{wire.LocalTransactions}}
	}
	return a
}

func (d *driver) arrived(l *link, message *delivery) {
	d.links[l].Received = append(d.links[l].Received, &Delivery{message.payload, message})
}

// flowed keeps a drain from using up credit that the caller is about to send on.
func (d *driver) flowed(_ *link, f *wire.Flow) { f.Drain = false }

func (*driver) opened(*conn)         {}
func (*driver) detached(*link, bool) {}
func (*driver) ended(*session)       {}
func (*driver) closed(*conn, error)  {}
