package amqp10

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// bench is a broker on a virtual network.
type bench struct {
	*broker
	loop    *netem.Loop
	network netem.Network
}

var brokerAt = netem.Endpoint{Address: "127.0.0.1:5672"}

func newBench(t testing.TB, gateway bool) *bench {
	loop := netem.NewVirtual(t.Context())
	t.Cleanup(loop.Close)
	env := &sim.Env{Clock: loop, Rand: rand.New(rand.NewPCG(1, 0))}
	if hub := *env; gateway {
		env.Hub = mqtt.NewBroker(&hub)
	}
	b := &bench{newBroker(env).(*broker), loop, netem.NewVirtualNetwork(loop)}
	if _, err := b.network.Listen(brokerAt, wire.Format{}, func(c *netem.Conn) { c.Handle(b.Accept(c)) }); err != nil {
		t.Fatal(err)
	}
	return b
}

func (b *bench) run(d time.Duration) { b.loop.Run(b.loop.Now()+d, nil) }

func (b *bench) device(name string, config sim.DeviceConfig, faults ...*netem.Fault) sim.Device {
	env := &sim.Env{Clock: b.loop, Rand: b.env.Rand, Login: sim.Login{ClientID: name}}
	return newDevice(env, func(h netem.Handler) netem.Port {
		c := b.network.Dial(brokerAt, wire.Format{})
		c.Handle(h)
		c.Aim(faults...)
		return c
	}, config)
}

func collect(into *[]string) sim.DeviceConfig {
	return sim.DeviceConfig{OnMessage: func(m sim.Message) {
		*into = append(*into, m.Topic+" "+string(m.Payload)+" "+strconv.Itoa(int(m.QoS)))
	}}
}

func TestADeviceSendsAgainAfterACut(t *testing.T) {
	b := newBench(t, false)
	var got []string
	b.device("sink", collect(&got)).Subscribe("a", 1, nil)
	source := b.device("source", sim.DeviceConfig{}, netem.CutBefore(netem.From(codec.Client, "transfer").Nth(2)))
	var outcomes []error
	for _, payload := range []string{"1", "2", "3"} {
		source.Publish(sim.Message{Topic: "a", Payload: []byte(payload), QoS: 1}, func(err error) { outcomes = append(outcomes, err) })
	}
	b.run(time.Minute)
	// The first was cut off from its outcome, so it comes twice.
	if want := []string{"a 1 1", "a 1 1", "a 2 1", "a 3 1"}; !slices.Equal(got, want) || !slices.Equal(outcomes, make([]error, 3)) {
		t.Errorf("got %q with the outcomes %v, want %q", got, outcomes, want)
	}
}

func TestTheGatewayMapsAddressesToTopics(t *testing.T) {
	b := newBench(t, true)
	var got []string
	var states []error
	config := collect(&got)
	config.OnState = func(down error) { states = append(states, down) }
	sink, source := b.device("sink", config), b.device("source", sim.DeviceConfig{})
	var badFilter, badTopic error
	sink.Subscribe("a/+", 1, nil)
	sink.Subscribe("a/#/b", 1, func(err error) { badFilter = err })
	b.run(time.Second)
	source.Publish(sim.Message{Topic: "a/b", Payload: []byte("on"), QoS: 1}, nil)
	source.Publish(sim.Message{Topic: "a/b/c", Payload: []byte("off"), QoS: 1}, nil)
	source.Publish(sim.Message{Topic: "a/#", QoS: 1}, func(err error) { badTopic = err })
	b.run(time.Second)
	if want := []string{"a/b on 1"}; !slices.Equal(got, want) || badFilter == nil || badTopic == nil {
		t.Errorf("got %q, want %q; a bad filter gave %v and a bad topic %v", got, want, badFilter, badTopic)
	}
	b.device("sink", sim.DeviceConfig{})
	b.run(100 * time.Millisecond)
	if len(states) != 2 || states[1] == nil {
		t.Errorf("a second client with its id left the first in the states %v", states)
	}
}

func TestAQueueIsBounded(t *testing.T) {
	b := newBench(t, false)
	source, refused := b.device("source", sim.DeviceConfig{}), 0
	for range 40 {
		source.Publish(sim.Message{Topic: "a", Payload: make([]byte, 1e6), QoS: 1}, func(err error) {
			if err != nil {
				refused++
			}
		})
	}
	b.run(time.Second)
	if b.stored > maxQueued || refused != 40-maxQueued/1_000_000 {
		t.Errorf("%d bytes are stored, and %d messages were refused", b.stored, refused)
	}
}

// port is a client's connection that is joined straight to a broker.
type port struct {
	t    *testing.T
	info netem.Info
}

