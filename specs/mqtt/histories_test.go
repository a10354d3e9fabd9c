package mqtt_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/historytest"
	"github.com/mqdrill/mqdrill/specs/mqtt311"
	"github.com/mqdrill/mqdrill/specs/mqtt5"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

func TestAWillMayOvertakeTheCloseAtALimit(t *testing.T) {
	spec := historytest.Parse(t, mqtt311.Suite, "sub connects; sub subscribes; pub connects will=a; pub publishes topic=b qos=1 length=1000")
	for late, want := range map[time.Duration]reports.Verdict{20 * time.Millisecond: reports.NA, time.Hour: reports.Fail} {
		peers := historytest.Behind(mqtt311.Suite, func(s *sim.Shim) {
			s.OnClose = func(bool) { s.After(late, s.Port.Close) }
		})
		o := specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Peers: peers, Quirks: []string{"small-packets"}}.Run(t.Context())
		if o.Verdict != want || want == reports.Fail && !strings.Contains(o.Failures[0].Acceptable, "no will") {
			t.Errorf("with a close after %v, want %s: %s", late, want, spectest.Explain(o))
		}
	}
}

func TestADisconnectMayCrossTheNextLogin(t *testing.T) {
	spec := historytest.Parse(t, mqtt5.Suite, "bob connects lasting will=a will-qos=2; bob subscribes qos=1; bob disconnects meanwhile; bob connects lasting authenticates")
	link, err := netem.ParseLink("delay=10ms,jitter=10ms")
	if err != nil {
		t.Fatal(err)
	}
	var crossed int
	for seed := range uint64(30) {
		o := specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Link: link, Seed: seed}.Run(t.Context())
		if o.Verdict != reports.Pass {
			t.Fatal(spectest.Explain(o))
		}
		var logins int
		for _, e := range o.Trace.Events {
			switch {
			case e.Kind != netem.Packet || e.From != codec.Client:
			case mqtt.TypeOf(e.Data) == mqtt.CONNECT:
				logins++
			case mqtt.TypeOf(e.Data) == mqtt.DISCONNECT && logins == 2 && e.Flow.ID == 1:
				crossed++
			}
		}
	}
	if crossed == 0 {
		t.Error("no DISCONNECT came after the next CONNECT")
	}
}

func TestALateMemberMayInheritAQueuedMessageOfQoS0(t *testing.T) {
	spec := historytest.Parse(t, mqtt5.Suite, `ann connects lasting; ann subscribes share=g; ann is-reset; bob connects; cat connects; cat subscribes;
		bob publishes retain; bob subscribes share=g; ann connects`)
	o := spectest.Run(spec, "queues-qos0")
	inherited := slices.ContainsFunc(o.Trace.Events, func(e netem.Event) bool {
		return e.Kind == netem.Packet && e.From == codec.Server && e.Flow.Label == "bob" && mqtt.TypeOf(e.Data) == mqtt.PUBLISH
	})
	if o.Verdict != reports.Pass || !inherited {
		t.Error(inherited, spectest.Explain(o))
	}
}
