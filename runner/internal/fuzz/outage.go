package fuzz

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// fells plays one case, and returns the hello that failed after it, or nil.
func (f *front) fells(ctx context.Context, c Case) (*result, *specs.Outcome) {
	res := f.play(ctx, c, f.careful()/4, true)
	if hello := f.healthAfter(ctx, res); ctx.Err() == nil {
		return res, hello
	}
	return res, nil
}

// healthAfter is [front.health] after one case. If the target closed that, it is given a moment in which to drop our idle logins too.
func (f *front) healthAfter(ctx context.Context, res *result) *specs.Outcome {
	if res.why != nil && f.lookout != nil {
		time.Sleep(f.careful())
	}
	return f.health(ctx)
}

// fellTogether plays cases again side by side, and reports whether the target has gone down.
func (f *front) fellTogether(ctx context.Context, some []played, parallel int) bool {
	var plays errgroup.Group
	plays.SetLimit(parallel)
	for _, p := range some {
		plays.Go(func() error {
			f.play(ctx, p.Case, f.patience, false)
			return nil
		})
	}
	_ = plays.Wait() // none fails
	time.Sleep(f.careful())
	return f.health(ctx) != nil && ctx.Err() == nil
}

// halve returns the first case of a batch that fells the target, if any does.
func halve(batch []played, anyFells func([]played) bool) played {
	for len(batch) > 1 {
		if half := len(batch) / 2; anyFells(batch[:half]) {
			batch = batch[:half]
		} else {
			batch = batch[half:]
		}
	}
	return batch[0]
}

// suspects returns the cases that were in flight when the target last answered, the likeliest first.
func suspects(batch []played, parallel int) []Case {
	var last int
	for i, p := range batch {
		if len(p.replies) > 0 {
			last = i
		}
	}
	near := slices.Clone(batch[max(last-4*parallel, 0):min(last+2*parallel+1, len(batch))])
	slices.Reverse(near)
	// A case that never connected is innocent, and one that was answered to the end nearly so.
	near = slices.DeleteFunc(near, func(p played) bool { return p.unreachable() && !p.player.target.Datagram() })
	slices.SortStableFunc(near, func(a, b played) int { return cmp.Compare(min(a.answered, 1), min(b.answered, 1)) })
	cases := make([]Case, len(near))
	for i, p := range near {
		cases[i] = p.Case
	}
	return cases
}

// outage traces a crash or a hang back to its case, and reports whether the campaign can go on.
func (c *campaign) outage(ctx context.Context, f *front, batch []played, hello *specs.Outcome) bool {
	t := f.cook.target
	cases := suspects(batch, c.Parallel)
	unconfirmed := func(why string) {
		finding := outageOf(t, hello, nil)
		finding.Seen += fmt.Sprintf("; the file holds the %s in flight, as %s", words.Count(len(cases), "case"), why)
		c.found.add(t.Suite.Name+" unconfirmed", finding, ".yaml", func(w io.Writer) error { return writeFile(w, t, finding, cases...) })
	}
	lost := func(err error) bool {
		if err != nil && ctx.Err() == nil {
			c.report.Problems = append(c.report.Problems, fmt.Sprintf("%s did not come back: %v; --start, or hooks.restart in a profile, lets a campaign go on", t.URL, err))
		}
		return err != nil
	}
	if err := f.revive(ctx, c.Wait); err != nil {
		if len(cases) > 0 {
			unconfirmed("the target did not come back to try them one by one")
		}
		return !lost(err)
	}
	var res *result
	var failed *specs.Outcome
	var gone error
	fells := func(k Case) bool {
		if gone != nil {
			return false
		}
		r, h := f.fells(ctx, k)
		if h != nil {
			res, failed, gone = r, h, f.revive(ctx, c.Wait)
		}
		return h != nil
	}
	anyFells := func(some []played) bool {
		if gone != nil || !f.fellTogether(ctx, some, c.Parallel) {
			return false
		}
		gone = f.revive(ctx, c.Wait)
		return true
	}
	tried := cases
	i := slices.IndexFunc(tried, fells)
	if i < 0 && len(batch) > 0 && hello.Trouble != trouble.Busy { // a target that was back at once has gone on answering after the case that felled it
		tried = []Case{halve(batch, anyFells).Case}
		i = slices.IndexFunc(tried, fells)
	}
	switch {
	case i >= 0:
		small := f.minimise(ctx, tried[i], fells)
		finding := outageOf(t, failed, res)
		var types []string
		for _, step := range small.Steps {
			types = append(types, t.Scheme.Format.Type(codec.Client, step.Data))
		}
		key := strings.Join(append(types, t.Suite.Name, finding.Kind, f.firstFault(small)), " ")
		c.found.claim(key)
		c.found.add(key, finding, ".yaml", func(w io.Writer) error { return writeFile(w, t, finding, small) })
	case hello.Trouble == trouble.Busy && c.Parallel > 1:
		c.Parallel /= 2 // a limit is no finding
	case ctx.Err() == nil && len(cases) > 0:
		unconfirmed("none of them does it alone")
	}
	return !lost(gone)
}

func outageOf(t *specs.Target, hello *specs.Outcome, res *result) results.Finding {
	finding := results.Finding{
		Suite: t.Suite.Name, Level: reports.Must, Side: codec.Server.String(), Kind: hang,
		Acceptable: "the target goes on serving other clients", Seen: hello.Err().Error(),
	}
	if hello.Trouble == trouble.Unreachable || hello.Dropped {
		finding.Kind = crash
	}
	if res != nil {
		finding.Transcript = res.transcript()
	}
	return finding
}
