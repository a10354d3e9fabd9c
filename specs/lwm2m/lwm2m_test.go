package lwm2m

import (
	"testing"

	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, Suite) }

func TestProof(t *testing.T) {
	if judged := spectest.Prove(t, Suite); len(judged) < 120 {
		t.Errorf("only %d requirements are judged", len(judged))
	}
}

func TestLossSpecsHoldOverSeeds(t *testing.T) {
	spectest.Seeds(t, Suite, "/loss/", "clean", 100)
	spectest.Seeds(t, Suite, "/loss/", "lossy", 100)
}
