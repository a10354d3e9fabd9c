package coap

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/devices"
)

// device is the client of fleets and benchmarks, for a gateway that has topics below /ps.
// QoS 0 is Non-confirmable, with No-Response. Above that a message is Confirmable, and is sent again after a reconnect.
type device struct {
	sim.DeviceConfig
	env  *sim.Env
	dial sim.Dialer

	endpoint  *Endpoint // nil between connections
	connected bool
	closed    bool
	backoff   devices.Backoff
	timer     *netem.Timer // for the next attempt to connect, or the next ping
	filters   devices.Filters
	outbox    devices.Outbox[outgoing]
}

type outgoing struct {
	request coap.Message
	done    func(error)
}

var deviceTraits = sim.DeviceTraits{Modes: [3]string{"Non-confirmable", "Confirmable"}, Retains: true, ClientIDs: true, Passwords: true}

// newDevice starts a client for fleets and benchmarks.
func newDevice(env *sim.Env, dial sim.Dialer, config sim.DeviceConfig) sim.Device {
	d := &device{DeviceConfig: config, env: env, dial: dial}
	d.connect()
	return d
}

// outcome turns a response that is no success into an error.
func outcome(m coap.Message, err error) error {
	switch {
	case err != nil || m.Code.IsSuccess():
		return err
	case m.Code == coap.Unauthorized || m.Code == coap.Forbidden:
		return fmt.Errorf("%v: %w", m.Code, sim.ErrDenied)
	}
	return errors.New(m.Code.String())
}

// request names the client each time, so that it keeps its identity when its address changes.
func (d *device) request(method coap.Code, topic string, arguments ...string) coap.Message {
	path := []string{topicRoot}
	if topic != "" {
		path = append(path, strings.Split(topic, "/")...)
	}
	if id := d.env.Login.ClientID; id != "" {
		arguments = append(arguments, "clientid="+id)
	}
	return coap.Message{Code: method, Options: coap.URIPath.Each(path...).Add(coap.URIQuery.Each(arguments...)...)}
}

func (d *device) connect() {
	var e *Endpoint
	e = Dial(d.env, d.dial, Config{Rand: d.env.Rand, Parameters: ParametersOf(d.env.Settings), Closed: func(why error) { d.down(e, why) }})
	d.endpoint = e
	var credentials []string
	if login := d.env.Login; login.Username != "" {
		credentials = []string{"username=" + login.Username, "password=" + login.Password}
	}
	e.Request(d.request(coap.POST, "", credentials...), func(m coap.Message, err error) {
		err = outcome(m, err)
		if err != nil {
			d.down(e, err)
		} else if !d.closed {
			d.up(e)
		}
	})
}

func (d *device) up(e *Endpoint) {
	d.connected = true
	d.backoff.Reset()
	for _, f := range d.filters {
		d.subscribe(f)
	}
	for _, o := range d.outbox.Take() {
		d.send(o)
	}
	d.keepAlive(e)
	clients.Tell(d.OnState, nil)
}

// keepAlive pings, which keeps a NAT binding open and shows when the gateway has gone.
func (d *device) keepAlive(e *Endpoint) {
	if d.KeepAlive > 0 && d.endpoint == e && !d.closed {
		d.timer = d.env.After(d.KeepAlive, func() {
			e.ping(func(err error) {
				if err != nil {
					d.down(e, err)
				}
				d.keepAlive(e)
			})
		})
	}
}

func (d *device) down(e *Endpoint, why error) {
	if d.endpoint != e {
		return
	}
	d.endpoint, d.connected = nil, false
	d.timer.Stop()
	e.Close()
	if !d.closed {
		d.timer = d.env.After(d.backoff.Next(d.env.Rand), d.connect)
	}
	clients.Tell(d.OnState, why)
}

// Publish implements [sim.Device].
func (d *device) Publish(m sim.Message, done func(error)) {
	var arguments []string
	if m.QoS != 1 {
		arguments = append(arguments, fmt.Sprint("qos=", m.QoS))
	}
	if m.Retain {
		arguments = append(arguments, "retain=true")
	}
	request := d.request(coap.POST, m.Topic, arguments...)
	request.Payload = bytes.Clone(m.Payload)
	if m.QoS == 0 {
		request.Type = coap.NON
	}
	d.send(outgoing{request, done})
}

func (d *device) send(o outgoing) {
	e := d.endpoint
	switch {
	case d.closed:
		clients.Tell(o.done, netem.ErrClosed)
	case !d.connected:
		if !d.outbox.Hold(o) {
			clients.Tell(o.done, errBusy)
		}
	case o.request.Type == coap.NON:
		answered := func(m coap.Message) {
			if m.Code == coap.Unauthorized {
				d.down(e, outcome(m, nil))
			}
		}
		if len(o.request.Payload) <= (coap.Block{SZX: e.szx()}).Size() {
			e.tell(o.request, answered)
		} else { // each block waits for its response
			e.Request(o.request, func(m coap.Message, _ error) { answered(m) })
		}
		clients.Tell(o.done, nil)
	default:
		e.Request(o.request, func(m coap.Message, err error) {
			if err == nil && m.Code != coap.Unauthorized || errors.Is(err, errBusy) {
				clients.Tell(o.done, outcome(m, err))
				return
			}
			d.down(e, outcome(m, err))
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
	if f := d.filters.Add(text, qos, done); d.connected {
		d.subscribe(f)
	}
}

func (d *device) subscribe(f *devices.Filter) {
	e := d.endpoint
	e.Observe(d.request(coap.GET, f.Text, fmt.Sprint("qos=", f.QoS)), func(m coap.Message, err error) {
		if errors.Is(err, ErrBadResponse) { // another maker's gateway may let the next message overtake one in blocks
			return
		}
		if err != nil || m.Code == coap.Unauthorized {
			d.down(e, outcome(m, err))
			return
		}
		f.Answer(outcome(m, nil))
		if path := m.Options.Strings(coap.LocationPath); len(path) > 1 && d.OnMessage != nil {
			qos := min(f.QoS, 1)
			if m.Type == coap.NON {
				qos = 0
			}
			d.OnMessage(sim.Message{Topic: strings.Join(path[1:], "/"), Payload: m.Payload, QoS: qos})
		}
	})
}

// Close implements [sim.Device].
func (d *device) Close() {
	e := d.endpoint
	d.closed = true
	d.timer.Stop()
	for _, o := range d.outbox.Take() {
		clients.Tell(o.done, netem.ErrClosed)
	}
	if e != nil {
		e.Request(d.request(coap.DELETE, ""), func(coap.Message, error) { d.down(e, netem.ErrClosed) })
	}
}
