// Package sparkplug holds the golden vectors of Sparkplug B 3.0, and its generator.
//
// Each payload's bytes are worked out from the standard's schema. Only the
// lengths of nested messages, and MQTT's envelope, are computed.
package sparkplug

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/vectors"
)

// Message is what a vector carries: a payload, or a STATE.
type Message struct {
	Payload *sp.Payload
	State   *sp.State
}

type golden = vectors.Golden[Message]

var hex = vectors.Hex

// nested returns a field of wire type 2: its tag, its length and its parts.
func nested(tag string, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(binary.AppendUvarint(hex(tag), uint64(len(body))), body...)
}

func metric(parts ...[]byte) []byte { return nested("12", parts...) }

func publish(topic string, parts ...[]byte) []byte {
	return mqtt.V311.Encode(&mqtt.Publish{Topic: topic, Payload: slices.Concat(parts...)})
}

func state(topic, json string, qos mqtt.QoS, retain bool) []byte {
	return mqtt.V311.Encode(&mqtt.Publish{Topic: topic, Payload: []byte(json), QoS: qos, ID: 1, Retain: retain})
}

func connect(v mqtt.Version, clean bool, will mqtt.Will) []byte {
	return v.Encode(&mqtt.Connect{CleanStart: clean, ClientID: "c", Will: &will})
}

// Every timestamp is 1000.
var (
	stamp   = hex("08 e807")
	at      = sp.Some[uint64](1000)
	bdSeq   = metric(hex("0a05 'bdSeq' 18e807 2004 5807"))
	rebirth = metric(hex("0a14 'Node Control/Rebirth' 18e807 200b 7000"))
	death   = slices.Concat(stamp, metric(hex("0a05 'bdSeq' 2004 5807")))
)

// declared is a metric named "m" as a birth has it.
func declared(t sp.DataType, v sp.Value) sp.Metric {
	return sp.Metric{Name: sp.Some("m"), Timestamp: at, Type: sp.Some(t), Value: v}
}

// dbirth declares the metric "m", whose fields from the datatype on are given.
func dbirth(parts ...[]byte) []byte {
	return publish("spBv1.0/g/DBIRTH/n/d", stamp, metric(hex("0a01 'm' 18e807"), slices.Concat(parts...)), hex("1801"))
}

func nbirth(more ...[]byte) []byte {
	return publish("spBv1.0/g/NBIRTH/n", stamp, bdSeq, rebirth, slices.Concat(more...), hex("1800"))
}

func payload(seq int, metrics ...sp.Metric) Message {
	p := &sp.Payload{Timestamp: at, Metrics: metrics}
	if seq >= 0 {
		p.Seq = sp.Some(uint64(seq))
	}
	return Message{Payload: p}
}

func legal(name string, data []byte, m Message) golden {
	return vectors.Legal(name, codec.Client, data, m)
}

func illegal(name string, data []byte, id string) golden {
	return vectors.Illegal[Message](name, codec.Client, data, "tck-id-"+id)
}

// Golden returns the vectors: MQTT packets with a Sparkplug message or will.
func Golden() []golden {
	return slices.Concat(messages(), datatypes(), structures(), illegalMessages(), illegalMetrics())
}

