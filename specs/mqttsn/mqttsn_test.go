package mqttsn_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqttsn"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, mqttsn.Suite) }

func TestProof(t *testing.T) {
	if judged := spectest.Prove(t, mqttsn.Suite); len(judged) < 123 {
		t.Errorf("only %d requirements are judged", len(judged))
	}
}

func TestLoss(t *testing.T) { spectest.Seeds(t, mqttsn.Suite, "/loss/", "lossy", 100) }

func TestEverySpecOnABadLink(t *testing.T) {
	spectest.Seeds(t, mqttsn.Suite, "", "lossy", 10)
	spectest.Seeds(t, mqttsn.Suite, "", "delay=50ms,jitter=50ms", 5)
	spectest.Seeds(t, mqttsn.Suite, "", "delay=150ms", 1)
}

func named(id string) *specs.Spec {
	all := protocols.Specs(mqttsn.Suite)
	return all[slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == "mqttsn/"+id })]
}

// A gateway that forwards on PUBLISH cannot tell a copy that comes after PUBREL from a new message.
func TestALateCopyIsNotHeldAgainstTheGateway(t *testing.T) {
	spec := named("loss/qos2-bad-link")
	for quirk, want := range map[string]reports.Verdict{"forwards-at-publish": reports.Pass, "forwards-each-copy": reports.Fail} {
		var agreeing int
		for seed := range uint64(100) {
			if o := (specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Seed: seed, Quirks: []string{quirk}}).Run(t.Context()); o.Verdict == want {
				agreeing++
			}
		}
		if want == reports.Pass && agreeing < 100 || agreeing < 90 {
			t.Errorf("%s: %s under only %d seeds", quirk, want, agreeing)
		}
	}
}

func TestSilenceOnAnOptionalFeatureIsNoFailureUnlessItIsClaimed(t *testing.T) {
	for id, defect := range map[string]string{"discovery/searchgw": "ignores-searchgw", "qos-minus1/short": "minus-one-needs-connection"} {
		j := specs.Job{Spec: named(id), Target: protocols.ReferenceTarget(named(id)), Quirks: []string{defect}}
		j.Target.Values["unicast_discovery"], j.Target.Values["qos_minus1"] = "", ""
		if o := j.Run(t.Context()); o.Verdict != reports.NA {
			t.Error(spectest.Explain(o))
		}
	}
}

func TestAFaultInEveryPUBACKFailsOneSpec(t *testing.T) {
	for id, want := range map[string]reports.Verdict{"msgid/puback": reports.Fail, "qos1/delivered": reports.Pass} {
		if o := spectest.Run(named(id), "puback-without-topic"); o.Verdict != want {
			t.Error(spectest.Explain(o))
		}
	}
}

func TestAHabitOfAClientFailsOnlyTheSpecThatCitesIt(t *testing.T) {
	for _, defect := range []string{"long-client-id", "mqtt-protocol-level"} {
		for _, spec := range ofSide(codec.Client) {
			if o := spectest.Run(spec, defect); (o.Verdict == reports.Fail) != strings.HasSuffix(spec.ID, "connect/fields") {
				t.Errorf("%s: %s", defect, spectest.Explain(o))
			}
		}
	}
}

func ofSide(side codec.Side) []*specs.Spec {
	return slices.DeleteFunc(protocols.Specs(mqttsn.Suite), func(s *specs.Spec) bool { return s.Side != side })
}

// The proof lets a variant end a spec as skip or na. These have to be judged in full.
func TestUnusualPeersPassEverySpec(t *testing.T) {
	for variant, side := range map[string]codec.Side{
		"new-sockets": codec.Client, "two-sockets": codec.Client, "routes-very-late": codec.Server, "short-keep-alives": codec.Server, "ascii-topics": codec.Server,
	} {
		for _, spec := range ofSide(side) {
			if spec.Loads && variant != "routes-very-late" { // the others change nothing that grows with the load
				continue
			}
			o := spectest.Run(spec, variant)
			if outOfTime := spec.Loads && o.Verdict == reports.Skip; o.Verdict != reports.Pass && !outOfTime {
				t.Errorf("%s: %s", variant, spectest.Explain(o))
			}
		}
	}
}

