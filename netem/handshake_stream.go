package netem

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mqdrill/mqdrill/codec"
)

// shakesHands reports whether a stream has TLS, a WebSocket or both.
func (e Endpoint) shakesHands() bool { return e.Secure || e.Transport == WebSocket }

// streamHandshake leads the handshake of TLS, and then the upgrade to a WebSocket, over one path.
// A read or a write returns once the path has let its bytes through.
type streamHandshake struct {
	*Handshake
	raw   net.Conn
	names [2]string // of what each side has on the path

	mu      sync.Mutex
	emerged [2][][]byte // by sender
	changed [2]chan struct{}
}

// newStreamHandshake runs on the loop.
func newStreamHandshake(loop *Loop, side codec.Side, e Endpoint) *streamHandshake {
	h := &streamHandshake{changed: [2]chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)}}
	h.Handshake = newHandshake(loop, side, e, h)
	h.path.types = func(from codec.Side, _ []byte) string { return h.names[from] }
	return h
}

func (h *streamHandshake) dial(e Endpoint) (*wire, error) {
	raw, err := net.DialTimeout("tcp", e.Address, handshakeTimeout)
	if err != nil {
		return nil, err
	}
	var secure func(net.Conn) *tls.Conn
	if e.Secure {
		secure = func(conn net.Conn) *tls.Conn { return tls.Client(conn, clientTLS(e)) }
	}
	h.path.loop.Do(func() { h.began = h.path.loop.Now() })
	return h.open(context.Background(), raw, secure, func(ctx context.Context, conn net.Conn) (*wire, error) { return upgrade(ctx, e, raw, conn) })
}

// streamAcceptor returns what opens the connections of one listener.
func (s Sockets) streamAcceptor(ctx context.Context, e Endpoint) func(raw net.Conn) (*wire, error) {
	var secure func(net.Conn) *tls.Conn
	if config := e.TLS; e.Secure {
		if e.Transport == WebSocket {
			config = config.Clone()
			config.NextProtos = nil // a client of HTTP offers none of the protocol's own
		}
		secure = func(conn net.Conn) *tls.Conn { return tls.Server(conn, config) }
	}
	door := &doorman{named: e.Origins, secure: e.Secure}
	return func(raw net.Conn) (*wire, error) {
		var h *streamHandshake
		s.Loop.Do(func() { h = newStreamHandshake(s.Loop, codec.Server, e) })
		if h == nil {
			_ = raw.Close()
			return nil, net.ErrClosed
		}
		return h.open(ctx, raw, secure, func(_ context.Context, conn net.Conn) (*wire, error) { return acceptUpgrade(e, door, raw, conn) })
	}
}

// open secures raw unless secure is nil, and upgrades it if it is to be a WebSocket. If either fails, it closes raw.
func (h *streamHandshake) open(ctx context.Context, raw net.Conn, secure func(net.Conn) *tls.Conn, upgrade func(context.Context, net.Conn) (*wire, error)) (w *wire, err error) {
	h.raw = raw
	err = h.complete(ctx, func(ctx context.Context) (err error) {
		defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
		conn := raw
		if secure != nil {
			beneath := &shakingConn{Conn: raw, h: h, ended: ctx.Done(), port: tlsPort, senders: [2]handshakeSender{new(tlsSender), new(tlsSender)}}
			secured := secure(beneath)
			if err := secured.Handshake(); err != nil {
				return fmt.Errorf("TLS handshake: %w", err)
			}
			beneath.over.Store(true)
			conn = secured
		}
		if h.path.info.Transport != WebSocket {
			w = plainWire(raw, conn)
			return nil
		}
		beneath := &shakingConn{Conn: conn, h: h, ended: ctx.Done(), port: upgradePort, senders: [2]handshakeSender{new(upgradeSender), new(upgradeSender)}}
		defer beneath.over.Store(true)
		w, err = upgrade(ctx, beneath)
		return err
	})
	if h.Capture != nil {
		h.path.loop.Do(h.endCapture)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("handshake: %w", err)
	}
	if err != nil {
		_ = raw.Close()
	}
	return w, err
}

// These join the path to the socket at one end, and to TLS or HTTP at the other.
func (h *streamHandshake) write(data []byte)   { h.emerge(h.path.side, data) }
func (h *streamHandshake) Receive(data []byte) { h.emerge(h.path.side.Other(), data) }
func (*streamHandshake) backlog() int          { return 0 }
func (*streamHandshake) close(bool)            {}
func (*streamHandshake) Closed(error)          {}

