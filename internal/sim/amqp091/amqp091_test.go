package amqp091

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// bench is a broker on a virtual network.
type bench struct {
	*netem.Loop
	network netem.Network
	broker  *Broker
	conns   []*netem.Conn // the clients' ends
}

var address = netem.Endpoint{Address: "127.0.0.1:5672"}

func newBench(t testing.TB, hub func(*sim.Env) sim.Hub) *bench {
	b := &bench{Loop: netem.NewVirtual(context.Background())}
	b.network = netem.NewVirtualNetwork(b.Loop)
	env := b.env("")
	if hub != nil {
		env.Hub = hub(b.env(""))
	}
	b.broker = NewBroker(env)
	if _, err := b.network.Listen(address, wire.Format{}, func(c *netem.Conn) { c.Handle(b.broker.Accept(c)) }); err != nil {
		t.Fatal(err)
	}
	return b
}

func (b *bench) env(id string) *sim.Env {
	return &sim.Env{Clock: b.Loop, Rand: rand.New(rand.NewPCG(1, 2)), Login: sim.Login{ClientID: id}}
}

func (b *bench) dial(h netem.Handler) netem.Port {
	c := b.network.Dial(address, wire.Format{})
	c.Handle(h)
	b.conns = append(b.conns, c)
	return c
}

func (b *bench) settle() { b.Run(b.Now()+10*time.Second, nil) }

// inbox collects messages, as a device's or as a guest of the hub.
type inbox []string

func (in *inbox) Deliver(m sim.Message) {
	*in = append(*in, fmt.Sprintf("%s %s %d", m.Topic, m.Payload, m.QoS))
}
func (in *inbox) Kick() {}

func (in *inbox) holds(t *testing.T, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, []string(*in)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	*in = nil
}

func TestDeviceKeepsItsMessagesAcrossCuts(t *testing.T) {
	b := newBench(t, nil)
	var got inbox
	subscriber := newDevice(b.env("s"), b.dial, sim.DeviceConfig{Persistent: true, OnMessage: got.Deliver})
	publisher := newDevice(b.env("p"), b.dial, sim.DeviceConfig{KeepAlive: time.Second})
	subscriber.Subscribe("air/+/v1.0", 1, nil)
	subscriber.Subscribe("noise/#", 0, nil)
	b.settle()
	publisher.Publish(sim.Message{Topic: "noise/a/b", Payload: []byte("0")}, nil)
	publisher.Publish(sim.Message{Topic: "air/a/other", Payload: []byte("no")}, nil)
	b.settle()
	got.holds(t, "noise/a/b 0 0")

	b.conns[0].Cut()
	b.conns[1].Cut()
	var confirms []error
	publisher.Publish(sim.Message{Topic: "air/a/v1.0", Payload: []byte("1"), QoS: 1}, func(err error) { confirms = append(confirms, err) })
	b.settle()
	got.holds(t, "air/a/v1.0 1 1")
	if !slices.Equal(confirms, []error{nil}) {
		t.Errorf("the publish ended with %v", confirms)
	}

	subscriber.Close()
	publisher.Close()
	b.settle()
	if queues := b.broker.hosts["/"].queues; len(queues) > 0 || len(b.broker.conns) > 0 {
		t.Errorf("%d queues and %d connections are left", len(queues), len(b.broker.conns))
	}
}

// guarded is a hub that denies the topics under "secret".
type guarded struct{ sim.Hub }

type guardedMember struct{ sim.Member }

func (h guarded) Join(l sim.Login, g sim.Guest) (sim.Member, error) {
	m, err := h.Hub.Join(l, g)
	return guardedMember{m}, err
}

func (m guardedMember) Publish(msg sim.Message) error {
	if strings.HasPrefix(msg.Topic, "secret") {
		return sim.ErrDenied
	}
	return m.Member.Publish(msg)
}

func (m guardedMember) Subscribe(filter string, qos uint8) error {
	if strings.HasPrefix(filter, "secret") {
		return sim.ErrDenied
	}
	return m.Member.Subscribe(filter, qos)
}

