package rules

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// Inspector holds messages to the rules that one message can show. It tells of
// every fault, where a decoder stops at the first.
type Inspector struct {
	// Met, if set, is told once of each rule that was put to the test and kept.
	Met func(*Rule)
	// Broken is told of each rule that a message breaks, once for the message.
	Broken func(r *Rule, field, reason string)

	met, broken [maxRules]bool
	faulty      bool
	message     Message
	// names and refs are those of a payload's metrics and templates. They are found only if one is at fault.
	names, refs map[string]bool
}

// Message is what an inspector read. It is borrowed from the packet, and overwritten by the next.
type Message struct {
	sp.Topic
	// Legible is set if State or Payload, as the type has it, could be read.
	Legible bool
	State   sp.State
	Payload sp.Payload
	// Limit is set if the payload is past one of our own limits.
	Limit error
}

// Breaks notes a rule as met if ok, and otherwise reports true, for the caller to [Inspector.Fail] it.
// That keeps the wording of a fault off the common path. A nil rule asks nothing.
func (in *Inspector) Breaks(r *Rule, ok bool) bool {
	switch {
	case r == nil:
		return false
	case !ok:
		return !in.broken[r.index]
	case !in.met[r.index] && in.Met != nil:
		in.met[r.index] = true
		in.Met(r)
	}
	return false
}

// Fail tells of a fault.
func (in *Inspector) Fail(r *Rule, field, format string, args ...any) {
	if !in.broken[r.index] {
		in.broken[r.index], in.faulty = true, true
		in.Broken(r, field, fmt.Sprintf(format, args...))
	}
}

// Check is [Inspector.Breaks] and [Inspector.Fail] for a reason that needs no wording. It returns ok.
func (in *Inspector) Check(r *Rule, ok bool, field, reason string) bool {
	if in.Breaks(r, ok) {
		in.Fail(r, field, "%s", reason)
	}
	return ok
}

// Begin starts on the next packet.
func (in *Inspector) Begin() {
	if in.faulty {
		in.broken, in.faulty = [maxRules]bool{}, false
	}
}

// Read decodes a message and judges nothing.
func (in *Inspector) Read(topic string, payload []byte) *Message {
	_ = in.read(sp.ParseTopic(topic), payload) // Legible says as much
	return &in.message
}

func (in *Inspector) read(t sp.Topic, payload []byte) (err error) {
	m := &in.message
	switch m.Topic, m.Limit = t, nil; t.Type {
	case 0:
	case sp.STATE:
		m.State, err = sp.UnmarshalState(payload)
	default:
		if err = m.Payload.Borrow(payload); err != nil && errors.Is(err, codec.ErrLimit) {
			m.Limit = err
		}
	}
	m.Legible = err == nil && t.Type != 0
	return err
}

// Publish judges a PUBLISH. A broker has its own say in QoS and RETAIN, so only a client is held to those.
func (in *Inspector) Publish(from codec.Side, p *mqtt.Publish) *Message {
	topic := p.Topic
	if from == codec.Server {
		topic = strings.TrimPrefix(topic, sp.Certificates)
	}
	t, formed := in.Topic(topic)
	if len(p.Payload) == 0 && (t.Type == sp.STATE && p.Retain || from == codec.Server) {
		t = sp.Topic{} // it clears a retained message
	}
	m, err := &in.message, in.read(t, p.Payload)
	switch t.Type {
	case 0:
	case sp.STATE:
		rules := stateRules{HostBirthTopic, HostBirthQoS, HostBirthRetain, HostBirthBody}
		if err != nil { // guess which certificate was meant
			text := bytes.ToLower(p.Payload)
			m.State.Online = !bytes.Contains(text, []byte("false")) && !bytes.Contains(text, []byte("offline"))
		}
		if !m.State.Online {
			rules = stateRules{HostDeathTopic, HostDeathQoS, HostDeathRetain, HostDeathBody}
		}
		if from == codec.Server {
			rules.qos, rules.retain = nil, nil
		}
		in.state(rules, p, formed, err)
	default:
		rules := &Of[t.Type]
		in.form(rules.Topic, formed, topic)
		if from == codec.Client {
			in.flags(rules.QoS, rules.Retain, p, mqtt.QoS0, false)
		}
		in.payload(rules.Encoding, err)
	}
	return m
}

type stateRules struct{ topic, qos, retain, body *Rule }

func (in *Inspector) state(r stateRules, p *mqtt.Publish, formed bool, err error) {
	in.form(r.topic, formed, p.Topic)
	in.flags(r.qos, r.retain, p, mqtt.QoS1, true)
	if in.Breaks(r.body, err == nil) {
		in.Fail(r.body, "payload", "%s: %v", codec.Brief(p.Payload), err)
	}
}

