package stomp

import (
	"bytes"
	"cmp"
	"errors"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/devices"
)

// TopicPrefixKey is the key of the setting that says which destination stands for a device's topic.
const TopicPrefixKey = "stomp_topic_prefix"

// device is the client of fleets and benchmarks. A topic is a destination, after
// the profile's prefix. Above QoS 0, a SEND asks for a receipt and is sent again
// after a reconnect if none came, and a subscription acknowledges each message.
type device struct {
	sim.DeviceConfig
	env  *sim.Env
	dial sim.Dialer
	naming
	client  *client
	backoff devices.Backoff
	retry   *netem.Timer
	closed  bool
	filters devices.Filters
	outbox  devices.Outbox[outgoing]
}

// naming turns topics into a broker's destinations.
type naming struct {
	prefix  string
	out, in *strings.Replacer
}

var (
	asWritten = strings.NewReplacer()
	toDots    = map[string]*strings.Replacer{
		"RabbitMQ": strings.NewReplacer("/", ".", "+", "*"),
		"ActiveMQ": strings.NewReplacer("/", ".", "+", "*", "#", ">"),
	}
	fromDots = strings.NewReplacer(".", "/")
)

// namingOf knows the brokers whose topics have dots, and which would refuse a bare name or make a lasting queue of it.
func namingOf(server, prefix string) naming {
	if product, _, _ := strings.Cut(server, "/"); toDots[product] != nil {
		return naming{cmp.Or(prefix, "/topic/"), toDots[product], fromDots}
	}
	return naming{prefix, asWritten, asWritten}
}

func (n naming) destination(topic string) string { return n.prefix + n.out.Replace(topic) }

type outgoing struct {
	sim.Message
	done func(error)
}

var deviceTraits = sim.DeviceTraits{Modes: [3]string{"ack:auto", "receipts and ack:client"}, ClientIDs: true, Passwords: true}

// newDevice starts a client for fleets and benchmarks.
func newDevice(env *sim.Env, dial sim.Dialer, config sim.DeviceConfig) sim.Device {
	d := &device{DeviceConfig: config, env: env, dial: dial}
	d.connect()
	return d
}

func (d *device) connect() {
	d.client = dialClient(d.env, d.dial, d.KeepAlive, clientEvents{up: d.up, message: d.receive, down: d.down})
}

func (d *device) up() {
	d.backoff.Reset()
	if d.naming = namingOf(d.client.server, d.env.Settings[TopicPrefixKey]); d.Spelled {
		d.naming = naming{"", asWritten, asWritten}
	}
	for i := range d.filters {
		d.subscribe(i)
	}
	for _, o := range d.outbox.Take() {
		d.send(o)
	}
	clients.Tell(d.OnState, nil)
}

func (d *device) down(why error) {
	if !d.closed {
		d.retry = d.env.After(d.backoff.Next(d.env.Rand), d.connect)
	}
	clients.Tell(d.OnState, why)
}

func (d *device) receive(m stomp.Frame) {
	i, err := strconv.Atoi(m.Get(stomp.HeaderSubscription))
	if err != nil || i < 0 || i >= len(d.filters) {
		return
	}
	qos := min(d.filters[i].QoS, 1)
	if qos > 0 {
		d.client.emit(d.client, d.client.version.Acknowledge(stomp.Ack, m))
	}
	if destination := m.Get(stomp.HeaderDestination); d.OnMessage != nil {
		d.OnMessage(sim.Message{Topic: d.in.Replace(strings.TrimPrefix(destination, d.prefix)), Payload: m.Body, QoS: qos})
	}
}

// Publish implements [sim.Device].
func (d *device) Publish(m sim.Message, done func(error)) {
	if m.QoS > 0 || !d.client.connected {
		m.Payload = bytes.Clone(m.Payload)
	}
	d.send(outgoing{m, done})
}

func (d *device) frame(m sim.Message) stomp.Frame {
	f := stomp.New(stomp.Send, stomp.HeaderDestination, d.destination(m.Topic), stomp.HeaderContentType, "application/octet-stream",
		stomp.HeaderContentLength, strconv.Itoa(len(m.Payload)))
	f.Body = m.Payload
	return f
}

func (d *device) send(o outgoing) {
	switch {
	case d.closed:
		clients.Tell(o.done, netem.ErrClosed)
	case !d.client.connected:
		if !d.outbox.Hold(o) {
			clients.Tell(o.done, devices.ErrOutboxFull)
		}
	case o.QoS == 0:
		d.client.request(d.frame(o.Message), nil)
		clients.Tell(o.done, nil)
	default:
		d.client.request(d.frame(o.Message), func(err error) {
			if err == nil || errors.Is(err, errRefused) { // sending a refused message again would be refused again
				clients.Tell(o.done, err)
				return
			}
			d.send(o)
		})
	}
}

// Subscribe implements [sim.Device].
func (d *device) Subscribe(text string, qos uint8, done func(error)) {
	if d.filters.Has(text) {
		clients.Tell(done, nil)
		return
	}
	if d.filters.Add(text, qos, done); d.client.connected {
		d.subscribe(len(d.filters) - 1)
	}
}

func (d *device) subscribe(i int) {
	f, mode := d.filters[i], stomp.AckAuto
	if f.QoS > 0 {
		mode = stomp.AckClient
	}
	frame := stomp.New(stomp.Subscribe, stomp.HeaderID, strconv.Itoa(i), stomp.HeaderDestination, d.destination(f.Text), stomp.HeaderAck, mode)
	d.client.request(frame, func(err error) {
		if err == nil || errors.Is(err, errRefused) {
			f.Answer(err)
		}
	})
}

// Close implements [sim.Device].
func (d *device) Close() {
	if d.closed {
		return
	}
	d.closed = true
	d.retry.Stop()
	for _, o := range d.outbox.Take() {
		clients.Tell(o.done, netem.ErrClosed)
	}
	if d.client.connected {
		d.client.leave(d.client)
	} else {
		d.client.end(netem.ErrClosed)
	}
}
