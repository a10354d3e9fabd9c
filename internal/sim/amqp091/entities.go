package amqp091

import (
	"regexp"
	"strconv"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

// The reasons that concern exchanges and queues.
const (
	noExchange      Reason = "no such exchange"
	noQueue         Reason = "no such queue"
	noCurrentQueue  Reason = "no queue was declared on this channel"
	defaultExchange Reason = "the default exchange is out of reach"
	reservedName    Reason = "reserved name"
	illegalName     Reason = "illegal name"
	unknownType     Reason = "unknown exchange type"
	inequivalent    Reason = "declared before with another value of"
	locked          Reason = "queue is exclusive to another connection"
	inUse           Reason = "in use"
	notEmpty        Reason = "not empty"
)

var legalName = regexp.MustCompile(`^[a-zA-Z0-9_.:-]{0,127}$`)

func checkNewName(name string) *Exception {
	if strings.HasPrefix(name, "amq.") {
		return refuse(wire.AccessRefused, reservedName, name)
	}
	if !legalName.MatchString(name) {
		return refuse(wire.PreconditionFailed, illegalName, name)
	}
	return nil
}

func differs(attribute string) *Exception {
	return refuse(wire.PreconditionFailed, inequivalent, attribute)
}

// exchange finds an exchange. Only a publish or, by the letter, a queue binding may name the default one.
func (ch *channel) exchange(name string, mayBeDefault bool) (*exchange, *Exception) {
	x := ch.conn.host.exchanges[name]
	switch {
	case x == nil:
		return nil, refuse(wire.NotFound, noExchange, name)
	case name == "" && !mayBeDefault:
		return nil, refuse(wire.AccessRefused, defaultExchange, "")
	}
	return x, nil
}

// queue finds a queue that the connection may use. A blank name is the channel's current queue.
func (ch *channel) queue(name string) (*queue, *Exception) {
	if name == "" {
		name = ch.current
		if name == "" {
			return nil, refuse(wire.NotFound, noCurrentQueue, "")
		}
	}
	q := ch.conn.host.queues[name]
	switch {
	case q == nil:
		return nil, refuse(wire.NotFound, noQueue, name)
	case q.owner != nil && q.owner != ch.conn:
		return nil, refuse(wire.ResourceLocked, locked, name)
	}
	return q, nil
}

func (ch *channel) declareExchange(m *wire.ExchangeDeclare) *Exception {
	x, e := ch.exchange(m.Exchange, false)
	switch {
	case e != nil && (m.Passive || e.Reason != noExchange):
		return e
	case m.Passive:
	case matchers[m.Type] == nil:
		return refuse(wire.CommandInvalid, unknownType, m.Type)
	case x == nil && len(ch.conn.host.exchanges) >= maxEntities:
		return refuse(wire.ResourceError, full, "")
	case x == nil:
		if e := checkNewName(m.Exchange); e != nil {
			return e
		}
		ch.conn.host.addExchange(*m)
	case x.Type != m.Type && ch.conn.format.Strict:
		return refuse(wire.NotAllowed, inequivalent, "type")
	case x.Type != m.Type:
		return differs("type")
	case x.Durable != m.Durable:
		return differs("durable")
	case x.AutoDelete != m.AutoDelete:
		return differs("auto-delete")
	case x.Internal != m.Internal:
		return differs("internal")
	case !wire.Equivalent(x.Arguments, m.Arguments):
		return differs("arguments")
	}
	return ch.reply(m.NoWait, &wire.ExchangeDeclareOk{})
}

func (ch *channel) deleteExchange(m *wire.ExchangeDelete) *Exception {
	x, e := ch.exchange(m.Exchange, false)
	switch {
	case e != nil:
		return e
	case strings.HasPrefix(x.Exchange, "amq."):
		return refuse(wire.AccessRefused, reservedName, x.Exchange)
	case m.IfUnused && len(x.bindings) > 0:
		return refuse(wire.PreconditionFailed, inUse, x.Exchange)
	}
	x.delete()
	return ch.reply(m.NoWait, &wire.ExchangeDeleteOk{})
}

func (ch *channel) bindExchange(m *wire.ExchangeBind, bound bool, ok wire.Payload) *Exception {
	source, e := ch.exchange(m.Source, false)
	if e != nil {
		return e
	}
	destination, e := ch.exchange(m.Destination, false)
	if e != nil {
		return e
	}
	if e := ch.conn.bind(&binding{source: source, exchange: destination, key: m.RoutingKey, arguments: m.Arguments}, bound); e != nil {
		return e
	}
	return ch.reply(m.NoWait, ok)
}

func (ch *channel) declareQueue(m *wire.QueueDeclare) *Exception {
	var q *queue
	var e *Exception
	if m.Queue != "" || m.Passive {
		q, e = ch.queue(m.Queue)
	}
	switch {
	case e != nil && (m.Passive || e.Reason != noQueue):
		return e
	case m.Passive:
	case q == nil && len(ch.conn.host.queues) >= maxEntities:
		return refuse(wire.ResourceError, full, "")
	case q == nil:
		if e := checkNewName(m.Queue); e != nil {
			return e
		}
		q = ch.conn.addQueue(*m)
	case q.Exclusive != m.Exclusive:
		return refuse(wire.ResourceLocked, inequivalent, "exclusive")
	case q.Durable != m.Durable && !q.Exclusive: // erratum 30
		return differs("durable")
	case q.AutoDelete != m.AutoDelete:
		return differs("auto-delete")
	case !wire.Equivalent(q.Arguments, m.Arguments):
		return differs("arguments")
	}
	ch.current = q.Queue
	ok := &wire.QueueDeclareOk{Queue: q.Queue, MessageCount: q.count()}
	for _, c := range q.consumers {
		if !c.channel.paused {
			ok.ConsumerCount++
		}
	}
	return ch.reply(m.NoWait, ok)
}

func (c *Conn) addQueue(declared wire.QueueDeclare) *queue {
	if declared.Queue == "" {
		declared.Queue = c.broker.newName("amq.gen-")
	}
	q := &queue{QueueDeclare: declared, host: c.host}
	c.host.queues[q.Queue] = q
	if q.Exclusive {
		q.owner, c.owned[q.Queue] = c, q
	}
	return q
}

func (b *Broker) newName(prefix string) string {
	b.names++
	return prefix + strconv.Itoa(b.names)
}

func (ch *channel) bindQueue(m *wire.QueueBind, bound bool, ok wire.Payload) *Exception {
	q, e := ch.queue(m.Queue)
	if e != nil {
		return e
	}
	x, e := ch.exchange(m.Exchange, ch.conn.format.Strict)
	if e != nil {
		return e
	}
	b := &binding{source: x, queue: q, key: m.RoutingKey, arguments: m.Arguments}
	if m.Queue == "" && b.key == "" {
		b.key = q.Queue
	}
	if e := ch.conn.bind(b, bound); e != nil {
		return e
	}
	return ch.reply(m.NoWait, ok)
}

func (ch *channel) purgeQueue(m *wire.QueuePurge) *Exception {
	q, e := ch.queue(m.Queue)
	if e != nil {
		return e
	}
	return ch.reply(m.NoWait, &wire.QueuePurgeOk{MessageCount: uint32(len(q.drain()))})
}

func (ch *channel) deleteQueue(m *wire.QueueDelete) *Exception {
	q, e := ch.queue(m.Queue)
	switch {
	case e != nil:
		return e
	case m.IfUnused && len(q.consumers) > 0:
		return refuse(wire.PreconditionFailed, inUse, q.Queue)
	case m.IfEmpty && q.count() > 0:
		return refuse(wire.PreconditionFailed, notEmpty, q.Queue)
	}
	count := q.count()
	q.delete()
	return ch.reply(m.NoWait, &wire.QueueDeleteOk{MessageCount: count})
}
