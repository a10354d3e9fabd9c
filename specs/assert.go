package specs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/callsite"
	"github.com/mqdrill/mqdrill/reports"
)

// Judging charges the failures that follow to some of the cited requirements only.
func (s *Session) Judging(ids ...string) { s.focus = s.cited(ids) }

// cited returns those of the ids that the spec's version has. It panics on one that the spec does not cite.
func (s *Session) cited(written []string) []string {
	spec := s.job.Spec
	ids := slices.DeleteFunc(spec.Suite.ids(written), func(id string) bool { return spec.shared && !spec.Suite.has(id) })
	for _, id := range ids {
		if !slices.Contains(spec.Requirements(), id) {
			panic(fmt.Sprintf("specs: %s judges %s without citing it", spec.ID, id))
		}
	}
	return ids
}

// Fail ends the spec: the target broke the requirements being judged. It takes
// every acceptable reaction, and then the one that was seen.
func (s *Session) Fail(acceptable, seen string, args ...any) {
	s.fail(reports.Failure{Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)})
}

// FailAs is [Session.Fail] for a failure whose impact is not that of the catalogue's entry.
func (s *Session) FailAs(impact reports.Impact, acceptable, seen string, args ...any) {
	s.fail(reports.Failure{Impact: impact, Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)})
}

// Require is [Session.Fail] unless ok. It is for a plain condition; [Session.Expect] is for a value.
func (s *Session) Require(ok bool, acceptable, seen string, args ...any) {
	if !ok {
		s.Fail(acceptable, seen, args...)
	}
	s.asserted(false)
}

// Check judges one requirement and goes on, whatever the outcome. It returns ok.
func (s *Session) Check(id string, ok bool, acceptable, seen string, args ...any) bool {
	if ok {
		s.check(id, nil)
	} else {
		s.check(id, &reports.Failure{Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)})
	}
	return ok
}

// Expect starts a Gomega assertion that fails the spec. Its description says what is acceptable:
//
//	s.Expect(codes).To(HaveLen(3), "a return code for each filter")
func (s *Session) Expect(actual any) types.Assertion {
	return newAssertion(actual, func(f *reports.Failure) {
		if f != nil {
			s.fail(*f)
		}
		s.asserted(false)
	})
}

// CheckThat is [Session.Expect] for one requirement, after which the spec goes on as it does after [Session.Check].
func (s *Session) CheckThat(id string, actual any) types.Assertion {
	return newAssertion(actual, func(f *reports.Failure) { s.check(id, f) })
}

// Witnessed reports whether the monitor has judged each of these requirements yet. A spec
// that only provokes, and leaves the judging to the monitor, must not pass before that.
func (s *Session) Witnessed(ids ...string) bool {
	spec := s.job.Spec
	return !slices.ContainsFunc(spec.Suite.ids(ids), func(id string) bool {
		return (!spec.shared || spec.Suite.has(id)) && !s.watch.Verdicts()[id].Judged()
	})
}

func (s *Session) fail(f reports.Failure) {
	if s.settled || len(s.focus) == 0 {
		s.Inconclusive("expected %s; %s", f.Acceptable, f.Seen)
	}
	s.asserted(true)
	spec := s.job.Spec
	var level reports.Level
	var impact reports.Impact
	ids := s.standIns(s.focus, &f)
	for _, id := range ids {
		if r := spec.Suite.requirement(id); slices.Contains(spec.Enforced, id) {
			f.Impact = cmp.Or(f.Impact, reports.Leniency)
		} else {
			level, impact = level.Stronger(r.Level), impact.Worse(r.Impact)
		}
	}
	f.Impact, f.AtMS = impactOf(f, impact), results.Milliseconds(s.Now())
	for _, id := range ids {
		f.Requirement, f.Level = id, spec.Suite.requirement(id).Level
		// A sender's rule weighs on the receiver only as much as its duty to refuse does.
		if f.Unenforced = slices.Contains(spec.Enforced, id); f.Unenforced {
			f.Level = level
			if level == "" || level == reports.May {
				f.Level = spec.Level()
			}
		}
		s.out.fail(f)
	}
	panic(ending{verdict: reports.Fail})
}

