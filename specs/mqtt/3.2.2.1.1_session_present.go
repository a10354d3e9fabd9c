package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var _ = describe("3.2.2.1.1 Session Present", func() {
	for _, c := range []struct {
		slug, when, rule string
		earlier          []Option // the client's earlier connections
		now              Option
		present          int
	}{
		{"connack/session-new", "for a client that it has not met", "MQTT-3.2.2-3 mqtt5:MQTT-3.1.2-6", nil, persistent, 0},
		{"connack/session-kept", "for a session that it has kept, though empty", "mqtt311:MQTT-3.2.2-2 mqtt5:MQTT-3.2.2-3", []Option{persistent}, persistent, 1},
		{"connack/session-clean", "at a clean start, though it had a session", "mqtt311:MQTT-3.2.2-1 mqtt5:MQTT-3.2.2-2", []Option{persistent}, clean, 0},
		{"connack/session-discarded", "once a clean start has discarded the session", "MQTT-3.2.2-3", []Option{persistent, clean}, persistent, 0},
	} {
		spec(c.slug, "sends Session Present "+itoa(c.present)+" "+c.when, cites(c.rule), func(s *Session) {
			for _, session := range c.earlier {
				s.Client("client", session).disconnectAndSettle()
			}
			client := s.Client("client", c.now)
			s.Expect(client.connack).To(haveSessionPresent(c.present))
		})
	}

	clientSpec("client/session/unexpected", "closes when it is told of a session that it does not have", cites("MQTT-3.2.2-4").In("5").Does(actConnect), func(s *Session) {
		d := s.accept()
		if !d.connect.CleanStart {
			s.Idle("connected with Clean Start 1")
		}
		d.connack.SessionPresent = true
		d.admit()
		d.expectRefusal("a close after Session Present 1")
		d.skipIfLeft()
	})

	clientSpec("client/session/lost", "discards its session when the server has none", cites("MQTT-3.2.2-5").In("5").Does(actQoS1), func(s *Session) {
		old := s.persistentDevice(withholding)
		old.publishOrSkip(mqtt.QoS1)
		old.Cut()
		d := old.resumptionOrSkip()
		d.connack.SessionPresent = false
		d.admit()
		d.expectNoResend("a close, or nothing from the session that is lost")
	})
})
