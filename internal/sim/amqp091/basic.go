package amqp091

import (
	"maps"
	"slices"
	"strconv"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

// The reasons that concern the basic class.
const (
	internalExchange  Reason = "exchange is internal"
	full              Reason = "the broker is full"
	tagInUse          Reason = "consumer tag in use"
	hasConsumers      Reason = "queue has consumers"
	exclusiveConsumer Reason = "queue has an exclusive consumer"
	unknownTag        Reason = "unknown delivery tag"
)

// window is a prefetch limit, and how much of it is in use.
type window struct {
	limit        wire.BasicQos
	count, bytes int
}

// admits lets a message of any size through when nothing is outstanding.
func (w *window) admits(size int) bool {
	return w.count == 0 ||
		(w.limit.PrefetchCount == 0 || w.count < int(w.limit.PrefetchCount)) &&
			(w.limit.PrefetchSize == 0 || w.bytes+size <= int(w.limit.PrefetchSize))
}

// delivery is an entry that awaits its acknowledgement.
type delivery struct {
	*entry
	consumer *consumer // nil after a get
}

// outcome is what a client decided about a delivery.
type outcome uint8

const (
	accepted outcome = iota
	discarded
	rejectedForNow
	recovered
)

func refused(requeue bool) outcome {
	if requeue {
		return rejectedForNow
	}
	return discarded
}

type settlement struct {
	tag      uint64
	delivery *delivery
	outcome  outcome
}

func (ch *channel) publish(p *wire.BasicPublish, m *heldMessage) *Exception {
	x, e := ch.exchange(p.Exchange, true)
	if e != nil {
		return e
	}
	if x.Internal {
		return refuse(wire.AccessRefused, internalExchange, x.Exchange)
	}
	b := ch.conn.broker
	queues := b.parts.route(x, m)
	if !b.hasRoom(m, max(len(queues), 1)) {
		return refuse(wire.ContentTooLarge, full, "")
	}
	if ch.transactional {
		ch.publishes = append(ch.publishes, func() *Exception { return ch.hand(p, m, queues) })
		cost := m.cost() * max(len(queues), 1)
		ch.uncommitted, b.held = ch.uncommitted+cost, b.held+cost
		return nil
	}
	if e := ch.hand(p, m, queues); e != nil {
		return e
	}
	if ch.confirming {
		ch.published++
		ch.send(&wire.BasicAck{DeliveryTag: ch.published})
	}
	return nil
}

// hand gives a message to its queues or to the hub, or returns it.
func (ch *channel) hand(p *wire.BasicPublish, m *heldMessage, queues []*queue) *Exception {
	if g := ch.conn.guest; g != nil && m.Exchange == TopicExchange {
		return g.publish(m, ch.confirming || ch.transactional)
	}
	giveBack := func(code wire.Code) {
		ch.sendMessage(&wire.BasicReturn{ReplyCode: code, ReplyText: code.Name(), Exchange: m.Exchange, RoutingKey: m.RoutingKey}, m)
	}
	if p.Mandatory && len(queues) == 0 {
		giveBack(wire.NoRoute)
		return nil
	}
	if p.Immediate {
		queues = slices.DeleteFunc(queues, func(q *queue) bool {
			e := &entry{heldMessage: m}
			return q.count() > 0 || !slices.ContainsFunc(q.consumers, func(c *consumer) bool { return c.wants(e) && admits(c, e) })
		})
		if len(queues) == 0 {
			giveBack(wire.NoConsumers)
		}
	}
	ch.conn.host.store(m, queues)
	return nil
}

func (ch *channel) qos(m *wire.BasicQos) {
	if m.Global {
		ch.conn.window.limit = *m
	} else {
		ch.window.limit = *m
	}
	ch.send(&wire.BasicQosOk{})
	ch.conn.resume()
}

func (ch *channel) consume(m *wire.BasicConsume) *Exception {
	q, e := ch.queue(m.Queue)
	switch {
	case e != nil:
		return e
	case ch.consumers[m.ConsumerTag] != nil:
		return refuse(wire.NotAllowed, tagInUse, m.ConsumerTag)
	case len(ch.consumers) >= maxEntities:
		return refuse(wire.ResourceError, full, "")
	case len(q.consumers) > 0 && m.Exclusive:
		return refuse(wire.AccessRefused, hasConsumers, q.Queue)
	case len(q.consumers) > 0 && q.consumers[0].Exclusive:
		return refuse(wire.AccessRefused, exclusiveConsumer, q.Queue)
	}
	c := &consumer{BasicConsume: *m, channel: ch, queue: q}
	if c.ConsumerTag == "" {
		c.ConsumerTag = ch.conn.broker.newName("amq.ctag-")
	}
	ch.consumers[c.ConsumerTag], q.consumers = c, append(q.consumers, c)
	ch.reply(m.NoWait, &wire.BasicConsumeOk{ConsumerTag: c.ConsumerTag})
	q.unpark()
	q.dispatch()
	return nil
}

// admits reports whether a consumer has room for an entry now.
func admits(c *consumer, e *entry) bool {
	ch := c.channel
	return !ch.paused && ch.conn.writable() && (c.NoAck || ch.window.admits(len(e.Body)) && ch.conn.window.admits(len(e.Body)))
}

func deliver(c *consumer, e *entry) {
	c.channel.sendMessage(&wire.BasicDeliver{
		ConsumerTag: c.ConsumerTag, DeliveryTag: c.channel.track(e, c, c.NoAck),
		Redelivered: e.redelivered, Exchange: e.Exchange, RoutingKey: e.RoutingKey,
	}, e.heldMessage)
}

func (ch *channel) get(m *wire.BasicGet) *Exception {
	q, exception := ch.queue(m.Queue)
	if exception != nil {
		return exception
	}
	q.unpark()
	defer func() { // a consumer may have room for what is barred from this channel, or has stood behind what it takes
		q.unpark()
		q.dispatch()
	}()
	e := q.next(func(e *entry) bool { return e.shunned != ch })
	if e == nil {
		return ch.reply(false, &wire.BasicGetEmpty{})
	}
	tag := ch.track(q.take(e), nil, m.NoAck)
	ch.sendMessage(&wire.BasicGetOk{
		DeliveryTag: tag, Redelivered: e.redelivered, Exchange: e.Exchange, RoutingKey: e.RoutingKey, MessageCount: q.count(),
	}, e.heldMessage)
	return nil
}

// track gives a delivery its tag, and holds the entry until it is settled.
func (ch *channel) track(e *entry, c *consumer, noAck bool) uint64 {
	ch.lastTag++
	if !noAck {
		d := &delivery{e, c}
		ch.unacked[ch.lastTag] = d
		ch.occupy(d, +1)
	}
	return ch.lastTag
}

func (ch *channel) occupy(d *delivery, n int) {
	d.queue.hold(n * d.cost())
	if d.consumer != nil {
		for _, w := range [...]*window{&ch.window, &ch.conn.window} {
			w.count, w.bytes = w.count+n, w.bytes+n*len(d.Body)
		}
	}
}

// detach takes the unacknowledged deliveries from first to last, in order.
func (ch *channel) detach(first, last uint64, o outcome) []settlement {
	var taken []settlement
	take := func(tag uint64) {
		if d := ch.unacked[tag]; d != nil && first <= tag && tag <= last {
			taken = append(taken, settlement{tag, d, o})
			delete(ch.unacked, tag)
		}
	}
	if first == last {
		take(first)
	} else {
		for _, tag := range slices.Sorted(maps.Keys(ch.unacked)) {
			take(tag)
		}
	}
	return taken
}

func (ch *channel) settle(tag uint64, multiple bool, o outcome) *Exception {
	first, last := tag, tag
	switch {
	case multiple && tag == 0:
		last = ch.lastTag
	case ch.unacked[tag] == nil:
		return refuse(wire.PreconditionFailed, unknownTag, strconv.FormatUint(tag, 10))
	case multiple:
		first = 0
	}
	if settlements := ch.detach(first, last, o); ch.transactional {
		ch.settlements = append(ch.settlements, settlements...)
	} else {
		ch.conclude(settlements)
	}
	return nil
}

// conclude carries out settlements. Nothing is dispatched until all are back in their queues, to keep their order.
func (ch *channel) conclude(settlements []settlement) {
	parts := &ch.conn.broker.parts
	for _, s := range settlements {
		ch.occupy(s.delivery, -1)
		if e := s.delivery.entry; s.outcome >= rejectedForNow {
			if s.outcome == rejectedForNow && ch.conn.format.Strict {
				e.shunned = ch
			}
			parts.requeue(e)
		}
	}
	for _, s := range settlements {
		if s.outcome == discarded {
			parts.discard(s.delivery.entry, "rejected")
		}
		s.delivery.queue.dispatch()
	}
	if ch.conn.window.limit != (wire.BasicQos{}) {
		ch.conn.resume()
	} else if ch.window.limit != (wire.BasicQos{}) && len(ch.consumers) > 0 {
		ch.resume()
	}
}

// recover resends to the original consumer unless it is gone or requeue is set.
func (ch *channel) recover(requeue bool) {
	var back []settlement
	for _, s := range ch.detach(0, ch.lastTag, recovered) {
		d := s.delivery
		if requeue || ch.paused || d.consumer == nil || ch.consumers[d.consumer.ConsumerTag] != d.consumer {
			back = append(back, s)
			continue
		}
		ch.occupy(d, -1)
		d.redelivered = true
		ch.conn.broker.parts.deliver(d.consumer, d.entry)
	}
	ch.conclude(back)
}
