// Package forecast tells what will become of a spec, without the target.
package forecast

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/mqdrill/mqdrill/internal/specs/callsite"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// Forecast is what can be told of a spec without the target.
type Forecast struct {
	// Verdict is set if the profile and the flags leave the spec only one, skip or na. Why is then its message.
	Verdict reports.Verdict
	Why     string
	// Needs are the keys of the profile that the spec uses.
	Needs []string

	first initiative
}

// initiative is the first thing that a spec waits for a device to do by itself.
type initiative struct {
	action, did string
	after       string // what we have sent before it, and the faults that are aimed
}

// Of rehearses a spec against the reference, in virtual time, with the target's settings.
func Of(ctx context.Context, t *specs.Target, spec *specs.Spec) (f Forecast) {
	if len(spec.Schemes) > 0 && !slices.Contains(spec.Schemes, t.Scheme.Name) && !t.Reference {
		return Forecast{Verdict: reports.NA, Why: "it applies only over " + strings.Join(spec.Schemes, ", ")}
	}
	if why := t.Lacks(spec); why != "" {
		return Forecast{Verdict: reports.Skip, Why: why}
	}
	if t.Suite.Span != nil || t.Reference {
		return f
	}
	if spec.Loads && !t.Loopback() && t.Values.Text(specs.Heavy) != "true" {
		return Forecast{Verdict: reports.Skip, Why: specs.Heavy.Remedy()}
	}
	if spec.Loads || spec.Generated { // they are many or long, and use no fixture
		return f
	}
	reference := *protocols.ReferenceTarget(spec)
	reference.Values = t.Values
	var judged bool
	o := specs.Job{Spec: spec, Target: &reference, Asserted: func(callsite.Location, bool) { judged = true }}.Run(ctx)
	f.Needs, f.first = slices.Compact(slices.Sorted(slices.Values(o.Needs))), initiative{spec.Suite.Name + "/" + spec.Action, o.FirstWait.Did, o.FirstWait.After}
	if t.Physical() && t.Profile.Hooks.Reset.Text != "" {
		f.Needs = append(f.Needs, "hooks.reset")
	}
	if o.Declined && !judged {
		f.Verdict, f.Why = o.Verdict, o.Message
	}
	return f
}

// Habits is what a physical device has been waited for in a run.
type Habits struct {
	mu     sync.Mutex
	missed map[initiative]string // the spec that waited in vain
}

// Run runs a job against a physical device, but ends it before it costs the device a reset if it could only be skipped.
// A wait counts for another only if all that leads up to it is the same.
func (h *Habits) Run(ctx context.Context, job specs.Job) *specs.Outcome {
	f := Of(ctx, job.Target, job.Spec)
	h.mu.Lock()
	earlier := h.missed[f.first]
	h.mu.Unlock()
	job.Before = func(s *specs.Session) {
		switch {
		case f.Verdict == reports.NA:
			s.NA("%s", f.Why)
		case f.Verdict != "":
			s.Skip("%s", f.Why)
		case earlier != "":
			s.Note("it was not run, as %s had waited for that in vain", earlier)
			s.Idle("%s", f.first.did)
		}
	}
	o := job.Run(ctx)
	if o.FirstWait.Missed && o.FirstWait.Did == f.first.did {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.missed == nil {
			h.missed = map[initiative]string{}
		}
		h.missed[f.first] = job.Spec.ID
	}
	return o
}
