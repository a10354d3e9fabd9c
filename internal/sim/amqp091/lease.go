package amqp091

import (
	"cmp"
	"fmt"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/sim"
)

// Lease is a queue on the topic exchange that is made for a consumer of another
// protocol, who cannot make one that goes when it does. It has a connection of its own.
type Lease struct {
	client *Client
	queue  string
	done   func(error) // nil once it has been called, or is no longer wanted
	why    error
}

// unclaimed is how many milliseconds the broker keeps a leased queue that never gets its consumer.
const unclaimed = 60_000

// NewLease declares a queue that is deleted with its consumer, binds it for an MQTT filter, and calls done.
func NewLease(env *sim.Env, queue, filter string, done func(error)) *Lease {
	l := &Lease{client: connect(env, env.Aside(formatOf(env)), loginOf(env)), queue: queue, done: done}
	l.client.OnCommand = func(cmd Command) {
		switch m := cmd.Method.(type) {
		case *wire.ConnectionOpenOk:
			l.client.Call(plainChannel, &wire.ChannelOpen{})
			l.client.Call(plainChannel, &wire.QueueDeclare{Queue: queue, AutoDelete: true, Arguments: wire.Table{{Name: "x-expires", Value: wire.Int64(unclaimed)}}})
			l.client.Call(plainChannel, &wire.QueueBind{Queue: queue, Exchange: TopicExchange, RoutingKey: patternOf(filter)})
		case *wire.QueueBindOk:
			l.answer(nil)
		case *wire.ChannelClose:
			l.client.Send(goodbye())
			l.answer(fmt.Errorf("the broker did not bind a queue: %d %q", m.ReplyCode, m.ReplyText))
		case *wire.ConnectionClose:
			l.why = fmt.Errorf("%d %q", m.ReplyCode, m.ReplyText)
		}
	}
	l.client.OnClosed = func(why error) {
		l.answer(fmt.Errorf("cannot make a queue over AMQP 0-9-1: %w", cmp.Or(l.why, why)))
	}
	l.client.Start()
	return l
}

func (l *Lease) answer(err error) {
	if done := l.done; done != nil {
		l.done = nil
		done(err)
	}
}

// Claimed ends the lease, as the queue has its consumer.
func (l *Lease) Claimed() {
	if l.client.Running() {
		l.client.Send(goodbye())
	}
}

// Cancel deletes the queue, unless it was claimed.
func (l *Lease) Cancel() {
	l.done = nil
	switch {
	case l.client.Running():
		l.client.Call(plainChannel, &wire.QueueDelete{Queue: l.queue})
		l.client.Send(goodbye())
	case l.client.stage < running:
		l.client.Drop()
	}
}
