package jt808

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("5.3 Losing the connection", func() {
	spec("loss/new-connection", "serves a terminal that connects again while its old connection looks open", cites("JT808-5.3-1"), func(s *session) {
		old := s.login()
		old.ping()
		old.Partition()
		p := s.dial("new connection")
		p.expectAuthenticated()
		answer := p.expectAnswer(p.compose(&jt808.Heartbeat{}))
		s.Expect(answer).To(beSuccess(), "a heartbeat on the new connection")
	})

	clientSpec("terminal/reconnect/after-close", "connects again when the platform closes, and authenticates at once",
		cites("JT808-5.3-3", "JT808-7.2.2-1").Over(overTCP, overTLS), func(s *session) {
			s.device().Close()
			p := s.tryAccept("terminal", s.returnWait(), nil)
			if p == nil && s.Exited() {
				s.Idle("connected again")
			}
			s.Judging("JT808-5.3-3")
			s.Require(p != nil, "a new connection", "none in %v (set timing.device_wait if it waits longer)", s.returnWait())
			s.Judging("JT808-7.2.2-1")
			s.Expect(p.firstMessage()).To(beA(jt808.IDAuthenticate), "the login of a terminal that is registered")
		})

	clientSpec("terminal/loss/no-answers", "gives a connection up when nothing is answered", cites("JT808-5.3-4").CleanLink().Takes(20*time.Second), func(s *session) {
		p := s.device()
		r := p.tuneRetries(2, 1, parameters{jt808.HeartbeatInterval: 5})
		p.drain()
		p.holds = anything
		p.requestOrSkip(isRequest)
		overdue := s.Now() + r.lastTimeout(r.count) + s.Patience()/2
		if p.givesUp(r.lastTimeout(r.count) + s.Patience()) {
			return
		}
		// The text asks for no close, so only a message shows that it takes the connection as sound.
		s.Require(slices.Max(p.arrivals(anything)) <= overdue, "a close, a new login or silence", "it went on as before")
		if !p.givesUp(s.returnWait()) {
			s.Idle("logged in again after it had fallen silent")
		}
	})
})
