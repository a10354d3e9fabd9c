package stomp

import (
	"github.com/mqdrill/mqdrill/codec/stomp"
)

var _ = describe("ERROR", func() {
	for _, c := range []struct {
		slug, what string
		frame      stomp.Frame
	}{
		{"unknown-command", "an unknown command", stomp.New("MQDRILL")},
		{"unknown-transaction", "the COMMIT of an unknown transaction", commit("unknown")},
		{"unknown-subscription", "an UNSUBSCRIBE from an unknown subscription", stomp.New(stomp.Unsubscribe, stomp.HeaderID, "unknown")},
		{"unnamed-transaction", "a BEGIN without a transaction", stomp.New(stomp.Begin)},
	} {
		spec("error/closes/"+c.slug, "closes the connection, if it sends an ERROR for "+c.what, cites("STOMP-error-1"), func(s *session) {
			conn, _ := s.provokeError(c.frame)
			conn.expectRefusal("the connection closed straight after the ERROR")
		})
	}

	spec("error/message", "describes an ERROR in a message header", cites("STOMP-error-2"), func(s *session) {
		s.provokeError(unroutable) // the monitor judges it
	})

	spec("error/content-type", "gives an ERROR's body a MIME type, if any", cites("STOMP-content-type-2"), func(s *session) {
		_, e := s.provokeError(unroutable)
		if len(e.Body) == 0 || !e.Has(stomp.HeaderContentType) { // the monitor judges it
			s.NA("the ERROR has no body with a content-type")
		}
	})

	spec("error/receipt-id", "names the failed frame's receipt in the ERROR", cites("STOMP-error-3"), func(s *session) {
		_, e := s.provokeError(unroutable)
		s.Expect(e).To(haveHeader(stomp.HeaderReceiptID, "cause"))
	})
})
