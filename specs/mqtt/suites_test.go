package mqtt_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	simmqtt "github.com/mqdrill/mqdrill/sim/mqtt"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqtt311"
	"github.com/mqdrill/mqdrill/specs/mqtt5"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

var suites = []*specs.Suite{mqtt311.Suite, mqtt5.Suite}

func brokerSpecs() []*specs.Spec {
	return slices.DeleteFunc(slices.Concat(mqtt311.Suite.Specs(), mqtt5.Suite.Specs()), func(s *specs.Spec) bool { return s.Side != codec.Server })
}

// A spec is about more than acknowledging if a sound broker delivers a message in it.
func TestOnlyAcknowledgingPassesABrokerThatRoutesNothing(t *testing.T) {
	for _, spec := range brokerSpecs() {
		delivers := slices.ContainsFunc(spectest.Run(spec).Trace.Events, func(e netem.Event) bool {
			return e.From == codec.Server && mqtt.TypeOf(e.Data) == mqtt.PUBLISH
		})
		// This one only takes a note of the will.
		if delivers && !strings.HasSuffix(spec.ID, "/disconnect/flags") && spectest.Run(spec, "routes-nothing").Verdict == reports.Pass {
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
	job := specs.Job{Spec: spec, Target: specs.ReferenceTarget(spec), Seed: 1, Peers: &sim.Reference{NewServer: func(env *sim.Env) sim.Server {
		broker = simmqtt.NewBroker(env, adjust)
		return broker
	}}}
	return job.Run(t.Context()), broker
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
func TestOtherClientsMessagesAreNeitherRecordedNorJudged(t *testing.T) {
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
		if o.Verdict != reports.Pass {
			t.Error(spectest.Explain(o))
		}
		if slices.ContainsFunc(o.Trace.Events, func(e netem.Event) bool { return bytes.Contains(e.Data, private) }) {
			t.Errorf("%s records another client's message", spec.ID)
		}
	}
}

// The failure says that the broker still answered a second later, so the transcript must end with that answer.
func TestAnUnenforcedRuleFailsOnAFreshAnswer(t *testing.T) {
	all := mqtt311.Suite.Specs()
	spec := all[slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == "mqtt311/header/pingreq-flags" })]
	o := spectest.Run(spec, "accepts-reserved-flags")
	packets := slices.DeleteFunc(o.Trace.Events, func(e netem.Event) bool { return e.Kind != netem.Packet })
	if last := mqtt.TypeOf(packets[len(packets)-1].Data); o.Verdict != reports.Fail || last != mqtt.PINGRESP {
		t.Errorf("%s, and the last packet is %v", o.Verdict, last)
	}
}
