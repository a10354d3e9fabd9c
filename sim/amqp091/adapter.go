package amqp091

import (
	"errors"
	"math"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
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
	tell(adapter.Event{
		Event: adapter.Hello, Suites: []string{"amqp091"},
		Can: []string{adapter.Connect, adapter.Subscribe, adapter.Publish, adapter.Disconnect, adapter.Confirm},
	})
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
		case adapter.Subscribe:
			a.subscribe = command
			a.script.add(declare(command.Topic), Command{Channel: 1, Method: &wire.BasicConsume{Queue: command.Topic}})
		case adapter.Publish:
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
		a.tell(adapter.Event{Event: adapter.Received, Message: adapter.Message{Topic: m.RoutingKey, Payload: append([]byte{}, cmd.Body...)}})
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

// shows changes what the client shows its application.
func shows(change func(*Command)) clientQuirk {
	return scripted(func(s *script) {
		show := s.show
		s.show = func(cmd Command) {
			change(&cmd)
			show(cmd)
		}
	})
}

// applicationDefects are the defects that only the client's application sees.
func applicationDefects(q *sim.Quirks[clientParts]) {
	confirmAll := func(s *script) { s.show(Command{Method: &wire.BasicAck{DeliveryTag: math.MaxUint64, Multiple: true}}) }
	q.Defect("client-hands-over-one-frame", "gives its application only as much of a body as one frame holds", "AMQP091-4.2.6.2-1", shows(func(cmd *Command) {
		cmd.Body = cmd.Body[:min(len(cmd.Body), wire.FrameMinSize-wire.Overhead)]
	}))
	q.Defect("client-succeeds-on-sending", "tells its application of a confirm as soon as a message is sent", "AMQP091-application-1",
		clientSending(func(s *script, _ *Command, _ *wire.BasicPublish) bool {
			confirmAll(s)
			return true
		}))
	q.Defect("client-succeeds-at-close", "tells its application of a confirm when the connection ends", "AMQP091-application-1", scripted(func(s *script) {
		s.OnClosed = func(error) { confirmAll(s) }
	}))
	q.Defect("client-hides-nacks", "takes basic.nack for a confirm", "AMQP091-application-1", shows(func(cmd *Command) {
		if m, ok := cmd.Method.(*wire.BasicNack); ok {
			cmd.Method = &wire.BasicAck{DeliveryTag: m.DeliveryTag, Multiple: m.Multiple}
		}
	}))
}
