package stomp

import (
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
	"github.com/mqdrill/mqdrill/netem"
)

var _ = describe("SUBSCRIBE", func() {
	spec("subscribe/delivers", "delivers what is sent to a subscribed destination", cites("STOMP-subscribe-2"), func(s *session) {
		r := s.route()
		r.sender.prepare(r.sendFrame("one"), r.sendFrame("two"))
		r.subscriber.expectTexts("both messages", "one", "two")
	})

	spec("subscribe/lossy-link", "delivers every message across a link that loses and reorders segments", cites("STOMP-subscribe-2"), func(s *session) {
		link, _ := netem.ParseLink("lossy")
		s.Impair(link)
		r := s.route()
		var texts []string
		for i := range 8 {
			texts = append(texts, strconv.Itoa(i)+strings.Repeat(".", 500*i))
			r.sender.send(r.sendFrame(texts[i]))
		}
		r.subscriber.expectTexts("all 8 messages, whole", texts...)
	})

	spec("subscribe/without-id", "delivers to a subscription that has no id", cites("STOMP-subscribe-2").In("1.0"), func(s *session) {
		r := route{s.queue(), s.login("sender"), s.login("subscriber")}
		r.subscriber.expectReceipts(r.subscribeFrame("").Without(stomp.HeaderID))
		r.expectDelivery(r.sendFrame("text"))
	})

	spec("subscribe/body-ignored", "ignores the body of a SUBSCRIBE", cites("STOMP-subscribe-4").In("1.0"), func(s *session) {
		r := s.workingRoute()
		r.queue = s.queue()
		r.subscriber.expectReceipts(r.subscribeFrame("1").WithBody([]byte("ignored")))
		r.expectDelivery(r.sendFrame("text"))
	})

	spec("subscribe/id-scope", "lets two connections use the same subscription id", cites("STOMP-subscribe-id-2"), func(s *session) {
		r := s.workingRoute()
		other := s.queue()
		r.sender.expectReceipts(other.subscribeFrame("0"))
		r.subscriber.prepare(other.sendFrame("back"), r.sendFrame("forth"))
		r.sender.expectTexts("each connection's own message", "back")
		r.subscriber.expectTexts("each connection's own message", "forth")
	})

	spec("subscribe/no-destination", "sends an ERROR and closes when a SUBSCRIBE has no destination", cites("STOMP-subscribe-3"), func(s *session) {
		c := s.login("client")
		answer, _ := c.request(stomp.New(stomp.Subscribe, stomp.HeaderID, "0"))
		c.expectError(answer, "an ERROR, and the connection closed")
		c.expectRefusal("the connection closed after the ERROR")
	})

	clientSpec("client/subscribe/frame", "writes a sound SUBSCRIBE", cites("STOMP-subscribe-1", "STOMP-subscribe-id-1", "STOMP-subscribe-ack-1").Does(peers.ActionAcknowledge), func(s *session) {
		s.device().watchUntil(stomp.Subscribe)
		s.witnessedOrSkip("named an ack mode", "STOMP-subscribe-1", "STOMP-subscribe-id-1", "STOMP-subscribe-ack-1")
	})
})
