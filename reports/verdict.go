// Package reports holds the words of a result: verdicts, levels, impacts, failures and requirements.
// The report that a command makes of them is described in docs/reports.md.
package reports

import "slices"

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
