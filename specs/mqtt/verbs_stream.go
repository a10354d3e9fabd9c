package mqtt

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/streams"
	"github.com/mqdrill/mqdrill/netem"
)

// subscriber is a device that takes messages, on one connection after another. Each starts a new session.
type subscriber struct {
	s      *Session
	d      *Peer
	topic  string
	topQoS mqtt.QoS
	// beside are the identifiers of the messages that have gone with other packets, and await their PUBACK.
	beside []uint16
}

// stream returns the conversation with a device that subscribes.
func (s *Session) stream() streams.Stream {
	sub := &subscriber{s: s}
	return streams.Stream{Login: sub.login, Beside: sub.withMessages}
}

func (sub *subscriber) login() (*netem.Conn, []streams.Prompt) {
	d := sub.s.accept()
	sub.d, sub.beside = d, nil
	d.admit()
	if sub.topic == "" {
		sub.topQoS = d.subscriptionOrSkip(mqtt.QoS1)
		sub.topic = d.topic
	} else {
		d.topic = sub.topic
		d.Within(sub.s.Quiet(), is(mqtt.SUBSCRIBE)) // to subscribe again is its application's affair
	}
	sub.s.Wait(sub.s.Initiative(), func() bool { return sub.isAnswered() || d.Ended() })
	if !sub.isAnswered() {
		sub.s.Idle("acknowledged a message that came with the CONNACK or the SUBACK")
	}
	prompts := []streams.Prompt{sub.message(mqtt.QoS1), sub.message(mqtt.QoS0)}
	if sub.topQoS == mqtt.QoS2 {
		prompts = append(prompts, sub.message(mqtt.QoS2))
	}
	return d.Conn, prompts
}

func (sub *subscriber) message(qos mqtt.QoS) streams.Prompt {
	return streams.Prompt{Name: "a PUBLISH at QoS " + itoa(qos), Send: func() func() bool {
		sub.d.beginCommand(qos)
		if qos == mqtt.QoS0 {
			return nil
		}
		return sub.isAnswered
	}}
}

// isAnswered reports whether each of our messages has come to the end of its flow.
func (sub *subscriber) isAnswered() bool {
	sub.beside = slices.DeleteFunc(sub.beside, func(id uint16) bool {
		_, acknowledged := sub.d.Take(isAck(mqtt.PUBACK, id))
		return acknowledged
	})
	return len(sub.beside) == 0 && len(sub.d.client.Unacked) == 0
}

// withMessages puts a message before each packet that is none, and one after it whose PUBACK shows that it was read.
func (sub *subscriber) withMessages(packet []byte) []byte {
	const firstID, ourWindow = 60000, 8
	d, kind := sub.d, mqtt.TypeOf(packet)
	if kind == mqtt.PUBLISH {
		return packet
	}
	var before, after []byte
	m := &mqtt.Publish{Topic: unsolicited, Payload: []byte("beside")}
	if kind != mqtt.CONNACK {
		before = d.v.Encode(m)
	}
	if d.connect.Props.Num(mqtt.ReceiveMaximum, ourWindow) >= ourWindow && len(sub.beside) < ourWindow/2 {
		m.QoS, m.ID = mqtt.QoS1, slices.Max(append([]uint16{firstID}, sub.beside...))+1
		sub.beside = append(sub.beside, m.ID)
	}
	after = d.v.Encode(m)
	return slices.Concat(before, packet, after)
}
