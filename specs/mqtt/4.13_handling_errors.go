package mqtt

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var _ = describe("4.13 Handling errors", func() {
	spec("errors/closes-after-disconnect", "closes the connection by itself once it has given a reason", cites("MQTT-4.13.2-1").In("5"), func(s *Session) {
		c := s.Client("client")
		goodbye, sent := c.request(s.withFlags(publishTo(s.Topic()), qos3), mqtt.DISCONNECT)
		if !sent || !goodbye.(*mqtt.Disconnect).Code.Failed() {
			s.NA("the broker gives no reason in a DISCONNECT")
		}
		c.ExpectClose("a close after a DISCONNECT with a failure")
	})

	// A reset may swallow the DISCONNECT, so only one that comes can be judged.
	spec("errors/reason-fits", "gives a reason that fits a malformed packet", cites("MQTT-errors-1").In("5"), func(s *Session) {
		c := s.servedClient("client")
		goodbye, sent := c.request(s.withFlags(publishTo(s.Topic()), qos3), mqtt.DISCONNECT)
		if !sent {
			s.NA("no DISCONNECT came")
		}
		s.Expect(goodbye.(*mqtt.Disconnect).Code).To(BeElementOf(mqtt.MalformedPacket, mqtt.ProtocolError, mqtt.QoSNotSupported), "the reason for a PUBLISH at QoS 3")
	})

	deviceClosesOn("client/errors/malformed", "a PUBLISH with both QoS bits set", cites("MQTT-errors-2").In("5"),
		func(s *Session, m *mqtt.Publish) mqtt.Packet { return s.withFlags(m, qos3) })

	spec("errors/no-disconnect-before-connack", "turns a CONNECT away with CONNACK or a bare close, never with DISCONNECT", cites("MQTT-3.14.0-1").In("5"), func(s *Session) {
		s.showLoginWorks()
		c := s.dial("client", withUser("", ""))
		c.connect.FlipFlags = mqtt.FlagWill // with no will after it
		c.tryLogin()
		s.Wait(s.Quiet(), c.Ended)
		s.Require(c.accepted() || !c.Has(is(mqtt.DISCONNECT)), "a CONNACK that refuses, or a close with no packet", "DISCONNECT")
		if !c.Ended() {
			s.NA("the broker did not turn the CONNECT away")
		}
	})
})
