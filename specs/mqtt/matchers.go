package mqtt

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
)

// These pick packets from a mailbox.

func is(types ...mqtt.Type) func(mqtt.Packet) bool {
	return func(p mqtt.Packet) bool { return slices.Contains(types, p.Type()) }
}

func isAck(kind mqtt.Type, id uint16) func(mqtt.Packet) bool {
	return func(p mqtt.Packet) bool { return p.Type() == kind && mqtt.IDOf(p) == id }
}

// isAnswerToSender picks what the receiver of a message sends.
var isAnswerToSender = is(mqtt.PUBACK, mqtt.PUBREC, mqtt.PUBCOMP)

// carries picks a PUBLISH with any of these payloads.
func carries(payloads ...string) func(mqtt.Packet) bool {
	return func(p mqtt.Packet) bool {
		m, ok := p.(*mqtt.Publish)
		return ok && slices.Contains(payloads, string(m.Payload))
	}
}

func isAtQoS(qos mqtt.QoS) func(mqtt.Packet) bool {
	return func(p mqtt.Packet) bool {
		m, ok := p.(*mqtt.Publish)
		return ok && m.QoS == qos
	}
}

func isDuplicate(p mqtt.Packet) bool {
	m, ok := p.(*mqtt.Publish)
	return ok && m.Dup
}

// These judge a packet.

func beAnswer(t mqtt.Type, id uint16) specs.Matcher[mqtt.Packet] {
	return specs.Matcher[mqtt.Packet]{
		Acceptable: t.String() + " with the identifier " + itoa(id),
		Test: func(p mqtt.Packet) (bool, string) {
			return isAck(t, id)(p), p.Type().String() + " with the identifier " + itoa(mqtt.IDOf(p))
		},
	}
}

// beSuccess matches an acknowledgement that refuses nothing.
func beSuccess() specs.Matcher[mqtt.Packet] {
	return specs.Matcher[mqtt.Packet]{Test: func(p mqtt.Packet) (bool, string) { return !declines(p), mqtt.V5.Summary(p) }}
}

// have matches a packet in which a field, as the standard names it, has some value.
func have[P mqtt.Packet, V comparable](field string, want V, of func(P) V) specs.Matcher[P] {
	return specs.Matcher[P]{
		Acceptable: fmt.Sprint(field, " ", want),
		Test:       func(p P) (bool, string) { return of(p) == want, fmt.Sprint(field, " ", of(p)) },
	}
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

func haveIdentifier(id uint16) specs.Matcher[mqtt.Packet] {
	return have("the identifier", id, mqtt.IDOf)
}

func haveQoS(qos mqtt.QoS) specs.Matcher[*mqtt.Publish] {
	return have("QoS", qos, func(m *mqtt.Publish) mqtt.QoS { return m.QoS })
}

func haveDup(flag int) specs.Matcher[*mqtt.Publish] {
	return have("DUP", flag, func(m *mqtt.Publish) int { return bit(m.Dup) })
}

func haveRetain(flag int) specs.Matcher[*mqtt.Publish] {
	return have("RETAIN", flag, func(m *mqtt.Publish) int { return bit(m.Retain) })
}

func haveSessionPresent(flag int) specs.Matcher[*mqtt.Connack] {
	return have("Session Present", flag, func(a *mqtt.Connack) int { return bit(a.SessionPresent) })
}

func haveTopic(topic string) specs.Matcher[*mqtt.Publish] {
	return have("the topic", strconv.Quote(topic), func(m *mqtt.Publish) string { return strconv.Quote(m.Topic) })
}

func havePayload(payload string) specs.Matcher[*mqtt.Publish] {
	return specs.Matcher[*mqtt.Publish]{
		Acceptable: "the payload " + codec.Brief(payload),
		Test: func(m *mqtt.Publish) (bool, string) {
			return string(m.Payload) == payload, "the payload " + codec.Brief(m.Payload)
		},
	}
}

func haveSubscriptionIDs(ids ...uint32) specs.Matcher[*mqtt.Publish] {
	return have("the Subscription Identifiers", fmt.Sprint(ids), func(m *mqtt.Publish) string { return fmt.Sprint(subscriptionIDs(m)) })
}

// subscriptionIDs returns the Subscription Identifiers of a message, sorted.
func subscriptionIDs(m *mqtt.Publish) (all []uint32) {
	for _, p := range m.Props.Only(mqtt.SubscriptionID) {
		all = append(all, p.Num)
	}
	slices.Sort(all)
	return all
}

// havePayloads matches the payloads that a receiver got: these, in this order, once each.
var havePayloads = specs.HavePayloads
