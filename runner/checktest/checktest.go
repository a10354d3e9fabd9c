// Package checktest lets a suite's tests judge a capture as `mqdrill check` does.
package checktest

import (
	"io"
	"testing"

	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/audit"
	"github.com/mqdrill/mqdrill/specs"
)

// Check returns the flows and findings of a capture, judged by the suites that the test imports.
func Check(t *testing.T, capture io.Reader) *reports.Report {
	t.Helper()
	report := new(reports.Report)
	if err := audit.Check(t.Context(), audit.Source{Name: "the capture", In: capture}, new(specs.Profile), report); err != nil {
		t.Fatal(err)
	}
	return report
}