func messages() []golden {
	control := []sp.Metric{
		{Name: sp.Some("bdSeq"), Timestamp: at, Type: sp.Some(sp.Int64), Value: sp.Long(7)},
		{Name: sp.Some("Node Control/Rebirth"), Timestamp: at, Type: sp.Some(sp.Boolean), Value: sp.Bool(false)},
	}
	byAlias, aliased := metric(hex("1005 18e807 502a")), sp.Metric{Alias: sp.Some[uint64](5), Timestamp: at, Value: sp.Int(42)}
	dead := payload(-1, sp.NewMetric("bdSeq", sp.Int64, sp.Long(7)))
	will := mqtt.Will{Topic: "spBv1.0/g/NDEATH/n", QoS: mqtt.QoS1, Payload: death}
	opaque := payload(2)
	opaque.Payload.UUID, opaque.Payload.Body = sp.Some("u"), sp.Some("\x00\xff")
	return []golden{
		legal("node-connect", connect(mqtt.V311, true, will), dead),
		legal("node-connect-mqtt5", connect(mqtt.V5, true, will), dead),
		legal("nbirth", nbirth(), payload(0, control...)),
		legal("ndata-by-alias", publish("spBv1.0/g/NDATA/n", stamp, byAlias, hex("18 ff01")), payload(255, aliased)),
		legal("ndata-mqtt5", hex("30 22 0011 'spBv1.0/g/NDATA/n' 00 08e807 1207 1005 18e807 502a 1802"), payload(2, aliased)),
		legal("ndata-body", publish("spBv1.0/g/NDATA/n", stamp, hex("1802 2201 'u' 2a02 00ff")), opaque),
		legal("ddata-historical", publish("spBv1.0/g/DDATA/n/d", stamp, metric(hex("1005 18e807 2801 3000 3801")), hex("1803")), payload(3, sp.Metric{
			Alias: sp.Some[uint64](5), Timestamp: at, IsHistorical: sp.Some(true), IsTransient: sp.Some(false), IsNull: sp.Some(true),
		})),
		legal("ddeath", publish("spBv1.0/g/DDEATH/n/d", stamp, hex("1804")), payload(4)),
		legal("ndeath", publish("spBv1.0/g/NDEATH/n", death), dead),
		legal("ncmd-rebirth", publish("spBv1.0/g/NCMD/n", stamp, metric(hex("0a14 'Node Control/Rebirth' 7001"))),
			payload(-1, sp.Metric{Name: sp.Some("Node Control/Rebirth"), Value: sp.Bool(true)})),
		legal("dcmd", publish("spBv1.0/g/DCMD/n/d", stamp, byAlias), payload(-1, aliased)),
		legal("group-named-state", publish("spBv1.0/STATE/NCMD/n", stamp, byAlias), payload(-1, aliased)),
		legal("other-topic", publish("lights/hall", hex("'on'")), Message{}),
		legal("host-connect", connect(mqtt.V311, true, mqtt.Will{
			Topic: "spBv1.0/STATE/h", QoS: mqtt.QoS1, Retain: true, Payload: []byte(`{"online":false,"timestamp":1000}`),
		}), Message{State: &sp.State{Timestamp: 1000}}),
		legal("state-online", state("spBv1.0/STATE/h", `{"online":true,"timestamp":1000}`, mqtt.QoS1, true), Message{State: &sp.State{Online: true, Timestamp: 1000}}),
		vectors.Alternative("state-spelled-out", codec.Client, state("spBv1.0/STATE/h", `{ "timestamp" : 1e3, "site": 1, "online" : false }`, mqtt.QoS1, true),
			Message{State: &sp.State{Timestamp: 1000}}),
		vectors.Alternative("fields-in-any-order", codec.Client, publish("spBv1.0/g/NDATA/n", hex("1801 1802"), byAlias, stamp), payload(2, aliased)),
		vectors.Alternative("extension", codec.Client, publish("spBv1.0/g/NDATA/n", stamp, byAlias, hex("1802 3201 'x' 3b 0801 3c")), payload(2, aliased)),
		vectors.Legal("certificate", codec.Server, mqtt.V311.Encode(&mqtt.Publish{
			Topic: "$sparkplug/certificates/spBv1.0/g/NBIRTH/n", Retain: true, Payload: slices.Concat(stamp, bdSeq, rebirth, hex("1800")),
		}), payload(0, control...)),
	}
}

