package netem_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/pcap"
	"github.com/mqdrill/mqdrill/internal/netem/traces"
	"github.com/mqdrill/mqdrill/netem"
)

// lines is a format whose packets are "TYPE rest\n". What follows "KEY " is a secret.
type lines struct{ codec.Format }

func (lines) Split(data []byte, seen int) (int, error) {
	if i := bytes.IndexByte(data[seen:], '\n'); i >= 0 {
		return seen + i + 1, nil
	}
	return 0, nil
}

func (lines) Type(_ codec.Side, packet []byte) string { return strings.Fields(string(packet))[0] }

func (lines) Redact(_ codec.Side, packet []byte) {
	if secret, ok := bytes.CutPrefix(packet, []byte("KEY ")); ok {
		codec.Mask(bytes.TrimSuffix(secret, []byte("\n")))
	}
}

// end is a handler that keeps what it gets, and echoes it if it has a port.
type end struct {
	echo netem.Port
	got  []string
	why  error
}

func (e *end) Receive(packet []byte) {
	if e.got = append(e.got, strings.TrimSpace(string(packet))); e.echo != nil {
		e.echo.Send(packet)
	}
}

func (e *end) Closed(why error) { e.why = why }

// pair is a client and an echo server in virtual time.
type pair struct {
	loop           *netem.Loop
	conn           *netem.Conn
	client, server end
}

func newPair(t *testing.T, transport netem.Transport) *pair {
	p := &pair{loop: netem.NewVirtual(t.Context())}
	network, e := netem.NewVirtualNetwork(p.loop), netem.Endpoint{Transport: transport, Address: "127.0.0.1:7"}
	if _, err := network.Listen(e, lines{}, func(c *netem.Conn) { p.server.echo = c; c.Handle(&p.server) }); err != nil {
		t.Fatal(err)
	}
	p.conn = network.Dial(e, lines{})
	p.conn.Handle(&p.client)
	return p
}

func (p *pair) send(packets ...string) {
	for _, packet := range packets {
		p.conn.Send([]byte(packet + "\n"))
		p.loop.Run(p.loop.Now()+5*time.Millisecond, nil)
	}
	p.loop.Run(netem.Forever, nil)
}

func numbered(n int) (packets []string) {
	for i := range n {
		packets = append(packets, fmt.Sprintf("N %d %s", i, strings.Repeat("x", 1+i%200)))
	}
	return packets
}

