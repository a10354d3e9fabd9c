package mqtt

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
)

var _ = describe("3.3 PUBLISH", func() {
	closesOn("publish/qos3", "a PUBLISH with both QoS bits set", cites("mqtt311:MQTT-3.3.1-4 mqtt5:MQTT-4.13.1-1").Enforces("mqtt5:MQTT-3.3.1-4"),
		func(s *Session) mqtt.Packet { return s.withFlags(publishTo(s.Topic()), qos3) })
	closesOn("publish/dup-at-qos0", "a QoS 0 PUBLISH with DUP 1", cites(closesOnViolation).Enforces("MQTT-3.3.1-2"),
		func(s *Session) mqtt.Packet { return &mqtt.Publish{Dup: true, Topic: s.Topic()} })
	closesOn("publish/topic-overruns", "a PUBLISH whose topic runs past its end", cites(closesOnViolation).Enforces("MQTT-3.3.2-1"),
		func(s *Session) mqtt.Packet { return s.shortened(&mqtt.Publish{Topic: s.Topic("long")}, 3) })
	refusesTopic("publish/topic-hash", "a PUBLISH whose topic has a #", "MQTT-3.3.2-2 "+noWildcardInName,
		func(s *Session) mqtt.Packet { return publishTo(s.Topic("#")) })
	refusesTopic("publish/topic-plus", "a PUBLISH whose topic has a +", "MQTT-3.3.2-2 "+noWildcardInName,
		func(s *Session) mqtt.Packet { return publishTo(s.Topic("+")) })

	for _, qos := range assured {
		spec("publish/dup-not-passed-on-qos"+itoa(qos), "does not pass a publisher's DUP on to subscribers", cites("MQTT-3.3.1-3").Also(routes), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), qos)
			pub := s.persistentClient("pub", withFault(netem.CutBefore(netem.From(codec.Client, "PUBLISH"))))
			pub.beginPublish(s.Topic(), qos, "resent")
			s.Step("the cut has swallowed the PUBLISH, so the broker first sees it with DUP 1")
			pub.resume().finishPublish()
			s.Expect(sub.expectRouted("resent")).To(haveDup(0), "the broker's first transmission")
		})
	}

	spec("publish/payload-binary", "passes on a payload that is binary", cites(routes), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1)
		pub := s.Client("pub")
		everyByte := make([]byte, 256)
		for i := range everyByte {
			everyByte[i] = byte(i)
		}
		var sent []string
		for half := range slices.Chunk(everyByte, 128) { // a small broker takes no more at once
			sent = append(sent, string(half))
			pub.ExpectPublish(s.Topic(), mqtt.QoS1, string(half))
		}
		s.Expect(sub.receive(sent...)).To(havePayloads(sent...).InAnyOrder().AtLeastOnce(), "the payloads unchanged")
	})

	spec("publish/payload-empty", "passes on a payload that is empty", cites(routes), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1)
		s.Client("pub").ExpectPublish(s.Topic(), mqtt.QoS1, "")
		sub.ExpectMessage("")
	})

	spec("publish/fan-out", "delivers a message to every subscriber, its publisher included", cites(routes), func(s *Session) {
		first := s.Subscriber("sub1", s.Topic(), mqtt.QoS0)
		second := s.Subscriber("sub2", s.Topic(), mqtt.QoS0)
		pub := s.selfSubscriber(s.Topic())
		pub.Publish(s.Topic(), mqtt.QoS0, "for all")
		first.ExpectMessage("for all")
		second.ExpectMessage("for all")
		pub.ExpectMessage("for all")
	})

	spec("publish/denied", "acknowledges a PUBLISH that it does not authorise, or closes", cites("mqtt311:MQTT-3.3.5-2 mqtt5:MQTT-3.3.4-1"), func(s *Session) {
		denied := s.deniedTopic()
		c := s.Client("client")
		c.beginPublish(denied, mqtt.QoS1, s.Name(""))
		ack, answered := c.Await(is(mqtt.PUBACK))
		s.Require(answered || c.HungUp(), "a PUBACK or a close", "%s", c.Silence())
		s.Note("its answer: %s", c.Seen(ack, answered))
	})

	// Which subscription a careless broker serves depends on their order, and on which has the wildcard.
	for _, c := range []struct {
		slug          string
		first, second mqtt.Subscription
	}{
		{"publish/overlap-low-first", mqtt.Subscription{Filter: "#", QoS: 0}, mqtt.Subscription{Filter: "a", QoS: 1}},
		{"publish/overlap-high-first", mqtt.Subscription{Filter: "#", QoS: 1}, mqtt.Subscription{Filter: "a", QoS: 0}},
		{"publish/overlap-literal-low-first", mqtt.Subscription{Filter: "a", QoS: 0}, mqtt.Subscription{Filter: "+", QoS: 1}},
		{"publish/overlap-literal-high-first", mqtt.Subscription{Filter: "a", QoS: 1}, mqtt.Subscription{Filter: "+", QoS: 0}},
	} {
		spec(c.slug, "delivers at the highest QoS of overlapping subscriptions", cites("mqtt311:MQTT-3.3.5-1 mqtt5:MQTT-3.3.4-2").Also(routes), func(s *Session) {
			s.usesQoS(mqtt.QoS1)
			sub := s.Subscriber("sub", s.Topic(c.first.Filter), c.first.QoS)
			sub.subscribe(s.Topic(c.second.Filter), c.second.QoS)
			s.Client("pub").Publish(s.Topic("a"), mqtt.QoS1, "overlap")
			if first := sub.expectRouted("overlap"); first.QoS != mqtt.QoS1 {
				sub.Expect("a copy at QoS 1 beside the one at QoS "+itoa(first.QoS), isAtQoS(mqtt.QoS1))
			}
		})
	}

	deviceClosesOn("client/publish/qos3", "a PUBLISH with both QoS bits set", cites("MQTT-3.3.1-4").In("3.1.1"),
		func(s *Session, m *mqtt.Publish) mqtt.Packet { return s.withFlags(m, qos3) })
	deviceClosesOn("client/publish/id-zero", "a QoS 1 PUBLISH with the identifier 0", cites(closesOnViolation).Enforces(identifierIsNotZero).In("3.1.1"),
		func(_ *Session, m *mqtt.Publish) mqtt.Packet { m.ID = 0; return m })
	deviceClosesOn("client/publish/topic-wildcard", "a PUBLISH whose topic has a wildcard", cites(closesOnViolation).Enforces("MQTT-3.3.2-2").In("3.1.1"),
		func(_ *Session, m *mqtt.Publish) mqtt.Packet { m.Topic += "/#"; return m })
})
