package stomp

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
)

var _ = describe("SEND", func() {
	spec("send/user-headers", "passes on the application's headers, an empty one too", cites("STOMP-send-2"), func(s *session) {
		m := s.workingRoute().expectDeliveryWith("colour", "red", "x-size", "10", "empty", "")
		s.Expect(m).To(SatisfyAll(haveHeader("colour", "red"), haveHeader("x-size", "10"), haveHeader("empty", "")))
	})

	spec("send/no-destination", "sends an ERROR and closes when a SEND has no destination", cites("STOMP-send-3"), func(s *session) {
		c := s.login("client")
		answer, _ := c.request(unroutable)
		c.expectError(answer, "an ERROR, and the connection closed")
		c.expectRefusal("the connection closed after the ERROR")
	})

	clientSpec("client/send/frame", "writes a sound SEND", cites("STOMP-send-1", "STOMP-client-frames-1").Does(peers.ActionPublish), func(s *session) {
		s.device().watchUntil(stomp.Send)
		s.witnessedOrSkip("sent a sound SEND", "STOMP-send-1", "STOMP-client-frames-1")
	})

	clientSpec("client/send/content-length", "gives a body its length in bytes", cites("STOMP-content-length-3", "STOMP-content-length-2").Does(peers.ActionPublish), func(s *session) {
		s.device().watchUntil(stomp.Send)
		s.witnessedOrSkip("sent a body", "STOMP-content-length-3", "STOMP-content-length-2")
	})

	clientSpec("client/send/content-type", "gives a body a MIME type", cites("STOMP-content-type-1", "STOMP-content-type-2").Does(peers.ActionPublish), func(s *session) {
		s.device().watchUntil(stomp.Send)
		s.witnessedOrSkip("sent a body", "STOMP-content-type-1", "STOMP-content-type-2")
	})
})
