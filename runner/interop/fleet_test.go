package interop

import (
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

// benchOn measures every mode at a URL, flat out on one topic and at a set load on many, and wants every message once.
func benchOn(t *testing.T, url string, modes int, flags ...string) {
	t.Helper()
	for _, load := range [][]string{{"--window", "20"}, {"--tags", "20", "--every", "100ms"}} {
		args := append([]string{"bench", url, "--time", "500ms", "--threshold", "lost = 0", "--threshold", "duplicated = 0", "--threshold", "failed = 0"}, load...)
		r := mqdrill(t, append(args, flags...)...)
		if r.Code != 0 || len(r.Report.Simulation.Traffic) != modes || strings.Contains(r.Output, "may be left") {
			t.Errorf("exit code %d, want 0 and %d modes:\n%s", r.Code, modes, r.Output)
			continue
		}
		for _, m := range r.Report.Simulation.Traffic {
			t.Logf("%s %v, %s: %.0f a second, p99 %v ms", r.Report.Targets[0].Suite, load, m.Mode, m.DeliveredRate, m.Latency.P99)
		}
	}
}

func TestFleetOnMosquitto(t *testing.T) {
	p := ownPeer(t, recipes["mosquitto"])
	benchOn(t, p.URL("mqtt"), 3)
	benchOn(t, p.URL("mqtt+ws")+"?version=3.1.1", 2, "--qos", "0,1")
	scenario := writeFile(t, "s.yaml", `format: 1
duration: 2s
groups:
  - name: boards
    count: 50
    persistent: true
    link: delay=10ms
    will: {name: gone, topic: "{prefix}/gone/{n}", payload: gone, retain: true}
    publish: [{name: state, every: 100ms, qos: 2, retain: true}]
  - {name: app, subscribe: [{topic: "{prefix}/#", qos: 2}]}
outages: [{at: 500ms, for: 300ms, groups: [boards]}]
thresholds: [state.delivered = 1000, duplicated = 0, reordered = 0, gone.received = 50, boards.connects = 100]`)
	if r := mqdrill(t, "sim", scenario, p.URL("mqtt")); r.Code != 0 {
		t.Error(r.Output)
	}
	left, _ := exec.Command(need(t, "mosquitto_sub"), "-L", p.URL("mqtt")+"/#", "-W", "1", "-v").Output()
	if len(left) > 0 {
		t.Errorf("left behind: %s", left)
	}
}

func TestFleetOnRabbitMQ(t *testing.T) {
	for _, name := range []string{"rabbitmq3", "rabbitmq4"} {
		t.Run(name, func(t *testing.T) {
			p := peer(t, name)
			url := func(scheme string) string { return scheme + "://guest:guest@" + p.Addr(scheme) }
			benchOn(t, url("amqp"), 2)
			benchOn(t, url("amqp")+"?version=1.0", 2)
			benchOn(t, url("stomp"), 2)
			mqtt := url("mqtt")
			if name == "rabbitmq3" { // it closes on an MQTT 5 CONNECT without a word
				mqtt += "?version=3.1.1"
			}
			benchOn(t, mqtt, 2, "--qos", "0,1")
			if r := mqdrill(t, "bench", mqtt, url("amqp"), "--time", "200ms", "--qos", "1", "--rate", "100", "--threshold", "delivered = 20"); r.Code != 0 {
				t.Error(r.Output)
			}
			list := exec.Command(p.Control, "list_queues", "name")
			list.Env = p.Env
			if queues, err := list.CombinedOutput(); err != nil || strings.Contains(string(queues), "mqdrill.") || strings.Contains(string(queues), "g2n1") {
				t.Errorf("%v: %s", err, queues)
			}
		})
	}
}

// BenchmarkFleet runs 100,000 MQTT devices that ping every 30 s, for an hour of virtual time, through the command.
func BenchmarkFleet(b *testing.B) {
	const devices, wantSpeed, wantMiB = 100_000, 2000, 1024
	scenario := writeFile(b, "fleet.yaml", "format: 1\nduration: 1h\ngroups: [{name: idle, count: %d, ramp: 30s, keep_alive: 30s}]\n"+
		"thresholds: [connects = %[1]d, drops = 0]", devices)
	var cpu time.Duration
	var mib float64
	for b.Loop() {
		cmd := exec.Command(binary, "sim", scenario, "--out", b.TempDir())
		if output, err := cmd.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, output)
		}
		cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
		if mib = float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024; runtime.GOOS == "darwin" {
			mib /= 1024
		}
	}
	speed := float64(b.N*devices) / b.Elapsed().Seconds()
	b.ReportMetric(speed, "device-hours/s")
	b.ReportMetric(float64(b.N*devices)/cpu.Seconds(), "device-hours/CPU-s")
	b.ReportMetric(mib, "MiB")
	b.Logf("%.1f times the target of %d device-hours/s, in %.0f%% of its %d MiB", speed/wantSpeed, wantSpeed, 100*mib/wantMiB, wantMiB)
}
