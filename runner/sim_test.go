package runner_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/simulation"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/protocols/protocolstest"
	"github.com/mqdrill/mqdrill/reports"
)

// scenario writes one in which ten senders send 600 messages to a sink. The sender's and its message's lines may be added to.
func scenario(t *testing.T, sender, message, rest string) string {
	return file(t, "s.yaml", fmt.Sprintf(`format: 1
duration: 1m
groups:
  - {name: senders, count: 10, publish: [{name: m, every: 1s, %s}], %s}
  - {name: sink, subscribe: [{topic: "#", qos: 2}]}
%s`, message, sender, rest))
}

func (e ending) counts(name string) simulation.Counts {
	return e.Simulation.Traffic[slices.IndexFunc(e.Simulation.Traffic, func(t simulation.Traffic) bool { return t.Name == name })].Counts
}

func TestSimExamplesMeetTheirThresholds(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile("../docs/report.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"air-quality", "node-esp", "reconnect-storm", "lwm2m-meters"} {
		e := judge(t, "sim", "../docs/examples/"+name+".yaml").want(0, "thresholds met")
		text, _ := os.ReadFile(filepath.Join(e.dir, results.JSONFile))
		if doc, err := jsonschema.UnmarshalJSON(strings.NewReader(string(text))); err != nil || schema.Validate(doc) != nil || e.count(reports.Pass) < 4 {
			t.Errorf("%s: %v, %v", name, err, schema.Validate(doc))
		}
	}
}

func TestSimCountsWhatLinksAndDefectsDo(t *testing.T) {
	type counts struct{ delivered, lost, duplicated, reordered int64 }
	for name, c := range map[string]struct {
		sender, message, rest, defect string
		want                          counts
	}{
		"a clean link":                  {want: counts{600, 0, 0, 0}},
		"TCP hides a bad link":          {sender: `link: "loss=20%,dup=20%,reorder=20%"`, want: counts{600, 0, 0, 0}},
		"datagrams in an outage":        {sender: "protocol: coap", rest: "outages: [{at: 10s, for: 5s, groups: [senders]}]", want: counts{550, 50, 0, 0}},
		"datagrams in a link's outage":  {sender: "protocol: coap, link: up.outage=10s+7s", want: counts{530, 70, 0, 0}},
		"Confirmable in an outage":      {sender: "protocol: coap", message: "qos: 1", rest: "outages: [{at: 10s, for: 5s, groups: [senders]}]", want: counts{600, 0, 0, 0}},
		"exactly once through a cut":    {sender: "persistent: true, link: delay=300ms", message: "qos: 2", rest: "outages: [{at: 10s, for: 5s, groups: [senders]}]", want: counts{600, 0, 0, 0}},
		"nothing is routed":             {message: "qos: 1", defect: "routes-nothing", want: counts{0, 600, 0, 0}},
		"everything is delivered twice": {message: "qos: 1", defect: "repeats-qos1", want: counts{600, 0, 600, 0}},
		"a sleeper wakes to send":       {sender: "sleep: 1h", message: "qos: 1", want: counts{600, 0, 0, 0}},
	} {
		args := []string{"sim", scenario(t, c.sender, c.message, c.rest)}
		if c.defect != "" {
			args = append(args, "--defect", c.defect)
		}
		got := judge(t, args...).want(0).counts("m")
		if (counts{got.Delivered, got.Lost, got.Duplicated, got.Reordered}) != c.want || got.Sent != 600 {
			t.Errorf("%s: %+v, want %v", name, got, c.want)
		}
	}
	// A tenth of the datagrams are lost, and a tenth of the rest are late enough for the next to overtake. The bounds are four sigma.
	path := file(t, "s.yaml", "format: 1\nduration: 1m\ngroups:\n  - {name: a, protocol: coap, link: 'up.loss=10%,up.reorder=10%', publish: [{name: m, every: 8ms}]}\n"+
		"  - {name: b, subscribe: [{topic: '#'}]}")
	if got := judge(t, "sim", path).want(0).counts("m"); got.Sent != 7500 || got.Lost < 646 || got.Lost > 854 || got.Reordered < 450 || got.Reordered > 650 || got.Duplicated > 0 {
		t.Errorf("%+v", got)
	}
}

