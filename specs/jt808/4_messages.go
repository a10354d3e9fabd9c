package jt808

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/netem"
)

var _ = Describe("4.4.1 Message structure", func() {
	Both("frame/well-formed", "frames, numbers and checksums its messages",
		cites("4.2-1 4.4.1-1 4.4.2-1 4.4.3-1 4.4.3-4 4.4.3-8 4.4.5-1 B-1").Also(ids("4.4.3-5 4.4.3-9")...),
		func(s *Session, p *peer) {
			for range 3 {
				p.prepare(p.probe())
			}
			s.witness("4.4.5-1 4.4.3-4")
		})
})

var _ = Describe("4.4.2 Flags", func() {
	for _, c := range []struct {
		slug, title string
		serial      uint16
	}{
		{"escape/header", "restores and makes escapes in the header", 0x7d7e},
		{"escape/lookalike", "does not take an escaped 0x7d before 0x02 for 0x7e", 0x7d02},
	} {
		Both(c.slug, c.title, cites("4.4.2-3").Also(ids("4.4.2-2")...), func(s *Session, p *peer) {
			p.prepare(p.probe())
			s.serial = c.serial
			p.understood(p.message(p.probe()))
		})
	}

	Both("escape/body", "restores a body that is full of escapes", cites("4.4.2-3"), func(s *Session, p *peer) {
		p.prepare(p.sized(40))
		body := p.sized(300)
		switch b := body.(type) {
		case *jt808.Location:
			for _, x := range b.Extras {
				copy(x.Value, slices.Repeat([]byte{jt808.Flag, jt808.Escape, 2, jt808.Escape, 1}, len(x.Value)))
			}
		case *jt808.Text:
			b.Text = jt808.String(slices.Repeat([]byte("~}"), 40)) + "}\x02"
		}
		p.expect(p.message(body))
	})

	for _, sum := range []byte{jt808.Escape, jt808.Flag} {
		name := fmt.Sprintf("%02x", sum)
		Both("escape/checksum-"+name, "restores a checksum of 0x"+name, cites("4.4.2-3"), func(s *Session, p *peer) {
			p.prepare(p.probe())
			m := p.message(p.probe())
			for jt808.Checksum(m[0].Content()) != sum {
				m = p.message(p.probe())
			}
			p.understood(m)
		})
	}

	Spec("escape/own-checksum", "escapes a checksum of its own", cites("4.4.2-2"), func(s *Session) {
		p := s.login()
		const tries = 4
		for range tries {
			// The next response differs from this one in its own serial number and in the one that it quotes.
			l := p.prepare(p.probe())
			next := jt808.Frame{Header: l.Header, Data: l.data}
			next.Serial++
			for {
				next.Data = jt808.EncodeBody(s.edition, &jt808.PlatformResponse{Serial: s.serial, To: jt808.IDHeartbeat})
				if jt808.Checksum(next.Content()) == jt808.Escape {
					break
				}
				s.serial++
			}
			if l = p.prepare(p.probe()); jt808.Checksum(jt808.Frame{Header: l.Header, Data: l.data}.Content()) == jt808.Escape {
				return
			}
		}
		s.NA("its serial numbers cannot be foreseen, so neither can its checksums")
	})

	Both("checksum/wrong", "does not accept a message with a wrong checksum", cites("4.4.2-4").Enforces("JT808-4.4.5-1"), func(s *Session, p *peer) {
		start := s.Now()
		p.prepare(p.probe())
		m := p.message(p.probe())
		p.Send(jt808.SealWith(m[0].Content(), jt808.Checksum(m[0].Content())^0x10))
		l, answered := p.within(s.Quiet()+2*(s.Now()-start), p.answers(m))
		s.Require(!answered || !succeeded(l), "silence, a refusal or a close", "%s", l)
	})

	Both("stream/byte-by-byte", "finds a message that comes a byte at a time", cites("4.4.2-5").Over(overTCP, overTLS), func(s *Session, p *peer) {
		p.prepare(p.probe())
		s.serial = 0x7e7d // so that the escapes are split too
		p.Aim(netem.Split(netem.From(p.side, p.probe().ID().String()), 0))
		p.understood(p.message(p.probe()))
	})

	Both("stream/joined", "finds two messages that come in one segment", cites("4.4.2-5").Over(overTCP, overTLS).CleanLink(), func(s *Session, p *peer) {
		p.prepare(p.probe())
		both := []message{p.message(p.probe()), p.message(p.probe())}
		p.Send(append(both[0][0].Encode(), both[1][0].Encode()...))
		for i, m := range both {
			_, ok := p.within(s.Patience(), p.answers(m))
			s.Require(ok, "an answer to each message", "for message %d, %s", i+1, p.Silence())
		}
	})
})

var _ = Describe("4.4.3 Message header", func() {
	Spec("header/echo", "answers with the terminal's phone number and edition", cites("4.4.3-3 4.4.3-7"), func(s *Session) {
		p := s.login()
		p.prepare(p.probe())
		s.witness("4.4.3-3 4.4.3-7")
	})

	const versioned = "gives a protocol version of at least 1"
	Spec("header/version", versioned, cites("4.4.3-2"), func(s *Session) { s.login() }, jt808.Edition2019)
	ClientSpec("terminal/header/version", versioned, cites("4.4.3-2"), func(s *Session) {
		if s.terminal(); s.edition != jt808.Edition2019 {
			s.NA("the protocol version is new in 2019")
		}
	})

	Both("header/byte-order", "reads and writes a serial number high byte first", cites("4.3-1"), func(s *Session, p *peer) {
		const serial, swapped = 0x1234, 0x3412
		s.serial = serial
		_, got, _ := quoted(p.prepare(p.sized(40)).Message)
		s.Require(got != swapped, "the serial number 0x1234", "0x%04x", got)
		if got != serial {
			s.Inconclusive("the answer quotes 0x%04x", got)
		}
	})

	Both("header/longest-body", "takes a body of 1023 bytes", cites("4.4.3-1"), func(s *Session, p *peer) {
		p.prepare(p.sized(40))
		if m := p.message(p.sized(jt808.MaxBody)); p.side == codec.Client {
			p.understood(m)
		} else {
			p.expect(m) // a terminal may find the text too long for it
		}
	})

	Both("header/serial-wraps", "carries on when serial numbers wrap", cites("4.4.3-6"), func(s *Session, p *peer) {
		for _, s.serial = range []uint16{0x7000, 0xe000, 0xfffe} { // in steps that all count as forward
			p.prepare(p.probe())
		}
		for range 3 {
			p.understood(p.message(p.probe()))
		}
	})

	Both("packages/whole", "answers a message that comes in sub-packages", cites("4.4.3-10"), func(_ *Session, p *peer) { p.expect(p.long()) })

	Both("loss/reordered-packages", "answers a message whose sub-packages come out of order and twice", cites("4.4.3-10").Over(overUDP),
		func(_ *Session, p *peer) {
			m := p.long()
			p.transmit(message{m[2], m[0], m[2], m[1]})
			if _, ok := p.within(resendAfter, p.answers(m)); !ok {
				p.expect(m) // it may have dropped them, and then our timer sends them again
			}
		})
})
