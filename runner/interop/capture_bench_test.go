package interop

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
	"github.com/mqdrill/mqdrill/internal/reports/results"
)

// writeBusyCapture writes MQTT connections, some at a time, that each publish at QoS 1, a packet to a frame.
// If they are delivered, one subscriber gets them all. It returns how many packets there are.
func writeBusyCapture(b *testing.B, path string, connections, atOnce, publishes int, delivered bool) (packets int) {
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	out := bufio.NewWriter(file)
	w := capturetest.Writer{W: out}
	say := func(f *capturetest.Flow, from codec.Side, p mqtt.Packet) {
		packets++
		_ = w.Add(f.Send(from, mqtt.V311.Encode(p))) // Flush reports it
	}
	subscriber, delivery := capturetest.NewFlow("10.2.0.1:40000", "10.0.0.1:1883"), uint16(0)
	if delivered {
		_ = w.Add(subscriber.Handshake()...)
		say(subscriber, codec.Client, &mqtt.Connect{ClientID: "subscriber", CleanStart: true})
		say(subscriber, codec.Server, &mqtt.Connack{})
		say(subscriber, codec.Client, &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: "plant/#", QoS: mqtt.QoS1}}})
		say(subscriber, codec.Server, &mqtt.Suback{ID: 1, Codes: []mqtt.Code{1}})
	}
	for first := 0; first < connections; first += atOnce {
		var flows []*capturetest.Flow
		for n := first; n < first+atOnce; n++ {
			f := capturetest.NewFlow(fmt.Sprintf("10.1.%d.%d:%d", n/250%250, n%250+1, 40000+n%20011), "10.0.0.1:1883")
			_ = w.Add(f.Handshake()...)
			say(f, codec.Client, &mqtt.Connect{ClientID: fmt.Sprint("sensor", n), CleanStart: true, KeepAlive: 600})
			say(f, codec.Server, &mqtt.Connack{})
			flows = append(flows, f)
		}
		for i := range publishes {
			for n, f := range flows {
				id := uint16(i%65535 + 1)
				p := &mqtt.Publish{QoS: mqtt.QoS1, ID: id, Topic: fmt.Sprint("plant/line/", n), Payload: fmt.Appendf(nil, "%064d", i)}
				say(f, codec.Client, p)
				say(f, codec.Server, &mqtt.Ack{Kind: mqtt.PUBACK, ID: id})
				if delivered {
					delivery = delivery%65535 + 1
					p.ID = delivery
					say(subscriber, codec.Server, p)
					say(subscriber, codec.Client, &mqtt.Ack{Kind: mqtt.PUBACK, ID: p.ID})
				}
			}
		}
		for _, f := range flows {
			say(f, codec.Client, &mqtt.Disconnect{})
			_ = w.Add(f.Close()...)
		}
	}
	if err := errors.Join(out.Flush(), file.Close()); err != nil {
		b.Fatal(err)
	}
	return packets
}

// measureProgram returns a program's output, its wall time, and its peak memory in MiB.
func measureProgram(b *testing.B, program string, args ...string) ([]byte, time.Duration, float64) {
	cmd, peak := withPeak(b, program, args...)
	start := time.Now()
	output, err := cmd.Output()
	if err != nil {
		b.Fatalf("%v\n%.2000s", err, output)
	}
	return output, time.Since(start), peak()
}

// BenchmarkCheck times the whole command, judging and reports included.
func BenchmarkCheck(b *testing.B) {
	for _, c := range []struct {
		name                           string
		connections, atOnce, publishes int
		delivered, againstTshark       bool
	}{
		{"500k-packets", 100, 100, 2500, false, true},
		{"500k-packets-delivered", 100, 100, 1250, true, true},
		{"5M-packets", 100, 100, 25_000, false, false},
		{"100k-connections", 100_000, 50, 1, false, false},
	} {
		b.Run(c.name, func(b *testing.B) {
			dir := b.TempDir()
			path := filepath.Join(dir, "busy.pcap")
			packets := writeBusyCapture(b, path, c.connections, c.atOnce, c.publishes, c.delivered)
			var memory float64
			for b.Loop() {
				_, _, peak := measureProgram(b, binary, "check", path, "-o", dir)
				memory = max(memory, peak)
			}
			if r, err := results.Load(dir); err != nil || r.Stats.Cases != packets {
				b.Fatalf("not all %d packets were judged (%v)", packets, err)
			}
			rate := float64(packets*b.N) / b.Elapsed().Seconds()
			b.ReportMetric(rate, "packets/s")
			b.ReportMetric(memory, "MiB")
			if c.againstTshark {
				lines, took, peak := measureProgram(b, need(b, "tshark"), "-r", path, "-Y", "mqtt", "-T", "fields", "-e", "mqtt.msgtype")
				if n := bytes.Count(lines, []byte("\n")); n != packets {
					b.Fatalf("tshark saw %d packets of %d", n, packets)
				}
				b.ReportMetric(rate*took.Seconds()/float64(packets), "x-tshark")
				b.ReportMetric(peak, "tshark-MiB")
			}
		})
	}
}
