package specs

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/mqdrill/mqdrill/reports"
)

// Trouble is why a session ended in a way that says nothing of the spec.
type Trouble uint8

// The kinds of trouble.
const (
	None        Trouble = iota
	Busy                // the target is at a limit
	Unreachable         // no connection could be made
	Refused             // it does not accept our credentials
	Unspoken            // it does not speak this version
	Overrun             // it flooded us, or the spec ran past its deadline
	Cancelled
)

// ending is the panic that ends a body early.
type ending struct {
	verdict reports.Verdict
	trouble Trouble
	message string
}

// Judging charges the failures that follow to some of the cited requirements only.
func (s *Session) Judging(ids ...string) {
	for _, id := range ids {
		s.mustCite(id)
	}
	s.focus = ids
}

// Fail ends the spec: the target broke the requirements being judged. It takes
// every acceptable reaction, and then the one that was seen.
func (s *Session) Fail(acceptable, seen string, args ...any) {
	f := reports.Failure{Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)}
	if s.settled || len(s.focus) == 0 {
		s.Inconclusive("expected %s; %s", f.Acceptable, f.Seen)
	}
	level := reports.May
	for _, id := range s.focus {
		if !slices.Contains(s.job.Spec.Enforced, id) {
			level = level.Stronger(s.Target.Suite.requirement(id).Level)
		}
	}
	for _, id := range s.focus {
		f.Requirement, f.Level = id, s.Target.Suite.requirement(id).Level
		// A sender's rule weighs on the receiver only as much as its duty to refuse does.
		if f.Unenforced = slices.Contains(s.job.Spec.Enforced, id); f.Unenforced {
			f.Level = level
			if level == reports.May {
				f.Level = s.job.Spec.Level()
			}
		}
		s.out.fail(f)
	}
	panic(ending{verdict: reports.Fail})
}

// Require is [Session.Fail] unless ok.
func (s *Session) Require(ok bool, acceptable, seen string, args ...any) {
	if !ok {
		s.Fail(acceptable, seen, args...)
	}
}

// Check judges one requirement and goes on, whatever the outcome. It returns ok.
func (s *Session) Check(id string, ok bool, acceptable, seen string, args ...any) bool {
	s.mustCite(id)
	switch {
	case s.settled:
	case ok:
		s.out.judge(id, reports.Pass)
	default:
		s.out.fail(reports.Failure{
			Requirement: id, Level: s.Target.Suite.requirement(id).Level, Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...),
		})
	}
	return ok
}

func (s *Session) mustCite(id string) {
	if !slices.Contains(s.job.Spec.Requirements(), id) {
		panic(fmt.Sprintf("specs: %s judges %s without citing it", s.job.Spec.ID, id))
	}
}

// Expect starts a Gomega assertion that fails the spec. Its description says what is acceptable:
//
//	s.Expect(codes).To(HaveLen(3), "a return code for each filter")
func (s *Session) Expect(actual any) types.Assertion {
	return gomega.NewGomega(func(message string, _ ...int) {
		acceptable, seen, _ := strings.Cut(message, "\n")
		if strings.HasPrefix(message, "Expected") {
			acceptable, seen = s.job.Spec.Title, message
		}
		s.Fail(acceptable, "%s", strings.Join(strings.Fields(seen), " "))
	}).Expect(actual)
}

// Same fails the spec unless got equals want, and shows how they differ.
func Same[T any](s *Session, acceptable string, want, got T, opts ...cmp.Option) {
	if diff := cmp.Diff(want, got, append(opts, cmpopts.EquateEmpty())...); diff != "" {
		// go-cmp varies its spaces on purpose; a report must not.
		s.Fail(acceptable, "a difference (-acceptable +seen):\n%s", strings.ReplaceAll(diff, "\u00a0", " "))
	}
}

// Witnessed reports whether the monitor has judged a requirement yet. A spec
// that only provokes, and leaves the judging to the monitor, must not pass before that.
func (s *Session) Witnessed(id string) bool { return s.watch.Verdicts()[id].Judged() }

// NA ends the spec: it is about something optional that the target does not have.
func (s *Session) NA(format string, args ...any) { s.end(reports.NA, None, format, args) }

// Skip ends the spec: it applies and cannot be run. Say what would enable it.
func (s *Session) Skip(format string, args ...any) { s.end(reports.Skip, None, format, args) }

// Inconclusive ends the spec: its premise could not be set up, or the evidence cannot tell.
func (s *Session) Inconclusive(format string, args ...any) {
	s.end(reports.Inconclusive, None, format, args)
}

// Busy ends the spec because the target turned away a sound login, as it does at
// a limit. The spec is tried again with fewer beside it.
func (s *Session) Busy(format string, args ...any) { s.end(reports.Inconclusive, Busy, format, args) }

// Refused ends the session because the target rejects the user's credentials.
func (s *Session) Refused(format string, args ...any) {
	s.end(reports.Inconclusive, Refused, format, args)
}

// Unspoken ends a Hello because the target does not speak this version.
func (s *Session) Unspoken(format string, args ...any) { s.end(reports.NA, Unspoken, format, args) }

func (s *Session) end(v reports.Verdict, t Trouble, format string, args []any) {
	panic(ending{v, t, fmt.Sprintf(format, args...)})
}

// Need returns a fixture, or skips the spec if the profile does not give or permit it.
func (s *Session) Need(fixture *Setting) string {
	value := s.Values.Text(fixture)
	if value == "" || value == "false" && fixture.parse != nil {
		s.Skip("set %s.%s in a profile: %s", fixture.Section, fixture.Key, fixture.Help)
	}
	return value
}

// Uses makes the spec na if the profile disclaims a feature, or Hello learned that the target lacks it.
func (s *Session) Uses(feature *Setting) {
	if s.Values.Text(feature) == "false" {
		s.NA("the profile disclaims %s", feature.Key)
	}
	if s.Fact(feature.Key) == "false" {
		s.Lacks(feature, "it says so")
	}
}

// Lacks makes the spec na because the target has just shown that it lacks a
// feature. If the profile claims the feature, that fails the gate.
func (s *Session) Lacks(feature *Setting, how string, args ...any) {
	s.Has(feature, false)
	s.NA("the target lacks %s: %s", feature.Key, fmt.Sprintf(how, args...))
}

// Has records whether the target has a feature.
func (s *Session) Has(feature *Setting, has bool) {
	s.Learn(feature.Key, fmt.Sprint(has))
	if !has && s.Values.On(feature) {
		s.out.Unmet = append(s.out.Unmet, fmt.Sprintf("%s: the profile claims %s, and the target lacks it", s.Target.Suite.Name, feature.Key))
	}
}

// Learn records a fact about the target. What Hello learns, every spec can read,
// and the report shows. Under a setting's key, `probe` writes it into the profile.
func (s *Session) Learn(key, value string) {
	if s.out.Facts == nil {
		s.out.Facts = map[string]string{}
	}
	s.out.Facts[key] = value
}

// Fact returns what Hello or this spec has learned, or "".
func (s *Session) Fact(key string) string {
	if value, ok := s.out.Facts[key]; ok {
		return value
	}
	return s.Target.Facts[key]
}
