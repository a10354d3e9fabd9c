// Package coap holds CoAP's golden messages, worked out from the RFCs, and its fuzzing generator.
package coap

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/vectors"
)

type golden = vectors.Golden[coap.Message]

const client, server = codec.Client, codec.Server

func legal(name string, from codec.Side, hex string, m coap.Message) golden {
	return vectors.Legal(name, from, vectors.Hex(hex), m)
}

func illegal(name string, from codec.Side, hex, rule string) golden {
	return vectors.Illegal[coap.Message](name, from, vectors.Hex(hex), rule)
}

// message spells a message out; an option is its number and its value.
func message(t coap.Type, code coap.Code, id uint16, token, payload string, options ...coap.Option) coap.Message {
	return coap.Message{Type: t, Code: code, ID: id, Token: []byte(token), Options: options, Payload: []byte(payload)}
}

func frame(code coap.Code, token, payload string, options ...coap.Option) coap.Message {
	return message(0, code, 0, token, payload, options...)
}

func option(n coap.Number, value string) coap.Option { return n.Text(value) }

func xs(n int) string { return strings.Repeat("x", n) }

// datagrams returns the vectors of [coap.UDP].
func datagrams() []vectors.Golden[coap.Message] {
	return append(legalDatagrams(), illegalDatagrams()...)
}

