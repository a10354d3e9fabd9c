package coap

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/sim/coap"
	"github.com/mqdrill/mqdrill/specs"
)

// answers sends a Confirmable message to a client, and fails the spec unless it draws one type of reply.
func (p *Peer) answers(m coap.Message, with coap.Type, acceptable string) coap.Message {
	m = p.Stamp(as(coap.CON, m))
	got, ok := p.insist(p.s.format.Encode(m), p.s.timeout(2), p.replyTo(m))
	p.s.Require(ok && got.Type == with, acceptable, "%s", p.outcome(got, ok))
	return m
}

// refuses fails the spec if the client goes on from the block that it was just sent.
func (p *Peer) refuses(acceptable string) {
	got, wentOn := p.NextRequest(p.s.prompt(), asksForBlock(2))
	p.s.Require(!wentOn, acceptable, "it went on with %s", p.s.show(got))
}

func otherToken(m coap.Message) coap.Message {
	m.Token = append(bytes.Clone(m.Token[:min(len(m.Token), 7)]), 0x5a)
	if len(m.Token) > 1 {
		m.Token[0] ^= 0xff
	}
	return m
}

var _ = Describe("RFC 7252, 4.5 and 4.7 Duplicates and Congestion", func() {
	for _, c := range []struct {
		slug, what string
		kind       coap.Type
		id         string
	}{
		{"confirmable", "Confirmable", coap.CON, "RFC7252-4.5-2"}, {"non-confirmable", "Non-confirmable", coap.NON, "RFC7252-4.5-3"},
	} {
		ClientSpec("client/duplicates/"+c.slug, "acts once on a duplicated "+c.what+" response", datagrams(c.id), func(s *Session) {
			p, request := s.downloading()
			p.Acknowledge(request)
			m := p.Emit(as(c.kind, nextBlock(request)))
			p.Write(m)
			p.Acknowledge(p.continues(2))
			got, again := p.NextRequest(s.prompt(), asksForBlock(2))
			s.Require(!again, "one request for the next block", "a second: %s", s.show(got))
		})
	}

	ClientSpec("client/congestion/nstart", "keeps at most NSTART requests outstanding",
		datagrams("RFC7252-4.7-1").Does(peers.GetTwo).Takes(5*time.Second).CleanLink(), func(s *Session) {
			if s.Uses(concurrent); s.parameters.NStart > 1 {
				s.NA("two requests cannot exceed an NSTART of %d", s.parameters.NStart)
			}
			// The monitor judges the resend against any request that has come since the first transmission.
			r := s.unacknowledgedRequest()
			r.Respond(r.resends(), plausible(r.first))
			// One that follows at once was being held back.
			if !second(r.NextRequest(s.Quiet()/2, isPlain)) {
				s.Idle("had a second request waiting behind the first")
			}
		})

	ClientSpec("client/congestion/probing-rate", "sends little to a server that does not respond",
		datagrams("RFC7252-4.7-2").Does(peers.GetNon).Takes(time.Minute).CleanLink(), func(s *Session) {
			s.Uses(unconfirmed)
			p, first := s.Device("sent a Non-confirmable request", func(m coap.Message) bool { return m.Type == coap.NON })
			start := p.logged(0, p.copyOf(first))[0].At
			const window = time.Minute
			s.Wait(window, s.Exited)
			all := p.logged(start, func(m coap.Message) bool { return m.Type == coap.NON && !m.Options.Has(coap.NoResponse) })
			if len(all) == 0 {
				s.NA("it asks for no response (RFC 7967)")
			}
			// The rate is an average, so neither the last message nor a few at the start can break it.
			var size int
			for _, l := range all[:len(all)-1] {
				size += len(s.format.Encode(l.Packet))
			}
			allowed := s.parameters.ProbingRate * window.Seconds()
			s.Require(len(all) <= s.parameters.MaxRetransmit+1 || float64(size) <= 2*allowed,
				fmt.Sprintf("about %.0f bytes in %v, at PROBING_RATE", allowed, window), "%d bytes in %d messages", size, len(all)-1)
		})
})

