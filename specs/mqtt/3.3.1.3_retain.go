package mqtt

import (
	"fmt"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
)

const (
	sendsRetained = "MQTT-3.3.1-5 mqtt311:MQTT-3.3.1-6 mqtt5:MQTT-3.3.1-9"
	ignoresPlain  = "mqtt311:MQTT-3.3.1-12 mqtt5:MQTT-3.3.1-8"
)

var _ = describe("3.3.1.3 RETAIN", func() {
	spec("retain/stored", "sends a retained message to a later subscriber", cites(sendsRetained), func(s *Session) {
		s.usesRetain()
		pub := s.selfSubscriber(s.Topic())
		pub.echo(s.Topic(), "plain")
		pub.begin(&mqtt.Publish{Topic: s.Topic(), QoS: mqtt.QoS1, Payload: []byte("kept"), Retain: true})
		pub.expectAcknowledged()
		pub.ExpectMessage("kept")
		s.settle()
		late := s.Subscriber("late", s.Topic(), mqtt.QoS0)
		late.ExpectMessage("kept")
	})

	spec("retain/flag-on-subscribe", "sets RETAIN on a message that it sends because of a new subscription", cites("mqtt311:MQTT-3.3.1-8 mqtt5:MQTT-3.3.1-9"), func(s *Session) {
		s.selfSubscriber(s.Topic()).store(s.Topic(), mqtt.QoS1, "kept")
		late := s.Subscriber("late", s.Topic(), mqtt.QoS0)
		s.Expect(late.getMessage("kept")).To(haveRetain(1))
	})

	spec("retain/flag-when-live", "clears RETAIN on a message for an existing subscription", cites("mqtt311:MQTT-3.3.1-9 mqtt5:MQTT-3.3.1-12").Also(routes), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		s.settle() // a broker may look for retained messages after its SUBACK
		s.Client("pub").Retain(s.Topic(), mqtt.QoS1, "live")
		s.Expect(sub.expectRouted("live")).To(haveRetain(0))
	})

	for _, c := range []struct{ published, granted mqtt.QoS }{{1, 2}, {2, 2}, {1, 1}, {1, 0}} {
		lower := min(c.published, c.granted)
		spec(fmt.Sprintf("retain/qos%d-to-%d", c.published, c.granted),
			fmt.Sprintf("sends a message retained at QoS %d to a QoS %d subscription at QoS %d", c.published, c.granted, lower),
			cites(deliversAtLowerQoS).Also(sendsRetained), func(s *Session) {
				s.usesRetain()
				s.Subscriber("pub", s.Topic(), c.published).store(s.Topic(), c.published, "kept")
				late := s.Subscriber("late", s.Topic(), c.granted)
				s.Judging(sendsRetained)
				m := late.ExpectMessage("kept")
				s.Judging(deliversAtLowerQoS)
				s.Expect(m).To(haveQoS(lower))
			})
	}

	spec("retain/replaced", "retains only the latest message of a topic", cites(sendsRetained), func(s *Session) {
		pub := s.selfSubscriber(s.Topic())
		pub.store(s.Topic(), mqtt.QoS1, "old")
		pub.store(s.Topic(), mqtt.QoS1, "new")
		late := s.Subscriber("late", s.Topic(), mqtt.QoS0)
		s.Expect(late.Expect("the latest message", is(mqtt.PUBLISH))).To(havePayload("new"))
		late.expectNoMessage("only the latest message", "old")
	})

	spec("retain/replaced-by-qos0", "drops a retained message when one at QoS 0 follows it", cites("mqtt311:MQTT-3.3.1-7 mqtt5:MQTT-3.3.1-5"), func(s *Session) {
		pub := s.selfSubscriber(s.Topic())
		pub.store(s.Topic(), mqtt.QoS1, "old")
		pub.store(s.Topic(), mqtt.QoS0, "new")
		s.lateSubscriber(s.Topic()).expectNoMessage("the QoS 0 message, or none", "old")
	})

	spec("retain/wildcard", "sends a wildcard subscription the retained message of each topic that it matches", cites("mqtt311:MQTT-3.3.1-6 mqtt5:MQTT-3.3.1-9"), func(s *Session) {
		s.Uses(profiles.FeatureWildcards)
		levels := []string{"a", "a/b", "a/c/d"}
		pub := s.Client("pub")
		for _, level := range levels {
			pub.subscribe(s.Topic(level), mqtt.QoS0)
			pub.store(s.Topic(level), mqtt.QoS1, level)
		}
		hash := s.lateSubscriber(s.Topic("a/#"))
		s.Expect(hash.receive(levels...)).To(havePayloads(levels...).InAnyOrder().AtLeastOnce(), "the retained messages under a/#")
		plus := s.Subscriber("plus", s.Topic("a/+"), mqtt.QoS0)
		plus.ExpectMessage("a/b")
	})

	spec("retain/cleared", "passes on an empty retained message, and removes the one before it", cites("mqtt311:MQTT-3.3.1-10 mqtt5:MQTT-3.3.1-6"), func(s *Session) {
		pub := s.selfSubscriber(s.Topic())
		pub.store(s.Topic(), mqtt.QoS1, "old")
		pub.Retain(s.Topic(), mqtt.QoS1, "")
		pub.ExpectMessage("")
		s.lateSubscriber(s.Topic()).expectNoMessage("no retained message", "old")
	})

	spec("retain/empty-not-stored", "does not retain an empty message", cites("mqtt311:MQTT-3.3.1-11 mqtt5:MQTT-3.3.1-7").Also(routes), func(s *Session) {
		pub := s.selfSubscriber(s.Topic())
		pub.Retain(s.Topic(), mqtt.QoS1, "")
		pub.expectEcho(s.Topic(), "routed")
		s.lateSubscriber(s.Topic()).expectNoMessage("no retained message", "")
	})

	spec("retain/plain-not-stored", "does not retain a message with RETAIN 0", cites(ignoresPlain), func(s *Session) {
		s.mayRetain(s.Topic())
		s.selfSubscriber(s.Topic()).echo(s.Topic(), "plain")
		s.lateSubscriber(s.Topic()).expectNoMessage("no retained message", "plain")
	})

	for _, c := range []struct{ slug, payload string }{{"retain/empty-plain-keeps", ""}, {"retain/plain-keeps", "plain"}} {
		spec(c.slug, "keeps the retained message when one with RETAIN 0 follows it", cites(ignoresPlain).Also(routes), func(s *Session) {
			pub := s.retainer("kept")
			pub.expectEcho(s.Topic(), c.payload)
			s.settle()
			late := s.Subscriber("late", s.Topic(), mqtt.QoS0)
			s.Expect(late.Expect("the retained message", is(mqtt.PUBLISH))).To(havePayload("kept"))
		})
	}

	spec("retain/outlives-session", "keeps a retained message when its publisher's session ends", cites("mqtt311:MQTT-3.1.2-7 mqtt311:MQTT-retain-1 mqtt5:MQTT-3.3.1-5"), func(s *Session) {
		pub := s.retainer("kept")
		pub.Disconnect()
		s.settle()
		late := s.Subscriber("late", s.Topic(), mqtt.QoS0)
		late.ExpectMessage("kept")
	})
})

// store has a [Session.selfSubscriber] retain a message, and waits until the broker has dealt with it.
func (p *Peer) store(topic string, qos mqtt.QoS, payload string, props ...mqtt.Property) {
	p.Retain(topic, qos, payload, props...)
	p.getMessage(payload)
	p.s.settle()
}

// retainer is a client that has retained a message on the spec's topic, which a new subscriber has been seen to get.
func (s *Session) retainer(payload string) *Peer {
	pub := s.selfSubscriber(s.Topic())
	pub.store(s.Topic(), mqtt.QoS1, payload)
	s.Subscriber("control", s.Topic(), mqtt.QoS0).getMessage(payload)
	return pub
}

// lateSubscriber subscribes to a filter, and shows with another topic that it is sent retained messages.
func (s *Session) lateSubscriber(filter string) *Peer {
	control := s.Topic("control")
	s.Subscriber("keeper", control, mqtt.QoS0).store(control, mqtt.QoS1, "control")
	late := s.Subscriber("late", filter, mqtt.QoS0)
	late.subscribe(control, mqtt.QoS0)
	late.getMessage("control")
	return late
}
