package mqttsn

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	broker "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// bench is a gateway on a hub, in virtual time, with a guest of another protocol.
type bench struct {
	*netem.Loop
	network netem.Network
	gateway *gateway
	hub     *broker.Broker
	guest   sim.Member
	seen    []sim.Message // by the guest
	link    netem.Link
	rand    *rand.Rand
}

var endpoint = netem.Endpoint{Transport: netem.UDP, Address: "127.0.0.1:1883"}

func newBench(tb testing.TB, seed uint64, filter string) *bench {
	b := &bench{Loop: netem.NewVirtual(tb.Context()), rand: rand.New(rand.NewPCG(seed, 0))}
	tb.Cleanup(b.Close)
	b.network, b.hub = netem.NewVirtualNetwork(b.Loop), broker.NewBroker(b.env(""))
	env := b.env("")
	env.Hub = b.hub
	b.gateway = newGateway(env).(*gateway)
	_, err := b.network.Listen(endpoint, sn.Format{}, func(c *netem.Conn) { c.Handle(b.gateway.Accept(c)) })
	if err == nil {
		b.guest, err = b.hub.Join(sim.Login{ClientID: "guest"}, b)
	}
	if err != nil || b.guest.Subscribe(filter, 2) != nil {
		tb.Fatal(err)
	}
	return b
}

func (b *bench) env(clientID string) *sim.Env {
	return &sim.Env{Clock: b.Loop, Rand: b.rand, Login: sim.Login{ClientID: clientID}, Settings: map[string]string{sn.PredefinedKey: "7=up/fixed", RetryKey: "1s"}}
}

func (b *bench) Deliver(m sim.Message) {
	m.Payload = slices.Clone(m.Payload)
	b.seen = append(b.seen, m)
}
func (*bench) Kick()                  {}
func (b *bench) pass(d time.Duration) { b.Run(b.Now()+d, nil) }

func (b *bench) dial(h netem.Handler) netem.Port {
	c := b.network.Dial(endpoint, sn.Format{})
	c.Handle(h)
	c.Impair(b.link, b.rand.Uint64())
	return c
}

// device returns a client, and what it has received.
func (b *bench) device(id string, config sim.DeviceConfig) (*device, *[]string) {
	got := new([]string)
	config.OnMessage = func(m sim.Message) { *got = append(*got, show(m)) }
	return startDevice(b.env(id), b.dial, config).(*device), got
}

func show(m sim.Message) string { return fmt.Sprintf("%s %d %s", m.Topic, m.QoS, m.Payload) }

func (b *bench) shown() (all []string) {
	for _, m := range b.seen {
		all = append(all, show(m))
	}
	return all
}

func expect(t *testing.T, what string, got, want []string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}

func TestTopicAndQoSCrossTheHub(t *testing.T) {
	b := newBench(t, 1, "#")
	d, got := b.device("a-name-of-more-than-23-characters", sim.DeviceConfig{})
	d.Subscribe("down/+", 2, nil)
	var up, down []string
	for qos, topic := range []string{"up/a", "ab", "up/fixed"} {
		m := sim.Message{Topic: topic, QoS: uint8(qos), Payload: []byte("x")}
		d.Publish(m, nil)
		up = append(up, show(m))
	}
	b.pass(time.Second)
	expect(t, "up", b.shown(), up)
	for qos := range uint8(3) {
		m := sim.Message{Topic: fmt.Sprint("down/", qos), QoS: qos, Payload: []byte("y")}
		_ = b.guest.Publish(m)
		down = append(down, show(m))
	}
	b.pass(time.Second)
	expect(t, "down", *got, down)
}

