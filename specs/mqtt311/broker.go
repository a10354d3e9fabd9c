package mqtt311

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

func connectFlags(b *shared.Book) {
	b.RefusesConnect("connect/password-alone", "a CONNECT with a password and no user name", "3.1.4-1", "3.1.2-22",
		func(_ *shared.Session, c *mqtt.Connect) mqtt.Packet {
			c.Username, c.Password = nil, new("dummy")
			return c
		})
}

func emptyClientID(b *shared.Book) {
	b.Spec("connect/client-id-empty-persistent", "rejects an empty client identifier with CleanSession 0",
		b.Cites("3.1.3-8").Enforces("MQTT-3.1.3-7"), func(s *shared.Session) {
			s.Client("sound").Disconnect()
			c := s.Open("client", shared.ClientID(""), shared.Persistent)
			const acceptable = "a CONNACK with return code 2, and then a close"
			ack := c.Try()
			s.Require(ack != nil, acceptable, "%s", c.Silence())
			s.Require(ack.Code == mqtt.RefusedIdentifier, acceptable, "%s", s.V.Summary(ack))
			c.ExpectClose(acceptable)
		})
}

func wildcardSupport(b *shared.Book) {
	b.Spec("subscribe/wildcards-refused", "refuses a filter with a wildcard if it has no wildcards", b.Cites("3.8.3-2").Against("refuses-wildcards"),
		func(s *shared.Session) {
			control := s.Subscriber("control", s.Topic("a"), mqtt.QoS0)
			sub := s.Client("sub")
			if sub.Request(mqtt.Subscription{Filter: s.Topic("+")}).Codes[0].Failed() {
				return
			}
			control.Publish(s.Topic("a"), mqtt.QoS0, "wild")
			control.GetMessage("wild")
			sub.Expect("a failure code, or else the messages that the filter matches", shared.Carries("wild"))
			s.NA("the broker has wildcards")
		})
}

// repeatedPublish resends without a reconnection, which 5.0 forbids.
func repeatedPublish(b *shared.Book) {
	// repeat sends a QoS 2 message three times before releasing it.
	repeat := func(p *shared.Peer, m *mqtt.Publish) {
		for range 3 {
			p.Send(m)
			p.ExpectAnswer(mqtt.PUBREC, m.ID)
			m.Dup = true
		}
		p.Ack(mqtt.PUBREL, m.ID)
		p.ExpectAnswer(mqtt.PUBCOMP, m.ID)
	}
	b.Spec("qos2/repeated-publish", "delivers once a message that is sent three times before its PUBREL", b.Cites("4.3.3-2"), func(s *shared.Session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS2), s.Client("pub")
		repeat(pub, pub.Message(s.Topic(), mqtt.QoS2, "once"))
		specs.Same(s.Session, "exactly one copy of the message", []string{"once"}, shared.Payloads(sub.Drain(pub, s.Topic(), mqtt.QoS2)))
	})
	b.ClientSpec("qos2/inbound-repeated-publish", "answers each copy of a message with PUBREC", b.Cites("4.3.3-2").Does(shared.ActSubscribe), func(s *shared.Session) {
		d := s.Device().Subscribed(mqtt.QoS2)
		repeat(d, d.Command(mqtt.QoS2))
	})
}
