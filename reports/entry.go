package reports

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// entry is a spec or a finding. Every form explains the two alike, so each is written once, against this.
type entry struct {
	Spec
	// Name is the id, with the target if the spec ran against several.
	Name    string
	Finding bool
	// Blocks says that it fails the gate.
	Blocks bool
	Broken []broken
}

// broken is a failure with its requirement's entry in the catalogue.
type broken struct {
	Failure
	Summary, Section string
}

// Heading names the requirement and how it was broken.
func (b broken) Heading() string {
	if b.Requirement == "" {
		return ""
	}
	verb := "broke"
	if b.Unenforced {
		verb = "did not enforce"
	}
	where := string(b.Level)
	if b.Section != "" {
		where += ", section " + b.Section
	}
	return fmt.Sprintf("%s %s (%s)", verb, b.Requirement, where)
}

// requirementKey identifies a requirement: one id can mean different things in two suites.
type requirementKey struct{ suite, id string }

func (q Requirement) key() requirementKey { return requirementKey{q.Suite, q.ID} }

// entries lists the specs and then the findings.
func (r *Report) entries() []entry {
	catalogue := make(map[requirementKey]Requirement, len(r.Requirements))
	for _, q := range r.Requirements {
		catalogue[q.key()] = q
	}
	all := r.Entries()
	runs := make(map[string]int, len(r.Specs))
	for _, s := range r.Specs {
		runs[s.ID]++
	}
	out := make([]entry, len(all))
	for i, s := range all {
		out[i] = entry{Spec: s, Name: s.ID, Finding: i >= len(r.Specs), Blocks: r.Blocks(s)}
		if runs[s.ID] > 1 {
			out[i].Name += " at " + s.Target
		}
		out[i].Broken = breaches(s, catalogue)
	}
	return out
}

// breaches tells each broken requirement once, though the spec and the monitor
// may both have seen it, and what happened once for all the requirements that it broke.
func breaches(s Spec, catalogue map[requirementKey]Requirement) (out []broken) {
	for _, f := range s.Failures {
		if slices.ContainsFunc(out, func(b broken) bool { return b.Requirement == f.Requirement }) {
			continue
		}
		if last := len(out) - 1; last >= 0 && out[last].Acceptable == f.Acceptable && out[last].Seen == f.Seen {
			out[last].Acceptable, out[last].Seen = "", ""
		}
		q := catalogue[requirementKey{s.Suite, f.Requirement}]
		out = append(out, broken{f, q.Summary, q.Section})
	}
	return out
}

// asSpec describes a finding as a failed spec.
func (r *Report) asSpec(f Finding) Spec {
	title := cmp.Or(f.Kind, "violation")
	if f.Side != "" {
		title += " by the " + f.Side
	}
	if f.Frame > 0 {
		title += fmt.Sprintf(" in frame %d", f.Frame)
	}
	transcript := f.Transcript
	if f.Flow > 0 && f.Flow <= len(r.Flows) {
		flow := r.Flows[f.Flow-1]
		title += fmt.Sprintf(", %s to %s", flow.Client, flow.Server)
		if transcript == nil {
			transcript = flow.Transcript
		}
	}
	if f.Count > 1 {
		title += fmt.Sprintf(" (%d times)", f.Count)
	}
	s := Spec{
		ID: f.Suite + "/" + cmp.Or(f.Requirement, f.Kind), Suite: f.Suite, Side: f.Side, Title: title,
		Level: f.Level, Verdict: f.Level.Broken(), Impact: f.Impact, Message: f.Seen, Known: f.Known,
		Failures:   []Failure{{Requirement: f.Requirement, Level: f.Level, Impact: f.Impact, Acceptable: f.Acceptable, Seen: f.Seen, Known: f.Known}},
		Transcript: transcript, Capture: f.File, Rerun: f.Rerun,
	}
	if f.Requirement != "" {
		s.Requirements = []string{f.Requirement}
	}
	return s
}

// troubled reports whether a reader has to look at a verdict.
func (v Verdict) troubled() bool { return v == Fail || v == Warn || v == Error || v == Inconclusive }

// troubles returns the entries that need attention: first what fails the gate, last what is known.
func troubles(entries []entry) []entry {
	out := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !e.Verdict.troubled() })
	slices.SortStableFunc(out, func(a, b entry) int { return cmp.Compare(b.weight(), a.weight()) })
	return out
}

func (e entry) weight() int {
	if e.Known != "" {
		return -1
	}
	return slices.Index(Verdicts, e.Verdict)
}

// explain gives, as harmless lines, all that is needed to understand a verdict and to reproduce it.
func (e entry) explain(transcriptLines int) []string {
	var out []string
	field := func(name, value string) {
		if value == "" {
			return
		}
		for _, line := range printableLines(value) {
			out = append(out, fmt.Sprintf("%-12s%s", name, line))
			name = ""
		}
	}
	for _, b := range e.Broken {
		if b.Requirement != "" {
			field("requirement", b.Heading()+"\n"+b.Summary)
		}
		field("acceptable", b.Acceptable)
		field("happened", b.Seen)
	}
	if len(e.Broken) == 0 {
		field("happened", e.Message)
	}
	for _, a := range e.Attempts {
		field("earlier try", string(a.Verdict)+": "+a.Message)
	}
	field("note", strings.Join(e.Notes, "\n"))
	field("known", e.Known)
	out = append(out, excerpt(e.Transcript, transcriptLines)...)
	field("capture", e.Capture)
	field("rerun", e.Rerun)
	return out
}
