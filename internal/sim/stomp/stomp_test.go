package stomp

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

func newEnv(t testing.TB) (*sim.Env, *netem.Loop) {
	loop := netem.NewVirtual(t.Context())
	t.Cleanup(loop.Close)
	return &sim.Env{Clock: loop, Rand: rand.New(rand.NewPCG(1, 0))}, loop
}

// wire is a client's connection that is joined straight to a broker.
type wire struct {
	netem.Handler
	info    netem.Info
	got     [][]byte
	discard bool
	backlog int
	closed  bool
}

func (w *wire) Send(data []byte) {
	if !w.discard {
		w.got = append(w.got, bytes.Clone(data))
	}
}
func (w *wire) Close()            { w.closed = true }
func (w *wire) Reset()            { w.closed = true }
func (w *wire) Backlog() int      { return w.backlog }
func (w *wire) Info() *netem.Info { return &w.info }

func join(b *broker, v stomp.Version, frames ...stomp.Frame) *wire {
	w := &wire{}
	w.Handler = b.Accept(w)
	for _, f := range append([]stomp.Frame{ConnectFrame("", sim.Login{}, v)}, frames...) {
		w.Receive(v.Encode(f))
	}
	return w
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func hostileFrame(r *rand.Rand) stomp.Frame {
	text := func() string {
		return pick(r, "1", "1", "", "a:b", "a\nb", "a\r", `a\t`, " ", "é", "\xe9", ":\xe9", "a\x00")
	}
	f := stomp.New(pick(r, stomp.Send, stomp.Send, stomp.Subscribe, stomp.Unsubscribe, stomp.Begin, stomp.Commit, stomp.Ack, stomp.Nack),
		"destination", "/topic/p", "ack", "client", "k"+text(), text())
	for _, name := range []string{"id", "receipt", "transaction", "message-id", "subscription"} {
		if r.IntN(3) > 0 {
			f = f.With(name, pick(r, "1", "1", text()))
		}
	}
	if f.Command == stomp.Send {
		return f.WithBody([]byte(text()))
	}
	return f
}

func TestTheBrokerAnswersAnythingLegallyAndKeepsNothing(t *testing.T) {
	env, _ := newEnv(t)
	b := newBroker(env)
	for seed := range uint64(5000) {
		r := rand.New(rand.NewPCG(seed, 0))
		v, other := pick(r, stomp.Versions...), pick(r, stomp.Versions...)
		listener := join(b, other, stomp.New(stomp.Subscribe, "id", "0", "destination", "/topic/p", "ack", "client"))
		w := join(b, v)
		for range 6 {
			// Written as 1.0 would, it may have bare colons, line ends and backslashes.
			for _, packet := range codec.SplitAll(v, pick(r, v, v, stomp.V10).Encode(hostileFrame(r))) {
				w.Receive(packet)
			}
		}
		for version, c := range map[*stomp.Version]*wire{&v: w, &other: listener} {
			for _, packet := range c.got {
				if _, err := version.Decode(codec.Server, packet); err != nil {
					t.Fatalf("seed %d: in %s it sent %q: %v", seed, *version, packet, err)
				}
			}
			c.Closed(nil)
		}
	}
	if d := b.router.(*destinations); b.stored != 0 || len(d.queues)+len(d.topics) != 0 {
		t.Errorf("it still holds %d bytes, %d queues and %d topics", b.stored, len(d.queues), len(d.topics))
	}
}

func TestAStalledSubscriberCostsABoundedAmount(t *testing.T) {
	send := stomp.New(stomp.Send).WithBody(make([]byte, 4<<20))
	for destination, refused := range map[string]bool{"/topic/a": false, "/queue/a": true} {
		env, loop := newEnv(t)
		b := newBroker(env)
		stalled, sender := join(b, stomp.V12, stomp.New(stomp.Subscribe, "id", "0", "destination", destination)), join(b, stomp.V12)
		stalled.backlog, stalled.discard = maxBacklog+1, true
		data := stomp.V12.Encode(send.With("destination", destination))
		for range 20 {
			sender.Receive(data)
		}
		if b.stored == 0 || b.stored > maxQueued || sender.closed != refused {
			t.Errorf("%s: %d bytes are stored, and the sender was closed: %t", destination, b.stored, sender.closed)
		}
		stalled.backlog = 0
		if loop.Run(loop.Now()+time.Second, nil); b.stored != 0 {
			t.Errorf("%s: %d bytes are left once the subscriber reads again", destination, b.stored)
		}
	}
}

func TestTheGatewayMatchesFiltersAndKicksATakenID(t *testing.T) {
	env, loop := newEnv(t)
	hub := *env
	env.Hub = mqtt.NewBroker(&hub)
	b := newBroker(env)
	subscriber := join(b, stomp.V12,
		stomp.New(stomp.Subscribe, "id", "plus", "destination", "a/+"),
		stomp.New(stomp.Subscribe, "id", "hash", "destination", "a/#"),
		stomp.New(stomp.Subscribe, "id", "twin", "destination", "a/#"),
		stomp.New(stomp.Subscribe, "id", "other", "destination", "b"),
		stomp.New(stomp.Unsubscribe, "id", "twin"))
	join(b, stomp.V10, stomp.New(stomp.Send, "destination", "a/b").WithBody([]byte("on")), stomp.New(stomp.Send, "destination", "a/b/c").WithBody([]byte("off")))
	loop.Run(loop.Now()+time.Second, nil)
	var got []string
	for _, packet := range subscriber.got[1:] {
		f, _ := stomp.V12.Parse(packet)
		got = append(got, f.Get("subscription")+" "+f.Get("destination")+" "+string(f.Body))
	}
	if want := []string{"plus a/b on", "hash a/b on", "hash a/b/c off"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if w := join(b, stomp.V12, stomp.New(stomp.Send, "destination", "a/#")); !w.closed {
		t.Error("a SEND to a filter was accepted")
	}
	twins := []*wire{{}, {}}
	for _, w := range twins {
		b.Accept(w).Receive(stomp.V12.Encode(ConnectFrame("", sim.Login{}, stomp.V12).With("client-id", "twin")))
	}
	if !twins[0].closed || twins[1].closed {
		t.Errorf("of two clients with one id, the first is closed: %t, and the second: %t", twins[0].closed, twins[1].closed)
	}
}

func TestADeviceSendsAgainAfterACut(t *testing.T) {
	env, loop := newEnv(t)
	network, at, b := netem.NewVirtualNetwork(loop), netem.Endpoint{Address: "127.0.0.1:61613"}, newBroker(env)
	if _, err := network.Listen(at, stomp.V12, func(c *netem.Conn) { c.Handle(b.Accept(c)) }); err != nil {
		t.Fatal(err)
	}
	cut := netem.CutBefore(netem.From(codec.Client, "SEND").Nth(2))
	var log []string
	note := func(what string) func(error) {
		return func(err error) {
			if err == nil {
				log = append(log, what)
			}
		}
	}
	env.Settings = map[string]string{TopicPrefixKey: "/queue/"}
	d := newDevice(env, func(h netem.Handler) netem.Port {
		c := network.Dial(at, stomp.V12)
		c.Handle(h)
		c.Aim(cut)
		return c
	}, sim.DeviceConfig{KeepAlive: time.Second, OnState: note("up"), OnMessage: func(m sim.Message) { log = append(log, m.Topic+"="+string(m.Payload)) }})
	d.Subscribe("t", 1, note("subscribed"))
	d.Publish(sim.Message{Topic: "t", Payload: []byte("1"), QoS: 1}, note("sent"))
	loop.Run(time.Minute, nil)
	d.Publish(sim.Message{Topic: "t", Payload: []byte("2"), QoS: 1}, note("sent"))
	loop.Run(2*time.Minute, nil)
	d.Close()
	loop.Run(3*time.Minute, nil)
	if got, want := strings.Join(log, " "), "up subscribed t=1 sent up t=2 sent"; got != want || b.stored != 0 {
		t.Errorf("got %q with %d bytes left on the broker, want %q", got, b.stored, want)
	}
}

func BenchmarkBroker(b *testing.B) {
	env, _ := newEnv(b)
	broker := newBroker(env)
	join(broker, stomp.V12, stomp.New(stomp.Subscribe, "id", "0", "destination", "/queue/a")).discard = true
	sender := join(broker, stomp.V12)
	data := stomp.V12.Encode(stomp.New(stomp.Send, "destination", "/queue/a", "content-type", "text/plain").WithBody(make([]byte, 64)))
	b.ReportAllocs()
	for b.Loop() {
		sender.Receive(data)
	}
}
