package sparkplug

import (
	"cmp"
	"errors"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// Format is MQTT packets that carry Sparkplug. It has no state, so it reads the version of MQTT
// off each packet. A fault in the MQTT layer keeps MQTT's id, and other topics' messages are let be.
var Format = Wire{mqtt.V5}

// Wire is the type of [Format]. It frames and names packets as 5.0 does, whose types include those of 3.1.1.
type Wire struct{ mqtt.Version }

// VersionOf guesses the version of MQTT that a packet is in.
func VersionOf(from codec.Side, packet []byte) mqtt.Version {
	if level, ok := mqtt.VersionOf(packet); ok && level == mqtt.V5 {
		return level
	}
	old, five := mqtt.Decoder{Version: mqtt.V311}, mqtt.Decoder{Version: mqtt.V5}
	p, oldErr := old.Decode(from, packet)
	publish, isPublish := p.(*mqtt.Publish)
	if mqtt.TypeOf(packet) == mqtt.CONNECT || oldErr == nil && !isPublish {
		return mqtt.V311
	}
	// Neither Protocol Buffers nor JSON start with a zero, or pass for a list of properties.
	if _, err := five.Decode(from, packet); err == nil || isPublish && len(publish.Payload) > 0 && publish.Payload[0] == 0 {
		return mqtt.V5
	}
	return mqtt.V311
}

// Packet is an MQTT packet with the Sparkplug message that it carries, as a PUBLISH or as its will.
type Packet struct {
	Version mqtt.Version
	MQTT    mqtt.Packet
	Topic   Topic
	Payload *Payload // set for every type but STATE
	State   *State
}

// Decode reads a packet into memory of its own. It asks only that the message can be read, and not
// that it conforms. With an error it returns what it could read.
func Decode(from codec.Side, packet []byte) (Packet, error) {
	out := Packet{Version: VersionOf(from, packet)}
	var carrierErr, err error
	out.MQTT, carrierErr = out.Version.Decode(from, packet)
	topic, body := carried(from, out.MQTT)
	switch out.Topic = topic; topic.Type {
	case 0:
	case STATE:
		var state State
		if state, err = UnmarshalState(body); err == nil {
			out.State = &state
		}
	default:
		out.Payload, err = Unmarshal(body)
	}
	if err != nil && !errors.Is(err, codec.ErrLimit) {
		err = &codec.Error{Field: "payload", Reason: err.Error()}
	}
	return out, cmp.Or(carrierErr, err)
}

// carried returns the Sparkplug message in a PUBLISH or in a will. Its topic has no type if there is none.
func carried(from codec.Side, packet mqtt.Packet) (Topic, []byte) {
	switch p := packet.(type) {
	case *mqtt.Publish:
		name := p.Topic
		if from == codec.Server {
			name = strings.TrimPrefix(name, Certificates)
		}
		topic := ParseTopic(name)
		if clears := len(p.Payload) == 0 && (topic.Type == STATE && p.Retain || from == codec.Server); !clears {
			return topic, p.Payload
		}
	case *mqtt.Connect:
		if RoleOf(p) != 0 {
			return ParseTopic(p.Will.Topic), p.Will.Payload
		}
	}
	return Topic{}, nil
}

// RoleOf returns the role that a CONNECT's will shows, or 0.
func RoleOf(c *mqtt.Connect) Role {
	if c.Will == nil || !InNamespace(c.Will.Topic) {
		return 0
	}
	return ParseTopic(c.Will.Topic).Type.Sender()
}

// Encode writes the MQTT packet, with Payload or State, if either is set, in place of its payload or its will's.
func (p Packet) Encode() []byte {
	var body []byte
	switch {
	case p.State != nil:
		body = p.State.Marshal()
	case p.Payload != nil:
		body = p.Payload.Marshal()
	default:
		return p.Version.Encode(p.MQTT)
	}
	return p.Version.Encode(p.carrying(body))
}

// carrying returns a copy of the MQTT packet with another payload.
func (p Packet) carrying(body []byte) mqtt.Packet {
	switch outer := p.MQTT.(type) {
	case *mqtt.Publish:
		own := *outer
		own.Payload = body
		return &own
	case *mqtt.Connect:
		own, will := *outer, *outer.Will
		own.Will, will.Payload = &will, body
		return &own
	}
	return p.MQTT
}

// Recode implements [codec.Format].
func (Wire) Recode(from codec.Side, packet []byte) ([]byte, error) {
	p, err := Decode(from, packet)
	if err != nil {
		return nil, err
	}
	return p.Encode(), nil
}

// Recognise is certain only of a CONNECT whose will is Sparkplug's, as only that also shows where a connection starts.
func (Wire) Recognise(from codec.Side, data []byte) codec.Confidence {
	if max(mqtt.V311.Recognise(from, data), mqtt.V5.Recognise(from, data)) == codec.Foreign {
		return codec.Foreign
	}
	for range 8 {
		n, _ := mqtt.V5.Split(data, 0)
		if n == 0 || n > len(data) {
			break
		}
		d := mqtt.Decoder{Version: VersionOf(from, data[:n])}
		switch p, _ := d.Decode(from, data[:n]); p := p.(type) {
		case *mqtt.Connect:
			if RoleOf(p) != 0 && from == codec.Client {
				return codec.Certain
			}
		case *mqtt.Publish:
			if InNamespace(p.Topic) {
				return codec.Likely
			}
		}
		data = data[n:]
	}
	return codec.Plausible
}
