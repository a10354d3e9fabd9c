// Package amqp10 is the conformance suite of AMQP 1.0, for brokers and for clients.
//
// The protocol is symmetric, so many specs are written once and added for both
// sides with both. Their verbs start an exchange with a broker, and answer a client's.
package amqp10

import (
	"cmp"
	_ "embed"
	"strconv"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp10"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	golden "github.com/mqdrill/mqdrill/internal/vectors/amqp10"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/vectors"
)

//go:embed catalogue.tsv
var catalogue string

var (
	queueAddress   = specs.Fixture("amqp10_address", "/queue/{name}", "the address of a queue that comes into being when a link is attached to it")
	scratchAddress = specs.Fixture(golden.ScratchKey, golden.DefaultScratch, "a target address for fuzzing, which leaves nothing behind")
	refusedAddress = specs.Fixture("amqp10_refused_address", "/exchange/{name}/missing", "a source address that the broker turns down")
	idleWait       = specs.Interval("amqp10_idle_wait", 10*time.Second, "the longest idle timeout of the target's that a spec waits out")

	sasl         = specs.Feature("amqp10_sasl", "the SASL layer")
	resumption   = specs.Feature("amqp10_link_resumption", "links that are resumed with their unsettled deliveries")
	transactions = specs.Feature("amqp10_transactions", "local transactions")
	dynamicNodes = specs.Feature("amqp10_dynamic_nodes", "nodes that are made on request")
	copyingLinks = specs.Feature("amqp10_copying_links", "links that copy messages, and leave them at the node")
)

// The actions of a client.
const (
	publish     = "publish"
	subscribe   = "subscribe"
	dynamicNode = "dynamic_node"
	transaction = "transaction"
)

// Suite is AMQP 1.0's row of the protocol table.
var Suite = specs.Register(&specs.Suite{
	Name: "amqp10", Standard: "AMQP 1.0", Catalogue: specs.MustParseCatalogue(catalogue),
	Schemes: []specs.Scheme{{Name: "amqp", Port: 5672}, {Name: "amqps", Secure: true, Port: 5671}},
	Version: "1.0", Filler: wire.Packet{}.Name(), Replay: replays.Protocol(replay),
	Format: wire.Format{}, Vectors: vectors.Built(golden.Golden), Generator: golden.Generator{},
	Reference: peers.Reference, ReferenceProfile: "timing: {amqp10_idle_wait: 2m}",
	Settings: []*specs.Setting{queueAddress, scratchAddress, refusedAddress, idleWait, profiles.KeepAliveGrace, sasl, resumption, transactions, dynamicNodes, copyingLinks},
	Actions: []specs.Action{
		{Name: subscribe, Help: "subscribe and take a message", Commands: connectThen(subscribeCall)},
		{Name: publish, Help: "publish a message", Commands: connectThen(publishCall, publishCall, publishCall)},
		{Name: dynamicNode, Help: "ask for a dynamic source or target"},
		{Name: transaction, Help: "publish a message in a transaction"},
	},
	Hello: func(s *specs.Session) { newSession(s).hello() }, Probe: func(s *specs.Session) { newSession(s).probe() },
	Monitor: newMonitor, Watched: watched(), Histories: histories(),
})

var (
	dsl                   = specs.NewDSL(Suite, newSession)
	describe, spec, cites = dsl.Describe, dsl.Spec, specs.Cites
)

// clientSpec adds a spec of a client, which publishes unless the traits name another action.
func clientSpec(slug, title string, traits specs.Traits, body func(*session)) {
	dsl.ClientSpec(slug, title, traits.Does(cmp.Or(traits.Action, publish)), body)
}

// both adds a spec for brokers and, under client/, for clients.
func both(slug, title string, traits specs.Traits, body func(*session)) {
	spec(slug, title, traits, body)
	clientSpec("client/"+slug, title, traits, body)
}

// hello finds out whether the broker wants SASL, logs in and leaves.
func (s *session) hello() {
	p, header := s.offer(wire.ProtocolSASL)
	usesSASL := *header == *wire.HeaderFor(wire.ProtocolSASL)
	if !usesSASL { // it has refused either the version or only the layer
		p, header = s.offer(wire.ProtocolAMQP)
	}
	switch {
	case !header.Current():
		s.Unspoken("it answers with the protocol header of version %d.%d.%d", header.Major, header.Minor, header.Revision)
	case header.Protocol == wire.ProtocolTLS:
		s.Refused("it requires TLS within the connection (5.2), which mqdrill does not start; try amqps://")
	}
	s.Has(sasl, usesSASL)
	p.needNegotiated(setUp)
	p.open(setUp)
	s.Hold(nil)
	open := p.conn.Remote()
	version, _ := open.Properties.Get(wire.Symbol("version")).(wire.String)
	for key, value := range map[string]string{
		"product": open.Product(), "version": string(version),
		"max-frame-size": strconv.FormatUint(uint64(open.FrameLimit()), 10),
	} {
		if value != "" {
			s.Learn(key, value)
		}
	}
	p.conn.Close(nil)
	s.Wait(s.Quiet()/2, func() bool { return p.closed() || p.Ended() }) // whether it answers is for the specs to say
	p.Close()
}

// offer starts a login at a layer, and returns the broker's protocol header. No other answer says which versions it has (2.2).
func (s *session) offer(layer wire.Protocol) (*peer, *wire.ProtocolHeader) {
	p := s.dial()
	p.drive(layer)
	answer, came := p.Await(nil)
	if !came && p.Ended() {
		s.Busy("the connection was closed without a protocol header")
	}
	header, ok := answer.Body.(*wire.ProtocolHeader)
	s.Assume(ok, "a protocol header", "%s", p.Seen(answer, came))
	return p, header
}

// probe tries the optional features.
func (s *session) probe() {
	s.hello()
	s.Has(transactions, s.login().begin().tryCoordinator(allowingRejected) != nil)
	s.Has(dynamicNodes, s.tryDynamic(wire.Receiver))
	s.Has(copyingLinks, s.tryCopying())
	s.Has(resumption, s.tryResuming())
}
