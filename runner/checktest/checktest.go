// Package checktest lets a suite's tests judge a capture as `mqdrill check` does.
package checktest

import (
	"io"
	"testing"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/runner/internal/audit"
)

// Check returns the flows and findings of a capture, judged by the suites that the test imports.
func Check(t *testing.T, capture io.Reader) *results.Report {
	t.Helper()
	report := new(results.Report)
	if err := audit.Check(t.Context(), audit.Source{Name: "the capture", In: capture}, new(profiles.Profile), report); err != nil {
		t.Fatal(err)
	}
	return report
}
