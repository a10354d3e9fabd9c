package mqtt

import (
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
)

const (
	keepsWhileConnected = "mqtt311:MQTT-4.1.0-2 mqtt5:MQTT-4.1.0-1"
	keepsWhileAway      = "mqtt311:MQTT-4.1.0-1 mqtt5:MQTT-3.1.2-23"
)

var _ = describe("4.1 Session State", func() {
	const spell = 3 * time.Second

	spec("state/idle", "keeps an idle client's session while it is connected", cites(keepsWhileConnected).Takes(spell), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0, stating(mqtt.SessionExpiry, 1))
		pub := s.Client("pub")
		pub.Publish(s.Topic(), mqtt.QoS0, "early")
		sub.getMessage("early")
		s.Sleep(spell)
		pub.Publish(s.Topic(), mqtt.QoS0, "late")
		sub.ExpectMessage("late")
	})

	spec("state/away", "keeps a session's messages while the client stays away", cites(keepsWhileAway).Takes(spell), func(s *Session) {
		sub := s.absentSubscriber(mqtt.QoS1)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "kept")
		s.Sleep(spell)
		sub.expectResume().ExpectMessage("kept")
	})

	spec("restart/session", "keeps a session's subscription and queue through a restart", cites(keepsWhileAway).Alone(), func(s *Session) {
		s.usesRestart()
		sub := s.absentSubscriber(mqtt.QoS1)
		s.selfSubscriber(s.Topic()).echo(s.Topic(), "queued")
		s.Restart()
		sub = sub.resumeAfterRestart()
		s.Client("pub2").ExpectPublish(s.Topic(), mqtt.QoS1, "later")
		s.Expect(sub.receive("queued", "later")).To(havePayloads("queued", "later").InAnyOrder().AtLeastOnce())
	})

	spec("restart/retained", "keeps a retained message through a restart", cites("MQTT-3.3.1-5").Alone(), func(s *Session) {
		s.usesRestart()
		control := s.persistentClient("control") // its session shows that the broker stores anything
		control.Disconnect()
		s.selfSubscriber(s.Topic()).store(s.Topic(), mqtt.QoS1, "kept")
		s.Restart()
		control.resumeAfterRestart()
		s.Subscriber("sub", s.Topic(), mqtt.QoS0).ExpectMessage("kept")
	})

	spec("restart/outbound", "resends an unacknowledged message after a restart", cites(resends).Alone(), func(s *Session) {
		s.usesRestart()
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, persistent, withholding)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "in flight")
		first := sub.getMessageAt(mqtt.QoS1, "in flight")
		s.Restart()
		sub = sub.resumeAfterRestart()
		s.Expect(sub.ExpectMessage("in flight")).To(haveIdentifier(first.ID), "the message under its first identifier")
	})

	spec("restart/inbound-qos2", "delivers once a QoS 2 message that is resent after a restart", cites(deliversQoS2Once).Alone(), func(s *Session) {
		s.usesRestart()
		sub := s.absentSubscriber(mqtt.QoS2)
		pub := s.persistentClient("pub", withFault(netem.CutBefore(netem.From(codec.Server, "PUBREC"))))
		pub.beginPublish(s.Topic(), mqtt.QoS2, "once")
		pub.awaitEnd()
		s.Restart()
		pub = pub.resumeAfterRestart()
		pub.expectAcknowledged()
		sub = sub.resumeAfterRestart()
		s.Expect(sub.receiveAllCopies(pub, mqtt.QoS2, "once")).To(havePayloads("once"))
	})
})

func (s *Session) usesRestart() {
	s.Uses(featureDurable)
	s.CanRestart()
}

// resumeAfterRestart reconnects. The standard lets a restart end sessions, unless the profile claims that it does not.
func (p *Peer) resumeAfterRestart() *Peer {
	next := p.reconnect()
	if !next.connack.SessionPresent {
		p.s.Require(!p.s.Values.On(featureDurable), "the session to survive, as the profile claims", "Session Present 0")
		p.s.Lacks(featureDurable, "it had no session after the restart")
	}
	return next
}
