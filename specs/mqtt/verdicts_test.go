package mqtt_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	simmqtt "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqtt311"
	"github.com/mqdrill/mqdrill/specs/mqtt5"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// named returns the spec with this slug from each suite that has it.
func named(t *testing.T, slug string) []*specs.Spec {
	found := slices.DeleteFunc(brokerSpecs(), func(s *specs.Spec) bool { return s.ID != s.Suite.Name+"/"+slug })
	if len(found) == 0 {
		t.Fatalf("no spec is named %s", slug)
	}
	return found
}

func TestVerdictsAndImpacts(t *testing.T) {
	for _, c := range []struct {
		quirk, slug string
		verdict     reports.Verdict
		impact      reports.Impact
	}{
		{"ignores-keep-alive", "keepalive/silence", reports.Fail, reports.Interop},
		{"ignores-keep-alive", "keepalive/half-open", reports.Fail, reports.Interop},
		{"ignores-keep-alive", "keepalive/only-sending", reports.Fail, reports.Interop},
		{"lax-keep-alive", "keepalive/silence", reports.Pass, ""},
		{"needs-long-keep-alive", "keepalive/silence", reports.Pass, ""},

		{"busy-needs-whole-packets", "stream/connect-bytewise", reports.Fail, reports.Interop},
		{"busy-needs-whole-packets", "stream/split-in-length", reports.Fail, reports.Interop},
		{"busy-needs-whole-packets", "stream/disconnect-bytewise", reports.Fail, reports.Interop},

		{"small-packets", "stream/split-in-length", reports.Pass, ""},
		{"small-packets", "publish/payload-binary", reports.Pass, ""},
		{"small-packets", "header/length-boundaries", reports.Pass, ""},
		{"small-packets", "packet-size/boundary/large", reports.NA, ""},
		{"plain-topics", "topic/spaces", reports.NA, ""},
		{"closes-on-odd-topics", "topic/punctuation", reports.NA, ""},

		// Late is not lost.
		{"queue-comes-late", "session/offline-qos1", reports.Pass, ""},
		{"queue-comes-late", "order/queued", reports.Fail, reports.Corruption},
		{"one-message-comes-late", "soak/qos1", reports.Fail, reports.Corruption},
		{"drops-resent-publish", "qos2/lost-publish", reports.Fail, reports.Loss},
		{"cut-forgets-qos2-ids", "qos2/lost-pubrec", reports.Fail, reports.Corruption},

		// The step on trial, and a bystander.
		{"unsubscribes-everybody", "unsubscribe/stops-delivery", reports.Fail, reports.Loss},
		{"refuses-takeover", "connect/takeover", reports.Fail, reports.Interop},
		{"refills-quota-once", "flow/receive-maximum/qos1", reports.Fail, reports.Loss},
	} {
		for _, spec := range named(t, c.slug) {
			o := spectest.Run(spec, c.quirk)
			if o.Verdict != c.verdict || len(o.Failures) > 0 && o.Failures[0].Impact != c.impact {
				t.Errorf("under %s, want %s %s: %s %v", c.quirk, c.verdict, c.impact, spectest.Explain(o), o.Failures)
			}
		}
	}
}

// These limits leave every spec something to judge, so none may end as na.
func TestSpecsFitThemselvesToABrokersHabits(t *testing.T) {
	for _, variant := range []string{"limits-keep-alive", "repeats-pubrec", "paces-queue", "receive-maximum-1"} {
		t.Run(variant, func(t *testing.T) {
			t.Parallel()
			for _, spec := range slices.DeleteFunc(spectest.Sample(protocols.Specs(mqtt5.Suite), variant), func(s *specs.Spec) bool { return strings.Contains(s.ID, "/client/") }) {
				if o := spectest.Run(spec, variant); o.Verdict != reports.Pass {
					t.Error(spectest.Explain(o))
				}
			}
		})
	}
}

func TestAProfileCanAllowALaterClose(t *testing.T) {
	for _, spec := range named(t, "keepalive/silence") {
		target := protocols.ReferenceTarget(spec)
		target.Values = maps.Clone(target.Values)
		target.Values[profiles.KeepAliveGrace.Key] = time.Minute.String()
		job := specs.Job{Spec: spec, Target: target, Quirks: []string{"ignores-keep-alive"}}
		if o := job.Run(t.Context()); o.Verdict != reports.Pass {
			t.Error(spectest.Explain(o))
		}
	}
}

