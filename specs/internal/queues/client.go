package queues

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
)

// client is one connection of one of a history's clients, or a further channel on that of another.
type client struct {
	Options
	p    *player
	name string
	conn Connection
	// carrier is the client that has made its connection, which may be itself.
	carrier *client

	withholding bool
	paused      bool
	consumers   []*Consumer
	transaction *transaction
	held        []*delivery // in the order in which they came
	unproven    []*delivery // settled, with some whose proof has come
	unconfirmed []*Message
	arrivals    map[*queue]int
	fetched     map[path]*Message // the order of its gets

	ended bool
	// closedAt is when we saw that its socket was closed, or never.
	closedAt time.Duration
}

// forgottenAt returns when the broker will have noticed that the connection has ended.
func (c *client) forgottenAt() time.Duration {
	if c.closedAt == never && c.ended && c.conn.Socket().Finished() {
		c.closedAt = c.p.Now()
	}
	return c.closedAt + c.p.Quiet()
}

// ask notes a request. It returns what to call when that is answered, which then calls effect.
func (c *client) ask(verb, what string, effect func()) func() {
	return c.p.ask(&request{from: c, rule: cmp.Or(c.p.Rules.Answers[verb], c.p.Rules.Answered), what: what}, effect)
}

// before shows a step to the connection, if there is one and it is a [Wrapper].
func (c *client) before(step history.Step) (after func()) {
	if c != nil {
		if wrapper, ok := c.conn.(Wrapper); ok {
			return wrapper.Before(step)
		}
	}
	return func() {}
}

func (c *client) newConsumer(q *queue, step history.Step) *Consumer {
	consumer := &Consumer{
		ID: strconv.Itoa(len(c.consumers)), Queue: q.Name, Auto: step.Has("auto"), Cumulative: step.Has("cumulative"), NoLocal: step.Has("no-local"), Step: step,
		client: c, queue: q, latest: map[path]*Message{},
	}
	c.consumers = append(c.consumers, consumer)
	return consumer
}

func (c *client) subscription(q *queue) *Consumer {
	for _, consumer := range c.consumers {
		if consumer.queue == q && !consumer.ending && !consumer.once {
			return consumer
		}
	}
	return nil
}

func (c *client) subscribe(q *queue, step history.Step) {
	if c.subscription(q) != nil {
		return
	}
	for range step.Int("consumers", 1) {
		consumer := c.newConsumer(q, step)
		c.p.subscribe(consumer)
		c.conn.Subscribe(consumer, c.ask(subscribes, "subscription", func() { consumer.started = true }))
	}
}

// cancel is passed over while a transaction holds outcomes that would then be about nothing.
func (c *client) cancel(consumer *Consumer) {
	if consumer == nil || !c.p.Channels && c.transaction != nil && c.transaction.deliveries != nil {
		return
	}
	c.p.unsubscribe(consumer)
	c.conn.Unsubscribe(consumer, c.ask(unsubscribes, "end of a subscription", func() { consumer.over = true }))
}

func (c *client) get(q *queue, step history.Step) {
	consumer := c.newConsumer(q, step)
	consumer.once, consumer.latest = true, c.fetched
	c.router().Get(consumer, c.ask(gets, "get", c.p.get(consumer)))
}

func (c *client) publish(step history.Step, count int) {
	const batch = 100
	if step.Has("split") {
		c.conn.Socket().Aim(netem.Split(netem.From(codec.Client, ""), step.Int("split", 0)).Optional())
	}
	for i := range count {
		if i > 0 && i%batch == 0 {
			c.p.settle()
		}
		m := c.newMessage(step)
		c.p.publish(m)
		if m.within != nil {
			c.conn.Publish(m, nil)
			continue
		}
		if m.Mandatory && len(m.entries) == 0 && !c.paused {
			m.excuse = c.ask("mandatory", "mandatory message "+m.name+", which reaches no queue", func() {})
		}
		answered := c.ask(pick(c.Confirms, "confirms", publishes), "message "+m.name, func() {})
		c.conn.Publish(m, func(proof Proof) {
			if !c.ended {
				c.p.prove(m, proof)
			}
			if proof == Refused {
				c.p.refused = m
			}
			answered()
		})
	}
}

// publishPart begins a message that the end of the connection will cut short.
func (c *client) publishPart(step history.Step) {
	m := c.newMessage(step)
	c.p.publishPart(m)
	c.conn.PublishPart(m)
}

