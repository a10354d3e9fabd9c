package amqp091

import (
	"container/heap"
	"slices"
	"strconv"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
)

// heldMessage is what a publisher handed over. Queues share it, so it is never changed.
type heldMessage struct {
	Exchange, RoutingKey string
	Properties           wire.Properties
	Body                 []byte

	origin     *Conn
	headerSize int
	split      []string
}

// cost is about the memory that a message takes in a queue.
func (m *heldMessage) cost() int { return len(m.Body) + 4*m.headerSize + 512 }

// entry is a message's place in one queue.
type entry struct {
	*heldMessage
	queue       *queue
	level       uint8
	serial      int64
	redelivered bool
	shunned     *channel      // the channel that rejected it, by the letter
	deadline    time.Duration // when it expires
	timer       *netem.Timer
	index       int
}

// backlog orders entries by priority, then by arrival, so a requeued one regains its place.
type backlog []*entry

func (h backlog) Len() int { return len(h) }
func (h backlog) Less(i, j int) bool {
	return h[i].level > h[j].level || h[i].level == h[j].level && h[i].serial < h[j].serial
}
func (h backlog) Swap(i, j int) { h[i], h[j] = h[j], h[i]; h[i].index, h[j].index = i, j }
func (h *backlog) Push(e any)   { e.(*entry).index = len(*h); *h = append(*h, e.(*entry)) }
func (h *backlog) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return e
}

type queue struct {
	wire.QueueDeclare // as it was declared
	host              *host
	owner             *Conn // if it is exclusive
	bindings          []*binding
	consumers         []*consumer
	turn              int
	routed            int64 // the serial of the latest routing that reached it
	deleted           bool
	held              int // the cost of its messages, with those that are unacknowledged

	ready  backlog
	parked []*entry // ready, but barred from every present consumer
}

type consumer struct {
	wire.BasicConsume
	channel *channel
	queue   *queue
}

// wants reports whether the consumer may ever have this entry.
func (c *consumer) wants(e *entry) bool {
	return e.shunned != c.channel && (!c.NoLocal || e.origin != c.channel.conn)
}

func (q *queue) count() uint32 { return uint32(len(q.ready) + len(q.parked)) }

// entryFor works out a message's priority level and expiry in this queue.
func (q *queue) entryFor(m *heldMessage) *entry {
	b := q.host.broker
	b.serial++
	e := &entry{heldMessage: m, queue: q, serial: b.serial, deadline: netem.Forever}
	if b.Format.Strict {
		e.level = min(m.Properties.Priority, 9)
		return e
	}
	if top, ok := wire.Integer(q.Arguments.Get("x-max-priority")); ok {
		e.level = uint8(min(int64(m.Properties.Priority), max(top, 0)))
	}
	limit := func(ms int64) {
		if ms >= 0 && ms < 1<<40 {
			e.deadline = min(e.deadline, b.clock.Now()+time.Duration(ms)*time.Millisecond)
		}
	}
	if ms, ok := wire.Integer(q.Arguments.Get("x-message-ttl")); ok {
		limit(ms)
	}
	if m.Properties.Expiration != "" {
		if ms, err := strconv.ParseInt(m.Properties.Expiration, 10, 64); err == nil {
			limit(ms)
		}
	}
	return e
}

func (q *queue) hold(cost int) {
	q.held += cost
	q.host.broker.held += cost
}

func (q *queue) push(e *entry) {
	if q.deleted {
		return
	}
	heap.Push(&q.ready, e)
	q.hold(e.cost())
	if b := q.host.broker; e.deadline != netem.Forever {
		e.timer = b.clock.After(e.deadline-b.clock.Now(), func() {
			q.unpark()
			b.parts.discard(q.take(e), "expired")
			q.dispatch()
		})
	}
}

func (q *queue) take(e *entry) *entry {
	heap.Remove(&q.ready, e.index)
	e.timer.Stop()
	q.hold(-e.cost())
	return e
}

// next returns the first entry that wanted accepts, without taking it, and parks those before it.
func (q *queue) next(wanted func(*entry) bool) *entry {
	for len(q.ready) > 0 {
		if wanted(q.ready[0]) {
			return q.ready[0]
		}
		q.parked = append(q.parked, heap.Pop(&q.ready).(*entry))
	}
	return nil
}

func (q *queue) unpark() {
	for _, e := range q.parked {
		heap.Push(&q.ready, e)
	}
	q.parked = nil
}

// drain takes every ready entry out.
func (q *queue) drain() []*entry {
	q.unpark()
	all := q.ready
	for _, e := range all {
		e.timer.Stop()
		q.hold(-e.cost())
	}
	q.ready = nil
	return all
}

