package forecast_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/forecast"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	_ "github.com/mqdrill/mqdrill/specs/all"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// atTheBench returns the turns that the reference client of a suite would get as a physical device.
func atTheBench(t *testing.T, suite *specs.Suite) []forecast.Turn {
	first := slices.IndexFunc(protocols.Specs(suite), func(s *specs.Spec) bool { return s.Side == codec.Client })
	if first < 0 {
		return nil
	}
	device := protocols.ReferenceTarget(&specs.Spec{Suite: suite, Side: codec.Client})
	device.Reference = false
	return forecast.NewBench().Arrange(t.Context(), device, device.Specs())
}

func TestASuiteTakesADeviceWithAResetOfFiveSecondsTenMinutesAtMost(t *testing.T) {
	t.Parallel()
	const reset = 5 * time.Second
	for _, suite := range protocols.Table() {
		whole := reset // the hello's
		for _, turn := range atTheBench(t, suite) {
			whole += turn.Takes + time.Duration(turn.Resets)*reset
		}
		t.Logf("%s: %v", suite.Name, whole.Round(time.Second))
		if whole > 10*time.Minute {
			t.Errorf("%s takes %v", suite.Name, whole)
		}
	}
}

// It tries a sample of the defects and variants, or all of them if MQDRILL_ALL is set.
func TestASharedLoginGivesTheVerdictsThatAResetDoes(t *testing.T) {
	for _, suite := range protocols.Table() {
		t.Run(suite.Name, func(t *testing.T) {
			t.Parallel()
			turns := atTheBench(t, suite)
			var sharing []*specs.Spec
			for i, turn := range turns {
				shares := turn.Takes > 0 && turn.Resets == 0
				if shares || i+1 < len(turns) && turns[i+1].Takes > 0 && turns[i+1].Resets == 0 {
					sharing = append(sharing, turn.Spec)
				}
			}
			compareWithResets(t, sharing)
			for i, quirk := range protocols.Quirks(suite, codec.Client) {
				if i%24 == 0 || os.Getenv("MQDRILL_ALL") != "" {
					compareWithResets(t, sharing, quirk.Name)
				}
			}
		})
	}
}

func compareWithResets(t *testing.T, sharing []*specs.Spec, quirks ...string) {
	bench := forecast.NewBench()
	defer bench.Close()
	for _, spec := range sharing {
		shared := bench.Run(t.Context(), specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Seed: 1, Quirks: quirks})
		if quirks == nil && shared.Verdict != reports.Pass {
			t.Error(spectest.Explain(shared))
		}
		if alone := spectest.Run(spec, quirks...); shared.Verdict != alone.Verdict {
			t.Errorf("with %v, shared: %s\nafter a reset: %s", quirks, spectest.Explain(shared), spectest.Explain(alone))
		}
	}
}
