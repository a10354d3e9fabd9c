package stomp

import (
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/specs"
)

// nowhere is a SEND that no broker can process.
var nowhere = stomp.New(stomp.Send)

// provoke sends a frame that a broker may refuse, and returns the ERROR. Without one, the spec is na.
func (s *Session) provoke(f stomp.Frame) (*Conn, stomp.Frame) {
	c := s.Login("client")
	c.Write(f.With(stomp.HeaderReceipt, "cause"))
	// Anything sent sooner could turn the broker's close into a reset, and lose the ERROR.
	answer, ok := c.Within(s.Quiet(), answers("cause"))
	if !ok && !c.Ended() {
		if answer, ok = c.Ping(); !ok && !c.Ended() {
			s.Inconclusive("the broker has stopped answering")
		}
	}
	if answer.Command != stomp.Error {
		s.NA("the broker sent no ERROR: %s", c.Saw(answer, ok))
	}
	return c, answer
}

func errorSpecs() {
	for _, c := range []struct {
		slug, duty string
		frame      stomp.Frame
	}{
		{"send", "STOMP-send-3", nowhere},
		{"subscribe", "STOMP-subscribe-3", stomp.New(stomp.Subscribe, stomp.HeaderID, "0")},
	} {
		every.Spec(c.slug+"/no-destination", "sends an ERROR and closes when a "+c.frame.Command.String()+" has no destination", specs.Cites(c.duty), func(s *Session) {
			conn := s.Login("client")
			answer, ok := conn.Ask(c.frame)
			conn.Refusal(answer, ok, "an ERROR, and the connection closed")
			conn.Closes("the connection closed after the ERROR")
		})
	}

	every.Spec("receipt/not-for-a-failure", "sends no RECEIPT for a SEND that it cannot process", specs.Cites("STOMP-receipt-3"), func(s *Session) {
		c := s.Login("client")
		c.Prepare(in(stomp.Begin, "t"))
		answer, _ := c.Ask(nowhere)
		if answer.Command == stomp.Error {
			answer, _ = c.Within(s.Quiet(), is(stomp.Receipt))
		}
		s.Require(answer.Command != stomp.Receipt, "no RECEIPT for a SEND without a destination", "%s", answer)
	})

	for _, c := range []struct {
		slug, what string
		frame      stomp.Frame
	}{
		{"unknown-command", "an unknown command", stomp.New("MQDRILL")},
		{"unknown-transaction", "the COMMIT of an unknown transaction", in(stomp.Commit, "unknown")},
		{"unknown-subscription", "an UNSUBSCRIBE from an unknown subscription", stomp.New(stomp.Unsubscribe, stomp.HeaderID, "unknown")},
		{"unnamed-transaction", "a BEGIN without a transaction", stomp.New(stomp.Begin)},
	} {
		every.Spec("error/closes/"+c.slug, "closes the connection, if it sends an ERROR for "+c.what, specs.Cites("STOMP-error-1"), func(s *Session) {
			conn, _ := s.provoke(c.frame)
			conn.Closes("the connection closed straight after the ERROR")
		})
	}

	every.Spec("error/message", "describes an ERROR in a message header", specs.Cites("STOMP-error-2"), func(s *Session) {
		s.provoke(nowhere) // the monitor judges it
	})

	every.Spec("error/content-type", "gives an ERROR's body a MIME type, if any", specs.Cites("STOMP-content-type-2"), func(s *Session) {
		if _, e := s.provoke(nowhere); len(e.Body) == 0 || !e.Has(stomp.HeaderContentType) { // the monitor judges it
			s.NA("the ERROR has no body with a content-type")
		}
	})

	every.Spec("error/receipt-id", "names the failed frame's receipt in the ERROR", specs.Cites("STOMP-error-3"), func(s *Session) {
		_, e := s.provoke(nowhere)
		s.Require(e.Get(stomp.HeaderReceiptID) == "cause", "the frame's receipt as receipt-id", "receipt-id %q", e.Get(stomp.HeaderReceiptID))
	})
}