func TestSimRunsEveryProtocolBothWays(t *testing.T) {
	for _, suite := range protocols.Table() {
		if suite.Reference == nil || suite.Reference.NewDevice == nil {
			continue
		}
		for qos, mode := range suite.Reference.Device.Modes {
			filter := `topic: "{prefix}/down/{id}", `
			if suite.Reference.Device.Bridge != nil {
				filter = ""
			}
			app := "mqtt"
			if suite.Reference.Device.Outside != nil {
				app = suite.Name
			}
			if mode == "" {
				continue
			}
			e := judge(t, "sim", file(t, "s.yaml", fmt.Sprintf(`format: 1
duration: 1m
groups:
  - {name: things, count: 3, protocol: %s, publish: [{name: up, every: 3s, qos: %d}], subscribe: [{%sqos: %[2]d}]}
  - {name: app, protocol: %[4]s, publish: [{name: down, to: things, every: 6s, qos: 1}]}
  - {name: sink, subscribe: [{topic: "#", qos: 2}]}
thresholds: [up.delivered = 60, down.delivered = 60, lost = 0, duplicated = 0, reordered = 0, failed = 0, drops = 0]`, suite.Name, qos, filter, app)))
			if e.code != 0 {
				t.Errorf("%s at QoS %d:\n%s", suite.Name, qos, e.output)
			}
		}
	}
}

func TestSimGivesOneTraceForOneSeed(t *testing.T) {
	run := func(seed string) *simulation.Simulation {
		return judge(t, "sim", "../docs/examples/node-esp.yaml", "--seed", seed).Simulation
	}
	if a, again, b := run("5"), run("5"), run("6"); !reflect.DeepEqual(a, again) || a.Trace == b.Trace {
		t.Errorf("traces %s, %s and, for another seed, %s", a.Trace, again.Trace, b.Trace)
	}
}

func TestSimThresholdsGate(t *testing.T) {
	path := scenario(t, "link: delay=20ms", "", "thresholds: [m.p99 <= 21ms, p50 < 21ms, delivered >= 100%, senders.bytes > 1000]")
	known := filepath.Join(t.TempDir(), "known.txt")
	e := judge(t, "sim", path, "--write-known", known).want(1, "The threshold p50 < 21ms is missed: p50 was 21ms", "sim/p50", "thresholds missed")
	for name, want := range map[string]string{"junit.xml": `failures="1"`, "report.md": "| 600 | 600 |", "report.html": "Latency by percentile"} {
		if text, _ := os.ReadFile(filepath.Join(e.dir, name)); !strings.Contains(string(text), want) || e.count(reports.Pass) != 3 {
			t.Errorf("%s lacks %s", name, want)
		}
	}
	judge(t, "sim", path, "--known", known).want(0, "every failure is known")
	judge(t, "report", e.dir).want(1, "thresholds missed")
	// A device that is switched on at the last moment has its time to connect.
	judge(t, "sim", scenario(t, "start: 59s, link: delay=2s", "count: 1, stamp: false", "")).want(0)
	// What was not measured does not pass.
	judge(t, "sim", scenario(t, "", "stamp: false", "thresholds: [lost = 0]")).want(3, "nothing to measure")
	judge(t, "sim", scenario(t, "link: outage=0s+1h, start: 1s", "", "drain: 1s"), "--timeout", "1ns").want(3)
	judge(t, "sim", scenario(t, "", "", "gateway_limits: {max_connections: 4}\nthresholds: [lost = 0]")).want(3, "never connected")
}

