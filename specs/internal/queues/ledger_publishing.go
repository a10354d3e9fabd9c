package queues

import (
	"cmp"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/history"
)

// Message is what a client publishes.
type Message struct {
	// Exchange is the type of the exchange that it goes through. With none, Key is its queue.
	Exchange, Key string
	Body          []byte
	// Header is the value of a header of the application's, or "".
	Header              string
	Durable, Presettled bool
	// Urgent gives it a high priority, and Mandatory asks for it back if it reaches no queue.
	Urgent, Mandatory bool
	TTL               int
	Step              history.Step

	name    string
	serial  int
	from    *client
	entries map[*queue]*entry
	within  *transaction
	// excuse, if set, ends the wait for its return.
	excuse func()
	// sentAt is when it was sent, and firmAt when its queues surely had it.
	sentAt, firmAt time.Duration
}

// transaction is a client's work that is to take effect together.
type transaction struct {
	messages   []*Message
	deliveries []*delivery
	committing bool
}

func (l *ledger) publish(m *Message) {
	m.sentAt, m.firmAt, m.entries, m.within = l.Now(), never, map[*queue]*entry{}, m.from.transaction
	l.messages[m.name] = m
	if m.within != nil {
		m.within.messages = append(m.within.messages, m)
	}
	if m.Exchange != "" {
		l.routing = append(l.routing, m)
	}
	for _, q := range l.queues {
		if m.reaches(q, l.bindings) {
			l.route(m, q)
		}
	}
}

// publishPart notes a message that is never finished.
func (l *ledger) publishPart(m *Message) {
	q := l.queue(m.Key)
	m.entries = map[*queue]*entry{q: {Message: m, queue: q, place: gone, rule: l.Rules.Unfinished, because: "it was never finished"}}
	l.messages[m.name] = m
}

// route gives a message an entry in a queue.
func (l *ledger) route(m *Message, q *queue) *entry {
	e := &entry{Message: m, queue: q}
	m.entries[q] = e
	if m.excuse != nil {
		m.excuse()
	}
	if m.within != nil && !m.within.committing {
		e.place, e.rule, e.because = staged, l.Rules.Uncommitted, "its transaction is not committed"
	} else {
		l.enqueue(e, cmp.Or(l.ruleOfRoute(m, q), l.Rules.Delivered), m.from.name+" published it")
	}
	return e
}

// prove takes the answer to a publication. Short of a confirmation, its queues may lag a little behind that.
func (l *ledger) prove(m *Message, proof Proof) {
	if proof < Read {
		return
	}
	m.firmAt = l.Now()
	if proof == Read {
		m.firmAt += l.Quiet() / 4
	}
	l.firmBy = max(l.firmBy, m.firmAt)
	if proof == Read && m.within == nil {
		m.from.unconfirmed = append(m.from.unconfirmed, m)
	}
	for q, e := range m.entries {
		e.exists = e.exists || q.source == nil
	}
}

// commit notes a commit that is on its way, and returns what to call when it is answered.
func (l *ledger) commit(t *transaction) (answered func()) {
	t.committing = true
	for _, m := range t.messages {
		for _, q := range l.queues {
			if e := m.entries[q]; e != nil && e.place == staged {
				l.enqueue(e, l.Rules.Committed, m.from.name+" committed it")
			}
		}
	}
	for _, d := range t.deliveries {
		l.conclude(d)
	}
	return func() {
		for _, m := range t.messages {
			l.prove(m, Read)
			for _, e := range m.entries {
				if e.place == ready && e.rule == l.Rules.Atomic {
					e.rule, e.because = l.Rules.Committed, m.from.name+" committed it"
				}
			}
		}
		l.proveSettled(t.deliveries)
	}
}

// abort undoes a transaction's publications.
func (l *ledger) abort(t *transaction, rule, because string) {
	l.routing = slices.DeleteFunc(l.routing, func(m *Message) bool { return m.within == t })
	for _, m := range t.messages {
		for _, e := range m.entries {
			e.remove(rule, because)
		}
	}
}

// rollBack is abort at the client's request.
func (l *ledger) rollBack(t *transaction) {
	l.abort(t, l.Rules.Aborted, "its transaction was rolled back")
	for _, d := range t.deliveries {
		if l.Channels {
			d.settled, d.rule = false, l.Rules.RolledBack
		} else if d.entry.holder == d { // it may be settled, be delivered again, or keep its place in the window
			l.enqueue(d.entry, "", "")
		}
	}
}

// proveCommitted takes the arrival of one message as proof for its whole transaction, within that queue.
func (l *ledger) proveCommitted(e *entry) {
	if e.within == nil || !e.within.committing || e.exists || e.queue.source != nil {
		return
	}
	for _, m := range e.within.messages {
		if other := m.entries[e.queue]; other != nil && !other.exists && other.place == ready {
			other.exists, other.rule, other.because = true, l.Rules.Atomic, e.name+" of the same transaction has come"
		}
	}
}