func legalDatagrams() []golden {
	const con, non, ack, rst = coap.CON, coap.NON, coap.ACK, coap.RST
	return []golden{
		legal("ping", client, "40 00 1234", message(con, coap.Empty, 0x1234, "", "")),
		legal("reset", server, "70 00 1234", message(rst, coap.Empty, 0x1234, "", "")),
		legal("empty-ack", server, "60 00 ffff", message(ack, coap.Empty, 0xffff, "", "")),
		legal("get-root", client, "40 01 0000", message(con, coap.GET, 0, "", "")),
		legal("get", client, "41 01 7d35 20 bb 'temperature'", message(con, coap.GET, 0x7d35, " ", "", option(11, "temperature"))),
		legal("piggybacked", server, "61 45 7d35 20 ff '22.3 C'", message(ack, coap.Content, 0x7d35, " ", "22.3 C")),
		legal("separate", server, "41 45 0001 't' c0 ff 'v'", message(con, coap.Content, 1, "t", "v", option(12, ""))),
		legal("non-longest-token", client, "58 01 0001 '12345678'", message(non, coap.GET, 1, "12345678", "")),
		legal("uri", client, "40 01 0001 31 'h' 42 1634 41 'a' 00 01 'b' 43 'c=1' 01 'd'", message(con, coap.GET, 1, "", "",
			option(3, "h"), option(7, "\x16\x34"), option(11, "a"), option(11, ""), option(11, "b"), option(15, "c=1"), option(15, "d"))),
		legal("path-utf8-and-slash", client, "40 01 0001 b4 e38193 '/'", message(con, coap.GET, 1, "", "", option(11, "こ/"))),
		legal("length-12", client, "40 01 0001 bc '"+xs(12)+"'", message(con, coap.GET, 1, "", "", option(11, xs(12)))),
		legal("length-13", client, "40 01 0001 bd 00 '"+xs(13)+"'", message(con, coap.GET, 1, "", "", option(11, xs(13)))),
		legal("length-268", client, "40 01 0001 dd 16 ff '"+xs(268)+"'", message(con, coap.GET, 1, "", "", option(35, xs(268)))),
		legal("length-269", client, "40 01 0001 de 16 0000 '"+xs(269)+"'", message(con, coap.GET, 1, "", "", option(35, xs(269)))),
		legal("delta-13", client, "40 01 0001 d0 00", message(con, coap.GET, 1, "", "", option(13, ""))),
		legal("delta-268", client, "40 01 0001 d0 ff", message(con, coap.GET, 1, "", "", option(268, ""))),
		legal("delta-269", client, "40 01 0001 e0 0000", message(con, coap.GET, 1, "", "", option(269, ""))),
		legal("last-option-number", client, "40 01 0001 e0 fef2", message(con, coap.GET, 1, "", "", option(65535, ""))),
		legal("ff-inside", client, "41 03 00ff ff 12 ffff ff ff", message(con, coap.PUT, 255, "\xff", "\xff", option(1, "\xff\xff"))),
		legal("leading-zeros", client, "40 01 0001 d2 04 0028", message(con, coap.GET, 1, "", "", option(17, "\x00\x28"))),
		legal("two-etags-in-request", client, "40 01 0001 41 'a' 01 'b'", message(con, coap.GET, 1, "", "", option(4, "a"), option(4, "b"))),
		legal("valid", server, "60 43 0001 41 'a' a1 3c", message(ack, coap.Valid, 1, "", "", option(4, "a"), option(14, "\x3c"))),
		legal("if-none-match", client, "40 03 0001 50 ff 'v'", message(con, coap.PUT, 1, "", "v", option(5, ""))),
		legal("created", server, "60 41 0001 81 'a' c3 'b=1'", message(ack, coap.Created, 1, "", "", option(8, "a"), option(20, "b=1"))),
		legal("delete", client, "50 04 0001 b1 'a'", message(non, coap.DELETE, 1, "", "", option(11, "a"))),
		legal("fetch", client, "40 05 0001 ff 'q'", message(con, coap.FETCH, 1, "", "q")),
		legal("unassigned-method", client, "40 1f 0001", message(con, 31, 1, "", "")),
		legal("unassigned-error", server, "60 9e 0001 ff 'why'", message(ack, 0x9e, 1, "", "why")),
		legal("binary-error-with-format", server, "60 80 0001 c1 2a ff c3", message(ack, coap.BadRequest, 1, "", "\xc3", option(12, "\x2a"))),
		legal("too-large", server, "60 8d 0001 d2 2f 0400", message(ack, coap.RequestEntityTooLarge, 1, "", "", option(60, "\x04\x00"))),
		legal("register", client, "41 01 0001 't' 60 51 'a'", message(con, coap.GET, 1, "t", "", option(6, ""), option(11, "a"))),
		legal("notification", server, "51 45 0001 't' 63 ffffff ff 'v'", message(non, coap.Content, 1, "t", "v", option(6, "\xff\xff\xff"))),
		legal("block2-request", client, "40 01 0001 d1 0a 21 50", message(con, coap.GET, 1, "", "", option(23, "\x21"), option(28, ""))),
		legal("block2-more", server, "60 45 0001 d1 0a 08 ff '"+xs(16)+"'", message(ack, coap.Content, 1, "", xs(16), option(23, "\x08"))),
		legal("block1-last", client, "40 03 0001 d3 0e fffff6 ff 'v'", message(con, coap.PUT, 1, "", "v", option(27, "\xff\xff\xf6"))),
		legal("continue", server, "60 5f 0001 d1 0e 0e", message(ack, coap.Continue, 1, "", "", option(27, "\x0e"))),
	}
}

