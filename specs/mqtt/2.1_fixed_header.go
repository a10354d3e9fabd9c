package mqtt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

const (
	reservedFlags    = "mqtt311:MQTT-2.2.2-1 mqtt5:MQTT-2.1.3-1"
	closesOnBadFlags = "mqtt311:MQTT-2.2.2-2 mqtt5:MQTT-4.13.1-1"
)

var _ = describe("2.1 Structure of an MQTT Control Packet", func() {
	closesOn("header/pingreq-flags", "a PINGREQ with a reserved flag set", cites(closesOnBadFlags).Enforces(reservedFlags),
		func(s *Session) mqtt.Packet { return s.withFlags(&mqtt.Pingreq{}, 0b0001) })

	spec("header/puback-flags", "closes on a PUBACK with a reserved flag set", cites(closesOnBadFlags).Enforces(reservedFlags), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, withholding)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "one")
		m := sub.getMessage("one")
		sub.send(s.withFlags(&mqtt.Ack{Kind: mqtt.PUBACK, ID: m.ID}, 0b1000))
		sub.expectRefusal("a close after a PUBACK with a reserved flag set")
	})

	closesOnConnect("header/connect-flags", "a CONNECT with a reserved flag set in its fixed header", cites("mqtt311:MQTT-2.2.2-2 mqtt5:MQTT-3.1.4-1").Enforces(reservedFlags),
		func(s *Session, c *mqtt.Connect) mqtt.Packet { return s.withFlags(c, 0b0010) })

	for _, c := range []struct {
		slug, what, duty string
		packet           mqtt.Packet
	}{
		{"header/type-0", "the reserved packet type 0", closesOnViolation, mqtt.Raw{0x00, 0}},
		{"header/type-15", "the reserved packet type 15", "mqtt311:MQTT-4.8.0-1", mqtt.Raw{0xF0, 0}},
		{"header/wrong-direction", "a SUBACK, which only a server sends", closesOnViolation, &mqtt.Suback{ID: 1, Codes: []mqtt.Code{0}}},
		{"header/five-byte-length", "a Remaining Length of five bytes", closesOnViolation, mqtt.Raw{0xC0, 0x80, 0x80, 0x80, 0x80, 0}},
		{"header/pingreq-with-body", "a PINGREQ with a body", closesOnViolation, mqtt.Raw{0xC0, 1, 0}},
	} {
		closesOn(c.slug, c.what, cites(c.duty), func(*Session) mqtt.Packet { return c.packet })
	}

	for _, t := range []mqtt.Type{mqtt.PUBLISH, mqtt.PUBACK, mqtt.PUBREC, mqtt.PUBREL, mqtt.PUBCOMP, mqtt.SUBSCRIBE, mqtt.UNSUBSCRIBE} {
		closesOnEach("header/cut-short/"+strings.ToLower(t.String()), "any "+t.String()+" that ends within its first or its last field", cites(closesOnViolation),
			func(s *Session) (all []flawed) {
				whole := s.smallest(t)
				length := len(mqtt.Body(s.V.Encode(whole)))
				for _, kept := range slices.Compact(slices.Sorted(slices.Values([]int{0, 1, length - 2, length - 1}))) {
					all = append(all, flawed{fmt.Sprintf("%d of the %d bytes of %v", kept, length, t), s.shortened(whole, length-kept)})
				}
				return all
			})
	}

	spec("header/length-boundaries", "carries messages on each side of the steps in the size of Remaining Length", cites(routes), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1)
		pub := s.servedClient("pub")
		lengths := []int{127, 128}
		if pub.takesPacketsOf(16384 + 4) {
			lengths = append(lengths, 16383, 16384)
		}
		overhead := s.V.Size(&mqtt.Publish{Topic: s.Topic(), QoS: mqtt.QoS1}) - 2
		for _, length := range lengths {
			s.Step("a PUBLISH with the Remaining Length %d", length)
			payload := strings.Repeat("x", max(length-overhead, 1))
			pub.ExpectPublish(s.Topic(), mqtt.QoS1, payload)
			sub.ExpectMessage(payload)
		}
	})

	deviceClosesOn("client/header/pingresp-flags", "a PINGRESP with a reserved flag set", cites("MQTT-2.2.2-2").Enforces("MQTT-2.2.2-1").In("3.1.1"),
		func(s *Session, _ *mqtt.Publish) mqtt.Packet { return s.withFlags(&mqtt.Pingresp{}, 0b0001) })

	deviceClosesOn("client/header/type-15", "the reserved packet type 15", cites("MQTT-4.8.0-1").In("3.1.1"),
		func(*Session, *mqtt.Publish) mqtt.Packet { return mqtt.Raw{0xF0, 0} })
})
