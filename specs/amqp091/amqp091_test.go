package amqp091

import (
	"slices"
	"testing"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, Suite) }

func TestProof(t *testing.T) {
	judged := spectest.Prove(t, Suite)
	var musts, proven int
	for _, r := range Suite.Catalogue.Entries {
		if r.Level == reports.Must && r.Binds != "client" {
			if musts++; slices.Contains(judged, r.ID) {
				proven++
			}
		}
	}
	t.Logf("%d of the %d MUSTs that bind a broker are judged and seen to fail", proven, musts)
	if proven*10 < musts*9 {
		t.Error("that is under 90%")
	}
}

// A spec that names no dialect is proved in the default one, and has to hold in the other too.
func TestStrictDialect(t *testing.T) {
	for _, spec := range Suite.Specs() {
		if spec.Params != nil {
			continue
		}
		strict := *spec
		strict.Traits = spec.When(dialect, letter)
		if o := spectest.Run(&strict); o.Verdict != reports.Pass {
			t.Error(spectest.Explain(o))
		}
	}
}

func TestTranscriptFollowsTheDialect(t *testing.T) {
	all := Suite.Specs()
	o := spectest.Run(all[slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == "amqp091/table/shortstr" })])
	if o.Trace.Format != (wire.Format{Strict: true}) {
		t.Errorf("a strict run's trace is read as %#v", o.Trace.Format)
	}
}
