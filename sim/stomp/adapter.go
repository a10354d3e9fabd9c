package stomp

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/sim"
)

// startAdapter puts the reference client behind an adapter.
func startAdapter(env *sim.Env, dial sim.Dialer, tell func(adapter.Event)) func(adapter.Command) {
	tell(adapter.Event{
		Event: adapter.Hello, Suites: []string{"stomp10", "stomp11", "stomp12"},
		Can: []string{adapter.Connect, adapter.Subscribe, adapter.Publish, adapter.Disconnect},
	})
	var c *client
	return func(command adapter.Command) {
		answer := func(err error) { tell(command.Answer(err)) }
		switch command.Do {
		case adapter.Connect:
			received := func(m stomp.Frame) {
				tell(adapter.Event{Event: adapter.Received, Message: adapter.Message{Topic: m.Get(stomp.HeaderDestination), Payload: append([]byte{}, m.Body...)}})
				c.emit(c, c.version.Acknowledge(stomp.Ack, m))
			}
			c = dialClient(env, dial, time.Duration(command.KeepAlive)*time.Second, clientEvents{up: func() { answer(nil) }, down: answer, message: received})
			return
		case adapter.Subscribe:
			modes := c.version.AckModes()
			c.emit(c, stomp.New(stomp.Subscribe, stomp.HeaderID, "1", stomp.HeaderDestination, command.Topic, stomp.HeaderAck, modes[len(modes)-1]))
		case adapter.Publish:
			c.emit(c, stomp.New(stomp.Send, stomp.HeaderDestination, command.Topic, stomp.HeaderContentType, command.Properties[adapter.ContentType]).WithBody(command.Payload))
		case adapter.Disconnect:
			c.leave(c)
		}
		answer(nil)
	}
}
