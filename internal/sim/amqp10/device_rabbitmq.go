package amqp10

import (
	"errors"
	"fmt"
	"hash/crc32"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/sim/amqp091"
)

// RabbitMQ keeps for ever the queue that it makes for a link from an exchange. So a device declares one that goes
// when it does, and binds it. Version 4 has a management node for that, which takes HTTP-like requests.
// Version 3 has none, and is asked over AMQP 0-9-1 on the same port.

const managementNode = "/management"

// management is a connection's pair of links to that node.
type management struct {
	requests, replies *link
	awaited           []func(error) // replies come in the order of their requests
}

func (d *device) subscribeByOwnQueue(s *subscription) {
	// The name holds the client id, as another run may have the same seed.
	queue := fmt.Sprintf("mqdrill.%08x%016x", crc32.ChecksumIEEE([]byte(d.env.Login.ClientID)), d.env.Rand.Uint64())
	version, _ := d.client.conn.remote.Properties.Get(wire.Symbol("version")).(wire.String)
	switch {
	case !strings.HasPrefix(string(version), "3."):
		d.subscribeByManagement(s, queue)
	case d.env.Aside != nil:
		d.subscribeByLease(s, queue)
	default:
		s.answer(errors.New("RabbitMQ 3 needs a second connection to make a queue, and this device cannot open one"))
	}
}

func (d *device) subscribeByLease(s *subscription, queue string) {
	s.lease = amqp091.NewLease(d.env, queue, s.topic, func(err error) {
		switch {
		case err == nil:
			s.link = d.client.receiver(d.linkName(), wire.Node{Address: "/amq/queue/" + queue}, s.mode())
		case s.done != nil:
			s.answer(err)
		default: // it was granted on an earlier connection, and is tried again on the next
			d.client.conn.close(nil)
		}
	})
}

// cancelLeases deletes the queues that no link has reached yet.
func (d *device) cancelLeases() {
	for _, s := range d.subscriptions {
		if s.lease != nil {
			s.lease.Cancel()
		}
	}
}

func (d *device) subscribeByManagement(s *subscription, queue string) {
	c := d.client
	if d.management == nil {
		// The replies' link goes first, as it must have credit before a request is made.
		d.management = &management{replies: c.paired(wire.Receiver), requests: c.paired(wire.Sender)}
	}
	s.link = d.management.requests // until it has its own, it shares this one's fate
	entry := func(key string, value wire.Value) wire.Pair { return wire.Pair{Key: wire.String(key), Value: value} }
	d.manage("PUT", "/queues/"+queue, wire.Map{entry("exclusive", wire.Boolean(true)), entry("durable", wire.Boolean(false))}, func(error) {})
	d.manage("POST", "/bindings", wire.Map{
		entry("source", wire.String("amq.topic")), entry("destination_queue", wire.String(queue)),
		entry("binding_key", wire.String(toRoutingKey.Replace(s.topic))), entry("arguments", wire.Map{}),
	}, func(err error) {
		if err == nil {
			s.link = c.receiver(d.linkName(), wire.Node{Address: "/queues/" + queue}, s.mode())
		} else {
			s.answer(err)
		}
	})
}

func (c *client) paired(role wire.Role) *link {
	node := wire.Node{Address: managementNode}
	return c.session.attach(&wire.Attach{
		Name: "management", Role: role, SndSettleMode: wire.Some(wire.Settled), Source: &wire.Source{Node: node}, Target: &wire.Target{Node: node},
		Properties: wire.Map{{Key: wire.Symbol("paired"), Value: wire.Boolean(true)}},
	})
}

func (d *device) manage(method, path string, body wire.Map, done func(error)) {
	m := d.management
	m.awaited = append(m.awaited, done)
	request := &wire.Properties{MessageID: wire.String(d.linkName()), To: path, Subject: method, ReplyTo: "$me"}
	d.client.send(m.requests, &wire.Message{Properties: request, Value: body}, nil, func(wire.State) {})
}

// reply takes an answer, whose subject is an HTTP status.
func (m *management) reply(answer *wire.Message) {
	if len(m.awaited) == 0 || answer.Properties == nil {
		return
	}
	done := m.awaited[0]
	m.awaited = m.awaited[1:]
	if status := answer.Properties.Subject; strings.HasPrefix(status, "2") {
		done(nil)
	} else {
		done(fmt.Errorf("RabbitMQ did not bind a queue: %q %q", status, payloadOf(answer)))
	}
}
