package mqtt

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

func subscriptionID(id uint32) mqtt.Property { return mqtt.Num(mqtt.SubscriptionID, id) }

var _ = describe("3.8.2.1.2 Subscription Identifier", func() {
	returned := cites("MQTT-3.3.4-3").Also(routes).In("5")

	spec("subscription-id/returned", "returns identifiers of every length", returned, func(s *Session) {
		sub := s.servedClient("sub")
		pub := s.Client("pub")
		for _, id := range []uint32{1, 127, 128, 16384, mqtt.MaxVarint} {
			level := itoa(id)
			sub.subscribeAs(id, s.Topic(level), mqtt.QoS0)
			pub.Publish(s.Topic(level), mqtt.QoS0, level)
			s.Expect(sub.expectRouted(level)).To(haveSubscriptionIDs(id))
		}
	})

	spec("subscription-id/retained", "returns the identifier with a retained message", returned, func(s *Session) {
		s.retainer("stored")
		sub := s.Client("sub")
		sub.subscribeAs(7, s.Topic(), mqtt.QoS0)
		s.Expect(sub.expectRouted("stored")).To(haveSubscriptionIDs(7))
	})

	spec("subscription-id/resumed", "keeps the identifier with the session", returned, func(s *Session) {
		sub := s.servedClient("sub", persistent)
		sub.subscribeAs(7, s.Topic(), mqtt.QoS1)
		sub.Vanish()
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "queued")
		s.Expect(sub.resume().expectRouted("queued")).To(haveSubscriptionIDs(7))
	})

	spec("subscription-id/overlap/one-copy", "puts every matching identifier in a single copy", cites("MQTT-3.3.4-3 MQTT-3.3.4-4").Also(routes).In("5"), func(s *Session) {
		copies := s.overlappingCopies()
		if len(copies) > 1 {
			s.NA("the broker sends a copy for each subscription")
		}
		s.Expect(copies[0]).To(haveSubscriptionIDs(1, 2))
	})

	spec("subscription-id/overlap/two-copies", "puts each subscription's identifier in its own copy",
		cites("MQTT-3.3.4-3 MQTT-3.3.4-5").Also(routes).In("5").Against("copy-per-subscription"), func(s *Session) {
			copies := s.overlappingCopies()
			if len(copies) == 1 {
				s.NA("the broker sends a single copy")
			}
			first, second := subscriptionIDs(copies[0]), subscriptionIDs(copies[1])
			s.Require(slices.Contains(first, 1) && slices.Contains(second, 2) || slices.Contains(first, 2) && slices.Contains(second, 1),
				"identifier 1 in one copy and 2 in the other", "%v and %v", first, second)
		})
})

// subscribeAs subscribes under a Subscription Identifier, which a broker that has them must take.
func (p *Peer) subscribeAs(id uint32, filter string, qos mqtt.QoS) {
	p.s.Uses(featureSubscriptionIDs)
	p.expectSubscribed(mqtt.Subscription{Filter: filter, QoS: qos}, subscriptionID(id))
}

// overlappingCopies returns the copies of a message that matches the subscriptions 1 and 2.
func (s *Session) overlappingCopies() []*mqtt.Publish {
	s.Uses(featureSubscriptionIDs)
	sub := s.Client("sub")
	sub.subscribeWith(mqtt.Subscription{Filter: s.Topic("a")}, subscriptionID(1))
	sub.subscribeWith(mqtt.Subscription{Filter: s.Topic("+")}, subscriptionID(2))
	s.Client("pub").Publish(s.Topic("a"), mqtt.QoS0, "both")
	first := sub.expectRouted("both")
	if len(subscriptionIDs(first)) < 2 {
		s.Await(func() bool { return sub.Has(carries("both")) || sub.Ended() })
	}
	return append([]*mqtt.Publish{first}, sub.messages()...)
}
