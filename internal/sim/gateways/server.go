// Package gateways serves many protocols from one process, and lets messages cross between them.
//
// One MQTT broker is the hub. Each [Gateway] is a front on it, with listeners, limits,
// authenticators, client identifiers and a mountpoint of its own. The package knows no
// other protocol: those reach the hub through [sim.Hub].
//
// Everything runs on one [netem.Loop], in real or virtual time, and has no lock.
// From another goroutine, call it inside [netem.Loop.Do].
package gateways

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/gateway"
)

// Options are what all the gateways of a server share.
type Options struct {
	Seed uint64
	// Rules authorise topics. The first that applies decides, and if none does, the topic is allowed.
	Rules []Rule
	// Quirks are defects and variants, of the hub and of every protocol's server.
	Quirks []string
	// Settings are the hub's, as in [sim.Env].
	Settings map[string]string
}

// Server is a hub and its gateways.
type Server struct {
	// Hub routes the messages of every gateway that is not standalone.
	Hub *mqtt.Broker

	options  Options
	loop     *netem.Loop
	network  netem.Network
	rand     *rand.Rand
	gateways []*Gateway
	current  *conn   // the connection whose packet is being handled
	receiver *Client // the guest that is being given a message
	serial   uint64

	hooks  []func(gateway.Event)
	events []gateway.Event
	herald *netem.Timer // pending while there are events
}

// New returns a server with no gateway yet.
func New(loop *netem.Loop, network netem.Network, options Options) (*Server, error) {
	for i, rule := range options.Rules {
		if err := rule.check(); err != nil {
			return nil, fmt.Errorf("rule %d: %w", i+1, err)
		}
	}
	s := &Server{options: options, loop: loop, network: network, rand: rand.New(rand.NewPCG(options.Seed, 0))}
	s.Hub = mqtt.NewBroker(&sim.Env{Clock: loop, Memory: loop.Memory, Rand: s.rand, Quirks: options.Quirks, Settings: options.Settings}, func(p *mqtt.Parts) {
		// Enhanced authentication would pass by the gateways' authenticators.
		p.Challenger = func(*mqtt.Conn, string) mqtt.Challenger { return nil }
	})
	return s, nil
}

// Loop returns the loop that the server runs on.
func (s *Server) Loop() *netem.Loop { return s.loop }

// A name goes into topics, URL paths and metrics as it is.
var names = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

func checkName(name string) error {
	if !names.MatchString(name) {
		return fmt.Errorf("the name %.70q is not up to 64 ASCII letters, digits and _ . -, starting with a letter or digit", name)
	}
	return nil
}

// Add starts a gateway. If it fails, nothing is left of it.
func (s *Server) Add(config gateway.Config) (*Gateway, error) {
	if err := checkName(config.Name); err != nil {
		return nil, err
	}
	if s.Gateway(config.Name) != nil {
		return nil, fmt.Errorf("there is already a gateway %s", config.Name)
	}
	g, err := s.newGateway(config)
	if err != nil {
		return nil, err
	}
	s.gateways = append(s.gateways, g)
	return g, nil
}

// Remove stops a gateway for good.
func (s *Server) Remove(g *Gateway) {
	g.Stop()
	g.removed = true
	s.gateways = slices.DeleteFunc(slices.Clone(s.gateways), func(other *Gateway) bool { return other == g })
}

// Gateways returns the gateways in the order in which they were added.
func (s *Server) Gateways() []*Gateway { return s.gateways }

// Gateway returns the gateway of that name, or nil.
func (s *Server) Gateway(name string) *Gateway {
	if i := slices.IndexFunc(s.gateways, func(g *Gateway) bool { return g.name == name }); i >= 0 {
		return s.gateways[i]
	}
	return nil
}

// Publish sends a message of the server's own through the hub. No rule or mountpoint applies to it.
func (s *Server) Publish(m sim.Message) error {
	if err := wire.V5.CheckTopic(m.Topic); err != nil {
		return err
	}
	return s.Hub.Inject(m, nil)
}

// Close stops every gateway.
func (s *Server) Close() {
	for _, g := range s.gateways {
		g.Stop()
	}
	s.announce()
}
