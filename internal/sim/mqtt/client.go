package mqtt

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// ClientConfig says how a client connects, and whom it tells what happens. Any callback may be nil.
type ClientConfig struct {
	// Version is by default the URL's, or else 3.1.1.
	Version mqtt.Version
	// Connect is sent on each connection. An empty identifier and absent credentials are taken from the
	// Env's login. With an Authentication Method, the credentials are proved by SCRAM and not sent.
	Connect mqtt.Connect

	// BeforeConnect may change a copy of Connect for the coming connection.
	BeforeConnect func(*mqtt.Connect)
	// OnConnect is called when a connection is accepted, before what was queued meanwhile is sent.
	OnConnect func(*mqtt.Connack)
	// OnDown is told why a connection failed or ended, unless the client was closed.
	OnDown func(why error)
	// OnMessage takes each message, once at QoS 2. The packet is valid during the call only.
	OnMessage func(*mqtt.Publish)
}

// ClientParts are the steps of a client's work, for quirks to wrap.
type ClientParts struct {
	sim.Wraps
	// Decode, Handle and Write are as in [Parts].
	Decode func(c *Client, packet []byte) (mqtt.Packet, error)
	Handle func(*Client, mqtt.Packet)
	Write  func(*Client, mqtt.Packet)
	// Refuse ends the connection over an error of the server's; 5.0 says which.
	Refuse func(c *Client, code mqtt.Code, why error)
	// Resume resends what is in flight, and Forget discards the session when the server has none.
	Resume, Forget func(*Client)
	NextID         func(*Client) uint16
	// HandOver gives a message to the application, and Submit is the call by which an adapter publishes.
	HandOver func(*Client, *mqtt.Publish)
	Submit   func(c *Client, p *mqtt.Publish, done func(error))
}

// onClientReceive is [OnReceive] for the client.
func onClientReceive[P mqtt.Packet](parts *ClientParts, f func(*Client, P) bool) {
	intercept(&parts.Handle, f)
}

// OnClientSend is [OnSend] for the client.
func OnClientSend[P mqtt.Packet](parts *ClientParts, f func(*Client, P) bool) {
	intercept(&parts.Write, f)
}

// Client is the reference client. It connects at once and again, with back-off,
// whenever it loses the connection. Its session outlives its connections.
type Client struct {
	*sim.Env
	ClientConfig
	ClientParts
	Flow
	Port      netem.Port // nil between connections
	Up        bool       // the connection has been accepted
	Server    Limits
	KeepAlive time.Duration
	Aliases   Aliases

	dial     sim.Dialer
	current  *attempt
	asked    *mqtt.Connect
	prover   Prover
	requests []*request
	joined   bool // there has been a session, so the server may still have it
	closed   bool

	timer    *netem.Timer // for the next connection, the CONNACK, or keep-alive
	backoff  time.Duration
	lastSent time.Duration
	pingAt   time.Duration
	pinged   bool
}

// The client's waits.
const (
	minBackoff = time.Second / 4
	maxBackoff = 30 * time.Second
)

// NewClient starts a client. With no dialer, it waits for [Client.Attach].
func NewClient(env *sim.Env, dial sim.Dialer, config ClientConfig) *Client {
	c := &Client{Env: env, ClientConfig: config, ClientParts: ClientParts{
		Decode: (*Client).decode, Handle: (*Client).handle, Write: (*Client).write, Refuse: (*Client).refuse,
		Resume: func(c *Client) { c.resume(c) }, Forget: (*Client).forget, NextID: (*Client).freeID,
		HandOver: (*Client).handOver, Submit: (*Client).Publish,
	}}
	if c.Version == 0 {
		c.Version = preferredVersion(env)
	}
	clientQuirks.Apply(env, &c.ClientParts)
	c.timer = env.After(0, c.tick)
	if dial == nil {
		c.timer.Stop()
	} else {
		c.dial = c.Dialer(env, dial)
	}
	return c
}

// Attach puts a client that has no dialer on a connection that its caller has opened with these two packets.
// The caller reads the connection, gives Handle what the client is to see, and decides when to give it up.
func (c *Client) Attach(port netem.Port, connect *mqtt.Connect, ack *mqtt.Connack) {
	c.Port, c.asked, c.Aliases, c.Up, c.lastSent = port, connect, nil, false, c.Now()
	c.handleConnack(ack)
}

func preferredVersion(env *sim.Env) mqtt.Version {
	all := versions(env)
	return all[len(all)-1]
}

