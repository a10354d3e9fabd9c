package amqp091

import (
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/vectors"
	golden "github.com/mqdrill/mqdrill/vectors/amqp091"
)

// roundTrip judges that a message comes back, and returns it.
func (ch *Channel) roundTrip(props wire.Properties, body string) message {
	queue := ch.Queue()
	c := ch.Subscribe(wire.BasicConsume{Queue: queue, NoAck: true})
	ch.Post(&wire.BasicPublish{RoutingKey: queue}, props, body)
	return c.Receives(1)[0]
}

// keeps judges that each header that was sent has come back. A broker may add others.
func (s *Session) keeps(sent, got wire.Table) {
	for _, f := range sent {
		s.Require(wire.Equivalent(f.Value, got.Get(f.Name)), "the header "+f.Name+" unchanged", "%#v in place of %#v", got.Get(f.Name), f.Value)
	}
}

var _ = Describe("3.1.1 Messages and content", func() {
	Spec("message/binary-body", "passes on any octets unaltered", cites("AMQP091-3.1.1-1"), func(s *Session) {
		body := " \x00\xce\r\nAMQP\x00\x00\x09\x01" + string(vectors.Bytes(s.Rand, 1000)) + "\x00\n "
		s.Are("as the body", []string{body}, []string{s.Channel().roundTrip(wire.Properties{}, body).body})
	})
	Spec("message/large-body", "passes on a body of several frames unaltered", cites("AMQP091-3.1.1-1"), func(s *Session) {
		s.Login.Tune.FrameMax = smallFrames
		body := "\x00" + string(vectors.Bytes(s.Rand, 5*smallFrames))
		s.Are("as the body", []string{body}, []string{s.Channel().roundTrip(wire.Properties{}, body).body})
	})
	Spec("message/properties", "passes on every property", cites("AMQP091-3.1.1-2"), func(s *Session) {
		sent := wire.Properties{
			ContentType: "text/plain", ContentEncoding: "identity", Headers: wire.Table{text("colour", "réd")},
			DeliveryMode: wire.Persistent, Priority: 3, CorrelationID: strings.Repeat("c", 255), ReplyTo: s.NewName(),
			Expiration: "600000", MessageID: "m1", Timestamp: 1_700_000_000, Type: "order",
			UserID: s.Target.Username, AppID: "mqdrill", // a broker may check the user-id against the login
		}
		got := s.Channel().roundTrip(sent, "a").props
		s.keeps(sent.Headers, got.Headers)
		// A broker may fill in what we left out.
		if got.Headers, got.Reserved, got.Blank = sent.Headers, "", 0; sent.UserID == "" {
			got.UserID = ""
		}
		specs.Same(s.Session, "the properties as they were published", sent, got)
	})
	Spec("message/envelope", "names the exchange and the routing key in a delivery", cites("AMQP091-basic.deliver-1"), func(s *Session) {
		ch := s.Channel()
		exchange := ch.Exchange("fanout")
		queue := ch.Bound(exchange, "bound.key")
		ch.Publish(exchange, "published.key", "a", "b")
		ch.AwaitCount(queue, 2)
		for _, m := range []message{ch.Get(queue), ch.Consume(queue).Primed(1)[0]} {
			s.Require(m.Exchange == exchange && m.RoutingKey == "published.key", "the exchange and key of the publish", "%q and %q", m.Exchange, m.RoutingKey)
		}
	})
})

var _ = Describe("4.2.5 Data fields", func() {
	// Both dialects' types; each spec runs in the dialects that have its type.
	inLetter, inAmended := golden.Values(wire.Format{Strict: true}), golden.Values(wire.Format{})
	for _, f := range slices.Concat(inAmended, slices.DeleteFunc(slices.Clone(inLetter), func(f wire.Field) bool { return inAmended.Get(f.Name) != nil })) {
		traits := cites(wire.RuleTable).Also("AMQP091-3.1.1-2")
		if inLetter.Get(f.Name) == nil {
			traits = traits.When(dialect, amended)
		} else if inAmended.Get(f.Name) == nil {
			traits = traits.When(dialect, letter)
		}
		Spec("table/"+f.Name, "reads and passes on a header of the type "+f.Name, traits, func(s *Session) {
			// The field after it shows that its length was read rightly.
			sent := wire.Table{f, text("next", "intact")}
			got := s.Channel().roundTrip(wire.Properties{Headers: sent}, "a").props.Headers
			s.Check("AMQP091-3.1.1-2", wire.Equivalent(sent, wire.Table{{Name: f.Name, Value: got.Get(f.Name)}, {Name: "next", Value: got.Get("next")}}),
				"the headers unchanged", "%#v in place of %#v", got.Get(f.Name), f.Value)
		})
	}
	Spec("table/alignment", "reads integers at every alignment", cites("AMQP091-4.2.5.1-1"), func(s *Session) {
		var sent wire.Table
		for n := range 8 {
			sent = append(sent, wire.Field{Name: strings.Repeat("n", n+1), Value: wire.Timestamp(0x01020304)})
		}
		s.keeps(sent, s.Channel().roundTrip(wire.Properties{Headers: sent}, "a").props.Headers)
	})
	Spec("table/invalid-name", "raises 503 for an invalid field name",
		cites("AMQP091-4.2.5.5-2").When(dialect, letter), func(s *Session) {
			ch := s.Channel()
			ch.Post(&wire.BasicPublish{RoutingKey: ch.Queue()}, wire.Properties{Headers: wire.Table{text("1 !", "v")}}, "a")
			// The text gives the number 503 with the name of 502.
			s.Refuses(ch.Reaction(), exception(wire.CommandInvalid), exception(wire.SyntaxError))
		})
})

var _ = Describe("4.7 Content ordering guarantees", func() {
	Spec("order/single-path", "keeps the order of messages on one path", cites("AMQP091-4.7-1"), func(s *Session) {
		ch := s.Channel()
		queue := ch.Queue()
		ch.Publish("", queue, series(25)...)
		c := ch.Subscribe(wire.BasicConsume{Queue: queue, NoAck: true})
		ch.Publish("", queue, series(50)[25:]...)
		s.Are("in order", series(50), bodies(c.Receives(50)))
	})
	Spec("order/mixed-persistence", "keeps the order of persistent and transient messages", cites("basic.08"), func(s *Session) {
		ch := s.Channel()
		queue := ch.SharedQueue()
		for i, body := range series(10) {
			ch.Post(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{DeliveryMode: uint8(2 - i%2)}, body)
		}
		ch.AwaitCount(queue, 10)
		s.Are("in order", series(10), bodies(ch.Consume(queue).Receives(10)))
	})
	Spec("order/priority", "delivers priority 9 ahead of priority 0", cites("basic.06").When(dialect, letter), func(s *Session) {
		s.Require(s.Channel().prioritises(), "the message of priority 9 first", "one of priority 0 first")
	})
})

// prioritises reports whether a new queue delivers a late message of high priority first.
func (ch *Channel) prioritises(arguments ...wire.Field) bool {
	queue := ch.Stock(ch.Queue(arguments...), "low", "low")
	ch.Post(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{Priority: 9}, "high")
	ch.AwaitCount(queue, 3)
	return ch.Consume(queue).Primed(3)[0].body == "high"
}
