package interop

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/forms"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
)

// binary is the mqdrill under test, as `make build` leaves it.
var binary, _ = filepath.Abs(cmp.Or(os.Getenv("MQDRILL"), "../../bin/mqdrill"))

// roles are what this test binary can be started as, with MQDRILL_ROLE, when a library has to run as a process of its own.
var roles = map[string]func(args []string){"decoder": playDecoder, "toxiproxy": playToxiproxy}

func TestMain(m *testing.M) {
	if role := roles[os.Getenv("MQDRILL_ROLE")]; role != nil {
		role(os.Args[1:])
		return
	}
	code := m.Run()
	stopPeers()
	os.Exit(code)
}

// need returns a program's path. Without it the test is skipped, except in CI, which must have installed it.
func need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skipf("%v; .ci/run installs it", err)
	}
	return path
}

// must ends the test if anything went wrong.
func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// result is how a command of ours ended.
type result struct {
	Code   int
	Output string
	Dir    string          // its --out
	Report *results.Report // nil if it wrote none
}

// verdicts counts the specs of each verdict, and ends the test if there is no report.
func (r result) verdicts(t testing.TB) map[reports.Verdict]int {
	t.Helper()
	if r.Report == nil {
		t.Fatalf("exit code %d and no report:\n%s", r.Code, r.Output)
	}
	count := map[reports.Verdict]int{}
	for _, s := range r.Report.Specs {
		count[s.Verdict]++
	}
	return count
}

// wantPasses requires that the gate passed, and at least minPass specs.
func (r result) wantPasses(t testing.TB, minPass int) {
	t.Helper()
	if passed := r.verdicts(t)[reports.Pass]; r.Code != 0 || passed < minPass {
		news := *r.Report
		news.Specs = slices.DeleteFunc(slices.Clone(news.Specs), func(s results.Spec) bool { return s.Known != "" })
		var unexpected strings.Builder
		_ = forms.Terminal{Verbose: true}.Write(&unexpected, &news)
		t.Errorf("exit code %d with %d passes, want 0 with at least %d:\n%s", r.Code, passed, minPass, &unexpected)
	}
}

// mqdrill runs a command that writes a report.
func mqdrill(t testing.TB, args ...string) result {
	t.Helper()
	r := result{Dir: t.TempDir()}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, binary, append(args, "--out", r.Dir)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		t.Fatal(err)
	}
	r.Code, r.Output = cmd.ProcessState.ExitCode(), string(output)
	r.Report, _ = results.Load(filepath.Join(r.Dir, "report.json"))
	return r
}

// certify runs `mqdrill run` and holds its verdicts to expected/NAME.known: every
// failure and warning is listed there, every line still applies, and at least minPass specs pass.
// MQDRILL_NET sets the link of the runs that name none, and gives each a new seed.
func certify(t *testing.T, name string, minPass int, args ...string) result {
	t.Helper()
	if link := os.Getenv("MQDRILL_NET"); link != "" && !slices.Contains(args, "--net") {
		args = append([]string{"--net", link, "--seed", fmt.Sprint(rand.Uint32())}, args...)
	}
	r := mqdrill(t, append([]string{"run", "--strict", "--known", filepath.Join("expected", name+".known")}, args...)...)
	count := r.verdicts(t)
	t.Logf("%s: %v in %.1f s", name, count, r.Report.Stats.Seconds)
	r.wantPasses(t, minPass)
	if t.Failed() {
		must(t, forms.Save(r.Report, filepath.Join(t.ArtifactDir(), name)))
	} else if dir := os.Getenv("MQDRILL_KEEP"); dir != "" {
		must(t, forms.Save(r.Report, filepath.Join(dir, name+"+"+strings.ReplaceAll(t.Name(), "/", "_"))))
	}
	return r
}

// serve starts `mqdrill serve` until the test ends, and returns the URL of each listener. Use port 0.
func serve(t testing.TB, args ...string) []string {
	t.Helper()
	urls := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return !strings.Contains(arg, "://") })
	return listening(t, len(urls), exec.Command(binary, append([]string{"serve"}, args...)...))
}

// listening starts a command until the test ends, and returns the n addresses that it says it is listening on.
func listening(t testing.TB, n int, cmd *exec.Cmd) []string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.StdoutPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		if err := cmd.Wait(); err != nil {
			t.Errorf("%v: %v\n%s", cmd.Args[1:], err, &stderr)
		}
	})
	var urls []string
	lines := bufio.NewScanner(stdout)
	for range n {
		if !lines.Scan() {
			t.Fatal("it ended before it listened")
		}
		urls = append(urls, strings.TrimPrefix(lines.Text(), "listening on "))
	}
	return urls
}

// writeFile puts text in a file of the test's own, such as a profile, and returns its path.
func writeFile(t testing.TB, name, format string, args ...any) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// freePort returns the first of a few loopback ports in a row that nothing uses, below the range of outgoing connections.
func freePort() int {
	ports.Lock()
	defer ports.Unlock()
	for {
		ports.next += 4
		port := 20000 + (os.Getpid()*97+ports.next)%12000/4*4 // above the fixed ports of the examples
		if isFree(port) && isFree(port+1) {
			return port
		}
	}
}

func isFree(port int) bool {
	l, err := net.Listen("tcp", loopback(port))
	if err != nil {
		return false
	}
	defer l.Close()
	u, err := net.ListenPacket("udp", loopback(port))
	return err == nil && u.Close() == nil
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
