package coap

import (
	"bytes"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
)

var _ = describe("RFC 7252, 5.3 Request/Response Matching", func() {
	for _, c := range []struct {
		slug, what     string
		covers, tokens []string
	}{
		{"empty", "an empty token", []string{"TD_COAP_CORE_12"}, []string{""}},
		{"lengths", "tokens of 1 to 8 bytes", []string{"TD_COAP_CORE_10"}, []string{"a", "bb", "ccc", "dddd", "eeeee", "ffffff", "ggggggg", "hhhhhhhh"}},
		{"opaque", "tokens of any bytes", nil, []string{"\x00", "\x00\x00\x01", "a\x00b", "\xff\xff\xff\xff\xff\xff\xff\xff", "\x01\x00"}},
	} {
		spec("token/"+c.slug, "echoes "+c.what, cites("RFC7252-5.3.1-1", "RFC7252-5.3.1-5").Covers(c.covers...), func(s *session) {
			p := s.login("client").ping()
			for _, token := range c.tokens {
				m := get(s.anyPath())
				m.Token = []byte(token)
				got := p.expectResponse(m)
				s.Expect(got).To(s.haveToken(m.Token), "the request's token")
			}
		})
	}

	clientSpec("client/token/random", "uses a token that is random and not trivial", cites("RFC7252-5.3.1-3").Over("coap").Takes(2*time.Second), func(s *session) {
		p, first := s.anyRequest()
		s.Require(len(bytes.TrimLeft(first.Token, "\x00")) > 1, "a random token, of two bytes at the very least", "%s", s.show(first))
		p.respond(first, plausible(first))
		differs := func(m coap.Message) bool { return !bytes.Equal(m.Token, first.Token) }
		for range 2 { // two random bytes can come twice by chance
			if !s.Relaunch() {
				// A token that was drawn at the start may be kept, so only a change shows anything.
				p.requestOrSkip("used a second token", differs)
				return
			}
			p, again := s.anyRequest()
			p.respond(again, plausible(again))
			if differs(again) {
				return
			}
		}
		s.Fail("a random token", "the token %#x after each of three starts", first.Token)
	})

	clientSpec("client/token/unique", "gives requests that are open together different tokens", cites("RFC7252-5.3.1-2").Does(peers.GetTwo), func(s *session) {
		s.Uses(concurrent)
		p, first := s.anyRequest()
		p.acknowledge(first)
		other, came := p.nextRequest(p.stepTime(), anything)
		if !came {
			s.Idle("had two requests open at once")
		}
		s.Expect(other).NotTo(s.haveToken(first.Token), "a token of its own, while %s is open", s.show(first))
	})

	clientSpec("client/matching/separate-token", "rejects a separate response with another token", cites("RFC7252-5.3.2-2").Over(datagrams...), func(s *session) {
		r := s.recipient()
		got := r.expectReply(r.stamp(withOtherToken(r.sound)))
		s.Expect(got).To(s.haveType(coap.RST))
	})

	clientSpec("client/matching/piggybacked-token", "does not take a piggybacked response with another token", cites("RFC7252-5.3.2-2").Over(datagrams...), func(s *session) {
		p, request := s.downloadingConfirmably()
		m := as(coap.ACK, withOtherToken(nextBlock(request)))
		m.ID = request.ID
		p.write(m)
		p.expectNoRequest(p.stepTime(), "the response ignored, and no request for the block after it", asksForBlock(2))
	})

	clientSpec("client/matching/piggybacked-id", "does not take a piggybacked response with another Message ID", cites("RFC7252-5.3.2-2").Over(datagrams...), func(s *session) {
		p, request := s.downloadingConfirmably()
		m := as(coap.ACK, nextBlock(request))
		m.ID = ackOfAnother(request).ID
		p.write(m)
		p.expectNoRequest(p.stepTime(), "the response ignored, and no request for the block after it", asksForBlock(2))
	})
})

func withOtherToken(m coap.Message) coap.Message {
	m.Token = append(bytes.Clone(m.Token[:min(len(m.Token), 7)]), 0x5a)
	if len(m.Token) > 1 {
		m.Token[0] ^= 0xff
	}
	return m
}
