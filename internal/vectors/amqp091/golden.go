// Package amqp091 holds AMQP 0-9-1's golden frames, worked out from the
// standard's grammar and XML, and its generator of conversations.
package amqp091

import (
	"encoding/binary"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/vectors"
)

type golden = vectors.Golden[wire.Frame]

const (
	client = codec.Client
	server = codec.Server
)

// Golden returns the vectors of the default dialect.
func Golden() []vectors.Golden[wire.Frame] {
	return slices.Concat(methods(), content(), illegal(), amended())
}

// strictGolden returns the vectors of the strict dialect.
func strictGolden() []vectors.Golden[wire.Frame] {
	return slices.Concat(methods(), content(), illegal(), letter())
}

// frame wraps a payload as section 4.2.3 says.
func frame(kind byte, channel uint16, payload string) []byte {
	data := vectors.Hex(payload)
	b := binary.BigEndian.AppendUint16([]byte{kind}, channel)
	b = binary.BigEndian.AppendUint32(b, uint32(len(data)))
	return append(append(b, data...), 0xCE)
}

func method(name string, from codec.Side, channel uint16, payload string, p wire.Payload) golden {
	return vectors.Legal(name, from, frame(1, channel, payload), wire.Frame{Channel: channel, Payload: p})
}

func bad(name string, from codec.Side, data []byte, rule string) golden {
	return vectors.Illegal[wire.Frame](name, from, data, rule)
}

