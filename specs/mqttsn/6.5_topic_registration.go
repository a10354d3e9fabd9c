package mqttsn

import (
	"strconv"

	. "github.com/onsi/gomega"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("6.5 Registration", func() {
	spec("register/reserved-ids", "assigns neither 0x0000 nor 0xFFFF", cites("MQTTSN-5.3.11-1"), func(s *session) {
		s.login("client").register(s.topic("t"))
		s.assumeWatched("MQTTSN-5.3.11-1")
	})

	spec("register/rejected", "gives its reason when it has no room for another topic name", cites("MQTTSN-6.5-5").Against("few-topics").CleanLink(), func(s *session) {
		const most = 128
		p := s.login("client")
		p.register(s.topic("0"))
		for n := 1; n < most; n++ {
			answer := p.expectReaction(p.registering(s.topic(strconv.Itoa(n))))
			s.Expect(answer).To(beA(sn.REGACK), "REGACK, with an id or the reason")
			if answer.ReturnCode != sn.Accepted {
				s.Note("it has room for %d names", n)
				return
			}
		}
		s.NA("it took %d names", most)
	})

	spec("register/names", "gives each name an id that stands for it", cites("MQTTSN-6.5-1"), func(s *session) {
		sub, pub := s.login("subscriber"), s.publisher()
		names := []string{"a", "b"}
		ids := []uint16{
			pub.expectAnswer(pub.registering(s.topic("a"))).TopicID,
			pub.expectAnswer(pub.registering(s.topic("b"))).TopicID,
		}
		const notASCII = "grün/温度"
		if regack := pub.expectReaction(pub.registering(s.topic(notASCII))); regack.Type == sn.REGACK && regack.ReturnCode == sn.Accepted {
			names, ids = append(names, notASCII), append(ids, regack.TopicID)
		} else {
			s.Note("it rejects a topic name that is not ASCII: %s", regack)
		}
		for i, id := range ids {
			s.Expect(id).NotTo(BeElementOf(ids[:i]), "another topic id for another name")
		}
		for i, name := range names {
			sub.subscribe(name, 1)
			sub.expectMessage(pub.expectPublished(pub.message(sn.Message{TopicID: ids[i]}, 1, name)))
			sub.prepare(sub.unsubscribing(name))
		}
	})

	clientSpec("client/register/no-topic-id", "leaves the TopicId of REGISTER at 0", cites("MQTTSN-5.4.10-1").Does(publishesQoS1), func(s *session) {
		s.accept(nil).GetOrSkip("registered a topic", is(sn.REGISTER))
		s.assumeWatched("MQTTSN-5.4.10-1")
	})

	clientSpec("client/register/id-used", "publishes under the ids that it was given", cites("MQTTSN-6.5-2").Does(publishesQoS1), func(s *session) {
		p := s.accept(nil)
		p.GetOrSkip("registered a topic", is(sn.REGISTER))
		underGivenID := func(m sn.Message) bool { return hasRegisteredTopic(m) && p.gateway.TopicName(m.TopicID) != "" }
		if !p.latestConnect.CleanSession { // it may still hold ids from before
			p.GetOrSkip("published under an id that we gave it, or started a clean session", underGivenID)
			return
		}
		first := p.GetOrSkip("published on a registered topic", hasRegisteredTopic)
		s.Sleep(s.Quiet())
		for _, m := range append([]sn.Message{first}, p.TakeAll(hasRegisteredTopic)...) {
			s.Expect(m).To(satisfy("a topic id that REGACK or SUBACK gave", underGivenID))
		}
	})

	clientSpec("client/register/one-at-a-time", "waits for the answer before its next register request", cites("MQTTSN-6.5-4").Does(publishesQoS1).CleanLink(), func(s *session) {
		s.expectOneAtATime("registered a topic", is(sn.REGISTER))
	})

	clientSpec("client/register/congestion", "waits after its register request meets congestion", cites("MQTTSN-6.5-3").Does(publishesQoS1).CleanLink(), func(s *session) {
		s.expectWaitOnCongestion("registered a topic", is(sn.REGISTER))
	})
})

func hasRegisteredTopic(m sn.Message) bool { return m.Type == sn.PUBLISH && m.TopicIDType == sn.Normal }
