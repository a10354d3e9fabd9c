package queues

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/mqdrill/mqdrill/reports"
)

func (q *queue) isDeleted() bool { return q.deletedAt != never }

// deleteQueue notes a deletion that is on its way. The queue owes nothing more, and its consumers may still get what it had sent them.
func (l *ledger) deleteQueue(q *queue) {
	l.unbind(l.Rules.QueueUnbound, func(b Binding) bool { return b.Queue == q.Name })
	l.queues = slices.DeleteFunc(l.queues, func(other *queue) bool { return other == q })
	l.deleted, q.deletedAt = append(l.deleted, q), l.Now()
	for e := range q.eachReady {
		e.doubtful = true
	}
}

// wasInDeleted reports whether a message was sent to a deleted queue that had the name of q.
func (l *ledger) wasInDeleted(m *Message, q *queue) bool {
	return slices.ContainsFunc(l.deleted, func(old *queue) bool { return old.Name == q.Name && m.entries[old] != nil })
}

// inherit allows a new queue the messages that were still on their way to a deleted one of its name.
func (l *ledger) inherit(q *queue) {
	for _, old := range l.deleted {
		for serial := 1; serial <= len(l.messages) && old.Name == q.Name; serial++ {
			m := l.messages[nameOf(serial)]
			if m.entries[old] != nil && m.entries[q] == nil && m.firmAt > old.deletedAt {
				l.route(m, q).doubtful = true
			}
		}
	}
}

func nameOf(serial int) string { return "m" + strconv.Itoa(serial) }

// miscount returns what is wrong with a queue's counts, or nil. It is for a moment at which nothing is due.
func (l *ledger) miscount(q *queue, messages, consumers int) *reports.Failure {
	var least, most int
	for e := range q.eachReady {
		most++
		if e.certain() && e.deliveries == 0 && !l.mayHaveDied(e) && !q.consumed() {
			least++
		}
	}
	if messages < least || messages > most && q.source == nil { // we learn of some dead letters only when they come
		return wrongCount(l.Rules.Messages, "messages that are ready in queue "+q.Name, least, most, messages)
	}
	least, most = 0, 0
	for _, c := range q.consumers {
		if !c.over {
			most++
		}
		if c.active() && !c.client.paused {
			least++
		}
	}
	if consumers < least || consumers > most {
		return wrongCount(l.Rules.Consumers, "active consumers of queue "+q.Name, least, most, consumers)
	}
	return nil
}

func wrongCount(rule, what string, least, most, seen int) *reports.Failure {
	wanted := pick(least == most, fmt.Sprint(least), fmt.Sprint("from ", least, " to ", most))
	return &reports.Failure{Requirement: rule, Acceptable: wanted + " as the count of " + what, Seen: fmt.Sprint(seen)}
}
