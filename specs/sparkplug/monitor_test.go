package sparkplug

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/checktest"
	"github.com/mqdrill/mqdrill/specs"
	_ "github.com/mqdrill/mqdrill/specs/mqtt311" // the carriers
	_ "github.com/mqdrill/mqdrill/specs/mqtt5"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// overhear shows events to a monitor that is told no role, as for a capture, and returns the ids that it finds broken.
func overhear(events []netem.Event) (broken []string) {
	w := specs.NewWatch(Suite, new(profiles.Profile).Values(Suite.Settings), func(v specs.Violation) {
		broken = append(broken, strings.TrimPrefix(v.Requirement, "tck-id-"))
	})
	w.Captured = true
	for i := range events {
		w.Observe(&events[i])
	}
	slices.Sort(broken)
	return slices.Compact(broken)
}

func named(t testing.TB, slug string) *specs.Spec {
	all := protocols.Specs(Suite)
	i := slices.IndexFunc(all, func(s *specs.Spec) bool { return s.ID == "sparkplug/"+slug })
	if i < 0 {
		t.Fatal("no spec is named", slug)
	}
	return all[i]
}

func TestAPoorCaptureBlamesNobody(t *testing.T) {
	for _, slug := range []string{
		"edge/device/death", "edge/rebirth/pauses-data", "edge/primary-host/lost", "edge/leave/disconnect-mqtt5", "edge/write/ddata",
		"host/write/by-alias", "host/leave/death", "host/order/lost", "host/connect/clean-mqtt5",
	} {
		for _, variants := range [][]string{nil, {"mqtt5"}} {
			events := spectest.Run(named(t, slug), variants...).Trace.Events
			for i, e := range events {
				holed := slices.Clone(events)
				holed[i] = netem.Event{Flow: e.Flow, Kind: netem.Gap, At: e.At, From: e.From}
				if broken := append(overhear(events[i:]), overhear(holed)...); len(broken) > 0 {
					t.Errorf("%s %v, from or without event %d: %v", slug, variants, i, broken)
				}
			}
		}
	}
}

func TestRolesAreInferred(t *testing.T) {
	for _, c := range []struct{ slug, defect, want string }{
		{"edge/birth/first", "node-without-will", "payloads-ndeath-will-message"},
		{"host/birth/first", "host-without-will", "payloads-state-will-message"},
		{"host/birth/time", "host-birth-own-time", "host-topic-phid-birth-payload-timestamp"},
	} {
		if broken := overhear(spectest.Run(named(t, c.slug), c.defect).Trace.Events); !slices.Contains(broken, c.want) {
			t.Errorf("%s shows %v, want %s", c.defect, broken, c.want)
		}
	}
}

func TestBdSeqIsJudgedAcrossConnections(t *testing.T) {
	for _, c := range []struct {
		bdSeqs []uint64
		stuck  bool
	}{{[]uint64{254, 255, 0, 1}, false}, {[]uint64{0, 0, 1, 0, 0}, false}, {[]uint64{3, 7}, false}, {[]uint64{0, 0, 0}, true}, {[]uint64{4, 5, 5}, true}} {
		var events []netem.Event
		for _, bdSeq := range c.bdSeqs {
			for _, node := range []string{"one", "other"} {
				will := &mqtt.Will{Topic: "spBv1.0/g/NDEATH/" + node, QoS: mqtt.QoS1, Payload: sp.Death(bdSeq, 1).Marshal()}
				connect := mqtt.V311.Encode(&mqtt.Connect{ClientID: node, CleanStart: true, Will: will})
				events = append(events, netem.Event{Flow: &netem.Flow{ID: len(events) + 1, Info: new(netem.Info)}, Kind: netem.Packet, Data: connect})
			}
		}
		if broken := overhear(events); slices.Contains(broken, "topics-nbirth-bdseq-increment") != c.stuck {
			t.Errorf("%v shows %v", c.bdSeqs, broken)
		}
	}
}

// A node may name its topics by MQTT 5.0's aliases.
func TestTopicAliases(t *testing.T) {
	flow, alias := &netem.Flow{Midstream: true}, mqtt.Properties{mqtt.Num(mqtt.TopicAlias, 1)}
	death := func(topic string, seq uint64) netem.Event {
		p := &sp.Payload{Timestamp: sp.Some[uint64](1), Seq: sp.Some(seq)}
		return netem.Event{Flow: flow, Kind: netem.Packet, Data: mqtt.V5.Encode(&mqtt.Publish{Topic: topic, Props: alias, Payload: p.Marshal()})}
	}
	first := death("spBv1.0/g/DDEATH/n/d", 1)
	if sound, gap := overhear([]netem.Event{first, death("", 2)}), overhear([]netem.Event{first, death("", 3)}); len(sound) > 0 || !slices.Contains(gap, "payloads-ddeath-seq-inc") {
		t.Errorf("in order: %v; with a gap: %v", sound, gap)
	}
}

// The capture is of npm's sparkplug-client 3.2.4, and of a script that sends it commands.
func TestCapture(t *testing.T) {
	dir := capturetest.OthersDir(t)
	file, err := os.Open(filepath.Join(dir, "sparkplug-node-session.pcap"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	r := checktest.Check(t, file)
	var got []string
	for _, f := range r.Findings {
		got = append(got, f.Side+" "+strings.TrimPrefix(f.Requirement, "tck-id-"))
	}
	// No statement forbids its filters that end in /#, its births before SUBACK, or its UInt32 in long_value.
	want := []string{
		"client payloads-ndeath-will-message-qos", // the will has QoS 0
		"client message-flow-edge-node-birth-publish-will-message-qos",
		"client message-flow-edge-node-birth-publish-will-message-payload-bdSeq", // bdSeq is a UInt64
		"client message-flow-edge-node-birth-publish-nbirth-payload-bdSeq",
		"client payloads-name-birth-data-requirement",  // bdSeq has no timestamp
		"client message-flow-edge-node-ncmd-subscribe", // the subscriptions have QoS 0
		"client message-flow-device-dcmd-subscribe",
		"client payloads-metric-datatype-not-req", // data repeats the datatype
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	for _, id := range []string{"MQTT-3.1.0-1", "tck-id-payloads-ddata-seq-inc", "tck-id-operational-behavior-data-publish-dbirth-values", "tck-id-payloads-template-definition-ref"} {
		if !slices.ContainsFunc(r.Requirements, func(q reports.Requirement) bool { return q.ID == id && q.Verdict == reports.Pass }) {
			t.Errorf("%s has not passed", id)
		}
	}
}

func BenchmarkMonitor(b *testing.B) {
	events := spectest.Run(named(b, "edge/seq/wrap")).Trace.Events
	w := specs.NewWatch(Suite, new(profiles.Profile).Values(Suite.Settings), func(v specs.Violation) { b.Fatal(v.Seen) })
	first := slices.IndexFunc(events, func(e netem.Event) bool {
		p, _ := sp.Decode(codec.Client, e.Data)
		return p.Topic.Type == sp.NDATA
	})
	for i := range events[:first] {
		w.Observe(&events[i])
	}
	var round [sp.MaxSeq + 1]netem.Event
	for i := range round {
		p, _ := sp.Decode(codec.Client, events[first].Data)
		p.Payload.Seq.V, p.Payload.Metrics[0].Value = (p.Payload.Seq.V+uint64(i))%uint64(len(round)), sp.Long(i+1)
		round[i] = events[first]
		round[i].Data = p.Encode()
	}
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		w.Observe(&round[i%len(round)])
	}
}
