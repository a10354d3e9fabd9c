package mqttsn

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	sim "github.com/mqdrill/mqdrill/sim/mqttsn"
	"github.com/mqdrill/mqdrill/specs/mqtt"
)

var _ = Describe("5.2 Message header", func() {
	Spec("length/boundary", "carries messages on both sides of 255 octets", cites("5.2.1-2"), func(s *Session) {
		sub, pub := s.route(1)
		for _, size := range []int{247, 248, 249, 250, 505} {
			m := pub.draft("t", 1, "")
			m.Data = append(m.Data, bytes.Repeat([]byte{'x'}, size-len(m.Data))...)
			pub.expect(m)
			sub.receives(m.Data)
		}
	})

	Receiving("length/long-form", "reads the 3-octet Length on a short message", cites("5.2.1-3"), 1, func(_ *Session, p *peer, m sn.Message) {
		p.prepare(p.message(m, 1, "short form"))
		m.LongLength = true
		p.expect(m)
	})
})

var _ = Describe("5.3 Fields", func() {
	Spec("client-id/23-characters", "tells apart two client ids that differ in their 23rd character", cites("5.3.1-2"), func(s *Session) {
		var clients [2]*peer
		pub := s.publisher()
		for i := range clients {
			p := s.dial(fmt.Sprint("client", i))
			p.clientID = (s.Name("") + strings.Repeat("0", sn.MaxClientID))[:sn.MaxClientID-1] + fmt.Sprint(i)
			answer, ok := p.login()
			s.Require(ok && answer.Type == sn.CONNACK && answer.ReturnCode <= sn.Congestion, "CONNACK for an id of 23 characters", "%s", p.seen(answer, ok))
			p.accepted(p.plan().connect, answer)
			clients[i] = p.subscribe(s.topic("t"), 1)
		}
		m := pub.post("t", "both")
		clients[1].gets(m.Data)
		clients[0].receives(m.Data)
	})

	Spec("data/any-octets", "passes on every octet, and an empty message", cites("5.3.2-1"), func(s *Session) {
		sub, pub := s.route(1)
		all := make([]byte, 256)
		for i := range all {
			all[i] = byte(i)
		}
		for _, data := range [][]byte{all[:128], all[128:], {}} {
			m, seen := pub.draft("t", 1, ""), len(sub.log)
			m.Data = data
			pub.publish(m)
			l, ok := sub.hears(s.Patience(), seen, func(m sn.Message) bool { // any but a late copy of an earlier one
				return m.Type == sn.PUBLISH && !slices.ContainsFunc(sub.log[:seen], func(l letter) bool { return carrying(m.Data)(l.Message) })
			})
			s.Require(ok && bytes.Equal(l.Data, data), "the data "+codec.Brief(data), "%s", sub.seen(l.Message, ok))
		}
	})

	Spec("dup/not-passed-on", "clears DUP on a first delivery, whatever the publisher set", cites("5.3.4-1").CleanLink(), func(s *Session) {
		sub, pub := s.subscriber("t", 1), s.publisher()
		// On a real network a first copy can be lost, but hardly that of every message.
		for i := range 3 {
			m := pub.draft("t", 1, fmt.Sprint(i))
			m.DUP = true
			if !sub.gets(pub.publish(m).Data).DUP {
				return
			}
		}
		s.Fail("DUP clear on a first delivery", "it was set on three messages in a row")
	})

	ClientSpec("client/dup/first-copy", "clears DUP on a first PUBLISH", cites("5.3.4-1").Does(sim.ActQoS1).CleanLink(), func(s *Session) {
		p, m := s.offers("published at QoS 1", publishAt(1))
		if first := m; first.DUP { // it may have been sent before this connection, so the next one decides
			p.manual = nil
			p.serve(first)
			next, ok := p.hears(s.Initiative(), len(p.log), func(m sn.Message) bool { return publishAt(1)(m) && !sameAs(first)(m) })
			if m = next.Message; !ok {
				s.Idle("published a second message")
			}
		}
		s.Require(!m.DUP, "DUP clear on a first PUBLISH", "%s", m)
	})

	Spec("retain/later-subscriber", "gives a retained message to a later subscriber, flagged", cites("5.3.4-5"), func(s *Session) {
		m := s.publisher().retain("t", "kept")
		s.Sleep(s.Quiet())
		l := s.subscriber("t", 1).receivesOn(s.topic("t"), m.Data)
		s.Require(l.Retain, "Retain set", "%s", l.Message)
	})

	Spec("retain/wildcard", "announces and gives retained messages to a wildcard subscriber", cites("5.3.4-5"), func(s *Session) {
		pub := s.publisher()
		a, b := pub.retain("r/a", "a"), pub.retain("r/b", "b")
		s.Sleep(s.Quiet())
		sub := s.subscriber("r/+", 1)
		sub.receivesOn(s.topic("r/a"), a.Data)
		sub.receivesOn(s.topic("r/b"), b.Data)
	})

	Spec("retain/live-copy", "clears Retain for an existing subscriber", cites("5.3.4-6"), func(s *Session) {
		sub, pub := s.route(1)
		l := sub.gets(pub.retain("t", "live").Data)
		s.Require(!l.Retain, "Retain clear", "%s", l.Message)
	})

	for _, c := range []struct{ slug, title, word string }{
		{"replaced", "keeps only the latest retained message", "new"}, {"removed", "removes a retained message on an empty one", ""},
	} {
		Spec("retain/"+c.slug, c.title, cites("5.3.4-7"), func(s *Session) {
			pub := s.publisher()
			old := pub.retain("t", "old")
			s.client("before").subscribe(s.topic("t"), 1).gets(old.Data)
			latest := pub.retain("t", c.word)
			s.Sleep(s.Quiet())
			sub := s.subscriber("t", 1)
			sub.gets(pub.post("t", "marker").Data)
			sub.misses(old.Data, "no trace of the earlier retained message")
			if c.word != "" {
				sub.receives(latest.Data)
			}
		})
	}

	Spec("flags/unused", "ignores Will and CleanSession in a PUBLISH", cites("5.3.4-8"), func(s *Session) {
		sub, pub := s.route(1)
		m := pub.draft("t", 1, "flagged")
		m.Will, m.CleanSession = true, true
		pub.expect(m)
		sub.receives(m.Data)
	})
})