func (in *Inspector) form(r *Rule, ok bool, topic string) {
	if in.Breaks(r, ok) {
		in.Fail(r, "topic", "it is %s", codec.Brief(topic))
	}
}

func (in *Inspector) flags(qosRule, retainRule *Rule, p *mqtt.Publish, qos mqtt.QoS, retain bool) {
	if in.Breaks(qosRule, p.QoS == qos) {
		in.Fail(qosRule, "QoS", "it is %d", p.QoS)
	}
	if in.Breaks(retainRule, p.Retain == retain) {
		in.Fail(retainRule, "RETAIN", "it is %t", p.Retain)
	}
}

// Topic judges what every topic has in common, and reports whether it has the form of its type.
func (in *Inspector) Topic(topic string) (t sp.Topic, formed bool) {
	t, named := sp.ParseTopic(topic), sp.InNamespace(topic)
	if t.Type == 0 {
		if named {
			in.form(Layout, false, topic)
		}
		return t, false
	}
	in.form(NamespaceName, named, topic)
	if t.Type == sp.STATE {
		bare := !strings.Contains(t.Host, "/")
		in.form(HasNoDevice, bare, topic)
		return t, named && bare && t.Host != ""
	}
	in.id(GroupID, t.Group, topic)
	in.id(NodeID, t.Node, topic)
	levels := strings.Count(topic, "/") + 1
	oneGroup := !strings.Contains(t.Group, "/")
	in.form(GroupLevel, oneGroup, topic)
	if formed = levels == 4; t.Type.OfDevice() {
		formed = levels == 5 && t.Device != ""
		in.form(HasDevice, t.Device != "", topic)
		if t.Device != "" {
			in.id(DeviceID, t.Device, topic)
			in.form(DeviceLevel, !strings.Contains(t.Device, "/"), topic)
		}
	} else {
		in.form(HasNoDevice, t.Device == "", topic)
	}
	formed = formed && oneGroup
	in.form(Layout, formed, topic)
	return t, formed && named
}

func (in *Inspector) id(r IDRules, id, topic string) {
	in.form(r.Text, id != "" && utf8.ValidString(id), topic)
	reserved := false
	for i := range len(id) {
		reserved = reserved || id[i] == '+' || id[i] == '#' || id[i] == 0
	}
	in.form(r.Characters, !reserved, topic)
}

// Connect judges the CONNECT of a client in a role, and returns its will, or nil.
func (in *Inspector) Connect(c *mqtt.Connect, role sp.Role) *Message {
	clean311, clean5, present := EdgeClean311, EdgeClean5, EdgeWill
	if role == sp.HostApplication {
		clean311, clean5, present = HostClean311, HostClean5, HostWill
	}
	if expiry := c.Props.Num(mqtt.SessionExpiry, 0); c.Version != mqtt.V5 {
		in.Check(clean311, c.CleanStart, "Clean Session", "it is not set")
	} else if in.Breaks(clean5, c.CleanStart && expiry == 0) {
		in.Fail(clean5, "CONNECT", "Clean Start is %t, and the Session Expiry Interval %d", c.CleanStart, expiry)
	}
	if !in.Check(present, c.Will != nil, "CONNECT", "it has no will") {
		return nil
	}
	will := &mqtt.Publish{Topic: c.Will.Topic, QoS: c.Will.QoS, Retain: c.Will.Retain, Payload: c.Will.Payload}
	t, formed := in.Topic(will.Topic)
	m := &in.message
	if role == sp.HostApplication {
		err := in.read(sp.Topic{Type: sp.STATE, Host: t.Host}, will.Payload)
		if err == nil && m.State.Online {
			err = errors.New("online is true")
		}
		in.state(stateRules{HostWillTopic, HostWillQoS, HostWillRetain, HostWillBody}, will, formed && t.Type == sp.STATE, err)
		return m
	}
	in.form(EdgeWillTopic, formed && t.Type == sp.NDEATH, will.Topic)
	if t.Type == sp.NDEATH {
		in.form(Of[sp.NDEATH].Topic, formed, will.Topic)
	}
	in.flags(EdgeWillQoS, EdgeWillRetain, will, mqtt.QoS1, false)
	in.payload(EdgeWillBody, in.read(t.As(sp.NDEATH, ""), will.Payload))
	if !m.Legible {
		return m
	}
	if bdSeq := m.Payload.Metric(sp.BdSeq); in.Check(WillBdSeq, bdSeq != nil, sp.BdSeq, "the will has no such metric") &&
		in.Breaks(WillBdSeq, bdSeq.Type == sp.Some(sp.Int64) && bdSeq.Value.IsInteger() && bdSeq.Value.Bits <= sp.MaxSeq) {
		in.Fail(WillBdSeq, sp.BdSeq, "in the will it is %s", bdSeq.Describe())
	}
	return m
}
