package amqp091

import (
	"slices"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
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

func TestMonitorLeavesOtherProtocolsAlone(t *testing.T) {
	for header, want := range map[string]int{"AMQP\x00\x01\x00\x00": 0, "AMQP\x00\x00\x09\x01": 1} {
		var broken []string
		w := specs.NewWatch(Suite, specs.Values{specs.Tolerance.Key: "0s"}, func(v specs.Violation) { broken = append(broken, v.Requirement) })
		flow := &netem.Flow{Info: &netem.Info{}}
		w.Observe(&netem.Event{Flow: flow, Kind: netem.Packet, From: codec.Client, Data: []byte(header)})
		w.Observe(&netem.Event{Flow: flow, Kind: netem.Packet, From: codec.Server, Data: []byte("\x00\x00\x00\x08\x02\x00\x00\x00")})
		if len(broken) != want {
			t.Errorf("a frame of AMQP 1.0 after the header %q breaks %q, want %d rules", header, broken, want)
		}
	}
}