var _ = Describe("5.4 Messages", func() {
	Spec("msgid/regack", "repeats the MsgId of REGISTER", cites("5.4.11-1"), func(s *Session) {
		p := s.client("client")
		m := p.registering(s.topic("t"))
		p.echoes(m, p.prepare(m))
	})

	Spec("msgid/suback", "repeats the MsgIds of SUBSCRIBE and UNSUBSCRIBE", cites("5.4.16-1 5.4.18-1"), func(s *Session) {
		p := s.client("client")
		for _, step := range []struct {
			kind sn.Type
			rule string
		}{{sn.SUBSCRIBE, "MQTTSN-5.4.16-1"}, {sn.UNSUBSCRIBE, "MQTTSN-5.4.18-1"}} {
			m := sn.Message{Type: step.kind, MsgID: p.nextID(), TopicName: s.topic("t")}
			answer := p.prepare(m)
			s.Check(step.rule, answer.MsgID == m.MsgID, "the MsgId of "+m.String(), "%s", answer)
		}
	})

	Receiving("msgid/puback", "repeats the MsgId and TopicId of PUBLISH", cites("5.4.13-1 5.4.13-2"), 1, func(s *Session, p *peer, m sn.Message) {
		s.Judging("MQTTSN-5.4.13-2") // the monitor judges the TopicId
		p.echoes(m, p.prepare(m))
	})

	Receiving("msgid/pubrec", "repeats the MsgId in PUBREC and PUBCOMP", cites("5.4.14-1"), 2, func(_ *Session, p *peer, m sn.Message) {
		p.echoes(m, p.prepare(m))
		p.echoes(m, p.prepare(m.Reply(sn.PUBREL, sn.Accepted)))
	})

	ClientSpec("client/msgid/qos0", "leaves the MsgId at 0 at QoS 0", cites("5.4.12-1").Does(sim.ActQoS0), func(s *Session) {
		s.device(nil).does("published at QoS 0", publishAt(0))
	})

	Spec("subscribe/granted-qos", "delivers at the lower of the published and the granted QoS", cites("5.4.16-2"), func(s *Session) {
		var subs []*peer
		var granted []sn.QoS
		for qos := range sn.QoS(3) {
			p := s.client(fmt.Sprint("qos", qos))
			subs, granted = append(subs, p), append(granted, p.prepare(p.subscribing(s.topic("t"), qos)).QoS)
		}
		pub := s.publisher()
		for qos := range granted[2] + 1 {
			m := pub.publish(pub.draft("t", qos, fmt.Sprint(qos)))
			for i, sub := range subs {
				l, want := sub.gets(m.Data), min(qos, granted[i])
				s.Require(l.QoS == want, fmt.Sprintf("QoS %d, as %d was published and %d granted", want, qos, granted[i]), "%s", l.Message)
			}
		}
	})

	Spec("will/qos-and-retain", "publishes a will with its own QoS and Retain", cites("5.4.7-1").Takes(losing), func(s *Session) {
		s.Uses(mqtt.FeatureRetain)
		watcher, pub := s.watcher(), s.publisher()
		s.Defer(func() { pub.retain("will", "") })
		s.client("client", will("gone"), keepAlive(shortPeriod), func(_ *peer, u *setUp) { u.topic.Retain = true }).vanish()
		l := watcher.gets(s.text("gone"))
		s.Require(l.QoS == 1, "the will at QoS 1", "%s", l.Message)
		s.Sleep(s.Quiet())
		l = s.subscriber("will", 1).receives(l.Data)
		s.Require(l.Retain, "Retain set for a later subscriber", "%s", l.Message)
	})
})

