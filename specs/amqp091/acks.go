package amqp091

import (
	"iter"
	"maps"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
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
var endings = map[string]func(*Channel){
	"channel-close":     (*Channel).Shut,
	"channel-exception": func(ch *Channel) { ch.Try(passiveExchange(ch.s.NewName())) },
	"connection-close":  func(ch *Channel) { ch.On(0).Do(goodbye()) },
	"cut":               func(ch *Channel) { ch.Cut() },
	"reset":             func(ch *Channel) { ch.Reset() },
}

// delivered returns a consumer that holds n messages unacknowledged, on a channel of its own.
func (ch *Channel) delivered(n int) (queue string, c *Consumer, held []message) {
	queue = ch.Stock(ch.Queue(), series(n)...)
	c = ch.Channel().Consume(queue)
	return queue, c, c.Primed(n)
}

func (s *Session) flagged(id string, messages []message) {
	unflagged := slices.DeleteFunc(slices.Clone(messages), func(m message) bool { return m.Redelivered })
	s.Check(id, len(unflagged) == 0, "the redelivered flag", "no flag on %s", list(bodies(unflagged)))
}

var _ = Describe("3.1.8 Acknowledgements", func() {
	const exists = "basic.ack.multiple.exists"
	failed := exception(wire.PreconditionFailed)

	Spec("ack/automatic", "removes a message on delivery to a no-ack consumer", cites("basic.09"), func(s *Session) {
		ch := s.Channel()
		queue, other := ch.Stock(ch.Queue(), "a"), ch.Channel()
		other.Grants(&wire.BasicConsume{Queue: queue, ConsumerTag: "c", NoAck: true})
		(&Consumer{other, "c"}).Receives(1)
		other.Shut()
		ch.Publish("", queue, "b")
		ch.Holds(queue, "b")
	})
	Spec("ack/explicit", "removes the acknowledged messages, and only those", cites("basic.10"), func(s *Session) {
		ch := s.Channel()
		queue, c, held := ch.delivered(4)
		c.Call(&wire.BasicAck{DeliveryTag: held[3].DeliveryTag})
		c.Call(&wire.BasicAck{DeliveryTag: held[1].DeliveryTag})
		c.Shut()
		ch.Holds(queue, "1", "3")
	})
	Spec("ack/tags", "gives each delivery a tag of its own, never zero, and flags no first delivery",
		cites("domain.delivery-tag.non-zero", "AMQP091-delivery-tag-1", "AMQP091-redelivered-1"), func(s *Session) {
			ch := s.Channel()
			queue := ch.Stock(ch.Queue(), series(3)...)
			got := append([]message{ch.Get(queue)}, ch.Consume(queue).Primed(2)...)
			s.Witness("domain.delivery-tag.non-zero", "AMQP091-delivery-tag-1")
			s.Judging("AMQP091-redelivered-1")
			s.Require(!slices.ContainsFunc(got, func(m message) bool { return m.Redelivered }), "no redelivered flag", "it is set")
		})
	Spec("ack/multiple", "settles every delivery up to the tag", cites("AMQP091-basic.ack-1"), func(s *Session) {
		ch := s.Channel()
		queue, c, held := ch.delivered(3)
		c.Call(&wire.BasicAck{DeliveryTag: held[1].DeliveryTag, Multiple: true})
		c.Shut()
		ch.Holds(queue, "3")
	})
	Spec("ack/all", "settles every delivery for tag zero with multiple", cites("AMQP091-basic.ack-1"), func(s *Session) {
		ch := s.Channel()
		queue, c, _ := ch.delivered(3)
		c.Call(&wire.BasicAck{Multiple: true})
		c.Grants(ping())
		c.Shut()
		ch.Publish("", queue, "later")
		ch.Holds(queue, "later")
	})
	Spec("ack/unknown-tag", "raises 406 for a tag that was never delivered", cites(exists), func(s *Session) {
		_, c, held := s.Channel().delivered(1)
		s.Refuses(c.Try(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag + 1000}), failed)
	})
	Spec("ack/twice", "raises 406 for a second ack of one delivery", cites(exists), func(s *Session) {
		_, c, held := s.Channel().delivered(1)
		c.Call(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag})
		c.Do(ping())
		s.Refuses(c.Try(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag}), failed)
	})
	Spec("ack/other-channel", "raises 406 for another channel's tag", cites(exists).Enforces("domain.delivery-tag.channel-local"), func(s *Session) {
		ch := s.Channel()
		_, _, held := ch.delivered(1)
		s.Refuses(ch.Try(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag}), failed)
	})
	Spec("ack/unknown-tag-in-transaction", "raises 406 for an unknown tag before the commit", cites(exists), func(s *Session) {
		s.Refuses(s.Channel().Transactional().Try(&wire.BasicAck{DeliveryTag: 1000}), failed)
	})

	Spec("reject/discard", "drops a message that is rejected without requeue", cites("AMQP091-basic.reject-1"), func(s *Session) {
		ch := s.Channel()
		queue, c, held := ch.delivered(2)
		c.Call(&wire.BasicReject{DeliveryTag: held[0].DeliveryTag})
		c.Shut()
		ch.Holds(queue, "2")
	})
	Spec("reject/requeue", "gives a rejected message to another consumer",
		cites("basic.reject.02").Also("domain.redelivered.implementation"), func(s *Session) {
			ch := s.Channel()
			queue := ch.Stock(ch.SharedQueue(), "a")
			ch.Call(&wire.BasicReject{DeliveryTag: ch.Get(queue).DeliveryTag, Requeue: true})
			s.flagged("domain.redelivered.implementation", s.Channel().Holds(queue, "a"))
		})
	// The rule goes on to allow a redelivery "at a later stage", and deployed clients count on a prompt one.
	Spec("reject/not-straight-back", "does not hand a requeued message straight back",
		cites("basic.reject.requeue.01").When(dialect, letter), func(s *Session) {
			_, c, held := s.Channel().delivered(1)
			c.Call(&wire.BasicReject{DeliveryTag: held[0].DeliveryTag, Requeue: true})
			s.Are("on the same channel", nil, bodies(c.Stragglers()))
		})
	Spec("reject/unknown-tag", "raises 406 for rejecting an unknown tag", cites("errata.21").When(dialect, amended), func(s *Session) {
		s.Refuses(s.Channel().Try(&wire.BasicReject{DeliveryTag: 1000}), failed)
	})

	// "Zero or more messages may be redelivered", so only those that come are judged.
	resent := func(c *Consumer, id string) {
		again := c.Any(5 * c.s.Quiet())
		if len(again) == 0 {
			c.s.NA("the broker resent nothing, as it may")
		}
		c.s.flagged(id, again)
	}
	Spec("recover/requeue", "flags the messages that it requeues for recover", cites("basic.recover.01"), func(s *Session) {
		_, c, _ := s.Channel().delivered(2)
		c.Grants(&wire.BasicRecover{Requeue: true})
		resent(c, "basic.recover.01")
	})
	Spec("recover/async", "flags the messages that it resends for recover-async", cites("basic.recover-async.01"), func(s *Session) {
		_, c, _ := s.Channel().delivered(2)
		if c.Call(&wire.BasicRecoverAsync{Requeue: true}); !c.Try(ping()).ok() {
			s.NA("the broker does not have this deprecated method")
		}
		resent(c, "basic.recover-async.01")
	})
	Spec("recover/original", "resends to the original consumer when requeue is not set", cites("AMQP091-basic.recover-1").Also("basic.recover.01"), func(s *Session) {
		ch := s.Channel()
		queue, c, _ := ch.delivered(2)
		other := ch.Consume(queue)
		c.Grants(&wire.BasicRecover{})
		s.Are("for another consumer", nil, bodies(other.Stragglers()))
		resent(c, "basic.recover.01")
	})
})

var _ = Describe("4.5 Channel closure", func() {
	for slug, end := range inOrder(endings) {
		Spec("requeue/"+slug, "requeues unacknowledged messages after a "+slug,
			cites("AMQP091-4.5-1").Also("domain.redelivered.implementation"), func(s *Session) {
				ch, holder := s.Channel(), s.Channel()
				queue := ch.Stock(ch.SharedQueue(), series(3)...)
				holder.Get(queue)
				holder.Consume(queue).Primed(2)
				end(holder)
				s.flagged("domain.redelivered.implementation", ch.Holds(queue, series(3)...))
			})
	}
})
