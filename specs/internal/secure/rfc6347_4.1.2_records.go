package secure

import "github.com/mqdrill/mqdrill/specs"

func describeRecords(dsl *specs.DSL[*session]) {
	spec, cites := dsl.Spec, overDTLS(dsl.Suite())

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
			ask := r.login()
			first, second := r.withhold(ask), r.withhold(ask)
			damaged := func(question record) record { return question.damaged(len(question.content) - 1) }

			s.Step("a record is sent with its last byte changed")
			s.Judging("RFC6347-4.1.2.6-2")
			answered := r.provokes(damaged(first), s.Quiet()) && r.provokes(damaged(second), s.Quiet())
			s.Require(!answered, "no answer to a damaged record", "an answer to each of two")

			s.Step("the sound record is sent")
			taken := !r.alerted() && r.answered(func() { r.send(first) })
			s.Judging("RFC6347-4.1.2.7-1")
			s.Require(!r.alerted(), "silence", "an alert")
			s.Require(taken || r.answered(ask), "an association that lives on", "no answer to any later record")
			s.Judging("RFC6347-4.1.2.6-2")
			s.Require(taken, "an answer to the sound record", "none, although a later record was answered")
		})
}
