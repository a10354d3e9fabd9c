package specs

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/callsite"
	"github.com/mqdrill/mqdrill/internal/specs/stalls"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// waitPatiently is [Session.Wait] for the whole patience, unless the step has proved hopeless.
func (s *Session) waitPatiently(patience time.Duration, done func() bool) bool {
	if s.Target.Waits == nil {
		return s.outwait(patience, done)
	}
	step := stalls.Step{After: s.lastSent(), Hello: s.job.Spec.Cited == nil}
	if frames := callsite.Author(callsite.Stack()); len(frames) > 0 {
		step.Where = frames[0]
	}
	return s.waitAt(s.Target.Waits.Of(step), patience, done)
}

// waitAt is a long wait that learns from the others at its step, and they from it.
func (s *Session) waitAt(record *stalls.Record, patience time.Duration, done func() bool) bool {
	began, least := s.Now(), s.leastWait()
	var came bool
	cutShort := s.outwait(patience, func() bool {
		came = done()
		return came || s.Now()-began > least && record.Hopeless()
	})
	switch {
	case came:
		record.Answered.Add(1)
		return true
	case !cutShort:
		record.InVain.Add(1)
	case !s.settled:
		const shown = 100 * time.Millisecond
		s.Note("the wait was ended after %v: %s had waited %v in vain at this step, and none has got past it",
			(s.Now() - began).Round(shown), words.Count(int(record.InVain.Load()), "other spec"), patience.Round(shown))
	}
	s.noteStuck()
	return false
}

// leastWait is how long a step is given that is not expected to succeed.
func (s *Session) leastWait() time.Duration {
	if s.settled {
		return s.Quiet() / 2
	}
	return s.job.Spec.Duration + 2*s.Quiet()
}

// outwait is a long wait. It lasts for d, and then for as long as the server is strained, up to twice the patience. Late is not lost.
func (s *Session) outwait(d time.Duration, done func() bool) bool {
	s.longWaits++
	again := s.longWaits == s.job.StuckAt && !s.settled
	if again {
		d = min(d, s.leastWait())
	}
	came := s.wait(d, done)
	for limit := s.Now() + 2*s.Patience(); !came && !s.hasBriefPatience() && s.strained() && s.Now() < limit; {
		came = s.wait(s.Quiet(), done)
	}
	if !came && again {
		s.end(reports.Inconclusive, trouble.Cancelled, "it was stuck where it had been before", nil)
	}
	if !came {
		s.noteStuck()
	}
	return came
}

func (s *Session) strained() bool { return s.Target.Strained != nil && s.Target.Strained() }

func (s *Session) noteStuck() {
	if !s.settled {
		s.out.StuckAt = s.longWaits
	}
}

// lastSent returns the type of our latest packet.
func (s *Session) lastSent() string {
	if s.settled {
		return "the verdict"
	}
	for _, e := range slices.Backward(s.Events()) {
		if e.Kind == netem.Packet && e.From != s.Target.Side {
			return e.Format(s.Target.Scheme.Format).Type(e.From, e.Data)
		}
	}
	return ""
}
