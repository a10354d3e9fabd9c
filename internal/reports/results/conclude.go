package results

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

// Result is the outcome of a whole command.
type Result string

// The results.
const (
	Conformant    Result = "conformant"
	Partial       Result = "partial"
	Nonconformant Result = "nonconformant"
)

// Conclude judges the thresholds, charges the breaches that were seen in passing, and derives Causes, Result and Missing from the rest of the report.
func (r *Report) Conclude() {
	r.measure()
	r.charge()
	r.rateFindings()
	r.Causes = r.FindCauses()
	r.Missing = r.missing()
	switch {
	case r.Simulation != nil, r.Durability != nil: // it judges no standard
		r.Result = Partial
	case slices.ContainsFunc(r.Specs, func(s Spec) bool { return s.Verdict == reports.Fail }),
		slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Level == reports.Must && f.Kind != "difference" }):
		r.Result = Nonconformant
	case len(r.Missing) > 0 || len(r.Unmet) > 0:
		r.Result = Partial
	default:
		r.Result = Conformant
	}
}

// NoAdapter is the message of a spec that is skipped for want of an adapter. An adapter is optional, so the result can still be conformant.
const NoAdapter = "only the client's application can tell: give --adapter"

func (r *Report) missing() []string {
	var missing []string
	add := func(when bool, what string) {
		if when {
			missing = append(missing, what)
		}
	}
	add(r.Interrupted || len(r.Problems) > 0, "a run that reaches its end")
	add(r.Filtered, "a run without --only and --skip")
	add(r.Shard.Count > 1, "the other shards, merged with `mqdrill report`")
	add(len(r.Specs) == 0 && r.Stats.Cases > 0 && r.Simulation == nil && r.Durability == nil, "a run of the suite's specs: traffic alone shows only some of the rules")

	add(len(missing) == 0 && !r.judgedSomething() && r.Simulation == nil, "a run in which something is judged")

	var reasons []string
	count := map[string]int{}
	for _, s := range r.Specs {
		s = s.Own()
		if s.Level != reports.Must || s.Verdict.Judged() || s.Verdict == reports.NA || s.Verdict == reports.Skip && s.Message == NoAdapter {
			continue
		}
		reason := s.Message
		if s.Verdict != reports.Skip {
			reason = "a verdict in place of " + string(s.Verdict)
		}
		if count[reason]++; count[reason] == 1 {
			reasons = append(reasons, reason)
		}
	}
	for _, reason := range reasons {
		missing = append(missing, fmt.Sprintf("%s (%s)", reason, words.Count(count[reason], "spec")))
	}
	return missing
}
