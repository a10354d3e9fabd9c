package lwm2m

import (
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, Suite) }

func TestProof(t *testing.T) {
	if judged := spectest.Prove(t, Suite); len(judged) < 120 {
		t.Errorf("only %d requirements are judged", len(judged))
	}
}

func TestVerdictsUnderQuirks(t *testing.T) {
	all := protocols.Specs(Suite)
	for _, c := range []struct {
		id, quirks string
		verdict    reports.Verdict
		impact     reports.Impact
	}{
		{"client/loss/update-lost", "earlier-update", reports.Pass, ""},
		{"client/update/trigger", "earlier-update", reports.Pass, ""},
		{"client/update/refused", "earlier-update", reports.Pass, ""},
		{"client/loss/update-lost", "earlier-update never-retransmits", reports.Fail, reports.Loss},
		{"client/notify/gt", "keeps-own-writes-quiet", reports.Skip, ""},
		{"client/notify/pmin", "keeps-own-writes-quiet", reports.Skip, ""},
		{"client/notify/gt", "misses-gt", reports.Fail, reports.Loss},
		{"client/notify/default-pmin", "loses-held-changes", reports.Fail, ""},
		{"client/firmware/invalid-uri", "refuses-bad-firmware", reports.Pass, ""},
		{"client/firmware/bad-package", "refuses-bad-firmware", reports.Pass, ""},
		{"client/firmware/invalid-uri", "refuses-bad-firmware hides-bad-uris", reports.Fail, ""},
		{"client/bootstrap/inconsistent", "bootstraps-again", reports.NA, ""},
		{"client/bootstrap/delete-accounts", "hides-accounts", reports.Inconclusive, ""},
		{"client/authorization/security-object", "shows-security", reports.Fail, reports.Leak},
		{"server/register/blocks", "limits-bodies", reports.Pass, ""},
	} {
		i := slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == "lwm2m/"+c.id })
		o := spectest.Run(all[i], strings.Fields(c.quirks)...)
		if o.Verdict != c.verdict || c.impact != "" && o.Failures[0].Impact != c.impact {
			t.Errorf("under %s, want %s %s: %s, %v", c.quirks, c.verdict, c.impact, spectest.Explain(o), o.Failures)
		}
	}
}

func TestLossSpecsHoldOverSeeds(t *testing.T) {
	spectest.Seeds(t, Suite, "/loss/", "clean", 100)
	spectest.Seeds(t, Suite, "/loss/", "lossy", 100)
}
