package mqtt

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
)

// stepsOf holds the packets of each handshake.
var stepsOf = map[mqtt.QoS][]mqtt.Type{
	mqtt.QoS1: {mqtt.PUBLISH, mqtt.PUBACK},
	mqtt.QoS2: {mqtt.PUBLISH, mqtt.PUBREC, mqtt.PUBREL, mqtt.PUBCOMP},
}

func fromSender(step mqtt.Type) bool { return step == mqtt.PUBLISH || step == mqtt.PUBREL }

// sentBy aims at a step of a handshake whose PUBLISH comes from sender.
func sentBy(sender codec.Side, qos mqtt.QoS, step mqtt.Type) netem.Aim {
	if !fromSender(step) {
		sender = sender.Other()
	}
	return netem.From(sender, step.String()).Where(func(packet []byte) bool { return step != mqtt.PUBLISH || mqtt.QoS(packet[0]>>1&3) == qos })
}

// stall is how long a step of a handshake is held up.
const stall = 2 * time.Second

// disturbance is one way to upset one step of a handshake.
type disturbance struct {
	slug, when string
	step       mqtt.Type
	lost, cuts bool
	fault      func() *netem.Fault
}

// disturbances returns the loss of each step in a cut and, for each that we send, a cut straight after it and a stall.
func disturbances(sender, target codec.Side, qos mqtt.QoS) (all []disturbance) {
	for _, step := range stepsOf[qos] {
		name, aim := strings.ToLower(step.String()), sentBy(sender, qos, step)
		all = append(all, disturbance{"lost-" + name, "a cut swallows the " + step.String(), step, true, true,
			func() *netem.Fault { return netem.CutBefore(aim) }})
		if fromSender(step) == (sender == target) {
			continue
		}
		all = append(all, disturbance{"cut-after-" + name, "the connection is cut straight after the " + step.String(), step, false, true,
			func() *netem.Fault { return netem.CutAfter(aim) }})
		if step != mqtt.PUBLISH { // one that is only late is an ordinary one
			all = append(all, disturbance{"stalled-" + name, "the " + step.String() + " is held up", step, false, false,
				func() *netem.Fault { return netem.Hold(aim, stall) }})
		}
	}
	return all
}

func (d disturbance) takes() time.Duration {
	if d.cuts {
		return 0
	}
	return stall
}

// answers holds the receiver's duty to send each acknowledgement.
var answers = map[mqtt.Type]Rules{mqtt.PUBACK: atLeastOnce, mqtt.PUBREC: "4.3.3-2 | 4.3.3-8", mqtt.PUBCOMP: "4.3.3-2 | 4.3.3-11"}

// receives holds all the duties of a broker whose handshake is upset.
var receives = map[mqtt.QoS]Rules{mqtt.QoS1: atLeastOnce, mqtt.QoS2: "4.3.3-2 | 4.3.3-8 4.3.3-10 4.3.3-11"}

// inbound adds the specs that upset a handshake in which the broker receives.
func (b *Book) inbound(qos mqtt.QoS) {
	promise := map[mqtt.QoS]string{mqtt.QoS1: "at least once", mqtt.QoS2: "exactly once"}[qos]
	judge := func(s *Session, sub, pub *Peer, m *mqtt.Publish) {
		got := sub.Drain(pub, s.Topic(), qos)
		if s.Charge(answers[AnswerTo(qos)]); len(got) > 1 && qos == mqtt.QoS2 {
			s.Charge(exactlyOnce)
		}
		s.expectCopies(got, qos, string(m.Payload))
	}
	for _, d := range disturbances(codec.Client, codec.Server, qos) {
		b.Spec("qos"+itoa(qos)+"/"+d.slug, "delivers a message "+promise+" when "+d.when, b.Cites(receives[qos]).Takes(d.takes()), func(s *Session) {
			sub, pub := s.Subscriber("sub", s.Topic(), qos), s.keptClient("pub", Faults(d.fault()))
			m := pub.Message(s.Topic(), qos, "once")
			pub.Send(m)
			judge(s, sub, pub.follow(m, d.cuts, (*Peer).resumeQuietly), m)
		})
	}
	for slug, cuts := range sorted(map[string]bool{"cut": true, "stalled": false}) {
		title := "delivers a message whole, " + promise + ", when its PUBLISH is " + slug + " half-way"
		b.Spec("qos"+itoa(qos)+"/"+slug+"-inside-publish", title, b.Cites(receives[qos]).Takes(disturbance{cuts: cuts}.takes()), func(s *Session) {
			sub, pub := s.Subscriber("sub", s.Topic(), qos), s.keptClient("pub")
			m := pub.Message(s.Topic(), qos, "once and whole")
			data := mqtt.Raw(s.V.Encode(m))
			if pub.Send(data[:len(data)-5]); cuts {
				pub.Cut()
			} else {
				s.Sleep(stall)
				pub.Send(data[len(data)-5:])
			}
			judge(s, sub, pub.follow(m, cuts, (*Peer).resumeQuietly), m)
		})
	}
}

