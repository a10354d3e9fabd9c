package mqtt

import (
	"errors"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
)

// assured are the levels of QoS that have a handshake.
var assured = []mqtt.QoS{mqtt.QoS1, mqtt.QoS2}

// Publish has the reference client send a message, and waits for the end of its handshake.
func (p *Peer) Publish(topic string, qos mqtt.QoS, payload string, props ...mqtt.Property) {
	p.beginPublish(topic, qos, payload, props...)
	p.finishPublish()
}

// Retain is [Peer.Publish] with the RETAIN flag.
func (p *Peer) Retain(topic string, qos mqtt.QoS, payload string, props ...mqtt.Property) {
	p.s.usesRetain()
	p.begin(&mqtt.Publish{Topic: topic, QoS: qos, Payload: []byte(payload), Props: props, Retain: true})
	p.finishPublish()
}

// ExpectPublish is [Peer.Publish] on trial.
func (p *Peer) ExpectPublish(topic string, qos mqtt.QoS, payload string, props ...mqtt.Property) {
	p.beginPublish(topic, qos, payload, props...)
	p.expectAcknowledged()
}

// beginPublish hands a message to the reference client, and waits for nothing.
func (p *Peer) beginPublish(topic string, qos mqtt.QoS, payload string, props ...mqtt.Property) {
	p.begin(&mqtt.Publish{Topic: topic, QoS: qos, Payload: []byte(payload), Props: props})
}

func (p *Peer) begin(m *mqtt.Publish) {
	if p.s.Target.Side == codec.Server {
		p.s.usesQoS(m.QoS)
	}
	p.needsRoomFor(m)
	p.client.Publish(m, nil)
}

// publishNumbered publishes the payloads "1" to n on the spec's topic, one by one, and returns them.
func (p *Peer) publishNumbered(qos mqtt.QoS, n int) []string {
	payloads := numbered(n)
	for _, payload := range payloads {
		p.Publish(p.s.Topic(), qos, payload)
	}
	return payloads
}

func numbered(n int) (payloads []string) {
	for i := range n {
		payloads = append(payloads, itoa(i+1))
	}
	return payloads
}

// echo publishes at QoS 1, and waits until a [Session.selfSubscriber] has its own message back.
func (p *Peer) echo(topic, payload string) {
	p.Publish(topic, mqtt.QoS1, payload)
	p.getMessage(payload)
}

// expectEcho is [Peer.echo] for a bystander, which must still be served after the step on trial.
func (p *Peer) expectEcho(topic, payload string) {
	p.ExpectPublish(topic, mqtt.QoS1, payload)
	p.expectRouted(payload)
}

// message returns a PUBLISH under a new identifier, for a spec that sends it by hand.
func (p *Peer) message(topic string, qos mqtt.QoS, payload string, props ...mqtt.Property) *mqtt.Publish {
	m := &mqtt.Publish{Topic: topic, QoS: qos, Payload: []byte(payload), Props: props}
	if qos > mqtt.QoS0 {
		m.ID = p.nextID()
	}
	return m
}

// publishUnreleased takes a QoS 2 message by hand as far as its PUBREC, and holds the PUBREL back.
func (p *Peer) publishUnreleased(topic, payload string, props ...mqtt.Property) *mqtt.Publish {
	p.s.usesQoS(mqtt.QoS2)
	m := p.message(topic, mqtt.QoS2, payload, props...)
	p.send(m)
	ack := p.Get("a PUBREC", isAnswerToSender)
	p.s.Assume(isAck(mqtt.PUBREC, m.ID)(ack) && !declines(ack), "a PUBREC", "%s", p.Show(ack))
	return m
}

// keepUsingID makes the reference client give every packet one identifier, which is legal while it sends one at a time.
func (p *Peer) keepUsingID(id uint16) { p.client.NextID = func(*reference.Client) uint16 { return id } }

// tryHandshakes waits until the reference client has nothing unacknowledged. Otherwise
// it returns the answer that ended a handshake wrongly, or nil if there was none.
func (p *Peer) tryHandshakes() (wrong mqtt.Packet, ok bool) {
	for len(p.client.Unacked)+len(p.client.Queue) > 0 || p.Has(isAnswerToSender) {
		packet, came := p.Await(isAnswerToSender)
		if !came {
			return nil, false
		}
		ack := packet.(*mqtt.Ack)
		open := p.client.Unacked[ack.ID]
		if ack.Kind != mqtt.PUBCOMP && ack.Code.Failed() || open != nil && (open.QoS == mqtt.QoS1) != (ack.Kind == mqtt.PUBACK) {
			return ack, false
		}
	}
	return nil, true
}

// owedAnswer returns the packet that the reference client has been waiting for longest.
func (p *Peer) owedAnswer() mqtt.Type {
	switch open := p.client.InOrder(); {
	case len(open) == 0: // a refusal has ended the handshake
		return mqtt.PUBREC
	case open[0].Released:
		return mqtt.PUBCOMP
	default:
		return answerTo(open[0].QoS)
	}
}

// answerTo returns the type of the packet that answers a PUBLISH above QoS 0.
func answerTo(qos mqtt.QoS) mqtt.Type {
	if qos == mqtt.QoS2 {
		return mqtt.PUBREC
	}
	return mqtt.PUBACK
}

func (p *Peer) finishPublish() {
	wrong, ok := p.tryHandshakes()
	if !ok {
		p.skipIfLeft()
		p.s.Assume(false, "the "+p.label+"'s message to be acknowledged", "%s", p.Seen(wrong, wrong != nil))
	}
}

// expectAcknowledged requires the target to take each handshake that we have begun to its end.
func (p *Peer) expectAcknowledged() {
	if wrong, ok := p.tryHandshakes(); !ok {
		p.failHandshake(wrong)
	}
}

// expectHandshake is [Peer.expectAcknowledged] for a handshake that a fault of ours may cut. It judges only the rule of the answer that is missing.
func (p *Peer) expectHandshake(rules map[mqtt.Type]string) {
	wrong, ok := p.tryHandshakes()
	if ok || wrong == nil && errors.Is(p.Why, netem.ErrCut) {
		return
	}
	if rule, known := rules[p.owedAnswer()]; known {
		p.s.Judging(rule)
	}
	p.failHandshake(wrong)
}

// failHandshake ends the spec over a missing or wrong answer. The target may refuse a message, but not for its identifier.
func (p *Peer) failHandshake(wrong mqtt.Packet) {
	p.skipIfLeft()
	seen := p.Seen(wrong, wrong != nil)
	p.s.Assume(!declines(wrong) || wrong.(*mqtt.Ack).Code == mqtt.PacketIDInUse, "the "+p.label+"'s message to be accepted", "%s", seen)
	p.s.Fail("a "+p.owedAnswer().String()+" for the "+p.label+"'s message", "%s", seen)
}
