package stomp_test

import (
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

func run(slug, quirk string) *specs.Outcome {
	return spectest.Run(spectest.Find(stomp.Suite12, slug), quirk)
}

func TestAPeerThatOnlyCopiesEscapesFails(t *testing.T) {
	for _, id := range []string{"escapes/not-copied", "client/escapes/round-trip"} {
		o := run(id, "treats-escapes-as-text")
		if o.Judged["STOMP-value-encoding-1"] != reports.Fail {
			t.Error(spectest.Explain(o))
		}
	}
}

func TestABrokerThatNeverRedeliversCostsLittle(t *testing.T) {
	if o := run("ack/cumulative", "discards-unconsumed"); o.Verdict != reports.NA || o.Duration > 6*time.Second {
		t.Errorf("after %v: %s", o.Duration, spectest.Explain(o))
	}
}

func TestANACKThatCoversEarlierMessagesBreaksTheIndividualMode(t *testing.T) {
	if o := run("nack/individual", "nack-always-cumulative"); o.Judged["STOMP-subscribe-ack-5"] != reports.Fail {
		t.Error(spectest.Explain(o))
	}
}

func TestEscapesInVersion10OnlyWarn(t *testing.T) {
	spec := spectest.Find(stomp.Suite10, "frames/no-escapes")
	if o := spectest.Run(spec, "escapes-in-every-version"); o.Verdict != reports.Warn {
		t.Error(spectest.Explain(o))
	}
}

func TestAClientThatCountsCharactersFailsOnTheTextThatItsAdapterIsGiven(t *testing.T) {
	o := run("client/application/sends-text", "counts-characters")
	if o.Verdict != reports.Fail || o.Failures[0].Requirement != "STOMP-content-length-2" {
		t.Error(spectest.Explain(o))
	}
}
