package mqttsn

import (
	"cmp"
	"math/rand/v2"
	"strings"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/vectors"
)

// Generator makes MQTT-SN conversations in a clean session. It cannot read the
// topic ids that a gateway assigns, and a guess could be another client's (7.3).
// So it publishes on the fixtures short_topic and predefined_topics, and otherwise on a reserved id.
type Generator struct{}

// Conversation connects and goes through a few procedures.
func (Generator) Conversation(r *rand.Rand, env vectors.Env) []vectors.Step {
	var steps []vectors.Step
	id := chance.Pick[uint16](r, 0, 0xfe, 0xfff0)
	send := func(m sn.Message) {
		if m.Type.HasMsgID() && m.Type != sn.PUBREL && (m.Type != sn.PUBLISH || m.QoS > 0) {
			id++
			m.MsgID = id
		}
		m.LongLength = r.IntN(8) == 0
		steps = append(steps, vectors.Step{Data: m.Encode(), Await: m.Type != sn.PUBLISH || m.QoS > 0})
	}
	root := cmp.Or(env.Fixtures["topic_prefix"], "mqdrill") + "/" + env.Prefix + "/"
	name := func() string { return root + chance.Pick(r, "a", "a/b", "é", "/", strings.Repeat("n", 250)) }
	qos := func() sn.QoS { return sn.QoS(r.IntN(3)) }
	payload := func() []byte { return chance.Bytes(r, chance.Pick(r, 0, 1, 16, 248, 249, 1000)) }

	// A short keep-alive lets the gateway drop the session soon after the case.
	connect := sn.Message{Type: sn.CONNECT, CleanSession: true, Will: r.IntN(3) == 0, ProtocolID: sn.ProtocolID, Duration: 10, ClientID: "c" + env.Prefix}
	if send(connect); connect.Will {
		send(sn.Message{Type: sn.WILLTOPIC, QoS: qos(), TopicName: name()})
		send(sn.Message{Type: sn.WILLMSG, Data: payload()})
	}
	for range 1 + r.IntN(3) {
		switch r.IntN(7) {
		case 0:
			send(sn.Message{Type: sn.REGISTER, TopicName: name()})
		case 1:
			filter := chance.Pick(r, name(), root+"#", root+"+/b")
			send(sn.Message{Type: sn.SUBSCRIBE, QoS: qos(), TopicName: filter})
			send(sn.Message{Type: sn.UNSUBSCRIBE, TopicName: filter})
		case 2:
			send(chance.Pick(r, sn.Message{Type: sn.WILLTOPICUPD, QoS: qos(), TopicName: name()},
				sn.Message{Type: sn.WILLTOPICUPD, Empty: true}, sn.Message{Type: sn.WILLMSGUPD, Data: payload()}))
		case 3:
			send(sn.Message{Type: sn.DISCONNECT, Sleep: true, Duration: 10})
			send(sn.Message{Type: sn.PINGREQ, ClientID: connect.ClientID})
			connect.Will = false
			send(connect)
		default:
			m := publish(r, env)
			m.QoS, m.Data = qos(), payload()
			if m.TopicIDType != sn.Normal && r.IntN(4) == 0 {
				m.QoS = sn.QoSMinusOne
			}
			if send(m); m.QoS == 2 && m.TopicIDType != sn.Normal {
				send(sn.Message{Type: sn.PUBREL, MsgID: id})
			}
		}
	}
	return steps
}

func publish(r *rand.Rand, env vectors.Env) sn.Message {
	choices := []sn.Message{{Type: sn.PUBLISH, TopicID: 0xffff}}
	if short := env.Fixtures["short_topic"]; len(short) == 2 {
		choices = append(choices, sn.Message{Type: sn.PUBLISH, TopicIDType: sn.Short, TopicID: sn.ShortID(short)})
	}
	if topics, _ := sn.ParsePredefined(env.Fixtures[sn.PredefinedKey]); len(topics) > 0 { // the profile was checked
		choices = append(choices, sn.Message{Type: sn.PUBLISH, TopicIDType: sn.Predefined, TopicID: topics[0].ID})
	}
	return chance.Pick(r, choices...)
}

// Break returns the message with one fault. It keeps the topic, so that a lenient gateway is not led to another.
func (Generator) Break(r *rand.Rand, packet []byte) []byte {
	m, err := sn.Parse(packet)
	if err != nil {
		return packet
	}
	switch r.IntN(6) {
	case 0:
		at := 0
		if packet[0] == 1 {
			at = 1 + r.IntN(2)
		}
		packet[at] += chance.Pick[byte](r, 1, 0xff, 0x80)
		return packet
	case 1:
		return packet[:r.IntN(len(packet))]
	case 2:
		m.Type = chance.Pick(r, 0x03, 0x11, 0x19, 0x1e, 0xfd, 0xff, sn.CONNACK, sn.SUBACK, sn.ADVERTISE, sn.WILLMSGREQ)
		return m.Encode()
	case 3:
		return append(vectors.Hex(chance.Pick(r, "02 fe", "ff fe 00", "00 fe 00", "04 fe 00 'n' 04 fe 00 'n'")), packet...)
	}
	switch m.Type {
	case sn.CONNECT:
		if r.IntN(2) == 0 {
			m.ProtocolID = chance.Pick[uint8](r, 0, 2, 0xff)
		} else {
			m.ClientID = chance.Pick(r, "", m.ClientID+strings.Repeat("x", 24), m.ClientID+strings.Repeat("x", 300))
		}
	case sn.PUBLISH:
		m.TopicIDType = 3
	case sn.SUBSCRIBE, sn.WILLTOPIC, sn.WILLTOPICUPD, sn.REGISTER, sn.UNSUBSCRIBE:
		if r.IntN(3) == 0 {
			m.QoS = sn.QoSMinusOne
		} else {
			m.TopicName += chance.Pick(r, "\xc3", "\xed\xa0\x80", "\x00", "#x")
		}
	default:
		return []byte{3, byte(m.Type), 0}
	}
	return m.Encode()
}

// Probe returns a PINGREQ.
func (Generator) Probe(*rand.Rand, vectors.Env) vectors.Step {
	return vectors.Step{Data: sn.Message{Type: sn.PINGREQ}.Encode(), Await: true}
}
