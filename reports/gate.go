package reports

import "slices"

// The exit codes. Where several apply, the order is 130, 2, 1, 3.
const (
	ExitPassed      = 0
	ExitFailed      = 1
	ExitUsage       = 2
	ExitNoVerdict   = 3
	ExitInterrupted = 130
)

// Gates reports whether breaking a requirement of this level fails the gate.
func (r *Report) Gates(l Level) bool { return l == Must || r.Strict && l == Should }

// Blocks reports whether a spec fails the gate.
func (r *Report) Blocks(s Spec) bool {
	return s.Known == "" && slices.ContainsFunc(s.Failures, func(f Failure) bool { return r.Gates(f.Level) })
}

// ExitCode is the gate.
func (r *Report) ExitCode() int {
	undecided := func(s Spec) bool { return s.Verdict == Error || s.Verdict == Inconclusive && s.Known == "" }
	switch {
	case r.Interrupted:
		return ExitInterrupted
	case len(r.Stale) > 0, len(r.Unmet) > 0, slices.ContainsFunc(r.Specs, r.Blocks),
		slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Known == "" && r.Gates(f.Level) }):
		return ExitFailed
	case len(r.Problems) > 0, slices.ContainsFunc(r.Specs, undecided), !r.judgedSomething():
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
