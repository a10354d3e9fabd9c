package amqp091

import (
	"slices"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/specs"
)

// extension cites a requirement that only the default dialect has.
func extension(ids ...string) specs.Traits { return cites(ids...).When(dialect, amended) }

var maxPriority = number("x-max-priority", 9)

// confirming puts the channel in confirm mode, or makes the spec na.
func (ch *channel) confirming() *channel {
	ch.s.Uses(confirms)
	ch.prepare(&wire.ConfirmSelect{})
	return ch
}

func isConfirm(c command) bool { return is[*wire.BasicAck](c) || is[*wire.BasicNack](c) }

// expectConfirms holds that the publishes numbered up to n are each confirmed once, and returns which were acknowledged.
func (ch *channel) expectConfirms(n uint64) map[uint64]bool {
	acked := map[uint64]bool{}
	for uint64(len(acked)) < n {
		a := ch.next(ch.s.Patience(), isConfirm)
		ch.s.Require(a.ok(), "a confirm for each publish", "%d of %d, then %s", len(acked), n, a)
		ack, positive := a.Method.(*wire.BasicAck)
		if m, ok := a.Method.(*wire.BasicNack); ok {
			ack = &wire.BasicAck{DeliveryTag: m.DeliveryTag, Multiple: m.Multiple}
		}
		last := ack.DeliveryTag
		if ack.Multiple && last == 0 {
			last = n
		}
		_, twice := acked[last]
		ch.s.Require(1 <= last && last <= n && !twice, "a number that was published and is not yet confirmed", "%s", a)
		for tag := last; tag > 0 && (tag == last || ack.Multiple); tag-- {
			if _, done := acked[tag]; !done {
				acked[tag] = positive
			}
		}
	}
	return acked
}

// expires reports whether a queue's x-message-ttl removes a message.
func (ch *channel) expires() bool {
	queue := ch.exclusiveQueue(number("x-message-ttl", 1))
	ch.publish("", queue, "stale")
	ch.stock(ch.exclusiveQueue(), "later") // so that a slow broker's empty queue is not taken for expiry
	ch.s.Sleep(ch.s.Quiet())
	return is[*wire.BasicGetEmpty](ch.prepare(&wire.BasicGet{Queue: queue, NoAck: true}).command)
}

// withDeadLetters returns a queue, and a consumer of what it dead-letters.
func (ch *channel) withDeadLetters() (string, *consumer) {
	exchange := ch.exchange("fanout")
	return ch.exclusiveQueue(text("x-dead-letter-exchange", exchange)), ch.consume(ch.boundQueue(exchange, ""))
}

// deadLetters rejects one message and acknowledges another, and returns what is dead-lettered.
func (ch *channel) deadLetters() []message {
	queue, dead := ch.withDeadLetters()
	ch.stock(queue, "acknowledged", "rejected")
	ch.call(&wire.BasicAck{DeliveryTag: ch.fetch(queue).DeliveryTag})
	ch.call(&wire.BasicReject{DeliveryTag: ch.fetch(queue).DeliveryTag})
	return dead.optional(deadLettering)
}

// optional returns what a feature brings. A broker that lacks it brings nothing, so only a claimed one gets our full patience.
func (c *consumer) optional(feature *specs.Setting) []message {
	if c.s.Values.On(feature) {
		return c.tryMessages(c.s.Patience())
	}
	return c.tryMessages(5 * c.s.Quiet())
}

