package mqtt

import (
	"strings"
	"sync"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// device is a [Client] as a [sim.Device].
type device struct {
	client     *Client
	persistent bool
	granted    []mqtt.Subscription
	lastTopic  string
}

// deviceSessionExpiry is how long, in seconds, a 5.0 broker keeps the session of a device that was never closed.
const deviceSessionExpiry = 24 * 60 * 60

var deviceTraits = sim.DeviceTraits{
	Modes: [3]string{"at most once", "at least once", "exactly once"}, Wills: true, Retains: true, KeepsSessions: true,
	ClientIDs: true, Passwords: true, ShowsQoS: true,
}

// NewDevice starts a client for fleets and benchmarks.
func NewDevice(env *sim.Env, dial sim.Dialer, config sim.DeviceConfig) sim.Device {
	d := &device{persistent: config.Persistent}
	c := ClientConfig{Connect: mqtt.Connect{CleanStart: !config.Persistent, KeepAlive: clients.Seconds(config.KeepAlive)}, OnDown: config.OnState}
	if config.Persistent {
		c.Connect.Props = mqtt.Properties{mqtt.Num(mqtt.SessionExpiry, deviceSessionExpiry)}
	}
	if w := config.Will; w != nil {
		c.Connect.Will = &mqtt.Will{Topic: w.Topic, Payload: w.Payload, QoS: mqtt.QoS(w.QoS), Retain: w.Retain}
	}
	onState := config.OnState
	c.OnConnect = func(ack *mqtt.Connack) {
		if !ack.SessionPresent && len(d.granted) > 0 {
			d.client.Subscribe(&mqtt.Subscribe{Filters: d.granted}, nil)
		}
		clients.Tell(onState, nil)
	}
	if onMessage := config.OnMessage; onMessage != nil {
		c.OnMessage = func(p *mqtt.Publish) {
			onMessage(sim.Message{Topic: d.topic(p.Topic), Payload: p.Payload, QoS: uint8(p.QoS), Retain: p.Retain})
		}
	}
	d.client = NewClient(env, dial, c)
	return d
}

// topic returns a copy of a borrowed topic; a run of messages on one topic shares it.
func (d *device) topic(borrowed string) string {
	if borrowed != d.lastTopic {
		d.lastTopic = strings.Clone(borrowed)
	}
	return d.lastTopic
}

var sparePublishes = sync.Pool{New: func() any { return new(mqtt.Publish) }}

func (d *device) Publish(m sim.Message, done func(error)) {
	c, p := d.client, sparePublishes.Get().(*mqtt.Publish)
	defer sparePublishes.Put(p)
	*p = mqtt.Publish{Topic: m.Topic, Payload: m.Payload, QoS: mqtt.QoS(m.QoS), Retain: m.Retain}
	if d.leavesAtOnce(p) {
		c.send(p)
		clients.Tell(done, nil)
	} else {
		c.Publish(p, done)
	}
}

// leavesAtOnce reports whether a message can go as it is, with no copy kept. A quirk might keep the packet.
func (d *device) leavesAtOnce(p *mqtt.Publish) bool {
	c := d.client
	return p.QoS == mqtt.QoS0 && !p.Retain && c.Up && !c.closed && len(c.Queue) == 0 && len(c.Quirks) == 0 &&
		c.Server.Fits(p) && c.Version.CheckTopic(p.Topic) == nil
}

func (d *device) Subscribe(filter string, qos uint8, done func(error)) {
	sub := mqtt.Subscription{Filter: filter, QoS: mqtt.QoS(qos)}
	d.client.Subscribe(&mqtt.Subscribe{Filters: []mqtt.Subscription{sub}}, func(_ []mqtt.Code, err error) {
		if err == nil {
			d.granted = append(d.granted, sub)
		}
		clients.Tell(done, err)
	})
}

func (d *device) Close() {
	c := d.client
	switch {
	case c.closed:
	case !d.persistent || c.asked == nil:
		c.Close()
	case c.Version == mqtt.V5 && c.Up:
		c.Disconnect(&mqtt.Disconnect{Props: mqtt.Properties{mqtt.Num(mqtt.SessionExpiry, 0)}})
	case c.Up:
		// The broker has to close first. A connection that overtook the DISCONNECT would set off the will.
		const patience = 2 * time.Second
		c.Write(c, &mqtt.Disconnect{})
		c.Write = func(*Client, mqtt.Packet) {}
		c.OnDown = func(error) { d.wipe() }
		c.After(patience, d.wipe)
	default:
		d.wipe()
	}
}

// wipe closes the client and removes its session, which only a clean connection does.
func (d *device) wipe() {
	c := d.client
	if c.closed {
		return
	}
	c.Close()
	clean := *c.asked
	clean.CleanStart, clean.Will, clean.Props = true, nil, nil
	w := &wiper{version: c.Version}
	w.port = c.dial(w)
	w.timer = c.After(connectTimeout, w.port.Close)
	w.port.Send(c.Version.Encode(&clean))
}

// wiper is a connection that leaves as soon as it is answered.
type wiper struct {
	version mqtt.Version
	port    netem.Port
	timer   *netem.Timer
}

func (w *wiper) Receive([]byte) {
	w.port.Send(w.version.Encode(&mqtt.Disconnect{}))
	w.port.Close()
}

func (w *wiper) Closed(error) { w.timer.Stop() }
