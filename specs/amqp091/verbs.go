package amqp091

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

// Channel is one channel of a [Peer]. Its verbs only set things up, and end the
// spec without a verdict if they go wrong, unless their comment says that they judge.
type Channel struct {
	*Peer
	id uint16
}

// Call sends a method and waits for nothing.
func (ch *Channel) Call(method wire.Payload) {
	ch.s.remember(ch.client.VirtualHost, method)
	ch.client.Call(ch.id, method)
}

// Frames returns frames of this channel, encoded.
func (ch *Channel) Frames(payloads ...wire.Payload) []byte {
	return ch.s.format.Encode(ch.id, payloads...)
}

// Next waits for a command on this channel.
func (ch *Channel) Next(d time.Duration, match func(command) bool) answer {
	return ch.await(d, ch.id, func(c command) bool { return c.Channel == ch.id && match(c) })
}

func replyTo(request wire.Payload) func(command) bool {
	return func(c command) bool {
		info := wire.InfoOf(c.Method)
		return info != nil && info.Answers(wire.InfoOf(request))
	}
}

// Try sends a request, and returns whatever comes of it.
func (ch *Channel) Try(request wire.Payload) answer {
	if ch.Call(request); !wire.Awaits(request) {
		return ch.Reaction()
	}
	return ch.Next(ch.s.Patience(), replyTo(request))
}

// Do sends a request that has a reply.
func (ch *Channel) Do(request wire.Payload) answer {
	a := ch.Try(request)
	if !a.ok() {
		ch.s.Inconclusive("setting up, with %s: %s", wire.Name(request), a)
	}
	return a
}

// Grants judges that a request succeeds.
func (ch *Channel) Grants(request wire.Payload) answer {
	a := ch.Try(request)
	ch.s.Require(a.ok(), wire.Name(request)+" to succeed", "%s", a)
	return a
}

// ping is a request that changes nothing.
func ping() wire.Payload {
	return &wire.ExchangeDeclare{Exchange: "amq.direct", Type: "direct", Passive: true}
}

// Reaction returns the exception that a frame with no reply has drawn or, if
// there is none, the answer to a later request. An exception may trail that answer.
func (ch *Channel) Reaction() answer {
	a := ch.Try(ping())
	if a.ok() {
		if late := ch.Next(ch.s.Quiet(), func(command) bool { return false }); late.scope != silent {
			return late
		}
	}
	return a
}

// Shut closes the channel in good order.
func (ch *Channel) Shut() { ch.Do(&wire.ChannelClose{ReplyCode: wire.ReplySuccess, ReplyText: "done"}) }

// Queue declares an exclusive queue.
func (ch *Channel) Queue(arguments ...wire.Field) string {
	name := ch.s.NewName()
	ch.Do(&wire.QueueDeclare{Queue: name, Exclusive: true, Arguments: arguments})
	return name
}

// SharedQueue declares a queue that outlives its connection. It is durable, since some brokers forbid the other kind.
func (ch *Channel) SharedQueue() string {
	name := ch.s.NewName()
	ch.Do(&wire.QueueDeclare{Queue: name, Durable: true})
	return name
}

// Exchange declares an exchange. The spec is na if the type is an optional one that the broker lacks.
func (ch *Channel) Exchange(kind string) string {
	name := ch.s.NewName()
	a := ch.Try(&wire.ExchangeDeclare{Exchange: name, Type: kind})
	if (kind == "topic" || kind == "headers") && (a.code == wire.CommandInvalid || a.code == wire.NotImplemented) {
		ch.s.NA("the broker has no %s exchanges", kind)
	}
	if !a.ok() {
		ch.s.Inconclusive("declaring a %s exchange: %s", kind, a)
	}
	return name
}

// Bind binds a queue to an exchange.
func (ch *Channel) Bind(queue, exchange, key string, arguments ...wire.Field) {
	ch.Do(&wire.QueueBind{Queue: queue, Exchange: exchange, RoutingKey: key, Arguments: arguments})
}

