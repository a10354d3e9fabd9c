// Package amqp091 is the suite of AMQP 0-9-1: its catalogue, its monitor, and
// specs for brokers and for clients, in the default and the strict dialect.
package amqp091

import (
	_ "embed" // for the catalogue
	"strconv"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp091"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	golden "github.com/mqdrill/mqdrill/internal/vectors/amqp091"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/vectors"
)

//go:embed catalogue.tsv
var catalogue string

// The values of ?dialect=.
const (
	dialect = protocols.Dialect
	amended = "errata"
	letter  = "strict"
)

var (
	authentication   = specs.Feature("authentication", "it turns away a login with wrong credentials")
	confirms         = specs.Feature("confirms", "publisher confirms")
	nack             = specs.Feature("basic_nack", "the method basic.nack")
	cancelNotify     = specs.Feature("cancel_notify", "basic.cancel from the broker when a queue is deleted")
	exchangeBindings = specs.Feature("exchange_bindings", "bindings from one exchange to another")
	deadLettering    = specs.Feature("dead_lettering", "the queue argument x-dead-letter-exchange")
	messageTTL       = specs.Feature("message_ttl", "the queue argument x-message-ttl and the expiration property")
	lengthLimit      = specs.Feature("length_limit", "the queue argument x-max-length")
	priorityQueues   = specs.Feature("priority_queues", "the queue argument x-max-priority")

	secondHost = specs.Fixture("second_vhost", "", "another virtual host that our user may use")
	deniedHost = specs.Fixture(peers.DeniedHostKey, "", "a virtual host that exists and that our user may not use")

	deviceExchange = specs.Fixture(peers.ExchangeKey, peers.TopicExchange, "the exchange whose routing keys are a simulated device's topics")
)

// Suite is AMQP 0-9-1's row of the protocol table.
var Suite = specs.Register(&specs.Suite{
	Name: "amqp091", Standard: "AMQP 0-9-1", Version: "0-9-1", Catalogue: specs.MustParseCatalogue(catalogue),
	Schemes:  []specs.Scheme{{Name: "amqp", Port: 5672}, {Name: "amqps", Secure: true, Port: 5671}},
	Params:   map[string][]string{dialect: {amended, letter}},
	Dialects: map[string]codec.Format{letter: wire.Format{Strict: true}},
	Filler:   wire.TypeHeartbeat, Replay: replays.Protocol(replay),
	Format: wire.Format{}, Vectors: vectors.Built(golden.Golden), Generator: golden.Generator{},
	Reference: peers.Reference,
	ReferenceProfile: `
credentials: {username: drill, password: reference-secret}
features: {authentication: true, dead_lettering: true, message_ttl: true, length_limit: true, priority_queues: true}
fixtures: {second_vhost: second, denied_vhost: denied}`,
	Settings: []*specs.Setting{
		authentication, confirms, nack, cancelNotify, exchangeBindings, deadLettering, messageTTL, lengthLimit, priorityQueues, secondHost, deniedHost,
		deviceExchange, profiles.KeepAliveGrace,
	},
	Actions: []specs.Action{
		{Name: peers.Produce, Help: "declare a queue, publish to it and close its connection", Commands: []adapter.Command{connectCall, publishCall, {Do: adapter.Disconnect}}},
		{Name: peers.Consume, Help: "consume from a queue, acknowledge what comes and stay connected", Commands: []adapter.Command{connectCall, subscribeCall}},
	},
	Hello: func(s *specs.Session) { newSession(s).hello() }, Probe: func(s *specs.Session) { newSession(s).probe() },
	Monitor: newMonitor, Watched: watched, Histories: promises.Histories(),
})

var (
	dsl                               = specs.NewDSL(Suite, newSession)
	describe, spec, clientSpec, cites = dsl.Describe, dsl.Spec, dsl.ClientSpec, specs.Cites
)

// advertised are the features that a broker announces, by capability.
var advertised = map[string]*specs.Setting{
	"publisher_confirms": confirms, "basic.nack": nack,
	"consumer_cancel_notify": cancelNotify, "exchange_exchange_bindings": exchangeBindings,
}

// hello logs in, and learns what the broker announces.
func (s *session) hello() {
	p := s.dial("client")
	p.client.Start()
	p.awaitFirst()
	var start *wire.ConnectionStart
	if len(p.Waiting) > 0 {
		first := p.Waiting[0].Packet
		start, _ = first.Method.(*wire.ConnectionStart)
		// A server refuses a version with a protocol header of its own (4.2.2), or offers a lower one in connection.start.
		header, refused := first.Method.(*wire.ProtocolHeader)
		if refused && *header != wire.Version || start != nil && (start.VersionMajor != 0 || start.VersionMinor != 9) {
			s.Unspoken("it answers with %s", showCommand(first))
		}
	} else if p.HungUp() && !p.broken {
		s.Busy("%s", p.Silence())
	}
	s.Assume(start != nil, "connection.start", "%s", p.answer(0, 0, isAny))
	p.getOpen()
	s.Hold(nil)
	s.Learn(dialect, s.Target.Params[dialect])
	s.Learn("mechanisms", string(start.Mechanisms))
	s.Learn("frame_max", strconv.Itoa(int(p.tune.FrameMax)))
	if product, ok := start.ServerProperties.Get("product").(wire.LongString); ok {
		version, _ := start.ServerProperties.Get("version").(wire.LongString)
		s.Learn("product", string(product+" "+version))
	}
	capabilities, _ := start.ServerProperties.Get("capabilities").(wire.Table)
	for name, feature := range advertised {
		if !s.format.Strict {
			s.Learn(feature.Key, strconv.FormatBool(capabilities.Get(name) == wire.Bool(true)))
		}
	}
}

// probe tries the features that no broker announces.
func (s *session) probe() {
	s.hello()
	if !s.format.Strict {
		s.Has(messageTTL, s.channel().expires())
		s.Has(lengthLimit, s.channel().limitsLength())
		s.Has(deadLettering, len(s.channel().deadLetters()) > 0)
		s.Has(priorityQueues, s.channel().prioritises(maxPriority))
	}
}
