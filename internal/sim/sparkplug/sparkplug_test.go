package sparkplug

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// plant is an aware broker in virtual time.
type plant struct {
	*netem.Loop
	network netem.Network
	conns   map[string]*netem.Conn // the latest of each client
}

var address = netem.Endpoint{Address: "127.0.0.1:1883"}

func newPlant(t *testing.T) *plant {
	p := &plant{Loop: netem.NewVirtual(t.Context()), conns: map[string]*netem.Conn{}}
	p.network = netem.NewVirtualNetwork(p.Loop)
	env, _ := p.client("")
	broker := newAwareBroker(env)
	if _, err := p.network.Listen(address, sp.Format, func(c *netem.Conn) { c.Handle(broker.Accept(c)) }); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *plant) client(id string) (*sim.Env, sim.Dialer) {
	return &sim.Env{Clock: p.Loop, Rand: rand.New(rand.NewPCG(1, 0)), Login: sim.Login{ClientID: id}}, func(h netem.Handler) netem.Port {
		p.conns[id] = p.network.Dial(address, sp.Format)
		p.conns[id].Handle(h)
		return p.conns[id]
	}
}

func (p *plant) pass(d time.Duration) { p.Run(p.Now()+d, nil) }

func TestNodeAndHost(t *testing.T) {
	p, config := newPlant(t), sampleNode()
	config.PrimaryHost = "scada"
	env, dial := p.client("node")
	node := newEdgeNode(env, dial, config)
	if p.pass(time.Second); node.Born {
		t.Fatal("the node was born without its host")
	}
	var heard []sp.Type
	env, dial = p.client("host")
	host := newHostApp(env, dial, hostConfig{ID: "scada", ReorderTimeout: time.Second, OnMessage: func(t sp.Topic, _ *sp.Payload) { heard = append(heard, t.Type) }})
	expect := func(when string, want ...sp.Type) {
		t.Helper()
		if p.pass(5 * time.Second); !slices.Equal(heard, want) {
			t.Errorf("%s the host heard %v, want %v", when, heard, want)
		}
		heard = nil
	}
	births := []sp.Type{sp.NBIRTH, sp.DBIRTH, sp.DBIRTH}
	expect("once online", births...)

	host.Write(sp.Topic{Group: "plant", Node: "gateway", Device: "press"}, "Enabled", sp.Bool(false))
	expect("after a write", sp.DDATA)

	node.seq++
	node.Set("", "Count", sp.Long(1))
	expect("after a gap", append([]sp.Type{sp.NDATA}, births...)...)

	p.conns["node"].Cut()
	expect("after a cut", append([]sp.Type{sp.NDEATH}, births...)...)
	if e := host.Edge("plant", "gateway"); !e.Online || e.Births[""].BdSeq().V != 1 {
		t.Errorf("the host knows the node as %+v", e)
	}

	host.Close()
	if p.pass(5 * time.Second); node.Born {
		t.Error("the node stayed without its host")
	}
}

func TestFleetDevices(t *testing.T) {
	p := newPlant(t)
	var got []string
	env, dial := p.client("reader")
	reader := newDevice(env, dial, sim.DeviceConfig{OnMessage: func(m sim.Message) { got = append(got, m.Topic+"="+string(m.Payload)) }})
	reader.Subscribe("a/+", 1, nil)
	p.pass(time.Second)
	p.conns["reader"].Cut()
	p.pass(time.Second)

	env, dial = p.client("line/1")
	writer := newDevice(env, dial, sim.DeviceConfig{})
	var errs []error
	say := func(topic, payload string) {
		writer.Publish(sim.Message{Topic: topic, Payload: []byte(payload)}, func(err error) { errs = append(errs, err) })
	}
	say("a/1", "queued")
	p.pass(time.Second)
	say("b", "unfollowed")
	say("a/2", "same")
	say("a/2", "same")
	p.pass(time.Second)
	if want := []string{"a/1=queued", "a/2=same", "a/2=same"}; !slices.Equal(got, want) || len(errs) != 4 || errors.Join(errs...) != nil {
		t.Errorf("got %q and %v, want %q", got, errs, want)
	}
	writer.Close()
	if say("a/1", "late"); len(errs) != 5 || errs[4] == nil {
		t.Errorf("a closed device took a message: %v", errs)
	}
}
