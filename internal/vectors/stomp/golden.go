// Package stomp holds the golden frames of STOMP 1.0, 1.1 and 1.2, and the
// generator of conversations for fuzzing.
package stomp

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/vectors"
)

type golden = vectors.Golden[stomp.Frame]

const client, server = codec.Client, codec.Server

// Golden returns the vectors of one version.
func Golden(v stomp.Version) []vectors.Golden[stomp.Frame] {
	switch v {
	case stomp.V10:
		return slices.Concat(always(), before12(), only10())
	case stomp.V11:
		return slices.Concat(always(), before12(), since11(), only11())
	}
	return slices.Concat(always(), since11(), only12())
}

// wire reads the standard's notation, in which ^@ is a NUL.
func wire(text string) []byte { return []byte(strings.ReplaceAll(text, "^@", "\x00")) }

func legal(name string, from codec.Side, text string, command stomp.Command, body string, headers ...string) golden {
	f := stomp.New(command, headers...)
	f.Body = wire(body)
	return vectors.Legal(name, from, wire(text), f)
}

func illegal(name string, from codec.Side, text, rule string) golden {
	return vectors.Illegal[stomp.Frame](name, from, wire(text), "STOMP-"+rule)
}

func alternative(g golden) golden {
	g.Alternative = true
	return g
}

func crlf(g golden) golden {
	g.Packet.CRLF = true
	return g
}

