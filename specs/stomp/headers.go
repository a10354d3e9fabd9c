package stomp

import (
	"bytes"
	"errors"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

func standardHeaderSpecs() {
	every.Spec("content-length/nuls", "reads a body with NULs to its content-length, and gives the MESSAGE one",
		specs.Cites("STOMP-content-length-1").Also("STOMP-content-length-4"), func(s *Session) {
			r := s.ProvenRoute()
			send := r.Send("a\x00b\x00\n\x00")
			m := r.Carry(send)
			// Without the header, what we read of the MESSAGE ends at the first NUL, and the rest follows it.
			if !m.Has(stomp.HeaderContentLength) && s.followedBy(r.To, "b\x00") {
				s.Check("STOMP-content-length-4", false, "a content-length", "a MESSAGE without one, and NULs in its body")
				return
			}
			s.sameBody(m, send.Body)
			s.Check("STOMP-content-length-4", true, "", "")
		})

	every.Spec("content-length/in-bytes", "counts a body of multi-byte text in bytes",
		specs.Cites("STOMP-content-length-2").Also("STOMP-content-type-6"), func(s *Session) {
			r := s.ProvenRoute()
			const text = "é€😀 日本語"
			m := r.Carry(r.Send(text))
			s.Check("STOMP-content-type-6", string(m.Body) == text, "the text unchanged", "%s", codec.Brief(m.Body))
		})

	every.Spec("content-length/on-message", "gives a MESSAGE a content-length, though its SEND had none", specs.Cites("STOMP-content-length-3"), func(s *Session) {
		r := s.Route()
		r.From.Prepare(r.Send("text").Without(stomp.HeaderContentLength))
		if _, ok := r.To.Await(is(stomp.Message)); !ok { // the monitor judges it
			s.Inconclusive("the message was not delivered: %s", r.To.Silence())
		}
	})

	every.Spec("content-type/passed-on", "gives a MESSAGE the content-type of its SEND", specs.Cites("STOMP-content-type-1"), func(s *Session) {
		s.Require(s.Route().Pass("text").Has(stomp.HeaderContentType), "a content-type", "a MESSAGE without one")
	})

	every.Spec("content-type/none", "takes a body without a content-type as bytes", specs.Cites("STOMP-content-type-3"), func(s *Session) {
		r := s.ProvenRoute()
		send := r.Send(everyByte(1)).Without(stomp.HeaderContentType)
		s.sameBody(r.Carry(send), send.Body)
	})

	every.Spec("receipt/every-command", "confirms each command that asks for a receipt", specs.Cites("STOMP-header-receipt-1"), func(s *Session) {
		q, c := s.Queue(), s.Login("client")
		c.Do(q.Subscribe("0", stomp.HeaderAck, stomp.AckClient), q.Send("text"), in(stomp.Begin, "a"), in(stomp.Commit, "a"), in(stomp.Begin, "b"), in(stomp.Abort, "b"))
		m, ok := c.Await(is(stomp.Message))
		if !ok {
			s.Inconclusive("the message was not delivered: %s", c.Silence())
		}
		c.Do(s.V.Acknowledge(stomp.Ack, m), stomp.New(stomp.Unsubscribe, stomp.HeaderID, "0"))
	})

	every.Spec("receipt/disconnect", "confirms a DISCONNECT before it closes", specs.Cites("STOMP-header-receipt-1"), func(s *Session) {
		c := s.Login("client")
		answer, ok := c.Ask(stomp.New(stomp.Disconnect))
		if !ok && errors.Is(c.Why, netem.ErrReset) {
			s.Note("the connection was reset, which may have swallowed the RECEIPT")
			return
		}
		s.Require(answer.Command == stomp.Receipt, "a RECEIPT", "%s", c.Saw(answer, ok))
	})

	every.Spec("receipt/transacted-send", "confirms a transaction's SEND, at the latest once it is committed", specs.Cites("STOMP-header-receipt-1"), func(s *Session) {
		r := s.Route()
		r.From.Write(in(stomp.Begin, "t"), r.Send("text", stomp.HeaderTransaction, "t", stomp.HeaderReceipt, "sent"), in(stomp.Commit, "t"))
		answer, ok := r.From.Await(answers("sent"))
		s.Require(answer.Command == stomp.Receipt, "a RECEIPT", "%s", r.From.Saw(answer, ok))
	})

	writer{Suite12}.Spec("headers/repeated", "uses the first of a header's entries", specs.Cites("STOMP-repeated-header-entries-1"), repeatedEntries)
}

func repeatedEntries(s *Session) {
	r := s.ProvenRoute()
	s.sameHeader(r.carryHeaders("k", "first", "k", "second"), "k", "first")
	r.From.Write(in(stomp.Begin, "t").With(stomp.HeaderReceipt, "first", stomp.HeaderReceipt, "second"))
	answer, ok := r.From.Await(is(stomp.Receipt, stomp.Error))
	s.Require(answer.Get(stomp.HeaderReceiptID) == "first", "a RECEIPT for the first receipt header", "%s", r.From.Saw(answer, ok))
}

// followedBy reports whether the target has sent these bytes on a connection as if they began a frame.
func (s *Session) followedBy(c *Conn, start string) bool {
	return s.Wait(s.Quiet(), func() bool {
		return c.sent(func(data []byte) bool { return bytes.HasPrefix(data, []byte(start)) })
	})
}

// sent reports whether the target has sent bytes that match on this connection.
func (c *Conn) sent(match func(data []byte) bool) bool {
	return slices.ContainsFunc(c.s.Events(), func(e netem.Event) bool {
		return e.Flow != nil && e.Flow.Info == c.Info() && e.From == c.s.Target.Side && match(e.Data)
	})
}

// everyByte returns the bytes from first to 255.
func everyByte(first int) string {
	var b []byte
	for i := first; i < 256; i++ {
		b = append(b, byte(i))
	}
	return string(b)
}
