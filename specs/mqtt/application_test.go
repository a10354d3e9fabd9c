package mqtt_test

import (
	"slices"
	"testing"

	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqtt5"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// runAdapted runs a spec against the reference client, which gets its action through its adapter.
func runAdapted(t *testing.T, spec *specs.Spec, quirks ...string) *specs.Outcome {
	target := protocols.ReferenceTarget(spec)
	target.Adapter = "in process"
	return specs.Job{Spec: spec, Target: target, Seed: 1, Quirks: quirks}.Run(t.Context())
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
