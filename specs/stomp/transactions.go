package stomp

import (
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// sendWithin begins a transaction and sends texts in it. They ask for no receipt, which a broker may hold until COMMIT.
func (r Route) sendWithin(c *Conn, transaction string, texts ...string) {
	c.Prepare(in(stomp.Begin, transaction))
	for _, text := range texts {
		c.Write(r.Send(text, stomp.HeaderTransaction, transaction))
	}
}

// withholds fails the spec if one of the texts comes, by the time that a later message has and a while after.
func (r Route) withholds(acceptable string, texts ...string) {
	r.Pass(r.To.s.next("marker"))
	r.To.GetsNone(acceptable, texts...)
}

func transactionSpecs() {
	every.Spec("transaction/commit", "delivers a transaction's messages when it is committed, and no sooner",
		specs.Cites("STOMP-begin-2", "STOMP-commit-3"), func(s *Session) {
			r := s.Route()
			r.sendWithin(r.From, "t", "one", "two")
			s.Judging("STOMP-begin-2")
			r.withholds("nothing before COMMIT", "one", "two")
			s.Judging("STOMP-commit-3")
			r.From.Do(in(stomp.Commit, "t"))
			r.To.Gets("both messages after COMMIT", "one", "two")
		})

	every.Spec("transaction/interleaved", "keeps two transactions of one connection apart", specs.Cites("STOMP-begin-2"), func(s *Session) {
		r := s.Route()
		r.sendWithin(r.From, "a", "of a")
		r.sendWithin(r.From, "b", "of b")
		r.From.Do(in(stomp.Commit, "b"))
		r.To.Gets("the committed transaction's message", "of b")
		r.withholds("nothing of the transaction that is still open", "of a")
	})

	every.Spec("transaction/id-scope", "lets two connections use the same transaction identifier", specs.Cites("STOMP-begin-3"), func(s *Session) {
		r, other := s.Route(), s.Login("other sender")
		r.sendWithin(r.From, "t", "not committed")
		other.Do(in(stomp.Begin, "t"))
		other.Write(r.Send("committed", stomp.HeaderTransaction, "t"))
		other.Do(in(stomp.Commit, "t"))
		r.To.Gets("the committed transaction's message", "committed")
		r.withholds("nothing of the other connection's transaction", "not committed")
	})

	for _, c := range []struct {
		slug, when string
		end        func(*Conn)
	}{
		{"disconnect", "the client disconnects", (*Conn).Leave},
		{"cut-before-commit", "the connection is cut just before COMMIT", func(c *Conn) {
			c.Aim(netem.CutBefore(netem.From(client, "COMMIT")))
			c.Write(in(stomp.Commit, "t"))
		}},
	} {
		every.Spec("transaction/"+c.slug, "aborts an open transaction when "+c.when, specs.Cites("STOMP-begin-4"), func(s *Session) {
			r, doomed := s.Route(), s.Login("doomed")
			r.sendWithin(doomed, "t", "one")
			doomed.Ping()
			c.end(doomed)
			r.withholds("nothing of the transaction", "one")
		})
	}

	every.Spec("transaction/cut-after-commit", "delivers all of a transaction or none when the connection is cut just after COMMIT", specs.Cites("STOMP-begin-2"), func(s *Session) {
		r, doomed := s.Route(), s.Login("doomed")
		r.sendWithin(doomed, "t", "one", "two")
		doomed.Ping()
		r.withholds("nothing before COMMIT", "one", "two")
		doomed.Aim(netem.CutAfter(netem.From(client, "COMMIT")))
		doomed.Write(in(stomp.Commit, "t"))
		r.Pass("after")
		if _, came := r.To.Within(s.Quiet(), saying("one", "two")); came {
			_, both := r.To.Await(saying("one", "two"))
			s.Require(both, "both messages or neither", "only one")
		}
	})

	every.Spec("transaction/abort", "delivers nothing of a transaction that is aborted", specs.Cites("STOMP-abort-3"), func(s *Session) {
		r := s.Route()
		r.sendWithin(r.From, "t", "one")
		r.From.Do(in(stomp.Abort, "t"))
		r.withholds("nothing of the transaction", "one")
	})
}