func TestSimShardsMergeToTheWhole(t *testing.T) {
	text, _ := os.ReadFile("../docs/examples/node-esp.yaml")
	calm, _, _ := strings.Cut(string(text), "# The access point")
	path := file(t, "s.yaml", calm+"thresholds: [lost = 0, sent = 9025, online.received = 25]")
	whole := judge(t, "sim", path, "--net", "delay=5ms").want(0)
	var dirs []string
	for i := range 3 {
		dirs = append(dirs, judge(t, "sim", path, "--net", "delay=5ms", "--shard", fmt.Sprint(i+1, "/3")).want(0, "the other shards").dir)
	}
	merged := judge(t, append([]string{"report"}, dirs...)...).want(0, "thresholds met")
	for i, want := range whole.Simulation.Traffic {
		if got := merged.Simulation.Traffic[i]; got.Counts != want.Counts || !reflect.DeepEqual(got.Latency, want.Latency) {
			t.Errorf("%s: merged %+v %v, whole %+v %v", want.Name, got.Counts, got.Latency, want.Counts, want.Latency)
		}
	}
	if got := merged.Simulation.Groups; got[0].Wire.Devices != 25 || got[1].Wire.Devices != 1 || !reflect.DeepEqual(merged.Specs, whole.Specs) {
		t.Errorf("%+v\n%+v", got, merged.Specs)
	}
	judge(t, "report", dirs[0], dirs[1], judge(t, "sim", path, "--net", "delay=5ms", "--shard", "3/3", "--seed", "2").dir).want(2, "not shards of one command")
}

func TestSimSharedSubscriptionIsDueOnce(t *testing.T) {
	path := strings.ReplaceAll(`format: 1
duration: 10s
groups:
  - {name: a, count: 4, publish: [{name: m, every: 1s, qos: 1}]}
  - {name: workers, count: 3, subscribe: [{topic: "$share/w/{prefix}/#", qos: 1}]}
thresholds: [delivered = 40, lost = 0]`, "\n", "\r\n")
	judge(t, "sim", file(t, "s.yaml", path)).want(0)
}

func TestSimRefusesWhatItCannotRun(t *testing.T) {
	for _, c := range [][4]string{
		{"conut: 3", "", "", `nearest known key is "count"`},
		{"", "qos: 3", "", "qos is 0, 1 or 2"},
		{"", "topic: a/+", "", "holds a wildcard"},
		{"", `payload: "{temp}"`, "", "has no value here"},
		{"", `payload: "{{id}}"`, "", "single braces"},
		{"", "size: 2000000", "", "at most 1048576 bytes"},
		{"", "tags: 1000000", "", "the most is 2000000"},
		{"id: same", "", "", "put {n} in it"},
		{"protocol: stomp, will: {topic: a}", "", "", "has no will"},
		{"protocol: jt808", "topic: a", "", "leave the topic out"},
		{"protocol: 'mqtt://h'", "", "", "goes on the command line"},
		{"sleep: 30", "", "", "with its unit"},
		{"", "", "thresholds: [lost < 0.5]", "with its sign"},
		{"", "", "thresholds: [p99 < 5]", "needs its unit"},
		{"", "", "thresholds: [snik.lost = 0]", "the nearest name is sink"},
		{"", "", "outages: [{at: 1s, for: 1s, groups: [x]}]", `no group "x"`},
	} {
		judge(t, "sim", scenario(t, c[0], c[1], c[2])).want(2, c[3])
	}
	for text, want := range map[string]string{
		"duration: 1s":            "format: 1",
		"format: 2\nnovelty: yes": "needs a newer mqdrill",
		"format: 1\nduration: 1s\ngroups: [{name: a, count: 1000001}]":            "at most 1000000",
		"format: 1\nduration: 300d\ngroups: [{name: a, publish: [{every: 1ms}]}]": "over 2000000000 messages",
	} {
		judge(t, "sim", file(t, "s.yaml", text)).want(2, want)
	}
}

