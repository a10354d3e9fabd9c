package netem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/mqdrill/mqdrill/codec"
)

// LongestHandshake bounds a handshake, whatever our link does to it.
const LongestHandshake = 2 * time.Minute

// Handshake is the path of what opens one connection: the handshake of DTLS, or that of TLS and the upgrade to a WebSocket.
// It has a link and faults of its own, as the [Conn] above it has for the plain packets, so that each byte crosses a link once.
type Handshake struct {
	// Note, if set, is told what the link or a fault did.
	Note func(text string)
	// Capture, if set, is given what crosses our socket while the handshake is impaired, with no secret of the handshake's own in it.
	// The data is its to keep. The flows are for a capture only.
	Capture func(*Event)

	path       *Conn
	flow       *Flow // in a capture
	began      time.Duration
	meddledAt  time.Duration // when the link or a fault last did more than delay a datagram
	roundTrip  time.Duration // of the link
	allowed    time.Duration // on a clean link, with what faults hold back
	impaired   bool
	over, done bool

	abandoned context.Context
	abandon   func()
}

// handshakeParties are what lies at the two ends of a handshake's path.
type handshakeParties interface {
	pipe
	Handler
}

// newHandshake runs on the loop.
func newHandshake(loop *Loop, side codec.Side, e Endpoint, ends handshakeParties) *Handshake {
	path := newConn(loop, side, e, nil)
	path.pipe, path.handler, path.opened = ends, ends, true
	path.types = func(_ codec.Side, datagram []byte) string { return dtlsMessages(datagram) }
	h := &Handshake{path: path, began: loop.Now(), allowed: cmp.Or(e.HandshakeTime, handshakeTimeout)}
	h.abandoned, h.abandon = context.WithCancel(context.Background())
	path.Record(0, "", h.observe)
	if e.Handshakes != nil {
		e.Handshakes(h)
	}
	return h
}

// Impair puts the handshake on a bad link. What that corrupts is lost, as a checksum would have it: no handshake survives a changed message.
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

// Aim arms those of the faults that name a handshake message. One acts on the whole datagram, write or read that holds its message.
func (h *Handshake) Aim(faults ...*Fault) {
	for _, f := range faults {
		if f.AtHandshake() {
			h.path.Aim(f)
			h.impaired, h.allowed = true, h.allowed+f.delay
		}
	}
}

// delayed reports whether the handshake is still under way, on a bad link or under a fault.
func (h *Handshake) delayed() bool { return h.impaired && !h.over }

// spoilt reports whether the handshake has not succeeded, and our link or fault may be why.
func (h *Handshake) spoilt() bool { return h.impaired && !h.done }

// Hindrance says what our link and faults have done to the handshake so far.
func (h *Handshake) Hindrance() Hindrance {
	met := h.path.Hindrance()
	met.Delayed, met.Spoilt = h.delayed(), h.spoilt()
	met.Disturbed = met.Disturbed && h.path.datagram() // a stream is only ever stalled
	return met
}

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
// A stream has its time anew from when the link last held it up.
func (h *Handshake) deadline() time.Duration {
	const roundTrips = 4
	if !h.path.datagram() {
		return max(h.began, h.path.Hindrance().Horizon) + h.allowed
	}
	return h.began + h.allowed + roundTrips*h.roundTrip + 2*max(h.meddledAt-h.began, 0)
}

// complete runs shake off the loop, with a context that ends at the deadline.
func (h *Handshake) complete(ctx context.Context, shake func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, LongestHandshake)
	defer cancel()
	defer context.AfterFunc(h.abandoned, cancel)()
	loop := h.path.loop
	var timer *Timer
	var watch func()
	watch = func() {
		if left := h.deadline() - loop.Now(); left > 0 {
			timer = loop.After(left, watch)
		} else {
			cancel()
		}
	}
	err := net.ErrClosed
	if loop.Do(watch) {
		err = shake(ctx)
	}
	if err != nil && ctx.Err() != nil {
		err = context.DeadlineExceeded
	}
	loop.Do(func() {
		if timer != nil {
			timer.Stop()
		}
		h.over, h.done = true, err == nil
		if h.spoilt() && errors.Is(err, context.DeadlineExceeded) {
			err = fmt.Errorf("%w, on a link that we impair", err)
		}
	})
	return err
}
