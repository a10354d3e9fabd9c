package mqttsn

import (
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("6.6 Publishing", func() {
	spec("qos0/delivered", "passes on a message at QoS 0", cites("MQTTSN-6.6-1"), func(s *session) {
		sub, pub := s.subscriber("t", 0), s.publisher()
		came := pub.tryUnacknowledged(s.Patience(), pub.draft("t", 0, "one"), sub)
		s.Require(came, "the message", "none of several copies came")
	})

	spec("qos1/delivered", "passes on a message at QoS 1", cites("MQTTSN-6.6-1"), func(s *session) {
		sub, pub := s.subscriber("t", 1), s.publisher()
		sub.expectMessage(pub.post("t", "one"))
	})

	receiverSpec("qos1/acknowledged", "answers QoS 1 with PUBACK", cites("MQTTSN-6.6-2"), 1, func(_ *session, p *peer, m sn.Message) {
		p.expectAnswer(m)
	})

	receiverSpec("qos2/received", "answers QoS 2 with PUBREC, and PUBREL with PUBCOMP", cites("MQTTSN-6.6-3"), 2, func(_ *session, p *peer, m sn.Message) {
		p.expectAnswer(m)
		p.expectAnswer(releasing(m))
	})

	released := cites("MQTTSN-6.6-4").Also("MQTTSN-5.4.14-1")
	spec("qos2/released", "answers PUBREC with PUBREL", released, func(s *session) {
		sub, m := s.unansweredDelivery(2)
		sub.expectRelease(m)
	})

	clientSpec("client/qos2/released", "answers PUBREC with PUBREL", released.Does(publishesQoS2), func(s *session) {
		p, m := s.unansweredPublishOrSkip(2)
		p.expectRelease(m)
	})

	spec("qos2/msgid-reused", "takes a completed MsgId for a new message", cites("MQTTSN-6.6-7").CleanLink(), func(s *session) {
		sub, pub := s.route()
		m := pub.publish(pub.draft("t", 2, "one"))
		sub.getMessage(m)
		m.Data = s.text("two")
		sub.expectMessage(pub.expectPublished(m))
	})

	spec("publish/unknown-id", "rejects a topic id that was never registered", cites("MQTTSN-6.6-8"), func(s *session) {
		pub := s.publisher()
		pub.post("t", "known")
		// 0xFFFF is reserved, so it cannot be another client's topic in a shared table.
		pub.expectInvalidTopicID(pub.message(sn.Message{TopicID: 0xffff}, 1, "unknown"))
	})

	clientSpec("client/publish/one-at-a-time", "waits for the answer before its next publish request", cites("MQTTSN-6.6-11").Does(publishesQoS1).CleanLink(), func(s *session) {
		s.expectOneAtATime("published at QoS 1", needsAcknowledgement)
	})

	clientSpec("client/publish/congestion", "waits after its publish request meets congestion", cites("MQTTSN-6.6-10").Does(publishesQoS1).CleanLink(), func(s *session) {
		s.expectWaitOnCongestion("published at QoS 1", needsAcknowledgement)
	})

	clientSpec("client/publish/id-refused", "registers a name again when its id is called invalid", cites("MQTTSN-6.6-9").Does(publishesQoS1).CleanLink(), func(s *session) {
		registered := func(m sn.Message) bool { return hasRegisteredTopic(m) && needsAcknowledgement(m) }
		p, first := s.soleRequestOrSkip("published on a registered topic at QoS 1", registered)
		name := p.gateway.TopicName(first.TopicID)
		p.holds = nil
		p.send(first.Reply(sn.PUBACK, sn.InvalidTopicID))
		asksForID := func(m sn.Message) bool { return m.Type == sn.CONNECT || m.TopicName == name && name != "" }
		usesID := func(m sn.Message) bool { return registered(m) && m.TopicID == first.TopicID && !m.DUP }
		next := p.GetOrSkip("used the topic again", anyOf(asksForID, usesID))
		s.Expect(next).To(satisfy("REGISTER before the next PUBLISH on that topic", asksForID))
	})
})

var needsAcknowledgement = anyOf(publishAt(1), publishAt(2))

// expectRelease answers a PUBLISH at QoS 2 that was held back, and requires its PUBREL.
func (p *peer) expectRelease(publish sn.Message) {
	p.holds = nil
	p.answer(publish)
	pubrel := p.Expect("PUBREL", is(sn.PUBREL))
	p.s.CheckThat("MQTTSN-5.4.14-1", pubrel).To(haveMsgIDOf(publish))
}
