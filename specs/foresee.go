package specs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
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

// course is what a session has met on its way.
type course struct {
	needs    []string
	declined bool // it ended over the profile
	first    initiative
	missed   bool // the device stayed connected, and never did that
}

// Foresee rehearses a spec against the reference, in virtual time, with the target's settings.
func (t *Target) Foresee(ctx context.Context, spec *Spec) (f Forecast) {
	if len(spec.Schemes) > 0 && !slices.Contains(spec.Schemes, t.Scheme.Name) && !t.Reference {
		return Forecast{Verdict: reports.NA, Why: "it applies only over " + strings.Join(spec.Schemes, ", ")}
	}
	if why := t.lacks(spec); why != "" {
		return Forecast{Verdict: reports.Skip, Why: why}
	}
	if t.Suite.Span != nil || t.Reference {
		return f
	}
	if spec.Loads && !t.Loopback() && t.Values.Text(Heavy) != "true" {
		return Forecast{Verdict: reports.Skip, Why: lacking(Heavy)}
	}
	if spec.Loads || spec.Generated { // they are many or long, and use no fixture
		return f
	}
	reference := *ReferenceTarget(spec)
	reference.Values = t.Values
	var judged bool
	o := Job{Spec: spec, Target: &reference, Asserted: func(Location, bool) { judged = true }}.Run(ctx)
	f.Needs, f.first = slices.Compact(slices.Sorted(slices.Values(o.course.needs))), o.course.first
	if t.Physical() && t.Profile.Hooks.Reset.Text != "" {
		f.Needs = append(f.Needs, "hooks.reset")
	}
	if o.course.declined && !judged {
		f.Verdict, f.Why = o.Verdict, o.Message
	}
	return f
}

func lacking(s *Setting) string {
	return fmt.Sprintf("set %s.%s in a profile: %s", s.Section, s.Key, s.Help)
}

// noteInitiative records how the spec's first wait for the device went.
func (s *Session) noteInitiative(did string, wait func() (missed bool)) {
	c := &s.out.course
	if c.first.did != "" {
		wait()
		return
	}
	var after strings.Builder
	for _, e := range s.Events() {
		if e.Kind == netem.Packet && e.From == codec.Server {
			fmt.Fprint(&after, e.Format(s.Target.Scheme.Format).Type(e.From, e.Data), len(e.Data), " ")
		}
	}
	for _, conn := range s.conns {
		fmt.Fprint(&after, conn.Faults())
	}
	c.first = initiative{s.job.Spec.Action, did, after.String()}
	c.missed = wait()
}

// habits is what a physical device has been waited for in a run.
type habits struct {
	mu     sync.Mutex
	missed map[initiative]string // the spec that waited in vain
}

// spareDevice ends a spec before it costs a physical device a reset, if it could only be skipped. It returns
// what learns from the spec. A wait counts for another only if all that leads up to it is the same.
func (s *Session) spareDevice() (learn func()) {
	spec, h := s.job.Spec, &s.job.Waits.habits
	f := s.Target.Foresee(s.ctx, spec)
	if f.Verdict != "" {
		s.end(f.Verdict, None, "%s", []any{f.Why})
	}
	f.first.action = spec.Suite.Name + "/" + f.first.action
	h.mu.Lock()
	defer h.mu.Unlock()
	if earlier := h.missed[f.first]; earlier != "" {
		s.Note("it was not run, as %s had waited for that in vain", earlier)
		s.Idle("%s", f.first.did)
	}
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if c := s.out.course; c.missed && c.first.did == f.first.did {
			if h.missed == nil {
				h.missed = map[initiative]string{}
			}
			h.missed[f.first] = spec.ID
		}
	}
}
