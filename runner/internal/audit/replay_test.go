package audit_test

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/internal/audit"
	"github.com/mqdrill/mqdrill/specs"
)

// samples holds the captures that the manual shows.
const samples = "../../audit/testdata"

// replay plays one of the samples against the reference servers, and returns the report and the live traffic.
func replay(t *testing.T, file string, p audit.Replay, suites ...string) (*results.Report, []byte) {
	t.Helper()
	recorded, err := os.ReadFile(filepath.Join(samples, file))
	if err != nil {
		t.Fatal(err)
	}
	return replayBytes(t, recorded, p, suites...)
}

func replayBytes(t *testing.T, recorded []byte, p audit.Replay, suites ...string) (*results.Report, []byte) {
	t.Helper()
	for _, name := range suites {
		suite, err := protocols.Lookup(name)
		if err != nil {
			t.Fatal(err)
		}
		p.Targets = append(p.Targets, protocols.ReferenceTarget(&specs.Spec{Suite: suite, Side: codec.Server}))
	}
	if len(suites) > 1 {
		p.Job.Quirks = append(p.Job.Quirks, "every-version")
	}
	var r results.Report
	var live bytes.Buffer
	p.Source.In, p.Capture = bytes.NewReader(recorded), &live
	if err := p.Run(context.Background(), &r); err != nil || len(r.Problems) > 0 {
		t.Fatal(err, r.Problems)
	}
	return &r, live.Bytes()
}

func differences(r *results.Report) (all string) {
	for _, f := range r.Findings {
		if f.Kind == "difference" {
			all += f.Acceptable + "; " + f.Seen + "\n"
		}
	}
	return all
}

// The captures were taken from other people's servers, so this also shows that what a server chooses is no difference.
func TestReplayNamesTheDifference(t *testing.T) {
	for _, c := range []struct {
		file, suites, flows string
		defects             map[string]string
	}{
		{"mosquitto.pcap", "mqtt311 mqtt5", "", map[string]string{
			"drops-user-property": `"properties"`, "drops-response-topic": "response-topic",
		}},
		{"libcoap.pcap", "coap", "2", map[string]string{"pads-tokens": "no response to GET /absent"}},
		{"rabbitmq-amqp091.pcap", "amqp091", "", map[string]string{
			"always-redelivered": `"redelivered"`, "get-finds-nothing": "no basic.get-ok", "assumes-queues": "no channel.close",
		}},
		{"rabbitmq-amqp10.pcap", "amqp10", "", map[string]string{"partners-role": "no outcome of delivery", "no-close": "no close"}},
		{"rabbitmq-stomp.pcap", "stomp12", "", map[string]string{
			"drops-user-headers": `"unit"`, "routes-nothing": "no MESSAGE", "appends-newline": `"body"`,
		}},
	} {
		t.Run(c.file, func(t *testing.T) {
			p, suites := audit.Replay{Flows: strings.Fields(c.flows)}, strings.Fields(c.suites)
			lossy, err := netem.ParseLink("lossy")
			if err != nil {
				t.Fatal(err)
			}
			for _, p.Job.Link = range []netem.Link{lossy, {}} {
				if r, _ := replay(t, c.file, p, suites...); len(r.Findings) > 0 || r.Stats.Cases == 0 {
					t.Errorf("against the sound reference: %d findings in %d packets\n%s", len(r.Findings), r.Stats.Cases, differences(r))
				}
			}
			for defect, want := range c.defects {
				p.Job.Quirks = []string{defect}
				if r, _ := replay(t, c.file, p, suites...); differences(r) == "" || !strings.Contains(differences(r), want) {
					t.Errorf("%s: no difference with %q in:\n%s", defect, want, differences(r))
				}
			}
		})
	}
}

func TestAServersOwnWaysAreNoDifference(t *testing.T) {
	for _, c := range []struct{ file, suites, variant string }{
		{"mosquitto.pcap", "mqtt311 mqtt5", "one-in-flight"}, // it holds a message back until the one before is acknowledged
		{"mosquitto.pcap", "mqtt311 mqtt5", "uses-aliases"},
		{"libcoap.pcap", "coap", "always-separate"},
		{"rabbitmq-amqp091.pcap", "amqp091", "own-ways"},
		{"rabbitmq-stomp.pcap", "stomp12", "adds-headers"},
	} {
		p := audit.Replay{Job: specs.Job{Quirks: []string{c.variant}}}
		if c.suites == "coap" {
			p.Flows = []string{"2"} // the reference lacks the resources of the others
		}
		if r, _ := replay(t, c.file, p, strings.Fields(c.suites)...); len(r.Findings) > 0 {
			t.Errorf("%s: %d findings\n%s", c.variant, len(r.Findings), differences(r))
		}
	}
}

