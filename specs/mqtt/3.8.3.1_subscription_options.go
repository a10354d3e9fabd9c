package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var _ = describe("3.8.3.1 Subscription options", func() {
	noLocal, replaced := cites("MQTT-3.8.3-3").Also(routes).In("5"), cites("MQTT-3.8.4-3").Also(routes).In("5")

	spec("options/no-local", "keeps a client's own messages from it", noLocal, func(s *Session) {
		c := s.servedClient("client")
		c.expectSubscribed(mqtt.Subscription{Filter: s.Topic(), NoLocal: true})
		c.expectNoLocal()
	})

	spec("options/no-local-after-resume", "keeps No Local with the session", noLocal, func(s *Session) {
		c := s.Client("client", persistent)
		c.subscribeWith(mqtt.Subscription{Filter: s.Topic(), NoLocal: true})
		c.Vanish()
		c.resume().expectNoLocal()
	})

	spec("options/retain-as-published", "forwards the RETAIN flag when asked to", cites("MQTT-3.3.1-13").Also(routes).In("5"), func(s *Session) {
		sub := s.servedClient("sub")
		sub.expectSubscribed(mqtt.Subscription{Filter: s.Topic(), RetainAsPublished: true})
		sub.expectRetainAsPublished()
	})

	spec("options/retain-handling-1", "sends retained messages only to a subscription that is new", cites("MQTT-3.3.1-10").In("5"), func(s *Session) {
		s.retainer("stored")
		sub := s.Client("sub")
		ifNew := mqtt.Subscription{Filter: s.Topic(), RetainHandling: mqtt.SendRetainedIfNew}
		sub.expectSubscribed(ifNew)
		sub.ExpectMessage("stored")
		sub.expectSubscribed(ifNew)
		sub.expectNoMessage("no retained message for a subscription that existed", "stored")
	})

	spec("options/retain-handling-2", "sends no retained messages when asked not to", cites("MQTT-3.3.1-11").In("5"), func(s *Session) {
		s.retainer("stored")
		sub := s.Client("sub")
		sub.expectSubscribed(mqtt.Subscription{Filter: s.Topic(), RetainHandling: mqtt.SendNoRetained})
		sub.expectNoMessage("no retained message under Retain Handling 2", "stored")
	})

	spec("options/replaced/no-local", "takes No Local from a repeated SUBSCRIBE", replaced, func(s *Session) {
		c := s.Subscriber("client", s.Topic(), mqtt.QoS0)
		c.expectSubscribed(mqtt.Subscription{Filter: s.Topic(), NoLocal: true})
		c.expectNoLocal()
	})

	spec("options/replaced/retain-as-published", "takes Retain As Published from a repeated SUBSCRIBE", replaced, func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		sub.expectSubscribed(mqtt.Subscription{Filter: s.Topic(), RetainAsPublished: true})
		sub.expectRetainAsPublished()
	})

	spec("options/replaced/identifier", "takes another identifier, or none, from a repeated SUBSCRIBE", replaced, func(s *Session) {
		sub := s.servedClient("sub")
		pub := s.Client("pub")
		sub.subscribeAs(1, s.Topic(), mqtt.QoS0)
		sub.subscribeAs(2, s.Topic(), mqtt.QoS0)
		pub.Publish(s.Topic(), mqtt.QoS0, "second")
		s.Expect(sub.expectRouted("second")).To(haveSubscriptionIDs(2))

		sub.expectSubscribed(mqtt.Subscription{Filter: s.Topic()})
		pub.Publish(s.Topic(), mqtt.QoS0, "none")
		s.Expect(sub.expectRouted("none")).To(haveSubscriptionIDs())
	})

	for _, c := range []struct {
		slug, what string
		handling   mqtt.RetainHandling
		props      mqtt.Properties
	}{
		{"options/retain-handling-3", "Retain Handling 3", 3, nil},
		{"options/identifier-0", "Subscription Identifier 0", 0, mqtt.Properties{subscriptionID(0)}},
		{"options/two-identifiers", "two Subscription Identifiers", 0, mqtt.Properties{subscriptionID(1), subscriptionID(2)}},
	} {
		spec(c.slug, "closes the connection on a SUBSCRIBE with "+c.what, cites(closesOnViolation).In("5"), func(s *Session) {
			if c.props != nil {
				s.Uses(featureSubscriptionIDs)
			}
			sub := s.servedClient("client")
			sub.send(&mqtt.Subscribe{ID: 1, Props: c.props, Filters: []mqtt.Subscription{{Filter: s.Topic(), RetainHandling: c.handling}}})
			sub.expectRefusalFor(mqtt.ProtocolError, c.what)
		})
	}
})

// expectNoLocal requires that a client's own message reaches another subscriber and not itself.
func (p *Peer) expectNoLocal() {
	topic := p.s.Topic()
	other := p.s.Subscriber("other", topic, mqtt.QoS0)
	p.Publish(topic, mqtt.QoS0, "own")
	other.expectRouted("own")
	other.Publish(topic, mqtt.QoS0, "foreign")
	p.expectRouted("foreign")
	p.expectNoMessage("no message of its own for a subscription with No Local", "own")
}

// expectRetainAsPublished requires that the messages which a subscriber is sent keep their RETAIN flag.
func (p *Peer) expectRetainAsPublished() {
	s := p.s
	pub := s.Client("pub")
	pub.Retain(s.Topic(), mqtt.QoS0, "retained")
	s.Expect(p.expectRouted("retained")).To(haveRetain(1), "the flag as it was published")
	pub.Publish(s.Topic(), mqtt.QoS0, "plain")
	s.Expect(p.expectRouted("plain")).To(haveRetain(0), "the flag as it was published")
}
