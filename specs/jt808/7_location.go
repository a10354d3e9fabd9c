package jt808

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

// reportPeriodically sees three reports come in time, and returns their period.
// Which interval applies depends on the vehicle's state, so the longest counts.
func (s *Session) reportPeriodically(p *peer) time.Duration {
	intervals := []jt808.ParameterID{jt808.ReportInterval, jt808.NoDriverInterval, jt808.AsleepInterval, jt808.AlarmInterval}
	wishes := values{jt808.ReportStrategy: 0}
	for _, id := range intervals {
		wishes[id] = 5
	}
	before, now := p.tune(wishes, jt808.ReportInterval)
	if now[jt808.ReportStrategy] == 1 {
		s.Skip("have the terminal report by time (parameter 0x0020), or set fixtures.configure_terminal")
	}
	var old, period time.Duration
	for _, id := range intervals {
		old, period = max(old, before.seconds(id)), max(period, now.seconds(id))
	}
	s.periodic(p, "location report", old, period, func(l letter) bool { return is(jt808.IDLocation)(l) || is(jt808.IDLocationBatch)(l) })
	return period
}

var _ = Describe("7.3.1 Location reports", func() {
	for _, c := range []struct {
		slug, what string
		extras     func(jt808.Edition) []jt808.Extra
	}{
		{"plain", "no extras", func(jt808.Edition) []jt808.Extra { return nil }},
		{"extras", "the extras of table 27", standardExtras},
		{"makers-extras", "a maker's own extra", func(jt808.Edition) []jt808.Extra {
			return []jt808.Extra{{ID: 0xfe, Value: []byte{1, 2, 3}}, {ID: jt808.ExtraSatellites, Value: []byte{9}}}
		}},
	} {
		Spec("location/"+c.slug, "answers a report with "+c.what, cites("8.21-7 6.1.2-1"), func(s *Session) {
			p, report := s.login(), s.location()
			report.Extras = c.extras(s.edition)
			if l := p.ask(report); l.General() != nil {
				s.judging("8.21-7")
				s.Require(l.General().Result != jt808.Malformed, "an answer that takes the report as well formed", "%s", l)
			}
		})
	}

	for kind, slug := range []string{jt808.BatchNormal: "batch", jt808.BatchBlindArea: "stored-batch"} {
		Spec("location/"+slug, fmt.Sprintf("answers a batch of kind %d", kind), cites("6.1.2-1"), func(s *Session) {
			p, plain, rich := s.login(), s.location(), s.location()
			rich.Extras = standardExtras(s.edition)
			p.understood(p.message(&jt808.LocationBatch{Kind: uint8(kind), Items: []jt808.Location{*plain, *rich, *plain}}))
		})
	}

	ClientSpec("terminal/location/periodic", "reports at the interval of its parameters",
		cites("7.3.1-1 8.21-1 8.21-2").CleanLink().Takes(20*time.Second), func(s *Session) {
			s.judging("7.3.1-1")
			s.reportPeriodically(s.terminal())
		})
})

// standardExtras returns those of table 27 that come without an alarm.
func standardExtras(e jt808.Edition) (extras []jt808.Extra) {
	for _, id := range []uint8{0x01, 0x02, 0x03, 0x05, 0x06, 0x25, 0x2a, 0x2b, 0x30, 0x31} {
		if size := (jt808.Extra{ID: id}).Size(e); size > 0 {
			extras = append(extras, jt808.Extra{ID: id, Value: append(make([]byte, size-1), 1)})
		}
	}
	return extras
}

// locate asks the terminal where it is, to set a spec up.
func (p *peer) locate() jt808.Location {
	l := p.past(p.prepare(&jt808.QueryLocation{}), jt808.IDLocationResponse)
	r, ok := l.Body.(*jt808.LocationResponse)
	if !ok {
		p.s.Inconclusive("a location query got %s", l)
	}
	return r.Location
}

