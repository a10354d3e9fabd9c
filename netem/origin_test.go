package netem_test

import (
	"bytes"
	"log"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/mqdrill/mqdrill/netem"
)

func TestWebSocketOrigins(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	const browser = "Mozilla/5.0"
	for _, c := range []struct {
		origin, host, agent, named string
		admitted                   bool
	}{
		{admitted: true},
		{origin: "file://", agent: "arduino-WebSocket-Client", admitted: true},
		{origin: "esp32", admitted: true},
		{origin: "ws://broker", admitted: true},
		{origin: "http://localhost:3000", agent: browser, admitted: true},
		{origin: "http://[::1]:3000", agent: browser, admitted: true},
		{origin: "capacitor://localhost", agent: browser, admitted: true},
		{origin: "https://broker.example", host: "broker.example:8080", admitted: true},
		{origin: "http://192.0.2.1:3000", host: "192.0.2.1:8080", agent: browser, admitted: true},
		{origin: "http://rebound.example:8080", host: "rebound.example:8080", agent: browser},
		{origin: "https://other.example"},
		{origin: "https://localhost.other.example"},
		{origin: "chrome-extension://abc"},
		{origin: "null"},
		{origin: "null", named: "https://app.example"},
		{origin: "null", named: "null", admitted: true},
		{origin: "https://app.example", named: "https://App.example/", admitted: true},
		{origin: "http://app.example", named: "https://app.example"},
		{origin: "https://other.example", named: "*", admitted: true},
	} {
		loop := netem.NewReal(t.Context())
		e := netem.Endpoint{Transport: netem.WebSocket, Address: "127.0.0.1:0", Origins: strings.Fields(c.named)}
		l, err := netem.Sockets{Loop: loop}.Listen(e, nil, func(*netem.Conn) {})
		if err != nil {
			t.Fatal(err)
		}
		go loop.Run(netem.Forever, nil)
		logged.Reset()
		header := http.Header{"Origin": strings.Fields(c.origin), "User-Agent": {c.agent}}
		ws, response, err := websocket.Dial(t.Context(), "ws://"+l.Addr().String(), &websocket.DialOptions{Host: c.host, HTTPHeader: header}) //nolint:bodyclose // Dial closes it
		l.Close()
		log.SetOutput(&logged) // this waits for the logger's last write
		switch {
		case c.admitted != (err == nil):
			t.Errorf("%+v: %v", c, err)
		case c.admitted:
			_ = ws.CloseNow()
		case response.StatusCode != http.StatusForbidden || !strings.Contains(logged.String(), c.origin) || !strings.Contains(logged.String(), "add origin="):
			t.Errorf("%+v: status %d, and the log has %q", c, response.StatusCode, &logged)
		}
	}
}
