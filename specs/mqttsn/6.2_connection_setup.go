package mqttsn

import (
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("6.2 Connection set-up", func() {
	spec("connect/no-will", "answers CONNECT without the Will flag directly", cites("MQTTSN-6.2-3"), func(s *session) {
		p := s.dial("client")
		p.expectAnswer(p.connecting())
		p.disconnect()
		p.expectAnswer(p.connecting(persistent))
	})

	spec("connect/will-dialogue", "asks for the will's topic and message, and then accepts", cites("MQTTSN-6.2-2"), func(s *session) {
		p := s.login("client") // so that silence is not about its client id
		p.disconnect()
		connect, topic, message := p.willDialogue()
		p.expectAnswer(connect)
		p.expectAnswer(topic)
		p.expectAnswer(message)
	})

	spec("connect/rejected", "gives its reason when it does not take a CONNECT with a will", cites("MQTTSN-6.2-5").Against("no-wills"), func(s *session) {
		p := s.login("client") // so that silence is not about its client id
		p.disconnect()
		connect, _, _ := p.willDialogue()
		answer := p.expectReaction(connect)
		if answer.ReturnCode == sn.Accepted {
			s.NA("it takes a will, and we know of no other legal CONNECT that it would turn down")
		}
		s.Note("%s", answer)
	})

	clientSpec("client/connect/first", "connects before anything else", cites("MQTTSN-6.2-1").Does(publishesQoS1).CleanLink(), func(s *session) {
		p, opening := s.accept(nil), anyOf(is(sn.CONNECT), needsConnection)
		s.Wait(s.Initiative(), func() bool { return len(p.heard(0, opening)) > 0 })
		heard := p.heard(0, opening)
		if len(heard) == 0 || heard[0].Packet.Type != sn.CONNECT && s.Target.Physical() { // that one may have connected before the spec began
			s.Idle("started afresh")
		}
		s.Expect(heard[0].Packet).To(beA(sn.CONNECT))
	})

	clientSpec("client/connect/fields", "gives the ProtocolId 1 and a ClientId of 1 to 23 characters", cites("MQTTSN-5.3.1-1", "MQTTSN-5.3.8-1"), func(s *session) {
		s.accept(nil).GetOrSkip("connected", is(sn.CONNECT))
		s.assumeWatched("MQTTSN-5.3.1-1", "MQTTSN-5.3.8-1")
	})

	clientSpec("client/connect/rejected", "does not go on after its CONNECT is rejected", cites("MQTTSN-6.2-1").Does(publishesQoS1).CleanLink(), func(s *session) {
		p, _ := s.unansweredOrSkip("connected", is(sn.CONNECT))
		if _, early := p.Within(s.Quiet(), needsConnection); early {
			s.NA("it does not wait for CONNACK, as MQTT allows")
		}
		p.send(sn.Message{Type: sn.CONNACK, ReturnCode: sn.NotSupported})
		s.Sleep(2 * s.Quiet())
		p.ExpectNone("another CONNECT, or nothing", needsConnection)
	})

	clientSpec("client/connect/will-dialogue", "gives its will when it is asked", cites("MQTTSN-6.2-4").Does(connectsWithWill), func(s *session) {
		p, _ := s.unansweredOrSkip("connected with a will", func(m sn.Message) bool { return m.Type == sn.CONNECT && m.Will })
		p.holds = is(sn.CONNECT, sn.WILLTOPIC, sn.WILLMSG)
		topic := p.expectAnswer(sn.Message{Type: sn.WILLTOPICREQ})
		if !topic.Empty {
			p.expectAnswer(sn.Message{Type: sn.WILLMSGREQ})
		}
		p.send(sn.Message{Type: sn.CONNACK})
	})
})
