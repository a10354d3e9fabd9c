//go:build unix

package runner_test

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/runner"
)

const mainArgs = "MQDRILL_TEST_ARGS"

// TestMainInAProcess is the command line itself, for the tests that need a process.
func TestMainInAProcess(t *testing.T) {
	args := os.Getenv(mainArgs)
	if args == "" {
		t.Skip("it serves other tests")
	}
	os.Args = append([]string{"mqdrill"}, strings.Split(args, "\n")...)
	runner.Main()
}

func process(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestMainInAProcess$")
	cmd.Env = append(os.Environ(), mainArgs+"="+strings.Join(args, "\n"))
	return cmd
}

func TestEveryEndingCleansUpAndReports(t *testing.T) {
	t.Parallel()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // under nohup, our children would ignore it too
	for name, signals := range map[string][]syscall.Signal{
		"SIGHUP": {syscall.SIGHUP, syscall.SIGHUP}, "timeout": {syscall.SIGTERM, syscall.SIGTERM, syscall.SIGTERM}, "Ctrl-C with tee": {syscall.SIGINT},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The child shows that it lives by a connection.
			l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
			if err != nil {
				t.Fatal(err)
			}
			defer l.Close()
			dir, deadline := t.TempDir(), time.Now().Add(time.Minute)
			child := "bash -c 'exec 3<>/dev/tcp/127.0.0.1/" + strconv.Itoa(l.Addr().(*net.TCPAddr).Port) + "; sleep 100'"
			cmd := process(t, "run", "--listen", anyEcho, "--exec", child, "-o", dir)
			stdout, err := cmd.StdoutPipe()
			if err := errors.Join(err, l.SetDeadline(deadline), cmd.Start()); err != nil {
				t.Fatal(err)
			}
			alive, err := l.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer alive.Close()
			_ = stdout.Close()
			for _, s := range signals {
				_ = cmd.Process.Signal(s)
				time.Sleep(time.Millisecond)
			}
			_ = cmd.Wait()
			if r, err := results.Load(dir); cmd.ProcessState.ExitCode() != 130 || err != nil || !r.Interrupted {
				t.Errorf("%v; the report: %v", cmd.ProcessState, err)
			}
			_ = alive.SetDeadline(deadline)
			if _, err := io.ReadAll(alive); err != nil {
				t.Errorf("the child lives on: %v", err)
			}
		})
	}
}

func TestAClosedPipeEndsACommandWithAReport(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	cmd := process(t, "proxy", anyEcho, serve(t, anyEcho), "--time", "1m", "-o", dir)
	r, w, err := os.Pipe()
	if err := errors.Join(err, r.Close()); err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	var stderr strings.Builder
	cmd.Stdout, cmd.Stderr = w, &stderr
	_ = cmd.Run()
	if r, err := results.Load(dir); cmd.ProcessState.ExitCode() != 130 || err != nil || !r.Interrupted || stderr.Len() > 0 {
		t.Errorf("%v and %q; the report: %v", cmd.ProcessState, &stderr, err)
	}
}
