package runner_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/mqdrill/mqdrill/runner"
)

const smallCapture = "audit/testdata/mosquitto.pcap"

// into runs a command with this --out.
func into(t *testing.T, dir string, args ...string) ending {
	var out bytes.Buffer
	code := runner.Execute(t.Context(), append(args, "-o", dir), nil, &out, &out)
	return ending{t: t, code: code, output: out.String(), dir: dir}
}

// usedFolder returns a folder with a green report, its captures, and two files of the user's.
func usedFolder(t *testing.T) (dir, capture string) {
	dir = t.TempDir()
	into(t, dir, "run", "--reference", "--only", "echo/*", "--captures").want(0)
	captures, err := filepath.Glob(filepath.Join(dir, "captures", "*"))
	if err != nil || len(captures) < 2 {
		t.Fatal(captures, err)
	}
	put(t, dir, "notes.txt", "mine")
	put(t, dir, "captures/mine.pcapng", "mine")
	return dir, captures[0]
}

func put(t *testing.T, dir, name, text string) {
	if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func (e ending) wantFiles(names string) {
	e.t.Helper()
	var found []string
	err := fs.WalkDir(os.DirFS(e.dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && name[0] != '.' {
			found = append(found, name)
		}
		return err
	})
	if want := strings.Fields(names); err != nil || !slices.Equal(found, slices.Sorted(slices.Values(want))) {
		e.t.Errorf("the folder holds %v (%v), want %v", found, err, want)
	}
}

const (
	usersFiles  = " notes.txt captures/mine.pcapng "
	reportFiles = " report.json report.md report.html junit.xml "
)

func TestAFailedStartLeavesNoEarlierVerdict(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{
		{"run", "--bogus"}, {"run", "--seed", "x", "--reference"}, {"run", "-p", "absent.yaml"}, {"run"},
		{"check"}, {"check", "absent.pcap"}, {"replay", smallCapture, "no://url"}, {"fuzz"}, {"sim", "absent.yaml"}, {"bench"}, {"proxy"}, {"report", "absent"},
	} {
		dir, _ := usedFolder(t)
		into(t, dir, args...).want(2).wantFiles(usersFiles)
	}
}

func TestTheFolderSpeaksOfOneRun(t *testing.T) {
	t.Parallel()
	dir, capture := usedFolder(t)
	put(t, dir, "captures/"+filepath.Base(capture), "edited")
	edited := " captures/" + filepath.Base(capture)
	into(t, dir, "check", smallCapture).want(0).wantFiles(usersFiles + reportFiles + edited)
	into(t, dir, "check", "--help").want(0).wantFiles(usersFiles + reportFiles + edited)
	into(t, dir, "report", dir).want(0).wantFiles(usersFiles + reportFiles + edited)
	into(t, dir, "report", dir, dir).want(0).wantFiles(usersFiles + reportFiles + edited + " comparison.html comparison.json comparison.md compared/1.html compared/2.html")
	into(t, dir, "run", "--reference", "--only", "echo/*", "--captures").want(0)
	if text, err := os.ReadFile(capture); string(text) != "edited" {
		t.Errorf("the edited capture holds %.20q (%v)", text, err)
	}
	into(t, dir, "run").want(2).wantFiles(usersFiles + edited)
}

// The last release wrote no ledger, and a killed run leaves no report.
func TestEitherLedgerOrReportTellsOurFiles(t *testing.T) {
	t.Parallel()
	for _, lost := range []string{".mqdrill-files", "report.json"} {
		dir, _ := usedFolder(t)
		if err := os.Remove(filepath.Join(dir, lost)); err != nil {
			t.Fatal(err)
		}
		into(t, dir, "run").want(2).wantFiles(usersFiles)
	}
}

func TestNoInputAndNoStrangersFileIsLost(t *testing.T) {
	t.Parallel()
	dir, capture := usedFolder(t)
	before, _ := filepath.Glob(filepath.Join(dir, "captures", "*"))
	into(t, dir, "check", "--bogus", capture).want(2)
	into(t, dir, "check", capture).want(0, "were left in")
	if after, _ := filepath.Glob(filepath.Join(dir, "captures", "*")); !slices.Equal(before, after) {
		t.Errorf("of %v, %v are left", before, after)
	}

	url := serve(t, "mqtt://127.0.0.1:0")
	into(t, dir, "replay", smallCapture, url).wantFiles(usersFiles + reportFiles + "replay.pcapng")
	into(t, dir, "replay", filepath.Join(dir, "replay.pcapng"), url).want(2, "would be overwritten").wantFiles(usersFiles + "replay.pcapng")

	put(t, dir, "report.md", "## My own report\n")
	into(t, dir, "check", smallCapture).want(2, "report.md was not written by mqdrill").wantFiles(usersFiles + "report.md")
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestAFailedWriteIsNoSuccess(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{
		{"probe", serve(t, anyEcho)}, {"list"}, {"decode", "mqtt311", "c000"}, {"check", smallCapture, "-o", t.TempDir()}, {"vectors", "echo", "-o", t.TempDir()}, {"--version"},
	} {
		var stderr bytes.Buffer
		if code := runner.Execute(t.Context(), args, nil, fullDisk{}, &stderr); code != 2 || !strings.Contains(stderr.String(), "no space") {
			t.Errorf("%v: exit code %d and %q", args, code, &stderr)
		}
	}
}

func TestNoFileIsReadWithoutEnd(t *testing.T) {
	t.Parallel()
	const endless = "/dev/zero"
	if _, err := os.Stat(endless); err != nil {
		t.Skip(err)
	}
	keys := file(t, "keys.yaml", "tls: {ca: "+endless+"}")
	for _, args := range [][]string{
		{"report", endless}, {"check", endless}, {"run", "-p", endless}, {"run", "--reference", "--known", endless}, {"sim", endless},
		{"run", "mqtts://127.0.0.1:1", "-p", keys},
	} {
		judge(t, args...).want(2, endless)
	}
}
