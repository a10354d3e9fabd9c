package amqp10

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/specs"
)

// tryDynamic reports whether the broker makes a node for a link that asks for one.
func (s *session) tryDynamic(role wire.Role) bool {
	l := s.login().begin().tryAttach(role, dynamic)
	return l.granted() && wire.NodeOf(l.Remote().Local()).Dynamic
}

func dynamic(a *wire.Attach) { *theirNode(a) = wire.Node{Dynamic: true} }
func copying(a *wire.Attach) { a.Source.(*wire.Source).DistributionMode = wire.Copy }

// tryCopying reports whether a broker has a link that says it copies, and does. It needs an empty queue.
func (s *session) tryCopying() bool {
	gets := func(l *link) bool {
		defer l.peer.disconnect()
		l.Grant(1)
		d := l.tryMessage(s.Quiet())
		if d != nil {
			d.accept()
		}
		return d != nil
	}
	l := s.login().begin().tryAttach(wire.Receiver, copying)
	if !l.granted() || l.source().DistributionMode != wire.Copy {
		return false
	}
	s.stock(1)
	return gets(l) && gets(s.receiver())
}

var _ = describe("3.5 Sources and targets", func() {
	spec("source/copy", "sends each message once on a link that copies, and leaves it at the node", cites("AMQP10-3.5.2-2 AMQP10-2.6.3-4").Also("AMQP10-3.5.3-4"), func(s *session) {
		s.stock(2)
		l := s.receiver().channel.tryAttach(wire.Receiver, copying)
		if !l.granted() {
			s.NA("the target refuses a link that copies")
		}
		l.Grant(5)
		s.Judging("AMQP10-3.5.2-2")
		l.expectMessage("both messages").accept()
		l.expectMessage("both messages").accept()
		extra := l.tryMessage(s.Quiet() / 2)
		l.peer.disconnect()

		s.Step("a copied message has never left the queue, so it cannot be late")
		left := s.drain(0)
		says := l.source().DistributionMode == wire.Copy
		if len(left) == 0 && !says {
			s.NA("the source moves messages, and does not claim otherwise")
		}
		s.Check("AMQP10-3.5.3-4", says, "distribution-mode copy in its source", "it copies without saying so")
		s.Judging("AMQP10-2.6.3-4")
		s.Expect(left).To(specs.HavePayloads("1", "2").InAnyOrder(), "both messages still at the node, as its source says copy")
		s.Judging("AMQP10-3.5.2-2")
		s.Require(extra == nil, "each message once", "a third came")
	})

	clientSpec("client/source/filter", "writes its filter set as a map from symbols to described values", cites("AMQP10-3.5.8-1").Does(subscribe).Against("names-a-filter"), func(s *session) {
		s.sender()
		s.witness("AMQP10-3.5.8-1")
	})

	// One rule is for the peer that asks for a dynamic terminus, in this role, and one for the peer that makes it.
	for _, terminus := range []struct {
		role              wire.Role
		name, asks, makes string
	}{{wire.Receiver, "source", "AMQP10-3.5.3-1", "AMQP10-3.5.3-2"}, {wire.Sender, "target", "AMQP10-3.5.4-1", "AMQP10-3.5.4-2"}} {
		spec(terminus.name+"/dynamic", "names the node that it makes for a dynamic "+terminus.name, cites(terminus.makes), func(s *session) {
			s.Uses(dynamicNodes)
			s.receiver().peer.disconnect()
			if !s.tryDynamic(terminus.role) {
				s.Lacks(dynamicNodes, "it reports no dynamic %s", terminus.name)
			}
		})

		clientSpec("client/"+terminus.name+"/dynamic", "asks for a dynamic "+terminus.name+" without an address", cites(terminus.asks).Does(dynamicNode), func(s *session) {
			p := s.login()
			p.clientLink("asked for a dynamic node", func(ours *wire.Attach) bool { return wire.NodeOf(ours.Local()).Dynamic })
			p.tryFor(s.Quiet()/2, func() bool { return s.Witnessed(terminus.asks) })
			s.witness(terminus.asks)
		})
	}
})
