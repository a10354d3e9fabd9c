package mqtt

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/reports"
)

// A message has no deadline, and one that is overtaken may still come. So these verbs call it lost only after the whole patience.

// getMessage waits for a message that the spec needs before the step on trial.
func (p *Peer) getMessage(payload string) *mqtt.Publish {
	return p.Get("the message "+codec.Brief(payload)+" at the "+p.label, carries(payload)).(*mqtt.Publish)
}

// getMessageAt is [Peer.getMessage] for a spec that needs the message at some QoS.
func (p *Peer) getMessageAt(qos mqtt.QoS, payload string) *mqtt.Publish {
	m := p.getMessage(payload)
	p.s.Assume(m.QoS == qos, "a message at QoS "+itoa(qos), "QoS %d", m.QoS)
	return m
}

// ExpectMessage waits for a message that the broker owes under the requirements being judged.
func (p *Peer) ExpectMessage(payload string) *mqtt.Publish {
	needed := "the message " + codec.Brief(payload) + " to reach the " + p.label
	if garbled := p.awaitMessage(payload); garbled != nil {
		p.s.FailAs(reports.Corruption, needed, "a PUBLISH that cannot be read: %v", garbled)
	}
	m, came := p.Within(0, carries(payload))
	if !came {
		p.s.FailAs(reports.Loss, needed, "%s", p.Silence())
	}
	return m.(*mqtt.Publish)
}

// expectRouted waits for a message in a spec that is about something else, such as its flags. Losing it breaks the rule of routing, which the spec names with Also.
func (p *Peer) expectRouted(payload string) *mqtt.Publish {
	needed := "the message " + codec.Brief(payload) + " to reach the " + p.label
	garbled := p.awaitMessage(payload)
	p.s.Check(routes, garbled == nil, needed, "a PUBLISH that cannot be read: %v", garbled)
	m, came := p.Within(0, carries(payload))
	p.s.Check(routes, came, needed, "%s", p.Silence())
	p.s.Assume(came, needed, "%s", p.Silence())
	return m.(*mqtt.Publish)
}

// awaitMessage waits for a message and leaves it in the mailbox. If a malformed PUBLISH comes in its place, it returns the fault.
// One that breaks a rule of its own, such as that of DUP, is the monitor's to charge.
func (p *Peer) awaitMessage(payload string) (garbled error) {
	p.s.Await(func() bool { return p.Has(carries(payload)) || p.Ended() || p.unreadable != nil })
	if p.Has(carries(payload)) || mqtt.TypeOf(p.unreadable) != mqtt.PUBLISH {
		return nil
	}
	if _, err := p.v.Decode(p.s.Target.Side, p.unreadable); codec.RuleOf(err) == p.v.GeneralRule() {
		return err
	}
	return nil
}

// expectNoMessage listens for a while, and requires that no message with any of these payloads has come.
func (p *Peer) expectNoMessage(acceptable string, payloads ...string) {
	if m, came := p.Within(p.s.Quiet(), carries(payloads...)); came {
		p.s.FailAs(reports.Leak, acceptable, "%s", p.Show(m))
	}
	p.s.Require(!p.HungUp(), acceptable+", on a connection that stays open", "%s", p.Silence())
}

// getAnother waits for a message while an earlier one is unacknowledged, which a broker need not send.
func (p *Peer) getAnother(payload string) *mqtt.Publish {
	m, came := p.Within(2*p.s.Quiet(), carries(payload))
	if !came && !p.Ended() {
		p.s.NA("the broker sends one message at a time")
	}
	p.s.Assume(came, "a second message", "%s", p.Silence())
	return m.(*mqtt.Publish)
}

// receive takes messages until each of the payloads has come, or the patience for the next has run out. It returns all that it took.
func (p *Peer) receive(wanted ...string) (got []string) {
	for !containsAll(got, wanted) {
		m, came := p.Await(is(mqtt.PUBLISH))
		if !came {
			p.s.Step("the %s stops waiting: %s", p.label, p.Silence())
			break
		}
		got = append(got, string(m.(*mqtt.Publish).Payload))
	}
	return got
}

// receiveAllCopies is [Peer.receive] for one message from pub on the spec's topic, and also takes any copies that follow it.
func (p *Peer) receiveAllCopies(pub *Peer, qos mqtt.QoS, payload string) []string {
	got := p.receive(payload)
	if !slices.Contains(got, payload) {
		return got
	}
	return append(got, payloads(p.Drain(pub, p.s.Topic(), qos))...)
}

func containsAll(got, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(payload string) bool { return !slices.Contains(got, payload) })
}

// messages takes all the messages that have come so far.
func (p *Peer) messages() (messages []*mqtt.Publish) {
	for _, m := range p.TakeAll(is(mqtt.PUBLISH)) {
		messages = append(messages, m.(*mqtt.Publish))
	}
	return messages
}

// marker starts the payload of the message that ends a drain.
const marker = "marker "

// Drain has pub publish a marker, and returns the messages that came before it. Section
// 4.6 orders only one publisher's messages on one topic at one QoS, so only those are sure to be in.
func (p *Peer) Drain(pub *Peer, topic string, qos mqtt.QoS) (messages []*mqtt.Publish) {
	p.s.markers++
	last := marker + itoa(p.s.markers)
	pub.ExpectPublish(topic, qos, last)
	for {
		m := p.Expect("the "+p.label+" to go on getting messages", is(mqtt.PUBLISH)).(*mqtt.Publish)
		switch payload := string(m.Payload); {
		case payload == last:
			return messages
		case !strings.HasPrefix(payload, marker): // QoS 1 allows spare copies of earlier markers
			messages = append(messages, m)
		}
	}
}

func payloads(messages []*mqtt.Publish) (all []string) {
	for _, m := range messages {
		all = append(all, string(m.Payload))
	}
	return all
}

// Distinct returns the payloads of some messages without the repetitions that QoS 1 allows.
func Distinct(messages []*mqtt.Publish) (distinct []string) {
	for _, payload := range payloads(messages) {
		if !slices.Contains(distinct, payload) {
			distinct = append(distinct, payload)
		}
	}
	return distinct
}
