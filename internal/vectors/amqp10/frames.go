package amqp10

import (
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/vectors"
)

// The helpers below do the arithmetic of sizes in a literal, apart from the encoder under test.

func size(literal string) int { return len(vectors.Hex(literal)) }

// compound writes an 8-bit list (c0) or map (c1), or its 32-bit form if that is too short.
func compound(code byte, items ...string) string {
	content := strings.Join(items, " ")
	if size(content) >= 255 {
		return fmt.Sprintf("%02x %08x %08x %s", code+0x10, size(content)+4, len(items), content)
	}
	return fmt.Sprintf("%02x %02x %02x %s", code, size(content)+1, len(items), content)
}

func pairs(items ...string) string { return compound(0xc1, items...) }

func composite(descriptor string, fields ...string) string {
	if len(fields) == 0 {
		return "00 53" + descriptor + "45"
	}
	return "00 53" + descriptor + compound(0xc0, fields...)
}

func nulls(n int, then ...string) []string {
	return append(strings.Fields(strings.Repeat("40 ", n)), then...)
}

func str(s string) string { return fmt.Sprintf("a1 %02x '%s'", len(s), s) }
func sym(s string) string { return fmt.Sprintf("a3 %02x '%s'", len(s), s) }

func frame(body string) []byte {
	return vectors.Hex(fmt.Sprintf("%08x 02 00 0000 %s", 8+size(body), body))
}

func saslFrame(body string) []byte {
	return vectors.Hex(fmt.Sprintf("%08x 02 01 0000 %s", 8+size(body), body))
}

type golden = vectors.Golden[wire.Packet]

func legal(name string, from codec.Side, data []byte, body wire.Composite) golden {
	return vectors.Legal(name, from, data, wire.Packet{Body: body})
}

func alternative(name string, data []byte, body wire.Composite) golden {
	return vectors.Alternative(name, codec.Client, data, wire.Packet{Body: body})
}

func illegal(name string, data []byte, rule string) golden {
	return vectors.Illegal[wire.Packet](name, codec.Client, data, "AMQP10-"+rule)
}

// Golden returns legal and illegal packets. Each of [Values] is among them, as a property of an open.
func Golden() []vectors.Golden[wire.Packet] {
	all := append(append(legalFrames(), illegalFrames()...), saslFrames()...)
	for _, v := range Values() {
		properties := pairs(sym("v"), fmt.Sprintf("%x", v.Bytes))
		g := legal("value-"+v.Name, codec.Client, frame(composite("10", append([]string{str("c")}, nulls(8, properties)...)...)),
			&wire.Open{ContainerID: "c", Properties: wire.Map{{Key: wire.Symbol("v"), Value: v.Packet}}})
		g.Rule, g.Alternative = v.Rule, v.Alternative
		all = append(all, g)
	}
	return all
}