// impactOf returns a failure's own impact, or else the catalogue's if what was seen bears that out. Silence or a close leaks nothing and corrupts nothing.
func impactOf(f reports.Failure, usual reports.Impact) reports.Impact {
	if (usual == reports.Leak || usual == reports.Corruption) && isSilence(f.Seen) {
		usual = reports.Interop
	}
	return cmp.Or(f.Impact, usual)
}

// check gives requirements a failure or, if that is nil, a pass.
func (s *Session) check(written string, f *reports.Failure) {
	ids := s.cited([]string{written})
	if s.settled || len(ids) == 0 {
		return
	}
	s.asserted(f != nil)
	for _, id := range s.standIns(ids, f) {
		if f == nil {
			s.out.judge(id, reports.Pass)
			continue
		}
		r, broken := s.job.Spec.Suite.requirement(id), *f
		broken.Requirement, broken.Level, broken.Impact = id, r.Level, impactOf(*f, r.Impact)
		broken.AtMS = results.Milliseconds(s.Now())
		s.out.fail(broken)
	}
}

// standIns returns the requirements that are judged for these. A failure still names the rules that they stand for.
func (s *Session) standIns(ids []string, f *reports.Failure) []string {
	if s.StandIn == nil {
		return ids
	}
	var judged []string
	for _, id := range ids {
		standIn := cmp.Or(s.StandIn(id), id)
		if standIn != id && f != nil {
			f.Acceptable += " (as in " + id + ")"
		}
		if !slices.Contains(judged, standIn) {
			judged = append(judged, standIn)
		}
	}
	return judged
}

// asserted tells a proof of the assertion that the spec's author is making.
func (s *Session) asserted(failed bool) {
	if s.job.Asserted != nil && !s.settled && len(s.focus) > 0 {
		s.job.Asserted(callsite.Author(callsite.Stack())[0], failed)
	}
}

// assertion is Gomega's, but it words a failure as "acceptable" and "seen", and hands it to judge. That gets nil for a pass.
type assertion struct {
	types.Assertion
	actual any
	judge  func(*reports.Failure)
}

func newAssertion(actual any, judge func(*reports.Failure)) types.Assertion {
	g := gomega.NewGomega(func(message string, _ ...int) {
		judge(&reports.Failure{Acceptable: "no error", Seen: oneLine(message)})
	})
	return assertion{g.Expect(actual), actual, judge}
}

func (a assertion) To(m types.GomegaMatcher, description ...any) bool {
	return a.match(m, description)
}

func (a assertion) Should(m types.GomegaMatcher, description ...any) bool {
	return a.match(m, description)
}

func (a assertion) NotTo(m types.GomegaMatcher, description ...any) bool {
	return a.match(gomega.Not(m), description)
}

func (a assertion) ToNot(m types.GomegaMatcher, description ...any) bool {
	return a.NotTo(m, description...)
}

func (a assertion) ShouldNot(m types.GomegaMatcher, description ...any) bool {
	return a.NotTo(m, description...)
}

func (a assertion) match(m types.GomegaMatcher, description []any) bool {
	ok, err := m.Match(a.actual)
	if err != nil { // the matcher cannot take such a value, which is no fault of the target's
		panic(err)
	}
	if ok {
		a.judge(nil)
		return true
	}
	f := explain(m, a.actual)
	switch described := describe(description); {
	case described == "":
	case f.Acceptable == "":
		f.Acceptable = described
	default:
		f.Acceptable = described + " (" + f.Acceptable + ")"
	}
	f.Acceptable = cmp.Or(f.Acceptable, "something else")
	a.judge(&f)
	return false
}

// describe reads an assertion's description as Gomega does.
func describe(description []any) string {
	if len(description) == 0 {
		return ""
	}
	if lazy, ok := description[0].(func() string); ok {
		return lazy()
	}
	if len(description) == 1 {
		return fmt.Sprint(description[0])
	}
	return fmt.Sprintf(fmt.Sprint(description[0]), description[1:]...)
}
