package results

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/reports"
)

// Entries returns the specs, and then each finding as a spec that failed.
func (r *Report) Entries() []Spec {
	all := slices.Grow(slices.Clone(r.Specs), len(r.Findings))
	for _, f := range r.Findings {
		all = append(all, r.asSpec(f))
	}
	return all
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
		Failures:   []reports.Failure{{Requirement: f.Requirement, Level: f.Level, Impact: f.Impact, Acceptable: f.Acceptable, Seen: f.Seen, Known: f.Known}},
		Transcript: transcript, Capture: f.File, Rerun: f.Rerun,
	}
	if f.Requirement != "" {
		s.Requirements = []string{f.Requirement}
	}
	return s
}

// rateFindings gives an impact to each finding whose finder gave none. One of a stored report of the first release may stay without.
func (r *Report) rateFindings() {
	impacts := map[requirementKey]reports.Impact{}
	for _, q := range r.Requirements {
		impacts[keyOf(q)] = q.Impact
	}
	byKind := map[string]reports.Impact{"crash": reports.Crash, "hang": reports.Crash, "difference": reports.Interop}
	for i := range r.Findings {
		f := &r.Findings[i]
		f.Impact = cmp.Or(f.Impact, byKind[f.Kind], impacts[requirementKey{f.Suite, f.Requirement}])
	}
}
