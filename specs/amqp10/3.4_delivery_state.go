package amqp10

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
)

// offering asks for a source with all four outcomes, which releases what ends without one.
func offering(a *wire.Attach) {
	source := a.Source.(*wire.Source)
	source.DefaultOutcome = &wire.Released{}
	for d := wire.DescAccepted; d <= wire.DescModified; d++ {
		source.Outcomes = append(source.Outcomes, d.Symbol())
	}
}

// giveBack takes the queue's first message and settles it with an outcome. It is na if the source does not offer that.
func (s *Session) giveBack(outcome wire.State) *Link {
	l := s.Receiver(attaching(offering))
	d := l.Hold()
	if source, _ := l.Remote.Source.(*wire.Source); source == nil || !slices.Contains(source.Outcomes, outcome.Descriptor().Symbol()) {
		s.NA("the source does not offer the outcome %s", outcome.Descriptor())
	}
	d.Settle(outcome)
	return l
}

// again returns the message that comes after one was given back.
func (l *Link) again() *Delivery {
	l.s.Trial("the message again")
	d := l.Take()
	d.Accept()
	return d
}

// mustComeBack holds that the message of a link that is gone is offered again, if its source said so.
func (l *Link) mustComeBack(body string) {
	s := l.s
	source, _ := l.Remote.Source.(*wire.Source)
	if source == nil || wire.KindOf(source.DefaultOutcome) != wire.DescReleased && wire.KindOf(source.DefaultOutcome) != wire.DescModified {
		s.NA("the source's default outcome is neither released nor modified")
	}
	if slices.ContainsFunc(l.Deliveries, func(d *Delivery) bool { return d.Settled }) || l.Remote.SndSettleMode != wire.Some(wire.Unsettled) && len(l.Deliveries) == 0 {
		s.NA("the target may send its messages settled")
	}
	d := s.Receiver().again()
	s.Require(d.Body() == body, "the message again", "%s", d.Message())
}

var _ = Describe("3.3 Distribution nodes", func() {
	Spec("node/delivers", "makes an accepted message available to a receiver", cites("3.3-3 3.5.3-7"), func(s *Session) {
		s.Put(text("through"))
		l := s.Receiver()
		s.On("3.3-3")
		d := l.again()
		s.Require(d.Body() == "through", "the message", "%s", d.Message())
		s.On("3.5.3-7")
		s.Trial("the outcome accepted taken, on a source for which we named no outcomes")
		l.Channel.Sender().Put(text("next"))
		l.Take().Accept()
	})

	Spec("node/acquired", "gives a message to one link at a time", cites("3.3-1"), func(s *Session) {
		s.Put(text("held"))
		first := s.Receiver()
		if source, _ := first.Remote.Source.(*wire.Source); source != nil && source.DistributionMode == wire.Copy {
			s.NA("the source copies messages")
		}
		d := first.Hold()
		s.Holds("no message, as another link has acquired it")
		d.Accept()
	})

	transfer := netem.From(codec.Server, "transfer")
	for _, end := range []struct {
		slug, title string
		fault       func() *netem.Fault
		act         func(*Link)
	}{
		{"cut-before-transfer", "the connection is cut as the transfer is on its way", func() *netem.Fault { return netem.CutBefore(transfer) }, nil},
		{"cut-after-transfer", "the connection is cut after the transfer", func() *netem.Fault { return netem.CutAfter(transfer) }, nil},
		{"cut-before-disposition", "the connection is cut as our disposition is on its way",
			func() *netem.Fault { return netem.CutBefore(netem.From(codec.Client, "disposition")) }, func(l *Link) { l.Deliveries[0].Accept() }},
		{"reset", "the connection is reset", nil, func(l *Link) { l.Reset() }},
		{"close", "the connection is closed", nil, func(l *Link) { l.Goodbye() }},
		{"end", "the session is ended", nil, func(l *Link) { l.End(nil) }},
		{"detach", "the link is closed", nil, func(l *Link) {
			if l.Detach(true); !l.Channel.Until(func() bool { return l.Detaching != nil }) || !l.Detaching.Closed {
				l.s.NA("the target does not confirm that the link is closed")
			}
		}},
		{"no-outcome", "it is settled without an outcome", nil, func(l *Link) { l.Deliveries[0].Tell(nil, true) }},
	} {
		Spec("redelivery/"+end.slug, "applies the default outcome to an unsettled message when "+end.title, cites("3.3-2"), func(s *Session) {
			s.Stock(1)
			options := []option{attaching(offering)}
			if end.fault != nil {
				options = append(options, under(end.fault()))
			}
			l := s.Receiver(options...)
			if end.act == nil {
				l.Credit(1)
				l.Until(l.Ended)
			} else {
				l.Hold()
				end.act(l)
			}
			l.mustComeBack("1")
		})
	}

	Spec("redelivery/cut-within-message", "sends a large message again, whole, after a cut between its frames", cites("3.3-2"), func(s *Session) {
		body := long(150_000)
		s.Put(text(body))
		l := s.Receiver(attaching(offering), under(netem.CutAfter(transfer)))
		l.Credit(1)
		l.Until(l.Ended)
		l.mustComeBack(body)
	})

	Spec("redelivery/cut-after-disposition", "does not offer a message again whose acceptance reached it before a cut", cites("3.5.2-1"), func(s *Session) {
		s.Stock(1)
		l := s.Receiver(attaching(offering))
		l.Hold().Accept()
		l.Receiver() // its answer shows that the disposition was read
		l.Cut()
		s.Sleep(s.Quiet() / 2)
		s.Holds("no message, as it was accepted")
	})

	Spec("publish/cut-within-message", "keeps nothing of a message whose sender is cut off half way", cites("2.6.14-2"), func(s *Session) {
		l := s.Ready("")
		_, t := l.Start()
		t.More, t.Payload = true, text("a whole section, and more to come")
		l.Transfer(t)
		l.Cut()
		s.Sleep(s.Quiet() / 2)
		s.Got("no part of the unfinished message")
	})

	Spec("publish/cut-after-outcome", "keeps a message that it has accepted when its sender is cut off", cites("3.3-3"), func(s *Session) {
		l := s.Sender(under(netem.CutAfter(netem.From(codec.Server, "disposition"))))
		l.Put(text("accepted"))
		d := s.Receiver().again()
		s.Require(d.Body() == "accepted", "the message", "%s", d.Message())
	})
})

