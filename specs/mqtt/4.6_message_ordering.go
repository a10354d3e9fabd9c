package mqtt

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

const keepsOrder = "MQTT-4.6.0-5 MQTT-4.6.0-6"

var _ = describe("4.6 Message ordering", func() {
	for qos := range mqtt.QoS(3) {
		spec("order/qos"+itoa(qos), "keeps a burst of QoS "+itoa(qos)+" messages in order", cites(keepsOrder).Also(routes), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), qos)
			pub := s.Client("pub")
			sent := numbered(10)
			for _, payload := range sent {
				pub.beginPublish(s.Topic(), qos, payload)
			}
			pub.expectAcknowledged()
			sub.expectInOrder(qos, sent)
		})
	}

	spec("order/queued", "keeps in order the messages that it queued for a client", cites(keepsOrder).Also(routes), func(s *Session) {
		sub := s.absentSubscriber(mqtt.QoS1)
		pub := s.Client("pub")
		queued := pub.publishNumbered(mqtt.QoS1, 6)
		sub = sub.resume()
		s.Step("a new message must not overtake the queue")
		pub.Publish(s.Topic(), mqtt.QoS1, "new")
		sub.expectInOrder(mqtt.QoS1, append(queued, "new"))
	})

	for _, qos := range assured {
		spec("order/resent-qos"+itoa(qos), "resends QoS "+itoa(qos)+" messages in their first order", cites("mqtt311:MQTT-4.6.0-1 mqtt5:MQTT-4.6.0-5").Also(routes), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), qos, persistent, withholding)
			sent := s.Client("pub").publishNumbered(qos, 4)
			sub.getMessageAt(qos, "1")
			sub.getAnother("2")
			s.settle()
			sub.Vanish()
			sub.resume(acknowledging).expectInOrder(qos, sent)
		})
	}

	// These bring about the sequences whose order the monitor judges.

	for _, c := range []struct {
		qos         mqtt.QoS
		order, duty string
	}{{mqtt.QoS1, "MQTT-4.6.0-2", acceptsQoS1}, {mqtt.QoS2, "MQTT-4.6.0-3", acceptsQoS2 + " " + answersPubrel}} {
		kind := answerTo(c.qos).String()
		clientSpec("client/order/"+strings.ToLower(kind), "sends its "+kind+" packets in the order of the messages", cites(c.order).Also(c.duty).Does(actSubscribe), func(s *Session) {
			d := s.device()
			d.subscriptionOrSkip(c.qos)
			if d.Limits().ReceiveMaximum < 2 {
				s.NA("the device takes one message at a time")
			}
			for range 5 {
				d.beginCommand(c.qos)
			}
			s.Judging(c.duty)
			d.expectAcknowledged()
		})
	}

	clientSpec("client/order/pubrel", "sends its PUBREL packets in the order of the PUBREC packets", cites("MQTT-4.6.0-4").Also(answersPubrec).Does(actQoS2), func(s *Session) {
		d := s.device(withholding)
		burst := d.severalOrSkip(mqtt.QoS2)
		for _, m := range burst {
			d.acknowledge(m)
		}
		s.Judging(answersPubrec)
		for range burst {
			d.Expect("a PUBREL for each PUBREC", is(mqtt.PUBREL))
		}
	})

	clientSpec("client/order/resent", "resends its messages in their first order", cites("MQTT-4.6.0-1").Also(resends).Does(actQoS1), func(s *Session) {
		old := s.persistentDevice(withholding)
		burst := old.severalOrSkip(mqtt.QoS1)
		old.Cut()
		d := old.resumptionOrSkip(acknowledging).admit()
		s.Judging(resends)
		for range burst {
			d.Expect("each message again", isAtQoS(mqtt.QoS1))
		}
		if !s.Witnessed("MQTT-4.6.0-1") {
			s.Idle("resent two messages")
		}
	})
})

// expectInOrder waits for all the messages, however late, and then judges their order. One that never
// comes is no fault of order: it breaks the rule of routing, unless it was at QoS 0.
func (p *Peer) expectInOrder(qos mqtt.QoS, sent []string) {
	got := p.receive(sent...)
	if qos > mqtt.QoS0 {
		p.s.CheckThat(routes, got).To(havePayloads(sent...).InAnyOrder().AtLeastOnce())
	}
	came := slices.DeleteFunc(slices.Clone(sent), func(payload string) bool { return !slices.Contains(got, payload) })
	p.s.Assume(len(came) >= 2, "two messages to compare", "%d of %d came", len(came), len(sent))
	p.s.Expect(got).To(havePayloads(came...).AtLeastOnce())
}

// severalOrSkip waits for the device to have more than one message in flight.
func (p *Peer) severalOrSkip(qos mqtt.QoS) []*mqtt.Publish {
	burst := p.burstOrSkip(qos, 5)
	if len(burst) < 2 {
		p.s.Idle("had two messages in flight at QoS %d", qos)
	}
	return burst
}
