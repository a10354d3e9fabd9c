package netem_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/netem/certs"
	"github.com/mqdrill/mqdrill/netem"
)

func keys(t *testing.T) (client, server *tls.Config) {
	dir := t.TempDir()
	err := certs.Write(dir)
	ca, caErr := os.ReadFile(filepath.Join(dir, "ca.crt"))
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(ca)
	load := func(name string) *tls.Config {
		pair, loadErr := tls.LoadX509KeyPair(filepath.Join(dir, name+".crt"), filepath.Join(dir, name+".key"))
		if err := errors.Join(err, caErr, loadErr); err != nil {
			t.Fatal(err)
		}
		return &tls.Config{
			Certificates: []tls.Certificate{pair}, RootCAs: pool, ClientCAs: pool,
			ClientAuth: tls.RequireAndVerifyClientCert, NextProtos: []string{"lines"},
		}
	}
	return load("client"), load("server")
}

// connect returns a connection to an echo server on real sockets.
func connect(t *testing.T, loop *netem.Loop, listen, dial netem.Endpoint) (conn *netem.Conn, client, server *end) {
	client, server = new(end), new(end)
	l, err := netem.Sockets{Loop: loop}.Listen(listen, lines{}, func(c *netem.Conn) { server.echo = c; c.Handle(server) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	dial.Address = l.Addr().String()
	conn = netem.Sockets{Loop: loop}.Dial(dial, lines{})
	conn.Handle(client)
	return conn, client, server
}

func TestEveryTransportCarriesPacketsAndItsEnd(t *testing.T) {
	clientKeys, serverKeys := keys(t)
	for name, e := range map[string]netem.Endpoint{
		"tcp":      {},
		"ipv6":     {Address: "[::1]:0"},
		"tls":      {Secure: true},
		"ws":       {Transport: netem.WebSocket, Path: "/x", Subprotocols: []string{"lines"}},
		"wss":      {Transport: netem.WebSocket, Secure: true, Path: "/"},
		"udp":      {Transport: netem.UDP},
		"dtls":     {Transport: netem.UDP, Secure: true},
		"dtls-psk": {Transport: netem.UDP, Secure: true, PSK: []byte("key"), PSKIdentity: "me"},
	} {
		t.Run(name, func(t *testing.T) {
			if e.Address == "" {
				e.Address = "127.0.0.1:0"
			} else if l, err := net.Listen("tcp", e.Address); err != nil || l.Close() != nil {
				t.Skip("no IPv6 on loopback")
			}
			loop := netem.NewReal(t.Context())
			defer loop.Close()
			listen, dial := e, e
			listen.TLS, dial.TLS = serverKeys, clientKeys
			conn, client, server := connect(t, loop, listen, dial)
			want := numbered(20)
			if e.Transport != netem.UDP {
				want = append(want, "BIG "+strings.Repeat("y", 8<<20), "END")
			}
			for _, packet := range want {
				conn.Send([]byte(packet + "\n"))
			}
			loop.Run(time.Minute, func() bool { return len(client.got) == len(want) || client.why != nil })
			if !slices.Equal(client.got, want) {
				t.Fatalf("%d of %d packets came back: %v", len(client.got), len(want), client.why)
			}
			if info := conn.Info(); name == "ws" && info.Subprotocol != "lines" || name == "tls" && info.ALPN != "lines" {
				t.Errorf("nothing was negotiated: %+v", info)
			}
			if e.Transport == netem.UDP {
				return
			}
			conn.Send([]byte("BYE\n"))
			conn.Close()
			loop.Run(time.Minute, func() bool { return server.why != nil })
			if last := server.got[len(server.got)-1]; last != "BYE" || !errors.Is(server.why, io.EOF) {
				t.Errorf("the server's last packet was %.9q, then %v", last, server.why)
			}
		})
	}
}

func TestAResetIsToldFromAClose(t *testing.T) {
	loop := netem.NewReal(t.Context())
	defer loop.Close()
	conn, client, server := connect(t, loop, netem.Endpoint{Address: "127.0.0.1:0"}, netem.Endpoint{})
	loop.Run(time.Minute, func() bool { return server.echo != nil })
	conn.Reset()
	loop.Run(time.Minute, func() bool { return server.why != nil })
	if !errors.Is(server.why, netem.ErrReset) || !errors.Is(client.why, netem.ErrClosed) {
		t.Errorf("the server saw %v and the client %v", server.why, client.why)
	}
}

func TestCertificatesAreVerified(t *testing.T) {
	clientKeys, serverKeys := keys(t)
	wrongName := clientKeys.Clone()
	wrongName.ServerName = "other.example"
	for _, transport := range []netem.Transport{netem.TCP, netem.WebSocket, netem.UDP} {
		for _, config := range []*tls.Config{nil, wrongName} {
			loop := netem.NewReal(t.Context())
			e := netem.Endpoint{Transport: transport, Secure: true, Address: "127.0.0.1:0", TLS: serverKeys}
			conn, client, _ := connect(t, loop, e, netem.Endpoint{Transport: transport, Secure: true, TLS: config})
			loop.Run(time.Minute, func() bool { return client.why != nil || conn.Opened() })
			if !errors.Is(client.why, netem.ErrUnreachable) || !strings.Contains(client.why.Error(), "x509") {
				t.Errorf("transport %d: got %v, want a refused certificate", transport, client.why)
			}
			loop.Close()
		}
	}
}

// A sleep on the loop stands for a machine that stalls it.
func TestWhatArrivedInAStallComesBeforeTheTimers(t *testing.T) {
	t.Parallel()
	const stall = 250 * time.Millisecond
	loop := netem.NewReal(t.Context())
	defer loop.Close()
	var woke, fired time.Duration
	loop.After(0, func() {
		loop.After(stall/2, func() { fired = loop.Now() })
		time.Sleep(stall)
		woke = loop.Now()
	})
	loop.Run(netem.Forever, func() bool { return fired > 0 })
	if left := fired - woke; left < 50*time.Millisecond || loop.Lag() < stall {
		t.Errorf("the sockets had %v before the timer, and the lag is %v", left, loop.Lag())
	}
}
