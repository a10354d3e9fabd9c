package serve_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/sim/gateways"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/serve"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	_ "github.com/mqdrill/mqdrill/specs/all"
)

// world is a configuration that runs in virtual time.
type world struct {
	*testing.T
	*gateways.Server
	network netem.Network
}

func start(t *testing.T, format string, args ...any) *world {
	t.Helper()
	config, err := serve.Parse(fmt.Sprintf(format, args...))
	if err != nil {
		t.Fatal(err)
	}
	return startConfig(t, config)
}

func startConfig(t *testing.T, config *serve.Config) *world {
	t.Helper()
	loop := netem.NewVirtual(t.Context())
	w := &world{T: t, network: netem.NewVirtualNetwork(loop)}
	service, err := serve.Start(loop, w.network, config, serve.Options{})
	if err != nil {
		t.Fatal(err)
	}
	w.Server = service.Server()
	return w
}

func (w *world) wait(d time.Duration) { w.Loop().Run(w.Loop().Now()+d, nil) }
func (w *world) settle()              { w.wait(200 * time.Millisecond) }

// target is a gateway's first listener, in the newest version that it serves.
func (w *world) target(name string) *specs.Target {
	targets, err := protocols.ParseURL(w.Gateway(name).Listeners()[0].URL, new(profiles.Profile))
	if err != nil {
		w.Fatal(err)
	}
	return targets[len(targets)-1]
}

// device is a protocol's reference device, and what it has seen.
type device struct {
	sim.Device
	w     *world
	conn  *netem.Conn // its latest
	up    bool
	downs int
	got   []sim.Message
}

func named(id string) sim.Login { return sim.Login{ClientID: id} }

func (w *world) device(name string, login sim.Login, adjust ...func(*sim.DeviceConfig)) *device {
	d := w.dial(w.target(name), login, adjust...)
	w.settle()
	return d
}

func (w *world) dial(target *specs.Target, login sim.Login, adjust ...func(*sim.DeviceConfig)) *device {
	d := &device{w: w}
	env := target.Env(w.Loop(), rand.New(rand.NewPCG(uint64(w.Loop().Now()), 1)))
	env.Login = login
	config := sim.DeviceConfig{
		OnState: func(down error) {
			if d.up = down == nil; !d.up {
				d.downs++
			}
		},
		OnMessage: func(m sim.Message) {
			m.Payload = slices.Clone(m.Payload)
			d.got = append(d.got, m)
		},
	}
	for _, f := range adjust {
		f(&config)
	}
	d.Device = target.Suite.Reference.NewDevice(env, func(h netem.Handler) netem.Port {
		d.conn = w.network.Dial(target.Endpoint, target.Scheme.Format)
		d.conn.Handle(h)
		return d.conn
	}, config)
	return d
}

func persistent(c *sim.DeviceConfig) { c.Persistent = true }

// subscribe reports whether the subscription was granted.
func (d *device) subscribe(filter string) (granted bool) {
	d.Subscribe(filter, 1, func(err error) { granted = err == nil })
	d.w.settle()
	return granted
}

func (d *device) publish(topics ...string) {
	for _, topic := range topics {
		d.Publish(sim.Message{Topic: topic, Payload: []byte("x"), QoS: 1}, nil)
	}
	d.w.settle()
}

// want checks the topics of what has come since it was last called.
func (d *device) want(topics ...string) {
	d.w.Helper()
	var got []string
	for _, m := range d.got {
		got = append(got, m.Topic)
	}
	if d.got = nil; !slices.Equal(got, topics) {
		d.w.Errorf("got %q, want %q", got, topics)
	}
}
