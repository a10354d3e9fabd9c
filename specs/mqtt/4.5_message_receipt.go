package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// routes is the broker's duty to give a message that it has accepted to every session with a matching subscription.
const routes = "MQTT-4.5.0-1"

var _ = describe("4.5 Message receipt", func() {
	clientSpec("client/receipt/unsolicited", "acknowledges a message that matches none of its filters", cites("MQTT-4.5.0-2").Does(actSubscribe), func(s *Session) {
		d := s.subscribedDevice()
		d.ExpectPublish(unsolicited, mqtt.QoS1, s.Values.Text(devicePayload))
	})
})
