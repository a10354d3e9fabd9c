// Package checker judges an MQTT-SN gateway on what it sends to several clients. For each message and each client it
// derives what must come, what may come and what must not, from the standard alone. It shares no logic with a gateway.
//
// Datagrams are lost and repeated, and most requests have no identifier, so the trace alone does not say when a request is over.
// The player does: a request takes effect at some moment between [Checker.Begin] and [Checker.End].
// Every payload must be unlike any other.
package checker

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// The requirements that the checker judges.
const (
	matched        = "MQTTSN-6-1"
	ordered        = "MQTTSN-6-2"
	Stored         = "MQTTSN-6-5"
	Resumed        = "MQTTSN-6.3-1"
	Cleaned        = "MQTTSN-6.3-2"
	willDeleted    = "MQTTSN-6.3-3"
	willReplaced   = "MQTTSN-6.3-4"
	willUpdated    = "MQTTSN-6.4-2"
	Routed         = "MQTTSN-6.6-1"
	once           = "MQTTSN-6.6-5"
	announced      = "MQTTSN-6.9-4"
	Unsubscribed   = "MQTTSN-6.9-5"
	named          = "MQTTSN-6.10-1"
	resent         = "MQTTSN-6.10-8"
	keptAlive      = "MQTTSN-6.14-2"
	unsupervised   = "MQTTSN-6.14-3"
	Overslept      = "MQTTSN-6.14-5"
	Buffered       = "MQTTSN-6.14-6"
	Fetched        = "MQTTSN-6.14-7"
	asleepAgain    = "MQTTSN-6.14-8"
	FetchedOnLogin = "MQTTSN-6.14-11"
)

// Host is the spec's session in which a checker runs.
type Host interface {
	Now() time.Duration
	Quiet() time.Duration
	// Slack bounds the error of a measured time.
	Slack() time.Duration
	Breach(*netem.Event, reports.Failure)
	Reached(state ...int)
}

// never is the moment of what has not happened. Moments count the events and the calls of the player.
const never = math.MaxInt

// Checker follows the clients of one history.
type Checker struct {
	host Host
	// All topics start with root, and all payloads with mark.
	root, mark string

	event    *netem.Event
	now      int
	foreign  int // the frame of the latest message that is not the history's
	clients  []*Client
	messages []*message
	progress int

	disturbed bool
	// Stray is a request that reached the gateway after its step was over, so that nothing more can be judged.
	Stray string
}

// New returns the checker of a history.
func New(host Host, root, mark string) *Checker { return &Checker{host: host, root: root, mark: mark} }

// tick starts a new moment.
func (c *Checker) tick() {
	c.now++
	for _, cl := range c.clients {
		c.supervise(cl)
	}
}

// Observe takes the trace's next event.
func (c *Checker) Observe(e *netem.Event) {
	c.disturbed = c.disturbed || e.Kind == netem.Injected
	i := slices.IndexFunc(c.clients, func(cl *Client) bool { return cl.flow == e.Flow })
	if e.Kind != netem.Packet || i < 0 || c.Stray != "" {
		return
	}
	m, err := sn.Parse(bytes.Clone(e.Data))
	if err != nil {
		return // the monitor reports it
	}
	c.event = e
	c.tick()
	if e.From == codec.Client {
		c.fromClient(c.clients[i], m)
	} else {
		c.fromGateway(c.clients[i], m)
	}
}

func (c *Checker) fromClient(cl *Client, m sn.Message) {
	cl.heard = c.host.Now()
	switch m.Type {
	case sn.PUBACK, sn.PUBREC, sn.PUBCOMP, sn.REGACK:
		c.acknowledge(cl, m)
	case sn.REGISTER:
		cl.asked[m.MsgID] = m.TopicName
	case sn.PUBLISH:
		if sent := c.find(m.Data); sent != nil {
			sent.copies++
			sent.again = sent.again || sent.released
		}
	case sn.PUBREL:
		for _, sent := range c.messages {
			sent.released = sent.released || sent.from == cl && sent.msgID == m.MsgID
		}
	case sn.PINGRESP:
	default:
		if m.Type != sn.PINGREQ || m.ClientID != "" {
			c.request(cl, m)
		}
	}
}

// request takes a message that changes a session.
func (c *Checker) request(cl *Client, m sn.Message) {
	kind := m.Type
	if kind == sn.WILLTOPIC || kind == sn.WILLMSG {
		kind = sn.CONNECT
	}
	switch {
	case cl.request == nil || cl.request.Type != kind:
		c.Stray = m.Type.String()
	case m.Type == sn.SUBSCRIBE:
		cl.asked[m.MsgID] = m.TopicName
	case m.Type == sn.PINGREQ:
		cl.wakings++
	}
	if m.Type != kind {
		return
	}
	cl.copies++
	c.disturbed = c.disturbed || cl.copies > 1
	if kind == sn.CONNECT && cl.copies > 1 { // it may take the place of the connection that the first copy made
		c.allowWill(cl)
	}
}

func (c *Checker) fromGateway(cl *Client, m sn.Message) {
	switch m.Type {
	case sn.REGACK, sn.SUBACK:
		if name := cl.asked[m.MsgID]; m.ReturnCode == sn.Accepted && !sn.HasWildcard(name) {
			cl.names[m.TopicID] = name
		}
	case sn.REGISTER:
		cl.names[m.TopicID] = m.TopicName
		c.open(cl, m, nil)
	case sn.PUBREL:
		c.open(cl, m, nil)
	case sn.PUBLISH:
		c.deliver(cl, m)
	case sn.PINGRESP:
		c.endWaking(cl)
	default:
	}
}

// Disturbed reports whether a datagram has been lost, held up or repeated since the last call, so that copies may still be on their way.
func (c *Checker) Disturbed() bool {
	disturbed := c.disturbed
	c.disturbed = false
	return disturbed
}

// Foreign reports whether an event that has just been observed is a message of somebody else's, which must not be recorded.
func (c *Checker) Foreign(e *netem.Event) bool { return e.Frame == c.foreign }

// lag is how long a message may take to reach one session after it has reached another.
func (c *Checker) lag() time.Duration { return c.host.Quiet() / 2 }

// fail reports what the current event shows.
func (c *Checker) fail(id string, impact reports.Impact, acceptable, seen string, args ...any) {
	c.host.Breach(c.event, reports.Failure{Requirement: id, Impact: impact, Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)})
}

// short returns a topic as the history writes it.
func (c *Checker) short(topic string) string { return codec.Brief(strings.TrimPrefix(topic, c.root)) }
