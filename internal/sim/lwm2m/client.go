package lwm2m

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// phase is where a client stands with its server.
type phase uint8

const (
	offline phase = iota
	bootstrapping
	registering
	registered
	asleep
	stopped
)

var (
	errAway    = errors.New("the client is not registered")
	errMuted   = errors.New("the server has muted Send")
	errTooMany = errors.New("too many messages are waiting")
)

type outcome func(coap.Message, error)

// client is the reference client.
type client struct {
	clientParts
	env   *sim.Env
	dial  sim.Dialer
	store *store

	phase    phase
	line     *line
	e        *carrier.Endpoint
	server   lwm2m.Path // our server's Instance of the Server Object
	location string
	told     lwm2m.Registration // what the server knows
	updating bool
	failures int
	next     *netem.Timer // the next Update, or the next try
	drowsy   *netem.Timer

	attributes map[lwm2m.Path]lwm2m.Attributes
	watches    []*watch
	download   *carrier.Endpoint
	received   int64 // bytes, while statistics are collected
	collecting bool

	onState func(down error)
}

// clientParts are the choices and the steps of a client that quirks replace.
type clientParts struct {
	sim.Wraps
	config    carrier.Config
	version   lwm2m.Version
	root      string
	preferred lwm2m.MediaType
	queue     bool
	awake     time.Duration // how long it listens in Queue Mode
	sleep     time.Duration

	ask      func(op lwm2m.Operation, m coap.Message, done outcome)
	ignores  func(lwm2m.Operation) bool
	serve    handler
	speaks   func(lwm2m.MediaType) bool
	read     func(lwm2m.Path) lwm2m.Records
	encode   func(lwm2m.MediaType, lwm2m.Path, lwm2m.Records) ([]byte, error)
	execute  func(lwm2m.Path) coap.Code
	list     func() *lwm2m.Directory
	renewal  func(lifetime time.Duration) time.Duration
	announce func() // tells the server of a change in the registration
	muted    func() bool

	inherited func(lwm2m.Path) lwm2m.Attributes
	governing func(*watch) lwm2m.Attributes
	notify    func(*watch, coap.Message)
	progress  func(state, result int64) // of a firmware update
}

func newClient(env *sim.Env, dial sim.Dialer, s *store) *client {
	c := &client{env: env, dial: dial, store: s, attributes: map[lwm2m.Path]lwm2m.Attributes{}, onState: func(error) {}}
	parameters := carrier.ParametersOf(env.Settings)
	c.clientParts = clientParts{
		config:  carrier.Config{Rand: env.Rand, Parameters: parameters, Handler: c.handle},
		version: lwm2m.V12, preferred: lwm2m.SenMLCBOR, awake: parameters.MaxTransmitWait(), sleep: 20 * time.Second,

		ask:     func(_ lwm2m.Operation, m coap.Message, done outcome) { c.e.Request(m, done) },
		ignores: func(lwm2m.Operation) bool { return c.phase != registered && c.phase != bootstrapping },
		serve:   c.operate, speaks: c.hasFormat, read: c.readable, encode: lwm2m.Encode, execute: c.run, list: c.objects,
		renewal: func(lifetime time.Duration) time.Duration {
			return max(lifetime/2, lifetime-parameters.MaxTransmitWait())
		},
		announce: c.updateIfChanged,
		muted:    func() bool { return c.store.get(c.server.Child(lwm2m.MuteSend)) != lwm2m.Bool(false) },

		inherited: c.inherit, governing: c.conditions, progress: c.setProgress,
		notify: func(w *watch, m coap.Message) { w.observer.Notify(m) },
	}
	return c
}

// line is one connection of the client's. Only the latest is heard.
type line struct {
	c *client
	netem.Port
}

func (l *line) Send(data []byte) {
	l.Port.Send(data)
	l.c.stayAwake()
}

func (l *line) Receive(packet []byte) {
	c := l.c
	if c.line != l || c.phase == asleep {
		return
	}
	var m coap.Message
	if coap.UDP.Decode(&m, packet) == nil && m.Code.IsRequest() && c.ignores(lwm2m.Classify(codec.Server, &m).Op) {
		return
	}
	if c.collecting {
		c.received += int64(len(packet))
		c.store.put(lwm2m.RxData, lwm2m.Int((c.received+1023)/1024))
	}
	c.e.Receive(packet)
}

func (l *line) Closed(why error) {
	if l.c.line == l {
		l.c.retry(why)
	}
}

func (c *client) open() *line {
	old := c.line
	c.line = &line{c: c}
	if old != nil {
		old.Close()
	}
	c.line.Port = c.Dialer(c.env, c.dial)(c.line)
	return c.line
}

// hangUp ends the connection, with all that was under way on it.
func (c *client) hangUp(next phase) {
	l, e := c.line, c.e
	c.phase, c.line, c.e, c.updating = next, nil, nil, false
	c.next.Stop()
	c.drowsy.Stop()
	if l != nil {
		e.Closed(errAway)
		l.Close()
	}
}

func (c *client) schedule(d time.Duration, f func()) {
	c.next.Stop()
	c.next = c.env.After(d, f)
}

// restart drops the connection, and starts again after a while.
func (c *client) restart(after time.Duration) {
	if c.phase == stopped {
		c.hangUp(stopped)
		return
	}
	c.hangUp(offline)
	c.schedule(after, c.start)
}

func (c *client) retry(why error) {
	pause := time.Second << min(c.failures, 6)
	c.failures++
	c.restart(pause + time.Duration(c.env.Rand.Int64N(int64(pause))))
	if c.phase != stopped {
		c.onState(why)
	}
}

