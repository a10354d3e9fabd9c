// Package evidence turns what happened in a session into what people are shown: an entry of the report, a transcript and a capture.
package evidence

import (
	"io"
	"slices"

	"github.com/mqdrill/mqdrill/internal/netem/pcap"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// The length of a transcript, in lines.
const (
	shortTranscript = 60
	longTranscript  = 200
)

// Report words the outcome, with no secret in it.
func Report(o *specs.Outcome) results.Spec {
	spec := o.Spec
	r := results.Spec{
		ID: spec.ID, Suite: spec.Suite.Name, Target: o.Target.URL, Side: spec.Side.String(), Section: spec.Section,
		Title: spec.Title, Level: spec.Level(), Verdict: o.Verdict, Requirements: spec.Requirements(),
		Message: o.Scrub(o.Message), DurationMS: o.Duration.Milliseconds(), Cases: spec.Cases, Plots: o.Plots,
	}
	for _, f := range o.Failures {
		f.Acceptable, f.Seen = o.Scrub(f.Acceptable), o.Scrub(f.Seen)
		if f.InPassing {
			r.InPassing = append(r.InPassing, f)
			continue
		}
		r.Failures = append(r.Failures, f)
		if f.Requirement != "" && !slices.Contains(r.Requirements, f.Requirement) {
			r.Requirements = append(r.Requirements, f.Requirement)
		}
	}
	for i := range o.Trace.Events {
		if e := &o.Trace.Events[i]; e.Kind == netem.Remark && e.Flow == nil && len(r.Steps) < longTranscript {
			r.Steps = append(r.Steps, o.Scrub(e.Note))
		}
	}
	r.Features = features(o)
	if len(spec.Schemes) > 0 && !slices.Contains(spec.Schemes, o.Target.Scheme.Name) {
		r.Untried = spec.Schemes
	}
	for _, note := range o.Notes {
		r.Notes = append(r.Notes, o.Scrub(note))
	}
	if o.CleanUpErr != nil {
		r.Notes = append(r.Notes, "the clean-up failed: "+o.Scrub(o.CleanUpErr.Error()))
	}
	limit := longTranscript
	if o.Verdict == reports.Pass {
		limit = shortTranscript
	}
	r.Transcript = Transcript(o.Trace.Format, o.Trace.Events, o.Breaks, limit)
	for i := range r.Transcript {
		r.Transcript[i].Text = o.Scrub(r.Transcript[i].Text)
	}
	return r
}

// features returns the features that the spec found lacking, and those that it used and got a verdict with.
func features(o *specs.Outcome) map[string]bool {
	has := map[string]bool{}
	for _, feature := range o.Uses {
		if disclaimed := o.Target.Values.Text(feature) == "false"; disclaimed || o.Verdict.Judged() {
			has[feature.Key] = !disclaimed
		}
	}
	for key, value := range o.Facts {
		if value == "true" || value == "false" {
			has[key] = value == "true"
		}
	}
	return has
}

// WriteCapture writes the trace as pcapng.
func WriteCapture(o *specs.Outcome, w io.Writer) error {
	var name string
	var port uint16
	if suite := o.Target.Suite; suite.Span == nil { // or else each flow has its own
		name, port = suite.Name, suite.PlainPort(o.Target.Datagram())
	}
	capture := pcap.NewWriter(w, o.Epoch, name, port)
	capture.KeepWebSockets = o.Spec.Schemes != nil || slices.ContainsFunc(o.Trace.Events, func(e netem.Event) bool { return e.Text })
	for e := range o.Trace.WithHandshakes() {
		capture.Add(e)
	}
	return capture.Close()
}

// Requirements returns the whole catalogue with these verdicts. The rest are untested.
func Requirements(s *specs.Suite, verdicts map[string]reports.Verdict) []reports.Requirement {
	all := make([]reports.Requirement, len(s.Catalogue.Entries))
	for i, r := range s.Catalogue.Entries {
		r.Suite, r.Verdict = s.Name, r.Verdict.Combine(verdicts[r.ID])
		all[i] = r
	}
	return all
}
