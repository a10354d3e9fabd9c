package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
)

// fate is what the suite makes of a mutant.
type fate string

const (
	named        fate = "named"        // a spec fails anew, or the server crashes
	inconclusive fate = "inconclusive" // no spec does, but one that was judged is not
	survived     fate = "survived"
	neverTaken   fate = "never taken" // its condition never held, so it is the original
)

type result struct {
	Fate fate
	// By is the check that showed it, and Seen what it showed.
	By, Seen string `json:",omitempty"`
}

// court tries the mutants of a subject.
type court struct {
	*lab
	checks []*check
	// known are the original's faults. One of them in passing names no mutant, as the report charges it to its known cause.
	known map[string]bool

	mu    sync.Mutex
	kills map[string]int // by check
}

func newCourt(l *lab, checks []*check, earlier map[string]result) *court {
	c := &court{lab: l, checks: checks, known: map[string]bool{}, kills: map[string]int{}}
	for _, check := range checks {
		for _, f := range check.baseline.faults {
			c.known[f.what] = true
		}
	}
	for _, r := range earlier {
		if r.Fate == named {
			c.kills[r.By]++
		}
	}
	return c
}

// trial is that of one mutant.
type trial struct {
	*court
	mutant int
	facts  map[*stage]map[string]string
	// confirming lets one suspicion be looked into at a time, and guards result.
	confirming sync.Mutex
	result     result
}

// try runs the checks that take a mutant's branch, in growing waves, until one names it.
// If it has been read as harmless, a sample of them has to do.
func (c *court) try(ctx context.Context, mutant int, harmless bool) result {
	t := &trial{court: c, mutant: mutant, facts: map[*stage]map[string]string{}, result: result{Fate: neverTaken}}
	checks := t.choose(ctx)
	if harmless {
		const sample = 40
		checks = checks[:min(sample, len(checks))]
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for size := 4; len(checks) > 0 && t.result.Fate != named; size = min(3*size, cap(c.ports)) {
		wave := checks[:min(size, len(checks))]
		checks = checks[len(wave):]
		var wg sync.WaitGroup
		for _, check := range wave {
			wg.Go(func() { t.hear(ctx, check, cancel) })
		}
		wg.Wait()
	}
	if t.result.Fate == named {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.kills[t.result.By]++
	}
	return t.result
}

// choose returns the checks that can tell the mutant from the original, the likeliest and quickest first.
func (t *trial) choose(ctx context.Context) (checks []*check) {
	greetings := map[*stage]greeting{}
	for _, c := range t.checks {
		g, greeted := greetings[c.stage]
		if !greeted {
			g = t.greetAgain(ctx, c.stage)
			greetings[c.stage], t.facts[c.stage] = g, g.facts
		}
		if g.err != nil || g.crashed { // a run ends there
			return nil
		}
		if c.baseline.marks[t.mutant] == taken || !maps.Equal(g.facts, c.facts) {
			checks = append(checks, c)
		}
	}
	if len(checks) > 0 && t.result.Fate == neverTaken {
		t.result.Fate = survived
	}
	rand.New(rand.NewPCG(uint64(t.mutant), 0)).Shuffle(len(checks), func(i, j int) { checks[i], checks[j] = checks[j], checks[i] })
	t.mu.Lock()
	defer t.mu.Unlock()
	slices.SortStableFunc(checks, func(a, b *check) int {
		return cmp.Or(cmp.Compare(a.cost(), b.cost()), cmp.Compare(t.kills[b.String()], t.kills[a.String()]))
	})
	return checks
}

// greetAgain greets the mutant, if the original's greeting took its branch. What goes wrong must do so twice.
func (t *trial) greetAgain(ctx context.Context, st *stage) greeting {
	if st.marks[t.mutant] != taken {
		return st.greeting
	}
	g := t.greet(ctx, st, t.mutant)
	if g.err != nil || g.crashed {
		g = t.greet(ctx, st, t.mutant)
	}
	by := fmt.Sprintf("the hello of %s (%s)", st.suite.Name, st.setup.name)
	switch {
	case g.crashed:
		t.result = result{named, by, "crash"}
	case g.err != nil:
		t.result = result{inconclusive, by, g.err.Error()}
	case t.result.Fate == neverTaken:
		t.result.Fate = survived
	}
	return g
}

// hear runs one check. So that noise counts for nothing, a difference must show twice more
// with the whole patience, and not in the original, which runs beside the mutant each time.
func (t *trial) hear(ctx context.Context, c *check, done func()) {
	mutated := order{setup: c.setup, mutant: t.mutant}
	first := t.run(ctx, c, mutated, t.facts[c.stage], haste)
	faults := t.news(first.faults, c.baseline)
	unjudged := c.baseline.judged() && !first.judged()
	if len(faults) == 0 && !unjudged {
		return
	}
	t.confirming.Lock()
	defer t.confirming.Unlock()
	if ctx.Err() != nil || len(faults) == 0 && t.result.Fate == inconclusive {
		return
	}
	var plays, controls [2]play
	var wg sync.WaitGroup
	for i := range plays {
		wg.Go(func() { plays[i] = t.run(ctx, c, mutated, t.facts[c.stage], patience) })
		wg.Go(func() { controls[i] = t.run(ctx, c, order{setup: c.setup, mutant: original}, c.facts, patience) })
	}
	wg.Wait()
	faults = t.news(plays[0].faults, c.baseline, controls[0], controls[1])
	faults = slices.DeleteFunc(faults, func(f fault) bool { return !slices.Contains(plays[1].faults, f) })
	switch {
	case len(faults) > 0:
		t.result = result{named, c.String(), faults[0].what}
		done()
	case controls[0].judged() && controls[1].judged() && !plays[0].judged() && !plays[1].judged():
		t.result = result{inconclusive, c.String(), fmt.Sprint(plays[0].verdict, ": ", plays[0].message)}
	}
}

// news returns the faults that none of the original's plays has.
func (c *court) news(faults []fault, originals ...play) []fault {
	return slices.DeleteFunc(slices.Clone(faults), func(f fault) bool {
		return f.inPassing && c.known[f.what] || slices.ContainsFunc(originals, func(p play) bool { return slices.Contains(p.faults, f) })
	})
}
