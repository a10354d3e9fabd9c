package mqttsn

import (
	"fmt"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/specs"
)

// eventually publishes without acknowledgement until a copy arrives, as any one datagram may be lost.
func (p *peer) eventually(d time.Duration, from *peer, m sn.Message) (l letter, ok bool) {
	const tries = 4
	for i := 0; i < tries && !ok; i++ {
		from.send(m)
		l, ok = p.arrives(d/tries, m.Data)
	}
	return l, ok
}

var _ = Describe("6.5 Registration", func() {
	Spec("register/reserved-ids", "assigns neither 0x0000 nor 0xFFFF", cites("5.3.11-1"), func(s *Session) {
		s.client("client").register(s.topic("t"))
	})

	Spec("register/names", "gives each name an id that stands for it", cites("6.5-1"), func(s *Session) {
		names := []string{"a", "b", "grün/温度"}
		var subs []*peer
		var addresses []sn.Message
		p := s.client("publisher")
		for i, name := range names {
			subs = append(subs, s.client(fmt.Sprint("sub", i)).subscribe(s.topic(name), 1))
			ack := p.expect(p.registering(s.topic(name)))
			for _, earlier := range addresses {
				s.Require(earlier.TopicID != ack.TopicID, "another topic id for another name", "%d twice", ack.TopicID)
			}
			addresses = append(addresses, ack)
		}
		for i, name := range names {
			subs[i].receives(p.publish(p.message(addresses[i], 1, name)).Data)
		}
	})
})

var _ = Describe("6.6 Publishing", func() {
	Spec("qos0/delivered", "passes on a message at QoS 0", cites("6.6-1"), func(s *Session) {
		sub, pub := s.subscriber("t", 0), s.publisher()
		_, ok := sub.eventually(s.Patience(), pub.peer, pub.draft("t", 0, "one"))
		s.Require(ok, "the message", "none of several copies came")
	})

	Spec("qos1/delivered", "passes on a message at QoS 1", cites("6.6-1"), func(s *Session) {
		s.subscriber("t", 1).receives(s.publisher().post("t", "one").Data)
	})

	Receiving("qos1/acknowledged", "answers QoS 1 with PUBACK", cites("6.6-2"), 1, func(_ *Session, p *peer, m sn.Message) { p.expect(m) })

	Receiving("qos2/received", "answers QoS 2 with PUBREC, and PUBREL with PUBCOMP", cites("6.6-3"), 2, func(_ *Session, p *peer, m sn.Message) {
		p.expect(m)
		p.expect(m.Reply(sn.PUBREL, sn.Accepted))
	})

	Sending("qos2/released", "answers PUBREC with PUBREL", cites("6.6-4").Also("MQTTSN-5.4.14-1"), 2, func(s *Session, p *peer, m sn.Message) {
		rec := m.Reply(sn.PUBREC, sn.Accepted)
		p.manual = func(other sn.Message) bool {
			if sameAs(m)(other) {
				p.send(rec)
			}
			return other.Type == sn.PUBREL || other.Type == sn.PUBLISH
		}
		p.send(rec)
		rel, ok := p.Await(is(sn.PUBREL))
		s.Require(ok, "PUBREL", "%s", p.Silence())
		s.Check("MQTTSN-5.4.14-1", rel.MsgID == m.MsgID, "the MsgId of "+m.String(), "%s", rel)
		p.acknowledge(rel)
	})

	Spec("qos2/msgid-reused", "takes a completed MsgId for a new message", cites("6.6-7").CleanLink(), func(s *Session) {
		sub, pub := s.route(1)
		first := pub.publish(pub.draft("t", 2, "one"))
		sub.gets(first.Data)
		first.Data = s.text("two")
		sub.receives(pub.publish(first).Data)
	})

	// 0xFFFF is reserved, so it cannot be another client's topic in a shared table.
	Spec("publish/unknown-id", "rejects a topic id that was never registered", cites("6.6-8"), func(s *Session) {
		pub := s.publisher()
		pub.rejects(pub.message(sn.Message{TopicID: 0xffff}, pub.post("t", "known").QoS, "unknown"))
	})
})

