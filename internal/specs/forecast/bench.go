package forecast

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/seat"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// Bench gives specs their turns at a physical device, one at a time, and spares it the resets and the waits that would show nothing new.
type Bench struct {
	seat      seat.Seat
	forecasts map[*specs.Spec]Forecast
	habits    habits
	// soundSkips are the reasons for a skip that a reset has not removed.
	soundSkips []string

	// declined are the actions that the person at the bench has skipped, and declining is set while they skip one.
	declined  []action
	declining atomic.Bool

	starts   int
	starting time.Duration
}

// NewBench returns a bench that knows nothing of its device yet.
func NewBench() *Bench { return &Bench{forecasts: map[*specs.Spec]Forecast{}, habits: newHabits()} }

// Turn is a spec at the bench, as it goes with the reference client.
type Turn struct {
	Spec *specs.Spec
	// Takes is its time, without that of its Resets.
	Takes  time.Duration
	Resets int
}

// Arrange puts a target's specs in the order that costs the least, and rehearses them in it. First come those that cannot run. The
// others are grouped by action: those that can share a login, and then the rest, the plainest first, as it shows best what a device lacks.
func (b *Bench) Arrange(ctx context.Context, t *specs.Target, all []*specs.Spec) (turns []Turn) {
	rank := func(spec *specs.Spec) []int {
		f := b.foresee(ctx, t, spec)
		action := slices.IndexFunc(t.Suite.Actions, func(a specs.Action) bool { return a.Name == spec.Action })
		switch {
		case f.Verdict != "":
			return nil
		case f.login != "":
			return []int{action}
		}
		return []int{action, f.faults, f.sent}
	}
	company := func(spec *specs.Spec) string { return fmt.Sprint(b.foresee(ctx, t, spec).login, spec.Variants) }
	arranged := slices.SortedStableFunc(slices.Values(all), func(x, y *specs.Spec) int {
		return cmp.Or(slices.Compare(rank(x), rank(y)), cmp.Compare(company(x), company(y)))
	})
	stage := &Bench{forecasts: b.forecasts}
	defer stage.Close()
	for _, spec := range arranged {
		turn, before := Turn{Spec: spec}, stage.starts
		switch {
		case b.foresee(ctx, t, spec).Verdict != "":
		case spec.Secure: // the reference has neither TLS nor DTLS
			turn.Takes, turn.Resets = spec.Duration, 1
		default:
			plain := *spec
			plain.Variants = nil // a device is one and the same in every spec
			b.forecasts[&plain] = b.forecasts[spec]
			turn.Takes = stage.take(ctx, specs.Job{Spec: &plain, Target: standIn(t, spec)}).Duration
			turn.Resets = stage.starts - before
		}
		turns = append(turns, turn)
	}
	return turns
}

// StartUps returns how often the device has connected after a reset, and how long that took in all.
func (b *Bench) StartUps() (int, time.Duration) { return b.starts, b.starting }

// Skip ends the spec that has its turn and, if wholeAction is set, skips the later ones with its action. Any goroutine may call it.
func (b *Bench) Skip(wholeAction bool) {
	b.declining.Store(wholeAction)
	b.seat.Skipped.Store(true)
}

// Close lets the device go.
func (b *Bench) Close() { b.seat.Vacate() }

func (b *Bench) foresee(ctx context.Context, t *specs.Target, spec *specs.Spec) Forecast {
	f, known := b.forecasts[spec]
	if !known {
		f = Of(ctx, t, spec)
		b.forecasts[spec] = f
	}
	return f
}

// Run runs a job, but leaves the device alone if the verdict is known without it.
func (b *Bench) Run(ctx context.Context, job specs.Job) *specs.Outcome {
	job.Before = b.foregone(ctx, job)
	if job.Before != nil {
		return job.Run(ctx)
	}
	b.seat.Skipped.Store(false)
	o := b.take(ctx, job)
	if b.declining.Swap(false) && b.seat.Skipped.Load() {
		b.declined = append(b.declined, actionOf(job.Spec))
	}
	b.habits.learn(ctx, o)
	return o
}

// foregone returns what ends a spec that could only be skipped or na, or nil.
func (b *Bench) foregone(ctx context.Context, job specs.Job) func(*specs.Session) {
	f := b.foresee(ctx, job.Target, job.Spec)
	switch {
	case f.Verdict == reports.NA:
		return func(s *specs.Session) { s.NA("%s", f.Why) }
	case f.Verdict != "":
		return func(s *specs.Session) { s.Skip("%s", f.Why) }
	case slices.Contains(b.declined, actionOf(job.Spec)):
		return func(s *specs.Session) { s.Skip(seat.SkippedByHand) }
	}
	lacking := b.habits.lacking(ctx, job.Target, job.Spec, f.faults > 0)
	if lacking == nil {
		return nil
	}
	return func(s *specs.Session) {
		s.Note("it was not run, as %s had waited for that in vain", lacking.spec)
		s.Idle("%s", lacking.did)
	}
}

// take runs a job, on the login that has been kept if it can. What goes wrong there may be due to the specs before it, so it is then run again after a reset.
func (b *Bench) take(ctx context.Context, job specs.Job) *specs.Outcome {
	job.Seat, b.seat.Login = &b.seat, b.foresee(ctx, job.Target, job.Spec).login
	first := b.timed(job.Run(ctx))
	if !first.Course.TookOver || b.stands(first) || ctx.Err() != nil || b.seat.Skipped.Load() {
		return first
	}
	b.seat.Vacate()
	o := b.timed(job.Run(ctx))
	o.Inherit(first)
	o.Duration += first.Duration
	if o.Verdict == reports.Skip && o.Course.Idle == "" {
		b.soundSkips = append(b.soundSkips, o.Message)
	}
	if o.Verdict != first.Verdict {
		o.Notes = append(o.Notes, fmt.Sprintf("on a connection that other specs had used, it had ended as %s: %s", first.Verdict, first.Message))
	}
	return o
}

func (b *Bench) timed(o *specs.Outcome) *specs.Outcome {
	b.starts += o.Course.Starts
	b.starting += o.Course.Starting
	return o
}

// stands reports whether an outcome on a shared login is the spec's result.
func (b *Bench) stands(o *specs.Outcome) bool {
	return o.Verdict == reports.Pass || o.Verdict == reports.NA || o.Verdict == reports.Skip && slices.Contains(b.soundSkips, o.Message)
}
