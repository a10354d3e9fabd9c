package mqtt5

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

func tagged(id uint32) mqtt.Properties { return mqtt.Properties{mqtt.Num(mqtt.SubscriptionID, id)} }

// subscribeAs subscribes at QoS 0 under a Subscription Identifier.
func subscribeAs(s *session, c *peer, filter string, id uint32) {
	s.Uses(featureSubscriptionIDs)
	c.SubscribeWith(mqtt.Subscription{Filter: filter}, tagged(id)...)
}

func expectIDs(s *session, m *mqtt.Publish, want ...uint32) {
	s.Require(slices.Equal(subscriptionIDs(m), want), fmt.Sprint("the Subscription Identifiers ", want), "%v", subscriptionIDs(m))
}

// expectNoEcho requires that a client's own message reaches another subscriber and not itself.
func expectNoEcho(s *session, c *peer) {
	other := s.Subscriber("other", s.Topic(), mqtt.QoS0)
	c.Publish(s.Topic(), mqtt.QoS0, "own")
	other.GetMessage("own")
	other.Publish(s.Topic(), mqtt.QoS0, "foreign")
	c.GetMessage("foreign")
	c.ExpectNone("no message of its own for a subscription with No Local", "own")
}

// expectRetainKept requires that forwarded messages keep their RETAIN flag.
func expectRetainKept(s *session, sub *peer) {
	pub := s.Client("pub")
	pub.Retain(s.Topic(), mqtt.QoS0, "retained")
	s.Require(sub.GetMessage("retained").Retain, "RETAIN 1, as it was published", "RETAIN 0")
	pub.Publish(s.Topic(), mqtt.QoS0, "plain")
	s.Require(!sub.GetMessage("plain").Retain, "RETAIN 0, as it was published", "RETAIN 1")
}

// retained stores a message on the spec's topic, and sees that a subscriber gets it.
func retained(s *session) {
	s.Client("pub").Retain(s.Topic(), mqtt.QoS1, "stored")
	s.Settle()
	s.Subscriber("control", s.Topic(), mqtt.QoS0).GetMessage("stored")
}

// overlapping returns the copies of a message that matches subscriptions 1 and 2.
func overlapping(s *session) (copies []*mqtt.Publish) {
	sub := s.Client("sub")
	subscribeAs(s, sub, s.Topic("a"), 1)
	subscribeAs(s, sub, s.Topic("+"), 2)
	s.Client("pub").Publish(s.Topic("a"), mqtt.QoS0, "both")
	copies = append(copies, sub.GetMessage("both"))
	if len(subscriptionIDs(copies[0])) < 2 {
		if m, ok := sub.Within(2*s.Quiet(), shared.Carries("both")); ok {
			copies = append(copies, m.(*mqtt.Publish))
		}
	}
	return copies
}

var _ = book.Describe("3.8.3.1 Subscription options", func() {
	book.Spec("options/no-local", "keeps a client's own messages from it", cites("3.8.3-3"), func(s *session) {
		c := s.Client("client")
		c.SubscribeWith(mqtt.Subscription{Filter: s.Topic(), NoLocal: true})
		expectNoEcho(s, c)
	})

	book.Spec("options/no-local-after-resume", "keeps No Local with the session", cites("3.8.3-3"), func(s *session) {
		c := s.Client("client", shared.Persistent)
		c.SubscribeWith(mqtt.Subscription{Filter: s.Topic(), NoLocal: true})
		c.Vanish()
		expectNoEcho(s, c.Resume())
	})

	book.Spec("options/retain-as-published", "forwards the RETAIN flag when asked to", cites("3.3.1-13"), func(s *session) {
		sub := s.Client("sub")
		sub.SubscribeWith(mqtt.Subscription{Filter: s.Topic(), RetainAsPublished: true})
		expectRetainKept(s, sub)
	})

	book.Spec("options/retain-handling-1", "sends retained messages only to a subscription that is new", cites("3.3.1-10"), func(s *session) {
		retained(s)
		sub, ifNew := s.Client("sub"), mqtt.Subscription{Filter: s.Topic(), RetainHandling: mqtt.SendRetainedIfNew}
		sub.SubscribeWith(ifNew)
		sub.ExpectMessage("stored")
		sub.SubscribeWith(ifNew)
		sub.ExpectNone("no retained message for a subscription that existed", "stored")
	})

	book.Spec("options/retain-handling-2", "sends no retained messages when asked not to", cites("3.3.1-11"), func(s *session) {
		retained(s)
		sub := s.Client("sub")
		sub.SubscribeWith(mqtt.Subscription{Filter: s.Topic(), RetainHandling: mqtt.SendNoRetained})
		sub.ExpectNone("no retained message under Retain Handling 2", "stored")
	})

	book.Spec("options/replaced/no-local", "takes No Local from a repeated SUBSCRIBE", cites("3.8.4-3"), func(s *session) {
		c := s.Subscriber("client", s.Topic(), mqtt.QoS0)
		c.SubscribeWith(mqtt.Subscription{Filter: s.Topic(), NoLocal: true})
		expectNoEcho(s, c)
	})

	book.Spec("options/replaced/retain-as-published", "takes Retain As Published from a repeated SUBSCRIBE", cites("3.8.4-3"), func(s *session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		sub.SubscribeWith(mqtt.Subscription{Filter: s.Topic(), RetainAsPublished: true})
		expectRetainKept(s, sub)
	})

	book.Spec("options/replaced/identifier", "takes another identifier, or none, from a repeated SUBSCRIBE", cites("3.8.4-3"), func(s *session) {
		sub, pub := s.Client("sub"), s.Client("pub")
		subscribeAs(s, sub, s.Topic(), 1)
		subscribeAs(s, sub, s.Topic(), 2)
		pub.Publish(s.Topic(), mqtt.QoS0, "second")
		expectIDs(s, sub.GetMessage("second"), 2)
		sub.Subscribe(s.Topic(), mqtt.QoS0)
		pub.Publish(s.Topic(), mqtt.QoS0, "none")
		expectIDs(s, sub.GetMessage("none"))
	})

	for _, c := range []struct {
		name, what string
		options    mqtt.Subscription
		props      mqtt.Properties
	}{
		{"retain-handling-3", "Retain Handling 3", mqtt.Subscription{RetainHandling: 3}, nil},
		{"identifier-0", "Subscription Identifier 0", mqtt.Subscription{}, tagged(0)},
		{"two-identifiers", "two Subscription Identifiers", mqtt.Subscription{}, slices.Concat(tagged(1), tagged(2))},
	} {
		book.Spec("options/"+c.name, "closes the connection on a SUBSCRIBE with "+c.what, refuses(""), func(s *session) {
			if c.props != nil {
				s.Uses(featureSubscriptionIDs)
			}
			client, options := s.Served("client"), c.options
			options.Filter = s.Topic()
			client.Send(&mqtt.Subscribe{ID: 1, Props: c.props, Filters: []mqtt.Subscription{options}})
			expectRefusal(s, client, c.what, mqtt.ProtocolError)
		})
	}
})

