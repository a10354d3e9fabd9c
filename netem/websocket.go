package netem

import (
	"context"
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
		if response != nil && response.StatusCode != http.StatusSwitchingProtocols {
			return nil, fmt.Errorf("the WebSocket upgrade at %q was answered with HTTP %d", e.Path, response.StatusCode)
		}
		return nil, err
	}
	return webSocketWire(raw, ws), nil
}

// acceptUpgrade serves HTTP on conn, which is raw or runs over it, until a request opens a WebSocket or conn ends.
func acceptUpgrade(e Endpoint, door *doorman, raw, conn net.Conn) (*wire, error) {
	var opened *wire
	only := &oneConnection{conn: conn, done: make(chan struct{})}
	server := &http.Server{
		ErrorLog: log.New(io.Discard, "", 0),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(only.done)
			}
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
			opened = webSocketWire(raw, ws)
			offers := strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), ",")
			opened.offered = strings.Fields(strings.ReplaceAll(offers, ",", " "))
			close(only.done) // a connection that was taken over never reaches StateClosed
		}),
	}
	err := server.Serve(only)
	if opened == nil {
		return nil, err
	}
	return opened, nil
}

// oneConnection is a listener that has one connection to give, and fails once that is done with.
type oneConnection struct {
	conn  net.Conn
	given bool
	done  chan struct{}
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if l.given {
		<-l.done
		return nil, net.ErrClosed
	}
	l.given = true
	return l.conn, nil
}

func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }
func (*oneConnection) Close() error     { return nil }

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
		raw: raw, read: read, write: write, subprotocol: ws.Subprotocol(), midMessage: func() bool { return message != nil },
		finish: func() error { return ws.Close(websocket.StatusNormalClosure, "") },
	}
}
