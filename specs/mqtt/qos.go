package mqtt

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	resends     Rules = "4.4.0-1"
	atLeastOnce Rules = "4.3.2-2 | 4.3.2-4"
	exactlyOnce Rules = "4.3.3-2 | 4.3.3-10"
)

// expectCopies requires as many copies of a message as its QoS allows.
func (s *Session) expectCopies(got []*mqtt.Publish, qos mqtt.QoS, payload string) {
	copies := len(slices.DeleteFunc(Payloads(got), func(p string) bool { return p != payload }))
	acceptable := "at least one copy of the message"
	if qos == mqtt.QoS2 {
		acceptable = "exactly one copy of the message"
	}
	s.Require(copies == 1 || copies > 1 && qos == mqtt.QoS1, acceptable, "%d copies", copies)
	s.Require(copies == len(got), "no other message", "%q", Payloads(got))
}

// QoS0 judges delivery at most once.
func QoS0(b *Book) {
	b.Spec("qos0/delivered", "passes a QoS 0 message on once, with no identifier and no DUP", b.Cites("2.3.1-5 4.3.1-1 | 2.2.1-2 4.3.1-1"), func(s *Session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS0), s.Client("pub")
		pub.Publish(s.Topic(), mqtt.QoS0, "plain")
		m := sub.Get("the message", Is(mqtt.PUBLISH)).(*mqtt.Publish)
		s.Charge("2.3.1-5 | 2.2.1-2")
		s.Require(string(m.Payload) == "plain", "nothing between the header and the payload", "%s", s.V.Summary(m))
		s.Charge("4.3.1-1")
		s.Require(m.QoS == mqtt.QoS0, "the message at QoS 0", "%s", s.V.Summary(m))
		s.Require(len(sub.Drain(pub, s.Topic(), mqtt.QoS0)) == 0, "one copy of the message", "a second copy")
	})

	b.Spec("qos0/unanswered", "does not acknowledge a QoS 0 message", b.Cites("3.3.4-1"), func(s *Session) {
		c := s.witness(s.Topic())
		c.Publish(s.Topic(), mqtt.QoS0, "plain")
		c.GetMessage("plain")
		if answer, came := c.Within(s.Quiet(), Is(mqtt.PUBACK, mqtt.PUBREC)); came {
			s.Fail("no answer", "%s", s.V.Summary(answer))
		}
	})
}

// QoS1 judges delivery at least once.
func QoS1(b *Book) {
	b.Spec("qos1/acknowledged", "answers a QoS 1 PUBLISH with PUBACK", b.Cites("3.3.4-1 4.3.2-2 | 3.3.4-1 4.3.2-4"), func(s *Session) {
		if s.V == mqtt.V5 {
			s.UsesQoS(mqtt.QoS1)
		}
		c := s.Client("client")
		c.Send(c.Message(s.Topic(), mqtt.QoS1, "one"))
		c.ExpectAnswer(mqtt.PUBACK, 1)
	})

	for slug, dup := range sorted(map[string]bool{"id-reused": false, "id-reused-with-dup": true}) {
		b.Spec("qos1/"+slug, "takes an identifier that it has acknowledged for a new message", b.Cites("4.3.2-2 | 4.3.2-5"), func(s *Session) {
			sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS1), s.keptClient("pub")
			first := pub.Message(s.Topic(), mqtt.QoS1, "first")
			if pub.Deliver(first); dup {
				pub.Vanish()
				pub = pub.Resume()
			}
			pub.Deliver(&mqtt.Publish{Topic: s.Topic(), QoS: mqtt.QoS1, ID: first.ID, Dup: dup, Payload: []byte("second")})
			specs.Same(s.Session, "both messages", []string{"first", "second"}, Distinct(sub.Drain(pub, s.Topic(), mqtt.QoS1)))
		})
	}
	b.inbound(mqtt.QoS1)
	b.outbound(mqtt.QoS1)
}

