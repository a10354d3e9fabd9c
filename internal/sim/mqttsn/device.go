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
	wire[*device]
	retry    time.Duration // Tretry
	retries  int           // Nretry
	wait     time.Duration // Twait
	searches sim.Schedule
	delay    func() time.Duration // before a SEARCHGW or a GWINFO to the group
}

// device is a [Client] that stays connected by itself, and works through its tasks.
// It has one exchange open at a time, which keeps it within 6.5, 6.6 and 6.9.
type device struct {
	*sim.Env
	*Client
	clientParts
	config sim.DeviceConfig
	dial   sim.Dialer
	port   netem.Port
	buffer []byte

	state     state
	failures  int  // in a row, for the back-off
	fresh     bool // the gateway may have forgotten us, so the next connection sets everything up
	stored    bool // the gateway keeps our session after a DISCONNECT
	closed    bool
	ping      *netem.Timer
	searching *sim.Retransmission
	pause     *netem.Timer // runs while the gateway is congested
	later     *netem.Timer // the next reconnection, nap or awakening

	discovery

	subscriptions []task
	tasks         []task
}

func newDevice(env *sim.Env, dial sim.Dialer, config sim.DeviceConfig) *device {
	c := &device{Env: env, config: config, fresh: true}
	c.clientParts = clientParts{
		wire: wire[*device]{
			decode:  func(b []byte) (sn.Message, error) { return sn.Decode(codec.Server, b) },
			receive: (*device).handle, send: (*device).write,
		},
		retry: env.Duration(RetryKey, DefaultRetry), retries: retries, wait: congestedFor,
		searches: sim.Doubling(searchDelay, sim.Endless),
		delay:    func() time.Duration { return time.Duration(env.Rand.Int64N(int64(searchDelay))) },
	}
	clientQuirks.Apply(env, &c.clientParts)
	c.dial = c.Dialer(env, dial)
	c.Client = NewClient(env, c.say)
	c.Will, c.deliver = config.Will, config.OnMessage
	c.out.schedule, c.out.giveUp = sim.Every(c.retry, c.retries), c.unanswered
	return c
}

// socket is one of the client's connections. One that it has left behind is ignored.
type socket struct {
	c    *device
	port netem.Port
}

func (s *socket) Receive(datagram []byte) {
	decode := s.c.decode
	if s.port.Info().GroupIn {
		decode = decodeFromGroup
	}
	if m, err := decode(datagram); err == nil && s.port == s.c.port {
		s.c.receive(s.c, m)
	}
}

func (s *socket) Closed(why error) {
	if s.port == s.c.port {
		s.c.port = nil
		s.c.down(why)
	}
}

func (c *device) say(m sn.Message) { c.send(c, m) }

// open returns the client's socket, which it makes if it has none.
func (c *device) open() netem.Port {
	if c.port == nil {
		s := &socket{c: c}
		s.port = c.dial(s)
		c.port = s.port
	}
	return c.port
}

func (c *device) write(m sn.Message) {
	c.buffer = m.Append(c.buffer[:0])
	if (m.Type == sn.SEARCHGW || m.Type == sn.GWINFO) && c.inGroup() {
		netem.SendToGroup(c.port, c.buffer)
	} else {
		c.open().Send(c.buffer)
	}
}

func seconds(d time.Duration) uint16 { return uint16(min(math.Ceil(d.Seconds()), math.MaxUint16)) }

func (c *device) connect() {
	c.stopTimers()
	c.state = disconnected
	m := sn.Message{Type: sn.CONNECT, ProtocolID: sn.ProtocolID, Duration: seconds(c.config.KeepAlive), ClientID: c.Login.ClientID}
	if c.fresh {
		m.CleanSession, m.Will = !c.config.Persistent, c.config.Will != nil
	}
	c.stored = !m.CleanSession
	c.out.start(m)
}

func (c *device) stopTimers() {
	c.out.stop()
	c.ping.Stop()
	c.searching.Stop()
	c.delayedSearch.Stop()
	c.later.Stop()
}

func (c *device) connected() {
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

func (c *device) report(down error) {
	if c.config.OnState != nil {
		c.config.OnState(down)
	}
}

func (c *device) unanswered() {
	if c.state == awake {
		c.fresh = true
		c.doze()
	} else {
		c.down(errUnanswered)
	}
}

// down gives up the connection, and tries again from a new socket unless the client is closed.
func (c *device) down(why error) {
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
func (c *device) nap() {
	c.stopTimers()
	c.out.start(sn.Message{Type: sn.DISCONNECT, Sleep: true, Duration: seconds(c.config.Sleep + 2*c.retry)})
}

func (c *device) doze() {
	const longest = 16 * time.Hour // within what a Duration can say
	c.state = asleep
	c.later = c.After(min(c.config.Sleep, longest), func() {
		c.state = awake
		c.out.start(sn.Message{Type: sn.PINGREQ, ClientID: c.Login.ClientID})
	})
	c.pump()
}

func (c *device) handle(m sn.Message) {
	c.overhear(m)
	open := c.out.open.Type
	switch {
	case m.Type == sn.DISCONNECT && open == sn.DISCONNECT && !c.closed:
		c.out.stop()
		c.doze()
	case m.Type == sn.DISCONNECT && (open == sn.DISCONNECT || c.state == active || c.state == awake):
		c.down(errDisconnected)
	case m.Type == sn.GWINFO && c.state == disconnected && !c.out.waiting && !c.closed:
		c.connect()
	case !c.connecting():
		if c.state == active || c.state == awake {
			c.converse(m)
		}
	case m.Type == sn.WILLTOPICREQ || m.Type == sn.WILLMSGREQ:
		c.Receive(m)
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
func (c *device) converse(m sn.Message) {
	if c.state == awake && m.Type != sn.PINGRESP {
		c.out.extend()
	}
	request := c.out.open
	acknowledged := c.Receive(m)
	switch {
	case m.Type == sn.PINGRESP:
		if acknowledged && c.state == awake {
			c.fresh = false
			c.doze()
		}
	case acknowledged:
		c.heed(m)
		c.advance(request, m)
	case m.Type == sn.PUBACK && m.MsgID == 0: // the refusal of a QoS 0 message
		c.heed(m)
	}
	c.pump()
}
