package amqp10

import (
	"bytes"
	"fmt"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// lasting asks for a terminus that outlives its connection by a minute, and for settlement that leaves deliveries in doubt.
func lasting(a *wire.Attach) {
	node := theirNode(a)
	node.ExpiryPolicy, node.Timeout, a.SndSettleMode = wire.ExpireOnConnectionClose, 60, wire.Some(wire.Unsettled)
	if a.Role == wire.Sender {
		a.RcvSettleMode = wire.Second
	}
}

func unsettled(d *Delivery, state wire.State) wire.UnsettledDelivery {
	return wire.UnsettledDelivery{Tag: d.Tag, State: state}
}

// resume attaches a link again on a new connection, with our unsettled deliveries, after its own has gone.
func (l *Link) resume(incomplete bool, ours []wire.UnsettledDelivery, options ...option) *Link {
	l.Goodbye()
	return l.s.Connect(options...).Session().Try(l.Local.Role, lasting, named(l.Local.Name), func(a *wire.Attach) {
		a.Unsettled, a.IncompleteUnsettled = append([]wire.UnsettledDelivery{}, ours...), incomplete
	})
}

// tryResuming reports whether a broker remembers an unsettled delivery, and returns the resumed link.
func (s *Session) tryResuming() (*Link, bool) {
	s.Put(text("trial"))
	first := s.Connect().Session().Try(wire.Receiver, lasting)
	if !first.Granted() || wire.NodeOf(first.Remote.Source).Timeout == 0 {
		return first, false
	}
	d := first.Take()
	l := first.resume(false, []wire.UnsettledDelivery{unsettled(d, nil)})
	return l, !d.Settled && l.Granted() && l.Remote.Unsettled != nil
}

// Resumable returns a link with a lasting terminus, or makes the spec na.
func (s *Session) Resumable(role wire.Role) *Link {
	s.Uses(resumption)
	s.Receiver().Goodbye()
	l := s.Connect().Session().Try(role, lasting)
	if !l.Granted() && role == wire.Sender {
		s.NA("the target refuses a lasting link in mode second")
	}
	if !l.Granted() || wire.NodeOf(l.Remote.Local()).Timeout == 0 {
		s.Lacks(resumption, "it keeps no terminus beyond its connection")
	}
	return l
}

// Resume is resume for a spec: it is na unless the broker answers with an unsettled map.
func (l *Link) Resume(ours ...wire.UnsettledDelivery) *Link { return l.resume(false, ours).resumed() }

func (l *Link) resumed() *Link {
	if !l.Granted() || l.Remote.Unsettled == nil {
		l.s.Lacks(resumption, "it answers a resuming attach without an unsettled map")
	}
	return l
}

// inDoubt returns a link on which the broker has accepted a message of ours and waits for us to settle it.
func (s *Session) inDoubt(messages int) (*Link, *Delivery) {
	l := s.Resumable(wire.Sender)
	for i := range messages {
		l.Put(text(fmt.Sprint("doubt", i)))
	}
	if l.Deliveries[0].Settled {
		s.NA("the target settles first, so it holds no delivery in doubt")
	}
	return l, l.Deliveries[0]
}

func resuming(d *Delivery) func(*wire.Transfer) {
	return func(t *wire.Transfer) { t.DeliveryTag, t.Resume = d.Tag, true }
}

// held returns a link with a lasting source, and a message that we have received on it and not settled.
func (s *Session) held(stock int) (*Link, *Delivery) {
	s.Stock(stock)
	l := s.Resumable(wire.Receiver)
	return l, l.Hold()
}

var _ = Describe("2.6.13 Resuming deliveries", func() {
	Spec("resume/lists-unsettled", "lists its unsettled delivery when a link is resumed", cites("2.6.3-3"), func(s *Session) {
		first, d := s.held(1)
		l := first.Resume(unsettled(d, nil))
		_, ok := find(l.Remote, d.Tag)
		s.Require(ok || l.Remote.IncompleteUnsettled, "the delivery's tag in its unsettled map", "a map without it")
	})

	Spec("resume/no-data-kept", "sends again, as resumed and whole, a delivery of which we kept only the tag", cites("2.6.13-3 3.4.6-4 2.6.13-6 2.7.5-15"), func(s *Session) {
		first, d := s.held(1)
		s.Trial("the delivery resumed")
		s.On("2.6.13-3 3.4.6-4")
		again := first.Resume(unsettled(d, nil)).Take()
		s.Require(again.Resumed && bytes.Equal(again.Tag, d.Tag) && again.Body() == "1", "the whole message, with resume and the same tag",
			"resume=%t delivery-tag=%q %s", again.Resumed, again.Tag, again.Message())
		again.Accept()
	})

	Spec("resume/outcome-known", "resumes a delivery that we had accepted, and does not offer its message again", cites("3.4.6-3 2.7.3-5"), func(s *Session) {
		first, d := s.held(1)
		l := first.Resume(unsettled(d, &wire.Accepted{}))
		s.Trial("a resuming transfer")
		again := l.Take()
		s.Require(again.Resumed && bytes.Equal(again.Tag, d.Tag), "a transfer with resume and the same tag", "resume=%t delivery-tag=%q", again.Resumed, again.Tag)
		again.Accept()
		l.Detach(true)
		l.Goodbye()
		s.Holds("no message, as it was accepted")
	})

	Spec("resume/we-forgot", "sends again, as new, a delivery of which we have no record", cites("3.4.6-1"), func(s *Session) {
		first, _ := s.held(1)
		l := first.Resume()
		s.Trial("the message again, without the resume flag")
		l.Credit(2)
		// It may have sent a resume on the off chance, which we are to ignore.
		again := l.Next()
		if again.Resumed {
			again = l.Next()
		}
		s.Require(again.Body() == "1", "the message again", "%s", again.Message())
		again.Accept()
	})

	Spec("resume/unknown-to-sender", "ignores a delivery that only we hold unsettled", cites("2.6.13-2 2.7.5-14"), func(s *Session) {
		first, d := s.held(1)
		l := first.Resume(wire.UnsettledDelivery{Tag: []byte("unknown"), State: &wire.Accepted{}}, unsettled(d, nil))
		l.Credit(2)
		s.On("2.6.13-2")
		for got := l.Next(); got != nil; got = l.Within(s.Quiet() / 2) {
			s.Require(string(got.Tag) != "unknown", "no transfer for that tag", "one came")
			got.Accept()
		}
	})

	Spec("resume/incomplete-map", "resumes what we list, and sends nothing new until the link is attached with a complete map",
		cites("2.6.13-4 2.6.13-5 2.7.3-8 2.7.3-10"), func(s *Session) {
			first, d := s.held(2)
			l := first.resume(true, []wire.UnsettledDelivery{unsettled(d, nil)}).resumed()
			l.Credit(5)
			s.Trial("the listed delivery resumed")
			s.On("2.6.13-4")
			l.Next().Accept()
			s.On("2.6.13-5 2.7.3-10")
			s.Require(l.Within(s.Quiet()) == nil, "no new delivery", "one came")
			s.Trial("the next message, after an attach with a complete map")
			l.Resume().Take().Accept()
		})

	Spec("resume/its-incomplete-map", "detaches with an error on a new delivery after its own incomplete map", cites("2.7.3-9"), func(s *Session) {
		first, _ := s.inDoubt(60)
		l := first.resume(true, nil, opening(func(o *wire.Open) { o.MaxFrameSize = wire.Some[uint32](wire.MinMaxFrameSize) })).resumed()
		if !l.Remote.IncompleteUnsettled {
			s.NA("its unsettled map is complete")
		}
		d := l.Deliver(text("new"))
		l.Until(func() bool { return d.State != nil })
		s.Require(l.Detaching != nil && l.Detaching.Error != nil, "a detach with an error", "%s; %s", showState(d.State), l.trouble())
	})

	Spec("resume/unknown-to-receiver", "ignores a resumed delivery of which it has no record", cites("2.6.13-1 2.7.5-13"), func(s *Session) {
		first, _ := s.inDoubt(1)
		stranger := &Delivery{Tag: []byte("unknown")}
		l := first.Resume(unsettled(stranger, nil))
		s.Trial("the link at work")
		l.Deliver(text("resumed"), resuming(stranger))
		l.Put(text("next"))
		s.Holds("no message of the resumed delivery", "doubt0", "next")
	})

	Spec("resume/we-settled", "takes as settled a delivery that we no longer list", cites("2.6.13-2"), func(s *Session) {
		first, d := s.inDoubt(1)
		_, kept := find(first.Resume().Resume().Remote, d.Tag)
		s.Require(!kept, "an unsettled map without the delivery, at the next attach", "it still lists it")
	})

	Spec("resume/exactly-once", "keeps one copy of a message that we resume after it had accepted it", cites("2.7.3-5"), func(s *Session) {
		first, d := s.inDoubt(1)
		l := first.Resume(unsettled(d, nil))
		s.Trial("the link at work")
		l.Deliver(text("doubt0"), resuming(d))
		l.Put(text("next"))
		s.Holds("one copy", "doubt0", "next")
	})

	Spec("resume/half-sent", "completes a half-sent message that we resume from its start", cites("3.4.6-2"), func(s *Session) {
		first, body := s.Resumable(wire.Sender), long(200)
		d, _ := first.half(text(body))
		l := first.Resume(unsettled(d, nil))
		if _, kept := find(l.Remote, d.Tag); !kept {
			s.NA("the target keeps no incomplete delivery")
		}
		s.Trial("the message accepted")
		l.Deliver(text(body), resuming(d)).Accepted()
		s.Holds("the message once, and whole", body)
	})

	Spec("resume/we-gave-up", "drops a half-sent message that we abort because we have reached an outcome alone", cites("3.4.6-7"), func(s *Session) {
		first := s.Resumable(wire.Sender)
		d, _ := first.half(text(long(200)))
		l := first.Resume(unsettled(d, &wire.Released{}))
		s.Trial("the link at work")
		l.Deliver(nil, resuming(d), func(t *wire.Transfer) { t.Aborted = true })
		l.Put(text("next"))
		_, kept := find(l.Resume(unsettled(d, &wire.Released{})).Remote, d.Tag)
		s.Require(!kept, "the delivery forgotten", "it still lists it")
		s.Holds("no part of the aborted message", "next")
	})
})
