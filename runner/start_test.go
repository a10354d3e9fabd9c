//go:build unix

package runner_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
)

// TestServerInAProcess is no test: it is the server that the others start. It prints each line that it gets, and dies of those that start as $DIES_OF.
func TestServerInAProcess(t *testing.T) {
	url := os.Getenv("SERVES")
	if url == "" {
		t.Skip("it serves other tests")
	}
	fatal := os.Getenv("DIES_OF")
	startMock(t, url, func(_ *mock, s *sim.Shim) {
		s.OnReceive = func(packet []byte) {
			fmt.Printf("got %.40q\n", packet)
			if fatal != "" && bytes.HasPrefix(packet, []byte(fatal)) {
				fmt.Println("out of tune")
				os.Exit(7)
			}
			s.Peer.Receive(packet)
		}
	})
	time.Sleep(2 * time.Minute)
}

// serverLine returns a line for --start, and what reports whether every process that it has started is gone.
func serverLine(t *testing.T, env string) (line string, gone func() bool) {
	pids := filepath.Join(t.TempDir(), "pids")
	line = fmt.Sprintf("%s '%s' -test.run '^TestServerInAProcess$' & echo $! >>%s; wait $!", env, os.Args[0], pids)
	return line, func() bool {
		text, err := os.ReadFile(pids)
		return err == nil && !slices.ContainsFunc(strings.Fields(string(text)), func(field string) bool {
			pid, _ := strconv.Atoi(field)
			stat, _ := os.ReadFile("/proc/" + field + "/stat") // an orphan that has ended may never be reaped
			return syscall.Kill(pid, 0) == nil && !bytes.Contains(stat, []byte(") Z"))
		})
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

const startedEcho = "echo://127.0.0.1:{port}"

func TestAStartedServersCrashComesWithItsStatusAndOutput(t *testing.T) {
	t.Parallel()
	line, gone := serverLine(t, "DIES_OF=SING SERVES='echo://me:sesame@127.0.0.1:{port}'")
	e := judge(t, "run", "echo://me:sesame@127.0.0.1:{port}", "--start", line, "-p", brisk(t)).want(1, "exit status 7", "out of tune")
	e.wantCrashes("echo/lines/unknown-verb")
	e.wantNoTrace("sesame")
	crash := e.Specs[0]
	if !slices.ContainsFunc(crash.Transcript, func(l results.Line) bool { return l.Text == "the server printed: out of tune" }) {
		t.Errorf("the server's last words are not in %v", crash.Transcript)
	}
	if crash.Target != startedEcho || !strings.Contains(crash.Rerun, "--start") {
		t.Errorf("the target is %s, and the rerun %s", crash.Target, crash.Rerun)
	}
	eventually(t, "the servers had ended", gone)
}

func TestEveryCommandStartsItsServer(t *testing.T) {
	t.Parallel()
	const url = "mqtt://127.0.0.1:{port}?version=3.1.1"
	for _, args := range [][]string{
		{"run", url, "--only", "*/ping/*", "-p", brisk(t)},
		{"fuzz", url, "--cases", "5", "--seed", "1"},
		{"explore", url, "--cases", "3", "--seed", "1", "-p", brisk(t)},
		{"bench", url, "--qos", "1", "--time", "50ms", "--rate", "100"},
		{"replay", "audit/testdata/mosquitto.pcap", "mqtt://127.0.0.1:{port}", "--flow", "1"},
	} {
		t.Run(args[0], func(t *testing.T) {
			t.Parallel()
			line, gone := serverLine(t, "SERVES='mqtt://127.0.0.1:{port}'")
			judge(t, append(args, "--start", line)...).want(0)
			eventually(t, "the server had ended", gone)
		})
	}
}

func TestAServerThatWeStartIsRestartedForTheSpecsOfThat(t *testing.T) {
	t.Parallel()
	// It keeps its sessions in memory, so a spec that really restarts it cannot pass.
	const url = "amqp://127.0.0.1:{port}?version=0-9-1"
	line, _ := serverLine(t, "SERVES='"+url+"'")
	e := judge(t, "run", url, "--start", line, "--only", "amqp091/restart/durability", "-p", hasty(t)).want(1)
	if f := e.Specs[0].Failures[0]; f.Impact == reports.Crash || len(e.Findings) > 0 {
		t.Errorf("our own restart is taken for a crash:\n%s", e.output)
	}
}

func TestAServerThatDoesNotStartGetsNoVerdict(t *testing.T) {
	t.Parallel()
	judge(t, "run", startedEcho, "--start", "echo no licence; exit 4").want(3, "exit status 4: no licence")
	judge(t, "run", startedEcho, "--start", "true").want(3, "must stay in the foreground")
	judge(t, "run", serve(t, anyEcho), "--start", "sleep 30").want(3, "something listens there already")
	judge(t, "run", startedEcho).want(2, "only with --start")
	judge(t, "run", "--start", "sleep 30").want(2, "needs the URL")
	judge(t, "run", anyEcho, "--start", "").want(2, "--start is empty")
	judge(t, "run", "--listen", anyEcho, "--start", "sleep 30").want(2, "goes with neither")
}

func TestAStartedServerEndsWhenWeAreKilled(t *testing.T) {
	t.Parallel()
	line, gone := serverLine(t, "SERVES='mqtt://127.0.0.1:{port}'")
	up := filepath.Join(t.TempDir(), "up")
	args := []string{"bench", "mqtt://127.0.0.1:{port}?version=3.1.1", "--rate", "1", "--time", "30s", "-o", t.TempDir(), "--start", "(sleep 0.2; touch " + up + ") & " + line}
	cmd := process(t, args...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // the test kills it too, unless it fails first
		_ = cmd.Wait()
	})
	eventually(t, "the server had started", func() bool { _, err := os.Stat(up); return err == nil })
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the server had ended", gone)
}

// secondDoor returns another URL for the same server.
func secondDoor(t *testing.T, url string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	scheme, rest, _ := strings.Cut(url, "://")
	address, query, _ := strings.Cut(rest, "?")
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for outer, err := l.Accept(); err == nil; outer, err = l.Accept() {
			if inner, err := net.Dial("tcp", address); err == nil {
				go relay(inner, outer)
				go relay(outer, inner)
			}
		}
	}()
	return scheme + "://" + l.Addr().String() + "?" + query
}

