package mqtt

import (
	"errors"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// connectTimeout is how long a connection may take to be accepted.
const connectTimeout = 30 * time.Second

// Conn is the broker's end of one connection.
type Conn struct {
	Broker  *Broker
	Port    netem.Port
	Version mqtt.Version  // 0 until a CONNECT has come
	Connect *mqtt.Connect // as it came
	Login   sim.Login     // with any assigned identifier
	Client  Limits
	Session *Session // nil until the connection is accepted
	Will    *mqtt.Will
	Aliases Aliases
	Ended   bool

	front      *Front
	versions   []mqtt.Version
	farewell   string     // why the connection ends, if it is known
	challenger Challenger // while an authentication is under way
	timer      *netem.Timer
	silence    time.Duration // how long the client may be silent, or 0
	heard      time.Duration
	retry      *netem.Timer // pending while the port is congested
	stalled    time.Duration
	packets    uint8
}

// Receive implements [netem.Handler].
func (c *Conn) Receive(packet []byte) {
	b := c.Broker
	if c.Ended {
		return
	}
	if c.silence > 0 {
		c.heard = b.Now()
	}
	// A client that asks and never reads would pile up answers without end.
	if c.packets++; c.Port.Info().TextIn || c.packets == 0 && c.Port.Backlog() > b.MaxBacklog+codec.MaxPacket {
		b.Close(c)
		return
	}
	if c.Version == 0 {
		c.Version = c.versionFor(packet)
	}
	p, err := b.Decode(c, packet)
	switch limit := b.MaximumPacketSize; {
	case err != nil && c.Connect == nil && !named(packet):
		b.Close(c)
	case err != nil:
		b.Refuse(c, mqtt.RefusalCode(err))
	case limit > 0 && uint64(len(packet)) > uint64(limit):
		b.Refuse(c, mqtt.PacketTooLarge)
	default:
		b.Handle(c, p)
	}
}

// named reports whether a packet is a CONNECT with MQTT's protocol name. No other first packet gets an answer.
func named(packet []byte) bool {
	_, ok := mqtt.VersionOf(packet)
	return ok
}

// versionFor chooses how to read, and answer, a connection's first packet.
func (c *Conn) versionFor(packet []byte) mqtt.Version {
	level, _ := mqtt.VersionOf(packet)
	switch {
	case slices.Contains(c.versions, level):
		return level
	case level == mqtt.V31 || level == mqtt.V311:
		return mqtt.V311
	}
	return c.versions[len(c.versions)-1]
}

// borrowable reports whether a packet can be decoded in place: it is a frequent one, of which
// a peer keeps nothing uncopied, and there is no quirk that might.
func borrowable(env *sim.Env, packet []byte) bool {
	t := mqtt.TypeOf(packet)
	return len(env.Quirks) == 0 && (t >= mqtt.PUBLISH && t <= mqtt.PUBCOMP || t == mqtt.PINGREQ || t == mqtt.PINGRESP)
}

func (c *Conn) decode(packet []byte) (mqtt.Packet, error) {
	b := c.Broker
	if !borrowable(b.Env, packet) {
		return c.Version.Decode(codec.Client, packet)
	}
	b.decoder.Version = c.Version
	return b.decoder.Decode(codec.Client, packet)
}

func (c *Conn) handle(packet mqtt.Packet) {
	b := c.Broker
	if c.Ended {
		return
	}
	if c.Session == nil {
		c.handleEarly(packet)
		return
	}
	switch p := packet.(type) {
	case *mqtt.Publish:
		c.handlePublish(p)
	case *mqtt.Ack:
		c.Session.acknowledge(p, c)
	case *mqtt.Subscribe:
		c.handleSubscribe(p)
	case *mqtt.Unsubscribe:
		c.handleUnsubscribe(p)
	case *mqtt.Pingreq:
		c.send(&mqtt.Pingresp{})
	case *mqtt.Disconnect:
		c.handleDisconnect(p)
	case *mqtt.Auth:
		c.handleAuth(p)
	default:
		b.Refuse(c, mqtt.ProtocolError)
	}
}

func (c *Conn) handleDisconnect(p *mqtt.Disconnect) {
	b, s := c.Broker, c.Session
	expiry := p.Props.Num(mqtt.SessionExpiry, s.Expiry)
	if expiry > 0 && s.Expiry == 0 {
		b.Refuse(c, mqtt.ProtocolError)
		return
	}
	if s.Expiry = min(expiry, b.MaxSessionExpiry); p.Code == mqtt.Success {
		c.Will = nil
	}
	c.farewell = left
	b.Close(c)
}

// watchSilence closes the connection once the client has been silent for too long.
// The timer is not reset for each packet; it looks back when it fires.
func (c *Conn) watchSilence() {
	if rest := c.heard + c.silence - c.Broker.Now(); rest > 0 {
		c.timer.Reset(rest)
		return
	}
	c.Broker.Refuse(c, mqtt.KeepAliveTimeout)
}

func (c *Conn) send(p mqtt.Packet) { c.Broker.Send(c, p) }

func (c *Conn) trim(p mqtt.Packet) {
	if t := p.Type(); c.Version == mqtt.V5 && t != mqtt.PUBLISH {
		if props := mqtt.PropsOf(p); props != nil && len(*props) > 0 {
			unasked := t != mqtt.CONNACK && t != mqtt.DISCONNECT && c.Connect != nil &&
				c.Connect.Props.Num(mqtt.RequestProblemInformation, 1) == 0
			if unasked || !c.Client.Fits(p) {
				*props = props.Without(mqtt.ReasonString, mqtt.UserProperty)
			}
		}
		if !c.Client.Fits(p) {
			c.Broker.Close(c) // the client cannot be given its answer
			return
		}
	}
	c.Broker.Write(c, p)
}

func (c *Conn) write(p mqtt.Packet) {
	b := c.Broker
	out := c.Version.Append(b.out[:0], p)
	b.out = nil // a shim may make the broker write again before Send returns
	c.Port.Send(out)
	if cap(out) <= b.MaxBacklog {
		b.out = out
	}
}

// returnCodes are the refusals that have a CONNACK before 5.0.
var returnCodes = map[mqtt.Code]mqtt.Code{
	mqtt.UnsupportedProtocolVersion: mqtt.RefusedProtocolVersion,
	mqtt.ClientIDNotValid:           mqtt.RefusedIdentifier,
	mqtt.ServerUnavailable:          mqtt.RefusedUnavailable,
	mqtt.ServerBusy:                 mqtt.RefusedUnavailable,
	mqtt.BadUsernameOrPassword:      mqtt.RefusedCredentials,
	mqtt.NotAuthorized:              mqtt.RefusedNotAuthorized,
}

func (c *Conn) refuse(code mqtt.Code) {
	if c.Ended {
		return
	}
	c.farewell = reasonOf(code)
	t := mqtt.DISCONNECT
	if c.Session == nil {
		t = mqtt.CONNACK
	}
	if c.Version == mqtt.V5 && !code.LegalIn(t) {
		code = mqtt.ProtocolError
	}
	switch {
	case c.Version == mqtt.V5 && t == mqtt.DISCONNECT:
		c.send(&mqtt.Disconnect{Code: code})
	case c.Version == mqtt.V5:
		c.send(&mqtt.Connack{Code: code})
	case t == mqtt.CONNACK && returnCodes[code] != 0:
		c.send(&mqtt.Connack{Code: returnCodes[code]})
	}
	c.Broker.Close(c)
}

func (c *Conn) close() {
	c.Port.Close()
	c.Closed(netem.ErrClosed)
}

// Closed implements [netem.Handler].
func (c *Conn) Closed(error) {
	if c.Ended {
		return
	}
	c.Ended = true
	c.timer.Stop()
	c.retry.Stop()
	if c.Session != nil {
		c.Broker.release(c)
	}
}

func (c *Conn) quota() int {
	b := c.Broker
	if c.Ended || c.retry.Pending() {
		return -1
	}
	if c.Port.Backlog() <= b.MaxBacklog {
		c.stalled = 0
		return min(b.Window, int(c.Client.ReceiveMaximum))
	}
	// A port does not say when it has drained, so look again, less and less often.
	c.stalled = min(2*c.stalled+time.Millisecond, time.Second/4)
	c.retry = b.After(c.stalled, c.Flush)
	return -1
}

// Flush sends as much of the session's queue as may be sent now.
func (c *Conn) Flush() { c.Session.pump(c) }

var errUndeliverable = errors.New("the message has expired, or is too large for the client")

func (c *Conn) prepare(d *Delivery) (*mqtt.Publish, error) {
	p := c.Broker.Prepare(c, d)
	if p == nil || !c.Client.Fits(p) {
		return nil, errUndeliverable
	}
	return p, nil
}

func (c *Conn) nextID() uint16 { return c.Broker.NextID(c.Session) }