func illegalDatagrams() []golden {
	return []golden{
		illegal("short-header", client, "40 01 00", coap.RuleTruncated),
		illegal("version-0", client, "00 01 0001", coap.RuleVersion),
		illegal("version-2", client, "81 01 0001 aa b4 'time'", coap.RuleVersion),
		illegal("token-length-9", client, "49 01 0001 '123456789'", coap.RuleTokenLength),
		illegal("token-length-15", client, "4f 01 0001 '"+xs(15)+"'", coap.RuleTokenLength),
		illegal("short-token", client, "44 01 0001 'abc'", coap.RuleTruncated),
		illegal("bare-marker", client, "40 02 0001 ff", coap.RuleBareMarker),
		illegal("delta-15", server, "61 45 0001 aa f1 00", coap.RuleOptionDelta),
		illegal("length-15", client, "40 01 0001 bf 'a'", coap.RuleOptionLength),
		illegal("short-delta", client, "40 01 0001 e0 00", coap.RuleTruncated),
		illegal("short-length", client, "40 01 0001 bd", coap.RuleTruncated),
		illegal("short-value", client, "40 01 0001 b3 'ab'", coap.RuleTruncated),
		illegal("number-past-65535", client, "40 01 0001 e0 fef3", coap.RuleOptionOrder),
		illegal("class-1", client, "40 20 0001", coap.RuleReservedCode),
		illegal("class-6", client, "40 c0 0001", coap.RuleReservedCode),
		illegal("signal-in-datagram", client, "40 e1 0001", coap.RuleReservedCode),
		illegal("empty-with-token", client, "41 00 0001 't'", coap.RuleEmpty),
		illegal("empty-with-payload", server, "60 00 0001 ff 'v'", coap.RuleEmpty),
		illegal("empty-non", client, "50 00 0001", coap.RuleEmptyNON),
		illegal("request-in-ack", client, "61 01 0001 aa b4 'time'", coap.RuleACKContent),
		illegal("response-in-reset", server, "70 45 0001", coap.RuleRSTContent),
		illegal("path-in-response", server, "60 45 0001 b1 'a'", coap.RuleUndefinedOption),
		illegal("max-age-in-request", client, "40 01 0001 d0 01", coap.RuleUndefinedOption),
		illegal("two-formats", client, "40 03 0001 c0 00", coap.RuleRepeatedOption),
		illegal("get-with-payload", client, "40 01 0001 ff 'v'", coap.RuleNoPayload),
		illegal("binary-diagnostic", server, "60 80 0001 ff c3", coap.RuleDiagnostic),
		illegal("valid-without-etag", server, "60 43 0001", coap.RuleValid),
		illegal("valid-with-payload", server, "60 43 0001 41 'a' ff 'v'", coap.RuleValid),
		illegal("long-etag", client, "40 01 0001 49 '123456789'", coap.RuleOptionValue),
		illegal("empty-host", client, "40 01 0001 30", coap.RuleOptionValue),
		illegal("binary-path", client, "40 01 0001 b1 c3", coap.RuleOptionValue),
		illegal("dot-dot-path", client, "40 01 0001 b2 '..'", coap.RuleDotPath),
		illegal("proxy-uri-with-path", client, "40 01 0001 b1 'a' d8 0b 'coap://h'", coap.RuleProxyURIAlone),
		illegal("two-etags-in-response", server, "60 45 0001 41 'a' 01 'b'", coap.RuleOneETag),
		illegal("dot-location", server, "60 41 0001 81 '.'", coap.RuleDotLocation),
		illegal("observe-in-error", server, "50 84 0001 61 05", coap.RuleErrorObserve),
		illegal("two-block2", client, "40 01 0001 d0 0a 00", coap.RuleOneBlock),
		illegal("more-in-block2-request", client, "40 01 0001 d1 0a 08", coap.RuleRequestMore),
		illegal("szx-7", client, "40 01 0001 d1 0a 07", coap.RuleReservedSZX),
		illegal("short-block", server, "60 45 0001 d1 0a 08 ff '"+xs(15)+"'", coap.RuleFullBlock),
		illegal("block2-in-continue", server, "60 5f 0001 d0 0a 41 08", coap.RuleContinueBlock2),
		illegal("if-none-match-later-block", client, "40 03 0001 50 d1 09 10 ff 'v'", coap.RuleIfNoneMatch),
		illegal("size2-not-zero", client, "40 01 0001 d1 0f 01", coap.RuleSizeRequest),
		illegal("two-size1", client, "40 03 0001 d0 2f 00", coap.RuleOneSize),
	}
}