func (p *port) Send(data []byte) {
	if _, err := wire.Decode(data); err != nil {
		p.t.Fatalf("the broker sent %x: %v", data, err)
	}
}
func (*port) Close()              {}
func (*port) Reset()              {}
func (*port) Backlog() int        { return 0 }
func (p *port) Info() *netem.Info { return &p.info }

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// anyFrame draws on so few names and numbers that its frames often meet, in any order.
func anyFrame(r *rand.Rand, attached *[3]bool) wire.Composite {
	handle, few, tag := r.Uint32N(3), r.Uint32N(4), []byte{byte(r.IntN(3))}
	txn := []byte(strconv.Itoa(r.IntN(12)))
	state := pick[wire.State](r, nil, nil, &wire.Accepted{}, &wire.Released{}, &wire.Modified{UndeliverableHere: true}, &wire.Received{SectionNumber: few},
		&wire.TransactionalState{TxnID: txn, Outcome: &wire.Accepted{}})
	chance := func() bool { return r.IntN(4) == 0 }
	if !attached[handle] {
		attached[handle] = true
		node := wire.Node{Address: "q", ExpiryPolicy: pick(r, "", wire.ExpireOnLinkDetach, wire.ExpireOnConnectionClose), Timeout: few}
		return &wire.Attach{Name: pick(r, "a", "b", "c", "d"), Handle: handle, Role: handle == 0, RcvSettleMode: pick(r, wire.First, wire.Second),
			Source: &wire.Source{Node: node, DistributionMode: pick(r, "", "", wire.Copy)}, InitialDeliveryCount: wire.Some(few),
			Target:    pick[wire.Terminus](r, &wire.Target{Node: node}, &wire.Target{Node: node}, &wire.Coordinator{}),
			Unsettled: pick(r, nil, []wire.UnsettledDelivery{{Tag: tag, State: state}}), IncompleteUnsettled: r.IntN(16) == 0}
	}
	switch n := r.IntN(10); {
	case n == 0:
		attached[handle] = false
		return &wire.Detach{Handle: handle, Closed: chance()}
	case n < 3:
		return &wire.Disposition{Role: pick(r, wire.Sender, wire.Receiver), Last: wire.Some(few), Settled: !chance(), State: state}
	case handle == 0:
		return &wire.Flow{IncomingWindow: 3 * few, Handle: wire.Some(handle), LinkCredit: wire.Some(3 * few), Drain: chance(), Echo: chance()}
	}
	body := pick[wire.Value](r, nil, wire.Encode(&wire.Declare{}), wire.Encode(&wire.Discharge{TxnID: txn, Fail: chance()}))
	return &wire.Transfer{Handle: handle, DeliveryID: wire.Some(few), DeliveryTag: tag, Settled: wire.Some(chance()), More: r.IntN(16) == 0,
		Resume: chance(), Aborted: r.IntN(16) == 0, State: state, Payload: (&wire.Message{Value: body}).Bytes()}
}

func TestTheBrokerTakesFramesInAnyOrderAndKeepsNothing(t *testing.T) {
	for seed := range uint64(600) {
		r := rand.New(rand.NewPCG(seed, 0))
		b := newBench(t, seed%5 == 0)
		var clients [3]netem.Handler
		var attached [3][3]bool
		for range 90 {
			i := r.IntN(len(clients))
			if clients[i] == nil {
				clients[i], attached[i] = b.Accept(&port{t: t}), [3]bool{}
				for _, body := range []wire.Composite{wire.HeaderFor(wire.ProtocolAMQP), &wire.Open{ContainerID: pick(r, "x", "y")}, &wire.Begin{IncomingWindow: 9}} {
					clients[i].Receive(wire.Packet{Body: body}.Bytes())
				}
			}
			clients[i].Receive(wire.Packet{Body: anyFrame(r, &attached[i])}.Bytes())
			b.run(time.Millisecond)
			if r.IntN(12) == 0 {
				clients[i].Closed(netem.ErrReset)
				clients[i] = nil
			}
		}
		for _, c := range clients {
			if c != nil {
				c.Closed(netem.ErrReset)
			}
		}
		b.run(time.Minute)
		b.Restart()
		if b.stored != 0 || b.retained != 0 || len(b.queues)+len(b.termini) != 0 {
			t.Fatalf("seed %d: it still counts %d bytes and %d suspended termini, and has %d queues and %d termini",
				seed, b.stored, b.retained, len(b.queues), len(b.termini))
		}
	}
}

func BenchmarkOneSenderToOneReceiver(b *testing.B) {
	bench, received := newBench(b, false), 0
	bench.device("sink", sim.DeviceConfig{OnMessage: func(sim.Message) { received++ }}).Subscribe("a", 1, nil)
	source, m := bench.device("source", sim.DeviceConfig{}), sim.Message{Topic: "a", Payload: make([]byte, 64), QoS: 1}
	for sent := 1; b.Loop(); sent++ {
		source.Publish(m, nil)
		if sent%1000 == 0 {
			bench.loop.Run(netem.Forever, func() bool { return received == sent })
		}
	}
}
