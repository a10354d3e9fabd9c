package jt808

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// lastTimeout is the latest that a sender gives up, counted from its first transmission.
func lastTimeout(timeout time.Duration, retries int) (total time.Duration) {
	for n := range min(retries, 8) + 1 {
		timeout *= time.Duration(n + 1)
		total += timeout
	}
	return total
}

// followsFormula judges the times of a message and its retransmissions by T(N+1) = T(N) x (N+1).
// The text does not say whether N starts at 0 or 1, so the gaps are T, T, 2T, 6T or T, 2T, 6T, 24T.
func (s *Session) followsFormula(times []time.Duration) {
	var gaps []time.Duration
	for i := 1; i < len(times); i++ {
		gaps = append(gaps, times[i]-times[i-1])
	}
	s.Note("the gaps were %v", gaps)
	margin := s.Slack() + min(time.Second, gaps[0]/5) // timers may tick in seconds
	fits := func(firstN int) bool {
		low, high, factor := time.Duration(0), time.Duration(math.MaxInt64), time.Duration(1)
		for i, gap := range gaps {
			low, high = max(low, (gap-margin-gap/50)/factor), min(high, (gap+margin+gap/50)/factor)
			factor *= time.Duration(firstN + i + 1)
		}
		return low <= high
	}
	s.Require(fits(0) || fits(1), "gaps of T, 2T, 6T or of T, T, 2T", "%v", gaps)
	if margin > gaps[0]/3 {
		s.Inconclusive("an error of %v is too much to tell the formula from others, with gaps of %v", margin, gaps)
	}
}

// copiesOf matches a message and its retransmissions. The text does not say that
// they keep the serial number, so the same body counts too where it is one of a kind.
func copiesOf(first letter, unique bool) func(letter) bool {
	return func(l letter) bool {
		return l.ID == first.ID && !l.part() && (l.Serial == first.Serial || unique && bytes.Equal(l.data, first.data))
	}
}

// awaitRequest returns the target's next message that matches, and leaves it in the mailbox.
func (s *Session) awaitRequest(p *peer, match func(letter) bool) letter {
	l, ok := p.within(s.returnWait(), match)
	switch {
	case ok:
	case p.Ended() && !s.Exited():
		s.Inconclusive("waiting for a message: %s", p.Silence())
	default:
		s.Skip("have the target send a message of the kind that the spec needs, within timing.device_wait")
	}
	p.putBack(l)
	return l
}

// withhold leaves the target's next message that matches unanswered, however often it comes.
func (s *Session) withhold(p *peer, match func(letter) bool, unique func(letter) bool) func(letter) bool {
	var copies func(letter) bool
	p.hold = func(l letter) bool {
		if copies == nil && match(l) {
			copies = copiesOf(l, unique(l))
		}
		return copies != nil && copies(l)
	}
	return func(l letter) bool { return copies != nil && copies(l) }
}

// unansweredCommand logs in, and leaves the platform's first command unanswered.
func (s *Session) unansweredCommand() (*peer, func(letter) bool) {
	s.Need(commands)
	p := s.registered()
	copies := s.withhold(p, func(l letter) bool { return !l.ID.IsAnswer() && !l.part() }, func(letter) bool { return true })
	s.admit(p)
	s.awaitRequest(p, copies)
	return p, copies
}

// timeoutID is the parameter that holds the timeout of the transport. The next one holds its retransmissions.
func (s *Session) timeoutID() jt808.ParameterID {
	if s.Target.Datagram() {
		return jt808.UDPTimeout
	}
	return jt808.TCPTimeout
}

// tuneRetries returns the terminal's timeout and retransmissions for the transport, after asking for these.
func (p *peer) tuneRetries(also values, timeout, retries uint32) (time.Duration, int) {
	timeoutID := p.s.timeoutID()
	retriesID := timeoutID + 1
	also[timeoutID], also[retriesID] = timeout, retries
	_, now := p.tune(also, timeoutID, retriesID)
	if now[timeoutID] == 0 || now[retriesID] == 0 {
		p.s.Skip("give the terminal a timeout and a number of retransmissions other than 0")
	}
	p.s.affordable(lastTimeout(now.seconds(timeoutID), int(min(now[retriesID], 3))))
	return now.seconds(timeoutID), int(now[retriesID])
}

// unansweredReport leaves a terminal's next location report unanswered.
func (s *Session) unansweredReport(timeout, retries uint32) (p *peer, copies func(letter) bool, t time.Duration, n int) {
	p = s.terminal()
	t, n = p.tuneRetries(values{jt808.ReportInterval: 10}, timeout, retries)
	p.Waiting = nil
	copies = s.withhold(p, is(jt808.IDLocation), func(l letter) bool {
		report, ok := l.Body.(*jt808.Location)
		return ok && report.Status&jt808.StatusFixed != 0 && s.fresh(report.Time) // its time sets it apart
	})
	s.awaitRequest(p, copies)
	return p, copies, t, n
}

// fresh reports whether a location's time is about now.
func (s *Session) fresh(t jt808.Time) bool {
	at, _ := t.In(jt808.China)
	return s.Time().Sub(at).Abs() < clockError
}