func TestUnderLoadOnlyAVisibleLimitExcusesALoss(t *testing.T) {
	for _, c := range []struct {
		id, quirks string
		want       reports.Verdict
	}{
		{"identifiers-wrap", "answers-late", reports.Skip},
		{"topics", "answers-late", reports.Skip},
		{"subscriptions", "answers-late", reports.Skip},
		{"backlog", "answers-late", reports.Skip},
		{"backlog", "short-queue", reports.Pass},
		{"topics", "few-topics", reports.NA},
		{"subscriptions", "few-topics", reports.NA},
		{"identifiers-wrap", "answers-late drops-one-in-300", reports.Fail},
		{"backlog", "answers-late drops-one-in-300", reports.Fail},
		{"backlog", "stalls-in-backlog", reports.Fail},
		{"topics", "answers-late silent-when-table-full", reports.Fail},
		{"subscriptions", "silent-when-table-full", reports.Fail},
		{"subscriptions", "answers-late forgets-late-subscriptions", reports.Fail},
	} {
		if o := spectest.Run(named("volume/"+c.id), strings.Fields(c.quirks)...); o.Verdict != c.want {
			t.Errorf("under %s, want %s: %s", c.quirks, c.want, spectest.Explain(o))
		}
	}
}

func TestEachDefectFailsWithItsImpact(t *testing.T) {
	for _, c := range []struct {
		id, defect string
		impact     reports.Impact
	}{
		{"client/disconnect/unsolicited", "ignores-short-disconnect", reports.Interop},
		{"client/disconnect/answer-taken", "ignores-short-disconnect", reports.Interop},
		{"keep-alive/lost", "fixed-timeout", reports.Loss},
		{"unsubscribe/name", "unsubscribes-everybody", reports.Loss},
		{"unsubscribe/name", "ignores-unsubscribe", reports.Leak},
		{"loss/qos2-publish", "drops-dup-messages", reports.Loss},
		{"loss/qos2-pubrec", "forwards-each-copy", reports.Corruption},
	} {
		if o := spectest.Run(named(c.id), c.defect); o.Verdict != reports.Fail || o.Failures[0].Impact != c.impact {
			t.Errorf("%s: want a failure with the impact %s: %s", c.defect, c.impact, spectest.Explain(o))
		}
	}
}

func TestAProfileCanAllowALateWill(t *testing.T) {
	j := specs.Job{Spec: named("keep-alive/lost"), Target: protocols.ReferenceTarget(named("keep-alive/lost")), Quirks: []string{"fixed-timeout"}}
	j.Target.Values[profiles.KeepAliveGrace.Key] = "30s"
	if o := j.Run(t.Context()); o.Verdict != reports.Pass {
		t.Error(spectest.Explain(o))
	}
}

func TestCleanUpNeedsNoCONNECTWithinAConnection(t *testing.T) {
	if o := spectest.Run(named("qos1/delivered"), "one-connect"); o.Verdict != reports.Pass || o.CleanUpErr != nil {
		t.Errorf("%s (clean-up: %v)", spectest.Explain(o), o.CleanUpErr)
	}
}

// Our retransmission comes after the client's period of 2 s, so the gateway is right to publish the will.
func TestALostDISCONNECTIsNotHeldAgainstTheGateway(t *testing.T) {
	spec := named("will/not-after-disconnect")
	j := specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Peers: &sim.Reference{NewServer: func(env *sim.Env) sim.Server {
		return lossy{mqttsn.Suite.Reference.NewServer(env), env}
	}}}
	if o := j.Run(t.Context()); o.Verdict != reports.Inconclusive || len(o.Failures) > 0 {
		t.Error(spectest.Explain(o))
	}
}

