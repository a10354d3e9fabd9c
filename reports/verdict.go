package reports

import (
	"fmt"
	"slices"
)

// Level is how strongly a standard asks for something.
type Level string

// The levels. Draft marks what rests on an unapproved text: breaking it warns, even under --strict.
const (
	Must   Level = "MUST"
	Should Level = "SHOULD"
	Draft  Level = "DRAFT"
	May    Level = "MAY"
)

// Levels lists the levels, weakest first.
var Levels = []Level{May, Draft, Should, Must}

// Stronger returns the stronger of two levels.
func (l Level) Stronger(other Level) Level { return later(Levels, l, other) }

// Broken returns the verdict for breaking a requirement of this level.
func (l Level) Broken() Verdict {
	if l == Must {
		return Fail
	}
	return Warn
}

// Verdict is the outcome of a spec or a requirement.
type Verdict string

// The verdicts.
const (
	Untested     Verdict = "untested"     // nothing judged the requirement
	NA           Verdict = "na"           // an optional feature that the target does not have
	Skip         Verdict = "skip"         // it applies and was not run
	Pass         Verdict = "pass"         // the situation occurred, and the target did something allowed
	Inconclusive Verdict = "inconclusive" // the evidence cannot tell
	Error        Verdict = "error"        // our own fault
	Warn         Verdict = "warn"         // a SHOULD was broken
	Fail         Verdict = "fail"         // a MUST was broken
)

// Verdicts lists the verdicts so that each outweighs those before it.
var Verdicts = []Verdict{Untested, NA, Skip, Pass, Inconclusive, Error, Warn, Fail}

// Combine returns the verdict of a requirement that was judged twice.
func (v Verdict) Combine(other Verdict) Verdict { return later(Verdicts, v, other) }

// Judged reports whether the verdict says how the target behaved.
func (v Verdict) Judged() bool { return v == Pass || v == Warn || v == Fail }

func later[T comparable](order []T, a, b T) T {
	if slices.Index(order, b) > slices.Index(order, a) {
		return b
	}
	return a
}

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
	case slices.ContainsFunc(r.Specs, func(s Spec) bool { return s.Verdict == Fail }),
		slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Level == Must && f.Kind != "difference" }):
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
		if s.Level != Must || s.Verdict.Judged() || s.Verdict == NA || s.Verdict == Skip && s.Message == NoAdapter {
			continue
		}
		reason := s.Message
		if s.Verdict != Skip {
			reason = "a verdict in place of " + string(s.Verdict)
		}
		if count[reason]++; count[reason] == 1 {
			reasons = append(reasons, reason)
		}
	}
	for _, reason := range reasons {
		missing = append(missing, fmt.Sprintf("%s (%s)", reason, Count(count[reason], "spec")))
	}
	return missing
}
