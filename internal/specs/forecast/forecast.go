// Package forecast tells what will become of a spec, without the target.
package forecast

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/callsite"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/seat"
	"github.com/mqdrill/mqdrill/netem"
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

	// login names the shared login that the spec can start with.
	login string
	// faults and sent say how far the spec is from the plainest exchange: by the faults that it aims, and by the bytes that it sends.
	faults, sent int
}

// Of rehearses a spec against the reference, in virtual time, with the target's settings.
func Of(ctx context.Context, t *specs.Target, spec *specs.Spec) (f Forecast) {
	if len(spec.Schemes) > 0 && !slices.Contains(spec.Schemes, t.Scheme.Name) && !t.Reference {
		return Forecast{Verdict: reports.NA, Why: "it applies only over " + strings.Join(spec.Schemes, ", ")}
	}
	if why := t.Lacks(spec); why != "" {
		return Forecast{Verdict: reports.Skip, Why: why}
	}
	if t.Suite.Span != nil || t.Reference && t.Side == codec.Server {
		return f
	}
	if spec.Loads && !t.Loopback() && t.Values.Text(profiles.HeavyLoad) != "true" {
		return Forecast{Verdict: reports.Skip, Why: profiles.HeavyLoad.Remedy()}
	}
	if spec.Loads || spec.Generated { // they are many or long, and use no fixture
		return f
	}
	var judged bool
	job := rehearse(t, spec, seat.Rehearsal{})
	job.Asserted = func(callsite.Location, bool) { judged = true }
	o := job.Run(ctx)
	f.Needs, f.login = slices.Compact(slices.Sorted(slices.Values(o.Needs))), o.Course.Login
	if t.Physical() && t.Profile.Hooks.Reset.Text != "" {
		f.Needs = append(f.Needs, "hooks.reset")
	}
	if o.Declined && !judged {
		f.Verdict, f.Why = o.Verdict, o.Message
	}
	for _, e := range o.Trace.Events {
		if e.Kind == netem.Injected {
			f.faults++
		} else if e.From == codec.Server {
			f.sent += len(e.Data)
		}
	}
	return f
}

// standIn returns the reference peer for a spec, with the target's settings and, if it is not secure, its scheme.
func standIn(t *specs.Target, spec *specs.Spec) *specs.Target {
	placed := *spec
	if !t.Scheme.Secure {
		placed.Schemes = []string{t.Scheme.Name}
	}
	reference := protocols.ReferenceTarget(&placed)
	reference.Values = t.Values
	return reference
}

// rehearse returns a job in which a wait for the device to act by itself is longer than any other, and so can be told from them.
func rehearse(t *specs.Target, spec *specs.Spec, r seat.Rehearsal) specs.Job {
	reference := standIn(t, spec)
	reference.Values = maps.Clone(t.Values)
	reference.Values[profiles.DeviceWait.Key] = max(t.Values.Duration(profiles.DeviceWait), 2*t.Values.Duration(profiles.Patience)).String()
	return specs.Job{Spec: spec, Target: reference, Rehearsal: r}
}
