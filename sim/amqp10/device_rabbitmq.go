package amqp10

import (
	"fmt"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// From version 4 on, RabbitMQ keeps for ever the queue that it makes for a link from an exchange. So a device
// declares an exclusive one and binds it, through the broker's management node, which takes HTTP-like requests.

const managementNode = "/management"

// management is a connection's pair of links to that node.
type management struct {
	requests, replies *link
	awaited           []func(error) // replies come in the order of their requests
}

func needsOwnQueue(broker *wire.Open) bool {
	version, _ := broker.Properties.Get(wire.Symbol("version")).(wire.String)
	return broker.Product() == "RabbitMQ" && !strings.HasPrefix(string(version), "3.")
}

func (d *device) subscribeByOwnQueue(s *subscription) {
	c, queue := d.client, fmt.Sprintf("mqdrill.%016x", d.env.Rand.Uint64())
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
		} else if done := s.done; done != nil {
			s.done = nil
			done(err)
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
