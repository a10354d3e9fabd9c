package stomp_test

import (
	"slices"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/spectest"
	"github.com/mqdrill/mqdrill/specs/stomp"
)

var suites = []*specs.Suite{stomp.Suite10, stomp.Suite11, stomp.Suite12}

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, suites...) }

func TestProof(t *testing.T) { spectest.ProveVersions(t, suites...) }

func run(id, quirk string) *specs.Outcome {
	all := stomp.Suite12.Specs()
	return spectest.Run(all[slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == id })], quirk)
}

func TestAPeerThatOnlyCopiesEscapesFails(t *testing.T) {
	for _, id := range []string{"stomp12/escapes/not-copied", "stomp12/client/escapes/round-trip"} {
		o := run(id, "treats-escapes-as-text")
		if o.Judged["STOMP-value-encoding-1"] != reports.Fail {
			t.Error(spectest.Explain(o))
		}
	}
}

func TestABrokerThatNeverRedeliversCostsLittle(t *testing.T) {
	if o := run("stomp12/ack/cumulative", "discards-unconsumed"); o.Verdict != reports.NA || o.Duration > 6*time.Second {
		t.Errorf("after %v: %s", o.Duration, spectest.Explain(o))
	}
}

func TestANACKThatCoversEarlierMessagesBreaksTheIndividualMode(t *testing.T) {
	if o := run("stomp12/nack/individual", "nack-always-cumulative"); o.Judged["STOMP-subscribe-ack-5"] != reports.Fail {
		t.Error(spectest.Explain(o))
	}
}

func TestEscapesInVersion10OnlyWarn(t *testing.T) {
	all := stomp.Suite10.Specs()
	spec := all[slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == "stomp10/frames/no-escapes" })]
	if o := spectest.Run(spec, "escapes-in-every-version"); o.Verdict != reports.Warn {
		t.Error(spectest.Explain(o))
	}
}
