package secure

import (
	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/specs"
)

func describeRecords(dsl *specs.DSL[*session]) {
	spec, cites := forBothSides(dsl), overDTLS(dsl.Suite())

	// In both specs the target must answer twice to fail, so that a packet which it sends of its own accord is not taken for an answer.
	spec("dtls/replayed-record", "discards a record that it has had before", cites("RFC6347-4.1.2.6-1"), func(s *session) {
		r := s.relay()
		ask := r.login()
		question := r.withhold(ask)
		s.Assume(r.provokes(question, s.Patience()), "an answer to the record", "none")

		s.Step("the same record is sent again")
		answered := r.provokes(question, s.Quiet())
		answered = answered && r.provokes(question, s.Quiet())
		s.Require(!answered, "no answer to a replayed record", "an answer to each of two replays")
		s.Assume(r.answered(ask), "a target that still answers", "silence")
	})

	spec("dtls/damaged-record", "discards a damaged record in silence, and takes the sound one after it",
		cites("RFC6347-4.1.2.6-2", "RFC6347-4.1.2.7-1"), func(s *session) {
			r := s.relay()
			ask, first := r.expectDamageUnanswered()
			if r.alerted() && r.target == codec.Server {
				s.Step("the alert may have had another cause, so the same is done in a new association")
				r.changePort()
				ask, first = r.expectDamageUnanswered()
			}

			s.Step("the sound record is sent")
			taken := !r.alerted() && r.answered(func() { r.send(first) })
			s.Judging("RFC6347-4.1.2.7-1")
			s.Require(taken || !r.alerted(), "silence", "an alert")
			s.Require(taken || r.answered(ask), "an association that lives on", "no answer to any later record")
			s.Judging("RFC6347-4.1.2.6-2")
			s.Require(taken, "an answer to the sound record", "none, although a later record was answered")
		})

	// With certificates, a client may send early by RFC 7918, and client/certificate/wrong-key takes this spec's place.
	dsl.ClientSpec("client/dtls/wrong-key", "sends nothing to a server that does not show that it has the pre-shared key", cites("RFC6347-4.1-1"), func(s *session) {
		if s.Target.Endpoint.PSK == nil {
			s.NA("the profile has no pre-shared key")
		}
		r := s.relay()
		r.intercept = func(d datagram) bool {
			if d.flight != lastFlight {
				return false
			}
			for _, record := range d.records {
				if record.isFinished() {
					record = record.forged()
				}
				r.send(record)
			}
			return true
		}
		r.start("device")
		shown := r.await(s.Patience(), func() bool { return r.sent(codec.Server, lastFlight) != nil })
		s.Assume(shown, "a handshake that gets as far as our Finished", "%s", r.standing())
		talks := r.await(min(s.Initiative(), s.Patience()), r.complete)
		s.Require(!talks, "no packet for such a server", "the device talks to a server whose Finished does not decrypt")
	})
}

// expectDamageUnanswered logs in, and sends damaged records. It returns the first of them as it should have been.
func (r *relay) expectDamageUnanswered() (ask func(), sound record) {
	s := r.s
	ask = r.login()
	first, second := r.withhold(ask), r.withhold(ask)
	s.Assume(!r.alerted(), "an association that lasts", "an alert before any damage")

	s.Step("a record is sent with its last byte changed")
	s.Judging("RFC6347-4.1.2.6-2")
	answered := r.provokes(first.forged(), s.Quiet()) && r.provokes(second.forged(), s.Quiet())
	s.Require(!answered, "no answer to a damaged record", "an answer to each of two")
	return ask, first
}
