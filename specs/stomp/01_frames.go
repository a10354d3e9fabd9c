package stomp

import (
	"time"

	. "github.com/onsi/gomega"

	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
	"github.com/mqdrill/mqdrill/netem"
)

var _ = describe("STOMP Frames", func() {
	spec("frames/well-formed", "writes each of its frames in the standard's form",
		cites("STOMP-frames-1", "STOMP-server-frames-1", "STOMP-body-1"), func(s *session) {
			s.workingRoute() // the monitor judges its CONNECTED, RECEIPT and MESSAGE
		})

	spec("frames/eols-between", "passes over line ends between frames", cites("STOMP-frames-2"), func(s *session) {
		r, eol := s.workingRoute(), stomp.Frame{}
		r.sender.send(r.sendFrame("one"), eol, eol, eol, r.sendFrame("two"), eol)
		s.Sleep(s.Quiet() / 10)
		r.sender.send(eol)
		r.sender.expectServing("the session going on after line ends")
		r.subscriber.expectTexts("both messages", "one", "two")
	})

	spec("frames/crlf", "reads lines that end in CR LF, and leaves those of a body alone", cites("STOMP-frames-3"), func(s *session) {
		r := s.workingRoute()
		send := r.sendFrame("a\r\nb\r\n", "k", "v")
		send.CRLF = true
		m := r.expectDelivery(send)
		s.Expect(m).To(SatisfyAll(haveHeader("k", "v"), haveBody(send.Body)))
		r.sender.send(stomp.Frame{CRLF: true})
		r.sender.expectServing("the session going on after a CR LF between frames")
	})

	spec("frames/crlf-connect", "reads a CONNECT whose lines end in CR LF", cites("STOMP-frames-3"), func(s *session) {
		s.login("plain").disconnect()
		connect := s.connectFrame()
		connect.CRLF = true
		s.expectConnected(connect)
	})

	spec("frames/header-case", "tells header names apart by their case", cites("STOMP-frames-4"), func(s *session) {
		m := s.workingRoute().expectDeliveryWith("Colour", "red", "colour", "green", "Transaction", "none")
		s.Expect(m).To(SatisfyAll(haveHeader("Colour", "red"), haveHeader("colour", "green")))
	})

	spec("frames/command-case", "does not take send for SEND", cites("STOMP-frames-4"), func(s *session) {
		r := s.workingRoute()
		lower := r.sendFrame("lower")
		lower.Command = "send"
		c := s.login("careless")
		c.send(lower)
		c.ping()
		r.deliver("marker")
		r.subscriber.ExpectNone("an ERROR, a close, or the frame ignored", saying("lower"))
	})

	spec("frames/byte-by-byte", "reads frames that are split at every byte", cites("STOMP-frames-5"), func(s *session) {
		r := s.workingRoute()
		c := s.expectConnected(s.connectFrame(), netem.Split(netem.From(client, "").Times(2), 0))
		send := r.sendFrame("é\n\n€", "k", "v")
		c.expectReceipts(send)
		s.Expect(r.subscriber.expectMessage()).To(haveBody(send.Body))
	})

	spec("frames/split-before-nul", "waits for the NUL of a frame whose body is complete", cites("STOMP-frames-5"), func(s *session) {
		r := s.workingRoute()
		send := r.sendFrame("whole")
		r.sender.Aim(netem.Split(netem.From(client, "SEND"), len(s.version.Encode(send))-1))
		r.sender.send(send)
		r.sender.expectServing("the session going on")
		r.subscriber.expectTexts("the message", "whole")
	})

	spec("frames/many-in-one-segment", "reads every frame of a segment", cites("STOMP-frames-5"), func(s *session) {
		r := s.workingRoute()
		var frames []stomp.Frame
		var texts []string
		for i := range 20 {
			texts = append(texts, "m"+strconv.Itoa(i))
			frames = append(frames, r.sendFrame(texts[i]))
		}
		r.sender.send(frames...)
		r.subscriber.expectTexts("all 20 messages", texts...)
	})

	for _, c := range []struct {
		slug    string
		without []string
	}{{"counted", nil}, {"uncounted", []string{stomp.HeaderContentLength}}} {
		spec("frames/cut-in-"+c.slug+"-body", "delivers nothing of a SEND whose connection is cut inside its body", cites("STOMP-frames-5"), func(s *session) {
			r := s.workingRoute()
			data := s.version.Encode(r.sendFrame("first half, second half").Without(c.without...))
			doomed := s.login("doomed")
			doomed.Send(data[:len(data)-len(", second half\x00")])
			doomed.Cut()
			r.deliver("marker")
			r.subscriber.ExpectNone("no message from an unfinished frame", is(stomp.Message))
		})
	}

	spec("frames/no-escapes", "takes backslashes and colons in a header's value as they stand", cites("STOMP-frames-6"), func(s *session) {
		c := s.login("client")
		c.prepare(begin("plain"))
		c.expectEcho(`a:b`)
		c.expectEcho(`a\cb\\d`)
		c.expectEcho(`C:\temp`)
	})

	clientSpec("client/frames/eols-between", "passes over line ends between frames", cites("STOMP-frames-2").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().consumingOrSkip()
		d.send(stomp.Frame{}, stomp.Frame{}, d.messageFrame("one"), stomp.Frame{})
		d.expectAcknowledged("one")
		d.expectRead(d.messageFrame("two"))
	})

	clientSpec("client/frames/crlf", "reads lines that end in CR LF", cites("STOMP-frames-3").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().consumingOrSkip()
		m := d.messageFrame("one")
		m.CRLF = true
		d.expectRead(m)
		d.send(stomp.Frame{CRLF: true})
		d.expectRead(d.messageFrame("two"))
	})

	clientSpec("client/frames/header-case", "tells header names apart by their case", cites("STOMP-frames-4").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().consumingOrSkip()
		m := d.messageFrame("lower")
		upper := stomp.Header{Name: strings.ToUpper(d.handleHeader()), Value: "upper"}
		m.Headers = slices.Concat([]stomp.Header{upper}, m.Headers, []stomp.Header{upper})
		d.send(m)
		d.expectAcknowledged("lower")
	})

	clientSpec("client/frames/byte-by-byte", "reads a frame that is split at every byte", cites("STOMP-frames-5").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().consumingOrSkip()
		d.Aim(netem.Split(netem.From(server, "MESSAGE"), 0))
		d.expectRead(d.messageFrame("one").WithBody([]byte("é\n\n€")))
	})

	clientSpec("client/frames/many-in-one-segment", "reads every frame of a segment", cites("STOMP-frames-5").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().consumingOrSkip()
		d.send(d.messageFrame("one"), d.messageFrame("two"), d.messageFrame("three"))
		d.expectAcknowledged("one", "two", "three")
	})

	clientSpec("client/frames/pairs", "reads each pair of frames that comes in one segment",
		cites("STOMP-frames-5").Does(peers.ActionAcknowledge).CleanLink(), func(s *session) { s.ExpectPairsRead(s.stream()) })

	clientSpec("client/frames/cuts", "goes on from the first byte of a new connection, after a cut inside any frame",
		cites("STOMP-frames-5").Does(peers.ActionAcknowledge).CleanLink().Takes(15*time.Second), func(s *session) { s.ExpectRecovery(s.stream()) })

	clientSpec("client/frames/no-escapes", "takes backslashes and colons in a header's value as they stand", cites("STOMP-frames-6").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().consumingOrSkip()
		d.expectRead(d.messageFrame(`a:b\cd`))
	})
})