// QoS2 judges delivery exactly once.
func QoS2(b *Book) {
	b.Spec("qos2/acknowledged", "answers a QoS 2 PUBLISH with PUBREC, and its PUBREL with PUBCOMP", b.Cites("3.3.4-1 4.3.3-2 | 3.3.4-1 4.3.3-8 4.3.3-11"), func(s *Session) {
		if s.V == mqtt.V5 {
			s.UsesQoS(mqtt.QoS2)
		}
		c := s.Client("client")
		c.Send(c.Message(s.Topic(), mqtt.QoS2, "one"))
		s.Charge("3.3.4-1 4.3.3-2 | 3.3.4-1 4.3.3-8")
		c.unrefused(c.ExpectAnswer(mqtt.PUBREC, 1))
		c.Ack(mqtt.PUBREL, 1)
		s.Charge("4.3.3-2 | 4.3.3-11")
		c.ExpectAnswer(mqtt.PUBCOMP, 1)
	})

	b.Spec("qos2/pubrel-flags", "closes on a PUBREL whose flags are 0000", b.Cites("3.6.1-1"), func(s *Session) {
		c := s.Subscriber("client", s.Topic("unheard"), mqtt.QoS2)
		m := c.Message(s.Topic(), mqtt.QoS2, "one")
		c.Send(m)
		c.Accepted(mqtt.PUBREC, m.ID)
		c.Send(s.Reflagged(&mqtt.Ack{Kind: mqtt.PUBREL, ID: m.ID}, 0))
		c.ExpectRefusal("a close after a PUBREL whose flags are 0000")
	})

	b.Spec("qos2/id-reused", "takes an identifier whose handshake is complete for a new message", b.Cites("4.3.3-2 | 4.3.3-12"), func(s *Session) {
		sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS2), s.Client("pub")
		id := pub.NextID()
		for _, payload := range []string{"first", "second"} {
			pub.Deliver(&mqtt.Publish{Topic: s.Topic(), QoS: mqtt.QoS2, ID: id, Payload: []byte(payload)})
		}
		specs.Same(s.Session, "both messages", []string{"first", "second"}, Payloads(sub.Drain(pub, s.Topic(), mqtt.QoS2)))
	})

	b.Spec("qos2/id-per-client", "keeps apart two publishers' messages that have one identifier", b.Cites("4.3.3-2 | 4.3.3-8"), func(s *Session) {
		sub, first, second := s.Subscriber("sub", s.Topic(), mqtt.QoS2), s.Client("pub1"), s.Client("pub2")
		first.Send(first.Message(s.Topic("unheard"), mqtt.QoS2, "open"))
		first.Accepted(mqtt.PUBREC, 1)
		second.Publish(s.Topic(), mqtt.QoS2, "once")
		s.expectCopies(sub.Drain(second, s.Topic(), mqtt.QoS2), mqtt.QoS2, "once")
	})

	b.Spec("qos2/released", "answers a subscriber's PUBREC with PUBREL, and not before", b.Cites("4.3.3-1 | 4.3.3-4"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS2, Manual)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS2, "once")
		m := sub.atQoS(sub.GetMessage("once"), mqtt.QoS2)
		_, early := sub.Within(s.Quiet()/4, Is(mqtt.PUBREL))
		s.Require(!early, "PUBREL only after PUBREC", "PUBREL before any PUBREC")
		sub.Acknowledge(m)
		sub.ExpectAnswer(mqtt.PUBREL, m.ID)
	})
	b.inbound(mqtt.QoS2)
	b.outbound(mqtt.QoS2)
}

// unrefused ends the spec if the broker has refused a message that it needs.
func (p *Peer) unrefused(ack mqtt.Packet) {
	if declines(ack) {
		p.s.Inconclusive("the broker refuses our message with %s", p.V.Summary(ack))
	}
}

// atQoS ends the spec unless a message has come at the QoS whose handshake is to be disturbed.
func (p *Peer) atQoS(m *mqtt.Publish, qos mqtt.QoS) *mqtt.Publish {
	if m.QoS != qos {
		p.s.Inconclusive("the message came at QoS %d, not %d", m.QoS, qos)
	}
	return m
}
