// Package amqp10 is the conformance suite of AMQP 1.0, for brokers and for clients.
//
// The protocol is symmetric, so many specs are written once and added for both
// sides with Both. Their verbs start an exchange with a broker, and answer a client's.
package amqp10

import (
	"cmp"
	_ "embed"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
	peers "github.com/mqdrill/mqdrill/sim/amqp10"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/vectors"
	golden "github.com/mqdrill/mqdrill/vectors/amqp10"
)

//go:embed catalogue.tsv
var catalogue string

var (
	queueAddress   = specs.Fixture("amqp10_address", "/queue/{name}", "the address of a queue that comes into being when a link is attached to it")
	scratchAddress = specs.Fixture(golden.ScratchKey, golden.DefaultScratch, "a target address for logins and fuzzing, which leaves nothing behind")
	refusedAddress = specs.Fixture("amqp10_refused_address", "/exchange/{name}/missing", "a source address that the broker turns down")
	idleWait       = specs.Interval("amqp10_idle_wait", 10*time.Second, "the longest idle timeout of the target's that a spec waits out")

	sasl         = specs.Feature("amqp10_sasl", "the SASL layer")
	resumption   = specs.Feature("amqp10_link_resumption", "links that are resumed with their unsettled deliveries")
	transactions = specs.Feature("amqp10_transactions", "local transactions")
	dynamicNodes = specs.Feature("amqp10_dynamic_nodes", "nodes that are made on request")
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
	Version: "1.0", Filler: wire.Packet{}.Name(), Replay: Replay,
	Format: wire.Format{}, Vectors: vectors.Plain(golden.Golden()), Generator: golden.Generator{},
	Reference: peers.Reference, ReferenceProfile: "timing: {amqp10_idle_wait: 2m}",
	Settings: []*specs.Setting{queueAddress, scratchAddress, refusedAddress, idleWait, sasl, resumption, transactions, dynamicNodes},
	Actions: []specs.Action{
		{Name: subscribe, Help: "subscribe and take a message"}, // first, so that greet sees a receiver's first flow
		{Name: publish, Help: "publish a message"},
		{Name: dynamicNode, Help: "ask for a dynamic source or target"},
		{Name: transaction, Help: "publish a message in a transaction"},
	},
	Hello: hello, Greet: greet, Probe: probe, Monitor: newMonitor, Watched: watched(),
})

var (
	dsl            = specs.NewDSL(Suite, newSession)
	Describe, Spec = dsl.Describe, dsl.Spec
)

// ClientSpec adds a spec of a client, which publishes unless the traits name another action.
func ClientSpec(slug, title string, traits specs.Traits, body func(*Session)) {
	dsl.ClientSpec(slug, title, traits.Does(cmp.Or(traits.Action, publish)), body)
}

// Both adds a spec for brokers and, under client/, for clients.
func Both(slug, title string, traits specs.Traits, body func(*Session)) {
	Spec(slug, title, traits, body)
	ClientSpec("client/"+slug, title, traits, body)
}

// cites is [specs.Cites] for ids without their common start.
func cites(short string) specs.Traits { return specs.Cites(ids(short)...) }

// hello finds out whether the broker wants SASL, logs in and leaves.
func hello(base *specs.Session) {
	s := newSession(base)
	p := s.Dial("hello")
	p.Send(0, wire.HeaderFor(wire.ProtocolSASL))
	header := p.Header()
	switch {
	case header == nil && len(p.Waiting) == 0 && p.unreadable == nil && p.Ended():
		s.Busy("the connection was closed without a protocol header")
	case header == nil && !p.Ended() && p.unreadable == nil:
		s.Inconclusive("no protocol header came")
	case header == nil || !header.Current() || header.Protocol == wire.ProtocolTLS:
		s.Unspoken("it does not answer with a protocol header of AMQP 1.0 or its SASL layer")
	}
	if s.Has(sasl, header.Protocol == wire.ProtocolSASL); header.Protocol == wire.ProtocolSASL {
		p.authenticate()
		p.startLayer(wire.ProtocolAMQP)
		p.open()
	} else {
		p = s.Connect()
	}
	s.Hold(nil)
	version, _ := p.Remote.Properties.Get(wire.Symbol("version")).(wire.String)
	for key, value := range map[string]string{
		"product": p.Remote.Product(), "version": string(version),
		"max-frame-size": strconv.FormatUint(uint64(p.Remote.FrameLimit()), 10),
	} {
		if value != "" {
			s.Learn(key, value)
		}
	}
	// A fault in the attach or the first flow would show in most specs. Seen here, it is charged only to its own.
	ch := p.Session()
	l := ch.Attach(&wire.Attach{Name: s.Name("hello"), Source: &wire.Source{}, Target: &wire.Target{Node: wire.Node{Address: s.fill(scratchAddress, "hello")}}})
	l.Wait(s.Quiet()/2, func() bool { return len(l.Flows) > 0 })
	p.Goodbye()
}

// greet serves a client as far as its first link, so that a habit on the way is charged only to the specs that cite it.
// It leaves a client that gets no further to the specs.
func greet(base *specs.Session, m *specs.Mailbox[[]byte], first []byte) {
	if m.Ended() {
		return
	}
	s := newSession(base)
	p := s.newPeer(nil)
	p.Conn = m.Conn
	m.Handle(p.Mailbox)
	p.Receive(first)
	for _, l := range m.Waiting {
		p.Receive(l.Packet)
	}
	// A flow that does not wait for our attach then shows as such.
	p.Aim(netem.Hold(netem.From(codec.Server, "attach"), s.Quiet()/4).Optional())
	h := p.Header()
	if h != nil && *h == *wire.HeaderFor(wire.ProtocolSASL) && p.acceptLogin() {
		h = p.Header()
	}
	if h == nil || *h != *wire.HeaderFor(wire.ProtocolAMQP) {
		return
	}
	p.Send(0, h)
	p.SendOpen()
	p.Wait(2*s.Quiet(), func() bool { return len(p.channels) > 0 && len(p.channels[0].links) > 0 })
	p.Wait(s.Quiet()/2, func() bool { return false })
}

// probe tries the optional features.
func probe(base *specs.Session) {
	hello(base)
	s := newSession(base)
	s.Has(transactions, s.Connect().Session().tryCoordinator(true) != nil)
	s.Has(dynamicNodes, s.tryDynamic(wire.Receiver) != nil)
	_, resumed := s.tryResuming()
	s.Has(resumption, resumed)
}
