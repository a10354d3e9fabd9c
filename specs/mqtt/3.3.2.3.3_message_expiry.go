package mqtt

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

func lifetime(seconds uint32) mqtt.Property { return mqtt.Num(mqtt.MessageExpiry, seconds) }

// The lifetimes of messages in seconds, and the wait after which a brief one has expired on any clock.
const (
	brief, long = 2, 600
	expired     = brief*time.Second + 2*tick
)

var _ = describe("3.3.2.3.3 Message Expiry Interval", func() {
	expires := cites("MQTT-3.3.2-5").Also(routes).In("5").Takes(expired)

	spec("message-expiry/queued", "drops a message that expires while its subscriber is away", expires, func(s *Session) {
		sub := s.absentSubscriber(mqtt.QoS1)
		s.settle()
		pub := s.Client("pub")
		pub.Publish(s.Topic(), mqtt.QoS1, "stale", lifetime(brief))
		pub.Publish(s.Topic(), mqtt.QoS1, "fresh", lifetime(long))
		s.Sleep(expired)
		sub = sub.resume()
		sub.expectRouted("fresh")
		sub.expectNoMessage("only the message that has not expired", "stale")
	})

	spec("message-expiry/retained", "drops a retained message when it expires", expires, func(s *Session) {
		pub := s.retainer("plain")
		pub.Retain(s.Topic("stale"), mqtt.QoS1, "stale", lifetime(brief))
		pub.Retain(s.Topic("fresh"), mqtt.QoS1, "fresh", lifetime(long))
		s.Sleep(expired)
		sub := s.Subscriber("sub", s.Topic("stale"), mqtt.QoS0)
		sub.subscribe(s.Topic("fresh"), mqtt.QoS0)
		sub.expectRouted("fresh")
		sub.expectNoMessage("no retained message that has expired", "stale")
	})

	const title, wait = "takes the time that a message has waited off its interval", 3 * time.Second
	countsDown := cites("MQTT-3.3.2-6").Also(routes).In("5").Takes(wait)

	spec("message-expiry/counts-down/live", title, countsDown, func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS0, "timed", lifetime(long))
		s.expectCountedDown(sub.expectRouted("timed"), 0)
	})

	spec("message-expiry/counts-down/queued", title, countsDown, func(s *Session) {
		sub := s.absentSubscriber(mqtt.QoS1)
		s.settle()
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "timed", lifetime(long))
		s.Sleep(wait)
		s.expectCountedDown(sub.resume().expectRouted("timed"), wait)
	})

	spec("message-expiry/counts-down/retained", title, countsDown, func(s *Session) {
		s.retainer("plain").Retain(s.Topic(), mqtt.QoS1, "timed", lifetime(long))
		s.Sleep(wait)
		late := s.Subscriber("late", s.Topic(), mqtt.QoS0)
		s.expectCountedDown(late.expectRouted("timed"), wait)
	})

	spec("message-expiry/qos2-resent", "resends a QoS 2 message that has expired since it was sent", cites("MQTT-4.3.3-7").In("5").Takes(expired).CleanLink(), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS2, persistent, withholding)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS2, "brief", lifetime(brief))
		sub.getMessageAt(mqtt.QoS2, "brief")
		sub.Vanish()
		s.Sleep(expired)
		sub.expectResume().ExpectMessage("brief")
	})

	spec("message-expiry/qos2-released", "finishes the handshake of a message that has expired", cites("MQTT-4.3.3-13").In("5").Takes(expired), func(s *Session) {
		pub := s.Client("pub")
		m := pub.publishUnreleased(s.Topic(), "brief", lifetime(brief))
		s.Sleep(expired)
		pub.send(&mqtt.Ack{Kind: mqtt.PUBREL, ID: m.ID})
		pub.expectAnswer(mqtt.PUBCOMP, m.ID)
	})
})

// expectCountedDown requires a long lifetime to be shorter by the message's wait, which is at least some time and at most the spec's own.
func (s *Session) expectCountedDown(m *mqtt.Publish, least time.Duration) {
	left := seconds(m.Props.Num(mqtt.MessageExpiry, 0))
	shortest, longest := seconds(long)-s.Now().Truncate(time.Second)-2*tick, seconds(long)-max(least-tick, 0)
	s.Expect(left).To(SatisfyAll(BeNumerically(">=", shortest), BeNumerically("<=", longest)), "a Message Expiry Interval of %v less the wait", seconds(long))
}
