package stomp

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/sim"
)

// combinationDefects adds the defects that take two features at once, or volume.
func combinationDefects(q *sim.Quirks[parts]) {
	d := q.Defect
	isSend := func(f stomp.Frame) bool { return f.Command == stomp.Send }
	d("commit-forgets-acks", "drops the ACKs of a transaction that also sends", "STOMP-ack-3", executes(stomp.Commit, func(c *session, f stomp.Frame, next executor) error {
		if i := c.transaction(f); i >= 0 && slices.ContainsFunc(c.transactions[i].frames, isSend) {
			t := c.transactions[i]
			t.frames = slices.DeleteFunc(t.frames, func(f stomp.Frame) bool { return !isSend(f) })
		}
		return next(c, f)
	}))
	d("abort-keeps-buffer", "commits what a connection has aborted along with its next transaction", "STOMP-abort-3", func(p *parts) {
		kept := map[*session][]stomp.Frame{}
		executes(stomp.Abort, func(c *session, f stomp.Frame, next executor) error {
			if i := c.transaction(f); i >= 0 {
				kept[c] = append(kept[c], c.transactions[i].frames...)
			}
			return next(c, f)
		})(p)
		executes(stomp.Commit, func(c *session, f stomp.Frame, next executor) error {
			if i := c.transaction(f); i >= 0 {
				c.transactions[i].frames = append(kept[c], c.transactions[i].frames...)
				delete(kept, c)
			}
			return next(c, f)
		})(p)
	})
	d("unsubscribe-ends-others", "forgets a queue's other subscribers when one unsubscribes", "STOMP-subscribe-2", executes(stomp.Unsubscribe, func(c *session, f stomp.Frame, next executor) error {
		for _, s := range c.subscriptions {
			if s.id == f.Get(stomp.HeaderID) {
				s.queue.consumers = nil
			}
		}
		return next(c, f)
	}))
	d("redelivers-bare", "leaves the application's headers out of a message that it delivers again", since11("STOMP-send-2"), func(p *parts) {
		p.unconsumed = func(q *queue, m *message) {
			m.headers = nil
			q.putBack(m)
		}
	})
	q.DefectUnderLoad("drops-under-load", "loses every 300th message, and any of over 512 KiB", "STOMP-subscribe-2 STOMP-commit-3", func(p *parts) {
		var sent int
		executes(stomp.Send, func(c *session, f stomp.Frame, next executor) error {
			sent++
			if sent%300 == 0 || len(f.Body) > 512<<10 {
				return nil
			}
			return next(c, f)
		})(p)
	})
}
