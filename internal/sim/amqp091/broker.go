package amqp091

import (
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// maxHosts is the most virtual hosts that a broker makes on demand.
const maxHosts = 1024

// maxEntities is the most queues or exchanges of a virtual host, bindings of an exchange, and consumers of a channel.
const maxEntities = 1 << 18

// DeniedHostKey is the setting that names a virtual host which the broker lets nobody use.
const DeniedHostKey = "denied_vhost"

// Reference is AMQP 0-9-1's reference peers.
var Reference = &sim.Reference{
	NewServer:    func(env *sim.Env) sim.Server { return NewBroker(env) },
	StartClient:  startClient,
	StartAdapter: adapted.WithDefects(startAdapter),
	NewDevice:    newDevice,
	NewQueue:     newLasting,
	Device:       deviceTraits,
	ServerQuirks: brokerQuirks,
	ClientQuirks: clientQuirks,
}

func formatOf(env *sim.Env) wire.Format {
	return wire.Format{Strict: env.Params["dialect"] == "strict"}
}

// Broker is the reference server.
type Broker struct {
	Format wire.Format
	// Steps may be wrapped before the first connection.
	Steps Steps
	// Tune is what the broker proposes.
	Tune wire.ConnectionTune
	// MaxHeld bounds the bytes of messages that are queued, unacknowledged or
	// uncommitted. A publish beyond it draws 311, so nothing is dropped unseen.
	MaxHeld int

	env       *sim.Env
	clock     netem.Clock
	parts     parts
	hosts     map[string]*host
	userHosts map[userHost]*host // in a gateway
	conns     map[int]*Conn
	opened    int
	names     int
	serial    int64
	held      int
}

// Steps are the stages that a connection's traffic passes, in order.
type Steps struct {
	Receive func(c *Conn, packet []byte)
	Execute func(c *Conn, cmd Command) *Exception
	Raise   func(c *Conn, cause Command, e *Exception)
	Send    func(c *Conn, cmd Command)
}

// parts are the decisions of the broker's core, which defects and variants wrap.
type parts struct {
	sim.Wraps
	accept     func(*Conn)
	admit      func(*Conn, sim.Login) bool
	host       func(name string) *host
	candidates func(*exchange, *heldMessage) [2][]*binding
	match      func(*binding, *heldMessage) bool
	route      func(*exchange, *heldMessage) []*queue
	enqueue    func(*entry)
	pick       func(*entry) *consumer
	admits     func(*consumer, *entry) bool
	deliver    func(*consumer, *entry)
	requeue    func(*entry)
	discard    func(e *entry, why string)
	release    func(*Conn)
	restart    func(*host)
}

// NewBroker returns a broker with no connections.
func NewBroker(env *sim.Env) *Broker {
	b := &Broker{
		Format: formatOf(env), MaxHeld: 256 << 20, env: env, clock: env.Clock, conns: map[int]*Conn{},
		hosts: map[string]*host{}, userHosts: map[userHost]*host{},
		Tune:  wire.ConnectionTune{ChannelMax: 2047, FrameMax: 128 << 10, Heartbeat: 60},
		Steps: Steps{(*Conn).receive, (*Conn).execute, (*Conn).raise, (*Conn).write},
		parts: parts{
			accept: func(*Conn) {}, candidates: candidates, match: match, route: route, enqueue: enqueue, pick: pick, admits: admits,
			deliver: deliver, requeue: requeue, discard: discard, release: (*Conn).release, restart: (*host).restart,
		},
	}
	b.parts.host, b.parts.admit = b.host, (*Conn).admit
	brokerQuirks.Apply(env, b)
	return b
}

// Provide makes the broker create any queue or exchange that a client takes for granted.
func (b *Broker) Provide() {
	execute := b.Steps.Execute
	b.Steps.Execute = func(c *Conn, cmd Command) *Exception {
		for {
			switch e := execute(c, cmd); {
			case e != nil && e.Reason == noQueue:
				c.addQueue(wire.QueueDeclare{Queue: e.Detail})
			case e != nil && e.Reason == noExchange:
				c.host.addExchange(wire.ExchangeDeclare{Exchange: e.Detail, Type: "topic"})
			default:
				return e
			}
		}
	}
}

// Accept implements [sim.Server].
func (b *Broker) Accept(port netem.Port) netem.Handler { return b.parts.Accept(b.env, port, b.accept) }

func (b *Broker) accept(port netem.Port) netem.Handler {
	b.opened++
	c := &Conn{
		link:   newLink(b.clock, port, b.Format, codec.Client),
		broker: b, id: b.opened, channels: map[uint16]*channel{}, owned: map[string]*queue{},
	}
	c.deadline = b.clock.After(handshakeTimeout, c.Drop)
	b.conns[c.id] = c
	b.parts.accept(c)
	return c
}

// hasRoom reports whether some more copies of a message fit.
func (b *Broker) hasRoom(m *heldMessage, copies int) bool {
	return b.held+copies*m.cost() <= b.env.Room(b.MaxHeld)
}

func (b *Broker) host(name string) *host {
	if name != "" && name == b.env.Settings[DeniedHostKey] {
		return nil
	}
	if b.hosts[name] == nil && len(b.hosts) < maxHosts {
		b.hosts[name] = newHost(b)
	}
	return b.hosts[name]
}

// Restart drops every connection, and all that a broker with a disk would lose.
func (b *Broker) Restart() {
	for _, c := range inOrder(b.conns) {
		c.Drop()
	}
	for _, h := range inOrder(b.hosts) {
		b.parts.restart(h)
	}
}

func (h *host) restart() {
	for _, x := range inOrder(h.exchanges) {
		if !x.Durable {
			x.delete()
		}
	}
	for _, q := range inOrder(h.queues) {
		if !q.Durable {
			q.delete()
		}
		for _, e := range q.drain() {
			if e.Properties.DeliveryMode == wire.Persistent {
				q.push(e)
			}
		}
	}
}

// inOrder returns a map's values by key, so that one seed gives one trace.
func inOrder[K int | uint16 | string, V any](m map[K]V) []V {
	values := make([]V, 0, len(m))
	for _, key := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[key])
	}
	return values
}
