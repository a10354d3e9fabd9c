package mqtt

import (
	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
)

const (
	acceptsQoS1   = "mqtt311:MQTT-4.3.2-2 mqtt5:MQTT-4.3.2-4"              // the receiver takes the message over, and answers PUBACK
	freesQoS1ID   = "mqtt311:MQTT-4.3.2-2 mqtt5:MQTT-4.3.2-5"              // and then takes its identifier for a new message's
	keepsQoS1Sent = "MQTT-4.4.0-1 mqtt311:MQTT-4.3.2-1 mqtt5:MQTT-4.3.2-3" // the sender keeps the message until then, and resends it
)

var qos1Answers = map[mqtt.Type]string{mqtt.PUBACK: acceptsQoS1}

// Where a QoS 1 handshake is cut when the target receives the message, and when it sends it.
var (
	qos1ReceiverCuts = []cut{
		{slug: "lost-publish", when: before, step: mqtt.PUBLISH},
		{slug: "cut-after-publish", when: after, step: mqtt.PUBLISH},
		{slug: "lost-puback", when: before, step: mqtt.PUBACK},
	}
	qos1SenderCuts = []cut{
		{"lost-publish", before, mqtt.PUBLISH, keepsQoS1Sent, []mqtt.Type{mqtt.PUBLISH}},
		{"lost-puback", before, mqtt.PUBACK, keepsQoS1Sent, []mqtt.Type{mqtt.PUBLISH}},
		{"cut-after-puback", after, mqtt.PUBACK, keepsQoS1Sent, nil},
	}
)

var _ = describe("4.3.2 QoS 1: at least once delivery", func() {
	const qos = mqtt.QoS1

	spec("qos1/acknowledged", "answers a QoS 1 PUBLISH with PUBACK", cites("MQTT-3.3.4-1", acceptsQoS1), func(s *Session) {
		if s.V == mqtt.V5 { // a 3.1.1 broker owes the answer whatever it grants
			s.usesQoS(qos)
		}
		pub := s.Client("pub")
		m := pub.message(s.Topic(), qos, "one")
		pub.send(m)
		pub.expectAnswer(mqtt.PUBACK, m.ID)
	})

	spec("qos1/id-reused", "takes an identifier that it has acknowledged for a new message", cites(freesQoS1ID), reusesID(qos))

	spec("qos1/id-reused-with-dup", "takes an identifier that it has acknowledged for a new message", cites(freesQoS1ID), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), qos)
		pub := s.persistentClient("pub", withFault(netem.CutBefore(netem.From(codec.Client, "PUBLISH").Nth(2))))
		pub.keepUsingID(7)
		pub.Publish(s.Topic(), qos, "first")
		sub.getMessage("first")
		s.Step("a cut swallows the second message, so the broker first sees it with DUP 1")
		pub.beginPublish(s.Topic(), qos, "second")
		pub.resume().expectAcknowledged()
		sub.ExpectMessage("second")
	})

	for _, c := range qos1ReceiverCuts {
		spec("qos1/"+c.slug, "delivers a message at least once when "+c.String(), cites(acceptsQoS1), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), qos)
			pub := s.persistentClient("pub", withFault(c.fault(codec.Client, qos)))
			pub.beginPublish(s.Topic(), qos, "once")
			pub.expectHandshake(qos1Answers) // as far as the cut
			pub = pub.expectResume()
			pub.expectHandshake(qos1Answers)
			sub.ExpectMessage("once")
		})
	}

	spec("qos1/cut-inside-publish", "delivers a message whole, at least once, when its PUBLISH is cut half-way", cites(acceptsQoS1), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), qos)
		pub := s.persistentClient("pub")
		pub.sendPart(s.Topic(), qos, "once and whole")
		pub.Cut()
		pub = pub.expectResume()
		pub.expectAcknowledged()
		s.Expect(sub.receiveAllCopies(pub, qos, "once and whole")).To(havePayloads("once and whole").AtLeastOnce())
	})

	spec("qos1/stalled-inside-publish", "delivers a message whole, at least once, when its PUBLISH is stalled half-way", cites(acceptsQoS1).Takes(stall), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), qos)
		pub := s.Client("pub", silent)
		rest := pub.sendPart(s.Topic(), qos, "once and whole")
		s.Sleep(stall)
		pub.send(rest)
		pub.expectAcknowledged()
		s.Expect(sub.receiveAllCopies(pub, qos, "once and whole")).To(havePayloads("once and whole").AtLeastOnce())
	})

	for _, c := range qos1SenderCuts {
		completesDelivery(qos, c, cites(c.rule, routes))
	}
	outlastsStall(qos, mqtt.PUBACK)

	// The monitor compares the identifiers.
	clientSpec("client/qos1/publishes", "gives its unacknowledged messages distinct identifiers", cites("MQTT-4.3.2-1 mqtt311:MQTT-2.3.1-2 mqtt5:MQTT-2.2.1-3").Does(actQoS1), func(s *Session) {
		s.device(withholding).burstOrSkip(qos, 8)
	})

	for _, c := range qos1SenderCuts[:2] { // after its PUBACK a device owes nothing
		deviceResends(qos, c, cites(c.rule))
	}
	deviceReceives(qos, qos1ReceiverCuts, qos1Answers, cites(acceptsQoS1))
})

// reusesID is the body of a spec that publishes two messages in turn under one identifier.
func reusesID(qos mqtt.QoS) func(*Session) {
	return func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), qos)
		pub := s.Client("pub")
		pub.keepUsingID(7)
		pub.Publish(s.Topic(), qos, "first")
		sub.getMessage("first")
		pub.ExpectPublish(s.Topic(), qos, "second")
		sub.ExpectMessage("second")
	}
}
