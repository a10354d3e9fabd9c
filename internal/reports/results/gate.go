package results

import (
	"slices"

	"github.com/mqdrill/mqdrill/reports"
)

// The exit codes. Where several apply, the order is 130, 2, 1, 3.
const (
	ExitPassed      = 0
	ExitFailed      = 1
	ExitUsage       = 2
	ExitNoVerdict   = 3
	ExitInterrupted = 130
)

// Gates reports whether a failure fails the gate unless it is known. One whose impact is not known may have any.
func (r *Report) Gates(f reports.Failure) bool {
	chosen := len(r.FailOn) == 0 || f.Impact == "" || slices.Contains(r.FailOn, f.Impact)
	return chosen && (f.Level == reports.Must || r.Strict && f.Level == reports.Should)
}

// Blocks reports whether a spec fails the gate.
func (r *Report) Blocks(s Spec) bool {
	return s.Known == "" && slices.ContainsFunc(s.Failures, func(f reports.Failure) bool { return f.Known == "" && r.Gates(f) })
}

// Undecided reports whether the spec leaves the gate without a verdict.
func (s Spec) Undecided() bool {
	own := s.Own()
	return own.Verdict == reports.Error || own.Verdict == reports.Inconclusive && own.Known == ""
}

// ExitCode is the gate.
func (r *Report) ExitCode() int {
	switch {
	case r.Interrupted:
		return ExitInterrupted
	case len(r.Stale)+len(r.Unmet)+len(r.Unjudged) > 0, slices.ContainsFunc(r.Entries(), r.Blocks):
		return ExitFailed
	case len(r.Problems) > 0, slices.ContainsFunc(r.Specs, Spec.Undecided), !r.judgedSomething():
		return ExitNoVerdict
	}
	return ExitPassed
}

func (r *Report) judgedSomething() bool {
	if len(r.Specs) == 0 {
		return r.Stats.Cases > 0 || r.Simulation != nil
	}
	return slices.ContainsFunc(r.Specs, func(s Spec) bool { return s.Verdict.Judged() })
}

func (r *Report) cutShort() bool { return r.Interrupted || len(r.Problems) > 0 }
