package specs

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/callsite"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// Waits remembers how the long waits for one target have ended, so that a step which the target never answers costs the run one
// wait of patience. Once enough specs have waited out that step in vain, and none has ever got past it, the others stop early.
type Waits struct {
	mu    sync.Mutex
	steps map[waitingStep]*waitRecord
}

// waitingStep is a line that waits, and what we had last sent when it began to.
type waitingStep struct {
	where callsite.Location
	after string
	brief bool // it is a hello's, or the clean-up's
}

type waitRecord struct{ inVain, answered atomic.Int32 }

const enoughInVain = 4

func (r *waitRecord) hopeless() bool {
	return r.answered.Load() == 0 && r.inVain.Load() >= enoughInVain
}

func (w *Waits) record(step waitingStep) *waitRecord {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.steps == nil {
		w.steps = map[waitingStep]*waitRecord{}
	}
	if w.steps[step] == nil {
		w.steps[step] = new(waitRecord)
	}
	return w.steps[step]
}

// waitPatiently is [Session.Wait] for the whole patience, unless the step has proved hopeless.
func (s *Session) waitPatiently(patience time.Duration, done func() bool) bool {
	if s.Target.Waits == nil {
		return s.outwait(patience, done)
	}
	step := waitingStep{after: s.lastSent(), brief: s.hasBriefPatience()}
	if frames := callsite.Author(callsite.Stack()); len(frames) > 0 {
		step.where = frames[0]
	}
	record := s.Target.Waits.record(step)
	began, least := s.Now(), s.leastWait()
	var came bool
	cutShort := s.outwait(patience, func() bool {
		came = done()
		return came || s.Now()-began > least && record.hopeless()
	})
	switch {
	case came:
		record.answered.Add(1)
		return true
	case !cutShort:
		record.inVain.Add(1)
	case !s.settled:
		const shown = 100 * time.Millisecond
		s.Note("the wait was ended after %v: %s had waited %v in vain at this step, and none has got past it",
			(s.Now() - began).Round(shown), words.Count(int(record.inVain.Load()), "other spec"), patience.Round(shown))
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
	for limit := s.Now() + 2*s.Patience(); !came && !s.settled && s.job.Strained != nil && s.job.Strained() && s.Now() < limit; {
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
