package mqttsn

import (
	"cmp"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

// firstTopicID is far from where a client would start counting.
const firstTopicID = 0x2301

// Gateway is the reference gateway as a spec of one client needs it. Every message is that client's, whatever its
// address. It takes any topic id, keeps its own ids across sessions, routes nothing, and never finds the client lost.
type Gateway struct {
	node   *node
	topics topics
}

// NewGateway returns a gateway that writes its messages to send.
func NewGateway(env *sim.Env, send func(sn.Message)) *Gateway {
	g := newGateway(env).(*gateway)
	single := &Gateway{node: &node{address: &address{g: g}}}
	g.send = func(_ *node, m sn.Message) { send(m) }
	g.assign = func(_ *session, name string) uint16 { return single.TopicID(name) }
	g.nameOf = func(_ *session, m sn.Message) string { return cmp.Or(single.TopicName(m.TopicID), "unknown") }
	g.publish = func(sim.Member, sim.Message) error { return nil }
	g.subscribe = func(*session, string, uint8) error { return nil }
	g.timeout = func(*session) time.Duration { return 0 }
	return single
}

// Receive takes a message from the client.
func (g *Gateway) Receive(m sn.Message) {
	if m.Type == sn.PINGREQ {
		m.ClientID = ""
	}
	g.node.handle(m)
}

// Connected reports whether the client is active.
func (g *Gateway) Connected() bool { return g.node.session != nil && g.node.session.state == active }

// Disconnect forgets the client, and tells it so with DISCONNECT (6.12).
func (g *Gateway) Disconnect() {
	if s := g.node.session; s != nil {
		s.Kick()
	}
}

// TopicID returns the id of a name, which it assigns on first use. It is 0 if the table is full.
func (g *Gateway) TopicID(name string) uint16 {
	if id := firstTopicID + uint16(len(g.topics.names)); g.topics.ids[name] == 0 && !sn.ReservedID(id) {
		g.topics.set(id, name)
	}
	return g.topics.ids[name]
}

// TopicName returns the name to which an id was assigned, or "".
func (g *Gateway) TopicName(id uint16) string { return g.topics.names[id] }
