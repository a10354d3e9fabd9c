package stomp

import (
	"bytes"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
)

var _ = describe("Value Encoding", func() {
	for _, c := range []struct {
		versions                []string
		slug, what, name, value string
	}{
		{nil, "colon", "a colon", "k", "a:b"},
		{nil, "line-feed", "a line feed", "k", "a\nb"},
		{[]string{"1.2"}, "carriage-return", "a carriage return", "k", "a\rb\r"},
		{nil, "backslash", "backslashes, one of them before an n", "k", `a\n\`},
		{nil, "name", "escapes in its name", "a:b\nc\\d", "v"},
	} {
		spec("escapes/"+c.slug, "passes on a header with "+c.what, cites("STOMP-value-encoding-1", "STOMP-value-encoding-3").In(c.versions...), func(s *session) {
			s.Expect(s.workingRoute().expectDeliveryWith(c.name, c.value)).To(haveHeader(c.name, c.value))
		})
	}

	spec("escapes/not-copied", "decodes escapes, and does not just copy them", cites("STOMP-value-encoding-1"), func(s *session) {
		r := s.workingRoute()
		s.Expect(r.expectDeliveryWith("k", "a:b")).To(haveHeader("k", "a:b"))
		r.sender.Send(withBareColon(s.version.Encode(r.sendFrame("text", "k", bareColon, stomp.HeaderReceipt, "bare"))))
		answer, _ := r.sender.Within(5*s.Quiet(), answers("bare"))
		if answer.Command != stomp.Receipt {
			s.NA("the broker does not take a bare colon, and need not")
		}
		m, _ := r.subscriber.Within(5*s.Quiet(), is(stomp.Message))
		if m.Get("k") != bareColon {
			s.NA("the broker does not pass on a header with a bare colon, and need not")
		}
		r.subscriber.expectNoCopiedEscapes()
	})

	// A broker that refuses a bare colon may still show its decoding to a subscriber of 1.0.
	spec("escapes/decoded", "decodes escapes, as a 1.0 subscriber can see", cites("STOMP-value-encoding-1").Against(peers.EveryVersion), func(s *session) {
		r := route{queue: s.queue(), sender: s.login("sender")}
		r.subscriber = s.tryConnect("1.0 subscriber", s.offering(stomp.V10))
		if answer := r.subscriber.connected; answer.Command != stomp.Connected || answer.Chosen() != stomp.V10 {
			s.NA("the broker does not speak 1.0")
		}
		r.subscriber.version = stomp.V10
		r.subscriber.prepare(r.subscribeFrame("0"))
		r.deliver("plain")
		got, passed := r.expectDeliveryWith("k", "a:b").Lookup("k")
		if !passed {
			s.NA("the broker gives a 1.0 subscriber no headers of the application's")
		}
		// A broker that escapes for 1.0 subscribers too breaks a rule of 1.0, and hides the answer.
		if got == `a\cb` && !r.subscriber.tryEcho(`a:b`) {
			s.NA("the broker writes escapes in a 1.0 session too")
		}
		s.Expect(got).To(Equal("a:b"), "the decoded value")
	})

	for _, c := range []struct {
		versions      []string
		slug, written string
	}{{nil, "tab", `a\tb`}, {nil, "unfinished", `a\`}, {[]string{"1.1"}, "carriage-return", `a\rb`}} {
		spec("escapes/undefined-"+c.slug, "ends the connection on the header value "+c.written, cites("STOMP-value-encoding-2").In(c.versions...), func(s *session) {
			r := s.workingRoute()
			send := s.version.Encode(r.sendFrame("text", "k", "VALUE", stomp.HeaderReceipt, "bad"))
			r.sender.Send(bytes.Replace(send, []byte("k:VALUE"), []byte("k:"+c.written), 1))
			const acceptable = "the connection closed, with or without an ERROR"
			answer, _ := r.sender.Await(answers("bad"))
			s.Expect(answer).NotTo(beFrame(stomp.Receipt), acceptable)
			r.sender.expectRefusal(acceptable)
		})
	}

	spec("headers/spaces", "neither trims nor pads a header", cites("STOMP-value-encoding-4"), func(s *session) {
		r := s.workingRoute()
		m := r.expectDeliveryWith("k", "  a b  ", "tight", "v")
		s.Expect(m).To(SatisfyAll(haveHeader("k", "  a b  "), haveHeader("tight", "v")))
		r.sender.expectEcho(" a ")
	})

	spec("headers/utf-8", "passes on a header in UTF-8", cites("STOMP-value-encoding-5"), func(s *session) {
		s.Expect(s.workingRoute().expectDeliveryWith("größe", "é€😀")).To(haveHeader("größe", "é€😀"))
	})

	spec("escapes/none-in-connect", "reads no escapes in CONNECT", cites("STOMP-value-encoding-6"), func(s *session) {
		s.login("plain", "x-path", "temp").disconnect()
		s.expectConnected(s.connectFrame().With("x-path", `C\temp`))
	})

	clientSpec("client/escapes/round-trip", "decodes a header's escapes, and writes them again", cites("STOMP-value-encoding-1").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().consumingOrSkip()
		d.expectRead(d.messageFrame("a:b\nc\\n"))
		d.Send(withBareColon(d.version.Encode(d.messageFrame(bareColon))))
		got, _ := d.tryAcknowledgement(5 * s.Quiet())
		if got != bareColon {
			s.NA("it repeats escapes rightly, and does not take a bare colon, so the wire cannot show that it decodes them")
		}
		d.expectNoCopiedEscapes()
	})

	clientSpec("client/escapes/undefined", `ends the connection on the header value a\tb`, cites("STOMP-value-encoding-2").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().consumingOrSkip()
		d.Send(bytes.Replace(d.version.Encode(d.messageFrame("bad").With("k", "VALUE")), []byte("k:VALUE"), []byte(`k:a\tb`), 1))
		const acceptable = "the connection closed"
		_, went := d.tryAcknowledgement(s.Quiet())
		if !went && !d.Ended() && !d.left {
			d.send(d.messageFrame("next"))
			_, went = d.tryAcknowledgement(s.Patience())
		}
		s.Require(!went, acceptable, "the client went on acknowledging")
		s.Require(d.HungUp() || d.left, acceptable, "it stayed open")
	})

	clientSpec("client/escapes/none-in-connected", "reads no escapes in CONNECTED", cites("STOMP-value-encoding-6").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.accept().admit("x-path", `C\temp`)
		_, ok := d.Within(s.Initiative(), nil)
		// A command that has ended may only ever have meant to connect.
		if !ok && (!d.Ended() || s.Wait(s.Quiet(), s.Exited)) {
			s.Idle("sent a frame after CONNECT")
		}
		s.Require(ok, "the session going on", "%s before any other frame", d.Silence())
	})

	clientSpec("client/headers/spaces", "does not trim a header", cites("STOMP-value-encoding-4").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().consumingOrSkip()
		d.expectRead(d.messageFrame(" a b "))
	})

	clientSpec("client/headers/utf-8", "reads and writes a header in UTF-8", cites("STOMP-content-type-6").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().consumingOrSkip()
		d.expectRead(d.messageFrame("é€😀"))
	})
})
