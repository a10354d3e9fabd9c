package explore

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/search"
)

// The kinds of finding.
const (
	violation = "violation"
	crash     = "crash"
)

// cause tells findings apart.
type cause struct {
	suite, requirement string
	impact             reports.Impact
}

func causeOf(p played, f reports.Failure) cause {
	return cause{p.Target.Suite.Name, f.Requirement, f.Impact}
}

// findings gathers one finding for each cause.
type findings struct {
	files search.Files

	mu      sync.Mutex
	entries map[cause]*entry
	// These go by a cause with no impact: the histories that are waiting out their patience, and whether some have done so in vain.
	waiting     map[cause]int
	established map[cause]bool
}

type entry struct {
	seen      int
	inquiries int
	open      bool // an inquiry is under way
	// best is the failing history to report: the shrunk one, or else the first that was seen for sure.
	best      *played
	finding   reports.Finding
	confirmed bool
	// failed of tried plays of it showed the failure.
	failed, tried int
}

func newFindings(files search.Files) *findings {
	return &findings{files: files, entries: map[cause]*entry{}, waiting: map[cause]int{}, established: map[cause]bool{}}
}

// patienceFor lets only a few histories wait in full under one requirement, and none once it is known to be broken.
func (f *findings) patienceFor(front *front) patience {
	const mostWaiting = 2
	if front.target.Reference {
		return patient
	}
	return func(requirement string, overdue bool) (bool, func()) {
		f.mu.Lock()
		defer f.mu.Unlock()
		key := cause{suite: front.target.Suite.Name, requirement: requirement}
		if f.established[key] || !overdue || f.waiting[key] >= mostWaiting {
			return !f.established[key] && !overdue, func() {}
		}
		f.waiting[key]++
		return true, func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.waiting[key]--
		}
	}
}

// note counts a history's failures, and returns an inquiry for each that is new.
func (f *findings) note(p played) (inquiries []*inquiry) {
	const mostInquiries = 3
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, failure := range p.Failures {
		c := causeOf(p, failure)
		e := f.entries[c]
		if e == nil {
			e = new(entry)
			f.entries[c] = e
		}
		e.seen++
		// Many that gave up show as much as one that waited, for the purpose of not waiting. Only the latter makes a finding.
		const many = 20
		if p.overdue && !failure.Monitor && (!p.presumed || e.seen >= many && e.open) {
			f.established[cause{suite: c.suite, requirement: c.requirement}] = true
		}
		if e.best == nil && (failure.Monitor || !p.presumed) {
			e.best, e.finding, e.failed, e.tried = &p, p.finding(failure), 1, 1
		}
		if !e.confirmed && !e.open && e.inquiries < mostInquiries {
			e.open = true
			e.inquiries++
			inquiries = append(inquiries, &inquiry{found: f, cause: c, first: p})
		}
	}
	return inquiries
}

func (f *findings) count() (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.entries {
		if e.best != nil {
			n++
		}
	}
	return n
}

// add keeps a finding that needs no inquiry.
func (f *findings) add(finding reports.Finding, p played) {
	c := cause{finding.Suite, fmt.Sprint(p.steps.Lines()), finding.Impact}
	if f.entries[c] == nil {
		f.entries[c] = &entry{best: &p, finding: finding, failed: 1, tried: 1}
	}
	f.entries[c].seen++
}

// finish saves the findings, and puts them in the report, the worst first.
func (f *findings) finish() {
	causes := slices.SortedFunc(maps.Keys(f.entries), func(a, b cause) int {
		worse := slices.Index(reports.Impacts, a.impact) - slices.Index(reports.Impacts, b.impact)
		return cmp.Or(worse, cmp.Compare(a.suite, b.suite), cmp.Compare(a.requirement, b.requirement))
	})
	for _, c := range causes {
		e := f.entries[c]
		if e.best == nil {
			continue
		}
		finding, plays := e.finding, 1
		if e.failed < e.tried {
			finding.Seen += fmt.Sprintf(" (in %d of %d plays of the history)", e.failed, e.tried)
			plays = mostPlays
		}
		if e.seen > 1 {
			finding.Count = e.seen
		}
		f.files.Save(&finding, ".yaml", func(w io.Writer) error { return writeFile(w, finding, *e.best, plays) })
		f.files.Report.Findings = append(f.files.Report.Findings, finding)
	}
}

// inquiry looks into the first history that shows a cause.
type inquiry struct {
	found *findings
	cause cause
	first played
	// shrinkUntil is when the smallest history so far is taken as it is. It does not bind the reference, whose findings must repeat.
	shrinkUntil time.Time
}

const (
	// A history is played again a few times, or many if it then does not fail.
	fewPlays  = 4
	mostPlays = 20
	// candidatesAtOnce is how many smaller histories are tried side by side.
	candidatesAtOnce = 16
	longestShrinking = time.Minute
)

// run confirms the failure, shrinks its history, and confirms that with the whole patience.
func (q *inquiry) run(ctx context.Context, guard *guard) {
	hasty := q.first.front.hasty
	failing, tried := q.repeat(ctx, q.first, fewPlays, hasty)
	if len(failing) < tried {
		failing, tried = q.repeat(ctx, q.first, mostPlays, hasty)
	}
	if len(failing) > 0 {
		small := q.first
		q.shrinkUntil = time.Now().Add(longestShrinking)
		small.steps = history.Shrink(small.steps, func(candidates []history.History) int {
			return q.firstFailing(ctx, candidates, (tried+len(failing)-1)/len(failing))
		})
		failing, tried = q.repeat(ctx, small, tried, patient)
	}
	if len(failing) > 0 {
		guard.checked(ctx, failing[0])
	}
	q.found.mu.Lock()
	defer q.found.mu.Unlock()
	e := q.found.entries[q.cause]
	e.open = false
	switch {
	case ctx.Err() != nil:
	case len(failing) > 0:
		failure, _ := failing[0].shows(q.cause)
		e.best, e.finding, e.confirmed = &failing[0], failing[0].finding(failure), true
		e.failed, e.tried = len(failing), tried
	case e.best == nil:
		delete(q.found.established, cause{suite: q.cause.suite, requirement: q.cause.requirement})
	default:
		e.tried += tried
	}
}

// repeat plays a history several times, and returns the plays that show the cause.
func (q *inquiry) repeat(ctx context.Context, h played, times int, patience patience) (failing []played, tried int) {
	plays := h.front.playAll(ctx, slices.Repeat([]played{h}, times), patience)
	return slices.DeleteFunc(plays, func(p played) bool {
		_, fails := p.shows(q.cause)
		return !fails
	}), times
}

// firstFailing returns the first candidate that shows the cause in one of so many plays, or -1.
func (q *inquiry) firstFailing(ctx context.Context, candidates []history.History, times int) int {
	front := q.first.front
	batch := max(candidatesAtOnce/times, 1)
	if front.target.Reference || q.first.width == 1 {
		batch = 1
	}
	for from := 0; from < len(candidates) && ctx.Err() == nil; from += batch {
		if !front.target.Reference && time.Now().After(q.shrinkUntil) {
			break
		}
		var all []played
		for _, steps := range candidates[from:min(from+batch, len(candidates))] {
			h := q.first
			h.steps = steps
			all = append(all, slices.Repeat([]played{h}, times)...)
		}
		for i, p := range front.playAll(ctx, all, front.hasty) {
			if _, fails := p.shows(q.cause); fails {
				return from + i/times
			}
		}
	}
	return -1
}
