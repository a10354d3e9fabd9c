package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var _ = describe("3.12 PINGREQ", func() {
	spec("ping/answered", "answers each PINGREQ", cites("MQTT-3.12.4-1"), func(s *Session) {
		c := s.Client("client")
		for range 3 {
			c.send(&mqtt.Pingreq{})
			c.Expect("a PINGRESP", is(mqtt.PINGRESP))
		}
	})
})
