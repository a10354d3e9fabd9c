package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
)

var _ = describe("3.1.4 CONNECT Actions", func() {
	spec("connect/unknown-user", "closes after refusing an unknown user", cites("mqtt311:MQTT-3.2.2-5 mqtt5:MQTT-3.1.4-2 mqtt5:MQTT-3.2.2-7").Also("mqtt5:MQTT-3.14.0-1"), func(s *Session) {
		known := s.Client("client", persistent) // so that there is a session, which the refusal must not show
		known.Disconnect()
		c := known.redial(s.unknownUser())
		c.getRefused()
		if c.connack == nil && s.V == mqtt.V311 {
			s.NA("the broker refuses without a CONNACK")
		}
		s.Check("mqtt5:MQTT-3.14.0-1", !c.Has(is(mqtt.DISCONNECT)), "a CONNACK, or a close with no packet", "DISCONNECT")
		c.expectRefusal("a close after the refusal")
	})

	spec("connect/data-after-refusal", "ignores a PUBLISH that follows a refused CONNECT", cites("mqtt311:MQTT-3.1.4-5 mqtt5:MQTT-3.1.4-6").Also(routes), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		c := s.dial("refused")
		c.connect.Version = unknownLevel
		code, answered := c.tryOddConnect(c.connect, &mqtt.Publish{Topic: s.Topic(), Payload: []byte("smuggled")})
		if answered && code == mqtt.Success {
			s.NA("the broker does not refuse the protocol level %d", unknownLevel)
		}
		sub.Publish(s.Topic(), mqtt.QoS0, "control")
		sub.expectRouted("control")
		sub.expectNoMessage("nothing from a client that was refused", "smuggled")
	})

	for _, c := range []struct {
		slug    string
		session Option
	}{{"connect/takeover", clean}, {"connect/takeover-persistent", persistent}} {
		spec(c.slug, "closes the earlier connection of a client that connects again", cites("mqtt311:MQTT-3.1.4-2 mqtt5:MQTT-3.1.4-3"), func(s *Session) {
			earlier := s.Client("client", c.session)
			later := earlier.expectReconnect()
			earlier.expectRefusal("the earlier connection to be closed")
			later.expectServing("the new connection to stay open")
		})
	}

	spec("connect/refused-takeover", "lets no refused login disturb a client's session", cites(keepsWhileConnected), func(s *Session) {
		owner := s.Subscriber("owner", s.Topic(), mqtt.QoS0)
		owner.redial(s.unknownUser()).getRefused()
		s.Client("pub").Publish(s.Topic(), mqtt.QoS0, "still here")
		owner.ExpectMessage("still here")
	})

	spec("connect/refused-clean-start", "lets no refused login discard a session that it keeps", cites("mqtt311:MQTT-3.1.2-4 mqtt5:MQTT-3.1.2-23"), func(s *Session) {
		owner := s.absentSubscriber(mqtt.QoS1)
		pub := s.Client("pub")
		pub.Publish(s.Topic(), mqtt.QoS1, "before")
		owner = owner.resume()
		owner.getMessage("before")
		owner.Disconnect()
		owner.redial(s.unknownUser(), clean).getRefused()
		pub.Publish(s.Topic(), mqtt.QoS1, "after")
		owner.expectResume().ExpectMessage("after")
	})

	spec("connect/second-user", "delivers one user's message to another", cites(routes), func(s *Session) {
		s.Uses(featureAccess)
		other := s.dial("other", withUser(s.Need(profiles.SecondUsername), s.Values.Text(profiles.SecondPassword)))
		ack := other.tryLogin()
		if ack != nil && unauthorised(ack.Code) {
			s.Inconclusive("the broker refuses fixtures.second_username with %s", s.V.Explain(mqtt.CONNACK, ack.Code))
		}
		other.assumeAccepted(ack)
		if _, granted := other.TrySubscribe(s.Topic(), mqtt.QoS0); !granted {
			s.Skip("let the second user subscribe under fixtures.topic_prefix")
		}
		s.Client("pub").Publish(s.Topic(), mqtt.QoS0, "across")
		other.ExpectMessage("across")
	})
})

// getRefused sends an unknown user's CONNECT, and waits for the refusal. The spec is na if the broker lets anybody in.
func (p *Peer) getRefused() {
	ack := p.tryLogin()
	p.s.Assume(ack != nil || p.Ended(), "an answer to a CONNECT", "%s", p.Silence())
	if p.accepted() {
		p.s.NA("the broker lets any user in")
	}
	if ack != nil && overloaded(ack.Code) {
		p.assumeAccepted(ack)
	}
}
