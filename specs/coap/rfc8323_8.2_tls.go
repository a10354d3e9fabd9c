package coap

import (
	"slices"

	. "github.com/onsi/gomega"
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
})
