package amqp091

import (
	"strings"

	. "github.com/onsi/gomega"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/specs"
)

// expectRelayed holds that a message comes back, and returns it.
func (ch *channel) expectRelayed(props wire.Properties, body string) message {
	queue := ch.exclusiveQueue()
	c := ch.subscribe(wire.BasicConsume{Queue: queue, NoAck: true})
	ch.publishWith(&wire.BasicPublish{RoutingKey: queue}, props, body)
	return c.expectMessages(1)[0]
}

var _ = describe("3.1.1 Messages and content", func() {
	spec("message/binary-body", "passes on any octets unaltered", cites("AMQP091-3.1.1-1"), func(s *session) {
		body := " \x00\xce\r\nAMQP\x00\x00\x09\x01" + string(chance.Bytes(s.Rand, 1000)) + "\x00\n "
		m := s.channel().expectRelayed(wire.Properties{}, body)
		s.Expect(m.body).To(Equal(body), "the same body")
	})

	spec("message/large-body", "passes on a body of several frames unaltered", cites("AMQP091-3.1.1-1"), func(s *session) {
		s.nextLogin.Tune.FrameMax = smallFrames
		body := "\x00" + string(chance.Bytes(s.Rand, 5*smallFrames))
		m := s.channel().expectRelayed(wire.Properties{}, body)
		s.Expect(m.body).To(Equal(body), "the same body")
	})

	spec("message/properties", "passes on every property", cites("AMQP091-3.1.1-2"), func(s *session) {
		sent := wire.Properties{
			ContentType: "text/plain", ContentEncoding: "identity", Headers: wire.Table{text("colour", "réd")},
			DeliveryMode: wire.Persistent, Priority: 3, CorrelationID: strings.Repeat("c", 255), ReplyTo: s.newName(),
			Expiration: "600000", MessageID: "m1", Timestamp: 1_700_000_000, Type: "order",
			UserID: s.Target.Username, AppID: "mqdrill", // a broker may check the user-id against the login
		}
		got := s.channel().expectRelayed(sent, "a").props
		s.Expect(got.Headers).To(haveHeaders(sent.Headers))
		// A broker may fill in what we left out.
		got.Headers, got.Reserved, got.Blank = sent.Headers, "", 0
		if sent.UserID == "" {
			got.UserID = ""
		}
		s.Expect(got).To(specs.Resemble(sent), "the properties as they were published")
	})

	spec("message/envelope", "names the exchange and the routing key in a delivery", cites("AMQP091-basic.deliver-1"), func(s *session) {
		ch := s.channel()
		exchange := ch.exchange("fanout")
		queue := ch.boundQueue(exchange, "bound.key")
		ch.publish(exchange, "published.key", "a", "b")
		ch.getCount(queue, 2)
		for _, m := range []message{ch.fetch(queue), ch.consume(queue).getMessages(1)[0]} {
			s.Require(m.Exchange == exchange && m.RoutingKey == "published.key", "the exchange and key of the publish", "%q and %q", m.Exchange, m.RoutingKey)
		}
	})
})
