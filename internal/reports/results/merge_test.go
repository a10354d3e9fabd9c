package results_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mqdrill/mqdrill/internal/reports/reportstest"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
)

func split(n int) (shards []*results.Report, labels []string) {
	for index := range n {
		s := reportstest.Run(20)
		all := s.Specs
		s.Specs, s.Shard = nil, results.Shard{Index: index + 1, Count: n, Plan: "p"}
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
		got, err := results.Merge(shards, labels)
		if diff := cmp.Diff(reportstest.Run(20), got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Errorf("%d shards: %v\n%s", n, err, diff)
		}
	}
}

func TestMergeRefuses(t *testing.T) {
	type shards = []*results.Report
	for want, change := range map[string]func(shards) shards{
		"1 shard of 3 missing: 3/3":        func(s shards) shards { return s[:2] },
		"shard 1/3 is repeated: s1 and s3": func(s shards) shards { return shards{s[0], s[1], s[0]} },
		"the work that was split":          func(s shards) shards { s[1].Shard.Plan = "q"; return s },
		"the number of shards":             func(s shards) shards { s[1].Shard.Count = 4; return s },
		"the product":                      func(s shards) shards { s[2].Product.Version = "3"; return s },
		"s3 is not a shard":                func(s shards) shards { s[2].Shard = results.Shard{}; return s },
	} {
		all, labels := split(3)
		if _, err := results.Merge(change(all), labels); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestMergeCountsAFindingOnce(t *testing.T) {
	a, b := reportstest.Check(), reportstest.Check()
	a.Shard, b.Shard = results.Shard{Index: 1, Count: 2}, results.Shard{Index: 2, Count: 2}
	b.Findings = append(b.Findings, results.Finding{Kind: "crash", Level: reports.Must, Flow: 1})
	m, err := results.Merge([]*results.Report{a, b}, []string{"a", "b"})
	if err != nil || len(m.Findings) != 2 || m.Findings[0].Count != 2 || m.Findings[1].Flow != 2 {
		t.Errorf("%v: %+v", err, m)
	}
}
