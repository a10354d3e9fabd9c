package mqtt

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// world is a broker on a virtual network.
type world struct {
	*netem.Loop
	broker  *Broker
	network netem.Network
	rand    *rand.Rand
}

var brokerAddress = netem.Endpoint{Address: "127.0.0.1:1883"}

func newWorld(tb testing.TB, adjust ...func(*Parts)) *world {
	w := &world{Loop: netem.NewVirtual(tb.Context()), rand: rand.New(rand.NewPCG(1, 0))}
	w.network, w.broker = netem.NewVirtualNetwork(w.Loop), NewBroker(w.env(""), adjust...)
	if _, err := w.network.Listen(brokerAddress, mqtt.V5, func(c *netem.Conn) { c.Handle(w.broker.Accept(c)) }); err != nil {
		tb.Fatal(err)
	}
	return w
}

func (w *world) env(clientID string) *sim.Env {
	return &sim.Env{Clock: w.Loop, Rand: w.rand, Login: sim.Login{ClientID: clientID}}
}

func (w *world) dialer(faults func() *netem.Fault) sim.Dialer {
	return func(h netem.Handler) netem.Port {
		c := w.network.Dial(brokerAddress, mqtt.V5)
		if c.Handle(h); faults != nil {
			c.Aim(faults())
		}
		return c
	}
}

func (w *world) sleep(d time.Duration) { w.Run(w.Now()+d, nil) }

func TestDevicesKeepQoSAcrossCuts(t *testing.T) {
	for _, version := range []string{"3.1.1", "5"} {
		for qos := uint8(1); qos <= 2; qos++ {
			w := newWorld(t)
			cuts := func() *netem.Fault {
				return netem.CutBefore(netem.From(codec.Side(w.rand.IntN(2)), "").Nth(3 + w.rand.IntN(60)))
			}
			var got, want []string
			start := func(id string) sim.Device {
				env := w.env(id)
				env.Params = map[string]string{"version": version}
				return NewDevice(env, w.dialer(cuts), sim.DeviceConfig{Persistent: true, KeepAlive: 5 * time.Second, OnMessage: func(m sim.Message) {
					if qos == 2 || !slices.Contains(got, string(m.Payload)) {
						got = append(got, string(m.Payload))
					}
				}})
			}
			sub, pub := start("sub"), start("pub")
			sub.Subscribe("a/+", qos, nil)
			w.sleep(time.Minute)
			var acknowledged int
			for n := range 200 {
				want = append(want, strconv.Itoa(n))
				pub.Publish(sim.Message{Topic: "a/b", QoS: qos, Payload: []byte(want[n])}, func(err error) {
					if err == nil {
						acknowledged++
					}
				})
				w.sleep(100 * time.Millisecond)
			}
			w.sleep(10 * time.Minute)
			if diff := cmp.Diff(want, got); diff != "" || acknowledged != len(want) {
				t.Errorf("%s at QoS %d: %d acknowledged; delivered (-want +got):\n%s", version, qos, acknowledged, diff)
			}
		}
	}
}

func TestClosedDevicesLeaveNothing(t *testing.T) {
	for _, version := range []string{"3.1.1", "5"} {
		w := newWorld(t)
		env := w.env("device")
		env.Params = map[string]string{"version": version}
		var states []error
		d := NewDevice(env, w.dialer(nil), sim.DeviceConfig{Persistent: true, KeepAlive: time.Second, OnState: func(down error) { states = append(states, down) }})
		d.Subscribe("a/#", 1, nil)
		w.sleep(time.Minute)
		d.Close()
		w.sleep(time.Second)
		if len(states) != 1 || states[0] != nil || len(w.broker.clients.sessions) > 0 || !w.broker.topics.Leaf() {
			t.Errorf("%s: states %v, sessions %v, topics %v", version, states, w.broker.clients.sessions, w.broker.topics)
		}
	}
}

type guest struct {
	got    []string
	kicked bool
}

func (g *guest) Deliver(m sim.Message) { g.got = append(g.got, m.Topic) }
func (g *guest) Kick()                 { g.kicked = true }

