package amqp10

import (
	"bytes"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

func sendMode(m wire.SenderSettleMode) func(*wire.Attach) {
	return func(a *wire.Attach) { a.SndSettleMode = wire.Some(m) }
}

func secondMode(a *wire.Attach) { a.RcvSettleMode = wire.Second }

// inSecondMode returns a link that is asked to be in mode second, or makes the spec na.
func (s *Session) inSecondMode(role wire.Role) *Link {
	if s.OfClient() {
		return s.Connect(attaching(secondMode)).Session().link(role, nil)
	}
	l := s.Receiver().Try(role, secondMode)
	if !l.Granted() {
		s.NA("the target refuses a link in mode second")
	}
	return l
}

// half sends the first frame of a message, and returns the rest of its payload.
func (l *Link) half(payload []byte, changes ...func(*wire.Transfer)) (*Delivery, []byte) {
	d, t := l.Start()
	t.More, t.Payload = true, payload[:len(payload)/2]
	for _, change := range changes {
		change(t)
	}
	l.Transfer(t)
	return d, payload[len(payload)/2:]
}

// Ready returns a link on which the target has accepted a message, and puts what follows on trial.
func (s *Session) Ready(acceptable string, options ...option) *Link {
	l := s.Sender(options...)
	if s.OfClient() {
		// A client may leave after one message, so that one must be the one on trial.
		l.Until(func() bool { return l.limit != l.count })
	} else {
		l.Put(text("control"))
	}
	s.Trial(acceptable)
	return l
}

// Got holds that a broker's queue has the message of [Session.Ready] and these. What a client got, the wire cannot show.
func (s *Session) Got(acceptable string, bodies ...string) {
	if !s.OfClient() {
		s.Holds(acceptable, append(bodies, "control")...)
	}
}

var _ = Describe("2.6.12 Transferring a message", func() {
	Both("transfer/fields", "gives each delivery an id, a tag and a format of its own", cites("2.6.12-1 2.6.12-2 2.6-1 2.7.5-1 2.7.5-2 2.7.5-3"), func(s *Session) {
		s.Stock(3)
		l := s.Receiver()
		l.Credit(3)
		for _, d := range []*Delivery{l.Next(), l.Within(s.Quiet()), l.Within(s.Quiet() / 4)} {
			if d != nil {
				d.Accept()
			}
		}
	})
})

var _ = Describe("2.6.14 Transferring large messages", func() {
	Both("large/reassembled", "puts together a message whose later frames carry only a handle", cites("2.6.14-3").Does(subscribe), func(s *Session) {
		l, body := s.Ready("the message accepted whole"), long(1000)
		d, t := l.Start()
		l.Finish(t, text(body), 150)
		d.Accepted()
		s.Got("the whole message", body)
	})

	Spec("large/empty-frames", "puts together a message whose first and last frames have no payload", cites("2.6.14-3"), func(s *Session) {
		l := s.Ready("the message accepted whole")
		d, t := l.Start()
		t.More = true
		l.Transfer(t)
		l.Transfer(&wire.Transfer{DeliveryID: t.DeliveryID, DeliveryTag: t.DeliveryTag, MessageFormat: t.MessageFormat, More: true, Payload: text("middle")})
		l.Transfer(&wire.Transfer{})
		d.Accepted()
		s.Got("the whole message", "middle")
	})

	Spec("large/interleaved-links", "keeps apart the frames of messages on two links", cites("2.6.14-3"), func(s *Session) {
		one := s.Ready("both messages accepted whole")
		two := one.Sender()
		first, rest := one.half(text("first of two"))
		second, more := two.half(text("second of two"))
		one.Transfer(&wire.Transfer{Payload: rest})
		two.Transfer(&wire.Transfer{Payload: more})
		first.Accepted()
		second.Accepted()
		s.Got("both messages, whole", "first of two", "second of two")
	})

	Spec("large/sent", "sends large messages one after the other, whole", cites("2.6.14-1 2.6.14-3"), func(s *Session) {
		bodies := []string{long(150_000), long(140_000)}
		s.Put(text(bodies[0]), text(bodies[1]))
		l := s.Receiver()
		l.Credit(2)
		s.On("2.6.14-3")
		for range bodies {
			d := l.Next()
			d.Accept()
			s.Require(slices.Contains(bodies, d.Body()), "each message as it was sent", "%s", d.Message())
		}
	})

	for _, abort := range []struct {
		slug, title, cited string
		last               func(rest []byte) *wire.Transfer
	}{
		{"aborted", "discards a message that is aborted half way", "2.6.14-2", func([]byte) *wire.Transfer { return &wire.Transfer{Aborted: true} }},
		{"aborted-with-payload", "ignores the payload of the transfer that aborts", "2.7.5-16 2.6.14-2",
			func(rest []byte) *wire.Transfer { return &wire.Transfer{Aborted: true, Payload: rest} }},
		{"aborted-with-more", "lets aborted outweigh more", "2.7.5-17", func([]byte) *wire.Transfer { return &wire.Transfer{Aborted: true, More: true} }},
	} {
		Both("large/"+abort.slug, abort.title, cites(abort.cited).Does(subscribe), func(s *Session) {
			l := s.Ready("the aborted message discarded, and the next one accepted")
			aborted, rest := l.half(text("never finished"))
			l.Transfer(abort.last(rest))
			if s.OfClient() && !l.Wait(s.Quiet(), func() bool { return l.limit != l.count }) && !l.complained() {
				s.Idle("gave credit for a second message")
			}
			l.Put(text("next"))
			s.Require(wire.KindOf(aborted.State) != wire.DescAccepted, "the aborted message discarded", "it was accepted")
			s.Got("only the messages that were not aborted", "next")
		})
	}
})

var _ = Describe("2.7.5 Transfer", func() {
	mustTell := func(s *Session, d *Delivery) {
		s.Require(d.link.Soon(func() bool { return d.Settled || d.State != nil }) || d.Outcome() != nil || d.Settled,
			"a disposition, as the delivery is unsettled", "%s", d.link.trouble())
	}
	Spec("settled/left-out", "takes a transfer without the settled flag as unsettled", cites("2.7.5-4"), func(s *Session) {
		mustTell(s, s.Ready("a disposition").Deliver(text("open"), func(t *wire.Transfer) { t.Settled.Set = false }))
	})

	Spec("settled/left-out-later", "takes a delivery as settled only if one of its frames was", cites("2.7.5-5"), func(s *Session) {
		l := s.Ready("both messages taken")
		_, rest := l.half(text("settled"), func(t *wire.Transfer) { t.Settled = wire.Some(true) })
		l.Transfer(&wire.Transfer{Payload: rest})
		d, rest := l.half(text("unsettled"))
		l.Transfer(&wire.Transfer{Payload: rest})
		mustTell(s, d)
		s.Got("both messages", "settled", "unsettled")
	})

	for _, mode := range []struct {
		wire.SenderSettleMode
		cited string
	}{{wire.Settled, "2.7.5-6"}, {wire.Unsettled, "2.7.5-7"}} {
		Spec("settled/mode-"+mode.String(), "sends "+mode.String()+" on a link that it has agreed to be so", cites(mode.cited), func(s *Session) {
			s.Stock(1)
			l := s.Receiver(attaching(sendMode(mode.SenderSettleMode)))
			if l.Take().Accept(); l.Remote.SndSettleMode != l.Local.SndSettleMode {
				s.NA("the target answers with the mode %s", l.Remote.SndSettleMode.Or(wire.Mixed))
			}
		})
	}

	ClientSpec("client/settled/its-mode", "sends as the mode that it has chosen says", cites("2.7.5-11").Also(ids("2.7.5-6 2.7.5-7")...), func(s *Session) {
		s.Receiver().Take().Accept()
		s.Saw("2.7.5-11")
	})

	Both("settled/first", "settles a delivery by itself in mode first", cites("2.7.5-9").Does(subscribe), func(s *Session) {
		l := s.Sender()
		if l.Remote.RcvSettleMode != wire.First || l.Local.SndSettleMode == wire.Some(wire.Settled) {
			s.NA("the link is not one on which the target settles first")
		}
		d := l.Deliver(text("first"))
		if d.Outcome() == nil && !d.Settled {
			s.stuck(l.Peer, "gave an outcome")
		}
		s.Require(l.Until(func() bool { return d.Settled }), "a disposition that settles", "%s", l.trouble())
	})

	Both("settled/second", "leaves a delivery unsettled until we settle it, in mode second", cites("2.7.5-10").Does(subscribe).Against("settles-second"), func(s *Session) {
		l := s.inSecondMode(wire.Sender)
		if l.Remote.RcvSettleMode != wire.Second {
			s.NA("the target settles first")
		}
		d := l.Deliver(text("second"))
		d.Accepted()
		l.Wait(s.Quiet()/2, func() bool { return d.Settled })
		d.Tell(d.State, true)
	})

	Both("settled/by-the-sender", "keeps to its outcome when it settles after our disposition", cites("2.7.5-12 3.4.1-1"), func(s *Session) {
		s.Stock(1)
		l := s.inSecondMode(wire.Receiver)
		d := l.Hold()
		d.Tell(&wire.Accepted{}, false)
		l.Wait(2*s.Quiet(), func() bool { return d.Settled }) // a sender settles when it sees fit
		d.Accept()
		s.Saw("2.7.5-12")
	})
})

var _ = Describe("2.7.6 Disposition", func() {
	Both("disposition/role", "reports on our message in the role of receiver", cites("2.7.6-1").Does(subscribe), func(s *Session) {
		s.Sender().Put(text("role"))
	})

	Spec("disposition/range", "applies one disposition to the deliveries of two links", cites("2.7.6-3"), func(s *Session) {
		s.Stock(3)
		one := s.Receiver()
		two := one.Receiver()
		held := []*Delivery{one.Hold(), two.Hold(), one.Hold()}
		one.Say(&wire.Disposition{Role: wire.Receiver, First: held[0].ID, Last: wire.Some(held[2].ID), Settled: true, State: &wire.Accepted{}})
		one.Goodbye()
		s.Holds("no message, as all three were accepted")
	})

	Spec("disposition/after-detach", "applies a disposition to a delivery whose link is detached and not closed", cites("2.7.6-2"), func(s *Session) {
		s.Stock(1)
		l := s.Receiver()
		d := l.Hold()
		if l.Suspend(); d.Settled {
			s.NA("the target settles a link's deliveries when it is detached")
		}
		if l.Detaching.Error != nil || wire.NodeOf(l.Remote.Source).ExpiryPolicy == wire.ExpireOnLinkDetach {
			s.NA("the target's source ends with the detach, and its deliveries with it")
		}
		d.Accept()
		l.Goodbye()
		s.Holds("no message, as it was accepted")
	})
})

// find returns the state under which an attach lists a tag as unsettled.
func find(a *wire.Attach, tag []byte) (state wire.State, ok bool) {
	i := slices.IndexFunc(a.Unsettled, func(u wire.UnsettledDelivery) bool { return bytes.Equal(u.Tag, tag) })
	if i < 0 {
		return nil, false
	}
	return a.Unsettled[i].State, true
}
