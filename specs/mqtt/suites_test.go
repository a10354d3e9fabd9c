package mqtt_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	simmqtt "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqtt311"
	"github.com/mqdrill/mqdrill/specs/mqtt5"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

var suites = []*specs.Suite{mqtt311.Suite, mqtt5.Suite}

func TestProof(t *testing.T) {
	judged := spectest.ProveVersions(t, suites...)
	for suite, floor := range map[*specs.Suite]int{mqtt311.Suite: 137, mqtt5.Suite: 250} {
		if len(judged[suite]) < floor {
			t.Errorf("%s: %d requirements are judged, want at least %d", suite.Name, len(judged[suite]), floor)
		}
	}
}

func brokerSpecs() []*specs.Spec {
	return slices.DeleteFunc(spectest.Sample(slices.Concat(protocols.Specs(mqtt311.Suite), protocols.Specs(mqtt5.Suite)), ""), func(s *specs.Spec) bool { return s.Side != codec.Server })
}

// A spec is about more than acknowledging if a sound broker delivers a message in it.
func TestOnlyAcknowledgingPassesABrokerThatRoutesNothing(t *testing.T) {
	for _, spec := range brokerSpecs() {
		delivers := slices.ContainsFunc(spectest.Run(spec).Trace.Events, func(e netem.Event) bool {
			return e.From == codec.Server && mqtt.TypeOf(e.Data) == mqtt.PUBLISH
		})
		// In this one the broker's reason decides, and the will is not needed.
		if delivers && spec.ID != "mqtt5/disconnect/flags" && spectest.Run(spec, "routes-nothing").Verdict == reports.Pass {
			t.Errorf("%s passes", spec.ID)
		}
	}
}

func TestSoaksPassUnderManySeeds(t *testing.T) {
	for _, suite := range suites {
		spectest.Seeds(t, suite, "/soak/", "", 25)
	}
}

// runWith runs a spec against a reference broker that adjust has changed, and returns that broker as the spec left it.
func runWith(t *testing.T, spec *specs.Spec, adjust func(*simmqtt.Parts)) (o *specs.Outcome, broker *simmqtt.Broker) {
	job := specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Seed: 1, Peers: &sim.Reference{NewServer: func(env *sim.Env) sim.Server {
		broker = simmqtt.NewBroker(env, adjust)
		return broker
	}}}
	return job.Run(t.Context()), broker
}

// A broker may close over a topic that is not ours to use. That must not pass for the refusal of a fault.
func TestNoRefusalPassesABrokerThatClosesOnEveryTopic(t *testing.T) {
	closes := func(p *simmqtt.Parts) {
		simmqtt.OnReceive(p, func(c *simmqtt.Conn, _ *mqtt.Publish) bool { p.Close(c); return false })
		simmqtt.OnReceive(p, func(c *simmqtt.Conn, _ *mqtt.Subscribe) bool { p.Close(c); return false })
	}
	// In these the close is right whatever the topic, or comes with its reason.
	exempt := []string{"/publish/denied", "/connect/subscribe-first", "/errors/closes-after-disconnect"}
	for _, spec := range brokerSpecs() {
		o, _ := runWith(t, spec, closes)
		usesTopic := slices.ContainsFunc(o.Trace.Events, func(e netem.Event) bool {
			return e.From == codec.Client && (mqtt.TypeOf(e.Data) == mqtt.PUBLISH || mqtt.TypeOf(e.Data) == mqtt.SUBSCRIBE)
		})
		if o.Verdict == reports.Pass && usesTopic && !slices.Contains(exempt, strings.TrimPrefix(spec.ID, spec.Suite.Name)) {
			t.Errorf("%s passes", spec.ID)
		}
	}
}

func TestASnubOfDummyCredentialsPassesForNoRefusal(t *testing.T) {
	for _, spec := range brokerSpecs() {
		if strings.HasSuffix(spec.ID, "/connect/password-unflagged") {
			guarded := *spec
			guarded.Variants = nil
			if o := spectest.Run(&guarded, "snubs-strangers", "accepts-long-connect"); o.Verdict != reports.Skip {
				t.Error(spectest.Explain(o))
			}
		}
	}
}

