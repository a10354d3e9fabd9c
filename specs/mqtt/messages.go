package mqtt

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// Request sends a SUBSCRIBE for these filters, and returns its SUBACK.
func (p *Peer) Request(filters ...mqtt.Subscription) *mqtt.Suback {
	return p.Ask(&mqtt.Subscribe{Filters: filters})
}

// Ask sends a SUBSCRIBE under a new identifier, and returns its SUBACK.
func (p *Peer) Ask(request *mqtt.Subscribe) *mqtt.Suback {
	request.ID = p.NextID()
	p.Send(request)
	return p.Get("a SUBACK", Is(mqtt.SUBACK)).(*mqtt.Suback)
}

// Subscribe subscribes. The spec is na if the broker grants a lower QoS, or has no wildcards.
func (p *Peer) Subscribe(filter string, qos mqtt.QoS) {
	p.SubscribeWith(mqtt.Subscription{Filter: filter, QoS: qos})
}

// SubscribeWith is [Peer.Subscribe] with 5.0's options and properties.
func (p *Peer) SubscribeWith(sub mqtt.Subscription, props ...mqtt.Property) {
	if mqtt.HasWildcard(sub.Filter) {
		p.s.Uses(FeatureWildcards)
	}
	p.s.granted(sub, p.Ask(&mqtt.Subscribe{Props: props, Filters: []mqtt.Subscription{sub}}).Codes[0])
	p.s.awaitsMessages()
}

// granted ends the spec unless a subscription was granted as it was asked for.
func (s *Session) granted(sub mqtt.Subscription, code mqtt.Code) {
	switch how := s.V.Explain(mqtt.SUBACK, code); {
	case code == mqtt.WildcardsNotSupported, code == mqtt.UnspecifiedError && mqtt.HasWildcard(sub.Filter):
		s.Lacks(FeatureWildcards, "it answered %s with %s", codec.Brief(sub.Filter), how)
	case code.Failed():
		s.Inconclusive("the broker answered %s with %s; set fixtures.topic_prefix in a profile to a topic that we may use", codec.Brief(sub.Filter), how)
	case code == mqtt.Success && sub.QoS == mqtt.QoS1:
		s.Lacks(FeatureQoS1, "it grants only QoS 0")
	case mqtt.QoS(code) < sub.QoS:
		s.Lacks(FeatureQoS2, "it grants only QoS %d", uint8(code))
	}
}

// Unsubscribe sends an UNSUBSCRIBE, and returns its UNSUBACK.
func (p *Peer) Unsubscribe(filters ...string) *mqtt.Unsuback {
	p.Send(&mqtt.Unsubscribe{ID: p.NextID(), Filters: filters})
	return p.Get("an UNSUBACK", Is(mqtt.UNSUBACK)).(*mqtt.Unsuback)
}

// Message returns a PUBLISH under a new identifier, and does not send it.
func (p *Peer) Message(topic string, qos mqtt.QoS, payload string, props ...mqtt.Property) *mqtt.Publish {
	m := &mqtt.Publish{Topic: topic, QoS: qos, Payload: []byte(payload), Props: props}
	if qos > mqtt.QoS0 {
		m.ID = p.NextID()
	}
	return m
}

// Publish sends a message, and completes its handshake.
func (p *Peer) Publish(topic string, qos mqtt.QoS, payload string, props ...mqtt.Property) {
	p.Deliver(p.Message(topic, qos, payload, props...))
}

// Retain is [Peer.Publish] with the RETAIN flag.
func (p *Peer) Retain(topic string, qos mqtt.QoS, payload string, props ...mqtt.Property) {
	p.s.UsesRetain()
	m := p.Message(topic, qos, payload, props...)
	m.Retain = true
	p.Deliver(m)
}

// Deliver sends a PUBLISH, and completes its handshake.
func (p *Peer) Deliver(m *mqtt.Publish) {
	if p.s.Target.Side == codec.Server {
		p.s.UsesQoS(m.QoS)
	}
	p.Send(m)
	p.Complete(m)
}

