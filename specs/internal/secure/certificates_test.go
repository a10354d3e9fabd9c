package secure_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/certs"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	_ "github.com/mqdrill/mqdrill/specs/all"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// talk is a device that connects and sends a packet.
func talk(t *testing.T, e netem.Endpoint, packet string) {
	loop := netem.NewReal(t.Context())
	defer loop.Close()
	conn := netem.Sockets{Loop: loop}.Dial(e, nil)
	defer conn.Discard()
	conn.Send([]byte(packet))
	loop.Run(time.Minute, conn.Finished)
}

// forger stands for a device that does not check the handshake's signature, which no Go library can be made to do:
// the spec's wrong signature comes out right.
type forger struct{ *ecdsa.PrivateKey }

func (f forger) Sign(random io.Reader, digest []byte, options crypto.SignerOpts) ([]byte, error) {
	digest[0]--
	return f.PrivateKey.Sign(random, digest, options)
}

func TestDevicesAreJudgedByTheServersTheyAccept(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	err := certs.Write(dir)
	ca, loadErr := tls.LoadX509KeyPair(filepath.Join(dir, "ca.crt"), filepath.Join(dir, "ca.key"))
	if err := errors.Join(err, loadErr); err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(ca.Leaf)
	profile := fmt.Sprintf("tls: {cert: %q, key: %[1]q}\nfixtures: {expired_certificate: %q, misnamed_certificate: %q}\n",
		filepath.Join(dir, "server.pem"), filepath.Join(dir, "expired.pem"), filepath.Join(dir, "misnamed.pem"))

	const connect, get = "\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01a", "\x40\x01\x12\x34"
	var wg sync.WaitGroup
	for url, packet := range map[string]string{"mqtts://127.0.0.1:1?version=3.1.1": connect, "mqtt+wss://127.0.0.1:1?version=3.1.1": connect, "coaps://127.0.0.1:1": get} {
		for _, careless := range []bool{false, true} {
			listening := target(t, url, profile+"timing: {patience: "+map[bool]string{false: "300ms", true: "30s"}[careless]+"}")
			listening.Side, listening.Endpoint.Address = codec.Client, "127.0.0.1:0"
			device := listening.Endpoint
			device.TLS = &tls.Config{RootCAs: roots, ServerName: "localhost", InsecureSkipVerify: careless}
			if pair := &listening.Endpoint.TLS.Certificates[0]; careless {
				pair.PrivateKey = forger{pair.PrivateKey.(*ecdsa.PrivateKey)}
			}
			for _, spec := range secureSpecs(listening) {
				if !strings.Contains(spec.ID, "/certificate/") {
					continue
				}
				wg.Go(func() {
					o := specs.Job{Spec: spec, Target: listening, Announce: func(text string) {
						e := device
						e.Address = regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(text)
						go talk(t, e, packet)
					}}.Run(t.Context())
					leaked := len(o.Failures) > 0 && o.Failures[0].Impact == reports.Leak
					if careless && !leaked || !careless && o.Verdict != reports.Pass {
						t.Errorf("%s, careless: %t: %s", url, careless, spectest.Explain(o))
					}
				})
			}
		}
	}
	wg.Wait()
}

func TestEverySuiteHasTheSpecsOfItsSecureSchemes(t *testing.T) {
	for _, suite := range protocols.Table() {
		for _, scheme := range suite.Schemes {
			var counts, want [2]int
			for _, spec := range protocols.AllSpecs(suite) {
				if spec.Secure && !strings.Contains(spec.ID, "/tls/") && slices.Contains(spec.Schemes, scheme.Name) {
					counts[spec.Side]++
				}
			}
			if scheme.Secure {
				want[codec.Client] = 4
			}
			if scheme.Secure && scheme.Transport == netem.UDP {
				want = [2]int{codec.Client: 34, codec.Server: 31}
			}
			if counts != want {
				t.Errorf("%s over %s has %v specs of clients and servers, want %v", suite.Name, scheme.Name, counts, want)
			}
		}
	}
}
