package amqp091

import (
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// consumerTag is the same on each channel, as a tag is local to one.
func consumerTag(consumer *queues.Consumer) string { return "consumer-" + consumer.ID }

func (c *historyClient) noWait() bool { return c.manners.Has("no-wait") }

// naming returns the name by which the next request is to mean a queue. For a blank one, it makes that the channel's current queue.
func (c *historyClient) naming(queue string) string {
	if !c.manners.Has("blank-names") || c.queues[queue].serverNamed {
		return c.queues[queue].Queue
	}
	c.Redeclare(queue, func() {})
	return ""
}

// Redeclare is passive for a name of the broker's, which may be a reserved one.
func (c *historyClient) Redeclare(queue string, done func()) {
	again := c.queues[queue].QueueDeclare
	again.Passive, again.NoWait = c.queues[queue].serverNamed, c.noWait()
	if again.Passive {
		c.request(&again, done)
	} else {
		c.demand("queue.declare.passive.equivalent", &again, done)
	}
}

func (c *historyClient) Count(queue string, done func(messages, consumers int)) {
	c.send(outgoing{command: command{Method: &wire.QueueDeclare{Queue: c.queues[queue].Queue, Passive: true}}, replied: func(reply command) {
		ok := reply.Method.(*wire.QueueDeclareOk)
		done(int(ok.MessageCount), int(ok.ConsumerCount))
	}})
}

func (c *historyClient) DeleteQueue(queue string, done func()) {
	c.request(&wire.QueueDelete{Queue: c.naming(queue)}, done)
	delete(c.queues, queue)
	c.hasDeleted = true
}

func (c *historyClient) DeleteExchange(kind string, done func()) {
	c.request(&wire.ExchangeDelete{Exchange: c.exchange(kind)}, done)
	c.exchanges = slices.DeleteFunc(c.exchanges, func(other string) bool { return other == kind })
}

func (c *historyClient) Bind(b queues.Binding, bound bool, done func()) {
	to := c.routeOf(route{b.Exchange, b.Key})
	var arguments wire.Table
	var bindDuty, unbindDuty string
	switch {
	case b.Any:
		arguments = append(headersOf(b.Key), text("x-match", "any"))
	case b.Exchange == queues.Headers:
		arguments = append(headersOf(b.Key), text("x-match", "all"))
	case b.Exchange == queues.Nameless:
		bindDuty, unbindDuty = bindsToNameless, "queue.unbind.exchange.default-exchange"
	}
	queue := c.naming(b.Queue)
	if !bound {
		c.demand(unbindDuty, &wire.QueueUnbind{Queue: queue, Exchange: to.exchange, RoutingKey: to.key, Arguments: arguments}, done)
		return
	}
	if queue == "" && to.key == c.queues[b.Queue].Queue {
		to.key = ""
	}
	c.demand(bindDuty, &wire.QueueBind{Queue: queue, Exchange: to.exchange, RoutingKey: to.key, NoWait: c.noWait(), Arguments: arguments}, done)
}

func (c *historyClient) Purge(queue string, done func()) {
	c.request(&wire.QueuePurge{Queue: c.naming(queue)}, done)
}

func (c *historyClient) Subscribe(consumer *queues.Consumer, done func()) {
	consumer.RejectsSingly = c.s.Fact(nack.Key) != "true" || c.s.Values.Text(nack) == "false"
	tag := consumerTag(consumer)
	c.consumers[tag] = consumer
	c.request(&wire.BasicConsume{Queue: c.naming(consumer.Queue), ConsumerTag: tag, NoAck: consumer.Auto, NoLocal: consumer.NoLocal, NoWait: c.noWait()}, done)
}

func (c *historyClient) Unsubscribe(consumer *queues.Consumer, done func()) {
	c.request(&wire.BasicCancel{ConsumerTag: consumerTag(consumer)}, done)
}

// Forget asks for no reply, as the broker is to "ignore" the method.
func (c *historyClient) Forget(consumer *queues.Consumer, done func()) {
	c.demand("basic.cancel.01", &wire.BasicCancel{ConsumerTag: consumerTag(consumer), NoWait: true}, done)
}

func (c *historyClient) Get(consumer *queues.Consumer, done func()) {
	c.send(outgoing{command: command{Method: &wire.BasicGet{Queue: c.naming(consumer.Queue), NoAck: consumer.Auto}}, replied: func(reply command) {
		if is[*wire.BasicGetOk](reply) {
			c.deliver(consumer, reply)
		}
		done()
	}})
}

func (c *historyClient) Recover(requeue bool, done func()) {
	if requeue {
		c.request(&wire.BasicRecover{Requeue: true}, done)
	} else {
		c.demand(resends, &wire.BasicRecover{}, done)
	}
}

func (c *historyClient) Flow(active bool, done func()) {
	c.demand(flows, &wire.ChannelFlow{Active: active}, done)
}

func (c *historyClient) Publish(m *queues.Message, done func(queues.Proof)) {
	if m.TTL > 0 {
		c.use(messageTTL, (*channel).expires)
	}
	to, sent := c.routeOf(route{m.Exchange, m.Key}), &publication{Message: m}
	c.sent[firstWord(m.Body)] = sent
	method := &wire.BasicPublish{Exchange: to.exchange, RoutingKey: to.key, Mandatory: m.Mandatory}
	o := outgoing{command: command{Method: method, Properties: c.propertiesOf(m), Body: m.Body}}
	if isEmptied(m) {
		o.Body = nil
	}
	if m.Step.Has("after-heartbeat") {
		c.ch.Send(c.ch.on(0).frames(&wire.Heartbeat{}))
	}
	if c.confirms {
		c.published++
		c.unconfirmed = append(c.unconfirmed, unconfirmed{c.published, func(proof queues.Proof) {
			sent.confirmed = true
			done(proof)
		}})
	} else if done != nil {
		o.read = func() { done(queues.Read) }
	}
	c.send(o)
}

func (c *historyClient) PublishPart(m *queues.Message) {
	c.ch.Send(c.ch.frames(&wire.BasicPublish{RoutingKey: c.queues[m.Key].Queue}, contentHeader(len(m.Body)+1), bodyFrame(string(m.Body))))
}

func (c *historyClient) Begin() {
	if !c.transacts {
		a := c.aside().openChannel().request(&wire.TxSelect{})
		if a.code == wire.NotImplemented {
			c.s.NA("the broker has no transactions")
		}
		c.transacts = true
	}
	c.request(&wire.TxSelect{}, func() {})
}

func (c *historyClient) Discharge(commit bool, done func()) {
	if commit {
		c.request(&wire.TxCommit{}, done)
	} else {
		c.request(&wire.TxRollback{}, done)
	}
}