func methods() []golden {
	return []golden{
		vectors.Legal("protocol-header", client, vectors.Hex("'AMQP' 00 00 09 01"), wire.Frame{Payload: &wire.ProtocolHeader{Minor: 9, Revision: 1}}),
		vectors.Legal("protocol-header-other-version", client, vectors.Hex("'AMQP' 00 01 00 00"), wire.Frame{Payload: &wire.ProtocolHeader{Major: 1}}),
		vectors.Legal("heartbeat", client, vectors.Hex("08 0000 00000000 ce"), wire.Frame{Payload: &wire.Heartbeat{}}),
		method("connection-start", server, 0, "000a 000a 00 09 0000000e 07'product' 'S' 00000001 'x' 00000005 'PLAIN' 00000005 'en_US'",
			&wire.ConnectionStart{VersionMinor: 9, ServerProperties: wire.Table{{Name: "product", Value: wire.LongString("x")}}, Mechanisms: "PLAIN", Locales: "en_US"}),
		method("connection-start-ok", client, 0, "000a 000b 00000000 05'PLAIN' 00000005 00'u'00'pw' 05'en_US'",
			&wire.ConnectionStartOk{Mechanism: "PLAIN", Response: "\x00u\x00pw", Locale: "en_US"}),
		method("connection-secure", server, 0, "000a 0014 00000002 00ff", &wire.ConnectionSecure{Challenge: "\x00\xff"}),
		method("connection-secure-ok", client, 0, "000a 0015 00000001 'r'", &wire.ConnectionSecureOk{Response: "r"}),
		method("connection-tune", server, 0, "000a 001e 07ff 00020000 003c", &wire.ConnectionTune{ChannelMax: 2047, FrameMax: 131072, Heartbeat: 60}),
		method("connection-tune-ok", client, 0, "000a 001f 0001 00001000 0000", &wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: 4096}),
		method("connection-open", client, 0, "000a 0028 01'/' 00 00", &wire.ConnectionOpen{VirtualHost: "/"}),
		method("connection-open-reserved-set", client, 0, "000a 0028 01'/' 00 01", &wire.ConnectionOpen{VirtualHost: "/", Reserved2: true}),
		method("connection-open-ok", server, 0, "000a 0029 00", &wire.ConnectionOpenOk{}),
		method("connection-close", server, 0, "000a 0032 0212 02'no' 003c 0014", &wire.ConnectionClose{ReplyCode: 530, ReplyText: "no", ClassID: 60, MethodID: 20}),
		method("connection-close-ok", client, 0, "000a 0033", &wire.ConnectionCloseOk{}),
		method("channel-open", client, 65535, "0014 000a 00", &wire.ChannelOpen{}),
		method("channel-open-ok", server, 1, "0014 000b 00000000", &wire.ChannelOpenOk{}),
		method("channel-flow", client, 1, "0014 0014 01", &wire.ChannelFlow{Active: true}),
		method("channel-flow-ok", server, 1, "0014 0015 00", &wire.ChannelFlowOk{}),
		method("channel-close", server, 1, "0014 0028 0196 02'no' 0032 000a", &wire.ChannelClose{ReplyCode: 406, ReplyText: "no", ClassID: 50, MethodID: 10}),
		method("channel-close-ok", client, 1, "0014 0029", &wire.ChannelCloseOk{}),
		method("exchange-declare", client, 1, "0028 000a 0000 01'e' 05'topic' 12 00000000", &wire.ExchangeDeclare{Exchange: "e", Type: "topic", Durable: true, NoWait: true}),
		method("exchange-declare-ok", server, 1, "0028 000b", &wire.ExchangeDeclareOk{}),
		method("exchange-delete", client, 1, "0028 0014 0000 01'e' 01", &wire.ExchangeDelete{Exchange: "e", IfUnused: true}),
		method("exchange-delete-ok", server, 1, "0028 0015", &wire.ExchangeDeleteOk{}),
		method("queue-declare", client, 1, "0032 000a 0000 01'q' 0c 00000000", &wire.QueueDeclare{Queue: "q", Exclusive: true, AutoDelete: true}),
		method("queue-declare-passive", client, 1, "0032 000a 0000 01'q' 03 00000000", &wire.QueueDeclare{Queue: "q", Passive: true, Durable: true}),
		method("queue-declare-ok", server, 1, "0032 000b 01'q' 00000003 00000001", &wire.QueueDeclareOk{Queue: "q", MessageCount: 3, ConsumerCount: 1}),
		method("queue-bind", client, 1, "0032 0014 0000 01'q' 01'e' 03'a.#' 01 00000000", &wire.QueueBind{Queue: "q", Exchange: "e", RoutingKey: "a.#", NoWait: true}),
		method("queue-bind-ok", server, 1, "0032 0015", &wire.QueueBindOk{}),
		method("queue-purge", client, 1, "0032 001e 0000 01'q' 00", &wire.QueuePurge{Queue: "q"}),
		method("queue-purge-ok", server, 1, "0032 001f 00000002", &wire.QueuePurgeOk{MessageCount: 2}),
		method("queue-delete", client, 1, "0032 0028 0000 01'q' 02", &wire.QueueDelete{Queue: "q", IfEmpty: true}),
		method("queue-delete-ok", server, 1, "0032 0029 ffffffff", &wire.QueueDeleteOk{MessageCount: 1<<32 - 1}),
		method("queue-unbind", client, 1, "0032 0032 0000 01'q' 01'e' 01'k' 00000000", &wire.QueueUnbind{Queue: "q", Exchange: "e", RoutingKey: "k"}),
		method("queue-unbind-ok", server, 1, "0032 0033", &wire.QueueUnbindOk{}),
		method("basic-qos", client, 1, "003c 000a 00000100 000a 01", &wire.BasicQos{PrefetchSize: 256, PrefetchCount: 10, Global: true}),
		method("basic-qos-ok", server, 1, "003c 000b", &wire.BasicQosOk{}),
		method("basic-consume", client, 1, "003c 0014 0000 01'q' 01'c' 06 00000000", &wire.BasicConsume{Queue: "q", ConsumerTag: "c", NoAck: true, Exclusive: true}),
		method("basic-consume-ok", server, 1, "003c 0015 01'c'", &wire.BasicConsumeOk{ConsumerTag: "c"}),
		method("basic-cancel", client, 1, "003c 001e 01'c' 00", &wire.BasicCancel{ConsumerTag: "c"}),
		method("basic-cancel-ok", server, 1, "003c 001f 01'c'", &wire.BasicCancelOk{ConsumerTag: "c"}),
		method("basic-publish", client, 1, "003c 0028 0000 00 02 c3a9 01", &wire.BasicPublish{RoutingKey: "é", Mandatory: true}),
		method("basic-return", server, 1, "003c 0032 0139 02'no' 01'e' 01'k'", &wire.BasicReturn{ReplyCode: 313, ReplyText: "no", Exchange: "e", RoutingKey: "k"}),
		method("basic-deliver", server, 1, "003c 003c 01'c' 0000000100000002 01 01'e' 01'k'",
			&wire.BasicDeliver{ConsumerTag: "c", DeliveryTag: 1<<32 + 2, Redelivered: true, Exchange: "e", RoutingKey: "k"}),
		method("basic-get", client, 1, "003c 0046 0000 01'q' 01", &wire.BasicGet{Queue: "q", NoAck: true}),
		method("basic-get-ok", server, 1, "003c 0047 0000000000000001 00 00 01'q' 00000004", &wire.BasicGetOk{DeliveryTag: 1, RoutingKey: "q", MessageCount: 4}),
		method("basic-get-empty", server, 1, "003c 0048 00", &wire.BasicGetEmpty{}),
		method("basic-ack", client, 1, "003c 0050 0000000000000007 01", &wire.BasicAck{DeliveryTag: 7, Multiple: true}),
		method("basic-reject", client, 1, "003c 005a 0000000000000007 01", &wire.BasicReject{DeliveryTag: 7, Requeue: true}),
		method("basic-recover-async", client, 1, "003c 0064 01", &wire.BasicRecoverAsync{Requeue: true}),
		method("basic-recover", client, 1, "003c 006e 00", &wire.BasicRecover{}),
		method("basic-recover-ok", server, 1, "003c 006f", &wire.BasicRecoverOk{}),
		method("tx-select", client, 1, "005a 000a", &wire.TxSelect{}),
		method("tx-select-ok", server, 1, "005a 000b", &wire.TxSelectOk{}),
		method("tx-commit", client, 1, "005a 0014", &wire.TxCommit{}),
		method("tx-commit-ok", server, 1, "005a 0015", &wire.TxCommitOk{}),
		method("tx-rollback", client, 1, "005a 001e", &wire.TxRollback{}),
		method("tx-rollback-ok", server, 1, "005a 001f", &wire.TxRollbackOk{}),
		method("private-class", client, 1, "f000 0001 aa", &wire.Opaque{Type: 1, Data: []byte{0xF0, 0, 0, 1, 0xAA}}),
		vectors.Alternative("unused-bits-set", client, frame(1, 1, "0014 0014 ff"), wire.Frame{Channel: 1, Payload: &wire.ChannelFlow{Active: true}}),
	}
}

