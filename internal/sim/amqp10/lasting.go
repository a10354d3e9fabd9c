package amqp10

import (
	"cmp"
	"slices"
	"strings"

	wire091 "github.com/mqdrill/mqdrill/codec/amqp091"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/sim/amqp091"
	"github.com/mqdrill/mqdrill/internal/sim/queueing"
	"github.com/mqdrill/mqdrill/sim"
)

// lastingVisitor is a client of a [sim.Queue]. The standard has no way to declare or delete a node, so the queue is the one
// that a link to the profile's address brings into being. RabbitMQ is asked for both over AMQP 0-9-1, on the same port.
type lastingVisitor struct {
	queueing.Visit
	config queueing.Config
	env    *sim.Env
	client *client
	link   *link
}

func newLasting(config queueing.Config) sim.Queue {
	return func(env *sim.Env, dial sim.Dialer, visit queueing.Visit) queueing.Visitor {
		parts := newParts(env, clientQuirks)
		parts.idleTimeOut = config.KeepAlive
		c := dialClient(env, parts, dial)
		v := &lastingVisitor{Visit: visit, config: config, env: env, client: c}
		c.onOpen, c.onClosed = v.opened, visit.Ended
		c.onAttached = func(*link) { visit.Ready() }
		c.onDetached = func(l *link) { v.end(refusal{l.why}) }
		c.onMessage = func(_ *link, m *wire.Message) { visit.Message(payloadOf(m)) }
		return v
	}
}

func (v *lastingVisitor) opened() {
	template := cmp.Or(v.env.Settings["amqp10_address"], "/queue/{name}")
	switch c := v.config; {
	case c.ExactlyOnce && v.Purpose != queueing.Removing:
		v.end(queueing.Unsupported("our AMQP 1.0 client resumes no links, and so cannot have messages delivered exactly once"))
	case v.client.conn.remote.Product() == "RabbitMQ":
		v.askRabbitMQ()
	case v.Purpose == queueing.Removing:
		v.end(queueing.Unsupported("AMQP 1.0 has no way to delete a node"))
	case c.Transient || len(c.Arguments) > 0:
		v.end(queueing.Unsupported("over AMQP 1.0, only RabbitMQ can be asked for a transient queue or given queue arguments"))
	case !strings.Contains(template, "{name}"):
		v.end(queueing.Unsupported("put {name} in fixtures.amqp10_address, so that each queue is new"))
	default:
		v.attach(strings.ReplaceAll(template, "{name}", c.Name))
	}
}

// askRabbitMQ declares the queue, as a sender of AMQP 0-9-1 does, or removes it.
func (v *lastingVisitor) askRabbitMQ() {
	address := "/queues/" + v.config.Name
	if version, _ := v.client.conn.remote.Properties.Get(wire.Symbol("version")).(wire.String); strings.HasPrefix(string(version), "3.") {
		address = "/amq/queue/" + v.config.Name
	}
	var aside queueing.Visitor
	var answered bool
	errand := queueing.Visit{Purpose: queueing.Sending, Message: func([]byte) {}}
	if v.Purpose == queueing.Removing {
		errand.Purpose = queueing.Removing
	}
	errand.Ready = func() {
		answered = true
		if v.Purpose == queueing.Removing {
			v.Ready()
		} else if v.client.conn.phase == open {
			v.attach(address)
		}
		aside.Leave()
	}
	errand.Ended = func(why error) {
		if !answered {
			v.end(why)
		}
	}
	aside = amqp091.Reference.NewQueue(v.config)(v.env, v.env.Aside(wire091.Format{}), errand)
}

func (v *lastingVisitor) attach(address string) {
	node := wire.Node{Address: address}
	if v.Purpose == queueing.Sending {
		v.link = v.client.sender("sender", &wire.Target{Node: node}, wire.Unsettled)
	} else {
		v.link = v.client.receiver("receiver", node, wire.Unsettled)
	}
}

func (v *lastingVisitor) Send(payload []byte, done func(error)) {
	m := &wire.Message{Header: &wire.Header{Durable: true}, Data: [][]byte{slices.Clone(payload)}}
	v.client.send(v.link, m, nil, func(outcome wire.State) {
		switch {
		case wire.KindOf(outcome) == wire.DescAccepted:
			done(nil)
		case wire.Terminal(outcome):
			done(errNotAccepted)
		}
	})
}

func (v *lastingVisitor) Leave() { v.client.conn.close(nil) }

func (v *lastingVisitor) end(why error) {
	v.Ended(why)
	v.Leave()
}
