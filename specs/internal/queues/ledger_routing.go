package queues

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/reports"
)

// formerBinding is one that has been removed, with the rule by which it then routes nothing.
type formerBinding struct {
	Binding
	rule string
}

func (m *Message) reaches(q *queue, bindings []Binding) bool {
	if m.Exchange == "" {
		return m.Key == q.Name
	}
	return slices.ContainsFunc(bindings, func(b Binding) bool { return b.takes(m, q) })
}

// takes reports whether a binding leads a message to a queue.
func (b Binding) takes(m *Message, q *queue) bool {
	if b.Queue != q.Name || b.Exchange != m.Exchange {
		return false
	}
	switch b.Exchange {
	case "fanout":
		return true
	case "topic":
		return matches(strings.Split(b.Key, "."), strings.Split(m.Key, "."))
	case Headers:
		return matchesHeaders(strings.Split(b.Key, "."), strings.Split(m.Key, "."), b.Any)
	}
	return b.Key == m.Key
}

// matches reports whether a topic pattern takes a key: * stands for one word, and # for any number.
func matches(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return matches(pattern[1:], key) || len(key) > 0 && matches(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && matches(pattern[1:], key[1:])
}

// matchesHeaders reports whether a message has all the headers that a binding asks for, or any of them.
func matchesHeaders(asked, headers []string, anyOne bool) bool {
	var hits, misses int
	for i, value := range asked {
		switch {
		case value == "#":
		case i < len(headers) && (value == "*" || value == headers[i]):
			hits++
		default:
			misses++
		}
	}
	return pick(anyOne, hits > 0, misses == 0)
}

// ruleOfRoute returns the rule that decides whether a message reaches a queue through its exchange, or "".
func (l *ledger) ruleOfRoute(m *Message, q *queue) string {
	if slices.ContainsFunc(l.bindings, func(b Binding) bool { return b.Any && b.Queue == q.Name && b.Exchange == m.Exchange }) {
		return l.Rules.Routed["any"]
	}
	return l.Rules.Routed[m.Exchange]
}

// ruleOfStray returns the rule that a message breaks by coming from a queue to which nothing took it.
func (l *ledger) ruleOfStray(m *Message, q *queue) string {
	if q.source != nil {
		return l.Rules.DeadLetter
	}
	if l.wasInDeleted(m, q) {
		return l.Rules.Deleted
	}
	for _, b := range slices.Backward(l.unbound) {
		if b.takes(m, q) {
			return b.rule
		}
	}
	return cmp.Or(l.ruleOfRoute(m, q), l.Rules.Stray)
}

func (l *ledger) bind(b Binding) {
	if !slices.Contains(l.bindings, b) {
		l.bindings = append(l.bindings, b)
	}
	l.reroute(l.queue(b.Queue))
}

// unbind removes the bindings that match, by a rule.
func (l *ledger) unbind(rule string, match func(Binding) bool) {
	for i := slices.IndexFunc(l.bindings, match); i >= 0; i = slices.IndexFunc(l.bindings, match) {
		b := l.bindings[i]
		l.bindings, l.unbound = slices.Delete(l.bindings, i, i+1), append(l.unbound, formerBinding{b, rule})
		l.reroute(l.queue(b.Queue))
	}
}

// reroute follows a change of a queue's bindings. A message that may not have been routed yet may go by the old ones or by the new.
func (l *ledger) reroute(q *queue) {
	l.routing = slices.DeleteFunc(l.routing, func(m *Message) bool { return m.firmAt <= l.Now() })
	for _, m := range l.routing {
		switch e, reaches := m.entries[q], m.reaches(q, l.bindings); {
		case e == nil && reaches:
			l.route(m, q).doubtful = true
		case e != nil && !reaches && e.deliveries == 0:
			e.doubtful = true
		}
	}
}

// Return judges a message that the broker has sent back to its publisher.
func (m *Message) Return() {
	l := &m.from.p.ledger
	routed := false
	for _, e := range m.entries {
		routed = routed || !e.doubtful
	}
	if !m.Mandatory || routed {
		l.fail(l.Rules.Returned, reports.Interop, "a return only of a mandatory message that reaches no queue", "%s got %s back", m.from.name, m.name)
	}
	if m.excuse != nil {
		m.excuse()
	}
}
