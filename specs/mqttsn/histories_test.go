package mqttsn

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/historytest"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestRandomHistoriesPassTheReference(t *testing.T) {
	for seed := range uint64(150) {
		h := draw(rand.New(rand.NewPCG(seed, 0)), protocols.ReferenceTarget(historytest.Playing(Suite, nil)))
		if _, err := Suite.Histories.Vocabulary.Parse(h.Lines()); err != nil {
			t.Fatal(err)
		}
		if o := spectest.Run(historytest.Playing(Suite, h)); o.Verdict != reports.Pass || o.CleanUpErr != nil {
			t.Errorf("%q: %s", h.Lines(), spectest.Explain(o))
		}
	}
}

func playSteps(t *testing.T, steps string, quirks ...string) *specs.Outcome {
	t.Helper()
	spec := historytest.Parse(t, Suite, steps)
	spec.Multicast = strings.Contains(steps, "in-group")
	return spectest.Run(spec, quirks...)
}

func TestEachRuleOfAHistoryFailsUnderItsDefect(t *testing.T) {
	const (
		pair     = "ann connects lasting; ann subscribes filter=# qos=2; bob connects;"
		watched  = "ann connects; ann subscribes filter=+ qos=1; bob connects lasting will=a will-qos=1"
		stored   = pair + "bob publishes qos=1 retain;"
		twoNodes = "ann connects forwarded; ann subscribes qos=1; bob connects forwarded; bob publishes qos=1"
	)
	for _, c := range []struct{ defect, rule, steps string }{
		{"no-long-messages", "6.6-2", pair + "bob publishes qos=1 length=250"},
		{"short-client-ids", "5.3.1-2", "ann connects long-id"},
		{"always-dup", "5.3.4-1", pair + "bob publishes qos=1 count=3"},
		{"drops-dup-flag", "5.3.4-2", pair + "ann withholds only=PUBLISH; bob publishes qos=1; ann waits seconds=11"},
		{"ignores-retain", "5.3.4-5", stored + "bob subscribes qos=1"},
		{"never-sets-retain", "5.3.4-5", stored + "bob subscribes qos=1"},
		{"retain-on-live-copies", "5.3.4-6", stored},
		{"keeps-first-retained", "5.3.4-7", stored + "bob clears; bob subscribes qos=1"},
		{"gateway-id-counts", "5.3.6-1", "ann searches; bob searches"},
		{"gwinfo-to-searcher", "5.4.3-2", "ann searches in-group"},
		{"ignores-will-flags", "5.4.7-1", watched + "; bob oversleeps"},
		{"never-deletes-will", "5.4.7-2", watched + "; bob disconnects; bob connects lasting empty-will; bob oversleeps"},
		{"never-deletes-will", "5.4.22-1", watched + "; bob deletes-will; bob oversleeps"},
		{"little-endian-acks", "5.4.13-2", "ann connects; ann publishes qos=1"},
		{"ignores-granted-qos", "5.4.16-2", "ann connects; ann subscribes qos=2; ann subscribes qos=1; ann publishes qos=2"},
		{"answers-unwrapped", "5.5-2", twoNodes},
		{"delivers-to-latest-node", "6-1", twoNodes},
		{"one-connection-per-id", "6-4", "ann connects; ann connects again moved"},
		{"ignores-searchgw", "6.1-1", "ann searches"},
		{"ignores-will-updates", "6.4-1", watched + "; bob updates-will will=b/b; bob oversleeps"},
		{"never-frees-msgids", "6.6-1", pair + "bob publishes qos=2 count=2 msgid=reused"},
		{"routes-nothing", "6.6-1", pair + "bob publishes insists"},
		{"no-short-topics", "6.7-4", "ann connects; ann publishes on=short qos=1"},
		{"minus-one-needs-connection", "6.8-2", "ann connects; ann subscribes on=predefined; bob publishes on=predefined qos=-1 insists"},
		{"publishes-before-regack", "6.10-3", pair + "ann withholds; bob publishes qos=1; bob pings"},
		{"ignores-regack-code", "6.10-4", pair + "ann rejects; bob publishes qos=1"},
		{"ignores-puback-code", "6.10-7", pair + "bob publishes qos=1; ann forgets; bob publishes qos=1; bob waits seconds=1; bob publishes qos=1"},
		{"renumbers-resends", "6.10-8", pair + "ann withholds only=PUBLISH; bob publishes qos=2; ann waits seconds=11"},
		{"restarts-qos2", "6.10-8", pair + "ann withholds only=PUBREL; bob publishes qos=2; ann waits seconds=11"},
		{"serves-after-disconnect", "6.12-2", pair + "bob publishes qos=1; ann disconnects; bob publishes qos=1"},
		{"no-keep-alive", "6.14-1", watched + " keep-alive=2; bob falls-silent"},
		{"hasty-keep-alive", "6.14-2", watched + " keep-alive=2; bob falls-silent"},
		{"only-pings-count", "6.14-2", watched + " keep-alive=2; bob stays by=publishes"},
		{"sleep-timer-runs-on", "6.14-5", watched + "; bob sleeps duration=2; bob stays"},
		{"wakes-by-address", "6.14-14", "ann connects; ann sleeps; ann wakes moved"},
	} {
		steps := strings.TrimSuffix(c.steps, ";")
		if o := playSteps(t, steps); o.Verdict != reports.Pass || o.CleanUpErr != nil {
			t.Errorf("%s: %s (clean-up: %v)", steps, spectest.Explain(o), o.CleanUpErr)
		}
		o := playSteps(t, steps, c.defect)
		if !slices.ContainsFunc(o.Failures, func(f reports.Failure) bool { return f.Requirement == "MQTTSN-"+c.rule }) {
			t.Errorf("under %s, want a failure of %s: %s", c.defect, c.rule, spectest.Explain(o))
		}
	}
}

func TestAnAcknowledgementMayCrossATakeover(t *testing.T) {
	const steps = "ann connects lasting; ann subscribes qos=1; ann withholds; ann publishes qos=1; ann acknowledges meanwhile; ann connects again lasting"
	if o := playSteps(t, steps); o.Verdict != reports.Pass {
		t.Error(spectest.Explain(o))
	}
}

func TestAWillMayComeWhileTheAnswerToASleepIsLost(t *testing.T) {
	h, err := Suite.Histories.Vocabulary.Parse([]string{"ann connects", "ann subscribes", "bob connects will=a", "bob oversleeps"})
	if err != nil {
		t.Fatal(err)
	}
	link, err := netem.ParseLink("loss=25%")
	if err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(50) {
		spec := historytest.Playing(Suite, h)
		if o := (specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Seed: seed, Link: link}).Run(t.Context()); len(o.Failures) > 0 {
			t.Errorf("seed %d: %s", seed, spectest.Explain(o))
		}
	}
}
