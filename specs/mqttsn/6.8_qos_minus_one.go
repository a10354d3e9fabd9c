package mqttsn

import (
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("6.8 QoS -1", func() {
	for _, topic := range []fixedTopic{predefinedTopic, shortTopicName} {
		kind := topic.kind.String()
		spec("qos-minus1/"+kind, "passes on QoS -1 on a "+kind+" topic from a stranger", cites("MQTTSN-6.8-2").Holds(topic.fixture.Key), func(s *session) {
			s.Uses(minusOne)
			address := topic.address(s)
			sub, pub := s.login("subscriber"), s.publisher()
			sub.prepare(sub.subscribingTo(address))
			sub.getMessage(pub.publish(pub.message(address, 1, "connected")))
			stranger := s.dial("stranger")
			came := stranger.tryUnacknowledged(s.patienceFor(minusOne), stranger.message(address, sn.QoSMinusOne, "unconnected"), sub)
			s.expectFeature(minusOne, came, "the message at QoS -1")
		})
	}

	clientSpec("client/qos-minus1/topic", "names a predefined or short topic at QoS -1", cites("MQTTSN-6.8-1").Does(publishesQoSMinus1), func(s *session) {
		s.accept(nil).GetOrSkip("published at QoS -1", publishAt(sn.QoSMinusOne))
		s.assumeWatched("MQTTSN-6.8-1")
	})
})
