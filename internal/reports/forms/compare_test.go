package forms_test

import (
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/reports/forms"
	"github.com/mqdrill/mqdrill/internal/reports/reportstest"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
)

// compare returns every form of a comparison, and its exit code.
func compare(t *testing.T, releases bool, all ...*results.Report) (map[string]string, int) {
	t.Helper()
	var text strings.Builder
	dir := t.TempDir()
	exit, err := forms.Terminal{}.Compare(&text, reportstest.Compared(dir, releases, all...))
	if err != nil {
		t.Fatal(err)
	}
	return folder(t, dir, text.String()), exit
}

func TestCompare(t *testing.T) {
	// Specs 0 to 4 fail, warn, skip, do not apply and pass.
	become := func(i int, v reports.Verdict) func(*results.Report) {
		return func(r *results.Report) { r.Specs[i].Verdict, r.Specs[i].Failures = v, nil }
	}
	breaks := func(i int, l reports.Level) func(*results.Report) {
		return func(r *results.Report) { reportstest.Break(&r.Specs[i], l) }
	}
	impact := func(i reports.Impact) func(*results.Report) {
		return func(r *results.Report) { r.Specs[0].Failures[0].Impact = i }
	}
	inPassing := func(id string) func(*results.Report) {
		return func(r *results.Report) {
			r.Specs[4].InPassing = []reports.Failure{{Requirement: id, Level: reports.Must, Impact: reports.Corruption, Monitor: true, InPassing: true}}
		}
	}
	type changes = []func(*results.Report)
	drop := func(r *results.Report) { r.Specs = r.Specs[:4] }
	for name, c := range map[string]struct {
		changes changes
		want    string
		exit    int
	}{
		"same, at another address": {changes{func(r *results.Report) { r.Specs[4].Target = "mqtt://b" }}, "no change", 0},
		"breaks":                   {changes{breaks(4, reports.Must)}, "1 regression", 1},
		"warning grows":            {changes{breaks(1, reports.Must)}, "1 regression", 1},
		"breaks one more": {changes{func(r *results.Report) {
			r.Specs[0].Failures = append(r.Specs[0].Failures, reports.Failure{Requirement: "X", Level: reports.Must})
		}}, "1 regression", 1},
		"fails with another impact":   {changes{impact(reports.Loss)}, "1 regression", 1},
		"with one that is not gated":  {changes{impact(reports.Leak), func(r *results.Report) { r.FailOn = []reports.Impact{reports.Loss} }}, "1 regression", 0},
		"breaks one in passing":       {changes{inPassing("X")}, "1 regression", 1},
		"sees the old one in passing": {changes{inPassing("MQTT-3.1.1-1")}, "no change", 0},
		"disclaims what failed":       {changes{become(0, reports.NA)}, "1 spec no longer judged", 3},
		"loses a feature":             {changes{become(4, reports.NA)}, "1 regression", 1},
		"known":                       {changes{breaks(4, reports.Must), func(r *results.Report) { r.Specs[4].Known = "x" }}, "1 regression", 0},
		"was skipped":                 {changes{breaks(2, reports.Must)}, "1 new failure", 1},
		"warns":                       {changes{breaks(4, reports.Should)}, "1 new warning", 0},
		"warns, strict":               {changes{breaks(4, reports.Should), func(r *results.Report) { r.Strict = true }}, "1 new warning", 1},
		"fixes":                       {changes{become(0, reports.Pass), become(1, reports.Pass)}, "2 fixes", 0},
		"inconclusive":                {changes{become(4, reports.Inconclusive)}, "1 spec no longer judged", 3},
		"left out":                    {changes{drop}, "1 spec no longer judged", 3},
		"newer mqdrill":               {changes{drop, func(r *results.Report) { r.Tool = "2" }}, "1 retired spec", 0},
		"target was lost":             {changes{func(r *results.Report) { r.Problems = []string{"lost"} }}, "no change", 3},
		"drops a version":             {changes{drop, func(r *results.Report) { r.Targets[0].Unspoken = "refused" }}, "1 regression", 1},
		"gains a finding":             {changes{func(r *results.Report) { r.Findings = reportstest.Check().Findings }}, "1 regression", 1},
		"gains a feature":             {changes{become(3, reports.Pass)}, "no change", 0},
		"fails less badly":            {changes{breaks(0, reports.Should)}, "1 fix", 0},
	} {
		next := reportstest.Run(5)
		for _, change := range c.changes {
			change(next)
		}
		next.Conclude()
		got, exit := compare(t, true, reportstest.Run(5), next)
		if !strings.Contains(got["text"], "Result: "+c.want+";") || exit != c.exit {
			t.Errorf("%s: want %s with exit %d, and got exit %d:\n%s", name, c.want, c.exit, exit, got["text"])
		}
	}
}

func TestChangesAreGroupedByCause(t *testing.T) {
	next := reportstest.Run(8)
	for i := 5; i < 8; i++ {
		next.Specs[i].Requirements = next.Specs[5].Requirements
		reportstest.Break(&next.Specs[i], reports.Must)
	}
	all, _ := compare(t, true, reportstest.Run(8), next)
	for _, name := range []string{"text", "comparison.md", "comparison.html"} {
		if wantAll(t, all[name], "a.json of 1 March 2026", "b.json", "case-7"); strings.Count(all[name], "corruption: Data is changed") != 1 {
			t.Errorf("%s does not name the cause once", name)
		}
	}
}

func TestMatrix(t *testing.T) {
	a, b, c := reportstest.Run(5), reportstest.Run(6), reportstest.Run(5)
	c.Product.Name, c.Requirements[4].Verdict = "Other", reports.Fail
	all, exit := compare(t, false, a, b, c)
	text := all["comparison.md"]
	wantAll(t, text, "| `a.json` | `b.json` | `Other 2.1` |", "| `mqtt311 MQTT-3.1.1-5` | ✅ pass | ✅ pass | ❌ fail |")
	if strings.Contains(text, "MQTT-3.1.1-6") || exit != 0 {
		t.Errorf("exit %d:\n%s", exit, text)
	}
	wantAll(t, all["comparison.html"], "MQTT-7.0.0-1", "Other 2.1")
}
