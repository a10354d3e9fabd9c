package stomp

import (
	"bytes"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	peers "github.com/mqdrill/mqdrill/sim/stomp"
	"github.com/mqdrill/mqdrill/specs"
)

func consuming(ids ...string) specs.Traits { return specs.Cites(ids...).Does(peers.ActionAcknowledge) }

func clientReadingSpecs() {
	reads := func(slug, title, id string, body func(*Device)) {
		every.ClientSpec(slug, title, consuming(id), func(s *Session) { body(s.Device().Consumes()) })
	}

	reads("frames/eols-between", "passes over line ends between frames", "STOMP-frames-2", func(d *Device) {
		d.Write(stomp.Frame{}, stomp.Frame{}, d.Delivery("one"), stomp.Frame{})
		d.Repeats("one")
		d.Reads("two", unchanged)
	})

	reads("frames/crlf", "reads lines that end in CR LF", "STOMP-frames-3", func(d *Device) {
		d.Reads("one", func(m stomp.Frame) stomp.Frame {
			m.CRLF = true
			return m
		})
		d.Write(stomp.Frame{CRLF: true})
		d.Reads("two", unchanged)
	})

	reads("frames/header-case", "tells header names apart by their case", "STOMP-frames-4", func(d *Device) {
		d.Reads("lower", func(m stomp.Frame) stomp.Frame {
			upper := stomp.Header{Name: string(bytes.ToUpper([]byte(d.handleHeader()))), Value: "upper"}
			m.Headers = append(append([]stomp.Header{upper}, m.Headers...), upper)
			return m
		})
	})

	reads("frames/byte-by-byte", "reads a frame that is split at every byte", "STOMP-frames-5", func(d *Device) {
		d.Reads("one", func(m stomp.Frame) stomp.Frame { return m.WithBody([]byte("é\n\n€")) }, netem.Split(netem.From(server, "MESSAGE"), 0))
	})

	reads("frames/many-in-one-segment", "reads every frame of a segment", "STOMP-frames-5", func(d *Device) {
		d.Write(d.Delivery("one"), d.Delivery("two"), d.Delivery("three"))
		d.Repeats("one", "two", "three")
	})

	for _, c := range []struct{ slug, title, id, handle string }{
		{"frames/no-escapes", "takes backslashes and colons in a header's value as they stand", "STOMP-frames-6", `a:b\cd`},
		{"headers/spaces", "does not trim a header", "STOMP-value-encoding-4", " a b "},
		{"headers/utf-8", "reads and writes a header in UTF-8", "STOMP-content-type-6", "é€😀"},
	} {
		reads(c.slug, c.title, c.id, func(d *Device) { d.Reads(c.handle, unchanged) })
	}

	reads("escapes/round-trip", "decodes a header's escapes, and writes them again", "STOMP-value-encoding-1", func(d *Device) {
		d.Reads("a:b\nc\\n", unchanged)
		d.Send(withBareColon(d.v.Encode(d.Delivery(bareColon))))
		if got, _ := d.Acknowledged(5 * d.s.Quiet()); got != bareColon {
			d.s.NA("it repeats escapes rightly, and does not take a bare colon, so the wire cannot show that it decodes them")
		}
		d.copiesNoEscapes()
	})

	reads("escapes/undefined", `ends the connection on the header value a\tb`, "STOMP-value-encoding-2", func(d *Device) {
		d.Send(bytes.Replace(d.v.Encode(d.Delivery("bad").With("k", "VALUE")), []byte("k:VALUE"), []byte(`k:a\tb`), 1))
		const acceptable = "the connection closed"
		_, went := d.Acknowledged(d.s.Quiet())
		if !went && !d.Ended() && !d.Left {
			d.Write(d.Delivery("next"))
			_, went = d.Acknowledged(d.s.Patience())
		}
		d.s.Require(!went, acceptable, "the client went on acknowledging")
		d.s.Require(d.HungUp() || d.Left, acceptable, "it stayed open")
	})

	every.ClientSpec("escapes/none-in-connected", "reads no escapes in CONNECTED", consuming("STOMP-value-encoding-6"), func(s *Session) {
		d := s.Arrival().Welcome("x-path", `C\temp`)
		_, ok := d.Within(s.Initiative(), nil)
		// A command that has ended may only ever have meant to connect.
		if !ok && (!d.Ended() || s.Wait(s.Quiet(), s.Exited)) {
			s.Idle("sent a frame after CONNECT")
		}
		s.Require(ok, "the session going on", "%s before any other frame", d.Silence())
	})

	reads("content-length/nuls", "reads a body with NULs to its content-length", "STOMP-content-length-1", func(d *Device) {
		// A client that stops at the NUL finds a frame there, and gives itself away by acknowledging that.
		decoy := d.v.Encode(d.Delivery("decoy").Without(stomp.HeaderContentLength))
		d.Reads("whole", func(m stomp.Frame) stomp.Frame { return m.WithBody(append([]byte("a\x00"), decoy[:len(decoy)-1]...)) })
		d.Reads("next", unchanged)
	})

	reads("content-type/none", "takes a body without a content-type as bytes", "STOMP-content-type-3", func(d *Device) {
		d.Reads("one", func(m stomp.Frame) stomp.Frame {
			return m.Without(stomp.HeaderContentType).WithBody([]byte(everyByte(1)))
		})
	})

	reads("headers/repeated", "uses the first of a header's entries", "STOMP-repeated-header-entries-1", func(d *Device) {
		d.Reads("first", func(m stomp.Frame) stomp.Frame { return m.With(d.handleHeader(), "second") })
	})
}
