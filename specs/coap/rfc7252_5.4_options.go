package coap

import (
	"fmt"
	"net/netip"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
)

// optionCase is a message's odd options, and the rule for them.
type optionCase struct {
	slug, what, id string
	options        coap.Options
}

var _ = describe("RFC 7252, 5.4 Options", func() {
	for _, c := range []optionCase{
		{"unknown-elective", "an unknown elective option", "RFC7252-5.4.1-1", unknownElective.Each("x")},
		{"long-etag", "an ETag of 9 bytes", "RFC7252-5.4.3-1", coap.ETag.Each("123456789")},
		{"surplus-elective", "a second Size2", "RFC7252-5.4.5-2", coap.Size2.Each("", "")},
		{"misplaced", "response options in a request", "RFC7252-5.4-2", coap.LocationPath.Each("x").Add(coap.MaxAge.Uint(5))},
	} {
		spec("options/"+c.slug, "ignores "+c.what, cites(c.id), func(s *session) {
			path, _ := s.readable()
			got := s.login("client").expectResponse(get(path, c.options...))
			s.Expect(got).To(s.haveCode(coap.Content), "the same answer as without the option")
		})
	}

	for _, c := range []optionCase{
		{"unknown-critical", "an unknown critical option", "RFC7252-5.4.1-2", unknownCritical.Each("x")},
		{"long-accept", "an Accept of 3 bytes", "RFC7252-5.4.3-1", coap.Accept.Each("\x00\x00\x00")},
		{"surplus-critical", "a second Uri-Host", "RFC7252-5.4.5-2", coap.URIHost.Each("localhost", "localhost")},
	} {
		spec("options/"+c.slug, "answers 4.02 to "+c.what, cites(c.id), func(s *session) {
			path, _ := s.readable()
			got := s.login("client").expectResponse(get(path, c.options...))
			s.Expect(got).To(s.haveCode(coap.BadOption))
		})
	}

	spec("options/bad-option-diagnostic", "says which option it does not know", cites("RFC7252-5.4.1-3"), func(s *session) {
		got := s.login("client").prepare(get(s.anyPath(), unknownCritical.Text("x")))
		if got.Code != coap.BadOption {
			s.Skip("it takes a 4.02 for an unknown critical option, and the target answers %v", got.Code)
		}
		s.Expect(got.Payload).NotTo(BeEmpty(), "a diagnostic payload with the 4.02")
	})

	spec("options/unknown-critical-non", "rejects a Non-confirmable request with an unknown critical option", cites("RFC7252-5.4.1-5").Over(datagrams...), func(s *session) {
		r := s.recipient()
		m := r.bare(coap.NON).With(unknownCritical.Text("x"))
		r.expectNoAnswer("a Reset, or silence", ofType(coap.RST), m, coap.UDP.Encode(m))
	})

	spec("options/path-segments", "takes Uri-Path several times", cites("RFC7252-5.4.5-2").Covers("TD_COAP_CORE_13"), func(s *session) {
		s.readable()
		path := "/" + s.Name("a") + "/b/c"
		for _, l := range s.local() {
			if strings.Count(l.Target, "/") >= 3 {
				path = l.Target
			}
		}
		got := s.client().expectResponse(get(path))
		s.Expect(got).NotTo(s.haveCode(coap.BadOption), "the option taken, as it is repeatable")
	})

	spec("options/query-arguments", "takes Uri-Query several times", cites("RFC7252-5.4.5-2").Covers("TD_COAP_CORE_14"), func(s *session) {
		path, _ := s.readable()
		control := s.client().prepare(get(path + "?first=1"))
		if control.Code == coap.BadOption {
			s.NA("it does not take Uri-Query at all")
		}
		got := s.client().expectResponse(get(path + "?first=1&second=2&third=3"))
		s.Expect(got).NotTo(s.haveCode(coap.BadOption), "the option taken, as it is repeatable")
	})

	spec("options/assumes-defaults", "takes an absent Uri-Host and Uri-Port for its own address", cites("RFC7252-5.4.4-2"), func(s *session) {
		p := s.client()
		control := p.prepare(get(s.anyPath(), authority(p.Info().Server)...))
		if control.Code != coap.Content {
			s.NA("it answers %v when they are present", control.Code)
		}
		got := p.expectResponse(get(s.anyPath()))
		s.Expect(got).To(s.haveCode(coap.Content), "the same answer as with the options spelt out")
	})

	bothSpecs("options/omits-defaults", "leaves out an option that has its default value", cites("RFC7252-5.4.4-1"), func(s *session) {
		p, m := s.unprompted()
		s.Expect(m).To(s.haveNoDefaults(p.Info().Server))
	})

	for _, c := range []optionCase{
		{"unknown-elective", "an unknown elective option", "RFC7252-5.4.1-1", unknownElective.Each("x")},
		{"surplus-elective", "a second Max-Age", "RFC7252-5.4.5-2", coap.MaxAge.Each("\x05", "\x06")},
	} {
		clientSpec("client/options/"+c.slug, "ignores "+c.what, cites(c.id).Over(datagrams...), func(s *session) {
			r := s.recipient()
			got := r.expectReply(r.stamp(r.sound.With(c.options...)))
			s.Expect(got).To(s.haveType(coap.ACK), "the same answer as without the option")
		})
	}

	for _, c := range []optionCase{
		{"unknown-critical", "an unknown critical option", "RFC7252-5.4.1-4", unknownCritical.Each("x")},
		{"misplaced", "Uri-Path, which is critical and not for responses", "RFC7252-5.4-2", coap.URIPath.Each("x")},
	} {
		clientSpec("client/options/"+c.slug, "resets a Confirmable response with "+c.what, cites(c.id).Over(datagrams...), func(s *session) {
			r := s.recipient()
			got := r.expectReply(r.stamp(r.sound.With(c.options...)))
			s.Expect(got).To(s.haveType(coap.RST))
		})
	}

	clientSpec("client/options/unknown-critical-piggybacked", "rejects a piggybacked response with an unknown critical option", cites("RFC7252-5.4.1-4").Over(datagrams...), func(s *session) {
		p, request := s.downloadingConfirmably()
		p.respond(request, nextBlock(request).With(unknownCritical.Text("x")))
		p.expectNoRequest(p.stepTime(), "the response rejected, and no request for the block after it", asksForBlock(2))
	})

	clientSpec("client/options/unknown-critical-non", "rejects a Non-confirmable response with an unknown critical option", cites("RFC7252-5.4.1-5").Over(datagrams...), func(s *session) {
		p, request := s.downloading()
		s.Step("a sound Non-confirmable response shows that it takes those")
		p.acknowledge(request)
		p.send(as(coap.NON, nextBlock(request)))
		request = p.blockRequestOrSkip(2)

		p.acknowledge(request)
		p.send(as(coap.NON, nextBlock(request).With(unknownCritical.Text("x"))))
		p.expectNoRequest(p.stepTime(), "the response rejected, and no request for the block after it", asksForBlock(3))
	})

	clientSpec("client/options/proxy-request", "makes a proxy request of Proxy-Uri alone, or of Proxy-Scheme with Uri-* options",
		cites("RFC7252-5.10.2-4").Also("RFC7252-5.7-1").Does(peers.GetProxied), func(s *session) {
			s.Uses(proxying)
			p, request := s.device("sent a proxy request", either(has(coap.ProxyURI), has(coap.ProxyScheme)))
			p.respond(request, plausible(request))
			if !s.Target.Scheme.Secure {
				uri := string(request.Options.Only(coap.ProxyURI, coap.ProxyScheme)[0].Value)
				scheme, _, _ := strings.Cut(strings.ToLower(uri), ":")
				s.CheckThat("RFC7252-5.7-1", scheme).NotTo(BeElementOf("coaps", "https"), "no secure URI asked of a proxy without DTLS")
			}
		})
})

// authority spells out the Uri-Host and Uri-Port of an address.
func authority(address netip.AddrPort) coap.Options {
	host := strings.TrimSuffix(address.String(), fmt.Sprint(":", address.Port()))
	return coap.Options{coap.URIHost.Text(host), coap.URIPort.Uint(uint32(address.Port()))}
}

func (s *session) haveNoDefaults(server netip.AddrPort) matcher {
	return s.matcher("no Max-Age of 60, and no Uri-Host or Uri-Port that repeats the destination", func(m coap.Message) bool {
		host, _ := m.Options.Get(coap.URIHost)
		addr, _ := netip.ParseAddr(strings.Trim(string(host), "[]"))
		return !m.Options.Is(coap.MaxAge, coap.DefaultMaxAge) && !m.Options.Is(coap.URIPort, uint32(server.Port())) && addr != server.Addr()
	})
}