func TestOnlyARefusalOfTheVersionIsUnspoken(t *testing.T) {
	answers := func(packet mqtt.Packet) func(*simmqtt.Conn) {
		return func(c *simmqtt.Conn) { c.Port.Send(c.Version.Encode(packet)) }
	}
	for name, c := range map[string]struct {
		answer   func(*simmqtt.Conn)
		unspoken bool
	}{
		"return code 1":    {answers(mqtt.Raw{0x20, 2, 0, 1}), true},
		"reason code 0x84": {answers(mqtt.Raw{0x20, 3, 0, 0x84, 0}), true},
		"a reset":          {func(c *simmqtt.Conn) { c.Port.Reset() }, false},
		"a close":          {func(c *simmqtt.Conn) { c.Port.Close() }, false},
		"a stall":          {func(*simmqtt.Conn) {}, false},
		"another refusal":  {answers(&mqtt.Connack{Code: mqtt.ProtocolError}), false},
		"a DISCONNECT":     {answers(&mqtt.Disconnect{Code: mqtt.ServerBusy}), false},
		"other bytes":      {answers(mqtt.Raw{0x00, 0}), false},
	} {
		for _, suite := range []*specs.Suite{mqtt311.Suite, mqtt5.Suite} {
			target := protocols.ReferenceTarget(protocols.Specs(suite)[0])
			hello := &specs.Spec{Suite: suite, ID: suite.Name + "/hello", Side: target.Side, Body: suite.Hello}
			o := specs.Job{Spec: hello, Target: target, Peers: &sim.Reference{NewServer: func(env *sim.Env) sim.Server {
				return simmqtt.NewBroker(env, func(p *simmqtt.Parts) {
					p.Handle = func(conn *simmqtt.Conn, _ mqtt.Packet) { c.answer(conn) }
				})
			}}}.Run(t.Context())
			if o.Verdict == reports.Pass || (o.Trouble == trouble.Unspoken) != c.unspoken {
				t.Errorf("%s: %s", name, spectest.Explain(o))
			}
		}
	}
}

func TestARefusedReconnectionIsNoLeak(t *testing.T) {
	for _, spec := range named(t, "session/clean-ends") {
		for _, refuse := range []func(*simmqtt.Conn){
			func(c *simmqtt.Conn) { c.Port.Close() },
			func(c *simmqtt.Conn) { c.Broker.Refuse(c, mqtt.ServerUnavailable) },
		} {
			peers := *spec.Suite.Reference
			peers.NewServer = func(env *sim.Env) sim.Server {
				broker := simmqtt.NewBroker(env)
				simmqtt.OnReceive(&broker.Parts, func(c *simmqtt.Conn, connect *mqtt.Connect) bool {
					if !connect.CleanStart {
						refuse(c)
					}
					return connect.CleanStart
				})
				return broker
			}
			o := specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Peers: &peers}.Run(t.Context())
			if o.Verdict != reports.Fail || o.Failures[0].Impact != reports.Interop {
				t.Errorf("want a failure of interop: %s %v", spectest.Explain(o), o.Failures)
			}
		}
	}
}

func TestOnlyAVisibleRefusalExcusesAnUnusualTopic(t *testing.T) {
	steps := []string{"sub connects", "sub subscribes filter=+", "pub connects", "pub publishes topic=a%20"}
	for quirk, want := range map[string]reports.Verdict{
		"drops-odd-topics": reports.Fail, "plain-topics": reports.NA, "closes-on-odd-topics": reports.NA, "lax-keep-alive": reports.Pass,
	} {
		for _, model := range named(t, "topic/every-match") {
			histories, spec := model.Suite.Histories, *model
			h, err := histories.Vocabulary.Parse(steps)
			if err != nil {
				t.Fatal(err)
			}
			spec.Body = func(s *specs.Session) { histories.Play(s, h) }
			if o := spectest.Run(&spec, quirk); o.Verdict != want {
				t.Errorf("under %s, want %s: %s", quirk, want, spectest.Explain(o))
			}
		}
	}
}
