package specs

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/callsite"
	"github.com/mqdrill/mqdrill/netem"
)

// Waits remembers how the long waits of a run have ended, so that a step which the target never answers costs the run one
// wait of patience. Once enough specs have waited out that step in vain, and none has ever got past it, the others stop early.
type Waits struct {
	mu    sync.Mutex
	steps map[waitingStep]*waitRecord
}

// waitingStep is a line that waits, and what we had last sent when it began to.
type waitingStep struct {
	url   string
	suite *Suite
	where callsite.Location
	after string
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
	step := waitingStep{url: s.Target.URL, suite: s.Target.Suite, after: s.lastSent()}
	if frames := callsite.Author(callsite.Stack()); len(frames) > 0 {
		step.where = frames[0]
	}
	record := s.job.Waits.record(step)
	began, least := s.Now(), s.job.Spec.Duration+2*s.Quiet()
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
	s.out.WaitedInVain = s.out.WaitedInVain || !s.settled
	return false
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
