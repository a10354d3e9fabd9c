package amqp091

import (
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/sim"
)

// The actions of the reference client.
const (
	Produce = "amqp_publish"
	Consume = "amqp_consume"
)

// script is the reference client as a device under test: it sends its commands
// one after another, each once the reply to the one before has come.
type script struct {
	*Client
	todo    []Command
	waiting bool
	paused  bool
	// show gives the application each command of the server's.
	show func(Command)
}

// clientParts are what the client's quirks wrap.
type clientParts struct {
	sim.Wraps
	// prepare sees the script before it starts.
	prepare []func(*script)
}

// connect dials a server for a client that has sent nothing yet.
func connect(env *sim.Env, dial sim.Dialer, login Login) *Client {
	c := NewClient(env.Clock, nil, login)
	c.port = dial(c)
	return c
}

func loginOf(env *sim.Env) Login {
	return Login{Format: formatOf(env), Username: env.Login.Username, Password: env.Login.Password, VirtualHost: wire.VirtualHost(env.Path)}
}

func startClient(env *sim.Env, dial sim.Dialer, action string) {
	start := func(dial sim.Dialer) { startScript(env, dial, commandsFor(action), func(Command) {}) }
	if action == Consume {
		clients.Reconnecting(env, dial, start)
	} else {
		start(dial)
	}
}

func startScript(env *sim.Env, dial sim.Dialer, todo []Command, show func(Command)) *script {
	var parts clientParts
	clientQuirks.Apply(env, &parts)
	login := loginOf(env)
	login.Tune.Heartbeat = 1
	s := &script{Client: connect(env, parts.Dialer(env, dial), login), todo: todo, waiting: true, show: show}
	s.OnCommand = s.react
	for _, prepare := range parts.prepare {
		prepare(s)
	}
	s.Start()
	return s
}

func commandsFor(action string) []Command {
	const exchange, queue = "device.events", "device.queue"
	methods := []wire.Payload{&wire.ChannelOpen{}, &wire.QueueDeclare{Queue: queue}}
	if action == Consume {
		methods = append(methods, &wire.BasicQos{PrefetchCount: 10}, &wire.BasicConsume{Queue: queue, ConsumerTag: "device"})
	} else {
		methods = append(methods,
			&wire.ExchangeDeclare{Exchange: exchange, Type: "fanout"}, &wire.QueueBind{Exchange: exchange},
			&wire.BasicPublish{Exchange: exchange}, &wire.BasicPublish{Exchange: "amq.topic", RoutingKey: "device.status"},
			&wire.TxSelect{}, &wire.BasicPublish{RoutingKey: queue}, &wire.TxCommit{}, &wire.TxRollback{},
			&wire.QueueUnbind{Exchange: exchange}, &wire.QueuePurge{}, &wire.QueueDelete{},
			&wire.ChannelClose{ReplyCode: wire.ReplySuccess, ReplyText: "done"})
	}
	var commands []Command
	for _, m := range methods {
		cmd := Command{Channel: 1, Method: m}
		if wire.InfoOf(m).Content {
			cmd.Properties.Headers, cmd.Body = wire.Table{{Name: "unit", Value: wire.LongString("C")}}, []byte(strings.Repeat("21.5 ", 1000))
		}
		commands = append(commands, cmd)
	}
	if action != Consume {
		commands = append(commands, goodbye())
	}
	return commands
}

func goodbye() Command {
	return Command{Method: &wire.ConnectionClose{ReplyCode: wire.ReplySuccess, ReplyText: "done"}}
}

func (s *script) react(cmd Command) {
	s.show(cmd)
	switch m := cmd.Method.(type) {
	case *wire.ChannelFlow:
		s.paused = !m.Active
	case *wire.BasicDeliver:
		s.Call(cmd.Channel, &wire.BasicAck{DeliveryTag: m.DeliveryTag})
	case *wire.ChannelClose:
		if !s.closing[cmd.Channel] {
			s.todo, s.waiting = []Command{goodbye()}, false
		}
	default:
		if info := wire.InfoOf(m); info != nil && info.Reply {
			s.waiting = false
		}
	}
	s.add()
}

// add gives the script more commands, and sends those whose turn has come.
func (s *script) add(more ...Command) {
	s.todo = append(s.todo, more...)
	for len(s.todo) > 0 && !s.waiting && s.Running() && (!s.paused || s.todo[0].Body == nil) {
		next := s.todo[0]
		s.todo, s.waiting = s.todo[1:], wire.Awaits(next.Method)
		s.Send(next)
	}
}