// The argument that limits a queue's length, and the reason of the dead letters that it makes.
const (
	maxLength  = "x-max-length"
	overLength = "maxlen"
)

// trim drops the oldest ready messages of a queue that is over its length limit.
func (q *queue) trim() {
	b := q.host.broker
	for !b.Format.Strict {
		limit, ok := wire.Integer(q.Arguments.Get(maxLength))
		if !ok || int64(q.count()) <= max(limit, 0) {
			return
		}
		q.unpark()
		b.parts.discard(q.take(q.ready[0]), overLength)
	}
}

// dispatch delivers as much as the consumers have room for.
func (q *queue) dispatch() {
	defer q.trim()
	parts := &q.host.broker.parts
	for len(q.consumers) > 0 {
		e := q.next(func(e *entry) bool {
			return slices.ContainsFunc(q.consumers, func(c *consumer) bool { return c.wants(e) })
		})
		if e == nil {
			return
		}
		c := parts.pick(e)
		if c == nil {
			return
		}
		parts.deliver(c, q.take(e))
	}
}

// pick chooses an entry's consumer, in turn.
func pick(e *entry) *consumer {
	q := e.queue
	for i := range q.consumers {
		at := (q.turn + i) % len(q.consumers)
		if c := q.consumers[at]; c.wants(e) && q.host.broker.parts.admits(c, e) {
			q.turn = at + 1
			return c
		}
	}
	return nil
}

// requeue puts back an entry that was delivered and not acknowledged.
func requeue(e *entry) {
	e.redelivered = true
	e.queue.push(e)
}

// discard drops an entry that was rejected or has expired, or dead-letters it.
func discard(e *entry, why string) {
	q := e.queue
	name, ok := q.Arguments.Get("x-dead-letter-exchange").(wire.LongString)
	x := q.host.exchanges[string(name)]
	if !ok || x == nil || q.deleted || q.host.broker.Format.Strict {
		return
	}
	deaths, _ := e.Properties.Headers.Get("x-death").(wire.Array)
	count := int64(1)
	deaths = slices.DeleteFunc(slices.Clone(deaths), func(v wire.Value) bool {
		t, _ := v.(wire.Table)
		same := t.Get("queue") == wire.LongString(q.Queue) && t.Get("reason") == wire.LongString(why)
		if n, _ := wire.Integer(t.Get("count")); same {
			count += n
		}
		return same
	})
	rejected := func(v wire.Value) bool { t, _ := v.(wire.Table); return t.Get("reason") == wire.LongString("rejected") }
	if count > 1 && why != "rejected" && !slices.ContainsFunc(deaths, rejected) {
		return // a cycle with no client in it would never end
	}
	m := *e.heldMessage
	m.Exchange, m.Properties.Expiration = x.Exchange, ""
	m.Properties.Headers = m.Properties.Headers.With("x-death", slices.Insert(deaths, 0, wire.Value(wire.Table{
		{Name: "queue", Value: wire.LongString(q.Queue)},
		{Name: "reason", Value: wire.LongString(why)},
		{Name: "count", Value: wire.Int64(count)},
		{Name: "exchange", Value: wire.LongString(e.Exchange)},
		{Name: "routing-keys", Value: wire.Array{wire.LongString(e.RoutingKey)}},
	})))
	if key, ok := q.Arguments.Get("x-dead-letter-routing-key").(wire.LongString); ok {
		m.RoutingKey, m.split = string(key), nil
	}
	q.host.store(&m, q.host.broker.parts.route(x, &m))
}

// cancel ends a consumer, and an auto-delete queue with its last one.
func (c *consumer) cancel() {
	q := c.queue
	delete(c.channel.consumers, c.ConsumerTag)
	q.consumers = without(q.consumers, c)
	if q.AutoDelete && len(q.consumers) == 0 {
		q.delete()
	} else {
		q.dispatch()
	}
}

func (q *queue) delete() {
	if q.deleted {
		return
	}
	q.deleted = true
	q.drain()
	delete(q.host.queues, q.Queue)
	for _, b := range slices.Clone(q.bindings) {
		b.remove()
	}
	for _, c := range q.consumers {
		delete(c.channel.consumers, c.ConsumerTag)
		if conn := c.channel.conn; conn.stage == running && conn.capable("consumer_cancel_notify") {
			c.channel.send(&wire.BasicCancel{ConsumerTag: c.ConsumerTag, NoWait: true})
		}
	}
	q.consumers = nil
	if q.owner != nil {
		delete(q.owner.owned, q.Queue)
	}
}