var _ = describe("5 Extensions", func() {
	spec("confirm/each-publish", "confirms each publish once, routable or not, counting from 1", extension("extension.confirm.all-messages"), func(s *session) {
		ch := s.channel()
		queue := ch.exclusiveQueue()
		ch.publish("", queue, "not counted")
		ch.confirming().publish("", queue, series(10)...)
		ch.publish("", s.newName(), "unroutable")
		ch.expectConfirms(11)
		a := ch.next(s.Quiet(), isConfirm)
		s.Expect(a).To(beSilence(), "no further confirm")
	})

	spec("confirm/after-return", "returns a mandatory message before it confirms it", extension("extension.confirm.unroutable"), func(s *session) {
		ch := s.channel().confirming()
		ch.publishWith(&wire.BasicPublish{RoutingKey: s.newName(), Mandatory: true}, wire.Properties{}, "a")
		a := ch.next(s.Patience(), isAny)
		if isConfirm(a.command) && !ch.next(s.Quiet(), is[*wire.BasicReturn]).ok() {
			s.NA("the broker does not return mandatory messages")
		}
		s.Expect(a).To(beMethod[*wire.BasicReturn](), "basic.return first")
		ch.expectConfirms(1)
	})

	spec("confirm/not-transactional", "refuses confirms on a transactional channel", extension("extension.confirm.not-transactional"), func(s *session) {
		s.Uses(confirms)
		s.Expect(s.channel().transactional().request(&wire.ConfirmSelect{})).To(beRefusal(anyChannelException, anyConnectionException))
	})

	spec("nack/multiple", "drops or requeues the deliveries that a nack covers", extension("extension.nack"), func(s *session) {
		s.Uses(nack)
		ch := s.channel()
		queue, c, held := ch.delivered(5)
		c.cancel()
		c.call(&wire.BasicNack{DeliveryTag: held[1].DeliveryTag, Multiple: true})
		c.call(&wire.BasicNack{DeliveryTag: held[3].DeliveryTag, Requeue: true})
		c.expectServing()
		ch.expectQueued(queue, "4")
		c.expectClosed()
		ch.expectQueued(queue, "3", "5")
	})

	spec("cancel-notify/queue-deleted", "tells a consumer that asks for it, and no other, that its queue is gone",
		extension("extension.cancel-notify"), func(s *session) {
			s.Uses(cancelNotify)
			plain := s.channel()
			queue := plain.sharedQueue()
			plain.consume(queue)
			s.nextLogin.Capabilities = []string{"consumer_cancel_notify"}
			c := s.channel().consume(queue)
			plain.prepare(&wire.QueueDelete{Queue: queue})
			a := c.next(s.Patience(), is[*wire.BasicCancel])
			m, _ := a.Method.(*wire.BasicCancel)
			s.Require(m != nil && m.ConsumerTag == c.tag, "basic.cancel with the consumer's tag", "%s", a)
			a = plain.next(s.Quiet(), is[*wire.BasicCancel])
			s.Expect(a).To(beSilence(), "nothing for the client that did not ask")
		})

	spec("dead-letter/rejected", "dead-letters a rejected message", extension("extension.dead-letter"), func(s *session) {
		s.Uses(deadLettering)
		got := s.channel().deadLetters()
		s.expectFeature(deadLettering, len(got) > 0, "a rejected message to be dead-lettered")
		s.Expect(bodies(got)).To(specs.HavePayloads("rejected"), "as dead letters")
	})

	spec("dead-letter/expired", "dead-letters an expired message", extension("extension.dead-letter").Takes(pause), func(s *session) {
		s.Uses(deadLettering)
		s.Uses(messageTTL)
		ch := s.channel()
		if !ch.expires() {
			s.Lacks(messageTTL, "x-message-ttl has no effect")
		}
		queue, dead := ch.withDeadLetters()
		ch.publishWith(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{Expiration: "10"}, "expired")
		got := dead.optional(deadLettering)
		s.expectFeature(deadLettering, len(got) > 0, "an expired message to be dead-lettered")
		s.Expect(bodies(got)).To(specs.HavePayloads("expired"), "as dead letters")
	})

	spec("ttl/expiry", "delivers a message within its time to live, and not after", extension("extension.ttl").Takes(2*time.Second), func(s *session) {
		s.Uses(messageTTL)
		ch := s.channel()
		s.expectFeature(messageTTL, ch.expires(), "x-message-ttl to expire a message")
		queue := ch.exclusiveQueue(longTTL)
		ch.publishWith(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{Expiration: "1"}, "stale")
		ch.publishWith(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{Expiration: "600000"}, "fresh")
		ch.expectServing()
		s.Sleep(s.Quiet())
		ch.expectRouted(queue, "", "fresh")
	})

	spec("priority/queue", "delivers priority 9 ahead of priority 0 from a queue with x-max-priority", extension("basic.06"), func(s *session) {
		s.Uses(priorityQueues)
		s.expectFeature(priorityQueues, s.channel().prioritises(maxPriority), "the message of priority 9 first")
	})

	spec("exchange-bind/routes", "routes from one exchange to another while they are bound", extension("extension.exchange.bind"), func(s *session) {
		s.Uses(exchangeBindings)
		ch := s.channel()
		link := wire.ExchangeBind{Source: ch.exchange("direct"), Destination: ch.exchange("fanout"), RoutingKey: "k"}
		queue := ch.boundQueue(link.Destination, "")
		ch.expectOK(&link)
		ch.publish(link.Source, "k", "bound")
		ch.publish(link.Source, "other", "other key")
		ch.expectOK((*wire.ExchangeUnbind)(&link))
		ch.publish(link.Source, "k", "unbound")
		ch.expectQueued(queue, "bound")
	})

	spec("exchange-bind/cycle", "delivers once through repeated and circular bindings", extension("extension.exchange.bind.unique"), func(s *session) {
		s.Uses(exchangeBindings)
		ch := s.channel()
		a, b := ch.exchange("fanout"), ch.exchange("fanout")
		queue := ch.boundQueue(b, "")
		for pair := range slices.Chunk([]string{a, b, a, b, b, a, b, b}, 2) {
			ch.expectOK(&wire.ExchangeBind{Source: pair[0], Destination: pair[1]})
		}
		ch.publish(a, "", "once")
		ch.expectQueued(queue, "once")
	})
})
