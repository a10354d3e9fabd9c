// Package view arranges and words a report once, for all of its forms.
package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

// Report is a report as people are shown it.
type Report struct {
	*results.Report
	// Entries are the specs and then the findings, and Open those that ended inconclusive or in an error.
	Entries, Open []*Entry
	Causes        []*Cause
	Coverage      []Coverage

	catalogue map[key]*reports.Requirement
	citing    map[key][]*Entry
	exitCode  int
}

// key identifies a requirement: one id can mean different things in two suites.
type key struct{ suite, id string }

// Of arranges a concluded report.
func Of(report *results.Report) *Report {
	r := &Report{Report: report, catalogue: map[key]*reports.Requirement{}, citing: map[key][]*Entry{}, exitCode: report.ExitCode()}
	for i, q := range r.Requirements {
		r.catalogue[key{q.Suite, q.ID}] = &r.Requirements[i]
	}
	runs, anchors := map[string]int{}, map[string]int{}
	for _, s := range r.Specs {
		runs[s.ID]++
	}
	for i, s := range report.Entries() {
		e := &Entry{
			Spec: s, Name: s.ID, Anchor: words.Printable(s.ID), Finding: i >= len(r.Specs), Blocks: r.Blocks(s),
			Broken: r.breaches(s.Suite, s.Failures), Passing: r.breaches(s.Suite, s.InPassing),
		}
		if runs[s.ID] > 1 {
			e.Name += " at " + s.Target
		}
		if anchors[s.ID]++; anchors[s.ID] > 1 {
			e.Anchor += "~" + strconv.Itoa(anchors[s.ID])
		}
		for _, id := range s.Requirements {
			r.citing[key{s.Suite, id}] = append(r.citing[key{s.Suite, id}], e)
		}
		if e.open() {
			r.Open = append(r.Open, e)
		}
		r.Entries = append(r.Entries, e)
	}
	r.gatherCauses()
	r.cover()
	return r
}

// CutShort reports whether the command did not reach its end.
func (r *Report) CutShort() bool { return r.Interrupted || len(r.Problems) > 0 }

// SpecTally counts the specs' verdicts.
func (r *Report) SpecTally() Tally {
	t := Tally{}
	for _, s := range r.Specs {
		t[s.Verdict]++
	}
	return t
}

// Subject names what the report is about: the product, or else the targets.
func (r *Report) Subject() string {
	if s := r.Simulation; s != nil && s.Name != "" && r.Report.Product == (results.Product{}) {
		return s.Name
	}
	var urls []string
	for _, t := range r.Targets {
		if t.URL != "" && !slices.Contains(urls, t.URL) {
			urls = append(urls, t.URL)
		}
	}
	return cmp.Or(r.Product(), words.Some(urls, 3), strings.TrimSpace("mqdrill "+r.Command))
}

// Work says what was done, and in what time.
func (r *Report) Work() string {
	if r.Simulation != nil {
		return r.simulated()
	}
	if r.Durability != nil {
		return r.disrupted()
	}
	took := " in " + words.Duration(r.DurationMS)
	if len(r.Specs) > 0 {
		return words.Count(len(r.Specs), "spec") + took + ": " + r.SpecTally().String()
	}
	var done string
	switch r.Command {
	case "run":
		return "no spec ran"
	case "check", "replay", "proxy":
		done = words.Count(r.Stats.Cases, "packet")
	default:
		done = words.Count(r.Stats.Cases, "case")
	}
	return done + took + ": " + words.Count(len(r.Findings), "finding")
}

// Headline is the result in a word or two. A simulation judges no standard, so it goes by its thresholds.
func (r *Report) Headline() string {
	switch tally := r.SpecTally(); {
	case r.Durability != nil:
		return r.claimHeadline()
	case r.Simulation == nil:
		return string(r.Result)
	case tally[reports.Fail] > 0:
		return "thresholds missed"
	case len(r.Missing) > 0:
		return "incomplete"
	case tally[reports.Pass] > 0:
		return "thresholds met"
	}
	return "measured"
}

// Tone is the verdict whose colour the headline takes.
func (r *Report) Tone() reports.Verdict {
	switch {
	case r.Result == results.Nonconformant, r.SpecTally()[reports.Fail] > 0, r.Durability != nil && len(r.Findings) > 0:
		return reports.Fail
	case r.Result == results.Conformant, r.Simulation != nil && len(r.Missing) == 0, r.Headline() == claimHeld:
		return reports.Pass
	}
	return reports.Warn
}

// Gate says in words what the exit code means.
func (r *Report) Gate() string {
	switch {
	case r.exitCode == results.ExitInterrupted:
		return "interrupted, so the gate does not pass"
	case r.exitCode == results.ExitFailed:
		return "the gate fails"
	case r.exitCode == results.ExitNoVerdict:
		return "no verdict, so the gate does not pass"
	case slices.ContainsFunc(r.Causes, func(c *Cause) bool { return c.Caveat() == "not gated" }):
		return "the gate passes, as it is only for " + r.GatedImpacts()
	case r.Tone() == reports.Fail:
		return "the gate passes, as every failure is known"
	}
	return "the gate passes"
}

// GatedImpacts lists what --fail-on chose.
func (r *Report) GatedImpacts() string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(r.FailOn), "[]"), " ", ", ")
}

// Remark is a list of sentences about the whole report.
type Remark struct {
	Title string
	Items []string
	// Verdict is Fail or Error for what keeps the gate from passing.
	Verdict reports.Verdict
}

// Obstacles are what keeps the gate from passing, and belongs to no spec.
func (r *Report) Obstacles() []Remark {
	return filled(
		Remark{"Problems", r.Problems, reports.Error},
		Remark{"Claimed by the profile, and lacking", r.Unmet, reports.Fail},
		Remark{"Listed as known failures, and no longer failing in that way; --write-known takes them out", r.Stale, reports.Fail},
		Remark{"No longer judged, though the list of known failures records them; --write-known accepts that", r.Unjudged, reports.Fail},
	)
}

// Remarks change no verdict.
func (r *Report) Remarks() []Remark {
	var unspoken []string
	for _, t := range r.Targets {
		if t.Unspoken != "" {
			unspoken = append(unspoken, fmt.Sprintf("%s at %s: %s", t.Suite, t.URL, t.Unspoken))
		}
	}
	return filled(Remark{"Notes", r.Notes, ""}, Remark{"Not run", unspoken, ""}, Remark{"What would complete the result", r.Missing, ""})
}

func filled(remarks ...Remark) []Remark {
	return slices.DeleteFunc(remarks, func(m Remark) bool { return len(m.Items) == 0 })
}
