package amqp10

import (
	"slices"

	. "github.com/onsi/gomega"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp10"
)

// attachRefused returns a link whose source the broker is meant to turn down, once it has reacted.
func (ch *channel) attachRefused() *link {
	s, p := ch.s, ch.peer
	address := s.address(refusedAddress, "none")
	l := ch.tryAttach(wire.Receiver, at(address))
	if l.granted() && !ch.tryAtOnce(func() bool { return p.Has(is[*wire.Detach]) }) && !p.complained() {
		s.Skip("set fixtures.%s in a profile: the broker accepts %s", refusedAddress.Key, address)
	}
	return l
}

// detachedWithError returns a link that the broker has detached with an error. We go on as if that detach were still on its way.
func (s *session) detachedWithError() (*link, *wire.Detach) {
	ch := s.receiver(holdingBack(is[*wire.Detach])).channel
	l := ch.attachRefused()
	ch.try(func() bool { return ch.peer.Has(is[*wire.Detach]) })
	detach, ok := first[*wire.Detach](ch.peer)
	if !ok || detach.Error == nil {
		s.NA("the target does not detach a refused link with an error: %s", ch.peer.reaction())
	}
	return l, detach
}

const madeUpFilter = wire.Symbol("mqdrill-filter")

// filtering asks for a filter that no broker can know.
func (s *session) filtering(a *wire.Attach) {
	a.Source.(*wire.Source).Filter = entry(madeUpFilter, wire.Described{Descriptor: wire.Symbol("mqdrill:" + s.Name("")), Value: wire.String("x")})
}

// expectClosingAnswered closes a link, and holds that the target does too.
func (l *link) expectClosingAnswered() {
	const acceptable = "a detach with closed set"
	l.Detach(true, nil)
	// A client may take the whole session or connection down, which closes the link with it.
	l.expect(acceptable, func() bool { return l.detached() || l.s.ofClient() && (l.channel.ended() || l.peer.closed()) })
	l.s.Require(!l.detached() || l.RemoteDetach().Closed, acceptable, "a detach without it")
}

var _ = describe("2.6.1 Naming a link", func() {
	for _, where := range []string{"connection", "session"} {
		spec("link/stolen-by-another-"+where, "closes a link with stolen when another "+where+" attaches it, or refuses the second", cites("AMQP10-2.6.1-2"), func(s *session) {
			s.stock(1)
			earlier := s.receiver()
			p := earlier.peer
			if where == "connection" {
				p = s.login()
			}
			later := p.begin().tryAttach(wire.Receiver, named(earlier.Local().Name))
			refused := func() bool { return later.over() || later.answered() && !later.granted() }
			decided := func() bool { return earlier.detached() || refused() }
			if !earlier.tryFor(s.Quiet(), decided) {
				s.Step("a message on the first link would show that the broker has kept it")
				earlier.Grant(1)
				earlier.try(func() bool { return decided() || len(earlier.Received) > 0 })
				earlier.tryFor(s.Quiet(), decided)
			}
			if refused() {
				s.Note("it refuses the second attach: %s", p.reaction())
				return
			}
			s.Expect(earlier).To(beDetachedWith(wire.Stolen), "the first link closed")
		})
	}

	spec("link/same-name-both-ways", "tells apart two links of one name in opposite directions", cites("AMQP10-2.6.1-1"), func(s *session) {
		const acceptable = "both links at work"
		in := s.receiver()
		out := in.channel.expectLink(acceptable, wire.Sender, named(in.Local().Name))
		out.expectAccepted(acceptable, text("both"))
		in.expectTaken(acceptable).accept()
	})

	clientSpec("client/link/attach", "attaches each link once, under a name and on a handle of its own", cites("AMQP10-2.6.1-1 AMQP10-2.5-1 AMQP10-2.7.3-1 AMQP10-2.7.3-3"), func(s *session) {
		l := s.receiver()
		l.take().accept()
		s.Judging("AMQP10-2.7.3-3")
		s.Expect(l.channel.Links[0].Remote().Handle).To(BeEquivalentTo(0), "the lowest handle for the first link")
	})
})

