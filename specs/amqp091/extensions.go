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

// Confirming puts the channel in confirm mode, or makes the spec na.
func (ch *Channel) Confirming() *Channel {
	ch.s.Uses(confirms)
	ch.Do(&wire.ConfirmSelect{})
	return ch
}

func isConfirm(c command) bool { return is[*wire.BasicAck](c) || is[*wire.BasicNack](c) }

// Confirms judges that the publishes numbered up to n are each confirmed once, and returns which were acknowledged.
func (ch *Channel) Confirms(n uint64) map[uint64]bool {
	acked := map[uint64]bool{}
	for uint64(len(acked)) < n {
		a := ch.Next(ch.s.Patience(), isConfirm)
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
func (ch *Channel) expires() bool {
	queue := ch.Queue(number("x-message-ttl", 1))
	ch.Publish("", queue, "stale")
	ch.Stock(ch.Queue(), "later") // so that a slow broker's empty queue is not taken for expiry
	ch.s.Sleep(ch.s.Quiet())
	return is[*wire.BasicGetEmpty](ch.Do(&wire.BasicGet{Queue: queue, NoAck: true}).command)
}

// withDeadLetters returns a queue, and a consumer of what it dead-letters.
func (ch *Channel) withDeadLetters() (string, *Consumer) {
	exchange := ch.Exchange("fanout")
	return ch.Queue(text("x-dead-letter-exchange", exchange)), ch.Consume(ch.Bound(exchange, ""))
}

// deadLetters rejects one message and acknowledges another, and returns what is dead-lettered.
func (ch *Channel) deadLetters() []message {
	queue, dead := ch.withDeadLetters()
	ch.Stock(queue, "acknowledged", "rejected")
	ch.Call(&wire.BasicAck{DeliveryTag: ch.Get(queue).DeliveryTag})
	ch.Call(&wire.BasicReject{DeliveryTag: ch.Get(queue).DeliveryTag})
	return dead.optional(deadLettering)
}

// optional returns what a feature brings. A broker that lacks it brings nothing, so only a claimed one gets our full patience.
func (c *Consumer) optional(feature *specs.Setting) []message {
	if c.s.Values.On(feature) {
		return c.Any(c.s.Patience())
	}
	return c.Any(5 * c.s.Quiet())
}

var _ = Describe("5 Extensions", func() {
	Spec("confirm/each-publish", "confirms each publish once, routable or not, counting from 1", extension("extension.confirm.all-messages"), func(s *Session) {
		ch := s.Channel()
		queue := ch.Queue()
		ch.Publish("", queue, "not counted")
		ch.Confirming().Publish("", queue, series(10)...)
		ch.Publish("", s.NewName(), "unroutable")
		ch.Confirms(11)
		a := ch.Next(s.Quiet(), isConfirm)
		s.Require(a.scope == silent, "no further confirm", "%s", a)
	})
	Spec("confirm/after-return", "returns a mandatory message before it confirms it", extension("extension.confirm.unroutable"), func(s *Session) {
		ch := s.Channel().Confirming()
		ch.Post(&wire.BasicPublish{RoutingKey: s.NewName(), Mandatory: true}, wire.Properties{}, "a")
		a := ch.Next(s.Patience(), func(command) bool { return true })
		if isConfirm(a.command) && !ch.Next(s.Quiet(), is[*wire.BasicReturn]).ok() {
			s.NA("the broker does not return mandatory messages")
		}
		s.Require(is[*wire.BasicReturn](a.command), "basic.return first", "%s", a)
		ch.Confirms(1)
	})
	Spec("confirm/not-transactional", "refuses confirms on a transactional channel", extension("extension.confirm.not-transactional"), func(s *Session) {
		s.Uses(confirms)
		s.Refuses(s.Channel().Transactional().Try(&wire.ConfirmSelect{}), anyChannelException, anyConnectionException)
	})

	Spec("nack/multiple", "drops or requeues the deliveries that a nack covers", extension("extension.nack"), func(s *Session) {
		s.Uses(nack)
		ch := s.Channel()
		queue, c, held := ch.delivered(5)
		c.Cancel()
		c.Call(&wire.BasicNack{DeliveryTag: held[1].DeliveryTag, Multiple: true})
		c.Call(&wire.BasicNack{DeliveryTag: held[3].DeliveryTag, Requeue: true})
		c.Grants(ping())
		ch.Holds(queue, "4")
		c.Shut()
		ch.Holds(queue, "3", "5")
	})
	Spec("cancel-notify/queue-deleted", "tells a consumer that asks for it, and no other, that its queue is gone",
		extension("extension.cancel-notify"), func(s *Session) {
			s.Uses(cancelNotify)
			plain := s.Channel()
			queue := plain.SharedQueue()
			plain.Consume(queue)
			s.Login.Capabilities = []string{"consumer_cancel_notify"}
			c := s.Channel().Consume(queue)
			plain.Do(&wire.QueueDelete{Queue: queue})
			a := c.Next(s.Patience(), is[*wire.BasicCancel])
			m, _ := a.Method.(*wire.BasicCancel)
			s.Require(m != nil && m.ConsumerTag == c.tag, "basic.cancel with the consumer's tag", "%s", a)
			a = plain.Next(s.Quiet(), is[*wire.BasicCancel])
			s.Require(a.scope == silent, "nothing for the client that did not ask", "%s", a)
		})

	Spec("dead-letter/rejected", "dead-letters a rejected message", extension("extension.dead-letter"), func(s *Session) {
		s.Uses(deadLettering)
		got := s.Channel().deadLetters()
		s.Offers(deadLettering, len(got) > 0, "a rejected message to be dead-lettered")
		s.Are("as dead letters", []string{"rejected"}, bodies(got))
	})
	Spec("dead-letter/expired", "dead-letters an expired message", extension("extension.dead-letter").Takes(pause), func(s *Session) {
		s.Uses(deadLettering)
		s.Uses(messageTTL)
		ch := s.Channel()
		if !ch.expires() {
			s.Lacks(messageTTL, "x-message-ttl has no effect")
		}
		queue, dead := ch.withDeadLetters()
		ch.Post(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{Expiration: "10"}, "expired")
		got := dead.optional(deadLettering)
		s.Offers(deadLettering, len(got) > 0, "an expired message to be dead-lettered")
		s.Are("as dead letters", []string{"expired"}, bodies(got))
	})
	Spec("ttl/expiry", "delivers a message within its time to live, and not after", extension("extension.ttl").Takes(2*time.Second), func(s *Session) {
		s.Uses(messageTTL)
		ch := s.Channel()
		s.Offers(messageTTL, ch.expires(), "x-message-ttl to expire a message")
		queue := ch.Queue(longTTL)
		ch.Post(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{Expiration: "1"}, "stale")
		ch.Post(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{Expiration: "600000"}, "fresh")
		ch.Do(ping())
		s.Sleep(s.Quiet())
		ch.Routed(queue, "", "fresh")
	})
	Spec("priority/queue", "delivers priority 9 ahead of priority 0 from a queue with x-max-priority", extension("basic.06"), func(s *Session) {
		s.Uses(priorityQueues)
		s.Offers(priorityQueues, s.Channel().prioritises(maxPriority), "the message of priority 9 first")
	})

	Spec("exchange-bind/routes", "routes from one exchange to another while they are bound", extension("extension.exchange.bind"), func(s *Session) {
		s.Uses(exchangeBindings)
		ch := s.Channel()
		link := wire.ExchangeBind{Source: ch.Exchange("direct"), Destination: ch.Exchange("fanout"), RoutingKey: "k"}
		queue := ch.Bound(link.Destination, "")
		ch.Grants(&link)
		ch.Publish(link.Source, "k", "bound")
		ch.Publish(link.Source, "other", "other key")
		ch.Grants((*wire.ExchangeUnbind)(&link))
		ch.Publish(link.Source, "k", "unbound")
		ch.Holds(queue, "bound")
	})
	Spec("exchange-bind/cycle", "delivers once through repeated and circular bindings", extension("extension.exchange.bind.unique"), func(s *Session) {
		s.Uses(exchangeBindings)
		ch := s.Channel()
		a, b := ch.Exchange("fanout"), ch.Exchange("fanout")
		queue := ch.Bound(b, "")
		for pair := range slices.Chunk([]string{a, b, a, b, b, a, b, b}, 2) {
			ch.Grants(&wire.ExchangeBind{Source: pair[0], Destination: pair[1]})
		}
		ch.Publish(a, "", "once")
		ch.Holds(queue, "once")
	})
})