// clockError is how far the target's clock may be from ours.
const clockError = 10 * time.Minute

const commandsAtLogin = "commands-at-login"

var _ = Describe("6.1.1 Messages that the platform starts", func() {
	Spec("command/well-formed", "sends commands that are well formed", cites("B-1").Against(commandsAtLogin), func(s *Session) {
		s.Need(commands)
		p := s.login()
		s.awaitRequest(p, func(l letter) bool { return !l.ID.IsAnswer() })
		s.Sleep(s.Quiet())
	})

	Spec("loss/command-resent", "sends an unanswered command again", cites("6.1.1-2").Against(commandsAtLogin).CleanLink(), func(s *Session) {
		p, copies := s.unansweredCommand()
		s.Require(len(p.count(2, s.returnWait(), copies)) >= 2, "the command again", "%s", p.Silence())
	})

	Spec("loss/command-formula", "lengthens its timeout by formula (1)", cites("6.1.1-3").Against(commandsAtLogin).CleanLink(), func(s *Session) {
		p, copies := s.unansweredCommand()
		beat := func() { p.tell(&jt808.Heartbeat{}) } // or the platform may take us for gone
		for i := range 10 {
			s.After(time.Duration(i+1)*30*time.Second, beat)
		}
		times := p.count(2, s.returnWait(), copies)
		if len(times) >= 2 {
			times = p.count(4, min(10*(times[1]-times[0]), 5*time.Minute), copies)
		}
		if len(times) < 4 {
			s.Skip("configure the platform to retransmit at least 3 times, with a timeout of at most 30 s")
		}
		s.followsFormula(times[:4])
	})

	ClientSpec("terminal/command/unknown", "answers a message that it does not know", cites("6.1.1-4"), func(s *Session) {
		p := s.terminal()
		p.prepare(p.probe())
		p.ask(&jt808.Raw{Of: 0x8fff}) // reserved by annex B, so no maker's own
	})

	ClientSpec("terminal/command/link-check", "answers a link check", cites("6.1.1-1"), func(s *Session) {
		p := s.terminal()
		if s.edition != jt808.Edition2019 {
			s.NA("the link check is new in 2019")
		}
		p.understood(p.message(&jt808.LinkCheck{}))
	})

	ClientSpec("terminal/loss/repeated-command", "answers a command again when its answer was lost", cites("6.1.1-1"), func(s *Session) { answersAgain(s.terminal()) })
	ClientSpec("terminal/loss/bad-link", "answers every command over a bad link", cites("6.1.1-1").CleanLink(), func(s *Session) { answersOnBadLink(s.terminal()) })
})

// answersAgain acts as if an answer had been lost.
func answersAgain(p *peer) {
	m := p.message(p.probe())
	if _, ok := p.try(m); !ok {
		p.s.Inconclusive("no answer to the first transmission: %s", p.Silence())
	}
	p.s.Step("the answer is taken as lost")
	p.expect(m)
}

// answersOnBadLink sends messages, each until it is answered, while packets are lost, repeated and reordered.
func answersOnBadLink(p *peer) {
	p.prepare(p.probe())
	link, err := netem.ParseLink("loss=15%,dup=15%,reorder=15%,delay=10ms,jitter=5ms")
	if err != nil {
		panic(err)
	}
	p.Impair(link, p.s.Rand.Uint64())
	for range 8 {
		m := p.message(p.probe())
		p.transmit(m) // twice, so that even a stream meets a retransmission
		if _, ok := p.try(m); !ok {
			if p.HungUp() {
				p.s.Inconclusive("the target took the bad link for a broken one")
			}
			p.expect(m)
		}
	}
	p.Impair(netem.Link{}, 0)
	answersAgain(p)
}

