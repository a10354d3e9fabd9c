package netem

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/pion/dtls/v3"
	"github.com/pion/dtls/v3/pkg/protocol"
	"github.com/pion/dtls/v3/pkg/protocol/handshake"
	"github.com/pion/transport/v5/packetio"

	"github.com/mqdrill/mqdrill/codec"
)

func isHandshake(datagram []byte) bool {
	return startsWith(datagram, protocol.ContentTypeHandshake) || startsWith(datagram, protocol.ContentTypeChangeCipherSpec)
}

func startsWith(datagram []byte, kind protocol.ContentType) bool {
	return len(datagram) > 0 && protocol.ContentType(datagram[0]) == kind
}

// association is the socket that one DTLS connection sees. It leads the handshake's datagrams over
// the loop, and lets all others pass.
type association struct {
	*packetio.Buffer // what has arrived
	loop             *Loop
	handshake        *Handshake
	local, remote    net.Addr

	transmit func(datagram []byte)
	// answering, if set, is shown each datagram that DTLS writes and where to, and may withhold it.
	answering func(datagram []byte, to net.Addr) bool
	release   func()

	lastFlight []byte // of a client that has resumed a session

	failure atomic.Pointer[error]
}

func newAssociation(loop *Loop) *association {
	a := &association{Buffer: packetio.NewBuffer(), loop: loop}
	a.SetLimitSize(socketBuffer)
	return a
}

// prepare runs on the loop, before the first datagram.
func (a *association) prepare(side codec.Side, e Endpoint) {
	a.handshake = newHandshake(a.loop, side, e, handshakeEnds{a})
}

// handshakeEnds joins a handshake's path to the socket at one end, and to DTLS at the other.
type handshakeEnds struct{ *association }

func (e handshakeEnds) write(datagram []byte) {
	e.handshake.show(e.local, e.remote, e.handshake.path.side, datagram)
	e.transmit(datagram)
}

// Receive also does what pion/dtls leaves undone: a client that has resumed a session sends its last flight
// again if the server's comes again (RFC 6347, 4.2.4).
func (e handshakeEnds) Receive(datagram []byte) {
	message, _, _ := firstMessage(datagram)
	if e.handshake.done && message.Type == handshake.TypeServerHello && e.lastFlight != nil {
		e.handshake.path.Send(e.lastFlight)
	}
	e.deliver(datagram, nil)
}

func (handshakeEnds) close(bool)   {}
func (handshakeEnds) backlog() int { return 0 }
func (handshakeEnds) Closed(error) {}

// source is the attribute of a datagram that says where it came from.
type source struct{}

// deliver ignores errors: a datagram that finds no room is a lost one. Its source is nil if that is the handshake's.
func (a *association) deliver(datagram []byte, from net.Addr) {
	var attributes packetio.Attributes
	if from != nil {
		attributes.Set(source{}, from)
	}
	_, _ = a.Write(datagram, attributes)
}

// arrive takes a datagram from the socket.
func (a *association) arrive(datagram []byte) {
	if !isHandshake(datagram) {
		a.deliver(datagram, nil)
		return
	}
	a.loop.Do(func() {
		path := a.handshake.path
		a.handshake.show(a.local, a.remote, path.side.Other(), datagram)
		path.arrive(datagram, false)
	})
}

// sendFlight runs on the loop.
func (a *association) sendFlight(datagram []byte) {
	path := a.handshake.path
	if path.side == codec.Client && startsWith(datagram, protocol.ContentTypeChangeCipherSpec) {
		a.lastFlight = bytes.Clone(datagram)
	}
	path.Send(datagram)
}

// fail ends the association without a word to the other end.
func (a *association) fail(why error) {
	a.failure.CompareAndSwap(nil, &why)
	_ = a.Buffer.Close()
}

func (a *association) ReadFrom(buf []byte) (int, net.Addr, error) {
	n, attributes, err := a.Read(buf, nil)
	if why := a.failure.Load(); err != nil && why != nil {
		err = *why
	}
	if from, ok := attributes.Get(source{}).(net.Addr); ok {
		return n, from, err
	}
	return n, a.remote, err
}

func (a *association) WriteTo(datagram []byte, to net.Addr) (int, error) {
	switch {
	case a.failure.Load() != nil:
	case a.answering != nil && !a.answering(datagram, to):
	case !isHandshake(datagram):
		a.transmit(datagram)
	case !a.loop.Do(func() { a.sendFlight(datagram) }):
		return 0, net.ErrClosed
	}
	return len(datagram), nil
}

func (a *association) Close() error {
	a.fail(net.ErrClosed)
	a.release()
	return nil
}

func (a *association) LocalAddr() net.Addr            { return a.local }
func (a *association) SetDeadline(t time.Time) error  { return a.SetReadDeadline(t) }
func (*association) SetWriteDeadline(time.Time) error { return nil }

// shakeHands completes the handshake of conn, which runs over the association, or closes it.
func (a *association) shakeHands(conn *dtls.Conn) error {
	err := a.handshake.complete(context.Background(), conn.HandshakeContext)
	if err != nil {
		_, _ = conn.Close(), a.Close()
	}
	return err
}
