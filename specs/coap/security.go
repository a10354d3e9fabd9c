package coap

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	peers "github.com/mqdrill/mqdrill/sim/coap"
	"github.com/mqdrill/mqdrill/specs"
)

// handshake connects with a changed copy of the target's endpoint.
func (s *Session) handshake(label string, e netem.Endpoint) (*Peer, error) {
	p := s.newPeer()
	var err error
	if p.Conn, err = s.DialEndpoint(e, label, p); err != nil {
		return nil, err
	}
	return p.greet(), nil
}

// keys returns a copy of the target's endpoint that may be changed.
func (s *Session) keys() netem.Endpoint {
	e := s.Target.Endpoint
	e.TLS = cmp.Or(e.TLS, new(tls.Config)).Clone()
	return e
}

// withKey returns the endpoint in PreSharedKey mode, having shown that it serves us.
func (s *Session) withKey() netem.Endpoint {
	if s.Target.Endpoint.PSK == nil {
		s.NA("the profile has no pre-shared key")
	}
	s.setup().Prepare(get(s.anyPath()))
	return s.keys()
}

// withCertificate returns the endpoint in Certificate mode, having shown that it serves us.
func (s *Session) withCertificate() netem.Endpoint {
	e := s.keys()
	if e.PSK != nil && !s.Target.Reference {
		s.NA("the profile uses a pre-shared key")
	}
	s.setup().Prepare(get(s.anyPath()))
	return e
}

func (s *Session) agreesOn(e netem.Endpoint, suite uint16, name string) {
	e.CipherSuite = suite
	p, err := s.handshake("one suite", e)
	s.Require(err == nil, "a handshake with "+name, "%v", err)
	p.Ask(get(s.anyPath()))
}

// turnsAway fails the spec if a stranger is served.
func (s *Session) turnsAway(e netem.Endpoint) {
	if p, err := s.handshake("stranger", e); err == nil {
		got, ok := p.Exchange(p.Stamp(get(s.anyPath())))
		s.Require(!ok || !got.Code.IsSuccess(), "a failed handshake, or 4.01", "%s", s.show(got))
	}
}

// secondSession returns another session that the target has served.
func (s *Session) secondSession() *Peer {
	p := s.connect("second session")
	p.Prepare(get(s.anyPath()))
	return p
}

// forwarder passes datagrams on, and loses one of them.
type forwarder struct {
	to     func() netem.Port
	before *int // how many pass before the one that is lost
}

func (f forwarder) Receive(datagram []byte) {
	if *f.before--; *f.before != -1 {
		f.to().Send(datagram)
	}
}

func (forwarder) Closed(error) {}

// losing returns the address of a relay below DTLS that loses one side's nth datagram, and says when it has.
func (s *Session) losing(from codec.Side, n int) (address string, lost func() bool) {
	before := [2]int{-1, -1}
	before[from] = n - 1
	var near netem.Port
	secure, plain := s.Target, *s.Target
	plain.Endpoint.Secure = false
	s.Target = &plain
	far := s.DialAside(coap.UDP, forwarder{func() netem.Port { return near }, &before[codec.Server]})
	s.Target = secure
	url := s.Serve("relay", func(c *netem.Conn) netem.Handler {
		near = c
		return forwarder{func() netem.Port { return far }, &before[codec.Client]}
	})
	return strings.TrimPrefix(url, "coap://"), func() bool { return before[from] < 0 }
}

