// Package specs says what conforming means. It holds the protocol table, the
// language that specs are written in, the harness for monitors, and the target
// that they run against. The suites themselves are its subpackages.
package specs

import (
	"cmp"
	"net/netip"
	"slices"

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
	// Dialects are the formats that the values of the parameter "dialect" stand for, where they are not Format.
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
	// Surveys is set if Probe also finds fixtures.
	Surveys bool

	// Histories is set if the suite has them for servers, and ClientHistories if it has them for clients behind an adapter.
	Histories, ClientHistories *Histories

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

// Scheme is a URL scheme and the transport that it means.
type Scheme struct {
	Name      string
	Transport netem.Transport
	Secure    bool
	Port      uint16
	// ALPN is the protocol id that TLS offers unless the profile names others.
	ALPN string
	// WholeMessages is set where each message of a WebSocket is one packet.
	WholeMessages bool
	// Groups are the usual multicast groups, one for each version of IP, of a scheme that has multicast.
	Groups []netip.Addr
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

var table []*Suite

// Register adds a suite to the protocol table. Call it while packages are initialised.
func Register(s *Suite) *Suite {
	if slices.ContainsFunc(table, func(t *Suite) bool { return t.Name == s.Name }) {
		panic("specs: two suites are named " + s.Name)
	}
	for i := range s.Schemes {
		if s.Schemes[i].Format == nil {
			s.Schemes[i].Format = s.Format
		}
	}
	table = append(table, s)
	slices.SortFunc(table, func(a, b *Suite) int { return cmp.Compare(a.place(), b.place()) })
	return s
}

// Scheme returns the suite's scheme of that name.
func (s *Suite) Scheme(name string) (Scheme, bool) {
	i := slices.IndexFunc(s.Schemes, func(c Scheme) bool { return c.Name == name })
	if i < 0 {
		return Scheme{}, false
	}
	return s.Schemes[i], true
}

// place orders the table by name, but puts the suites between protocols last.
func (s *Suite) place() string {
	if s.Span != nil {
		return "~" + s.Name
	}
	return s.Name
}

// Suites returns the protocol table.
func Suites() []*Suite { return slices.Clone(table) }

// Specs returns the specs that have been added to the suite, in the order of the standard's sections.
func (s *Suite) Specs() []*Spec { return slices.Clone(s.declared()) }