// emptyContent is a content header up to its property flags.
const emptyContent = "003c 0000 0000000000000000 "

func header(props wire.Properties) wire.Frame {
	return wire.Frame{Channel: 1, Payload: &wire.ContentHeader{ClassID: 60, Properties: props}}
}

// headerWith is a content header whose only property is a table with the one field "k".
func headerWith(value string) []byte {
	entry := vectors.Hex("01'k'" + value)
	data := frame(2, 1, emptyContent+"2000 00000000 01'k'"+value)
	binary.BigEndian.PutUint32(data[len(data)-1-len(entry)-4:], uint32(len(entry)))
	return data
}

func holding(v wire.Value) wire.Frame {
	return header(wire.Properties{Headers: wire.Table{{Name: "k", Value: v}}})
}

func value(name, data string, v wire.Value) golden {
	return vectors.Legal("value-"+name, client, headerWith(data), holding(v))
}

func content() []golden {
	return []golden{
		vectors.Legal("header-bare", client, frame(2, 1, "003c 0000 0000000100000000 0000"),
			wire.Frame{Channel: 1, Payload: &wire.ContentHeader{ClassID: 60, BodySize: 1 << 32}}),
		vectors.Legal("header-every-property", server,
			frame(2, 1, emptyContent+"fffc 01'a' 01'b' 00000003 01'h' 'V' 02 09 01'c' 01'd' 01'1' 01'f' 0000000000000005 01'g' 01'i' 01'j' 01'r'"),
			header(wire.Properties{
				ContentType: "a", ContentEncoding: "b", Headers: wire.Table{{Name: "h", Value: wire.Void{}}}, DeliveryMode: 2, Priority: 9,
				CorrelationID: "c", ReplyTo: "d", Expiration: "1", MessageID: "f", Timestamp: 5, Type: "g", UserID: "i", AppID: "j", Reserved: "r",
			})),
		vectors.Legal("header-blank-properties", client, frame(2, 1, emptyContent+"a800 00 00000000 00"), header(wire.Properties{Blank: 0xA800})),
		vectors.Alternative("header-second-flag-word", client, frame(2, 1, emptyContent+"1001 0000 01"), header(wire.Properties{DeliveryMode: 1})),
		vectors.Legal("body", client, frame(3, 1, "00 ce ff"), wire.Frame{Channel: 1, Payload: &wire.Body{Data: []byte{0, 0xCE, 0xFF}}}),
		vectors.Legal("body-empty", server, frame(3, 1, ""), wire.Frame{Channel: 1, Payload: &wire.Body{}}),
		value("boolean", "'t' 01", wire.Bool(true)),
		vectors.Alternative("value-boolean-other-true", client, headerWith("'t' 80"), holding(wire.Bool(true))),
		value("int8", "'b' ff", wire.Int8(-1)),
		value("uint8", "'B' ff", wire.Uint8(255)),
		value("uint16", "'u' fffe", wire.Uint16(65534)),
		value("int32", "'I' 80000000", wire.Int32(-1<<31)),
		value("uint32", "'i' 80000000", wire.Uint32(1<<31)),
		value("float", "'f' 3fc00000", wire.Float32(1.5)),
		value("double", "'d' c004000000000000", wire.Float64(-2.5)),
		value("decimal", "'D' 02 ffffff85", wire.Decimal{Scale: 2, Value: -123}),
		value("long-string", "'S' 00000002 00ff", wire.LongString("\x00\xff")),
		value("array", "'A' 00000003 'V' 't' 00", wire.Array{wire.Void{}, wire.Bool(false)}),
		value("timestamp", "'T' 0000000100000000", wire.Timestamp(1<<32)),
		value("table", "'F' 00000003 01'n' 'V'", wire.Table{{Name: "n", Value: wire.Void{}}}),
		value("void", "'V'", wire.Void{}),
	}
}