func (p *Peer) resumeQuietly() *Peer { return p.Resume() }

// follow takes a message that has been sent through its handshake as a sound sender
// does, over one cut if that is due. It returns the connection on which it ended.
func (p *Peer) follow(m *mqtt.Publish, cut bool, resume func(*Peer) *Peer) *Peer {
	s := p.s
	step := func(resend mqtt.Packet, answer mqtt.Type) {
		s.Charge(answers[answer])
		if s.Await(func() bool { return p.Ended() || p.has(Is(mqtt.PUBACK, mqtt.PUBREC, mqtt.PUBCOMP)) }); cut && p.Ended() && !p.has(Is(answer)) {
			p, cut = resume(p), false
			p.Send(resend)
		} else if !p.Ended() && !p.has(Is(mqtt.PUBACK, mqtt.PUBREC, mqtt.PUBCOMP)) {
			s.Fail(answer.String()+" with the identifier "+itoa(m.ID), "%s", p.Silence())
		}
		if ack := p.ExpectAnswer(answer, m.ID); answer != mqtt.PUBCOMP {
			s.Require(ack.(*mqtt.Ack).Code != mqtt.PacketIDInUse, answer.String()+" for a message that is sent again", "%s", p.V.Summary(ack))
			p.unrefused(ack)
		}
	}
	again := *m
	again.Dup = true
	if step(&again, AnswerTo(m.QoS)); m.QoS == mqtt.QoS2 {
		release := &mqtt.Ack{Kind: mqtt.PUBREL, ID: m.ID}
		p.Send(release)
		step(release, mqtt.PUBCOMP)
	}
	return p
}

// keeps is the duty of a sender to hold on to a step until it is acknowledged.
func keeps(qos mqtt.QoS, step mqtt.Type) Rules {
	switch {
	case qos == mqtt.QoS1:
		return "4.3.2-1 4.4.0-1 | 4.3.2-3 4.4.0-1"
	case step <= mqtt.PUBREC:
		return "4.3.3-1 4.4.0-1 | 4.3.3-3 4.4.0-1"
	}
	return "4.3.3-1 4.4.0-1 | 4.3.3-5 4.4.0-1"
}

const neverBackToPublish Rules = "4.3.3-1 | 4.3.3-6"

// resending returns what a spec cites that cuts a sender's handshake.
func (b *Book) resending(qos mqtt.QoS, d disturbance) []string {
	ids := keeps(qos, d.step).In(b.V)
	if d.step >= mqtt.PUBREL && b.V == mqtt.V5 {
		ids = append(ids, neverBackToPublish.In(b.V)...)
	}
	return ids
}