// Bound declares an exclusive queue and binds it.
func (ch *Channel) Bound(exchange, key string, arguments ...wire.Field) string {
	queue := ch.Queue()
	ch.Bind(queue, exchange, key, arguments...)
	return queue
}

// Post publishes a message.
func (ch *Channel) Post(method *wire.BasicPublish, props wire.Properties, body string) {
	ch.client.Send(command{Channel: ch.id, Method: method, Properties: props, Body: []byte(body)})
}

// Publish publishes bare messages.
func (ch *Channel) Publish(exchange, key string, bodies ...string) {
	for _, body := range bodies {
		ch.Post(&wire.BasicPublish{Exchange: exchange, RoutingKey: key}, wire.Properties{}, body)
	}
}

// Status returns a queue's counts.
func (ch *Channel) Status(queue string) *wire.QueueDeclareOk {
	return ch.Do(&wire.QueueDeclare{Queue: queue, Passive: true}).Method.(*wire.QueueDeclareOk)
}

// AwaitCount waits until a queue has n messages ready. Routing may lag behind a channel's replies.
func (ch *Channel) AwaitCount(queue string, n int) {
	if !ch.s.Eventually(func() bool { return int(ch.Status(queue).MessageCount) == n }) {
		ch.s.Inconclusive("setting up: the queue never held %d messages", n)
	}
}

// Stock puts messages in an empty queue that has no consumer, and returns its name.
func (ch *Channel) Stock(queue string, bodies ...string) string {
	ch.Publish("", queue, bodies...)
	ch.AwaitCount(queue, len(bodies))
	return queue
}

// Exists asks, on a channel of its own, whether a queue exists.
func (p *Peer) Exists(queue string) bool {
	ch := p.Channel()
	a := ch.Try(&wire.QueueDeclare{Queue: queue, Passive: true})
	if a.ok() {
		ch.Shut()
	} else if a.code != wire.NotFound && a.code != wire.ResourceLocked {
		p.s.Inconclusive("looking for a queue: %s", a)
	}
	p.lastChannel--
	return a.code != wire.NotFound
}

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

// Get takes a message that is known to be in the queue, and leaves it unacknowledged.
func (ch *Channel) Get(queue string) message {
	a := ch.Do(&wire.BasicGet{Queue: queue})
	if !is[*wire.BasicGetOk](a.command) {
		ch.s.Inconclusive("setting up: basic.get drew %s", a)
	}
	return messageIn(a.command)
}

// Consumer is a consumer of ours.
type Consumer struct {
	*Channel
	tag string
}

// Subscribe starts a consumer as the method describes it.
func (ch *Channel) Subscribe(method wire.BasicConsume) *Consumer {
	method.ConsumerTag = ch.s.NewName()
	ch.Do(&method)
	return &Consumer{ch, method.ConsumerTag}
}

// Consume starts a consumer that is to acknowledge.
func (ch *Channel) Consume(queue string) *Consumer {
	return ch.Subscribe(wire.BasicConsume{Queue: queue})
}

// Cancel ends the consumer.
func (c *Consumer) Cancel() { c.Do(&wire.BasicCancel{ConsumerTag: c.tag}) }

func (c *Consumer) owns(cmd command) bool {
	deliver, ok := cmd.Method.(*wire.BasicDeliver)
	return ok && deliver.ConsumerTag == c.tag
}

// next waits for a delivery, and judges that no exception comes in its place.
func (c *Consumer) next(d time.Duration) (message, bool) {
	a := c.Next(d, c.owns)
	if !a.ok() && a.scope != silent {
		c.s.Fail("deliveries", "%s", a)
	}
	return messageIn(a.command), a.ok()
}

