package application_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	_ "github.com/mqdrill/mqdrill/specs/all"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// eachSuite runs a test for each suite that takes an adapter.
func eachSuite(t *testing.T, test func(*testing.T, *specs.Suite)) {
	t.Parallel()
	for _, suite := range specs.Suites() {
		if suite.ClientHistories != nil {
			t.Run(suite.Name, func(t *testing.T) {
				t.Parallel()
				test(t, suite)
			})
		}
	}
}

// runAdapted runs a spec against the reference client, which gets its action through its adapter.
func runAdapted(t *testing.T, spec *specs.Spec, quirks ...string) *specs.Outcome {
	target := protocols.ReferenceTarget(spec)
	target.Adapter = "in process"
	return specs.Job{Spec: spec, Target: target, Seed: 1, Quirks: quirks}.Run(t.Context())
}

// The specs of the wire were written for commands that users choose, so some ask for more than an adapter's calls bring about.
func TestNoSpecOfTheWireBlamesASoundClientBehindItsAdapter(t *testing.T) {
	eachSuite(t, func(t *testing.T, suite *specs.Suite) {
		var asked, passed int
		for _, spec := range spectest.Sample(protocols.Specs(suite), "") {
			if spec.Side != codec.Client || spec.Abilities != nil {
				continue
			}
			action := suite.Actions[slices.IndexFunc(suite.Actions, func(a specs.Action) bool { return a.Name == spec.Action })]
			if action.Commands == nil {
				continue
			}
			o := runAdapted(t, spec)
			asked++
			switch {
			case len(o.Failures) > 0 || o.Verdict == reports.Error || o.Verdict == reports.Inconclusive:
				t.Error(spectest.Explain(o))
			case o.Verdict == reports.Pass:
				passed++
			default:
				t.Log(spectest.Explain(o))
			}
		}
		if passed < asked*3/4 {
			t.Errorf("only %d of %d specs passed", passed, asked)
		}
	})
}

// The defects between a client and its application, with the impact that each must be found to have.
var impacts = map[string]reports.Impact{
	"drops-every-other": reports.Loss, "small-inbox": reports.Loss, "filters-by-payload": reports.Loss, "drops-marked-duplicates": reports.Loss,
	"drops-while-awake": reports.Loss, "truncates-long-payloads": reports.Corruption, "truncates-topics": reports.Corruption,
	"hands-over-twice": reports.Corruption, "hands-over-each-copy": reports.Corruption, "hands-over-on-two-workers": reports.Corruption,
	"lower-case-headers": reports.Corruption, "reuses-properties": reports.Corruption, "keeps-first-alias": reports.Corruption,
	"sends-truncated": reports.Corruption, "succeeds-on-sending": reports.Loss, "one-answer-ends-all": reports.Loss,
	"succeeds-at-close": reports.Loss, "hides-refusals": reports.Loss,
}

func defectsOf(suite *specs.Suite) []sim.Quirk {
	return slices.DeleteFunc(protocols.Quirks(suite, codec.Client), func(q sim.Quirk) bool { return impacts[q.Name] == "" })
}

func TestEachDefectFailsThroughTheAdapterWithItsImpact(t *testing.T) {
	eachSuite(t, func(t *testing.T, suite *specs.Suite) {
		for _, defect := range defectsOf(suite) {
			shows := func(spec *specs.Spec) bool {
				cites := slices.ContainsFunc(spec.Cited, func(id string) bool { return slices.Contains(defect.Breaks(suite.Name), id) })
				return spec.Abilities != nil && cites &&
					slices.ContainsFunc(runAdapted(t, spec, defect.Name).Failures, func(f reports.Failure) bool { return f.Impact == impacts[defect.Name] })
			}
			if !slices.ContainsFunc(protocols.Specs(suite), shows) {
				t.Errorf("no spec finds %s with the impact %s", defect.Name, impacts[defect.Name])
			}
		}
	})
}

