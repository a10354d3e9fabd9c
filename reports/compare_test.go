package reports_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/reports/reportstest"
)

func TestCompare(t *testing.T) {
	// Specs 0 to 4 fail, warn, skip, do not apply and pass.
	become := func(i int, v reports.Verdict) func(*reports.Report) {
		return func(r *reports.Report) { r.Specs[i].Verdict, r.Specs[i].Failures = v, nil }
	}
	breaks := func(i int, l reports.Level) func(*reports.Report) {
		return func(r *reports.Report) { reportstest.Break(&r.Specs[i], l) }
	}
	type changes = []func(*reports.Report)
	drop := func(r *reports.Report) { r.Specs = r.Specs[:4] }
	for name, c := range map[string]struct {
		changes changes
		want    string
		exit    int
	}{
		"same, at another address": {changes{func(r *reports.Report) { r.Specs[4].Target = "mqtt://b" }}, "no change", 0},
		"breaks":                   {changes{breaks(4, reports.Must)}, "1 regression", 1},
		"warning grows":            {changes{breaks(1, reports.Must)}, "1 regression", 1},
		"breaks one more": {changes{func(r *reports.Report) {
			r.Specs[0].Failures = append(r.Specs[0].Failures, reports.Failure{Requirement: "X", Level: reports.Must})
		}}, "1 regression", 1},
		"loses a feature":  {changes{become(4, reports.NA)}, "1 regression", 1},
		"known":            {changes{breaks(4, reports.Must), func(r *reports.Report) { r.Specs[4].Known = "x" }}, "1 regression", 0},
		"was skipped":      {changes{breaks(2, reports.Must)}, "1 new failure", 1},
		"warns":            {changes{breaks(4, reports.Should)}, "1 new warning", 0},
		"warns, strict":    {changes{breaks(4, reports.Should), func(r *reports.Report) { r.Strict = true }}, "1 new warning", 1},
		"fixes":            {changes{become(0, reports.Pass), become(1, reports.Pass)}, "2 fixes", 0},
		"inconclusive":     {changes{become(4, reports.Inconclusive)}, "1 spec no longer judged", 3},
		"left out":         {changes{drop}, "1 spec no longer judged", 3},
		"newer mqdrill":    {changes{drop, func(r *reports.Report) { r.Tool = "2" }}, "1 retired spec", 0},
		"target was lost":  {changes{func(r *reports.Report) { r.Problems = []string{"lost"} }}, "no change", 3},
		"drops a version":  {changes{drop, func(r *reports.Report) { r.Targets[0].Unspoken = "refused" }}, "1 regression", 1},
		"gains a finding":  {changes{func(r *reports.Report) { r.Findings = reportstest.Check().Findings }}, "1 regression", 1},
		"gains a feature":  {changes{become(3, reports.Pass)}, "no change", 0},
		"fails less badly": {changes{breaks(0, reports.Should)}, "1 fix", 0},
	} {
		next := reportstest.Run(5)
		for _, change := range c.changes {
			change(next)
		}
		got := reports.Compare(reportstest.Run(5), next)
		if got.Summary() != c.want || got.ExitCode() != c.exit {
			t.Errorf("%s: %s with exit %d, want %s with exit %d", name, got.Summary(), got.ExitCode(), c.want, c.exit)
		}
	}
}

func TestMatrix(t *testing.T) {
	a, b, c := reportstest.Run(5), reportstest.Run(6), reportstest.Run(5)
	c.Product.Name, c.Requirements[4].Verdict = "Other", reports.Fail
	m := reports.Matrix([]*reports.Report{a, b, c}, []string{"a.json", "b.json", "c.json"})
	text := render(t, m.WriteMarkdown)
	wantAll(t, text, "| `a.json` | `b.json` | `Other 2.1` |",
		"| `mqtt311 MQTT-3.1.1-5` | ✅ pass | ✅ pass | ❌ fail |", "| `mqtt311 MQTT-3.1.1-6` | · untested | ✅ pass | · untested |")
	if strings.Contains(text, "MQTT-7.0.0-1") || m.ExitCode() != 0 {
		t.Errorf("exit %d:\n%s", m.ExitCode(), text)
	}
	wantAll(t, render(t, m.WriteHTML), "MQTT-7.0.0-1", "Other 2.1")
}

func split(n int) (shards []*reports.Report, labels []string) {
	for index := range n {
		s := reportstest.Run(20)
		all := s.Specs
		s.Specs, s.Shard = nil, reports.Shard{Index: index + 1, Count: n, Plan: "p"}
		for i := range all {
			if i%n == index {
				s.Specs = append(s.Specs, all[i])
			} else {
				s.Requirements[i].Verdict = reports.Untested
			}
		}
		s.Stats.Cases = len(s.Specs)
		s.Conclude()
		shards, labels = append(shards, s), append(labels, fmt.Sprint("s", index+1))
	}
	return shards, labels
}

func TestMergedShardsEqualTheWhole(t *testing.T) {
	for _, n := range []int{1, 3, 25} {
		shards, labels := split(n)
		slices.Reverse(shards)
		got, err := reports.Merge(shards, labels)
		if diff := cmp.Diff(reportstest.Run(20), got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Errorf("%d shards: %v\n%s", n, err, diff)
		}
	}
}

func TestMergeRefuses(t *testing.T) {
	type shards = []*reports.Report
	for want, change := range map[string]func(shards) shards{
		"1 shard of 3 missing: 3/3":        func(s shards) shards { return s[:2] },
		"shard 1/3 is repeated: s1 and s3": func(s shards) shards { return shards{s[0], s[1], s[0]} },
		"the work that was split":          func(s shards) shards { s[1].Shard.Plan = "q"; return s },
		"the number of shards":             func(s shards) shards { s[1].Shard.Count = 4; return s },
		"the product":                      func(s shards) shards { s[2].Product.Version = "3"; return s },
		"s3 is not a shard":                func(s shards) shards { s[2].Shard = reports.Shard{}; return s },
	} {
		all, labels := split(3)
		if _, err := reports.Merge(change(all), labels); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMergeCountsAFindingOnce(t *testing.T) {
	a, b := reportstest.Check(), reportstest.Check()
	a.Shard, b.Shard = reports.Shard{Index: 1, Count: 2}, reports.Shard{Index: 2, Count: 2}
	b.Findings = append(b.Findings, reports.Finding{Kind: "crash", Level: reports.Must, Flow: 1})
	m, err := reports.Merge([]*reports.Report{a, b}, []string{"a", "b"})
	if err != nil || len(m.Findings) != 2 || m.Findings[0].Count != 2 || m.Findings[1].Flow != 2 {
		t.Errorf("%v: %+v", err, m)
	}
}
