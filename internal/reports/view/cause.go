package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

// Cause is a cause with the entries that show it.
type Cause struct {
	results.Cause
	Anchor string
	// Blocks says that it fails the gate.
	Blocks  bool
	Entries []*Entry
	// Best is the entry with the shortest transcript, and Broken what that shows.
	Best   *Entry
	Broken []Breach
}

// gatherCauses keeps the report's order, the worst first, but puts what is known last.
func (r *Report) gatherCauses() {
	for _, found := range r.FindCauses() {
		c := &Cause{Cause: found, Best: r.Entries[found.Evidence[0].Entry], Broken: r.breaches(found.Suite, found.Evidence[0].Failures)}
		for _, evidence := range found.Evidence {
			e := r.Entries[evidence.Entry]
			c.Entries, e.Causes = append(c.Entries, e), append(e.Causes, c)
			c.Blocks = c.Blocks || e.Blocks && slices.ContainsFunc(evidence.Failures, func(f reports.Failure) bool { return f.Known == "" && r.Gates(f) })
		}
		r.Causes = append(r.Causes, c)
	}
	slices.SortStableFunc(r.Causes, func(a, b *Cause) int { return cmp.Compare(min(len(a.Known), 1), min(len(b.Known), 1)) })
	for i, c := range r.Causes {
		c.Anchor = fmt.Sprint("cause-", i+1)
	}
}

// Name is the impact or, in a report without impacts, the verdict.
func (c *Cause) Name() string { return cmp.Or(string(c.Impact), string(c.Level.Broken())) }

// Caveat says why the cause does not fail the gate.
func (c *Cause) Caveat() string {
	switch {
	case c.Known != "":
		return "known"
	case c.Level != reports.Must:
		return "warning"
	case !c.Blocks:
		return "not gated"
	}
	return ""
}

// Label is the name with its caveat.
func (c *Cause) Label() string {
	if caveat := c.Caveat(); caveat != "" {
		return c.Name() + " (" + caveat + ")"
	}
	return c.Name()
}

// Tone is the verdict whose colour the cause takes.
func (c *Cause) Tone() reports.Verdict {
	if c.Known != "" {
		return reports.Skip
	}
	return c.Level.Broken()
}

// Where names some of the specs or findings that show the cause.
func (c *Cause) Where(most int) string {
	var names []string
	for _, e := range c.Entries {
		if e.Finding {
			names = append(names, e.Name+": "+e.Title)
		} else {
			names = append(names, e.Name)
		}
	}
	where := words.Some(names, most)
	if c.InPassing > 0 {
		where += "; seen in passing in " + words.Count(c.InPassing, "other spec")
	}
	return where
}

// Excerpt returns the lines of the shortest transcript that lead up to where it went wrong.
func (c *Cause) Excerpt(limit int) []results.Line {
	return c.Best.Excerpt(c.Evidence[0].Failures, limit)
}

// Impacts counts the causes of each impact, the worst first.
func (r *Report) Impacts() (shares []Share) {
	for _, impact := range reports.Impacts {
		share := Share{Verdict: reports.Verdict(impact)}
		for _, c := range r.Causes {
			if c.Impact == impact {
				share.N++
			}
		}
		if share.N > 0 {
			shares = append(shares, share)
		}
	}
	return shares
}

// CauseCount sums up the causes: "3 causes: 1 loss, 2 leniency; 1 known".
func (r *Report) CauseCount() string {
	var parts []string
	for _, s := range r.Impacts() {
		parts = append(parts, fmt.Sprintf("%d %s", s.N, s.Verdict))
	}
	text := strings.TrimSuffix(words.Count(len(r.Causes), "cause")+": "+strings.Join(parts, ", "), ": ")
	if i := slices.IndexFunc(r.Causes, func(c *Cause) bool { return c.Known != "" }); i >= 0 {
		text += fmt.Sprintf("; %d known", len(r.Causes)-i)
	}
	return text
}
