package jt808

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("6.1.2 Messages that the terminal starts", func() {
	spec("message/unknown", "answers a message that it does not know", cites("JT808-6.1.2-8"), func(s *session) {
		p := s.login()
		p.ping()
		p.expectAnswer(p.compose(&jt808.Raw{Of: 0x0fff})) // reserved by annex B, so no maker's own
	})

	spec("loss/repeated-message", "answers a message again when its answer was lost", cites("JT808-6.1.2-1"), func(s *session) {
		s.login().expectAnswerAgain()
	})

	spec("loss/bad-link", "answers every message over a bad link", cites("JT808-6.1.2-1").CleanLink(), func(s *session) {
		s.login().expectAnswersOnBadLink()
	})

	clientSpec("terminal/loss/report-resent", "sends an unanswered report again, as its parameters say",
		cites("JT808-6.1.2-2").Also("JT808-6.1.2-4").CleanLink().Takes(30*time.Second), func(s *session) {
			p := s.device()
			r := p.tuneRetries(2, 2, parameters{jt808.ReportInterval: 10})
			copies := p.unansweredReport()
			times := p.collect(2, r.timeout+s.Patience(), copies)
			s.Require(len(times) >= 2, "the report again", "%s", p.Silence())
			s.CheckThat("JT808-6.1.2-4", times[1]-times[0]).To(beAbout(r.timeout, s.timerError(r.timeout)), "the first timeout of its parameter")
			if r.count > 3 {
				return // the rest would take too long
			}
			end := r.lastTimeout(r.count)
			resent := len(p.collect(r.count+2, end+end/10+s.timerError(end), copies)) - 1
			if resent < r.count && p.Ended() {
				return // another message may have run out of retransmissions first
			}
			s.CheckThat("JT808-6.1.2-4", resent).To(Equal(r.count), "as many retransmissions as its parameter says")
		})

	clientSpec("terminal/loss/report-formula", "lengthens its timeout by formula (1)", cites("JT808-6.1.2-3").CleanLink().Takes(time.Minute), func(s *session) {
		p := s.device()
		r := p.tuneRetries(5, 3, parameters{jt808.ReportInterval: 10})
		if r.count < 3 {
			s.Skip("give the terminal at least 3 retransmissions, or set fixtures.configure_terminal")
		}
		copies := p.unansweredReport()
		times := p.collect(4, r.lastTimeout(2)+s.Patience(), copies)
		s.Assume(len(times) >= 4, "three retransmissions", "%d of them", len(times)-1)
		s.expectFormula(times[:4])
	})

	clientSpec("terminal/loss/key-alarm", "stores a key alarm that was not answered, and sends it first",
		cites("JT808-6.1.2-5").Does("alarm").CleanLink().Takes(30*time.Second), func(s *session) {
			p := s.device()
			r := p.tuneRetries(2, 1, parameters{jt808.KeyAlarms: p.keyAlarms() | jt808.AlarmEmergency})
			if p.keyAlarms()&jt808.AlarmEmergency == 0 {
				s.Skip("make the emergency alarm a key alarm (parameter 0x0054), or set fixtures.configure_terminal")
			}
			s.Step("nothing is answered from the alarm on")
			var raised bool
			p.drain()
			p.holds = func(m message) bool {
				raised = raised || isEmergency(m)
				return raised
			}
			alarm := p.messageOrSkip("raised the emergency alarm", isEmergency).Body.(*jt808.Location)
			s.Assume(p.givesUp(r.lastTimeout(r.count)+s.Patience()), "the terminal to give the connection up", "it did not")

			s.Step("the terminal is served again")
			p = p.successor()
			first, came := p.tryWithin(s.returnWait(), func(m message) bool { return isTraffic(m) && !isPackage(m) })
			holdsAlarm := holdsReport(func(l jt808.Location) bool { return l.Alarm&jt808.AlarmEmergency != 0 && l.Time == alarm.Time })
			s.Require(came && holdsAlarm(first), "the stored alarm, ahead of any other message", "%s", p.Seen(first, came))
		})

	clientSpec("terminal/loss/outage", "sends the reports that fell due while the platform was away", cites("JT808-6.1.2-7").CleanLink().Takes(time.Minute), func(s *session) {
		p := s.device()
		period := p.expectPeriodicReports()
		from := p.terminalTimeOrSkip().Add(period / 2)
		until := from.Add(3 * period)
		p.outage(4 * period)
		s.device().Expect("a report from the time of the outage", holdsReport(func(l jt808.Location) bool {
			at, _ := l.Time.In(jt808.China)
			return at.After(from) && at.Before(until)
		}))
	})
})

func (p *peer) keyAlarms() uint32 { return p.read(jt808.KeyAlarms)[jt808.KeyAlarms] }

// terminalTimeOrSkip returns the time by the terminal's clock, from a report that is waiting.
func (p *peer) terminalTimeOrSkip() time.Time {
	m, _ := p.Take(is(jt808.IDLocation))
	report, ok := m.Body.(*jt808.Location)
	if !ok || !p.s.isNow(report.Time, jt808.China) {
		p.s.Idle("reported the time of day")
	}
	then, _ := report.Time.In(jt808.China)
	return then.Add(p.s.Now() - p.TakenAt)
}

// outage closes the connection, and any that the terminal makes for a while.
func (p *peer) outage(d time.Duration) {
	s := p.s
	s.Step("the platform is away for %v", d)
	p.Close()
	for end := s.Now() + d; s.Now() < end && !s.Exited(); {
		if turnedAway := s.tryAccept("turned away", end-s.Now(), anything); turnedAway != nil {
			turnedAway.Close()
		}
	}
}
