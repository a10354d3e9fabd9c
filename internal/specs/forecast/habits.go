package forecast

import (
	"cmp"
	"context"
	"slices"

	"github.com/mqdrill/mqdrill/internal/specs/seat"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// habits is what a physical device has shown that it does by itself, and that it does not.
type habits struct {
	needs  map[*specs.Spec]needs
	judged []*specs.Spec
	misses map[deed]*miss
}

func newHabits() habits { return habits{needs: map[*specs.Spec]needs{}, misses: map[deed]*miss{}} }

type action struct {
	suite *specs.Suite
	name  string
}

func actionOf(spec *specs.Spec) action { return action{spec.Suite, spec.Action} }

// deed is something that a device does by itself for an action, in the words of [specs.Session.Idle].
type deed struct {
	action
	did string
}

// wholeAction is the deed of every spec that a client skips which does no more than the suite's plainest action.
const wholeAction = "the action"

// miss is how often a device has not done a deed.
type miss struct {
	spec, did string // the latest spec that needed it, and its words
	times     int
	waitedOut bool
}

// needs are the deeds of a spec.
type needs struct {
	deeds []string
	// beyondPlainest is the one that a client leaves undone which does no more than the suite's plainest action.
	beyondPlainest string
}

func (n needs) has(did string) bool {
	return slices.Contains(n.deeds, did) || did == wholeAction && n.beyondPlainest != ""
}

// needsOf rehearses a spec with reference clients that do nothing in one of its long waits, or that carry out another action.
func (h *habits) needsOf(ctx context.Context, t *specs.Target, spec *specs.Spec) needs {
	const mostWaits = 6
	n, known := h.needs[spec]
	if known {
		return n
	}
	undone := func(r seat.Rehearsal) string {
		did := rehearse(t, spec, r).Run(ctx).Course.Idle
		if did != "" && !n.has(did) {
			n.deeds = append(n.deeds, did)
		}
		return did
	}
	for wait := range mostWaits {
		undone(seat.Rehearsal{MissedWait: wait + 1})
	}
	for _, a := range slices.Backward(t.Suite.Actions) { // the plainest last
		n.beyondPlainest = undone(seat.Rehearsal{Action: a.Name})
	}
	h.needs[spec] = n
	return n
}

// learn notes what a spec has shown the device to do, or not to do.
func (h *habits) learn(ctx context.Context, o *specs.Outcome) {
	did := o.Course.Idle
	if o.Verdict.Judged() {
		h.judged = append(h.judged, o.Spec)
	}
	if o.Verdict != reports.Skip || did == "" {
		return
	}
	note := func(d deed) {
		m := cmp.Or(h.misses[d], new(miss))
		m.spec, m.did, m.times, m.waitedOut = o.Spec.ID, did, m.times+1, m.waitedOut || o.Course.WaitedOut
		h.misses[d] = m
	}
	n := h.needsOf(ctx, o.Target, o.Spec)
	if n.has(did) {
		note(deed{actionOf(o.Spec), did})
	}
	if did == n.beyondPlainest {
		note(deed{actionOf(o.Spec), wholeAction})
	}
}

// lacking returns the miss of a deed that a spec needs and the device lacks, or nil. A spec with faults comes after the
// plainer ones of its action, so it is also spared if they have all found the action undone, in whatever words.
func (h *habits) lacking(ctx context.Context, t *specs.Target, spec *specs.Spec, faulted bool) *miss {
	if len(h.misses) == 0 {
		return nil
	}
	n := h.needsOf(ctx, t, spec)
	for _, did := range n.deeds {
		if d := (deed{actionOf(spec), did}); h.lacks(ctx, t, d) {
			return h.misses[d]
		}
	}
	if d := (deed{actionOf(spec), wholeAction}); faulted && n.has(wholeAction) && h.lacks(ctx, t, d) {
		return h.misses[d]
	}
	return nil
}

// lacks reports whether the device has shown that it does not do a deed. One whole wait shows that, if it has never done it.
// It takes two misses if they came sooner, or if it has done the deed for another action.
func (h *habits) lacks(ctx context.Context, t *specs.Target, d deed) bool {
	m := h.misses[d]
	if m == nil {
		return false
	}
	var doneElsewhere bool
	for _, spec := range h.judged {
		if spec.Suite != d.suite || !h.needsOf(ctx, t, spec).has(d.did) {
			continue
		}
		if spec.Action == d.name {
			return false
		}
		doneElsewhere = d.did != wholeAction
	}
	return m.times > 1 || m.waitedOut && !doneElsewhere
}
