package mqtt

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// These add the specs that QoS 1 and QoS 2 have in common, where the broker sends the message or the target is a device.

func completesDelivery(qos mqtt.QoS, c cut, traits specs.Traits) {
	spec("qos"+itoa(qos)+"/outbound-"+c.slug, "completes a delivery when "+c.String(), traits, func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), qos, persistent, withFault(c.fault(codec.Server, qos)))
		pub := s.Client("pub")
		pub.Publish(s.Topic(), qos, "once")
		m := sub.getCutDelivery(qos)

		s.Judging(c.rule)
		sub = sub.expectResume()
		sub.expectResend(m, c)

		s.Step("the next message shows that the broker has resent all that it will")
		s.Judging(routes)
		pub.ExpectPublish(s.Topic(), qos, "next")
		sub.ExpectMessage("next")
		sub.expectSameHandshake(m, c)
	})
}

func outlastsStall(qos mqtt.QoS, step mqtt.Type) {
	slug := "qos" + itoa(qos) + "/outbound-stalled-" + strings.ToLower(step.String())
	spec(slug, "loses no message when the "+step.String()+" is held up", cites(routes).Takes(stall), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), qos, withFault(netem.Hold(stepOf(codec.Server, qos, step), stall)))
		pub := s.Client("pub")
		pub.Publish(s.Topic(), qos, "first")
		sub.getMessageAt(qos, "first")
		s.Sleep(stall * 3 / 4)
		pub.ExpectPublish(s.Topic(), qos, "meanwhile")
		sub.ExpectMessage("meanwhile")
	})
}

func deviceResends(qos mqtt.QoS, c cut, traits specs.Traits) {
	clientSpec("client/qos"+itoa(qos)+"/"+c.slug, "resends what is unacknowledged, and no more, when "+c.String(), traits.Does(publishAction[qos]), func(s *Session) {
		d := s.persistentDevice(withFault(c.fault(codec.Client, qos)))
		m := d.cutPublishOrSkip(qos)
		d = d.resumptionOrSkip().admit()
		d.expectResend(m, c)
		d.expectSameHandshake(m, c)
	})
}

// deviceReceives takes the cuts to try, and the rule under which the device owes each answer.
func deviceReceives(qos mqtt.QoS, cuts []cut, answers map[mqtt.Type]string, traits specs.Traits) {
	prefix := "client/qos" + itoa(qos) + "/inbound"
	clientSpec(prefix, "acknowledges a message at QoS "+itoa(qos), traits.Does(actSubscribe), func(s *Session) {
		d := s.device()
		d.subscriptionOrSkip(qos)
		d.beginCommand(qos)
		d.expectHandshake(answers)
	})

	for _, c := range cuts {
		clientSpec(prefix+"-"+c.slug, "completes the handshake of a message when "+c.String(), traits.Does(actSubscribe), func(s *Session) {
			d := s.persistentDevice()
			d.subscriptionOrSkip(qos)
			d.Aim(c.fault(codec.Server, qos))
			d.beginCommand(qos)
			d.expectHandshake(answers) // as far as the cut
			d = d.resumptionOrSkip().admit()
			d.expectHandshake(answers)
			s.noteCopies()
		})
	}
}
