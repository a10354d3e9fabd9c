package amqp091

import (
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = describe("3.1.6 Consumers", func() {
	spec("consume/tags", "returns the client's consumer tag, and makes unique ones for blanks", cites("AMQP091-basic.consume-1"), func(s *session) {
		ch := s.channel()
		queue := ch.exclusiveQueue()
		var tags []string
		for _, asked := range []string{"mine", "", ""} {
			tag := ch.expectOK(&wire.BasicConsume{Queue: queue, ConsumerTag: asked}).Method.(*wire.BasicConsumeOk).ConsumerTag
			s.Require(tag != "" && !slices.Contains(tags, tag) && (asked == "" || tag == asked), "our tag, or a new one for a blank", "%q for %q, after %q", tag, asked, tags)
			tags = append(tags, tag)
		}
	})

	spec("consume/tag-in-use", "raises 530 for a consumer tag that is in use", cites("basic.consume.consumer-tag.01"), func(s *session) {
		ch := s.channel()
		c := ch.consume(ch.exclusiveQueue())
		s.Expect(ch.request(&wire.BasicConsume{Queue: ch.exclusiveQueue(), ConsumerTag: c.tag})).To(beRefusal(exception(wire.NotAllowed)))
	})

	spec("consume/tag-is-local", "keeps the same consumer tag on two channels apart", cites("basic.consume.consumer-tag.02"), func(s *session) {
		ch := s.channel()
		queue, other := ch.exclusiveQueue(), ch.openChannel()
		c := ch.consume(queue)
		other.expectOK(&wire.BasicConsume{Queue: ch.exclusiveQueue(), ConsumerTag: c.tag})
		other.expectOK(&wire.BasicCancel{ConsumerTag: c.tag})
		ch.publish("", queue, "a")
		c.expectMessages(1)
	})

	spec("consume/sixteen", "has 16 consumers on a queue", cites("basic.consume.01"), func(s *session) {
		ch := s.channel()
		queue := ch.exclusiveQueue()
		for range 16 {
			ch.expectOK(&wire.BasicConsume{Queue: queue})
		}
	})

	spec("consume/exclusive-late", "raises 403 for an exclusive consumer on a queue in use", cites("basic.consume.exclusive.01"), func(s *session) {
		ch := s.channel()
		queue := ch.sharedQueue()
		ch.consume(queue)
		s.Expect(s.channel().request(&wire.BasicConsume{Queue: queue, Exclusive: true})).To(beRefusal(exception(wire.AccessRefused)))
	})

	spec("consume/exclusive-held", "admits no consumer beside an exclusive one", cites("AMQP091-basic.consume-2"), func(s *session) {
		ch := s.channel()
		queue := ch.sharedQueue()
		ch.subscribe(wire.BasicConsume{Queue: queue, Exclusive: true})
		s.Expect(s.channel().request(&wire.BasicConsume{Queue: queue})).To(beRefusal(anyChannelException))
	})

	spec("consume/no-local", "keeps a connection's own messages from its no-local consumer", cites("AMQP091-no-local-1"), func(s *session) {
		ch, other := s.channel(), s.channel()
		queue := ch.sharedQueue()
		ch.expectOK(&wire.BasicConsume{Queue: queue, ConsumerTag: "c", NoLocal: true, NoAck: true})
		c := &consumer{ch, "c"}
		other.publish("", queue, "foreign")
		c.getMessages(1)
		ch.publish("", queue, "own")
		s.Expect(bodies(c.stragglers())).To(specs.HavePayloads(), "of its own")
	})

	// The standard prescribes no order of turns, so each consumer has room for half.
	spec("consume/round-robin", "shares a queue's messages among its consumers, each message to one",
		cites("AMQP091-3.1.4-1 AMQP091-3.1.4-2"), func(s *session) {
			first, second := s.channel(), s.channel()
			queue := first.sharedQueue()
			first.prepare(&wire.BasicQos{PrefetchCount: 3})
			second.prepare(&wire.BasicQos{PrefetchCount: 3})
			a, b := first.consume(queue), second.consume(queue)
			first.publish("", queue, series(6)...)
			s.Judging("AMQP091-3.1.4-2")
			got := append(a.expectMessages(1), b.expectMessages(1)...)
			s.Await(func() bool { return len(got)+len(a.Waiting)+len(b.Waiting) >= 6 || a.Ended() || b.Ended() })
			got = slices.Concat(got, a.stragglers(), b.stragglers())
			s.Judging("AMQP091-3.1.4-1")
			s.Expect(bodies(got)).To(specs.HavePayloads(series(6)...).InAnyOrder(), "between the two consumers")
		})

	spec("consume/reply-first", "sends consume-ok before the first delivery", cites("AMQP091-4.6-1"), func(s *session) {
		ch := s.channel()
		queue := ch.stock(ch.exclusiveQueue(), series(5)...)
		ch.consume(queue).getMessages(5)
		s.witness("AMQP091-4.6-1")
	})

	spec("consume/cancel", "delivers nothing after cancel-ok, and still takes acknowledgements", cites("AMQP091-basic.cancel-1"), func(s *session) {
		ch := s.channel()
		queue, consuming := ch.stock(ch.exclusiveQueue(), "before"), ch.openChannel()
		c := consuming.consume(queue)
		held := c.getMessages(1)[0]
		c.expectOK(&wire.BasicCancel{ConsumerTag: c.tag})
		c.publish("", queue, "after")
		c.call(&wire.BasicAck{DeliveryTag: held.DeliveryTag})
		c.expectServing()
		s.Expect(bodies(c.stragglers())).To(specs.HavePayloads(), "after cancel-ok")
		c.expectClosed()
		ch.expectQueued(queue, "after")
	})

	spec("consume/cancel-deleted", "takes a cancel after the queue is gone", cites("basic.cancel.01"), func(s *session) {
		ch := s.channel()
		queue := ch.exclusiveQueue()
		c := ch.consume(queue)
		ch.openChannel().prepare(&wire.QueueDelete{Queue: queue})
		ch.call(&wire.BasicCancel{ConsumerTag: c.tag}) // "ignore" leaves it open whether cancel-ok comes
		ch.expectServing()
	})
})