func link(t *testing.T, spec string) netem.Link {
	l, err := netem.ParseLink(spec)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestAimedFaults(t *testing.T) {
	for _, c := range []struct {
		fault          string
		transport      netem.Transport
		server, client string
		cut            bool
	}{
		{"drop:client/B", netem.UDP, "AC", "AC", false},
		{"drop:server/B", netem.TCP, "ABC", "AC", false},
		{"drop:server/*:all", netem.TCP, "ABC", "", false},
		{"drop:client/*:3", netem.TCP, "AB", "AB", false},
		{"duplicate:client/A", netem.UDP, "AABC", "AABC", false},
		{"swap:client/A", netem.UDP, "BAC", "BAC", false},
		{"hold=1s:client/A", netem.UDP, "BCA", "BCA", false},
		{"hold=1s:client/A", netem.TCP, "ABC", "ABC", false},
		{"stall:server/B", netem.TCP, "ABC", "A", false},
		{"split:client/B", netem.TCP, "ABC", "ABC", false},
		{"cut-before:client/B", netem.TCP, "A", "A", true},
		{"cut-after:client/B", netem.TCP, "AB", "A", true},
		{"cut-before:server/B", netem.TCP, "AB", "A", true},
		{"cut-after:server/B", netem.TCP, "AB", "AB", true},
	} {
		p := newPair(t, c.transport)
		f, err := netem.ParseFault(c.fault)
		if err != nil {
			t.Fatal(err)
		}
		p.conn.Aim(f)
		p.send("A", "B", "C")
		server, client := strings.Join(p.server.got, ""), strings.Join(p.client.got, "")
		cut := errors.Is(p.client.why, netem.ErrCut) && errors.Is(p.server.why, io.EOF)
		if server != c.server || client != c.client || cut != c.cut || f.Missed() {
			t.Errorf("%s: the server got %q and the client %q, cut %t; want %+v", c.fault, server, client, cut, c)
		}
	}
}

func TestPartitionHoldsAStreamAndItsClose(t *testing.T) {
	p := newPair(t, netem.TCP)
	p.conn.Partition()
	p.send("A", "B")
	p.conn.Close()
	if p.send(); len(p.server.got) > 0 || p.server.why != nil {
		t.Fatalf("the server saw %v, %v through a partition", p.server.got, p.server.why)
	}
	p.conn.Heal()
	if p.send(); len(p.server.got) != 2 || !errors.Is(p.server.why, io.EOF) {
		t.Errorf("after healing, the server saw %v, %v", p.server.got, p.server.why)
	}
}

func TestAStreamHasNoHoleOnAnyLink(t *testing.T) {
	for _, spec := range []string{"lossy", "cellular", "nbiot", "satellite", "loss=100%", "loss=30%,burst=5,corrupt=9%,mss=7,outage=50ms+3s"} {
		p, want := newPair(t, netem.TCP), numbered(300)
		p.conn.Impair(link(t, spec), 1)
		if p.send(want...); !slices.Equal(p.client.got, want) {
			t.Errorf("%s: %s", spec, cmp.Diff(want, p.client.got))
		}
	}
}

func TestDatagramRates(t *testing.T) {
	const n = 20000
	for spec, want := range map[string]float64{"up.loss=10%": 0.9, "up.loss=20%,up.burst=4": 0.8, "up.dup=5%": 1.05, "down.loss=50%": 1} {
		p := newPair(t, netem.UDP)
		p.conn.Impair(link(t, spec), 1)
		if p.send(numbered(n)...); math.Abs(float64(len(p.server.got))/n-want) > 0.02 {
			t.Errorf("%s: %d of %d arrived", spec, len(p.server.got), n)
		}
	}
}

func TestJitterDisturbsOnlyWhenItReorders(t *testing.T) {
	for spec, want := range map[string]bool{"delay=50ms,jitter=1ms": false, "jitter=50ms": true} {
		p := newPair(t, netem.UDP)
		p.conn.Impair(link(t, spec), 1)
		if p.send(numbered(20)...); p.conn.Hindrance().Disturbed != want || slices.Equal(p.client.got, numbered(20)) == want {
			t.Errorf("%s: disturbed is %v, and the echoes are %.4s", spec, p.conn.Hindrance().Disturbed, p.client.got)
		}
	}
}

func TestTheSeedDecidesTheLink(t *testing.T) {
	arrivals := func(seed uint64) []string {
		p := newPair(t, netem.UDP)
		p.conn.Impair(link(t, "reorder=30%"), seed)
		p.send(numbered(100)...)
		return p.client.got
	}
	if !slices.Equal(arrivals(1), arrivals(1)) || slices.Equal(arrivals(1), arrivals(2)) {
		t.Error("want one order for one seed, and another for another")
	}
}

func TestRateAndDelay(t *testing.T) {
	p := newPair(t, netem.TCP)
	p.conn.Impair(link(t, "up.rate=8kbit,down.delay=2s"), 1)
	p.send("A" + strings.Repeat("x", 998))
	if want := 3*time.Second + 2*netem.Latency; p.loop.Now() != want {
		t.Errorf("1,000 bytes came back after %v, want %v", p.loop.Now(), want)
	}
}

func TestBadSpecsAreRefused(t *testing.T) {
	for _, spec := range []string{"losy", "loss=10", "loss=101%", "loss=NaN%", "delay=20", "rate=5", "burst=0", "outage=1s", "x=1"} {
		if _, err := netem.ParseLink(spec); err == nil {
			t.Errorf("the link %q was accepted", spec)
		}
	}
	for _, spec := range []string{"drop", "lose:ACK", "drop:ACK:0", "hold:ACK", "drop=1:ACK", "drop::2"} {
		if _, err := netem.ParseFault(spec); err == nil {
			t.Errorf("the fault %q was accepted", spec)
		}
	}
	for name, spec := range netem.Presets {
		if l := link(t, spec); l.Clean() != (name == "clean") || !cmp.Equal(l, link(t, name)) {
			t.Errorf("the preset %s is %+v", name, l)
		}
	}
}

func TestTimersFireInOrder(t *testing.T) {
	loop, r := netem.NewVirtual(t.Context()), rand.New(rand.NewPCG(1, 1))
	var fired, want []time.Duration
	var timers []*netem.Timer
	for range 2000 {
		timers = append(timers, loop.After(time.Duration(r.IntN(500)), func() { fired = append(fired, loop.Now()) }))
	}
	for _, timer := range timers {
		if d := time.Duration(r.IntN(1000)); d%3 == 0 {
			timer.Stop()
		} else {
			timer.Reset(d)
			want = append(want, d)
		}
	}
	loop.Run(netem.Forever, nil)
	if slices.Sort(want); !slices.Equal(fired, want) {
		t.Error(cmp.Diff(want, fired))
	}
}

func TestTheTraceHoldsNoSecretHoweverItWasSplit(t *testing.T) {
	p := newPair(t, netem.TCP)
	trace := traces.Trace{Format: lines{}, Secrets: traces.Secrets{"hunter2"}}
	p.conn.Record(1, "", func(e *netem.Event) { _ = trace.Add(e) })
	p.conn.Aim(netem.Split(netem.From(codec.Client, "").Every(), 0))
	p.send("KEY swordfish", "SAY hunter2")
	p.conn.Send([]byte("KEY swordf"))
	p.send()
	p.conn.Discard()

	var capture bytes.Buffer
	var kept []string
	w := pcap.NewWriter(&capture, p.loop.Epoch(), "lines", 7)
	for _, e := range trace.Events {
		if w.Add(&e); len(e.Data) > 0 && e.From == codec.Client {
			kept = append(kept, string(e.Data))
		}
	}
	if want := []string{"KEY *********\n", "SAY *******\n", "KEY ******"}; !slices.Equal(kept, want) {
		t.Errorf("the trace holds %q, want %q", kept, want)
	}
	if err := w.Close(); err != nil || !bytes.Contains(capture.Bytes(), []byte("SAY *******")) {
		t.Errorf("the capture lacks the echo: %v", err)
	}
}
