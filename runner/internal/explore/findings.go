package explore

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/mqdrill/mqdrill/internal/reports/results"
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
	finding   results.Finding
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
func (f *findings) add(finding results.Finding, p played) {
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
