// Package spectest proves a suite against its reference peers: that every check
// passes when it should, and has been seen to fail when it should.
package spectest

import (
	"context"
	"fmt"
	"hash/crc32"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// Find returns a suite's spec by its slug. It panics if there is none.
func Find(suite *specs.Suite, slug string) *specs.Spec {
	for _, spec := range protocols.Specs(suite) {
		if spec.ID == suite.Name+"/"+slug {
			return spec
		}
	}
	panic(fmt.Sprintf("spectest: %s has no spec %q", suite.Name, slug))
}

// Sample leaves out the heavy specs, and most of the generated ones. Each key picks others.
func Sample(all []*specs.Spec, key string) []*specs.Spec {
	const oneIn = 12
	return slices.DeleteFunc(slices.Clone(all), func(s *specs.Spec) bool {
		return s.Loads || s.Generated && crc32.ChecksumIEEE([]byte(key+s.ID))%oneIn != 0
	})
}

// Run runs a spec against the reference with some quirks.
func Run(spec *specs.Spec, quirks ...string) *specs.Outcome {
	return job(spec, quirks...).Run(context.Background())
}

func job(spec *specs.Spec, quirks ...string) specs.Job {
	return specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Seed: 1, Quirks: quirks}
}

// Explain words an outcome for a test's log. With MQDRILL_TRANSCRIPT set, the transcript follows.
func Explain(o *specs.Outcome) string {
	r := evidence.Report(o)
	var b strings.Builder
	fmt.Fprintf(&b, "%s: %s: %s", r.ID, r.Verdict, r.Message)
	for _, f := range o.Failures {
		fmt.Fprintf(&b, " [%s]", f.Requirement)
		if f.InPassing {
			fmt.Fprintf(&b, " in passing: %s", f)
		}
	}
	if os.Getenv("MQDRILL_TRANSCRIPT") != "" {
		for _, l := range r.Transcript {
			fmt.Fprintf(&b, "\n%s", l)
		}
	}
	return b.String()
}

// each calls f for the items side by side.
func each[T any](items []T, f func(T)) {
	var g errgroup.Group
	g.SetLimit(runtime.GOMAXPROCS(0))
	for _, item := range items {
		g.Go(func() error { f(item); return nil })
	}
	_ = g.Wait() // none fails
}

func ofSide(suite *specs.Suite, side codec.Side) []*specs.Spec {
	return slices.DeleteFunc(protocols.Specs(suite), func(s *specs.Spec) bool { return s.Side != side })
}

// innocent reports whether an outcome is one that a sound peer may get.
func innocent(o *specs.Outcome) bool {
	return len(o.Failures) == 0 && (o.Verdict == reports.Pass || o.Verdict == reports.NA || o.Verdict == reports.Skip)
}

// Seeds checks that the specs whose ids contain part pass under n seeds, on the link that net describes.
func Seeds(t *testing.T, suite *specs.Suite, part, net string, n int) {
	t.Helper()
	link, err := netem.ParseLink(net)
	chosen := slices.DeleteFunc(Sample(protocols.Specs(suite), net), func(s *specs.Spec) bool { return !strings.Contains(s.ID, part) })
	if err != nil || len(chosen) == 0 {
		t.Fatalf("no spec matches %q, or the link is wrong: %v", part, err)
	}
	each(chosen, func(spec *specs.Spec) {
		for seed := range uint64(n) {
			j := job(spec)
			j.Seed, j.Link = seed+2, link
			o := j.Run(t.Context())
			if o.Disturbed {
				o.Doubt("disturbed")
				if len(o.Failures) == 0 {
					continue
				}
			}
			if o.Verdict != reports.Pass || len(o.Failures) > 0 {
				t.Errorf("seed %d, net %q: %s", j.Seed, net, Explain(o))
				return
			}
		}
	})
}
