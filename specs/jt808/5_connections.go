package jt808

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = Describe("5.2 Keeping the connection", func() {
	Spec("heartbeat/answered", "answers a heartbeat with a general response", cites("5.2-2 8.2-1 8.2-2 8.2-3"), func(s *Session) {
		p := s.login()
		s.judging("5.2-2")
		p.understood(p.message(&jt808.Heartbeat{}))
		s.witness("8.2-3")
	})

	ClientSpec("terminal/heartbeat/interval", "sends heartbeats at the interval of its parameter", cites("5.2-1 8.3-1").CleanLink().Takes(15*time.Second),
		func(s *Session) {
			p := s.terminal()
			s.judging("5.2-1")
			before, now := p.tune(values{jt808.HeartbeatInterval: 5}, jt808.HeartbeatInterval)
			period, signOfLife := now.seconds(jt808.HeartbeatInterval), is(jt808.IDHeartbeat)
			if s.edition == jt808.Edition2013 {
				signOfLife = func(letter) bool { return true }
			}
			s.periodic(p, "heartbeat", before.seconds(jt808.HeartbeatInterval), period, signOfLife)
			beats := p.arrivals(is(jt808.IDHeartbeat))
			if len(beats) == 0 {
				s.Idle("fell silent for long enough to send a heartbeat")
			}
			if n := len(beats); n >= 3 {
				s.Require(beats[n-1]-beats[n-2] >= period-s.timerError(period), "a heartbeat each "+period.String(), "one after %v", beats[n-1]-beats[n-2])
			}
		})
})

// periodic requires three messages, at most a period apart. The first may still follow the old period.
func (s *Session) periodic(p *peer, what string, old, period time.Duration, match func(letter) bool) {
	if period == 0 {
		s.Skip("give the terminal an interval other than 0 for a %s", what)
	}
	s.affordable(3 * period)
	p.Waiting = nil
	first := min(old, 5*time.Minute) + period
	for i, wait := range []time.Duration{first, period, period} {
		if len(p.count(i+1, wait+s.timerError(wait), match)) > i || len(p.count(i+1, s.Slack(), match)) > i {
			continue
		}
		if p.Ended() || p.garbled != nil || i == 0 && old > 5*time.Minute {
			s.Inconclusive("waiting for a %s: %s", what, p.Silence())
		}
		s.Fail("a "+what+" each "+period.String(), "none in %v", wait+s.timerError(wait))
	}
}

var _ = Describe("5.3 Losing the connection", func() {
	Spec("loss/new-connection", "serves a terminal that connects again while its old connection looks open", cites("5.3-1"), func(s *Session) {
		old := s.login()
		old.prepare(old.probe())
		old.Partition()
		p := s.dial("new connection")
		l := p.ask(s.authentication(s.code))
		s.Require(succeeded(l), "a successful authentication", "%s", l)
		p.online = true
		l = p.ask(p.probe())
		s.Require(succeeded(l), "a heartbeat that succeeds on the new connection", "%s", l)
	})

	ClientSpec("terminal/reconnect/after-close", "connects again when the platform closes, and authenticates at once",
		cites("5.3-3 7.2.2-1").Over(overTCP, overTLS), func(s *Session) {
			s.terminal().Close()
			first, ok := s.accept(s.platform(), s.returnWait())
			if !ok && s.Exited() {
				s.Idle("connected again")
			}
			s.judging("5.3-3")
			s.Require(ok, "a new connection", "none in %v (set timing.device_wait if it waits longer)", s.returnWait())
			s.judging("7.2.2-1")
			s.Require(first.ID == jt808.IDAuthenticate, "an authentication, as it is registered", "%s", first)
		})

	ClientSpec("terminal/loss/no-answers", "gives a connection up when nothing is answered", cites("5.3-4").CleanLink().Takes(20*time.Second), func(s *Session) {
		p := s.terminal()
		timeout, retries := p.tuneRetries(values{jt808.HeartbeatInterval: 5}, 2, 1)
		p.Waiting, p.hold = nil, func(letter) bool { return true }
		s.awaitRequest(p, func(l letter) bool { return !l.ID.IsAnswer() })
		due := s.Now() + lastTimeout(timeout, retries) + s.Patience()/2
		if s.gaveUp(p, lastTimeout(timeout, retries)+s.Patience()) {
			return
		}
		// The text asks for no close, so only a message shows that it takes the connection as sound.
		s.Require(!slices.ContainsFunc(p.arrivals(func(letter) bool { return true }), func(at time.Duration) bool { return at > due }),
			"a close, a new login or silence", "it went on as before")
		if !s.gaveUp(p, s.returnWait()) {
			s.Idle("logged in again after it had fallen silent")
		}
	})
})

// gaveUp waits for a terminal to close its connection, to log in again on it, or to make another.
func (s *Session) gaveUp(p *peer, d time.Duration) bool {
	const step = time.Second
	for end := s.Now() + d; s.Now() < end; {
		if p.Ended() || s.Exited() || len(p.arrivals(isLogin)) > 0 || s.platform().Accept("new connection", step) {
			return true
		}
		s.latest = p
	}
	return false
}
