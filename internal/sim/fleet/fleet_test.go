package fleet_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"runtime"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/sim/fleet"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// post is a protocol with no network, whose fate function says after what delays the nth message arrives.
type post struct {
	loop    *netem.Loop
	fate    func(n int, payload []byte) []time.Duration
	n       int
	drain   time.Duration
	inboxes []func(sim.Message)
}

type poster struct {
	*post
	inbox func(sim.Message)
}

func (p poster) Publish(m sim.Message, done func(error)) {
	p.n++
	m.Payload = bytes.Clone(m.Payload)
	for _, delay := range p.fate(p.n, m.Payload) {
		for _, inbox := range p.inboxes {
			p.loop.After(delay, func() { inbox(m) })
		}
	}
	done(nil)
}

func (p poster) Subscribe(_ string, _ uint8, done func(error)) {
	p.inboxes = append(p.inboxes, p.inbox)
	done(nil)
}

func (poster) Close() {}

func (p *post) run(t *testing.T, duration time.Duration, subscribers int, publication fleet.Publication) *fleet.Traffic {
	t.Helper()
	protocol := fleet.Protocol{Reference: &sim.Reference{NewDevice: func(env *sim.Env, _ sim.Dialer, c sim.DeviceConfig) sim.Device {
		env.After(0, func() { c.OnState(nil) })
		return &poster{p, c.OnMessage}
	}}}
	f, err := fleet.New(p.loop, nil, fleet.Plan{Root: "r", Duration: duration, Drain: cmp.Or(p.drain, time.Minute), Patience: time.Second, Groups: []fleet.Group{
		{Name: "from", Count: 1, Protocol: protocol, Publish: []fleet.Publication{publication}},
		{Name: "to", Count: subscribers, Protocol: protocol, Subscribe: []fleet.Subscription{{Filter: "#"}}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	return f.Run().Traffic[0]
}

func TestKnownFaultsAreCountedExactly(t *testing.T) {
	const ms = time.Millisecond
	p := &post{loop: netem.NewVirtual(t.Context()), fate: func(n int, _ []byte) []time.Duration {
		switch {
		case n%10 == 0: // the very last is among them
			return nil
		case n%50 == 1:
			return []time.Duration{5 * ms, 6 * ms, 3000 * ms}
		case n%20 == 3:
			return []time.Duration{2500 * ms}
		}
		return []time.Duration{5 * ms}
	}}
	got := p.run(t, 1000*time.Second, 2, fleet.Publication{Every: time.Second})
	if want := (fleet.Counts{Sent: 1000, Expected: 2000, Delivered: 1800, Lost: 200, Duplicated: 80, Reordered: 100, Received: 1880}); got.Counts != want {
		t.Errorf("got  %+v\nwant %+v", got.Counts, want)
	}
	if micros, counts := got.Latency.Buckets(); len(micros) != 2 || micros[0] != 5000 || micros[1] != 2_500_000 || counts[1] != 100 {
		t.Errorf("latencies %v: %v", micros, counts)
	}
}

func TestLatencyCountsFromTheScheduleWhenWeAreLate(t *testing.T) {
	p := &post{loop: netem.NewReal(t.Context()), fate: func(n int, _ []byte) []time.Duration {
		if n == 1 {
			time.Sleep(100 * time.Millisecond) //nolint:forbidigo // it stalls the loop, as a busy machine would
		}
		return []time.Duration{0}
	}}
	defer p.loop.Close()
	p.drain = time.Second
	got := p.run(t, 50*time.Millisecond, 1, fleet.Publication{Every: time.Millisecond})
	if micros, _ := got.Latency.Buckets(); got.Delivered != 50 || micros[0] < 50_000 {
		t.Errorf("%d delivered, after %v µs", got.Delivered, micros)
	}
}

func TestFlatOutGoesOnAfterAWindowIsLost(t *testing.T) {
	p := &post{loop: netem.NewVirtual(t.Context()), fate: func(n int, _ []byte) []time.Duration {
		if n <= 10 {
			return nil
		}
		return []time.Duration{100 * time.Millisecond}
	}}
	if got := p.run(t, 3*time.Second, 1, fleet.Publication{Window: 10}); got.Lost != 10 || got.Delivered != 200 {
		t.Errorf("%+v", got.Counts)
	}
}

func TestMemoryDoesNotGrowWithMessages(t *testing.T) {
	var heap []uint64
	p := &post{loop: netem.NewVirtual(t.Context()), fate: func(n int, _ []byte) []time.Duration {
		if n == 10_000 || n == 300_000 {
			var m runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&m)
			heap = append(heap, m.HeapAlloc)
		}
		return []time.Duration{0}
	}}
	if got := p.run(t, 300*time.Second, 1, fleet.Publication{Every: time.Millisecond}); got.Delivered != 300_000 || heap[1] > heap[0]+100_000 {
		t.Errorf("%d delivered, and the heap went %v", got.Delivered, heap)
	}
}

func TestPayloads(t *testing.T) {
	for template, want := range map[string]string{
		``:                                   `^~[\w-]{24}$`,
		`{int 5 5};{seq};{n};{group}`:        `^5;1;1;from ~[\w-]{24}$`,
		`{"t":{float -1.5 1.5},"a":{"b":1}}`: `^{"t":-?[01]\.\d,"a":{"b":1},"stamp":"~[\w-]{24}"}$`,
		`{"v":{int 1 9}}`:                    `^{"v":\d,"stamp":"~[\w-]{24}"}$`,
		`["{stamp}","{pick a b}","{time}"]`:  `^\["~[\w-]{24}","[ab]","2025-01-01T00:00:0\d\.\d{3}Z"\]$`,
	} {
		var got []byte
		p := &post{loop: netem.NewVirtual(t.Context()), fate: func(_ int, payload []byte) []time.Duration { got = payload; return nil }}
		p.run(t, time.Second, 1, fleet.Publication{Message: fleet.Message{Payload: template}, Every: time.Second})
		if !regexp.MustCompile(want).Match(got) || bytes.ContainsRune(got, '"') && !json.Valid(got) {
			t.Errorf("%s gives %s", template, got)
		}
	}
}