// lossy loses each client's first DISCONNECT beyond our socket, where no trace shows it.
type lossy struct {
	sim.Server
	env *sim.Env
}

func (l lossy) Accept(port netem.Port) netem.Handler {
	var wraps sim.Wraps
	wraps.Wrap(func(s *sim.Shim) {
		var lost bool
		s.OnReceive = func(datagram []byte) {
			if m, _ := sn.Parse(datagram); m.Type == sn.DISCONNECT && !lost {
				lost = true
				return
			}
			s.Peer.Receive(datagram)
		}
	})
	return wraps.Accept(l.env, port, l.Server.Accept)
}

func TestWithoutFixturesOnlyOurOwnTopicsAreTouched(t *testing.T) {
	for _, spec := range protocols.Specs(mqttsn.Suite) {
		if spec.Side != codec.Server {
			continue
		}
		j := specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec)}
		j.Target.Values["short_topic"], j.Target.Values[sn.PredefinedKey] = "", ""
		o := j.Run(t.Context())
		if o.Verdict != reports.Pass && o.Verdict != reports.Skip {
			t.Error(spectest.Explain(o))
		}
		for _, e := range o.Trace.Events {
			m, _ := sn.Parse(e.Data)
			if e.From == codec.Client && (m.TopicIDType == sn.Short || m.TopicName != "" && !strings.HasPrefix(m.TopicName, "mqdrill/mqd")) {
				t.Errorf("%s sends %s", spec.ID, m)
			}
		}
	}
}

// replay records a spec, plays it against a new gateway, and counts the differences.
func replay(t *testing.T, id string, quirks ...string) (differences int) {
	t.Helper()
	spec := named(id)
	target := protocols.ReferenceTarget(spec)
	recording := &replays.Recording{Differ: func(*replays.RecordedFlow, replays.Difference) { differences++ }}
	var recordedIDs [][]byte
	for _, e := range spectest.Run(spec).Trace.Events {
		if e.Flow == nil {
			continue
		}
		if e.Kind == netem.Opened {
			recording.Flows = append(recording.Flows, &replays.RecordedFlow{Target: target, Number: e.Flow.ID})
		} else if m, _ := sn.Parse(e.Data); m.ClientID != "" {
			recordedIDs = append(recordedIDs, []byte(m.ClientID))
		}
		flow := recording.Flows[e.Flow.ID-1]
		flow.Events = append(flow.Events, e)
	}
	recording.Open = func(*replays.RecordedFlow, *netem.Flow) func(*netem.Event) {
		return func(e *netem.Event) {
			if slices.ContainsFunc(recordedIDs, func(id []byte) bool { return bytes.HasSuffix(e.Data, id) }) {
				t.Errorf("%s: a recorded client id was sent", id)
			}
		}
	}
	if o := (specs.Job{Spec: recording.Spec(), Target: target, Quirks: quirks}).Run(t.Context()); o.Verdict != reports.Pass || o.CleanUpErr != nil {
		t.Errorf("%s: %s (clean-up: %v)", id, o.Message, o.CleanUpErr)
	}
	return differences
}

func TestReplay(t *testing.T) {
	for id, defect := range map[string]string{
		"wildcards/registered": "routes-nothing", "retain/wildcard": "ignores-retain", "subscribe/granted-qos": "ignores-granted-qos",
		"sleep/new-topic": "no-sleep-buffer", "forwarder/two-nodes": "answers-unwrapped", "short/round-trip": "no-short-topics",
		"connect/will-dialogue": "ignores-will-flag", "session/offline-messages": "no-offline-queue",
	} {
		sound, otherIDs, broken := replay(t, id), replay(t, id, "scattered-ids"), replay(t, id, defect)
		if sound != 0 || otherIDs != 0 || broken == 0 {
			t.Errorf("%s: %d differences, %d with other ids, and %d under %s", id, sound, otherIDs, broken, defect)
		}
	}
}
