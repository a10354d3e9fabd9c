package mqtt

import (
	"iter"
	"math"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs/mqtt/internal/histories"
)

const (
	identifierIsNotZero      = "mqtt311:MQTT-2.3.1-1 mqtt5:MQTT-2.2.1-3"
	ackRepeatsIdentifier     = "mqtt311:MQTT-2.3.1-6 mqtt5:MQTT-2.2.1-5"
	replyRepeatsIdentifier   = "mqtt311:MQTT-2.3.1-7 mqtt5:MQTT-2.2.1-6"
	serverUsesFreeIdentifier = "mqtt311:MQTT-2.3.1-4 mqtt5:MQTT-2.2.1-4"
)

var _ = describe("2.2.1 Packet Identifier", func() {
	zero := cites(closesOnViolation).Enforces(identifierIsNotZero)
	closesOn("id/zero-publish", "a QoS 1 PUBLISH with the identifier 0", zero,
		func(s *Session) mqtt.Packet { return &mqtt.Publish{QoS: mqtt.QoS1, Topic: s.Topic()} })
	closesOn("id/zero-subscribe", "a SUBSCRIBE with the identifier 0", zero,
		func(s *Session) mqtt.Packet {
			return &mqtt.Subscribe{Filters: []mqtt.Subscription{{Filter: s.Topic()}}}
		})
	closesOn("id/zero-unsubscribe", "an UNSUBSCRIBE with the identifier 0", zero,
		func(s *Session) mqtt.Packet { return &mqtt.Unsubscribe{Filters: []string{s.Topic()}} })

	spec("id/full-range", "repeats identifiers from the whole 16-bit range", cites(ackRepeatsIdentifier, replyRepeatsIdentifier), func(s *Session) {
		s.usesQoS(mqtt.QoS1)
		c := s.Client("client")
		for _, id := range []uint16{0x00FF, 0x0100, 0x8000, 0xFFFF} {
			s.Judging(ackRepeatsIdentifier)
			c.send(&mqtt.Publish{QoS: mqtt.QoS1, ID: id, Topic: s.Topic("unheard")})
			c.expectAnswer(mqtt.PUBACK, id)

			s.Judging(replyRepeatsIdentifier)
			c.send(&mqtt.Subscribe{ID: id, Filters: []mqtt.Subscription{{Filter: s.Topic()}}})
			c.expectAnswer(mqtt.SUBACK, id)
			c.send(&mqtt.Unsubscribe{ID: id, Filters: []string{s.Topic()}})
			c.expectAnswer(mqtt.UNSUBACK, id)
		}
	})

	spec("id/distinct-in-flight", "gives two publishers' messages distinct identifiers while both are unacknowledged",
		cites(serverUsesFreeIdentifier), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, withholding)
			s.Client("pub1").Publish(s.Topic(), mqtt.QoS1, "one")
			first := sub.getMessageAt(mqtt.QoS1, "one")
			s.Client("pub2").Publish(s.Topic(), mqtt.QoS1, "two") // under the same identifier as "one"
			second := sub.getAnother("two")
			s.Expect(second).NotTo(haveIdentifier(first.ID), "an identifier that is not in use")
		})

	// PUBACKs must keep their order, so the delivery that stays unfinished is one at QoS 2.
	spec("volume/identifier-in-use", "passes over an identifier that is still in use when it has used all the others",
		cites(serverUsesFreeIdentifier, "MQTT-4.3.2-1").Heavy().CleanLink().Takes(10*time.Second), func(s *Session) {
			s.Abridge()
			sub := s.Subscriber("sub", s.Topic(), mqtt.QoS2, withholding)
			pub := s.Client("pub")
			pub.Publish(s.Topic(), mqtt.QoS2, "held")
			held := sub.getMessageAt(mqtt.QoS2, "held")
			sub.acknowledge(held)
			sub.Get("a PUBREL", is(mqtt.PUBREL))
			pub.Publish(s.Topic(), mqtt.QoS1, "next")
			sub.acknowledge(sub.getAnother("next"))
			s.Step("the PUBCOMP is withheld while as many messages pass as there are identifiers")
			for m := range sub.stream(pub, math.MaxUint16) {
				s.Require(m.ID != held.ID, "an identifier that is not in use", "a new message with the identifier %d, whose PUBCOMP has not been sent", m.ID)
			}
		})

	spec("id/independent", "keeps the client's identifiers apart from its own", cites(acceptsQoS1), func(s *Session) {
		c := s.Subscriber("client", s.Topic(), mqtt.QoS1, withholding)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "inbound")
		inbound := c.getMessageAt(mqtt.QoS1, "inbound")
		c.keepUsingID(inbound.ID)
		c.ExpectPublish(s.Topic("unheard"), mqtt.QoS1, "outbound")
	})
})

// stream has pub publish many messages at QoS 1, and yields and acknowledges each as it arrives.
// One is published for each that arrives, so that no queue grows.
func (p *Peer) stream(pub *Peer, count int) iter.Seq[*mqtt.Publish] {
	const window = 64
	return func(yield func(*mqtt.Publish) bool) {
		s, began := p.s, p.s.Now()
		for sent, arrived := 0, 1; arrived <= count; arrived++ {
			for ; sent < min(arrived+window, count); sent++ {
				pub.client.Publish(&mqtt.Publish{Topic: s.Topic(), QoS: mqtt.QoS1, Payload: []byte(itoa(sent))}, nil)
			}
			m := p.Get("each message of a long stream", is(mqtt.PUBLISH)).(*mqtt.Publish)
			if !yield(m) {
				return
			}
			p.acknowledge(m)
			if slices.ContainsFunc(pub.TakeAll(isAnswerToSender), declines) {
				s.NA("the broker refused one of the messages, as it may at a limit")
			}
			histories.SkipIfTooSlow(s.Session, began, arrived, count)
		}
	}
}
