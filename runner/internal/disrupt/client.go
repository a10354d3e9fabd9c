package disrupt

import (
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/sim/queueing"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// client is a lane's sender or receiver. While it is wanted it stays connected, and during a disruption it fails over to the next node.
type client struct {
	lane    *lane
	purpose queueing.Purpose
	node    int
	wanted  bool
	visit   *visit // nil between connections
	nextTry time.Duration
	// trouble is why its latest connection ended against its will, or nil if one has been ready since.
	trouble error
	// succeeded is set once a connection has been ready.
	succeeded bool
}

// visit is one of a client's connections.
type visit struct {
	queueing.Visitor
	node           int
	conns          []*netem.Conn
	ready, leaving bool
	unanswered     int
	// served is when the server last did what the client was waiting for.
	served time.Duration
}

var errSilent = errors.New("the server has gone silent")

func (c *client) role() string {
	if c.purpose == queueing.Sending {
		return "sender"
	}
	return "receiver"
}

func (c *client) String() string {
	switch {
	case c.trouble != nil:
		return fmt.Sprintf("the %s on node %d last met this: %v", c.role(), c.node+1, c.trouble)
	case c.ready():
		return fmt.Sprintf("the %s is connected to node %d", c.role(), c.node+1)
	case c.wanted:
		return fmt.Sprintf("the %s waits for node %d", c.role(), c.node+1)
	}
	return fmt.Sprintf("the %s is not at work", c.role())
}

func (c *client) ready() bool { return c.visit != nil && c.visit.ready && !c.visit.leaving }

func (c *client) unanswered() int {
	if c.visit == nil {
		return 0
	}
	return c.visit.unanswered
}

func (c *client) call() { c.wanted = true }

func (c *client) dismiss() {
	c.wanted = false
	c.leave()
}

// moveOn has the client connect again, to the next node.
func (c *client) moveOn() {
	c.leave()
	c.node = (c.node + 1) % len(c.lane.nodes)
}

// leave ends the connection, in good order if it is ready.
func (c *client) leave() {
	switch v := c.visit; {
	case v == nil || v.leaving:
	case v.ready:
		v.leaving, v.served = true, c.lane.loop.Now()
		v.Leave()
	default:
		v.leaving = true
		c.giveUp(errSilent)
	}
}

// giveUp resets the connection.
func (c *client) giveUp(why error) {
	v := c.visit
	c.ended(v, why)
	c.lane.loop.After(0, v.abort) // the protocol's client may be in the middle of a packet
}

func (v *visit) abort() {
	for _, conn := range v.conns {
		conn.Abort()
	}
}

// tend connects, or gives up on a server that has kept the client waiting. Outside
// a disruption a server may take its time, as a new connection might never see what is late.
func (c *client) tend() {
	l, v := c.lane, c.visit
	switch now := l.loop.Now(); {
	case v == nil && c.wanted && now >= max(c.nextTry, l.nextDial):
		c.connect()
	case v == nil || now < v.served+l.silence:
	case v.leaving, l.disrupted && (!v.ready || v.unanswered > 0 || c.purpose == queueing.Receiving):
		c.giveUp(errSilent)
	}
}

func (c *client) connect() {
	l := c.lane
	t := protocols.Servers(l.target)[c.node]
	v := &visit{node: c.node, served: l.loop.Now()}
	dialer := func(format codec.Format) sim.Dialer {
		return func(h netem.Handler) netem.Port {
			l.nextDial = max(l.nextDial, l.loop.Now()) + t.Pacer.Interval()
			conn := l.network.Dial(t.Endpoint, format)
			conn.Impair(l.Link, l.rand.Uint64())
			conn.Handle(h)
			v.conns = append(v.conns, conn)
			return conn
		}
	}
	env := t.Env(l.loop, l.rand)
	env.Login.ClientID, env.Aside, env.Params = l.name+c.role()[:1], dialer, maps.Clone(t.Params)
	if t.Suite.Version != "" {
		env.Params["version"] = t.Suite.Version
	}
	c.visit = v
	v.Visitor = l.queue(env, dialer(t.Scheme.Format), queueing.Visit{
		Purpose: c.purpose,
		Ready:   func() { c.readied(v) },
		Ended:   func(why error) { c.ended(v, why) },
		Message: func(payload []byte) {
			v.served = l.loop.Now()
			l.receive(payload)
		},
	})
}

func (c *client) readied(v *visit) {
	if v == c.visit {
		v.ready, v.served, c.trouble, c.succeeded = true, c.lane.loop.Now(), nil, true
		c.lane.note(c.lane, "the %s is ready on node %d", c.role(), v.node+1)
	}
}

func (c *client) ended(v *visit, why error) {
	const retryAfter = 200 * time.Millisecond
	l := c.lane
	if v != c.visit {
		return
	}
	c.visit = nil
	if c.purpose == queueing.Receiving && !l.target.Suite.Reference.SoleReceiver {
		l.rival = l.rival || !v.leaving || errors.Is(why, errSilent)
	}
	if v.leaving {
		return
	}
	if v.ready {
		l.note(l, "the %s loses node %d: %v", c.role(), v.node+1, why)
	}
	c.trouble, c.nextTry = why, l.loop.Now()+retryAfter
	if _, never := errors.AsType[queueing.Unsupported](why); never {
		c.wanted = false
		if c.purpose != queueing.Removing {
			l.unsupported = fmt.Errorf("%s: %w", l.suite(), why)
		}
	}
	if l.disrupted {
		l.round.Struck = l.round.Struck || v.ready && v.node == l.round.node
		c.node = (c.node + 1) % len(l.nodes)
	}
}
