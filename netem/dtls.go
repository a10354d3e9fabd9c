package netem

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/pion/dtls/v3"
	dtlsnet "github.com/pion/dtls/v3/pkg/net"
)

// The CCM_8 suites are the ones that RFC 7252 9.1.3 makes mandatory.
var (
	pskSuites = []dtls.CipherSuiteID{
		dtls.TLS_PSK_WITH_AES_128_CCM_8, dtls.TLS_PSK_WITH_AES_128_CCM,
		dtls.TLS_PSK_WITH_AES_128_GCM_SHA256, dtls.TLS_PSK_WITH_AES_128_CBC_SHA256,
	}
	certificateSuites = []dtls.CipherSuiteID{
		dtls.TLS_ECDHE_ECDSA_WITH_AES_128_CCM_8, dtls.TLS_ECDHE_ECDSA_WITH_AES_128_CCM,
		dtls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256, dtls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
		dtls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384, dtls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
	}
)

func dialDTLS(ctx context.Context, e Endpoint, raw net.Conn) (net.Conn, error) {
	var options []dtls.ClientOption
	if e.PSK != nil {
		options = append(options, dtls.WithCipherSuites(pskSuites...), dtls.WithPSKIdentityHint([]byte(e.PSKIdentity)),
			dtls.WithPSK(func([]byte) ([]byte, error) { return e.PSK, nil }))
	} else {
		config := clientTLS(e)
		options = append(options, dtls.WithCipherSuites(certificateSuites...), dtls.WithRootCAs(config.RootCAs),
			dtls.WithServerName(config.ServerName), dtls.WithInsecureSkipVerify(config.InsecureSkipVerify))
		if len(config.Certificates) > 0 {
			options = append(options, dtls.WithCertificates(config.Certificates...))
		}
	}
	if e.CipherSuite != 0 {
		options = append(options, dtls.WithCipherSuites(dtls.CipherSuiteID(e.CipherSuite)))
	}
	conn, err := dtls.ClientWithOptions(dtlsnet.PacketConnFromConn(raw), raw.RemoteAddr(), options...)
	if err != nil {
		return nil, err
	}
	return conn, conn.HandshakeContext(ctx)
}

func listenDTLS(e Endpoint) (net.Listener, error) {
	addr, err := net.ResolveUDPAddr("udp", e.Address)
	if err != nil {
		return nil, err
	}
	var options []dtls.ServerOption
	var suites []dtls.CipherSuiteID
	if e.PSK != nil {
		suites = append(suites, pskSuites...)
		options = append(options, dtls.WithPSK(func(identity []byte) ([]byte, error) {
			if e.PSKIdentity != "" && string(identity) != e.PSKIdentity {
				return nil, errors.New("unknown PSK identity")
			}
			return e.PSK, nil
		}))
	}
	if e.TLS != nil && len(e.TLS.Certificates) > 0 {
		suites = append(suites, certificateSuites...)
		options = append(options, dtls.WithCertificates(e.TLS.Certificates...))
		if e.TLS.ClientAuth == tls.RequireAndVerifyClientCert {
			options = append(options, dtls.WithClientAuth(dtls.RequireAndVerifyClientCert), dtls.WithClientCAs(e.TLS.ClientCAs))
		}
	}
	return dtls.ListenWithOptions("udp", addr, append(options, dtls.WithCipherSuites(suites...))...)
}
