package amqp091

import (
	"iter"
	"maps"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/specs"
)

// inOrder ranges over a table by slug.
func inOrder[V any](table map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, slug := range slices.Sorted(maps.Keys(table)) {
			if !yield(slug, table[slug]) {
				return
			}
		}
	}
}

// endings are the ways in which a channel ends (4.5).
var endings = map[string]func(*channel){
	"channel-close":     (*channel).close,
	"channel-exception": func(ch *channel) { ch.request(passiveExchange(ch.s.newName())) },
	"connection-close":  func(ch *channel) { ch.on(0).prepare(goodbye()) },
	"cut":               func(ch *channel) { ch.Cut() },
	"reset":             func(ch *channel) { ch.Reset() },
}

// delivered returns a consumer that holds n messages unacknowledged, on a channel of its own.
func (ch *channel) delivered(n int) (queue string, c *consumer, held []message) {
	queue = ch.stock(ch.exclusiveQueue(), series(n)...)
	c = ch.openChannel().consume(queue)
	return queue, c, c.getMessages(n)
}

// expectResentFlagged judges what a recover brings. "Zero or more messages may be redelivered", so it is na if none comes.
func (c *consumer) expectResentFlagged(id string) {
	again := c.tryMessages(5 * c.s.Quiet())
	if len(again) == 0 {
		c.s.NA("the broker resent nothing, as it may")
	}
	c.s.CheckThat(id, again).To(beRedelivered())
}

