package coap

import (
	"bytes"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
)

var _ = describe("RFC 7252, 5.2 Responses", func() {
	clientSpec("client/response/piggybacked", "takes a piggybacked response",
		cites("RFC7252-5.2.1-1").Over(datagrams...).Covers("TD_COAP_CORE_01").Takes(10*time.Second).CleanLink(), func(s *session) {
			u := s.unacknowledgedRequest()
			u.expectNoResendAfter(as(coap.ACK, plausible(u.first)))
		})

	clientSpec("client/response/separate", "acknowledges a separate response with an Empty message",
		cites("RFC7252-5.2.1-1", "RFC7252-4.2-1", "RFC7252-5.2.2-2").Over(datagrams...).Covers("TD_COAP_CORE_09", "TD_COAP_CORE_11"), func(s *session) {
			p, request := s.confirmableRequest()
			p.acknowledge(request)
			s.Sleep(s.Quiet() / 2)
			s.Judging("RFC7252-5.2.1-1", "RFC7252-4.2-1")
			p.expectAcknowledgement(p.stamp(plausible(request)))
		})

	clientSpec("client/response/lost-ack", "takes a separate response whose Empty Acknowledgement was lost",
		cites("RFC7252-5.2.1-1").Over(datagrams...).Covers("TD_COAP_CORE_16"), func(s *session) {
			p, request := s.confirmableRequest()
			p.expectAcknowledgement(p.stamp(plausible(request)))
		})

	spec("response/non-for-non", "answers a Non-confirmable request with a Non-confirmable response", cites("RFC7252-5.2.3-1").Over(datagrams...), func(s *session) {
		path, _ := s.readable()
		s.Expect(s.login("client").prepare(as(coap.NON, get(path)))).To(s.haveType(coap.NON))
	})

	clientSpec("client/response/non-for-con", "takes a Non-confirmable response to a Confirmable request", cites("RFC7252-5.2.3-2").Over(datagrams...), func(s *session) {
		p, request := s.downloadingConfirmably()
		p.acknowledge(request)
		p.send(as(coap.NON, nextBlock(request)))
		p.expectRequest("a request for the next block, as after a piggybacked one", asksForBlock(2))
	})

	clientSpec("client/response/con-for-non", "takes a Confirmable response to a Non-confirmable request",
		cites("RFC7252-5.2.3-2").Over(datagrams...).Does(peers.GetNon).Covers("TD_COAP_CORE_05", "TD_COAP_CORE_17"), func(s *session) {
			s.Uses(unconfirmed)
			p, request := s.device("sent a Non-confirmable request", both(ofType(coap.NON), not(has(coap.NoResponse))))
			p.expectAcknowledgement(p.stamp(plausible(request)))
		})

	for _, c := range []struct {
		slug, id string
		code     coap.Code
	}{
		{"unauthorized", "RFC7252-5.9.2.2-1", coap.Unauthorized},
		{"bad-option", "RFC7252-5.9.2.3-1", coap.BadOption},
	} {
		clientSpec("client/response/"+c.slug, "does not repeat a request that drew "+c.code.String(), cites(c.id).Takes(5*time.Second), func(s *session) {
			p, request := s.anyRequest()
			p.respond(request, coap.Message{Code: c.code, Token: request.Token})
			p.expectNoRequest(5*s.Quiet(), "no new request that is the same", func(m coap.Message) bool {
				return m.Code == request.Code && m.Options.Key() == request.Options.Key() && bytes.Equal(m.Payload, request.Payload)
			})
		})
	}
})

var _ = describe("RFC 7252, 5.2.2 Separate Responses", func() {
	const slow = 6 * time.Second

	spec("separate/confirmable", "sends the response apart, with the token, after an Empty Acknowledgement",
		cites("RFC7252-5.2.2-1", "RFC7252-5.3.1-1").Over(datagrams...).Covers("TD_COAP_CORE_09", "TD_COAP_CORE_11").Takes(slow), func(s *session) {
			path, p := s.separate(), s.login("client")
			m := p.stamp(get(path))
			s.skipIfPiggybacked(path, p.expectAcknowledgement(m))
			got := p.Expect("the response", isResponse)
			s.CheckThat("RFC7252-5.2.2-1", got).To(Or(s.haveType(coap.CON), s.haveType(coap.NON)))
			s.CheckThat("RFC7252-5.3.1-1", got).To(s.haveToken(m.Token), "the request's token")
		})

	spec("separate/repeated-request", "answers a repeated request with another Empty Acknowledgement, before and after the response",
		cites("RFC7252-5.2.2-1", "RFC7252-4.2-13").Also("RFC7252-4.5-1").Over(datagrams...).Covers("TD_COAP_CORE_16").Takes(slow), func(s *session) {
			path, p := s.separate(), s.login("client")
			m := p.stamp(get(path))
			first, came := p.confirm(m)
			s.Assume(first.Type == coap.ACK, "an Acknowledgement of GET "+path, "%s", p.Seen(first, came))
			s.skipIfPiggybacked(path, first)

			s.Step("as if that Acknowledgement were lost")
			p.write(m)
			s.Judging("RFC7252-5.2.2-1")
			p.Expect("the response, though the request was repeated", isResponse)

			s.Step("and once more, after the response")
			s.Sleep(s.Quiet())
			s.Check("RFC7252-4.5-1", p.Has(p.replyTo(m)), "an Acknowledgement of the copy that came before the response", "none")
			p.drain()
			s.Judging("RFC7252-4.2-13")
			p.expectAcknowledgement(m)
		})

	for _, c := range []struct {
		slug, how string
		reply     coap.Type
	}{{"separate/two-at-once", "acknowledges", coap.ACK}, {"separate/two-at-once-reset", "rejects", coap.RST}} {
		spec(c.slug, "sends a second separate response to a client that "+c.how+" the first", cites("RFC7252-5.2.2-1").Over(datagrams...).Takes(slow), func(s *session) {
			path, p := s.separate(), s.login("client")
			p.withhold = true
			s.Step("an Empty Acknowledgement ends a request's turn, so that the next may follow")
			requests := either(responseTo(p.requestSeparately(path)), responseTo(p.requestSeparately(path)))
			first := p.Get("a separate response", requests)
			s.Sleep(s.Quiet() / 2)
			p.withhold = false
			if p.confirmable(first) {
				p.reply(first, coap.Message{Type: c.reply})
			}
			p.acknowledge(p.Expect("the response to the other request", both(requests, not(responseTo(first)))))
		})
	}

	spec("separate/non-confirmable", "answers a slow Non-confirmable request without acknowledging it",
		cites("RFC7252-4.3-2").Over(datagrams...).Covers("TD_COAP_CORE_17").Takes(slow), func(s *session) {
			path := s.separate()
			s.client().prepare(as(coap.NON, get(path)))
			s.assumeWitnessed("RFC7252-4.3-2")
		})
})
