package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
)

const clusterExamples = "../../docs/examples/clusters"

// example runs the command in a profile's comment that holds a text, as a reader would.
func example(t *testing.T, profile, text string, code int) *results.Report {
	t.Helper()
	source, err := os.ReadFile(filepath.Join(clusterExamples, profile))
	must(t, err)
	line := regexp.MustCompile(`(?m)^#   (.*` + regexp.QuoteMeta(text) + `.*)$`).FindSubmatch(source)
	if line == nil {
		t.Fatalf("%s shows no command with %q", profile, text)
	}
	rabbit := filepath.Join(condaPrefix, "rabbitmq4")
	path := []string{filepath.Dir(binary), filepath.Join(rabbit, "lib/rabbitmq/sbin"), filepath.Join(rabbit, "bin"), os.Getenv("PATH")}
	out := t.TempDir()
	cmd := exec.Command("sh", "-c", string(line[1])+" --wait 3m --timeout 10m --out "+out)
	cmd.Dir, cmd.Env = clusterExamples, append(os.Environ(), "PATH="+strings.Join(path, ":"), "TMPDIR="+t.TempDir())
	output, _ := cmd.CombinedOutput()
	report, err := results.Load(out)
	if err != nil || cmd.ProcessState.ExitCode() != code || strings.Contains(string(output), "may be left") {
		t.Fatalf("%s: exit code %d, want %d:\n%s", line[1], cmd.ProcessState.ExitCode(), code, output)
	}
	if report.Durability != nil {
		t.Logf("%+v", report.Durability.Total())
	}
	return report
}

// wantKept requires that both versions had a backlog at each disruption, and lost nothing.
func wantKept(t *testing.T, r *results.Report, disruptions int) {
	t.Helper()
	d := r.Durability
	if len(d.Accounts) != 2 || r.Stats.Cases != disruptions || d.Total().Lost+d.Total().Undrained > 0 {
		t.Errorf("%d disruptions, and %+v", r.Stats.Cases, d.Accounts)
	}
	for _, round := range d.Rounds[1:] {
		if round.Backlog < 20 || round.Recovery == 0 {
			t.Errorf("a round shows too little: %+v", round)
		}
	}
}

// wantLostToKill requires that finding, and no other, of both versions.
func wantLostToKill(t *testing.T, r *results.Report) {
	t.Helper()
	if len(r.Findings) != 2 || slices.ContainsFunc(r.Findings, func(f results.Finding) bool { return f.Kind != "lost-after-kill" }) {
		t.Errorf("the findings are %+v", r.Causes)
	}
}

// wantClustersFault requires that the specs of both versions failed, and only across nodes.
func wantClustersFault(t *testing.T, r *results.Report) {
	t.Helper()
	for _, s := range r.Specs {
		if len(r.Specs) != 2 || s.Verdict != reports.Fail || !strings.Contains(s.Message, "only across the cluster's nodes") {
			t.Errorf("%s, of %d specs: %s: %s", s.ID, len(r.Specs), s.Verdict, s.Message)
		}
	}
}

func TestMosquittoExamples(t *testing.T) {
	need(t, "/usr/sbin/mosquitto")
	t.Parallel()
	for name, test := range map[string]func(*testing.T){
		"stop":          func(t *testing.T) { wantKept(t, example(t, "mosquitto-persistence.yaml", "--disrupt stop", 0), 2) },
		"kill":          func(t *testing.T) { wantLostToKill(t, example(t, "mosquitto-persistence.yaml", "--disrupt kill", 1)) },
		"two-brokers":   func(t *testing.T) { wantClustersFault(t, example(t, "two-brokers.yaml", "run", 1)) },
		"two-listeners": func(t *testing.T) { example(t, "two-listeners.yaml", "run", 0) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func TestRabbitMQCluster(t *testing.T) {
	if os.Getenv("MQDRILL_CLUSTER") == "" {
		t.Skip("it takes minutes; `make cluster` runs it")
	}
	need(t, filepath.Join(condaPrefix, "rabbitmq4/lib/rabbitmq/sbin/rabbitmq-server"))
	t.Run("quorum", func(t *testing.T) { wantKept(t, example(t, "rabbitmq-quorum.yaml", "--disrupt kill", 0), 3) })
	t.Run("transient", func(t *testing.T) { wantLostToKill(t, example(t, "rabbitmq-transient.yaml", "--disrupt kill", 1)) })
	t.Run("retained", func(t *testing.T) { wantClustersFault(t, example(t, "rabbitmq-retained.yaml", "run", 1)) })
}
