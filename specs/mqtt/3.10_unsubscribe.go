package mqtt

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
)

func unsubscribeFrom(filters ...string) *mqtt.Unsubscribe {
	return &mqtt.Unsubscribe{ID: 0x1234, Filters: filters}
}

var _ = describe("3.10 UNSUBSCRIBE", func() {
	closesOn("unsubscribe/flags", "an UNSUBSCRIBE whose flags are 0000", cites("MQTT-3.10.1-1"),
		func(s *Session) mqtt.Packet { return s.withFlags(unsubscribeFrom(s.Topic()), 0) })
	closesOn("unsubscribe/no-filter", "an UNSUBSCRIBE with no filter", cites(closesOnViolation).Enforces("MQTT-3.10.3-2"),
		func(*Session) mqtt.Packet { return unsubscribeFrom() })
	closesOn("unsubscribe/filter-utf8", "an UNSUBSCRIBE whose filter is not UTF-8", cites(closesOnBadString).Enforces("MQTT-3.10.3-1"),
		func(s *Session) mqtt.Packet { return unsubscribeFrom(s.Topic(overlong)) })
	closesOn("unsubscribe/filter-overruns", "an UNSUBSCRIBE whose filter runs past its end", cites(closesOnViolation).Enforces("MQTT-3.10.3-1"),
		func(s *Session) mqtt.Packet { return s.shortened(unsubscribeFrom(s.Topic("long")), 2) })

	spec("unsubscribe/acknowledged", "answers an UNSUBSCRIBE with an UNSUBACK under its identifier", cites("MQTT-3.10.4-4"), func(s *Session) {
		c := s.Subscriber("client", s.Topic(), mqtt.QoS0)
		c.send(unsubscribeFrom(s.Topic()))
		c.expectAnswer(mqtt.UNSUBACK, 0x1234)
	})

	spec("unsubscribe/unknown-filter", "acknowledges an UNSUBSCRIBE that removes nothing", cites("MQTT-3.10.4-5"), func(s *Session) {
		c := s.Client("client")
		c.expectUnsubscribed(s.Topic())
	})

	spec("unsubscribe/stops-delivery", "delivers nothing new to a subscription that was removed", cites("MQTT-3.10.4-1 MQTT-3.10.4-2").Also(routes), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		bystander := s.selfSubscriber(s.Topic())
		bystander.echo(s.Topic(), "before")
		sub.getMessage("before")
		sub.expectUnsubscribed(s.Topic())
		s.Step("the other client has the same filter, and must still be served")
		bystander.expectEcho(s.Topic(), "after")
		sub.expectNoMessage("nothing that was published after the UNSUBACK", "after")
	})

	for _, c := range []struct{ slug, kept, removed string }{
		{"unsubscribe/literal-spares-wildcard", "+", "a"},
		{"unsubscribe/wildcard-spares-literal", "a", "+"},
	} {
		spec(c.slug, "removes no subscription whose filter merely overlaps", cites("MQTT-3.10.4-1"), func(s *Session) {
			s.Uses(profiles.FeatureWildcards)
			sub := s.Subscriber("sub", s.Topic(c.kept), mqtt.QoS0)
			pub := s.Client("pub")
			pub.Publish(s.Topic("a"), mqtt.QoS0, "before")
			sub.getMessage("before")
			sub.unsubscribe(s.Topic(c.removed))
			pub.Publish(s.Topic("a"), mqtt.QoS0, "after")
			sub.ExpectMessage("after")
		})
	}

	spec("unsubscribe/several", "removes each of several filters, with one UNSUBACK", cites("MQTT-3.10.4-6").Also(routes), func(s *Session) {
		sub := s.Client("sub")
		pub := s.Client("pub")
		for _, level := range numbered(3) {
			sub.subscribe(s.Topic(level), mqtt.QoS0)
		}
		sub.expectUnsubscribed(s.Topic("1"), s.Topic("unknown"), s.Topic("2"))
		for _, level := range numbered(3) {
			pub.Publish(s.Topic(level), mqtt.QoS0, level)
		}
		sub.expectRouted("3")
		sub.expectNoMessage("nothing for either of the removed subscriptions", "1", "2")
		s.Expect(sub.TakeAll(is(mqtt.UNSUBACK))).To(BeEmpty(), "no second UNSUBACK")
	})

	spec("unsubscribe/finishes-qos2", "finishes a QoS 2 delivery that had begun", cites("MQTT-3.10.4-3"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS2, withholding)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS2, "begun")
		m := sub.getMessageAt(mqtt.QoS2, "begun")
		sub.expectUnsubscribed(s.Topic())
		sub.acknowledge(m)
		s.Expect(sub.expectAnswer(mqtt.PUBREL, m.ID)).To(beSuccess(), "a PUBREL that releases the message")
	})

	spec("unsubscribe/finishes-qos1", "resends, after a cut, a QoS 1 message whose delivery had begun", cites("MQTT-3.10.4-3"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, withholding, persistent)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "begun")
		sub.getMessageAt(mqtt.QoS1, "begun")
		sub.expectUnsubscribed(s.Topic())
		sub.Vanish()
		sub.expectResume().ExpectMessage("begun")
	})
})
