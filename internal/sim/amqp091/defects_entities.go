package amqp091

import (
	"slices"
	"strings"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/sim"
)

// matching replaces the matcher of one exchange type.
func matching(kind string, wrong func(*binding, *heldMessage) bool) quirk {
	return func(b *Broker) {
		right := b.parts.match
		b.parts.candidates = func(x *exchange, _ *heldMessage) [2][]*binding { return [2][]*binding{x.bindings} }
		b.parts.match = func(bound *binding, m *heldMessage) bool {
			if bound.source.Type == kind {
				return wrong(bound, m)
			}
			return right(bound, m)
		}
	}
}

// headersAs matches a headers binding as if it had other arguments.
func headersAs(change func(wire.Table) wire.Table) quirk {
	return matching("headers", func(b *binding, m *heldMessage) bool {
		return matchHeaders(change(slices.Clone(b.arguments)), m.Properties.Headers)
	})
}

// exchangeDefects adds the defects of exchanges and routing.
func exchangeDefects(q *sim.Quirks[Broker]) {
	defect := q.Defect
	defect("no-exchange-types", "lets no exchange be declared", "exchange.required-types exchange.recommended-types",
		refuses(wire.CommandInvalid, func(_ *call, m *wire.ExchangeDeclare) bool { return !m.Passive }))
	defect("no-standard-exchanges", "declares no amq. exchange in advance",
		"exchange.required-instances AMQP091-3.1.3.1-2 AMQP091-3.1.3.2-2 AMQP091-3.1.3.3-3 AMQP091-3.1.3.4-5",
		refuses(wire.NotFound, func(_ *call, m *wire.ExchangeDeclare) bool { return strings.HasPrefix(m.Exchange, "amq.") }))
	defect("exposes-default-exchange", "lets the default exchange be declared", "exchange.default-access", overlooks(defaultExchange))
	defect("few-exchanges", "holds 15 exchanges, the standard ones included", "exchange.declare.minimum",
		refuses(wire.ResourceError, func(c *call, _ *wire.ExchangeDeclare) bool { return len(c.host.exchanges) >= 15 }))
	defect("nothing-durable", "refuses durable exchanges and queues", "exchange.declare.durable.support queue.declare.durable.types", all(
		refuses(wire.NotImplemented, func(_ *call, m *wire.ExchangeDeclare) bool { return m.Durable }),
		refuses(wire.NotImplemented, func(_ *call, m *wire.QueueDeclare) bool { return m.Durable })))
	defect("no-reserved-names", "accepts new names under amq.", "exchange.declare.exchange.reserved queue.declare.queue.reserved", overlooks(reservedName))
	defect("any-name", "accepts any character in a name", "exchange.declare.exchange.syntax queue.declare.queue.syntax", overlooks(illegalName))
	defect("any-exchange-type", "accepts any exchange type", "exchange.declare.type.support AMQP091-3.1.3.6-1", overlooks(unknownType))
	defect("assumes-exchanges", "reports success for an exchange that does not exist",
		"exchange.declare.passive.not-found exchange.delete.exchange.exists queue.bind.exchange.exchange-existence "+
			"queue.unbind.exchange.must-exist queue.unbind.01 basic.publish.exchange.must-exist", overlooks(noExchange))
	defect("passive-compares", "compares the fields of a passive declare", "AMQP091-exchange.declare-1 AMQP091-queue.declare-1", all(
		before(func(c *call, m *wire.ExchangeDeclare) { m.Passive = m.Passive && c.host.exchanges[m.Exchange] == nil }),
		before(func(c *call, m *wire.QueueDeclare) { m.Passive = m.Passive && c.host.queues[m.Queue] == nil })))
	defect("fakes-deletes", "confirms a delete and keeps the entity", "AMQP091-exchange.delete-1 AMQP091-queue.delete-1 AMQP091-3.1.5-1", all(
		on(func(c *call, _ *wire.ExchangeDelete) *Exception { return c.pretend() }),
		on(func(c *call, _ *wire.QueueDelete) *Exception { return c.pretend() })))
	defect("deletes-regardless", "ignores if-unused and if-empty",
		"exchange.delete.if-unused.in-use queue.delete.if-unused.in-use queue.delete.if-empty.not-empty", all(
			before(func(_ *call, m *wire.ExchangeDelete) { m.IfUnused = false }),
			before(func(_ *call, m *wire.QueueDelete) { m.IfUnused, m.IfEmpty = false, false })))
	defect("ignores-exchange-flags", "ignores internal and auto-delete on an exchange", "basic.publish.exchange.02 errata.25",
		before(func(_ *call, m *wire.ExchangeDeclare) { m.Internal, m.AutoDelete = false, false }))
	defect("no-default-binding", "binds no queue to the default exchange",
		"exchange.default-exchange queue.declare.default-binding basic.publish.exchange.default-exchange AMQP091-3.1.3.1-3", func(b *Broker) {
			b.parts.route = func(x *exchange, m *heldMessage) []*queue {
				return slices.DeleteFunc(route(x, m), func(*queue) bool { return x.Exchange == "" })
			}
		})
	defect("first-queue-only", "routes a message to the first matching queue only",
		"queue.bind.routing-key.direct-exchange-key-matching AMQP091-3.1.3.2-1", func(b *Broker) {
			b.parts.route = func(x *exchange, m *heldMessage) []*queue { queues := route(x, m); return queues[:min(len(queues), 1)] }
		})
	defect("direct-ignores-case", "compares direct keys without case", "AMQP091-3.1.3.1-1",
		matching("direct", func(b *binding, m *heldMessage) bool { return strings.EqualFold(b.key, m.RoutingKey) }))
	defect("shares-copies", "removes a message from every queue when one copy is acknowledged", "AMQP091-3.1.3-1",
		before(func(c *call, m *wire.BasicAck) {
			for _, q := range inOrder(c.host.queues) {
				if d := c.ch.unacked[m.DeliveryTag]; d != nil && len(q.ready) > 0 && q.ready[0].heldMessage == d.heldMessage {
					q.take(q.ready[0])
				}
			}
		}))
	defect("hash-needs-a-word", "lets # match one word or more", "AMQP091-3.1.3.3-2", matching("topic", func(b *binding, m *heldMessage) bool {
		return matchTopic(words(strings.ReplaceAll(b.key, "#", "*.#")), words(m.RoutingKey))
	}))
	defect("topic-prefixes", "matches a topic pattern against the start of a key", "AMQP091-3.1.3.3-2", matching("topic", func(b *binding, m *heldMessage) bool {
		return matchTopic(words(b.key+".#"), words(m.RoutingKey)) || strings.HasPrefix(m.RoutingKey, b.key)
	}))
	defect("headers-always-any", "takes x-match all for any", "AMQP091-3.1.3.4-1",
		headersAs(func(t wire.Table) wire.Table { return t.With("x-match", wire.LongString("any")) }))
	defect("headers-always-all", "takes x-match any for all", "AMQP091-3.1.3.4-2", headersAs(func(t wire.Table) wire.Table { return t.Without("x-match") }))
	defect("headers-literal", "compares every binding field but x-match by its value", "AMQP091-3.1.3.4-3 AMQP091-3.1.3.4-4",
		matching("headers", func(b *binding, m *heldMessage) bool {
			return !slices.ContainsFunc(b.arguments.Without("x-match"), func(f wire.Field) bool { return !wire.Equivalent(f.Value, m.Properties.Headers.Get(f.Name)) })
		}))
}

