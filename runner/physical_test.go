//go:build unix

package runner_test

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner"
)

// bench is a device that connects after each reset, and does nothing more. Each reset logs its action, and copies the report so far.
type bench struct {
	t            *testing.T
	dir, profile string
}

func newBench(t *testing.T, timing string) bench {
	dir := t.TempDir()
	device := file(t, "device.sh", `exec 3<>/dev/tcp/$MQDRILL_HOST/$MQDRILL_PORT; printf '\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01a' >&3; cat <&3`)
	hook := strings.NewReplacer("DIR", dir, "DEVICE", device).Replace("echo $MQDRILL_ACTION >>DIR/resets; cp DIR/out/report.json DIR/so-far.json; bash DEVICE &")
	return bench{t: t, dir: dir, profile: file(t, "profile.yaml", "timing: {"+timing+"}\nhooks:\n  reset: "+hook+"\n")}
}

func (b bench) run(url string, args ...string) ending {
	var out bytes.Buffer
	e := ending{t: b.t, dir: filepath.Join(b.dir, "out")}
	e.code = runner.Execute(b.t.Context(), append([]string{"run", "--listen", url, "-p", b.profile, "--out", e.dir}, args...), nil, &out, &out)
	e.output = out.String()
	e.Report, _ = results.Load(e.dir)
	return e
}

// wantResets checks the actions that the device was reset for since the last check. The first is the hello's.
func (b bench) wantResets(want string) {
	b.t.Helper()
	log := filepath.Join(b.dir, "resets")
	resets, _ := os.ReadFile(log)
	if got := strings.Join(strings.Fields(string(resets)), " "); got != want {
		b.t.Errorf("the resets were for %q, want %q", got, want)
	}
	_ = os.Remove(log)
}

func TestWithoutAnAdapterItsSpecsCostNoResetAndNoResult(t *testing.T) {
	t.Parallel()
	b := newBench(t, "")
	e := b.run(listenMQTT, "--only", "*/client/application/*", "--only", "*/client/connect/valid").want(0)
	b.wantResets("connect connect")
	if e.count(reports.Pass) != 1 || e.count(reports.Skip) != len(e.Specs)-1 || strings.Contains(strings.Join(e.Missing, " "), "adapter") {
		t.Errorf("missing %q in:\n%s", e.Missing, e.output)
	}
}

func TestAnActionThatTheDeviceLacksIsWaitedForOnce(t *testing.T) {
	t.Parallel()
	b := newBench(t, "device_wait: 3s")
	e := b.run(listenMQTT, "--only", "*/client/qos2/publishes", "--only", "*/client/order/pubrel", "--only", "*/client/qos2/lost-pub*", "--only", "*/client/connect/valid")
	b.wantResets("connect connect publish_qos2")
	if e.count(reports.Skip) != len(e.Specs)-1 {
		t.Errorf("want skips:\n%s", e.output)
	}
}

// typist skips each spec with a key, once it is waiting.
type typist struct {
	key   string
	keys  io.Writer
	heard bytes.Buffer
}

func (p *typist) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("restart the device")) && !bytes.Contains(line, []byte("/hello")) {
		_, _ = io.WriteString(p.keys, p.key+"\n")
	} else if address := listening.FindSubmatch(line); address != nil {
		go connectOnce(string(address[1]))
	}
	return p.heard.Write(line)
}

var listening = regexp.MustCompile(`/hello: .* on (127\S+) for`)

func connectOnce(address string) {
	if conn, err := net.Dial("tcp", address); err == nil {
		defer conn.Close()
		_, _ = conn.Write([]byte("\x10\x0d\x00\x04MQTT\x04\x02\x00\x00\x00\x01a"))
		_, _ = io.Copy(io.Discard, conn)
	}
}

func TestThePersonAtTheBenchSkipsASpecOrAnAction(t *testing.T) {
	t.Parallel()
	for key, wantPrompts := range map[string]int{"s": 3, "a": 2} { // the first is the hello's
		keyboard, keys := io.Pipe()
		person, dir := &typist{key: key, keys: keys}, t.TempDir()
		args := []string{"run", "--listen", listenMQTT, "--out", dir, "--only", "*/client/qos2/publishes", "--only", "*/client/order/pubrel"}
		runner.Execute(t.Context(), args, keyboard, person, person)
		_ = keys.Close()
		said := person.heard.String()
		if strings.Count(said, "restart the device") != wantPrompts || !strings.Contains(said, "type s") || !strings.Contains(said, "2 skip") {
			t.Errorf("with the key %s:\n%s", key, said)
		}
	}
}

func TestAPlanCountsTheResets(t *testing.T) {
	t.Parallel()
	newBench(t, "device_start: 1m").run(listenMQTT, "--plan", "--only", "*/client/connect/valid").want(0, "in about 2m0s, with 2 resets of 1m0s")
}

func TestAPlanReachesNoDeviceAndWritesNothing(t *testing.T) {
	t.Parallel()
	b := newBench(t, "")
	e := b.run(listenMQTT, "--plan").want(0, "hooks.reset", "publish_qos2: publish several messages at QoS 2", "give --adapter", "at most 1 at once")
	b.run("lwm2m://127.0.0.1:0", "--plan").want(0, "would be skip: set fixtures.lwm2m_allow_firmware")
	b.wantResets("")
	if _, err := os.Stat(e.dir); err == nil {
		t.Error("the folder was made")
	}
}

func TestResumeGoesOnFromTheResultsThatWereSavedAsTheyCame(t *testing.T) {
	t.Parallel()
	b := newBench(t, "")
	only := []string{"--only", "*/client/connect/valid", "--only", "*/client/connect/late-connack"}
	b.run(listenMQTT, append(only, "--resume")...).want(2, "needs an earlier run's report")
	whole := b.run(listenMQTT, only...).want(0)
	b.wantResets("connect connect connect")

	// This is what a run that was killed in its second spec leaves.
	if err := os.Rename(filepath.Join(b.dir, "so-far.json"), results.JSONPath(whole.dir)); err != nil {
		t.Fatal(err)
	}
	soFar := b.run(listenMQTT, "--resume", "--only", "*/client/qos0/*").want(2, "would lose the result of mqtt311/client/connect/")
	if !soFar.Interrupted || len(soFar.Specs) != 1 {
		t.Fatalf("the saved report has %d specs, and is interrupted: %t", len(soFar.Specs), soFar.Interrupted)
	}
	b.run(listenMQTT, append(only, "--resume", "--net", "lossy")...).want(2, "the same --net")

	resumed := b.run(listenMQTT, append(only, "--resume")...).want(0)
	b.wantResets("connect connect")
	if resumed.Interrupted || resumed.count(reports.Pass) != 2 || !reflect.DeepEqual(resumed.Requirements, whole.Requirements) {
		t.Errorf("the resumed run differs from the whole:\n%s", resumed.output)
	}
}

func TestResumeKeepsAFailure(t *testing.T) {
	t.Parallel()
	args := []string{"run", "--reference", "--only", "mqtt5/client/application/qos2/*", "--out", t.TempDir()}
	for _, more := range [][]string{{"--defect", "hands-over-each-copy"}, {"--resume"}} {
		var out bytes.Buffer
		if code := runner.Execute(t.Context(), append(args, more...), nil, &out, &out); code != 1 || !strings.Contains(out.String(), "MQTT-4.3.3-10") {
			t.Errorf("%v: exit code %d:\n%s", more, code, &out)
		}
	}
}
