package stomp

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	peers "github.com/mqdrill/mqdrill/sim/stomp"
	"github.com/mqdrill/mqdrill/specs"
)

func frameSpecs() {
	every.Spec("frames/well-formed", "writes each of its frames in the standard's form",
		specs.Cites("STOMP-frames-1", "STOMP-server-frames-1", "STOMP-body-1"), func(s *Session) {
			s.ProvenRoute() // the monitor judges its CONNECTED, RECEIPT and MESSAGE
		})

	every.Spec("frames/eols-between", "passes over line ends between frames", specs.Cites("STOMP-frames-2"), func(s *Session) {
		r, eol := s.ProvenRoute(), stomp.Frame{}
		r.From.Write(r.Send("one"), eol, eol, eol, r.Send("two"), eol)
		s.Sleep(s.Quiet() / 10)
		r.From.Write(eol)
		r.From.Serves("the session going on after line ends")
		r.To.Gets("both messages", "one", "two")
	})

	every.Spec("frames/crlf", "reads lines that end in CR LF, and leaves those of a body alone", specs.Cites("STOMP-frames-3"), func(s *Session) {
		r := s.ProvenRoute()
		send := r.Send("a\r\nb\r\n", "k", "v")
		send.CRLF = true
		m := r.Carry(send)
		s.sameHeader(m, "k", "v")
		s.sameBody(m, send.Body)
		r.From.Write(stomp.Frame{CRLF: true})
		r.From.Serves("the session going on after a CR LF between frames")
	})

	every.Spec("frames/crlf-connect", "reads a CONNECT whose lines end in CR LF", specs.Cites("STOMP-frames-3"), func(s *Session) {
		s.Login("plain").Leave()
		connect := s.Connect()
		connect.CRLF = true
		s.accepts(connect)
	})

	every.Spec("frames/header-case", "tells header names apart by their case", specs.Cites("STOMP-frames-4"), func(s *Session) {
		m := s.ProvenRoute().carryHeaders("Colour", "red", "colour", "green", "Transaction", "none")
		s.sameHeader(m, "Colour", "red")
		s.sameHeader(m, "colour", "green")
	})

	every.Spec("frames/command-case", "does not take send for SEND", specs.Cites("STOMP-frames-4"), func(s *Session) {
		r := s.ProvenRoute()
		lower := r.Send("lower")
		lower.Command = "send"
		c := s.Login("careless")
		c.Write(lower)
		c.Ping()
		r.Pass("marker")
		r.To.GetsNone("an ERROR, a close, or the frame ignored", "lower")
	})

	every.Spec("frames/byte-by-byte", "reads frames that are split at every byte", specs.Cites("STOMP-frames-5"), func(s *Session) {
		r := s.ProvenRoute()
		c := s.accepts(s.Connect(), netem.Split(netem.From(client, "").Times(2), 0))
		send := r.Send("é\n\n€", "k", "v")
		c.Do(send)
		s.sameBody(r.To.Message(), send.Body)
	})

	every.Spec("frames/split-before-nul", "waits for the NUL of a frame whose body is complete", specs.Cites("STOMP-frames-5"), func(s *Session) {
		r := s.ProvenRoute()
		send := r.Send("whole")
		r.From.Aim(netem.Split(netem.From(client, "SEND"), len(s.V.Encode(send))-1))
		r.From.Write(send)
		r.From.Serves("the session going on")
		r.To.Gets("the message", "whole")
	})

	every.Spec("frames/many-in-one-segment", "reads every frame of a segment", specs.Cites("STOMP-frames-5"), func(s *Session) {
		r := s.ProvenRoute()
		var frames []stomp.Frame
		var texts []string
		for i := range 20 {
			texts = append(texts, "m"+strconv.Itoa(i))
			frames = append(frames, r.Send(texts[i]))
		}
		r.From.Write(frames...)
		r.To.Gets("all 20 messages", texts...)
	})

	for _, c := range []struct {
		slug    string
		without []string
	}{{"counted", nil}, {"uncounted", []string{stomp.HeaderContentLength}}} {
		every.Spec("frames/cut-in-"+c.slug+"-body", "delivers nothing of a SEND whose connection is cut inside its body", specs.Cites("STOMP-frames-5"), func(s *Session) {
			r := s.ProvenRoute()
			data := s.V.Encode(r.Send("first half, second half").Without(c.without...))
			doomed := s.Login("doomed")
			doomed.Send(data[:len(data)-len(", second half\x00")])
			doomed.Cut()
			r.Pass("marker")
			m, came := r.To.Within(s.Quiet(), is(stomp.Message))
			s.Require(!came, "no message from an unfinished frame", "MESSAGE %s", codec.Brief(m.Body))
		})
	}

	every.Spec("frames/no-escapes", "takes backslashes and colons in a header's value as they stand", specs.Cites("STOMP-frames-6"), func(s *Session) {
		c := s.Login("client")
		c.Prepare(in(stomp.Begin, "plain"))
		c.echoes(`a:b`)
		c.echoes(`a\cb\\d`)
		c.echoes(`C:\temp`)
	})
}