var _ = describe("2.6.3 Establishing or resuming a link", func() {
	for _, role := range []wire.Role{wire.Sender, wire.Receiver} {
		spec("link/attach-"+role.String(), "answers the attach of a "+role.String()+" with the same name and the other role", cites("AMQP10-2.6.3-1"), func(s *session) {
			l := s.login().begin().tryAttach(role)
			s.Assume(l.answered() || !l.peer.Has(namesError), "a broker that takes fixtures."+queueAddress.Key, "%s", l.peer.reaction())
			s.Require(l.answered(), "an attach", "%s", l.peer.reaction())
		})
	}

	spec("link/refused", "refuses a link with an attach and then a detach with an error", cites("AMQP10-2.6.3-1 AMQP10-2.6.3-2 AMQP10-2.6.5-1"), func(s *session) {
		l := s.receiver().channel.attachRefused()
		s.Judging("AMQP10-2.6.3-1 AMQP10-2.6.5-1")
		s.Require(l.answered(), "an attach without a source, and a detach with an error", "%s", l.peer.reaction())
		s.Judging("AMQP10-2.6.3-2")
		s.Require(l.channel.tryAtOnce(l.detached), "a detach", "%s", l.peer.reaction())
		s.Judging("AMQP10-2.6.5-1")
		s.Expect(l).To(beDetachedWith(anyError))
	})

	spec("link/reports-its-filter", "does not report a filter that it cannot know", cites("AMQP10-2.6.3-4"), func(s *session) {
		l := s.receiver().channel.tryAttach(wire.Receiver, s.filtering)
		if !l.answered() {
			s.NA("the target does not answer such an attach: %s", l.peer.reaction())
		}
		honest := l.source().Filter.Get(madeUpFilter) == nil || l.channel.tryAtOnce(l.detached)
		s.Require(honest, "a source without the made-up filter, or a refusal", "it reports the filter as in place")
	})
})

var _ = describe("2.6.4 Detaching and reattaching a link", func() {
	spec("link/handle-reused", "lets a handle be used again after a detach", cites("AMQP10-2.6.4-1"), func(s *session) {
		const acceptable = "a new link on the same handle"
		s.stock(1)
		l := s.receiver()
		l.Detach(true, nil)
		l.get("answered our detach", l.detached)
		l.channel.expectLink(acceptable, wire.Receiver).expectTaken(acceptable).accept()
	})
})

var _ = describe("2.6.5 Link errors", func() {
	spec("link/errant-flow", "ends the session with errant-link on a flow for a link that it detached with an error", cites("AMQP10-2.6.5-2"), func(s *session) {
		l, _ := s.detachedWithError()
		l.Grant(1)
		// The link is no longer attached, so the rule of 2.7.4 for a flow's handle applies as well, and names another error.
		l.channel.expectEndWith(wire.ErrantLink, wire.UnattachedHandle)
	})

	clientSpec("client/link/after-an-error", "resumes a link that we detached with an error, if it brings it back", cites("AMQP10-2.6.5-3"), func(s *session) {
		l := s.receiver()
		ch := l.channel
		l.Detach(false, &wire.Error{Condition: wire.DetachForced, Description: "a drill"})
		isBack := func(other *peers.Link) bool {
			return other != l.Link && other.Local().Name == l.Local().Name && other.Local().Role == l.Local().Role
		}
		back := ch.tryFor(4*s.Quiet(), func() bool { return slices.ContainsFunc(ch.Links, isBack) })
		if !back || !l.detached() || l.RemoteDetach().Closed { // after a closing detach the name is free for a new link
			s.NA("the client does not bring the link back")
		}
		attach := ch.Links[slices.IndexFunc(ch.Links, isBack)].Remote()
		s.Require(attach.Unsettled != nil, "an attach whose unsettled field is not null", "it is null")
	})

	spec("link/errant-attach", "ends the session with errant-link when such a link is reattached and not resumed", cites("AMQP10-2.6.5-4").Against("suspends-on-error"), func(s *session) {
		l, detach := s.detachedWithError()
		if detach.Closed {
			s.NA("the target closes a link on an error, so its name is free again")
		}
		l.Detach(false, nil)
		l.channel.sendAttach(wire.Receiver, named(l.Local().Name))
		l.channel.expectEndWith(wire.ErrantLink)
	})
})

var _ = describe("2.6.6 Closing a link", func() {
	both("link/close-outgoing", "answers the closing of a link on which it sends", cites("AMQP10-2.6.6-1"), func(s *session) {
		s.receiver().expectClosingAnswered()
	})

	both("link/close-incoming", "answers the closing of a link on which it receives", cites("AMQP10-2.6.6-1").Does(subscribe), func(s *session) {
		s.sender().expectClosingAnswered()
	})
})
