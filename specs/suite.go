// Package specs says what conforming means. It holds the protocol table, the
// language that specs are written in, the harness for monitors, and the target
// that they run against. The suites themselves are its subpackages.
package specs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/vectors"
)

// Suite is one row of the protocol table. Every command works from it alone.
type Suite struct {
	Name      string // "mqtt311"
	Standard  string // "MQTT 3.1.1"
	Catalogue *Catalogue

	// Schemes are its URL schemes. The first is the usual one.
	Schemes []Scheme
	// Version is the value of ?version= that picks it, where suites share schemes.
	Version string
	// Params are the other URL parameters and their values, the default first.
	Params map[string][]string
	// Dialects are the formats that the values of the parameter [Dialect] stand for, where they are not Format.
	Dialects map[string]codec.Format
	// Subprotocols and WebSocketPath are the defaults for WebSocket URLs.
	Subprotocols  []string
	WebSocketPath string
	// Carriers are the suites that it rides on. In a capture, their monitors judge its flows too.
	Carriers []string

	// Filler is the type of a packet that carries nothing and answers nothing, such as a heart-beat.
	Filler string

	Format    codec.Format
	Vectors   vectors.Source
	Generator vectors.Generator
	Replay    Replay
	// Stray, if set, reports whether a well-formed packet could only be the answer to an illegal one.
	Stray func(packet []byte) bool

	Reference *sim.Reference
	// ReferenceProfile is the profile, in YAML, of the reference: it gives every fixture that the specs need.
	ReferenceProfile string

	// Settings are the profile keys that its specs and peers read.
	Settings []*Setting
	// Actions are what its client specs can ask a device to do. The first is the plainest.
	Actions []Action

	// Hello logs in to a server and leaves, as cheaply as it can, and is also the
	// health check. It learns what the login shows, or ends in [Session.Unspoken],
	// [Session.Refused], [Session.Busy] or [Session.Inconclusive].
	// Once it is in, it calls [Session.Hold].
	Hello func(*Session)
	// MostAtOnce, if set, gives the most specs that a server has room for at once.
	MostAtOnce func(*Target) int
	// OneClient, if set, reports whether a target knows us as one client only, whose logins displace each other.
	OneClient func(*Target) bool
	// Probe, if set, learns the features that Hello cannot see, for `mqdrill probe`.
	Probe func(*Session)

	// Histories is set if the suite has them.
	Histories *Histories

	// Monitor makes the monitor of one trace, and Watched lists the requirements that it can pass.
	Monitor func(*Watch) Monitor
	Watched []string

	// Span is set in a suite that has no wire format of its own. It then has no Schemes, Hello or Monitor.
	Span *Span

	// Headings are this version's own words for those sections of a shared [DSL] that its standard numbers or names differently.
	Headings map[string]string

	contents contents
}

// Replay is a protocol's part of `mqdrill replay`: a replays.Protocol.
type Replay interface{ Replays() }

// Dialect is the URL parameter that picks a reading of a standard.
const Dialect = "dialect"

// Scheme is a URL scheme and the transport that it means.
type Scheme struct {
	Name      string
	Transport netem.Transport
	Secure    bool
	Port      uint16
	// ALPN is the protocol id that TLS offers unless the profile names others.
	ALPN string
	// Format is set where the transport has a wire format of its own.
	Format codec.Format
}

// Action is something that a device does by itself, such as publishing at QoS 2.
type Action struct {
	Name string // the key under `actions` in a profile
	Help string // it completes "waiting for the device to ..."
	// Commands make an adapter do it. The first is a connect, whose address and login are filled in.
	Commands []adapter.Command
}

var table, spans []*Suite

// Register adds a suite to the protocol table. Call it while packages are initialised.
func Register(s *Suite) *Suite {
	if slices.ContainsFunc(AllSuites(), func(t *Suite) bool { return t.Name == s.Name }) {
		panic("specs: two suites are named " + s.Name)
	}
	if s.Span != nil {
		spans = append(spans, s)
		return s
	}
	for i := range s.Schemes {
		if s.Schemes[i].Format == nil {
			s.Schemes[i].Format = s.Format
		}
	}
	table = append(table, s)
	slices.SortFunc(table, func(a, b *Suite) int { return cmp.Compare(a.Name, b.Name) })
	return s
}

// Suites returns the protocol table, by name.
func Suites() []*Suite { return table }

// AllSuites returns the protocol table, and then the suites that have a [Span].
func AllSuites() []*Suite { return slices.Concat(table, spans) }

// Lookup returns the protocol's suite of that name.
func Lookup(name string) (*Suite, error) {
	s, err := LookupAny(name)
	if err == nil && s.Span != nil {
		return nil, fmt.Errorf("the suite %s has no wire format of its own; name a protocol's suite", name)
	}
	return s, err
}

// LookupAny is [Lookup] among [AllSuites].
func LookupAny(name string) (*Suite, error) {
	var names []string
	for _, s := range AllSuites() {
		if s.Name == name {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return nil, fmt.Errorf("there is no suite %q; the suites are %s", name, strings.Join(names, ", "))
}

// Scheme returns the suite's scheme of that name.
func (s *Suite) Scheme(name string) (Scheme, bool) {
	i := slices.IndexFunc(s.Schemes, func(c Scheme) bool { return c.Name == name })
	if i < 0 {
		return Scheme{}, false
	}
	return s.Schemes[i], true
}

// Specs is [Suite.AllSpecs] without those of TLS and DTLS, which the reference cannot run.
func (s *Suite) Specs() []*Spec {
	return slices.DeleteFunc(s.AllSpecs(), func(spec *Spec) bool { return spec.Secure })
}

// AllSpecs returns the suite's specs, in the order of the standard's sections. Those of a [Span] are its reference's.
func (s *Suite) AllSpecs() []*Spec {
	if s.Span != nil {
		return s.Span.reference(s).Specs()
	}
	return slices.Clone(s.declared())
}

// Quirks returns the defects and variants of one side's reference peer.
func (s *Suite) Quirks(side codec.Side) []sim.Quirk {
	lister := s.Reference.ServerQuirks
	if side == codec.Client {
		lister = s.Reference.ClientQuirks
	}
	if lister == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(lister.List()), func(q sim.Quirk) bool { return !q.AppliesTo(s.Name) })
}
