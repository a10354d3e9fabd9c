package mqtt

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
)

// Strings that no packet may hold.
const (
	overlong  = "\xc0\xaf"
	surrogate = "\xed\xa0\x80"
)

// Strings judges how a broker reads UTF-8 strings.
func Strings(b *Book) {
	const wellFormed Rules = "1.5.3-1 | 4.13.1-1"
	b.Refuses("strings/overlong", "a topic with an overlong UTF-8 sequence", wellFormed, "3.3.2-1 | 1.5.4-1 3.3.2-1",
		func(s *Session) mqtt.Packet { return publishTo(s.Topic(overlong)) })
	b.Refuses("strings/surrogate", "a topic with the code point U+D800", wellFormed, "| 1.5.4-1",
		func(s *Session) mqtt.Packet { return publishTo(s.Topic(surrogate)) })
	b.Refuses("strings/null", "a topic with U+0000", "1.5.3-2 | 4.13.1-1", "4.7.3-2 | 1.5.4-2 4.7.3-2",
		func(s *Session) mqtt.Packet { return publishTo(s.Topic("a\x00b")) })

	b.matches("strings/byte-order-mark", "keeps U+FEFF in a topic", "1.5.3-3 | 1.5.4-3",
		"\uFEFFa", []string{"\uFEFFa"}, []string{"a"})
}

// FixedHeader judges packet types, flags and lengths.
func FixedHeader(b *Book) {
	const duty, reserved Rules = "2.2.2-2 | 4.13.1-1", "2.2.2-1 | 2.1.3-1"
	b.Refuses("header/pingreq-flags", "a PINGREQ with a reserved flag set", duty, reserved,
		func(s *Session) mqtt.Packet { return s.Reflagged(&mqtt.Pingreq{}, 1) })
	b.Spec("header/puback-flags", "closes on a PUBACK with a reserved flag set", b.enforces(duty, reserved), func(s *Session) {
		sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, Manual)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "one")
		sub.Send(s.Reflagged(&mqtt.Ack{Kind: mqtt.PUBACK, ID: sub.GetMessage("one").ID}, 8))
		sub.ExpectRefusal("a close after a PUBACK with a reserved flag set")
	})
	b.RefusesConnect("header/connect-flags", "a CONNECT with a reserved flag set in its fixed header", "2.2.2-2 | 3.1.4-1", reserved,
		func(s *Session, c *mqtt.Connect) mqtt.Packet { return s.Reflagged(c, 2) })

	for _, c := range []struct {
		slug, what string
		duty       Rules
		packet     mqtt.Packet
	}{
		{"type-0", "the reserved packet type 0", closesOnViolation, mqtt.Raw{0x00, 0}},
		{"type-15", "the reserved packet type 15", "4.8.0-1 |", mqtt.Raw{0xF0, 0}},
		{"wrong-direction", "a SUBACK, which only a server sends", closesOnViolation, &mqtt.Suback{ID: 1, Codes: []mqtt.Code{0}}},
		{"five-byte-length", "a Remaining Length of five bytes", closesOnViolation, mqtt.Raw{0xC0, 0x80, 0x80, 0x80, 0x80, 0}},
		{"pingreq-with-body", "a PINGREQ with a body", closesOnViolation, mqtt.Raw{0xC0, 1, 0}},
	} {
		b.Refuses("header/"+c.slug, c.what, c.duty, "", func(*Session) mqtt.Packet { return c.packet })
	}

	b.Spec("header/length-boundaries", "carries messages on each side of the steps in the size of Remaining Length",
		b.Cites(routes), func(s *Session) {
			sub, pub := s.Subscriber("sub", s.Topic(), mqtt.QoS1), s.Client("pub")
			overhead := s.V.Size(&mqtt.Publish{Topic: s.Topic(), QoS: mqtt.QoS1}) - 2
			var sent []string
			for _, length := range []int{127, 128, 16383, 16384} {
				if length > overhead && uint32(length+4) <= pub.Connack.Props.Num(mqtt.MaximumPacketSize, mqtt.MaxVarint) {
					sent = append(sent, strings.Repeat("x", length-overhead))
					pub.Publish(s.Topic(), mqtt.QoS1, sent[len(sent)-1])
				}
			}
			got := Distinct(sub.Drain(pub, s.Topic(), mqtt.QoS1))
			s.Require(slices.Equal(got, sent), "payloads of "+lengths(sent)+" bytes", "payloads of %s bytes", lengths(got))
		})
}