func illegal() []golden {
	return []golden{
		bad("protocol-header-short", client, vectors.Hex("'AMQP' 00 00 09"), wire.RuleProtocolHeader),
		bad("frame-type-4", client, frame(4, 0, ""), wire.RuleFrameType),
		bad("frame-end-zero", client, vectors.Hex("08 0000 00000000 00"), wire.RuleFrameEnd),
		bad("frame-cut-short", client, vectors.Hex("03 0001 00000005 'ab' ce"), wire.RuleFrameSize),
		bad("heartbeat-on-a-channel", client, frame(8, 1, ""), wire.RuleHeartbeatChannel),
		bad("heartbeat-with-payload", server, frame(8, 0, "00"), wire.RuleHeartbeatPayload),
		bad("connection-method-on-a-channel", client, frame(1, 1, "000a 0033"), wire.RuleConnectionChannel),
		bad("channel-method-on-zero", client, frame(1, 0, "0014 000a 00"), wire.RuleMethodChannel),
		bad("unknown-class", client, frame(1, 1, "0063 000a"), wire.RuleMethodID),
		bad("unknown-method", client, frame(1, 1, "003c 00ff"), wire.RuleMethodID),
		bad("method-without-ids", client, frame(1, 1, "003c"), wire.RuleArguments),
		bad("argument-missing", client, frame(1, 1, "003c 0050 0000000000000007"), wire.RuleArguments),
		bad("argument-extra", client, frame(1, 1, "005a 000a 00"), wire.RuleArguments),
		bad("long-string-past-frame", server, frame(1, 0, "000a 0014 ffffffff 00"), wire.RuleArguments),
		bad("table-past-frame", client, frame(1, 1, "0032 000a 0000 00 00 7fffffff"), wire.RuleArguments),
		bad("reply-from-client", client, frame(1, 1, "005a 000b"), wire.RuleSender),
		bad("request-from-server", server, frame(1, 1, "005a 000a"), wire.RuleSender),
		bad("short-string-with-zero", client, frame(1, 1, "003c 0028 0000 00 02 'a' 00 00"), wire.RuleShortString),
		bad("value-of-unknown-type", client, headerWith("'?' 00"), wire.RuleTable),
		bad("value-past-its-table", client, frame(2, 1, emptyContent+"3000 00000003 01'k' 'B' 01"), wire.RuleTable),
		bad("field-twice", client, headerWith("'V' 01'k' 'V'"), wire.RuleDuplicateField),
		bad("header-of-another-class", client, frame(2, 1, "0032 0000 0000000000000000 0000"), wire.RuleContentClass),
		bad("header-with-weight", client, frame(2, 1, "003c 0001 0000000000000000 0000"), wire.RuleWeight),
		bad("property-missing", client, frame(2, 1, emptyContent+"8000"), wire.RuleProperties),
		bad("property-unannounced", client, frame(2, 1, emptyContent+"0000 02"), wire.RuleProperties),
		bad("property-fifteen", client, frame(2, 1, emptyContent+"0002"), wire.RuleProperties),
		bad("header-on-channel-zero", client, frame(2, 0, emptyContent+"0000"), wire.RuleContentChannel),
		bad("body-on-channel-zero", client, frame(3, 0, "00"), wire.RuleContentChannel),
	}
}