// queueDefects adds the defects of queues and bindings.
func queueDefects(q *sim.Quirks[Broker]) {
	defect := q.Defect
	defect("one-generated-name", "gives every server-named queue the same name", "queue.declare.queue.default-name",
		before(func(c *call, m *wire.QueueDeclare) { c.broker.names = 0 }))
	defect("few-queues", "holds 100 queues", "queue.declare.minimum-queues",
		refuses(wire.ResourceError, func(c *call, _ *wire.QueueDeclare) bool { return len(c.host.queues) >= 100 }))
	defect("all-queues-exclusive", "makes every queue exclusive", "queue.declare.exclusive.types", before(func(_ *call, m *wire.QueueDeclare) { m.Exclusive = true }))
	defect("declares-late", "confirms a declare before the queue exists", "AMQP091-4.4-1", after(func(c *call, m *wire.QueueDeclare) {
		if q := c.host.queues[m.Queue]; q != nil && !m.Passive {
			delete(c.host.queues, m.Queue)
			c.clock.After(time.Second, func() { c.host.queues[m.Queue] = q })
		}
	}))
	defect("assumes-queues", "reports success for a queue that does not exist",
		"queue.declare.passive.passive errata.9 queue.bind.queue.must-exist queue.unbind.queue.must-exist queue.purge.queue.must-exist queue.delete.queue.must-exist",
		overlooks(noQueue))
	defect("assumes-current-queue", "reports success for a blank name when no queue was declared",
		"queue.bind.queue.queue-known queue.unbind.queue.queue-known queue.purge.queue.queue-known queue.delete.queue.queue-known", overlooks(noCurrentQueue))
	defect("first-queue-is-current", "takes a blank name for the queue declared first", "AMQP091-queue-name-1", on(func(c *call, _ *wire.QueueDeclare) *Exception {
		if first := c.ch.current; first != "" {
			defer func() { c.ch.current = first }()
		}
		return c.proceed()
	}))
	defect("counts-unacknowledged", "counts unacknowledged messages as ready", "AMQP091-message-count-1",
		sending(func(c *Conn, cmd *Command, m *wire.QueueDeclareOk) bool {
			m.MessageCount += uint32(len(c.channels[cmd.Channel].unacked))
			return true
		}))
	defect("counts-no-consumers", "always reports no consumers", "AMQP091-queue.declare-ok-1", rewrites(func(m *wire.QueueDeclareOk) { m.ConsumerCount = 0 }))
	defect("no-locks", "lets any connection use an exclusive queue", "queue.declare.exclusive.exclusive errata.7", overlooks(locked))
	defect("keeps-exclusive-queues", "keeps exclusive queues after their connection", "AMQP091-4.5-2",
		func(b *Broker) { b.parts.release = func(c *Conn) { clear(c.owned); c.release() } })
	defect("ignores-auto-delete", "never deletes an auto-delete queue", "AMQP091-queue.declare-3", before(func(_ *call, m *wire.QueueDeclare) { m.AutoDelete = false }))
	defect("auto-deletes-early", "deletes an auto-delete queue when its first consumer cancels", "AMQP091-queue.declare-3", after(func(c *call, _ *wire.BasicCancel) {
		for _, q := range inOrder(c.host.queues) {
			if q.AutoDelete {
				q.delete()
			}
		}
	}))
	defect("deletes-and-refuses", "deletes a queue that is in use, and then raises 406", "queue.delete.if-unused.in-use", on(func(c *call, m *wire.QueueDelete) *Exception {
		e := c.proceed()
		if q := c.host.queues[m.Queue]; q != nil && m.IfUnused {
			q.delete()
		}
		return e
	}))
	defect("fakes-purge", "confirms a purge and keeps the messages", "AMQP091-queue.purge-1", on(func(c *call, _ *wire.QueuePurge) *Exception { return c.pretend() }))
	defect("purges-unacknowledged", "purges messages that await acknowledgement too", "queue.purge.02", after(func(c *call, _ *wire.QueuePurge) {
		for _, ch := range c.channels {
			clear(ch.unacked)
		}
	}))

	defect("refuses-repeated-binding", "raises 406 for a binding that exists", "queue.bind.duplicates",
		refuses(wire.PreconditionFailed, func(c *call, m *wire.QueueBind) bool {
			q := c.host.queues[m.Queue]
			return q != nil && (&binding{source: c.host.exchanges[m.Exchange], queue: q, key: m.RoutingKey, arguments: m.Arguments}).existing() != nil
		}))
	defect("copy-per-binding", "queues a copy for each binding that matches", "queue.bind.unique extension.exchange.bind.unique", func(b *Broker) {
		b.parts.route = func(x *exchange, m *heldMessage) []*queue {
			queues := route(x, m)
			matches := slices.DeleteFunc(slices.Clone(x.bindings), func(bound *binding) bool { return !match(bound, m) })
			if len(queues) == 1 && (len(matches) > 1 || len(x.inbound) > 0) {
				return append(queues, queues[0])
			}
			return queues
		}
	})
	defect("durable-needs-durable", "binds a durable queue to durable exchanges only", "queue.bind.transient-exchange",
		refuses(wire.PreconditionFailed, func(c *call, m *wire.QueueBind) bool {
			q, x := c.host.queues[m.Queue], c.host.exchanges[m.Exchange]
			return q != nil && x != nil && q.Durable && !x.Durable
		}))
	defect("few-bindings", "allows a queue three bindings", "queue.bind.binding-count", refuses(wire.ResourceError, func(c *call, m *wire.QueueBind) bool {
		return c.host.queues[m.Queue] != nil && len(c.host.queues[m.Queue].bindings) >= 3
	}))
	defect("no-default-bind", "refuses a bind to the default exchange, even by the letter", "queue.bind.exchange.default-exchange",
		refuses(wire.AccessRefused, func(_ *call, m *wire.QueueBind) bool { return m.Exchange == "" }))
	defect("no-default-unbind", "refuses an unbind from the default exchange, even by the letter", "queue.unbind.exchange.default-exchange",
		refuses(wire.AccessRefused, func(_ *call, m *wire.QueueUnbind) bool { return m.Exchange == "" }))
	defect("blank-key-stays-blank", "binds the current queue with an empty key", "AMQP091-queue.bind-1", before(func(c *call, m *wire.QueueBind) {
		if m.Queue == "" {
			m.Queue = c.ch.current
		}
	}))
	defect("fakes-unbind", "confirms an unbind and keeps the binding", "AMQP091-queue.unbind-1 extension.exchange.bind", all(
		on(func(c *call, _ *wire.QueueUnbind) *Exception { return c.pretend() }),
		on(func(c *call, _ *wire.ExchangeUnbind) *Exception { return c.pretend() })))
}

