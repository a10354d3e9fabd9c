package runner

import (
	"testing"

	"github.com/mqdrill/mqdrill/specs"
)

func TestWhatIsUntestedSaysWhy(t *testing.T) {
	for _, suite := range specs.Suites() {
		for _, r := range listRequirements(suite) {
			untested := !r.judged() && r.Unobservable == ""
			if untested && r.Unjudged == "" {
				t.Errorf(`%s: nothing judges %s: end its line in the catalogue with a tab, "untested: " and the reason`, suite.Name, r.ID)
			} else if !untested && r.Unjudged != "" {
				t.Errorf("%s: %s is judged, and its line in the catalogue says that it is untested", suite.Name, r.ID)
			}
		}
	}
}
