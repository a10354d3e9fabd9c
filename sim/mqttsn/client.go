package mqttsn

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

var (
	errUnanswered   = errors.New("the gateway does not answer")
	errDisconnected = errors.New("the gateway sent DISCONNECT")
	errClosed       = errors.New("the client was closed")
	errFull         = errors.New("too many messages are waiting")
	errTooLong      = errors.New("the message does not fit a datagram")
	errUnknownFate  = errors.New("the session ended before PUBCOMP")
)

// clientParts are what a client's quirks wrap.
type clientParts struct {
	wire[*client]
	retries int
	wait    time.Duration // Twait
}

// client is the reference client. It has one exchange open at a time, which keeps it within 6.5, 6.6 and 6.9.
type client struct {
	*sim.Env
	clientParts
	config sim.DeviceConfig
	dial   sim.Dialer
	port   netem.Port
	buffer []byte

	state    state
	failures int  // in a row, for the back-off
	fresh    bool // the gateway may have forgotten us, so the next connection sets everything up
	stored   bool // the gateway keeps our session after a DISCONNECT
	closed   bool
	ping     *netem.Timer
	pause    *netem.Timer // runs while the gateway is congested
	later    *netem.Timer // the next reconnection, nap or awakening

	predefined, topics topics
	subscriptions      []task
	tasks              []task
	inbox              inbox
	out                exchange
}

func newClient(env *sim.Env, dial sim.Dialer, config sim.DeviceConfig) *client {
	c := &client{Env: env, config: config, predefined: predefinedTopics(env), fresh: true}
	c.clientParts = clientParts{
		wire: wire[*client]{
			decode:  func(b []byte) (sn.Message, error) { return sn.Decode(codec.Server, b) },
			receive: (*client).handle, send: (*client).write,
		},
		retries: retries, wait: congestedFor,
	}
	clientQuirks.Apply(env, &c.clientParts)
	c.dial = c.Dialer(env, dial)
	c.out = exchange{clock: env.Clock, interval: env.Duration(RetryKey, DefaultRetry), retries: c.retries, send: c.say, giveUp: c.unanswered}
	return c
}

// socket is one of the client's connections. One that it has left behind is ignored.
type socket struct {
	c    *client
	port netem.Port
}

func (s *socket) Receive(datagram []byte) {
	if m, err := s.c.decode(datagram); err == nil && s.port == s.c.port {
		s.c.receive(s.c, m)
	}
}

func (s *socket) Closed(why error) {
	if s.port == s.c.port {
		s.c.port = nil
		s.c.down(why)
	}
}

func (c *client) say(m sn.Message) { c.send(c, m) }

func (c *client) write(m sn.Message) {
	if c.port == nil {
		s := &socket{c: c}
		s.port = c.dial(s)
		c.port = s.port
	}
	c.buffer = m.Append(c.buffer[:0])
	c.port.Send(c.buffer)
}

func seconds(d time.Duration) uint16 { return uint16(min(math.Ceil(d.Seconds()), math.MaxUint16)) }

func (c *client) connect() {
	c.stopTimers()
	c.state = disconnected
	m := sn.Message{Type: sn.CONNECT, ProtocolID: sn.ProtocolID, Duration: seconds(c.config.KeepAlive), ClientID: c.Login.ClientID}
	if c.fresh {
		m.CleanSession, m.Will = !c.config.Persistent, c.config.Will != nil
	}
	c.stored = !m.CleanSession
	c.out.start(m)
}

func (c *client) stopTimers() {
	c.out.stop()
	c.ping.Stop()
	c.later.Stop()
}

func (c *client) connected() {
	c.state, c.failures = active, 0
	if period := time.Duration(seconds(c.config.KeepAlive)) * time.Second; period > 0 {
		c.ping = c.After(period*9/10, func() {
			c.ping.Reset(period * 9 / 10)
			if ping := (sn.Message{Type: sn.PINGREQ}); c.out.waiting {
				c.say(ping)
			} else {
				c.out.start(ping)
			}
		})
	}
	if c.fresh {
		c.fresh = false
		c.setUp()
		c.report(nil)
	}
}

func (c *client) report(down error) {
	if c.config.OnState != nil {
		c.config.OnState(down)
	}
}

func (c *client) unanswered() {
	if c.state == awake {
		c.fresh = true
		c.doze()
	} else {
		c.down(errUnanswered)
	}
}