func TestACluster(t *testing.T) {
	t.Parallel()
	const url = "mqtt://127.0.0.1:0?version=3.1.1"
	run := func(t *testing.T, first, second, timing string) ending {
		profile := fmt.Sprintf("nodes: [{url: %q}, {url: %q}]\ntiming: {quiet: 200ms, %s}", first, second, timing)
		return judge(t, "run", "-p", file(t, "p", profile), "--only", "mqtt311/subscribe/qos1-to-1", "--only", "*/ping/*")
	}
	t.Run("two listeners of one broker", func(t *testing.T) {
		t.Parallel()
		broker := serve(t, url)
		e := run(t, broker, secondDoor(t, broker), "").want(0, "in force on the next node")
		for _, node := range []string{"@1", "@2"} {
			if !slices.ContainsFunc(e.Specs[0].Transcript, func(l results.Line) bool { return strings.HasSuffix(l.Label, node) }) {
				t.Errorf("no connection went to node %s: %v", node, e.Specs[0].Transcript)
			}
		}
	})
	t.Run("two brokers", func(t *testing.T) {
		t.Parallel()
		e := run(t, serve(t, url), serve(t, url), "patience: 2s").want(1, "only across the cluster's nodes", "no message crossed")
		if e.count(reports.Pass) == 0 || strings.Contains(e.Specs[0].Rerun, "mqtt://") {
			t.Errorf("%d specs passed, and the rerun is %s", e.count(reports.Pass), e.Specs[0].Rerun)
		}
	})
	t.Run("routes that spread slowly", func(t *testing.T) {
		t.Parallel()
		// A subscription is granted at once, and takes effect later.
		m := startMock(t, url, func(_ *mock, s *sim.Shim) {
			const subscribe, suback = 0x82, 0x90
			s.OnSend = func(packet []byte) {
				if packet[0] != suback {
					s.Port.Send(packet)
				}
			}
			s.OnReceive = func(packet []byte) {
				if packet = bytes.Clone(packet); packet[0] != subscribe {
					s.Peer.Receive(packet)
					return
				}
				s.Port.Send([]byte{suback, 3, packet[2], packet[3], packet[len(packet)-1]})
				s.After(300*time.Millisecond, func() { s.Peer.Receive(packet) })
			}
		})
		run(t, m.URL, secondDoor(t, m.URL), "settle: 1s").want(0, "a subscription took up to")
	})
	for want, nodes := range map[string]string{
		"only in the host and the port": `[{url: "mqtt://127.0.0.1:1"}, {url: "stomp://127.0.0.1:2"}]`,
		"the address of an earlier one": `[{url: "mqtt://127.0.0.1:1"}, {url: "mqtt://127.0.0.1:1"}]`,
		"node 1: it needs a url":        `[{start: x}]`,
		"need the hook start":           `[{url: "mqtt://127.0.0.1:1", hooks: {kill: x}}]`,
	} {
		judge(t, "run", "-p", file(t, "p", "nodes: "+nodes)).want(2, want)
	}
}
