package results

import (
	"cmp"
	"slices"

	"github.com/mqdrill/mqdrill/reports"
)

// A monitor watches every spec, so one bug, such as a wrong DUP flag, shows in many that are about something
// else. Those keep their own verdicts, and note the breach as seen in passing. It is charged to the specs that
// cite the requirement and failed by it. If there is none, one of the specs that saw it fails in their place.

// breach is what makes two failures the same, in whichever specs they were seen.
type breach struct {
	suite, side, requirement string
	level                    reports.Level
	impact                   reports.Impact
}

func (s *Spec) breach(f reports.Failure) breach {
	return breach{s.Suite, s.Side, f.Requirement, f.Level, f.Impact}
}

// Own returns the spec as it was before a breach in passing was charged to it.
func (s Spec) Own() Spec {
	if s.Answer == nil {
		return s
	}
	s.Verdict, s.Message, s.Known, s.Answer = s.Answer.Verdict, s.Answer.Message, s.Answer.Known, nil
	failures := s.Failures
	s.Failures, s.InPassing, s.Requirements = nil, slices.Clone(s.InPassing), slices.Clone(s.Requirements)
	for _, f := range failures {
		if f.InPassing {
			s.InPassing = append(s.InPassing, f)
			s.Requirements = slices.DeleteFunc(s.Requirements, func(id string) bool { return id == f.Requirement })
		} else {
			s.Failures = append(s.Failures, f)
		}
	}
	return s
}

// charge sees to it that each breach fails some spec. It depends only on the specs and their order, so merged shards equal the unsplit run.
func (r *Report) charge() {
	charged := map[breach]bool{}
	for i := range r.Specs {
		s := &r.Specs[i]
		*s = s.Own()
		for _, f := range s.Failures {
			charged[s.breach(f)] = true
		}
	}
	// A list that accepts the breach in only some specs does not accept it. And a pass is the answer that is least missed.
	type candidate struct{ spec, rank int }
	chosen := map[breach]candidate{}
	for i := range r.Specs {
		s := &r.Specs[i]
		for _, f := range s.InPassing {
			c := candidate{spec: i}
			if f.Known == "" {
				c.rank += 2
			}
			if s.Verdict == reports.Pass {
				c.rank++
			}
			b := s.breach(f)
			if best, found := chosen[b]; !charged[b] && (!found || c.rank > best.rank) {
				chosen[b] = c
			}
		}
	}
	for i := range r.Specs {
		s := &r.Specs[i]
		seen := slices.SortedStableFunc(slices.Values(s.InPassing), func(a, b reports.Failure) int {
			return cmp.Or(cmp.Compare(a.Requirement, b.Requirement), cmp.Compare(a.Impact, b.Impact))
		})
		s.InPassing = nil
		for _, f := range seen {
			if c, found := chosen[s.breach(f)]; found && c.spec == i {
				r.failInPassing(s, f)
			} else {
				s.InPassing = append(s.InPassing, f)
			}
		}
		s.Impact = ""
		for _, f := range s.Failures {
			if f.Level == reports.Must || s.Verdict != reports.Fail {
				s.Impact = s.Impact.Worse(f.Impact)
			}
		}
	}
}

func (r *Report) failInPassing(s *Spec, f reports.Failure) {
	if s.Answer == nil {
		s.Answer = &Answer{s.Verdict, s.Message, s.Known}
	}
	switch {
	case f.Known == "" && r.Gates(f):
		s.Known = ""
	case !r.Blocks(*s) && !s.Undecided():
		s.Known = cmp.Or(s.Known, f.Known)
	}
	s.Failures = append(slices.Clip(s.Failures), f)
	if !slices.Contains(s.Requirements, f.Requirement) {
		s.Requirements = append(slices.Clip(s.Requirements), f.Requirement)
	}
	// A warning does not hide that the spec was left unfinished.
	unfinished := s.Verdict == reports.Skip || s.Verdict == reports.Inconclusive
	if worse := s.Verdict.Combine(f.Level.Broken()); worse != s.Verdict && s.Verdict != reports.Error && (worse == reports.Fail || !unfinished) {
		s.Verdict, s.Message = worse, f.String()
	}
}
