package certify

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/reports"
)

// established is how long retries may take, all in vain, before the other specs with their cause are spared theirs.
// Once those of all causes have taken as long, the rest no longer run one at a time.
const established = 3 * time.Second

// retries is what the scheduler has learned from running specs again with less company.
type retries struct {
	causes map[string]*cause
	wasted time.Duration // on all of them
	// rechecks is the time that is left for running failed specs alone. It is set when the first is.
	rechecks   time.Duration
	rechecking bool
	// betterAlone are the specs that failed or were inconclusive beside others, and passed with less company.
	betterAlone []string
	spared      int
}

// cause is a reason for which specs were inconclusive.
type cause struct {
	wasted time.Duration
	tried  string // a spec that ended the same way again
	cured  bool   // one of them did not
}

var particulars = regexp.MustCompile(`mqd\w+|\d+`)

func (s *scheduler) causeOf(a *attempt) *cause {
	key := strings.Join([]string{a.task.target.URL, a.task.spec.Action, particulars.ReplaceAllString(a.outcome.Message, "")}, "\n")
	if s.retries.causes == nil {
		s.retries.causes = map[string]*cause{}
	}
	if s.retries.causes[key] == nil {
		s.retries.causes[key] = new(cause)
	}
	return s.retries.causes[key]
}

// refill queues what is to run once all else has, and reports whether there was anything.
func (s *scheduler) refill() bool {
	for _, more := range []func(){s.retryUndecided, s.retryUnanswered, s.recheckOnOneNode, s.recheckFailure} {
		if more(); len(s.queue) > 0 {
			return true
		}
	}
	return false
}

// retryUndecided queues some inconclusive specs of each cause. Quick ones run alone.
// Of slow ones, one of each cause runs beside the others, and only briefly where it was stuck. If that helps, the rest follow at half the width.
func (s *scheduler) retryUndecided() {
	planned, inTurn, narrowed := map[*cause]time.Duration{}, s.retries.wasted, false
	for _, t := range slices.SortedStableFunc(slices.Values(s.tasks), byDuration) {
		a := t.undecided
		if a == nil {
			continue
		}
		c, took := s.causeOf(a), a.cost
		switch slow := a.outcome.StuckAt > 0 || took >= established/2; {
		case c.cured && slow && !t.regrouped:
			if t.regrouped = true; !narrowed {
				s.narrow(len(s.tasks))
				narrowed = true
			}
		case c.cured:
			t.alone = true
		case c.wasted >= established:
			a.outcome.Notes = append(a.outcome.Notes, "it was not run again, as "+c.tried+" ended the same way also when it was")
			s.commit(t, a.outcome)
			t.undecided, t.wrongOnCluster = nil, wrongOnCluster(a.outcome)
			s.retries.spared++
			continue
		case c.wasted+planned[c] >= established:
			continue
		case slow || inTurn >= established:
			t.lastTry, took = true, established
		default:
			t.alone, inTurn = true, inTurn+took
		}
		planned[c] += took
		t.undecided, t.cause = nil, c
		s.shelve(*a)
		s.queue = append(s.queue, t)
	}
}

func byDuration(a, b *task) int { return cmp.Compare(a.spec.Duration, b.spec.Duration) }

// noteResult learns from an attempt that counts.
func (s *scheduler) noteResult(a attempt) {
	t, o := a.task, a.outcome
	noteUnwatched(a)
	t.closedUnanswered = o.ClosedUnanswered
	t.failedInCompany = o.Verdict == reports.Fail && a.width > 1 && !t.alone && len(s.tasks) > 1 && t.servers() != nil
	t.took, t.stuckAt, t.wrongOnCluster = o.Duration, o.StuckAt, wrongOnCluster(o)
	switch c := t.cause; {
	case c == nil:
	case o.Verdict == reports.Inconclusive:
		c.wasted, c.tried = c.wasted+a.cost, t.spec.ID
		s.retries.wasted += a.cost
		if t.lastTry {
			c.wasted += established
		}
	default:
		c.cured = true
		heldUp := t.earlier != nil && t.earlier.Trouble == trouble.HeldUp // that was no doing of the target's
		if o.Verdict == reports.Pass && !heldUp {
			s.retries.betterAlone = append(s.retries.betterAlone, t.spec.ID)
		}
	}
}

// retryUnanswered runs alone the specs in which a target with a limit closed a connection without a word, as the limit may have done that.
func (s *scheduler) retryUnanswered() {
	for _, t := range s.tasks {
		if s.limited && t.closedUnanswered && !t.alone && t.servers() != nil && !t.lost {
			t.alone = true
			s.queue = append(s.queue, t)
		}
	}
}

// recheckFailure runs the quickest failed spec alone, for a while. Its failure stands, but a user who cannot repeat it needs to know why.
// Rechecks add a tenth to a short run and little to a long one, and a few seconds more if they find something.
func (s *scheduler) recheckFailure() {
	failed := slices.DeleteFunc(slices.Clone(s.tasks), func(t *task) bool { return !t.failedInCompany || t.lost })
	if len(failed) == 0 {
		return
	}
	if !s.retries.rechecking {
		s.retries.rechecking, s.retries.rechecks = true, s.quiet/2+min(time.Since(s.began)/10, s.quiet)
	}
	t := slices.MinFunc(failed, func(a, b *task) int {
		return cmp.Or(byDuration(a, b), cmp.Compare(a.took, b.took))
	})
	if s.retries.rechecks > t.spec.Duration {
		t.failedInCompany, t.recheck, t.alone = false, true, true
		t.limit = min(s.retries.rechecks, t.spec.Duration+3*s.quiet)
		s.queue = append(s.queue, t)
	}
}

func (s *scheduler) rechecked(a attempt) {
	if a.task.oneNode {
		a.task.passedOnOneNode = a.outcome.Verdict == reports.Pass
		return
	}
	s.retries.rechecks -= a.cost
	if a.outcome.Verdict == reports.Pass && !a.task.passedAlone {
		if !slices.ContainsFunc(s.tasks, func(t *task) bool { return t.passedAlone }) {
			s.retries.rechecks += established
		}
		a.task.passedAlone = true
		s.retries.betterAlone = append(s.retries.betterAlone, a.task.spec.ID)
	}
}

func (s *scheduler) reportRetries() {
	for _, t := range s.tasks {
		if t.undecided != nil { // the run ended early
			s.commit(t, t.undecided.outcome)
		}
		if t.passedAlone && t.result != nil {
			t.result.Notes = append(t.result.Notes, "it failed beside other specs, and passed when it was run again alone")
		}
	}
	if better := s.retries.betterAlone; len(better) > 0 {
		s.note("%s went wrong beside others and passed with less company, so the target suffers from load or from what other clients do: %s",
			words.Count(len(better), "spec"), someOf(better))
	}
	if n := s.retries.spared; n > 0 {
		s.note("%s not run again, as others that were inconclusive for the same reason stayed so", words.Count(n, "spec")+map[bool]string{true: " was", false: " were"}[n == 1])
	}
}

// someOf lists the first few ids.
func someOf(ids []string) string {
	const most = 5
	if len(ids) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(ids[:most], ", "), len(ids)-most)
	}
	return strings.Join(ids, ", ")
}
