package interop

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// Each test offers a command many times its budget. MQDRILL_FULL_MEMORY=1 leaves the budgets at their defaults.
var fullMemory = os.Getenv("MQDRILL_FULL_MEMORY") != ""

// budgeted is a command that runs under a cap on its data, which it dies at.
type budgeted struct {
	*exec.Cmd
	mib    int
	output bytes.Buffer
}

func withBudget(defaultMiB int, args ...string) *budgeted {
	b := &budgeted{mib: defaultMiB}
	if !fullMemory {
		b.mib, args = 96, append(args, "--memory", "96MiB")
	}
	capped := fmt.Sprintf(`ulimit -d %d; exec "$@"`, (2*b.mib+512)<<10)
	b.Cmd = exec.Command("sh", append([]string{"-c", capped, "sh", binary}, args...)...)
	b.Stdout, b.Stderr = &b.output, &b.output
	return b
}

// start returns when the command takes connections at an address.
func (b *budgeted) start(t *testing.T, address string) {
	must(t, b.Start())
	t.Cleanup(func() { _ = b.Process.Kill() })
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if c, err := net.Dial("tcp", address); err == nil {
			c.Close()
			return
		}
	}
	t.Fatal("it does not listen")
}

func (b *budgeted) stop() {
	_ = b.Process.Signal(syscall.SIGTERM)
	_ = b.Wait() // want looks at the state
}

func (b *budgeted) want(t *testing.T, code int) {
	t.Helper()
	peak := int(b.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10)
	if runtime.GOOS == "darwin" {
		peak >>= 10
	}
	t.Logf("%d MiB at the most, with a budget of %d", peak, b.mib)
	if b.ProcessState.ExitCode() != code || !strings.Contains(b.output.String(), "memory budget") || peak > 2*b.mib+128 {
		t.Errorf("%v, want exit code %d and a word on the budget:\n%.3000s", b.ProcessState, code, &b.output)
	}
}

func TestMemoryOfAFleetThatOutrunsItsLinks(t *testing.T) {
	scenario := writeFile(t, "s.yaml", "format: 1\nduration: 10m\nthresholds: [lost = 0]\n"+
		"groups: [{name: d, count: 5000, link: nbiot, publish: [{every: 1s, qos: 1, size: 1000000}]}, {name: app, subscribe: [{topic: '{prefix}/#'}]}]")
	b := withBudget(807, "sim", scenario, "--out", t.TempDir())
	_ = b.Run()
	b.want(t, 3)
}

func TestMemoryOfABenchThatOutrunsItsLinks(t *testing.T) {
	b := withBudget(784, "bench", serve(t, "mqtt://127.0.0.1:0")[0], "--out", t.TempDir(), "--time", "1m",
		"--qos", "1", "--net", "rate=1mbit", "--publishers", "200", "--size", "1000000", "--every", "1s")
	_ = b.Run()
	b.want(t, 3)
}

func TestMemoryOfOfflineSessions(t *testing.T) {
	const sessions, size = 40, 1 << 20
	address := loopback(freePort())
	b := withBudget(512, "serve", "mqtt://"+address)
	b.start(t, address)
	for i := range sessions {
		c, err := net.Dial("tcp", address)
		must(t, err, c.SetDeadline(time.Now().Add(time.Minute)))
		name := fmt.Sprint("s", i)
		hello := mqtt.V311.Encode(&mqtt.Connect{ClientID: name})
		hello = mqtt.V311.Append(hello, &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: name, QoS: 1}}})
		_, err = c.Write(mqtt.V311.Append(hello, &mqtt.Disconnect{}))
		_, readErr := io.ReadAll(c)
		must(t, err, readErr, c.Close())
	}
	publisher := dialMQTTWire(t, address, 64)
	for i := range 4 * b.mib {
		publisher.out = mqtt.V311.Append(publisher.out, &mqtt.Publish{QoS: 1, ID: 1, Topic: fmt.Sprint("s", i%sessions), Payload: make([]byte, size)})
		must(t, publisher.turn(func([]byte) {}))
	}
	dialMQTTWire(t, address, 64) // it still serves
	b.stop()
	b.want(t, 0)
}

// flood sends an opening and then filler on many connections, until each has sent so much or has been held up.
func flood(t *testing.T, address string, connections, mib int, opening, filler []byte) {
	var all sync.WaitGroup
	for range connections {
		c, err := net.Dial("tcp", address)
		must(t, err)
		t.Cleanup(func() { c.Close() })
		all.Go(func() {
			_, err := c.Write(opening)
			for sent := 0; err == nil && sent < mib<<20; sent += len(filler) {
				_ = c.SetDeadline(time.Now().Add(time.Second))
				_, err = c.Write(filler)
			}
		})
	}
	all.Wait()
}

// unfinished is a login, and the start of a PUBLISH of 60 MiB.
var unfinished = append(mqtt.V311.Encode(&mqtt.Connect{CleanStart: true}), 0x30, 0x80, 0x80, 0x80, 30, 0, 1, 't')

func TestMemoryOfUnfinishedPackets(t *testing.T) {
	for command, code := range map[string]int{"serve": 0, "proxy": 3} {
		t.Run(command, func(t *testing.T) {
			address := loopback(freePort())
			args := []string{command, "mqtt://" + address}
			if command == "proxy" {
				args = append(args, serve(t, "mqtt://127.0.0.1:0")[0], "-q", "--out", t.TempDir())
			}
			b := withBudget(512, args...)
			b.start(t, address)
			flood(t, address, 60, b.mib/10, unfinished, make([]byte, 64<<10))
			b.stop()
			b.want(t, code)
		})
	}
}

func TestMemoryOfASlowProxy(t *testing.T) {
	address := loopback(freePort())
	b := withBudget(512, "proxy", "tcp://"+address, strings.Replace(serve(t, "mqtt://127.0.0.1:0")[0], "mqtt", "tcp", 1), "--net", "delay=1m")
	b.start(t, address)
	flood(t, address, b.mib/2, 8, nil, make([]byte, 64<<10))
	b.stop()
	b.want(t, 0)
}
