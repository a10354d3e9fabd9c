package queues_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/amqp091"
	"github.com/mqdrill/mqdrill/specs/amqp10"
	"github.com/mqdrill/mqdrill/specs/spectest"
	"github.com/mqdrill/mqdrill/specs/stomp"
)

// job plays steps, as a user would write them, against the reference.
func job(t *testing.T, suite *specs.Suite, steps []string) specs.Job {
	t.Helper()
	h, err := suite.Histories.Vocabulary.Parse(steps)
	if err != nil {
		t.Fatal(err)
	}
	spec := &specs.Spec{Suite: suite, ID: suite.Name, Side: codec.Server, Body: func(s *specs.Session) { suite.Histories.Play(s, h) }}
	return specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Seed: 1}
}

func TestRandomHistoriesPassTheReference(t *testing.T) {
	t.Parallel()
	lossy, _ := netem.ParseLink("lossy")
	for _, suite := range []*specs.Suite{stomp.Suite10, stomp.Suite12, amqp091.Suite, amqp10.Suite} {
		target := job(t, suite, []string{"ann connects"}).Target
		for seed := range uint64(60) {
			steps := suite.Histories.Draw(rand.New(rand.NewPCG(1, seed)), target).Lines()
			j := job(t, suite, steps)
			if seed%2 == 0 {
				j.Link = lossy
			}
			if o := j.Run(t.Context()); o.Verdict != reports.Pass || len(o.Failures) > 0 || o.CleanUpErr != nil {
				t.Errorf("%s\n%s", spectest.Explain(o), strings.Join(steps, "\n"))
			}
		}
	}
}

func TestAVerdictHasItsRequirementAndImpact(t *testing.T) {
	t.Parallel()
	const holds = "ann connects, ann withholds, ann subscribes, ann publishes count=2, "
	for _, c := range []struct {
		suite               *specs.Suite
		defect, steps, rule string
		impact              reports.Impact
	}{
		{amqp091.Suite, "cancel-forgets-deliveries", holds + "ann unsubscribes, ann is-cut", "AMQP091-4.5-1", reports.Loss},
		{amqp091.Suite, "commit-forgets-acks", holds + "ann begins, ann publishes, ann acknowledges, ann commits", "basic.10", reports.Corruption},
		{amqp091.Suite, "never-expires", "ann connects, ann publishes ttl=1, ann waits seconds=3", "extension.ttl", reports.Leak},
		{amqp091.Suite, "fakes-deletes", "ann connects, ann publishes, ann deletes", "AMQP091-queue.delete-1", reports.Leak},
		{amqp091.Suite, "headers-always-any", "ann connects, ann binds exchange=headers key=x.y, ann publishes exchange=headers key=x", "AMQP091-3.1.3.4-1", reports.Leak},
		{amqp091.Suite, "one-priority", "ann connects, ann declares priorities, ann publishes, ann publishes urgent", "basic.06", reports.Interop},
		{amqp091.Suite, "flows-regardless", holds + "ann pauses, ann publishes", "AMQP091-channel.flow-1", reports.Interop},
		{amqp091.Suite, "counts-unacknowledged", holds + "ann counts", "AMQP091-message-count-1", reports.Interop},
		{amqp091.Suite, "returns-nothing", "ann connects, ann publishes exchange=direct mandatory", "basic.publish.mandatory.01", reports.Interop},
		{amqp091.Suite, "connection-wide-tags", "ann connects, bob connects on=ann, ann subscribes, bob subscribes, bob unsubscribes, bob publishes", "AMQP091-2.1.1.1-1", reports.Loss},
		{amqp10.Suite, "accepts-earlier-too", holds + "ann acknowledges newest, ann disconnects", "AMQP10-3.3-2", reports.Loss},
		{stomp.Suite12, "abort-keeps-buffer", holds + "ann begins, ann publishes, ann aborts, ann begins, ann commits", "STOMP-abort-3", reports.Leak},
	} {
		j := job(t, c.suite, strings.Split(c.steps, ", "))
		j.Quirks = []string{c.defect}
		o := j.Run(t.Context())
		if !slices.ContainsFunc(o.Failures, func(f reports.Failure) bool { return f.Requirement == c.rule && f.Impact == c.impact }) {
			t.Errorf("under %s, want %s as %s; got %s", c.defect, c.rule, c.impact, spectest.Explain(o))
		}
	}
}

func TestSpreadTurnsABrokerFromItsFavouriteConsumer(t *testing.T) {
	t.Parallel()
	j := job(t, amqp091.Suite, []string{"ann connects", "ann subscribes consumers=5", "ann publishes spread"})
	j.Quirks = []string{"own-ways"}
	o := j.Run(t.Context())
	var cancels int
	for _, e := range o.Trace.Events {
		if e.Kind == netem.Packet && o.Trace.Format.Type(e.From, e.Data) == "basic.cancel" {
			cancels++
		}
	}
	if o.Verdict != reports.Pass || cancels != 4 {
		t.Errorf("want a pass after 4 cancels; got %d, and %s", cancels, spectest.Explain(o))
	}
}

func TestRareHistoriesPassTheReference(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ dialect, variant, steps string }{
		{"errata", "routes-late", "ann connects, ann publishes, bob connects confirms on=ann, ann publishes"},
		{"errata", "own-ways", "ann connects, ann declares limit=1 dead-letters, ann subscribes queue=a-dead no-local, ann publishes count=2"},
		{"errata", "own-ways", "ann connects, ann subscribes no-local, bob connects prefetch=1, bob withholds, bob subscribes, ann publishes count=2, bob publishes, bob gets"},
		{"strict", "own-ways", "ann connects prefetch=1, ann withholds, ann subscribes, ann publishes count=2, bob connects, bob withholds, bob subscribes, bob rejects, bob gets"},
	} {
		j := job(t, amqp091.Suite, strings.Split(c.steps, ", "))
		j.Spec.Traits = j.Spec.When(protocols.Dialect, c.dialect)
		j.Target, j.Quirks = protocols.ReferenceTarget(j.Spec), []string{c.variant}
		if o := j.Run(t.Context()); o.Verdict != reports.Pass {
			t.Error(spectest.Explain(o))
		}
	}
}
