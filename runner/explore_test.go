package runner_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner"
	"github.com/mqdrill/mqdrill/sim"
)

func TestExploreFindsNothingInTheReference(t *testing.T) {
	t.Parallel()
	e := judge(t, "explore", "--reference", "--cases", "600", "--seed", "1", "--net", "lossy")
	if e.want(results.ExitPassed); e.Stats.Cases != 600 || len(e.Findings) > 0 {
		t.Errorf("%d cases, with the findings %v", e.Stats.Cases, e.Findings)
	}
}

func TestExploreShrinksAFindingThatReplayPlays(t *testing.T) {
	t.Parallel()
	const defect = "resumes-old-subscriptions"
	e := judge(t, "explore", "--reference", "--suite", "mqtt311", "--defect", defect, "--cases", "500", "--seed", "1")
	e.want(results.ExitFailed, "MQTT-3.10.4-2")
	var saved string
	for _, f := range e.Findings {
		if f.Requirement == "MQTT-3.10.4-2" && f.Impact == reports.Leak {
			saved = filepath.Join(e.dir, f.File)
		}
	}
	text, err := os.ReadFile(saved)
	if steps := bytes.Count(text, []byte("\n  - ")); err != nil || steps > 6 {
		t.Fatalf("%v, %d steps:\n%s", err, steps, text)
	}
	judge(t, "replay", saved, serve(t, "mqtt://127.0.0.1:0", "--defect", defect), "-p", brisk(t)).want(results.ExitFailed, "unsubscribed")
	judge(t, "replay", saved, serve(t, "mqtt://127.0.0.1:0"), "-p", brisk(t)).want(results.ExitPassed, "did not occur")

	var source strings.Builder
	runner.Execute(t.Context(), []string{"explore", "--spec", saved}, nil, &source, &source)
	if !strings.Contains(source.String(), `dsl.History("findings/mqtt311-mqtt-3.10.4-2-1"`) || !strings.Contains(source.String(), " unsubscribes") {
		t.Error(source.String())
	}
}

func TestAHistoryOfFormat1StillPlays(t *testing.T) {
	t.Parallel()
	url := serve(t, "mqtt://127.0.0.1:0", "--defect", "takeover-resumes-without-will")
	hasty := file(t, "hasty.yaml", "timing: {quiet: 200ms, patience: 2s}")
	judge(t, "replay", "testdata/history-format1.yaml", url, "-p", hasty).want(results.ExitFailed, "MQTT-3.1.2-8", "lost")
	wrong := file(t, "wrong.yaml", "format: 1\nsuite: mqtt311\nhistory: [ann connects, ann publishes qos=3]")
	judge(t, "replay", wrong, url).want(results.ExitUsage, "step 2: qos needs a number from 0 to 2")
}

func TestExploreFindsTheHistoryThatCrashesABroker(t *testing.T) {
	t.Parallel()
	unsubscribes := func(packet []byte) bool { return mqtt.TypeOf(packet) == mqtt.UNSUBSCRIBE }
	m := startMock(t, "mqtt://127.0.0.1:0?version=3.1.1", when(unsubscribes, func(m *mock, _ *sim.Shim) { m.restartBehindItsPort() }))
	hasty := file(t, "hasty.yaml", "timing: {quiet: 100ms}")
	e := judge(t, "explore", m.URL, "-p", hasty, "--cases", "6", "-j", "2", "--seed", "1")
	e.want(results.ExitFailed)
	f := e.Findings[0]
	text, _ := os.ReadFile(filepath.Join(e.dir, f.File))
	if f.Impact != reports.Crash || bytes.Count(text, []byte("\n  - ")) != 2 {
		t.Errorf("%+v:\n%s", f.Seen, text)
	}
}
