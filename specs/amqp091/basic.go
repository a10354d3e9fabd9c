package amqp091

import (
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

var _ = Describe("2.2.8 The basic class: publishing and getting", func() {
	Spec("publish/missing-exchange", "raises 404 for a publish to a missing exchange", cites("basic.publish.exchange.must-exist"), func(s *Session) {
		ch := s.Channel()
		ch.Publish(s.NewName(), "k", "a")
		s.Refuses(ch.Reaction(), exception(wire.NotFound))
	})
	Spec("publish/unroutable", "drops an unroutable message in silence", cites("AMQP091-basic.publish-1"), func(s *Session) {
		ch := s.Channel()
		ch.Publish(ch.Exchange("direct"), "k", "a")
		ch.Publish("", s.NewName(), "a")
		ch.Grants(ping())
		a := ch.Next(s.Quiet(), is[*wire.BasicReturn])
		s.Require(a.scope == silent, "no reaction", "%s", a)
	})
	Spec("publish/mandatory", "returns a mandatory message that reaches no queue", cites("basic.publish.mandatory.01"), func(s *Session) {
		ch := s.Channel()
		exchange := ch.Exchange("direct")
		ch.Bound(exchange, "bound")
		for _, key := range []string{"bound", "unbound"} {
			ch.Post(&wire.BasicPublish{Exchange: exchange, RoutingKey: key, Mandatory: true}, wire.Properties{MessageID: key}, key)
		}
		ch.returns(exchange, "unbound")
	})
	Spec("publish/immediate", "returns an immediate message that no consumer can take", cites("basic.publish.immediate.01"), func(s *Session) {
		ch := s.Channel()
		queue := ch.Queue()
		ch.Post(&wire.BasicPublish{RoutingKey: queue, Immediate: true}, wire.Properties{MessageID: queue}, queue)
		ch.returns("", queue)
	})
	Spec("get/next-then-empty", "hands over one message for each get, then get-empty", cites("AMQP091-basic.get-1"), func(s *Session) {
		ch := s.Channel()
		request := &wire.BasicGet{Queue: ch.Stock(ch.Queue(), "1", "2"), NoAck: true}
		for _, want := range series(2) {
			a := ch.Grants(request)
			s.Require(is[*wire.BasicGetOk](a.command) && string(a.Body) == want, "basic.get-ok with "+want, "%s with %q", a, a.Body)
		}
		a := ch.Grants(request)
		s.Require(is[*wire.BasicGetEmpty](a.command), "basic.get-empty", "%s", a)
	})
})

// returns judges that a message comes back whose key, body and message-id are all key.
func (ch *Channel) returns(exchange, key string) {
	a := ch.Next(ch.s.Patience(), is[*wire.BasicReturn])
	m, _ := a.Method.(*wire.BasicReturn)
	ch.s.Require(m != nil && m.Exchange == exchange && m.RoutingKey == key && string(a.Body) == key && a.Properties.MessageID == key,
		"basic.return with the message as it was published", "%s", a)
}

var _ = Describe("3.1.6 Consumers", func() {
	Spec("consume/tags", "returns the client's consumer tag, and makes unique ones for blanks", cites("AMQP091-basic.consume-1"), func(s *Session) {
		ch := s.Channel()
		queue := ch.Queue()
		var tags []string
		for _, asked := range []string{"mine", "", ""} {
			tag := ch.Grants(&wire.BasicConsume{Queue: queue, ConsumerTag: asked}).Method.(*wire.BasicConsumeOk).ConsumerTag
			s.Require(tag != "" && !slices.Contains(tags, tag) && (asked == "" || tag == asked), "our tag, or a new one for a blank", "%q for %q, after %q", tag, asked, tags)
			tags = append(tags, tag)
		}
	})
	Spec("consume/tag-in-use", "raises 530 for a consumer tag that is in use", cites("basic.consume.consumer-tag.01"), func(s *Session) {
		ch := s.Channel()
		c := ch.Consume(ch.Queue())
		s.Refuses(ch.Try(&wire.BasicConsume{Queue: ch.Queue(), ConsumerTag: c.tag}), exception(wire.NotAllowed))
	})
	Spec("consume/tag-is-local", "keeps the same consumer tag on two channels apart", cites("basic.consume.consumer-tag.02"), func(s *Session) {
		ch := s.Channel()
		queue, other := ch.Queue(), ch.Channel()
		c := ch.Consume(queue)
		other.Grants(&wire.BasicConsume{Queue: ch.Queue(), ConsumerTag: c.tag})
		other.Grants(&wire.BasicCancel{ConsumerTag: c.tag})
		ch.Publish("", queue, "a")
		c.Receives(1)
	})
	Spec("consume/sixteen", "has 16 consumers on a queue", cites("basic.consume.01"), func(s *Session) {
		ch := s.Channel()
		queue := ch.Queue()
		for range 16 {
			ch.Grants(&wire.BasicConsume{Queue: queue})
		}
	})
	Spec("consume/exclusive-late", "raises 403 for an exclusive consumer on a queue in use", cites("basic.consume.exclusive.01"), func(s *Session) {
		ch := s.Channel()
		queue := ch.SharedQueue()
		ch.Consume(queue)
		s.Refuses(s.Channel().Try(&wire.BasicConsume{Queue: queue, Exclusive: true}), exception(wire.AccessRefused))
	})
	Spec("consume/exclusive-held", "admits no consumer beside an exclusive one", cites("AMQP091-basic.consume-2"), func(s *Session) {
		ch := s.Channel()
		queue := ch.SharedQueue()
		ch.Subscribe(wire.BasicConsume{Queue: queue, Exclusive: true})
		s.Refuses(s.Channel().Try(&wire.BasicConsume{Queue: queue}), anyChannelException)
	})
	Spec("consume/no-local", "keeps a connection's own messages from its no-local consumer", cites("AMQP091-no-local-1"), func(s *Session) {
		ch, other := s.Channel(), s.Channel()
		queue := ch.SharedQueue()
		ch.Grants(&wire.BasicConsume{Queue: queue, ConsumerTag: "c", NoLocal: true, NoAck: true})
		c := &Consumer{ch, "c"}
		other.Publish("", queue, "foreign")
		c.Primed(1)
		ch.Publish("", queue, "own")
		s.Are("of its own", nil, bodies(c.Stragglers()))
	})
	// The standard prescribes no order of turns, so each consumer has room for half.
	Spec("consume/round-robin", "shares a queue's messages among its consumers, each message to one",
		cites("AMQP091-3.1.4-1", "AMQP091-3.1.4-2"), func(s *Session) {
			first, second := s.Channel(), s.Channel()
			queue := first.SharedQueue()
			first.Do(&wire.BasicQos{PrefetchCount: 3})
			second.Do(&wire.BasicQos{PrefetchCount: 3})
			a, b := first.Consume(queue), second.Consume(queue)
			first.Publish("", queue, series(6)...)
			s.Judging("AMQP091-3.1.4-2")
			ofA, ofB := a.Receives(1), b.Receives(1)
			ofA, ofB = append(ofA, a.Stragglers()...), append(ofB, b.Stragglers()...)
			s.Note("one consumer got %s, and the other %s", list(bodies(ofA)), list(bodies(ofB)))
			s.Judging("AMQP091-3.1.4-1")
			got := slices.Sorted(slices.Values(bodies(slices.Concat(ofA, ofB))))
			s.Are("once each", slices.Compact(slices.Clone(got)), got)
		})
	Spec("consume/reply-first", "sends consume-ok before the first delivery", cites("AMQP091-4.6-1"), func(s *Session) {
		ch := s.Channel()
		ch.Consume(ch.Stock(ch.Queue(), series(5)...)).Primed(5)
		s.Witness("AMQP091-4.6-1")
	})
	Spec("consume/cancel", "delivers nothing after cancel-ok, and still takes acknowledgements", cites("AMQP091-basic.cancel-1"), func(s *Session) {
		ch := s.Channel()
		queue, consuming := ch.Stock(ch.Queue(), "before"), ch.Channel()
		c := consuming.Consume(queue)
		held := c.Primed(1)[0]
		c.Grants(&wire.BasicCancel{ConsumerTag: c.tag})
		c.Publish("", queue, "after")
		c.Call(&wire.BasicAck{DeliveryTag: held.DeliveryTag})
		c.Grants(ping())
		s.Are("after cancel-ok", nil, bodies(c.Stragglers()))
		c.Shut()
		ch.Holds(queue, "after")
	})
	Spec("consume/cancel-deleted", "takes a cancel after the queue is gone", cites("basic.cancel.01"), func(s *Session) {
		ch := s.Channel()
		queue := ch.Queue()
		c := ch.Consume(queue)
		ch.Channel().Do(&wire.QueueDelete{Queue: queue})
		ch.Call(&wire.BasicCancel{ConsumerTag: c.tag}) // "ignore" leaves it open whether cancel-ok comes
		ch.Grants(ping())
	})
})

var _ = Describe("3.1.7 Quality of service", func() {
	const window = "basic.qos.prefetch-count.01"

	Spec("qos/prefetch-count", "sends no more than prefetch-count ahead, and goes on after each ack", cites(window), func(s *Session) {
		ch := s.Channel()
		queue := ch.Stock(ch.Queue(), series(5)...)
		ch.Grants(&wire.BasicQos{PrefetchCount: 2})
		c := ch.Consume(queue)
		held := append(c.Primed(1), c.Stragglers()...)
		s.Require(len(held) <= 2, "at most 2 deliveries", "%d", len(held))
		ch.Call(&wire.BasicAck{DeliveryTag: held[0].DeliveryTag})
		held = append(held[1:], c.Stragglers()...)
		s.Require(len(held) <= 2, "at most 2 unacknowledged deliveries", "%d", len(held))
		ch.Call(&wire.BasicAck{Multiple: true})
		c.Receives(1)
	})
	Spec("qos/prefetch-size", "sends a message over prefetch-size alone, and none beside it",
		cites("basic.qos.prefetch-size.01").Also(window), func(s *Session) {
			ch := s.Channel()
			large := strings.Repeat("x", 1000)
			queue := ch.Stock(ch.Queue(), large, large)
			ch.Grants(&wire.BasicQos{PrefetchSize: 100, PrefetchCount: 5})
			c := ch.Consume(queue)
			c.Receives(1)
			s.Check(window, len(c.Stragglers()) == 0, "no second delivery", "it came")
		})
	Spec("qos/no-ack", "does not limit a no-ack consumer", cites("AMQP091-basic.qos-1"), func(s *Session) {
		ch := s.Channel()
		queue := ch.Stock(ch.Queue(), series(5)...)
		ch.Do(&wire.BasicQos{PrefetchCount: 1})
		ch.Subscribe(wire.BasicConsume{Queue: queue, NoAck: true}).Receives(5)
	})
	// Deployed brokers apply the limit to each consumer, or with global to the channel.
	for _, slug := range []string{"channel", "connection"} {
		Spec("qos/shared-by-"+slug, "shares one prefetch window across the "+slug, cites("AMQP091-basic.qos-2").When(dialect, letter), func(s *Session) {
			first := s.Channel()
			second := first
			if slug == "connection" {
				second = first.Channel()
			}
			queue := first.Stock(first.Queue(), series(4)...)
			first.Grants(&wire.BasicQos{PrefetchCount: 1, Global: second != first})
			first.Consume(queue).Primed(1)
			s.Are("for a second consumer", nil, bodies(second.Consume(queue).Stragglers()))
		})
	}
})
