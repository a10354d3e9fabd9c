package interop

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/mqdrill/mqdrill/internal/netem/certs"
)

// knownWith returns the path of a list that holds the OpenSSL build's failures above DTLS, which all builds share, and those of another build.
func knownWith(t *testing.T, openSSL, other string) string {
	shared, sharedErr := os.ReadFile(filepath.Join("expected", openSSL+".known"))
	own, ownErr := os.ReadFile(filepath.Join("expected", other+".known"))
	must(t, errors.Join(sharedErr, ownErr))
	return writeFile(t, "all.known", "%s%s", regexp.MustCompile(`(?m)^.*/dtls/.*$`).ReplaceAll(shared, nil), own)
}

// coapCertifyLibcoapBuilds completes what [TestCoAP] does with the OpenSSL build and a pre-shared key.
func coapCertifyLibcoapBuilds(t *testing.T) {
	serverWithCertificates := func(build, name string, minPass int, args ...string) func(*testing.T) {
		return func(t *testing.T) {
			p := ownPeer(t, coapServerWith(build, "-c", "server.crt", "-j", "server.key", "-C", "ca.crt"))
			profile := writeFile(t, "p.yaml", "tls: {ca: %s, cert: %s, key: %s}\n", p.Path("ca.crt"), p.Path("client.crt"), p.Path("client.key"))
			certify(t, name, minPass, append(args, "-p", profile, "--only", "coap/dtls/*", "--only", "coap/tls/*", "--only", "coap/methods/get",
				p.URL("coaps"), p.URL("coaps+tcp"))...)
		}
	}
	clientWithCertificates := func(build, name string) func(*testing.T) {
		return func(t *testing.T) {
			dir := t.TempDir()
			must(t, certs.Write(dir))
			profile := writeFile(t, "p.yaml", "tls: {cert: %s/server.crt, key: %[1]s/server.key}\n"+
				"fixtures: {expired_certificate: %[1]s/expired.pem, misnamed_certificate: %[1]s/misnamed.pem}\n", dir)
			command := need(t, "coap-client-"+build) + " -C " + dir + "/ca.crt -c " + dir + "/client.pem {url}/test"
			certify(t, name, 20, "-p", profile, "--only", "coap/client/dtls/*", "--only", "coap/client/certificate/*",
				"--listen", "coaps://localhost:0", "--exec", command)
		}
	}
	var wg sync.WaitGroup
	for name, run := range map[string]func(*testing.T){
		"openssl-server-certificates": serverWithCertificates("openssl", "coap-libcoap-certificates", 25),
		"openssl-client-certificates": clientWithCertificates("openssl", "coap-libcoap-client-certificates"),
		// dtls/lost-last-flight shows why lossy-handshake would take minutes.
		"gnutls-server-certificates": serverWithCertificates("gnutls", "coap-libcoap-gnutls", 20, "--skip", "coap/dtls/lossy-handshake"),
		"gnutls-client-certificates": clientWithCertificates("gnutls", "coap-libcoap-gnutls-client"),
		"gnutls-server": func(t *testing.T) {
			p := ownPeer(t, coapServerWith("gnutls", "-d", "500", "-k", "secret"))
			profile := writeFile(t, "p.yaml", coapWritable+"tls: {psk_identity: mqdrill, psk: secret}\n")
			certify(t, "coap-libcoap-gnutls", 85, "--known", knownWith(t, "coap-libcoap-udp", "coap-libcoap-gnutls"),
				"-p", profile, "--skip", "coap/*backoff/*", p.URL("coaps"))
		},
		"gnutls-client": func(t *testing.T) {
			profile := writeFile(t, "p.yaml", "tls: {psk_identity: device, psk: sesame}\n")
			certify(t, "coap-libcoap-gnutls-client", 45, "--known", knownWith(t, "coap-libcoap-client", "coap-libcoap-gnutls-client"),
				"-p", profile, "--skip", "coap/client/backoff/*", "--listen", "coaps://"+loopback(freePort()),
				"--exec", need(t, "coap-client-gnutls")+" -u device -k sesame {url}/test")
		},
	} {
		wg.Go(func() { t.Run(name, run) })
	}
	wg.Wait()
}
