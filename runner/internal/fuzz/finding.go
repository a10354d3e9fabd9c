package fuzz

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/runner/internal/search"
	"github.com/mqdrill/mqdrill/specs"
)

// The kinds of finding.
const (
	violation  = "violation"
	crash      = "crash"
	hang       = "hang"
	difference = "difference"
)

const (
	maxFindings = 500
	// maxDoubts is how often a violation that a rerun does not confirm is looked into.
	maxDoubts = 3
)

// findings gathers a campaign's findings, one of each kind.
type findings struct {
	search.Files

	mu      sync.Mutex
	entries map[string]*entry
}

type entry struct {
	seen, doubts int
	open         bool // a rerun did not confirm it, so the next case that draws it is looked into
	finding      *results.Finding
}

func (f *findings) entry(key string) *entry {
	if f.entries == nil {
		f.entries = map[string]*entry{}
	}
	if f.entries[key] == nil {
		f.entries[key] = &entry{open: len(f.entries) < maxFindings}
	}
	return f.entries[key]
}

// claim counts an occurrence, and reports whether the caller should look into it.
func (f *findings) claim(key string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	e := f.entry(key)
	e.seen++
	open := e.open
	e.open = false
	return open
}

func (f *findings) doubt(key string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	e := f.entry(key)
	e.doubts++
	e.open = e.doubts < maxDoubts
}

// add keeps a finding, unless there is one of its kind, and saves the file that reproduces it.
func (f *findings) add(key string, finding results.Finding, extension string, save func(io.Writer) error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	e := f.entry(key)
	if e.open = false; e.finding != nil {
		return
	}
	e.finding = &finding
	f.Save(&finding, extension, save)
}

func (f *findings) count() (n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range f.entries {
		if e.finding != nil {
			n++
		}
	}
	return n
}

// finish puts the findings in the report: crashes and hangs first, then by requirement.
func (f *findings) finish() {
	for _, e := range f.entries {
		if e.finding != nil {
			if e.seen > 1 {
				e.finding.Count = e.seen
			}
			f.Report.Findings = append(f.Report.Findings, *e.finding)
		}
	}
	slices.SortFunc(f.Report.Findings, func(a, b results.Finding) int {
		return cmp.Or(cmp.Compare(a.Requirement, b.Requirement), cmp.Compare(a.Suite, b.Suite), cmp.Compare(a.File, b.File), cmp.Compare(a.Seen, b.Seen))
	})
	if len(f.entries) > maxFindings {
		f.Report.Notes = append(f.Report.Notes, fmt.Sprintf("only the first %d kinds of finding were looked into", maxFindings))
	}
}

// suspicion is a violation that a rerun has yet to confirm.
type suspicion struct {
	key string
	Case
}

// suspect returns a case's first violation; what follows one may be its consequence.
func suspect(suite string, p played) (suspicion, bool) {
	if len(p.violations) == 0 {
		return suspicion{}, false
	}
	return suspicion{keyOf(suite, principal(p.violations)), p.Case}, true
}

func principal(violations []specs.Violation) specs.Violation {
	if i := slices.IndexFunc(violations, func(v specs.Violation) bool { return v.Unenforced && v.Frame == violations[0].Frame }); i >= 0 {
		return violations[i]
	}
	return violations[0]
}

// keyOf tells findings apart: by the requirement, and by what was asked for, less the values in it.
func keyOf(suite string, v specs.Violation) string {
	return suite + " " + v.Requirement + " " + variable.ReplaceAllString(v.Acceptable, "")
}

// confirm plays a suspicion again, makes it as small as it can, and keeps it.
func (c *campaign) confirm(ctx context.Context, f *front, s suspicion) {
	t := f.cook.target
	var last *result
	holds := func(k Case) bool {
		res := f.play(ctx, k, f.careful(), true)
		if len(res.violations) == 0 || keyOf(t.Suite.Name, principal(res.violations)) != s.key {
			return false
		}
		last = res
		return true
	}
	if !holds(s.Case) {
		c.found.doubt(s.key)
		return
	}
	small := f.minimise(ctx, s.Case, holds)
	first := principal(last.violations)
	for _, v := range last.violations {
		if v.Frame != first.Frame {
			break
		}
		// The duty to refuse is one finding, however many rules it let pass.
		key := t.Suite.Name + " " + v.Requirement
		if v.Requirement == first.Requirement {
			key = s.key
		}
		finding := findingOf(t, v, last)
		c.found.add(key, finding, ".yaml", func(w io.Writer) error { return writeFile(w, t, finding, small) })
		c.found.mu.Lock()
		f.verdicts[v.Requirement] = f.verdicts[v.Requirement].Combine(v.Level.Broken())
		c.found.mu.Unlock()
	}
}

func findingOf(t *specs.Target, v specs.Violation, res *result) results.Finding {
	seen := v.Seen
	if v.Unenforced {
		seen = "did not enforce: " + seen
	}
	return results.Finding{
		Suite: t.Suite.Name, Requirement: v.Requirement, Level: v.Level, Impact: v.Impact, Side: codec.Server.String(), Frame: v.Frame, Kind: violation,
		Acceptable: t.Secrets.Scrub(v.Acceptable), Seen: t.Secrets.Scrub(seen), Transcript: res.transcript(),
	}
}

// minimise drops every step and every split that the case holds without, and puts the plainest opening and probe at its ends.
func (k *cook) minimise(ctx context.Context, c Case, holds func(Case) bool) Case {
	try := func(steps []Step) bool {
		smaller := Case{c.Seed, c.Prefix, steps}
		if _, possible := k.undo(smaller); !possible || len(steps) == 0 || ctx.Err() != nil || !holds(smaller) {
			return false
		}
		c = smaller
		return true
	}
	opening, probe := k.plainest(c.Prefix)
	if first := c.Steps[0]; !first.Login && !opening.Login && len(opening.Data) < len(first.Data) {
		try(slices.Concat([]Step{opening}, c.Steps[1:]))
	}
	for i := 1; i < len(c.Steps)-1; i++ {
		try(slices.Concat(c.Steps[:i], []Step{probe}))
	}
	for shrunk := true; shrunk; {
		shrunk = false
		for i := len(c.Steps) - 1; i >= 0; i-- {
			shrunk = try(slices.Delete(slices.Clone(c.Steps), i, i+1)) || shrunk
		}
	}
	for i := range c.Steps {
		if steps := slices.Clone(c.Steps); steps[i].Split > 0 {
			steps[i].Split = 0
			try(steps)
		}
	}
	return c
}
