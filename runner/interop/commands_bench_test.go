package interop

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/protocols/protocolstest"
	_ "github.com/mqdrill/mqdrill/specs/all"
)

// withPeak returns a command, and what gives its peak memory in MiB once it has run. It goes
// through GNU time, because a child of this large process would inherit our own peak.
func withPeak(b *testing.B, program string, args ...string) (*exec.Cmd, func() float64) {
	file := filepath.Join(b.TempDir(), "peak")
	return exec.Command(need(b, "time"), append([]string{"-q", "-f", "%M", "-o", file, program}, args...)...), func() float64 {
		text, _ := os.ReadFile(file)
		kib, err := strconv.ParseFloat(string(bytes.TrimSpace(text)), 64)
		if err != nil {
			b.Fatal(err)
		}
		return kib / 1024
	}
}

// timeCommand times a command that writes a report, whatever its verdict, and returns the report's folder.
func timeCommand(b *testing.B, name string, args ...string) string {
	dir := b.TempDir()
	b.Run(name, func(b *testing.B) {
		var cases int
		for range b.N {
			cmd, peak := withPeak(b, binary, append(args, "--out", dir)...)
			output, _ := cmd.CombinedOutput()
			b.StopTimer()
			r, err := results.Load(dir)
			if err != nil || len(r.Problems) > 0 {
				b.Fatalf("%v: %s", err, output[max(len(output)-2000, 0):])
			}
			cases += r.Stats.Cases
			b.ReportMetric(peak(), "MiB")
			b.StartTimer()
		}
		b.ReportMetric(float64(cases)/b.Elapsed().Seconds(), "cases/s")
	})
	return dir
}

// BenchmarkSuites times whole runs, and both kinds of search, against real brokers.
func BenchmarkSuites(b *testing.B) {
	timeCommand(b, "reference", "run", "--reference")
	timeCommand(b, "reference/explore", "explore", "--reference", "--suite", "mqtt5", "--seed", "1", "--time", "5s")
	mosquitto, rabbit := peer(b, "mosquitto").URL("mqtt"), peer(b, "rabbitmq4")
	timeCommand(b, "mosquitto/mqtt311", "run", mosquitto+"?version=3.1.1")
	timeCommand(b, "mosquitto/mqtt5", "run", mosquitto+"?version=5")
	timeCommand(b, "mosquitto/fuzz", "fuzz", mosquitto, "--seed", "1", "--time", "5s")
	timeCommand(b, "mosquitto/explore", "explore", mosquitto, "--seed", "1", "--time", "30s")
	timeCommand(b, "rabbitmq4/amqp091", "run", "amqp://guest:guest@"+rabbit.Addr("amqp")+"?version=0-9-1")
	timeCommand(b, "rabbitmq4/amqp10", "run", "amqp://guest:guest@"+rabbit.Addr("amqp")+"?version=1.0")
	timeCommand(b, "rabbitmq4/stomp12", "run", "stomp://guest:guest@"+rabbit.Addr("stomp")+"?version=1.2")
}

// BenchmarkCommands times each protocol through the commands, on the traffic of its own specs: once, and ten times over.
func BenchmarkCommands(b *testing.B) {
	for _, suite := range protocols.Table() {
		b.Run(suite.Name, func(b *testing.B) {
			dir := timeCommand(b, "run", "run", "--reference", "--only", suite.Name+"/*", "--captures")
			files, _ := filepath.Glob(filepath.Join(dir, "captures", "*"))
			var sections []byte
			for _, file := range files {
				section, err := os.ReadFile(file)
				if err != nil {
					b.Fatal(err)
				}
				sections = append(sections, section...)
			}
			timeCommand(b, "check", "check", writeFile(b, "once.pcapng", "%s", sections))
			timeCommand(b, "check-x10", "check", writeFile(b, "ten.pcapng", "%s", bytes.Repeat(sections, 10)))
			timeCommand(b, "fuzz-codec", "fuzz", "--codec", suite.Name, "--seed", "1", "--time", "1s")
			timeCommand(b, "fuzz-live", "fuzz", serve(b, protocolstest.AnyPort(suite))[0], "--seed", "1", "--time", "5s")
		})
	}
}