// Complete takes a PUBLISH that has been sent through the rest of its handshake.
func (p *Peer) Complete(m *mqtt.Publish) {
	if m.QoS > mqtt.QoS0 {
		p.Accepted(AnswerTo(m.QoS), m.ID)
	}
	if m.QoS == mqtt.QoS2 {
		p.Ack(mqtt.PUBREL, m.ID)
		p.Accepted(mqtt.PUBCOMP, m.ID)
	}
}

// Accepted waits for an acknowledgement that is no refusal.
func (p *Peer) Accepted(kind mqtt.Type, id uint16) {
	ack := p.Get(kind.String(), func(in mqtt.Packet) bool {
		return Is(mqtt.PUBACK, mqtt.PUBREC, mqtt.PUBCOMP)(in) && mqtt.IDOf(in) == id
	}).(*mqtt.Ack)
	if ack.Kind != kind || ack.Code.Failed() && kind != mqtt.PUBCOMP {
		p.s.Inconclusive("the %s needed %v to go on, and got %s", p.label, kind, p.V.Summary(ack))
	}
}

// GetMessage waits for a message that the spec needs in order to go on.
func (p *Peer) GetMessage(payload string) *mqtt.Publish {
	return p.Get("the message "+codec.Brief(payload), Carries(payload)).(*mqtt.Publish)
}

// ExpectMessage waits for a message that the broker owes.
func (p *Peer) ExpectMessage(payload string) *mqtt.Publish {
	return p.Expect("the message "+codec.Brief(payload)+" to reach the "+p.label, Carries(payload)).(*mqtt.Publish)
}

// ExpectNone listens for a while, and requires that no message with any of these payloads has come.
func (p *Peer) ExpectNone(acceptable string, payloads ...string) {
	if m, came := p.Within(p.s.Quiet(), Carries(payloads...)); came {
		p.s.Fail(acceptable, "%s", p.V.Summary(m))
	}
	if p.Ended() {
		p.s.Inconclusive("the %s could not go on listening: %s", p.label, p.Silence())
	}
}

// Messages takes all the messages that have come so far.
func (p *Peer) Messages() (messages []*mqtt.Publish) {
	for {
		m, ok := p.Take(Is(mqtt.PUBLISH))
		if !ok {
			return messages
		}
		messages = append(messages, m.(*mqtt.Publish))
	}
}

// Drain has pub publish a marker, and returns the messages that came before it. Section
// 4.6 orders only one publisher's messages on one topic at one QoS, so only those are sure to be in.
func (p *Peer) Drain(pub *Peer, topic string, qos mqtt.QoS) (messages []*mqtt.Publish) {
	p.s.markers++
	marker := "marker " + itoa(p.s.markers)
	pub.Publish(topic, qos, marker)
	for {
		m := p.Get("a marker", Is(mqtt.PUBLISH)).(*mqtt.Publish)
		if string(m.Payload) == marker {
			return messages
		}
		if !isMarker(m) {
			messages = append(messages, m)
		}
	}
}

// isMarker also knows the spare copies of earlier markers, which QoS 1 and overlapping filters allow.
func isMarker(m *mqtt.Publish) bool { return len(m.Payload) > 7 && string(m.Payload[:7]) == "marker " }

// Payloads returns the payloads of some messages.
func Payloads(messages []*mqtt.Publish) []string {
	payloads := make([]string, len(messages))
	for i, m := range messages {
		payloads[i] = string(m.Payload)
	}
	return payloads
}

// Distinct returns the payloads of some messages without the repetitions that QoS 1 allows.
func Distinct(messages []*mqtt.Publish) (payloads []string) {
	for _, payload := range Payloads(messages) {
		if !slices.Contains(payloads, payload) {
			payloads = append(payloads, payload)
		}
	}
	return payloads
}
