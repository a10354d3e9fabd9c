package amqp10

import (
	"fmt"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

func named(name string) func(*wire.Attach) { return func(a *wire.Attach) { a.Name = name } }

// refused returns a link whose source the broker is meant to turn down, once it has reacted.
func (ch *Channel) refused() *Link {
	s := ch.s
	l := ch.Try(wire.Receiver, func(a *wire.Attach) { at(a, s.fill(refusedAddress, "none")) })
	if l.Granted() && !l.Soon(func() bool { return l.Detaching != nil }) && !l.complained() {
		s.Skip("set fixtures.%s in a profile: the broker accepts %s", refusedAddress.Key, theirNode(l.Local).Address)
	}
	return l
}

// errant returns a link that the broker has detached with an error, which we have not answered.
func (s *Session) errant() *Link {
	ch := s.Receiver().Channel
	ch.Passive = true
	l := ch.refused()
	if !l.Soon(func() bool { return l.Detaching != nil }) || l.Detaching.Error == nil {
		s.NA("the target does not detach a refused link with an error: %s", l.trouble())
	}
	return l
}

var _ = Describe("2.6.1 Naming a link", func() {
	for _, where := range []string{"connection", "session"} {
		Spec("link/stolen-by-another-"+where, "closes a link with stolen when another "+where+" attaches it, or refuses the second", cites("2.6.1-2"), func(s *Session) {
			first := s.Receiver()
			p := first.Peer
			if where == "connection" {
				p = s.Connect()
			}
			second := p.Session().Try(wire.Receiver, named(first.Local.Name))
			refused := func() bool { return !second.Granted() || second.Ending != nil || second.over() }
			if first.Soon(func() bool { return first.Detaching != nil || refused() }); refused() {
				s.Note("it refuses the second attach: %s", second.trouble())
				return
			}
			s.Require(first.Detaching != nil && first.Detaching.Error.Is(wire.Stolen), "the first link detached with stolen", "%s", first.trouble())
		})
	}

	Spec("link/same-name-both-ways", "tells apart two links of one name in opposite directions", cites("2.6.1-1"), func(s *Session) {
		in := s.Receiver()
		s.Trial("both links at work")
		in.Channel.Sender(named(in.Local.Name)).Put(text("both"))
		in.Take().Accept()
	})

	ClientSpec("client/link/attach", "attaches each link once, under a name and on a handle of its own", cites("2.6.1-1 2.5-1 2.7.3-1 2.7.3-3"), func(s *Session) {
		l := s.Receiver()
		l.Take().Accept()
		s.On("2.7.3-3")
		s.Require(l.links[0].Remote.Handle == 0, "handle 0 for the first link", "handle %d", l.links[0].Remote.Handle)
	})
})

var _ = Describe("2.6.3 Establishing or resuming a link", func() {
	for _, role := range []wire.Role{wire.Sender, wire.Receiver} {
		Spec(fmt.Sprint("link/attach-", role), fmt.Sprint("answers the attach of a ", role, " with the same name and the other role"), cites("2.6.3-1"), func(s *Session) {
			l := s.Connect().Session().Try(role)
			if l.Remote == nil && l.complained() {
				s.stuck(l.Peer, "attached a link to fixtures."+queueAddress.Key)
			}
			s.Require(l.Remote != nil, "an attach", "%s", l.trouble())
		})
	}

	Spec("link/refused", "refuses a link with an attach and then a detach with an error", cites("2.6.3-1 2.6.3-2 2.6.5-1"), func(s *Session) {
		l := s.Receiver().refused()
		s.On("2.6.3-1 2.6.5-1")
		s.Require(l.Remote != nil, "an attach without a source, and a detach with an error", "%s", l.trouble())
		s.On("2.6.3-2")
		s.Require(l.Soon(func() bool { return l.Detaching != nil }), "a detach", "%s", l.trouble())
		s.On("2.6.5-1")
		s.Require(l.Detaching.Error != nil, "an error in the detach", "none")
	})

	Spec("link/reports-its-filter", "does not report a filter that it cannot know", cites("2.6.3-4"), func(s *Session) {
		const key = wire.Symbol("mqdrill-filter")
		l := s.Receiver().Try(wire.Receiver, func(a *wire.Attach) {
			a.Source.(*wire.Source).Filter = wire.Map{{Key: key, Value: wire.Described{Descriptor: wire.Symbol("mqdrill:" + s.Name("")), Value: wire.String("x")}}}
		})
		if l.Remote == nil {
			s.NA("the target does not answer such an attach: %s", l.trouble())
		}
		source, _ := l.Remote.Source.(*wire.Source)
		s.Require(source == nil || source.Filter.Get(key) == nil || l.Soon(func() bool { return l.Detaching != nil }),
			"a source without the made-up filter, or a refusal", "it reports the filter as in place")
	})
})

var _ = Describe("2.6.4 Detaching and reattaching a link", func() {
	Spec("link/handle-reused", "lets a handle be used again after a detach", cites("2.6.4-1"), func(s *Session) {
		s.Stock(1)
		first := s.Receiver()
		first.Detach(true)
		if !first.Channel.Until(func() bool { return first.Detaching != nil }) {
			s.stuck(first.Peer, "answered our detach")
		}
		s.Trial("a new link on the same handle")
		first.Channel.Receiver().Take().Accept()
	})
})

var _ = Describe("2.6.5 Link errors", func() {
	Spec("link/errant-flow", "ends the session with errant-link on a flow for a link that it detached with an error", cites("2.6.5-2"), func(s *Session) {
		l := s.errant()
		l.Credit(1)
		// The link is no longer attached, so the rule of 2.7.4 for a flow's handle applies as well, and names another error.
		l.MustEnd(wire.ErrantLink, wire.UnattachedHandle)
	})

	ClientSpec("client/link/after-an-error", "resumes a link that we detached with an error, if it brings it back", cites("2.6.5-3"), func(s *Session) {
		l := s.Receiver()
		l.detachSent = true
		l.Say(&wire.Detach{Handle: l.Local.Handle, Error: &wire.Error{Condition: wire.DetachForced, Description: "a drill"}})
		back := func() int {
			return slices.IndexFunc(l.links, func(other *Link) bool {
				return other != l && other.Local.Name == l.Local.Name && other.Local.Role == l.Local.Role
			})
		}
		// After a closing detach the name is free for a new link.
		if !l.Channel.Wait(4*s.Quiet(), func() bool { return back() >= 0 }) || l.Detaching == nil || l.Detaching.Closed {
			s.NA("the client does not bring the link back")
		}
		s.Require(l.links[back()].Remote.Unsettled != nil, "an attach whose unsettled field is not null", "it is null")
	})

	Spec("link/errant-attach", "ends the session with errant-link when such a link is reattached and not resumed", cites("2.6.5-4").Against("suspends-on-error"), func(s *Session) {
		l := s.errant()
		if l.Detaching.Closed {
			s.NA("the target closes a link on an error, so its name is free again")
		}
		// As if it had crossed the broker's detach.
		l.Detach(false)
		l.Attach(l.attachFor(wire.Receiver), named(l.Local.Name))
		l.MustEnd(wire.ErrantLink)
	})
})

var _ = Describe("2.6.6 Closing a link", func() {
	closes := func(s *Session, l *Link) {
		l.Detach(true)
		// A client may take the whole session or connection down, which closes the link with it.
		gone := func() bool { return s.OfClient() && (l.Ending != nil || l.Closing != nil) }
		l.Channel.Until(func() bool { return l.Detaching != nil || gone() })
		s.Require(l.Detaching != nil || gone(), "a detach with closed set", "%s", l.trouble())
		s.Require(l.Detaching == nil || l.Detaching.Closed, "a detach with closed set", "a detach without it")
	}
	Both("link/close-outgoing", "answers the closing of a link on which it sends", cites("2.6.6-1"), func(s *Session) { closes(s, s.Receiver()) })
	Both("link/close-incoming", "answers the closing of a link on which it receives", cites("2.6.6-1").Does(subscribe), func(s *Session) { closes(s, s.Sender()) })
})

var _ = Describe("2.7.3 Attach", func() {
	Both("link/handle-in-use", "closes with handle-in-use on a second attach with the same handle", cites("2.7.3-2").Enforces(id("2.7.3-1")), func(s *Session) {
		l := s.Receiver()
		l.Attach(l.attachFor(wire.Sender), func(a *wire.Attach) { a.Handle = l.Local.Handle })
		l.MustClose(wire.HandleInUse)
	})

	Spec("link/lowest-handle", "answers on its lowest available handle", cites("2.7.3-3"), func(s *Session) {
		l := s.Receiver(numbering(0, 5))
		s.Require(l.Remote.Handle == 0, "handle 0", "handle %d", l.Remote.Handle)
	})

	Both("link/message-too-large", "detaches with message-size-exceeded on a message over its max-message-size", cites("2.7.3-12").Also(id("2.6.5-1")).Does(subscribe), func(s *Session) {
		l := s.Sender()
		limit := l.Remote.MaxMessageSize
		if limit == 0 || limit > 16<<20 {
			s.NA("the target's max-message-size is %d, and specs send at most 16 MiB", limit)
		}
		l.Put(text("small"))
		d := l.Deliver((&wire.Message{Data: [][]byte{make([]byte, limit)}}).Bytes())
		l.Until(func() bool { return d.State != nil })
		s.Require(wire.KindOf(d.State) != wire.DescAccepted, "detach with "+string(wire.MessageSizeExceeded), "%s", showState(d.State))
		enforced := l.Ending != nil && l.Ending.Error.Is(wire.MessageSizeExceeded) || l.Closing != nil && l.Closing.Error.Is(wire.MessageSizeExceeded)
		if l.Detaching == nil && enforced { // the limit is enforced, and only the frame that says so is wrong
			s.Check(id("2.6.5-1"), false, "the link error in a detach", "%s", l.trouble())
			return
		}
		l.MustDetach(wire.MessageSizeExceeded)
	})
})
