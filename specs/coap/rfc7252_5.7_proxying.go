package coap

import (
	"net/netip"
	"strings"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
)

var _ = describe("RFC 7252, 5.7 Proxying", func() {
	spec("proxy/unwilling", "answers 5.05 to a proxy request that it will not forward", cites("RFC7252-5.7.2-1", "RFC7252-5.10.2-2"), func(s *session) {
		got := s.client().expectResponse(get("", coap.ProxyURI.Text("mqdrill://origin.invalid/")))
		if got.Code == coap.BadOption {
			s.NA("it does not know Proxy-Uri, and answers 4.02")
		}
		s.Expect(got).To(s.haveCode(coap.ProxyingNotSupported))
	})

	spec("proxy/no-host", "does not serve a URI that has no host", cites("RFC7252-6.1-1").Over(datagrams...).Against(peers.Proxying), func(s *session) {
		o := s.behindProxy() // any other server refuses every Proxy-Uri, which shows nothing
		path, _ := s.readable()
		got, came := o.request(get("", coap.ProxyURI.Text("coap://"+path)))
		s.Require(came && !got.Code.IsSuccess(), "an error", "%s", o.Seen(got, came))
	})

	spec("proxy/translation", "turns Proxy-Uri and Proxy-Scheme into Uri-* options", cites("RFC7252-5.7.2-3").Over(datagrams...).Against(peers.Proxying), func(s *session) {
		const name = "a%20b?c=1&d"
		o := s.behindProxy()
		address := netip.MustParseAddrPort(strings.TrimPrefix(o.url, "coap://"))
		byURI := o.proxied(coap.GET, name)
		byScheme := get(o.path(name), coap.ProxyScheme.Text("coap")).With(authority(address)...)
		for _, m := range []coap.Message{byURI, byScheme} {
			_, asked := o.expectForwarded("the request forwarded", m)
			s.Expect(asked).To(And(s.haveTarget(o.path(name)), s.haveNoOption(coap.ProxyURI), s.haveNoOption(coap.ProxyScheme)))
		}
	})

	spec("proxy/precedence", "goes by Proxy-Uri when Uri-Path is there too", cites("RFC7252-5.10.2-3").Over(datagrams...).Against(peers.Proxying), func(s *session) {
		o := s.behindProxy()
		got, forwarded := o.expectVia(o.proxied(coap.GET, "right", coap.URIPath.Text("wrong")))
		if !forwarded && got.Code.Class() == 4 && got.Code != coap.NotFound {
			s.NA("it refuses such a request with %v", got.Code)
		}
		s.Require(forwarded, "the request forwarded", "it did not reach the origin, and drew %s", s.show(got))
		s.Expect(o.requests[0]).To(s.haveTarget(o.path("right")), "the path in Proxy-Uri")
	})

	spec("proxy/itself", "serves a proxy request that names the proxy", cites("RFC7252-5.7.2-2").Over(datagrams...).Against(peers.Proxying), func(s *session) {
		o := s.behindProxy()
		path, _ := s.readable()
		got := o.expectResponse(get("", coap.ProxyURI.Text(s.Target.Scheme.Name+"://"+o.Info().Server.String()+path)))
		s.Expect(got).To(s.haveCode(coap.Content), "the same answer as for a local request")
	})

	spec("proxy/safe-options", "forwards unknown options that are safe, both ways", cites("RFC7252-5.7.1-5", "RFC7252-5.7.1-7").Over(datagrams...).Against(peers.Proxying), func(s *session) {
		o := s.behindProxy()
		o.serves(text("safe", unknownElective.Text("back")))
		s.Judging("RFC7252-5.7.1-5")
		got, asked := o.expectForwarded("the request forwarded", o.proxied(coap.GET, "safe", unknownElective.Text("there")))
		s.CheckThat("RFC7252-5.7.1-5", asked).To(s.haveOption(unknownElective), "our option in the forwarded request")
		s.CheckThat("RFC7252-5.7.1-7", got).To(s.haveOption(unknownElective), "the origin's option in the response")
	})

	spec("proxy/unsafe-request", "answers 4.02 to an unknown unsafe option", cites("RFC7252-5.7.1-4").Over(datagrams...).Against(peers.Proxying), func(s *session) {
		o := s.behindProxy()
		got := o.expectResponse(o.proxied(coap.GET, "unsafe", unknownUnsafe.Text("x")))
		s.Expect(got).To(s.haveCode(coap.BadOption))
	})

	spec("proxy/unsafe-response", "answers 5.02 when the origin's response has an unknown unsafe option", cites("RFC7252-5.7.1-6").Over(datagrams...).Against(peers.Proxying), func(s *session) {
		o := s.behindProxy()
		o.serves(text("unsafe", unknownUnsafe.Text("x")))
		got := o.expectResponse(o.proxied(coap.GET, "unsafe"))
		s.Expect(got).To(s.haveCode(coap.BadGateway))
	})

	spec("proxy/unusable-response", "answers 5.02 when the origin's response has a critical option that it cannot process",
		cites("RFC7252-5.7.1-2").Over(datagrams...).Against(peers.Proxying), func(s *session) {
			o := s.behindProxy()
			o.answer = func(x *peers.Exchange) coap.Message {
				x.Acknowledge() // a piggybacked response that is rejected is as if it never came
				return text("unusable", (unknownUnsafe | unknownCritical).Text("x"))
			}
			got := o.expectResponse(o.proxied(coap.GET, "unusable"))
			s.Expect(got).To(s.haveCode(coap.BadGateway))
		})

	spec("proxy/timeout", "answers 5.04 when the origin does not", cites("RFC7252-5.7.1-1").Over(datagrams...).Against(peers.Proxying).Takes(95*time.Second), func(s *session) {
		o := s.behindProxy()
		o.silent = true
		m := o.stamp(o.proxied(coap.GET, "silent"))
		wait := s.timeout(s.parameters.MaxRetransmit+1) + 5*s.Quiet()
		got, came := o.retransmit(s.format.Encode(m), wait, either(o.replyTo(m), responseTo(m)))
		if came && isEmptyACK(got) {
			got, came = o.Within(wait, responseTo(m))
		}
		s.Require(came, "5.04", "no response in %v", wait.Round(time.Second))
		s.Expect(got).To(s.haveCode(coap.GatewayTimeout))
	})
})

func (s *session) haveTarget(target string) matcher {
	return s.matcher("a request for "+target, func(m coap.Message) bool { return m.Options.Target() == target })
}
