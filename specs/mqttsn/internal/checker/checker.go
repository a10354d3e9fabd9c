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
	firstCopy      = "MQTTSN-5.3.4-1"
	laterCopy      = "MQTTSN-5.3.4-2"
	retained       = "MQTTSN-5.3.4-5"
	live           = "MQTTSN-5.3.4-6"
	superseded     = "MQTTSN-5.3.4-7"
	oneGateway     = "MQTTSN-5.3.6-1"
	willFlags      = "MQTTSN-5.4.7-1"
	willEmptied    = "MQTTSN-5.4.7-2"
	granted        = "MQTTSN-5.4.16-2"
	willRemoved    = "MQTTSN-5.4.22-1"
	encapsulated   = "MQTTSN-5.5-2"
	matched        = "MQTTSN-6-1"
	ordered        = "MQTTSN-6-2"
	TakenOver      = "MQTTSN-6-4"
	Stored         = "MQTTSN-6-5"
	Resumed        = "MQTTSN-6.3-1"
	Cleaned        = "MQTTSN-6.3-2"
	willDeleted    = "MQTTSN-6.3-3"
	willReplaced   = "MQTTSN-6.3-4"
	willMoved      = "MQTTSN-6.4-1"
	willUpdated    = "MQTTSN-6.4-2"
	Routed         = "MQTTSN-6.6-1"
	once           = "MQTTSN-6.6-5"
	unconnected    = "MQTTSN-6.8-2"
	announced      = "MQTTSN-6.9-4"
	Unsubscribed   = "MQTTSN-6.9-5"
	named          = "MQTTSN-6.10-1"
	confirmed      = "MQTTSN-6.10-3"
	declined       = "MQTTSN-6.10-4"
	corrected      = "MQTTSN-6.10-7"
	resent         = "MQTTSN-6.10-8"
	unserved       = "MQTTSN-6.12-2"
	silent         = "MQTTSN-6.14-1"
	keptAlive      = "MQTTSN-6.14-2"
	unsupervised   = "MQTTSN-6.14-3"
	Overslept      = "MQTTSN-6.14-5"
	Buffered       = "MQTTSN-6.14-6"
	Fetched        = "MQTTSN-6.14-7"
	asleepAgain    = "MQTTSN-6.14-8"
	FetchedOnLogin = "MQTTSN-6.14-11"
	Followed       = "MQTTSN-6.14-14"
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
	// Predefined is the topic of that kind which the clients may use. Others may publish there too, as on a short name.
	Predefined sn.Topic

	event         *netem.Event
	now           int
	foreign       int // the frame of the latest message that is not the history's
	strangers     int // how many such have come
	clients       []*Client
	messages      []*message
	progress      int
	insisted      *message // the one that has to come although no QoS says so
	gwID          *uint8
	informedGroup bool

	disturbed bool
	// Unsure says what has left the gateway's state unknown, so that nothing more can be judged.
	Unsure string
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
	if e.Kind != netem.Packet || c.Unsure != "" {
		return
	}
	m, err := sn.Parse(bytes.Clone(e.Data))
	if err != nil {
		return // the monitor reports it
	}
	c.event = e
	c.tick()
	switch cl := c.clientOf(e.Flow, m); {
	case m.Type == sn.GWINFO || m.Type == sn.ADVERTISE:
		c.informedGroup = c.informedGroup || m.Type == sn.GWINFO && e.ToGroup
		c.checkGwID(m)
	case cl == nil:
		c.checkEnvelope(m)
	case e.From == codec.Server:
		c.fromGateway(cl, m)
		c.inspect(cl, m)
	case e.Flow != cl.flow():
		c.Unsure = fmt.Sprintf("a %v from an address that its client had left", m.Type)
	default:
		c.noteAnswer(cl, m)
		c.fromClient(cl, m)
	}
}

// clientOf returns the client that is or was at an address, or nil.
func (c *Checker) clientOf(flow *netem.Flow, m sn.Message) *Client {
	for _, cl := range c.clients {
		if slices.Contains(cl.flows, flow) && cl.envelope.Forwarded == m.Forwarded && cl.envelope.NodeID == m.NodeID {
			return cl
		}
	}
	return nil
}

func (c *Checker) fromClient(cl *Client, m sn.Message) {
	if m.Type != sn.SEARCHGW && m.QoS != sn.QoSMinusOne { // those belong to no connection
		cl.heard = c.host.Now()
	}
	switch m.Type {
	case sn.PUBACK, sn.PUBREC, sn.PUBCOMP, sn.REGACK:
		c.acknowledge(cl, m)
	case sn.REGISTER:
		cl.asked[m.MsgID] = m.TopicName
	case sn.PUBLISH:
		sent := c.find(m.Data)
		if len(m.Data) == 0 {
			sent = cl.removals[m.MsgID]
		}
		if sent != nil {
			sent.copies++
			sent.again = sent.again || sent.released
		}
	case sn.PUBREL:
		for _, sent := range c.messages {
			sent.released = sent.released || sent.from == cl && sent.msgID == m.MsgID
		}
	case sn.PINGRESP, sn.SEARCHGW:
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
		c.Unsure = fmt.Sprintf("a copy of a %v that came after its step", m.Type)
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
		if name := cl.asked[m.MsgID]; m.ReturnCode == sn.Accepted && name != "" && !sn.HasWildcard(name) {
			cl.names[m.TopicID] = name
			delete(cl.barred, m.TopicID)
		}
	case sn.REGISTER:
		if cl.names[m.TopicID] != m.TopicName {
			cl.barred[m.TopicID] = bar{rule: confirmed}
		}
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

// InformedGroup reports whether the gateway has sent a GWINFO to its multicast group.
func (c *Checker) InformedGroup() bool { return c.informedGroup }

// Progress is a count that grows as the gateway delivers.
func (c *Checker) Progress() int { return c.progress }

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
