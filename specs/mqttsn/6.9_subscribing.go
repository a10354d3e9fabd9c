package mqttsn

import (
	"fmt"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("6.9 Subscribing", func() {
	spec("subscribe/acknowledged", "answers SUBSCRIBE with SUBACK", cites("MQTTSN-6.9-1"), func(s *session) {
		p := s.login("client")
		p.expectAnswer(p.subscribing("t", 0))
	})

	spec("subscribe/rejected", "answers a subscription that it cannot accept with SUBACK too", cites("MQTTSN-6.9-7"), func(s *session) {
		p := s.subscriber("t", 0)
		answer := p.expectReaction(sn.Message{Type: sn.SUBSCRIBE, MsgID: p.nextID(), TopicIDType: sn.Predefined, TopicID: s.unknownPredefined()})
		s.Expect(answer).To(beA(sn.SUBACK), "an answer that gives the reason")
		if answer.ReturnCode == sn.Accepted {
			s.NA("it accepts the predefined id %d, which the profile does not list", s.unknownPredefined())
		}
	})

	spec("wildcards/no-topic-id", "gives a name with wildcards the topic id 0", cites("MQTTSN-6.9-3"), func(s *session) {
		s.subscriber("+/t", 0).subscribe("t/#", 0)
		s.assumeWatched("MQTTSN-6.9-3")
	})

	spec("wildcards/registered", "announces each matching topic before it publishes on it", cites("MQTTSN-6.9-4"), func(s *session) {
		sub, pub := s.subscriber("w/#", 1), s.publisher()
		pub.flush()
		for i, topic := range []string{"w/a", "w/b", "w/a"} {
			got := sub.expectMessage(pub.post(topic, fmt.Sprint(i)))
			s.Expect(got).To(beOn(s.topic(topic)))
		}
	})

	for _, c := range []struct{ slug, filter string }{{"name", "t"}, {"wildcard", "+"}} {
		spec("unsubscribe/"+c.slug, "ends the subscription on UNSUBSCRIBE", cites("MQTTSN-6.9-5"), func(s *session) {
			sub := s.subscriber(c.filter, 1).subscribe("still/on", 1)
			bystander, pub := s.login("bystander").subscribe(c.filter, 1), s.publisher()
			before := pub.post("t", "before")
			sub.getMessage(before)
			bystander.getMessage(before)
			sub.expectAnswer(sub.unsubscribing(c.filter))
			after := pub.post("t", "after")
			s.Step("the other subscriptions go on")
			bystander.expectMessage(after)
			sub.expectMessage(pub.post("still/on", "other"))
			sub.expectNoMessage(after, "nothing after UNSUBACK")
		})
	}

	clientSpec("client/subscribe/one-at-a-time", "waits for the answer before its next subscribe request", cites("MQTTSN-6.9-6").Does(subscribes).CleanLink(), func(s *session) {
		s.expectOneAtATime("subscribed", is(sn.SUBSCRIBE, sn.UNSUBSCRIBE))
	})

	clientSpec("client/subscribe/congestion", "waits after its subscribe request meets congestion", cites("MQTTSN-6.9-2").Does(subscribes).CleanLink(), func(s *session) {
		s.expectWaitOnCongestion("subscribed", is(sn.SUBSCRIBE))
	})
})
