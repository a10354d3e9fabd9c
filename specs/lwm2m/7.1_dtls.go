package lwm2m

import (
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
)

var _ = describe("7.1 DTLS", func() {
	for _, c := range []struct {
		slug, name, id string
		suite          uint16
	}{
		{"psk-ccm8", "TLS_PSK_WITH_AES_128_CCM_8", "LWM2M10-7.1.7-1", carrier.PSKWithAES128CCM8},
		{"psk-cbc", "TLS_PSK_WITH_AES_128_CBC_SHA256", "LWM2M10-7.1.7-2", peers.PSKWithAES128CBCSHA256},
	} {
		spec("server/dtls/"+c.slug, "registers a client over "+c.name, cites(c.id).Over("lwm2ms").Covers("LightweightM2M-1.0-int-401"), func(s *session) {
			if s.Target.Endpoint.PSK == nil {
				s.Skip("set tls.psk and tls.psk_identity in a profile: a key that the server knows")
			}
			s.expectCipherSuite(c.suite, c.name)
		})
	}

	const withCertificate = "TLS_ECDHE_ECDSA_WITH_AES_128_CCM_8"

	spec("server/dtls/x509-ccm8", "registers a client over "+withCertificate, cites("LWM2M10-7.1.9-1").Over("lwm2ms"), func(s *session) {
		if s.Target.Endpoint.PSK != nil && !s.Target.Reference {
			s.NA("the profile uses a pre-shared key")
		}
		s.expectCipherSuite(carrier.ECDHEECDSAWithAES128CCM8, withCertificate)
	})

	spec("server/dtls/other-name", "refuses a name that does not go with the key", cites("LWM2M10-7.1.5-1").Over("lwm2ms"), func(s *session) {
		s.Need(endpoint)
		r := s.login("client").tryRegister(func(r *lwm2m.Registration) { r.Endpoint = s.Name("other") })
		// 8.5 also has 4.03 for a name that may not register.
		s.Expect(r).To(haveCode(coap.BadRequest, coap.Forbidden))
	})
})

// expectCipherSuite requires the server to register a client that offers only one cipher suite.
func (s *session) expectCipherSuite(suite uint16, name string) {
	s.login("client")
	e := s.Target.Endpoint
	e.CipherSuite = suite
	client := s.newClient()
	conn, err := s.DialEndpoint(e, "one suite", client)
	s.Require(err == nil, "a handshake with "+name, "%v", err)
	client.start(conn, client.serve)
	s.assumeAdmitted(s.expectAnswer(client.tryRegister()))
}
