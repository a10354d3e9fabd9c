package explore

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/health"
	"github.com/mqdrill/mqdrill/specs"
)

// guard watches the server while histories are played. The reference needs no watch, nor does a client, which each history starts anew.
type guard struct {
	watch *health.Watch
	wait  time.Duration
}

// newGuard is given the versions of one target. Their histories then wait longer while it is strained.
func newGuard(targets []*specs.Target, wait time.Duration) *guard {
	if targets[0].Reference || targets[0].Side == codec.Client {
		return new(guard)
	}
	watch := health.NewWatch(targets[0], greet.NewPrefix())
	for _, t := range targets {
		t.Strained = watch.Strained
	}
	return &guard{watch, wait}
}

// during does some work, and ends its context if the server goes down meanwhile.
func (g *guard) during(ctx context.Context, work func(context.Context)) *health.Outage {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if g.watch == nil {
		work(ctx)
		return nil
	}
	g.watch.Start(ctx, func(o *health.Outage) { cancel(o) })
	defer g.watch.Stop()
	work(ctx)
	if ctx.Err() == nil {
		g.watch.Check(true)
	}
	outage, _ := errors.AsType[*health.Outage](context.Cause(ctx))
	return outage
}

// checked looks at the server after a history that did not simply pass, as a crash or a limit would explain that too.
func (g *guard) checked(ctx context.Context, p played) played {
	if g.watch != nil && ctx.Err() == nil && p.Verdict != reports.Pass {
		p.health = g.watch.Check(true)
	}
	return p
}

// harmless reports whether an outage that has been recovered from was no crash.
func harmless(o *health.Outage) bool { return o.Sign == health.Full || o.Sign == health.Impatient }

// connectionsEach is about how many connections a history holds at once.
const connectionsEach = 4

// tracing bounds the time spent on shrinking a history that brings the server down, as each try costs a restart.
const tracing = 2 * time.Minute

// recover brings the server back and finds the history that brought it down. It reports whether the search can go on.
func (c *campaign) recover(ctx context.Context, g *guard, outage *health.Outage, suspects []played) bool {
	lost := outage.Recover(ctx, connectionsEach*c.Parallel, g.wait)
	switch {
	case ctx.Err() != nil:
		return false
	case lost == nil && outage.Sign == health.Full && c.Parallel == 1:
		g.watch.HoldNothing()
		return true
	case lost == nil && harmless(outage):
		c.narrow()
		return true
	}
	fell := func(all []played) bool {
		if lost != nil {
			return false
		}
		again := g.during(ctx, func(ctx context.Context) { playEach(ctx, all) })
		if again == nil {
			return false
		}
		if lost = again.Recover(ctx, connectionsEach*len(all), g.wait); lost == nil && harmless(again) {
			return false
		}
		outage = again
		return true
	}
	for len(suspects) > 1 {
		if half := len(suspects) / 2; fell(suspects[half:]) {
			suspects = suspects[half:]
		} else if fell(suspects[:half]) {
			suspects = suspects[:half]
		} else {
			break
		}
	}
	c.blame(outage, suspects, fell)
	if lost != nil && ctx.Err() == nil {
		c.report.Problems = append(c.report.Problems, fmt.Sprintf("%s did not come back: %v%s", outage.Target.URL, lost, outage.Advice()))
	}
	return lost == nil
}

// playEach plays histories side by side, and keeps their outcomes in their places.
func playEach(ctx context.Context, all []played) {
	var plays sync.WaitGroup
	for i, p := range all {
		plays.Go(func() { all[i] = p.front.play(ctx, p, p.front.hasty) })
	}
	plays.Wait()
}

// blame reports an outage, with the one history that causes it, shrunk, or else with the last that was played.
func (c *campaign) blame(outage *health.Outage, suspects []played, fell func([]played) bool) {
	if len(suspects) == 0 {
		c.report.Problems = append(c.report.Problems, outage.Error())
		return
	}
	culprit := suspects[len(suspects)-1]
	seen := outage.Seen
	if len(suspects) > 1 {
		seen += fmt.Sprintf("; no one history was shown to cause it, and the file holds the last of the %d that ran then", len(suspects))
	} else {
		deadline := time.Now().Add(tracing)
		try := []played{culprit}
		firstFatal := func(candidates []history.History) []int {
			for i := 0; i < len(candidates) && time.Now().Before(deadline); i++ {
				try[0].steps = candidates[i]
				if fell(try) {
					return []int{i}
				}
			}
			return nil
		}
		for range history.Shrink(culprit.steps, firstFatal) {
			culprit = try[0]
		}
	}
	c.found.add(crashFinding(culprit, seen), culprit)
}

func crashFinding(p played, seen string) results.Finding {
	return results.Finding{
		Suite: p.Target.Suite.Name, Level: reports.Must, Impact: reports.Crash, Side: codec.Server.String(), Kind: crash,
		Acceptable: "the target goes on serving other clients", Seen: seen, Transcript: evidence.Report(p.Outcome).Transcript,
	}
}
