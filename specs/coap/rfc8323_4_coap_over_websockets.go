package coap

import (
	. "github.com/onsi/gomega"
)

var _ = describe("RFC 8323, 4 CoAP over WebSockets", func() {
	clientSpec("client/websocket/subprotocol", `offers the subprotocol "coap"`, cites("RFC8323-4.1-1").Over(webSockets...), func(s *session) {
		p := s.accept()
		p.greet().Get("a message from the client", nil)
		s.Expect(p.Info().Offered).To(ContainElement(subprotocol), "the subprotocols")
	})

	connectionSpecs("websocket", webSockets, "RFC8323-4.3-1", "RFC8323-4.3-2")

	bothSpecs("websocket/format", "sends binary messages whose Len is zero", cites("RFC8323-4.2-1", "RFC8323-4.2-2").Over(webSockets...), func(s *session) {
		s.unprompted()
		s.assumeWitnessed("RFC8323-4.2-1")
	})
})