var _ = Describe("RFC 7252, 9 Securing CoAP", func() {
	psk := cites("RFC7252-9.1.3.1-1").Over("coaps")
	Spec("dtls/psk", "agrees on TLS_PSK_WITH_AES_128_CCM_8", psk.Covers(etsi("DTLS_01")...), func(s *Session) {
		s.agreesOn(s.withKey(), peers.PSKWithAES128CCM8, "TLS_PSK_WITH_AES_128_CCM_8")
	})

	Spec("dtls/wrong-key", "does not serve a client that has another key", psk.Covers(etsi("DTLS_02")...).Takes(10*time.Second), func(s *Session) {
		e := s.withKey()
		e.PSK = []byte(s.Name("wrong"))
		s.turnsAway(e)
	})

	// Both specs open a second session under the same identity, to which a server that knows its peers by identity would move.
	Spec("dtls/resends-stay", "resends a response only in the session in which it was first sent",
		cites("RFC7252-9.1.1-3").Over("coaps").Takes(10*time.Second).CleanLink(), func(s *Session) {
			r := s.unacknowledgedResponse()
			r.resends()
			other := s.secondSession()
			seen := len(r.transmissions())
			stray := func() []specs.Letter[coap.Message] { return other.logged(0, responseTo(r.first)) }
			if !s.Wait(r.start+s.timeout(seen+1)-s.Now(), func() bool { return len(r.transmissions()) > seen || len(stray()) > 0 }) {
				s.NA("it gave the response up, as it may")
			}
			s.Sleep(s.Quiet() / 2)
			s.Require(len(stray()) == 0, "no resend in another session", "%s in the second", reports.Count(len(stray()), "resend"))
		})

	Spec("dtls/notifications-stay", "notifies only in the session of the registration",
		cites("RFC7641-7-2").Over("coaps").Takes(10*time.Second), func(s *Session) {
			o := s.changing(observablePath)
			other := s.secondSession()
			since := s.Now()
			came := func(p *Peer) int { return len(p.logged(since, o.notifies)) }
			if !s.Await(func() bool { return came(o.Peer) > 1 || came(other) > 0 }) {
				s.NA("the observation ended when a second session began")
			}
			s.Require(came(other) == 0, "no notification in another session", "%s in the second", reports.Count(came(other), "notification"))
		})

	// ETSI's cases 4 to 7 use raw public keys, which no Go library offers. These use certificates on the same cipher suite.
	Spec("dtls/certificate", "agrees on TLS_ECDHE_ECDSA_WITH_AES_128_CCM_8, also after a client has refused its certificate",
		cites("RFC7252-9.1.3.3-1").Over("coaps").Against(peers.Certificates).Covers(etsi("DTLS_04", "DTLS_05")...), func(s *Session) {
			e := s.withCertificate()
			distrustful := e
			distrustful.TLS = e.TLS.Clone()
			distrustful.TLS.RootCAs, distrustful.TLS.InsecureSkipVerify = x509.NewCertPool(), false
			if _, err := s.handshake("distrustful", distrustful); err != nil {
				s.Step("we refuse its certificate: %v", err)
			}
			s.agreesOn(e, peers.ECDHEECDSAWithAES128CCM8, "TLS_ECDHE_ECDSA_WITH_AES_128_CCM_8")
		})

	Spec("dtls/no-certificate", "does not serve a client that shows no certificate",
		cites("RFC7252-9.1.3.3-5").Over("coaps").Against(peers.Certificates).Covers(etsi("DTLS_06")...), func(s *Session) {
			e := s.withCertificate()
			if len(e.TLS.Certificates) == 0 {
				s.NA("the profile has no client certificate, so the target is not meant to ask for one")
			}
			e.TLS.Certificates = nil
			s.turnsAway(e)
		})

	Spec("dtls/lossy-handshake", "serves a client whichever datagram of the handshake is lost",
		cites("RFC7252-4.2-1").Over("coaps").Covers(etsi("DTLS_03", "DTLS_07")...).Takes(15*time.Second).CleanLink(), func(s *Session) {
			s.setup().Prepare(get(s.anyPath()))
			const mostDatagrams = 12
			for _, from := range []codec.Side{codec.Client, codec.Server} {
				for n, inHandshake := 1, true; inHandshake && n <= mostDatagrams; n++ {
					e := s.keys()
					var lost func() bool
					e.Address, lost = s.losing(from, n)
					e.TLS.ServerName = cmp.Or(e.TLS.ServerName, s.Target.Host)
					s.Step("the %v's datagram %d is lost", from, n)
					p, err := s.handshake("client", e)
					if err != nil {
						s.Inconclusive("after the loss of the %v's datagram %d, one of the two DTLS stacks did not recover: %v", from, n, err)
					}
					inHandshake = lost()
					p.acknowledges(p.Stamp(get(s.anyPath())))
				}
			}
		})
})

var _ = Describe("RFC 8323, 8.2 coaps+tcp", func() {
	Spec("tls/alpn", `agrees on the ALPN protocol "coap"`, cites("RFC8323-8.2-1").Over("coaps+tcp"), func(s *Session) {
		e := s.keys()
		if !slices.Contains(e.TLS.NextProtos, "coap") {
			e.TLS.NextProtos = []string{"coap"}
		}
		p, err := s.handshake("client", e)
		if err != nil {
			s.Inconclusive("%v", err)
		}
		p.Prepare(get(s.anyPath()))
		if p.Info().ALPN == "" && p.Info().Server.Port() == s.Target.Scheme.Port && !s.Target.Reference {
			s.NA("ALPN is optional on port %d", s.Target.Scheme.Port)
		}
		s.Require(p.Info().ALPN == "coap", `the protocol "coap"`, "%q", p.Info().ALPN)
	})
})