func legalFrames() []golden {
	client, server := codec.Client, codec.Server
	number := wire.Some[uint32]
	queue := wire.Node{Address: "q"}
	open := &wire.Open{ContainerID: "c"}
	settle := func(name, literal string, state wire.State) golden {
		return legal("disposition-"+name, server, frame(composite("15", "41", "43", "40", "41", literal)),
			&wire.Disposition{Role: wire.Receiver, Settled: true, State: state})
	}
	return []golden{
		legal("header-amqp", client, vectors.Hex("'AMQP' 00 010000"), wire.HeaderFor(wire.ProtocolAMQP)),
		legal("header-tls", client, vectors.Hex("'AMQP' 02 010000"), wire.HeaderFor(wire.ProtocolTLS)),
		legal("header-sasl", server, vectors.Hex("'AMQP' 03 010000"), wire.HeaderFor(wire.ProtocolSASL)),
		legal("header-later-version", client, vectors.Hex("'AMQP' 00 010100"), &wire.ProtocolHeader{Major: 1, Minor: 1}),
		legal("empty", server, vectors.Hex("00000008 02 00 0000"), nil),
		vectors.Legal("extended-header", client, vectors.Hex("00000010 03 00 0102 deadbeef 005317 45"),
			wire.Packet{Channel: 258, Extended: vectors.Hex("deadbeef"), Body: &wire.End{}}),

		legal("open", client, vectors.Hex("00000011 02 00 0000 005310 c0 04 01 a101'c'"), open),
		legal("open-full", server, frame(composite("10", str("c"), str("h"), "70 00000200", "60 0007", "70 00007530",
			"e0 08 01 a3 05'en-US'", "40", "e0 06 02 a3 01'a' 01'b'", "40", pairs(sym("k"), "41"))),
			&wire.Open{ContainerID: "c", Hostname: "h", MaxFrameSize: number(512), ChannelMax: wire.Some[uint16](7), IdleTimeOut: 30000,
				OutgoingLocales: []wire.Symbol{"en-US"}, OfferedCapabilities: []wire.Symbol{"a", "b"},
				Properties: wire.Map{{Key: wire.Symbol("k"), Value: wire.Boolean(true)}}}),
		alternative("open-symbolic-descriptor", frame("00"+sym("amqp:open:list")+"c0 04 01 a101'c'"), open),
		alternative("open-wide", frame("00 80 0000000000000010 d0 0000000a 00000001 b1 00000001 'c'"), open),
		alternative("open-trailing-nulls", frame(composite("10", append([]string{str("c")}, nulls(9)...)...)), open),
		alternative("open-empty-array", frame(composite("10", str("c"), "40", "40", "40", "40", "e0 02 00 a3")), open),
		alternative("open-lone-symbol", frame(composite("10", str("c"), "40", "40", "40", "40", sym("de"))),
			&wire.Open{ContainerID: "c", OutgoingLocales: []wire.Symbol{"de"}}),

		legal("begin", client, frame(composite("11", "40", "43", "52 64", "70 ffffffff")), &wire.Begin{IncomingWindow: 100, OutgoingWindow: 1<<32 - 1}),
		legal("begin-answer", server, frame(composite("11", "60 0003", "52 01", "43", "43", "52 07")),
			&wire.Begin{RemoteChannel: wire.Some[uint16](3), NextOutgoingID: 1, HandleMax: number(7)}),

		legal("attach-sender", client, frame(composite("12", str("l"), "43", "42", "50 01", "40", composite("28"), composite("29", str("q")), "40", "40", "43")),
			&wire.Attach{Name: "l", SndSettleMode: wire.Some(wire.Settled), Source: &wire.Source{}, Target: &wire.Target{Node: queue}, InitialDeliveryCount: number(0)}),
		legal("attach-receiver", client, frame(composite("12", str("l"), "52 01", "41", "40", "50 01",
			composite("28", str("q"), "52 02", sym("never"), "52 3c", "40", "40", sym("copy"), pairs(sym("f"), "40"), composite("26"), "e0 15 01 a3 12'amqp:accepted:list'"))),
			&wire.Attach{Name: "l", Handle: 1, Role: wire.Receiver, RcvSettleMode: wire.Second, Source: &wire.Source{
				Node:             wire.Node{Address: "q", Durable: wire.DurableUnsettledState, ExpiryPolicy: wire.ExpireNever, Timeout: 60},
				DistributionMode: wire.Copy, Filter: wire.Map{{Key: wire.Symbol("f")}}, DefaultOutcome: &wire.Released{}, Outcomes: []wire.Symbol{"amqp:accepted:list"}}}),
		legal("attach-resuming", client, frame(receiver("40", "40", pairs("a001'a'", "40", "a001'b'", composite("23", "52 01", "53 09")), "41")),
			&wire.Attach{Name: "l", Role: wire.Receiver, IncompleteUnsettled: true, Unsettled: []wire.UnsettledDelivery{
				{Tag: []byte("a")}, {Tag: []byte("b"), State: &wire.Received{SectionNumber: 1, SectionOffset: 9}}}}),
		legal("attach-dynamic", client, frame(receiver(composite("28", nulls(4, "41", pairs(sym("lifetime-policy"), composite("2b")))...))),
			&wire.Attach{Name: "l", Role: wire.Receiver, Source: &wire.Source{Node: wire.Node{Dynamic: true, DynamicNodeProperties: wire.Map{
				{Key: wire.LifetimePolicy, Value: wire.Described{Descriptor: wire.Ulong(0x2b), Value: wire.List{}}}}}}}),
		legal("attach-coordinator", server, frame(receiver("40", composite("30", "e0 1a 01 a3 17'amqp:local-transactions'"))),
			&wire.Attach{Name: "l", Role: wire.Receiver, Target: &wire.Coordinator{Capabilities: []wire.Symbol{wire.LocalTransactions}}}),

		legal("flow-session", client, frame(composite("13", "40", "52 01", "52 02", "52 03")), &wire.Flow{IncomingWindow: 1, NextOutgoingID: 2, OutgoingWindow: 3}),
		legal("flow-link", client, frame(composite("13", "43", "43", "43", "43", "52 01", "52 02", "52 03", "52 04", "41", "41")),
			&wire.Flow{NextIncomingID: number(0), Handle: number(1), DeliveryCount: number(2), LinkCredit: number(3), Available: number(4), Drain: true, Echo: true}),

		legal("transfer", client, frame(composite("14", "43", "52 05", "a001't'", "43", "41")+"005375 a002'hi'"),
			&wire.Transfer{DeliveryID: number(5), DeliveryTag: []byte("t"), MessageFormat: number(0), Settled: wire.Some(true), Payload: vectors.Hex("005375 a002'hi'")}),
		legal("transfer-continued", server, frame(composite("14", "43", "40", "40", "40", "40", "41")+"ff"), &wire.Transfer{More: true, Payload: []byte{0xff}}),
		legal("transfer-aborted", client, frame(composite("14", append([]string{"43"}, nulls(7, "41", "41", "41")...)...)), &wire.Transfer{Resume: true, Aborted: true, Batchable: true}),

		legal("disposition-range", client, frame(composite("15", "42", "70 ffffffff", "52 01")), &wire.Disposition{First: 1<<32 - 1, Last: number(1)}),
		settle("accepted", composite("24"), &wire.Accepted{}),
		settle("rejected", composite("25", composite("1d", sym("a:b"))), &wire.Rejected{Error: &wire.Error{Condition: "a:b"}}),
		settle("released", composite("26"), &wire.Released{}),
		settle("modified", composite("27", "41", "41"), &wire.Modified{DeliveryFailed: true, UndeliverableHere: true}),
		settle("declared", composite("33", "a001'x'"), &wire.Declared{TxnID: []byte("x")}),
		settle("transactional", composite("34", "a001'x'", composite("24")), &wire.TransactionalState{TxnID: []byte("x"), Outcome: &wire.Accepted{}}),
		settle("extension", "00"+sym("com.example:held")+"45", &wire.Extension{Described: wire.Described{Descriptor: wire.Symbol("com.example:held"), Value: wire.List{}}}),

		legal("detach", client, frame(composite("16", "52 01", "41")), &wire.Detach{Handle: 1, Closed: true}),
		legal("end", client, frame("005317 45"), &wire.End{}),
		legal("close", server, frame(composite("18", composite("1d", sym("amqp:not-found"), str("gone")))),
			&wire.Close{Error: &wire.Error{Condition: wire.NotFound, Description: "gone"}}),
	}
}

