package mqtt5

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

// forwarded holds the rule under which each property must reach subscribers unchanged.
var forwarded = []struct {
	id   mqtt.PropertyID
	rule string
}{
	{mqtt.PayloadFormat, "MQTT-3.3.2-4"}, {mqtt.ResponseTopic, "MQTT-3.3.2-15"}, {mqtt.CorrelationData, "MQTT-3.3.2-16"},
	{mqtt.ContentType, "MQTT-3.3.2-20"},
}

const forwardingRules = "3.3.2-4 3.3.2-15 3.3.2-16 3.3.2-17 3.3.2-20"

// everyProperty has User Properties that are out of order, repeated and empty, and binary Correlation Data.
func everyProperty(s *session) mqtt.Properties {
	return mqtt.Properties{
		mqtt.User("zone", "2"), mqtt.Num(mqtt.PayloadFormat, 1), mqtt.User("área", ""), mqtt.Text(mqtt.ContentType, "Text/Plain; charset=UTF-8"),
		mqtt.User("zone", "1"), mqtt.Text(mqtt.ResponseTopic, s.Topic("reply")), mqtt.Text(mqtt.CorrelationData, "\x00\xff\xfe id"), mqtt.User("", "nameless"),
		mqtt.User("zone", "2"),
	}
}

// checkForwarded judges each property on its own. A broker may add User Properties, so only ours are looked at.
func checkForwarded(s *session, sent, got mqtt.Properties, orderRule string) {
	for _, f := range forwarded {
		want, seen := sent.Only(f.id), got.Only(f.id)
		s.Check(f.rule, slices.Equal(want, seen), fmt.Sprint(want), "%v", seen)
	}
	want := sent.Only(mqtt.UserProperty)
	seen := slices.DeleteFunc(got.Only(mqtt.UserProperty), func(p mqtt.Property) bool { return !slices.Contains(want, p) })
	sorted := func(props mqtt.Properties) []mqtt.Property {
		return slices.SortedFunc(slices.Values(props), func(a, b mqtt.Property) int { return cmp.Compare(a.String(), b.String()) })
	}
	if s.Check("MQTT-3.3.2-17", slices.Equal(sorted(want), sorted(seen)), fmt.Sprint(want), "%v", got.Only(mqtt.UserProperty)) {
		s.Check(orderRule, slices.Equal(want, seen), fmt.Sprint(want), "%v", seen)
	}
}

