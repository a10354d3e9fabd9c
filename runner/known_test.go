package runner_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
)

// resending runs the specs in which a broker sends a message again, against the reference with some defects.
func resending(t *testing.T, defects string, args ...string) ending {
	t.Helper()
	for defect := range strings.FieldsSeq(defects) {
		args = append(args, "--defect", defect)
	}
	return judge(t, append([]string{"run", "--reference", "--only", "mqtt311/qos*", "--only", "mqtt311/retry/*"}, args...)...)
}

func TestAKnownDUPFlagHidesNoLoss(t *testing.T) {
	t.Parallel()
	known := filepath.Join(t.TempDir(), "known.txt")
	e := resending(t, "drops-dup-flag", "--write-known", known).want(1)
	if len(e.Causes) != 1 || e.Causes[0].InPassing == 0 || e.count(reports.Fail) != len(e.Causes[0].Specs) {
		t.Fatalf("%d specs failed, by %+v", e.count(reports.Fail), e.Causes)
	}
	resending(t, "drops-dup-flag", "--known", known).want(0, "every failure is known")
	resending(t, "drops-dup-flag", "--known", "testdata/first-release.known").want(0) // it names each spec that saw the breach
	worse := resending(t, "drops-dup-flag never-resends", "--known", known).want(1)
	if strings.Contains(worse.output, "seen: DUP 0") {
		t.Errorf("the old reason is given for a new failure:\n%s", worse.output)
	}
	wantCommand(t, nil, 1, "regression", "report", e.dir, worse.dir, "-o", t.TempDir())

	// With no spec that cites the rule, one that saw it broken fails.
	resending(t, "drops-dup-flag", "--skip", "MQTT-3.3.1-1", "--known", known).want(0)
	if alone := resending(t, "drops-dup-flag", "--skip", "MQTT-3.3.1-1").want(1, "MQTT-3.3.1-1", "--only mqtt311/"); alone.count(reports.Fail) != 1 {
		t.Errorf("%d specs failed", alone.count(reports.Fail))
	}

	merge := []string{"report"}
	for _, shard := range []string{"1/3", "2/3", "3/3"} {
		merge = append(merge, resending(t, "drops-dup-flag", "--shard", shard).dir)
	}
	same := func(a, b results.Spec) bool { return a.ID == b.ID && a.Verdict == b.Verdict && a.Message == b.Message }
	if merged := judge(t, merge...).want(1); !slices.EqualFunc(merged.Specs, e.Specs, same) {
		t.Errorf("the merged shards differ from the unsplit run:\n%s", merged.output)
	}
}

func TestGatingOnImpacts(t *testing.T) {
	t.Parallel()
	lenient := serve(t, anyEcho, "--defect", "ignores-nonsense")
	e := judge(t, "run", lenient, "--fail-on", "crash, Loss").want(0, "nonconformant")
	judge(t, "report", e.dir).want(0)
	judge(t, "report", e.dir, "--fail-on", "leniency").want(1)
	judge(t, "run", lenient, "--fail-on", "lost").want(2, "the impacts are")
}

func TestWriteKnownLeavesOtherFilesAlone(t *testing.T) {
	t.Parallel()
	const text = "timing: {patience: 1s}\n"
	profile := file(t, "profile.yaml", text)
	judge(t, "run", "--reference", "--only", "echo/*", "--write-known", profile).want(2, "leaves any other file alone")
	if got, _ := os.ReadFile(profile); string(got) != text {
		t.Errorf("it now holds %q", got)
	}
}

func TestAVersionThatIsGoneFailsTheGate(t *testing.T) {
	t.Parallel()
	both, old := serve(t, "mqtt://127.0.0.1:0"), serve(t, "mqtt://127.0.0.1:0?version=3.1.1")
	old, _, _ = strings.Cut(old, "?")
	known := filepath.Join(t.TempDir(), "known.txt")
	judge(t, "run", both, "--only", "*/connect/accepted", "--write-known", known).want(0)
	judge(t, "run", old, "--only", "*/connect/accepted", "--known", known).want(1, "No longer judged", "mqtt5/connect/accepted: ")
	judge(t, "run", old, "--only", "mqtt311/connect/accepted", "--known", known).want(0)
}
