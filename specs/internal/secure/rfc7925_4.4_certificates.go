package secure

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

var (
	expiredCertificate  = specs.Fixture("expired_certificate", "", "a PEM file with a server's key and certificate, which is like tls.cert but has expired")
	misnamedCertificate = specs.Fixture("misnamed_certificate", "", "a PEM file with a server's key and certificate, which is like tls.cert but for another name")
)

func describeCertificates(dsl *specs.DSL[*session]) {
	schemes := secureSchemes(dsl.Suite(), func(specs.Scheme) bool { return true })
	clientSpec := dsl.ClientSpec
	cites := func(ids ...string) specs.Traits { return specs.Cites(ids...).OverSecure(schemes...).CleanLink() }

	clientSpec("client/certificate/unknown", "refuses a server whose certificate no authority of its own has issued",
		cites("RFC7925-4.4-1", "coap:RFC7252-9.1.3.3-5", "amqp10:AMQP10-5.2-2"), func(s *session) {
			s.expectRefusal(selfSigned(s.certificate().Leaf), "that we signed ourselves")
		})

	clientSpec("client/certificate/wrong-key", "refuses a server that has the right certificate and not its key", cites("RFC7925-4.4-2"), func(s *session) {
		certificate := s.certificate()
		certificate.PrivateKey = wrongKey{certificate.PrivateKey.(crypto.Signer)}
		s.expectRefusal(certificate, "whose key did not sign the handshake")
	})

	clientSpec("client/certificate/wrong-name", "refuses a server whose certificate is for another name",
		cites("RFC7925-4.4.1-1", "coap:RFC7252-9.1.3.3-6"), func(s *session) {
			ours, other := s.certificate().Leaf, s.load(misnamedCertificate)
			s.Assume(!sharesName(ours, other.Leaf) && !expired(other.Leaf), "a valid certificate with none of the names of tls.cert", "fixtures.misnamed_certificate")
			s.expectRefusal(other, "for another name")
		})

	clientSpec("client/certificate/expired", "refuses a server whose certificate has expired",
		cites("RFC7925-4.4.4-1", "coap:RFC7252-9.1.3.3-4"), func(s *session) {
			ours, old := s.certificate().Leaf, s.load(expiredCertificate)
			s.Assume(sharesName(ours, old.Leaf) && expired(old.Leaf), "an expired certificate with a name of tls.cert", "fixtures.expired_certificate")
			s.expectRefusal(old, "that expired on "+old.Leaf.NotAfter.Format(time.DateOnly))
		})
}

// certificate returns the one that the device has been seen to accept.
func (s *session) certificate() tls.Certificate {
	config := s.Target.Endpoint.TLS
	if config == nil || len(config.Certificates) == 0 {
		s.NA("the profile uses a pre-shared key")
	}
	return config.Certificates[0]
}

// load reads a fixture's certificate. It must be from the issuer of ours, or a refusal would show nothing.
func (s *session) load(fixture *specs.Setting) tls.Certificate {
	path := s.Target.Profile.Resolve(s.Need(fixture))
	loaded, err := tls.LoadX509KeyPair(path, path)
	s.Assume(err == nil, "a key and a certificate in fixtures."+fixture.Key, "%v", err)
	sameIssuer := slices.Equal(loaded.Leaf.RawIssuer, s.certificate().Leaf.RawIssuer)
	s.Assume(sameIssuer, "a certificate from the issuer of tls.cert in fixtures."+fixture.Key, "one from %s", loaded.Leaf.Issuer)
	return loaded
}

// expectRefusal shows the device a certificate, and requires it to send nothing. The handshake may succeed, as some clients check only after it.
func (s *session) expectRefusal(certificate tls.Certificate, what string) {
	key := &watchedKey{Signer: certificate.PrivateKey.(crypto.Signer)}
	certificate.PrivateKey = key
	target := *s.Target
	target.Endpoint.TLS = target.Endpoint.TLS.Clone()
	target.Endpoint.TLS.Certificates, target.Endpoint.TLS.SessionTicketsDisabled = []tls.Certificate{certificate}, true
	s.Target = &target

	var heard listener
	if s.Accept("device", 0, heard.accept) == nil {
		s.Wait(s.Initiative(), func() bool { return key.used.Load() || s.Exited() || len(s.Events()) > 0 })
	}
	s.AcceptRest("device", heard.accept)
	s.Wait(min(s.Initiative(), s.Patience()), func() bool { return heard.packets > 0 || s.Exited() })
	if heard.packets > 0 && !key.used.Load() {
		s.NA("the device uses a pre-shared key")
	}
	s.Assume(key.used.Load(), "a handshake that gets as far as our certificate", "none")
	s.Require(heard.packets == 0, "no packet for such a server", "the device talks to a server with a certificate %s", what)
}

// listener counts the packets of all a device's connections.
type listener struct{ packets int }

func (l *listener) accept(*netem.Conn) netem.Handler { return l }
func (l *listener) Receive([]byte)                   { l.packets++ }
func (*listener) Closed(error)                       {}

// watchedKey shows whether a handshake got as far as its certificate.
type watchedKey struct {
	crypto.Signer
	used atomic.Bool
}

func (k *watchedKey) Sign(random io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	k.used.Store(true)
	return k.Signer.Sign(random, digest, options)
}

// wrongKey makes signatures that are well-formed and, like those of another key, do not verify.
type wrongKey struct{ crypto.Signer }

func (k wrongKey) Sign(random io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	digest = slices.Clone(digest)
	digest[0]++
	return k.Signer.Sign(random, digest, options)
}

// selfSigned returns a certificate with the names and dates of another, and a new key of its kind.
func selfSigned(like *x509.Certificate) tls.Certificate {
	var key crypto.Signer
	var keyErr error
	if like.PublicKeyAlgorithm == x509.RSA {
		key, keyErr = rsa.GenerateKey(rand.Reader, 2048)
	} else {
		key, keyErr = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	if keyErr != nil {
		panic(keyErr)
	}
	template := &x509.Certificate{
		RawSubject: like.RawSubject, DNSNames: like.DNSNames, IPAddresses: like.IPAddresses, URIs: like.URIs,
		NotBefore: like.NotBefore, NotAfter: like.NotAfter, KeyUsage: like.KeyUsage, ExtKeyUsage: like.ExtKeyUsage,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

func expired(c *x509.Certificate) bool { return time.Now().After(c.NotAfter) }

// sharesName reports whether other is valid for a name of ours. The Common Name counts in a certificate that has no other.
func sharesName(ours, other *x509.Certificate) bool {
	names := slices.Clone(ours.DNSNames)
	for _, ip := range ours.IPAddresses {
		names = append(names, ip.String())
	}
	if names == nil {
		names = []string{ours.Subject.CommonName}
	}
	return slices.ContainsFunc(names, func(name string) bool {
		return other.VerifyHostname(name) == nil || len(other.DNSNames) == 0 && other.Subject.CommonName == name
	})
}
