package amqp091

import (
	"slices"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestSpecs(t *testing.T) { drilltest.Run(t, drilltest.Config{}, Suite) }

func TestProof(t *testing.T) {
	judged := spectest.Prove(t, Suite)
	var musts, proven int
	for _, r := range Suite.Catalogue.Entries {
		if r.Level == reports.Must && r.Binds != "client" {
			musts++
			if slices.Contains(judged, r.ID) {
				proven++
			}
		}
	}
	t.Logf("%d of the %d MUSTs that bind a broker are judged and seen to fail", proven, musts)
	if proven*10 < musts*9 {
		t.Error("that is under 90%")
	}
}

// A spec that names no dialect is proved in the default one, and has to hold in the other too.
func TestStrictDialect(t *testing.T) {
	for _, spec := range protocols.Specs(Suite) {
		if spec.Params != nil {
			continue
		}
		strict := *spec
		strict.Traits = spec.When(dialect, letter)
		if o := spectest.Run(&strict); o.Verdict != reports.Pass {
			t.Error(spectest.Explain(o))
		}
	}
}

func TestTranscriptFollowsTheDialect(t *testing.T) {
	o := spectest.Run(specNamed("table/shortstr"))
	if o.Trace.Format != (wire.Format{Strict: true}) {
		t.Errorf("a strict run's trace is read as %#v", o.Trace.Format)
	}
}

func TestMonitorLeavesOtherProtocolsAlone(t *testing.T) {
	for header, want := range map[string]int{"AMQP\x00\x01\x00\x00": 0, "AMQP\x00\x00\x09\x01": 1} {
		var broken []string
		w := specs.NewWatch(Suite, specs.Values{profiles.Tolerance.Key: "0s"}, func(v specs.Violation) { broken = append(broken, v.Requirement) })
		flow := &netem.Flow{Info: &netem.Info{}}
		w.Observe(&netem.Event{Flow: flow, Kind: netem.Packet, From: codec.Client, Data: []byte(header)})
		w.Observe(&netem.Event{Flow: flow, Kind: netem.Packet, From: codec.Server, Data: []byte("\x00\x00\x00\x08\x02\x00\x00\x00")})
		if len(broken) != want {
			t.Errorf("a frame of AMQP 1.0 after the header %q breaks %q, want %d rules", header, broken, want)
		}
	}
}

// answering is a server that says one thing to every connection, and closes it.
type answering string

func (a answering) Accept(port netem.Port) netem.Handler {
	port.Send([]byte(a))
	port.Close()
	return a
}
func (answering) Receive([]byte) {}
func (answering) Closed(error)   {}

func TestOnlyAnotherVersionMeansUnspoken(t *testing.T) {
	hello := &specs.Spec{Suite: Suite, ID: "amqp091/hello", Side: codec.Server, Body: Suite.Hello}
	limit := wire.Format{}.Encode(0, &wire.ConnectionClose{ReplyCode: wire.ResourceError})
	for answer, unspoken := range map[answering]bool{
		"AMQP\x03\x01\x00\x00": true, "": false, "HTTP/1.1 503 Service Unavailable\r\n\r\n": false, answering(limit): false,
	} {
		peers := &sim.Reference{NewServer: func(*sim.Env) sim.Server { return answer }}
		o := specs.Job{Spec: hello, Target: protocols.ReferenceTarget(hello), Peers: peers}.Run(t.Context())
		if o.Verdict == reports.Pass || o.Verdict == reports.Error || (o.Trouble == trouble.Unspoken) != unspoken {
			t.Errorf("after %q, want unspoken to be %t: %s", answer, unspoken, spectest.Explain(o))
		}
	}
}

func specNamed(slug string) *specs.Spec {
	all := protocols.Specs(Suite)
	return all[slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == "amqp091/"+slug })]
}

// The proof takes na for a legal variant, and one failing spec for a defect. These must end just so.
func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		slug, quirk string
		want        reports.Verdict
	}{
		{"client/heartbeat-timeout", "client-closes-sooner", reports.Pass},
		{"client/heartbeat-timeout", "client-impatient", reports.Warn},
		{"client/heartbeat-timeout", "client-times-out-late", reports.Warn},
		{"heartbeat/timeout", "closes-sooner", reports.Pass},
		{"heartbeat/timeout", "resets-late", reports.Pass},
		{"heartbeat/timeout", "refuses-short-heartbeat", reports.Pass},
		{"heartbeat/timeout", "times-out-late", reports.Warn},
		{"client/interleaved", "client-stalls-on-heartbeat", reports.Fail},
		{"client/heartbeat-discarded", "client-stalls-on-heartbeat", reports.Fail},
		{"message/large-body", "small-limits", reports.NA},
		{"frame/heartbeat-on-channel", "other-reading", reports.Pass},
		{"redeclare/queue-auto-delete", "other-reading", reports.Pass},
		{"redeclare/exchange-type", "other-reading", reports.Pass},
	} {
		if o := spectest.Run(specNamed(c.slug), c.quirk); o.Verdict != c.want {
			t.Errorf("under %s, want %s: %s", c.quirk, c.want, spectest.Explain(o))
		}
	}
}

// A broker that refuses a frame-max under 8192 breaks one rule, which no other spec may trip on.
func TestALargeLeastFrameMaxFailsOneSpec(t *testing.T) {
	for _, spec := range protocols.Specs(Suite) {
		if spec.Side != codec.Server {
			continue
		}
		if o := spectest.Run(spec, "frame-min-8192"); (o.Verdict == reports.Pass) == (spec == specNamed("connection/least-frame-max")) {
			t.Error(spectest.Explain(o))
		}
	}
}
