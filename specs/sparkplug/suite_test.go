package sparkplug

import (
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, Suite) }

// Every id is seen to pass and to fail, or says why the wire cannot show it.
func TestProof(t *testing.T) {
	judged, hidden := len(spectest.Prove(t, Suite)), 0
	for _, r := range Suite.Catalogue.Entries {
		if r.Unobservable != "" {
			hidden++
		}
	}
	const ofTLS = 4         // they have a proof of their own
	const ofApplication = 3 // they are not the standard's
	if all := len(Suite.Catalogue.Entries) - ofTLS; all != 299+ofApplication || judged+hidden != all || judged < 240 {
		t.Errorf("of %d requirements, %d are judged and %d unobservable", all, judged, hidden)
	}
}

func TestABrokerThatDisclaimsRetainedMessagesFails(t *testing.T) {
	spec := spectest.Find(Suite, "broker/retain")
	target := protocols.ReferenceTarget(spec)
	target.Params["mqtt"] = "5"
	o := specs.Job{Spec: spec, Target: target, Seed: 1, Quirks: []string{"disclaims-retain"}}.Run(t.Context())
	if said := spectest.Explain(o); o.Verdict != reports.Fail || !strings.Contains(said, "Retain Available 0") {
		t.Error(said)
	}
}
