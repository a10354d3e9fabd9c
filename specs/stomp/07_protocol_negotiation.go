package stomp

import (
	"slices"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/stomp"
)

var _ = describe("Protocol Negotiation", func() {
	spec("negotiation/no-offer", "takes a client that names no version for one of 1.0", cites("STOMP-protocol-negotiation-3"), func(s *session) {
		s.login("plain").disconnect()
		answer := s.tryConnect("1.0 client", s.offering(stomp.V10)).connected
		if answer.Command != stomp.Connected {
			s.Note("the broker refuses 1.0")
			return
		}
		s.Expect(answer.Chosen()).To(Equal(stomp.V10), "a refusal, or a session of the oldest version")
	})

	for _, order := range []string{"rising", "falling"} {
		spec("negotiation/"+order, "chooses the highest common version from a list in "+order+" order", cites("STOMP-protocol-negotiation-4"), func(s *session) {
			s.login("plain").disconnect()
			offer := append(slices.Clone(stomp.Versions[:slices.Index(stomp.Versions, s.version)+1]), "9.9")
			if order == "falling" {
				slices.Reverse(offer)
			}
			got := chosen(s.expectConnected(s.offering(offer...)).connected, s.version)
			s.Expect(got).To(Equal(s.version), "the highest common version")
		})
	}

	spec("negotiation/nothing-in-common", "sends an ERROR to a client with no version in common", cites("STOMP-protocol-negotiation-5"), func(s *session) {
		s.login("plain").disconnect()
		c := s.tryConnect("stranger", s.offering("8.8", "9.9"))
		c.expectError(c.connected, "an ERROR")
		if s.version == stomp.V12 {
			c.expectRefusal("the connection closed after the ERROR")
		}
	})
})
