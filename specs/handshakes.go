package specs

import (
	"slices"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// overLink returns an endpoint whose handshakes cross the session's link.
func (s *Session) overLink(e netem.Endpoint) netem.Endpoint {
	e.Handshakes = func(h *netem.Handshake) {
		if s.settled || s.link.Clean() {
			return
		}
		s.handshakes = append(s.handshakes, h)
		h.Note = func(text string) { s.Step("in the handshake, %s", text) }
		h.Capture = s.captureHandshake
		h.Impair(s.link, s.job.seed()+uint64(len(s.handshakes)))
	}
	return e
}

func (s *Session) captureHandshake(e *netem.Event) {
	if !s.settled {
		s.out.Trace.AddHandshake(e)
	}
}

// shakingHands reports whether our link is holding up a handshake.
func (s *Session) shakingHands() bool {
	return slices.ContainsFunc(s.handshakes, func(h *netem.Handshake) bool { return h.Hindrance().Delayed })
}

// handshakesMislead reports whether a verdict may be the work of our link on a handshake. Even a pass may be, if one did not succeed.
func (s *Session) handshakesMislead(verdict reports.Verdict) bool {
	return slices.ContainsFunc(s.handshakes, func(h *netem.Handshake) bool {
		met := h.Hindrance()
		return met.Spoilt || met.Disturbed && verdict != reports.Pass
	})
}

// CaptureDTLS shows in the spec's capture what a plain connection of a relay carries.
func (s *Session) CaptureDTLS(c *netem.Conn) { c.CaptureDTLS(s.captureHandshake) }

// Interpose puts a relay beneath DTLS, between the device and our listener. Call it before the device starts. For each
// port of the device, join is given a plain connection to that and one to the listener, which are both off the record.
func (s *Session) Interpose(join func(device, listener *netem.Conn)) { s.interposed = join }

// listenForDevice returns the listener that the device is to reach.
func (s *Session) listenForDevice(e netem.Endpoint, accept func(*netem.Conn)) netem.Listener {
	if s.interposed == nil {
		return s.listen(e, accept)
	}
	front := netem.Endpoint{Transport: netem.UDP, Address: e.Address}
	e.Address = "127.0.0.1:0"
	back := netem.Endpoint{Transport: netem.UDP, Address: s.listen(e, accept).Addr().String()}
	return s.listen(front, func(device *netem.Conn) {
		if len(s.conns) > 4*maxWaiting {
			device.Reset()
			return
		}
		listener := s.network.Dial(back, nil)
		s.conns = append(s.conns, device, listener)
		s.interposed(device, listener)
	})
}
