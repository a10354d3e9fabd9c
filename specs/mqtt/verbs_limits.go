package mqtt

import (
	"bytes"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
)

// These verbs fit a spec to what the target can take, or make it na.

// usesQoS makes the spec na if the broker is known not to deliver at this QoS.
func (s *Session) usesQoS(qos mqtt.QoS) {
	if qos >= mqtt.QoS1 {
		s.Uses(profiles.FeatureQoS1)
	}
	if qos == mqtt.QoS2 {
		s.Uses(profiles.FeatureQoS2)
	}
}

// usesRetain makes the spec na if a 5.0 broker does not retain. A 3.1.1 broker has no choice.
func (s *Session) usesRetain() {
	if s.V == mqtt.V5 {
		s.Uses(profiles.FeatureRetain)
	}
}

// Limits returns what the target has stated in its CONNACK or CONNECT.
func (p *Peer) Limits() reference.Limits {
	switch {
	case p.s.Target.Side == codec.Client:
		return reference.LimitsOf(p.connect.Props)
	case p.connack != nil:
		return reference.LimitsOf(p.connack.Props)
	}
	size, _ := strconv.ParseUint(p.s.Fact(factPacketSize), 10, 32) // 0, for no limit, if the hello saw none
	return reference.LimitsOf(mqtt.Properties{mqtt.Num(mqtt.MaximumPacketSize, uint32(size))})
}

func (p *Peer) needsRoomFor(packet mqtt.Packet) {
	if limits := p.Limits(); !limits.Fits(packet) {
		p.s.NA("the spec needs a packet of %d bytes, and the target's Maximum Packet Size is %d", p.v.Size(packet), limits.MaximumPacketSize)
	}
}

// takesPacketsOf reports whether the broker takes packets of some size. A 3.1.1 broker cannot state its limit, so it is tried.
func (p *Peer) takesPacketsOf(size int) bool {
	m := p.s.sized(p.s.Topic("unheard"), size)
	if p.v == mqtt.V5 {
		limits := p.Limits()
		return limits.Fits(m)
	}
	c := p.s.Client("size")
	c.send(m)
	c.request(&mqtt.Pingreq{}, mqtt.PINGRESP)
	defer c.Disconnect()
	return !c.HungUp()
}

// sized returns a QoS 0 PUBLISH of exactly size bytes, or of one more where no packet has that size.
func (s *Session) sized(topic string, size int) *mqtt.Publish {
	const longestHeader = 3 // by which the Remaining Length can grow
	m := &mqtt.Publish{Topic: topic}
	m.Payload = bytes.Repeat([]byte("x"), max(size-s.V.Size(m)-longestHeader, 0))
	for s.V.Size(m) < size {
		m.Payload = append(m.Payload, 'x')
	}
	return m
}

// usesTopics makes the spec na if the broker takes our plain topics and refuses one of these, as it may over their characters.
func (s *Session) usesTopics(filter string, topics ...string) {
	c := s.servedClient("alphabet")
	if _, granted := c.TrySubscribe(filter, mqtt.QoS0); !granted {
		s.NA("the broker refuses the filter %s", codec.Brief(filter))
	}
	qos := mqtt.QoS1 // only a message that is acknowledged can be refused in words
	if s.Values.Text(profiles.FeatureQoS1) == "false" {
		qos = mqtt.QoS0
	}
	for _, topic := range topics {
		c.client.Publish(&mqtt.Publish{Topic: topic, QoS: qos, Payload: []byte("allowed?")}, nil)
		refusal, _ := c.tryHandshakes()
		c.request(&mqtt.Pingreq{}, mqtt.PINGRESP)
		if declines(refusal) || c.HungUp() {
			s.NA("the broker refuses the topic %s", codec.Brief(topic))
		}
	}
	c.Disconnect()
}

// briefClient logs in with the shortest Keep Alive that the broker takes.
func (s *Session) briefClient(label string, opts ...Option) *Peer {
	for _, keepAlive := range []uint16{1, 5, 10, 30} {
		c := s.dial(label, append(opts, withKeepAlive(keepAlive))...)
		c.tryLogin()
		if c.accepted() {
			return c
		}
		s.showLoginWorks()
	}
	return s.Client(label, opts...)
}

// sessionExpiry returns the Session Expiry Interval in force. A broker may choose its own; outside these bounds the spec is na.
func (p *Peer) sessionExpiry(least, most uint32) time.Duration {
	n := p.connack.Props.Num(mqtt.SessionExpiry, p.connect.Props.Num(mqtt.SessionExpiry, 0))
	if n < least || n > most {
		p.s.NA("the broker sets the Session Expiry Interval to %d s", n)
	}
	return seconds(n)
}
