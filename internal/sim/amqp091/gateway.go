package amqp091

import (
	"bytes"
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// TopicExchange is the exchange whose routing keys stand for topics, in a gateway and for a device.
const TopicExchange = "amq.topic"

const notAuthorised Reason = "refused by the gateway"

// separators turns a topic into a routing key, and back.
var separators = strings.NewReplacer("/", ".", ".", "/")

// filterOf returns an MQTT filter that covers a binding's pattern. MQTT has # in the last place only.
func filterOf(pattern string) string {
	levels := strings.Split(separators.Replace(pattern), "/")
	for i, level := range levels {
		switch level {
		case "#":
			return strings.Join(levels[:i+1], "/")
		case "*":
			levels[i] = "+"
		}
	}
	return strings.Join(levels, "/")
}

// patternOf returns the pattern that means the same as an MQTT filter.
func patternOf(filter string) string { return strings.ReplaceAll(separators.Replace(filter), "+", "*") }

// guest is a connection as a member of the hub. What it publishes to the topic
// exchange goes to the hub, and its bindings there are its subscriptions.
type guest struct {
	sim.Member
	conn    *Conn
	user    string
	filters map[string]int // how many of its bindings need each
}

func (c *Conn) admit(login sim.Login) bool {
	env := c.broker.env
	if env.Hub == nil {
		return env.Admits(login)
	}
	// AMQP has no client id, and connections may share a name, so each gets one of its own.
	g := &guest{conn: c, user: login.Username, filters: map[string]int{}}
	login.ClientID = c.broker.newName("amqp091-")
	member, err := env.Hub.Join(login, g)
	if err == nil {
		g.Member, c.guest = member, g
	}
	return err == nil
}

// maxFed is the most that a gateway lets one queue hold, in bytes, so that a consumer that has stalled leaves room for the others.
const maxFed = 64 << 20

const maxUserHosts = 1 << 16

type userHost struct{ user, name string }

// open returns a virtual host, or nil. In a gateway each user has hosts of their own,
// or one could read from a queue that another's rights have filled.
func (c *Conn) open(name string) *host {
	b := c.broker
	if c.guest == nil {
		return b.parts.host(name)
	}
	key := userHost{c.guest.user, name}
	if b.userHosts[key] == nil && len(b.userHosts) < maxUserHosts {
		b.userHosts[key] = newHost(b)
	}
	return b.userHosts[key]
}

// Deliver implements [sim.Guest].
func (g *guest) Deliver(m sim.Message) {
	c, key := g.conn, separators.Replace(m.Topic)
	if c.stage != running || len(key) > 255 {
		return
	}
	message := &heldMessage{Exchange: TopicExchange, RoutingKey: key, Body: bytes.Clone(m.Payload)}
	if m.QoS > 0 {
		message.Properties.DeliveryMode = wire.Persistent
	}
	var queues []*queue
	for _, b := range c.subscribed {
		reached := []*queue{b.queue}
		if !match(b, message) || m.Filter != "" && m.Filter != filterOf(b.key) {
			continue
		} else if b.queue == nil {
			reached = route(b.exchange, message)
		}
		for _, q := range reached {
			if !slices.Contains(queues, q) {
				queues = append(queues, q)
			}
		}
	}
	reached := len(queues)
	queues = slices.DeleteFunc(queues, func(q *queue) bool { return q.held >= maxFed })
	if !c.broker.hasRoom(message, len(queues)) {
		queues = nil
	}
	// A loss above QoS 0 has to show.
	c.host.store(message, queues)
	if len(queues) < reached && m.QoS > 0 {
		c.broker.Steps.Raise(c, Command{}, refuse(wire.ResourceError, full, "a queue is too far behind"))
	}
}

// Held implements [guests.Holder]. Only its exclusive queues would go with it.
func (g *guest) Held() (size int) {
	for _, q := range g.conn.owned {
		size += q.held
	}
	return size
}

// Wants implements [guests.Subscriber].
func (g *guest) Wants(filter string) bool { return g.filters[filter] > 0 }

// Kick implements [sim.Guest].
func (g *guest) Kick() {
	g.conn.guest = nil
	g.conn.broker.Steps.Raise(g.conn, Command{}, refuse(wire.ConnectionForced, "disconnected by the gateway", ""))
}

func (g *guest) publish(m *heldMessage, confirmed bool) *Exception {
	out := sim.Message{Topic: separators.Replace(m.RoutingKey), Payload: m.Body}
	if confirmed || m.Properties.DeliveryMode == wire.Persistent {
		out.QoS = 1
	}
	if err := g.Publish(out); err != nil {
		return refuse(wire.AccessRefused, notAuthorised, err.Error())
	}
	return nil
}

// bind is [binding.set] for a client's request. In a gateway, a binding to the
// topic exchange is fed for as long as the connection that last made it lasts.
func (c *Conn) bind(b *binding, bound bool) *Exception {
	if bound && len(b.source.bindings) >= maxEntities {
		return refuse(wire.ResourceError, full, "")
	}
	g := c.guest
	if g == nil || !bound || b.source.Exchange != TopicExchange {
		b.set(bound)
		return nil
	}
	filter := filterOf(b.key)
	if strings.HasPrefix(filter, mqtt.SharePrefix) { // it would be dealt a share of messages that its pattern does not match
		return refuse(wire.AccessRefused, notAuthorised, "a binding cannot join a shared subscription; let the consumers share a queue")
	}
	if g.filters[filter] == 0 {
		if err := g.Subscribe(filter, 1); err != nil {
			return refuse(wire.AccessRefused, notAuthorised, err.Error())
		}
	}
	g.filters[filter]++
	b.set(true)
	b = b.existing()
	b.unsubscribe()
	b.feeder, c.subscribed = c, append(c.subscribed, b)
	return nil
}

func (b *binding) unsubscribe() {
	c := b.feeder
	b.feeder = nil
	if c == nil || c.guest == nil {
		return
	}
	c.subscribed = without(c.subscribed, b)
	filter := filterOf(b.key)
	c.guest.filters[filter]--
	if c.guest.filters[filter] == 0 {
		delete(c.guest.filters, filter)
		c.guest.Unsubscribe(filter)
	}
}
