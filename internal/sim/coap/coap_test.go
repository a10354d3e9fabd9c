package coap

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// world is a server, with a way to reach it over some link, in virtual time.
type world struct {
	*netem.Loop
	seed  uint64
	dial  sim.Dialer
	conns []*netem.Conn
}

func newWorld(t *testing.T, transport netem.Transport, net string, seed uint64, accept func(netem.Port) netem.Handler) *world {
	w := &world{Loop: netem.NewVirtual(t.Context()), seed: seed}
	network, at := netem.NewVirtualNetwork(w.Loop), netem.Endpoint{Transport: transport, Address: "127.0.0.1:5683"}
	format := coap.Format{Stream: transport != netem.UDP}
	link, err := netem.ParseLink(net)
	if _, listenErr := network.Listen(at, format, func(c *netem.Conn) { c.Handle(accept(c)) }); errors.Join(err, listenErr) != nil {
		t.Fatal(err, listenErr)
	}
	w.dial = func(h netem.Handler) netem.Port {
		c := network.Dial(at, format)
		c.Handle(h)
		c.Impair(link, seed+uint64(len(w.conns)))
		w.conns = append(w.conns, c)
		return c
	}
	return w
}

func (w *world) env(login sim.Login) *sim.Env {
	w.seed++
	return &sim.Env{Clock: w, Rand: rand.New(rand.NewPCG(w.seed, 1)), Login: login}
}

func (w *world) pass(d time.Duration) { w.Run(w.Now()+d, nil) }

func TestBothEndsAskAndServe(t *testing.T) {
	for seed := range uint64(40) {
		var w *world
		var far *Endpoint
		runs := map[string]int{}
		echo := func(x *Exchange) {
			runs[x.Request.Options.Path()]++
			respond := func() { x.Respond(coap.Message{Code: coap.Changed, Payload: bytes.ToUpper(x.Request.Payload)}) }
			if seed%4 < 2 {
				respond()
			} else {
				w.After(time.Second, respond)
			}
		}
		w = newWorld(t, []netem.Transport{netem.UDP, netem.TCP}[seed%2], "lossy", seed, func(port netem.Port) netem.Handler {
			far = NewEndpoint(w, port, Config{Rand: w.env(sim.Login{}).Rand, Handler: echo, BlockSize: 128})
			return far
		})
		near := Dial(w, w.dial, Config{Rand: w.env(sim.Login{}).Rand, Handler: echo})
		var answered int
		ask := func(e *Endpoint, path string) {
			m := coap.Request(coap.POST, path)
			m.Payload = Lines(path, 1500)
			e.Request(m, func(got coap.Message, err error) {
				answered++
				if err != nil || !bytes.Equal(got.Payload, bytes.ToUpper(m.Payload)) || runs[path] != 1 {
					t.Errorf("seed %d: %s ran %d times, and gave %v %s: %v", seed, path, runs[path], got.Code, codec.Brief(got.Payload), err)
				}
			})
		}
		ask(near, "/a")
		ask(near, "/b")
		w.Run(time.Minute, func() bool { return far != nil })
		ask(far, "/c")
		w.pass(time.Hour)
		if answered != 3 {
			t.Errorf("seed %d: %d of 3 requests were answered", seed, answered)
		}
	}
}

func TestObserverEndsWithTheLatestWholeState(t *testing.T) {
	for seed := range uint64(20) {
		var resources *resourceTree
		var w *world
		w = newWorld(t, netem.UDP, "lossy", seed, func(port netem.Port) netem.Handler {
			return NewEndpoint(w, port, Config{Rand: w.env(sim.Login{}).Rand, Handler: resources.Serve, BlockSize: 64})
		})
		resources = newResourceTree(w)
		resources.store("/r", coap.Message{Payload: Lines("0", 200)})
		var seen []byte
		Dial(w, w.dial, Config{Rand: w.env(sim.Login{}).Rand}).Observe(coap.Request(coap.GET, "/r"), func(m coap.Message, err error) {
			if err == nil && !bytes.Equal(m.Payload, Lines(string(m.Payload[:1]), 200)) {
				t.Errorf("seed %d: the blocks of two states were joined: %q", seed, m.Payload)
			} else if err == nil {
				seen = append(seen, m.Payload[0])
			}
		})
		for state := range 9 {
			w.pass(time.Second)
			resources.store("/r", coap.Message{Payload: Lines(fmt.Sprint(state+1), 200)})
		}
		w.pass(time.Hour)
		if !slices.IsSorted(seen) || !bytes.HasSuffix(seen, []byte("9")) {
			t.Errorf("seed %d: it saw the states %s", seed, seen)
		}
	}
}

