package amqp10

import (
	"math"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp10"
)

// expectExactly holds that n more messages come, and then no other.
func (l *link) expectExactly(n int, acceptable string) {
	for range n {
		l.expectMessage(acceptable).accept()
	}
	l.expectNoMessage(acceptable)
}

// expectDrained asks the target to drain a link, and holds that it uses up the credit, by messages or by the flow that must follow.
func (l *link) expectDrained(credit uint32) {
	s := l.s
	f := l.Flow(credit)
	f.Drain = true
	l.channel.Send(f)
	spent := func() bool { return !l.hasCredit() }
	if !l.tryFor(s.Quiet(), spent) && !l.over() && !s.ofClient() {
		s.Step("a later message on the link would show that the broker has kept the credit")
		s.put(text("later"))
		isLater := func(d *peers.Delivery) bool { return (&delivery{d, l}).body() == "later" }
		l.try(func() bool { return spent() || slices.ContainsFunc(l.Received, isLater) })
		l.tryFor(s.Quiet(), spent)
	} else {
		l.try(spent)
	}
	s.Require(spent(), "a flow whose delivery-count has used up the credit", "%s", l.peer.reaction())
}

var _ = describe("2.6.7 Flow control", func() {
	both("credit/none", "sends nothing until it is given credit", cites("AMQP10-2.6.7-6"), func(s *session) {
		s.stock(1)
		l := s.receiver()
		l.listen(s.Quiet())
		l.expectTaken("a message, once there is credit").accept()
	})

	spec("credit/used-up", "sends as many messages as it has credit for", cites("AMQP10-2.6.7-4 AMQP10-2.6.7-6"), func(s *session) {
		s.stock(5)
		l := s.receiver()
		l.Grant(2)
		l.expectExactly(2, "two messages for a credit of two")
		l.Grant(1)
		l.expectExactly(1, "one more message for a credit of one")
	})

	spec("credit/stale-count", "takes off the credit the messages that a flow had not yet counted", cites("AMQP10-2.6.7-2"), func(s *session) {
		s.stock(6)
		l := s.receiver()
		crossing := l.Flow(3)
		l.Grant(2)
		l.next().accept()
		l.next().accept()
		s.Step("this flow is as if it had crossed those two messages")
		l.channel.Send(crossing)
		l.expectExactly(1, "one more message, which makes three")
	})

	spec("credit/before-attach", "counts credit without a delivery-count from its initial-delivery-count", cites("AMQP10-2.6.7-3"), func(s *session) {
		s.stock(3)
		l := s.login().begin().sendAttach(wire.Receiver)
		l.Grant(2)
		l.expectExactly(2, "two messages for a credit of two")
	})

	spec("credit/revoked", "stops when its credit is set to zero", cites("AMQP10-2.6.7-1 AMQP10-2.6.7-2"), func(s *session) {
		s.stock(1)
		l := s.receiver()
		l.Grant(5)
		l.next().accept()
		s.Step("the credit is taken back; an echo, or else a later answer, shows that the broker has read that")
		l.channel.requestEcho(l.Flow(0), func(p wire.Packet) bool { return l.isFlow(p) && p.Body.(*wire.Flow).LinkCredit.Value == 0 })
		s.stock(1)
		l.expectNoMessage("no message after the credit was taken back")
		l.expectTaken("the message, once there is credit again").accept()
		l.channel.requestEcho(l.Flow(3), l.isFlow) // for the monitor to see credit that is not zero
	})

	spec("credit/count-wraps", "gives credit across the wrap of our delivery-count", cites("AMQP10-2.6.7-8 AMQP10-2.7.4-5"), func(s *session) {
		const acceptable = "credit for four messages, and each accepted"
		s.stock(1)
		s.Judging("AMQP10-2.6.7-8")
		l := s.expectLink(acceptable, wire.Sender, attaching(func(a *wire.Attach) { a.InitialDeliveryCount = wire.Some[uint32](math.MaxUint32 - 1) }))
		l.expectAccepted(acceptable, texts("wrapping", 4)...)
	})

	spec("drain/empty", "uses up its credit when it is drained with nothing to send", cites("AMQP10-2.6.7-7"), func(s *session) {
		s.stock(1)
		l := s.receiver()
		l.take().accept()
		l.expectDrained(5)
	})

	both("drain/after-messages", "sends what it has, and then uses up the rest of its credit", cites("AMQP10-2.6.7-7 AMQP10-2.7.4-4"), func(s *session) {
		s.stock(2)
		l := s.receiver()
		s.Judging("AMQP10-2.6.7-7")
		l.expectDrained(50)
		for d := l.tryMessage(0); d != nil; d = l.tryMessage(0) {
			d.accept()
		}
	})

	both("credit/available", "keeps its count of available messages from going below zero", cites("AMQP10-2.6.7-5").Does(subscribe), func(s *session) {
		l := s.sender()
		l.put(text("unannounced"))
		f := l.Flow(l.Credit())
		f.Available.Set = true
		l.channel.requestEcho(f, l.isFlow)
		s.witness("AMQP10-2.6.7-5")
	})
})
