package coap

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
)

var _ = describe("RFC 7252, 4.7 Congestion Control", func() {
	clientSpec("client/congestion/nstart", "keeps at most NSTART requests outstanding",
		cites("RFC7252-4.7-1").Over(datagrams...).Does(peers.GetTwo).Takes(5*time.Second).CleanLink(), func(s *session) {
			s.Uses(concurrent)
			if s.parameters.NStart > 1 {
				s.NA("two requests cannot exceed an NSTART of %d", s.parameters.NStart)
			}
			u := s.unacknowledgedRequest()
			resend := u.resendOrSkip()
			other, early := u.Take(func(m coap.Message) bool { return m.Code.IsRequest() && m.ID != resend.ID })
			outstanding := early && u.TakenAt < u.transmissions()[1].At-s.Slack()
			s.Require(!outstanding, "no second request while the first is being resent", "%s", s.show(other))

			s.Step("a request that follows the answer at once was being held back")
			u.respond(resend, plausible(u.first))
			if _, waiting := u.nextRequest(s.Quiet()/2, anything); !waiting {
				s.Idle("had a second request waiting behind the first")
			}
		})

	clientSpec("client/congestion/probing-rate", "sends little to a server that does not respond",
		cites("RFC7252-4.7-2").Over(datagrams...).Does(peers.GetNon).Takes(time.Minute).CleanLink(), func(s *session) {
			const window = time.Minute
			s.Uses(unconfirmed)
			p, _ := s.device("sent a Non-confirmable request", ofType(coap.NON))
			start := p.logged(0, ofType(coap.NON))[0].At
			s.Wait(window, s.Exited)
			sent := p.logged(start, both(ofType(coap.NON), not(has(coap.NoResponse))))
			switch len(sent) {
			case 0:
				s.NA("it asks for no response (RFC 7967)")
			case 1:
				s.Idle("sent a second request to a server that does not respond")
			}
			// The rate is an average, so neither the last message nor a few at the start can break it.
			var size int
			for _, l := range sent[:len(sent)-1] {
				size += len(s.format.Encode(l.Packet))
			}
			if len(sent) > s.parameters.MaxRetransmit+1 {
				allowed := int(s.parameters.ProbingRate * window.Seconds())
				s.Expect(size).To(BeNumerically("<=", 2*allowed), "about %d bytes in %v, at PROBING_RATE", allowed, window)
			}
		})
})
