package amqp091

import (
	"strings"

	. "github.com/onsi/gomega"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = describe("3.1.7 Quality of service", func() {
	const window = "basic.qos.prefetch-count.01"

	spec("qos/prefetch-count", "sends no more than prefetch-count ahead, and goes on after each ack", cites(window), func(s *session) {
		ch := s.channel()
		queue := ch.stock(ch.exclusiveQueue(), series(5)...)
		ch.expectOK(&wire.BasicQos{PrefetchCount: 2})
		c := ch.consume(queue)
		held := append(c.expectMessages(1), c.stragglers()...)
		s.Expect(len(held)).To(BeNumerically("<=", 2), "deliveries within the window")
		ch.call(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag})
		held = append(held[1:], c.stragglers()...)
		s.Expect(len(held)).To(BeNumerically("<=", 2), "unacknowledged deliveries within the window")
		ch.call(&wire.BasicAck{Multiple: true})
		c.expectMessages(1)
	})

	spec("qos/prefetch-size", "sends a message over prefetch-size alone, and none beside it",
		cites("basic.qos.prefetch-size.01").Also(window), func(s *session) {
			ch := s.channel()
			large := strings.Repeat("x", 1000)
			queue := ch.stock(ch.exclusiveQueue(), large, large)
			ch.expectOK(&wire.BasicQos{PrefetchSize: 100, PrefetchCount: 5})
			c := ch.consume(queue)
			c.expectMessages(1)
			s.CheckThat(window, len(c.stragglers())).To(Equal(0), "the deliveries beside it")
		})

	spec("qos/no-ack", "does not limit a no-ack consumer", cites("AMQP091-basic.qos-1"), func(s *session) {
		ch := s.channel()
		queue := ch.stock(ch.exclusiveQueue(), series(5)...)
		ch.prepare(&wire.BasicQos{PrefetchCount: 1})
		ch.subscribe(wire.BasicConsume{Queue: queue, NoAck: true}).expectMessages(5)
	})

	// Deployed brokers apply the limit to each consumer, or with global to the channel.
	for _, slug := range []string{"channel", "connection"} {
		spec("qos/shared-by-"+slug, "shares one prefetch window across the "+slug, cites("AMQP091-basic.qos-2").When(dialect, letter), func(s *session) {
			first := s.channel()
			second := first
			if slug == "connection" {
				second = first.openChannel()
			}
			queue := first.stock(first.exclusiveQueue(), series(4)...)
			first.expectOK(&wire.BasicQos{PrefetchCount: 1, Global: second != first})
			first.consume(queue).getMessages(1)
			s.Expect(bodies(second.consume(queue).stragglers())).To(specs.HavePayloads(), "for a second consumer")
		})
	}
})
