package stomp

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// clientParts are the steps of the client's work. Quirks wrap them.
type clientParts struct {
	sim.Wraps
	beats stomp.HeartBeat

	decode func(*client, []byte) (stomp.Frame, error)
	emit   func(*client, stomp.Frame)
	encode func(*client, stomp.Frame) []byte
	rhythm func(connected stomp.Frame, ours stomp.HeartBeat) (send, patience time.Duration)
	alive  func(stomp.Frame) bool
	leave  func(*client)
}

// clientEvents tell a client's owner what happens. Any of them may be nil.
type clientEvents struct {
	up      func()
	message func(stomp.Frame)
	down    func(error)
}

// client is one connection of the reference client.
type client struct {
	clientParts
	clientEvents
	env       *sim.Env
	port      netem.Port
	version   stomp.Version
	server    string // as its CONNECTED names it
	connected bool
	leaving   bool
	why       error // it has ended
	pulse     pulse
	serial    int
	receipts  []awaited
}

type awaited struct {
	id   string
	done func(error)
}

var errRefused = errors.New("the broker sent an ERROR")

// VirtualHost returns the host header for a URL's path. With none it is "/",
// which RabbitMQ needs and brokers without virtual hosts ignore.
func VirtualHost(path string) string { return cmp.Or(strings.TrimPrefix(path, "/"), "/") }

// ConnectFrame returns a CONNECT that offers the given versions.
func ConnectFrame(path string, login sim.Login, offer ...stomp.Version) stomp.Frame {
	f := stomp.New(stomp.Connect, stomp.HeaderHost, VirtualHost(path))
	if !slices.Equal(offer, []stomp.Version{stomp.V10}) {
		names := make([]string, len(offer))
		for i, v := range offer {
			names[i] = string(v)
		}
		f = f.With(stomp.HeaderAcceptVersion, strings.Join(names, ","))
	}
	if login.Username != "" {
		f = f.With(stomp.HeaderLogin, login.Username, stomp.HeaderPasscode, login.Password)
	}
	return f
}

func dialClient(env *sim.Env, dial sim.Dialer, keepAlive time.Duration, events clientEvents) *client {
	c := &client{env: env, clientEvents: events, version: stomp.V12}
	c.clientParts = clientParts{
		beats:  stomp.HeartBeat{Can: keepAlive, Wants: keepAlive},
		decode: func(c *client, packet []byte) (stomp.Frame, error) { return c.version.Parse(packet) },
		encode: func(c *client, f stomp.Frame) []byte { return c.version.Encode(f) },
		emit:   (*client).write, rhythm: rhythm, alive: func(stomp.Frame) bool { return true }, leave: (*client).disconnect,
	}
	clientQuirks.Apply(env, &c.clientParts)
	offer := stomp.Versions
	if v := env.Params["version"]; v != "" {
		c.version = stomp.Version(v)
		offer = []stomp.Version{c.version}
	}
	c.port = c.Dialer(env, dial)(c)
	connect := ConnectFrame(env.Path, env.Login, offer...)
	if c.version > stomp.V10 {
		connect = connect.With(stomp.HeaderHeartBeat, c.beats.String())
	}
	if id := (stomp.Header{Name: headerClientID, Value: env.Login.ClientID}); id.Value != "" && !strings.ContainsAny(id.Value, "\r\n\x00") {
		connect = connect.With(id.Name, id.Value)
	}
	c.pulse.expect(env, 30*time.Second, c.timeOut)
	c.emit(c, connect)
	return c
}

func (c *client) write(f stomp.Frame) {
	c.pulse.sent = c.env.Now()
	c.port.Send(c.encode(c, f))
}

// request sends a frame and, if done is set, asks for a receipt.
func (c *client) request(f stomp.Frame, done func(error)) {
	if done != nil {
		c.serial++
		id := strconv.Itoa(c.serial)
		f, c.receipts = f.With(stomp.HeaderReceipt, id), append(c.receipts, awaited{id, done})
	}
	c.emit(c, f)
}

func (c *client) disconnect() {
	c.leaving = true
	c.pulse.stop()
	c.pulse.expect(c.env, 5*time.Second, c.timeOut)
	c.request(stomp.New(stomp.Disconnect), func(error) { c.end(netem.ErrClosed) })
}

func (c *client) timeOut() { c.end(errors.New("the broker has been silent for too long")) }

func (c *client) end(why error) {
	c.port.Close()
	c.Closed(why)
}

// Closed implements [netem.Handler].
func (c *client) Closed(why error) {
	if c.why != nil {
		return
	}
	c.why, c.connected = why, false
	c.pulse.stop()
	if c.down != nil {
		c.down(why)
	}
	for _, r := range c.receipts {
		r.done(why)
	}
	c.receipts = nil
}

// Receive implements [netem.Handler].
func (c *client) Receive(packet []byte) {
	if c.why != nil {
		return
	}
	f, err := c.decode(c, packet)
	if err != nil && codec.RuleOf(err) != stomp.RuleUnescaped {
		c.end(err)
		return
	}
	if c.alive(f) {
		c.pulse.heard = c.env.Now()
	}
	switch f.Command {
	case stomp.Connected:
		c.open(f)
	case stomp.Message:
		if c.message != nil && !c.leaving {
			c.message(f)
		}
	case stomp.Receipt:
		id := f.Get(stomp.HeaderReceiptID)
		if i := slices.IndexFunc(c.receipts, func(r awaited) bool { return r.id == id }); i >= 0 {
			done := c.receipts[i].done
			c.receipts = slices.Delete(c.receipts, i, i+1)
			done(nil)
		}
	case stomp.Error:
		c.end(fmt.Errorf("%w: %s", errRefused, codec.Brief(f.Get(stomp.HeaderMessage))))
	default:
	}
}

func (c *client) open(f stomp.Frame) {
	if c.connected {
		return
	}
	if c.version = f.Chosen(); !slices.Contains(stomp.Versions, c.version) {
		c.end(fmt.Errorf("the broker chose the unknown version %s", codec.Brief(c.version)))
		return
	}
	c.connected, c.server = true, f.Get(stomp.HeaderServer)
	var send, patience time.Duration
	if c.version > stomp.V10 {
		send, patience = c.rhythm(f, c.beats)
	}
	c.pulse.keep(c.env, send, func() { c.emit(c, stomp.Frame{}) })
	c.pulse.expect(c.env, patience, c.timeOut)
	if c.up != nil {
		c.up()
	}
}
