package capture_test

import (
	"errors"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/pion/dtls/v3"
	dtlsnet "github.com/pion/dtls/v3/pkg/net"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
)

func TestDTLS(t *testing.T) {
	for _, suite := range []dtls.CipherSuiteID{dtls.TLS_PSK_WITH_AES_128_CCM_8, dtls.TLS_PSK_WITH_AES_128_GCM_SHA256} {
		var frames [][]byte
		var mu sync.Mutex
		var keyLog strings.Builder
		f := capturetest.NewFlow("10.0.0.7:50122", "10.0.0.1:5684")
		tap := func(c net.Conn, from codec.Side) net.PacketConn {
			return dtlsnet.PacketConnFromConn(tapped{c, func(b []byte) {
				mu.Lock()
				defer mu.Unlock()
				frames = append(frames, f.Datagram(from, b))
			}})
		}
		a, b := net.Pipe()
		psk, suites := dtls.WithPSK(func([]byte) ([]byte, error) { return []byte("key"), nil }), dtls.WithCipherSuites(suite)
		device, errDevice := dtls.ClientWithOptions(tap(a, client), a.RemoteAddr(), psk, suites, dtls.WithPSKIdentityHint([]byte("id")), dtls.WithKeyLogWriter(&keyLog))
		origin, errOrigin := dtls.ServerWithOptions(tap(b, server), b.RemoteAddr(), psk, suites)
		if err := errors.Join(errDevice, errOrigin); err != nil {
			t.Fatal(err)
		}
		go func() {
			if _, err := origin.Read(make([]byte, 100)); err == nil {
				_, _ = origin.Write(coapAck) // the device's Read reports it
			}
		}()
		_, errWrite := device.Write(coapGet)
		_, errRead := device.Read(make([]byte, 100))
		if err := errors.Join(errWrite, errRead); err != nil {
			t.Fatal(err)
		}
		_, _ = device.Close(), origin.Close()

		mu.Lock()
		withKeys(t, frames, keyLog.String()).want(t, suite.String(), ">10 <11")
		mustRead(t, capturetest.File(frames...)).want(t, "no keys", "[1: DTLS, and no key log was given]")
		withKeys(t, frames[3:], keyLog.String()).want(t, "late", "[1: DTLS whose handshake is not in the capture]")
		mu.Unlock()
	}
}
