package view

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

// Tally counts verdicts.
type Tally map[reports.Verdict]int

// Share is one verdict's part of a tally.
type Share struct {
	Verdict reports.Verdict
	N       int
}

// Shares lists the verdicts that occurred, in the order in which people read them.
func (t Tally) Shares() []Share {
	var out []Share
	for _, v := range []reports.Verdict{
		reports.Pass, reports.Fail, reports.Warn, reports.Error, reports.Inconclusive, reports.Skip, reports.NA, reports.Untested,
	} {
		if t[v] > 0 {
			out = append(out, Share{v, t[v]})
		}
	}
	return out
}

// Total counts every verdict.
func (t Tally) Total() int {
	total := 0
	for _, n := range t {
		total += n
	}
	return total
}

// Judged counts the verdicts that say how the target behaved.
func (t Tally) Judged() int { return t[reports.Pass] + t[reports.Warn] + t[reports.Fail] }

func (t Tally) String() string {
	var parts []string
	for _, s := range t.Shares() {
		parts = append(parts, fmt.Sprintf("%d %s", s.N, s.Verdict))
	}
	return strings.Join(parts, ", ")
}

// Requirement is an entry of a catalogue, with how it was judged.
type Requirement struct {
	reports.Requirement
	URL string
	// Binding is set if it binds the role on trial.
	Binding bool
	// Entries are the specs that cite it and the findings of it, those that broke it first.
	Entries []*Entry
	// Remark says why it was not judged, or what judged it if no spec did.
	Remark string
}

// Coverage is how much of a suite's catalogue, or of one section of it, was judged.
type Coverage struct {
	Name, Standard string
	// Side is the side on trial, or "" for both.
	Side string
	// Tally counts what binds that side. Enforced counts the rules of its peers that it was tried on, by our breaking them.
	Tally, Enforced Tally
	// Unnumbered counts, for a suite, what binds that side beyond its standard's numbered statements. Tally leaves that out.
	Unnumbered   Tally
	Requirements []Requirement
}

func (c *Coverage) add(q Requirement) {
	c.Requirements = append(c.Requirements, q)
	if q.Binding {
		c.Tally[q.Verdict]++
	} else if q.Verdict.Judged() {
		c.Enforced[q.Verdict]++
	}
}

// coverBy groups requirements under a name, in the order in which the names first occur.
func coverBy(requirements []Requirement, name func(Requirement) string) []Coverage {
	var out []Coverage
	index := map[string]int{}
	for _, q := range requirements {
		n := name(q)
		i, ok := index[n]
		if !ok {
			i, index[n] = len(out), len(out)
			out = append(out, Coverage{Name: n, Tally: Tally{}, Enforced: Tally{}})
		}
		out[i].add(q)
	}
	return out
}

func (r *Report) cover() {
	targets := map[string]results.Target{}
	for _, t := range r.Targets {
		if first, ok := targets[t.Suite]; ok && first.Side != t.Side {
			t.Side = ""
		}
		targets[t.Suite] = t
	}
	// A role such as "proxy" or "edge node" is on trial if one of its rules was judged, other than by our breaking it.
	taken, broken := map[key]bool{}, map[key]bool{}
	for _, e := range r.Entries {
		for _, f := range e.Failures {
			broken[key{e.Suite, f.Requirement}] = f.Unenforced
		}
	}
	for _, q := range r.Requirements {
		if q.Verdict.Judged() && !broken[key{q.Suite, q.ID}] || q.Verdict == reports.Inconclusive {
			taken[key{q.Suite, q.Binds}] = true
		}
	}
	all := make([]Requirement, len(r.Requirements))
	for i, q := range r.Requirements {
		side := targets[q.Suite].Side
		binding := side == "" || q.Binds == side || q.Binds == "both" || q.Binds != "client" && q.Binds != "server" && taken[key{q.Suite, q.Binds}]
		all[i] = Requirement{Requirement: q, URL: Link(q), Binding: binding, Entries: slices.Clone(r.citing[key{q.Suite, q.ID}])}
		slices.SortStableFunc(all[i].Entries, func(a, b *Entry) int { return b.count(q.ID) - a.count(q.ID) })
		all[i].Remark = r.remark(all[i])
	}
	r.Coverage = coverBy(all, func(q Requirement) string { return q.Suite })
	for i, c := range r.Coverage {
		r.Coverage[i].Standard, r.Coverage[i].Side = targets[c.Name].Standard, targets[c.Name].Side
		r.Coverage[i].countApart()
	}
}

func (c *Coverage) countApart() {
	c.Tally, c.Unnumbered = Tally{}, Tally{}
	for _, q := range c.Requirements {
		switch {
		case q.Binding && q.Unnumbered:
			c.Unnumbered[q.Verdict]++
		case q.Binding:
			c.Tally[q.Verdict]++
		}
	}
}

// count is 1 if the entry broke a requirement.
func (e *Entry) count(id string) int {
	if slices.ContainsFunc(e.Failures, func(f reports.Failure) bool { return f.Requirement == id }) {
		return 1
	}
	return 0
}

func (r *Report) remark(q Requirement) string {
	i := slices.IndexFunc(q.Entries, func(e *Entry) bool { return e.Own().Verdict == q.Verdict })
	switch {
	case q.Verdict.Judged() && !slices.ContainsFunc(q.Entries, func(e *Entry) bool { return e.Verdict.Judged() }):
		return "Judged by the monitor, which watches all traffic."
	case q.Verdict.Judged():
		return ""
	case q.Unobservable != "":
		return "The wire cannot show it: " + q.Unobservable
	case q.Unjudged != "":
		return "No spec judges it: " + q.Unjudged
	case i >= 0 && len(q.Entries[i].Untried) > 0:
		return "Not tried: it needs a run over " + strings.Join(q.Entries[i].Untried, " or ") + "."
	case i >= 0:
		return "Not judged: " + words.FirstLine(q.Entries[i].Own().Message)
	case len(q.Entries) > 0:
		return "Not judged: the specs that cite it did not get as far as its situation."
	case !q.Binding:
		return "Not judged: it binds a role that was not on trial (" + q.Binds + ")."
	case len(r.Specs) == 0:
		return "Not judged: this traffic does not show it."
	case r.Filtered, r.Shard.Count > 1:
		return "Not judged: no spec that ran brings its situation about."
	}
	return "Not judged: no spec for this target brings its situation about."
}

// Sections splits a suite's coverage by the first two levels of the standard's sections.
func (c Coverage) Sections() []Coverage {
	return coverBy(c.Requirements, func(q Requirement) string {
		levels := strings.SplitN(q.Section, ".", 3)
		if len(levels) < 3 || !words.StartsWithDigit(levels[2]) {
			return q.Section
		}
		return levels[0] + "." + levels[1]
	})
}

// Whole names what the tally counts: "110 requirements on the server".
func (c Coverage) Whole() string {
	whole := words.Count(c.Tally.Total(), "requirement")
	if c.Side == "client" || c.Side == "server" {
		whole += " on the " + c.Side
	}
	return whole
}

func (c Coverage) String() string {
	text := fmt.Sprintf("%d of %s judged: %s", c.Tally.Judged(), c.Whole(), c.Tally)
	if t := c.Unnumbered; t.Total() > 0 {
		text += fmt.Sprintf("; %d of %d unnumbered: %s", t.Judged(), t.Total(), t)
	}
	if len(c.Enforced) > 0 {
		text += fmt.Sprintf("; enforcing its peers' rules: %s", c.Enforced)
	}
	return text
}
