package mqtt

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// stall is how long a step of a handshake is held up.
const stall = 2 * time.Second

// cut is a place at which a handshake loses its connection.
type cut struct {
	slug string
	when timing
	step mqtt.Type

	// Where the target is the sender: its duty to keep the step, and what it may resend first. It owes one of those, if there are any.
	rule    string
	resends []mqtt.Type
}

type timing bool

const (
	before timing = false // the cut swallows the packet
	after  timing = true  // the packet arrives, and no answer to it does
)

func (c cut) String() string {
	if c.when == before {
		return "a cut swallows the " + c.step.String()
	}
	return "the connection is cut straight after the " + c.step.String()
}

// fault returns the cut, for a handshake whose PUBLISH comes from sender.
func (c cut) fault(sender codec.Side, qos mqtt.QoS) *netem.Fault {
	if c.when == before {
		return netem.CutBefore(stepOf(sender, qos, c.step))
	}
	return netem.CutAfter(stepOf(sender, qos, c.step))
}

// stepOf aims at a step of a handshake whose PUBLISH comes from sender.
func stepOf(sender codec.Side, qos mqtt.QoS, step mqtt.Type) netem.Aim {
	if step != mqtt.PUBLISH && step != mqtt.PUBREL {
		sender = sender.Other()
	}
	return netem.From(sender, step.String()).Where(func(packet []byte) bool { return step != mqtt.PUBLISH || mqtt.QoS(packet[0]>>1&3) == qos })
}

// sendPart sends all but the end of a message, and returns the rest. The reference client takes it for sent.
func (p *Peer) sendPart(topic string, qos mqtt.QoS, payload string) (rest mqtt.Raw) {
	write := p.client.Write
	p.client.Write = func(_ *reference.Client, m mqtt.Packet) { rest = p.v.Encode(m) }
	p.beginPublish(topic, qos, payload)
	p.client.Write = write
	end := len(rest) - len(payload)/2
	p.send(rest[:end])
	return rest[end:]
}

// getCutDelivery waits for the cut, and returns the message that the broker had begun to deliver.
func (p *Peer) getCutDelivery(qos mqtt.QoS) *mqtt.Publish {
	p.awaitEnd()
	sent := p.sent(mqtt.PUBLISH)
	p.s.Assume(len(sent) > 0 && isAtQoS(qos)(sent[0]), "a delivery at QoS "+itoa(qos), "none began before the connection ended")
	return sent[0].(*mqtt.Publish)
}

// cutPublishOrSkip waits for the cut, and returns the message that the device had begun to publish.
func (p *Peer) cutPublishOrSkip(qos mqtt.QoS) *mqtt.Publish {
	p.s.Wait(p.s.Initiative(), p.Ended)
	sent := p.sent(mqtt.PUBLISH)
	first := slices.IndexFunc(sent, isAtQoS(qos))
	if fault := p.faults[0]; fault.Hits() == 0 || first < 0 {
		p.s.Idle("took a message at QoS %d as far as its %s", qos, fault.Type())
	}
	return sent[first].(*mqtt.Publish)
}

// resent returns the packets of one type with which the target has gone on with a message on this connection.
func (p *Peer) resent(t mqtt.Type, m *mqtt.Publish, c cut) []mqtt.Packet {
	return slices.DeleteFunc(p.sent(t), func(packet mqtt.Packet) bool {
		switch same := carries(string(m.Payload))(packet); {
		case t == mqtt.PUBLISH && p.s.Target.Side == codec.Server:
			return !same
		case t == mqtt.PUBLISH && c.resends == nil && (!same || !isDuplicate(packet)):
			return true // a device's messages may all be alike, and its identifiers come round again
		}
		return mqtt.IDOf(packet) != m.ID
	})
}

// expectResend requires the target to go on with a message whose handshake was cut, if it owes that.
func (p *Peer) expectResend(m *mqtt.Publish, c cut) {
	p.s.Judging(c.rule)
	came := func() bool { return len(p.resent(mqtt.PUBLISH, m, c))+len(p.resent(mqtt.PUBREL, m, c)) > 0 }
	if c.resends == nil { // what we sent just before the cut may or may not have been read
		p.s.Wait(p.s.Quiet()/2, came)
		return
	}
	p.s.Await(func() bool { return came() || p.Ended() })
	if !came() {
		p.s.FailAs(reports.Loss, "the "+c.resends[0].String()+" again, with the identifier "+itoa(m.ID), "%s", p.Silence())
	}
}

// expectSameHandshake requires that what the target has resent carries the handshake on from where it was cut.
func (p *Peer) expectSameHandshake(m *mqtt.Publish, c cut) {
	s, publishes := p.s, p.resent(mqtt.PUBLISH, m, c)
	if c.step >= mqtt.PUBREL && len(publishes) > 0 {
		if c.resends == nil && s.Target.Side == codec.Client {
			p.skipIfMessagesAreAlike(m)
		}
		s.Judging(neverBackToPublish)
		s.FailAs(reports.Corruption, "only the PUBREL to be resent once it has been sent", "%s", p.Show(publishes[0]))
	}
	if c.resends == nil {
		return
	}
	s.Judging(c.rule)
	s.Require(len(publishes) > 0 || slices.Contains(c.resends, mqtt.PUBREL), "the PUBLISH again", "a PUBREL, although no PUBREC had arrived")
	if m.QoS == mqtt.QoS1 { // a further copy may be a message of its own
		publishes = publishes[:1]
	}
	for _, again := range publishes {
		s.Expect(again).To(haveIdentifier(m.ID), "the message under its first identifier")
	}
}

// skipIfMessagesAreAlike skips the spec if the device gives new messages the identifier and the payload of m.
// What looks like m again may then be its successor, whose first transmission the cut swallowed.
func (p *Peer) skipIfMessagesAreAlike(m *mqtt.Publish) {
	next, came := p.Within(p.s.Initiative(), func(in mqtt.Packet) bool { return isAtQoS(m.QoS)(in) && !isDuplicate(in) })
	if came && mqtt.IDOf(next) == m.ID && carries(string(m.Payload))(next) {
		p.s.Idle("sent messages that differ in their identifier or their payload")
	}
}