// start registers, or asks to be bootstrapped if the client has no account.
func (c *client) start() {
	if c.line == nil {
		c.e = carrier.NewEndpoint(c.env, c.open(), c.config)
	}
	var ok bool
	_, c.server, ok = c.store.account()
	if ok {
		c.register()
	} else {
		c.requestBootstrap()
	}
}

// request sends an operation, and calls then with a success. Any other end starts the client over.
func (c *client) request(op lwm2m.Operation, m coap.Message, then func(coap.Message)) {
	e := c.e
	c.ask(op, m, func(response coap.Message, err error) {
		switch {
		case c.e != e || c.phase == stopped:
		case err == nil && response.Code.IsSuccess():
			then(response)
		case err == nil && op == lwm2m.Update:
			c.register()
		default:
			c.retry(cmp.Or(err, fmt.Errorf("%v: %v", op, response.Code)))
		}
	})
}

func (c *client) name() string { return cmp.Or(c.env.Login.ClientID, "mqdrill") }

func (c *client) objects() *lwm2m.Directory {
	d := &lwm2m.Directory{Root: c.root}
	for _, id := range c.store.objects[1:] { // all but the Security Object
		instances := c.store.instances(id)
		if instances == nil {
			instances = []lwm2m.Path{lwm2m.At(id)}
		}
		for _, p := range instances {
			d.Links = append(d.Links, lwm2m.LinkTo(c.root, p))
		}
	}
	return d
}

// registration returns the parameters as they now stand.
func (c *client) registration() lwm2m.Registration {
	return lwm2m.Registration{
		Endpoint: c.name(), Version: c.version, Queue: c.queue && c.version > lwm2m.V10, Objects: c.list(),
		Lifetime: new(uint32(c.store.get(c.server.Child(lwm2m.Lifetime)).Int)), Binding: c.store.get(c.server.Child(lwm2m.Binding)).Text,
	}
}

func (c *client) register() {
	if c.queue && c.version == lwm2m.V10 {
		c.store.put(c.server.Child(lwm2m.Binding), lwm2m.Str("UQ"))
	}
	c.next.Stop()
	c.forgetObservers()
	c.phase, c.updating, c.told = registering, false, c.registration()
	c.request(lwm2m.Register, c.told.Request("/rd"), func(response coap.Message) {
		c.phase, c.failures, c.location = registered, 0, response.Options.Location()
		c.renewLater()
		c.stayAwake()
		c.onState(nil)
	})
}

func (c *client) renewLater() { c.schedule(c.renewal(seconds(*c.told.Lifetime)), c.update) }

// changes returns the parameters that the server does not know yet.
func (c *client) changes() (change lwm2m.Registration, changed bool) {
	now := c.registration()
	if *now.Lifetime != *c.told.Lifetime {
		change.Lifetime = now.Lifetime
	}
	if now.Binding != c.told.Binding {
		change.Binding = now.Binding
	}
	if !bytes.Equal(now.Objects.Encode(), c.told.Objects.Encode()) {
		change.Objects = now.Objects
	}
	return change, change.Lifetime != nil || change.Binding != "" || change.Objects != nil
}

func (c *client) updateIfChanged() {
	if _, changed := c.changes(); changed {
		c.update()
	}
}

func (c *client) update() {
	if c.phase == asleep {
		c.wake()
		return
	}
	if c.phase != registered || c.updating {
		return
	}
	change, _ := c.changes()
	c.told, c.updating = c.registration(), true
	c.request(lwm2m.Update, change.Request(c.location), func(coap.Message) {
		c.updating = false
		c.renewLater()
		c.announce()
	})
}

// stayAwake puts off the sleep of Queue Mode (8.3).
func (c *client) stayAwake() {
	if !c.queue || c.phase != registered {
		return
	}
	c.drowsy.Stop()
	c.drowsy = c.env.After(c.awake, func() {
		if c.phase == registered {
			c.phase, c.drowsy = asleep, c.env.After(c.sleep, c.wake)
		}
	})
}

// wake comes back from a new port, as a NAT would have it. A DTLS session keeps its port.
func (c *client) wake() {
	if c.phase != asleep {
		return
	}
	c.phase = registered
	if !c.line.Info().Secure {
		c.e.Rebind(c.open())
	}
	c.update()
	c.onState(nil)
}

// leave de-registers, and then goes on.
func (c *client) leave(then func()) {
	if c.phase != registered && c.phase != asleep {
		then()
		return
	}
	e := c.e
	c.phase = offline
	c.next.Stop()
	c.ask(lwm2m.Deregister, coap.Request(coap.DELETE, c.location), func(coap.Message, error) {
		if c.e == e {
			then()
		}
	})
}

func (c *client) stop() {
	c.leave(func() { c.hangUp(stopped) })
	c.phase = stopped
}

// send reports values unasked (6.4.6 of Core).
func (c *client) send(rs lwm2m.Records, done func(error)) {
	m, err := lwm2m.Carrying(lwm2m.Request{Op: lwm2m.Send}.Message(), lwm2m.SenMLCBOR, lwm2m.Path{}, rs)
	switch {
	case err != nil:
		done(err)
	case c.phase != registered || c.version == lwm2m.V10:
		done(errAway)
	case c.muted():
		done(errMuted)
	default:
		c.ask(lwm2m.Send, m, func(response coap.Message, err error) {
			if err == nil && !response.Code.IsSuccess() {
				err = fmt.Errorf("%v: %v", lwm2m.Send, response.Code)
			}
			done(err)
		})
	}
}