// frames returns the vectors of [coap.TCP].
func frames() []vectors.Golden[coap.Message] {
	return []golden{
		legal("tcp-empty", client, "00 00", frame(coap.Empty, "", "")),
		legal("tcp-bare-csm", client, "00 e1", frame(coap.CSM, "", "")),
		legal("tcp-csm", server, "40 e1 22 2000 20", frame(coap.CSM, "", "", option(2, "\x20\x00"), option(4, ""))),
		legal("tcp-ping", client, "01 e2 42", frame(coap.Ping, "B", "")),
		legal("tcp-pong-custody", server, "11 e3 42 20", frame(coap.Pong, "B", "", option(2, ""))),
		legal("tcp-release", server, "60 e4 21 'a' 01 'b' 21 05", frame(coap.Release, "", "", option(2, "a"), option(2, "b"), option(4, "\x05"))),
		legal("tcp-abort", server, "50 e5 21 09 ff 'no'", frame(coap.Abort, "", "no", option(2, "\x09"))),
		legal("tcp-get", client, "21 01 7f b1 'a'", frame(coap.GET, "\x7f", "", option(11, "a"))),
		legal("tcp-len-12", server, "c0 45 ff '"+xs(11)+"'", frame(coap.Content, "", xs(11))),
		legal("tcp-len-13", server, "d0 00 45 ff '"+xs(12)+"'", frame(coap.Content, "", xs(12))),
		legal("tcp-len-268", server, "d0 ff 45 ff '"+xs(267)+"'", frame(coap.Content, "", xs(267))),
		legal("tcp-len-269", server, "e0 0000 45 ff '"+xs(268)+"'", frame(coap.Content, "", xs(268))),
		legal("tcp-len-65805", server, "f0 00000000 45 ff '"+xs(65804)+"'", frame(coap.Content, "", xs(65804))),
		legal("tcp-bert", server, "e0 06f7 45 d1 0a 0f ff '"+xs(2048)+"'", frame(coap.Content, "", xs(2048), option(23, "\x0f"))),
		illegal("tcp-short-frame", client, "30 01 b1 'a'", coap.RuleFrameLength),
		illegal("tcp-token-length-9", client, "09 01 '123456789'", coap.RuleTokenLength),
		illegal("tcp-bare-marker", client, "10 02 ff", coap.RuleBareMarker),
		illegal("tcp-short-value", client, "20 01 b2 'a'", coap.RuleTruncated),
		illegal("tcp-class-6", client, "00 c0", coap.RuleReservedCode),
		illegal("tcp-long-max-message-size", client, "60 e1 25 0000000001", coap.RuleOptionValue),
		illegal("tcp-partial-bert", server, "e0 04d3 45 d1 0a 0f ff '"+xs(1500)+"'", coap.RuleFullBlock),
	}
}

// messages returns the vectors of [coap.WebSocket].
func messages() []golden {
	return []golden{
		legal("ws-csm", client, "00 e1 22 0480", frame(coap.CSM, "", "", option(2, "\x04\x80"))),
		legal("ws-get", client, "01 01 53 b1 'a'", frame(coap.GET, "S", "", option(11, "a"))),
		legal("ws-content", server, "01 45 53 ff '22.3 Cel'", frame(coap.Content, "S", "22.3 Cel")),
		legal("ws-long", server, "00 45 ff '"+xs(300)+"'", frame(coap.Content, "", xs(300))),
		illegal("ws-with-len", client, "21 01 53 b1 'a'", coap.RuleZeroLen),
		illegal("ws-one-byte", client, "00", coap.RuleTruncated),
		illegal("ws-short-token", client, "02 01 53", coap.RuleTruncated),
		illegal("ws-bare-marker", client, "00 02 ff", coap.RuleBareMarker),
	}
}

// Golden returns the vectors of each format.
func Golden() []vectors.Vector {
	onStreams := vectors.Plain(frames()).All()
	for i := range onStreams {
		onStreams[i].Scheme = "coap+tcp"
	}
	inMessages := vectors.Plain(messages()).All()
	for i := range inMessages {
		inMessages[i].Scheme = "coap+ws"
	}
	return slices.Concat(vectors.Plain(datagrams()).All(), onStreams, inMessages)
}
