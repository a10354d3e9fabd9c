package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

const (
	resumesSession  = "mqtt311:MQTT-3.1.2-4 mqtt5:MQTT-3.1.2-5 mqtt5:MQTT-3.1.2-23"
	queuesOffline   = "mqtt311:MQTT-3.1.2-5 mqtt5:MQTT-4.5.0-1"
	discardsSession = "mqtt311:MQTT-3.1.2-6 mqtt311:MQTT-3.1.4-3 mqtt5:MQTT-3.1.2-4 mqtt5:MQTT-3.1.4-4"
)

var _ = describe("3.1.2.4 Clean Start", func() {
	for _, c := range []struct {
		slug  string
		leave func(*Peer)
	}{
		{"session/resumed-after-cut", (*Peer).Vanish},
		{"session/resumed-after-disconnect", (*Peer).Disconnect},
	} {
		spec(c.slug, "keeps a session's subscriptions for its next connection", cites(resumesSession), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, persistent)
			pub := s.Client("pub")
			pub.Publish(s.Topic(), mqtt.QoS1, "before")
			sub.getMessage("before")
			c.leave(sub)
			sub = sub.expectResume()
			pub.ExpectPublish(s.Topic(), mqtt.QoS1, "after")
			sub.ExpectMessage("after")
		})
	}

	// Any one message may be lost at QoS 0, but not all of those that another subscriber gets.
	spec("session/resumed-at-qos0", "keeps a session's QoS 0 subscriptions too", cites(resumesSession), func(s *Session) {
		sub := s.absentSubscriber(mqtt.QoS0)
		pub := s.selfSubscriber(s.Topic())
		sub = sub.expectResume()
		for try := 0; try < 8 && !sub.Has(carries("after")); try++ {
			pub.Publish(s.Topic(), mqtt.QoS0, "after")
			pub.getMessage("after")
			s.Wait(s.Quiet()/2, func() bool { return sub.Has(carries("after")) })
		}
		sub.ExpectMessage("after")
	})

	for _, qos := range assured {
		spec("session/offline-qos"+itoa(qos), "queues QoS "+itoa(qos)+" messages for a client that is away", cites(queuesOffline), func(s *Session) {
			sub := s.absentSubscriber(qos)
			sent := s.Client("pub").publishNumbered(qos, 3)
			sub = sub.expectResume()
			s.Expect(sub.receive(sent...)).To(havePayloads(sent...).InAnyOrder().AtLeastOnce(), "the messages that were published meanwhile")
		})
	}

	spec("session/clean-discards", "forgets subscriptions and queued messages at a clean start", cites(discardsSession).Also(routes), func(s *Session) {
		sub := s.absentSubscriber(mqtt.QoS1)
		pub := s.selfSubscriber(s.Topic())
		pub.echo(s.Topic(), "queued")
		sub = sub.expectReconnect(clean)
		pub.expectEcho(s.Topic(), "later")
		sub.expectNoMessage("nothing from the discarded session", "queued", "later")
	})

	spec("session/clean-ends", "ends a clean session with its connection", cites("mqtt311:MQTT-3.1.2-6 mqtt5:MQTT-4.1.0-2").Also(routes), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1)
		pub := s.selfSubscriber(s.Topic())
		pub.echo(s.Topic(), "earlier")
		sub.disconnectAndSettle()
		sub = sub.expectReconnect(persistent)
		pub.expectEcho(s.Topic(), "later")
		sub.expectNoMessage("nothing from the session that has ended", "later")
	})

	spec("session/clean-forgets-qos2", "forgets an unfinished QoS 2 message at a clean start", cites(discardsSession), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS2)
		pub := s.persistentClient("pub")
		old := pub.publishUnreleased(s.Topic(), "unfinished")
		pub.Vanish()
		s.Step("after a clean start, a new message has the old one's identifier")
		pub = pub.expectReconnect(clean)
		pub.keepUsingID(old.ID)
		pub.ExpectPublish(s.Topic(), mqtt.QoS2, "new")
		sub.ExpectMessage("new")
	})

	spec("session/by-client-id", "keeps apart two sessions whose identifiers differ in the case of the last letter", cites("MQTT-3.1.3-2").Also(routes), func(s *Session) {
		lower := s.Subscriber("sessionofa", s.Topic(), mqtt.QoS1, persistent)
		lower.Disconnect()
		s.selfSubscriber(s.Topic()).echo(s.Topic(), "private")
		upper := s.Client("sessionofA", persistent)
		s.Expect(upper.connack).To(haveSessionPresent(0), "a new session for another identifier")
		upper.expectNoMessage("nothing from the other client's session", "private")
		lower.expectResume().expectRouted("private")
	})

	clientSpec("client/session/clean-discards", "resends nothing after a clean start",
		cites("mqtt311:MQTT-3.1.2-6 mqtt5:MQTT-3.1.2-4").Does(actQoS1).Against("starts-clean"), func(s *Session) {
			old := s.device(withholding)
			old.publishOrSkip(mqtt.QoS1)
			old.Cut()
			d := old.acceptAgain()
			if !d.connect.CleanStart {
				s.NA("the device resumes its session")
			}
			d.admit()
			d.expectNoResend("nothing from the discarded session")
		})
})

// disconnectAndSettle lets a session end or stay, as its CONNECT asked. The spec is na if the broker has said that it keeps every session.
func (p *Peer) disconnectAndSettle() {
	if life := p.connack.Props.Num(mqtt.SessionExpiry, 0); life > 0 && !p.persistent {
		p.s.NA("the broker keeps every session for %d s", life)
	}
	p.Disconnect()
	p.s.settle()
}
