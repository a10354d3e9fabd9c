package amqp091

import (
	"encoding/base64"
	"errors"
	"math"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/sim"
)

// application is the reference client behind an adapter. It works on one channel, in confirm mode where the dialect has that.
type application struct {
	tell      func(adapter.Event)
	script    *script
	connect   adapter.Command
	subscribe adapter.Command
	published []adapter.Command // by delivery tag, from 1
}

func startAdapter(env *sim.Env, dial sim.Dialer, tell func(adapter.Event)) func(adapter.Command) {
	can := []string{adapter.Connect, adapter.Subscribe, adapter.Publish, adapter.Disconnect, adapter.Properties}
	if !formatOf(env).Strict {
		can = append(can, adapter.Confirm)
	}
	tell(adapter.Event{Event: adapter.Hello, Suites: []string{"amqp091"}, Can: can})
	a := &application{tell: tell}
	return func(command adapter.Command) {
		switch command.Do {
		case adapter.Connect:
			a.connect = command
			opening := []Command{{Channel: 1, Method: &wire.ChannelOpen{}}}
			if !formatOf(env).Strict {
				opening = append(opening, Command{Channel: 1, Method: &wire.ConfirmSelect{}})
			}
			a.script = startScript(env, dial, opening, a.see)
			a.script.OnClosed = func(error) { a.failAll(errors.New("the connection has ended")) }
		case adapter.Subscribe:
			a.subscribe = command
			a.script.add(declare(command.Topic), Command{Channel: 1, Method: &wire.BasicConsume{Queue: command.Topic}})
		case adapter.Publish:
			if len(command.Topic) > math.MaxUint8 {
				tell(command.Answer(errors.New("the name is longer than a short string")))
				return
			}
			a.published = append(a.published, command)
			a.script.add(declare(command.Topic), Command{Channel: 1, Method: &wire.BasicPublish{RoutingKey: command.Topic}, Body: command.Payload})
		case adapter.Disconnect:
			a.script.add(goodbye())
			tell(command.Answer(nil))
		}
	}
}

func declare(queue string) Command {
	return Command{Channel: 1, Method: &wire.QueueDeclare{Queue: queue}}
}

func (a *application) see(cmd Command) {
	switch m := cmd.Method.(type) {
	case *wire.ConnectionOpenOk:
		a.tell(a.connect.Answer(nil))
	case *wire.BasicConsumeOk:
		a.tell(a.subscribe.Answer(nil))
	case *wire.BasicDeliver:
		a.tell(adapter.Event{Event: adapter.Received, Message: reported(m.RoutingKey, cmd)})
	case *wire.ChannelClose, *wire.ConnectionClose:
		a.failAll(errors.New("the broker has raised an exception"))
	case *wire.BasicAck:
		a.confirm(m.DeliveryTag, m.Multiple, nil)
	case *wire.BasicNack:
		a.confirm(m.DeliveryTag, m.Multiple, errors.New("the broker refused the message"))
	}
}

// confirm may answer a command again, which does not count.
func (a *application) confirm(tag uint64, multiple bool, err error) {
	for i, command := range a.published {
		if own := uint64(i + 1); own == tag || multiple && own < tag {
			a.tell(command.Answer(err))
		}
	}
}

// failAll ends the calls that are still waiting.
func (a *application) failAll(why error) {
	for _, command := range append([]adapter.Command{a.connect, a.subscribe}, a.published...) {
		if command.ID != 0 {
			a.tell(command.Answer(why))
		}
	}
}

func reported(routingKey string, cmd Command) adapter.Message {
	p := cmd.Properties
	r := adapter.Message{Topic: routingKey, Payload: append([]byte{}, cmd.Body...), Properties: map[string]string{
		adapter.ContentType: p.ContentType, adapter.ResponseTopic: p.ReplyTo, adapter.CorrelationData: base64.StdEncoding.EncodeToString([]byte(p.CorrelationID)),
	}}
	for _, field := range p.Headers {
		value, _ := field.Value.(wire.LongString)
		r.Headers = append(r.Headers, [2]string{field.Name, string(value)})
	}
	return r
}

var applicationDefects = adapted.Defects[clientParts](adapted.Rules{
	Kept: "AMQP091-application-3", Unchanged: "AMQP091-application-3", Once: "AMQP091-application-6", InOrder: "AMQP091-application-1",
	Properties: "AMQP091-application-3", Sent: "AMQP091-application-4", Refused: "AMQP091-application-4",
	Unacknowledged: "AMQP091-application-5", Cut: "AMQP091-application-5", Told: "AMQP091-application-2",
})
