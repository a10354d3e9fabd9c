package mqtt

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var _ = describe("4.9 Flow control", func() {
	// The monitor counts the messages in flight.
	withinQuota := cites("MQTT-3.3.4-9 MQTT-4.9.0-1 MQTT-4.9.0-2").Also(routes).In("5").Takes(3 * time.Second)

	for _, qos := range assured {
		spec("flow/receive-maximum/qos"+itoa(qos), "never has more messages in flight than the client's Receive Maximum", withinQuota, func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), qos, withholding, stating(mqtt.ReceiveMaximum, 2))
			sent := s.Client("pub").publishNumbered(qos, 6)
			s.CheckThat(routes, sub.receiveSlowly(sent)).To(havePayloads(sent...).InAnyOrder().AtLeastOnce())
		})

		spec("flow/lowered-on-resume/qos"+itoa(qos), "keeps its resends within the Receive Maximum of the new connection", withinQuota, func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), qos, persistent, withholding, stating(mqtt.ReceiveMaximum, 4))
			sent := s.Client("pub").publishNumbered(qos, 4)
			sub.getMessageAt(qos, "1")
			s.settle()
			sub.Vanish()
			sub = sub.resume(stating(mqtt.ReceiveMaximum, 1))
			s.CheckThat(routes, sub.receiveSlowly(sent)).To(havePayloads(sent...).InAnyOrder().AtLeastOnce())
		})

		spec("flow/refused/qos"+itoa(qos), "takes a refused message as acknowledged, and never resends it", cites("MQTT-4.4.0-2").In("5"), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), qos, persistent, withholding, stating(mqtt.ReceiveMaximum, 1))
			s.Client("pub").publishNumbered(qos, 2)
			sub.refuse(sub.getMessageAt(qos, "1"), mqtt.UnspecifiedError)
			sub.expectServing("the refusal to be taken")
			sub.ExpectMessage("2")
			sub.Vanish()
			sub = sub.resume()
			s.Expect(sub.Get("a resend", is(mqtt.PUBLISH))).To(havePayload("2"), "only the message that was not acknowledged")
		})
	}

	spec("flow/quota-0", "answers everything else while its send quota is 0", cites("MQTT-3.3.4-10 MQTT-4.9.0-3").In("5"), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, withholding, stating(mqtt.ReceiveMaximum, 1))
		s.Client("pub").publishNumbered(mqtt.QoS1, 2)
		sub.getMessageAt(mqtt.QoS1, "1")
		s.Step("the first message stays unacknowledged")
		sub.expectServing("a PINGRESP, although a message is unacknowledged")
		sub.expectSubscribed(mqtt.Subscription{Filter: s.Topic("more")})
		sub.expectUnsubscribed(s.Topic("more"))
		sub.ExpectPublish(s.Topic("other"), mqtt.QoS1, "own")
	})

	spec("flow/broker-receive-maximum", "takes no more messages than its own Receive Maximum",
		cites(closesOnViolation).Enforces("MQTT-3.3.4-7").In("5").Against("small-limits"), func(s *Session) {
			const most = 1024
			pub := s.Client("pub")
			limit := int(pub.Limits().ReceiveMaximum)
			if limit > most {
				s.NA("the broker's Receive Maximum of %d is more than the %d that we send", limit, most)
			}
			pub.Publish(s.Topic(), mqtt.QoS2, "sound")
			var flood []mqtt.Packet
			for range limit + 1 { // none is released, so none is complete
				flood = append(flood, pub.message(s.Topic(), mqtt.QoS2, "held"))
			}
			pub.send(flood...)
			s.Await(func() bool { return pub.Ended() || len(pub.Waiting) > limit })
			if pub.Has(declines) {
				s.Note("refused the excess in PUBREC, and kept the connection")
				return
			}
			pub.expectRefusalFor(mqtt.ReceiveMaximumExceeded, "one message more than its Receive Maximum")
		})

	for _, qos := range assured {
		clientSpec("client/flow/receive-maximum-qos"+itoa(qos), "has no more messages unacknowledged than the Receive Maximum",
			cites("MQTT-3.3.4-7 MQTT-4.9.0-1 MQTT-4.9.0-2").In("5").Does(publishAction[qos]), func(s *Session) {
				d := s.accept(withholding, stating(mqtt.ReceiveMaximum, 1)).admitLate()
				d.acknowledge(d.burstOrSkip(qos, 2)[0])
				if qos == mqtt.QoS2 {
					s.Sleep(s.Quiet() / 2) // a PUBREC frees nothing
					d.acknowledge(d.Get("a PUBREL", is(mqtt.PUBREL)))
				}
				d.GetOrSkip("had a second message to publish", isAtQoS(qos))
			})
	}

	clientSpec("client/flow/answers-at-zero-quota", "goes on acknowledging while it may not publish", cites("MQTT-3.3.4-8 MQTT-4.9.0-3").In("5").Does(actQoS1), func(s *Session) {
		d := s.accept(withholding, stating(mqtt.ReceiveMaximum, 1)).admitLate()
		held := d.publishOrSkip(mqtt.QoS1)
		if _, answered := d.request(d.command(mqtt.QoS1), mqtt.PUBACK); answered {
			return
		}
		s.Step("the quota is restored, to see whether that was what it waited for")
		d.acknowledge(held)
		if _, late := d.Within(s.Quiet(), is(mqtt.PUBACK)); !late {
			s.Idle("acknowledged a message while it was publishing")
		}
		s.Fail("a PUBACK whatever the send quota", "it came only once the quota was restored")
	})
})

// receiveSlowly is [Peer.receive] with a pause before each acknowledgement, so that a broker which would overrun its quota does.
func (p *Peer) receiveSlowly(wanted []string) (got []string) {
	for !containsAll(got, wanted) {
		packet, came := p.Await(is(mqtt.PUBLISH, mqtt.PUBREL))
		if !came {
			break
		}
		if m, ok := packet.(*mqtt.Publish); ok {
			got = append(got, string(m.Payload))
		}
		p.s.settle()
		p.acknowledge(packet)
	}
	return got
}
