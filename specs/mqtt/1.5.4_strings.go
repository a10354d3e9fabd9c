package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// Sequences that are not well-formed UTF-8.
const (
	overlong  = "\xc0\xaf"
	surrogate = "\xed\xa0\x80"
)

const closesOnBadString = "mqtt311:MQTT-1.5.3-1 mqtt5:MQTT-4.13.1-1"

var _ = describe("1.5.4 UTF-8 Encoded String", func() {
	closesOn("strings/overlong", "a topic with an overlong UTF-8 sequence", cites(closesOnBadString).Enforces("MQTT-3.3.2-1 mqtt5:MQTT-1.5.4-1"),
		func(s *Session) mqtt.Packet { return publishTo(s.Topic(overlong)) })

	closesOn("strings/surrogate", "a topic with the code point U+D800", cites(closesOnBadString).Enforces("mqtt5:MQTT-1.5.4-1"),
		func(s *Session) mqtt.Packet { return publishTo(s.Topic(surrogate)) })

	closesOnEach("strings/ill-formed", "a topic with any other sequence that is not UTF-8", cites(closesOnBadString).Enforces("mqtt5:MQTT-1.5.4-1"),
		func(s *Session) (all []flawed) {
			for _, c := range []struct{ what, sequence string }{
				{"a character that is cut short", "\xe2\x82"},
				{"a character that another interrupts", "\xe2a\xac"},
				{"a continuation byte alone", "\x80"},
				{"an overlong sequence of three bytes", "\xe0\x82\xa9"},
				{"an overlong sequence of four bytes", "\xf0\x82\x82\xac"},
				{"a code point past U+10FFFF", "\xf4\x90\x80\x80"},
				{"the byte 0xF5", "\xf5\x80\x80\x80"},
			} {
				all = append(all, flawed{"a topic with " + c.what, publishTo(s.Topic(c.sequence))})
			}
			return all
		})

	closesOn("strings/null", "a topic with U+0000", cites("mqtt311:MQTT-1.5.3-2 mqtt5:MQTT-4.13.1-1").Enforces("MQTT-4.7.3-2 mqtt5:MQTT-1.5.4-2"),
		func(s *Session) mqtt.Packet { return publishTo(s.Topic("a\x00b")) })

	spec("strings/byte-order-mark", "keeps U+FEFF in a topic", cites("mqtt311:MQTT-1.5.3-3 mqtt5:MQTT-1.5.4-3"), func(s *Session) {
		marked := s.Topic("\uFEFFa")
		s.usesTopics(marked, marked)
		s.expectMatching(marked, []string{marked}, []string{s.Topic("a")})
	})

	// The monitor reads them.
	clientSpec("client/strings/plain", "has no control character or noncharacter in its names", cites("MQTT-strings-1").Does(actQoS0), func(s *Session) {
		s.device().publishOrSkip(mqtt.QoS0)
	})

	clientSpec("client/strings/text-payload", "labels only UTF-8 as text", cites("MQTT-payload-1").In("5").Does(actQoS0).Against("labels-text"), func(s *Session) {
		s.device().publishOrSkip(mqtt.QoS0)
		if !s.Witnessed("MQTT-payload-1") {
			s.NA("its message has no Payload Format Indicator of 1")
		}
	})

	// A 3.1.1 client must close on an illegal packet, where a 5.0 client only should.
	deviceClosesOn("client/strings/overlong", "a topic with an overlong UTF-8 sequence", cites("MQTT-1.5.3-1").In("3.1.1"),
		func(_ *Session, m *mqtt.Publish) mqtt.Packet { m.Topic += overlong; return m })

	deviceClosesOn("client/strings/null", "a topic with U+0000", cites("MQTT-1.5.3-2").Enforces("MQTT-4.7.3-2").In("3.1.1"),
		func(_ *Session, m *mqtt.Publish) mqtt.Packet { m.Topic += "\x00a"; return m })
})