// outbound adds the specs that upset a handshake in which the broker sends.
func (b *Book) outbound(qos mqtt.QoS) {
	for _, d := range disturbances(codec.Server, codec.Server, qos) {
		slug, traits := "qos"+itoa(qos)+"/outbound-"+d.slug, b.Cites(routes).Takes(d.takes())
		if !d.cuts {
			b.Spec(slug, "loses no message when "+d.when, traits, func(s *Session) {
				sub, pub := s.Subscriber("sub", s.Topic(), qos, Faults(d.fault())), s.Client("pub")
				pub.Publish(s.Topic(), qos, "first")
				sub.atQoS(sub.GetMessage("first"), qos)
				s.Sleep(stall * 3 / 4)
				pub.Publish(s.Topic(), qos, "meanwhile")
				s.Sleep(stall / 2)
				got := Distinct(sub.Drain(pub, s.Topic(), qos))
				s.Require(slices.Contains(got, "meanwhile"), "the message that was published during the stall", "it was lost")
			})
			continue
		}
		traits.Cited = append(b.resending(qos, d), traits.Cited...)
		b.Spec(slug, "completes a delivery when "+d.when, traits, func(s *Session) {
			old, pub := s.Subscriber("sub", s.Topic(), qos, Persistent, Faults(d.fault())), s.Client("pub")
			pub.Publish(s.Topic(), qos, "once")
			sub := old.Resume()
			first := s.Sent(old, mqtt.PUBLISH)
			if len(first) == 0 {
				s.Inconclusive("the connection ended before the message was sent")
			}
			sub.expectResumption(old.atQoS(first[0].(*mqtt.Publish), qos), d)
			s.Charge(routes)
			pub.Publish(s.Topic(), qos, "next")
			sub.ExpectMessage("next")
			s.Charge(keeps(qos, d.step))
			s.expectCopies(slices.DeleteFunc(sub.Messages(), func(m *mqtt.Publish) bool { return Carries("next")(m) }), qos, "once")
		})
	}
}

// expectResumption judges what the target resends of a message whose handshake was cut at a step.
func (p *Peer) expectResumption(m *mqtt.Publish, d disturbance) {
	s := p.s
	// What we sent just before a cut may or may not have been read.
	owed := []mqtt.Type{mqtt.PUBLISH}
	switch {
	case !d.lost && d.step == mqtt.PUBREC:
		owed = []mqtt.Type{mqtt.PUBLISH, mqtt.PUBREL}
	case !d.lost:
		owed = nil
	case d.step >= mqtt.PUBREL:
		owed = []mqtt.Type{mqtt.PUBREL}
	}
	resent := func(t mqtt.Type) []mqtt.Packet {
		return slices.DeleteFunc(s.Sent(p, t), func(in mqtt.Packet) bool {
			again, ok := in.(*mqtt.Publish)
			if ok && s.Target.Side == codec.Server {
				return string(again.Payload) != string(m.Payload)
			}
			// A device's messages may all be alike, and its identifiers come round again.
			return mqtt.IDOf(in) != m.ID || ok && owed == nil && (!again.Dup || string(again.Payload) != string(m.Payload))
		})
	}
	came := func() bool { return len(resent(mqtt.PUBLISH))+len(resent(mqtt.PUBREL)) > 0 }
	wait := s.Patience()
	if owed == nil {
		wait = s.Quiet() / 2
	}
	s.Wait(wait, func() bool { return came() || p.Ended() })
	publishes := resent(mqtt.PUBLISH)
	if d.step >= mqtt.PUBREL && len(publishes) > 0 {
		if owed == nil && s.Target.Side == codec.Client {
			p.excuseTwin(m)
		}
		s.Charge(neverBackToPublish)
		s.Fail("only the PUBREL to be resent once it has been sent", "%s", p.V.Summary(publishes[0]))
	}
	if owed == nil {
		return
	}
	s.Charge(keeps(m.QoS, d.step))
	acceptable := "the " + owed[0].String() + " again, with the identifier " + itoa(m.ID)
	s.Require(came(), acceptable, "%s", p.Silence())
	s.Require(slices.ContainsFunc(owed, func(t mqtt.Type) bool { return len(resent(t)) > 0 }), acceptable, "a PUBREL, although no PUBREC had arrived")
	for _, again := range publishes {
		s.Require(mqtt.IDOf(again) == m.ID, acceptable, "the identifier %d", mqtt.IDOf(again))
	}
}
