package results

import (
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/simulation"
	"github.com/mqdrill/mqdrill/reports"
)

// measure completes the report's simulation and judges its thresholds, unless that is done. They
// are about the whole run, so a shard and a run that was cut short leave them unjudged.
func (r *Report) measure() {
	s := r.Simulation
	if s == nil || len(r.Specs) > 0 {
		return
	}
	s.Derive()
	all, _ := s.Total("")
	r.Stats.Cases = int(all.Counts.Sent)
	if r.Shard.Count > 1 || r.cutShort() {
		return
	}
	uses := map[string]int{}
	for _, t := range s.Thresholds {
		spec := r.judge(t)
		if uses[spec.ID]++; uses[spec.ID] > 1 {
			spec.ID += fmt.Sprint("-", uses[spec.ID])
		}
		r.Specs = append(r.Specs, spec)
	}
}

// judge gives a threshold's outcome as a spec, so that every form, --known and comparisons take it as they do any other.
func (r *Report) judge(t simulation.Threshold) Spec {
	measured, met := t.Judge(r.Simulation)
	spec := Spec{
		ID: r.Command + "/" + strings.TrimPrefix(t.Of+"/"+t.Metric, "/"), Suite: r.Command, Section: "Thresholds",
		Title: t.String(), Level: reports.Must, Verdict: reports.Pass, Message: measured,
	}
	switch {
	case measured == "":
		spec.Verdict, spec.Message = reports.Inconclusive, "there was nothing to measure: no message with a stamp was due to a subscriber, or none came"
	case !met:
		spec.Verdict, spec.Failures = reports.Fail, []reports.Failure{{Level: reports.Must, Impact: impactOf(t), Acceptable: t.String(), Seen: measured}}
	}
	return spec
}

func impactOf(t simulation.Threshold) reports.Impact {
	switch t.Metric {
	case "delivered", "received", "lost", "failed":
		return reports.Loss
	case "duplicated", "reordered":
		return reports.Corruption
	}
	return reports.Interop
}
