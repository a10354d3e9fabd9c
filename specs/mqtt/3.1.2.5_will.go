package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

const publishesWill = "MQTT-3.1.2-8 mqtt5:MQTT-3.1.2-7"

var _ = describe("3.1.2.5 Will Flag", func() {
	for _, c := range []struct {
		slug, when string
		end        func(*Peer)
	}{
		{"will/on-close", "the client closes without DISCONNECT", func(p *Peer) { p.Close() }},
		{"will/on-reset", "the connection is reset", func(p *Peer) { p.Reset() }},
		{"will/on-cut-packet", "the connection ends inside a DISCONNECT", func(p *Peer) { p.send(mqtt.Raw{0xE0}); p.Close() }},
		{"will/on-violation", "it closes over a PUBLISH at QoS 3", func(p *Peer) { p.send(p.s.withFlags(publishTo(p.s.Topic("unheard")), qos3)) }},
		{"will/on-second-connect", "it closes over a second CONNECT", func(p *Peer) { p.send(p.connect) }},
		{"will/on-takeover", "another connection takes the client identifier", func(p *Peer) { p.reconnect(WithWill(nil)) }},
	} {
		spec(c.slug, "publishes the will when "+c.when, cites(publishesWill), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
			client := s.Client("client", WithWill(s.will("will")))
			c.end(client)
			s.Wait(s.Quiet(), client.Ended)
			client.Close() // if the broker has not, other specs report that
			sub.ExpectMessage("will")
		})
	}

	for _, c := range []struct{ slug, what, payload string }{{"will/accepted", "a will", "will"}, {"will/empty", "a will that has no payload", ""}} {
		spec(c.slug, "accepts and publishes "+c.what, cites("MQTT-3.1.3-1").Also(publishesWill), func(s *Session) {
			sub := s.selfSubscriber(s.Topic())
			sub.Publish(s.Topic(), mqtt.QoS0, "allowed")
			sub.getMessage("allowed")
			client := s.dial("client", WithWill(s.will(c.payload)))
			client.expectWillAccepted()
			client.Close()
			s.Judging(publishesWill)
			sub.ExpectMessage(c.payload)
		})
	}

	spec("will/fields", "publishes a will's own bytes on its own topic", cites("MQTT-3.1.3-1"), func(s *Session) {
		const binary = "\x00\x02\xff\xfe/#"
		sub := s.willSubscriber()
		s.Client("client", WithWill(s.will(binary))).Close()
		m := sub.Expect("a will that is not text, like one that is", is(mqtt.PUBLISH))
		s.Expect(m).To(havePayload(binary), "the Will Message as it was given, without its length")
	})

	for _, qos := range assured {
		spec("will/qos"+itoa(qos), "publishes a will at its Will QoS of "+itoa(qos), cites("mqtt311:MQTT-3.1.2-9 mqtt5:MQTT-3.8.4-8").Also(publishesWill), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), qos)
			will := s.will("will")
			will.QoS = qos
			s.Client("client", WithWill(will)).Close()
			s.Judging(publishesWill)
			m := sub.ExpectMessage("will")
			s.Judging("mqtt311:MQTT-3.1.2-9 mqtt5:MQTT-3.8.4-8")
			s.Expect(m).To(haveQoS(qos))
		})
	}

	spec("will/not-after-disconnect", "discards the will at DISCONNECT", cites("MQTT-3.1.2-10 MQTT-3.14.4-3"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		s.Client("client", WithWill(s.will("will"))).Disconnect()
		sub.getControlWill()
		sub.expectNoMessage("no will after DISCONNECT", "will")
	})

	spec("will/not-inherited", "does not publish an earlier connection's will again", cites("MQTT-3.1.2-10 mqtt311:MQTT-3.1.2-12").Also(publishesWill), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		client := s.persistentClient("client", WithWill(s.will("will")))
		client.Vanish()
		s.Judging(publishesWill)
		sub.ExpectMessage("will")

		s.Step("the session's next connection has no will")
		s.Judging("MQTT-3.1.2-10 mqtt311:MQTT-3.1.2-12")
		client.resume(WithWill(nil)).Vanish()
		sub.getControlWill()
		sub.expectNoMessage("no will from a connection that had none", "will")
	})

	spec("will/retained", "retains a will with Will Retain 1", cites("mqtt311:MQTT-3.1.2-17 mqtt5:MQTT-3.1.2-15"), func(s *Session) {
		s.usesRetain()
		s.leaveWill(true)
		late := s.Subscriber("late", s.Topic(), mqtt.QoS0)
		s.Expect(late.ExpectMessage("will")).To(haveRetain(1), "the will as a retained message")
	})

	spec("will/not-retained", "does not retain a will with Will Retain 0", cites("mqtt311:MQTT-3.1.2-16 mqtt5:MQTT-3.1.2-14"), func(s *Session) {
		s.leaveWill(false)
		late := s.lateSubscriber(s.Topic())
		late.expectNoMessage("no retained will", "will")
	})
})

// will returns a will on the spec's topic.
func (s *Session) will(payload string, props ...mqtt.Property) *mqtt.Will {
	return &mqtt.Will{Topic: s.Topic(), Payload: []byte(payload), Props: props}
}

// willSubscriber is a subscriber to the spec's topic that has been seen to get a will.
func (s *Session) willSubscriber() *Peer {
	sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
	s.Client("control", WithWill(s.will("control"))).Close()
	sub.Get("the will of a client that has closed", is(mqtt.PUBLISH))
	return sub
}

// getControlWill shows that a will which comes due now reaches this subscriber, so that an earlier one would have.
func (p *Peer) getControlWill() {
	p.s.Client("control", WithWill(p.s.will("control"))).Close()
	p.getMessage("control")
}

// leaveWill has a will published, at QoS 1 since a retained message at QoS 0 may be dropped.
func (s *Session) leaveWill(retain bool) {
	s.usesQoS(mqtt.QoS1)
	sub := s.willSubscriber()
	will := s.will("will")
	will.QoS, will.Retain = mqtt.QoS1, retain
	s.mayRetain(s.Topic())
	s.Client("client", WithWill(will)).Close()
	sub.ExpectMessage("will")
	s.settle()
}

// expectWillAccepted logs in with a will on a topic that we may publish to. A broker may have rules against it, if its CONNACK says so.
func (p *Peer) expectWillAccepted() {
	ack := p.tryLogin()
	if ack != nil && !p.accepted() && ack.Code != mqtt.MalformedPacket && ack.Code != mqtt.ProtocolError {
		p.assumeAccepted(ack)
	}
	p.expectAccepted("a CONNACK that accepts a CONNECT with a will, like one without")
}
