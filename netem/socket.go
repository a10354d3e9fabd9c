package netem

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mqdrill/mqdrill/codec"
)

const (
	// handshakeTimeout bounds connecting, with TLS, DTLS or the WebSocket upgrade.
	handshakeTimeout = 10 * time.Second
	// linger is how long a closed stream is still read. Closing with unread
	// bytes sends a reset, which could destroy the last packet that we sent.
	linger = 2 * time.Second

	minRead, maxRead = 1 << 10, 256 << 10
	maxDatagram      = 64 << 10
)

// Sockets is the real network, for a loop in real time.
type Sockets struct {
	Loop *Loop
	// AcksAtOnce spares a server that uses Nagle's algorithm the 40 ms for which it would await each delayed TCP acknowledgement.
	AcksAtOnce bool
}

// Dial implements [Network].
func (s Sockets) Dial(e Endpoint, format codec.Format) *Conn {
	if e.Group.Named() {
		return s.dialInGroup(e, format)
	}
	c := newConn(s.Loop, codec.Client, e, format)
	c.info.Offered = e.Subprotocols
	p := newSocket(c)
	p.acksAtOnce = s.AcksAtOnce
	open := dialPlain
	switch {
	case e.Transport == UDP && e.Secure:
		a := newAssociation(s.Loop)
		a.prepare(codec.Client, e)
		open, c.handshake = a.dial, a.handshake
	case e.shakesHands():
		h := newStreamHandshake(s.Loop, codec.Client, e)
		open, c.handshake = h.dial, h.Handshake
	}
	go func() {
		w, err := open(e)
		if err != nil {
			s.Loop.Do(func() { c.hangUp(fmt.Errorf("%w to %s: %w", ErrUnreachable, e.Address, cause(err))) })
			return
		}
		p.serve(w, func() { c.info.Client, c.info.Server = addrOf(w.raw.LocalAddr()), addrOf(w.raw.RemoteAddr()) })
	}()
	return c
}

// accepted runs a connection that a listener took, until it ends.
func (s Sockets) accepted(e Endpoint, format codec.Format, w *wire, accept func(*Conn)) {
	c := newConn(s.Loop, codec.Server, e, format)
	c.info.Client, c.info.Server = addrOf(w.raw.RemoteAddr()), addrOf(w.raw.LocalAddr())
	c.info.Offered = w.offered
	newSocket(c).serve(w, func() { accept(c) })
}

// cause strips what net adds to an error, as the caller names the address itself.
func cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

func addrOf(a net.Addr) netip.AddrPort {
	var ap netip.AddrPort
	switch a := a.(type) {
	case *net.TCPAddr:
		ap = a.AddrPort()
	case *net.UDPAddr:
		ap = a.AddrPort()
	}
	return netip.AddrPortFrom(ap.Addr().Unmap(), ap.Port())
}

// batch is what is waiting to be written.
type batch struct {
	data     []byte
	messages []message // where the transport keeps boundaries
	close    bool
	reset    bool
}

type message struct {
	size int
	text bool
}

// socket joins a connection on the loop to a blocking wire.
type socket struct {
	conn      *Conn
	turn      batch // what this turn of the loop wrote
	dirty     bool
	writtenAt time.Duration // when that began
	handOver  func()

	acksAtOnce bool

	mu      sync.Mutex
	wire    *wire // nil until it is open
	waiting batch
	writing bool
	unsent  atomic.Int64
}

func newSocket(c *Conn) *socket {
	s := &socket{conn: c}
	s.handOver = s.flush
	c.pipe = s
	return s
}

func (s *socket) write(data []byte) {
	s.turn.data = append(s.turn.data, data...)
	if s.conn.info.Transport != TCP {
		s.turn.messages = append(s.turn.messages, message{len(data), s.conn.info.TextOut})
	}
	s.touch()
}

func (s *socket) close(reset bool) {
	s.turn.close, s.turn.reset = true, reset
	s.touch()
}

func (s *socket) backlog() int { return len(s.turn.data) + int(s.unsent.Load()) }

func (s *socket) touch() {
	if !s.dirty {
		s.dirty, s.writtenAt = true, s.conn.loop.Now()
		s.conn.loop.flushes = append(s.conn.loop.flushes, s.handOver)
	}
}