func TestTreeAgreesWithMatch(t *testing.T) {
	w := newWorld(t)
	name := func(levels ...string) string {
		parts := make([]string, 1+w.rand.IntN(3))
		for i := range parts {
			parts[i] = levels[w.rand.IntN(len(levels))]
		}
		return strings.Join(parts, "/")
	}
	for range 1000 {
		filter, topic := name("a", "", "$b", "+", "#"), name("a", "", "$b")
		var g guest
		m, _ := w.broker.Join(sim.Login{}, &g)
		if m.Subscribe(filter, 0) == nil && m.Publish(sim.Message{Topic: topic, Payload: []byte("x"), Retain: true}) == nil {
			w.sleep(time.Millisecond)
			_ = m.Subscribe(filter, 0)
			w.sleep(time.Millisecond)
			// It comes once as it is published, and once as the retained message of the second subscription alone.
			if want := map[bool]int{true: 2}[mqtt.Match(filter, topic)]; len(g.got) != want {
				t.Fatalf("%q got %q %d times, want %d", filter, topic, len(g.got), want)
			}
			_ = m.Publish(sim.Message{Topic: topic, Retain: true})
		}
		m.Leave()
	}
	if !w.broker.topics.Leaf() {
		t.Errorf("the tree keeps %v", w.broker.topics)
	}
}

func TestHubKicksAndDenies(t *testing.T) {
	w := newWorld(t)
	w.broker.Users = map[string]string{"u": "p"}
	var first, second guest
	login := sim.Login{ClientID: "g", Username: "u", Password: "p"}
	old, _ := w.broker.Join(login, &first)
	if _, err := w.broker.Join(sim.Login{ClientID: "g"}, &second); err == nil || first.kicked {
		t.Errorf("a wrong login gave %v, and kicked: %t", err, first.kicked)
	}
	if _, err := w.broker.Join(login, &second); err != nil || !first.kicked || old.Publish(sim.Message{Topic: "a"}) == nil {
		t.Errorf("a second login gave %v, and kicked: %t", err, first.kicked)
	}
}

func TestSubscriptionsAndRetainedMessagesAreBounded(t *testing.T) {
	w := newWorld(t, func(p *Parts) { p.MaxSubscribed, p.MaxRetained = 4000, 4000 })
	m, _ := w.broker.Join(sim.Login{}, &guest{})
	retain := func(topic, payload string) error {
		return m.Publish(sim.Message{Topic: topic, Payload: []byte(payload), Retain: true})
	}
	var refused [2]int
	for n := range 20 {
		for i, err := range []error{m.Subscribe(strconv.Itoa(n), 0), retain(strconv.Itoa(n), "x")} {
			if err != nil {
				refused[i]++
			}
		}
	}
	m.Unsubscribe("0")
	if err := errors.Join(m.Subscribe("a", 0), retain("0", ""), retain("a", "x")); err != nil || min(refused[0], refused[1]) < 10 {
		t.Errorf("%v of 20 were refused, and after making room: %v", refused, err)
	}
}

// sink is a port that discards what it is sent, or never gets it out.
type sink struct {
	info            netem.Info
	stalled, closed bool
	sent            int
}

func (s *sink) Send(data []byte)  { s.sent += len(data) }
func (s *sink) Close()            { s.closed = true }
func (s *sink) Reset()            { s.closed = true }
func (s *sink) Info() *netem.Info { return &s.info }
func (s *sink) Backlog() int {
	if s.stalled {
		return s.sent
	}
	return 0
}

func (w *world) attach(port *sink, packets ...mqtt.Packet) netem.Handler {
	h := w.broker.Accept(port)
	for _, p := range append([]mqtt.Packet{&mqtt.Connect{CleanStart: true}}, packets...) {
		h.Receive(mqtt.V311.Encode(p))
	}
	return h
}

