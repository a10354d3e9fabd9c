package amqp10

import (
	"bytes"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/specs"
)

func section(d wire.Descriptor, v wire.Value) wire.Value {
	return wire.Described{Descriptor: wire.Ulong(d), Value: v}
}

var allProperties = &wire.Properties{
	MessageID: wire.UUID{1, 2, 3}, To: "somewhere", Subject: "sübject", ReplyTo: "back", CorrelationID: wire.Ulong(1 << 40),
	ContentType: "application/octet-stream", ContentEncoding: "gzip",
	AbsoluteExpiryTime: wire.Some[wire.Timestamp](4102444800123), CreationTime: wire.Some[wire.Timestamp](1311704463521),
	GroupID: "group", GroupSequence: wire.Some[uint32](7), ReplyToGroupID: "other",
}

// everySection is a message with all that there may be besides its body.
func everySection(header *wire.Header, properties *wire.Properties) wire.Message {
	return wire.Message{
		Header: header, DeliveryAnnotations: entry("x-opt-hop", wire.Int(1)), MessageAnnotations: entry("x-opt-way", wire.Int(2)),
		Properties: properties, ApplicationProperties: wire.Map{{Key: wire.String("k"), Value: wire.Int(3)}}, Footer: entry("x-opt-sum", wire.Int(4)),
	}
}

var _ = describe("3.2 Message format", func() {
	for _, body := range []struct {
		slug    string
		message wire.Message
	}{
		{"data", wire.Message{Data: [][]byte{{0, 0xff, 0xce, '\n'}}}},
		{"empty-data", wire.Message{Data: [][]byte{{}}}},
		{"several-data", wire.Message{Data: [][]byte{[]byte("one"), []byte("two")}}},
		{"sequences", wire.Message{Sequences: []wire.List{{wire.Int(1), wire.String("a")}, {wire.Boolean(true)}}}},
		{"value", wire.Message{Value: wire.String("value")}},
		{"null-value", wire.Message{}},
		{"application-properties", wire.Message{Data: [][]byte{{1}}, ApplicationProperties: wire.Map{
			{Key: wire.String("z"), Value: wire.Ushort(1)}, {Key: wire.String("a"), Value: wire.Symbol("b")}}}},
	} {

		spec("bare/"+body.slug, "passes on a bare message of "+body.slug+" unchanged, and adds no section", cites("AMQP10-3.2-1 AMQP10-3.2-2"), func(s *session) {
			sent := &body.message
			s.Judging("AMQP10-3.2-1")
			d := s.route().expectRelayed(sent.Bytes())
			s.CheckThat("AMQP10-3.2-2", d).To(haveMessage("no section that the sender left out", func(m *wire.Message) bool {
				return m.Properties == nil && (m.ApplicationProperties == nil || sent.ApplicationProperties != nil)
			}))
			s.Expect(d).To(haveMessage(sent.String(), func(m *wire.Message) bool {
				m.Properties = nil
				if sent.ApplicationProperties == nil {
					m.ApplicationProperties = nil
				}
				return bytes.Equal(wire.Bare(m.Bytes()), sent.Bytes())
			}))
		})
	}

	spec("bare/encoding", "keeps encodings that are longer than they need be", cites("AMQP10-3.2-3"), func(s *session) {
		sent := slices.Concat(
			wire.AppendValue(nil, section(wire.DescProperties, wire.Wide(wire.List{wire.Ulong(1), nil, nil, wire.String("s"), nil}))),
			wire.AppendValue(nil, section(wire.DescApplicationProperties, wire.Wide(wire.Map{{Key: wire.String("k"), Value: wire.Uint(0)}}))),
			wire.AppendValue(nil, section(wire.DescData, wire.Wide(wire.Binary("wide")))))

		d := s.route().expectRelayed(sent)
		s.Expect(wire.Bare(d.Payload)).To(specs.Resemble(sent), "the same bytes")
	})

	spec("message/every-section", "passes on a message that has every section", cites("AMQP10-3.2-4 AMQP10-3.2-5"), func(s *session) {
		s.Judging("AMQP10-3.2-4")
		s.route().expectRelayed(textWith(everySection(&wire.Header{Priority: wire.Some[uint8](4)}, allProperties), "all"))
	})

	clientSpec("client/message/well-formed", "sends a message with a body, and its sections in order", cites("AMQP10-3.2-4 AMQP10-3.2-5"), func(s *session) {
		s.receiver().take().accept()
		s.witness("AMQP10-3.2-4")
	})

	clientSpec("client/message/rejected-annotation", "puts only an error under the delivery annotation rejected", cites("AMQP10-3.2.2-1").Against("forwards-rejected"), func(s *session) {
		s.receiver().take().accept()
		s.witness("AMQP10-3.2.2-1")
	})

	clientSpec("client/message/every-section", "accepts a message that has every section", cites("AMQP10-3.2-4").Does(subscribe), func(s *session) {
		s.prepare().expectAccepted("the message accepted", textWith(everySection(&wire.Header{Durable: true}, &wire.Properties{Subject: "s"}), "all"))
	})
})

