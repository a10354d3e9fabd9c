package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

var _ = describe("3.1.5 Bindings", func() {
	spec("bind/duplicate", "ignores a repeated binding", cites("queue.bind.duplicates"), func(s *session) {
		ch := s.channel()
		exchange := ch.exchange("direct")
		queue := ch.boundQueue(exchange, "k")
		ch.expectOK(&wire.QueueBind{Queue: queue, Exchange: exchange, RoutingKey: "k"})
		ch.publish(exchange, "k", "once")
		ch.expectOK(&wire.QueueUnbind{Queue: queue, Exchange: exchange, RoutingKey: "k"})
		ch.publish(exchange, "k", "unbound")
		ch.expectRouted(queue, exchange, "once")
	})

	spec("bind/overlapping", "queues a message once when several bindings match", cites("queue.bind.unique"), func(s *session) {
		ch := s.channel()
		exchange := ch.exchange("topic")
		queue := ch.boundQueue(exchange, "a.*")
		ch.bind(queue, exchange, "*.b")
		ch.publish(exchange, "a.b", "once")
		ch.expectRouted(queue, exchange, "once")
	})

	spec("bind/transient-exchange", "binds a durable queue to a transient exchange", cites("queue.bind.transient-exchange"), func(s *session) {
		ch := s.channel()
		ch.expectOK(&wire.QueueBind{Queue: ch.sharedQueue(), Exchange: ch.exchange("direct"), RoutingKey: "k"})
	})

	spec("bind/four", "binds a queue to four exchanges", cites("queue.bind.binding-count"), func(s *session) {
		ch := s.channel()
		queue := ch.exclusiveQueue()
		for range 4 {
			ch.expectOK(&wire.QueueBind{Queue: queue, Exchange: ch.exchange("direct"), RoutingKey: "k"})
		}
	})

	spec("bind/missing-exchange", "raises 404 for a bind to a missing exchange", cites("queue.bind.exchange.exchange-existence"), func(s *session) {
		ch := s.channel()
		s.Expect(ch.request(&wire.QueueBind{Queue: ch.exclusiveQueue(), Exchange: s.newName()})).To(beRefusal(exception(wire.NotFound)))
	})

	spec("bind/default-exchange", "binds to and unbinds from the default exchange by a blank name",
		cites("queue.bind.exchange.default-exchange").Also("queue.unbind.exchange.default-exchange").When(dialect, letter), func(s *session) {
			ch := s.channel()
			queue, key := ch.exclusiveQueue(), s.newName()
			ch.expectOK(&wire.QueueBind{Queue: queue, RoutingKey: key})
			ch.publish("", key, "a")
			ch.expectRouted(queue, "", "a")
			a := ch.request(&wire.QueueUnbind{Queue: queue, RoutingKey: key})
			s.CheckThat("queue.unbind.exchange.default-exchange", a).To(beMethod[*wire.QueueUnbindOk]())
		})

	spec("bind/blank-key", "binds the current queue under its name when queue and key are blank", cites("AMQP091-queue.bind-1"), func(s *session) {
		ch := s.channel()
		exchange, queue := ch.exchange("direct"), ch.exclusiveQueue()
		ch.expectOK(&wire.QueueBind{Exchange: exchange})
		ch.publish(exchange, "", "blank")
		ch.publish(exchange, queue, "named")
		ch.expectRouted(queue, exchange, "named")
	})

	spec("bind/unbind", "removes one binding, from the reply on", cites("AMQP091-queue.unbind-1"), func(s *session) {
		ch := s.channel()
		exchange := ch.exchange("direct")
		queue := ch.boundQueue(exchange, "dropped")
		ch.bind(queue, exchange, "kept")
		ch.expectOK(&wire.QueueUnbind{Queue: queue, Exchange: exchange, RoutingKey: "dropped"})
		ch.publish(exchange, "dropped", "dropped")
		ch.publish(exchange, "kept", "kept")
		ch.expectRouted(queue, exchange, "kept")
	})

	spec("bind/unbind-missing-exchange", "raises an exception for an unbind from a missing exchange",
		cites("queue.unbind.exchange.must-exist queue.unbind.01"), func(s *session) {
			ch := s.channel()
			s.Expect(ch.request(&wire.QueueUnbind{Queue: ch.exclusiveQueue(), Exchange: s.newName()})).To(beRefusal(exception(wire.NotFound), anyConnectionException))
		})

	spec("bind/ends-with-queue", "drops a queue's bindings with the queue", cites("AMQP091-3.1.5-1"), func(s *session) {
		ch := s.channel()
		exchange := ch.exchange("direct")
		queue := ch.boundQueue(exchange, "k")
		ch.prepare(&wire.QueueDelete{Queue: queue})
		ch.prepare(&wire.QueueDeclare{Queue: queue, Exclusive: true})
		ch.publish(exchange, "k", "unbound")
		ch.expectRouted(queue, exchange)
	})
})
