package jt808

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/jt808"
)

const (
	trackEvery = 2 // seconds
	// window is how long reports are counted.
	window = 6 * trackEvery * time.Second
	// whileTracking is the fewest reports in a window that show tracking: six are due, less one at each end.
	whileTracking = 4
)

var _ = describe("7.3.3 Temporary tracking", func() {
	clientSpec("terminal/track/interval", "reports at the interval of a tracking command", cites("JT808-7.3.3-1").CleanLink().Takes(2*window), func(s *session) {
		p := s.slowReporterOrSkip()
		s.naIfDeclined(p.expectAnswer(p.compose(tracking(window))))
		s.Expect(p.countReports()).To(BeNumerically(">=", whileTracking), "a report every %d s, for %v", trackEvery, window)
	})

	clientSpec("terminal/track/expires", "stops tracking when the validity runs out", cites("JT808-8.24-2").CleanLink().Takes(3*window), func(s *session) {
		p := s.trackedDevice(window)
		p.expectTrackingOver()
	})

	clientSpec("terminal/track/stops", "stops tracking on an interval of 0", cites("JT808-8.24-2").CleanLink().Takes(3*window), func(s *session) {
		p := s.trackedDevice(5 * window)
		p.expectUnderstood(p.compose(&jt808.Track{}))
		p.expectTrackingOver()
	})
})

func tracking(validity time.Duration) *jt808.Track {
	return &jt808.Track{Interval: trackEvery, Validity: uint32(validity / time.Second)}
}

// countReports counts the reports that come in the next window.
func (p *peer) countReports() int {
	p.drain()
	p.s.Sleep(window)
	p.s.Assume(!p.Ended(), "a connection to count reports on", "%s", p.Silence())
	return len(p.arrivals(is(jt808.IDLocation)))
}

// slowReporterOrSkip returns a terminal that by itself reports less often than while it tracks.
func (s *session) slowReporterOrSkip() *peer {
	p := s.device()
	if p.countReports() >= whileTracking-1 {
		s.Skip("have the terminal report no more often than every 10 s")
	}
	return p
}

func (s *session) naIfDeclined(answer message) {
	if !succeeded(answer) {
		s.NA("the terminal declines to track every %d s: %s", trackEvery, answer)
	}
}

// trackedDevice returns a terminal that has been seen to track for a window.
func (s *session) trackedDevice(validity time.Duration) *peer {
	p := s.slowReporterOrSkip()
	s.naIfDeclined(p.prepare(tracking(validity)))
	reports := p.countReports()
	s.Assume(reports >= whileTracking, "a terminal that tracks", "%d reports in %v", reports, window)
	return p
}

func (p *peer) expectTrackingOver() {
	p.s.Sleep(trackEvery*time.Second + p.s.timerError(window))
	p.s.Expect(p.countReports()).To(BeNumerically("<", whileTracking), "its usual number of reports in %v", window)
}
