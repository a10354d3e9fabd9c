package stomp

import (
	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
	"github.com/mqdrill/mqdrill/netem"
)

var _ = describe("BEGIN, COMMIT and ABORT", func() {
	spec("transaction/commit", "delivers a transaction's messages when it is committed, and no sooner",
		cites("STOMP-begin-2", "STOMP-commit-3"), func(s *session) {
			r := s.route()
			r.sendWithin(r.sender, "t", "one", "two")
			s.Judging("STOMP-begin-2")
			r.expectNoTexts("nothing before COMMIT", "one", "two")
			s.Judging("STOMP-commit-3")
			r.sender.expectReceipts(commit("t"))
			r.subscriber.expectTexts("both messages after COMMIT", "one", "two")
		})

	spec("transaction/interleaved", "keeps two transactions of one connection apart", cites("STOMP-begin-2"), func(s *session) {
		r := s.route()
		r.sendWithin(r.sender, "a", "of a")
		r.sendWithin(r.sender, "b", "of b")
		r.sender.expectReceipts(commit("b"))
		r.subscriber.expectTexts("the committed transaction's message", "of b")
		r.expectNoTexts("nothing of the transaction that is still open", "of a")
	})

	spec("transaction/id-scope", "lets two connections use the same transaction identifier", cites("STOMP-begin-3"), func(s *session) {
		r, other := s.route(), s.login("other sender")
		r.sendWithin(r.sender, "t", "not committed")
		other.expectReceipts(begin("t"))
		other.send(r.sendFrame("committed", stomp.HeaderTransaction, "t"))
		other.expectReceipts(commit("t"))
		r.subscriber.expectTexts("the committed transaction's message", "committed")
		r.expectNoTexts("nothing of the other connection's transaction", "not committed")
	})

	for _, c := range []struct {
		slug, when string
		end        func(*peer)
	}{
		{"disconnect", "the client disconnects", (*peer).disconnect},
		{"cut-before-commit", "the connection is cut just before COMMIT", func(c *peer) {
			c.Aim(netem.CutBefore(netem.From(client, "COMMIT")))
			c.send(commit("t"))
		}},
	} {
		spec("transaction/"+c.slug, "aborts an open transaction when "+c.when, cites("STOMP-begin-4"), func(s *session) {
			r, doomed := s.route(), s.login("doomed")
			r.sendWithin(doomed, "t", "one")
			doomed.ping()
			c.end(doomed)
			r.expectNoTexts("nothing of the transaction", "one")
		})
	}

	spec("transaction/cut-after-commit", "delivers all of a transaction or none when the connection is cut just after COMMIT", cites("STOMP-begin-2"), func(s *session) {
		r, doomed := s.route(), s.login("doomed")
		r.sendWithin(doomed, "t", "one", "two")
		doomed.ping()
		r.expectNoTexts("nothing before COMMIT", "one", "two")
		doomed.Aim(netem.CutAfter(netem.From(client, "COMMIT")))
		doomed.send(commit("t"))
		r.deliver("after")
		r.subscriber.expectAllOrNone("both messages or neither", "one", "two")
	})

	spec("transaction/abort", "delivers nothing of a transaction that is aborted", cites("STOMP-abort-3"), func(s *session) {
		r := s.route()
		r.sendWithin(r.sender, "t", "one")
		r.sender.expectReceipts(abort("t"))
		r.expectNoTexts("nothing of the transaction", "one")
	})

	clientSpec("client/transaction/commit", "commits a transaction that it has begun", cites("STOMP-commit-1", "STOMP-commit-2", "STOMP-begin-1").Does(peers.ActionTransact), func(s *session) {
		s.device().watchUntil(stomp.Commit)
		s.witnessedOrSkip("sent a sound COMMIT", "STOMP-commit-1", "STOMP-commit-2", "STOMP-begin-1")
	})

	clientSpec("client/transaction/abort", "aborts a transaction that it has begun", cites("STOMP-abort-1", "STOMP-abort-2").Does(peers.ActionTransact), func(s *session) {
		s.device().watchUntil(stomp.Abort)
		s.witnessedOrSkip("sent a sound ABORT", "STOMP-abort-1", "STOMP-abort-2")
	})
})
