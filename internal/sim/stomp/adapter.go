package stomp

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/sim"
)

var applicationDefects = adapted.Defects[clientParts](adapted.Rules{
	Kept: "STOMP-application-3", Unchanged: "STOMP-application-3", Once: "STOMP-application-6", InOrder: "STOMP-application-1",
	Properties: "STOMP-application-3", Sent: "STOMP-application-4", Refused: "stomp10:STOMP-application-4",
	Unacknowledged: "STOMP-application-5", Cut: "STOMP-application-5", Told: "STOMP-application-2",
})

// startAdapter puts the reference client behind an adapter.
func startAdapter(env *sim.Env, dial sim.Dialer, tell func(adapter.Event)) func(adapter.Command) {
	tell(adapter.Event{
		Event: adapter.Hello, Suites: []string{"stomp10", "stomp11", "stomp12"},
		Can: []string{adapter.Connect, adapter.Subscribe, adapter.Publish, adapter.Disconnect, adapter.Confirm, adapter.Properties},
	})
	var c *client
	return func(command adapter.Command) {
		answer := func(err error) { tell(command.Answer(err)) }
		switch command.Do {
		case adapter.Connect:
			received := func(m stomp.Frame) {
				tell(adapter.Event{Event: adapter.Received, Message: reported(m)})
				c.emit(c, c.version.Acknowledge(stomp.Ack, m))
			}
			c = dialClient(env, dial, time.Duration(command.KeepAlive)*time.Second, clientEvents{up: func() { answer(nil) }, down: answer, message: received})
			return
		case adapter.Subscribe:
			modes := c.version.AckModes()
			c.emit(c, stomp.New(stomp.Subscribe, stomp.HeaderID, "1", stomp.HeaderDestination, command.Topic, stomp.HeaderAck, modes[len(modes)-1]))
		case adapter.Publish:
			if c.version == stomp.V10 && strings.Contains(command.Topic, "\n") {
				answer(errors.New("STOMP 1.0 has no escape for a line feed"))
				return
			}
			contentType := cmp.Or(command.Properties[adapter.ContentType], "application/octet-stream")
			c.request(stomp.New(stomp.Send, stomp.HeaderDestination, command.Topic, stomp.HeaderContentType, contentType).WithBody(command.Payload), answer)
			return
		case adapter.Disconnect:
			c.leave(c)
		}
		answer(nil)
	}
}

func reported(m stomp.Frame) adapter.Message {
	r := adapter.Message{Topic: m.Get(stomp.HeaderDestination), Payload: append([]byte{}, m.Body...)}
	for _, h := range m.Headers {
		r.Headers = append(r.Headers, [2]string{h.Name, h.Value})
	}
	return r
}