func TestExactlyOnceBothWaysOnABadLink(t *testing.T) {
	for seed := range uint64(100) {
		b := newBench(t, seed, "up/#")
		d, got := b.device("d", sim.DeviceConfig{Persistent: true, KeepAlive: time.Minute})
		d.Subscribe("down/#", 2, nil)
		b.pass(time.Second)
		b.link, _ = netem.ParseLink("loss=15%,dup=10%,reorder=10%,delay=5ms,jitter=5ms")
		d.port.(*netem.Conn).Impair(b.link, seed)
		var up, down []string
		for i := range 20 {
			m := sim.Message{Topic: fmt.Sprint("up/", i%3), QoS: 2, Payload: fmt.Append(nil, i)}
			d.Publish(m, nil)
			up = append(up, show(m))
			m.Topic = fmt.Sprint("down/", i%3)
			_ = b.guest.Publish(m)
			down = append(down, show(m))
		}
		b.pass(10 * time.Minute)
		expect(t, fmt.Sprint("up, seed ", seed), b.shown(), up)
		expect(t, fmt.Sprint("down, seed ", seed), *got, down)
	}
}

func TestASleeperKeepsItsSessionWhenNATMovesIt(t *testing.T) {
	b := newBench(t, 1, "up/#")
	var downs int
	d, got := b.device("d", sim.DeviceConfig{
		Sleep: time.Minute, KeepAlive: 10 * time.Second, Will: &sim.Message{Topic: "up/will"},
		OnState: func(down error) {
			if down != nil {
				downs++
			}
		},
	})
	d.Subscribe("down/#", 1, nil)
	b.pass(5 * time.Second)
	d.port = nil // the next datagram leaves from a new address
	_ = b.guest.Publish(sim.Message{Topic: "down/a", QoS: 1, Payload: []byte("1")})
	b.pass(30 * time.Second)
	expect(t, "asleep", *got, nil)
	b.pass(time.Minute)
	expect(t, "after waking", *got, []string{"down/a 1 1"})
	d.port = nil
	d.Publish(sim.Message{Topic: "up/a", QoS: 1, Payload: []byte("2")}, nil)
	_ = b.guest.Publish(sim.Message{Topic: "down/a", QoS: 1, Payload: []byte("3")})
	b.pass(time.Hour)
	expect(t, "down", *got, []string{"down/a 1 1", "down/a 1 3"})
	d.Close()
	b.pass(time.Hour)
	expect(t, "up, with no will", b.shown(), []string{"up/a 1 2"})
	if downs != 0 || len(b.gateway.sessions) != 0 {
		t.Errorf("it was down %d times, and %d sessions are left", downs, len(b.gateway.sessions))
	}
}

func TestAnOutageFiresTheWillAndTheDeviceComesBack(t *testing.T) {
	b := newBench(t, 1, "up/#")
	d, got := b.device("d", sim.DeviceConfig{KeepAlive: 2 * time.Second, Will: &sim.Message{Topic: "up/will", Payload: []byte("gone")}})
	d.Subscribe("down", 1, nil)
	b.pass(time.Second)
	d.port.(*netem.Conn).Partition()
	d.Publish(sim.Message{Topic: "up/a", QoS: 1, Payload: []byte("queued")}, nil)
	b.pass(time.Minute)
	_ = b.guest.Publish(sim.Message{Topic: "down", QoS: 1, Payload: []byte("back")})
	b.pass(time.Second)
	expect(t, "up", b.shown(), []string{"up/will 0 gone", "up/a 1 queued"})
	expect(t, "down", *got, []string{"down 1 back"})
}

func TestTheHubDecidesWhoConnects(t *testing.T) {
	b := newBench(t, 1, "#")
	b.hub.Users = map[string]string{"somebody": "else"}
	var why error
	b.device("d", sim.DeviceConfig{OnState: func(down error) { why = down }})
	if b.pass(100 * time.Millisecond); why == nil || len(b.gateway.sessions) != 0 {
		t.Errorf("the device was told %v", why)
	}
}

func TestASleepersQueueIsBounded(t *testing.T) {
	b := newBench(t, 1, "up")
	d, _ := b.device("d", sim.DeviceConfig{Sleep: time.Hour})
	d.Subscribe("down", 1, nil)
	b.pass(time.Minute)
	for range 100 {
		_ = b.guest.Publish(sim.Message{Topic: "down", QoS: 1, Payload: make([]byte, 60000)})
	}
	if s := b.gateway.sessions["d"]; s.queued == 0 || s.queued > maxQueueBytes {
		t.Errorf("%d bytes wait", s.queued)
	}
}

