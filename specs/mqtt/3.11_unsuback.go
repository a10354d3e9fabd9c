package mqtt

import (
	"slices"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var _ = describe("3.11 UNSUBACK", func() {
	spec("unsuback/codes", "answers each filter with its own code, in order", cites("MQTT-3.11.3-2").Also("MQTT-3.11.3-1").In("5"), func(s *Session) {
		c := s.Subscriber("client", s.Topic("held"), mqtt.QoS0)
		codes := c.expectUnsubscribed(s.Topic("held"), s.Topic("never"), s.Topic("neither"))
		s.Expect(len(codes)).To(Equal(3), "as many reason codes as filters")
		if slices.Contains(codes, mqtt.NoSubscriptionExisted) { // or else the codes show no order
			s.CheckThat("MQTT-3.11.3-1", codes[0]).NotTo(Equal(mqtt.NoSubscriptionExisted), "the code of the subscription that existed first")
		}
	})
})
