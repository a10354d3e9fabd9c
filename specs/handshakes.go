package specs

import (
	"slices"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// overLink returns an endpoint whose DTLS handshakes cross the session's link.
func (s *Session) overLink(e netem.Endpoint) netem.Endpoint {
	e.Handshakes = func(h *netem.Handshake) {
		if s.settled || s.link.Clean() {
			return
		}
		s.handshakes = append(s.handshakes, h)
		h.Note = func(text string) { s.Step("in the DTLS handshake, %s", text) }
		h.Impair(s.link, s.job.seed()+uint64(len(s.handshakes)))
	}
	return e
}

// shakingHands reports whether our link is holding up a DTLS handshake.
func (s *Session) shakingHands() bool {
	return slices.ContainsFunc(s.handshakes, (*netem.Handshake).Delayed)
}

// handshakesMislead reports whether a verdict may be the work of our link on a handshake. Even a pass may be, if one did not succeed.
func (s *Session) handshakesMislead(verdict reports.Verdict) bool {
	return slices.ContainsFunc(s.handshakes, func(h *netem.Handshake) bool {
		return h.Spoilt() || h.Disturbed() && verdict != reports.Pass
	})
}