// behind connects a node behind a forwarder. The first one shows whether the gateway knows forwarders at all.
func (p *peer) behind(node string) sn.Message {
	p.s.Uses(forwarders)
	p.envelope, p.clientID = sn.Envelope{Forwarded: true, NodeID: node}, p.s.Name(node)
	connect := p.plan().connect
	m, ok := p.exchangeWithin(p.s.wait(forwarders), connect)
	if !ok || m.Type != sn.CONNACK || m.ReturnCode == sn.NotSupported {
		p.log = nil // there is no session to remove
		p.s.unanswered(forwarders, "CONNACK for an encapsulated CONNECT")
	}
	p.accepted(connect, m)
	return m
}

var _ = Describe("5.5 Forwarder encapsulation", func() {
	Spec("forwarder/answers", "encapsulates its answers with the node's id", cites("5.5-2"), func(s *Session) {
		s.client("direct")
		p := s.dial("forwarder")
		check := func(m sn.Message) {
			s.Require(m.Forwarded && m.NodeID == "n1", `an encapsulation for the node "n1"`, "%s", m)
		}
		check(p.behind("n1"))
		check(p.expect(sn.Message{Type: sn.PINGREQ}))
	})

	Spec("forwarder/two-nodes", "keeps two nodes behind one forwarder apart", cites("5.5-3"), func(s *Session) {
		pub, p := s.publisher(), s.dial("forwarder")
		nodes := []string{"n1", "node"}
		for _, node := range nodes {
			p.behind(node)
			p.subscribe(s.topic(node), 1)
		}
		for _, node := range nodes {
			l := p.receives(pub.post(node, node).Data)
			s.Require(l.NodeID == node, "an encapsulation for the node that subscribed, "+node, "%s", l.Message)
		}
	})
})
