package capture_test

import (
	"bytes"
	"compress/flate"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/capture"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
	"github.com/mqdrill/mqdrill/netem"
)

const (
	upgradeRequest  = "GET /mqtt HTTP/1.1\r\nHost: a\r\nUpgrade: WebSocket\r\nSec-WebSocket-Protocol: mqtt, x\r\n\r\n"
	upgradeResponse = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nSec-WebSocket-Protocol: mqtt\r\n\r\n"
)

func wsFrame(first byte, masked bool, payload []byte) []byte {
	frame := []byte{first, byte(len(payload))}
	if len(payload) > 125 {
		frame = binary.BigEndian.AppendUint16([]byte{first, 126}, uint16(len(payload)))
	}
	if !masked {
		return append(frame, payload...)
	}
	frame[1] |= 0x80
	frame = append(frame, 1, 2, 3, 4)
	for i, b := range payload {
		frame = append(frame, b^byte(i%4+1))
	}
	return frame
}

// upgraded opens a WebSocket, on which the client then sends its bytes three to a segment.
func upgraded(f *capturetest.Flow, frames ...[]byte) [][]byte {
	out := append(f.Handshake(), f.Send(client, []byte(upgradeRequest)), f.Send(server, []byte(upgradeResponse)))
	for segment := range slices.Chunk(slices.Concat(frames...), 3) {
		out = append(out, f.Send(client, segment))
	}
	return out
}

func TestWebSocket(t *testing.T) {
	long := publish(strings.Repeat("x", 200))
	r := mustRead(t, capturetest.File(upgraded(newFlow(),
		wsFrame(0x02, true, connect[:5]), wsFrame(0x89, true, []byte("ping")), wsFrame(0x80, true, connect[5:]),
		wsFrame(0x82, true, nil), wsFrame(0x81, true, slices.Concat(long, long)), wsFrame(0x88, true, nil))...))
	r.want(t, "fragments", ">CONNECT >PUBLISH >PUBLISH >close")
	if f := r.flows[0]; f.Transport != netem.WebSocket || f.Subprotocol != "mqtt" || len(f.Offered) != 2 || r.events[1].Text || !r.events[2].Text {
		t.Errorf("%+v", f.Info)
	}

	var packed bytes.Buffer
	deflater, _ := flate.NewWriter(&packed, flate.BestCompression)
	var messages [][]byte
	for _, p := range [][]byte{connect, long, long} { // the last refers back to the one before
		if _, err := deflater.Write(p); errors.Join(err, deflater.Flush()) != nil {
			t.Fatal(err)
		}
		messages = append(messages, wsFrame(0xc2, true, packed.Bytes()[:packed.Len()-4]))
		packed.Reset()
	}
	mustRead(t, capturetest.File(upgraded(newFlow(), messages...)...)).want(t, "compressed", ">CONNECT >PUBLISH >PUBLISH")

	f := newFlow()
	mustRead(t, capturetest.File(f.Send(client, wsFrame(0x82, true, long)), f.Send(server, wsFrame(0x82, false, long)))).
		want(t, "without its start", ">PUBLISH <PUBLISH")
}

// tapped is one end of a connection in memory whose writes become segments.
type tapped struct {
	net.Conn
	wrote func([]byte)
}

func (c tapped) Write(b []byte) (int, error) {
	c.wrote(b)
	return c.Conn.Write(b)
}

