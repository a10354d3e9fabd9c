package mqttsn

import (
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("6.7 Predefined topic ids and short names", func() {
	for _, c := range []struct {
		topic fixedTopic
		rule  string
	}{{predefinedTopic, "MQTTSN-6.7-1"}, {shortTopicName, "MQTTSN-6.7-4"}} {
		kind := c.topic.kind.String()
		spec(kind+"/round-trip", "carries a message on a "+kind+" topic without registration", cites(c.rule).Holds(c.topic.fixture.Key), func(s *session) {
			address := c.topic.address(s)
			sub, pub := s.login("subscriber"), s.publisher()
			sub.expectAccepted(sub.subscribingTo(address))
			m := pub.expectPublished(pub.message(address, 1, "one"))
			s.Expect(sub.expectMessage(m)).To(beOn(address.TopicName))
		})
	}

	spec("predefined/needs-subscription", "delivers a predefined topic only to its subscribers", cites("MQTTSN-6.7-3").Holds(predefinedTopics.Key), func(s *session) {
		address := predefinedTopic.address(s)
		sub, bystander, pub := s.login("subscriber"), s.login("bystander"), s.publisher()
		sub.prepare(sub.subscribingTo(address))
		m := pub.publish(pub.message(address, 1, "one"))
		sub.getMessage(m)
		bystander.expectNoMessage(m, "nothing for a client that has not subscribed")
	})

	receiverSpec("predefined/unknown", "rejects a predefined id that it does not know", cites("MQTTSN-6.7-2"), 1, func(s *session, p *peer, m sn.Message) {
		p.prepare(m)
		p.expectInvalidTopicID(p.message(sn.Message{TopicIDType: sn.Predefined, TopicID: s.unknownPredefined()}, 1, "unknown"))
	})
})