// datatypes has the arrays of the standard's examples, mended where they contradict its
// rules: -23 is e9, floats are little-endian, and a DateTime has eight bytes.
func datatypes() (all []golden) {
	for _, c := range []struct {
		t      sp.DataType
		fields string
		v      sp.Value
	}{
		{sp.Int8, "2001 50 e9ffffff0f", sp.Int(-23)},
		{sp.Int16, "2002 50 b0ea01", sp.Int(30000)},
		{sp.Int32, "2003 50 8080808008", sp.Int(-1 << 31)},
		{sp.Int64, "2004 58 ffffffffffffffffff01", sp.Long(-1)},
		{sp.UInt8, "2005 50 ff01", sp.Int(255)},
		{sp.UInt16, "2006 50 ffff03", sp.Int(65535)},
		{sp.UInt32, "2007 50 ffffffff0f", sp.Int(uint32(1<<32 - 1))},
		{sp.UInt64, "2008 58 80808080808080808001", sp.Long(uint64(1 << 63))},
		{sp.Float, "2009 65 0000c03f", sp.Float32(1.5)},
		{sp.Double, "200a 69 00000000000004c0", sp.Float64(-2.5)},
		{sp.Boolean, "200b 7001", sp.Bool(true)},
		{sp.String, "200c 7a02 c3a9", sp.Str("é")},
		{sp.DateTime, "200d 58 e807", sp.Long(1000)},
		{sp.Text, "200e 7a00", sp.Str("")},
		{sp.UUID, "200f 7a01 'u'", sp.Str("u")},
		{sp.Bytes, "2011 8201 02 00ff", sp.Blob([]byte{0, 255})},
		{sp.File, "2012 8201 01 'f'", sp.Blob([]byte("f"))},
		{sp.Int8Array, "2016 8201 02 e97b", sp.Array[int8](-23, 123)},
		{sp.Int16Array, "2017 8201 04 d08a3075", sp.Array[int16](-30000, 30000)},
		{sp.Int32Array, "2018 8201 08 ffffffff faafcb12", sp.Array[int32](-1, 315338746)},
		{sp.Int64Array, "2019 8201 10 ce0672ac189cbac4 c4ba9c18ac7206ce", sp.Array[int64](-4270929666821191986, -3601064768563266876)},
		{sp.UInt8Array, "201a 8201 02 17fa", sp.Array[uint8](23, 250)},
		{sp.UInt16Array, "201b 8201 04 1e0088cc", sp.Array[uint16](30, 52360)},
		{sp.UInt32Array, "201c 8201 08 34000000 49fb55c4", sp.Array[uint32](52, 3293969225)},
		{sp.UInt64Array, "201d 8201 10 3400000000000000 d99e02d1b27637e4", sp.Array[uint64](52, 16444743074749521625)},
		{sp.FloatArray, "201e 8201 08 a4709d3f 98aeb242", sp.Array[float32](1.23, 89.341)},
		{sp.DoubleArray, "201f 8201 10 d7a205685bb52840 8e171c6f4cf78f40", sp.Array(12.354213, 1022.9123213)},
		{sp.BooleanArray, "2020 8201 06 0c000000 34d0", sp.Bools(false, false, true, true, false, true, false, false, true, true, false, true)},
		{sp.StringArray, "2021 8201 0a 'ABC' 00 'hello' 00", sp.Strings("ABC", "hello")},
		{sp.DateTimeArray, "2022 8201 10 c7d0907524010000 b8bab89781010000", sp.Array[uint64](1256102875335, 1656107875000)},
	} {
		all = append(all, legal("value-"+strings.ToLower(c.t.String()), dbirth(hex(c.fields)), payload(1, declared(c.t, c.v))))
	}
	return append(all,
		legal("value-uint32-as-long", dbirth(hex("2007 5801")), payload(1, declared(sp.UInt32, sp.Long(1)))),
		legal("value-int8-unextended", dbirth(hex("2001 50e901")), payload(1, declared(sp.Int8, sp.Int(0xe9)))),
	)
}

func structures() []golden {
	table := declared(sp.DataSetType, sp.Table(&sp.DataSet{
		NumOfColumns: sp.Some[uint64](2), Columns: []string{"a", "b"}, Types: []sp.DataType{sp.Int32, sp.String}, Rows: [][]sp.Value{{sp.Int(1), sp.Str("x")}},
	}))
	row := nested("22", hex("0a02 0801 0a03 3201 'x'"))

	inner := sp.PropertySet{Keys: []string{"k"}, Values: []sp.PropertyValue{{Type: sp.Some(sp.Boolean), IsNull: sp.Some(true)}}}
	innerBytes := hex("0a01 'k' 1204 080b 1001")
	described := declared(sp.File, sp.Blob(nil))
	described.MetaData = &sp.MetaData{
		IsMultiPart: sp.Some(true), ContentType: sp.Some("c"), Size: sp.Some[uint64](3), Seq: sp.Some[uint64](4),
		FileName: sp.Some("n"), FileType: sp.Some("t"), MD5: sp.Some("5"), Description: sp.Some("d"),
	}
	qualified := declared(sp.Boolean, sp.Bool(true))
	qualified.Properties = &sp.PropertySet{Keys: []string{"Quality", "s", "l"}, Values: []sp.PropertyValue{
		{Type: sp.Some(sp.Int32), Value: sp.Int(500)},
		{Type: sp.Some(sp.PropertySetType), Value: sp.Value{Kind: sp.PropertySetValue, Set: &inner}},
		{Type: sp.Some(sp.PropertySetListType), Value: sp.Value{Kind: sp.PropertySetsValue, List: &sp.PropertySetList{Sets: []sp.PropertySet{inner}}}},
	}}
	instance := declared(sp.TemplateType, sp.Structure(&sp.Template{
		Version: sp.Some("1"), Metrics: []sp.Metric{sp.NewMetric("a", sp.Boolean, sp.Bool(true))}, Ref: sp.Some("T"), IsDefinition: sp.Some(false),
		Parameters: []sp.Parameter{{Name: sp.Some("p"), Type: sp.Some(sp.String), Value: sp.Str("v")}},
	}))
	return []golden{
		legal("dataset", dbirth(hex("2010"), nested("8a01", hex("0802 1201 'a' 1201 'b' 1803 180c"), row)), payload(1, table)),
		vectors.Alternative("dataset-packed-types", codec.Client, dbirth(hex("2010"), nested("8a01", hex("0802 1201 'a' 1201 'b' 1a02 030c"), row)), payload(1, table)),
		legal("metadata", dbirth(hex("2012"), nested("42", hex("0801 1201 'c' 1803 2004 2a01 'n' 3201 't' 3a01 '5' 4201 'd'")), hex("8201 00")), payload(1, described)),
		legal("properties", dbirth(hex("200b"), nested("4a", hex("0a07 'Quality' 0a01 's' 0a01 'l' 1205 0803 18f403"),
			nested("12", hex("0814"), nested("4a", innerBytes)), nested("12", hex("0815"), nested("52", nested("0a", innerBytes)))), hex("7001")), payload(1, qualified)),
		legal("template-instance", dbirth(hex("2013"), nested("9201", hex("0a01 '1'"), metric(hex("0a01 'a' 200b 7001")),
			nested("1a", hex("0a01 'p' 100c 4201 'v'")), hex("2201 'T' 2800"))), payload(1, instance)),
	}
}