func TestGateway(t *testing.T) {
	b := newBench(t, func(env *sim.Env) sim.Hub { return guarded{mqtt.NewBroker(env)} })
	var atHub, atDevice inbox
	other, err := b.broker.env.Hub.Join(sim.Login{ClientID: "other"}, &atHub)
	err = errors.Join(err, other.Subscribe("up/#", 1))
	if err != nil {
		t.Fatal(err)
	}
	d := newDevice(b.env("d"), b.dial, sim.DeviceConfig{OnMessage: atDevice.Deliver})
	d.Subscribe("down/+", 1, nil)
	d.Subscribe("down/#", 1, nil)
	d.Publish(sim.Message{Topic: "up/a", Payload: []byte("0")}, nil)
	d.Publish(sim.Message{Topic: "up/b", Payload: []byte("1"), QoS: 1}, nil)
	b.settle()
	atHub.holds(t, "up/a 0 0", "up/b 1 1")

	var refusals []error
	refused := func(err error) { refusals = append(refusals, err) }
	d.Publish(sim.Message{Topic: "secret", QoS: 1}, refused)
	b.settle()
	d.Subscribe("secret/#", 1, refused)
	b.settle()
	if len(refusals) != 2 || slices.Contains(refusals, nil) {
		t.Errorf("got %v, want two refusals", refusals)
	}
	if err := other.Publish(sim.Message{Topic: "down/x", Payload: []byte("2"), QoS: 1}); err != nil {
		t.Fatal(err)
	}
	b.settle()
	atDevice.holds(t, "down/x 2 1")
}

func TestTopicMatchingAgreesWithARegularExpression(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	pick := func(choices ...string) []string {
		picked := make([]string, r.IntN(5))
		for i := range picked {
			picked[i] = choices[r.IntN(len(choices))]
		}
		return picked
	}
	for range 2000 {
		pattern, key := pick("a", "b", "*", "#"), pick("a", "b")
		expression := strings.NewReplacer("*", ".", "#", ".*").Replace(strings.Join(pattern, ""))
		if want := regexp.MustCompile("^" + expression + "$").MatchString(strings.Join(key, "")); matchTopic(pattern, key) != want {
			t.Fatalf("%v against %v: want %t", pattern, key, want)
		}
	}
}

// opened returns a client with channel 1 open, and the reply codes of the exceptions that it gets.
func (b *bench) opened() (*Client, *[]wire.Code) {
	c, codes := connect(b.env(""), b.dial, Login{VirtualHost: "/"}), new([]wire.Code)
	c.OnCommand = func(cmd Command) {
		switch m := cmd.Method.(type) {
		case *wire.ChannelClose:
			*codes = append(*codes, m.ReplyCode)
		case *wire.ConnectionClose:
			*codes = append(*codes, m.ReplyCode)
		}
	}
	c.Start()
	b.settle()
	c.Call(1, &wire.ChannelOpen{})
	return c, codes
}

func TestMemoryIsBounded(t *testing.T) {
	publish := Command{Channel: 1, Method: &wire.BasicPublish{RoutingKey: "q"}, Body: make([]byte, 1000)}
	for name, setUp := range map[string]wire.Payload{
		"queued": &wire.BasicQos{}, "unacknowledged": &wire.BasicConsume{}, "uncommitted": &wire.TxSelect{},
	} {
		b := newBench(t, nil)
		b.broker.MaxHeld = 100_000
		c, codes := b.opened()
		c.Call(1, &wire.QueueDeclare{Queue: "q"})
		c.Call(1, setUp)
		for range 200 {
			c.Send(publish)
		}
		b.settle()
		if !slices.Equal(*codes, []wire.Code{wire.ContentTooLarge}) || b.broker.held > b.broker.MaxHeld {
			t.Errorf("%s: got %v with %d bytes held", name, *codes, b.broker.held)
		}
		c.Call(2, &wire.ChannelOpen{})
		c.Call(2, &wire.QueueDelete{Queue: "q"})
		b.settle()
		if b.broker.held != 0 {
			t.Errorf("%s: %d bytes are held with no queue left", name, b.broker.held)
		}
	}
}

func BenchmarkPublishToConsumer(b *testing.B) {
	bench := newBench(b, nil)
	var delivered int
	subscriber := newDevice(bench.env("s"), bench.dial, sim.DeviceConfig{OnMessage: func(sim.Message) { delivered++ }})
	subscriber.Subscribe("a/b", 0, nil)
	publisher := newDevice(bench.env("p"), bench.dial, sim.DeviceConfig{})
	bench.settle()
	message := sim.Message{Topic: "a/b", Payload: make([]byte, 64)}
	for sent := 1; b.Loop(); sent++ {
		publisher.Publish(message, nil)
		if sent%100 == 0 {
			bench.Run(netem.Forever, func() bool { return delivered == sent })
		}
	}
}
