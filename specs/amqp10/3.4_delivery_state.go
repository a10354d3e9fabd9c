package amqp10

import (
	"slices"

	. "github.com/onsi/gomega"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// offeringOutcomes asks for a source with all four outcomes, which releases what ends without one.
func offeringOutcomes(a *wire.Attach) {
	source := a.Source.(*wire.Source)
	source.DefaultOutcome = &wire.Released{}
	for d := wire.DescAccepted; d <= wire.DescModified; d++ {
		source.Outcomes = append(source.Outcomes, d.Symbol())
	}
}

// settleFirst takes the queue's first message and settles it with an outcome. It is na if the source does not offer that.
func (s *session) settleFirst(outcome wire.State) *link {
	l := s.receiver(attaching(offeringOutcomes))
	d := l.takeUnsettled()
	if !slices.Contains(l.source().Outcomes, outcome.Descriptor().Symbol()) {
		s.NA("the source does not offer the outcome %s", outcome.Descriptor())
	}
	d.Settle(outcome)
	return l
}

// expectAgain returns, and accepts, a message that must be offered once more.
func (l *link) expectAgain() *delivery {
	d := l.expectTaken("the message again")
	d.accept()
	return d
}

var _ = describe("3.4 Delivery state", func() {
	spec("outcome/accepted", "does not send a message again once it is accepted", cites("AMQP10-3.5.2-1"), func(s *session) {
		s.stock(1)
		l := s.receiver()
		l.takeUnsettled().accept()
		l.peer.disconnect()
		s.expectQueued("an empty queue, as the message was accepted")
	})

	spec("outcome/rejected", "retires a rejected message, or counts the attempt", cites("AMQP10-3.4.3-1"), func(s *session) {
		s.stock(1)
		l := s.settleFirst(&wire.Rejected{Error: &wire.Error{Condition: wire.DecodeError}})
		s.put(text("next"))
		l.Grant(2)
		for d := l.expectMessage("the link at work"); d != nil; d = l.tryMessage(s.Quiet()) {
			d.accept()
			s.Require(d.body() == "next" || d.header().DeliveryCount > 0, "the rejected message gone, or with a higher delivery-count", "%s", d.message())
		}
	})

	spec("outcome/released", "offers a released message again, with the same delivery-count", cites("AMQP10-3.4.4-1 AMQP10-3.4.4-2"), func(s *session) {
		s.stock(1)
		l := s.settleFirst(&wire.Released{})
		s.Judging("AMQP10-3.4.4-1")
		d := l.expectAgain()
		s.Judging("AMQP10-3.4.4-2")
		s.Expect(d.header().DeliveryCount).To(BeEquivalentTo(0), "the same delivery-count")
	})

	spec("outcome/modified-failed", "raises delivery-count for modified with delivery-failed", cites("AMQP10-3.4.5-1"), func(s *session) {
		s.stock(1)
		d := s.settleFirst(&wire.Modified{DeliveryFailed: true}).expectAgain()
		s.Expect(d.header().DeliveryCount).To(BeEquivalentTo(1), "a delivery-count that is one higher")
	})

	spec("outcome/modified-undeliverable", "does not send a message again on the link that found it undeliverable", cites("AMQP10-3.4.5-2"), func(s *session) {
		s.stock(1)
		l := s.settleFirst(&wire.Modified{UndeliverableHere: true})
		s.put(text("other"))
		l.Grant(2)
		for d := l.expectMessage("the other message"); d != nil; d = l.tryMessage(s.Quiet() / 2) {
			d.accept()
			s.Expect(d.body()).To(Equal("other"), "only the other message")
		}
	})

	spec("outcome/modified-annotations", "merges the annotations of modified into the message's", cites("AMQP10-3.4.5-3"), func(s *session) {
		const kept, replaced = wire.Symbol("x-opt-kept"), wire.Symbol("x-opt-replaced")
		s.put(textWith(wire.Message{MessageAnnotations: append(entry(kept, wire.Int(1)), entry(replaced, wire.Int(1))...)}, "1"))
		d := s.settleFirst(&wire.Modified{MessageAnnotations: entry(replaced, wire.Int(2))}).expectAgain()
		s.Expect(d).To(SatisfyAll(haveAnnotation(kept, wire.Int(1)), haveAnnotation(replaced, wire.Int(2))))
	})
})