func TestCancelOutlastsACrossingNotification(t *testing.T) {
	for seed := range uint64(40) {
		var resources *resourceTree
		var w *world
		w = newWorld(t, []netem.Transport{netem.UDP, netem.TCP}[seed%2], "lossy", seed, func(port netem.Port) netem.Handler {
			return NewEndpoint(w, port, Config{Rand: w.env(sim.Login{}).Rand, Handler: resources.Serve})
		})
		resources = newResourceTree(w)
		resources.store("/r", coap.Message{Payload: []byte("old")})
		o := Dial(w, w.dial, Config{Rand: w.env(sim.Login{}).Rand}).Observe(coap.Request(coap.GET, "/r"), func(coap.Message, error) {})
		w.pass(time.Minute)
		resources.store("/r", coap.Message{Payload: []byte("new")})
		var got coap.Message
		o.Cancel(func(m coap.Message, _ error) { got = m })
		w.pass(time.Hour)
		if got.Code != coap.Content || got.Options.Has(coap.Observe) || len(resources.byPath["/r"].observers) > 0 {
			t.Errorf("seed %d: got %s, and %d observers are left", seed, coap.UDP.Summary(got), len(resources.byPath["/r"].observers))
		}
	}
}

func gateway(t *testing.T, transport netem.Transport, net string) *world {
	var server sim.Server
	w := newWorld(t, transport, net, 1, func(port netem.Port) netem.Handler { return server.Accept(port) })
	hub, env := w.env(sim.Login{}), w.env(sim.Login{})
	hub.Users = map[string]string{"user": "secret"}
	env.Hub = mqtt.NewBroker(hub)
	server = newServer(env)
	return w
}

func TestDevicesMeetThroughTheGateway(t *testing.T) {
	for _, transport := range []netem.Transport{netem.UDP, netem.TCP} {
		w := gateway(t, transport, "lossy")
		var got, want []string
		login := func(id string) *sim.Env { return w.env(sim.Login{ClientID: id, Username: "user", Password: "secret"}) }
		subscriber := newDevice(login("sub"), w.dial, sim.DeviceConfig{KeepAlive: 30 * time.Second, OnMessage: func(m sim.Message) {
			got = append(got, m.Topic+" "+string(m.Payload))
		}})
		subscriber.Subscribe("air/+", 1, nil)
		publisher := newDevice(login("pub"), w.dial, sim.DeviceConfig{})
		var acknowledged int
		for round := range 2 {
			w.pass(5 * time.Minute)
			for n := range 20 {
				m := sim.Message{Topic: fmt.Sprint("air/", round), Payload: fmt.Append(nil, n), QoS: 1}
				want = append(want, m.Topic+" "+string(m.Payload))
				publisher.Publish(m, func(err error) {
					if err == nil {
						acknowledged++
					}
				})
			}
			publisher.Publish(sim.Message{Topic: "water/0"}, nil)
			w.pass(5 * time.Minute)
			for _, c := range w.conns {
				c.Cut()
			}
		}
		if !slices.Equal(got, want) || acknowledged != len(want) {
			t.Errorf("transport %d: %d acknowledged, and got %q", transport, acknowledged, got)
		}
		subscriber.Close()
		publisher.Close()
	}
}

func TestGatewayLeavesLoginsToTheHub(t *testing.T) {
	w := gateway(t, netem.UDP, "")
	var state error
	newDevice(w.env(sim.Login{Username: "user", Password: "wrong"}), w.dial, sim.DeviceConfig{OnState: func(down error) { state = down }})
	w.pass(time.Second / 4)
	if !errors.Is(state, sim.ErrDenied) {
		t.Errorf("a wrong password led to %v", state)
	}
}
