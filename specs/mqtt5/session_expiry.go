package mqtt5

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

// resuming sets Clean Start 0, and leaves the Session Expiry Interval as it is.
func resuming(p *peer) { p.Connect.CleanStart = false }

// grantedExpiry returns the Session Expiry Interval in force. A broker may choose its own; outside these bounds the spec is na.
func grantedExpiry(s *session, c *peer, least, most uint32) time.Duration {
	n := c.Connack.Props.Num(mqtt.SessionExpiry, c.Connect.Props.Num(mqtt.SessionExpiry, 0))
	if n < least || n > most {
		s.NA("the broker sets the Session Expiry Interval to %d s", n)
	}
	return seconds(n)
}

// furnished gives a session a subscription. Some brokers keep no empty session, and one spec is enough to report that.
func furnished(s *session, c *peer) *peer {
	c.Request(mqtt.Subscription{Filter: s.Topic("kept"), QoS: mqtt.QoS1})
	return c
}

func expiring(n uint32) *mqtt.Disconnect {
	return &mqtt.Disconnect{Props: mqtt.Properties{mqtt.Num(mqtt.SessionExpiry, n)}}
}

// expectGone requires that a session has ended after its interval. Brokers sweep now and then, and
// a look starts the interval afresh, so one that still has the session gets a second and long wait.
func expectGone(s *session, c *peer, interval time.Duration, goodbye *mqtt.Disconnect) {
	for _, grace := range []time.Duration{2 * tick, s.Patience()} {
		furnished(s, c).Leave(goodbye)
		s.Sleep(interval + grace)
		if c = c.Reconnect(resuming); !c.Connack.SessionPresent {
			return
		}
	}
	s.Defer(func() { c.Reconnect(shared.Clean).Disconnect() })
	s.Fail("Session Present 0 once the session has expired", "Session Present 1, %v after an interval of %v", s.Patience(), interval)
}

var _ = book.Describe("3.1.2.11.2 Session Expiry Interval", func() {
	book.Spec("session-expiry/ends", "discards a session when its interval has passed", cites("4.1.0-2").Takes(3*time.Second), func(s *session) {
		c := s.Client("client", stating(mqtt.SessionExpiry, 1))
		expectGone(s, c, grantedExpiry(s, c, 0, 10), &mqtt.Disconnect{})
	})

	book.Spec("session-expiry/absent", "ends a session that has no interval with its connection, also after Clean Start 0",
		cites("4.1.0-2").Takes(2*time.Second), func(s *session) {
			c := s.Client("client", resuming)
			expectGone(s, c, grantedExpiry(s, c, 0, 10), &mqtt.Disconnect{})
		})

	book.Spec("session-expiry/lowered-by-disconnect", "takes a shorter interval from DISCONNECT", cites("4.1.0-2").Takes(2*time.Second), func(s *session) {
		expectGone(s, s.Client("client", shared.Persistent), 0, expiring(0))
	})

	book.Spec("session-expiry/raised-by-disconnect", "takes a longer interval from DISCONNECT", cites("3.1.2-23").Takes(4*time.Second), func(s *session) {
		c := s.Client("client", shared.Persistent) // it does grant long intervals
		c.Disconnect()
		c = c.Reconnect(stating(mqtt.SessionExpiry, 1))
		furnished(s, c).Leave(expiring(60))
		s.Sleep(time.Second + 3*tick)
		s.Require(c.Reconnect().Connack.SessionPresent, "Session Present 1 within the 60 s that DISCONNECT asked for", "Session Present 0")
	})

	book.Spec("session-expiry/raised-from-0", "does not take a DISCONNECT that raises the interval from 0 as a normal one", cites("3.1.2-8"), func(s *session) {
		sub := heir(s)
		c := s.Client("testator", will(s, 0))
		grantedExpiry(s, c, 0, 0)
		c.Leave(expiring(1))
		expectWillFirst(s, sub)
	})

	book.Spec("session-expiry/not-early", "keeps a session while its interval runs", cites("3.1.2-23").Takes(2*time.Second), func(s *session) {
		c := s.Client("client", stating(mqtt.SessionExpiry, 60))
		grantedExpiry(s, c, 30, mqtt.NeverExpires)
		furnished(s, c).Vanish()
		s.Sleep(2 * time.Second)
		s.Require(c.Reconnect(resuming).Connack.SessionPresent, "Session Present 1 after 2 s", "Session Present 0")
	})
})
