package mqttsn

import (
	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
)

// socket is an address of a history's: that of one client, of one that has moved away, or of the forwarder.
type socket struct {
	p    *player
	conn *netem.Conn
}

func (p *player) newSocket(label string) *socket {
	s := &socket{p: p}
	s.conn = p.Dial(label, s)
	return s
}

// Receive implements [netem.Handler].
func (s *socket) Receive(datagram []byte) {
	m, err := sn.Parse(datagram)
	for _, c := range s.p.clients {
		if c.Conn == s.conn && (err != nil || m.NodeID == c.envelope.NodeID) {
			c.Receive(datagram)
		}
	}
}

// Closed implements [netem.Handler].
func (s *socket) Closed(why error) {
	for _, c := range s.p.clients {
		if c.Conn == s.conn {
			c.Closed(why)
		}
	}
}

// place gives the client an address for a step, if it has none or moves. One that is behind the forwarder stays there.
func (c *client) place(step history.Step) {
	p := c.p
	c.hasMoved = c.Conn != nil && step.Has("moved") && !c.envelope.Forwarded
	switch {
	case c.hasMoved:
		holds := c.holds
		c.fallSilent()
		p.Sleep(p.Quiet()) // for all that it has sent from here to arrive
		c.holds, c.Conn = holds, p.newSocket(c.name).conn
	case c.Conn != nil:
		return
	case step.Has("forwarded"):
		if p.forwarder == nil {
			p.forwarder = p.newSocket("forwarder")
		}
		c.Conn, c.envelope = p.forwarder.conn, sn.Envelope{Forwarded: true, NodeID: c.name}
	default:
		c.Conn = p.newSocket(c.name).conn
	}
	c.known.Place(c.Flow(), c.envelope)
}

// aimAs arms the faults that a step names. Each strikes the next datagram of its type, whenever that comes.
func (c *client) aimAs(step history.Step) {
	if step.Has("repeats") {
		c.Aim(netem.Duplicate(netem.From(codec.Client, step.Text("repeats"))).Optional())
	}
	if step.Has("loses") {
		c.Aim(netem.Drop(netem.From(codec.Client, step.Text("loses"))).Optional())
	}
	if step.Has("misses") {
		c.Aim(netem.Drop(netem.From(codec.Server, step.Text("misses"))).Optional())
	}
}

// search asks for the gateway, which has been seen to answer or is claimed to. The checker judges the GwId.
func (c *client) search(inGroup bool) {
	p, feature := c.p, discovery
	var answer sn.Message
	if inGroup {
		if p.searcher == nil {
			p.searcher = p.joinGroup()
		}
		feature = multicast
		p.searcher.drain()
		searching := sim.Retransmit(p, sim.Every(c.retry, sim.Endless), func(int) { p.searcher.broadcast(searchgw) }, nil)
		answer, _ = p.searcher.Within(p.patienceFor(feature), is(sn.GWINFO))
		searching.Stop()
	} else {
		answer, _ = c.requestWithin(p.patienceFor(feature), searchgw)
	}
	switch {
	case answer.Type == sn.GWINFO:
		if inGroup && !p.Wait(p.Quiet(), p.checker.InformedGroup) {
			p.Breach(nil, reports.Failure{Requirement: "MQTTSN-5.4.3-2", Acceptable: "GWINFO sent to the group", Seen: "it went to the searcher's own address"})
		}
	case answer.Type == sn.DISCONNECT: // the late answer to something else
	case p.Values.On(feature):
		p.Breach(nil, reports.Failure{Requirement: "MQTTSN-6.1-1", Acceptable: "GWINFO in answer to SEARCHGW", Seen: "none came"})
	default:
		p.NA("no GWINFO came, and the profile does not claim %s", feature.Key)
	}
	p.endIfUnsure()
}
