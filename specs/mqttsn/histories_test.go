package mqttsn

import (
	"math/rand/v2"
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
