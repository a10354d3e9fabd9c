package amqp091

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/devices"
)

var errNacked = errors.New("the broker did not take the message")

// A device has a channel, and a queue, for QoS 0 and for anything higher.
const (
	plainChannel = 1
	sureChannel  = 2
)

func channelFor(qos uint8) uint16 { return plainChannel + uint16(min(qos, 1)) }

// device is the client of fleets and benchmarks. A topic is a routing key of the
// topic exchange. Above QoS 0 it publishes persistently with confirms, sends again
// what a lost connection left unconfirmed, and acknowledges what it consumes.
type device struct {
	sim.DeviceConfig
	env     *sim.Env
	dial    sim.Dialer
	backoff devices.Backoff
	retry   *netem.Timer
	closed  bool
	filters devices.Filters
	outbox  devices.Outbox[publication]

	*visit
}

// visit is a device's state on one connection.
type visit struct {
	client      *Client
	up          bool
	why         error
	consuming   [sureChannel + 1]bool
	binding     [sureChannel + 1][]*devices.Filter // those that await their bind-ok
	unconfirmed []publication
	published   uint64
}

type publication struct {
	sim.Message
	done func(error)
	tag  uint64
}

var deviceTraits = sim.DeviceTraits{Modes: [3]string{"transient, no acks", "persistent, confirms and acks"}, KeepsSessions: true, Passwords: true}

// newDevice starts a client for fleets and benchmarks.
func newDevice(env *sim.Env, dial sim.Dialer, config sim.DeviceConfig) sim.Device {
	d := &device{DeviceConfig: config, env: env, dial: dial}
	d.connect()
	return d
}

// ExchangeKey is the key of the setting that names a device's topic exchange.
const ExchangeKey = "amqp_topic_exchange"

func (d *device) exchange() string { return cmp.Or(d.env.Settings[ExchangeKey], TopicExchange) }

func (d *device) connect() {
	login := loginOf(d.env)
	login.Tune.Heartbeat = clients.Seconds(d.KeepAlive)
	d.visit = &visit{client: connect(d.env, d.dial, login)}
	d.client.OnCommand, d.client.OnClosed = d.react, d.down
	d.client.Start()
}

func (d *device) react(cmd Command) {
	switch m := cmd.Method.(type) {
	case *wire.ConnectionOpenOk:
		d.client.Call(plainChannel, &wire.ChannelOpen{})
		d.client.Call(sureChannel, &wire.ChannelOpen{})
	case *wire.ChannelOpenOk:
		if cmd.Channel == sureChannel {
			d.ready()
		}
	case *wire.QueueBindOk:
		if f := d.nextBinding(cmd.Channel); f != nil {
			f.Answer(nil)
		}
	case *wire.BasicDeliver:
		if d.OnMessage != nil {
			d.OnMessage(sim.Message{Topic: separators.Replace(m.RoutingKey), Payload: cmd.Body, QoS: uint8(cmd.Channel - plainChannel)})
		}
		if cmd.Channel == sureChannel && d.up {
			d.client.Call(sureChannel, &wire.BasicAck{DeliveryTag: m.DeliveryTag})
		}
	case *wire.BasicAck:
		d.confirmed(m.DeliveryTag, m.Multiple, nil)
	case *wire.BasicNack:
		d.confirmed(m.DeliveryTag, m.Multiple, errNacked)
	case *wire.ConnectionClose:
		d.why = fmt.Errorf("the broker closed the connection: %d %q", m.ReplyCode, m.ReplyText)
	case *wire.ChannelClose:
		d.refused(cmd.Channel, m)
	}
}

func (d *device) ready() {
	d.up = true
	d.backoff.Reset()
	for _, f := range d.filters {
		d.subscribe(f)
	}
	for _, p := range d.outbox.Take() {
		d.send(p)
	}
	clients.Tell(d.OnState, nil)
}

// refused gives up on what drew a channel exception, as it would draw another, and reconnects for the rest.
func (d *device) refused(channel uint16, m *wire.ChannelClose) {
	d.up, d.why = false, fmt.Errorf("the broker refused a request: %d %q", m.ReplyCode, m.ReplyText)
	d.client.Send(goodbye())
	if cause := wire.Lookup(m.ClassID, m.MethodID); cause != nil && cause.Content {
		if channel == sureChannel && len(d.unconfirmed) > 0 {
			d.confirmed(d.unconfirmed[0].tag, false, d.why)
		}
	} else if f := d.nextBinding(channel); f != nil && m.ReplyCode == wire.AccessRefused {
		d.filters = without(d.filters, f)
		f.Answer(d.why)
	}
}

