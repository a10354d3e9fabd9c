package mqtt5

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

// throttled returns a subscriber that acknowledges nothing by itself, for which n messages have been published.
func throttled(s *session, qos mqtt.QoS, receiveMaximum uint32, n int, opts ...shared.Option) (sub, pub *peer) {
	sub = s.Subscriber("sub", s.Topic(), qos, append(opts, shared.Manual, stating(mqtt.ReceiveMaximum, receiveMaximum))...)
	pub = s.Client("pub")
	for _, payload := range numbered(n) {
		pub.Publish(s.Topic(), qos, payload)
	}
	return sub, pub
}

// trickle acknowledges messages one at a time, and pauses before each step so
// that a broker that would overrun its quota does. The monitor keeps the count.
func trickle(s *session, sub *peer, payloads []string) {
	for _, payload := range payloads {
		m := sub.GetMessage(payload)
		s.Settle()
		if sub.Acknowledge(m); m.QoS == mqtt.QoS2 {
			sub.Get("PUBREL", shared.Is(mqtt.PUBREL))
			s.Settle()
			sub.Ack(mqtt.PUBCOMP, m.ID)
		}
	}
}

var _ = book.Describe("4.9 Flow control", func() {
	for _, qos := range []mqtt.QoS{mqtt.QoS1, mqtt.QoS2} {
		book.Spec(fmt.Sprint("flow/receive-maximum/qos", qos), "never has more messages in flight than the client's Receive Maximum",
			cites("3.3.4-9 4.9.0-1 4.9.0-2").Takes(3*time.Second), func(s *session) {
				sub, _ := throttled(s, qos, 2, 6)
				trickle(s, sub, numbered(4))
			})

		book.Spec(fmt.Sprint("flow/lowered-on-resume/qos", qos), "keeps its resends within the Receive Maximum of the new connection",
			cites("3.3.4-9 4.9.0-1 4.9.0-2").Takes(2*time.Second), func(s *session) {
				sub, _ := throttled(s, qos, 4, 4, shared.Persistent)
				sub.GetMessage("1")
				s.Settle()
				sub.Vanish()
				trickle(s, sub.Resume(stating(mqtt.ReceiveMaximum, 1)), numbered(2))
			})

		book.Spec(fmt.Sprint("flow/refused/qos", qos), "takes a refused message as acknowledged, and never resends it", cites("4.4.0-2"), func(s *session) {
			twin := s.Subscriber("twin", s.Topic(), qos, shared.Persistent, shared.Manual, stating(mqtt.ReceiveMaximum, 1))
			sub, _ := throttled(s, qos, 1, 2, shared.Persistent)
			sub.Send(&mqtt.Ack{Kind: shared.AnswerTo(qos), ID: sub.GetMessage("1").ID, Code: mqtt.UnspecifiedError})
			sub.Ping() // the refusal has arrived
			twin.Manual = false
			twin.Acknowledge(twin.GetMessage("1"))
			expectBeside(s, sub, "2", twin, "2")
			sub.Vanish()
			m := sub.Resume().Get("a resend", shared.Is(mqtt.PUBLISH))
			s.Require(shared.Carries("2")(m), "only the message that was not acknowledged", "%s", mqtt.V5.Summary(m))
		})
	}

	book.Spec("flow/quota-0", "answers everything else while its send quota is 0", cites("3.3.4-10 4.9.0-3"), func(s *session) {
		sub, _ := throttled(s, mqtt.QoS1, 1, 2)
		sub.GetMessage("1")
		sub.Send(
			&mqtt.Pingreq{},
			&mqtt.Subscribe{ID: 100, Filters: []mqtt.Subscription{{Filter: s.Topic("more")}}},
			&mqtt.Unsubscribe{ID: 101, Filters: []string{s.Topic("more")}},
			&mqtt.Publish{ID: 102, QoS: mqtt.QoS1, Topic: s.Topic("other")},
		)
		for _, t := range []mqtt.Type{mqtt.PINGRESP, mqtt.SUBACK, mqtt.UNSUBACK, mqtt.PUBACK} {
			sub.Expect(t.String()+", although a message is unacknowledged", shared.Is(t))
		}
	})

	book.Spec("flow/broker-receive-maximum", "takes no more messages than its own Receive Maximum", refuses("3.3.4-7").Against("small-limits"), func(s *session) {
		const most = 1024
		s.UsesQoS(mqtt.QoS2)
		c := s.Client("client")
		limit := int(limits(c).ReceiveMaximum)
		if limit > most {
			s.NA("the broker's Receive Maximum of %d is more than the %d that we send", limit, most)
		}
		c.Publish(s.Topic(), mqtt.QoS2, "sound")
		var flood []mqtt.Packet
		for range limit + 1 { // none is released, so none is complete
			flood = append(flood, c.Message(s.Topic(), mqtt.QoS2, "held"))
		}
		c.Send(flood...)
		declined := func() bool {
			return slices.ContainsFunc(c.Waiting, func(l specs.Letter[mqtt.Packet]) bool {
				ack, ok := l.Packet.(*mqtt.Ack)
				return ok && ack.Code.Failed()
			})
		}
		if s.Await(func() bool { return c.Ended() || len(c.Waiting) > limit }); declined() {
			s.Note("refused the excess in PUBREC, and kept the connection")
			return
		}
		expectRefusal(s, c, "one message more than its Receive Maximum", mqtt.ReceiveMaximumExceeded)
	})
})

var _ = book.Describe("4.3.3 QoS 2: exactly once delivery", func() {
	book.Spec("qos2/identifier-after-refusal", "takes a PUBLISH as new after it has refused one with that identifier", cites("4.3.3-9"), func(s *session) {
		denied := s.DeniedTopic()
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS2), s.Client("pub")
		m := pub.Message(denied, mqtt.QoS2, "denied")
		pub.Send(m)
		if ack, ok := pub.Await(shared.Is(mqtt.PUBREC)); !ok || !ack.(*mqtt.Ack).Code.Failed() {
			s.NA("the broker does not refuse a denied message in PUBREC")
		}
		pub.Deliver(&mqtt.Publish{ID: m.ID, QoS: mqtt.QoS2, Topic: s.Topic(), Payload: []byte("allowed")})
		got := shared.Payloads(sub.Drain(pub, s.Topic(), mqtt.QoS2))
		s.Require(slices.Contains(got, "allowed"), "the second message to be delivered", "a later one came without it")
	})
})
