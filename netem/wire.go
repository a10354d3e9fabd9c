package netem

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/mqdrill/mqdrill/codec"
)

// wire is an open transport.
type wire struct {
	raw    net.Conn        // beneath any TLS or WebSocket
	direct syscall.RawConn // set for plain TCP
	read   func(buf []byte) (n int, text bool, err error)
	write  func(data []byte, text bool) error
	finish func() error // tells the other end that no more is coming
	// midMessage, of a WebSocket, reports whether the latest read ended inside a message.
	midMessage func() bool

	offered     []string
	subprotocol string
	alpn        string
}

// plainWire returns the wire of conn, which is raw or runs over it.
func plainWire(raw, conn net.Conn) *wire {
	w := &wire{raw: raw, finish: conn.Close}
	w.read = func(buf []byte) (int, bool, error) {
		n, err := conn.Read(buf)
		return n, false, err
	}
	w.write = func(data []byte, _ bool) error {
		_, err := conn.Write(data)
		return err
	}
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		w.finish = half.CloseWrite
	}
	if secure, ok := conn.(*tls.Conn); ok {
		w.alpn = secure.ConnectionState().NegotiatedProtocol
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		w.direct, _ = tcp.SyscallConn()
	}
	return w
}

func (w *wire) close(reset bool) {
	if tcp, ok := w.raw.(*net.TCPConn); ok && reset {
		_ = tcp.SetLinger(0)
		_ = tcp.Close()
		return
	}
	_ = w.raw.SetReadDeadline(time.Now().Add(linger))
	_ = w.finish()
}

// dialPlain opens TCP or UDP with nothing over it.
func dialPlain(e Endpoint) (*wire, error) {
	ctx, cancel := context.WithTimeout(context.Background(), handshakeTimeout)
	defer cancel()
	if e.Transport == UDP {
		return dialDatagrams(ctx, e)
	}
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", e.Address)
	if err != nil {
		return nil, err
	}
	return plainWire(raw, raw), nil
}

// clientTLS names the server, for SNI and for verifying its certificate.
func clientTLS(e Endpoint) *tls.Config {
	config := new(tls.Config)
	if e.TLS != nil {
		config = e.TLS.Clone()
	}
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(e.Address)
	}
	return config
}

type netListener struct{ net.Listener }

func (l netListener) Addr() netip.AddrPort { return addrOf(l.Listener.Addr()) }
func (l netListener) Close()               { _ = l.Listener.Close() }

// Listen implements [Network].
func (s Sockets) Listen(e Endpoint, format codec.Format, accept func(*Conn)) (Listener, error) {
	if e.Secure && (e.TLS == nil || len(e.TLS.Certificates) == 0) && (e.Transport != UDP || e.PSK == nil) {
		return nil, errors.New("a secure listener needs tls.cert and tls.key in a profile, or tls.psk for DTLS")
	}
	serve := func(w *wire) { s.accepted(e, format, w, accept) }
	if e.Transport == UDP && e.Secure {
		return s.listenDTLS(e, serve)
	}
	if e.Transport == UDP {
		return s.listenUDP(e, format, accept)
	}
	l, err := net.Listen("tcp", e.Address)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", e.Address, cause(err))
	}
	go s.acceptAll(e, l, serve)
	return netListener{l}, nil
}

// acceptAll runs until the listener is closed, which ends the handshakes that are under way.
func (s Sockets) acceptAll(e Endpoint, l net.Listener, serve func(*wire)) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	open := func(raw net.Conn) (*wire, error) { return plainWire(raw, raw), nil }
	if e.shakesHands() {
		open = s.streamAcceptor(ctx, e)
	}
	for {
		raw, err := l.Accept()
		if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			time.Sleep(nap)
			continue
		} else if err != nil {
			return
		}
		go func() {
			if w, err := open(raw); err == nil {
				serve(w)
			}
		}()
	}
}
