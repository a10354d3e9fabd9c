package amqp091

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// message is a delivery, by basic.deliver or basic.get-ok.
type message struct {
	wire.BasicDeliver
	props wire.Properties
	body  string
}

func messageIn(c command) message {
	m := message{props: c.Properties, body: string(c.Body)}
	switch d := c.Method.(type) {
	case *wire.BasicDeliver:
		m.BasicDeliver = *d
	case *wire.BasicGetOk:
		m.BasicDeliver = wire.BasicDeliver{DeliveryTag: d.DeliveryTag, Redelivered: d.Redelivered, Exchange: d.Exchange, RoutingKey: d.RoutingKey}
	}
	return m
}

// fetch takes a message that is known to be in the queue, and leaves it unacknowledged.
func (ch *channel) fetch(queue string) message {
	a := ch.prepare(&wire.BasicGet{Queue: queue})
	ch.s.Assume(is[*wire.BasicGetOk](a.command), "a message from basic.get", "%s", a)
	return messageIn(a.command)
}

// consumer is a consumer of ours.
type consumer struct {
	*channel
	tag string
}

// subscribe starts a consumer as the method describes it.
func (ch *channel) subscribe(method wire.BasicConsume) *consumer {
	method.ConsumerTag = ch.s.newName()
	ch.prepare(&method)
	return &consumer{ch, method.ConsumerTag}
}

// expectSubscribed is subscribe on trial.
func (ch *channel) expectSubscribed(method wire.BasicConsume) *consumer {
	method.ConsumerTag = ch.s.newName()
	ch.expectOK(&method)
	return &consumer{ch, method.ConsumerTag}
}

// consume starts a consumer that is to acknowledge.
func (ch *channel) consume(queue string) *consumer {
	return ch.subscribe(wire.BasicConsume{Queue: queue})
}

func (c *consumer) cancel() { c.prepare(&wire.BasicCancel{ConsumerTag: c.tag}) }

func (c *consumer) owns(cmd command) bool {
	deliver, ok := cmd.Method.(*wire.BasicDeliver)
	return ok && deliver.ConsumerTag == c.tag
}

// tryMessage waits for a delivery, and holds that no exception comes in its place.
func (c *consumer) tryMessage(d time.Duration) (message, bool) {
	a := c.next(d, c.owns)
	c.s.Require(a.ok() || a.scope == silent, "a channel that goes on delivering", "%s", a)
	return messageIn(a.command), a.ok()
}

// expectMessages holds that n messages come, and returns them.
func (c *consumer) expectMessages(n int) []message {
	var got []message
	for len(got) < n {
		m, ok := c.tryMessage(c.s.Patience())
		if !ok {
			c.s.FailAs(reports.Loss, fmt.Sprint(n, " deliveries"), "only %d: %s", len(got), codec.Brief(strings.Join(bodies(got), ", ")))
		}
		got = append(got, m)
	}
	return got
}

// getMessages is expectMessages for deliveries that only set a spec up.
func (c *consumer) getMessages(n int) []message {
	got := make([]message, n)
	for i := range got {
		a := c.next(c.s.Patience(), c.owns)
		c.s.Assume(a.ok(), fmt.Sprint(n, " deliveries"), "%d, then %s", i, a)
		got[i] = messageIn(a.command)
	}
	return got
}

// maxStray bounds what we collect from a broker that delivers without end.
const maxStray = 1000

// stragglers returns what comes until the consumer has been quiet for a while.
func (c *consumer) stragglers() []message { return c.tryMessages(c.s.Quiet()) }

// tryMessages returns what comes of something that a broker need not do, if it begins within d.
func (c *consumer) tryMessages(d time.Duration) (got []message) {
	for m, ok := c.tryMessage(d); ok && len(got) < maxStray; m, ok = c.tryMessage(c.s.Quiet()) {
		got = append(got, m)
	}
	return got
}

// awaitDue adds to what has come, for all our patience, until each of some bodies is among it.
func (c *consumer) awaitDue(got []message, due []string) []message {
	isMissing := func(body string) bool { return !slices.Contains(bodies(got), body) }
	for len(got) < len(due) && slices.ContainsFunc(due, isMissing) {
		m, ok := c.tryMessage(c.s.Patience())
		if !ok {
			break
		}
		got = append(got, m)
	}
	return got
}

// expectQueued empties a queue, and holds that it had these bodies, in any order, and no other.
func (ch *channel) expectQueued(queue string, want ...string) []message {
	c := ch.expectSubscribed(wire.BasicConsume{Queue: queue, NoAck: true})
	got := c.awaitDue(nil, want)
	got = c.awaitDue(append(got, c.stragglers()...), want)
	ch.s.Expect(bodies(got)).To(specs.HavePayloads(want...).InAnyOrder(), "in the queue")
	ch.expectOK(&wire.BasicCancel{ConsumerTag: c.tag})
	return got
}

const marker = "marker"

// drain empties a queue of what this channel has published to it through one exchange. A marker sent along
// the same path should come last (4.7). Bodies that are due are waited for even if it has overtaken them.
func (ch *channel) drain(queue, exchange string, due ...string) []message {
	key, props := queue, wire.Properties{}
	if exchange != "" {
		props.Headers = wire.Table{text(marker, queue)}
		ch.expectOK(&wire.QueueBind{Queue: queue, Exchange: exchange, RoutingKey: key, Arguments: wire.Table{text("x-match", "all"), text(marker, queue)}})
	}
	c := ch.expectSubscribed(wire.BasicConsume{Queue: queue, NoAck: true})
	ch.publishWith(&wire.BasicPublish{Exchange: exchange, RoutingKey: key}, props, marker+queue)
	var got []message
	for range maxStray {
		m, ok := c.tryMessage(ch.s.Patience())
		ch.s.Require(ok, "the marker that was published last", "it never came")
		if m.body == marker+queue {
			break
		}
		if !strings.HasPrefix(m.body, marker) { // another queue's marker may match too
			got = append(got, m)
		}
	}
	got = c.awaitDue(got, due)
	ch.expectOK(&wire.BasicCancel{ConsumerTag: c.tag})
	return got
}

// expectRouted holds that exactly these bodies have reached a queue through an exchange. Their order is for the specs of 4.7.
func (ch *channel) expectRouted(queue, exchange string, want ...string) {
	ch.s.Expect(bodies(ch.drain(queue, exchange, want...))).To(specs.HavePayloads(want...).InAnyOrder(), "in the queue")
}

func bodies(messages []message) []string {
	var all []string
	for _, m := range messages {
		all = append(all, m.body)
	}
	return all
}

// series returns the bodies "1" to "n".
func series(n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprint(i + 1)
	}
	return all
}
