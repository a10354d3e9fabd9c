package coap

import (
	"cmp"
	"crypto/tls"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// tryHandshake connects with a changed copy of the target's endpoint.
func (s *session) tryHandshake(label string, e netem.Endpoint) (*peer, error) {
	p := s.newPeer()
	conn, err := s.DialEndpoint(e, label, p)
	if err != nil {
		return nil, err
	}
	p.Conn = conn
	return p.greet(), nil
}

// keys returns a copy of the target's endpoint that may be changed.
func (s *session) keys() netem.Endpoint {
	e := s.Target.Endpoint
	e.TLS = cmp.Or(e.TLS, new(tls.Config)).Clone()
	return e
}

// withKey returns the endpoint in PreSharedKey mode, having shown that it serves us.
func (s *session) withKey() netem.Endpoint {
	if s.Target.Endpoint.PSK == nil {
		s.NA("the profile has no pre-shared key")
	}
	s.setup().ping()
	return s.keys()
}

// withCertificate returns the endpoint in Certificate mode, having shown that it serves us.
func (s *session) withCertificate() netem.Endpoint {
	if s.Target.Endpoint.PSK != nil && !s.Target.Reference {
		s.NA("the profile uses a pre-shared key")
	}
	s.setup().ping()
	return s.keys()
}

// expectCipherSuite requires the server to serve a client that offers only one cipher suite.
func (s *session) expectCipherSuite(e netem.Endpoint, suite uint16, name string) {
	e.CipherSuite = suite
	p, err := s.tryHandshake("one suite", e)
	s.Require(err == nil, "a handshake with "+name, "%v", err)
	p.expectResponse(get(s.anyPath()))
}

// expectRefusal requires the server not to serve a stranger.
func (s *session) expectRefusal(e netem.Endpoint) {
	if p, err := s.tryHandshake("stranger", e); err == nil {
		got, _ := p.request(get(s.anyPath()))
		s.Expect(got).NotTo(s.beSuccess(), "a failed handshake, or 4.01")
	}
}

// forwarder passes datagrams on, and loses one of them.
type forwarder struct {
	to     func() netem.Port
	before *int // how many pass before the one that is lost
}

func (f forwarder) Receive(datagram []byte) {
	*f.before--
	if *f.before != -1 {
		f.to().Send(datagram)
	}
}

func (forwarder) Closed(error) {}

// losing returns an endpoint that leads through a relay below DTLS, which loses one side's nth datagram, and says when it has.
func (s *session) losing(from codec.Side, n int) (e netem.Endpoint, lost func() bool) {
	before := [2]int{-1, -1}
	before[from] = n - 1
	var near netem.Port
	secure, plain := s.Target, *s.Target
	plain.Endpoint.Secure = false
	s.Target = &plain
	far := s.DialAside(s.Target, coap.UDP, forwarder{func() netem.Port { return near }, &before[codec.Server]})
	s.Target = secure
	url := s.Serve("relay", func(c *netem.Conn) netem.Handler {
		near = c
		return forwarder{func() netem.Port { return far }, &before[codec.Client]}
	})
	e = s.keys()
	e.Address, e.HandshakeTime = strings.TrimPrefix(url, "coap://"), s.Patience()
	e.TLS.ServerName = cmp.Or(e.TLS.ServerName, s.Target.Host)
	return e, func() bool { return before[from] < 0 }
}
