// Package compare sets reports side by side: two releases of one product, or several products.
package compare

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/view"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

// Comparison sets reports side by side.
type Comparison struct {
	Columns []*Column
	// Releases is set when there are two reports, and the second is gated against the first.
	Releases bool
	Changes  []Change
}

// Column is one of the reports.
type Column struct {
	*view.Report
	// Name is its subject or, if that does not tell it from the others, its path.
	Name, Path string
	// Page is the file beside the comparison that shows it.
	Page string
}

// Source says where the report comes from.
func (c *Column) Source() string {
	source := c.Path
	if !c.Started.IsZero() {
		source += c.Started.UTC().Format(" of 2 January 2006, 15:04 UTC")
	}
	source += ", by mqdrill " + c.Tool
	if c.Net != "" {
		source += ", over the network " + c.Net
	}
	return source
}

// New compares the reports that were read from some paths.
func New(all []*results.Report, paths []string, releases bool) *Comparison {
	c, uses := &Comparison{Releases: releases}, map[string]int{}
	for i, r := range all {
		column := &Column{Report: view.Of(r), Path: paths[i]}
		column.Name = column.Subject()
		uses[column.Name]++
		c.Columns = append(c.Columns, column)
	}
	for _, column := range c.Columns {
		if uses[column.Name] > 1 {
			column.Name = column.Path
		}
	}
	if releases {
		c.Changes = changes(c.Columns[0], c.Columns[1])
	}
	return c
}

// Title names what is compared.
func (c *Comparison) Title() string {
	if c.Releases {
		return "From " + c.Columns[0].Name + " to " + c.Columns[1].Name
	}
	return words.Count(len(c.Columns), "product") + " compared"
}

// ExitCode gates a release on the one before it.
func (c *Comparison) ExitCode() int {
	if !c.Releases {
		return results.ExitPassed
	}
	next := c.Columns[1]
	empty := next.SpecTally().Judged() == 0 && (len(next.Specs) > 0 || next.Stats.Cases == 0 && next.Simulation == nil)
	switch {
	case slices.ContainsFunc(c.Changes, func(ch Change) bool { return ch.Blocking }):
		return results.ExitFailed
	case next.CutShort(), empty, slices.ContainsFunc(c.Changes, func(ch Change) bool { return ch.Kind == unjudged && ch.Known == "" }):
		return results.ExitNoVerdict
	}
	return results.ExitPassed
}

// Tone is the verdict whose colour the outcome takes.
func (c *Comparison) Tone() reports.Verdict {
	return map[int]reports.Verdict{results.ExitPassed: reports.Pass, results.ExitFailed: reports.Fail, results.ExitNoVerdict: reports.Error}[c.ExitCode()]
}

// Gate says in words what the exit code means.
func (c *Comparison) Gate() string {
	switch c.ExitCode() {
	case results.ExitFailed:
		return "the gate fails"
	case results.ExitNoVerdict:
		return "the new report is incomplete, so the gate does not pass"
	}
	return "the gate passes"
}

// Summary counts the changes.
func (c *Comparison) Summary() string {
	var parts []string
	for _, kind := range kinds {
		n := 0
		for _, ch := range c.Changes {
			if ch.Kind == kind {
				n++
			}
		}
		switch {
		case n == 0:
		case kind == fix && n > 1:
			parts = append(parts, strconv.Itoa(n)+" fixes")
		case kind == unjudged:
			parts = append(parts, words.Count(n, "spec")+" "+string(kind))
		default:
			parts = append(parts, words.Count(n, string(kind)))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no change")
}

// WriteJSON writes the changes and the matrix for scripts.
func (c *Comparison) WriteJSON(w io.Writer) error {
	out := struct {
		Format       int      `json:"format"`
		Columns      []string `json:"columns"`
		Reports      []string `json:"reports"`
		Changes      []Change `json:"changes"`
		Requirements []Row    `json:"requirements"`
	}{Format: 1, Changes: append([]Change{}, c.Changes...), Requirements: []Row{}}
	for _, column := range c.Columns {
		out.Columns, out.Reports = append(out.Columns, column.Name), append(out.Reports, column.Path)
	}
	for _, s := range c.Suites() {
		out.Requirements = append(out.Requirements, s.Rows...)
	}
	enc := json.NewEncoder(w)
	enc.SetIndent("", " ")
	return enc.Encode(out)
}
