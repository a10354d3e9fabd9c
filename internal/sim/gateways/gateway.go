package gateways

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/gateway"
)

// Gateway is one protocol's way into the server.
type Gateway struct {
	// Counts are its totals since it was added.
	Counts Counts

	server         *Server
	name           string
	standalone     bool
	mountpoint     string
	authenticators []gateway.Authenticator
	limits         gateway.Limits
	faults         gateway.Faults

	running, removed bool
	listeners        []*BoundListener
	servers          map[serverKey]sim.Server
	broker           *mqtt.Broker // nil, as is front, for a standalone server of another protocol
	front            *mqtt.Front
	conns            map[*netem.Info]*conn
	arrivals         bucket
}

// Counts are totals of traffic, as the server sees it: "in" comes from clients.
type Counts struct {
	BytesIn    uint64 `json:"bytes_in"`
	BytesOut   uint64 `json:"bytes_out"`
	PacketsIn  uint64 `json:"packets_in"`
	PacketsOut uint64 `json:"packets_out"`
	// MessagesIn were published, and MessagesOut handed over for delivery.
	MessagesIn  uint64 `json:"messages_in"`
	MessagesOut uint64 `json:"messages_out"`
	// Dropped messages had a subscriber that was too far behind.
	Dropped uint64 `json:"messages_dropped"`
	// Denied are the publishes and subscriptions that were not authorised.
	Denied uint64 `json:"denied"`

	// Only a gateway has these.
	Accepted      uint64 `json:"connections_accepted,omitempty"`
	Refused       uint64 `json:"connections_refused,omitempty"`
	LoginsRefused uint64 `json:"logins_refused,omitempty"`
}

// ErrStandalone refuses what only the hub can do.
var ErrStandalone = errors.New("a standalone server checks its own logins and routes its own messages")

func (s *Server) newGateway(config gateway.Config) (*Gateway, error) {
	g := &Gateway{
		server: s, name: config.Name, standalone: config.Standalone, mountpoint: config.Mountpoint,
		servers: map[serverKey]sim.Server{}, conns: map[*netem.Info]*conn{},
	}
	if !g.standalone {
		g.broker, g.front = s.Hub, s.Hub.NewFront(g.admit)
		if l := config.Listeners; g.mountpoint == "" && len(l) > 0 && len(l[0].Protocols) > 0 {
			g.mountpoint = l[0].Protocols[0].Reference.Mountpoint
		}
	} else if g.mountpoint != "" {
		return nil, fmt.Errorf("it cannot have a mountpoint: %w", ErrStandalone)
	}
	err := cmp.Or(CheckMountpoint(g.mountpoint), g.SetLimits(config.Limits))
	g.SetFaults(config.Faults)
	for _, l := range config.Listeners {
		if g.Listener(l.Name) != nil {
			err = cmp.Or(err, fmt.Errorf("two listeners are named %s", l.Name))
		} else if err == nil {
			_, err = g.Listen(l)
		}
	}
	if err = cmp.Or(err, g.SetAuthenticators(config.Authenticators)); err == nil && !config.Stopped {
		err = g.Start()
	}
	g.removed = err != nil
	return g, err
}

// Name returns the gateway's name.
func (g *Gateway) Name() string { return g.name }

// Mountpoint returns the gateway's mountpoint, with its placeholders.
func (g *Gateway) Mountpoint() string { return g.mountpoint }

// Standalone reports whether the gateway is a server of its own.
func (g *Gateway) Standalone() bool { return g.standalone }

// Running reports whether the gateway is listening.
func (g *Gateway) Running() bool { return g.running }

// Connections is the number of its open connections, or of the addresses that it exchanges datagrams with.
func (g *Gateway) Connections() int { return len(g.conns) }

// Start binds all the listeners, or none.
func (g *Gateway) Start() error {
	if g.running {
		return nil
	}
	for _, l := range g.listeners {
		if err := l.bind(); err != nil {
			g.Stop()
			return err
		}
	}
	g.running = true
	return nil
}

// Stop ends every session and connection, and frees the ports.
func (g *Gateway) Stop() {
	g.running = false
	for _, c := range g.Clients() {
		c.evict(stopping)
	}
	for _, l := range g.listeners {
		l.unbind()
	}
}

// SetAuthenticators replaces the chain. Clients that are in stay in.
func (g *Gateway) SetAuthenticators(chain []gateway.Authenticator) error {
	if g.front == nil && len(chain) > 0 {
		return fmt.Errorf("it cannot have authenticators: %w", ErrStandalone)
	}
	g.authenticators = chain
	return nil
}

// connections returns the open ones, oldest first.
func (g *Gateway) connections() []*conn {
	return slices.SortedFunc(maps.Values(g.conns), func(a, b *conn) int { return cmp.Compare(a.serial, b.serial) })
}

type serverKey struct {
	reference *sim.Reference
	params    string
}

// serverOf returns the protocol's server. Listeners share it, and so its state, where their parameters allow.
func (g *Gateway) serverOf(p gateway.Protocol) sim.Server {
	key := serverKey{p.Reference, fmt.Sprint(p.Env.Params)}
	if server := cmp.Or(g.servers[key], g.servers[serverKey{reference: p.Reference}]); server != nil {
		return server
	}
	env := p.Env
	env.Clock, env.Rand, env.Quirks = clock{g.server.loop, g}, g.server.rand, slices.Concat(env.Quirks, g.server.options.Quirks)
	env.Memory = g.server.loop.Memory
	if !g.standalone {
		env.Hub, env.Users = hub{g}, nil
	}
	server := p.Reference.NewServer(&env)
	// A protocol whose server is an MQTT broker needs no gateway but the front.
	if broker, ok := server.(*mqtt.Broker); ok {
		if g.front == nil {
			g.broker, g.front = broker, broker.NewFront(g.admit)
		}
		server = g.front.Server(broker.Env)
	} else if g.standalone {
		key.params = ""
	}
	g.servers[key] = server
	return server
}

// clock lets the timers of a gateway that was removed die out.
type clock struct {
	*netem.Loop
	gateway *Gateway
}

func (c clock) After(d time.Duration, f func()) *netem.Timer {
	return c.Loop.After(d, func() {
		if !c.gateway.removed {
			f()
		}
	})
}
