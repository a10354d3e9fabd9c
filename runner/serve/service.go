package serve

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"

	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/sim/gateways"
	"github.com/mqdrill/mqdrill/internal/specs/listeners"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/gateway"
	"github.com/mqdrill/mqdrill/specs"
)

// Options are what the command line adds to a configuration. The zero value will do.
type Options struct {
	Seed    uint64
	Defects []string
	// Profile gives the keys of listeners that have none, the protocols' settings, and the credentials of standalone servers.
	Profile *profiles.Profile
}

// Service is a configuration that is running. It is used on its loop only: from another goroutine, call it inside [netem.Loop.Do].
type Service struct {
	server  *gateways.Server
	profile *profiles.Profile
	dir     string
	records map[*gateways.Gateway]*record
}

// record is a gateway as it was last configured. Its listeners are the running ones.
type record struct {
	Gateway
	protocol string
}

// Start binds a configuration's listeners, or none of them. It leaves the API to [Service.ListenAPI].
func Start(loop *netem.Loop, network netem.Network, config *Config, options Options) (*Service, error) {
	s := &Service{profile: cmp.Or(options.Profile, new(profiles.Profile)), dir: config.Dir, records: map[*gateways.Gateway]*record{}}
	rules, err := resolveAll("rule", config.Rules, Rule.resolve)
	if err != nil {
		return nil, err
	}
	fixtures := map[string]string{}
	for key, value := range s.profile.Fixtures {
		fixtures[key] = value.Text
	}
	if s.server, err = gateways.New(loop, network, gateways.Options{Seed: options.Seed, Rules: rules, Quirks: options.Defects, Settings: fixtures}); err != nil {
		return nil, err
	}
	for i, g := range config.Gateways {
		if _, err := s.configure(g); err != nil {
			s.Close()
			return nil, fmt.Errorf("gateway %s: %w", cmp.Or(string(g.Name), fmt.Sprint(i+1)), err)
		}
	}
	return s, nil
}

// Add starts a gateway. If it fails, nothing is left of it.
func (s *Service) Add(config gateway.Config) (gateway.Gateway, error) {
	g, err := s.server.Add(config)
	if err != nil {
		return nil, err
	}
	return g, nil
}

// Gateways returns the gateways in the order in which they were added.
func (s *Service) Gateways() (all []gateway.Gateway) {
	for _, g := range s.server.Gateways() {
		all = append(all, g)
	}
	return all
}

// OnEvent adds a hook. It runs on the loop just after what it is told of, and may use the service, but must not block.
func (s *Service) OnEvent(hook func(gateway.Event)) { s.server.OnEvent(hook) }

// Publish sends a message of the service's own through the hub. No rule or mountpoint applies to it.
func (s *Service) Publish(m sim.Message) error { return s.server.Publish(m) }

// Relieve frees memory by ending the clients that hold the most, and returns how many it has ended.
func (s *Service) Relieve(shortage memory.Shortage) int { return s.server.Relieve(shortage) }

// Close stops every gateway.
func (s *Service) Close() { s.server.Close() }

// configure adds a gateway for a protocol in the protocol table.
func (s *Service) configure(config Gateway) (*gateways.Gateway, error) {
	if len(config.Listeners) == 0 {
		return nil, errors.New("it needs listeners, each with a url")
	}
	r := &record{Gateway: config}
	listeners, err := resolveAll("listener", config.Listeners, func(l Listener) (gateway.Listener, error) { return s.listener(r, l) })
	chain, chainErr := resolveChain(config.Authenticators)
	limits, limitsErr := config.Limits.resolve()
	faults, faultsErr := config.Faults.resolve()
	if err := cmp.Or(err, chainErr, limitsErr, faultsErr); err != nil {
		return nil, err
	}
	g, err := s.server.Add(gateway.Config{
		Name: cmp.Or(string(config.Name), r.protocol), Listeners: listeners, Standalone: config.Standalone, Stopped: config.Stopped,
		Mountpoint: string(config.Mountpoint), Authenticators: chain, Limits: limits, Faults: faults,
	})
	if err == nil {
		r.Listeners, s.records[g] = nil, r
	}
	return g, err
}

// protocolOf names the protocol of one URL's targets, whatever its version and transport.
func protocolOf(targets []*specs.Target) string { return targets[0].Suite.Schemes[0].Name }

func (s *Service) listener(r *record, l Listener) (gateway.Listener, error) {
	profile := *s.profile
	if k := l.TLS; k != nil {
		text := func(t Text) userfile.Value { return userfile.Value{Text: string(t)} }
		profile.Path = filepath.Join(s.dir, "file") // relative paths start beside it
		profile.TLS = profiles.TLS{
			Cert: text(k.Cert), Key: text(k.Key), CA: text(k.CA),
			PSKIdentity: text(k.PSKIdentity), PSK: text(Text(k.PSK)), PSKHex: text(Text(k.PSKHex)),
		}
	}
	targets, err := protocols.ParseURL(string(l.URL), &profile)
	if err != nil {
		return gateway.Listener{}, err
	}
	switch r.protocol = cmp.Or(r.protocol, protocolOf(targets)); {
	case r.protocol != protocolOf(targets):
		err = fmt.Errorf("the gateway speaks %s; %s needs one of its own", r.protocol, protocolOf(targets))
	case l.TLS != nil && !targets[0].Scheme.Secure:
		err = fmt.Errorf("it has tls, but %s is not a secure scheme", targets[0].Scheme.Name)
	case !r.Standalone && targets[0].Username+targets[0].Password != "" && len(r.Authenticators) == 0:
		err = errors.New("credentials in the URL or the profile would not be checked; give the gateway authenticators")
	default:
		settings := map[string]string{}
		for key, value := range r.Settings {
			settings[key] = string(value)
		}
		err = protocols.Override(targets, settings)
	}
	listener := listeners.ForGateway(targets)
	listener.Name = string(l.Name)
	return listener, err
}

// shown returns the settings that are no secret.
func shown(settings map[string]Text) map[string]Text {
	settings = maps.Clone(settings)
	for _, suite := range protocols.Table() {
		for _, s := range suite.Settings {
			if s.Secret {
				delete(settings, s.Key)
			}
		}
	}
	return settings
}
