package amqp091

import (
	"fmt"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
)

// channel is one channel of a [peer].
type channel struct {
	*peer
	id uint16
}

// call sends a method and waits for nothing.
func (ch *channel) call(method wire.Payload) {
	ch.s.remember(ch.client.VirtualHost, method)
	ch.client.Call(ch.id, method)
}

// frames returns frames of this channel, encoded.
func (ch *channel) frames(payloads ...wire.Payload) []byte {
	return ch.s.format.Encode(ch.id, payloads...)
}

// next waits for a command on this channel.
func (ch *channel) next(d time.Duration, match func(command) bool) answer {
	return ch.answer(d, ch.id, func(c command) bool { return c.Channel == ch.id && match(c) })
}

func replyTo(request wire.Payload) func(command) bool {
	return func(c command) bool {
		info := wire.InfoOf(c.Method)
		return info != nil && info.Answers(wire.InfoOf(request))
	}
}

// request sends a request, and returns whatever comes of it.
func (ch *channel) request(request wire.Payload) answer {
	ch.call(request)
	if !wire.Awaits(request) {
		return ch.reaction()
	}
	return ch.next(ch.s.Patience(), replyTo(request))
}

// prepare sends a request that has a reply.
func (ch *channel) prepare(request wire.Payload) answer {
	a := ch.request(request)
	ch.s.Assume(a.ok(), wire.Name(request)+" to succeed", "%s", a)
	return a
}

// expectOK holds that a request succeeds.
func (ch *channel) expectOK(request wire.Payload) answer {
	a := ch.request(request)
	ch.s.Require(a.ok(), wire.Name(request)+" to succeed", "%s", a)
	return a
}

// harmless is a request that changes nothing.
func harmless() wire.Payload { return passiveExchange("amq.direct") }

func (ch *channel) ping() answer { return ch.request(harmless()) }

// expectServing holds that the channel is still open, and so that the broker has taken what was sent on it.
func (ch *channel) expectServing() {
	a := ch.ping()
	ch.s.Require(a.ok(), "the channel to go on serving", "%s", a)
}

// reaction returns the exception that a frame with no reply has drawn or, if
// there is none, the answer to a later request. An exception may trail that answer.
func (ch *channel) reaction() answer {
	a := ch.ping()
	if a.ok() {
		if late := ch.next(ch.s.Quiet(), isNone); late.scope != silent {
			return late
		}
	}
	return a
}

func channelGoodbye() *wire.ChannelClose { return (*wire.ChannelClose)(goodbye()) }

// close closes the channel in good order.
func (ch *channel) close() { ch.prepare(channelGoodbye()) }

// expectClosed is close after a method on trial that has no reply, whose exception would come in the place of close-ok.
func (ch *channel) expectClosed() { ch.expectOK(channelGoodbye()) }

// exclusiveQueue declares an exclusive queue.
func (ch *channel) exclusiveQueue(arguments ...wire.Field) string {
	name := ch.s.newName()
	ch.prepare(&wire.QueueDeclare{Queue: name, Exclusive: true, Arguments: arguments})
	return name
}

// sharedQueue declares a queue that outlives its connection. It is durable, since some brokers forbid the other kind.
func (ch *channel) sharedQueue() string {
	name := ch.s.newName()
	ch.prepare(&wire.QueueDeclare{Queue: name, Durable: true})
	return name
}

// exchange declares an exchange.
func (ch *channel) exchange(kind string) string {
	name := ch.s.newName()
	a := ch.requestExchange(name, kind)
	ch.s.Assume(a.ok(), "a "+kind+" exchange", "%s", a)
	return name
}

// requestExchange makes the spec na if the type is an optional one that the broker lacks.
func (ch *channel) requestExchange(name, kind string) answer {
	a := ch.request(&wire.ExchangeDeclare{Exchange: name, Type: kind})
	if (kind == "topic" || kind == "headers") && (a.code == wire.CommandInvalid || a.code == wire.NotImplemented) {
		ch.s.NA("the broker has no %s exchanges", kind)
	}
	return a
}

// bind binds a queue to an exchange.
func (ch *channel) bind(queue, exchange, key string, arguments ...wire.Field) {
	ch.prepare(&wire.QueueBind{Queue: queue, Exchange: exchange, RoutingKey: key, Arguments: arguments})
}

// boundQueue declares an exclusive queue and binds it.
func (ch *channel) boundQueue(exchange, key string, arguments ...wire.Field) string {
	queue := ch.exclusiveQueue()
	ch.bind(queue, exchange, key, arguments...)
	return queue
}

// publishWith publishes a message.
func (ch *channel) publishWith(method *wire.BasicPublish, props wire.Properties, body string) {
	ch.largest = max(ch.largest, len(body))
	ch.client.Send(command{Channel: ch.id, Method: method, Properties: props, Body: []byte(body)})
}

// publish publishes bare messages.
func (ch *channel) publish(exchange, key string, bodies ...string) {
	for _, body := range bodies {
		ch.publishWith(&wire.BasicPublish{Exchange: exchange, RoutingKey: key}, wire.Properties{}, body)
	}
}

// status returns a queue's counts.
func (ch *channel) status(queue string) *wire.QueueDeclareOk {
	return ch.prepare(&wire.QueueDeclare{Queue: queue, Passive: true}).Method.(*wire.QueueDeclareOk)
}

// getCount waits until a queue has n messages ready. Routing may lag behind a channel's replies.
func (ch *channel) getCount(queue string, n int) {
	var count uint32
	reached := ch.s.poll(func() bool {
		count = ch.status(queue).MessageCount
		return int(count) == n
	})
	ch.s.Assume(reached, fmt.Sprint(n, " messages in the queue"), "%d", count)
}

// stock puts messages in an empty queue that has no consumer, and returns its name.
func (ch *channel) stock(queue string, bodies ...string) string {
	ch.publish("", queue, bodies...)
	ch.getCount(queue, len(bodies))
	return queue
}

// exists asks, on a channel of its own, whether a queue exists. It holds that the connection is still served.
func (p *peer) exists(queue string) bool {
	ch := p.expectChannel()
	a := ch.request(&wire.QueueDeclare{Queue: queue, Passive: true})
	p.s.Require(a.ok() || a.code == wire.NotFound || a.code == wire.ResourceLocked, "queue.declare-ok, 404 or 405", "%s", a)
	if a.ok() {
		ch.expectClosed()
	}
	p.lastChannel--
	return a.code != wire.NotFound
}
