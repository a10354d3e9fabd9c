package spectest

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/specs"
)

var slugPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9./-]*$`)

// validate reports a mistake in how the spec is declared.
func validate(s *specs.Spec) error {
	switch {
	case !slugPattern.MatchString(s.ID):
		return fmt.Errorf("%s: an id has only lower-case letters, digits and . / -", s.ID)
	case len(s.Cited) == 0:
		return fmt.Errorf("%s cites nothing", s.ID)
	case s.Side == codec.Client && !slices.ContainsFunc(s.Suite.Actions, func(a specs.Action) bool { return a.Name == s.Action }):
		return fmt.Errorf("%s: the suite has no action %q", s.ID, s.Action)
	}
	for _, id := range s.Requirements() {
		if r, ok := s.Suite.Catalogue.Lookup(id); !ok || r.Unobservable != "" {
			return fmt.Errorf("%s cites %s, which the catalogue lacks or calls unobservable", s.ID, id)
		}
	}
	for param, value := range s.Params {
		if !slices.Contains(s.Suite.Params[param], value) {
			return fmt.Errorf("%s: the suite has no parameter %s=%s", s.ID, param, value)
		}
	}
	return nil
}