// echoes fails the spec unless a receipt header's value comes back in the RECEIPT.
func (c *Conn) echoes(value string) {
	c.Write(in(stomp.Begin, c.s.next("t")).With(stomp.HeaderReceipt, value))
	answer, ok := c.Await(is(stomp.Receipt, stomp.Error))
	c.s.Require(answer.Command == stomp.Receipt, "a RECEIPT for "+codec.Brief(value), "%s", c.Saw(answer, ok))
	c.s.sameHeader(answer, stomp.HeaderReceiptID, value)
}

func (r Route) carryHeaders(pairs ...string) stomp.Frame { return r.Carry(r.Send("text", pairs...)) }

// bareColon is a header value that we send with its colon unescaped. A peer that copies headers as they
// stand passes any round trip of escapes, and only such a value tells it from one that decodes and encodes.
const bareColon = "bare:colon"

func withBareColon(frame []byte) []byte {
	return bytes.Replace(frame, []byte(`bare\ccolon`), []byte(bareColon), 1)
}

// copiesNoEscapes judges a peer that has repeated an escaped a:b and then [bareColon].
// One that escaped neither does decode, and the monitor charges it for its encoding.
func (c *Conn) copiesNoEscapes() {
	wrote := func(text string) bool {
		return c.sent(func(data []byte) bool { return bytes.Contains(data, []byte(text)) })
	}
	c.s.Require(!wrote(`a\cb`) || !wrote(bareColon), "escapes decoded on reading and encoded on writing",
		"it wrote an escaped colon back escaped and a bare one back bare, so it does neither")
}