func illegalMessages() []golden {
	data := slices.Concat(stamp, metric(hex("1005 18e807 502a")))
	ndata := func(topic string) []byte { return publish(topic, data, hex("1802")) }
	will := func(qos mqtt.QoS, retain bool, body []byte) []byte {
		return connect(mqtt.V311, true, mqtt.Will{Topic: "spBv1.0/g/NDEATH/n", QoS: qos, Retain: retain, Payload: body})
	}
	const online = `{"online":true,"timestamp":1000}`
	return []golden{
		illegal("namespace", ndata("spBv2.0/g/NDATA/n"), "topic-structure-namespace-a"),
		illegal("unknown-type", ndata("spBv1.0/g/DATA/n"), "topic-structure"),
		illegal("empty-group", ndata("spBv1.0//NDATA/n"), "intro-group-id-string"),
		illegal("group-with-slash", ndata("spBv1.0/a/b/NDATA/n"), "topic-structure-namespace-valid-group-id"),
		illegal("ndata-with-device", ndata("spBv1.0/g/NDATA/n/d"), "topic-structure-namespace-device-id-non-associated-message-types"),
		illegal("ddata-without-device", ndata("spBv1.0/g/DDATA/n"), "topic-structure-namespace-device-id-associated-message-types"),
		illegal("ndata-at-qos1", state("spBv1.0/g/NDATA/n", string(data)+"\x18\x02", mqtt.QoS1, false), "payloads-ndata-qos"),
		illegal("ndata-retained", state("spBv1.0/g/NDATA/n", string(data)+"\x18\x02", mqtt.QoS0, true), "payloads-ndata-retain"),
		illegal("ndata-without-seq", publish("spBv1.0/g/NDATA/n", data), "payloads-ndata-seq"),
		illegal("ndata-seq-256", publish("spBv1.0/g/NDATA/n", data, hex("18 8002")), "payloads-ndata-seq-inc"),
		illegal("ndata-cut-short", publish("spBv1.0/g/NDATA/n", data[:len(data)-1]), "topics-ndata-payload"),
		illegal("ncmd-with-seq", ndata("spBv1.0/g/NCMD/n"), "payloads-ncmd-seq"),
		illegal("ddeath-without-timestamp", publish("spBv1.0/g/DDEATH/n/d", hex("1804")), "payloads-ddeath-timestamp"),
		illegal("nbirth-as-json", publish("spBv1.0/g/NBIRTH/n", []byte("{}")), "message-flow-edge-node-birth-publish-nbirth-payload"),
		illegal("nbirth-seq-1", publish("spBv1.0/g/NBIRTH/n", stamp, bdSeq, rebirth, hex("1801")), "topics-nbirth-seq-num"),
		illegal("nbirth-without-bdseq", publish("spBv1.0/g/NBIRTH/n", stamp, rebirth, hex("1800")), "payloads-nbirth-bdseq"),
		illegal("nbirth-without-rebirth", publish("spBv1.0/g/NBIRTH/n", stamp, bdSeq, hex("1800")), "operational-behavior-data-commands-rebirth-name"),
		illegal("will-at-qos0", will(mqtt.QoS0, false, death), "payloads-ndeath-will-message-qos"),
		illegal("will-retained", will(mqtt.QoS1, true, death), "payloads-ndeath-will-message-retain"),
		illegal("will-without-bdseq", will(mqtt.QoS1, false, stamp), "payloads-ndeath-bdseq"),
		illegal("will-with-seq", will(mqtt.QoS1, false, slices.Concat(death, hex("1800"))), "topics-ndeath-seq"),
		illegal("will-bdseq-uint64", will(mqtt.QoS1, false, metric(hex("0a05 'bdSeq' 2008 5800"))), "message-flow-edge-node-birth-publish-will-message-payload-bdSeq"),
		illegal("session-kept", connect(mqtt.V311, false, mqtt.Will{Topic: "spBv1.0/g/NDEATH/n", QoS: mqtt.QoS1, Payload: death}), "principles-persistence-clean-session-311"),
		illegal("state-as-word", state("spBv1.0/STATE/h", "ONLINE", mqtt.QoS1, true), "host-topic-phid-birth-payload"),
		illegal("state-time-as-text", state("spBv1.0/STATE/h", `{"online":false,"timestamp":"1000"}`, mqtt.QoS1, true), "host-topic-phid-death-payload"),
		illegal("state-not-retained", state("spBv1.0/STATE/h", online, mqtt.QoS1, false), "host-topic-phid-birth-retain"),
		illegal("state-outside-namespace", state("STATE/h", online, mqtt.QoS1, true), "topic-structure-namespace-a"),
	}
}

