package amqp10

import wire "github.com/mqdrill/mqdrill/codec/amqp10"

// tryDynamic returns a link to a node that the broker has made for it, or nil.
func (s *Session) tryDynamic(role wire.Role) *Link {
	l := s.Connect().Session().Try(role, func(a *wire.Attach) { *theirNode(a) = wire.Node{Dynamic: true} })
	if !l.Granted() || !wire.NodeOf(l.Remote.Local()).Dynamic {
		return nil
	}
	return l
}

func copying(a *wire.Attach) { a.Source.(*wire.Source).DistributionMode = wire.Copy }

var _ = Describe("3.5 Sources and targets", func() {
	Spec("source/copy", "sends each message once on a link that copies, and leaves it at the node", cites("3.5.2-2 2.6.3-4").Also(id("3.5.3-4")), func(s *Session) {
		s.Stock(2)
		ch := s.Receiver().Channel
		l := ch.Try(wire.Receiver, copying)
		if !l.Granted() {
			s.NA("the target refuses a link that copies")
		}
		source, _ := l.Remote.Source.(*wire.Source)
		l.Credit(5)
		l.Next().Accept()
		l.Next().Accept()
		extra := l.Within(s.Quiet() / 2)
		l.Goodbye()
		left := s.Remaining(0)
		copies, says := len(left) == 2, source != nil && source.DistributionMode == wire.Copy
		if !copies && !says {
			s.NA("the source moves messages, and does not claim otherwise")
		}
		s.Check(id("3.5.3-4"), says, "distribution-mode copy in its source", "it copies without saying so")
		s.On("2.6.3-4")
		s.Require(copies, "both messages still at the node, as its source says copy", "the queue held %s", listed(left))
		s.On("3.5.2-2")
		s.Require(extra == nil, "each message once", "a third came")
	})

	for _, end := range terminusEnds {
		Spec(end.slug+"/dynamic", "names the node that it makes for a dynamic "+end.slug, cites(end.makes), func(s *Session) {
			s.Uses(dynamicNodes)
			s.Receiver().Goodbye()
			if s.tryDynamic(end.role) == nil {
				s.Lacks(dynamicNodes, "it reports no dynamic %s", end.slug)
			}
		})
	}

	ClientSpec("client/source/filter", "writes its filter set as a map from symbols to described values", cites("3.5.8-1").Does(subscribe).Against("names-a-filter"), func(s *Session) {
		s.Sender()
		s.Saw("3.5.8-1")
	})

	for _, end := range terminusEnds {
		ClientSpec("client/"+end.slug+"/dynamic", "asks for a dynamic "+end.slug+" without an address", cites(end.asks).Does(dynamicNode), func(s *Session) {
			p := s.Connect()
			p.clientLink(func(l *Link) bool { return wire.NodeOf(l.Local.Local()).Dynamic }, "asked for a dynamic node")
			p.Wait(s.Quiet()/2, func() bool { return s.Witnessed(id(end.asks)) })
			s.Saw(end.asks)
		})
	}
})

// terminusEnds are the rules for the peer that asks for a dynamic terminus, in this role, and for the one that makes it.
var terminusEnds = []struct {
	role              wire.Role
	slug, asks, makes string
}{{wire.Receiver, "source", "3.5.3-1", "3.5.3-2"}, {wire.Sender, "target", "3.5.4-1", "3.5.4-2"}}
