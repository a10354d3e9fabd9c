package view

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

// Entry is a spec or a finding. Every form explains the two alike.
type Entry struct {
	results.Spec
	// Name is the id, with the target if the spec ran against several.
	Name    string
	Anchor  string
	Finding bool
	// Blocks says that it fails the gate.
	Blocks          bool
	Broken, Passing []Breach
	Causes          []*Cause
}

// Troubled reports whether a reader has to look at the entry.
func (e *Entry) Troubled() bool {
	return len(e.Failures) > 0 || e.Verdict.Judged() && e.Verdict != reports.Pass || e.open()
}

func (e *Entry) open() bool {
	own := e.Own().Verdict
	return own == reports.Error || own == reports.Inconclusive
}

// Breach is a failure with its requirement's entry in the catalogue.
type Breach struct {
	reports.Failure
	Summary, Section, URL string
	// Listed says that the catalogue has the requirement.
	Listed bool
}

// Heading names the requirement and how it was broken.
func (b Breach) Heading() string {
	if b.Requirement == "" || !b.Listed && b.Impact == reports.Crash {
		return ""
	}
	verb := "broke"
	if b.Unenforced {
		verb = "did not enforce"
	}
	where := string(b.Level)
	if words.StartsWithDigit(b.Section) {
		where += ", section " + b.Section
	} else if b.Section != "" {
		where += ", " + b.Section
	}
	return fmt.Sprintf("%s %s (%s)", verb, b.Requirement, where)
}

// breaches tells each broken requirement once, though the spec and the monitor
// may both have seen it, and what happened once for all the requirements that it broke.
func (r *Report) breaches(suite string, failures []reports.Failure) (out []Breach) {
	for _, f := range failures {
		if slices.ContainsFunc(out, func(b Breach) bool { return b.Requirement == f.Requirement && b.Impact == f.Impact }) {
			continue
		}
		if last := len(out) - 1; last >= 0 && !f.InPassing && out[last].Acceptable == f.Acceptable && out[last].Seen == f.Seen {
			out[last].Acceptable, out[last].Seen = "", ""
		}
		b := Breach{Failure: f}
		if q := r.catalogue[key{suite, f.Requirement}]; q != nil {
			b.Summary, b.Section, b.URL, b.Listed = q.Summary, q.Section, Link(*q), true
		}
		out = append(out, b)
	}
	return out
}

// Marked returns the transcript with a line at which each failure was found. A monitor's is marked already.
func (e *Entry) Marked(failures []reports.Failure) []results.Line {
	lines := slices.Clone(e.Transcript)
	for _, f := range failures {
		if len(lines) == 0 || slices.ContainsFunc(e.Transcript, breaks(f)) && (f.Monitor || e.Finding) {
			continue
		}
		text := "went wrong here: " + words.FirstLine(f.Seen)
		if i := slices.IndexFunc(lines, func(l results.Line) bool { return l.Kind == results.LineNote && l.Text == text }); i >= 0 {
			lines[i].Breaks = append(slices.Clip(lines[i].Breaks), f.Requirement)
			continue
		}
		place := slices.IndexFunc(lines, func(l results.Line) bool { return f.AtMS > 0 && l.AtMS > f.AtMS })
		if place <= 0 {
			place = len(lines)
		}
		mark := results.Line{AtMS: max(f.AtMS, lines[place-1].AtMS), Kind: results.LineNote, Text: text}
		if f.Requirement != "" {
			mark.Breaks = []string{f.Requirement}
		}
		lines = slices.Insert(lines, place, mark)
	}
	return lines
}

func breaks(f reports.Failure) func(results.Line) bool {
	return func(l results.Line) bool { return slices.Contains(l.Breaks, f.Requirement) }
}

// Excerpt returns about limit lines of the transcript: those that lead up to the first of some failures, or else the last ones.
func (e *Entry) Excerpt(failures []reports.Failure, limit int) []results.Line {
	lines := e.Marked(failures)
	end := len(lines)
	if len(failures) > 0 {
		if i := slices.IndexFunc(lines, breaks(failures[0])); i >= 0 {
			end = min(end, max(i+1+limit/8, limit))
		}
	}
	shown := telling(lines[:end], limit)
	var out []results.Line
	next := 0
	for _, i := range append(shown, len(lines)) {
		if i > next {
			out = append(out, results.Line{AtMS: lines[next].AtMS, Kind: results.LineNote, Text: "(" + words.Count(i-next, "line") + " left out)"})
		}
		next = i + 1
		if i < len(lines) {
			out = append(out, lines[i])
		}
	}
	return out
}

// telling picks about limit of the last lines. While a spec waits for what never comes there are only
// keep-alives, so it prefers those before a long silence. The last fault that we injected is often half of the story.
func telling(lines []results.Line, limit int) (picked []int) {
	const longSilence = 5000 // in milliseconds
	silence := len(lines)
	for i := len(lines) - 1; i > max(len(lines)-2*limit, 0); i-- {
		if lines[i].AtMS-lines[i-1].AtMS >= longSilence {
			silence = i
		}
	}
	after := max(silence, len(lines)-limit/4)
	start := max(silence-limit+len(lines)-after, 0)
	fault := start - 1
	for fault >= 0 && lines[fault].Kind != results.LineFault {
		fault--
	}
	for i, l := range lines {
		if i == fault || start <= i && (i < silence || i >= after || len(l.Breaks) > 0 || l.Kind == results.LineFault || len(lines) <= limit) {
			picked = append(picked, i)
		}
	}
	return picked
}

// Text words a transcript.
func Text(transcript []results.Line) []string {
	lines := make([]string, len(transcript))
	for i, l := range transcript {
		lines[i] = l.String()
	}
	return lines
}