// Receives judges that n messages come, and returns them.
func (c *Consumer) Receives(n int) []message {
	var got []message
	for len(got) < n {
		m, ok := c.next(c.s.Patience())
		c.s.Require(ok, fmt.Sprint(n, " deliveries"), "only %s", list(bodies(got)))
		got = append(got, m)
	}
	return got
}

// Primed is [Consumer.Receives] for deliveries that only set a spec up.
func (c *Consumer) Primed(n int) []message {
	got := make([]message, n)
	for i := range got {
		a := c.Next(c.s.Patience(), c.owns)
		if !a.ok() {
			c.s.Inconclusive("setting up: %d of %d messages were delivered, then %s", i, n, a)
		}
		got[i] = messageIn(a.command)
	}
	return got
}

// maxStray bounds what we collect from a broker that delivers without end.
const maxStray = 1000

// Stragglers returns what comes until the consumer has been quiet for a while.
func (c *Consumer) Stragglers() []message {
	var got []message
	for m, ok := c.next(c.s.Quiet()); ok && len(got) < maxStray; m, ok = c.next(c.s.Quiet()) {
		got = append(got, m)
	}
	return got
}

// Any returns what comes of something that a broker need not do, if it begins within d.
func (c *Consumer) Any(d time.Duration) []message {
	if first, ok := c.next(d); ok {
		return append([]message{first}, c.Stragglers()...)
	}
	return nil
}

// Holds empties a queue, and judges that it held these bodies, in any order, and no other.
func (ch *Channel) Holds(queue string, want ...string) []message {
	c := ch.Subscribe(wire.BasicConsume{Queue: queue, NoAck: true})
	got := append(c.Receives(len(want)), c.Stragglers()...)
	c.Cancel()
	ch.s.Are("in the queue", slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(bodies(got))))
	return got
}

const marker = "marker"

// Drain empties a queue of what this channel has published to it through one
// exchange. A marker sent along the same path comes last (4.7).
func (ch *Channel) Drain(queue, exchange string) []message {
	key, props := queue, wire.Properties{}
	if exchange != "" {
		props.Headers = wire.Table{text(marker, queue)}
		ch.Bind(queue, exchange, key, text("x-match", "all"), text(marker, queue))
	}
	c := ch.Subscribe(wire.BasicConsume{Queue: queue, NoAck: true})
	ch.Post(&wire.BasicPublish{Exchange: exchange, RoutingKey: key}, props, marker+queue)
	var got []message
	for len(got) < maxStray {
		m, ok := c.next(ch.s.Patience())
		ch.s.Require(ok, "the marker that was published last", "only %s", list(bodies(got)))
		if m.body == marker+queue {
			break
		}
		if !strings.HasPrefix(m.body, marker) { // another queue's marker may match too
			got = append(got, m)
		}
	}
	c.Cancel()
	return got
}

// Routed judges that exactly these bodies have reached a queue through an exchange.
func (ch *Channel) Routed(queue, exchange string, want ...string) {
	ch.s.Are("in the queue", want, bodies(ch.Drain(queue, exchange)))
}

// Are judges a list of bodies. where follows the list, in the words for what is acceptable.
func (s *Session) Are(where string, want, got []string) {
	s.Require(slices.Equal(want, got), list(want)+" "+where, "%s", list(got))
}

func bodies(messages []message) []string {
	var all []string
	for _, m := range messages {
		all = append(all, m.body)
	}
	return all
}

func list(bodies []string) string {
	if len(bodies) == 0 {
		return "no message"
	}
	shown := make([]string, min(len(bodies), 24))
	for i := range shown {
		shown[i] = codec.Brief(bodies[i])
	}
	if len(shown) < len(bodies) {
		return fmt.Sprint(shown, " and more, ", len(bodies), " in all")
	}
	return fmt.Sprint(shown)
}

// series returns the bodies "1" to "n".
func series(n int) []string {
	all := make([]string, n)
	for i := range all {
		all[i] = fmt.Sprint(i + 1)
	}
	return all
}
