package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/specs"
)

// prioritises reports whether a new queue delivers a late message of high priority first.
func (ch *channel) prioritises(arguments ...wire.Field) bool {
	queue := ch.stock(ch.exclusiveQueue(arguments...), "low", "low")
	ch.publishWith(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{Priority: 9}, "high")
	ch.getCount(queue, 3)
	return ch.consume(queue).getMessages(3)[0].body == "high"
}

var _ = describe("4.7 Content ordering guarantees", func() {
	spec("order/single-path", "keeps the order of messages on one path", cites("AMQP091-4.7-1"), func(s *session) {
		ch := s.channel()
		queue := ch.exclusiveQueue()
		ch.publish("", queue, series(25)...)
		c := ch.subscribe(wire.BasicConsume{Queue: queue, NoAck: true})
		ch.publish("", queue, series(50)[25:]...)
		s.Expect(bodies(c.expectMessages(50))).To(specs.HavePayloads(series(50)...), "in order")
	})

	spec("order/mixed-persistence", "keeps the order of persistent and transient messages", cites("basic.08"), func(s *session) {
		ch := s.channel()
		queue := ch.sharedQueue()
		for i, body := range series(10) {
			ch.publishWith(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{DeliveryMode: uint8(2 - i%2)}, body)
		}
		s.poll(func() bool { return ch.status(queue).MessageCount == 10 }) // so that all have been queued before any is delivered
		s.Expect(bodies(ch.consume(queue).expectMessages(10))).To(specs.HavePayloads(series(10)...), "in order")
	})

	spec("order/priority", "delivers priority 9 ahead of priority 0", cites("basic.06").When(dialect, letter), func(s *session) {
		s.Require(s.channel().prioritises(), "the message of priority 9 first", "one of priority 0 first")
	})
})
