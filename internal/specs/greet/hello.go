// Package greet asks a target, outside any spec, whether it is there and what it can do.
package greet

import (
	"context"
	crypto "crypto/rand"
	"maps"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// Hello asks once whether the target is there and speaks the suite's protocol.
func Hello(ctx context.Context, t *specs.Target, prefix string, announce func(string)) *specs.Outcome {
	if t.Suite.Span != nil {
		return helloEnds(ctx, t, prefix)
	}
	if len(t.Nodes) > 0 {
		return helloNodes(ctx, t, prefix)
	}
	ask := func(ctx context.Context) *specs.Outcome {
		return specs.Job{Spec: t.HelloSpec(), Target: t, Prefix: prefix, Try: rand.Int(), Announce: announce}.Run(ctx)
	}
	if t.Reference || t.Side == codec.Client || !t.Datagram() {
		return ask(ctx)
	}
	return hedged(ctx, hedgeAfter+4*t.RTT, ask)
}

// Knock says one hello to a single server, and calls asked at our first packet and answered at its. The rest of a hello may take far longer.
func Knock(ctx context.Context, t *specs.Target, prefix string, asked, answered func()) *specs.Outcome {
	return specs.Job{Spec: t.HelloSpec(), Target: t, Prefix: prefix, Try: rand.Int(), Asked: asked, Answered: answered}.Run(ctx)
}

// hedgeAfter is how long a hello over datagrams goes unanswered before a second is sent. One burst of loss can take all of its few tries.
const hedgeAfter = 3 * time.Second

// hedged asks, and asks again beside that if it takes longer than wait. A pass of either counts.
func hedged(ctx context.Context, wait time.Duration, ask func(context.Context) *specs.Outcome) *specs.Outcome {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan *specs.Outcome, 2)
	start := func() { outcomes <- ask(ctx) }
	second := time.AfterFunc(wait, start)
	go start()
	first := <-outcomes
	if second.Stop() {
		return first
	}
	if first.Verdict == reports.Pass {
		cancel()
	}
	if other := <-outcomes; first.Verdict != reports.Pass && other.Verdict == reports.Pass {
		return other
	}
	return first
}

// Probe runs the suite's probe, if it has one.
func Probe(ctx context.Context, t *specs.Target, prefix string) *specs.Outcome {
	spec := t.HelloSpec()
	if t.Suite.Probe != nil {
		spec.Body = t.Suite.Probe
	}
	return specs.Job{Spec: spec, Target: t, Prefix: prefix}.Run(ctx)
}

// FindFixtures learns those that a target shows, once it has been greeted. It spares the probe, which takes seconds, where the hello has shown as much.
func FindFixtures(ctx context.Context, t *specs.Target, prefix string) {
	if t.Suite.Surveys {
		Learn(t, Probe(ctx, t, prefix))
	} else {
		adoptFixtures(t, t.Facts)
	}
}

// Learn adds what a probe showed to the facts, and adopts the fixtures that it found.
func Learn(t *specs.Target, probe *specs.Outcome) {
	if t.Facts == nil {
		t.Facts = map[string]string{}
	}
	maps.Copy(t.Facts, probe.Facts)
	adoptFixtures(t, probe.Facts)
}

// adoptFixtures puts each fixture among the facts in the place of its default.
func adoptFixtures(t *specs.Target, facts map[string]string) {
	for _, s := range t.Suite.Settings {
		if found := facts[s.Key]; found != "" && s.Section == profiles.Fixtures && t.Profile.Fixtures[s.Key].Line == 0 {
			t.Values[s.Key] = found
		}
	}
}

// helloNodes says hello to each node, and returns the first outcome that is no pass, or else the first.
// A version that only some nodes refuse is not known to be spoken or unspoken.
func helloNodes(ctx context.Context, t *specs.Target, prefix string) *specs.Outcome {
	first := Hello(ctx, t.Nodes[0], prefix, nil)
	for _, node := range t.Nodes[1:] {
		if first.Verdict == reports.Inconclusive {
			break
		}
		switch o := Hello(ctx, node, prefix, nil); {
		case o.Verdict == reports.Inconclusive:
			return o
		case o.Verdict != first.Verdict:
			o.Verdict, o.Trouble, o.Message = reports.Inconclusive, trouble.None, "only some of the nodes speak "+t.Suite.Standard
			return o
		}
	}
	return first
}

// helloEnds says hello to each end in its own protocol, and returns the first outcome that is no pass, or else the last.
func helloEnds(ctx context.Context, t *specs.Target, prefix string) (o *specs.Outcome) {
	for _, end := range t.Ends {
		if o = Hello(ctx, end, prefix, nil); o.Verdict != reports.Pass {
			break
		}
	}
	o.Facts = nil // they are of one end only
	return o
}

// NewPrefix returns the start of a run's names. It is random, and not from the
// seed, so that two runs against one broker never meet.
func NewPrefix() string { return "mqd" + strings.ToLower(crypto.Text()[:5]) }
