package amqp10

import (
	"bytes"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/sim/guests"
	"github.com/mqdrill/mqdrill/sim"
)

// In a gateway, a target's address is a topic and a source's is a filter. A message
// that is sent settled has QoS 0, and any other QoS 1.

func (v *visitor) join() {
	member, err := v.env.Hub.Join(v.login, v)
	if err != nil {
		v.conn.close(fault(wire.UnauthorizedAccess, "the login is not accepted"))
		return
	}
	v.member = member
}

func (v *visitor) publish(topic string, m *wire.Message, settled bool) wire.State {
	message := sim.Message{Topic: topic, Payload: payloadOf(m), QoS: 1}
	if settled {
		message.QoS = 0
	}
	if v.member == nil || v.member.Publish(message) != nil {
		return &wire.Rejected{Error: fault(wire.UnauthorizedAccess, "the topic is not allowed")}
	}
	return &wire.Accepted{}
}

// payloadOf returns a body's bytes: its data, its text, or else its encoding.
func payloadOf(m *wire.Message) []byte {
	switch value := m.Value.(type) {
	case wire.String:
		return []byte(value)
	case wire.Binary:
		return value
	case nil:
		payload := bytes.Join(m.Data, nil)
		for _, sequence := range m.Sequences {
			payload = wire.AppendValue(payload, sequence)
		}
		return payload
	}
	return wire.AppendValue(nil, m.Value)
}

func topicMessage(m sim.Message) *wire.Message {
	return &wire.Message{Properties: &wire.Properties{To: m.Topic}, Data: [][]byte{m.Payload}}
}

// Deliver implements [sim.Guest].
func (v *visitor) Deliver(m sim.Message) {
	payload := topicMessage(m).Bytes()
	size := len(payload) + messageOverhead
	for _, t := range guests.Takers(m, v.subscriptions, func(t *terminus) string { return t.node.Address }, &v.turn) {
		if m.QoS > 0 && !t.queue.fits(size) { // a loss above QoS 0 has to show
			v.conn.close(fault(wire.ResourceLimitExceeded, "a receiver is too far behind"))
			return
		}
		t.queue.put(&message{bare: payload, size: size, atMostOnce: m.QoS == 0})
	}
}

// Held implements [guests.Holder].
func (v *visitor) Held() (size int) {
	for _, t := range v.subscriptions {
		size += t.queue.size
	}
	return size
}

// Wants implements [guests.Subscriber].
func (v *visitor) Wants(filter string) bool {
	return slices.ContainsFunc(v.subscriptions, func(t *terminus) bool { return t.node.Address == filter })
}

// Kick implements [sim.Guest].
func (v *visitor) Kick() {
	v.member = nil
	v.conn.close(fault(wire.ConnectionForced, "the gateway has dropped this client"))
}

func (v *visitor) unsubscribe(t *terminus) {
	i := slices.Index(v.subscriptions, t)
	if i < 0 {
		return
	}
	v.subscriptions = slices.Delete(v.subscriptions, i, i+1)
	if v.member != nil && !v.Wants(t.node.Address) {
		v.member.Unsubscribe(t.node.Address)
	}
}