func (c *client) newMessage(step history.Step) *Message {
	m := &Message{
		Exchange: step.Text("exchange"), Key: queueOf(step), Durable: step.Has("durable"), Presettled: step.Has("presettled"), TTL: step.Int("ttl", 0),
		Urgent: step.Has("urgent"), Mandatory: step.Has("mandatory") && c.transaction == nil, // the standard leaves that undefined
		Step: step, from: c, serial: len(c.p.messages) + 1,
	}
	m.name = nameOf(m.serial)
	if m.Exchange != "" {
		m.Key = keyOf(step)
	}
	if step.Has("header") {
		m.Header = "of-" + m.name
	}
	length := step.Int("length", 0)
	body := append(make([]byte, 0, length+10), m.name+" "+c.p.Name("")...)
	if step.Has("binary") {
		body = append(body, " \x00\xff\xce\r\n"...)
	}
	for len(body) < length {
		const filler = " abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ "
		body = strconv.AppendInt(append(body, filler...), int64(len(body)), 10) // which shows a part that is lost or moved
		body = body[:min(len(body), length)]
	}
	m.Body = body
	return m
}

func queueOf(step history.Step) string { return cmp.Or(step.Text("queue"), "a") }
func keyOf(step history.Step) string   { return cmp.Or(step.Text("key"), "k") }

// settleSome settles the oldest deliveries that the client holds, or the newest.
func (c *client) settleSome(o Outcome, count int, newest bool) {
	chosen := slices.DeleteFunc(slices.Clone(c.held), func(d *delivery) bool { return d.settled })
	count = min(count, len(chosen))
	if newest {
		chosen = chosen[len(chosen)-count:]
	}
	chosen = chosen[:count]
	for _, d := range chosen {
		if !d.consumer.covers(o) {
			c.settle(d, o)
		}
	}
	for _, d := range slices.Backward(chosen) {
		if !d.settled {
			c.settle(d, o)
		}
	}
}

func (c *client) settle(d *delivery, o Outcome) {
	covered := c.p.ledger.settle(d, o)
	var done func()
	if c.transaction == nil && !c.p.SilentSettlement {
		done = c.ask(acknowledges, "acknowledgement of "+d.entry.name, func() { c.p.proveSettled(covered) })
	}
	d.settle(o, d.consumer.covers(o), done)
}

// begin is passed over in confirm mode, which rules transactions out.
func (c *client) begin() {
	if c.transaction == nil && !c.Confirms {
		c.conn.Begin()
		c.transaction = &transaction{}
	}
}

func (c *client) discharge(commit bool) {
	t := c.transaction
	if t == nil {
		return
	}
	c.transaction = nil
	if c.p.Channels {
		c.transaction = &transaction{}
	}
	if commit {
		c.conn.Discharge(true, c.ask(commits, "commit", c.p.commit(t)))
	} else {
		c.p.rollBack(t)
		c.conn.Discharge(false, c.ask(aborts, "rollback", func() {}))
	}
}

// leave ends a client and the channels that it carries, and returns their consumers.
func (c *client) leave(orderly bool) (consumers []*Consumer) {
	for _, other := range c.p.clients {
		if !other.ended && (other == c || other.carrier == c) {
			c.p.leave(other, orderly)
			consumers = append(consumers, other.consumers...)
		}
	}
	return consumers
}

func (c *client) disconnect() {
	consumers := c.leave(true)
	answered := func() {}
	// A broker may have dropped a connection whose heart-beats were late.
	if rule := c.p.Rules.Answers[disconnects]; rule != "" && !c.carrier.Step.Has(HeartBeats) {
		from := pick(c.carrier == c, &client{name: c.name}, c.carrier) // the answer is owed for as long as this one lasts
		answered = c.p.ask(&request{from: from, rule: rule, what: pick(c.carrier == c, "close", "close of the channel of "+c.name)}, func() {})
	}
	c.p.leaving++
	c.conn.Disconnect(func() {
		c.p.leaving--
		answered()
		for _, consumer := range consumers {
			consumer.over = consumer.over || c.p.Stores
		}
	})
}

func (c *client) breakOff(reset bool) {
	c.carrier.leave(false)
	if reset {
		c.conn.Socket().Reset()
	} else {
		c.conn.Socket().Cut()
	}
}