func always() []golden {
	return []golden{
		legal("eol", client, "\n", stomp.EOL, ""),
		legal("send", client, "SEND\ndestination:/queue/a\n\non^@", stomp.Send, "on", "destination", "/queue/a"),
		legal("send-empty", client, "SEND\ndestination:a\ncontent-length:0\n\n^@", stomp.Send, "", "destination", "a", "content-length", "0"),
		legal("send-nuls", client, "SEND\ndestination:a\ncontent-length:4\n\n^@x^@^@^@", stomp.Send, "^@x^@^@", "destination", "a", "content-length", "4"),
		legal("send-multibyte", client, "SEND\ndestination:a\ncontent-length:5\n\né€^@", stomp.Send, "é€", "destination", "a", "content-length", "5"),
		legal("send-blank-lines", client, "SEND\ndestination:a\n\n\n\nk:v\n^@", stomp.Send, "\n\nk:v\n", "destination", "a"),
		legal("send-length-in-body", client, "SEND\ndestination:a\n\ncontent-length:1\n^@", stomp.Send, "content-length:1\n", "destination", "a"),
		legal("send-length-in-capitals", client, "SEND\ndestination:a\nContent-Length:1\n\nabc^@", stomp.Send, "abc", "destination", "a", "Content-Length", "1"),
		legal("send-leading-zeros", client, "SEND\ndestination:a\ncontent-length:002\n\non^@", stomp.Send, "on", "destination", "a", "content-length", "002"),
		legal("send-two-lengths", client, "SEND\ndestination:a\ncontent-length:2\ncontent-length:9\n\non^@", stomp.Send, "on", "destination", "a", "content-length", "2", "content-length", "9"),
		legal("send-nul-in-header", client, "SEND\ndestination:a\nk:x^@y\n\n^@", stomp.Send, "", "destination", "a", "k", "x\x00y"),
		legal("subscribe", client, "SUBSCRIBE\nid:0\ndestination:a\nack:client\n\n^@", stomp.Subscribe, "", "id", "0", "destination", "a", "ack", "client"),
		legal("unsubscribe", client, "UNSUBSCRIBE\nid:0\n\n^@", stomp.Unsubscribe, "", "id", "0"),
		legal("begin", client, "BEGIN\ntransaction:t\n\n^@", stomp.Begin, "", "transaction", "t"),
		legal("commit", client, "COMMIT\ntransaction:t\n\n^@", stomp.Commit, "", "transaction", "t"),
		legal("abort", client, "ABORT\ntransaction:t\n\n^@", stomp.Abort, "", "transaction", "t"),
		legal("disconnect", client, "DISCONNECT\n\n^@", stomp.Disconnect, ""),
		legal("disconnect-receipt", client, "DISCONNECT\nreceipt:9\n\n^@", stomp.Disconnect, "", "receipt", "9"),
		legal("message", server, "MESSAGE\nsubscription:0\nmessage-id:1\ndestination:a\nk:new\nk:old\n\non^@", stomp.Message, "on", "subscription", "0", "message-id", "1", "destination", "a", "k", "new", "k", "old"),
		legal("receipt", server, "RECEIPT\nreceipt-id:9\n\n^@", stomp.Receipt, "", "receipt-id", "9"),
		legal("error", server, "ERROR\nmessage:refused\n\nwhy^@", stomp.Error, "why", "message", "refused"),
		legal("error-bare", server, "ERROR\n\n^@", stomp.Error, ""),

		illegal("stray-nul", client, "^@", "frames-1"),
		illegal("no-terminator", client, "SEND\ndestination:a\n\non", "frames-1"),
		illegal("no-blank-line", client, "DISCONNECT\nreceipt:9\n^@", "frames-1"),
		illegal("no-colon", client, "SEND\ndestination:a\nk\n\n^@", "frames-1"),
		illegal("no-name", client, "SEND\ndestination:a\n:v\n\n^@", "frames-1"),
		illegal("padded-command", client, "SEND \ndestination:a\n\n^@", "frames-1"),
		illegal("length-short", client, "SEND\ndestination:a\ncontent-length:1\n\non^@", "content-length-2"),
		illegal("length-long", client, "SEND\ndestination:a\ncontent-length:3\n\non^@", "content-length-2"),
		illegal("length-in-characters", client, "SEND\ndestination:a\ncontent-length:2\n\né€^@", "content-length-2"),
		illegal("length-negative", client, "SEND\ndestination:a\ncontent-length:-1\n\n^@", "content-length-2"),
		illegal("length-empty", client, "SEND\ndestination:a\ncontent-length:\n\n^@", "content-length-2"),
		illegal("nul-without-length", client, "SEND\ndestination:a\n\nx^@y^@", "content-length-4"),
		illegal("send-no-destination", client, "SEND\n\non^@", "send-1"),
		illegal("send-destination-in-capitals", client, "SEND\nDestination:a\n\n^@", "send-1"),
		illegal("subscribe-no-destination", client, "SUBSCRIBE\nid:0\n\n^@", "subscribe-1"),
		illegal("subscribe-unknown-mode", client, "SUBSCRIBE\nid:0\ndestination:a\nack:never\n\n^@", "subscribe-ack-1"),
		illegal("unsubscribe-bare", client, "UNSUBSCRIBE\n\n^@", "unsubscribe-1"),
		illegal("ack-bare", client, "ACK\n\n^@", "ack-1"),
		illegal("begin-bare", client, "BEGIN\n\n^@", "begin-1"),
		illegal("commit-bare", client, "COMMIT\n\n^@", "commit-1"),
		illegal("abort-bare", client, "ABORT\n\n^@", "abort-1"),
		illegal("message-in-lower-case", server, "message\nsubscription:0\nmessage-id:1\ndestination:a\n\n^@", "server-frames-1"),
		illegal("send-from-server", server, "SEND\ndestination:a\n\n^@", "server-frames-1"),
		illegal("message-no-destination", server, "MESSAGE\nsubscription:0\nmessage-id:1\n\n^@", "message-1"),
		illegal("message-no-id", server, "MESSAGE\nsubscription:0\ndestination:a\n\n^@", "message-3"),
		illegal("receipt-bare", server, "RECEIPT\n\n^@", "receipt-1"),
		illegal("receipt-with-body", server, "RECEIPT\nreceipt-id:9\n\nx^@", "body-1"),
	}
}

