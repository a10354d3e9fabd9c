package mqtt

import (
	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// The duties of the receiver. 3.1.1 has one number for all of them.
const (
	acceptsQoS2      = "mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-8"  // it takes the message over, and answers PUBREC
	deliversQoS2Once = "mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-10" // it passes no second copy on
	answersPubrel    = "mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-11" // it answers PUBCOMP
	freesQoS2ID      = "mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-12" // and then takes the identifier for a new message's
)

// The duties of the sender.
const (
	answersPubrec      = "mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.3-4"
	keepsPublish       = "MQTT-4.4.0-1 mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.3-3" // until PUBREC, and resends it
	keepsPubrel        = "MQTT-4.4.0-1 mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.3-5" // until PUBCOMP, and resends it
	neverBackToPublish = "mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.3-6"
)

var qos2Answers = map[mqtt.Type]string{mqtt.PUBREC: acceptsQoS2, mqtt.PUBCOMP: answersPubrel}

// Where a QoS 2 handshake is cut when the target receives the message, and when it sends it.
var (
	qos2ReceiverCuts = []cut{
		{slug: "lost-publish", when: before, step: mqtt.PUBLISH},
		{slug: "cut-after-publish", when: after, step: mqtt.PUBLISH},
		{slug: "lost-pubrec", when: before, step: mqtt.PUBREC},
		{slug: "lost-pubrel", when: before, step: mqtt.PUBREL},
		{slug: "cut-after-pubrel", when: after, step: mqtt.PUBREL},
		{slug: "lost-pubcomp", when: before, step: mqtt.PUBCOMP},
	}
	qos2SenderCuts = []cut{
		{"lost-publish", before, mqtt.PUBLISH, keepsPublish, []mqtt.Type{mqtt.PUBLISH}},
		{"lost-pubrec", before, mqtt.PUBREC, keepsPublish, []mqtt.Type{mqtt.PUBLISH}},
		{"cut-after-pubrec", after, mqtt.PUBREC, keepsPublish, []mqtt.Type{mqtt.PUBLISH, mqtt.PUBREL}},
		{"lost-pubrel", before, mqtt.PUBREL, keepsPubrel, []mqtt.Type{mqtt.PUBREL}},
		{"lost-pubcomp", before, mqtt.PUBCOMP, keepsPubrel, []mqtt.Type{mqtt.PUBREL}},
		{"cut-after-pubcomp", after, mqtt.PUBCOMP, keepsPubrel, nil},
	}
)

var _ = describe("4.3.3 QoS 2: exactly once delivery", func() {
	const qos = mqtt.QoS2

	spec("qos2/acknowledged", "answers a QoS 2 PUBLISH with PUBREC, and its PUBREL with PUBCOMP", cites("MQTT-3.3.4-1", acceptsQoS2, answersPubrel), func(s *Session) {
		if s.V == mqtt.V5 { // a 3.1.1 broker owes the answers whatever it grants
			s.usesQoS(qos)
		}
		pub := s.Client("pub")
		m := pub.message(s.Topic(), qos, "one")
		pub.send(m)
		s.Judging("MQTT-3.3.4-1", acceptsQoS2)
		pubrec := pub.expectAnswer(mqtt.PUBREC, m.ID)
		s.Assume(!declines(pubrec), "the message to be accepted", "%s", pub.Show(pubrec))

		pub.send(&mqtt.Ack{Kind: mqtt.PUBREL, ID: m.ID})
		s.Judging(answersPubrel)
		pub.expectAnswer(mqtt.PUBCOMP, m.ID)
	})

	spec("qos2/pubrel-flags", "closes on a PUBREL whose flags are 0000", cites("MQTT-3.6.1-1"), func(s *Session) {
		pub := s.Subscriber("pub", s.Topic("unheard"), qos) // its grant shows that the broker has QoS 2
		m := pub.publishUnreleased(s.Topic(), "one")
		pub.send(s.withFlags(&mqtt.Ack{Kind: mqtt.PUBREL, ID: m.ID}, 0))
		pub.expectRefusal("a close after a PUBREL whose flags are 0000")
	})

	spec("qos2/id-reused", "takes an identifier whose handshake is complete for a new message", cites(freesQoS2ID), reusesID(qos))

	spec("qos2/id-per-client", "keeps apart two publishers' messages that have one identifier", cites(acceptsQoS2), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), qos)
		open := s.Client("pub1").publishUnreleased(s.Topic("unheard"), "open")
		second := s.Client("pub2")
		second.keepUsingID(open.ID)
		second.ExpectPublish(s.Topic(), qos, "once")
		sub.ExpectMessage("once")
	})

	spec("qos2/identifier-after-refusal", "takes a PUBLISH as new after it has refused one with that identifier", cites("MQTT-4.3.3-9").In("5"), func(s *Session) {
		denied := s.deniedTopic()
		sub := s.Subscriber("sub", s.Topic(), qos)
		pub := s.Client("pub")
		pub.keepUsingID(7)
		pub.beginPublish(denied, qos, "denied")
		if refusal, _ := pub.tryHandshakes(); !declines(refusal) {
			s.NA("the broker does not refuse a denied message in PUBREC")
		}
		pub.ExpectPublish(s.Topic(), qos, "allowed")
		sub.ExpectMessage("allowed")
	})

	exactlyOnce := cites(acceptsQoS2, deliversQoS2Once, answersPubrel)

	for _, c := range qos2ReceiverCuts {
		spec("qos2/"+c.slug, "delivers a message exactly once when "+c.String(), exactlyOnce, func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), qos)
			pub := s.persistentClient("pub", withFault(c.fault(codec.Client, qos)))
			pub.beginPublish(s.Topic(), qos, "once")
			pub.expectHandshake(qos2Answers) // as far as the cut
			pub = pub.expectResume()
			pub.expectHandshake(qos2Answers)
			sub.expectExactlyOnce(pub, "once")
		})
	}

	spec("qos2/stalled-pubrel", "delivers a message exactly once when the PUBREL is held up", exactlyOnce.Takes(stall), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), qos)
		pub := s.Client("pub", withFault(netem.Hold(netem.From(codec.Client, "PUBREL"), stall)))
		pub.beginPublish(s.Topic(), qos, "once")
		pub.expectHandshake(qos2Answers)
		sub.expectExactlyOnce(pub, "once")
	})

	spec("qos2/cut-inside-publish", "delivers a message whole, exactly once, when its PUBLISH is cut half-way", exactlyOnce, func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), qos)
		pub := s.persistentClient("pub")
		pub.sendPart(s.Topic(), qos, "once and whole")
		pub.Cut()
		pub = pub.expectResume()
		pub.expectHandshake(qos2Answers)
		sub.expectExactlyOnce(pub, "once and whole")
	})

	spec("qos2/stalled-inside-publish", "delivers a message whole, exactly once, when its PUBLISH is stalled half-way", exactlyOnce.Takes(stall), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), qos)
		pub := s.Client("pub", silent)
		rest := pub.sendPart(s.Topic(), qos, "once and whole")
		s.Sleep(stall)
		pub.send(rest)
		pub.expectHandshake(qos2Answers)
		sub.expectExactlyOnce(pub, "once and whole")
	})

	// 5.0 forbids a resend without a reconnection.
	spec("qos2/repeated-publish", "delivers once a message that is sent three times before its PUBREL", cites("MQTT-4.3.3-2").In("3.1.1"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), qos)
		pub := s.Client("pub")
		pub.expectPubrecForEachCopy(pub.message(s.Topic(), qos, "once"))
		sub.expectExactlyOnce(pub, "once")
	})

	spec("qos2/released", "answers a subscriber's PUBREC with PUBREL, and not before", cites(answersPubrec), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), qos, withholding)
		s.Client("pub").Publish(s.Topic(), qos, "once")
		m := sub.getMessageAt(qos, "once")
		sub.ExpectNone("no PUBREL before the PUBREC", is(mqtt.PUBREL))
		sub.acknowledge(m)
		sub.expectAnswer(mqtt.PUBREL, m.ID)
	})

	senderRules := func(c cut) specs.Traits {
		if c.step >= mqtt.PUBREL {
			return cites(c.rule, neverBackToPublish)
		}
		return cites(c.rule)
	}
	for _, c := range qos2SenderCuts {
		completesDelivery(qos, c, cites(append(senderRules(c).Cited, routes)...))
	}
	outlastsStall(qos, mqtt.PUBREC)
	outlastsStall(qos, mqtt.PUBCOMP)

	clientSpec("client/qos2/publishes", "answers PUBREC with PUBREL, and not before", cites(answersPubrec).Does(actQoS2), func(s *Session) {
		d := s.device(withholding)
		m := d.burstOrSkip(qos, 8)[0] // the monitor sees a PUBREL that comes meanwhile
		d.acknowledge(m)
		d.Expect("PUBREL with the identifier "+itoa(m.ID), isAck(mqtt.PUBREL, m.ID))
	})

	for _, c := range qos2SenderCuts {
		deviceResends(qos, c, senderRules(c))
	}

	answers := cites(acceptsQoS2, answersPubrel)
	deviceReceives(qos, qos2ReceiverCuts, qos2Answers, answers)

	clientSpec("client/qos2/inbound-stalled-pubrel", "completes the handshake of a message when the PUBREL is held up", answers.Does(actSubscribe).Takes(stall), func(s *Session) {
		d := s.device(withFault(netem.Hold(netem.From(codec.Server, "PUBREL"), stall)))
		d.subscriptionOrSkip(qos)
		d.beginCommand(qos)
		d.expectHandshake(qos2Answers)
		s.noteCopies()
	})

	clientSpec("client/qos2/inbound-repeated-publish", "answers each copy of a message with PUBREC", cites("MQTT-4.3.3-2").In("3.1.1").Does(actSubscribe), func(s *Session) {
		d := s.device()
		d.subscriptionOrSkip(qos)
		d.expectPubrecForEachCopy(d.command(qos))
	})
})

// expectExactlyOnce requires a subscriber to get pub's message, and no second copy before pub's next.
func (p *Peer) expectExactlyOnce(pub *Peer, payload string) {
	p.s.Judging(acceptsQoS2)
	got := p.receiveAllCopies(pub, mqtt.QoS2, payload)
	p.s.Expect(got).To(havePayloads(payload).AtLeastOnce())
	p.s.Judging(deliversQoS2Once)
	p.s.Expect(got).To(havePayloads(payload))
}

// expectPubrecForEachCopy sends a QoS 2 message three times, and then releases it.
func (p *Peer) expectPubrecForEachCopy(m *mqtt.Publish) {
	for range 3 {
		p.send(m)
		p.expectAnswer(mqtt.PUBREC, m.ID)
		m.Dup = true
	}
	p.send(&mqtt.Ack{Kind: mqtt.PUBREL, ID: m.ID})
	p.expectAnswer(mqtt.PUBCOMP, m.ID)
}
