package coap

import (
	"slices"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = describe("RFC 8323, 8.2 coaps+tcp", func() {
	spec("tls/alpn", `agrees on the ALPN protocol "coap"`, cites("RFC8323-8.2-1").Over("coaps+tcp"), func(s *session) {
		e := s.keys()
		if !slices.Contains(e.TLS.NextProtos, "coap") {
			e.TLS.NextProtos = []string{"coap"}
		}
		p, err := s.tryHandshake("client", e)
		s.Assume(err == nil, "a TLS handshake", "%v", err)
		info := p.ping().Info()
		if info.ALPN == "" && info.Server.Port() == s.Target.Scheme.Port && !s.Target.Reference {
			s.NA("ALPN is optional on port %d", s.Target.Scheme.Port)
		}
		s.Expect(info.ALPN).To(Equal("coap"), "the ALPN protocol")
	})

	clientSpec("client/tls/alpn", `offers the ALPN protocol "coap"`, cites("RFC8323-8.2-2").OverSecure("coaps+tcp"), func(s *session) {
		s.listenWithALPN("coap")
		p := s.accept()
		s.usesALPN(p)
		p.Get("a message from the client", nil)
		s.Expect(p.Info().ALPN).To(Equal("coap"), "the ALPN protocol")
	})

	clientSpec("client/tls/no-alpn", "closes a connection on which the server has agreed on no ALPN protocol",
		cites("RFC8323-8.2-3").OverSecure("coaps+tcp"), func(s *session) {
			s.listenWithALPN()
			p := s.accept()
			s.usesALPN(p)
			first, spoke := p.greet().Await(not(is(coap.Abort, coap.Release)))
			s.Require(!spoke && p.HungUp(), "the connection closed, with no CoAP on it", "%s", p.Seen(first, spoke))
		})
})

// listenWithALPN sets the protocols that our listener agrees on.
func (s *session) listenWithALPN(protocols ...string) {
	t := *s.Target
	t.Endpoint = s.keys()
	t.Endpoint.TLS.NextProtos = protocols
	s.Target = &t
}

// usesALPN makes the spec na on the default port.
func (s *session) usesALPN(p *peer) {
	if p.Info().Server.Port() == s.Target.Scheme.Port {
		s.NA("ALPN is optional on port %d", s.Target.Scheme.Port)
	}
}