// overTLS lets Go's own client and server say their lines in turn, and returns the frames and the key log.
func overTLS(t *testing.T, config *tls.Config, lines ...[]byte) (frames [][]byte, keyLog string) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	var log strings.Builder
	var mu sync.Mutex
	f := newFlow()
	frames = f.Handshake()
	tap := func(c net.Conn, from codec.Side) net.Conn {
		return tapped{c, func(b []byte) {
			mu.Lock()
			defer mu.Unlock()
			for segment := range slices.Chunk(b, 100) {
				frames = append(frames, f.Send(from, segment))
			}
		}}
	}
	a, b := net.Pipe()
	config.InsecureSkipVerify, config.KeyLogWriter = true, &log
	ends := [2]*tls.Conn{tls.Client(tap(a, client), config),
		tls.Server(tap(b, server), &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}})}
	var wg sync.WaitGroup
	for side, end := range ends {
		wg.Go(func() {
			for i, line := range lines {
				do := end.Write
				if i%2 != side {
					do = func(b []byte) (int, error) { return io.ReadFull(end, make([]byte, len(b))) }
				}
				if _, err := do(line); err != nil {
					t.Error(err)
					_ = end.NetConn().Close()
					return
				}
			}
		})
	}
	wg.Wait()
	return frames, log.String()
}

func withKeys(t *testing.T, frames [][]byte, keyLog string) result {
	t.Helper()
	keys, err := capture.ReadKeyLog(strings.NewReader(keyLog))
	if err != nil {
		t.Fatal(err)
	}
	r, err := read(capturetest.File(frames...), capture.Options{Keys: keys})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestTLS(t *testing.T) {
	const all = ">CONNECT <CONNACK >PUBLISH <PUBLISH >PUBLISH"
	lines := [][]byte{connect, connack, publish(strings.Repeat("x", 40_000)), publish("b"), publish("c")}
	tls12 := func(suite uint16) *tls.Config {
		return &tls.Config{MaxVersion: tls.VersionTLS12, CipherSuites: []uint16{suite}}
	}
	for name, config := range map[string]*tls.Config{
		"1.3":          {},
		"1.2 AES-128":  tls12(tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256),
		"1.2 AES-256":  tls12(tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384),
		"1.2 ChaCha20": tls12(tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256),
	} {
		frames, keyLog := overTLS(t, config, lines...)
		r := withKeys(t, frames, "\ufeff# a comment\r\n"+strings.ReplaceAll(keyLog, "\n", "\r\n"))
		if r.want(t, name, all); !t.Failed() && (!r.flows[0].Secure || r.flows[0].Midstream) {
			t.Errorf("%s: %+v", name, r.flows[0])
		}
		withKeys(t, slices.Delete(slices.Clone(frames), 100, 101), keyLog).want(t, name+" with a gap", ">CONNECT <CONNACK >gap <PUBLISH >PUBLISH")
	}

	frames, keyLog := overTLS(t, &tls.Config{}, []byte(upgradeRequest), []byte(upgradeResponse), wsFrame(0x82, true, connect))
	withKeys(t, frames, keyLog).want(t, "WebSocket", ">CONNECT")

	le := binary.LittleEndian
	file := slices.Concat(section(le, 101), block(le, 10, words(le, 0x544c534b, uint32(len(keyLog))), []byte(keyLog)))
	for _, frame := range frames {
		file = append(file, packetBlock(le, 0, 0, "", frame)...)
	}
	mustRead(t, file).want(t, "secrets within the file", ">CONNECT")

	mustRead(t, capturetest.File(frames...)).want(t, "no keys", "[1: TLS, and no key log was given]")
	withKeys(t, frames, "CLIENT_RANDOM "+strings.Repeat("00", 32)+" 00").want(t, "other keys", "[1: TLS whose secrets are not in the key log]")
	swapped := strings.NewReplacer("CLIENT_", "SERVER_", "SERVER_", "CLIENT_").Replace(keyLog)
	withKeys(t, frames, swapped).want(t, "wrong keys", "[1: TLS whose secrets in the key log do not decrypt it]")
	frames, keyLog = overTLS(t, tls12(tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA), connect)
	withKeys(t, frames, keyLog).want(t, "CBC", "[1: TLS with TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA, which is no AEAD suite that mqdrill decrypts]")
}

func TestWhatIsNoKeyLog(t *testing.T) {
	for content, want := range map[string]string{"": "not a TLS key log", "-----BEGIN EC PRIVATE KEY-----": "private key"} {
		if _, err := capture.ReadKeyLog(strings.NewReader(content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", content, err)
		}
	}
}
