package mqttsn

import (
	"bytes"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

var _ = describe("5.2 Message header", func() {
	spec("length/boundary", "carries messages on both sides of 255 octets", cites("MQTTSN-5.2.1-2"), func(s *session) {
		sub, pub := s.route()
		control := pub.draftOfSize(240)
		puback, answered := pub.request(control)
		pub.excuseCongestion(control, puback)
		if !answered || puback.ReturnCode != sn.Accepted {
			s.NA("its messages are limited to under 240 octets of data, as 5.2.1 lets a network do")
		}
		sub.getMessage(control)
		for _, size := range []int{247, 248, 249, 250} { // the header has 7 octets, or 9 in the long form
			sub.expectMessage(pub.expectPublished(pub.draftOfSize(size)))
		}
	})

	receiverSpec("length/long-form", "reads the 3-octet Length on a short message", cites("MQTTSN-5.2.1-3"), 1, func(_ *session, p *peer, m sn.Message) {
		p.prepare(p.message(m, 1, "short form"))
		m.LongLength = true
		p.expectAccepted(m)
	})
})

// draftOfSize returns a PUBLISH with so many octets of data.
func (p *peer) draftOfSize(size int) sn.Message {
	m := p.draft("t", 1, "")
	m.Data = append(m.Data, bytes.Repeat([]byte{'x'}, size-len(m.Data))...)
	return m
}