func before12() []golden {
	return []golden{
		legal("cr-in-value", client, "SEND\ndestination:a\nk:v\r\n\n^@", stomp.Send, "", "destination", "a", "k", "v\r"),
		illegal("crlf", client, "SEND\r\ndestination:a\r\n\r\n^@", "frames-1"),
		illegal("eol-crlf", server, "\r\n", "frames-1"),
		illegal("ack-by-id", client, "ACK\nid:1\n\n^@", "ack-1"),
	}
}

func only10() []golden {
	return []golden{
		legal("connect", client, "CONNECT\nlogin:u\npasscode:p\n\n^@", stomp.Connect, "", "login", "u", "passcode", "p"),
		legal("connected", server, "CONNECTED\nsession:s:1\n\n^@", stomp.Connected, "", "session", "s:1"),
		legal("no-escapes", client, "SEND\ndestination:a\nk:\\n\\t:\n\n^@", stomp.Send, "", "destination", "a", "k", `\n\t:`),
		alternative(legal("padded", client, "SEND\ndestination: a\ncontent-length: 1\n\n^@^@", stomp.Send, "^@", "destination", "a", "content-length", "1")),
		legal("subscribe-no-id-and-a-body", client, "SUBSCRIBE\ndestination:a\n\nx^@", stomp.Subscribe, "x", "destination", "a"),
		legal("unsubscribe-by-destination", client, "UNSUBSCRIBE\ndestination:a\n\n^@", stomp.Unsubscribe, "", "destination", "a"),
		legal("ack", client, "ACK\nmessage-id:1\ntransaction:t\n\n^@", stomp.Ack, "", "message-id", "1", "transaction", "t"),
		legal("message-no-subscription", server, "MESSAGE\nmessage-id:1\ndestination:a\n\n^@", stomp.Message, "", "message-id", "1", "destination", "a"),
		illegal("nack", client, "NACK\nmessage-id:1\n\n^@", "client-frames-1"),
		illegal("subscribe-individual", client, "SUBSCRIBE\ndestination:a\nack:client-individual\n\n^@", "subscribe-ack-1"),
	}
}

func since11() []golden {
	return []golden{
		legal("connect", client, "CONNECT\naccept-version:1.1,1.2\nhost:h\nheart-beat:0,500\n\n^@", stomp.Connect, "", "accept-version", "1.1,1.2", "host", "h", "heart-beat", "0,500"),
		legal("connect-no-escapes", client, "CONNECT\naccept-version:1.1,1.2\nhost:h\nlogin:a\\t:\\c\n\n^@", stomp.Connect, "", "accept-version", "1.1,1.2", "host", "h", "login", `a\t:\c`),
		legal("stomp", client, "STOMP\naccept-version:1.1,1.2\nhost:h\n\n^@", stomp.Stomp, "", "accept-version", "1.1,1.2", "host", "h"),
		legal("escapes", client, "SEND\ndestination:a\nk\\c:\\n\\c\\\\n\n\n^@", stomp.Send, "", "destination", "a", "k:", "\n:\\n"),
		legal("spaces-kept", client, "SEND\ndestination:a\n k : v \n\n^@", stomp.Send, "", "destination", "a", " k ", " v "),
		legal("empty-and-multibyte-values", client, "SEND\ndestination:a\nk:\né:€\n\n^@", stomp.Send, "", "destination", "a", "k", "", "é", "€"),
		legal("subscribe-individual", client, "SUBSCRIBE\nid:0\ndestination:a\nack:client-individual\n\n^@", stomp.Subscribe, "", "id", "0", "destination", "a", "ack", "client-individual"),
		legal("extension-command", client, "PING\n\n^@", "PING", ""),
		illegal("escape-tab", client, "SEND\ndestination:a\nk:a\\tb\n\n^@", "value-encoding-2"),
		illegal("escape-unfinished", client, "SEND\ndestination:a\nk:a\\\n\n^@", "value-encoding-2"),
		illegal("escape-in-name", client, "SEND\ndestination:a\n\\k:a\n\n^@", "value-encoding-2"),
		illegal("bare-colon", server, "RECEIPT\nreceipt-id:a:b\n\n^@", "value-encoding-3"),
		illegal("bare-colon-and-latin-1", client, "BEGIN\ntransaction:a:\xe9\n\n^@", "value-encoding-5"),
		illegal("bare-colon-and-no-destination", client, "SEND\nk:a:b\n\n^@", "send-1"),
		illegal("padded-length", client, "SEND\ndestination:a\ncontent-length: 2\n\non^@", "value-encoding-4"),
		illegal("latin-1", client, "SEND\ndestination:\xe9\n\n^@", "value-encoding-5"),
		illegal("begin-with-body", client, "BEGIN\ntransaction:t\n\nx^@", "body-1"),
		illegal("connect-no-version", client, "CONNECT\nhost:h\n\n^@", "protocol-negotiation-1"),
		illegal("connect-no-host", client, "CONNECT\naccept-version:1.1,1.2\n\n^@", "connect-3"),
		illegal("heart-beat-one-number", client, "CONNECT\naccept-version:1.1,1.2\nhost:h\nheart-beat:5\n\n^@", "heart-beating-1"),
		illegal("heart-beat-negative", client, "CONNECT\naccept-version:1.1,1.2\nhost:h\nheart-beat:-1,0\n\n^@", "heart-beating-1"),
		illegal("connected-no-version", server, "CONNECTED\nsession:s\n\n^@", "connected-1"),
		illegal("subscribe-no-id", client, "SUBSCRIBE\ndestination:a\n\n^@", "subscribe-id-1"),
		illegal("unsubscribe-by-destination", client, "UNSUBSCRIBE\ndestination:a\n\n^@", "unsubscribe-1"),
		illegal("nack-bare", client, "NACK\n\n^@", "nack-1"),
		illegal("message-no-subscription", server, "MESSAGE\nmessage-id:1\ndestination:a\n\n^@", "message-5"),
	}
}

