package netem

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"

	"github.com/coder/websocket"
)

// upgrade opens a WebSocket on a connection that is already made, so that no proxy or redirect can move it.
func upgrade(ctx context.Context, e Endpoint, raw, conn net.Conn) (*wire, error) {
	client := &http.Client{
		Transport:     &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil }},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	ws, response, err := websocket.Dial(ctx, "ws://"+e.Address+e.Path,
		&websocket.DialOptions{HTTPClient: client, Subprotocols: e.Subprotocols})
	if err != nil {
		_ = raw.Close()
		if response != nil && response.StatusCode != http.StatusSwitchingProtocols {
			return nil, fmt.Errorf("the WebSocket upgrade at %q was answered with HTTP %d", e.Path, response.StatusCode)
		}
		return nil, err
	}
	return webSocketWire(raw, ws), nil
}

func serveWebSockets(e Endpoint, l net.Listener, serve func(*wire)) {
	type connKey struct{}
	if e.Secure {
		config := e.TLS.Clone()
		config.NextProtos = nil // net/http drops a connection that agreed on any protocol but its own
		l = tls.NewListener(l, config)
	}
	door := &doorman{named: e.Origins}
	server := &http.Server{
		ReadHeaderTimeout: handshakeTimeout,
		ErrorLog:          log.New(io.Discard, "", 0),
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			if secure, ok := c.(*tls.Conn); ok {
				c = secure.NetConn()
			}
			return context.WithValue(ctx, connKey{}, c)
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !door.admits(w, r) {
				return
			}
			// The library's own check of the origin would turn devices away.
			ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: e.Subprotocols, InsecureSkipVerify: true})
			if err != nil {
				return
			}
			wire := webSocketWire(r.Context().Value(connKey{}).(net.Conn), ws)
			offers := strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ",")
			wire.offered = strings.Fields(strings.ReplaceAll(offers, ",", " "))
			serve(wire)
		}),
	}
	_ = server.Serve(l) // it ends when the listener is closed
}

// webSocketWire reads messages as one stream, and writes a message for each piece that it is given.
func webSocketWire(raw net.Conn, ws *websocket.Conn) *wire {
	ws.SetReadLimit(-1)
	var kind websocket.MessageType
	var message io.Reader
	read := func(buf []byte) (n int, text bool, err error) {
		if message == nil {
			kind, message, err = ws.Reader(context.Background())
		}
		if err == nil {
			if n, err = message.Read(buf); err == io.EOF { //nolint:errorlint // a wrapped EOF is the connection's
				message, err = nil, nil
			}
		}
		if _, closed := errors.AsType[websocket.CloseError](err); closed {
			err = io.EOF
		}
		return n, kind == websocket.MessageText, err
	}
	write := func(data []byte, text bool) error {
		if text {
			return ws.Write(context.Background(), websocket.MessageText, data)
		}
		return ws.Write(context.Background(), websocket.MessageBinary, data)
	}
	return &wire{
		raw: raw, read: read, write: write, subprotocol: ws.Subprotocol(),
		finish: func() error { return ws.Close(websocket.StatusNormalClosure, "") },
	}
}