var _ = book.Describe("3.8.2.1.2 Subscription Identifier", func() {
	book.Spec("subscription-id/returned", "returns identifiers of every length", cites("3.3.4-3"), func(s *session) {
		sub, pub := s.Client("sub"), s.Client("pub")
		for _, id := range []uint32{1, 127, 128, 16384, mqtt.MaxVarint} {
			level := fmt.Sprint(id)
			subscribeAs(s, sub, s.Topic(level), id)
			pub.Publish(s.Topic(level), mqtt.QoS0, level)
			expectIDs(s, sub.GetMessage(level), id)
		}
	})

	book.Spec("subscription-id/retained", "returns the identifier with a retained message", cites("3.3.4-3"), func(s *session) {
		retained(s)
		sub := s.Client("sub")
		subscribeAs(s, sub, s.Topic(), 7)
		expectIDs(s, sub.GetMessage("stored"), 7)
	})

	book.Spec("subscription-id/resumed", "keeps the identifier with the session", cites("3.3.4-3"), func(s *session) {
		s.Uses(featureSubscriptionIDs)
		sub := s.Client("sub", shared.Persistent)
		sub.SubscribeWith(mqtt.Subscription{Filter: s.Topic(), QoS: mqtt.QoS1}, tagged(7)...)
		sub.Vanish()
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "queued")
		expectIDs(s, sub.Resume().GetMessage("queued"), 7)
	})

	book.Spec("subscription-id/overlap/one-copy", "puts every matching identifier in a single copy", cites("3.3.4-3 3.3.4-4"), func(s *session) {
		copies := overlapping(s)
		if len(copies) > 1 {
			s.NA("the broker sends a copy for each subscription")
		}
		expectIDs(s, copies[0], 1, 2)
	})

	book.Spec("subscription-id/overlap/two-copies", "puts each subscription's identifier in its own copy",
		cites("3.3.4-3 3.3.4-5").Against("copy-per-subscription"), func(s *session) {
			copies := overlapping(s)
			if len(copies) == 1 {
				s.NA("the broker sends a single copy")
			}
			first, second := subscriptionIDs(copies[0]), subscriptionIDs(copies[1])
			s.Require(slices.Contains(first, 1) && slices.Contains(second, 2) || slices.Contains(first, 2) && slices.Contains(second, 1),
				"identifier 1 in one copy and 2 in the other", "%v and %v", first, second)
		})
})

var _ = book.Describe("3.11 UNSUBACK", func() {
	book.Spec("unsuback/codes", "answers each filter with its own code, in order", cites("3.11.3-2").Also("MQTT-3.11.3-1"), func(s *session) {
		c := s.Subscriber("client", s.Topic("held"), mqtt.QoS0)
		codes := c.Unsubscribe(s.Topic("held"), s.Topic("never"), s.Topic("neither")).Codes
		s.Require(len(codes) == 3, "three reason codes", "%v", codes)
		if slices.Contains(codes, mqtt.NoSubscriptionExisted) { // or else the codes show no order
			s.Check("MQTT-3.11.3-1", codes[0] != mqtt.NoSubscriptionExisted, "the code of the subscription that existed first", "%v", codes)
		}
	})
})
