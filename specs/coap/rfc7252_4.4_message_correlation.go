package coap

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
)

// ackOfAnother is an Acknowledgement that does not have a message's ID.
func ackOfAnother(m coap.Message) coap.Message {
	return coap.Message{Type: coap.ACK, ID: m.ID ^ 0x4000}
}

// Each spec first shows that the target resends at all, as it may give up early.
var _ = describe("RFC 7252, 4.4 Message Correlation", func() {
	matching := cites("RFC7252-4.4-3").Over(datagrams...).Takes(10 * time.Second).CleanLink()

	spec("correlation/ack-other-id", "goes on resending after an Acknowledgement with another Message ID", matching, func(s *session) {
		control := s.unacknowledgedResponse()
		control.acknowledge(control.resendOrSkip())
		u := s.unacknowledgedResponse()
		u.write(ackOfAnother(u.first))
		u.expectResend("an Acknowledgement with another Message ID")
	})

	for _, c := range []struct{ slug, what, id, scheme string }{
		{"other-port", "from another port", "RFC7252-4.4-3", "coap"},
		{"other-session", "in another DTLS session", "RFC7252-9.1.1-2", "coaps"},
	} {
		spec("correlation/ack-"+c.slug, "goes on resending after an Acknowledgement "+c.what,
			cites(c.id).Over(c.scheme).Takes(10*time.Second).CleanLink(), func(s *session) {
				control := s.unacknowledgedResponse()
				control.acknowledge(control.resendOrSkip())
				u := s.unacknowledgedResponse()
				s.login("stranger").acknowledge(u.first)
				u.expectResend("an Acknowledgement " + c.what)
			})
	}

	clientSpec("client/correlation/ack-other-id", "goes on resending after an Acknowledgement with another Message ID", matching, func(s *session) {
		p, first := s.device("sent a Confirmable GET", both(isGet, ofType(coap.CON)))
		control := p.leaveUnacknowledged("a request", first)
		p.respond(control.resendOrSkip(), nextBlock(first))
		u := p.leaveUnacknowledged("a request", p.blockRequestOrSkip(1))
		p.write(ackOfAnother(u.first))
		u.expectResend("an Acknowledgement with another Message ID")
	})
})