var _ = book.Describe("3.3.2.3 PUBLISH properties", func() {
	const text = "température"
	for _, route := range []struct {
		name, what, orderRule string
		travel                func(*session, mqtt.Properties) *mqtt.Publish
	}{
		{"live", "to a subscriber", "MQTT-3.3.2-18", func(s *session, props mqtt.Properties) *mqtt.Publish {
			sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
			s.Client("pub").Publish(s.Topic(), mqtt.QoS0, text, props...)
			return sub.GetMessage(text)
		}},
		{"retained", "with a retained message", "MQTT-3.3.2-18", func(s *session, props mqtt.Properties) *mqtt.Publish {
			s.Client("pub").Retain(s.Topic(), mqtt.QoS1, text, props...)
			s.Settle()
			return s.Subscriber("sub", s.Topic(), mqtt.QoS0).GetMessage(text)
		}},
		{"queued", "with a message that waited for its subscriber", "MQTT-3.3.2-18", func(s *session, props mqtt.Properties) *mqtt.Publish {
			sub := absent(s)
			s.Client("pub").Publish(s.Topic(), mqtt.QoS1, text, props...)
			return sub.Resume().GetMessage(text)
		}},
		{"resent", "with a message that is resent after a cut", "MQTT-3.3.2-18", func(s *session, props mqtt.Properties) *mqtt.Publish {
			sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, shared.Persistent, shared.Manual)
			s.Client("pub").Publish(s.Topic(), mqtt.QoS1, text, props...)
			sub.GetMessage(text)
			sub.Vanish()
			return sub.Resume().GetMessage(text)
		}},
		{"will", "with a will", "MQTT-3.1.3-10", func(s *session, props mqtt.Properties) *mqtt.Publish {
			sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
			s.Client("testator", will(s, 0, props...)).Vanish()
			return sub.GetMessage(lastWords)
		}},
	} {
		book.Spec("forwarding/"+route.name, "passes every property on "+route.what, cites(forwardingRules).Also(route.orderRule), func(s *session) {
			props := everyProperty(s)
			checkForwarded(s, props, route.travel(s, props).Props, route.orderRule)
		})
	}

	book.Spec("forwarding/request-response", "carries a request to a responder, and its answer back", cites("3.3.2-15 3.3.2-16"), func(s *session) {
		requester, responder := s.Subscriber("requester", s.Topic("reply"), mqtt.QoS0), s.Subscriber("responder", s.Topic(), mqtt.QoS0)
		correlation := mqtt.Text(mqtt.CorrelationData, "\x00\x01")
		requester.Publish(s.Topic(), mqtt.QoS0, "question", mqtt.Text(mqtt.ResponseTopic, s.Topic("reply")), correlation)
		request := responder.GetMessage("question").Props
		s.Charge("3.3.2-15")
		s.Require(request.Text(mqtt.ResponseTopic) == s.Topic("reply"), "the request's Response Topic", "%v", request)
		responder.Publish(s.Topic("reply"), mqtt.QoS0, "answer", request.Only(mqtt.CorrelationData)...)
		answer := requester.GetMessage("answer").Props
		s.Charge("3.3.2-16")
		s.Require(slices.Contains(answer, correlation), "the request's Correlation Data in the answer", "%v", answer)
	})

	book.Spec("forwarding/wildcard-response-topic", "never sends on a Response Topic with a wildcard", cites("3.3.2-14"), func(s *session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS0), s.Client("pub")
		pub.Publish(s.Topic(), mqtt.QoS0, "sound", mqtt.Text(mqtt.ResponseTopic, s.Topic("reply")))
		sub.GetMessage("sound")
		pub.Publish(s.Topic(), mqtt.QoS0, "wild", mqtt.Text(mqtt.ResponseTopic, s.Topic("#")))
		sub.Within(s.Quiet(), shared.Carries("wild")) // it may close, drop the message or drop the property; the monitor judges
	})

	for _, from := range []mqtt.Version{mqtt.V311, mqtt.V5} {
		book.Spec("forwarding/"+map[mqtt.Version]string{mqtt.V311: "from", mqtt.V5: "to"}[from]+"-3.1.1", "delivers between a 3.1.1 client and a 5.0 one",
			cites("4.5.0-1").Against("every-version"), func(s *session) {
				sub, pub := s.Client("modern"), s.Open("old", shared.Speaking(mqtt.V311))
				if ack := pub.Try(); ack == nil || ack.Code != mqtt.Success {
					s.NA("the broker takes no 3.1.1 client")
				}
				if from == mqtt.V5 {
					sub, pub = pub, sub
				}
				sub.Subscribe(s.Topic(), mqtt.QoS1)
				pub.Publish(s.Topic(), mqtt.QoS1, text, everyProperty(s)...)
				m := sub.Expect("the message, as the versions share their topics", shared.Is(mqtt.PUBLISH)).(*mqtt.Publish)
				s.Require(string(m.Payload) == text, "the payload as it was published", "%s", sub.V.Summary(m))
			})
	}
})

// absent is a QoS 1 subscriber to the spec's topic that has left its session behind.
func absent(s *session) *peer {
	sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, shared.Persistent)
	sub.Disconnect()
	s.Settle()
	return sub
}

func lifetime(n uint32) mqtt.Property { return mqtt.Num(mqtt.MessageExpiry, n) }

// The lifetime of a message that is to expire, and the wait after which it has on any clock.
const (
	brief   = 2
	expired = brief*time.Second + 2*tick
)