var _ = Describe("RFC 7252, 5.2 Responses", func() {
	ClientSpec("client/response/piggybacked", "takes a piggybacked response",
		datagrams("RFC7252-5.2.1-1").Covers(etsi("CORE_01")...).Takes(10*time.Second).CleanLink(), func(s *Session) {
			r := s.unacknowledgedRequest()
			r.stopsOn(as(coap.ACK, plausible(r.first)))
		})

	ClientSpec("client/response/separate", "acknowledges a separate response with an Empty message",
		datagrams("RFC7252-5.2.1-1", "RFC7252-4.2-1", "RFC7252-5.2.2-2").Covers(etsi("CORE_09", "CORE_11")...), func(s *Session) {
			p, request := s.confirmableRequest()
			p.Acknowledge(request)
			s.Sleep(s.Quiet() / 2)
			s.Judging("RFC7252-5.2.1-1", "RFC7252-4.2-1")
			p.answers(plausible(request), coap.ACK, "an Acknowledgement")
		})

	ClientSpec("client/response/lost-ack", "takes a separate response whose Empty Acknowledgement was lost",
		datagrams("RFC7252-5.2.1-1").Covers(etsi("CORE_16")...), func(s *Session) {
			p, request := s.confirmableRequest()
			p.answers(plausible(request), coap.ACK, "an Acknowledgement")
		})

	ClientSpec("client/response/non-for-con", "takes a Non-confirmable response to a Confirmable request", datagrams("RFC7252-5.2.3-2"), func(s *Session) {
		p, request := s.downloading()
		if request.Type != coap.CON {
			s.Idle("asked for blocks in Confirmable requests")
		}
		p.Acknowledge(request)
		p.Respond(request, nextBlock(request))
		s.Require(second(p.NextRequest(s.Patience(), asksForBlock(2))), "a request for the next block, as after a piggybacked one", "none came")
	})

	ClientSpec("client/response/con-for-non", "takes a Confirmable response to a Non-confirmable request",
		datagrams("RFC7252-5.2.3-2").Does(peers.GetNon).Covers(etsi("CORE_05", "CORE_17")...), func(s *Session) {
			s.Uses(unconfirmed)
			p, request := s.Device("sent a Non-confirmable request", func(m coap.Message) bool { return m.Type == coap.NON && !m.Options.Has(coap.NoResponse) })
			p.answers(plausible(request), coap.ACK, "an Acknowledgement")
		})

	for _, c := range []struct {
		slug, id string
		code     coap.Code
	}{{"unauthorized", "RFC7252-5.9.2.2-1", coap.Unauthorized}, {"bad-option", "RFC7252-5.9.2.3-1", coap.BadOption}} {
		ClientSpec("client/response/"+c.slug, "does not repeat a request that drew "+c.code.String(), cites(c.id).Takes(5*time.Second), func(s *Session) {
			p, request := s.anyRequest()
			p.Respond(request, coap.Message{Code: c.code, Token: request.Token})
			got, again := p.NextRequest(5*s.Quiet(), func(m coap.Message) bool {
				return m.Code == request.Code && m.Options.Key() == request.Options.Key() && bytes.Equal(m.Payload, request.Payload)
			})
			s.Require(!again, "no new request that is the same", "%s", s.show(got))
		})
	}
})

var _ = Describe("RFC 7252, 5.3 Request/Response Matching", func() {
	ClientSpec("client/token/random", "uses a token that is random and not trivial", cites("RFC7252-5.3.1-3").Over("coap").Takes(2*time.Second), func(s *Session) {
		p, first := s.anyRequest()
		s.Require(len(bytes.TrimLeft(first.Token, "\x00")) > 1, "a random token, of two bytes at the very least", "%s", s.show(first))
		p.Respond(first, plausible(first))
		differs := func(m coap.Message) bool { return !bytes.Equal(m.Token, first.Token) }
		for range 2 { // two random bytes can come twice by chance
			if !s.Relaunch() {
				// A token that was drawn at the start may be kept, so only a change shows anything.
				if !second(p.NextRequest(s.Initiative(), differs)) {
					s.Idle("used a second token")
				}
				return
			}
			p, again := s.anyRequest()
			if p.Respond(again, plausible(again)); differs(again) {
				return
			}
		}
		s.Fail("a random token", "the token %#x after each of three starts", first.Token)
	})

	ClientSpec("client/token/unique", "gives requests that are open together different tokens", cites("RFC7252-5.3.1-2").Does(peers.GetTwo), func(s *Session) {
		s.Uses(concurrent)
		p, first := s.anyRequest()
		p.Acknowledge(first)
		other, ok := p.NextRequest(s.prompt(), isPlain)
		if !ok {
			s.Idle("had two requests open at once")
		}
		s.Require(!bytes.Equal(first.Token, other.Token), "another token", "%s, while %s is open", s.show(other), s.show(first))
	})

	ClientSpec("client/matching/separate-token", "rejects a separate response with another token", datagrams("RFC7252-5.3.2-2"), func(s *Session) {
		t := s.subject()
		t.answers(otherToken(t.carrier), coap.RST, "a Reset")
	})

	for _, c := range []struct {
		slug, what string
		spoil      func(coap.Message) coap.Message
	}{
		{"piggybacked-token", "token", otherToken},
		{"piggybacked-id", "Message ID", func(m coap.Message) coap.Message { m.ID ^= 0x4000; return m }},
	} {
		ClientSpec("client/matching/"+c.slug, "does not take a piggybacked response with another "+c.what, datagrams("RFC7252-5.3.2-2"), func(s *Session) {
			p, request := s.downloading()
			if request.Type != coap.CON {
				s.Idle("asked for blocks in Confirmable requests")
			}
			m := as(coap.ACK, nextBlock(request))
			m.ID = request.ID
			p.Write(c.spoil(m))
			p.refuses("the response ignored")
		})
	}
})

