// Package coap is the conformance suite for CoAP servers and clients: RFC 7252,
// Observe (RFC 7641), block-wise transfer (RFC 7959), the link format (RFC 6690)
// and CoAP over TCP and WebSockets (RFC 8323).
//
// Each file that is named for a section holds that section's specs, of servers and of
// clients. verbs*.go have their steps, and monitor*.go the rules that traffic alone can show.
// histor*.go have the histories, which internal/checker judges.
package coap

import (
	"crypto/tls"
	_ "embed"
	"net/netip"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	material "github.com/mqdrill/mqdrill/internal/vectors/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
	"github.com/mqdrill/mqdrill/specs/internal/transmission"
)

//go:embed catalogue.tsv
var catalogue string

var (
	discovery   = specs.Feature("discovery", "lists its resources in /.well-known/core")
	observing   = specs.Feature("observe", "lets resources be observed (RFC 7641)")
	blockWise   = specs.Feature("block_wise", "transfers bodies in blocks (RFC 7959)")
	proxying    = specs.Feature("forward_proxy", "forwards requests to coap URIs, and may reach this machine to do so")
	caching     = specs.Feature("proxy_cache", "serves proxy requests from a cache")
	separately  = specs.Feature("separate_responses", "answers some requests in a separate response")
	changeable  = specs.Feature("changeable_resources", "takes PUT, POST or DELETE on some resource")
	unconfirmed = specs.Feature("non_requests", "as a client, sends Non-confirmable requests")
	concurrent  = specs.Feature("concurrent_requests", "as a client, can have two requests under way")
	multicast   = specs.Feature("multicast", "answers a request for /.well-known/core that is sent to its group")
	longTokens  = specs.Feature("long_tokens", "takes tokens of more than 8 bytes (RFC 8974)")

	readablePath    = specs.Fixture("readable_path", "", "a resource that answers GET")
	largePath       = specs.Fixture("large_path", "", "a resource of more than 64 bytes that does not change")
	separatePath    = specs.Fixture("separate_path", "", "a resource that answers GET in a separate response")
	observablePath  = specs.Fixture("observable_path", "", "an observable resource that changes by itself every few seconds")
	unconfirmedPath = specs.Fixture("observable_non_path", "", "such a resource whose notifications are Non-confirmable")
	uncacheablePath = specs.Fixture("uncacheable_path", "", "a resource whose responses must not be cached")
	writablePath    = specs.Fixture("writable_path", "", "a resource that we may overwrite with PUT, and that returns what was put")
	creatablePath   = specs.Fixture("creatable_path", "", "a path below which we may create resources with PUT and delete them")
	postPaths       = specs.Fixture("post_paths", "", "resources, separated by spaces, to which we may POST any text")
	echoPath        = specs.Fixture("large_post_path", "", "a resource that answers a POST of a large body with a large body")

	leisure        = specs.Interval("leisure", 5*time.Second, "the period within which a CoAP server answers a request to a group")
	maxUnconfirmed = specs.Number("max_unconfirmed", 1000, "the most Non-confirmable notifications that a CoAP server sends in a row").Between(2, 1e9)
)

const referenceProfile = `
tls: {psk_identity: password, psk: sesame}
timing: {max_unconfirmed: 20}
fixtures:
  readable_path: /test
  large_path: /large
  separate_path: /separate
  observable_path: /obs
  observable_non_path: /obs-non
  uncacheable_path: /secure
  creatable_path: /
  post_paths: /test /location-query
  large_post_path: /large-post
`

// allCoAPNodes are the groups of RFC 7252, 12.8; in IPv6, the one of the link.
var allCoAPNodes = []netip.Addr{netip.MustParseAddr("224.0.1.187"), netip.MustParseAddr("ff02::fd")}

