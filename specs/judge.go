package specs

import (
	"fmt"

	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/reports"
)

// ending is the panic that ends a body early.
type ending struct {
	verdict reports.Verdict
	trouble trouble.Kind
	message string
}

// NA ends the spec: it is about something optional that the target does not have.
func (s *Session) NA(format string, args ...any) { s.end(reports.NA, trouble.None, format, args) }

// Skip ends the spec: it applies and cannot be run. Say what would enable it.
func (s *Session) Skip(format string, args ...any) { s.end(reports.Skip, trouble.None, format, args) }

// Inconclusive ends the spec: its premise could not be set up, or the evidence cannot tell.
func (s *Session) Inconclusive(format string, args ...any) {
	s.end(reports.Inconclusive, trouble.None, format, args)
}

// Assume is [Session.Inconclusive] unless ok. It is for set-up what [Session.Require] is for the duty on trial.
func (s *Session) Assume(ok bool, needed, seen string, args ...any) {
	if !ok {
		s.Inconclusive("the spec needed %s to go on; seen: %s", needed, fmt.Sprintf(seen, args...))
	}
}

// Abort is [Session.Inconclusive] for code that runs inside the loop. The spec ends when that has returned.
func (s *Session) Abort(why error) { s.loop.Abort(why) }

// Busy ends the spec because the target turned away a sound login, as it does at
// a limit. The spec is tried again with fewer beside it.
func (s *Session) Busy(format string, args ...any) {
	s.end(reports.Inconclusive, trouble.Busy, format, args)
}

// Refused ends the session because the target rejects the user's credentials.
func (s *Session) Refused(format string, args ...any) {
	s.end(reports.Inconclusive, trouble.Refused, format, args)
}

// Unspoken ends a Hello because the target does not speak this version.
func (s *Session) Unspoken(format string, args ...any) {
	s.end(reports.NA, trouble.Unspoken, format, args)
}

func (s *Session) end(v reports.Verdict, t trouble.Kind, format string, args []any) {
	panic(ending{v, t, fmt.Sprintf(format, args...)})
}

// Need returns a fixture, or skips the spec if the profile does not give or permit it.
func (s *Session) Need(fixture *Setting) string {
	value := s.Values.Text(fixture)
	s.out.Needs = append(s.out.Needs, fmt.Sprint(fixture.Section, ".", fixture.Key))
	if value == "" || value == "false" && fixture.Parse != nil {
		s.out.Declined = true
		s.Skip("%s", fixture.Remedy())
	}
	return value
}

// Uses makes the spec na if the profile disclaims a feature, or Hello learned that the target lacks it.
func (s *Session) Uses(feature *Setting) {
	s.out.Uses = append(s.out.Uses, feature)
	if s.Values.Text(feature) == "false" {
		s.out.Declined = true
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