func TestStalledSubscriberCostsLittle(t *testing.T) {
	const limit = 64 << 10
	w := newWorld(t, func(p *Parts) { p.MaxBacklog, p.MaxQueued = limit, limit })
	port := &sink{stalled: true}
	w.attach(port, &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: "a", QoS: 1}}})
	s, pub := w.broker.Sessions()[0], w.attach(&sink{})
	for range 1000 {
		pub.Receive(mqtt.V311.Encode(&mqtt.Publish{Topic: "a", Payload: make([]byte, 1000)}))
	}
	if port.sent > limit+2000 || s.bytes > limit || w.broker.Dropped == 0 || port.closed {
		t.Fatalf("%d bytes sent, %d held, %d messages dropped, closed: %t", port.sent, s.bytes, w.broker.Dropped, port.closed)
	}
	pub.Receive(mqtt.V311.Encode(&mqtt.Publish{Topic: "a", QoS: 1, ID: 1, Payload: make([]byte, 2000)}))
	if !port.closed || !s.discarded {
		t.Error("a QoS 1 message was lost, and the session goes on")
	}
}

// The exchange is that of RFC 7677, section 3.
func TestSCRAMProofs(t *testing.T) {
	const both = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0"
	client, server, err := scramProofs(scramHashes["SCRAM-SHA-256"], "pencil", "n,,n=user,r=rOprNGfwEbeRWgbNEkqO", "r="+both+",s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096")
	if err != nil || client != "c=biws,r="+both+",p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=" || server != "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=" {
		t.Errorf("got %q, %q, %v", client, server, err)
	}
}

func TestEnhancedAuthentication(t *testing.T) {
	for password, admitted := range map[string]bool{"right": true, "wrong": false} {
		w := newWorld(t)
		w.broker.Users = map[string]string{"a,b": "right"}
		env := w.env("c")
		env.Login.Username, env.Login.Password = "a,b", password
		c := NewClient(env, w.dialer(nil), ClientConfig{Version: mqtt.V5, Connect: mqtt.Connect{Props: mqtt.Properties{mqtt.Text(mqtt.AuthMethod, "SCRAM-SHA-1")}}})
		if w.sleep(100 * time.Millisecond); c.Up != admitted {
			t.Errorf("with the %s password, connected: %t", password, c.Up)
		}
	}
}

// BenchmarkBroker times one message from one publisher to one subscriber, with no network.
func BenchmarkBroker(b *testing.B) {
	for qos := range mqtt.QoS(3) {
		b.Run(fmt.Sprint("qos", qos), func(b *testing.B) {
			w := newWorld(b)
			sub := w.attach(&sink{}, &mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{{Filter: "bench/+/value", QoS: qos}}})
			s, pub := w.broker.Sessions()[0], w.attach(&sink{})
			publish, ack := mqtt.V311.Encode(&mqtt.Publish{Topic: "bench/a/value", QoS: qos, ID: 1, Payload: make([]byte, 64)}), make([]byte, 0, 4)
			answer := func(h netem.Handler, kind mqtt.Type, id uint16) {
				h.Receive(append(ack, kind.Header(), 2, byte(id>>8), byte(id)))
			}
			b.ReportAllocs()
			for b.Loop() {
				switch pub.Receive(publish); qos {
				case mqtt.QoS1:
					answer(sub, mqtt.PUBACK, s.lastID)
				case mqtt.QoS2:
					answer(pub, mqtt.PUBREL, 1)
					answer(sub, mqtt.PUBREC, s.lastID)
					answer(sub, mqtt.PUBCOMP, s.lastID)
				}
			}
		})
	}
}

// BenchmarkIdleDevices runs devices that only ping, every 30 s, in virtual time.
func BenchmarkIdleDevices(b *testing.B) {
	const devices = 100_000
	w := newWorld(b)
	for n := range devices {
		NewDevice(w.env(strconv.Itoa(n)), w.dialer(nil), sim.DeviceConfig{KeepAlive: 30 * time.Second})
	}
	w.sleep(time.Second)
	for b.Loop() {
		w.sleep(time.Minute)
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportMetric(devices*float64(b.N)/60/b.Elapsed().Seconds(), "device-hours/s")
	b.ReportMetric(float64(memory.Sys>>20), "MiB")
}
