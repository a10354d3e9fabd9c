package mqtt_test

import (
	"slices"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqtt311"
	"github.com/mqdrill/mqdrill/specs/mqtt5"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// runAdapted runs a spec against the reference client, which gets its action through its adapter.
func runAdapted(t *testing.T, spec *specs.Spec, quirks ...string) *specs.Outcome {
	target := protocols.ReferenceTarget(spec)
	target.Adapter = "in process"
	return specs.Job{Spec: spec, Target: target, Seed: 1, Quirks: quirks}.Run(t.Context())
}

func TestEveryClientSpecGetsItsActionThroughAnAdapter(t *testing.T) {
	for _, spec := range slices.Concat(protocols.Specs(mqtt311.Suite), protocols.Specs(mqtt5.Suite)) {
		if spec.Side != codec.Client {
			continue
		}
		want := reports.Pass
		if spec.Action == "authenticate" { // no command asks for that
			want = reports.Skip
		}
		if o := runAdapted(t, spec); o.Verdict != want || len(o.Failures) > 0 {
			t.Error(spectest.Explain(o))
		}
	}
}

func TestRefusingACallThatTheServerDoesNotSupportPasses(t *testing.T) {
	for slug, defect := range map[string]string{"maximum-qos": "ignores-maximum-qos", "retain-unavailable": "ignores-retain-available"} {
		spec := spectest.Find(mqtt5.Suite, "client/limits/"+slug)
		if o := runAdapted(t, spec, "refuses-unsupported-calls"); o.Verdict != reports.Pass || !slices.Contains(o.Notes, "it refused its application's call") {
			t.Error(spectest.Explain(o), o.Notes)
		}
		if o := runAdapted(t, spec, defect); o.Verdict != reports.Fail {
			t.Error(spectest.Explain(o))
		}
	}
}

func TestDefectsThatOnlyAnAdapterShows(t *testing.T) {
	for defect, want := range map[string]reports.Impact{
		"hands-over-each-copy": reports.Corruption, "drops-marked-duplicates": reports.Loss, "small-inbox": reports.Loss,
		"payload-ends-at-nul": reports.Loss, "truncates-long-payloads": reports.Corruption, "hands-over-on-two-workers": reports.Corruption,
		"keeps-first-alias": reports.Corruption, "user-properties-in-a-map": reports.Corruption, "succeeds-on-sending": reports.Loss,
	} {
		var found bool
		for _, spec := range protocols.Specs(mqtt5.Suite) {
			if spec.Side != codec.Client {
				continue
			}
			o := spectest.Run(spec, defect)
			if spec.Abilities == nil && len(o.Failures) > 0 {
				t.Errorf("%s shows on the wire: %s", defect, spectest.Explain(o))
			}
			found = found || slices.ContainsFunc(o.Failures, func(f reports.Failure) bool { return f.Impact == want })
		}
		if !found {
			t.Errorf("no spec finds %s with the impact %s", defect, want)
		}
	}
}
