package interop

import (
	"context"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
)

// sparkplugScript is the command that starts our "node" or "host" on npm's libraries, without its arguments.
func sparkplugScript(t *testing.T, role string) string {
	return fmt.Sprintf("NODE_PATH=%s exec %s testdata/sparkplug_%s.js", filepath.Join(condaPrefix, "npm/node_modules"), need(t, "node"), role)
}

func TestSparkplugNodeClient(t *testing.T) {
	profile := writeFile(t, "node.yaml", "fixtures: {node_metric: Setpoint, device_metric: press/Enabled}\ntiming: {device_wait: 1m}\n")
	r := certify(t, "sparkplug-npm-client", 49, "-p", profile, "-j", "8",
		"--listen", "sparkplug://127.0.0.1:0", "--exec", sparkplugScript(t, "node")+" {host} {port} {action}")
	var broken []string
	for _, q := range r.Report.Requirements {
		if q.Verdict == reports.Fail || q.Verdict == reports.Warn {
			broken = append(broken, strings.TrimPrefix(q.ID, "tck-id-"))
		}
	}
	want := []string{
		"topics-nbirth-bdseq-increment", "message-flow-edge-node-ncmd-subscribe",
		"message-flow-edge-node-birth-publish-will-message-payload-bdSeq", "message-flow-edge-node-birth-publish-will-message-qos",
		"message-flow-edge-node-birth-publish-nbirth-payload-bdSeq", "message-flow-device-dcmd-subscribe",
		"payloads-name-birth-data-requirement", "payloads-metric-datatype-not-req", "payloads-ndeath-will-message-qos",
	}
	if !slices.Equal(broken, want) {
		t.Errorf("it breaks %v, want %v", broken, want)
	}
}

// The host is our own script, on MQTT 5.0 and on another implementation of the payload.
func TestSparkplugHost(t *testing.T) {
	t.Parallel()
	profile := writeFile(t, "host.yaml", "timing: {reorder_timeout: 3s, device_wait: 1m}\n")
	certify(t, "sparkplug-npm-host", 25, "-p", profile, "-j", "12",
		"--listen", "sparkplug://127.0.0.1:0?role=host", "--exec", sparkplugScript(t, "host")+" {host} {port} {action}")
}

// Mosquitto is compliant, and is not aware.
func TestSparkplugMosquitto(t *testing.T) {
	t.Parallel()
	address := "sparkplug://" + peer(t, "mosquitto").Addr("mqtt")
	for _, version := range []string{"3.1.1", "5"} {
		r := certify(t, "sparkplug-mosquitto", 6, address+"?mqtt="+version)
		for _, s := range r.Report.Specs {
			if strings.Contains(s.ID, "/aware/") != (s.Verdict == reports.NA) {
				t.Errorf("on MQTT %s, %s is %s", version, s.ID, s.Verdict)
			}
		}
		if r.Report.Result != results.Conformant {
			t.Errorf("on MQTT %s it is %s", version, r.Report.Result)
		}
	}
}

// Our broker is found to be aware without being said to, and gives mosquitto_sub the birth of npm's client.
func TestSparkplugServe(t *testing.T) {
	t.Parallel()
	served := serve(t, "sparkplug://127.0.0.1:0")[0]
	if r := mqdrill(t, "run", served); r.Code != 0 || slices.ContainsFunc(r.Report.Specs, func(s results.Spec) bool { return s.Verdict != reports.Pass }) {
		t.Errorf("exit code %d:\n%s", r.Code, r.Output)
	}
	u, _ := url.Parse(served)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if out, err := exec.CommandContext(ctx, "sh", "-c", sparkplugScript(t, "node")+" 127.0.0.1 "+u.Port()+" disconnect").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	out, err := exec.CommandContext(ctx, need(t, "mosquitto_sub"), "-h", "127.0.0.1", "-p", u.Port(), "-t", "$sparkplug/#", "-W", "2", "-F", "%r %t").Output()
	got := strings.Split(strings.TrimSpace(string(out)), "\n")
	slices.Sort(got)
	// It ends by its timeout. The run above has left no certificate of its own.
	if want := []string{"1 $sparkplug/certificates/spBv1.0/plant/DBIRTH/gateway/press", "1 $sparkplug/certificates/spBv1.0/plant/NBIRTH/gateway"}; !slices.Equal(got, want) {
		t.Errorf("got %q (%v), want %q", got, err, want)
	}
}
