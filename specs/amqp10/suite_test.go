package amqp10_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs/amqp10"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, amqp10.Suite) }

func TestProof(t *testing.T) {
	judged := spectest.Prove(t, amqp10.Suite)
	var musts, proven int
	for _, r := range amqp10.Suite.Catalogue.Entries {
		if r.Level == reports.Must && !strings.HasPrefix(r.ID, "AMQP10-4") {
			if musts++; slices.Contains(judged, r.ID) {
				proven++
			}
		}
	}
	if t.Logf("%d of the %d MUSTs of parts 1, 2, 3 and 5 are judged", proven, musts); 100*proven < 90*musts {
		t.Error("that is under 90%")
	}
}