// recorder keeps the types that come.
type recorder []sn.Type

func (r *recorder) Receive(datagram []byte) {
	m, _ := sn.Parse(datagram)
	*r = append(*r, m.Type)
}
func (*recorder) Closed(error) {}

func TestANodeBehindAForwarderMayConnectTwice(t *testing.T) {
	b := newBench(t, 1, "up")
	var got recorder
	port, envelope := b.dial(&got), sn.Envelope{Forwarded: true, NodeID: "n"}
	connect := sn.Message{Type: sn.CONNECT, CleanSession: true, ProtocolID: sn.ProtocolID, ClientID: "c", Envelope: envelope}
	for _, m := range []sn.Message{connect, connect, {Type: sn.PINGREQ, Envelope: envelope}} {
		port.Send(m.Encode())
	}
	if b.pass(time.Second); !slices.Equal(got, recorder{sn.CONNACK, sn.CONNACK, sn.PINGRESP}) {
		t.Errorf("got %v", got)
	}
}

// checker fails the test on an illegal datagram.
type checker struct {
	t       *testing.T
	answers *int
}

func (c checker) Receive(datagram []byte) {
	*c.answers++
	if m, err := sn.Decode(codec.Server, datagram); err != nil || m.Type == sn.REGISTER && sn.HasWildcard(m.TopicName) {
		c.t.Errorf("%x: %v", datagram, err)
	}
}
func (checker) Closed(error) {}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func TestTheGatewaySurvivesAnything(t *testing.T) {
	b := newBench(t, 1, "up")
	r, answers := b.rand, 0
	ports := []netem.Port{b.dial(checker{t, &answers}), b.dial(checker{t, &answers})}
	for range 40000 {
		m := sn.Message{
			Type: sn.Type(r.IntN(0x1e)), QoS: sn.QoS(r.IntN(4) - 1), Retain: r.IntN(9) == 0, Will: r.IntN(4) == 0, CleanSession: r.IntN(9) == 0,
			TopicIDType: sn.TopicIDType(r.IntN(5) / 2), ProtocolID: 1, ReturnCode: sn.ReturnCode(r.IntN(8) % 7 / 2), Duration: uint16(r.IntN(3)),
			TopicID: pick[uint16](r, 0, 1, 2, 7, 0x6162), MsgID: uint16(r.IntN(4)), ClientID: pick(r, "", "a", "b"),
			TopicName: pick(r, "", "#", "ab", "a/+", "a/b", "up/fixed"), Sleep: r.IntN(4) > 0, Empty: r.IntN(4) == 0,
			Envelope: sn.Envelope{Forwarded: r.IntN(4) == 0, NodeID: pick(r, "", "n")},
		}
		datagram := m.Encode()
		if r.IntN(20) == 0 {
			datagram[r.IntN(len(datagram))] = byte(r.Uint32())
		}
		pick(r, ports...).Send(datagram)
		b.pass(time.Duration(r.IntN(50)) * time.Millisecond)
	}
	if answers < 10000 {
		t.Errorf("only %d answers", answers)
	}
}

func BenchmarkMQTTSNRoundTrip(b *testing.B) {
	for qos := range uint8(3) {
		b.Run(fmt.Sprint("qos", qos), func(b *testing.B) {
			w, arrived := newBench(b, 1, "none"), false
			startDevice(w.env("sub"), w.dial, sim.DeviceConfig{OnMessage: func(sim.Message) { arrived = true }}).Subscribe("a/b", qos, nil)
			pub := startDevice(w.env("pub"), w.dial, sim.DeviceConfig{})
			w.pass(time.Second)
			m := sim.Message{Topic: "a/b", QoS: qos, Payload: make([]byte, 64)}
			for b.Loop() {
				arrived = false
				pub.Publish(m, nil)
				w.Run(netem.Forever, func() bool { return arrived })
			}
		})
	}
}