// attempt is one connection, so that the end of an old one is not taken for that of the new.
type attempt struct{ c *Client }

// Clients borrow these for one packet, so that an idle one holds none.
var (
	spareDecoders = sync.Pool{New: func() any { return new(mqtt.Decoder) }}
	spareBuffers  = sync.Pool{New: func() any { return new([]byte) }}
)

func (a *attempt) Receive(packet []byte) {
	c := a.c
	if c.current != a {
		return
	}
	var p mqtt.Packet
	var err error
	if borrowable(c.Env, packet) {
		decoder := spareDecoders.Get().(*mqtt.Decoder)
		defer spareDecoders.Put(decoder)
		decoder.Version = c.Version
		p, err = decoder.Decode(codec.Server, packet)
	} else {
		p, err = c.Decode(c, packet)
	}
	switch limit := c.asked.Props.Num(mqtt.MaximumPacketSize, 0); {
	case c.Port.Info().TextIn:
		c.Drop(errors.New("the server sent a WebSocket text frame"))
	case err != nil:
		c.Refuse(c, mqtt.RefusalCode(err), err)
	case limit > 0 && c.Version == mqtt.V5 && uint64(len(packet)) > uint64(limit):
		c.Refuse(c, mqtt.PacketTooLarge, errors.New("the server sent a packet over our Maximum Packet Size"))
	default:
		c.Handle(c, p)
	}
}

func (a *attempt) Closed(why error) {
	if a.c.current == a {
		a.c.Drop(why)
	}
}

func (c *Client) decode(packet []byte) (mqtt.Packet, error) {
	return c.Version.Decode(codec.Server, packet)
}

func (c *Client) send(p mqtt.Packet) {
	if c.KeepAlive > 0 {
		c.lastSent = c.Now()
	}
	c.Write(c, p)
}

func (c *Client) write(p mqtt.Packet) {
	if c.Port != nil {
		out := spareBuffers.Get().(*[]byte)
		*out = c.Version.Append((*out)[:0], p)
		c.Port.Send(*out)
		spareBuffers.Put(out)
	}
}

func (c *Client) connect() {
	p := c.Connect
	if p.ClientID == "" {
		p.ClientID = c.Login.ClientID
	}
	login := c.Login
	if method, ok := p.Props.Get(mqtt.AuthMethod); ok {
		if c.prover = NewProver(method.Text, login.Username, login.Password, c.Rand); c.prover != nil {
			first, _ := c.prover("")
			p.Props = p.Props.With(mqtt.Text(mqtt.AuthData, first))
		}
	} else if p.Username == nil && p.Password == nil && login.Username+login.Password != "" {
		if p.Username = &login.Username; login.Password != "" {
			p.Password = &login.Password
		}
	}
	// A 5.0 client with no session may not meet an old one (3.2.2-4), so it starts clean once.
	p.CleanStart = p.CleanStart || c.Version == mqtt.V5 && !c.joined
	if c.BeforeConnect != nil {
		c.BeforeConnect(&p)
	}
	c.asked, c.current, c.Aliases, c.Server, c.pinged = &p, &attempt{c}, nil, LimitsOf(nil), false
	c.Port = c.dial(c.current)
	c.timer.Reset(connectTimeout)
	c.lastSent = c.Now()
	c.send(&p)
}

// tick runs when the one timer is due.
func (c *Client) tick() {
	switch now := c.Now(); {
	case c.Port == nil:
		c.connect()
	case !c.Up:
		c.Drop(errors.New("no CONNACK came"))
	case c.pinged && c.dial != nil && now >= c.pingAt+c.KeepAlive:
		c.Drop(errors.New("no PINGRESP came"))
	default:
		// The ping goes a little early, to be inside the Keep Alive when it arrives.
		idle := c.KeepAlive - min(c.KeepAlive/10, time.Second)
		ping := now >= c.lastSent+idle
		if ping && !c.pinged {
			c.pinged, c.pingAt = true, now
		}
		if !ping {
			c.timer.Reset(c.lastSent + idle - now)
			return
		}
		c.timer.Reset(idle)
		c.send(&mqtt.Pingreq{})
	}
}