// emerge queues a piece that the path has let through or, as nil, the news that it holds no more.
func (h *streamHandshake) emerge(from codec.Side, piece []byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.emerged[from] = append(h.emerged[from], slices.Clone(piece))
	select {
	case h.changed[from] <- struct{}{}:
	default:
	}
}

func (h *streamHandshake) takeEmerged(from codec.Side) (pieces [][]byte) {
	h.mu.Lock()
	defer h.mu.Unlock()
	pieces, h.emerged[from] = h.emerged[from], nil
	return pieces
}

// handshakeSender reads what one side sends, in order.
type handshakeSender interface {
	// describe names the messages in data, and returns a copy of it that holds no secret.
	describe(data []byte) (names string, shown []byte)
}

// shakingConn is the connection that TLS or HTTP sees. Once its part of the handshake is over, it lets all pass.
type shakingConn struct {
	net.Conn
	h       *streamHandshake
	ended   <-chan struct{}
	port    uint16 // in a capture
	senders [2]handshakeSender
	over    atomic.Bool
	unread  []byte
}

func (c *shakingConn) Write(data []byte) (int, error) {
	if c.over.Load() || len(data) == 0 {
		return c.Conn.Write(data)
	}
	err := c.cross(c.h.path.side, data, func(piece []byte) error {
		_, err := c.Conn.Write(piece)
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(data), nil
}

func (c *shakingConn) Read(buf []byte) (int, error) {
	for len(c.unread) == 0 {
		if c.over.Load() {
			return c.Conn.Read(buf)
		}
		data, err := c.readFlight()
		if len(data) == 0 {
			return 0, err
		}
		err = c.cross(c.h.path.side.Other(), data, func(piece []byte) error {
			c.unread = append(c.unread, piece...)
			return nil
		})
		if err != nil && len(c.unread) == 0 {
			return 0, err
		}
	}
	n := copy(buf, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}

// readFlight reads what has come and, beneath TLS, the rest of its last record.
func (c *shakingConn) readFlight() ([]byte, error) {
	const usualFlight = 4 << 10
	data := make([]byte, usualFlight)
	n, err := c.Conn.Read(data)
	data = data[:n]
	for at := 0; c.port == tlsPort && err == nil && at < len(data) && startsTLSRecord(data[at:]); {
		size := tlsRecordSize(data[at:])
		missing := at + max(size, tlsHeaderSize) - len(data)
		switch {
		case missing > 0:
			rest := make([]byte, missing)
			n, err = io.ReadFull(c.Conn, rest)
			data = append(data, rest[:n]...)
		case size == 0:
			return data, nil
		default:
			at += size
		}
	}
	return data, err
}

// cross puts bytes on the path, and gives take each piece that comes out. It returns when the path holds no more of them.
func (c *shakingConn) cross(from codec.Side, data []byte, take func(piece []byte) error) error {
	h, path := c.h, c.h.path
	var shown []byte
	var impaired bool
	capture := func() {
		if h.captures() && len(shown) > 0 {
			h.capture(h.raw.LocalAddr(), h.raw.RemoteAddr(), c.port, from, shown)
		}
	}
	path.loop.Do(func() {
		if impaired = h.impaired && !c.over.Load(); !impaired {
			return
		}
		h.names[from], shown = c.senders[from].describe(data)
		if from == path.side {
			path.Send(data)
		} else {
			capture()
			path.arrive(data, false)
		}
		path.lane(from).behind(func() { h.emerge(from, nil) })
	})
	if !impaired {
		return take(data)
	}
	took, err := c.drain(from, take)
	var cut bool
	path.loop.Do(func() {
		if cut = path.sealed; took && from == path.side {
			capture()
		}
	})
	if cut {
		_ = h.raw.Close()
		return ErrCut
	}
	return err
}

// drain gives take one side's pieces as they come out of the path, and reports whether there were any.
func (c *shakingConn) drain(from codec.Side, take func(piece []byte) error) (took bool, err error) {
	for {
		select {
		case <-c.ended:
			return took, net.ErrClosed
		case <-c.h.changed[from]:
		}
		for _, piece := range c.h.takeEmerged(from) {
			if piece == nil {
				return took, nil
			}
			if err := take(piece); err != nil {
				return took, err
			}
			took = true
		}
	}
}