// playDrawn plays the history that a seed gives, once it has been written out and read again.
func playDrawn(t *testing.T, suite *specs.Suite, seed uint64, quirks ...string) *specs.Outcome {
	histories := suite.ClientHistories
	h, err := histories.Vocabulary.Parse(histories.Draw(rand.New(rand.NewPCG(seed, 0)), nil).Lines())
	if err != nil {
		t.Fatal(err)
	}
	spec := &specs.Spec{Suite: suite, ID: suite.Name + "/history", Side: codec.Client, Traits: histories.Traits, Body: func(s *specs.Session) { histories.Play(s, h) }}
	spec.Cited = []string{}
	return runAdapted(t, spec, quirks...)
}

func TestNoHistoryBlamesASoundClient(t *testing.T) {
	eachSuite(t, func(t *testing.T, suite *specs.Suite) {
		for seed := range uint64(25) {
			if o := playDrawn(t, suite, seed); o.Verdict != reports.Pass || len(o.Failures) > 0 {
				t.Fatalf("seed %d: %s", seed, spectest.Explain(o))
			}
		}
	})
}

func TestHistoriesFindTheDefects(t *testing.T) {
	// A history has no properties, no two payloads alike and no sleep, and cuts only where the session goes on.
	unseen := []string{"lower-case-headers", "reuses-properties", "filters-by-payload", "drops-while-awake", "succeeds-at-close"}
	eachSuite(t, func(t *testing.T, suite *specs.Suite) {
		for _, defect := range defectsOf(suite) {
			canRefuse := suite.ClientHistories.Vocabulary["refuses"] != nil
			found := slices.Contains(unseen, defect.Name) || defect.Name == "hides-refusals" && !canRefuse
			for seed := uint64(0); seed < 100 && !found; seed++ {
				found = len(playDrawn(t, suite, seed, defect.Name).Failures) > 0
			}
			if !found {
				t.Errorf("no history finds %s", defect.Name)
			}
		}
	})
}

// The proof of the suite plays an edge node in these specs, which serve both roles.
func TestASparkplugHostIsJudgedToo(t *testing.T) {
	t.Parallel()
	suite, _ := protocols.Lookup("sparkplug")
	for _, spec := range protocols.Specs(suite) {
		if spec.Abilities == nil {
			continue
		}
		ofHost := *spec
		ofHost.Traits = spec.When("role", "host")
		if o := runAdapted(t, &ofHost); o.Verdict != reports.Pass || len(o.Failures) > 0 {
			t.Error(spectest.Explain(o))
		}
		broken := func(defect string) bool { return len(runAdapted(t, &ofHost, defect).Failures) > 0 }
		if !broken("truncates-topics") && !broken("hands-over-on-two-workers") {
			t.Errorf("%s passes a host with a defect", spec.ID)
		}
	}
}

func TestASavedHistoryOfAClientIsASpec(t *testing.T) {
	t.Parallel()
	table, _ := protocols.Lookup("mqtt5")
	suite := &specs.Suite{
		Name: table.Name, Catalogue: table.Catalogue, Schemes: table.Schemes, Format: table.Format, Version: table.Version, Settings: table.Settings,
		Reference: table.Reference, Actions: table.Actions, Monitor: table.Monitor, ClientHistories: table.ClientHistories,
	}
	dsl := specs.NewDSL(suite, func(s *specs.Session) *specs.Session { return s })
	dsl.History("findings/twice", "hands a message over once", specs.Cites("MQTT-4.3.3-10").Adapted(), "server sends way=qos2/lost-pubrec")
	spec := spectest.Find(suite, "findings/twice")
	if o := runAdapted(t, spec); o.Verdict != reports.Pass {
		t.Error(spectest.Explain(o))
	}
	if o := runAdapted(t, spec, "forgets-received-ids"); o.Verdict != reports.Fail {
		t.Error(spectest.Explain(o))
	}
}
