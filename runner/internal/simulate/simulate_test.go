package simulate_test

import (
	"fmt"
	"testing"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/runner/internal/simulate"
	_ "github.com/mqdrill/mqdrill/specs/all"
)

// BenchmarkIdleFleet is for profiling. runner/interop times the command itself.
func BenchmarkIdleFleet(b *testing.B) {
	const devices, minutes = 100_000, 10
	s, err := simulate.Parse(fmt.Sprintf("format: 1\nduration: %dm\ngroups: [{name: idle, count: %d, ramp: 30s, keep_alive: 30s}]", minutes, devices))
	for err == nil && b.Loop() {
		err = simulate.Run(b.Context(), s, simulate.Options{}, new(results.Report))
	}
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(b.N)*devices*minutes/60/b.Elapsed().Seconds(), "device-hours/s")
}