// receiver writes a receiver's attach, given its fields from source on.
func receiver(fields ...string) string {
	return composite("12", append([]string{str("l"), "43", "41", "40", "40"}, fields...)...)
}

func illegalFrames() []golden {
	sender := func(source, target string) []byte {
		return frame(composite("12", str("l"), "43", "42", "40", "40", source, target, "40", "40", "43"))
	}
	source := func(fields ...string) []byte { return frame(receiver(composite("28", fields...))) }
	sessionFlow := func(fields ...string) []byte {
		return frame(composite("13", append([]string{"40", "43", "43", "43", "40"}, fields...)...))
	}
	named, nameless := []string{str("q"), "40", "40", "40", "41"}, nulls(4, "41")
	long := "a0 21" + strings.Repeat("00", 33)
	return []golden{
		illegal("header-short", vectors.Hex("'AMQP' 00 01"), "2.2-1"),
		illegal("size-under-8", vectors.Hex("00000007 02 00 0000"), "2.3.1-1"),
		illegal("size-too-high", vectors.Hex("00000010 02 00 0000 005317 45"), "2.3.1-1"),
		illegal("doff-under-2", vectors.Hex("00000008 01 00 0000"), "2.3.1-2"),
		illegal("doff-past-end", vectors.Hex("00000008 03 00 0000"), "2.3.1-2"),
		illegal("frame-type", vectors.Hex("00000008 02 02 0000"), "2.3.1-3"),
		illegal("body-null", frame("40"), "2.3.2-1"),
		illegal("body-not-described", frame("45"), "2.3.2-1"),
		illegal("body-unknown-performative", frame("005319 45"), "2.3.2-1"),
		illegal("body-sasl-in-amqp-frame", frame(composite("44", "50 00")), "2.3.2-1"),
		illegal("payload-after-end", frame("005317 45 00"), "2.3.2-2"),
		illegal("performative-not-a-list", frame("005317 c1 01 00"), "1.4-1"),
		illegal("open-no-container", frame("005310 45"), "1.4-2"),
		illegal("open-container-symbol", frame(composite("10", sym("c"))), "1.3.4-1"),
		illegal("open-locales-strings", frame(composite("10", str("c"), "40", "40", "40", "40", "e0 02 00 a1")), "1.3.4-1"),
		illegal("open-frame-size-511", frame(composite("10", str("c"), "40", "70 000001ff")), "2.8.19-1"),
		illegal("open-string-key", frame(composite("10", append([]string{str("c")}, nulls(8, pairs(str("k"), "40"))...)...)), "2.8.13-1"),
		illegal("begin-no-window", frame(composite("11", "40", "43")), "1.4-2"),
		illegal("attach-snd-mode", frame(composite("12", str("l"), "43", "41", "50 03")), "2.8.2-1"),
		illegal("attach-rcv-mode", frame(composite("12", str("l"), "43", "41", "40", "50 02")), "2.8.3-1"),
		illegal("attach-no-delivery-count", frame(composite("12", str("l"), "43", "42")), "2.7.3-11"),
		illegal("attach-null-tag", frame(receiver("40", "40", pairs("40", "40"))), "2.7.3-6"),
		illegal("attach-target-as-source", frame(receiver(composite("29"))), "1.3.4-1"),
		illegal("source-dynamic-named", source(named...), "3.5.3-1"),
		illegal("source-dynamic-nameless", sender(composite("28", nameless...), "40"), "3.5.3-2"),
		illegal("source-static-properties", source(nulls(5, pairs(sym("k"), "40"))...), "3.5.3-3"),
		illegal("source-default-received", source(nulls(8, composite("23", "43", "44"))...), "3.5.3-6"),
		illegal("source-outcome-unknown", source(nulls(9, sym("amqp:open:list"))...), "3.5.3-8"),
		illegal("target-dynamic-named", sender("40", composite("29", named...)), "3.5.4-1"),
		illegal("target-dynamic-nameless", frame(receiver("40", composite("29", nameless...))), "3.5.4-2"),
		illegal("target-static-properties", sender("40", composite("29", nulls(5, pairs(sym("k"), "40"))...)), "3.5.4-3"),
		illegal("source-durable-3", source("40", "52 03"), "3.5.5-1"),
		illegal("source-expiry-unknown", source("40", "40", sym("soon")), "3.5.6-1"),
		illegal("source-filter-plain", source(nulls(7, pairs(sym("f"), str("x")))...), "3.5.8-1"),
		illegal("node-lifetime-symbol", source(nulls(4, "41", pairs(sym("lifetime-policy"), sym("x")))...), "3.5.9-1"),
		illegal("node-modes-string", source(nulls(4, "41", pairs(sym("supported-dist-modes"), str("move")))...), "3.5.9-2"),
		illegal("flow-count-without-handle", sessionFlow("43"), "2.7.4-3"),
		illegal("flow-credit-without-handle", sessionFlow("40", "43"), "2.7.4-7"),
		illegal("flow-available-without-handle", sessionFlow("40", "40", "43"), "2.7.4-8"),
		illegal("flow-drain-without-handle", sessionFlow(nulls(3, "41")...), "2.7.4-9"),
		illegal("flow-properties-without-handle", sessionFlow(nulls(5, pairs(sym("k"), "40"))...), "2.7.4-12"),
		illegal("transfer-tag-33", frame(composite("14", "43", "43", long)), "2.8.7-1"),
		illegal("declared-id-33", frame(composite("15", "41", "43", "40", "41", composite("33", long))), "4.5.4-1"),
	}
}

