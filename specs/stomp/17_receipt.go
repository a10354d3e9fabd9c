package stomp

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec/stomp"
)

var _ = describe("RECEIPT", func() {
	spec("receipt/not-for-a-failure", "sends no RECEIPT for a SEND that it cannot process", cites("STOMP-receipt-3"), func(s *session) {
		c := s.login("client")
		c.prepare(begin("t"))
		answer, _ := c.request(unroutable)
		if answer.Command == stomp.Error {
			answer, _ = c.Within(s.Quiet(), is(stomp.Receipt))
		}
		s.Expect(answer).NotTo(beFrame(stomp.Receipt), "a refusal of a SEND without a destination")
	})

	spec("receipt/id", "repeats the receipt header's value as receipt-id", cites("STOMP-receipt-2", "STOMP-receipt-1"), func(s *session) {
		s.Judging("STOMP-receipt-2")
		c := s.login("client")
		c.expectEcho("007")
		c.expectEcho("a b/" + strings.Repeat("c", 100))
	})

	spec("receipt/after-leaving", "goes on to process a SEND whose client has gone", cites("STOMP-receipt-4"), func(s *session) {
		r := s.workingRoute()
		// The RECEIPT of the last frame shows that those before it were received.
		r.sender.send(r.sendFrame("one"), r.sendFrame("two"))
		r.sender.prepare(begin("t"))
		r.sender.Cut()
		r.subscriber.expectTexts("both messages", "one", "two")
	})
})