var _ = book.Describe("3.3.2.3.3 Message Expiry Interval", func() {
	book.Spec("message-expiry/queued", "drops a message that expires while its subscriber is away", cites("3.3.2-5").Takes(expired), func(s *session) {
		sub, pub := absent(s), s.Client("pub")
		pub.Publish(s.Topic(), mqtt.QoS1, "stale", lifetime(brief))
		pub.Publish(s.Topic(), mqtt.QoS1, "fresh", lifetime(600))
		s.Sleep(expired)
		sub = sub.Resume()
		sub.GetMessage("fresh")
		_, came := sub.Take(shared.Carries("stale"))
		s.Require(!came, "only the message that has not expired", "one with a lifetime of %d s, after %v", brief, expired)
	})

	book.Spec("message-expiry/retained", "drops a retained message when it expires", cites("3.3.2-5").Takes(expired), func(s *session) {
		pub := s.Client("pub")
		pub.Retain(s.Topic("stale"), mqtt.QoS1, "stale", lifetime(brief))
		pub.Retain(s.Topic("fresh"), mqtt.QoS1, "fresh", lifetime(600))
		s.Sleep(expired)
		sub := s.Subscriber("sub", s.Topic("stale"), mqtt.QoS0)
		sub.Subscribe(s.Topic("fresh"), mqtt.QoS0)
		sub.GetMessage("fresh")
		sub.ExpectNone("no retained message that has expired", "stale")
	})

	for _, where := range []string{"live", "queued", "retained"} {
		book.Spec("message-expiry/counts-down/"+where, "takes the time that a message has waited off its interval", cites("3.3.2-6").Takes(3*time.Second), func(s *session) {
			const interval = 600
			var sub *peer
			var least time.Duration // that it has surely waited
			pub, began := s.Client("pub"), s.Now()
			switch where {
			case "live":
				sub = s.Subscriber("sub", s.Topic(), mqtt.QoS0)
				pub.Publish(s.Topic(), mqtt.QoS0, "timed", lifetime(interval))
			case "queued":
				sub, least = absent(s), 3*time.Second
				pub.Publish(s.Topic(), mqtt.QoS1, "timed", lifetime(interval))
				s.Sleep(least)
				sub = sub.Resume()
			default:
				least = 3 * time.Second
				pub.Retain(s.Topic(), mqtt.QoS1, "timed", lifetime(interval))
				s.Sleep(least)
				sub = s.Subscriber("sub", s.Topic(), mqtt.QoS0)
			}
			left := sub.GetMessage("timed").Props.Only(mqtt.MessageExpiry)
			most, waited := s.Now()-began, seconds(interval)-seconds(left.Num(mqtt.MessageExpiry, 0))
			s.Require(waited >= max(least-tick, 0) && waited <= most+tick,
				fmt.Sprintf("%d s less a wait of %v to %v", interval, least, most.Round(100*time.Millisecond)), "%v", left)
		})
	}

	book.Spec("message-expiry/qos2-resent", "resends a QoS 2 message that has expired since it was sent", cites("4.3.3-7").Takes(expired).CleanLink(), func(s *session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS2, shared.Persistent, shared.Manual), s.Client("pub")
		pub.Publish(s.Topic(), mqtt.QoS2, "brief", lifetime(brief))
		sub.GetMessage("brief")
		pub.Publish(s.Topic(), mqtt.QoS2, "lasting") // resends are in order, so it shows when the other is not coming
		s.Wait(s.Quiet()/4, func() bool { return len(s.Sent(sub, mqtt.PUBLISH)) > 1 })
		sub.Vanish()
		s.Sleep(expired)
		const acceptable = "the message again, as its delivery had begun"
		m := sub.Resume().Expect(acceptable, shared.Is(mqtt.PUBLISH))
		s.Require(shared.Carries("brief")(m), acceptable, "the next one: %s", mqtt.V5.Summary(m))
	})

	book.Spec("message-expiry/qos2-released", "finishes the handshake of a message that has expired", cites("4.3.3-13").Takes(expired), func(s *session) {
		s.UsesQoS(mqtt.QoS2)
		pub := s.Client("pub")
		m := pub.Message(s.Topic(), mqtt.QoS2, "brief", lifetime(brief))
		pub.Send(m)
		pub.Accepted(mqtt.PUBREC, m.ID)
		s.Sleep(expired)
		pub.Ack(mqtt.PUBREL, m.ID)
		pub.ExpectAnswer(mqtt.PUBCOMP, m.ID)
	})
})