func TestLeavingOfItsOwnAccordPassesForNoRefusal(t *testing.T) {
	for _, spec := range spectest.Sample(protocols.Specs(mqtt311.Suite), "") {
		if spec.Side == codec.Client && strings.HasPrefix(spec.Title, "closes on") {
			if o := spectest.Run(spec, "leaves-after-a-message"); o.Verdict != reports.Skip {
				t.Error(spectest.Explain(o))
			}
		}
	}
}

// A short password cannot be searched for. But no output can hold it if another of its length gives the same output.
func TestNoOutputDependsOnThePassword(t *testing.T) {
	output := func(spec *specs.Spec, password string) []byte {
		target := protocols.ReferenceTarget(spec)
		target.Password, target.Secrets = password, nil // the codec alone must find it
		o := specs.Job{Spec: spec, Target: target, Seed: 1}.Run(t.Context())
		var out bytes.Buffer
		if err := errors.Join(o.Err(), evidence.WriteCapture(o, &out), json.NewEncoder(&out).Encode(evidence.Report(o))); err != nil {
			t.Errorf("%s: %v", spec.ID, err)
		}
		return out.Bytes()
	}
	for _, length := range []int{1, 3, 20} {
		t.Run(strconv.Itoa(length), func(t *testing.T) {
			t.Parallel()
			for _, spec := range spectest.Sample(slices.Concat(protocols.Specs(mqtt311.Suite), protocols.Specs(mqtt5.Suite)), "") {
				if !bytes.Equal(output(spec, strings.Repeat("A", length)), output(spec, strings.Repeat("z", length))) {
					t.Errorf("%s shows a password of %d bytes", spec.ID, length)
				}
			}
		})
	}
}

func TestNothingIsLeftOnTheBroker(t *testing.T) {
	for _, spec := range brokerSpecs() {
		_, broker := runWith(t, spec, func(*simmqtt.Parts) {})
		for _, m := range broker.Retained("#") {
			t.Errorf("%s leaves a retained message on %s", spec.ID, m.Topic)
		}
		for _, s := range broker.Sessions() {
			if s.Expiry > 0 {
				t.Errorf("%s leaves the session %s", spec.ID, s.ClientID)
			}
		}
	}
}

// A broker may subscribe a client to topics of its own choice (4.5).
// To a history such a message is a leak. Any other spec goes on to its own question.
func TestOtherClientsMessagesAreNeverRecorded(t *testing.T) {
	private := []byte("somebody else's business")
	intrude := func(p *simmqtt.Parts) {
		simmqtt.OnReceive(p, func(c *simmqtt.Conn, _ *mqtt.Subscribe) bool {
			if c.Session != nil {
				p.Deliver(c.Session, &simmqtt.Delivery{Message: &simmqtt.Message{Topic: "theirs", Payload: private}})
			}
			return true
		})
	}
	for _, spec := range brokerSpecs() {
		o, _ := runWith(t, spec, intrude)
		leak := o.Verdict == reports.Fail && o.Failures[0].Impact == reports.Leak
		if spec.Generated && !leak || !spec.Generated && o.Verdict != reports.Pass {
			t.Error(spectest.Explain(o))
		}
		if slices.ContainsFunc(o.Trace.Events, func(e netem.Event) bool { return bytes.Contains(e.Data, private) }) {
			t.Errorf("%s records another client's message", spec.ID)
		}
	}
}

// The failure says that the broker still answered a second later, so the transcript must end with that answer.
func TestAnUnenforcedRuleFailsOnAFreshAnswer(t *testing.T) {
	all := protocols.Specs(mqtt311.Suite)
	spec := all[slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == "mqtt311/header/pingreq-flags" })]
	o := spectest.Run(spec, "accepts-reserved-flags")
	packets := slices.DeleteFunc(o.Trace.Events, func(e netem.Event) bool { return e.Kind != netem.Packet })
	if last := mqtt.TypeOf(packets[len(packets)-1].Data); o.Verdict != reports.Fail || last != mqtt.PINGRESP {
		t.Errorf("%s, and the last packet is %v", o.Verdict, last)
	}
}