var _ = Describe("6.1.2 Messages that the terminal starts", func() {
	Spec("message/unknown", "answers a message that it does not know", cites("6.1.2-8"), func(s *Session) {
		p := s.login()
		p.prepare(p.probe())
		p.ask(&jt808.Raw{Of: 0x0fff}) // reserved by annex B, so no maker's own
	})

	Spec("loss/repeated-message", "answers a message again when its answer was lost", cites("6.1.2-1"), func(s *Session) { answersAgain(s.login()) })
	Spec("loss/bad-link", "answers every message over a bad link", cites("6.1.2-1").CleanLink(), func(s *Session) { answersOnBadLink(s.login()) })

	ClientSpec("terminal/loss/report-resent", "sends an unanswered report again, as its parameters say",
		cites("6.1.2-2").Also("JT808-6.1.2-4").CleanLink().Takes(30*time.Second), func(s *Session) {
			p, copies, timeout, retries := s.unansweredReport(2, 2)
			times := p.count(2, timeout+s.Patience(), copies)
			s.Require(len(times) >= 2, "the report again", "%s", p.Silence())
			gap := times[1] - times[0]
			s.Check("JT808-6.1.2-4", (gap-timeout).Abs() <= s.timerError(timeout), "a first timeout of "+timeout.String(), "%v", gap)
			if end := lastTimeout(timeout, retries); retries <= 3 {
				n := len(p.count(retries+2, end+end/10+s.timerError(end), copies)) - 1
				if n < retries && p.Ended() {
					return // another message may have run out of retransmissions first
				}
				s.Check("JT808-6.1.2-4", n == retries, fmt.Sprintf("%d retransmissions", retries), "%d", n)
			}
		})

	ClientSpec("terminal/loss/report-formula", "lengthens its timeout by formula (1)", cites("6.1.2-3").CleanLink().Takes(time.Minute), func(s *Session) {
		p, copies, timeout, retries := s.unansweredReport(5, 3)
		if retries < 3 {
			s.Skip("give the terminal at least 3 retransmissions, or set fixtures.configure_terminal")
		}
		times := p.count(4, lastTimeout(timeout, 2)+s.Patience(), copies)
		if len(times) < 4 {
			s.Inconclusive("only %d retransmissions came", len(times)-1)
		}
		s.followsFormula(times[:4])
	})

	ClientSpec("terminal/loss/key-alarm", "stores a key alarm that was not answered, and sends it first",
		cites("6.1.2-5").Does("alarm").CleanLink().Takes(30*time.Second), func(s *Session) {
			p := s.terminal()
			keys := p.read(values{jt808.KeyAlarms: 0})[jt808.KeyAlarms]
			timeout, retries := p.tuneRetries(values{jt808.KeyAlarms: keys | jt808.AlarmEmergency}, 2, 1)
			if p.read(values{jt808.KeyAlarms: 0})[jt808.KeyAlarms]&jt808.AlarmEmergency == 0 {
				s.Skip("make the emergency alarm a key alarm (parameter 0x0054), or set fixtures.configure_terminal")
			}
			var raised bool
			p.Waiting, p.hold = nil, func(l letter) bool { raised = raised || emergency(l); return raised }
			alarm := s.awaitAlarm(p)
			if !s.gaveUp(p, lastTimeout(timeout, retries)+s.Patience()) {
				s.Inconclusive("the terminal did not give the connection up")
			}
			p = s.returned(p)
			l, ok := p.within(s.returnWait(), func(l letter) bool { return !isLogin(l) && !l.ID.IsAnswer() && !l.part() })
			s.Require(ok, "the stored alarm", "%s", p.Silence())
			s.Require(slices.ContainsFunc(jt808.Locations(l.Body), func(r jt808.Location) bool { return r.Alarm&jt808.AlarmEmergency != 0 && r.Time == alarm.Time }),
				"the stored alarm ahead of any other message", "%s, which does not hold it", l)
		})

	ClientSpec("terminal/loss/outage", "sends the reports that fell due while the platform was away",
		cites("6.1.2-7").CleanLink().Takes(time.Minute), func(s *Session) {
			p := s.terminal()
			period := s.reportPeriodically(p)
			l, _ := p.Take(is(jt808.IDLocation))
			report, ok := l.Body.(*jt808.Location)
			if !ok || !s.fresh(report.Time) {
				s.Idle("reported the time of day")
			}
			at, _ := report.Time.In(jt808.China)
			ahead := at.Sub(s.Time().Add(p.TakenAt - s.Now())) // its clock, less ours
			from := s.Time().Add(ahead + period/2)
			s.outage(p, 4*period)
			until := from.Add(3 * period)
			p = s.terminal()
			_, ok = p.within(s.Patience(), func(l letter) bool {
				return slices.ContainsFunc(jt808.Locations(l.Body), func(r jt808.Location) bool {
					at, _ := r.Time.In(jt808.China)
					return at.After(from) && at.Before(until)
				})
			})
			s.Require(ok, "a report from the time of the outage", "%s", p.Silence())
		})
})

// returned gives the connection of a terminal that has given up old, from its new login on.
func (s *Session) returned(old *peer) *peer {
	if i := slices.IndexFunc(old.Waiting, func(l specs.Letter[letter]) bool { return isLogin(l.Packet) }); i >= 0 && !old.Ended() {
		old.Waiting, old.hold, s.latest = old.Waiting[i:], nil, old
		old.serve(old.Waiting[0].Packet)
		return old
	}
	if s.latest != old {
		return s.latest
	}
	return s.terminal()
}

// outage closes the connection, and any that the terminal makes for a while.
func (s *Session) outage(p *peer, d time.Duration) {
	s.Step("the platform is away for %v", d)
	p.Close()
	for end := s.Now() + d; s.Now() < end && !s.Exited(); {
		away := s.platform()
		away.hold = func(letter) bool { return true }
		if away.Accept("turned away", end-s.Now()) {
			away.Close()
		}
	}
}

func emergency(l letter) bool {
	report, ok := l.Body.(*jt808.Location)
	return ok && report.Alarm&jt808.AlarmEmergency != 0
}

func (s *Session) awaitAlarm(p *peer) *jt808.Location {
	l, ok := p.within(s.returnWait(), emergency)
	if !ok {
		s.Idle("raised the emergency alarm")
	}
	p.putBack(l)
	return l.Body.(*jt808.Location)
}
