package coap

import (
	"crypto/x509"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
)

var _ = describe("RFC 7252, 9 Securing CoAP", func() {
	psk := cites("RFC7252-9.1.3.1-1").Over("coaps")

	spec("dtls/psk", "agrees on TLS_PSK_WITH_AES_128_CCM_8", psk.Covers("TD_COAP_DTLS_01"), func(s *session) {
		s.expectCipherSuite(s.withKey(), peers.PSKWithAES128CCM8, "TLS_PSK_WITH_AES_128_CCM_8")
	})

	spec("dtls/wrong-key", "does not serve a client that has another key", psk.Covers("TD_COAP_DTLS_02").Takes(10*time.Second), func(s *session) {
		e := s.withKey()
		e.PSK = []byte(s.Name("wrong"))
		s.expectRefusal(e)
	})

	// Both specs open a second session under the same identity, to which a server that knows its peers by identity would move.
	spec("dtls/resends-stay", "resends a response only in the session in which it was first sent",
		cites("RFC7252-9.1.1-3").Over("coaps").Takes(10*time.Second).CleanLink(), func(s *session) {
			u := s.unacknowledgedResponse()
			u.resendOrSkip()
			other := s.login("second session").ping()
			seen := len(u.transmissions())
			resent := s.Wait(u.untilResend(seen+1), func() bool { return len(u.transmissions()) > seen || other.Has(responseTo(u.first)) })
			if !resent {
				s.NA("it gave the response up, as it may")
			}
			other.ExpectNone("no resend in another session", responseTo(u.first))
		})

	spec("dtls/notifications-stay", "notifies only in the session of the registration", cites("RFC7641-7-2").Over("coaps").Takes(10*time.Second), func(s *session) {
		o := s.observeChanging(observablePath, coap.CON)
		other := s.login("second session").ping()
		since := s.Now()
		notified := s.Await(func() bool { return len(o.logged(since, o.isNotification)) > 1 || other.Has(o.isNotification) })
		if !notified {
			s.NA("the observation ended when a second session began")
		}
		other.ExpectNone("no notification in another session", o.isNotification)
	})

	// ETSI's cases 4 to 7 use raw public keys, which no Go library offers. These use certificates on the same cipher suite.
	spec("dtls/certificate", "agrees on TLS_ECDHE_ECDSA_WITH_AES_128_CCM_8, also after a client has refused its certificate",
		cites("RFC7252-9.1.3.3-1").Over("coaps").Against(peers.Certificates).Covers("TD_COAP_DTLS_04", "TD_COAP_DTLS_05"), func(s *session) {
			e, distrustful := s.withCertificate(), s.keys()
			distrustful.TLS.RootCAs, distrustful.TLS.InsecureSkipVerify = x509.NewCertPool(), false
			if _, err := s.tryHandshake("distrustful", distrustful); err != nil {
				s.Step("we refuse its certificate: %v", err)
			}
			s.expectCipherSuite(e, peers.ECDHEECDSAWithAES128CCM8, "TLS_ECDHE_ECDSA_WITH_AES_128_CCM_8")
		})

	spec("dtls/no-certificate", "does not serve a client that shows no certificate",
		cites("RFC7252-9.1.3.3-5").Over("coaps").Against(peers.Certificates).Covers("TD_COAP_DTLS_06"), func(s *session) {
			e := s.withCertificate()
			if len(e.TLS.Certificates) == 0 {
				s.NA("the profile has no client certificate, so the target is not meant to ask for one")
			}
			e.TLS.Certificates = nil
			s.expectRefusal(e)
		})

	spec("dtls/lossy-handshake", "serves a client whichever datagram of the handshake is lost",
		cites("RFC7252-4.2-1").Over("coaps").Covers("TD_COAP_DTLS_03", "TD_COAP_DTLS_07").Takes(15*time.Second).CleanLink(), func(s *session) {
			const mostDatagrams = 12
			s.setup().ping()
			for _, from := range []codec.Side{codec.Client, codec.Server} {
				for n, inHandshake := 1, true; inHandshake && n <= mostDatagrams; n++ {
					s.Step("the %v's datagram %d is lost", from, n)
					e, lost := s.losing(from, n)
					p, err := s.tryHandshake("client", e)
					if err != nil {
						s.Inconclusive("after the loss of the %v's datagram %d, one of the two DTLS stacks did not recover: %v", from, n, err)
					}
					inHandshake = lost()
					p.expectAcknowledgement(p.stamp(get(s.anyPath())))
				}
			}
		})
})
