package protocols

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/pacing"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// Spanning returns a target for each suite with a [specs.Span] that the profile has claims for.
func Spanning(p *profiles.Profile) (targets []*specs.Target, err error) {
	for _, suite := range specs.Suites() {
		if suite.Span == nil {
			continue
		}
		t, err := spanTarget(suite, p)
		if err != nil && p.Path != "" {
			return nil, fmt.Errorf("%s: %w", p.Path, err)
		} else if err != nil {
			return nil, err
		}
		if len(t.Ends) > 0 {
			targets = append(targets, t)
		}
	}
	return targets, nil
}

func spanTarget(suite *specs.Suite, p *profiles.Profile) (t *specs.Target, err error) {
	t = &specs.Target{Suite: suite, Side: codec.Server, Profile: p, Values: p.Values(suite.Settings), Secrets: p.Secrets(), Pacer: pacing.New(p.Limits.ConnectRate)}
	if t.Ends, t.Planned, err = suite.Span.Plan(p); err != nil {
		return nil, err
	}
	for _, spec := range t.Planned {
		spec.Suite, spec.ID, spec.Side = suite, suite.Name+"/"+spec.ID, codec.Server
	}
	var urls []string
	for _, end := range t.Ends {
		urls, t.Secrets = append(urls, end.URL), append(t.Secrets, end.Password)
	}
	for _, end := range t.Ends {
		end.Secrets, end.Pacer = slices.Clip(t.Secrets), t.Pacer
	}
	t.URL = strings.Join(urls, " + ")
	return t, nil
}

var builtInSpans sync.Map // by *specs.Suite

// builtInSpan returns the target that the suite's ReferenceProfile describes. It waits until it is needed, when the table is whole.
func builtInSpan(suite *specs.Suite) *specs.Target {
	made, ok := builtInSpans.Load(suite)
	if !ok {
		t, err := spanTarget(suite, referenceProfile(suite))
		if err != nil {
			panic(fmt.Sprintf("specs: the reference profile of %s: %v", suite.Name, err))
		}
		t.Reference, t.URL, t.RTT, t.Pacer = true, ReferenceURL, 2*netem.Latency, nil
		made, _ = builtInSpans.LoadOrStore(suite, t)
	}
	return made.(*specs.Target)
}
