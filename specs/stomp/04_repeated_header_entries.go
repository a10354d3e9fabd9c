package stomp

import (
	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
)

var _ = describe("Repeated Header Entries", func() {
	spec("headers/repeated", "uses the first of a header's entries", cites("STOMP-repeated-header-entries-1").In("1.2"), func(s *session) {
		r := s.workingRoute()
		s.Expect(r.expectDeliveryWith("k", "first", "k", "second")).To(haveHeader("k", "first"))
		r.sender.send(begin("t").With(stomp.HeaderReceipt, "first", stomp.HeaderReceipt, "second"))
		receipt := r.sender.Expect("a RECEIPT", is(stomp.Receipt))
		s.Expect(receipt).To(haveHeader(stomp.HeaderReceiptID, "first"))
	})

	clientSpec("client/headers/repeated", "uses the first of a header's entries", cites("STOMP-repeated-header-entries-1").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().consumingOrSkip()
		d.expectRead(d.messageFrame("first").With(d.handleHeader(), "second"))
	})
})
