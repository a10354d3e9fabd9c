// Package mqttsn holds the golden vectors and the generator of MQTT-SN 1.2.
package mqttsn

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/vectors"
)

// Golden returns datagrams that were worked out from the tables of section 5.
func Golden() []vectors.Golden[sn.Message] {
	const client, gateway = codec.Client, codec.Server
	type m = sn.Message
	legal := func(name string, from codec.Side, hex string, message m) vectors.Golden[m] {
		return vectors.Legal(name, from, vectors.Hex(hex), message)
	}
	illegal := func(name string, from codec.Side, hex, rule string) vectors.Golden[m] {
		return vectors.Illegal[m](name, from, vectors.Hex(hex), "MQTTSN-"+rule)
	}
	x := func(n int) string { return strings.Repeat("x", n) }
	accents := strings.Repeat("é", 23)
	return []vectors.Golden[m]{
		legal("advertise", gateway, "05 00 07 0384", m{Type: sn.ADVERTISE, GwID: 7, Duration: 900}),
		legal("searchgw", client, "03 01 02", m{Type: sn.SEARCHGW, Radius: 2}),
		legal("gwinfo", gateway, "03 02 07", m{Type: sn.GWINFO, GwID: 7}),
		legal("gwinfo-without-address", client, "03 02 07", m{Type: sn.GWINFO, GwID: 7}), // 5.4.3 calls GwAdd optional
		legal("gwinfo-from-client", client, "05 02 07 1234", m{Type: sn.GWINFO, GwID: 7, Data: []byte{0x12, 0x34}}),
		legal("connect", client, "08 04 04 01 003c 'c1'", m{Type: sn.CONNECT, CleanSession: true, ProtocolID: 1, Duration: 60, ClientID: "c1"}),
		legal("connect-will", client, "07 04 08 01 ffff 'c'", m{Type: sn.CONNECT, Will: true, ProtocolID: 1, Duration: 65535, ClientID: "c"}),
		legal("connect-23-characters", client, "34 04 00 01 0000 '"+accents+"'", m{Type: sn.CONNECT, ProtocolID: 1, ClientID: accents}),
		legal("connect-unused-flags", client, "07 04 f3 01 0001 'c'",
			m{Type: sn.CONNECT, DUP: true, QoS: -1, Retain: true, TopicIDType: 3, ProtocolID: 1, Duration: 1, ClientID: "c"}),
		legal("connack", gateway, "03 05 00", m{Type: sn.CONNACK}),
		legal("connack-congestion", gateway, "03 05 01", m{Type: sn.CONNACK, ReturnCode: sn.Congestion}),
		legal("willtopicreq", gateway, "02 06", m{Type: sn.WILLTOPICREQ}),
		legal("willtopic", client, "06 07 30 'a/w'", m{Type: sn.WILLTOPIC, QoS: 1, Retain: true, TopicName: "a/w"}),
		legal("willtopic-empty", client, "02 07", m{Type: sn.WILLTOPIC, Empty: true}),
		legal("willmsgreq", gateway, "02 08", m{Type: sn.WILLMSGREQ}),
		legal("willmsg", client, "06 09 'gone'", m{Type: sn.WILLMSG, Data: []byte("gone")}),
		legal("register", client, "09 0a 0000 0102 'a/b'", m{Type: sn.REGISTER, MsgID: 0x102, TopicName: "a/b"}),
		legal("register-from-gateway", gateway, "09 0a 0304 0102 'a/b'", m{Type: sn.REGISTER, TopicID: 0x304, MsgID: 0x102, TopicName: "a/b"}),
		legal("regack", gateway, "07 0b 0304 0102 00", m{Type: sn.REGACK, TopicID: 0x304, MsgID: 0x102}),
		legal("publish-empty", gateway, "07 0c 00 0304 0000", m{Type: sn.PUBLISH, TopicID: 0x304}),
		legal("publish-qos2", client, "09 0c d0 0304 0102 'on'",
			m{Type: sn.PUBLISH, DUP: true, QoS: 2, Retain: true, TopicID: 0x304, MsgID: 0x102, Data: []byte("on")}),
		legal("publish-predefined", gateway, "08 0c 21 0009 0102 '1'", m{Type: sn.PUBLISH, QoS: 1, TopicIDType: sn.Predefined, TopicID: 9, MsgID: 0x102, Data: []byte("1")}),
		legal("publish-minus-one", client, "08 0c 62 'ab' 0000 '1'", m{Type: sn.PUBLISH, QoS: -1, TopicIDType: sn.Short, TopicID: 0x6162, Data: []byte("1")}),
		legal("publish-255-octets", client, "ff 0c 00 0001 0000 '"+x(248)+"'", m{Type: sn.PUBLISH, TopicID: 1, Data: []byte(x(248))}),
		legal("publish-258-octets", client, "01 0102 0c 00 0001 0000 '"+x(249)+"'", m{Type: sn.PUBLISH, TopicID: 1, Data: []byte(x(249))}),
		legal("publish-256-octets", client, "01 0100 0c 00 0001 0000 '"+x(247)+"'", m{Type: sn.PUBLISH, TopicID: 1, Data: []byte(x(247)), LongLength: true}),
		legal("publish-length-starts-with-fe", client, "01 fe00 0c 00 0001 0000 '"+x(0xfe00-9)+"'", m{Type: sn.PUBLISH, TopicID: 1, Data: []byte(x(0xfe00 - 9))}),
		legal("puback", gateway, "07 0d 0304 0102 02", m{Type: sn.PUBACK, TopicID: 0x304, MsgID: 0x102, ReturnCode: sn.InvalidTopicID}),
		legal("pubcomp", gateway, "04 0e 0102", m{Type: sn.PUBCOMP, MsgID: 0x102}),
		legal("pubrec", gateway, "04 0f 0102", m{Type: sn.PUBREC, MsgID: 0x102}),
		legal("pubrel", client, "04 10 0102", m{Type: sn.PUBREL, MsgID: 0x102}),
		legal("subscribe", client, "08 12 40 0102 'a/#'", m{Type: sn.SUBSCRIBE, QoS: 2, MsgID: 0x102, TopicName: "a/#"}),
		legal("subscribe-predefined", client, "07 12 a1 0102 0009", m{Type: sn.SUBSCRIBE, DUP: true, QoS: 1, TopicIDType: sn.Predefined, MsgID: 0x102, TopicID: 9}),
		legal("subscribe-short", client, "07 12 02 0102 'ab'", m{Type: sn.SUBSCRIBE, TopicIDType: sn.Short, MsgID: 0x102, TopicID: 0x6162}),
		legal("suback", gateway, "08 13 20 0304 0102 00", m{Type: sn.SUBACK, QoS: 1, TopicID: 0x304, MsgID: 0x102}),
		legal("suback-unused-flags", gateway, "08 13 0f 0304 0102 00", m{Type: sn.SUBACK, Will: true, CleanSession: true, TopicIDType: 3, TopicID: 0x304, MsgID: 0x102}),
		legal("unsubscribe", client, "08 14 00 0102 'a/#'", m{Type: sn.UNSUBSCRIBE, MsgID: 0x102, TopicName: "a/#"}),
		legal("unsuback", gateway, "04 15 0102", m{Type: sn.UNSUBACK, MsgID: 0x102}),
		legal("pingreq", gateway, "02 16", m{Type: sn.PINGREQ}),
		legal("pingreq-awake", client, "04 16 'c1'", m{Type: sn.PINGREQ, ClientID: "c1"}),
		legal("pingresp-long-length", gateway, "01 0004 17", m{Type: sn.PINGRESP, LongLength: true}),
		legal("disconnect", gateway, "02 18", m{Type: sn.DISCONNECT}),
		legal("disconnect-sleep", client, "04 18 0e10", m{Type: sn.DISCONNECT, Sleep: true, Duration: 3600}),
		legal("willtopicupd", client, "04 1a 40 'w'", m{Type: sn.WILLTOPICUPD, QoS: 2, TopicName: "w"}),
		legal("willtopicupd-empty", client, "02 1a", m{Type: sn.WILLTOPICUPD, Empty: true}),
		legal("willtopicresp", gateway, "03 1b 03", m{Type: sn.WILLTOPICRESP, ReturnCode: sn.NotSupported}),
		legal("willmsgupd", client, "03 1c 'x'", m{Type: sn.WILLMSGUPD, Data: []byte("x")}),
		legal("willmsgresp", gateway, "03 1d 00", m{Type: sn.WILLMSGRESP}),
		legal("encapsulated", gateway, "05 fe 01 'n1' 03 05 00", m{Type: sn.CONNACK, Envelope: sn.Envelope{Forwarded: true, Ctrl: 1, NodeID: "n1"}}),

		illegal("one-octet", client, "02", "5.2.1-1"),
		illegal("length-zero", client, "00 16", "5.2.1-1"),
		illegal("length-too-great", client, "09 0c 00 0001 0000", "5.2.1-1"),
		illegal("length-too-small", client, "07 0c 00 0001 0000 'x'", "5.2.1-1"),
		illegal("long-length-cut", client, "01 0003", "5.2.1-1"),
		illegal("long-length-little-endian", client, "01 0400 16", "5.2.1-1"),
		illegal("type-03", client, "02 03", "5.2.2-1"),
		illegal("type-11", client, "02 11", "5.2.2-1"),
		illegal("type-19", client, "02 19", "5.2.2-1"),
		illegal("type-ff", gateway, "02 ff", "5.2.2-1"),
		illegal("client-id-empty", client, "06 04 04 01 003c", "5.3.1-1"),
		illegal("client-id-24", client, "1e 04 04 01 003c '"+x(24)+"'", "5.3.1-1"),
		illegal("minus-one-from-gateway", gateway, "07 0c 62 'ab' 0000", "5.3.4-3"),
		illegal("minus-one-in-subscribe", client, "06 12 60 0001 'a'", "5.3.4-3"),
		illegal("minus-one-in-will", client, "04 07 60 'a'", "5.3.4-3"),
		illegal("topic-id-type-3", client, "07 0c 03 0001 0000", "5.3.4-4"),
		illegal("protocol-id-2", client, "07 04 04 02 003c 'c'", "5.3.8-1"),
		illegal("return-code-4", gateway, "03 05 04", "5.3.10-1"),
		illegal("name-not-utf8", client, "08 0a 0000 0001 c328", "5.3.12-1"),
		illegal("puback-as-in-mqtt", gateway, "04 0d 0001", "5.4-1"),
		illegal("willmsgresp-of-version-1.1", gateway, "02 1d", "5.4-1"),
		illegal("duration-of-one-octet", client, "03 18 05", "5.4-1"),
		illegal("short-name-of-three", client, "08 12 02 0001 'abc'", "5.4-1"),
		illegal("connack-from-client", client, "03 05 00", "5.4-2"),
		illegal("subscribe-from-gateway", gateway, "06 12 00 0001 'a'", "5.4-2"),
		illegal("gwinfo-with-own-address", gateway, "05 02 07 1234", "5.4.3-1"),
		illegal("duration-from-gateway", gateway, "04 18 001e", "5.4.21-1"),
		illegal("encapsulation-counts-message", client, "06 fe 00 'n' 02 16", "5.5-1"),
		illegal("encapsulated-twice", client, "04 fe 00 'n' 06 fe 00 'n' 02 16", "5.5-1"),
		illegal("minus-one-normal-id", client, "07 0c 60 0001 0000", "6.8-1"),
	}
}
