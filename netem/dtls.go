package netem

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/pion/dtls/v3"
)

// maxRecord is the longest datagram that pion/dtls reads.
const maxRecord = 8 << 10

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

// dial opens the association's socket, and shakes hands over it.
func (a *association) dial(e Endpoint) (*wire, error) {
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	raw, err := dialUDP(ctx, e)
	if err != nil {
		return nil, err
	}
	a.local, a.remote = raw.LocalAddr(), raw.RemoteAddr()
	a.release = func() { _ = raw.Close() }
	a.transmit = func(datagram []byte) {
		if _, err := raw.Write(datagram); errors.Is(err, syscall.ECONNREFUSED) {
			a.fail(err)
		}
	}
	conn, err := dtls.ClientWithOptions(a, a.remote, clientOptions(e)...)
	if err == nil {
		go a.readAll(raw)
		err = a.shakeHands(conn)
	}
	if err != nil {
		a.release()
		return nil, fmt.Errorf("DTLS handshake: %w", err)
	}
	return plainWire(conn, conn), nil
}

func (a *association) readAll(raw net.Conn) {
	buf := make([]byte, maxRecord)
	for {
		n, err := raw.Read(buf)
		if err != nil {
			a.fail(err)
			return
		}
		a.arrive(buf[:n])
	}
}

func clientOptions(e Endpoint) []dtls.ClientOption {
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
	if e.Sessions != nil {
		options = append(options, dtls.WithSessionStore(e.Sessions))
	}
	if e.ConnectionIDs {
		options = append(options, dtls.WithConnectionIDGenerator(dtls.RandomCIDGenerator(len(connectionID{}))))
	}
	if e.CipherSuite != 0 {
		options = append(options, dtls.WithCipherSuites(dtls.CipherSuiteID(e.CipherSuite)))
	}
	return options
}

func serverOptions(e Endpoint) []dtls.ServerOption {
	options := []dtls.ServerOption{dtls.WithSessionStore(e.Sessions), dtls.WithInsecureSkipVerifyHello(e.NoCookie)}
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
	return append(options, dtls.WithCipherSuites(suites...))
}
