package queues

import (
	"cmp"
	"slices"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
)

// router returns the connection, for a step that only such a protocol has.
func (c *client) router() Router { return c.conn.(Router) }

func (c *client) rebind(q *queue, step history.Step) {
	b := Binding{Queue: q.Name, Exchange: cmp.Or(step.Text("exchange"), "direct"), Key: keyOf(step)}
	b.Any = b.Exchange == Headers && step.Has("any")
	switch {
	case step.Verb == binds:
		c.p.bind(b)
	case slices.Contains(c.p.bindings, b):
		c.p.unbind(c.p.Rules.Unbound, func(other Binding) bool { return other == b })
	default:
		return
	}
	c.router().Bind(b, step.Verb == binds, c.ask(step.Verb, "change of a binding", func() {}))
}

// recover is passed over while a delivery could cross it, as nothing would tell whether that one is recovered too.
// To be sent again, a message needs a consumer that is still there.
func (c *client) recover(resend bool) {
	crosses := func(consumer *Consumer) bool {
		return !consumer.over && (!consumer.active() || !consumer.queue.atRest())
	}
	orphaned := func(d *delivery) bool { return !d.consumer.active() }
	if c.transaction != nil || slices.ContainsFunc(c.consumers, crosses) || resend && (c.paused || slices.ContainsFunc(c.held, orphaned)) {
		return
	}
	for _, d := range slices.Clone(c.held) {
		c.p.release(d, c.p.Rules.Recovered, "recovered it")
		if resend {
			d.entry.resentTo = d.consumer
		}
	}
	c.router().Recover(!resend, c.ask(recovers, "recover", func() {}))
}

// atRest reports whether a queue surely has nothing to deliver.
func (q *queue) atRest() bool {
	return q.source == nil && !q.isDeleted() && len(slices.Collect(q.eachReady)) == 0
}

func (c *client) flow(active bool) {
	c.paused = c.paused && !active
	c.router().Flow(active, c.ask(pauses, "change of the flow", func() { c.paused = !active }))
}

// count asks until a queue's counts are right, as they may lag behind what it does.
func (c *client) count(q *queue) {
	deadline := c.p.Now() + c.p.Patience()
	for pause := c.p.Quiet() / 16; ; pause *= 2 {
		var wrong *reports.Failure
		last, answered := c.p.Now() >= deadline, c.ask(counts, "count of queue "+q.Name, func() {})
		c.router().Count(q.Name, func(messages, consumers int) {
			wrong = c.p.miscount(q, messages, consumers)
			answered()
		})
		c.p.settle()
		if wrong == nil || last {
			c.p.found = wrong
			return
		}
		c.p.Sleep(min(pause, deadline-c.p.Now()))
	}
}

// deleteQueue is passed over for a queue that has a dead-letter queue, as its messages may go there or not.
func (c *client) deleteQueue(q *queue) {
	if q == nil || q.dead != nil {
		return
	}
	c.p.deleteQueue(q)
	c.router().DeleteQueue(q.Name, c.ask(deletes, "deletion of queue "+q.Name, func() {}))
	for _, consumer := range q.consumers {
		if consumer.active() && consumer.client.carrier.Step.Has("notified") {
			consumer.excuse = consumer.client.ask("notified", "wish to be told that queue "+q.Name+" is gone", func() {})
		}
	}
}

// deleteExchange is passed over unless the exchange has a binding, and no message may be on its way to it.
func (c *client) deleteExchange(exchange string) {
	bound := func(b Binding) bool { return b.Exchange == exchange }
	coming := func(m *Message) bool { return m.Exchange == exchange && m.firmAt > c.p.Now() }
	if slices.ContainsFunc(c.p.bindings, bound) && !slices.ContainsFunc(c.p.routing, coming) {
		c.p.unbind(c.p.Rules.Unrouted, bound)
		c.router().DeleteExchange(exchange, c.ask(deletes, "deletion of an exchange", func() {}))
	}
}

// forget cancels a consumer of a deleted queue, and reports whether there was one. What was on its way to it may still come.
func (c *client) forget(queue string) bool {
	for _, consumer := range c.consumers {
		if consumer.Queue == queue && consumer.active() && consumer.queue.isDeleted() {
			consumer.ending = true
			c.router().Forget(consumer, c.ask(unsubscribes, "end of a subscription", func() {}))
			return true
		}
	}
	return false
}