func TestReplayComparesTheOrderOfOneSender(t *testing.T) {
	for id, defect := range map[string]string{
		"mqtt311/order/queued": "resumes-in-reverse", "amqp091/order/single-path": "newest-first", "mqttsn/order/kept": "newest-first",
	} {
		spec := specNamed(t, id)
		_, file := record(t, spec)
		if r, _ := replayBytes(t, file, audit.Replay{}, spec.Suite.Name); len(r.Findings) > 0 {
			t.Errorf("%s against the sound reference:\n%s", id, differences(r))
		}
		r, _ := replayBytes(t, file, audit.Replay{Job: specs.Job{Quirks: []string{defect}}}, spec.Suite.Name)
		if !strings.Contains(differences(r), "the other order") {
			t.Errorf("%s under %s:\n%s", id, defect, differences(r))
		}
	}
}

func TestReplayLetsSendersOvertakeOneAnother(t *testing.T) {
	for senders, differs := range map[int]bool{1: true, 2: false} {
		s := newScene()
		sub, first := s.subscriber(mqtt.V311), s.client(mqtt.V311, "first")
		second := first
		if senders == 2 {
			second = s.client(mqtt.V311, "second")
		}
		first.publishes("one")
		second.publishes("two")
		sub.gets(message("two"), message("one"))
		r, _ := replayBytes(t, s.file.Bytes(), audit.Replay{}, "mqtt311")
		if strings.Contains(differences(r), "the other order") != differs || !differs && len(r.Findings) > 0 {
			t.Errorf("with %d senders:\n%s", senders, differences(r))
		}
	}
}

func TestReplayMovesNamesUnlessVerbatim(t *testing.T) {
	for _, c := range []struct{ file, suites, name string }{
		{"mosquitto.pcap", "mqtt311 mqtt5", "\x00\x11plant/temperature"},
		{"mosquitto.pcap", "mqtt311 mqtt5", "\x00\x09dashboard"},
		{"libcoap.pcap", "coap", "\xffrecorded"},
		{"rabbitmq-amqp091.pcap", "amqp091", "\x06orders"},
		{"rabbitmq-amqp091.pcap", "amqp091", "\x09amq.topic"},
		{"rabbitmq-amqp10.pcap", "amqp10", "/queue/readings"},
		{"rabbitmq-stomp.pcap", "stomp12", "/queue/jobs"},
	} {
		for _, verbatim := range []bool{false, true} {
			if _, live := replay(t, c.file, audit.Replay{Verbatim: verbatim}, strings.Fields(c.suites)...); bytes.Contains(live, []byte(c.name)) != verbatim {
				t.Errorf("%s, verbatim %v: %q was sent: %v", c.file, verbatim, c.name, !verbatim)
			}
		}
	}
}

func TestReplaySubstitutesCredentialsAndShowsNone(t *testing.T) {
	r, live := replay(t, "rabbitmq-stomp.pcap", audit.Replay{}, "stomp12")
	if !slices.ContainsFunc(r.Flows[0].Transcript, func(l results.Line) bool { return strings.Contains(l.Text, `login="user"`) }) ||
		bytes.Contains(live, []byte("reference-secret")) || bytes.Contains(live, []byte("guest")) {
		t.Errorf("%v\n%q", r.Flows[0].Transcript, live)
	}
}

func TestReplayKeepsThePace(t *testing.T) {
	lasts := func(speed float64) float64 {
		r, _ := replay(t, "rabbitmq-amqp091.pcap", audit.Replay{Speed: speed}, "amqp091")
		return r.Flows[0].Transcript[len(r.Flows[0].Transcript)-1].AtMS
	}
	if atOnce, slow := lasts(0), lasts(0.01); slow < 2*atOnce {
		t.Errorf("at once it takes %v ms, and at a hundredth of the pace %v ms", atOnce, slow)
	}
}

// FuzzCheck damages real captures. Neither the reader nor a monitor may panic.
func FuzzCheck(f *testing.F) {
	files, err := filepath.Glob(filepath.Join(samples, "*.pcap"))
	if err != nil {
		f.Fatal(err)
	}
	for _, name := range files {
		file, err := os.ReadFile(name)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(file)
	}
	profile, err := protocols.LoadProfile("")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		var r results.Report
		err := audit.Check(context.Background(), audit.Source{In: bytes.NewReader(file)}, profile, &r)
		if err == nil && r.Stats.Cases == 0 && len(r.Problems) == 0 {
			t.Error("nothing was judged, and the report does not say so")
		}
	})
}
