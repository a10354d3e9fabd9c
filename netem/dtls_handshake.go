package netem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/pion/dtls/v3"
	"github.com/pion/dtls/v3/pkg/protocol"
	"github.com/pion/dtls/v3/pkg/protocol/handshake"
	"github.com/pion/dtls/v3/pkg/protocol/recordlayer"
	"github.com/pion/transport/v5/packetio"

	"github.com/mqdrill/mqdrill/codec"
)

// LongestHandshake bounds a DTLS handshake, whatever our link does to it.
const LongestHandshake = 2 * time.Minute

// Handshake is the path of one DTLS handshake's datagrams. It has a link and faults of its own,
// as the [Conn] above it has for the plain packets, so that each datagram crosses a link once.
type Handshake struct {
	// Note, if set, is told what the link or a fault did to a datagram.
	Note func(text string)

	path       *Conn
	began      time.Duration
	meddledAt  time.Duration // when the link or a fault last did more than delay a datagram
	roundTrip  time.Duration // of the link
	allowed    time.Duration // on a clean link, with what faults hold back
	impaired   bool
	over, done bool
}

// Impair puts the handshake on a bad link. What that corrupts is lost, as UDP's checksum would have it: no handshake survives a changed message.
func (h *Handshake) Impair(link Link, seed uint64) {
	h.roundTrip = 0
	for _, i := range []*Impairment{&link.Up, &link.Down} {
		i.Loss, i.Corrupt = i.Loss+i.Corrupt-i.Loss*i.Corrupt, 0
		h.roundTrip += i.Delay + i.Jitter
		if i.Rate > 0 {
			h.roundTrip += time.Duration(8 * defaultMSS / i.Rate * float64(time.Second))
		}
	}
	h.impaired = h.impaired || !link.Clean()
	h.path.Impair(link, ^seed)
}

// Aim arms those of the faults that name a handshake message. One acts on the whole datagram that holds its message.
func (h *Handshake) Aim(faults ...*Fault) {
	for _, f := range faults {
		if f.AtHandshake() {
			h.path.Aim(f)
			h.impaired, h.allowed = true, h.allowed+f.delay
		}
	}
}

// Delayed reports whether the handshake is still under way, on a bad link or under a fault.
func (h *Handshake) Delayed() bool { return h.impaired && !h.over }

// Spoilt reports whether the handshake has not succeeded, and our link or fault may be why.
func (h *Handshake) Spoilt() bool { return h.impaired && !h.done }

// Disturbed is [Conn.Disturbed] for the handshake's datagrams.
func (h *Handshake) Disturbed() bool { return h.path.Disturbed() }

// Horizon is [Conn.Horizon] for the handshake's datagrams.
func (h *Handshake) Horizon() time.Duration { return h.path.Horizon() }

func (h *Handshake) observe(e *Event) {
	if e.Kind != Injected {
		return
	}
	h.meddledAt = e.At
	if h.Note != nil {
		h.Note(e.Note)
	}
}

// deadline allows for our link. The timers of DTLS double, so a datagram that is lost after some time is resent after as much again.
func (h *Handshake) deadline() time.Duration {
	const roundTrips = 4
	return h.began + h.allowed + roundTrips*h.roundTrip + 2*max(h.meddledAt-h.began, 0)
}

// AtHandshake reports whether the fault is aimed at a message of the DTLS handshake.
func (f *Fault) AtHandshake() bool {
	return slices.ContainsFunc(handshakeMessages, func(name string) bool { return strings.EqualFold(name, f.aim.kind) })
}

var handshakeMessages = []string{
	"ClientHello", "HelloVerifyRequest", "ServerHello", "Certificate", "ServerKeyExchange", "CertificateRequest",
	"ServerHelloDone", "ClientKeyExchange", "CertificateVerify", "ChangeCipherSpec", "Finished",
}

// typeSeparator joins the types of a datagram that holds several messages.
const typeSeparator = " + "