// amended is what only the default dialect reads in this way.
func amended() []golden {
	return []golden{
		value("int16", "'s' fffe", wire.Int16(-2)),
		value("int64", "'l' fffffffffffffffe", wire.Int64(-2)),
		value("byte-array", "'x' 00000001 00", wire.ByteArray("\x00")),
		vectors.Alternative("value-int16-by-the-letter", client, headerWith("'U' fffe"), holding(wire.Int16(-2))),
		vectors.Alternative("value-int64-by-the-letter", client, headerWith("'L' fffffffffffffffe"), holding(wire.Int64(-2))),
		method("short-string-not-utf8", client, 1, "003c 0028 0000 00 01 ff 00", &wire.BasicPublish{RoutingKey: "\xff"}),
		method("connection-blocked", server, 0, "000a 003c 03'low'", &wire.ConnectionBlocked{Reason: "low"}),
		method("connection-unblocked", server, 0, "000a 003d", &wire.ConnectionUnblocked{}),
		method("connection-update-secret", client, 0, "000a 0046 00000001 's' 01'r'", &wire.ConnectionUpdateSecret{NewSecret: "s", Reason: "r"}),
		method("connection-update-secret-ok", server, 0, "000a 0047", &wire.ConnectionUpdateSecretOk{}),
		method("exchange-declare-internal", client, 1, "0028 000a 0000 01'e' 00 08 00000000", &wire.ExchangeDeclare{Exchange: "e", Internal: true}),
		method("exchange-bind", client, 1, "0028 001e 0000 01'd' 01's' 01'k' 00 00000000", &wire.ExchangeBind{Destination: "d", Source: "s", RoutingKey: "k"}),
		method("exchange-bind-ok", server, 1, "0028 001f", &wire.ExchangeBindOk{}),
		method("exchange-unbind", client, 1, "0028 0028 0000 01'd' 01's' 01'k' 00 00000000", &wire.ExchangeUnbind{Destination: "d", Source: "s", RoutingKey: "k"}),
		method("exchange-unbind-ok", server, 1, "0028 0033", &wire.ExchangeUnbindOk{}),
		method("basic-nack", client, 1, "003c 0078 0000000000000002 02", &wire.BasicNack{DeliveryTag: 2, Requeue: true}),
		method("basic-ack-as-confirm", server, 1, "003c 0050 0000000000000001 00", &wire.BasicAck{DeliveryTag: 1}),
		method("basic-cancel-as-notice", server, 1, "003c 001e 01'c' 01", &wire.BasicCancel{ConsumerTag: "c", NoWait: true}),
		method("confirm-select", client, 1, "0055 000a 00", &wire.ConfirmSelect{}),
		method("confirm-select-ok", server, 1, "0055 000b", &wire.ConfirmSelectOk{}),
	}
}

// letter is what only the strict dialect reads in this way.
func letter() []golden {
	return []golden{
		value("int16", "'U' fffe", wire.Int16(-2)),
		value("int64", "'L' fffffffffffffffe", wire.Int64(-2)),
		value("uint64", "'l' fffffffffffffffe", wire.Uint64(1<<64-2)),
		value("short-string", "'s' 02'hi'", wire.ShortString("hi")),
		bad("value-byte-array", client, headerWith("'x' 00000001 00"), wire.RuleTable),
		bad("short-string-not-utf8", client, frame(1, 1, "003c 0028 0000 00 01 ff 00"), wire.RuleShortString),
		bad("confirm-select", client, frame(1, 1, "0055 000a 00"), wire.RuleMethodID),
		bad("basic-ack-as-confirm", server, frame(1, 1, "003c 0050 0000000000000001 00"), wire.RuleSender),
	}
}