func (c *Client) handle(packet mqtt.Packet) {
	switch p := packet.(type) {
	case *mqtt.Auth:
		c.handleAuth(p)
		return
	case *mqtt.Connack:
		if !c.Up {
			c.handleConnack(p)
			return
		}
	}
	if !c.Up || packet.Type() == mqtt.CONNACK {
		c.Refuse(c, mqtt.ProtocolError, fmt.Errorf("the server sent %v out of turn", packet.Type()))
		return
	}
	switch p := packet.(type) {
	case *mqtt.Publish:
		c.handlePublish(p)
	case *mqtt.Ack:
		c.acknowledge(p, c)
	case *mqtt.Suback:
		c.settle(p.ID, p.Codes)
	case *mqtt.Unsuback:
		c.settle(p.ID, p.Codes)
	case *mqtt.Pingresp:
		c.pinged = false
	case *mqtt.Disconnect:
		c.Drop(fmt.Errorf("the server disconnected: %v", p.Code))
	}
}

func (c *Client) handleAuth(p *mqtt.Auth) {
	if c.prover == nil {
		c.Refuse(c, mqtt.ProtocolError, errors.New("the server sent AUTH out of turn"))
		return
	}
	reply, err := c.prover(p.Props.Text(mqtt.AuthData))
	if err != nil {
		c.Refuse(c, mqtt.UnspecifiedError, err)
		return
	}
	c.send(&mqtt.Auth{Code: mqtt.ContinueAuthentication, Props: append(c.asked.Props.Only(mqtt.AuthMethod), mqtt.Text(mqtt.AuthData, reply))})
}

func (c *Client) handleConnack(p *mqtt.Connack) {
	if p.Code != mqtt.Success {
		c.Drop(fmt.Errorf("the server refused the connection: %s", c.Version.Explain(mqtt.CONNACK, p.Code)))
		return
	}
	if p.SessionPresent && c.asked.CleanStart {
		c.Refuse(c, mqtt.ProtocolError, errors.New("the server has a session that we do not"))
		return
	}
	if prover := c.prover; prover != nil {
		c.prover = nil
		if _, err := prover(p.Props.Text(mqtt.AuthData)); err != nil {
			c.Refuse(c, mqtt.UnspecifiedError, err)
			return
		}
	}
	if id, ok := p.Props.Get(mqtt.AssignedClientID); ok {
		c.Connect.ClientID = id.Text
	}
	c.Server, c.joined, c.backoff = LimitsOf(p.Props), true, 0
	c.timer.Stop()
	if c.KeepAlive = seconds(p.Props.Num(mqtt.ServerKeepAlive, uint32(c.asked.KeepAlive))); c.KeepAlive > 0 {
		c.timer.Reset(0)
	}
	// 3.1 has no Session Present.
	if p.SessionPresent || c.Version == mqtt.V31 && !c.asked.CleanStart {
		c.Resume(c)
	} else {
		c.Forget(c)
	}
	c.Up = c.Port != nil
	for _, r := range slices.Clone(c.requests) {
		c.ask(r)
	}
	if c.OnConnect != nil {
		c.OnConnect(p)
	}
	c.pump(c)
}

func (c *Client) refuse(code mqtt.Code, why error) {
	if c.Version == mqtt.V5 {
		c.send(&mqtt.Disconnect{Code: code})
	}
	c.Drop(why)
}

// Drop closes the connection without a DISCONNECT. The client connects again unless it is closed.
func (c *Client) Drop(why error) {
	port := c.Port
	if port == nil {
		return
	}
	c.Port, c.current, c.Up = nil, nil, false
	port.Close()
	if c.closed || c.dial == nil { // its caller opens the next connection
		c.timer.Stop()
		return
	}
	c.backoff = min(max(2*c.backoff, minBackoff), maxBackoff)
	c.timer.Reset(c.backoff/2 + time.Duration(c.Rand.Int64N(int64(c.backoff/2))))
	if c.OnDown != nil {
		c.OnDown(why)
	}
}

// ErrClosed is the fate of what a client had not finished when it was closed.
var ErrClosed = errors.New("the client was closed")

// Close disconnects in good order, for good. A 5.0 session that was to outlive the connection still does.
func (c *Client) Close() { c.Disconnect(&mqtt.Disconnect{}) }

// Disconnect is [Client.Close] with a DISCONNECT of the caller's, or with none if it is nil.
func (c *Client) Disconnect(p *mqtt.Disconnect) {
	if c.closed {
		return
	}
	if c.closed = true; c.Port != nil && p != nil {
		c.send(p)
	}
	c.Drop(ErrClosed)
	c.timer.Stop()
	for _, d := range append(c.InOrder(), c.Queue...) {
		c.Finish(d, ErrClosed)
	}
	for len(c.requests) > 0 {
		c.conclude(0, nil, ErrClosed)
	}
}
