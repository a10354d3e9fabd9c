package amqp091

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/sim"
)

// combinationDefects adds the defects that take two features at once, or volume.
func combinationDefects(q *sim.Quirks[Broker]) {
	const delivers = "AMQP091-2.1.1.1-1"
	defect := q.Defect
	defect("queues-nothing", "takes each message and keeps none", delivers+" AMQP091-tx.commit-1 AMQP091-basic.get-1", func(b *Broker) { b.parts.enqueue = func(*entry) {} })
	defect("never-answers-cancel", "does not answer the cancel of a consumer whose channel holds deliveries", "AMQP091-2.2.1-1",
		on(func(c *call, m *wire.BasicCancel) *Exception {
			m.NoWait = m.NoWait || len(c.ch.unacked) > 0
			return c.proceed()
		}))
	defect("cancel-forgets-deliveries", "loses at a channel's end what a cancelled consumer still held", "AMQP091-4.5-1", before(func(c *call, m *wire.BasicCancel) {
		for _, d := range c.ch.unacked {
			if d.consumer != nil && d.consumer.ConsumerTag == m.ConsumerTag {
				d.entry = new(*d.entry)
				d.queue = &queue{host: d.queue.host, deleted: true}
			}
		}
	}))
	defect("commit-forgets-acks", "drops the acknowledgements of a transaction that also publishes", "basic.10", before(func(c *call, _ *wire.TxCommit) {
		if len(c.ch.publishes) > 0 {
			for _, s := range c.ch.settlements {
				c.ch.unacked[s.tag] = s.delivery
			}
			c.ch.settlements = nil
		}
	}))
	defect("reject-keeps-window", "never opens a prefetch window again once a message is rejected for good", delivers, func(b *Broker) {
		keep := func(c *call, requeue bool) {
			if !requeue {
				c.ch.window.count += int(c.ch.window.limit.PrefetchCount)
			}
		}
		before(func(c *call, m *wire.BasicReject) { keep(c, m.Requeue) })(b)
		before(func(c *call, m *wire.BasicNack) { keep(c, m.Requeue) })(b)
	})
	defect("dead-letters-redelivered", "drops a rejected message that had been delivered before, in place of dead-lettering it", "extension.dead-letter", func(b *Broker) {
		b.parts.discard = func(e *entry, why string) {
			if !e.redelivered {
				discard(e, why)
			}
		}
	})
	defect("dead-letters-and-keeps", "also keeps a message that it dead-letters for a length limit", "extension.max-length", func(b *Broker) {
		b.parts.discard = func(e *entry, why string) {
			if why == overLength {
				e.queue.Arguments = e.queue.Arguments.Without(maxLength)
				e.queue.push(e)
			}
			discard(e, why)
		}
	})
	q.DefectUnderLoad("drops-under-load", "loses every 300th message, and any of over 512 KiB", delivers+" AMQP091-tx.commit-1", func(b *Broker) {
		b.parts.enqueue = func(e *entry) {
			if e.serial%300 != 0 && len(e.Body) <= 512<<10 {
				enqueue(e)
			}
		}
	})
}
