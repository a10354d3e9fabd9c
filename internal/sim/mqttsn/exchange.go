// Package mqttsn holds the reference gateway and client of MQTT-SN 1.2, with
// their defects and variants. The gateway routes through a [sim.Hub].
package mqttsn

import (
	"bytes"
	"slices"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Reference is the reference gateway and client.
var Reference = &sim.Reference{
	NewServer: newGateway, StartClient: startClient, NewDevice: startDevice, ServerQuirks: gatewayQuirks, ClientQuirks: clientQuirks,
	StartAdapter: adapted.WithDefects(startAdapter), Device: deviceTraits,
}

// RetryKey is the setting that holds Tretry.
const RetryKey = "mqttsn_retry"

// The values that 7.2 advises.
const (
	DefaultRetry = 15 * time.Second
	retries      = 5
	congestedFor = 5*time.Minute + time.Second
	searchDelay  = 5 * time.Second
)

// maxData is the most that fits one UDP datagram after the longest envelope and header.
const maxData = 65507 - 255 - 9

// wire is the part of a peer through which its messages pass. E is its state for one other end.
type wire[E any] struct {
	sim.Wraps
	decode  func(datagram []byte) (sn.Message, error)
	receive func(E, sn.Message)
	send    func(E, sn.Message)
}

// exchange supervises the one message whose answer a peer is waiting for (6.13).
type exchange struct {
	clock    netem.Clock
	schedule sim.Schedule
	send     func(sn.Message)
	giveUp   func() // it may be nil

	open    sn.Message
	waiting bool
	resent  int
	retry   *sim.Retransmission
	lastID  uint16
}

func (e *exchange) nextID() uint16 {
	e.lastID = e.lastID%0xffff + 1
	return e.lastID
}

func (e *exchange) start(m sn.Message) {
	e.open, e.waiting = m, true
	e.extend()
	e.send(m)
}

// extend restarts the timer and the counter.
func (e *exchange) extend() {
	e.retry.Stop()
	e.retry = sim.Retransmit(e.clock, e.schedule, e.resend, e.expire)
}

func (e *exchange) resend(transmission int) {
	e.resent = transmission
	if transmission > 0 {
		e.open.DUP = e.open.Type == sn.PUBLISH || e.open.Type == sn.SUBSCRIBE
		e.send(e.open)
	}
}

func (e *exchange) expire() {
	e.stop()
	if e.giveUp != nil {
		e.giveUp()
	}
}

func (e *exchange) stop() {
	e.open, e.waiting = sn.Message{}, false
	e.retry.Stop()
}

// settle ends the exchange if it is open for a message of type t with this MsgId.
func (e *exchange) settle(t sn.Type, msgID uint16) bool {
	if !e.waiting || e.open.Type != t || e.open.MsgID != msgID {
		return false
	}
	e.stop()
	return true
}

// inbox keeps QoS 2 messages until their PUBREL. Passing them on only then means
// that a stray copy of a PUBLISH, which nothing releases, does no harm.
type inbox []held

type held struct {
	sim.Message
	id        uint16
	overtaken bool // a later one was released, so this is likely a stray
}

const maxHeld = 16

func (in inbox) has(id uint16) bool {
	return slices.ContainsFunc(in, func(h held) bool { return h.id == id })
}

// hold reports false if there is no room.
func (in *inbox) hold(id uint16, m sim.Message) bool {
	*in = slices.DeleteFunc(*in, func(h held) bool { return h.id == id })
	if len(*in) >= maxHeld {
		stray := slices.IndexFunc(*in, func(h held) bool { return h.overtaken })
		if stray < 0 {
			return false
		}
		*in = slices.Delete(*in, stray, stray+1)
	}
	m.Payload = bytes.Clone(m.Payload)
	*in = append(*in, held{Message: m, id: id})
	return true
}

func (in *inbox) release(id uint16) (m sim.Message, ok bool) {
	at := slices.IndexFunc(*in, func(h held) bool { return h.id == id })
	if at < 0 {
		return m, false
	}
	for i := range at {
		(*in)[i].overtaken = true
	}
	m = (*in)[at].Message
	*in = slices.Delete(*in, at, at+1)
	return m, true
}

// outgoing is a message on its way to the other end, which may take several connections.
type outgoing struct {
	sim.Message
	id       uint16 // set once it has been sent
	released bool   // PUBREC has come
	bounced  bool   // its topic id was refused once
}

// next returns what to send for it: the PUBREL, or else address completed as its PUBLISH.
func (o *outgoing) next(e *exchange, address sn.Message) sn.Message {
	if o.released {
		return sn.Message{Type: sn.PUBREL, MsgID: o.id}
	}
	m := address
	m.Type, m.QoS, m.Retain, m.Data, m.DUP = sn.PUBLISH, sn.QoS(o.QoS), o.Retain, o.Payload, o.id != 0
	if o.QoS > 0 && o.id == 0 {
		o.id = e.nextID()
	}
	m.MsgID = o.id
	return m
}

// topics maps ids to names and back.
type topics struct {
	ids   map[string]uint16
	names map[uint16]string
	size  int
}

// maxTopicBytes bounds the names in one table.
const maxTopicBytes = 2 << 20

// set reports false if there is no room.
func (t *topics) set(id uint16, name string) bool {
	if t.size+len(name) > maxTopicBytes {
		return false
	}
	if t.ids == nil {
		t.ids, t.names = map[string]uint16{}, map[uint16]string{}
	}
	t.forget(id)
	t.ids[name], t.names[id] = id, name
	t.size += len(name)
	return true
}

func (t *topics) forget(id uint16) {
	name := t.names[id]
	if t.size -= len(name); t.ids[name] == id {
		delete(t.ids, name)
	}
	delete(t.names, id)
}

// nameOf returns the topic that a message names by id, or "".
func (t *topics) nameOf(m sn.Message, predefined *topics) string {
	switch m.TopicIDType {
	case sn.Predefined:
		return predefined.names[m.TopicID]
	case sn.Short:
		return sn.ShortName(m.TopicID)
	default:
		return t.names[m.TopicID]
	}
}

func predefinedTopics(env *sim.Env) (t topics) {
	list, _ := sn.ParsePredefined(env.Settings[sn.PredefinedKey]) // checked when the profile was read
	for _, topic := range list {
		t.set(topic.ID, topic.Name)
	}
	return t
}
