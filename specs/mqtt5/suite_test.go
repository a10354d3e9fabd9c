package mqtt5_test

import (
	"testing"

	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs/mqtt5"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, mqtt5.Suite) }

func TestProof(t *testing.T) {
	const floor = 230
	if judged := spectest.Prove(t, mqtt5.Suite); len(judged) < floor {
		t.Errorf("%d requirements are judged, want at least %d", len(judged), floor)
	}
}