// Suite is CoAP's row in the protocol table.
var Suite = specs.Register(&specs.Suite{
	Name: "coap", Standard: "CoAP (RFC 7252, 7641, 7959, 6690, 8323)", Catalogue: specs.MustParseCatalogue(catalogue),
	Schemes: []specs.Scheme{
		{Name: "coap", Transport: netem.UDP, Port: 5683, Groups: allCoAPNodes},
		{Name: "coaps", Transport: netem.UDP, Secure: true, Port: 5684},
		{Name: "coap+tcp", Port: 5683, Format: coap.TCP},
		{Name: "coaps+tcp", Secure: true, Port: 5684, ALPN: "coap", Format: coap.TCP},
		{Name: "coap+ws", Transport: netem.WebSocket, Port: 80, WholeMessages: true, Format: coap.WebSocket},
		{Name: "coaps+ws", Transport: netem.WebSocket, Secure: true, Port: 443, WholeMessages: true, Format: coap.WebSocket},
	},
	Subprotocols: []string{subprotocol}, WebSocketPath: "/.well-known/coap",
	Format: coap.UDP, Vectors: material.Golden, Generator: material.Generator{},
	Reference: peers.Reference, ReferenceProfile: referenceProfile, Replay: replays.Protocol(newReplayer),
	Settings: append([]*specs.Setting{
		discovery, observing, blockWise, proxying, caching, separately, changeable, unconfirmed, concurrent, longTokens, multicast,
		readablePath, largePath, separatePath, observablePath, unconfirmedPath, uncacheablePath,
		writablePath, creatablePath, postPaths, echoPath, maxUnconfirmed, leisure,
	}, transmission.Settings...),
	Actions: []specs.Action{
		{Name: peers.Get, Help: "send a Confirmable GET, and fetch all the blocks of the response", Commands: connectThen(getCall)},
		{Name: peers.GetNon, Help: "send Non-confirmable requests", Commands: connectThen(getNonCalls...)},
		{Name: peers.GetTwo, Help: "make two Confirmable requests at once, from one port", Commands: connectThen(getCall, getOtherCall)},
		{Name: peers.GetBlocks, Help: "send a GET that asks for blocks of 64 bytes or more"},
		{Name: peers.GetProxied, Help: "send a request with Proxy-Uri or Proxy-Scheme, using us as its proxy"},
		{Name: peers.GetGroup, Help: "send a GET to the multicast group, fetch all the blocks of the response, and then do so again"},
		{Name: peers.PutBlocks, Help: "send a body of 4 or more blocks, each of 32 bytes or more", Commands: connectThen(uploadCall)},
		{Name: peers.Observe, Help: "observe a resource for two minutes", Commands: connectThen(observeCall)},
		{Name: peers.ObserveBriefly, Help: "observe a resource, and deregister after a few seconds"},
	},
	Hello: func(s *specs.Session) { newSession(s).hello() }, Probe: func(s *specs.Session) { newSession(s).probe() }, Surveys: true,
	Monitor: newMonitor, Watched: watched, Histories: newHistories(),
})

var (
	dsl                               = specs.NewDSL(Suite, newSession)
	describe, spec, clientSpec, cites = dsl.Describe, dsl.Spec, dsl.ClientSpec, specs.Cites
)

// The schemes of each kind of transport.
var (
	datagrams           = []string{"coap", "coaps"}
	overTCP, webSockets = []string{"coap+tcp", "coaps+tcp"}, []string{"coap+ws", "coaps+ws"}
	streams             = slices.Concat(overTCP, webSockets)
)

const subprotocol = "coap"

// bothSpecs adds a spec of a duty that servers and clients share, once for each.
func bothSpecs(slug, title string, traits specs.Traits, body func(*session)) {
	spec(slug, title, traits, body)
	clientSpec("client/"+slug, title, traits, body)
}

// session is a run of one CoAP spec.
type session struct {
	*specs.Session
	parameters coap.Parameters
	format     coap.Format

	aside, reference *peer // the connections of setup and client
	accepting        bool  // the device has been started, and each of its ports is served
	judgesGroup      bool  // the device's requests that are on trial are those to the group, and not the others
}

func newSession(s *specs.Session) *session {
	if s.Target.Reference && s.Target.Endpoint.Secure {
		// The reference is tried in both DTLS modes, and virtual time asks only whether there is a certificate.
		t := *s.Target
		t.Endpoint.TLS = &tls.Config{Certificates: make([]tls.Certificate, 1)}
		s.Target = &t
	}
	return &session{
		Session: s, parameters: peers.ParametersOf(s.Values),
		format: coap.Format{Stream: !s.Target.Datagram(), WebSocket: s.Target.Scheme.WholeMessages, LongTokens: s.Values.On(longTokens)},
	}
}

func (s *session) judgesClient() bool { return s.Target.Side == codec.Client }

// show words a message for a failure.
func (s *session) show(m coap.Message) string { return show(s.format, m) }

// timeout is how long to wait, from a first transmission, to be sure of seeing the nth resend.
func (s *session) timeout(n int) time.Duration {
	_, latest := s.parameters.Window(n)
	return latest + checker.Margin(latest, s.Slack()) + s.Quiet()
}

// assumeWitnessed ends the spec without a verdict unless the monitor has had the chance to judge a requirement.
func (s *session) assumeWitnessed(id string) {
	s.Assume(s.Witnessed(id), "the premise of "+id, "an exchange without it")
}
