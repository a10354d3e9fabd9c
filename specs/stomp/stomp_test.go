package stomp_test

import (
	"testing"

	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/spectest"
	"github.com/mqdrill/mqdrill/specs/stomp"
)

var suites = []*specs.Suite{stomp.Suite10, stomp.Suite11, stomp.Suite12}

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, suites...) }

func TestProof(t *testing.T) {
	for _, suite := range suites {
		t.Run(suite.Name, func(t *testing.T) { spectest.Prove(t, suite) })
	}
}
