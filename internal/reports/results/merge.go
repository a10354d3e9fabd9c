package results

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/words"
)

// Merge joins the shards of one command into the report that it would have
// written unsplit. It refuses a shard that is missing, repeated or of other
// work, and names the shards by their labels.
//
// What is stale depends on all the shards, so the caller settles it: the merged
// report holds the lines that any shard found stale.
func Merge(shards []*Report, labels []string) (*Report, error) {
	ordered, err := orderShards(shards, labels)
	if err != nil {
		return nil, err
	}
	first := ordered[0]
	m := &Report{
		Format: formatVersion, Seed: first.Seed, Tool: first.Tool, Command: first.Command, Started: first.Started,
		Product: first.Product, Net: first.Net, Strict: first.Strict, FailOn: first.FailOn, Filtered: first.Filtered,
	}
	for _, s := range ordered {
		m.absorb(s)
	}
	// Specs are dealt to the shards in turn, so gathering them in turn restores their order.
	for round, more := 0, true; more; round++ {
		more = false
		for _, s := range ordered {
			if round < len(s.Specs) {
				m.Specs, more = append(m.Specs, s.Specs[round]), true
			}
		}
	}
	m.Conclude()
	return m, nil
}

func orderShards(shards []*Report, labels []string) ([]*Report, error) {
	if len(shards) == 0 {
		return nil, errors.New("there is no shard to merge")
	}
	byIndex := map[int]int{}
	for i, s := range shards {
		if s.Shard.Index < 1 || s.Shard.Index > s.Shard.Count {
			return nil, fmt.Errorf("%s is not a shard, so it cannot be merged with shards", labels[i])
		}
		if what := mismatch(shards[0], s); what != "" {
			return nil, fmt.Errorf("%s and %s are not shards of one command: they differ in %s", labels[0], labels[i], what)
		}
		if j, repeated := byIndex[s.Shard.Index]; repeated {
			return nil, fmt.Errorf("shard %d/%d is repeated: %s and %s", s.Shard.Index, s.Shard.Count, labels[j], labels[i])
		}
		byIndex[s.Shard.Index] = i
	}
	const mostNamed = 10
	count := shards[0].Shard.Count
	var ordered []*Report
	var missing []string
	for index := 1; index <= count && len(missing) < mostNamed; index++ {
		if i, ok := byIndex[index]; ok {
			ordered = append(ordered, shards[i])
		} else {
			missing = append(missing, strconv.Itoa(index)+"/"+strconv.Itoa(count))
		}
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("%s of %d missing: %s", words.Count(count-len(shards), "shard"), count, strings.Join(missing, ", "))
	}
	return ordered, nil
}

func mismatch(a, b *Report) string {
	switch {
	case a.Command != b.Command:
		return fmt.Sprintf("the command (%q, %q)", a.Command, b.Command)
	case a.Shard.Count != b.Shard.Count:
		return fmt.Sprintf("the number of shards (%d, %d)", a.Shard.Count, b.Shard.Count)
	case a.Tool != b.Tool:
		return fmt.Sprintf("mqdrill's version (%q, %q)", a.Tool, b.Tool)
	case a.Product != b.Product:
		return fmt.Sprintf("the product (%q, %q)", a.Product.Name+" "+a.Product.Version, b.Product.Name+" "+b.Product.Version)
	case a.Net != b.Net:
		return fmt.Sprintf("--net (%q, %q)", a.Net, b.Net)
	case a.Strict != b.Strict:
		return "--strict"
	case !slices.Equal(a.FailOn, b.FailOn):
		return "--fail-on"
	case a.Shard.Plan != b.Shard.Plan, a.Filtered != b.Filtered:
		return "the work that was split; give every shard the same suites, filters and profile"
	}
	return ""
}

// absorb adds all of a shard but its specs.
func (r *Report) absorb(s *Report) {
	if s.Started.Before(r.Started) {
		r.Started = s.Started
	}
	r.DurationMS = max(r.DurationMS, s.DurationMS)
	r.Stats = Stats{Cases: r.Stats.Cases + s.Stats.Cases, Seconds: max(r.Stats.Seconds, s.Stats.Seconds)}
	r.Simulation = r.Simulation.Merged(s.Simulation)
	r.Interrupted = r.Interrupted || s.Interrupted
	r.Problems, r.Unmet = union(r.Problems, s.Problems), union(r.Unmet, s.Unmet)
	r.Notes, r.Stale = union(r.Notes, s.Notes), union(r.Stale, s.Stale)
	r.Unjudged = union(r.Unjudged, s.Unjudged)
	if s.Seed != r.Seed {
		r.Notes = append(r.Notes, fmt.Sprintf("shard %d ran with seed %d", s.Shard.Index, s.Seed))
	}
	for _, t := range s.Targets {
		if !slices.ContainsFunc(r.Targets, func(u Target) bool { return u.URL == t.URL && u.Suite == t.Suite && u.Side == t.Side }) {
			r.Targets = append(r.Targets, t)
		}
	}

	index := make(map[requirementKey]int, len(r.Requirements))
	for i, q := range r.Requirements {
		index[keyOf(q)] = i
	}
	for _, q := range s.Requirements {
		if i, ok := index[keyOf(q)]; ok {
			r.Requirements[i].Verdict = r.Requirements[i].Verdict.Combine(q.Verdict)
		} else {
			r.Requirements = append(r.Requirements, q)
		}
	}

	earlier := len(r.Findings)
	for _, f := range s.Findings {
		if f.Flow > 0 {
			f.Flow += len(r.Flows)
		}
		// Shards of a fuzz run meet the same violation, which an unsplit run reports once.
		i := slices.IndexFunc(r.Findings[:earlier], func(g Finding) bool {
			return f.Requirement != "" && g.Suite == f.Suite && g.Requirement == f.Requirement && g.Side == f.Side
		})
		if i >= 0 {
			r.Findings[i].Count = cmp.Or(r.Findings[i].Count, 1) + cmp.Or(f.Count, 1)
		} else {
			r.Findings = append(r.Findings, f)
		}
	}
	r.Flows = append(r.Flows, s.Flows...)
}

func union(a, b []string) []string {
	for _, s := range b {
		if !slices.Contains(a, s) {
			a = append(a, s)
		}
	}
	return a
}
