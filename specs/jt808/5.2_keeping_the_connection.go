package jt808

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("5.2 Keeping the connection", func() {
	spec("heartbeat/answered", "answers a heartbeat with a general response", cites("JT808-5.2-2", "JT808-8.2-1", "JT808-8.2-2", "JT808-8.2-3"), func(s *session) {
		p := s.login()
		s.Judging("JT808-5.2-2")
		p.expectUnderstood(p.compose(&jt808.Heartbeat{}))
		s.assumeWatched("JT808-8.2-3")
	})

	clientSpec("terminal/heartbeat/interval", "sends heartbeats at the interval of its parameter", cites("JT808-5.2-1", "JT808-8.3-1").CleanLink().Takes(15*time.Second), func(s *session) {
		p := s.device()
		s.Judging("JT808-5.2-1")
		before, now := p.tune(parameters{jt808.HeartbeatInterval: 5}, jt808.HeartbeatInterval)
		period, signOfLife := now.seconds(jt808.HeartbeatInterval), is(jt808.IDHeartbeat)
		if s.edition == jt808.Edition2013 {
			signOfLife = anything
		}
		p.expectPeriodic("heartbeat", before.seconds(jt808.HeartbeatInterval), period, signOfLife)
		beats := p.arrivals(is(jt808.IDHeartbeat))
		if len(beats) == 0 {
			s.Idle("fell silent for long enough to send a heartbeat")
		}
		if n := len(beats); n >= 3 {
			gap := (beats[n-1] - beats[n-2]).Round(time.Millisecond)
			s.Expect(gap).To(BeNumerically(">=", (period-s.timerError(period)).Round(time.Millisecond)), "a heartbeat each %v", period)
		}
	})
})