// handshakeTypes names the messages of a datagram. The only one that is encrypted is Finished.
func handshakeTypes(datagram []byte) string {
	var names []string
	records, _ := recordlayer.UnpackDatagram(datagram) // a broken one has none
	for _, record := range records {
		var header recordlayer.Header
		switch err := header.Unmarshal(record); {
		case err != nil:
		case header.ContentType == protocol.ContentTypeChangeCipherSpec:
			names = append(names, "ChangeCipherSpec")
		case header.ContentType != protocol.ContentTypeHandshake:
		case header.Epoch > 0:
			names = append(names, "Finished")
		default:
			var message handshake.Header
			for rest := record[recordlayer.FixedHeaderSize:]; message.Unmarshal(rest) == nil; {
				names = append(names, message.Type.String())
				rest = rest[min(len(rest), handshake.HeaderLength+int(message.FragmentLength)):]
			}
		}
	}
	return strings.Join(slices.Compact(names), typeSeparator)
}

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
	// answering, if set, is shown each datagram that DTLS writes, and may withhold it.
	answering func(datagram []byte) bool
	release   func()

	failure atomic.Pointer[error]
}

func newAssociation(loop *Loop) *association {
	a := &association{Buffer: packetio.NewBuffer(), loop: loop}
	a.SetLimitSize(socketBuffer)
	return a
}

// prepare runs on the loop, before the first datagram.
func (a *association) prepare(side codec.Side, e Endpoint) {
	path := newConn(a.loop, side, e, nil)
	path.pipe, path.handler, path.opened, path.types = handshakeEnds{a}, handshakeEnds{a}, true, handshakeTypes
	a.handshake = &Handshake{path: path, began: a.loop.Now(), allowed: cmp.Or(e.HandshakeTime, handshakeTimeout)}
	path.Record(0, "", a.handshake.observe)
	if e.Handshakes != nil {
		e.Handshakes(a.handshake)
	}
}

// handshakeEnds joins a handshake's path to the socket at one end, and to DTLS at the other.
type handshakeEnds struct{ *association }

func (e handshakeEnds) write(datagram []byte)   { e.transmit(datagram) }
func (handshakeEnds) close(bool)                {}
func (handshakeEnds) backlog() int              { return 0 }
func (e handshakeEnds) Receive(datagram []byte) { e.deliver(datagram) }
func (handshakeEnds) Closed(error)              {}

// deliver ignores errors: a datagram that finds no room is a lost one.
func (a *association) deliver(datagram []byte) { _, _ = a.Write(datagram, nil) }

// arrive takes a datagram from the socket.
func (a *association) arrive(datagram []byte) {
	if isHandshake(datagram) {
		a.loop.Do(func() { a.handshake.path.arrive(datagram, false) })
	} else {
		a.deliver(datagram)
	}
}

// fail ends the association without a word to the other end.
func (a *association) fail(why error) {
	a.failure.CompareAndSwap(nil, &why)
	_ = a.Buffer.Close()
}

func (a *association) ReadFrom(buf []byte) (int, net.Addr, error) {
	n, _, err := a.Read(buf, nil)
	if why := a.failure.Load(); err != nil && why != nil {
		err = *why
	}
	return n, a.remote, err
}

func (a *association) WriteTo(datagram []byte, _ net.Addr) (int, error) {
	switch {
	case a.failure.Load() != nil:
	case a.answering != nil && !a.answering(datagram):
	case !isHandshake(datagram):
		a.transmit(datagram)
	case !a.loop.Do(func() { a.handshake.path.Send(datagram) }):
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
	ctx, cancel := context.WithTimeout(context.Background(), LongestHandshake)
	defer cancel()
	h := a.handshake
	var timer *Timer
	var watch func()
	watch = func() {
		if left := h.deadline() - a.loop.Now(); left > 0 {
			timer = a.loop.After(left, watch)
		} else {
			cancel()
		}
	}
	err := net.ErrClosed
	if a.loop.Do(watch) {
		err = conn.HandshakeContext(ctx)
	}
	if err != nil && ctx.Err() != nil {
		err = context.DeadlineExceeded
	}
	a.loop.Do(func() {
		if timer != nil {
			timer.Stop()
		}
		h.over, h.done = true, err == nil
		if h.Spoilt() && errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("%w, on a link that we impair", err)
		}
	})
	if err != nil {
		_, _ = conn.Close(), a.Close()
	}
	return err
}