var _ = Describe("RFC 7252, 5.4 Options in Responses", func() {
	for _, c := range []struct {
		slug, what string
		traits     specs.Traits
		options    coap.Options
	}{
		{"unknown-elective", "an unknown elective option", datagrams("RFC7252-5.4.1-1"), unknownElective.Each("x")},
		{"surplus-elective", "a second Max-Age", datagrams("RFC7252-5.4.5-2"), coap.MaxAge.Each("\x05", "\x06")},
	} {
		ClientSpec("client/options/"+c.slug, "ignores "+c.what, c.traits, func(s *Session) {
			t := s.subject()
			t.answers(t.carrier.With(c.options...), coap.ACK, "an Acknowledgement, as without the option")
		})
	}

	for _, c := range []struct {
		slug, what, id string
		option         coap.Option
	}{
		{"unknown-critical", "an unknown critical option", "RFC7252-5.4.1-4", unknownCritical.Text("x")},
		{"misplaced", "Uri-Path, which is critical and not for responses", "RFC7252-5.4-2", coap.URIPath.Text("x")},
	} {
		ClientSpec("client/options/"+c.slug, "resets a Confirmable response with "+c.what, datagrams(c.id), func(s *Session) {
			t := s.subject()
			t.answers(t.carrier.With(c.option), coap.RST, "a Reset")
		})
	}

	for _, c := range []struct {
		slug, what, id string
		separate       bool
	}{{"piggybacked", "a piggybacked", "RFC7252-5.4.1-4", false}, {"non", "a Non-confirmable", "RFC7252-5.4.1-5", true}} {
		ClientSpec("client/options/unknown-critical-"+c.slug, "rejects "+c.what+" response with an unknown critical option", datagrams(c.id), func(s *Session) {
			p, request := s.downloading()
			if c.separate {
				p.Acknowledge(request)
			} else if request.Type != coap.CON {
				s.Idle("asked for blocks in Confirmable requests")
			}
			p.Respond(request, nextBlock(request).With(unknownCritical.Text("x")))
			p.refuses("the response rejected")
		})
	}

	ClientSpec("client/options/proxy-request", "makes a proxy request of Proxy-Uri alone, or of Proxy-Scheme with Uri-* options",
		cites("RFC7252-5.10.2-4").Also("RFC7252-5.7-1").Does(peers.GetProxied), func(s *Session) {
			s.Uses(proxying)
			p, request := s.Device("sent a proxy request", func(m coap.Message) bool {
				return slices.ContainsFunc([]coap.Number{coap.ProxyURI, coap.ProxyScheme}, m.Options.Has)
			})
			p.Respond(request, plausible(request))
			if !s.Target.Scheme.Secure {
				scheme, _, _ := strings.Cut(strings.ToLower(string(request.Options.Only(coap.ProxyURI, coap.ProxyScheme)[0].Value)), ":")
				s.Check("RFC7252-5.7-1", scheme != "coaps" && scheme != "https", "DTLS towards a proxy that is asked for a secure URI", "%s", s.show(request))
			}
		})
})
