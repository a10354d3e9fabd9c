package mqttsn

import (
	"fmt"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

var _ = describe("6.13 Retransmission", func() {
	for _, c := range []struct {
		answer  sn.Type
		request func(*peer) sn.Message // it sets up what has to come before
	}{
		{sn.CONNACK, func(p *peer) sn.Message { return p.connecting() }},
		{sn.WILLTOPICREQ, func(p *peer) sn.Message { return p.connecting(p.s.will("gone")) }},
		{sn.WILLMSGREQ, func(p *peer) sn.Message {
			connect, topic, _ := p.willDialogue()
			p.prepare(connect)
			return topic
		}},
		{sn.REGACK, func(p *peer) sn.Message { return p.connect().registering(p.s.topic("t")) }},
		{sn.SUBACK, func(p *peer) sn.Message { return p.connect().subscribing("t", 0) }},
		{sn.UNSUBACK, func(p *peer) sn.Message { return p.connect().subscribe("t", 0).unsubscribing("t") }},
		{sn.PINGRESP, func(p *peer) sn.Message {
			p.connect()
			return pingreq
		}},
		{sn.DISCONNECT, func(p *peer) sn.Message {
			p.s.Uses(sleeping)
			p.connect()
			return sleepingFor(longPeriod)
		}},
	} {
		spec("loss/"+lower(c.answer), "answers again when its "+c.answer.String()+" is lost", cites("MQTTSN-6.13-4").CleanLink(), func(s *session) {
			p := s.login("client") // so that silence is not about its client id
			p.disconnect()
			p.retry = s.Quiet()
			request := c.request(p)
			p.Aim(netem.Drop(netem.From(codec.Server, c.answer.String())))
			p.expectAnswer(request)
		})
	}

	for _, c := range []struct {
		answer sn.Type
		qos    sn.QoS
	}{{sn.PUBACK, 1}, {sn.PUBREC, 2}, {sn.PUBCOMP, 2}} {
		receiverSpec("loss/"+lower(c.answer), "acknowledges again when its "+c.answer.String()+" is lost", cites("MQTTSN-6.6-6").CleanLink(), c.qos,
			func(s *session, p *peer, m sn.Message) {
				if c.answer == sn.PUBCOMP {
					p.prepare(m)
					m = releasing(m)
				}
				p.prepare(m)
				s.Step("we act as if that had been lost")
				m.DUP = m.Type == sn.PUBLISH
				p.expectAccepted(m)
			})
	}

	spec("loss/qos1-first-copy", "passes on a QoS 1 message whose first copy was lost", cites("MQTTSN-6.6-1").Tolerant(), func(s *session) {
		sub, pub := s.routeForFaults(1)
		pub.Aim(netem.Drop(netem.From(codec.Client, "PUBLISH")))
		sub.expectMessage(pub.expectRetransmitted(pub.draft("t", 1, "one")))
	})

	for _, c := range []struct {
		slug, what string
		faults     func() []*netem.Fault
	}{
		{"publish", "its PUBLISH is lost", func() []*netem.Fault { return []*netem.Fault{netem.Drop(netem.From(codec.Client, "PUBLISH"))} }},
		{"pubrec", "its PUBREC is lost twice", func() []*netem.Fault { return []*netem.Fault{netem.Drop(netem.From(codec.Server, "PUBREC").Times(2))} }},
		{"publish-doubled", "the network repeats its PUBLISH", func() []*netem.Fault { return []*netem.Fault{netem.Duplicate(netem.From(codec.Client, "PUBLISH"))} }},
		{"pubrel-repeated", "its PUBREL comes several times", func() []*netem.Fault {
			return []*netem.Fault{netem.Duplicate(netem.From(codec.Client, "PUBREL")), netem.Drop(netem.From(codec.Server, "PUBCOMP").Times(2))}
		}},
	} {
		spec("loss/qos2-"+c.slug, "passes a QoS 2 message on once when "+c.what, cites("MQTTSN-6.6-5").Tolerant(), func(s *session) {
			sub, pub := s.routeForFaults(2)
			pub.Aim(c.faults()...)
			m := pub.expectRetransmitted(pub.draft("t", 2, "one"))
			sub.expectMessage(m)
			sub.expectNoCopies(pub, m)
		})
	}

	spec("loss/qos1-bad-link", "delivers at least once while datagrams are dropped, repeated and reordered", cites("MQTTSN-6.6-1").CleanLink().Takes(10*time.Second), func(s *session) {
		sub, pub := s.routeForFaults(1)
		pub.impair()
		for i := range 12 {
			sub.expectMessage(pub.publish(pub.draft("t", 1, fmt.Sprint(i))))
		}
	})

	spec("loss/qos2-bad-link", "delivers exactly once while datagrams are dropped, repeated and reordered", cites("MQTTSN-6.6-5").CleanLink().Takes(10*time.Second), func(s *session) {
		sub, pub := s.routeForFaults(2)
		pub.impair()
		var sent []sn.Message
		for i := range 12 {
			m := pub.publish(pub.draft("t", 2, fmt.Sprint(i)))
			sub.expectMessage(m)
			sent = append(sent, m)
		}
		sub.expectNoCopies(pub, sent...)
	})

	redelivers := cites("MQTTSN-6.10-8").Takes(17 * time.Second).CleanLink()
	for qos := sn.QoS(1); qos <= 2; qos++ {
		spec(fmt.Sprintf("loss/qos%d-delivery", qos), "sends an unacknowledged message again, with DUP", redelivers.Also("MQTTSN-5.3.4-2"), func(s *session) {
			sub, first := s.unansweredDelivery(qos)
			again := sub.expectRedelivery(sn.PUBLISH, carrying(first.Data))
			s.CheckThat("MQTTSN-5.3.4-2", again).To(haveDUP(true), "a retransmission")
			if qos == 2 {
				s.Expect(again).To(beRepeatOf(first))
			}
		})
	}

	spec("loss/qos2-release", "sends an unacknowledged PUBREL again, and not the message", redelivers, func(s *session) {
		sub, m := s.unansweredDelivery(2)
		sub.send(m.Reply(sn.PUBREC, sn.Accepted))
		pubrel := sub.Get("PUBREL in answer to PUBREC", is(sn.PUBREL))
		sub.drain()
		again := sub.expectRedelivery(sn.PUBREL, anyOf(is(sn.PUBREL), carrying(m.Data)))
		s.Expect(again).To(beRepeatOf(pubrel))
	})

	resends := cites("MQTTSN-6.13-1").Takes(16 * time.Second).CleanLink()
	for _, c := range []struct {
		kind   sn.Type
		action string
		or     []sn.Type
	}{
		{sn.CONNECT, connects, nil}, {sn.WILLMSG, connectsWithWill, []sn.Type{sn.CONNECT}}, {sn.REGISTER, publishesQoS1, nil},
		{sn.SUBSCRIBE, subscribes, nil}, {sn.PUBREL, publishesQoS2, nil},
	} {
		clientSpec("client/loss/"+lower(c.kind), "sends an unanswered "+c.kind.String()+" again", resends.Does(c.action), func(s *session) {
			p, m := s.unansweredOrSkip("sent "+c.kind.String(), is(c.kind))
			p.expectResend(m, c.or...)
		})
	}

	for i, action := range []string{publishesQoS1, publishesQoS2} {
		qos := sn.QoS(i + 1)
		clientSpec(fmt.Sprintf("client/loss/qos%d-publish", qos), "sends an unanswered PUBLISH again, with DUP", resends.Also("MQTTSN-5.3.4-2").Does(action), func(s *session) {
			p, m := s.unansweredPublishOrSkip(qos)
			s.CheckThat("MQTTSN-5.3.4-2", p.expectResend(m)).To(haveDUP(true), "a retransmission")
		})
	}

	clientSpec("client/retry/stops", "does not retransmit what has been answered", cites("MQTTSN-6.13-2").Does(publishesQoS1).Takes(16*time.Second).CleanLink(), func(s *session) {
		p := s.accept(nil)
		p.GetOrSkip("published at QoS 1", publishAt(1))
		s.Wait(s.Values.Duration(retryTime)+2*s.Quiet(), s.Exited)
		var repeats int
		answeredAt := map[string]time.Duration{}
		for _, l := range p.heard(0, publishAt(1)) {
			key := fmt.Sprintf("%d %s", l.Packet.MsgID, l.Packet.Data)
			if at, answered := answeredAt[key]; !answered || !l.Packet.DUP {
				answeredAt[key] = l.At
			} else if l.At-at > s.Quiet()+s.Slack() {
				repeats++
			}
		}
		s.expectNoRepeats(repeats, sn.PUBACK)
	})

	clientSpec("client/retry/gives-up", "gives a message up after Nretry retransmissions", cites("MQTTSN-6.13-3").Does(publishesQoS1).Takes(2*time.Minute).CleanLink(), func(s *session) {
		if s.Target.Profile.Timing[retryCount.Key].Line == 0 {
			s.Skip("set timing.%s in a profile: %s", retryCount.Key, retryCount.Help)
		}
		p, m := s.unansweredPublishOrSkip(1)
		limit, resent := int(s.Values.Number(retryCount)), 0
		for resent <= limit {
			next, came := p.Within(s.resendTime(), anyOf(repeating(m), is(sn.CONNECT, sn.DISCONNECT)))
			if !came || next.Type != sn.PUBLISH {
				break
			}
			resent++
		}
		s.Assume(resent > 0, "a client that retransmits", "it sent the message once")
		s.Expect(resent).To(BeNumerically("<=", limit), "no more retransmissions than timing.%s", retryCount.Key)
	})
})

// beRepeatOf matches the same step of a QoS 2 flow. Under another MsgId it would be a second message.
func beRepeatOf(first sn.Message) matcher {
	m := satisfy("the "+first.Type.String()+" again, with the same MsgId", func(m sn.Message) bool { return m.Type == first.Type && m.MsgID == first.MsgID })
	m.Impact = func(sn.Message) reports.Impact { return reports.Corruption }
	return m
}

// routeForFaults returns a subscriber that --net does not touch, and a publisher that has registered the topic "t".
func (s *session) routeForFaults(qos sn.QoS) (sub, pub *peer) {
	sub = s.dial("subscriber")
	sub.Impair(netem.Link{}, 0)
	sub.connect().subscribe("t", qos)
	pub = s.publisher()
	s.Sleep(s.Quiet() / 2) // a late copy of CONNECT would end the session
	pub.retry = s.Quiet()
	pub.register(s.topic("t"))
	return sub, pub
}

// expectRetransmitted carries a PUBLISH through its flow while faults strike it. The gateway may lack its QoS.
func (p *peer) expectRetransmitted(m sn.Message) sn.Message {
	p.expectAnswer(m)
	if m.QoS == 2 {
		p.expectAnswer(releasing(m))
	}
	return m
}

// impair puts the client on a link far worse than any preset, where it loses its next PUBLISH and retransmits quickly.
func (p *peer) impair() {
	link, err := netem.ParseLink("loss=15%,dup=15%,reorder=20%,delay=5ms,jitter=5ms")
	if err != nil {
		panic(err)
	}
	p.Impair(link, p.s.Rand.Uint64())
	p.Aim(netem.Drop(netem.From(codec.Client, "PUBLISH")))
	p.retry = p.s.Quiet() / 2
}

// expectNoCopies requires that QoS 2 messages which the subscriber has taken do not come again.
func (p *peer) expectNoCopies(pub *peer, sent ...sn.Message) {
	p.flush()
	p.s.Sleep(p.s.Quiet())
	for _, m := range sent {
		copies := 1 + len(p.TakeAll(carrying(m.Data)))
		p.s.Require(copies <= 1+pub.lateCopies(m), "one copy of "+codec.Brief(m.Data), "%d copies", copies)
	}
}

// lateCopies counts the copies of a PUBLISH that reached the gateway after a PUBREL for it. Nothing tells those from a new message.
func (p *peer) lateCopies(m sn.Message) (n int) {
	var released bool
	for _, e := range p.s.Events() {
		if e.Flow != p.Flow() || e.Kind != netem.Packet || e.From != codec.Client {
			continue
		}
		sent, _ := sn.Parse(e.Data) // our own
		if released && sent.Type == sn.PUBLISH && sent.MsgID == m.MsgID {
			n++
		}
		released = released || sent.Type == sn.PUBREL && sent.MsgID == m.MsgID
	}
	return n
}

// expectRedelivery returns the gateway's second try. The standard gives it no timer, so it may wait for the session to be resumed.
func (p *peer) expectRedelivery(kind sn.Type, wanted match) sn.Message {
	if again, came := p.Within(p.s.Values.Duration(retryTime)+p.s.Quiet(), wanted); came {
		return again
	}
	p.s.Step("no retransmission so far, so the client resumes its session")
	p.connect(persistent)
	return p.Expect("the "+kind.String()+" again, after a time or on reconnection", wanted)
}