func (v *visit) nextBinding(channel uint16) (f *devices.Filter) {
	if channel <= sureChannel && len(v.binding[channel]) > 0 {
		f, v.binding[channel] = v.binding[channel][0], v.binding[channel][1:]
	}
	return f
}

func (d *device) down(why error) {
	d.up = false
	if d.why != nil {
		why = d.why
	}
	d.outbox, d.unconfirmed = slices.Concat(d.unconfirmed, d.outbox.Take()), nil
	if d.closed {
		for _, p := range d.outbox.Take() {
			clients.Tell(p.done, netem.ErrClosed)
		}
	} else {
		d.retry = d.env.After(d.backoff.Next(d.env.Rand), d.connect)
	}
	clients.Tell(d.OnState, why)
}

// Publish implements [sim.Device].
func (d *device) Publish(m sim.Message, done func(error)) {
	if m.QoS > 0 || !d.up {
		m.Payload = bytes.Clone(m.Payload)
	}
	d.send(publication{Message: m, done: done})
}

func (d *device) send(p publication) {
	cmd := Command{
		Channel: channelFor(p.QoS), Body: p.Payload,
		Method: &wire.BasicPublish{Exchange: d.exchange(), RoutingKey: separators.Replace(p.Topic)},
	}
	switch {
	case d.closed:
		clients.Tell(p.done, netem.ErrClosed)
	case len(p.Topic) > math.MaxUint8:
		clients.Tell(p.done, errors.New("a routing key has at most 255 bytes"))
	case !d.up:
		if !d.outbox.Hold(p) {
			clients.Tell(p.done, devices.ErrOutboxFull)
		}
	case p.QoS == 0:
		d.client.Send(cmd)
		clients.Tell(p.done, nil)
	default:
		d.published++
		if d.published == 1 {
			d.client.Call(sureChannel, &wire.ConfirmSelect{NoWait: true})
		}
		p.tag, cmd.Properties.DeliveryMode = d.published, wire.Persistent
		d.unconfirmed = append(d.unconfirmed, p)
		d.client.Send(cmd)
	}
}

func (v *visit) confirmed(tag uint64, multiple bool, err error) {
	if multiple {
		for last := v.published; len(v.unconfirmed) > 0 && (v.unconfirmed[0].tag <= tag || tag == 0 && v.unconfirmed[0].tag <= last); {
			v.confirmed(v.unconfirmed[0].tag, false, err)
		}
		return
	}
	if i := slices.IndexFunc(v.unconfirmed, func(p publication) bool { return p.tag == tag }); i >= 0 {
		done := v.unconfirmed[i].done
		copy(v.unconfirmed[1:], v.unconfirmed[:i]) // it is nearly always the first
		v.unconfirmed = v.unconfirmed[1:]
		clients.Tell(done, err)
	}
}

// Subscribe implements [sim.Device].
func (d *device) Subscribe(text string, qos uint8, done func(error)) {
	if f := d.filters.Add(text, qos, done); d.up {
		d.subscribe(f)
	}
}

// keptQueue names the queue that outlives a persistent device's connections.
func (d *device) keptQueue() string {
	h := fnv.New64a()
	h.Write([]byte(d.env.Login.ClientID))
	return fmt.Sprintf("mqdrill.%x", h.Sum64())
}

func (d *device) subscribe(f *devices.Filter) {
	channel := channelFor(f.QoS)
	if !d.consuming[channel] {
		d.consuming[channel] = true
		declare := &wire.QueueDeclare{Exclusive: true}
		if d.Persistent && channel == sureChannel {
			declare = &wire.QueueDeclare{Queue: d.keptQueue(), Durable: true}
		}
		d.client.Call(channel, declare)
		d.client.Call(channel, &wire.BasicConsume{NoAck: channel == plainChannel})
	}
	d.binding[channel] = append(d.binding[channel], f)
	d.client.Call(channel, &wire.QueueBind{Exchange: d.exchange(), RoutingKey: patternOf(f.Text)})
}

// Close implements [sim.Device].
func (d *device) Close() {
	if d.closed {
		return
	}
	d.closed = true
	switch {
	case d.retry.Pending():
		d.retry.Stop()
		d.down(netem.ErrClosed)
	case !d.up:
		d.client.Drop()
	default:
		d.up = false
		if d.Persistent && d.consuming[sureChannel] {
			d.client.Call(sureChannel, &wire.QueueDelete{Queue: d.keptQueue()})
		}
		d.client.Send(goodbye())
	}
}