var _ = Describe("6.7 Predefined topic ids and short names", func() {
	for _, c := range []struct {
		slug, rule string
		fixture    *specs.Setting
		address    func(*Session) (sn.Message, string)
	}{
		{"predefined", "6.7-1", predefinedTopics, (*Session).predefinedAddress}, {"short", "6.7-4", shortTopic, (*Session).shortAddress},
	} {
		Spec(c.slug+"/round-trip", "carries a message on a "+c.slug+" topic without registration", cites(c.rule).Holds(c.fixture.Key), func(s *Session) {
			address, name := c.address(s)
			sub, pub := s.listener(address), s.client("publisher")
			m := pub.message(address, 1, "one")
			answer, ok := pub.exchange(m)
			s.Require(ok && answer.Type == sn.PUBACK && answer.ReturnCode != sn.InvalidTopicID, "a PUBACK that accepts it", "%s", pub.seen(answer, ok))
			pub.accepted(m, answer)
			sub.receivesOn(name, m.Data)
		})

		Spec("qos-minus1/"+c.slug, "passes on QoS -1 on a "+c.slug+" topic from a stranger", cites("6.8-2").Holds(c.fixture.Key), func(s *Session) {
			s.Uses(minusOne)
			address, _ := c.address(s)
			sub, pub, stranger := s.listener(address), s.client("publisher"), s.dial("stranger")
			sub.gets(pub.publish(pub.message(address, 1, "connected")).Data)
			if _, ok := sub.eventually(s.wait(minusOne), stranger, stranger.message(address, sn.QoSMinusOne, "unconnected")); !ok {
				s.unanswered(minusOne, "the message at QoS -1")
			}
		})
	}

	Spec("predefined/needs-subscription", "delivers a predefined topic only to its subscribers", cites("6.7-3").Holds(predefinedTopics.Key), func(s *Session) {
		address, _ := s.predefinedAddress()
		sub, bystander, pub := s.listener(address), s.client("bystander"), s.client("publisher")
		m := pub.publish(pub.message(address, 1, "one"))
		sub.gets(m.Data)
		bystander.misses(m.Data, "nothing for a client that has not subscribed")
	})

	Receiving("predefined/unknown", "rejects a predefined id that it does not know", cites("6.7-2"), 1, func(s *Session, p *peer, m sn.Message) {
		p.prepare(m)
		p.rejects(p.message(sn.Message{TopicIDType: sn.Predefined, TopicID: s.unknownPredefined()}, 1, "unknown"))
	})
})

var _ = Describe("6.9 Subscribing", func() {
	Spec("subscribe/acknowledged", "answers SUBSCRIBE with SUBACK", cites("6.9-1"), func(s *Session) {
		p := s.client("client")
		p.expect(p.subscribing(s.topic("t"), 0))
	})

	Spec("subscribe/rejected", "answers a subscription that it cannot accept with SUBACK too", cites("6.9-7"), func(s *Session) {
		p := s.subscriber("t", 0)
		ack, ok := p.exchange(sn.Message{Type: sn.SUBSCRIBE, MsgID: p.nextID(), TopicIDType: sn.Predefined, TopicID: s.unknownPredefined()})
		s.Require(ok && ack.Type == sn.SUBACK, "a SUBACK that gives the reason", "%s", p.seen(ack, ok))
		if ack.ReturnCode == sn.Accepted {
			s.NA("it accepts the predefined id %d, which the profile does not list", s.unknownPredefined())
		}
	})

	Spec("wildcards/no-topic-id", "gives a name with wildcards the topic id 0", cites("6.9-3"), func(s *Session) {
		s.subscriber("+/t", 0).subscribe(s.topic("t/#"), 0)
	})

	Spec("wildcards/registered", "announces each matching topic before it publishes on it", cites("6.9-4"), func(s *Session) {
		sub, pub := s.subscriber("w/#", 1), s.publisher()
		for i, topic := range []string{"w/a", "w/b", "w/a"} {
			m := pub.post(topic, fmt.Sprint(i))
			sub.gets(m.Data)
			sub.receivesOn(s.topic(topic), m.Data)
		}
	})

	for slug, filter := range []string{"t", "+"} {
		Spec("unsubscribe/"+[]string{"name", "wildcard"}[slug], "ends the subscription on UNSUBSCRIBE", cites("6.9-5"), func(s *Session) {
			sub, pub := s.subscriber(filter, 1).subscribe(s.topic("still/on"), 1), s.publisher()
			sub.gets(pub.post("t", "before").Data)
			sub.expect(sn.Message{Type: sn.UNSUBSCRIBE, MsgID: sub.nextID(), TopicName: s.topic(filter)})
			after := pub.post("t", "after")
			sub.gets(pub.post("still/on", "marker").Data)
			sub.misses(after.Data, "nothing after UNSUBACK")
		})
	}
})

