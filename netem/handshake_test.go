package netem_test

import (
	"bytes"
	"crypto/tls"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/netem"
)

// shaken is what became of one connection whose handshake was impaired at one end.
type shaken struct {
	*end
	fault    *netem.Fault
	notes    []string
	captured []byte
	took     time.Duration
}

// shake has a line echoed. at is 0 to impair the listener's handshake, and 1 for the client's.
func shake(t *testing.T, endpoints [2]netem.Endpoint, at int, fault, link string) (s shaken) {
	loop := netem.NewReal(t.Context())
	defer loop.Close()
	s.fault, _ = netem.ParseFault(fault)
	bad, _ := netem.ParseLink(link)
	endpoints[at].Handshakes = func(h *netem.Handshake) {
		h.Note = func(text string) { s.notes = append(s.notes, text) }
		h.Capture = func(e *netem.Event) { s.captured = append(s.captured, e.Data...) }
		h.Aim(s.fault)
		h.Impair(bad, 1)
	}
	var conn *netem.Conn
	conn, s.end, _ = connect(t, loop, endpoints[0], endpoints[1])
	conn.Send([]byte("ONCE\n"))
	loop.Run(time.Minute, func() bool { return len(s.got) > 0 || s.why != nil })
	s.took = loop.Now()
	return s
}

func handshakeEndpoints(t *testing.T) map[string][2]netem.Endpoint {
	client, server := keys(t)
	older := client.Clone()
	older.MaxVersion = tls.VersionTLS12
	pair := func(e netem.Endpoint, client *tls.Config) [2]netem.Endpoint {
		e.Address = "127.0.0.1:0"
		ends := [2]netem.Endpoint{e, e}
		ends[0].TLS, ends[1].TLS = server, client
		return ends
	}
	webSocket := netem.Endpoint{Transport: netem.WebSocket, Path: "/pathtoken?querytoken", Subprotocols: []string{"offeredtoken"}}
	secureWebSocket := webSocket
	secureWebSocket.Secure = true
	return map[string][2]netem.Endpoint{
		"dtls": {withKey, withKey}, "tls": pair(netem.Endpoint{Secure: true}, client), "tls 1.2": pair(netem.Endpoint{Secure: true}, older),
		"ws": pair(webSocket, nil), "wss": pair(secureWebSocket, client),
	}
}

func TestFaultsAndTheLinkActOnHandshakesAtEitherEnd(t *testing.T) {
	t.Parallel()
	endpoints := handshakeEndpoints(t)
	var wg sync.WaitGroup
	for _, c := range []struct {
		over, fault, link, note string
		least                   time.Duration
		fails                   bool
	}{
		{over: "dtls", fault: "drop:ClientHello:2", note: "drop ClientHello"},
		{over: "dtls", fault: "drop:ServerHelloDone", note: "drop ServerHello + ServerHelloDone"},
		{over: "dtls", fault: "drop:server/Finished", note: "drop ChangeCipherSpec + Finished"},
		{over: "dtls", fault: "drop:*", link: "dup=100%,delay=5ms", note: "the link duplicated ClientKeyExchange + ChangeCipherSpec + Finished"},
		{over: "tls", fault: "hold=300ms:ServerHello", note: "hold ServerHello + ChangeCipherSpec + Finished", least: 300 * time.Millisecond},
		{over: "tls", fault: "split=3:ClientHello", note: "split ClientHello"},
		{over: "tls", fault: "cut-before:ServerHello", note: "cut-before ServerHello", fails: true},
		{over: "tls", fault: "drop:*", link: "delay=100ms,dup=100%,mss=50", note: "the link duplicated", least: 300 * time.Millisecond},
		{over: "tls 1.2", fault: "hold=1ms:ClientKeyExchange", note: "hold Certificate + ClientKeyExchange + CertificateVerify + ChangeCipherSpec + Finished"},
		{over: "ws", fault: "hold=300ms:server/Upgrade", note: "hold Upgrade", least: 300 * time.Millisecond},
		{over: "ws", fault: "cut-after:client/Upgrade", note: "cut-after Upgrade", fails: true},
		{over: "wss", fault: "split=9:Upgrade:all", link: "delay=100ms", note: "split Upgrade", least: 500 * time.Millisecond},
	} {
		for at := range 2 {
			wg.Go(func() {
				s := shake(t, endpoints[c.over], at, c.fault, c.link)
				noted := slices.ContainsFunc(s.notes, func(note string) bool { return strings.HasPrefix(note, c.note) })
				if slices.Equal(s.got, []string{"ONCE"}) == c.fails || !noted || s.took < c.least || s.fault.Missed() == s.fault.AtHandshake() {
					t.Errorf("%+v at end %d: got %q and %v in %v, after %q", c, at, s.got, s.why, s.took, s.notes)
				}
			})
		}
	}
	wg.Wait()
}

func TestACapturedHandshakeHoldsNoSecret(t *testing.T) {
	t.Parallel()
	const finished = "\x00\x28****************************************"
	shows := map[string]string{
		"dtls": finished, "tls": finished[2:], "tls 1.2": finished,
		"ws": "GET /******************** HTTP/1.1\r\nHost: ***", "wss": "HTTP/1.1 101 Switching Protocols\r\n",
	}
	for over, endpoints := range handshakeEndpoints(t) {
		for at := range 2 {
			s := shake(t, endpoints, at, "drop:*", "delay=1ms,mss=7")
			if !bytes.Contains(s.captured, []byte(shows[over])) || bytes.Contains(s.captured, []byte("token")) || bytes.Contains(s.captured, []byte("ONCE")) {
				t.Errorf("%s at end %d: want %q and no token in %q", over, at, shows[over], s.captured)
			}
		}
	}
}
