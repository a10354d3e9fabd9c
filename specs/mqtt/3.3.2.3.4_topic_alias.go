package mqtt

import (
	"math"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

func alias(n uint32) mqtt.Property { return mqtt.Num(mqtt.TopicAlias, n) }

var _ = describe("3.3.2.3.4 Topic Alias", func() {
	spec("alias/accepted", "takes the lowest and the highest alias that it allows", cites("MQTT-3.3.2-12").In("5"), func(s *Session) {
		pub, highest := s.aliasingClient()
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		pub.expectAliasWorks(1, s.Topic(), sub)
		pub.expectAliasWorks(highest, s.Topic(), sub)
	})

	spec("alias/reassigned", "lets a client give an alias another topic", cites("MQTT-3.3.2-12").In("5"), func(s *Session) {
		pub, _ := s.aliasingClient()
		sub := s.Subscriber("sub", s.Topic("a"), mqtt.QoS0)
		sub.subscribe(s.Topic("b"), mqtt.QoS0)
		pub.expectAliasWorks(1, s.Topic("a"), sub)
		pub.expectAliasWorks(1, s.Topic("b"), sub)
	})

	illegal := cites(closesOnViolation).In("5")

	spec("alias/zero", "closes the connection on alias 0", illegal.Enforces("MQTT-3.3.2-8"), func(s *Session) {
		pub := s.servedClient("pub")
		pub.sendAliased(0, s.Topic(), "zero")
		pub.expectRefusalFor(mqtt.TopicAliasInvalid, "Topic Alias 0")
	})

	spec("alias/over-maximum", "closes the connection on an alias above its maximum", illegal.Enforces("MQTT-3.2.2-17 MQTT-3.3.2-9"), func(s *Session) {
		pub, highest := s.aliasingClient()
		if highest == math.MaxUint16 {
			s.NA("the broker takes every alias")
		}
		pub.sendAliased(highest+1, s.Topic(), "too high")
		pub.expectRefusalFor(mqtt.TopicAliasInvalid, "an alias above its Topic Alias Maximum")
	})

	spec("alias/unavailable", "closes the connection on an alias if it takes none", illegal.Enforces("MQTT-3.2.2-18").Against("aliases-unavailable"), func(s *Session) {
		pub := s.servedClient("pub")
		if pub.Limits().TopicAliasMaximum > 0 {
			s.NA("the broker takes aliases")
		}
		pub.sendAliased(1, s.Topic(), "unwanted")
		pub.expectRefusalFor(mqtt.TopicAliasInvalid, "an alias, as it takes none")
	})

	spec("alias/unknown", "closes the connection on an alias that was never set", illegal, func(s *Session) {
		pub, _ := s.aliasingClient()
		pub.sendAliased(1, "", "lost")
		pub.expectRefusalFor(mqtt.ProtocolError, "an alias that was never set")
	})

	spec("alias/forgotten-on-resume", "forgets a client's aliases when it reconnects", cites("MQTT-3.3.2-7").In("5"), func(s *Session) {
		pub, _ := s.aliasingClient(persistent)
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		pub.sendAliased(1, s.Topic(), "named")
		pub.sendAliased(1, "", "aliased")
		sub.getMessage("aliased")
		pub.Vanish()
		pub.resume().sendAliased(1, "", "orphan")
		sub.expectNoMessage("no message for an alias of an earlier connection", "orphan")
	})

	// The monitor holds the broker's aliases to the subscriber's maximum.

	spec("alias/outbound/none", "sends no alias to a client that takes none", cites("MQTT-3.1.2-27").Also(routes).In("5").Against("uses-aliases"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		pub := s.Client("pub")
		var props mqtt.Properties
		if pub.Limits().TopicAliasMaximum > 0 {
			props = mqtt.Properties{alias(1)} // it must not pass this on either
		}
		for _, payload := range numbered(3) {
			pub.Publish(s.Topic(), mqtt.QoS0, payload, props...)
			sub.expectRouted(payload)
		}
	})

	spec("alias/outbound/within-maximum", "keeps its aliases within the client's maximum",
		cites("MQTT-3.1.2-26 MQTT-3.3.2-11").Also(routes).In("5").Against("uses-aliases"), func(s *Session) {
			sub := s.Client("sub", stating(mqtt.TopicAliasMaximum, 2))
			pub := s.Client("pub")
			for _, level := range numbered(4) {
				sub.subscribe(s.Topic(level), mqtt.QoS0)
				for range 2 {
					pub.Publish(s.Topic(level), mqtt.QoS0, level)
					sub.expectRouted(level)
				}
			}
			if !s.Witnessed("MQTT-3.1.2-26") {
				s.NA("the broker sends no aliases")
			}
		})

	spec("alias/outbound/after-cut", "names the topic again when it resends a message that went by alias",
		cites("MQTT-3.3.2-7").Also(routes).In("5").Against("uses-aliases"), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, persistent, withholding, stating(mqtt.TopicAliasMaximum, 2))
			pub := s.Client("pub")
			pub.Publish(s.Topic(), mqtt.QoS1, "first")
			sub.acknowledge(sub.getMessage("first"))
			pub.Publish(s.Topic(), mqtt.QoS1, "second")
			if sub.expectRouted("second").Topic != "" {
				s.NA("the broker sends no aliases")
			}
			sub.Vanish()
			sub = sub.resume()
			sub.expectRouted("second")
			s.Expect(sub.sent(mqtt.PUBLISH)[0]).To(haveTopic(s.Topic()), "the topic's name, as aliases end with their connection")
		})

	clientSpec("client/alias/none-allowed", "sends no alias to a server that takes none", cites("MQTT-3.2.2-18").In("5").Does(actQoS0), func(s *Session) {
		d := s.accept(withholding).admitLate()
		d.witnessOrSkip("MQTT-3.2.2-18", "published")
	})

	clientSpec("client/alias/within-maximum", "sends no alias above the Topic Alias Maximum",
		cites("MQTT-3.2.2-17 MQTT-3.3.2-9").In("5").Does(actQoS0).Against("uses-aliases"), func(s *Session) {
			d := s.accept(withholding, stating(mqtt.TopicAliasMaximum, 1)).admitLate()
			d.burstOrSkip(mqtt.QoS0, 8)
			if !s.Witnessed("MQTT-3.2.2-17") {
				s.NA("the device uses no aliases")
			}
		})

	clientSpec("client/alias/accepted", "takes every alias up to its own Topic Alias Maximum", cites("MQTT-3.3.2-10").In("5").Does(actSubscribe), func(s *Session) {
		d := s.subscribedDevice()
		highest := uint32(d.Limits().TopicAliasMaximum)
		if highest == 0 {
			s.NA("the device takes no aliases")
		}
		for _, n := range []uint32{1, highest} {
			for _, topic := range []string{d.topic, ""} {
				m := d.command(mqtt.QoS1)
				m.Topic, m.Props = topic, m.Props.With(alias(n))
				d.send(m)
				d.expectAnswer(mqtt.PUBACK, m.ID)
			}
		}
	})
})

// aliasingClient logs in to a broker that takes aliases, and returns the highest.
func (s *Session) aliasingClient(opts ...Option) (*Peer, uint32) {
	s.Uses(featureAliases)
	c := s.servedClient("pub", opts...)
	return c, uint32(c.Limits().TopicAliasMaximum)
}

// sendAliased sends a QoS 0 message under an alias. A topic sets the alias, and "" uses it.
func (p *Peer) sendAliased(n uint32, topic, payload string) {
	p.send(p.message(topic, mqtt.QoS0, payload, alias(n)))
}

// expectAliasWorks sets an alias and then uses it, and requires that both messages reach sub on the topic.
func (p *Peer) expectAliasWorks(n uint32, topic string, sub *Peer) {
	for _, name := range []string{topic, ""} {
		payload := "message " + itoa(p.nextID())
		p.sendAliased(n, name, payload)
		p.expectServing("the alias " + itoa(n) + " to be accepted")
		p.s.Expect(sub.ExpectMessage(payload)).To(haveTopic(topic), "the message with alias %d", n)
	}
}