// announced returns a wildcard subscriber with a REGISTER that it has not answered, and the message that caused it.
func (s *Session) announced() (sub *peer, pub publisher, register, m sn.Message) {
	sub, pub = s.subscriber("w/#", 1), s.publisher()
	sub.manual = is(sn.REGISTER)
	m = pub.post("w/a", "one")
	register, ok := sub.Await(is(sn.REGISTER))
	if !ok {
		s.Inconclusive("while setting up, no REGISTER came for a topic that matches a wildcard")
	}
	return sub, pub, register, m
}

var _ = Describe("6.10 The gateway's publishing", func() {
	Spec("deliver/suback-id", "publishes under the topic ids that it announced", cites("6.10-1"), func(s *Session) {
		sub, pub := s.subscriber("a", 1).subscribe(s.topic("b"), 1), s.publisher()
		for _, topic := range []string{"b", "a"} {
			m := pub.post(topic, topic)
			sub.gets(m.Data)
			sub.receivesOn(s.topic(topic), m.Data)
		}
	})

	Spec("deliver/waits-for-regack", "holds a message until its REGISTER is acknowledged", cites("6.10-3"), func(s *Session) {
		sub, _, register, m := s.announced()
		sub.misses(m.Data, "no PUBLISH before REGACK")
		sub.manual = nil
		sub.answerGateway(register)
		sub.gets(m.Data)
	})

	for _, c := range []struct {
		slug, what string
		code       sn.ReturnCode
	}{{"rejected", "was rejected", sn.NotSupported}, {"congestion", "met congestion", sn.Congestion}} {
		Spec("deliver/register-"+c.slug, "drops a topic whose REGISTER "+c.what+", and keeps the wildcard", cites("6.10-4"), func(s *Session) {
			sub, pub, register, m := s.announced()
			refuse := func(m sn.Message) bool {
				ours := m.Type == sn.REGISTER && m.TopicName == register.TopicName
				if ours {
					sub.send(m.Reply(sn.REGACK, c.code))
				}
				return ours
			}
			refuse(register)
			sub.manual = refuse
			s.Sleep(s.Quiet() / 2)
			again := pub.post("w/a", "two")
			sub.receives(pub.post("w/b", "other").Data)
			sub.misses(again.Data, "nothing on the rejected topic")
			s.Require(len(sub.copies(m.Data)) == 0, "nothing on the rejected topic", "the message that caused the REGISTER")
		})
	}

	Spec("deliver/id-refused", "stops using a topic id that the client calls invalid, or announces it again", cites("6.10-7"), func(s *Session) {
		sub, pub := s.subscriber("w/#", 1), s.publisher()
		sub.gets(pub.post("w/a", "first").Data)
		sub.manual = is(sn.PUBLISH)
		m, ok := sub.Await(carrying(pub.post("w/a", "refused").Data))
		if !ok {
			s.Inconclusive("while setting up, a message was not delivered")
		}
		delete(sub.names, m.TopicID)
		sub.manual = nil
		sub.send(m.Reply(sn.PUBACK, sn.InvalidTopicID))
		s.Sleep(s.Quiet())
		next := pub.post("w/a", "next")
		sub.gets(pub.post("w/b", "marker").Data)
		if _, came := sub.arrives(s.Quiet(), next.Data); came {
			sub.receivesOn(s.topic("w/a"), next.Data)
		}
	})
})

var _ = Describe("7.3 Mapping of topic ids", func() {
	Spec("register/per-client", "does not let one client publish under another's topic id", cites("7.3-1"), func(s *Session) {
		sub, pub := s.route(1)
		other := s.client("other")
		m := other.message(pub.addresses["t"], 1, "borrowed")
		other.exchangeWithin(s.Quiet(), m)
		sub.misses(m.Data, "the id unknown to a client that has registered nothing")
	})
})
