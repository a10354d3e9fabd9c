package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// store has a witness retain a message, and waits until the broker has dealt with it.
func (p *Peer) store(topic string, qos mqtt.QoS, payload string) {
	p.Retain(topic, qos, payload)
	p.GetMessage(payload)
	p.s.Settle()
}

// lateSubscriber subscribes to a topic, and shows with another topic that it is sent retained messages.
func (s *Session) lateSubscriber(topic string) *Peer {
	control := s.Topic("control")
	keeper := s.Subscriber("keeper", control, mqtt.QoS0)
	keeper.store(control, mqtt.QoS1, "control")
	late := s.Subscriber("late", topic, mqtt.QoS0)
	late.Subscribe(control, mqtt.QoS0)
	late.GetMessage("control")
	return late
}

// Retained judges retained messages.
func Retained(b *Book) {
	const sentOnSubscribe Rules = "3.3.1-5 3.3.1-6 | 3.3.1-5 3.3.1-9"
	b.Spec("retain/stored", "sends a retained message to a later subscriber", b.Cites(sentOnSubscribe), func(s *Session) {
		s.witness(s.Topic()).store(s.Topic(), mqtt.QoS1, "kept")
		s.Subscriber("late", s.Topic(), mqtt.QoS0).ExpectMessage("kept")
	})

	b.Spec("retain/flag-on-subscribe", "sets RETAIN on a message that it sends because of a new subscription", b.Cites("3.3.1-8 | 3.3.1-9"), func(s *Session) {
		s.witness(s.Topic()).store(s.Topic(), mqtt.QoS1, "kept")
		s.Require(s.Subscriber("late", s.Topic(), mqtt.QoS0).GetMessage("kept").Retain, "RETAIN 1", "RETAIN 0")
	})

	b.Spec("retain/flag-when-live", "clears RETAIN on a message for an existing subscription", b.Cites("3.3.1-9 | 3.3.1-12"), func(s *Session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS0), s.Client("pub")
		s.Settle() // a broker may look for retained messages after its SUBACK
		pub.Retain(s.Topic(), mqtt.QoS0, "live")
		s.Require(!sub.GetMessage("live").Retain, "RETAIN 0", "RETAIN 1")
	})

	for _, c := range []struct{ published, granted mqtt.QoS }{{1, 2}, {2, 2}, {1, 1}, {1, 0}} {
		want := min(c.published, c.granted)
		b.Spec("retain/qos"+itoa(c.published)+"-to-"+itoa(c.granted),
			"sends a message retained at QoS "+itoa(c.published)+" to a QoS "+itoa(c.granted)+" subscription at QoS "+itoa(want),
			b.Cites(lowerQoS), func(s *Session) {
				s.UsesRetain()
				s.Subscriber("pub", s.Topic(), c.published).store(s.Topic(), c.published, "kept")
				m := s.Subscriber("late", s.Topic(), c.granted).GetMessage("kept")
				s.Require(m.QoS == want, "the message at QoS "+itoa(want), "QoS %d", m.QoS)
			})
	}

	b.Spec("retain/replaced", "retains only the latest message of a topic", b.Cites(sentOnSubscribe), func(s *Session) {
		pub := s.witness(s.Topic())
		pub.store(s.Topic(), mqtt.QoS1, "old")
		pub.store(s.Topic(), mqtt.QoS1, "new")
		late := s.Subscriber("late", s.Topic(), mqtt.QoS0)
		m := late.Expect("the latest message", Is(mqtt.PUBLISH))
		s.Require(Carries("new")(m), "the latest message", "%s", s.V.Summary(m))
		late.ExpectNone("only the latest message", "old")
	})

	b.Spec("retain/replaced-by-qos0", "drops a retained message when one at QoS 0 follows it", b.Cites("3.3.1-7 | 3.3.1-5"), func(s *Session) {
		pub := s.witness(s.Topic())
		pub.store(s.Topic(), mqtt.QoS1, "old")
		pub.store(s.Topic(), mqtt.QoS0, "new")
		s.lateSubscriber(s.Topic()).ExpectNone("the QoS 0 message, or none", "old")
	})

	b.Spec("retain/wildcard", "sends a wildcard subscription the retained message of each topic that it matches", b.Cites("3.3.1-6 | 3.3.1-9"), func(s *Session) {
		s.Uses(FeatureWildcards)
		topics := []string{s.Topic("a"), s.Topic("a", "b"), s.Topic("a", "c", "d")}
		pub := s.witness(topics...)
		for i, topic := range topics {
			pub.store(topic, mqtt.QoS1, itoa(i))
		}
		late := s.lateSubscriber(s.Topic("a", "#"))
		for i, topic := range topics {
			_, came := late.Within(3*s.Quiet(), Carries(itoa(i)))
			s.Require(came, "the retained message of "+topic, "it never came, though that of a later subscription did")
		}
	})

	b.Spec("retain/cleared", "passes on an empty retained message, and removes the one before it", b.Cites("3.3.1-10 | 3.3.1-6"), func(s *Session) {
		pub := s.witness(s.Topic())
		pub.store(s.Topic(), mqtt.QoS1, "old")
		pub.Retain(s.Topic(), mqtt.QoS1, "")
		pub.Expect("the empty message to reach an existing subscriber", Carries(""))
		s.lateSubscriber(s.Topic()).ExpectNone("no retained message", "old")
	})

	b.Spec("retain/empty-not-stored", "does not retain an empty message", b.Cites("3.3.1-11 | 3.3.1-7"), func(s *Session) {
		pub := s.witness(s.Topic())
		pub.Retain(s.Topic(), mqtt.QoS1, "")
		pub.echo(s.Topic(), "routed")
		s.lateSubscriber(s.Topic()).ExpectNone("no retained message", "")
	})

	const plain Rules = "3.3.1-12 | 3.3.1-8"
	b.Spec("retain/plain-not-stored", "does not retain a message with RETAIN 0", b.Cites(plain), func(s *Session) {
		s.witness(s.Topic()).echo(s.Topic(), "plain")
		s.retained = append(s.retained, s.Topic())
		s.lateSubscriber(s.Topic()).ExpectNone("no retained message", "plain")
	})

	for slug, payload := range sorted(map[string]string{"plain-keeps": "plain", "empty-plain-keeps": ""}) {
		b.Spec("retain/"+slug, "keeps the retained message when one with RETAIN 0 follows it", b.Cites(plain), func(s *Session) {
			pub := s.witness(s.Topic())
			pub.store(s.Topic(), mqtt.QoS1, "kept")
			s.Subscriber("early", s.Topic(), mqtt.QoS0).GetMessage("kept")
			pub.echo(s.Topic(), payload)
			s.Settle()
			m := s.Subscriber("late", s.Topic(), mqtt.QoS0).Expect("the retained message", Is(mqtt.PUBLISH))
			s.Require(Carries("kept")(m), "the retained message", "%s", s.V.Summary(m))
		})
	}

	b.Spec("retain/outlives-session", "keeps a retained message when its publisher's session ends", b.Cites("3.1.2-7 | 3.3.1-5"), func(s *Session) {
		pub := s.witness(s.Topic())
		pub.store(s.Topic(), mqtt.QoS1, "kept")
		s.Subscriber("early", s.Topic(), mqtt.QoS0).GetMessage("kept")
		pub.Disconnect()
		s.Settle()
		s.Subscriber("late", s.Topic(), mqtt.QoS0).ExpectMessage("kept")
	})
}
