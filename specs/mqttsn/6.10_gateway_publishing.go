package mqttsn

import (
	"fmt"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("6.10 The gateway's publishing", func() {
	spec("deliver/suback-id", "publishes under the topic ids that it announced", cites("MQTTSN-6.10-1"), func(s *session) {
		sub, pub := s.subscriber("a", 1).subscribe("b", 1), s.publisher()
		pub.flush()
		for _, topic := range []string{"b", "a"} {
			got := sub.expectMessage(pub.post(topic, topic))
			s.Expect(got).To(beOn(s.topic(topic)))
		}
	})

	spec("deliver/waits-for-regack", "holds a message until its REGISTER is acknowledged", cites("MQTTSN-6.10-3"), func(s *session) {
		sub, pub := s.subscriber("w/#", 1), s.publisher()
		sub.holds = is(sn.REGISTER)
		m := pub.post("w/a", "one")
		register := sub.Get("a REGISTER for the topic", is(sn.REGISTER))
		sub.expectNoMessage(m, "no PUBLISH before REGACK")
		sub.resume(register)
		sub.expectMessage(m)
	})

	for _, c := range []struct {
		slug, what string
		code       sn.ReturnCode
	}{{"rejected", "was rejected", sn.NotSupported}, {"congestion", "met congestion", sn.Congestion}} {
		spec("deliver/register-"+c.slug, "drops a topic whose REGISTER "+c.what+", and keeps the wildcard", cites("MQTTSN-6.10-4"), func(s *session) {
			sub, pub := s.subscriber("w/#", 1), s.publisher()
			sub.rejectRegistration(s.topic("w/a"), c.code)
			first := pub.post("w/a", "one")
			sub.Get("a REGISTER for the topic", is(sn.REGISTER))
			s.Sleep(s.Quiet() / 2)
			second := pub.post("w/a", "two")
			sub.expectMessage(pub.post("w/b", "other"))
			sub.ExpectNone("nothing on the rejected topic", anyOf(carrying(first.Data), carrying(second.Data)))
		})
	}

	spec("deliver/id-refused", "stops using a topic id that the client calls invalid, or announces it again", cites("MQTTSN-6.10-7"), func(s *session) {
		sub, pub := s.subscriber("w/#", 1), s.publisher()
		first := sub.getMessage(pub.post("w/a", "first"))
		s.Step("the subscriber forgets the topic id, and so rejects the next message")
		sub.client.Forget(first.TopicID)
		sub.getMessage(pub.post("w/a", "refused"))
		s.Sleep(s.Quiet())
		next := pub.post("w/a", "next")
		sub.expectMessage(pub.post("w/b", "other"))
		if got, came := sub.Within(s.Quiet(), carrying(next.Data)); came {
			s.Expect(got).To(beOn(s.topic("w/a")))
		}
	})

	clientSpec("client/register/acknowledged", "answers the gateway's REGISTER", cites("MQTTSN-6.10-2").Also("MQTTSN-5.4.11-1").Does(subscribes), func(s *session) {
		p := s.accept(nil)
		subscribe := p.subscriptionOrSkip("subscribed to a topic name", func(m sn.Message) bool { return m.TopicName != "" })
		register := p.announcing(subscribe.TopicName)
		regack := p.expectReaction(register) // with any return code
		s.CheckThat("MQTTSN-5.4.11-1", regack).To(haveMsgIDOf(register))
	})

	for qos := range sn.QoS(2) {
		clientSpec(fmt.Sprint("client/deliver/unknown-id-qos", qos), "rejects a topic id that it was never told", cites("MQTTSN-6.10-6").Does(subscribes), func(s *session) {
			p, _ := s.subscribedDevice(qos)
			p.expectInvalidTopicID(p.message(sn.Message{TopicID: 0x7a5c}, qos, "unknown"))
		})
	}
})

// rejectRegistration has the client reject each REGISTER of a name.
func (p *peer) rejectRegistration(name string, code sn.ReturnCode) {
	p.holds = func(m sn.Message) bool {
		rejected := m.Type == sn.REGISTER && m.TopicName == name
		if rejected {
			p.send(m.Reply(sn.REGACK, code))
		}
		return rejected
	}
}