// down gives up the connection, and tries again from a new socket unless the client is closed.
func (c *client) down(why error) {
	c.stopTimers()
	c.state, c.fresh = disconnected, true
	if port := c.port; port != nil {
		c.port = nil
		port.Close()
	}
	if c.closed {
		return
	}
	backOff := time.Second << min(c.failures, 6)
	c.failures++
	c.later = c.After(backOff/2+time.Duration(c.Rand.Int64N(int64(backOff/2))), c.connect)
	c.report(why)
}

// nap asks for longer than it means to sleep, so that a lost PINGREQ does not cost it the session.
func (c *client) nap() {
	c.stopTimers()
	c.out.start(sn.Message{Type: sn.DISCONNECT, Sleep: true, Duration: seconds(c.config.Sleep + 2*c.out.interval)})
}

func (c *client) doze() {
	const longest = 16 * time.Hour // within what a Duration can say
	c.state = asleep
	c.later = c.After(min(c.config.Sleep, longest), func() {
		c.state = awake
		c.out.start(sn.Message{Type: sn.PINGREQ, ClientID: c.Login.ClientID})
	})
	c.pump()
}

func (c *client) handle(m sn.Message) {
	open, will := c.out.open.Type, c.config.Will
	connecting := open == sn.CONNECT || open == sn.WILLTOPIC || open == sn.WILLMSG
	switch {
	case m.Type == sn.DISCONNECT && open == sn.DISCONNECT && !c.closed:
		c.out.stop()
		c.doze()
	case m.Type == sn.DISCONNECT && (open == sn.DISCONNECT || c.state == active || c.state == awake):
		c.down(errDisconnected)
	case m.Type == sn.GWINFO && c.state == disconnected && !c.out.waiting && !c.closed:
		c.connect()
	case !connecting:
		if c.state == active || c.state == awake {
			c.converse(m)
		}
	case m.Type == sn.WILLTOPICREQ && will != nil:
		c.out.start(sn.Message{Type: sn.WILLTOPIC, QoS: sn.QoS(min(will.QoS, 2)), Retain: will.Retain, TopicName: will.Topic})
	case m.Type == sn.WILLMSGREQ && will != nil:
		c.out.start(sn.Message{Type: sn.WILLMSG, Data: will.Payload})
	case m.Type == sn.CONNACK && m.ReturnCode != sn.Accepted:
		c.down(rejection(m))
	case m.Type == sn.CONNACK && c.closed:
		c.out.start(sn.Message{Type: sn.DISCONNECT})
	case m.Type == sn.CONNACK:
		c.out.stop()
		c.connected()
		c.pump()
	}
}

func rejection(m sn.Message) error { return fmt.Errorf("%s says %s", m.Type, m.ReturnCode) }

// converse takes a message on an established connection.
func (c *client) converse(m sn.Message) {
	if c.state == awake && m.Type != sn.PINGRESP {
		c.out.extend()
	}
	switch m.Type {
	case sn.PINGREQ:
		c.say(sn.Message{Type: sn.PINGRESP})
	case sn.PINGRESP:
		if c.out.settle(sn.PINGREQ, 0) && c.state == awake {
			c.fresh = false
			c.doze()
		}
	case sn.REGISTER:
		code := sn.Accepted
		if !c.topics.set(m.TopicID, m.TopicName) {
			code = sn.Congestion
		}
		c.say(m.Reply(sn.REGACK, code))
	case sn.PUBLISH:
		c.published(m)
	case sn.PUBREL:
		c.say(m.Reply(sn.PUBCOMP, sn.Accepted))
		if held, ok := c.inbox.release(m.MsgID); ok {
			c.hand(held)
		}
	default:
		c.acknowledged(m)
	}
	c.pump()
}

func (c *client) published(m sn.Message) {
	message := sim.Message{Topic: c.topics.nameOf(m, &c.predefined), Payload: m.Data, QoS: uint8(m.QoS), Retain: m.Retain}
	switch {
	case message.Topic == "":
		c.say(m.Reply(sn.PUBACK, sn.InvalidTopicID))
	case m.QoS < 2:
		if m.QoS == 1 {
			c.say(m.Reply(sn.PUBACK, sn.Accepted))
		}
		c.hand(message)
	case c.inbox.hold(m.MsgID, message):
		c.say(m.Reply(sn.PUBREC, sn.Accepted))
	default:
		c.say(m.Reply(sn.PUBACK, sn.Congestion))
	}
}

func (c *client) hand(m sim.Message) {
	if c.config.OnMessage != nil {
		c.config.OnMessage(m)
	}
}
