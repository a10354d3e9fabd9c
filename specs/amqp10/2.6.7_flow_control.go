package amqp10

import (
	"math"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
)

// Exactly holds that n more messages come, and then no other.
func (l *Link) Exactly(n int, acceptable string) {
	s := l.s
	s.Trial(acceptable)
	for range n {
		l.Next().Accept()
	}
	s.Require(l.Within(s.Quiet()) == nil, acceptable, "one more came")
	s.Trial("")
}

// drained holds that a link's credit is used up after a drain, by messages or by the flow that must follow.
func (l *Link) drained(credit uint32) {
	limit := l.count + credit
	f := l.LinkFlow(credit)
	f.Drain = true
	l.Say(f)
	spent := func() bool { return l.count == limit }
	l.s.Require(l.Soon(spent), "a flow whose delivery-count has used up the credit", "%s", l.trouble())
}

var _ = Describe("2.6.7 Flow control", func() {
	Both("credit/none", "sends nothing until it is given credit", cites("2.6.7-6"), func(s *Session) {
		s.Stock(1)
		l := s.Receiver()
		l.Wait(s.Quiet(), func() bool { return l.Transfers > 0 })
		l.Take().Accept()
	})

	Spec("credit/used-up", "sends as many messages as it has credit for", cites("2.6.7-4 2.6.7-6"), func(s *Session) {
		s.Stock(5)
		l := s.Receiver()
		l.Credit(2)
		l.Exactly(2, "two messages for a credit of two")
		l.Credit(1)
		l.Exactly(1, "one more message for a credit of one")
	})

	Spec("credit/stale-count", "takes off the credit the messages that a flow had not yet counted", cites("2.6.7-2"), func(s *Session) {
		s.Stock(6)
		l := s.Receiver()
		crossing := l.LinkFlow(3)
		l.Credit(2)
		l.Next().Accept()
		l.Next().Accept()
		s.Step("this flow is as if it had crossed those two messages")
		l.Say(crossing)
		l.Exactly(1, "one more message, which makes three")
	})

	Spec("credit/before-attach", "counts credit without a delivery-count from its initial-delivery-count", cites("2.6.7-3"), func(s *Session) {
		s.Stock(3)
		ch := s.Connect().Session()
		l := ch.Attach(ch.attachFor(wire.Receiver))
		l.Credit(2)
		l.Exactly(2, "two messages for a credit of two")
	})

	Spec("credit/revoked", "stops when its credit is set to zero", cites("2.6.7-1 2.6.7-2"), func(s *Session) {
		s.Stock(1)
		l := s.Receiver()
		l.Credit(5)
		l.Next().Accept()
		stop, seen := l.LinkFlow(0), len(l.Flows)
		stop.Echo = true
		l.Say(stop)
		l.Soon(func() bool { return len(l.Flows) > seen && l.Flows[len(l.Flows)-1].LinkCredit.Value == 0 })
		s.Stock(1)
		s.Require(l.Within(s.Quiet()) == nil, "no message after the credit was taken back", "one came")
		l.Take().Accept()
		l.Echo(l.LinkFlow(3), &l.Flows) // for the monitor to see credit that is not zero
	})

	Spec("credit/count-wraps", "gives credit across the wrap of our delivery-count", cites("2.6.7-8 2.7.4-5"), func(s *Session) {
		s.Stock(1)
		s.Trial("credit for four messages, and each accepted")
		s.On("2.6.7-8")
		l := s.Sender(attaching(func(a *wire.Attach) { a.InitialDeliveryCount = wire.Some[uint32](math.MaxUint32 - 1) }))
		l.Put(slices.Repeat([][]byte{text("wrapping")}, 4)...)
	})

	Spec("drain/empty", "uses up its credit when it is drained with nothing to send", cites("2.6.7-7"), func(s *Session) {
		s.Stock(1)
		l := s.Receiver()
		l.Take().Accept()
		l.drained(5)
	})

	Both("drain/after-messages", "sends what it has, and then uses up the rest of its credit", cites("2.6.7-7 2.7.4-4"), func(s *Session) {
		s.Stock(2)
		l := s.Receiver()
		s.On("2.6.7-7")
		l.drained(50)
		for d := l.Within(0); d != nil; d = l.Within(0) {
			d.Accept()
		}
	})

	Both("credit/available", "keeps its count of available messages from going below zero", cites("2.6.7-5").Does(subscribe), func(s *Session) {
		l := s.Sender()
		l.Put(text("unannounced"))
		f := l.LinkFlow(l.limit - l.count)
		f.Available.Set = true
		l.Echo(f, &l.Flows)
		s.Saw("2.6.7-5")
	})
})

var _ = Describe("2.7.4 Flow", func() {
	Both("flow/unattached-handle", "ends the session with unattached-handle on a flow for an unknown handle", cites("2.7.4-2"), func(s *Session) {
		l := s.Receiver()
		l.Say(l.strayFlow())
		l.MustEnd(wire.UnattachedHandle)
	})

	echoes := func(s *Session, answer *wire.Flow, p *Peer) {
		s.On("2.7.4-10")
		s.Require(answer != nil, "a flow", "%s", p.trouble())
		s.On("2.7.4-11")
		s.Require(!answer.Echo, "a flow without echo", "it asks for an echo in turn")
	}
	Both("flow/echo-session", "answers a session's flow that asks for an echo", cites("2.7.4-10 2.7.4-11"), func(s *Session) {
		ch := s.Receiver().Channel
		echoes(s, ch.Echo(ch.Flow(), &ch.Flows), ch.Peer)
	})
	Spec("flow/echo-link", "answers a link's flow that asks for an echo", cites("2.7.4-10 2.7.4-11"), func(s *Session) {
		l := s.Receiver()
		echoes(s, l.Echo(l.LinkFlow(3), &l.Flows), l.Peer)
	})

	ClientSpec("client/flow/before-attach", "leaves delivery-count out of a flow until our attach has come", cites("2.7.4-6").Does(subscribe), func(s *Session) {
		s.Sender(under(netem.Hold(netem.From(codec.Server, "attach"), s.Quiet()/2))).Put(text("late"))
		s.Saw("2.7.4-6")
	})
})
