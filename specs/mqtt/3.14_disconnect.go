package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

const (
	closesAfterDisconnect = "mqtt311:MQTT-3.14.4-1 mqtt5:MQTT-3.14.4-2"
	silentAfterDisconnect = "mqtt311:MQTT-3.14.4-2 mqtt5:MQTT-3.14.4-1"
)

var _ = describe("3.14 DISCONNECT", func() {
	spec("disconnect/flags", "closes on a DISCONNECT with a reserved flag set", cites("MQTT-3.14.1-1"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		c := s.Client("client", WithWill(s.will("will")))
		c.send(s.withFlags(&mqtt.Disconnect{}, 0b0001))
		c.expectRefusal("a close after a DISCONNECT with a reserved flag set")
		// A broker that takes it for a valid one closes too. Its reason tells them apart, or else the will.
		if reason, given := c.Take(is(mqtt.DISCONNECT)); given && reason.(*mqtt.Disconnect).Code.Failed() {
			return
		}
		sub.getControlWill()
		sub.Expect("the will, which only a valid DISCONNECT cancels", carries("will"))
	})

	spec("disconnect/server-closes", "closes the connection after a DISCONNECT if the client does not", cites("MQTT-disconnect-1"), func(s *Session) {
		c := s.Client("client")
		c.send(&mqtt.Disconnect{})
		c.ExpectClose("a close after the DISCONNECT")
	})

	// The monitor sees whatever follows the DISCONNECT.
	clientSpec("client/disconnect/closes", "sends nothing after its DISCONNECT, and closes", cites(closesAfterDisconnect, silentAfterDisconnect).Does(actLeave), func(s *Session) {
		d := s.device()
		d.GetOrSkip("sent DISCONNECT", is(mqtt.DISCONNECT))
		s.Judging(closesAfterDisconnect)
		d.ExpectClose("a close after DISCONNECT")
	})

	deviceClosesOn("client/disconnect/flags", "a DISCONNECT with a reserved flag set", cites("MQTT-3.14.1-1").In("5"),
		func(s *Session, _ *mqtt.Publish) mqtt.Packet { return s.withFlags(&mqtt.Disconnect{}, 0b0001) })
})