func valueEncodingSpecs() {
	for _, c := range []struct {
		in                      writer
		slug, what, name, value string
	}{
		{since11, "colon", "a colon", "k", "a:b"},
		{since11, "line-feed", "a line feed", "k", "a\nb"},
		{writer{Suite12}, "carriage-return", "a carriage return", "k", "a\rb\r"},
		{since11, "backslash", "backslashes, one of them before an n", "k", `a\n\`},
		{since11, "name", "escapes in its name", "a:b\nc\\d", "v"},
	} {
		c.in.Spec("escapes/"+c.slug, "passes on a header with "+c.what, specs.Cites("STOMP-value-encoding-1", "STOMP-value-encoding-3"), func(s *Session) {
			s.sameHeader(s.ProvenRoute().carryHeaders(c.name, c.value), c.name, c.value)
		})
	}

	every.Spec("escapes/not-copied", "decodes escapes, and does not just copy them", specs.Cites("STOMP-value-encoding-1"), func(s *Session) {
		r := s.ProvenRoute()
		s.sameHeader(r.carryHeaders("k", "a:b"), "k", "a:b")
		r.From.Send(withBareColon(s.V.Encode(r.Send("text", "k", bareColon, stomp.HeaderReceipt, "bare"))))
		if answer, _ := r.From.Within(5*s.Quiet(), answers("bare")); answer.Command != stomp.Receipt {
			s.NA("the broker does not take a bare colon, and need not")
		}
		if m, _ := r.To.Within(5*s.Quiet(), is(stomp.Message)); m.Get("k") != bareColon {
			s.NA("the broker does not pass on a header with a bare colon, and need not")
		}
		r.To.copiesNoEscapes()
	})

	// A broker that refuses a bare colon may still show its decoding to a subscriber of 1.0.
	every.Spec("escapes/decoded", "decodes escapes, as a 1.0 subscriber can see", specs.Cites("STOMP-value-encoding-1").Against(peers.EveryVersion), func(s *Session) {
		r := Route{Queue: s.Queue(), From: s.Login("sender")}
		var answer stomp.Frame
		if r.To, answer, _ = s.Knock("1.0 subscriber", s.Offering(stomp.V10)); answer.Command != stomp.Connected || answer.Chosen() != stomp.V10 {
			s.NA("the broker does not speak 1.0")
		}
		r.To.v = stomp.V10
		r.To.Prepare(r.Subscribe("0"))
		r.Pass("plain")
		got, passed := r.carryHeaders("k", "a:b").Lookup("k")
		if !passed {
			s.NA("the broker gives a 1.0 subscriber no headers of the application's")
		}
		// A broker that escapes for 1.0 subscribers too breaks a rule of 1.0, and hides the answer.
		if got == `a\cb` && !r.To.returns(`a:b`) {
			s.NA("the broker writes escapes in a 1.0 session too")
		}
		s.Require(got == "a:b", `the value "a:b"`, "%s", codec.Brief(got))
	})

	for _, c := range []struct {
		in            writer
		slug, written string
	}{{since11, "tab", `a\tb`}, {since11, "unfinished", `a\`}, {writer{Suite11}, "carriage-return", `a\rb`}} {
		c.in.Spec("escapes/undefined-"+c.slug, "ends the connection on the header value "+c.written, specs.Cites("STOMP-value-encoding-2"), func(s *Session) {
			r := s.ProvenRoute()
			send := s.V.Encode(r.Send("text", "k", "VALUE", stomp.HeaderReceipt, "bad"))
			r.From.Send(bytes.Replace(send, []byte("k:VALUE"), []byte("k:"+c.written), 1))
			const acceptable = "the connection closed, with or without an ERROR"
			answer, _ := r.From.Await(answers("bad"))
			s.Require(answer.Command != stomp.Receipt, acceptable, "the SEND was confirmed")
			r.From.Closes(acceptable)
		})
	}

	every.Spec("headers/spaces", "neither trims nor pads a header", specs.Cites("STOMP-value-encoding-4"), func(s *Session) {
		r := s.ProvenRoute()
		m := r.carryHeaders("k", "  a b  ", "tight", "v")
		s.sameHeader(m, "k", "  a b  ")
		s.sameHeader(m, "tight", "v")
		r.From.echoes(" a ")
	})

	every.Spec("headers/utf-8", "passes on a header in UTF-8", specs.Cites("STOMP-value-encoding-5"), func(s *Session) {
		s.sameHeader(s.ProvenRoute().carryHeaders("größe", "é€😀"), "größe", "é€😀")
	})

	every.Spec("escapes/none-in-connect", "reads no escapes in CONNECT", specs.Cites("STOMP-value-encoding-6"), func(s *Session) {
		s.Login("plain", "x-path", "temp").Leave()
		s.accepts(s.Connect().With("x-path", `C\temp`))
	})
}

// returns reports whether a receipt header's value comes back unchanged.
func (c *Conn) returns(value string) bool {
	c.Write(in(stomp.Begin, c.s.next("t")).With(stomp.HeaderReceipt, value))
	answer, _ := c.Await(is(stomp.Receipt, stomp.Error))
	return answer.Get(stomp.HeaderReceiptID) == value
}

func sizeLimitSpecs() {
	for _, c := range []struct {
		slug, what string
		grow       func(stomp.Frame) stomp.Frame
	}{
		{"headers", "1,200 headers", func(f stomp.Frame) stomp.Frame {
			var pairs []string
			for i := range 1200 {
				pairs = append(pairs, "h"+strconv.Itoa(i), "v")
			}
			return f.With(pairs...)
		}},
		{"line", "a header of 48 KiB", func(f stomp.Frame) stomp.Frame { return f.With("k", strings.Repeat("v", 48<<10)) }},
		{"body", "a body of over 4 MiB", func(f stomp.Frame) stomp.Frame { return f.WithBody(bytes.Repeat([]byte("b"), 4<<20+1024)) }},
	} {
		every.Spec("limits/"+c.slug, "sends an ERROR and closes, if a frame with "+c.what+" is past its limit", specs.Cites("STOMP-size-limits-1").CleanLink(), func(s *Session) {
			r := s.ProvenRoute()
			answer, ok := r.From.Ask(c.grow(r.Send("text")))
			if answer.Command == stomp.Receipt {
				s.NA("the broker takes a frame with %s", c.what)
			}
			r.From.Refusal(answer, ok, "an ERROR, and the connection closed")
			r.From.Closes("the connection closed after the ERROR")
		})
	}
}
