package specs_test

import (
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqtt311"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// A sleep on the loop stands for a machine that stalls it.
func TestASpecThatWasHeldUpBlamesNobody(t *testing.T) {
	t.Parallel()
	const spare = time.Millisecond
	for want, end := range map[reports.Verdict]func(*specs.Session){
		reports.Inconclusive: func(s *specs.Session) { s.Fail("the session going on", "a close") },
		reports.Pass:         func(*specs.Session) {},
	} {
		spec := *spectest.Find(mqtt311.Suite, "state/idle")
		spec.Body = func(s *specs.Session) {
			s.KeepsAlive(spare)
			stalled := false
			s.After(0, func() { time.Sleep(2 * spare); stalled = true })
			s.Await(func() bool { return stalled })
			end(s)
		}
		target := protocols.ReferenceTarget(&spec)
		target.Reference = false // for real time; the spec dials nothing
		o := specs.Job{Spec: &spec, Target: target}.Run(t.Context())
		if o.Verdict != want || len(o.Failures) > 0 {
			t.Errorf("want %s: %s", want, spectest.Explain(o))
		}
	}
}
