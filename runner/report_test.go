package runner_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/reports/forms"
	"github.com/mqdrill/mqdrill/internal/reports/reportstest"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner"
)

// wantCommand runs a command, and checks its exit code and that its output holds some text.
func wantCommand(t *testing.T, stdin []byte, code int, text string, args ...string) {
	t.Helper()
	var out bytes.Buffer
	if got := runner.Execute(context.Background(), args, bytes.NewReader(stdin), &out, &out); got != code || !strings.Contains(out.String(), text) {
		t.Errorf("%v: exit %d, want %d and %q in:\n%s", args, got, code, text, &out)
	}
}

func savedReport(t *testing.T, change func(*results.Report)) string {
	t.Helper()
	r, dir := reportstest.Run(5), t.TempDir()
	if change(r); forms.Save(r, dir) != nil {
		t.Fatal("cannot save")
	}
	return dir
}

func TestReportAdoptsTheGate(t *testing.T) {
	dir, out := savedReport(t, func(*results.Report) {}), t.TempDir()
	known := filepath.Join(out, "known.txt")
	wantCommand(t, nil, 1, "the gate fails", "report", dir, "-o", out, "--write-known", known)
	wantCommand(t, nil, 0, "every failure is known", "report", dir, "-o", out, "--known", known)
	wantCommand(t, nil, 1, "the gate fails", "report", dir, "-o", out, "--known", known, "--strict")
	fixed := savedReport(t, func(r *results.Report) { r.Specs[0].Verdict, r.Specs[0].Failures = reports.Pass, nil })
	wantCommand(t, nil, 1, "no longer failing", "report", fixed, "-o", out, "--known", known)
	wantCommand(t, nil, 2, "not a report.json", "report", known, "-o", out)
}

func TestReportMergesShards(t *testing.T) {
	var dirs []string
	for i, capture := range []string{"x.pcapng", "x.pcapng", "../x.pcapng"} {
		dirs = append(dirs, savedReport(t, func(r *results.Report) {
			r.Shard, r.Specs = results.Shard{Index: i + 1, Count: 3}, r.Specs[i:i+1]
			r.Specs[0].Capture = capture
		}))
		if err := os.WriteFile(filepath.Join(dirs[i], capture), []byte{'1' + byte(i)}, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	out := filepath.Join(t.TempDir(), "deep", "merged")
	wantCommand(t, nil, 2, "missing: 2/3, 3/3", "report", dirs[0], "-o", out)
	wantCommand(t, nil, 2, "repeated", "report", dirs[0], dirs[0], dirs[1], "-o", out)
	wantCommand(t, nil, 2, "would overwrite", "report", dirs[0], dirs[1], dirs[2], "-o", dirs[1])
	wantCommand(t, nil, 1, "3 specs", "report", dirs[2], dirs[0], dirs[1], "-o", out)
	merged, err := results.Load(out)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"1", "2", ""} {
		if got, _ := os.ReadFile(filepath.Join(out, merged.Specs[i].Capture)); string(got) != want {
			t.Errorf("%s holds %q, want %q", merged.Specs[i].Capture, got, want)
		}
	}
}

func TestReportCompares(t *testing.T) {
	old, out := savedReport(t, func(*results.Report) {}), t.TempDir()
	worse := func(name string) string {
		return savedReport(t, func(r *results.Report) {
			r.Product = results.Product{Name: name, Version: "3"}
			reportstest.Break(&r.Specs[4], reports.Must)
		})
	}
	next := worse("Example Broker")
	wantCommand(t, nil, 1, "regression  mqtt311/qos2/case-4: pass to fail", "report", old, next, "-o", out)
	wantCommand(t, nil, 0, "1 fix", "report", next, old, "-o", out)
	wantCommand(t, nil, 0, "2 products compared", "report", "--matrix", old, next, "-o", out)
	wantCommand(t, nil, 0, "Nothing was gated", "report", old, worse("Other"), "-o", out)
	if _, err := os.Stat(filepath.Join(out, "comparison.html")); err != nil {
		t.Error(err)
	}
}