func illegalMetrics() []golden {
	property := func(parts string) []byte { return dbirth(hex("200b"), nested("4a", hex(parts)), hex("7001")) }
	table := func(parts string) []byte { return dbirth(hex("2010"), nested("8a01", hex(parts))) }
	template := func(parts string) []byte { return dbirth(hex("2013"), nested("9201", hex(parts))) }
	return []golden{
		illegal("metric-without-timestamp", nbirth(metric(hex("0a01 'm' 200b 7001"))), "payloads-name-birth-data-requirement"),
		illegal("data-with-name-and-alias", publish("spBv1.0/g/NDATA/n", stamp, metric(hex("0a01 'm' 1005 18e807 502a")), hex("1802")), "payloads-alias-data-cmd-requirement"),
		illegal("datatype-35", dbirth(hex("2023 7001")), "payloads-metric-datatype-value"),
		illegal("datatype-of-33-bits", dbirth(hex("20 8080808010 7001")), "payloads-metric-datatype-value-type"),
		illegal("birth-without-value", dbirth(hex("200b")), "topics-dbirth-metrics"),
		illegal("null-with-value", dbirth(hex("200b 3801 7001")), "operational-behavior-data-publish-dbirth-values"),
		illegal("int8-of-300", dbirth(hex("2001 50ac02")), "operational-behavior-data-publish-dbirth-values"),
		illegal("array-of-a-half", dbirth(hex("2018 8201 06 010000000200")), "operational-behavior-data-publish-dbirth-values"),
		illegal("booleans-overcounted", dbirth(hex("2020 8201 05 ffffffff 00")), "operational-behavior-data-publish-dbirth-values"),
		illegal("property-without-value", property("0a01 'k'"), "payloads-propertyset-keys-array-size"),
		illegal("property-of-bytes", property("0a01 'k' 1202 0811"), "payloads-metric-propertyvalue-type-value"),
		illegal("quality-64", property("0a07 'Quality' 1204 0803 1840"), "payloads-propertyset-quality-value-value"),
		illegal("dataset-miscounted", table("0802 1201 'a' 1803"), "payloads-dataset-column-size"),
		illegal("dataset-without-types", table("0801 1201 'a'"), "payloads-dataset-parameter-type-req"),
		illegal("template-unflagged", template("2201 'T'"), "payloads-template-is-definition"),
		illegal("definition-in-dbirth", template("2801"), "payloads-template-definition-nbirth-only"),
		illegal("instance-without-ref", template("2800"), "payloads-template-instance-ref"),
		illegal("parameter-without-name", template("1a02 100c 2201 'T' 2800"), "payloads-template-parameter-name-required"),
	}
}
