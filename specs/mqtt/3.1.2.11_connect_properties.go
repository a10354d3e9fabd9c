package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// The monitor judges both of these.
var _ = describe("3.1.2.11 CONNECT properties", func() {
	spec("connect/no-response-information", "gives no Response Information when asked not to", cites("MQTT-3.1.2-28").In("5"), func(s *Session) {
		c := s.dial("client", stating(mqtt.RequestResponseInformation, 0))
		c.send(c.connect)
		c.expectAccepted("a CONNACK that accepts")
	})

	spec("connect/no-problem-information", "explains nothing in its acknowledgements when asked not to",
		cites("MQTT-3.1.2-29").In("5").Against("explains-everything"), func(s *Session) {
			c := s.Subscriber("client", s.Topic(), mqtt.QoS1, stating(mqtt.RequestProblemInformation, 0))
			s.Step("the client does what invites a remark")
			c.Publish(s.Topic("nobody"), mqtt.QoS1, "unheard")
			c.unsubscribe(s.Topic(), s.Topic("unknown"))
			c.send(&mqtt.Ack{Kind: mqtt.PUBREL, ID: 999})
			c.Within(s.Quiet(), is(mqtt.PUBCOMP))
		})
})
