package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// A spec is first run in haste. Whatever then looks new is run again with the whole patience.
const (
	haste    = 3 * time.Second
	patience = 10 * time.Second
)

// stage is one suite under one setup, and its greeting of the original.
type stage struct {
	setup *setup
	suite *specs.Suite
	greeting
}

// greeting is what the hello and the probe that begin a run have shown.
type greeting struct {
	facts   map[string]string
	err     error
	crashed bool
	marks   []byte
}

// check is one spec on one stage, and how the original fares in it.
type check struct {
	*stage
	spec     *specs.Spec
	baseline play
}

func (c *check) String() string { return c.spec.ID + " (" + c.setup.name + ")" }

// cost ranks the quick checks before those that wait long, and those before the specs of volume.
func (c *check) cost() int {
	switch {
	case c.spec.Loads:
		return 2
	case c.baseline.took > 5*time.Second:
		return 1
	}
	return 0
}

// play is how one run of a spec went.
type play struct {
	verdict reports.Verdict
	message string
	// faults are the requirements that were broken, each with its impact, and "crash".
	faults []fault
	took   time.Duration
	marks  []byte
}

type fault struct {
	what      string
	inPassing bool
}

func (p play) judged() bool {
	return p.verdict == reports.Pass || p.verdict == reports.Fail || p.verdict == reports.Warn
}

func (l *lab) greet(ctx context.Context, st *stage, mutant int) (g greeting) {
	l.withServer(ctx, order{st.setup, mutant, mutant == original}, func(s *server) {
		t := s.target(st.suite, patience, nil)
		hello := greet.Hello(ctx, t, greet.NewPrefix(), nil)
		if g.err = hello.Err(); g.err == nil {
			t.Remember(hello)
			greet.Learn(t, greet.Probe(ctx, t, greet.NewPrefix()))
		}
		g.facts, g.crashed, g.marks = t.Facts, s.crashed(), s.marks()
	})
	return g
}

// run runs a check against a fresh server. As in a real run, a server that exits or stops answering has crashed.
func (l *lab) run(ctx context.Context, c *check, o order, facts map[string]string, wait time.Duration) (p play) {
	if c.spec.Loads {
		wait = 9 * patience
	}
	l.withServer(ctx, o, func(s *server) {
		t := s.target(c.suite, wait, facts)
		outcome := specs.Job{Spec: c.spec, Target: t, Seed: 1, Prefix: greet.NewPrefix()}.Run(ctx)
		p = play{verdict: outcome.Verdict, message: outcome.Message, took: outcome.Duration, marks: s.marks()}
		for _, f := range outcome.Failures {
			p.faults = append(p.faults, fault{fmt.Sprint(f.Requirement, " ", f.Impact), f.InPassing})
		}
		hangs := p.verdict == reports.Inconclusive && wait >= patience && greet.Hello(ctx, t, greet.NewPrefix(), nil).Err() != nil
		if hangs || s.crashed() {
			p.faults = append(p.faults, fault{what: "crash"})
		}
	})
	return p
}

// survey runs the specs against the original, and so learns which branches each takes.
func (l *lab) survey(ctx context.Context, only *regexp.Regexp) (checks []*check) {
	judged := map[*specs.Spec]bool{}
	for i := range l.setups {
		var batch []*check
		for _, t := range (&server{order: order{setup: &l.setups[i]}, port: 1}).targets(patience) {
			st := &stage{setup: &l.setups[i], suite: t.Suite}
			st.greeting = l.greet(ctx, st, original)
			must(st.err)
			for _, spec := range t.Specs() {
				if only.MatchString(spec.ID) && (!judged[spec] || st.setup.again.MatchString(spec.ID)) {
					batch = append(batch, &check{stage: st, spec: spec})
				}
			}
		}
		var wg sync.WaitGroup
		for _, c := range batch {
			wg.Go(func() { c.baseline = l.run(ctx, c, order{c.setup, original, true}, c.facts, patience) })
		}
		wg.Wait()
		for _, c := range batch {
			judged[c.spec] = judged[c.spec] || c.baseline.judged()
		}
		checks = append(checks, batch...)
	}
	return slices.DeleteFunc(checks, func(c *check) bool { return c.baseline.marks == nil })
}