var _ = describe("3.2.3 Message annotations", func() {
	spec("annotations/propagated", "passes on a message annotation that it does not know", cites("AMQP10-3.2.3-1 AMQP10-3.2.10-2"), func(s *session) {
		const key, value = wire.Symbol("x-opt-mqdrill"), wire.String("kept")
		s.Judging("AMQP10-3.2.10-2")
		d := s.route().expectRelayed(textWith(wire.Message{MessageAnnotations: entry(key, value)}, "noted"))
		s.Judging("AMQP10-3.2.3-1")
		s.Expect(d).To(haveAnnotation(key, value))
	})
})

var _ = describe("3.2.4 Properties", func() {
	clientSpec("client/properties/content-encoding", "names one content-encoding, which is not compress", cites("AMQP10-3.2.4-6 AMQP10-3.2.4-7").Against("names-gzip"), func(s *session) {
		s.receiver().take().accept()
		s.witness("AMQP10-3.2.4-6")
	})

	spec("properties/all", "passes on every property unaltered", cites("AMQP10-3.2.4-1"), func(s *session) {
		d := s.route().expectRelayed(textWith(wire.Message{Properties: allProperties}, "described"))
		s.Expect(d.message().Properties).To(specs.Resemble(allProperties), "the same properties")
	})

	for _, id := range []wire.Value{wire.Ulong(1<<64 - 1), wire.Binary{0, 0xff}, wire.String("id")} {
		spec("properties/message-id-"+id.Type().String(), "keeps a message-id that is a "+id.Type().String(), cites("AMQP10-3.2.4-1"), func(s *session) {
			d := s.route().expectRelayed(textWith(wire.Message{Properties: &wire.Properties{MessageID: id}}, "known"))
			s.Expect(d).To(haveMessage("the message-id "+wire.Show(id), func(m *wire.Message) bool {
				return m.Properties != nil && wire.Equal(m.Properties.MessageID, id)
			}))
		})
	}
})

var _ = describe("3.2.10 Annotations", func() {
	// 3.2.10 has the link detached. But 3.2.3 has an intermediary pass message annotations on, and says that it need not understand them.
	spec("annotations/not-understood", "detaches with not-implemented on an unknown annotation that is not optional, or passes it on", cites("AMQP10-3.2.10-3"), func(s *session) {
		const key, value = wire.Symbol("x-mqdrill-must-understand"), wire.Boolean(true)
		const acceptable = "detach with amqp:not-implemented, or the message passed on with its annotation"
		route := s.route()
		sent := route.out.send(textWith(wire.Message{MessageAnnotations: entry(key, value)}, "strange"))
		if wire.KindOf(sent.tryOutcome()) != wire.DescAccepted {
			route.out.channel.tryAtOnce(route.out.detached)
			s.Expect(sent).To(haveLink(beDetachedWith(wire.NotImplemented)), acceptable)
			return
		}
		d := route.in.expectTaken(acceptable)
		d.accept()
		s.Expect(d).To(haveAnnotation(key, value), acceptable)
		s.Note("it passes the annotation on, as 3.2.3 has it")
	})
})
