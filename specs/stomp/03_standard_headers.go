package stomp

import (
	"errors"

	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
	"github.com/mqdrill/mqdrill/netem"
)

var _ = describe("Standard Headers", func() {
	spec("content-length/nuls", "reads a body with NULs to its content-length, and gives the MESSAGE one",
		cites("STOMP-content-length-1").Also("STOMP-content-length-4"), func(s *session) {
			r := s.workingRoute()
			send := r.sendFrame("a\x00b\x00\n\x00")
			m := r.expectDelivery(send)
			// Without the header, what we read of the MESSAGE ends at the first NUL, and the rest follows it.
			unmarked := !m.Has(stomp.HeaderContentLength) && r.subscriber.sentNext("b\x00")
			if s.Check("STOMP-content-length-4", !unmarked, "a content-length", "a MESSAGE without one, and NULs in its body") {
				s.Expect(m).To(haveBody(send.Body))
			}
		})

	spec("content-length/in-bytes", "counts a body of multi-byte text in bytes",
		cites("STOMP-content-length-2").Also("STOMP-content-type-6"), func(s *session) {
			r := s.workingRoute()
			const text = "é€😀 日本語"
			m := r.expectDelivery(r.sendFrame(text))
			s.CheckThat("STOMP-content-type-6", m).To(haveBody([]byte(text)))
		})

	spec("content-length/on-message", "gives a MESSAGE a content-length, though its SEND had none", cites("STOMP-content-length-3"), func(s *session) {
		r := s.route()
		r.sender.prepare(r.sendFrame("text").Without(stomp.HeaderContentLength))
		r.subscriber.Get("a plain message", is(stomp.Message)) // the monitor judges it
	})

	spec("content-type/passed-on", "gives a MESSAGE the content-type of its SEND", cites("STOMP-content-type-1"), func(s *session) {
		m := s.route().deliver("text")
		s.Expect(m).To(haveAnyHeader(stomp.HeaderContentType))
	})

	spec("content-type/none", "takes a body without a content-type as bytes", cites("STOMP-content-type-3"), func(s *session) {
		r := s.workingRoute()
		send := r.sendFrame(everyByte(1)).Without(stomp.HeaderContentType)
		s.Expect(r.expectDelivery(send)).To(haveBody(send.Body))
	})

	spec("receipt/every-command", "confirms each command that asks for a receipt", cites("STOMP-header-receipt-1"), func(s *session) {
		q, c := s.queue(), s.login("client")
		c.expectReceipts(q.subscribeFrame("0", stomp.HeaderAck, stomp.AckClient), q.sendFrame("text"), begin("a"), commit("a"), begin("b"), abort("b"))
		m := c.Get("a plain message", is(stomp.Message))
		c.expectReceipts(s.version.Acknowledge(stomp.Ack, m), stomp.New(stomp.Unsubscribe, stomp.HeaderID, "0"))
	})

	spec("receipt/disconnect", "confirms a DISCONNECT before it closes", cites("STOMP-header-receipt-1"), func(s *session) {
		c := s.login("client")
		answer, ok := c.request(stomp.New(stomp.Disconnect))
		if !ok && errors.Is(c.Why, netem.ErrReset) {
			s.Note("the connection was reset, which may have swallowed the RECEIPT")
			return
		}
		s.Require(answer.Command == stomp.Receipt, "a RECEIPT", "%s", c.seen(answer))
	})

	spec("receipt/transacted-send", "confirms a transaction's SEND, at the latest once it is committed", cites("STOMP-header-receipt-1"), func(s *session) {
		r := s.route()
		r.sender.send(begin("t"), r.sendFrame("text", stomp.HeaderTransaction, "t", stomp.HeaderReceipt, "sent"), commit("t"))
		r.sender.Expect("a RECEIPT", isReceipt("sent"))
	})

	clientSpec("client/content-length/nuls", "reads a body with NULs to its content-length", cites("STOMP-content-length-1").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().consumingOrSkip()
		// A client that stops at the NUL finds a frame there, and gives itself away by acknowledging that.
		decoy := d.version.Encode(d.messageFrame("decoy").Without(stomp.HeaderContentLength))
		body := append([]byte("a\x00"), decoy[:len(decoy)-1]...)
		d.expectRead(d.messageFrame("whole").WithBody(body))
		d.expectRead(d.messageFrame("next"))
	})

	clientSpec("client/content-type/none", "takes a body without a content-type as bytes", cites("STOMP-content-type-3").Does(peers.ActionAcknowledge), func(s *session) {
		d := s.device().consumingOrSkip()
		d.expectRead(d.messageFrame("one").Without(stomp.HeaderContentType).WithBody([]byte(everyByte(1))))
	})
})