func only11() []golden {
	return []golden{
		legal("connected", server, "CONNECTED\nversion:1.1\nsession:s:1\n\n^@", stomp.Connected, "", "version", "1.1", "session", "s:1"),
		legal("ack", client, "ACK\nsubscription:0\nmessage-id:1\n\n^@", stomp.Ack, "", "subscription", "0", "message-id", "1"),
		legal("nack", client, "NACK\nsubscription:0\nmessage-id:1\n\n^@", stomp.Nack, "", "subscription", "0", "message-id", "1"),
		illegal("ack-no-subscription", client, "ACK\nmessage-id:1\n\n^@", "ack-1"),
		illegal("escape-cr", client, "SEND\ndestination:a\nk:\\r\n\n^@", "value-encoding-2"),
	}
}

func only12() []golden {
	return []golden{
		legal("connected", server, "CONNECTED\nversion:1.2\nsession:s:1\n\n^@", stomp.Connected, "", "version", "1.2", "session", "s:1"),
		legal("ack", client, "ACK\nid:1\n\n^@", stomp.Ack, "", "id", "1"),
		legal("nack", client, "NACK\nid:1\ntransaction:t\n\n^@", stomp.Nack, "", "id", "1", "transaction", "t"),
		legal("escape-cr", client, "SEND\ndestination:a\nk:\\r\n\n^@", stomp.Send, "", "destination", "a", "k", "\r"),
		crlf(legal("eol-crlf", server, "\r\n", stomp.EOL, "")),
		crlf(legal("crlf", client, "SEND\r\ndestination:a\r\ncontent-length:2\r\n\r\n\r\n^@", stomp.Send, "\r\n", "destination", "a", "content-length", "2")),
		alternative(legal("mixed-line-ends", client, "SEND\ndestination:a\r\n\r\n^@", stomp.Send, "", "destination", "a")),
		illegal("bare-cr", client, "SEND\ndestination:a\rb\n\n^@", "frames-1"),
		illegal("ack-by-message-id", client, "ACK\nsubscription:0\nmessage-id:1\n\n^@", "ack-1"),
	}
}
