package jt808

import (
	"fmt"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
)

var _ = describe("4.4.3 Message header", func() {
	spec("header/echo", "answers with the terminal's phone number and edition", cites("JT808-4.4.3-3", "JT808-4.4.3-7"), func(s *session) {
		s.login().ping()
		s.assumeWatched("JT808-4.4.3-3", "JT808-4.4.3-7")
	})

	editionSpec(jt808.Edition2019, "header/version", "gives a protocol version of at least 1", cites("JT808-4.4.3-2"), func(s *session) {
		s.login()
		s.assumeWatched("JT808-4.4.3-2")
	})

	clientSpec("terminal/header/version", "gives a protocol version of at least 1", cites("JT808-4.4.3-2"), func(s *session) {
		s.deviceOf(jt808.Edition2019, "the protocol version")
		s.assumeWatched("JT808-4.4.3-2")
	})

	eitherSideSpec("header/byte-order", "reads and writes a serial number high byte first", cites("JT808-4.3-1"), func(s *session, p *peer) {
		const serial, swapped = 0x1234, 0x3412
		p.end.Serial = serial
		_, got, _ := quoted(p.prepare(p.sized(shortBody)).Message)
		s.Assume(got == serial || got == swapped, "an answer that quotes our serial number", "it quotes 0x%04x", got)
		s.Expect(fmt.Sprintf("0x%04x", got)).To(Equal("0x1234"), "our serial number")
	})

	eitherSideSpec("header/longest-body", "takes a body of 1023 bytes", cites("JT808-4.4.3-1"), func(_ *session, p *peer) {
		p.prepare(p.sized(shortBody))
		longest := p.compose(p.sized(jt808.MaxBody))
		if p.side == codec.Client {
			p.expectUnderstood(longest)
		} else {
			p.expectAnswer(longest) // a terminal may find the text too long for it
		}
	})

	eitherSideSpec("header/serial-wraps", "carries on when serial numbers wrap", cites("JT808-4.4.3-6"), func(_ *session, p *peer) {
		for _, serial := range []uint16{0x7000, 0xe000, 0xfffe} { // in steps that all count as forward
			p.end.Serial = serial
			p.ping()
		}
		for range 3 {
			p.expectUnderstood(p.compose(p.plainRequest()))
		}
	})

	eitherSideSpec("packages/whole", "answers a message that comes in sub-packages", cites("JT808-4.4.3-10"), func(_ *session, p *peer) {
		p.expectAnswer(p.longMessage())
	})

	eitherSideSpec("loss/reordered-packages", "answers a message whose sub-packages come out of order and twice", cites("JT808-4.4.3-10").Over(overUDP), func(_ *session, p *peer) {
		m := p.longMessage()
		p.transmit(frames{m[2], m[0], m[2], m[1]})
		if _, ok := p.Within(resendAfter, p.answers(m)); !ok {
			p.expectAnswer(m) // it may have dropped them, and then our timer sends them again
		}
	})
})