// flush writes what it can without blocking, and leaves the rest to a goroutine.
func (s *socket) flush() {
	s.conn.loop.noteLag(s.conn.loop.Now() - s.writtenAt)
	turn := s.turn
	s.turn, s.dirty = batch{data: turn.data[:0], messages: turn.messages[:0]}, false
	if cap(turn.data) > 4*maxRead {
		s.turn.data = nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wire != nil && !s.writing && s.wire.direct != nil && len(turn.data) > 0 {
		if turn.data = turn.data[writeNow(s.wire.direct, turn.data):]; len(turn.data) == 0 && !turn.close {
			return
		}
	}
	s.unsent.Add(int64(len(turn.data)))
	w := &s.waiting
	w.data, w.messages = append(w.data, turn.data...), append(w.messages, turn.messages...)
	if turn.close {
		w.close, w.reset = true, turn.reset
		if s.wire != nil {
			// A target that has stopped reading must not keep the socket open.
			_ = s.wire.raw.SetWriteDeadline(time.Now().Add(handshakeTimeout))
		}
	}
	s.startWriter()
}

func (s *socket) startWriter() {
	if s.wire != nil && !s.writing && (len(s.waiting.data)+len(s.waiting.messages) > 0 || s.waiting.close) {
		s.writing = true
		go s.writer(s.conn.loop.Now())
	}
}

func (s *socket) writer(asked time.Duration) {
	s.conn.loop.noteLag(s.conn.loop.Now() - asked)
	for {
		s.mu.Lock()
		b := s.waiting
		s.waiting = batch{}
		s.writing = len(b.data)+len(b.messages) > 0 || b.close
		more := s.writing
		s.mu.Unlock()
		if !more {
			return
		}
		// If a write fails, the reader learns why.
		if s.conn.info.Transport == TCP && len(b.data) > 0 {
			_ = s.wire.write(b.data, false)
		}
		rest := b.data
		for _, m := range b.messages {
			_ = s.wire.write(rest[:m.size], m.text)
			rest = rest[m.size:]
		}
		s.unsent.Add(-int64(len(b.data)))
		if b.close {
			s.wire.close(b.reset)
		}
	}
}

var datagramBuffers = sync.Pool{New: func() any { return new([maxDatagram]byte) }}

// serve opens the connection on the loop, then reads until the wire ends.
func (s *socket) serve(w *wire, open func()) {
	c := s.conn
	defer w.raw.Close()
	s.mu.Lock()
	s.wire = w
	s.startWriter()
	s.mu.Unlock()
	if !c.loop.Do(func() { c.opened, c.info.Subprotocol, c.info.ALPN = true, w.subprotocol, w.alpn; open() }) {
		return
	}
	// Most connections are quiet, so a buffer starts small and grows with its use.
	buf := make([]byte, minRead)
	if c.datagram() {
		whole := datagramBuffers.Get().(*[maxDatagram]byte)
		defer datagramBuffers.Put(whole)
		buf = whole[:]
	}
	var n int
	var text bool
	var err error
	var congested bool
	check := func() { congested = c.congested() }
	// It is asked on the loop, as readers that queue for the loop would all have found room.
	var overdue bool
	arrive := func() {
		overdue = c.loop.Memory.Overdue(n)
		switch {
		case overdue:
			return
		case c.info.WholeMessages:
			c.gather(buf[:n], text, !w.midMessage())
		default:
			c.arrive(buf[:n], text)
		}
		check()
	}
	for err == nil {
		n, text, err = w.read(buf)
		if n > 0 || err == nil && (c.datagram() || c.info.WholeMessages) {
			for c.loop.Do(arrive) && overdue {
				time.Sleep(5 * time.Millisecond)
			}
		}
		if s.acksAtOnce && n > 0 {
			ackNow(w.raw)
		}
		for congested && c.loop.Do(check) {
			time.Sleep(time.Millisecond)
		}
		if n == len(buf) && n < maxRead {
			buf = make([]byte, 4*n)
		}
	}
	c.loop.Do(func() { c.hangUp(s.ending(err)) })
}

func (s *socket) ending(err error) error {
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return io.EOF
	case s.conn.shut:
		return ErrClosed
	case s.conn.datagram() && errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w to %s: %w", ErrUnreachable, s.conn.info.Server, syscall.ECONNREFUSED)
	case errors.Is(err, syscall.ECONNRESET):
		return ErrReset
	}
	return fmt.Errorf("%w: %w", ErrReset, cause(err))
}
