//go:build unix

package runner_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const shortQuiet = "timing: {quiet: 100ms, patience: 20s}\n"

func TestAKilledServersLossesAreReportedInEveryForm(t *testing.T) {
	t.Parallel()
	const url = "mqtt://127.0.0.1:{port}?version=5"
	line, gone := serverLine(t, "SERVES='"+url+"'")
	profile := file(t, "p.yaml", "durability: {survives: [pause, kill], outage: 100ms}\ntiming: {quiet: 100ms, patience: 3s}\n")
	e := judge(t, "explore", url, "--start", line, "-p", profile, "--disrupt", "kill,pause", "--cases", "2")
	e.want(1, "claim broken", "kill node 1", "pause node 1", "--disrupt kill,pause --seed")
	if len(e.Findings) != 1 || e.Findings[0].Kind != "lost-after-kill" || e.Stats.Cases != 2 {
		t.Errorf("found %+v in %d cases", e.Findings, e.Stats.Cases)
	}
	eventually(t, "the server had ended", gone)
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(e.dir, name))
		return string(text)
	}
	for name, text := range map[string]string{"report.md": "`kill node 1`", "report.html": "Messages lost a second", "junit.xml": "lost-after-kill"} {
		if !strings.Contains(read(name), text) {
			t.Errorf("%s lacks %q", name, text)
		}
	}
	document, _ := jsonschema.UnmarshalJSON(strings.NewReader(read("report.json")))
	if err := jsonschema.NewCompiler().MustCompile("../docs/report.schema.json").Validate(document); err != nil {
		t.Error(err)
	}
	known := filepath.Join(t.TempDir(), "known.txt")
	judge(t, "report", e.dir, "--write-known", known)
	judge(t, "report", e.dir, "--known", known).want(0, "claim broken")
}

// cutOff returns a profile whose one node has hooks for a partition, and the file in which they say what they did.
func cutOff(t *testing.T, isolate string) (profile, log string) {
	log = filepath.Join(t.TempDir(), "log")
	const text = "nodes: [{url: %q, hooks: {isolate: 'echo isolate >>%s; %s', heal: 'echo heal >>%[2]s'}}]\n"
	return file(t, "p.yaml", fmt.Sprintf(text, serve(t, "stomp://127.0.0.1:0")+"?version=1.2", log, isolate)+shortQuiet), log
}

func wantHealed(t *testing.T, log string) {
	t.Helper()
	if text, _ := os.ReadFile(log); string(text) != "isolate\nheal\n" {
		t.Errorf("the hooks did %q", text)
	}
}

func TestAFailedHookIsUndoneAndNoVerdict(t *testing.T) {
	t.Parallel()
	profile, log := cutOff(t, "echo no such chain; exit 4")
	judge(t, "explore", "-p", profile, "--disrupt", "partition").want(3, "exit status 4: no such chain", "incomplete")
	wantHealed(t, log)
}

func TestAnInterruptHealsAPartition(t *testing.T) {
	t.Parallel()
	profile, log := cutOff(t, "sleep 60")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan ending)
	go func() { ended <- judgeUntil(ctx, t, "explore", "-p", profile, "--disrupt", "partition") }()
	eventually(t, "the node was isolated", func() bool {
		text, _ := os.ReadFile(log)
		return len(text) > 0
	})
	cancel()
	(<-ended).want(130, "incomplete")
	wantHealed(t, log)
}

func TestDisruptSaysWhatItNeeds(t *testing.T) {
	t.Parallel()
	const url = "mqtt://127.0.0.1:{port}"
	started := func(more ...string) []string { return append([]string{url, "--start", "false"}, more...) }
	for want, args := range map[string][]string{
		"--disrupt kill needs --start":    {"mqtt://127.0.0.1:1"},
		"takes one URL":                   {},
		"the hooks isolate and heal":      started("--disrupt", "partition"),
		"the disruptions are":             started("--disrupt", "crash"),
		"one of each of the 2 kinds":      started("--disrupt", "stop", "--cases", "1"),
		"--shard does not go":             started("--shard", "1/2"),
		"MQTT, AMQP and STOMP":            {"coap://127.0.0.1:{port}", "--start", "false"},
		`survives cannot list "crash"`:    started("-p", file(t, "p.yaml", "durability: {survives: [crash]}")),
		"survives lists, and it lists no": started("-p", file(t, "p.yaml", "durability: {ordered: true}")),
	} {
		judge(t, append([]string{"explore", "--disrupt", "kill"}, args...)...).want(2, want)
	}
}
