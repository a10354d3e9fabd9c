package mqtt

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

const noIdentifierAtQoS0 = "mqtt311:MQTT-2.3.1-5 mqtt5:MQTT-2.2.1-2"

var _ = describe("4.3.1 QoS 0: at most once delivery", func() {
	spec("qos0/delivered", "passes a QoS 0 message on once, with no identifier and no DUP", cites(noIdentifierAtQoS0, "MQTT-4.3.1-1"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		pub := s.Client("pub")
		pub.Publish(s.Topic(), mqtt.QoS0, "plain")
		m := sub.Get("the message", is(mqtt.PUBLISH))
		s.Judging(noIdentifierAtQoS0)
		s.Expect(m).To(havePayload("plain"), "nothing between the header and the payload")
		s.Judging("MQTT-4.3.1-1")
		s.Expect(m).To(haveQoS(mqtt.QoS0))
		s.Expect(payloads(sub.Drain(pub, s.Topic(), mqtt.QoS0))).To(BeEmpty(), "no second copy")
	})

	spec("qos0/unanswered", "does not acknowledge a QoS 0 message", cites("MQTT-3.3.4-1"), func(s *Session) {
		c := s.selfSubscriber(s.Topic())
		c.send(c.message(s.Topic(), mqtt.QoS0, "plain"))
		c.getMessage("plain")
		c.ExpectNone("no answer", isAnswerToSender)
	})

	// The monitor reads the flags.
	clientSpec("client/qos0/publishes", "publishes at QoS 0 with DUP 0", cites("MQTT-3.3.1-2 MQTT-4.3.1-1").Does(actQoS0), func(s *Session) {
		s.device().publishOrSkip(mqtt.QoS0)
	})
})
