package amqp10

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/sim/amqp091"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/devices"
)

const maxPending = 10_000

var (
	errFull        = errors.New("too many messages are waiting")
	errNotAccepted = errors.New("the message was not accepted")
)

// device is a [sim.Device]. A topic is an address, QoS 0 is sent settled, and any other unsettled.
type device struct {
	env    *sim.Env
	parts  *parts
	dial   sim.Dialer
	config sim.DeviceConfig

	client        *client // nil while it is not connected
	connecting    *client
	management    *management // nil until this connection needs it
	senders       map[route]*link
	pending       []*publication // not yet done, oldest first
	finished      int            // how many of those are done, and wait to be swept out
	subscriptions []*subscription
	links         int
	backoff       devices.Backoff
	retry         *netem.Timer
	closed        bool
}

type route struct {
	topic   string
	settled bool
}

type publication struct {
	route
	message *wire.Message
	link    *link
	done    func(error) // nil once it has been called
}

type subscription struct {
	route
	link  *link
	lease *amqp091.Lease // of its queue on RabbitMQ 3
	done  func(error)
}

// answer gives the subscriber the broker's answer, the first time only.
func (s *subscription) answer(err error) {
	done := s.done
	s.done = nil
	clients.Tell(done, err)
}

var deviceTraits = sim.DeviceTraits{Modes: [3]string{"settled", "unsettled"}, ClientIDs: true, Passwords: true}

// newDevice starts a client for fleets and benchmarks.
func newDevice(env *sim.Env, dial sim.Dialer, config sim.DeviceConfig) sim.Device {
	d := &device{env: env, parts: newParts(env, clientQuirks), dial: dial, config: config}
	if config.KeepAlive > 0 {
		d.parts.idleTimeOut = config.KeepAlive
	}
	d.connect()
	return d
}

func (d *device) connect() {
	c := dialClient(d.env, d.parts, d.dial)
	c.onOpen, c.onAttached, c.onDetached, c.onMessage, c.onClosed = d.onOpen, d.onAttached, d.onDetached, d.onMessage, d.onClosed
	d.connecting = c
}

func (d *device) onOpen() {
	d.client, d.management, d.senders = d.connecting, nil, map[route]*link{}
	d.backoff.Reset()
	for _, s := range d.subscriptions {
		d.subscribe(s)
	}
	for _, p := range slices.Clone(d.pending) {
		if p.done != nil {
			d.send(p)
		}
	}
	clients.Tell(d.config.OnState, nil)
}

func (d *device) onClosed(why error) {
	d.client = nil
	d.cancelLeases()
	if d.closed {
		return
	}
	d.retry = d.env.After(d.backoff.Next(d.env.Rand), d.connect)
	clients.Tell(d.config.OnState, why)
}

var toRoutingKey = strings.NewReplacer("/", ".", "+", "*")

// node returns the node for a topic or a filter. RabbitMQ would make a lasting queue of a bare name.
func (d *device) node(topic string) wire.Node {
	if d.client.conn.remote.Product() == "RabbitMQ" {
		return wire.Node{Address: "/exchange/amq.topic/" + toRoutingKey.Replace(topic)}
	}
	return wire.Node{Address: topic}
}

func (r route) mode() wire.SenderSettleMode {
	if r.settled {
		return wire.Settled
	}
	return wire.Unsettled
}

func (d *device) linkName() string {
	d.links++
	return strconv.Itoa(d.links)
}

// Publish implements [sim.Device].
func (d *device) Publish(m sim.Message, done func(error)) {
	if done == nil {
		done = func(error) {}
	}
	switch {
	case d.closed:
		done(netem.ErrClosed)
	case len(d.pending)-d.finished >= maxPending:
		done(errFull)
	default:
		m.Payload = slices.Clone(m.Payload)
		p := &publication{route: route{m.Topic, m.QoS == 0}, message: topicMessage(m), done: done}
		d.pending = append(d.pending, p)
		if d.client != nil {
			d.send(p)
		}
	}
}

func (d *device) send(p *publication) {
	if d.senders[p.route] == nil {
		d.senders[p.route] = d.client.sender(d.linkName(), &wire.Target{Node: d.node(p.topic)}, p.mode())
	}
	p.link = d.senders[p.route]
	d.client.send(p.link, p.message, nil, func(outcome wire.State) {
		// RabbitMQ releases a message that nobody subscribes to, which in MQTT's terms is a success.
		if kind := wire.KindOf(outcome); kind == wire.DescRejected || kind == wire.DescModified {
			d.finish(p, errNotAccepted)
		} else {
			d.finish(p, nil)
		}
	})
}

func (d *device) finish(p *publication, err error) {
	done := p.done
	if done == nil {
		return
	}
	p.done = nil
	d.finished++
	if 2*d.finished > len(d.pending) {
		d.pending, d.finished = slices.DeleteFunc(d.pending, func(p *publication) bool { return p.done == nil }), 0
	}
	done(err)
}

// Subscribe implements [sim.Device].
func (d *device) Subscribe(filter string, qos uint8, done func(error)) {
	s := &subscription{route: route{filter, qos == 0}, done: done}
	d.subscriptions = append(d.subscriptions, s)
	if d.client != nil {
		d.subscribe(s)
	}
}

func (d *device) subscribe(s *subscription) {
	if d.client.conn.remote.Product() == "RabbitMQ" {
		d.subscribeByOwnQueue(s)
		return
	}
	s.link = d.client.receiver(d.linkName(), d.node(s.topic), s.mode())
}

func (d *device) onAttached(l *link) {
	if d.management == nil || l != d.management.requests {
		d.answerSubscription(l, nil)
	}
}

func (d *device) answerSubscription(l *link, err error) {
	for _, s := range d.subscriptions {
		if s.link != l {
			continue
		}
		if s.lease != nil && err == nil {
			s.lease.Claimed()
		}
		s.answer(err)
	}
}

// onDetached fails what was waiting on a link that the broker turned down. After a lost connection it is sent again.
func (d *device) onDetached(l *link) {
	if !l.s.live() {
		return
	}
	d.answerSubscription(l, refusal{l.why})
	maps.DeleteFunc(d.senders, func(_ route, sender *link) bool { return sender == l })
	for _, p := range slices.Clone(d.pending) {
		if p.link == l {
			d.finish(p, refusal{l.why})
		}
	}
}

func (d *device) onMessage(l *link, m *wire.Message) {
	if d.management != nil && l == d.management.replies {
		d.management.reply(m)
		return
	}
	i := slices.IndexFunc(d.subscriptions, func(s *subscription) bool { return s.link == l })
	if i < 0 || d.config.OnMessage == nil {
		return
	}
	message := sim.Message{Topic: d.subscriptions[i].topic, Payload: payloadOf(m)}
	if m.Properties != nil && m.Properties.To != "" {
		message.Topic = m.Properties.To
	}
	if !d.subscriptions[i].settled {
		message.QoS = 1
	}
	d.config.OnMessage(message)
}

// Close implements [sim.Device].
func (d *device) Close() {
	d.closed = true
	d.retry.Stop()
	d.cancelLeases()
	if c := d.connecting.conn; c.phase == open {
		c.close(nil)
	} else if c.phase != closing {
		c.hangUp()
	}
	for _, p := range slices.Clone(d.pending) {
		d.finish(p, netem.ErrClosed)
	}
}
