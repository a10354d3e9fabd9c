package mqtt5

import (
	"fmt"
	"math"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

func alias(n uint32) mqtt.Property { return mqtt.Num(mqtt.TopicAlias, n) }

// aliasing logs in to a broker that takes aliases, and returns the highest.
func aliasing(s *session, opts ...shared.Option) (*peer, uint32) {
	s.Uses(featureAliases)
	c := s.Served("pub", opts...)
	return c, uint32(limits(c).TopicAliasMaximum)
}

// expectRouted sends a message under an alias, and requires that it arrives on the topic.
func expectRouted(s *session, pub, sub *peer, name string, n uint32, topic string) {
	payload := fmt.Sprint("message ", pub.NextID())
	acceptable := fmt.Sprintf("the message with alias %d on %q", n, topic)
	pub.Publish(name, mqtt.QoS0, payload, alias(n))
	pub.Send(&mqtt.Pingreq{})
	pub.Expect(acceptable, shared.Is(mqtt.PINGRESP))
	m := sub.Expect(acceptable, shared.Carries(payload)).(*mqtt.Publish)
	s.Require(m.Topic == topic, acceptable, "%s", mqtt.V5.Summary(m))
}

var _ = book.Describe("3.3.2.3.4 Topic Alias", func() {
	book.Spec("alias/accepted", "takes the lowest and the highest alias that it allows", cites("3.3.2-12"), func(s *session) {
		pub, highest := aliasing(s)
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		for _, n := range []uint32{1, highest} {
			expectRouted(s, pub, sub, s.Topic(), n, s.Topic())
			expectRouted(s, pub, sub, "", n, s.Topic())
		}
	})

	book.Spec("alias/reassigned", "lets a client give an alias another topic", cites("3.3.2-12"), func(s *session) {
		pub, _ := aliasing(s)
		sub := s.Client("sub")
		for _, topic := range []string{s.Topic("a"), s.Topic("b")} {
			sub.Subscribe(topic, mqtt.QoS0)
			expectRouted(s, pub, sub, topic, 1, topic)
			expectRouted(s, pub, sub, "", 1, topic)
		}
	})

	book.Spec("alias/zero", "closes the connection on alias 0", refuses("3.3.2-8"), func(s *session) {
		c := s.Served("pub")
		c.Publish(s.Topic(), mqtt.QoS0, "zero", alias(0))
		expectRefusal(s, c, "Topic Alias 0", mqtt.TopicAliasInvalid)
	})

	book.Spec("alias/over-maximum", "closes the connection on an alias above its maximum", refuses("3.2.2-17 3.3.2-9"), func(s *session) {
		c, highest := aliasing(s)
		if highest == math.MaxUint16 {
			s.NA("the broker takes every alias")
		}
		c.Publish(s.Topic(), mqtt.QoS0, "too high", alias(highest+1))
		expectRefusal(s, c, "an alias above its Topic Alias Maximum", mqtt.TopicAliasInvalid)
	})

	book.Spec("alias/unavailable", "closes the connection on an alias if it takes none", refuses("3.2.2-18").Against("aliases-unavailable"), func(s *session) {
		c := s.Served("pub")
		if limits(c).TopicAliasMaximum > 0 {
			s.NA("the broker takes aliases")
		}
		c.Publish(s.Topic(), mqtt.QoS0, "unwanted", alias(1))
		expectRefusal(s, c, "an alias, as it takes none", mqtt.TopicAliasInvalid)
	})

	book.Spec("alias/unknown", "closes the connection on an alias that was never set", refuses(""), func(s *session) {
		c, _ := aliasing(s)
		c.Publish("", mqtt.QoS0, "lost", alias(1))
		expectRefusal(s, c, "an alias that was never set", mqtt.ProtocolError)
	})

	book.Spec("alias/forgotten-on-resume", "forgets a client's aliases when it reconnects", cites("3.3.2-7"), func(s *session) {
		pub, _ := aliasing(s, shared.Persistent)
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		pub.Publish(s.Topic(), mqtt.QoS0, "named", alias(1))
		pub.Publish("", mqtt.QoS0, "aliased", alias(1))
		sub.GetMessage("aliased")
		furnished(s, pub).Vanish()
		pub.Resume().Publish("", mqtt.QoS0, "orphan", alias(1))
		sub.ExpectNone("no message for an alias of an earlier connection", "orphan")
	})

	book.Spec("alias/outbound/none", "sends no alias to a client that takes none", cites("3.1.2-27").Against("uses-aliases"), func(s *session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS0), s.Client("pub")
		for _, payload := range numbered(3) {
			if limits(pub).TopicAliasMaximum > 0 {
				pub.Publish(s.Topic(), mqtt.QoS0, payload, alias(1)) // it must not pass this on either
			} else {
				pub.Publish(s.Topic(), mqtt.QoS0, payload)
			}
			sub.GetMessage(payload) // the monitor judges
		}
	})

	book.Spec("alias/outbound/within-maximum", "keeps its aliases within the client's maximum", cites("3.1.2-26 3.3.2-11").Against("uses-aliases"), func(s *session) {
		sub, pub := s.Client("sub", stating(mqtt.TopicAliasMaximum, 2)), s.Client("pub")
		for _, level := range numbered(4) {
			sub.Subscribe(s.Topic(level), mqtt.QoS0)
			for range 2 {
				pub.Publish(s.Topic(level), mqtt.QoS0, level)
				sub.GetMessage(level) // the monitor judges
			}
		}
		if !s.Witnessed("MQTT-3.1.2-26") {
			s.NA("the broker sends no aliases")
		}
	})

	book.Spec("alias/outbound/after-cut", "names the topic again when it resends a message that went by alias", cites("3.3.2-7").Against("uses-aliases"), func(s *session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, shared.Persistent, shared.Manual, stating(mqtt.TopicAliasMaximum, 2))
		pub := s.Client("pub")
		pub.Publish(s.Topic(), mqtt.QoS1, "first")
		sub.Acknowledge(sub.GetMessage("first"))
		pub.Publish(s.Topic(), mqtt.QoS1, "second")
		if sub.GetMessage("second").Topic != "" {
			s.NA("the broker sends no aliases")
		}
		sub.Vanish()
		m := sub.Resume().Get("a resend", shared.Is(mqtt.PUBLISH)).(*mqtt.Publish)
		s.Require(m.Topic == s.Topic(), "the topic name, as aliases end with their connection", "%s", mqtt.V5.Summary(m))
	})
})
