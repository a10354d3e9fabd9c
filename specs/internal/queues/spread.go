package queues

import (
	"slices"

	"github.com/mqdrill/mqdrill/internal/specs/history"
)

// spread publishes until each of a queue's consumers has got a message of its own. No standard says whose turn it is,
// so if a few rounds leave some without one, the others unsubscribe. The broker then has to turn to those that are left.
func (c *client) spread(q *queue, step history.Step) {
	const rounds = 3
	all := slices.DeleteFunc(slices.Clone(q.consumers), func(consumer *Consumer) bool { return !consumer.active() })
	waiting := slices.Clone(all)
	publish := func(count int) (served int) {
		c.publish(step, count)
		c.p.settle()
		before := len(waiting)
		waiting = slices.DeleteFunc(waiting, func(consumer *Consumer) bool { return consumer.served })
		return before - len(waiting)
	}
	served := len(all)
	for round := 0; round < rounds && len(waiting) > 0 && served > 1; round++ {
		served = publish(len(all))
	}
	for len(waiting) > 0 {
		for _, consumer := range all {
			if consumer.served && !consumer.ending {
				consumer.client.cancel(consumer)
			}
		}
		c.p.settle()
		served = publish(min(served+1, len(waiting)))
		c.p.Assume(served > 0, "a message that the broker owes one of the consumers", "%d of them got none", len(waiting))
	}
}