func TestSimLeavesNothingOnAServer(t *testing.T) {
	t.Parallel()
	url := serve(t, "mqtt://user:hunter2-secret@127.0.0.1:0")
	url = strings.Replace(url, "://", "://user:hunter2-secret@", 1)
	path := file(t, "s.yaml", `format: 1
duration: 1h
groups:
  - name: a
    id: kept{n}
    persistent: true
    will: {topic: gone, payload: x, retain: true}
    publish: [{topic: state, on_connect: true, retain: true, qos: 1}]
    subscribe: [{topic: later, qos: 1}]
outages: [{at: 50ms, for: 50m}]`)
	for _, version := range []string{"3.1.1", "5"} {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(400*time.Millisecond, cancel)
		judgeUntil(ctx, t, "sim", path, url+"?version="+version).want(130).wantNoTrace("hunter2-secret")
	}
	// A retained message would come on subscribing, and a kept subscription would bring what is sent to it.
	e := judge(t, "sim", file(t, "s.yaml", `format: 1
duration: 100ms
drain: 1s
groups:
  - {name: a, subscribe: [{topic: gone}, {topic: state}]}
  - {name: b, id: "kept{n}", persistent: true, publish: [{topic: later, every: 10ms, qos: 1}]}`), url+"?version=3.1.1").want(0)
	if g := e.Simulation.Groups; g[0].Wire.Others+g[1].Wire.Others > 0 {
		t.Errorf("%+v", g)
	}
}

func TestBenchMeasuresEveryMode(t *testing.T) {
	t.Parallel()
	for _, suite := range protocols.Table() {
		if suite.Reference == nil || suite.Reference.NewDevice == nil || slices.Contains([]string{"stomp10", "stomp11", "mqtt311"}, suite.Name) {
			continue
		}
		t.Run(suite.Name, func(t *testing.T) {
			t.Parallel()
			url := protocolstest.AnyPort(suite)
			e := judge(t, "bench", serve(t, url, "--gateway"), "--time", "30ms", "--tags", "3", "--window", "8",
				"--threshold", "lost = 0", "--threshold", "duplicated = 0", "--threshold", "delivered > 0").want(0, "thresholds met")
			modes := slices.DeleteFunc(slices.Clone(suite.Reference.Device.Modes[:]), func(m string) bool { return m == "" })
			if len(e.Simulation.Traffic) != len(modes) || len(e.Specs) != 3*len(modes) {
				t.Error(e.output)
			}
		})
	}
}

func TestBenchExample(t *testing.T) {
	t.Parallel()
	script, _ := os.ReadFile("../docs/examples/bench-tags.sh")
	_, line, _ := strings.Cut(string(script), "exec mqdrill ")
	var args []string
	for _, word := range regexp.MustCompile(`'[^']*'|\S+`).FindAllString(strings.Replace(line, `"$@"`, serve(t, "mqtt://127.0.0.1:0"), 1), -1) {
		args = append(args, strings.Trim(word, "'"))
	}
	e := judge(t, append(args, "--time", "200ms")...).want(0, "3 thresholds: 3 pass")
	for _, name := range []string{"qos0", "qos1", "qos2"} {
		if got := e.counts(name); got.Sent != 2000 || got.Delivered != 2000 {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestBenchSaysWhenFiguresMislead(t *testing.T) {
	t.Parallel()
	judge(t, "bench", serve(t, "mqtt://127.0.0.1:0", "--defect", "grants-qos0"), "--qos", "1", "--time", "20ms").want(0, "delivered below QoS 1")
	judge(t, "bench", serve(t, "mqtt://127.0.0.1:0"), "--size", "3").want(2, "--size is from 25")
	judge(t, "bench").want(2, "no target")
}

func TestSimStatesWhatEachOutageCost(t *testing.T) {
	const outages = "outages: [{at: 10s, for: 5s, groups: [senders]}, {at: 40s, for: 2s, groups: [senders]}]"
	// Ten messages a second: MQTT's devices keep theirs until they are back, and CoAP's datagrams are lost.
	for sender, want := range map[string]string{
		"":               `5s at 10s +senders +10 +within \S+ +\d+ +\d+ +0 .*\n2s at 40s +senders +10 +within`,
		"protocol: coap": `5s at 10s +senders .* 50 +1 ms\n2s at 40s +senders .* 20 +1 ms`,
	} {
		if e := judge(t, "sim", scenario(t, sender, "", outages)).want(0); !regexp.MustCompile(want).MatchString(e.output) {
			t.Errorf("no %q in:\n%s", want, e.output)
		}
	}
}
