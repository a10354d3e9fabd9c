package specs

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/traces"
	"github.com/mqdrill/mqdrill/internal/specs/pacing"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/internal/specs/stalls"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Target is one suite at one address.
type Target struct {
	Suite  *Suite
	Scheme Scheme
	// URL is as the user gave it, without credentials.
	URL string
	// Side is the side that the target plays. For a client, Endpoint is where we listen.
	Side     codec.Side
	Endpoint netem.Endpoint
	Host     string
	// Group is the multicast group that the URL names. Only the listeners and connections that take part in it add it to the endpoint.
	Group netem.Group
	// Path is the URL's, decoded. Over WebSocket it is the endpoint's, and this is ?path=.
	Path string
	// Params are the URL's parameters, with their defaults. "version" is there only if it was given.
	Params             map[string]string
	Username, Password string
	Profile            *profiles.Profile
	Values             Values
	Secrets            traces.Secrets

	// Ends are the servers that the target of a [Span] is made of. It has no scheme or endpoint of its own.
	Ends []*Target
	// Planned are the specs of what the profile claims of them.
	Planned []*Spec

	// Nodes are the servers of a cluster. The target's own endpoint is that of the first.
	Nodes []*Target
	// Server, if set, starts and stops the target.
	Server *shell.Server

	// Reference is set when the target is our own peer, in virtual time.
	Reference bool
	// Exec starts a client for each spec that the profile has no action for.
	Exec string
	// Adapter is like Exec, but starts a program that takes commands and reports what its application saw.
	Adapter string
	// Pacer spaces out our connections. The targets of one URL share it.
	Pacer *pacing.Pacer
	// Waits, if set, is shared by the jobs of a run.
	Waits *stalls.Ledger
	// Strained, if set, reports whether the server has lately been much slower than it can be, as under our own load.
	Strained func() bool
	// Heard, if set, is called at each packet of the target's, by any session.
	Heard func()

	// Facts and RTT are what the suite's Hello learned.
	Facts map[string]string
	RTT   time.Duration
}

// Specs returns the specs that are meant for the target.
func (t *Target) Specs() []*Spec {
	if t.Suite.Span != nil {
		return slices.Clone(t.Planned)
	}
	return slices.DeleteFunc(t.Suite.Specs(), func(s *Spec) bool { return !t.selects(s) })
}

// selects reports whether a spec is meant for the target's side, dialect and role.
func (t *Target) selects(spec *Spec) bool {
	if spec.Secure && (t.Reference || !slices.Contains(spec.Schemes, t.Scheme.Name)) {
		return false
	}
	if spec.Multicast && !t.Reference && !t.Group.Named() {
		return false
	}
	for param, value := range spec.Params {
		if t.Params[param] != value {
			return false
		}
	}
	return spec.Side == t.Side
}

// Datagram reports whether the transport is UDP or DTLS.
func (t *Target) Datagram() bool { return t.Scheme.Transport == netem.UDP }

// KnownToLack reports whether the profile disclaims the feature with this key, or the target has shown that it lacks it.
func (t *Target) KnownToLack(key string) bool {
	return t.Values[key] == "false" || t.Facts[key] == "false"
}

// Loopback reports whether the target is on this machine.
func (t *Target) Loopback() bool {
	addr, err := netip.ParseAddr(t.Host)
	return t.Host == "localhost" || err == nil && addr.IsLoopback()
}

// Physical reports whether the target is a client that we do not start ourselves.
func (t *Target) Physical() bool {
	return t.Side == codec.Client && !t.Reference && t.Exec == "" && t.Adapter == "" && len(t.Profile.Actions) == 0
}

// Env returns the surroundings of a reference peer that talks to the target or stands in for it.
func (t *Target) Env(clock netem.Clock, r *rand.Rand) *sim.Env {
	env := &sim.Env{
		Clock: clock, Rand: r, Params: t.Params, Path: t.Path, Settings: t.Values,
		Login: sim.Login{Username: t.Username, Password: t.Password},
	}
	if t.Username != "" {
		env.Users = map[string]string{t.Username: t.Password}
		if second := t.Values[profiles.SecondUsername.Key]; second != "" {
			env.Users[second] = t.Values[profiles.SecondPassword.Key]
		}
	}
	return env
}
