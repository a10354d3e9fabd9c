package amqp10

import (
	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/vectors"
)

// Messages returns legal and illegal messages of format 0 (3.2). They are payloads, not frames.
func Messages() []vectors.Golden[wire.Message] {
	good := func(name, literal string, m wire.Message) vectors.Golden[wire.Message] {
		return vectors.Legal(name, codec.Client, vectors.Hex(literal), m)
	}
	bad := func(name, literal, rule string) vectors.Golden[wire.Message] {
		return vectors.Illegal[wire.Message](name, codec.Client, vectors.Hex(literal), "AMQP10-"+rule)
	}
	const data, value = "005375 a001'a'", "005377 40"
	a := [][]byte{[]byte("a")}
	note := wire.Map{{Key: wire.Symbol("x-opt-a"), Value: wire.Uint(0)}}
	noted := pairs(sym("x-opt-a"), "43")
	return []vectors.Golden[wire.Message]{
		good("data", data, wire.Message{Data: a}),
		good("data-twice", data+"005375 a000", wire.Message{Data: [][]byte{a[0], {}}}),
		good("sequences", "005376 45 005376 c0 02 01 41", wire.Message{Sequences: []wire.List{{}, {wire.Boolean(true)}}}),
		good("null-value", value, wire.Message{}),
		good("every-section",
			composite("70", "41", "50 09", "52 64", "41", "52 02")+"005371"+noted+"005372"+noted+
				composite("73", "53 07", "a001'u'", str("to"), str("s"), str("r"), str("c"), sym("text/plain"), sym("gzip"),
					"83 0000000000000002", "83 0000000000000001", str("g"), "52 03", str("h"))+
				"005374"+pairs(str("k"), "54 ff")+data+"005378"+noted,
			wire.Message{
				Header:              &wire.Header{Durable: true, Priority: wire.Some[uint8](9), TTL: wire.Some[uint32](100), FirstAcquirer: true, DeliveryCount: 2},
				DeliveryAnnotations: note, MessageAnnotations: note, Footer: note, Data: a,
				Properties: &wire.Properties{MessageID: wire.Ulong(7), UserID: []byte("u"), To: "to", Subject: "s", ReplyTo: "r",
					CorrelationID: wire.String("c"), ContentType: "text/plain", ContentEncoding: "gzip",
					AbsoluteExpiryTime: wire.Some[wire.Timestamp](2), CreationTime: wire.Some[wire.Timestamp](1),
					GroupID: "g", GroupSequence: wire.Some[uint32](3), ReplyToGroupID: "h"},
				ApplicationProperties: wire.Map{{Key: wire.String("k"), Value: wire.Int(-1)}},
			}),
		vectors.Alternative("symbolic-descriptor", codec.Client, vectors.Hex("00"+sym("amqp:data:binary")+"a001'a'"), wire.Message{Data: a}),

		bad("not-a-section", "a001'a'", "3.2-4"),
		bad("header-after-body", data+composite("70"), "3.2-4"),
		bad("value-twice", value+value, "3.2-4"),
		bad("no-body", composite("70"), "3.2-5"),
		bad("mixed-body", data+value, "3.2-5"),
		bad("data-string", "005375"+str("a"), "1.3.4-1"),
		bad("message-id-int", composite("73", "54 01")+data, "1.3.4-1"),
		bad("rejected-not-error", "005371"+pairs(sym("rejected"), "41")+data, "3.2.2-1"),
		bad("encoding-on-value", composite("73", nulls(7, sym("gzip"))...)+value, "3.2.4-3"),
		bad("encoding-identity", composite("73", nulls(7, sym("identity"))...)+data, "3.2.4-4"),
		bad("property-key-symbol", "005374"+pairs(sym("k"), "40")+data, "3.2.5-1"),
		bad("property-value-list", "005374"+pairs(str("k"), "45")+data, "3.2.5-1"),
		bad("annotation-key-string", "005372"+pairs(str("k"), "40")+data, "3.2.10-1"),
	}
}