func lengths(payloads []string) string {
	sizes := make([]string, len(payloads))
	for i, p := range payloads {
		sizes[i] = itoa(len(p))
	}
	return "[" + strings.Join(sizes, " ") + "]"
}

// PacketIdentifiers judges how a broker chooses, repeats and checks identifiers.
func PacketIdentifiers(b *Book) {
	const nonZero Rules = "2.3.1-1 | 2.2.1-3"
	b.Refuses("id/zero-publish", "a QoS 1 PUBLISH with the identifier 0", closesOnViolation, nonZero,
		func(s *Session) mqtt.Packet { return &mqtt.Publish{QoS: mqtt.QoS1, Topic: s.Topic()} })
	b.Refuses("id/zero-subscribe", "a SUBSCRIBE with the identifier 0", closesOnViolation, nonZero,
		func(s *Session) mqtt.Packet { return &mqtt.Subscribe{Filters: subscribeTo(s.Topic()).Filters} })
	b.Refuses("id/zero-unsubscribe", "an UNSUBSCRIBE with the identifier 0", closesOnViolation, nonZero,
		func(s *Session) mqtt.Packet { return &mqtt.Unsubscribe{Filters: []string{s.Topic()}} })

	b.Spec("id/full-range", "repeats identifiers from the whole 16-bit range", b.Cites("2.3.1-6 2.3.1-7 | 2.2.1-5 2.2.1-6"), func(s *Session) {
		s.UsesQoS(mqtt.QoS1)
		c := s.Client("client")
		for _, id := range []uint16{0x00FF, 0x0100, 0x8000, 0xFFFF} {
			s.Charge("2.3.1-6 | 2.2.1-5")
			c.Send(&mqtt.Publish{QoS: mqtt.QoS1, ID: id, Topic: s.Topic("unheard")})
			c.ExpectAnswer(mqtt.PUBACK, id)
			s.Charge("2.3.1-7 | 2.2.1-6")
			c.Send(&mqtt.Subscribe{ID: id, Filters: subscribeTo(s.Topic()).Filters})
			c.ExpectAnswer(mqtt.SUBACK, id)
			c.Send(&mqtt.Unsubscribe{ID: id, Filters: []string{s.Topic()}})
			c.ExpectAnswer(mqtt.UNSUBACK, id)
		}
	})

	b.Spec("id/distinct-in-flight", "gives two publishers' messages distinct identifiers while both are unacknowledged",
		b.Cites("2.3.1-4 | 2.2.1-4"), func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), mqtt.QoS1, Manual)
			s.Client("pub1").Publish(s.Topic(), mqtt.QoS1, "one")
			first := sub.GetMessage("one")
			s.Client("pub2").Publish(s.Topic(), mqtt.QoS1, "two") // under the same identifier as "one"
			second := sub.another("two")
			s.Require(second.ID != first.ID, "an identifier that is not in use", "both messages have the identifier %d", first.ID)
		})

	b.Spec("id/independent", "keeps the client's identifiers apart from its own", b.Cites("4.3.2-2 | 4.3.2-4"), func(s *Session) {
		c := s.Subscriber("client", s.Topic(), mqtt.QoS1, Manual)
		s.Client("pub").Publish(s.Topic(), mqtt.QoS1, "inbound")
		id := c.GetMessage("inbound").ID
		c.Send(&mqtt.Publish{QoS: mqtt.QoS1, ID: id, Topic: s.Topic("unheard")})
		c.ExpectAnswer(mqtt.PUBACK, id)
	})
}

// another waits for a message while an earlier one is unacknowledged, which a broker need not send.
func (p *Peer) another(payload string) *mqtt.Publish {
	m, ok := p.Within(2*p.s.Quiet(), Carries(payload))
	if !ok && !p.Ended() {
		p.s.NA("the broker sends one message at a time")
	} else if !ok {
		p.s.Inconclusive("%s", p.Silence())
	}
	return m.(*mqtt.Publish)
}

// byteStream is the duty to work over a stream, whose segments have nothing to do with packets.
const byteStream Rules = "7.1.1-1 | 4.2.0-1"

// Segments judges a broker whose input is split and merged at awkward places.
func Segments(b *Book) { b.segments("stream", byteStream) }

