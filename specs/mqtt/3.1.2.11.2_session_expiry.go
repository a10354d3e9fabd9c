package mqtt

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

var _ = describe("3.1.2.11.2 Session Expiry Interval", func() {
	expires, outlasts := cites("MQTT-4.1.0-2").In("5"), cites("MQTT-3.1.2-23").In("5")

	spec("session-expiry/ends", "discards a session when its interval has passed", expires.Takes(3*time.Second), func(s *Session) {
		c := s.Client("client", stating(mqtt.SessionExpiry, 1))
		c.expectExpiry(&mqtt.Disconnect{}, c.sessionExpiry(0, 10))
	})

	spec("session-expiry/absent", "ends a session that has no interval with its connection, also after Clean Start 0", expires.Takes(2*time.Second), func(s *Session) {
		c := s.Client("client", resuming)
		c.expectExpiry(&mqtt.Disconnect{}, c.sessionExpiry(0, 10))
	})

	spec("session-expiry/lowered-by-disconnect", "takes a shorter interval from DISCONNECT", expires.Takes(2*time.Second), func(s *Session) {
		c := s.Client("client", persistent)
		c.expectExpiry(disconnectFor(0), 0)
	})

	spec("session-expiry/raised-by-disconnect", "takes a longer interval from DISCONNECT", outlasts.Takes(4*time.Second), func(s *Session) {
		c := s.Client("client", persistent) // so the broker does grant long intervals
		c.Disconnect()
		c = c.reconnect(stating(mqtt.SessionExpiry, 1)).keepSession()
		c.disconnectWith(disconnectFor(60))
		s.Sleep(time.Second + 3*tick)
		s.Expect(c.reconnect().connack).To(haveSessionPresent(1), "the session, within the 60 s that DISCONNECT asked for")
	})

	spec("session-expiry/raised-from-0", "does not take a DISCONNECT that raises the interval from 0 as a normal one", cites("MQTT-3.1.2-8").In("5"), func(s *Session) {
		sub := s.willSubscriber()
		c := s.Client("client", WithWill(s.will("will")))
		c.sessionExpiry(0, 0)
		c.disconnectWith(disconnectFor(1))
		sub.ExpectMessage("will")
	})

	spec("session-expiry/not-early", "keeps a session while its interval runs", outlasts.Takes(2*time.Second), func(s *Session) {
		c := s.Client("client", stating(mqtt.SessionExpiry, 60)).keepSession()
		c.sessionExpiry(30, mqtt.NeverExpires)
		c.Vanish()
		s.Sleep(2 * time.Second)
		c.expectResume()
	})
})

// disconnectFor returns a DISCONNECT that sets the Session Expiry Interval.
func disconnectFor(interval uint32) *mqtt.Disconnect {
	return &mqtt.Disconnect{Props: mqtt.Properties{mqtt.Num(mqtt.SessionExpiry, interval)}}
}

// expectExpiry leaves, and requires that the session has ended after its interval. Brokers sweep now and
// then, and a look starts the interval afresh, so one that still has the session gets a second and long wait.
func (p *Peer) expectExpiry(goodbye *mqtt.Disconnect, interval time.Duration) {
	s := p.s
	for _, grace := range []time.Duration{2 * tick, s.Patience()} {
		p.keepSession().disconnectWith(goodbye)
		s.Sleep(interval + grace)
		p = p.reconnect(resuming)
		if !p.connack.SessionPresent {
			return
		}
	}
	s.Defer(func() { p.reconnect(clean).Disconnect() })
	s.Fail("Session Present 0 once the session has expired", "Session Present 1, %v after an interval of %v", s.Patience(), interval)
}
