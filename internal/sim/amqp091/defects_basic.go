package amqp091

import (
	"bytes"
	"cmp"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// onQueues changes each entry before it enters its queue.
func onQueues(change func(*entry)) quirk {
	return func(b *Broker) { b.parts.enqueue = func(e *entry) { change(e); enqueue(e) } }
}

// messageDefects adds the defects of messages, consumers and prefetch.
func messageDefects(q *sim.Quirks[Broker]) {
	defect := q.Defect
	defect("bodies-as-text", "drops the zero octets of a body", "AMQP091-3.1.1-1",
		before(func(c *call, _ *wire.BasicPublish) { c.Body = bytes.ReplaceAll(c.Body, []byte{0}, nil) }))
	defect("appends-newline", "ends each body with a newline", "AMQP091-3.1.1-1", before(func(c *call, _ *wire.BasicPublish) { c.Body = append(c.Body, '\n') }))
	defect("drops-headers", "does not pass on a message's headers", "AMQP091-3.1.1-2", before(func(c *call, _ *wire.BasicPublish) { c.Properties.Headers = nil }))
	defect("drops-timestamp", "does not pass on the timestamp property", "AMQP091-3.1.1-2", before(func(c *call, _ *wire.BasicPublish) { c.Properties.Timestamp = 0 }))
	defect("forgets-exchange", "names no exchange in a delivery", "AMQP091-basic.deliver-1", rewrites(func(m *wire.BasicDeliver) { m.Exchange = "" }))
	defect("newest-first", "keeps its queues as stacks", "AMQP091-4.7-1", onQueues(func(e *entry) { e.serial = -e.serial }))
	defect("transient-first", "lets transient messages overtake persistent ones", "basic.08",
		onQueues(func(e *entry) { e.level = wire.Persistent - min(e.Properties.DeliveryMode, wire.Persistent) }))
	defect("one-priority", "has one priority level", "basic.06", onQueues(func(e *entry) { e.level = 0 }))
	defect("returns-everything", "returns every unroutable message", "AMQP091-basic.publish-1", before(func(_ *call, m *wire.BasicPublish) { m.Mandatory = true }))
	defect("returns-nothing", "ignores mandatory and immediate", "basic.publish.mandatory.01 basic.publish.immediate.01",
		before(func(_ *call, m *wire.BasicPublish) { m.Mandatory, m.Immediate = false, false }))
	defect("get-finds-nothing", "answers every get with get-empty", "AMQP091-basic.get-1", on(func(c *call, _ *wire.BasicGet) *Exception { return c.pretend() }))
	defect("get-repeats-last", "answers a get on an empty queue with the message before", "AMQP091-basic.get-1", func(b *Broker) {
		var last *Command
		sending(func(_ *Conn, cmd *Command, _ *wire.BasicGetOk) bool { last = cmd; return true })(b)
		sending(func(_ *Conn, cmd *Command, _ *wire.BasicGetEmpty) bool {
			*cmd = *cmp.Or(last, cmd)
			return true
		})(b)
	})

	defect("renames-consumers", "gives every consumer a tag of its own", "AMQP091-basic.consume-1", before(func(_ *call, m *wire.BasicConsume) { m.ConsumerTag = "" }))
	defect("reuses-consumer-tags", "accepts a consumer tag that is in use", "basic.consume.consumer-tag.01", overlooks(tagInUse))
	defect("connection-wide-tags", "cancels a consumer tag on every channel", "basic.consume.consumer-tag.02", before(func(c *call, m *wire.BasicCancel) {
		for _, ch := range inOrder(c.channels) {
			if consumer := ch.consumers[m.ConsumerTag]; consumer != nil {
				consumer.cancel()
			}
		}
	}))
	defect("few-consumers", "allows a channel eight consumers", "basic.consume.01",
		refuses(wire.ResourceError, func(c *call, _ *wire.BasicConsume) bool { return len(c.ch.consumers) >= 8 }))
	defect("ignores-consume-flags", "ignores exclusive and no-local on a consumer", "basic.consume.exclusive.01 AMQP091-basic.consume-2 AMQP091-no-local-1",
		before(func(_ *call, m *wire.BasicConsume) { m.Exclusive, m.NoLocal = false, false }))
	defect("broadcasts", "gives each message to every consumer", "AMQP091-3.1.4-1", func(b *Broker) {
		b.parts.deliver = func(_ *consumer, e *entry) {
			for _, c := range e.queue.consumers {
				deliver(c, new(*e))
			}
		}
	})
	defect("first-consumer-only", "serves only a queue's first consumer", "AMQP091-3.1.4-2", func(b *Broker) {
		b.parts.admits = func(c *consumer, e *entry) bool { return c == e.queue.consumers[0] && admits(c, e) }
	})
	defect("consume-ok-last", "delivers before consume-ok", "AMQP091-4.6-1", on(func(c *call, m *wire.BasicConsume) *Exception {
		m.NoWait = true
		defer c.ch.send(&wire.BasicConsumeOk{ConsumerTag: m.ConsumerTag})
		return c.proceed()
	}))
	defect("fakes-cancel", "confirms a cancel and goes on delivering", "AMQP091-basic.cancel-1", on(func(c *call, m *wire.BasicCancel) *Exception {
		return c.ch.reply(m.NoWait, &wire.BasicCancelOk{ConsumerTag: m.ConsumerTag})
	}))
	defect("cancel-needs-queue", "raises 404 for a cancel after the queue is gone", "basic.cancel.01",
		refuses(wire.NotFound, func(c *call, m *wire.BasicCancel) bool { return c.ch.consumers[m.ConsumerTag] == nil }))
	defect("prefetch-off-by-one", "sends one message more than prefetch allows", "basic.qos.prefetch-count.01",
		before(func(_ *call, m *wire.BasicQos) { m.PrefetchCount, m.PrefetchSize = m.PrefetchCount+1, 0 }))
	defect("ack-clears-window", "takes one ack to free its whole prefetch window", "basic.qos.prefetch-count.01",
		before(func(c *call, _ *wire.BasicAck) { c.ch.window.count = 1 }))
	defect("prefetch-per-consumer", "gives each consumer a prefetch window of its own, even by the letter", "AMQP091-basic.qos-2",
		before(func(c *call, _ *wire.BasicConsume) { c.ch.window.count, c.window.count = 0, 0 }))
	defect("prefetch-size-blocks", "holds back a message that is over prefetch-size", "basic.qos.prefetch-size.01", func(b *Broker) {
		b.parts.admits = func(c *consumer, e *entry) bool {
			size := int(c.channel.window.limit.PrefetchSize)
			return admits(c, e) && (size == 0 || len(e.Body) <= size)
		}
	})
	defect("ignores-no-ack", "waits for acknowledgements from a no-ack consumer", "basic.09 AMQP091-basic.qos-1",
		before(func(_ *call, m *wire.BasicConsume) { m.NoAck = false }))
}

// acknowledgementDefects adds the defects of acknowledgements and transactions.
func acknowledgementDefects(q *sim.Quirks[Broker]) {
	defect := q.Defect
	defect("ignores-acks", "keeps a message after its acknowledgement", "basic.10", on(func(*call, *wire.BasicAck) *Exception { return nil }))
	defect("tags-from-zero", "counts delivery tags from zero", "domain.delivery-tag.non-zero", rewrites(func(m *wire.BasicGetOk) { m.DeliveryTag-- }))
	defect("one-delivery-tag", "gives every delivery the tag 1", "AMQP091-delivery-tag-1", rewrites(func(m *wire.BasicDeliver) { m.DeliveryTag = 1 }))
	defect("always-redelivered", "flags every delivery as redelivered", "AMQP091-redelivered-1", onQueues(func(e *entry) { e.redelivered = true }))
	defect("never-redelivered", "never sets the redelivered flag", "domain.redelivered.implementation basic.recover.01 basic.recover-async.01",
		rewrites(func(m *wire.BasicDeliver) { m.Redelivered = false }))
	defect("ignores-multiple", "settles one delivery whatever multiple says", "AMQP091-basic.ack-1 extension.nack", all(
		before(func(_ *call, m *wire.BasicAck) { m.Multiple = false }), before(func(_ *call, m *wire.BasicNack) { m.Multiple = false })))
	defect("any-delivery-tag", "passes over an unknown delivery tag", "basic.ack.multiple.exists domain.delivery-tag.channel-local errata.21", overlooks(unknownTag))
	defect("reject-always-requeues", "requeues every rejected message", "AMQP091-basic.reject-1", before(func(_ *call, m *wire.BasicReject) { m.Requeue = true }))
	defect("never-requeues", "loses the messages that it should requeue", "AMQP091-4.5-1 basic.reject.02", func(b *Broker) { b.parts.requeue = func(*entry) {} })
	defect("requeues-straight-back", "hands a rejected message straight back, even by the letter", "basic.reject.requeue.01",
		func(b *Broker) { b.parts.requeue = func(e *entry) { e.shunned = nil; requeue(e) } })
	defect("recover-always-requeues", "requeues on every recover", "AMQP091-basic.recover-1", before(func(_ *call, m *wire.BasicRecover) { m.Requeue = true }))

	defect("no-transactions", "refuses tx.select", "AMQP091-tx-1", refuses(wire.NotImplemented, every[*wire.TxSelect]))
	defect("commits-anywhere", "answers commit and rollback outside a transaction", "tx.commit.transacted tx.rollback.transacted", overlooks(notTransactional))
	defect("fakes-transactions", "confirms the tx methods and applies everything at once", "AMQP091-tx.commit-1 AMQP091-tx.rollback-1",
		all(on(func(c *call, _ *wire.TxSelect) *Exception { return c.pretend() }), overlooks(notTransactional)))
	defect("commits-nothing", "drops a transaction's work at its commit", "AMQP091-tx.commit-1", before(func(c *call, _ *wire.TxCommit) { c.ch.rollback() }))
	defect("rollback-requeues", "requeues deliveries on a rollback", "AMQP091-2.2.9-1", after(func(c *call, _ *wire.TxRollback) { c.ch.recover(true) }))
}

// extensionDefects adds the defects of the extensions.
func extensionDefects(q *sim.Quirks[Broker]) {
	defect := q.Defect
	defect("confirms-from-zero", "counts confirms from zero", "extension.confirm.all-messages", rewrites(func(m *wire.BasicAck) { m.DeliveryTag-- }))
	defect("confirms-early", "confirms a message while it is still in the connection's own buffer", "extension.confirm.all-queues", func(b *Broker) {
		b.parts.enqueue = func(e *entry) {
			b.clock.After(100*time.Millisecond, func() {
				if e.origin == nil || e.origin.stage == running {
					enqueue(e)
				}
			})
		}
	})
	defect("returns-after-confirm", "confirms a mandatory message before it returns it", "extension.confirm.unroutable",
		sending(func(c *Conn, cmd *Command, _ *wire.BasicReturn) bool {
			c.clock.After(0, func() { c.write(*cmd) })
			return false
		}))
	defect("confirms-twice", "repeats each confirm a moment later", "extension.confirm.all-messages",
		sending(func(c *Conn, cmd *Command, _ *wire.BasicAck) bool {
			c.clock.After(200*time.Millisecond, func() { c.write(*cmd) })
			return true
		}))
	defect("notifies-everyone", "sends basic.cancel to a client that did not ask for it", "extension.cancel-notify",
		before(func(c *call, m *wire.ConnectionStartOk) {
			m.ClientProperties = identity(c.format, "consumer_cancel_notify")
		}))
	defect("mixes-modes", "puts a transactional channel in confirm mode", "extension.confirm.not-transactional", overlooks(mixedModes))
	defect("no-cancel-notice", "does not tell a consumer that its queue is gone", "extension.cancel-notify", withholds[*wire.BasicCancel]())
	defect("no-dead-letters", "drops what it should dead-letter", "extension.dead-letter", func(b *Broker) { b.parts.discard = func(*entry, string) {} })
	defect("never-expires", "keeps messages past their time to live", "extension.ttl", onQueues(func(e *entry) { e.deadline = netem.Forever }))
}
