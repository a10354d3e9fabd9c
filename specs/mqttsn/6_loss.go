package mqttsn

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
)

// badLink drops, repeats and reorders datagrams far more often than any preset.
const badLink = "loss=15%,dup=15%,reorder=20%,delay=5ms,jitter=5ms"

// impair puts one peer on the bad link, and has it retransmit quickly.
func (p *peer) impair() {
	link, err := netem.ParseLink(badLink)
	if err != nil {
		panic(err)
	}
	p.Impair(link, p.s.Rand.Uint64())
	p.retry = p.s.Quiet() / 2
}

// strays counts the copies of a PUBLISH that reached the gateway after a PUBREL for it. Nothing tells those from a new message.
func (p *peer) strays(m sn.Message) (n int) {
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

// once fails the spec unless each QoS 2 message came exactly once.
func (p *peer) once(pub publisher, messages ...sn.Message) {
	for _, m := range messages {
		p.receives(m.Data)
	}
	p.s.Sleep(p.s.Quiet())
	for _, m := range messages {
		n := len(p.copies(m.Data))
		p.s.Require(n <= 1+pub.strays(m), "one copy of "+codec.Brief(m.Data), "%d copies", n)
	}
}

// redelivered returns the gateway's second try. The standard gives it no timer, so it may wait for the session to be resumed.
func (p *peer) redelivered(wanted match, what string) sn.Message {
	if m, ok := p.Within(p.s.Values.Duration(retryTime)+p.s.Quiet(), wanted); ok {
		return m
	}
	p.s.Step("no retransmission so far, so the client resumes its session")
	m, ok := p.connect(persistent).Await(wanted)
	p.s.Require(ok, "the "+what+" again, after a time or on reconnection", "%s", p.Silence())
	return m
}

var _ = Describe("6.13 Retransmission", func() {
	for _, answer := range []sn.Type{sn.CONNACK, sn.WILLTOPICREQ, sn.WILLMSGREQ, sn.REGACK, sn.SUBACK, sn.UNSUBACK, sn.PINGRESP, sn.DISCONNECT} {
		Spec("loss/"+lower(answer), "answers again when its "+answer.String()+" is lost", cites("6.13-4").CleanLink(), func(s *Session) {
			p := s.dial("client", netem.Drop(netem.From(codec.Server, answer.String())))
			p.retry = s.Quiet()
			u := p.plan()
			steps := []sn.Message{
				u.connect, p.registering(s.topic("t")), p.subscribing(s.topic("t"), 0),
				{Type: sn.UNSUBSCRIBE, MsgID: p.nextID(), TopicName: s.topic("t")}, {Type: sn.PINGREQ}, dozing(longPeriod),
			}
			switch answer {
			case sn.WILLTOPICREQ, sn.WILLMSGREQ:
				u = p.plan(will("gone"))
				steps = []sn.Message{u.connect, u.topic}
			case sn.DISCONNECT:
				s.Uses(sleeping)
			}
			last := slices.IndexFunc(steps, func(m sn.Message) bool { return answerTo(m) == answer })
			for _, m := range steps[:last] {
				p.prepare(m)
			}
			p.expect(steps[last])
		})
	}

	for _, c := range []struct {
		answer sn.Type
		qos    sn.QoS
	}{{sn.PUBACK, 1}, {sn.PUBREC, 2}, {sn.PUBCOMP, 2}} {
		Receiving("loss/"+lower(c.answer), "acknowledges again when its "+c.answer.String()+" is lost", cites("6.6-6").CleanLink(), c.qos,
			func(s *Session, p *peer, m sn.Message) {
				if c.answer == sn.PUBCOMP {
					p.prepare(m)
					m = m.Reply(sn.PUBREL, sn.Accepted)
				}
				p.prepare(m)
				s.Step("we act as if that had been lost")
				m.DUP = m.Type == sn.PUBLISH
				p.expect(m)
			})
	}

	Spec("loss/qos1-first-copy", "passes on a QoS 1 message whose first copy was lost", cites("6.6-1").Tolerant(), func(s *Session) {
		sub, pub := s.sheltered(1)
		pub.Aim(netem.Drop(netem.From(codec.Client, "PUBLISH")))
		sub.receives(pub.post("t", "one").Data)
	})

	for _, c := range []struct {
		slug, what string
		fault      func() *netem.Fault
	}{
		{"publish", "its PUBLISH is lost", func() *netem.Fault { return netem.Drop(netem.From(codec.Client, "PUBLISH")) }},
		{"pubrec", "its PUBREC is lost twice", func() *netem.Fault { return netem.Drop(netem.From(codec.Server, "PUBREC").Times(2)) }},
		{"publish-doubled", "the network repeats its PUBLISH", func() *netem.Fault { return netem.Duplicate(netem.From(codec.Client, "PUBLISH")) }},
	} {
		Spec("loss/qos2-"+c.slug, "passes a QoS 2 message on once when "+c.what, cites("6.6-5").Tolerant(), func(s *Session) {
			sub, pub := s.sheltered(2)
			pub.Aim(c.fault())
			sub.once(pub, pub.publish(pub.draft("t", 2, "one")))
		})
	}

	Spec("loss/qos2-pubrel-repeated", "passes a QoS 2 message on once when its PUBREL comes several times", cites("6.6-5").Tolerant(), func(s *Session) {
		sub, pub := s.sheltered(2)
		pub.Aim(netem.Duplicate(netem.From(codec.Client, "PUBREL")), netem.Drop(netem.From(codec.Server, "PUBCOMP").Times(2)))
		sub.once(pub, pub.publish(pub.draft("t", 2, "one")))
	})

	for qos, rule := range []string{1: "6.6-1", 2: "6.6-5"} {
		if qos == 0 {
			continue
		}
		Spec(fmt.Sprintf("loss/qos%d-bad-link", qos), "delivers "+[]string{1: "at least", 2: "exactly"}[qos]+" once while datagrams are dropped, repeated and reordered",
			cites(rule).CleanLink().Takes(10*time.Second), func(s *Session) {
				sub, pub := s.sheltered(sn.QoS(qos))
				pub.impair()
				pub.Aim(netem.Drop(netem.From(codec.Client, "PUBLISH")))
				var sent []sn.Message
				for i := range 12 {
					sent = append(sent, pub.publish(pub.draft("t", sn.QoS(qos), fmt.Sprint(i))))
					sub.receives(sent[i].Data)
				}
				if qos == 2 {
					sub.once(pub, sent...)
				}
			})
	}

	slow := cites("6.10-8").Takes(17 * time.Second).CleanLink()
	for qos := sn.QoS(1); qos <= 2; qos++ {
		Spec(fmt.Sprintf("loss/qos%d-delivery", qos), "sends an unacknowledged message again, with DUP", slow.Also("MQTTSN-5.3.4-2"), func(s *Session) {
			sub, first := s.delivery(qos)
			again := sub.redelivered(carrying(first.Data), "PUBLISH")
			s.Check("MQTTSN-5.3.4-2", again.DUP, "DUP set on a retransmission", "%s", again)
			s.Require(qos == 1 || again.MsgID == first.MsgID, "the same MsgId, without which it is a second message", "%s", again)
		})
	}

	Spec("loss/qos2-release", "sends an unacknowledged PUBREL again, and not the message", slow, func(s *Session) {
		sub, m := s.delivery(2)
		sub.send(m.Reply(sn.PUBREC, sn.Accepted))
		if _, ok := sub.Await(is(sn.PUBREL)); !ok {
			s.Inconclusive("while setting up, PUBREC got no PUBREL")
		}
		sub.Waiting = nil
		again := sub.redelivered(is(sn.PUBREL, sn.PUBLISH), "PUBREL")
		s.Require(again.Type == sn.PUBREL && again.MsgID == m.MsgID, "the PUBREL again", "%s", again)
	})
})

// sheltered returns a subscriber that --net does not touch, and a publisher that has registered its topic.
func (s *Session) sheltered(qos sn.QoS) (*peer, publisher) {
	sub := s.dial("subscriber")
	sub.Impair(netem.Link{}, 0)
	sub.connect().subscribe(s.topic("t"), qos)
	pub := s.publisher()
	s.Sleep(s.Quiet() / 2) // a late copy of CONNECT would end the session
	pub.retry = s.Quiet()
	pub.draft("t", qos, "")
	return sub, pub
}
