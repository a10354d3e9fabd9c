package specs

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
)

// application is a client as its adapter shows it.
type application struct {
	send     func(adapter.Command) // nil unless the client has an adapter
	hello    *adapter.Event
	calls    []*adapter.Call
	sent     int // how many of the calls the adapter has been given
	messages []adapter.Message
	fault    string // how the adapter broke its protocol
}

// Call has the client's application make a call, once it has connected. It starts the client if need be, and waits for no answer.
func (s *Session) Call(command adapter.Command) *adapter.Call {
	if !s.device.started {
		s.startDevice()
	}
	app := &s.device.app
	command.ID = len(app.calls) + 1
	if m := command.Message; m != nil && m.Payload == nil {
		own := *m
		own.Payload = []byte{} // which is "" in JSON, and not null
		command.Message = &own
	}
	call := &adapter.Call{Command: command}
	app.calls = append(app.calls, call)
	s.sendCalls()
	return call
}

// Calls returns the calls of one kind that the adapter has been asked to make, those of the spec's action included.
func (s *Session) Calls(do string) []*adapter.Call {
	return slices.DeleteFunc(slices.Clone(s.device.app.calls), func(c *adapter.Call) bool { return c.Do != do })
}

// Messages returns what the client has handed to its application so far.
func (s *Session) Messages() []adapter.Message { return s.device.app.messages }

// AdapterCan reports whether the adapter's hello lists all of these.
func (s *Session) AdapterCan(abilities ...string) bool {
	hello := s.device.app.hello
	return hello != nil && !slices.ContainsFunc(abilities, func(a string) bool { return !slices.Contains(hello.Can, a) })
}

// sendCalls holds back what follows a reset or a connect until that is done.
func (s *Session) sendCalls() {
	app := &s.device.app
	for app.sent < len(app.calls) {
		if app.sent > 0 {
			last := app.calls[app.sent-1]
			if !last.Done && (last.Do == adapter.Reset || last.Do == adapter.Connect) {
				return
			}
		}
		call := app.calls[app.sent]
		app.sent++
		if m := call.Message; m != nil {
			s.Step("the application makes call %d: %s, on %s", call.ID, call.Do, codec.Brief(m.Topic))
		} else {
			s.Step("the application makes call %d: %s", call.ID, call.Do)
		}
		app.send(call.Command)
	}
}

// hear takes an event from the adapter. Only the first answer to a call counts.
func (s *Session) hear(e adapter.Event) {
	app := &s.device.app
	switch {
	case s.settled || app.fault != "":
	case (e.Event == adapter.Hello) != (app.hello == nil):
		app.fault = "the adapter must say hello first, and only once"
	case e.Event == adapter.Hello:
		app.hello = &e
	case e.Event == adapter.Received:
		app.messages = append(app.messages, e.Message)
		s.Step("the application gets %s on %s", codec.Brief(string(e.Payload)), codec.Brief(e.Topic))
	case e.ID < 1 || e.ID > app.sent:
		app.fault = fmt.Sprintf("the adapter answered the command %d, which it was never given", e.ID)
	case app.calls[e.ID-1].Answered():
	case e.Event == adapter.Failed:
		app.calls[e.ID-1].Failed = true
		s.Step("the application is told that call %d failed: %.200s", e.ID, e.Error)
	default:
		app.calls[e.ID-1].Done = true
		s.Step("the application is told that call %d succeeded", e.ID)
		s.sendCalls()
	}
}

// adapted reports whether the spec gets its action through an adapter. A profile's own command for the action comes first.
func (t *Target) adapted(spec *Spec) bool {
	return spec.Abilities != nil || t.Adapter != "" && t.Profile.Actions[spec.Action].Text == ""
}

// makesOwnCalls reports whether the spec takes only the connect from its action. A hello does not.
func (s *Session) makesOwnCalls() bool { return s.job.Spec.Abilities != nil && s.job.Spec.Cited != nil }

// startAdapter starts the adapter, and gives it the commands of an action.
func (s *Session) startAdapter(action *Action, vars map[string]string) {
	app := &s.device.app
	*app = application{}
	if s.Target.Reference {
		app.send = s.reference.startAdapter(s)
	} else {
		app.send = s.runAdapter(vars)
	}
	s.Wait(s.Initiative()+s.Patience(), func() bool { return app.hello != nil || s.Exited() })
	if app.hello == nil {
		s.Inconclusive("the adapter never said hello: %s", s.device.lastWords())
	}
	if suite := s.Target.Suite.Name; !slices.Contains(app.hello.Suites, suite) {
		s.Unspoken("the adapter's hello lists %s, and not %s", codec.Brief(strings.Join(app.hello.Suites, " ")), suite)
	}
	commands, needs := action.Commands, slices.Clone(s.job.Spec.Abilities)
	if s.makesOwnCalls() {
		commands = commands[:1]
	} else if s.job.Spec.Cited == nil {
		commands = s.greeting()
	}
	for _, command := range commands {
		needs = append(needs, command.Do)
	}
	for _, ability := range needs {
		if !s.AdapterCan(ability) {
			s.Skip("the adapter's hello does not list %q", ability)
		}
	}
	if s.AdapterCan(adapter.Reset) {
		s.Call(adapter.Command{Do: adapter.Reset})
	}
	for _, command := range commands {
		if command.Connection != nil {
			c := *command.Connection
			c.Suite, c.URL, c.Host, c.ClientID = s.Target.Suite.Name, vars["url"]+s.Target.Endpoint.Path, vars["host"], vars["name"]
			c.Port, _ = strconv.Atoi(vars["port"])
			c.Username, c.Password, c.Role = s.Target.Username, s.Target.Password, s.Target.Params["role"]
			if s.makesOwnCalls() {
				c.KeepAlive = 60 // it is not on trial, so a busy machine must not break it
			}
			command.Connection = &c
		}
		s.Call(command)
	}
}

// greeting returns the commands of a hello: those of the first action that the adapter can carry out, or else only a connect.
func (s *Session) greeting() []adapter.Command {
	actions := s.Target.Suite.Actions
	for _, action := range actions {
		lacks := slices.ContainsFunc(action.Commands, func(c adapter.Command) bool { return !s.AdapterCan(c.Do) })
		if action.Commands != nil && !lacks {
			return action.Commands
		}
	}
	return actions[0].Commands[:1]
}

// lastWords says how far the adapter's program got.
func (d *device) lastWords() string {
	if d.process == nil {
		return "it is silent"
	}
	if status := d.process.Status(); status != "" {
		return strings.TrimSuffix("it ended with "+status+": "+d.process.Output.Exception(), ": ")
	}
	return "it is still running; does it flush its standard output after each line?"
}

// judgeAdapter withdraws a verdict that rests on an adapter which broke its protocol, or ended. One that ends with an error has crashed.
func (s *Session) judgeAdapter() {
	dev := &s.device
	switch app := &dev.app; {
	case app.fault != "":
		s.out.Doubt(app.fault)
		s.out.Trouble = trouble.None
	case app.hello == nil || dev.process == nil || dev.process.Status() == "":
	case dev.process.Failed():
		dev.crash = "the adapter ended with " + dev.process.Status() + ": " + dev.process.Output.Exception()
	default:
		s.out.Doubt("the adapter exited in the middle of the spec; it must run until it is ended")
	}
}
