package specs

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/netem/traces"
	"github.com/mqdrill/mqdrill/internal/specs/seat"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// Outcome is how one try of a spec went.
type Outcome struct {
	Spec    *Spec
	Target  *Target
	Verdict reports.Verdict
	Message string
	// Failures include the breaches in passing, which leave the verdict as it is.
	Failures []reports.Failure
	// Judged holds the verdict of each requirement, the monitor's included.
	Judged   map[string]reports.Verdict
	Notes    []string
	Plots    []reports.Plot
	Facts    map[string]string
	Unmet    []string
	Duration time.Duration
	Epoch    time.Time
	Trace    traces.Trace

	// StuckAt is set if the spec ran out of patience: it is the number of that wait, among its long ones.
	StuckAt int
	// SlowestLogin is the longest that a server took for its first answer on a connection.
	SlowestLogin time.Duration
	// Prefix starts every name that the spec created.
	Prefix string
	// Connections counts those that the spec made or took.
	Connections int

	Trouble trouble.Kind
	// Dropped is set if the target closed a connection, ClosedUnanswered if it did so without a word, and
	// ResetUnanswered if that was a reset. A crash or a limit looks the same, so the scheduler checks.
	Dropped, ClosedUnanswered, ResetUnanswered bool
	// Disturbed is set if --net upset a datagram spec more than it tolerates. Only the monitor's findings hold.
	Disturbed bool
	// GotThrough is set if the spec then ran out of patience, although the link let through all that the target needed.
	GotThrough bool
	// CleanUpErr says why the clean-up failed.
	CleanUpErr error

	// Breaks holds the requirements that were broken, by the frame of the trace that shows it.
	Breaks map[int][]string
	// Uses are the features that the spec needs, and Needs the other keys of the profile. Declined is set if it ended over one of them.
	Uses     []*Setting
	Needs    []string
	Declined bool
	// Course is how it has gone with a device.
	Course seat.Course
}

// Err returns why the outcome is no pass, or nil.
func (o *Outcome) Err() error {
	if o.Verdict == reports.Pass {
		return nil
	}
	return errors.New(o.Scrub(o.Message))
}

func (o *Outcome) judge(id string, v reports.Verdict) { o.Judged[id] = o.Judged[id].Combine(v) }

// fail keeps the first failure of each requirement and impact that the body finds, and the first that the monitor does.
func (o *Outcome) fail(f reports.Failure) bool {
	o.judge(f.Requirement, f.Level.Broken())
	same := func(g reports.Failure) bool {
		return g.Requirement == f.Requirement && g.Impact == f.Impact && g.Monitor == f.Monitor
	}
	if slices.ContainsFunc(o.Failures, same) {
		return false
	}
	f.InPassing = f.Monitor && !slices.Contains(o.Spec.Requirements(), f.Requirement)
	if n := len(o.Trace.Events); n > 0 && !f.Monitor && o.Breaks != nil && o.Breaks[o.Trace.Events[n-1].Frame] == nil {
		o.Breaks[o.Trace.Events[n-1].Frame] = []string{} // so that a long transcript keeps what leads up to it
	}
	o.Failures = append(o.Failures, f)
	return true
}

func (o *Outcome) conclude(end ending, watched map[string]reports.Verdict) {
	o.Verdict, o.Trouble, o.Message = end.verdict, end.trouble, end.message
	for id, v := range watched {
		o.judge(id, v)
	}
	if end.verdict == reports.Fail {
		o.Verdict = reports.Pass // until the failures are weighed
	} else {
		for _, id := range slices.Concat(o.Spec.Cited, o.Spec.Enforced) {
			o.judge(id, end.verdict)
		}
	}
	o.weigh()
}

// weigh lets the failures decide the verdict. A warning does not hide that the spec was left unfinished.
// A breach in passing decides nothing: the report charges it once, however many specs saw it.
func (o *Outcome) weigh() {
	o.agreeOnLeniency()
	rank := func(f reports.Failure) int {
		if f.InPassing {
			return slices.Index(reports.Levels, f.Level) - len(reports.Levels)
		}
		return slices.Index(reports.Levels, f.Level)
	}
	slices.SortStableFunc(o.Failures, func(a, b reports.Failure) int { return cmp.Compare(rank(b), rank(a)) })
	if len(o.Failures) == 0 || o.Failures[0].InPassing {
		return
	}
	worst := o.Failures[0]
	unfinished := o.Verdict == reports.Skip || o.Verdict == reports.Inconclusive
	if o.Verdict != reports.Error && (worst.Level == reports.Must || !unfinished) {
		o.Verdict, o.Message = worst.Level.Broken(), worst.String()
	}
}

// agreeOnLeniency lets the monitor say that illegal input was let through, where the body has only the default impact for the same rule.
func (o *Outcome) agreeOnLeniency() {
	for _, f := range o.Failures {
		lenient := func(g reports.Failure) bool {
			return g.Monitor && g.Impact == reports.Leniency && g.Requirement == f.Requirement
		}
		if f.Monitor || f.Impact != reports.Interop || !slices.ContainsFunc(o.Failures, lenient) {
			continue
		}
		for i, g := range o.Failures {
			if !g.Monitor && g.Seen == f.Seen { // one event may break several rules
				o.Failures[i].Impact = reports.Leniency
			}
		}
	}
}

// Inherit keeps the violations that the monitor saw in an earlier try, so that a retry erases none.
// If this try has no failure of its own to show, it takes the earlier trace with them.
func (o *Outcome) Inherit(earlier *Outcome) {
	blameless := len(o.Failures) == 0
	o.keepMonitors(earlier.Failures)
	if blameless && len(o.Failures) > 0 {
		o.Trace, o.Epoch, o.Breaks = earlier.Trace, earlier.Epoch, earlier.Breaks
		o.Notes = append(o.Notes, "the transcript is that of the earlier try, in which the rule was broken")
	}
}

func (o *Outcome) keepMonitors(failures []reports.Failure) {
	for _, f := range failures {
		if f.Monitor {
			o.fail(f)
		}
	}
	o.weigh()
}

// Doubt withdraws what the body concluded, because the target was lost or at a limit meanwhile.
func (o *Outcome) Doubt(why string) {
	failures := o.Failures
	o.Verdict, o.Message, o.Failures, o.Judged, o.Unmet = reports.Inconclusive, why, nil, map[string]reports.Verdict{}, nil
	for _, id := range o.Spec.Cited {
		o.judge(id, reports.Inconclusive)
	}
	o.keepMonitors(failures)
}

// Crash withdraws what the body concluded, and fails the spec, because the target died of it.
func (o *Outcome) Crash(acceptable, seen string) {
	o.Doubt(seen)
	o.Trouble, o.Disturbed = trouble.None, false
	crash := reports.Failure{Level: reports.Must, Impact: reports.Crash, Acceptable: acceptable, Seen: seen}
	o.Failures = append([]reports.Failure{crash}, o.Failures...)
	o.Verdict, o.Message = reports.Fail, crash.String()
}

// PlainPort is the port on which Wireshark expects the suite's plaintext.
func (s *Suite) PlainPort(datagram bool) uint16 {
	for _, scheme := range s.Schemes {
		if !scheme.Secure && scheme.Transport != netem.WebSocket && (scheme.Transport == netem.UDP) == datagram {
			return scheme.Port
		}
	}
	return s.Schemes[0].Port
}

// Scrub masks the target's secrets, and those that its packets have shown.
func (o *Outcome) Scrub(text string) string {
	return o.Trace.Secrets.Scrub(o.Target.Secrets.Scrub(text))
}