var _ = describe("3.1.8 Acknowledgements", func() {
	const exists = "basic.ack.multiple.exists"
	failed := exception(wire.PreconditionFailed)

	spec("ack/automatic", "removes a message on delivery to a no-ack consumer", cites("basic.09"), func(s *session) {
		ch := s.channel()
		queue, other := ch.stock(ch.exclusiveQueue(), "a"), ch.openChannel()
		other.expectOK(&wire.BasicConsume{Queue: queue, ConsumerTag: "c", NoAck: true})
		(&consumer{other, "c"}).expectMessages(1)
		other.expectClosed()
		ch.publish("", queue, "b")
		ch.expectQueued(queue, "b")
	})

	spec("ack/explicit", "removes the acknowledged messages, and only those", cites("basic.10"), func(s *session) {
		ch := s.channel()
		queue, c, held := ch.delivered(4)
		c.call(&wire.BasicAck{DeliveryTag: held[3].DeliveryTag})
		c.call(&wire.BasicAck{DeliveryTag: held[1].DeliveryTag})
		c.expectClosed()
		ch.expectQueued(queue, "1", "3")
	})

	spec("ack/tags", "gives each delivery a tag of its own, never zero, and flags no first delivery",
		cites("domain.delivery-tag.non-zero AMQP091-delivery-tag-1 AMQP091-redelivered-1"), func(s *session) {
			ch := s.channel()
			queue := ch.stock(ch.exclusiveQueue(), series(3)...)
			got := append([]message{ch.fetch(queue)}, ch.consume(queue).getMessages(2)...)
			s.witness("domain.delivery-tag.non-zero", "AMQP091-delivery-tag-1")
			s.Judging("AMQP091-redelivered-1")
			s.Require(!slices.ContainsFunc(got, func(m message) bool { return m.Redelivered }), "no redelivered flag", "it is set")
		})

	spec("ack/multiple", "settles every delivery up to the tag", cites("AMQP091-basic.ack-1"), func(s *session) {
		ch := s.channel()
		queue, c, held := ch.delivered(3)
		c.call(&wire.BasicAck{DeliveryTag: held[1].DeliveryTag, Multiple: true})
		c.expectClosed()
		ch.expectQueued(queue, "3")
	})

	spec("ack/all", "settles every delivery for tag zero with multiple", cites("AMQP091-basic.ack-1"), func(s *session) {
		ch := s.channel()
		queue, c, _ := ch.delivered(3)
		c.call(&wire.BasicAck{Multiple: true})
		c.expectServing()
		c.expectClosed()
		ch.publish("", queue, "later")
		ch.expectQueued(queue, "later")
	})

	spec("ack/unknown-tag", "raises 406 for a tag that was never delivered", cites(exists), func(s *session) {
		_, c, held := s.channel().delivered(1)
		s.Expect(c.request(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag + 1000})).To(beRefusal(failed))
	})

	spec("ack/twice", "raises 406 for a second ack of one delivery", cites(exists), func(s *session) {
		_, c, held := s.channel().delivered(1)
		c.call(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag})
		c.expectServing()
		s.Expect(c.request(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag})).To(beRefusal(failed))
	})

	spec("ack/other-channel", "raises 406 for another channel's tag", cites(exists).Enforces("domain.delivery-tag.channel-local"), func(s *session) {
		ch := s.channel()
		_, _, held := ch.delivered(1)
		s.Expect(ch.request(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag})).To(beRefusal(failed))
	})

	spec("ack/unknown-tag-in-transaction", "raises 406 for an unknown tag before the commit", cites(exists), func(s *session) {
		s.Expect(s.channel().transactional().request(&wire.BasicAck{DeliveryTag: 1000})).To(beRefusal(failed))
	})

	spec("reject/discard", "drops a message that is rejected without requeue", cites("AMQP091-basic.reject-1"), func(s *session) {
		ch := s.channel()
		queue, c, held := ch.delivered(2)
		c.call(&wire.BasicReject{DeliveryTag: held[0].DeliveryTag})
		c.expectClosed()
		ch.expectQueued(queue, "2")
	})

	spec("reject/requeue", "gives a rejected message to another consumer",
		cites("basic.reject.02").Also("domain.redelivered.implementation"), func(s *session) {
			ch := s.channel()
			queue := ch.stock(ch.sharedQueue(), "a")
			ch.call(&wire.BasicReject{DeliveryTag: ch.fetch(queue).DeliveryTag, Requeue: true})
			ch.expectServing()
			s.CheckThat("domain.redelivered.implementation", s.channel().expectQueued(queue, "a")).To(beRedelivered())
		})

	// The rule goes on to allow a redelivery "at a later stage", and deployed clients count on a prompt one.
	spec("reject/not-straight-back", "does not hand a requeued message straight back",
		cites("basic.reject.requeue.01").When(dialect, letter), func(s *session) {
			_, c, held := s.channel().delivered(1)
			c.call(&wire.BasicReject{DeliveryTag: held[0].DeliveryTag, Requeue: true})
			s.Expect(bodies(c.stragglers())).To(specs.HavePayloads(), "on the same channel")
		})

	spec("reject/unknown-tag", "raises 406 for rejecting an unknown tag", cites("errata.21").When(dialect, amended), func(s *session) {
		s.Expect(s.channel().request(&wire.BasicReject{DeliveryTag: 1000})).To(beRefusal(failed))
	})

	spec("recover/requeue", "flags the messages that it requeues for recover", cites("basic.recover.01"), func(s *session) {
		_, c, _ := s.channel().delivered(2)
		c.expectOK(&wire.BasicRecover{Requeue: true})
		c.expectResentFlagged("basic.recover.01")
	})

	spec("recover/async", "flags the messages that it resends for recover-async", cites("basic.recover-async.01"), func(s *session) {
		_, c, _ := s.channel().delivered(2)
		c.call(&wire.BasicRecoverAsync{Requeue: true})
		if !c.ping().ok() {
			s.NA("the broker does not have this deprecated method")
		}
		c.expectResentFlagged("basic.recover-async.01")
	})

	spec("recover/original", "resends to the original consumer when requeue is not set", cites("AMQP091-basic.recover-1").Also("basic.recover.01"), func(s *session) {
		ch := s.channel()
		queue, c, _ := ch.delivered(2)
		other := ch.consume(queue)
		c.expectOK(&wire.BasicRecover{})
		s.Expect(bodies(other.stragglers())).To(specs.HavePayloads(), "for another consumer")
		c.expectResentFlagged("basic.recover.01")
	})
})