var _ = Describe("7.3.2 Location query", func() {
	ClientSpec("terminal/location/query", "answers a location query", cites("7.3.2-1 8.23-1 8.23-2"), func(s *Session) {
		s.judging("7.3.2-1")
		l := s.terminal().fetch(&jt808.QueryLocation{}, jt808.IDLocationResponse)
		s.Require(l.ID == jt808.IDLocationResponse, "a location response", "%s", l)
		s.witness("8.23-2")
	})

	ClientSpec("terminal/location/extras", "gives its extras the IDs and lengths of table 27", cites("8.21-5 8.21-6"), func(s *Session) {
		p := s.terminal()
		hasExtras := func(l letter) bool {
			return slices.ContainsFunc(jt808.Locations(l.Body), func(r jt808.Location) bool { return len(r.Extras) > 0 })
		}
		if len(p.locate().Extras) == 0 {
			if _, ok := p.within(s.Initiative(), hasExtras); !ok {
				s.Idle("reported an extra")
			}
		}
	})

	ClientSpec("terminal/location/fix", "gives a fix in degrees, and its time in GMT+8", cites("8.21-3").Also("JT808-8.21-4"), func(s *Session) {
		here := s.terminal().locate()
		if here.Status&jt808.StatusFixed == 0 {
			s.Idle("had a fix")
		}
		inUTC, _ := here.Time.In(time.UTC)
		s.Require(s.Time().Sub(inUTC).Abs() > clockError, "the time in GMT+8", "%s, which is the time in UTC", here.Time)
		if !s.fresh(here.Time) {
			s.Idle("had a fix from the last %v, by this machine's clock", clockError)
		}
	})
})

// trackEvery is the interval of temporary tracking, and window is how long its reports are counted.
const (
	trackEvery = 2
	window     = 6 * trackEvery * time.Second
)

// reportsIn counts the reports that come in a while.
func (p *peer) reportsIn(d time.Duration) int {
	p.Waiting = nil
	p.s.Sleep(d)
	if p.Ended() {
		p.s.Inconclusive("counting reports: %s", p.Silence())
	}
	return len(p.arrivals(is(jt808.IDLocation)))
}

// tracking is the fewest reports in a window that show tracking: six are due, less one at each end.
const tracking = 4

// track starts tracking on a terminal that reports less often by itself.
func (s *Session) track(validity time.Duration, send func(*peer, jt808.Body) letter) *peer {
	p := s.terminal()
	if p.reportsIn(window) >= tracking-1 {
		s.Skip("have the terminal report no more often than every 10 s")
	}
	if l := send(p, &jt808.Track{Interval: trackEvery, Validity: uint32(validity / time.Second)}); !succeeded(l) {
		s.NA("the terminal declines to track every %d s: %s", trackEvery, l)
	}
	return p
}

var _ = Describe("7.3.3 Temporary tracking", func() {
	ClientSpec("terminal/track/interval", "reports at the interval of a tracking command", cites("7.3.3-1").CleanLink().Takes(2*window), func(s *Session) {
		n := s.track(window, (*peer).ask).reportsIn(window)
		s.Require(n >= tracking, "a report every 2 s", "%d in %v", n, window)
	})

	for _, c := range []struct {
		slug, title string
		validity    time.Duration
		end         func(*peer)
	}{
		{"expires", "stops tracking when the validity runs out", window, func(*peer) {}},
		{"stops", "stops tracking on an interval of 0", 5 * window, func(p *peer) { p.understood(p.message(&jt808.Track{})) }},
	} {
		ClientSpec("terminal/track/"+c.slug, c.title, cites("8.24-2").CleanLink().Takes(3*window), func(s *Session) {
			p := s.track(c.validity, (*peer).prepare)
			if p.reportsIn(window) < tracking {
				s.Inconclusive("the terminal did not start tracking")
			}
			c.end(p)
			s.Sleep(trackEvery*time.Second + s.timerError(window))
			n := p.reportsIn(window)
			s.Require(n < tracking, "its usual reports again", "still %d in %v", n, window)
		})
	}
})

var _ = Describe("7.3.4 Alarms", func() {
	ClientSpec("terminal/alarm/cleared", "clears the emergency alarm once it is answered", cites("8.21-8").Does("alarm"), func(s *Session) {
		p := s.terminal()
		s.awaitAlarm(p)
		// The text does not say which answer is meant, so the terminal gets all three.
		l, _ := p.Take(emergency)
		p.respond(l, jt808.AlarmHandled)
		p.prepare(&jt808.ConfirmAlarm{Types: jt808.AlarmEmergency})
		for end := s.Now() + s.Patience(); p.locate().Alarm&jt808.AlarmEmergency != 0; s.Sleep(3 * s.Quiet()) {
			s.Require(s.Now() < end, "a location without the alarm", "the flag is still set after %v", s.Patience())
		}
	})
})