var _ = Describe("3.4 Delivery state", func() {
	Spec("outcome/accepted", "does not send a message again once it is accepted", cites("3.5.2-1"), func(s *Session) {
		s.Stock(1)
		l := s.Receiver()
		l.Hold().Accept()
		l.Goodbye()
		s.Holds("no message, as it was accepted")
	})

	Spec("outcome/rejected", "retires a rejected message, or counts the attempt", cites("3.4.3-1"), func(s *Session) {
		s.Stock(1)
		l := s.giveBack(&wire.Rejected{Error: &wire.Error{Condition: wire.DecodeError}})
		l.Credit(1)
		if d := l.Within(s.Quiet()); d != nil {
			d.Accept()
			s.Require(d.Header().DeliveryCount > 0, "no message, or one with a higher delivery-count", "%s", d.Message())
		}
		s.Trial("the link at work")
		l.Channel.Sender().Put(text("next"))
		l.Take().Accept()
	})

	Spec("outcome/released", "offers a released message again, with the same delivery-count", cites("3.4.4-1 3.4.4-2"), func(s *Session) {
		s.Stock(1)
		s.On("3.4.4-1")
		d := s.giveBack(&wire.Released{}).again()
		s.On("3.4.4-2")
		s.Require(d.Header().DeliveryCount == 0, "delivery-count 0", "%d", d.Header().DeliveryCount)
	})

	Spec("outcome/modified-failed", "raises delivery-count for modified with delivery-failed", cites("3.4.5-1"), func(s *Session) {
		s.Stock(1)
		d := s.giveBack(&wire.Modified{DeliveryFailed: true}).again()
		s.Require(d.Header().DeliveryCount == 1, "delivery-count 1", "%d", d.Header().DeliveryCount)
	})

	Spec("outcome/modified-undeliverable", "does not send a message again on the link that found it undeliverable", cites("3.4.5-2"), func(s *Session) {
		s.Stock(1)
		l := s.giveBack(&wire.Modified{UndeliverableHere: true})
		s.Put(text("other"))
		s.Trial("the other message")
		l.Credit(2)
		for d := l.Next(); d != nil; d = l.Within(s.Quiet() / 2) {
			d.Accept()
			s.Require(d.Body() == "other", "only the other message", "%s", d.Message())
		}
	})

	Spec("outcome/modified-annotations", "merges the annotations of modified into the message's", cites("3.4.5-3"), func(s *Session) {
		const kept, replaced = wire.Symbol("x-opt-kept"), wire.Symbol("x-opt-replaced")
		s.Put(textWith(wire.Message{MessageAnnotations: append(note(kept, wire.Int(1)), note(replaced, wire.Int(1))...)}, "1"))
		m := s.giveBack(&wire.Modified{MessageAnnotations: note(replaced, wire.Int(2))}).again().Message()
		s.Require(wire.Equal(m.MessageAnnotations.Get(kept), wire.Int(1)) && wire.Equal(m.MessageAnnotations.Get(replaced), wire.Int(2)),
			"x-opt-kept 1 and x-opt-replaced 2", "%s", m)
	})
})
