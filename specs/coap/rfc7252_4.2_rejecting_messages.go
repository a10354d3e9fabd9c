package coap

import (
	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = describe("RFC 7252, 4.2 and 4.3 Rejecting Messages", func() {
	bothSpecs("reject/ping", "resets an Empty Confirmable message", cites("RFC7252-4.2-2", "RFC7252-4.2-4").Over(datagrams...).Covers("TD_COAP_CORE_31"), func(s *session) {
		s.recipient().expectReset(coap.UDP.Encode(coap.Message{Type: coap.CON}))
	})

	bothSpecs("reject/bad-non", "answers a malformed Non-confirmable message with a Reset or not at all", cites("RFC7252-4.3-3").Over(datagrams...), func(s *session) {
		r := s.recipient()
		m := r.bare(coap.NON)
		bad := [][]byte{coap.UDP.Encode(coap.Message{Type: coap.NON})}
		for _, c := range malformations {
			if c.slug != reservedTokenLengths || !s.format.LongTokens {
				bad = append(bad, c.apply(m)[0])
			}
		}
		r.expectNoAnswer("a Reset, or silence", ofType(coap.RST), m, bad...)
	})

	bothSpecs("reject/malformed-ack", "ignores a malformed Acknowledgement", cites("RFC7252-4.2-5", "RFC7252-4.2-6").Over(datagrams...), func(s *session) {
		r := s.recipient()
		m := coap.Message{Type: coap.ACK, Code: coap.Content, Token: s.newToken()}
		r.expectNoAnswer("silence", nothing, m, append(coap.UDP.Encode(m), 0xf1, 0))
	})

	for _, c := range []struct {
		slug, what, id string
		kind           coap.Type
		empty          bool
	}{
		{"request-in-ack", "a request inside an Acknowledgement", "RFC7252-4.2-5", coap.ACK, false},
		{"request-in-reset", "a Reset that is not Empty", "RFC7252-4.2-5", coap.RST, false},
		{"stray-ack", "an Acknowledgement of nothing", "RFC7252-4.2-6", coap.ACK, true},
		{"stray-reset", "a Reset of nothing", "RFC7252-4.2-6", coap.RST, true},
	} {
		bothSpecs("reject/"+c.slug, "ignores "+c.what, cites(c.id).Over(datagrams...), func(s *session) {
			r := s.recipient()
			request := r.stamp(get(s.anyPath()))
			m := as(c.kind, request)
			if c.empty {
				m = coap.Message{Type: c.kind}
			}
			r.expectNoAnswer("silence", nothing, request, coap.UDP.Encode(m))
		})
	}
})
