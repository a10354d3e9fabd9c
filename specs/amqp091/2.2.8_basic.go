package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

// expectReturned holds that a message comes back whose key, body and message-id are all key.
func (ch *channel) expectReturned(exchange, key string) {
	a := ch.next(ch.s.Patience(), is[*wire.BasicReturn])
	m, _ := a.Method.(*wire.BasicReturn)
	ch.s.Require(m != nil && m.Exchange == exchange && m.RoutingKey == key && string(a.Body) == key && a.Properties.MessageID == key,
		"basic.return with the message as it was published", "%s", a)
}

var _ = describe("2.2.8 The basic class: publishing and getting", func() {
	spec("publish/missing-exchange", "raises 404 for a publish to a missing exchange", cites("basic.publish.exchange.must-exist"), func(s *session) {
		ch := s.channel()
		ch.publish(s.newName(), "k", "a")
		s.Expect(ch.reaction()).To(beRefusal(exception(wire.NotFound)))
	})

	spec("publish/unroutable", "drops an unroutable message in silence", cites("AMQP091-basic.publish-1"), func(s *session) {
		ch := s.channel()
		ch.publish(ch.exchange("direct"), "k", "a")
		ch.publish("", s.newName(), "a")
		ch.expectServing()
		a := ch.next(s.Quiet(), is[*wire.BasicReturn])
		s.Expect(a).To(beSilence(), "no reaction")
	})

	spec("publish/mandatory", "returns a mandatory message that reaches no queue", cites("basic.publish.mandatory.01"), func(s *session) {
		ch := s.channel()
		exchange := ch.exchange("direct")
		ch.boundQueue(exchange, "bound")
		for _, key := range []string{"bound", "unbound"} {
			ch.publishWith(&wire.BasicPublish{Exchange: exchange, RoutingKey: key, Mandatory: true}, wire.Properties{MessageID: key}, key)
		}
		ch.expectReturned(exchange, "unbound")
	})

	spec("publish/immediate", "returns an immediate message that no consumer can take", cites("basic.publish.immediate.01"), func(s *session) {
		ch := s.channel()
		queue := ch.exclusiveQueue()
		ch.publishWith(&wire.BasicPublish{RoutingKey: queue, Immediate: true}, wire.Properties{MessageID: queue}, queue)
		ch.expectReturned("", queue)
	})

	spec("get/next-then-empty", "hands over one message for each get, then get-empty", cites("AMQP091-basic.get-1"), func(s *session) {
		ch := s.channel()
		request := &wire.BasicGet{Queue: ch.stock(ch.exclusiveQueue(), "1", "2"), NoAck: true}
		for _, want := range series(2) {
			a := ch.expectOK(request)
			s.Require(is[*wire.BasicGetOk](a.command) && string(a.Body) == want, "basic.get-ok with "+want, "%s with %q", a, a.Body)
		}
		a := ch.expectOK(request)
		s.Expect(a).To(beMethod[*wire.BasicGetEmpty]())
	})
})