// redeclarationDefects adds the defects of declaring again, and of restarting.
func redeclarationDefects(q *sim.Quirks[Broker]) {
	const equivalent = "queue.declare.passive.equivalent exchange.declare.passive.equivalent"
	defect := q.Defect
	defect("redeclares-anything", "answers declare-ok whatever differs", equivalent+" exchange.declare.type.typed", overlooks(inequivalent))
	defect("redeclares-nothing", "raises 406 for any declare of what exists", equivalent, all(
		refuses(wire.PreconditionFailed, func(c *call, m *wire.QueueDeclare) bool { return !m.Passive && c.host.queues[m.Queue] != nil }),
		refuses(wire.PreconditionFailed, func(c *call, m *wire.ExchangeDeclare) bool { return !m.Passive && c.host.exchanges[m.Exchange] != nil })))
	defect("redeclare-unlocks", "makes an exclusive queue shared, though it refuses the declare that asks for that", "queue.declare.passive.equivalent",
		on(func(c *call, m *wire.QueueDeclare) *Exception {
			e := c.proceed()
			if e != nil && e.Reason == inequivalent && !m.Exclusive {
				c.host.queues[m.Queue].owner = nil
			}
			return e
		}))
	defect("redeclare-draws-403", "raises 403 for a declare with other attributes", "practice.queue.redeclare practice.exchange.redeclare",
		raisesAs(channelScope, wire.AccessRefused, inequivalent))
	defect("redeclare-overwrites", "takes a queue's new auto-delete flag", "queue.declare.auto-delete.pre-existence", before(func(c *call, m *wire.QueueDeclare) {
		if q := c.host.queues[m.Queue]; q != nil && !m.Passive {
			q.AutoDelete = m.AutoDelete
		}
	}))

	restarting := func(change func(*host)) quirk {
		return func(b *Broker) { b.parts.restart = func(h *host) { change(h); h.restart() } }
	}
	durability := func(ofQueues, ofExchanges bool) quirk {
		return restarting(func(h *host) {
			for _, q := range h.queues {
				q.Durable = ofQueues
			}
			for name, x := range h.exchanges {
				x.Durable = ofExchanges || name == "" || strings.HasPrefix(name, "amq.")
			}
		})
	}
	defect("restart-loses-all", "keeps nothing across a restart", "queue.declare.durable.persistence", durability(false, false))
	defect("restart-keeps-all", "keeps transient entities across a restart", "AMQP091-queue.declare-2 AMQP091-exchange.declare-2", durability(true, true))
	defect("restart-keeps-names-only", "loses bindings and messages in a restart", "queue.bind.durable-exchange basic.01", restarting(func(h *host) {
		for _, q := range inOrder(h.queues) {
			for q.drain(); len(q.bindings) > 0; {
				q.bindings[0].remove()
			}
		}
	}))
}