func (b *Book) segments(prefix string, rules Rules, schemes ...string) {
	traits := b.Cites(rules).Over(schemes...)
	for _, c := range []struct {
		slug, where string
		packet      mqtt.Type
		offset      int
	}{
		{"connect-bytewise", "a CONNECT that comes a byte at a time", mqtt.CONNECT, 0},
		{"split-after-type", "a PUBLISH that is split after its first byte", mqtt.PUBLISH, 1},
		{"split-in-length", "a PUBLISH that is split inside its Remaining Length", mqtt.PUBLISH, 2},
		{"split-in-topic-length", "a PUBLISH that is split inside the length of its topic", mqtt.PUBLISH, 4},
		{"split-in-payload", "a PUBLISH that is split inside its payload", mqtt.PUBLISH, 200},
	} {
		b.Spec(prefix+"/"+c.slug, "reads "+c.where, traits, func(s *Session) {
			sub := s.Subscriber("sub", s.Topic(), mqtt.QoS0)
			pub := s.Open("pub", Faults(netem.Split(netem.From(codec.Client, c.packet.String()), c.offset)))
			pub.Send(pub.Connect)
			pub.admitted(pub.Expect("a CONNACK", Is(mqtt.CONNACK)).(*mqtt.Connack))
			payload := string(bytes.Repeat([]byte("0123456789"), 25))
			pub.Publish(s.Topic(), mqtt.QoS0, payload)
			pub.Expect("the connection to be served still", pub.prompt())
			sub.ExpectMessage(payload)
		})
	}
	b.Spec(prefix+"/disconnect-bytewise", "reads a DISCONNECT that comes a byte at a time", traits, func(s *Session) {
		watcher := s.Subscriber("watcher", s.Topic(), mqtt.QoS0)
		leaveBy := func(label string, faults ...*netem.Fault) {
			c := s.Client(label, Will(&mqtt.Will{Topic: s.Topic(), Payload: []byte(label)}), Faults(faults...))
			c.Leave(&mqtt.Disconnect{Props: mqtt.Properties{mqtt.Text(mqtt.ReasonString, "goodbye")}})
		}
		leaveBy("whole")
		leaveBy("bytewise", netem.Split(netem.From(codec.Client, mqtt.DISCONNECT.String()), 0))
		watcher.hearsControlWill()
		_, heard := watcher.Within(s.Quiet(), Carries("bytewise"))
		if _, also := watcher.Take(Carries("whole")); also {
			s.Inconclusive("the will is published after a DISCONNECT in one piece too")
		}
		s.Require(!heard, "no will, as after a DISCONNECT in one piece", "the will was published")
	})
	b.Spec(prefix+"/merged", "reads several packets that come in one piece", traits, func(s *Session) {
		c := s.Client("client")
		c.Send(&mqtt.Pingreq{}, subscribeTo(s.Topic()), &mqtt.Unsubscribe{ID: 2, Filters: []string{s.Topic("other")}}, &mqtt.Pingreq{})
		for _, t := range []mqtt.Type{mqtt.PINGRESP, mqtt.SUBACK, mqtt.UNSUBACK, mqtt.PINGRESP} {
			c.Expect("an answer to each of the four packets", Is(t))
		}
	})
}

var webSocket = []string{"mqtt+ws", "mqtt+wss"}

// WebSocket judges a broker's use of WebSocket.
func WebSocket(b *Book) {
	b.Spec("websocket/subprotocol", `selects "mqtt" among the subprotocols offered`, b.Cites("6.0.0-4").Over(webSocket...), func(s *Session) {
		p := s.newPeer("client")
		e := s.Target.Endpoint
		e.Subprotocols = []string{"chat.example.com", subprotocol}
		s.Client("sound").Disconnect()
		conn, err := s.DialEndpoint(e, "client", p)
		s.Require(err == nil, `a handshake that selects "mqtt"`, "%v", err)
		s.Require(conn.Info().Subprotocol == subprotocol, `the subprotocol "mqtt"`, "%q", conn.Info().Subprotocol)
	})
	b.Spec("websocket/text-frame", "closes on a text frame", b.Cites("6.0.0-1").Over(webSocket...), func(s *Session) {
		c := s.Served("client")
		c.sendAsText(&mqtt.Publish{Topic: s.Topic(), Payload: []byte("text")})
		c.ExpectRefusal("a close after a text frame")
	})
	b.segments("websocket", "6.0.0-2", webSocket...)
}

// sendAsText sends a packet in a text frame. A short QoS 0 PUBLISH is valid UTF-8, so WebSocket itself has no quarrel with it.
func (p *Peer) sendAsText(m *mqtt.Publish) {
	p.s.Await(func() bool { return p.Backlog() == 0 })
	p.Info().TextOut = true
	p.Send(m)
	p.s.Await(func() bool { return p.Backlog() == 0 || p.Ended() })
	p.Info().TextOut = false
}