func saslFrames() []golden {
	client, server := codec.Client, codec.Server
	fromServer := func(g golden) golden {
		g.From = server
		return g
	}
	return []golden{
		legal("sasl-mechanisms", server, saslFrame(composite("40", "e0 12 02 a3 05'PLAIN' 09'ANONYMOUS'")),
			&wire.SASLMechanisms{Mechanisms: []wire.Symbol{wire.Plain, wire.Anonymous}}),
		legal("sasl-init", client, saslFrame(composite("41", sym("PLAIN"), "a0 04 00'u'00'p'", str("h"))),
			&wire.SASLInit{Mechanism: wire.Plain, InitialResponse: []byte("\x00u\x00p"), Hostname: "h"}),
		legal("sasl-challenge", server, saslFrame(composite("42", "a0 00")), &wire.SASLChallenge{Challenge: []byte{}}),
		legal("sasl-response", client, saslFrame(composite("43", "a0 01 'r'")), &wire.SASLResponse{Response: []byte("r")}),
		legal("sasl-outcome", server, saslFrame(composite("44", "50 01")), &wire.SASLOutcome{Code: wire.SASLAuth}),
		illegal("sasl-empty", saslFrame(""), "5.3.1-2"),
		illegal("sasl-performative", saslFrame("005317 45"), "5.3.1-2"),
		illegal("sasl-two-values", saslFrame(composite("43", "a0 00")+"40"), "5.3.1-2"),
		fromServer(illegal("sasl-no-mechanism", saslFrame(composite("40", "e0 02 00 a3")), "1.4-4")),
		fromServer(illegal("sasl-code-5", saslFrame(composite("44", "50 05")), "5.3.3.6-1")),
		fromServer(illegal("sasl-data-after-failure", saslFrame(composite("44", "50 01", "a0 01 00")), "5.3.3.5-2")),
	}
}
