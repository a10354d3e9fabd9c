package stomp

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/sim"
)

// What the reference client can be asked to do.
const (
	ActionConnect     = "connect"
	ActionPublish     = "publish"
	ActionAcknowledge = "acknowledge"
	ActionReject      = "reject"
	ActionUnsubscribe = "unsubscribe"
	ActionTransact    = "transact"
	ActionDisconnect  = "disconnect"
)

func startClient(env *sim.Env, dial sim.Dialer, action string) {
	if action == ActionAcknowledge {
		clients.Reconnecting(env, dial, func(dial sim.Dialer) { act(env, dial, action) })
	} else {
		act(env, dial, action)
	}
}

func act(env *sim.Env, dial sim.Dialer, action string) {
	const destination = "/queue/device"
	var c *client
	send := func(contentType, body string) stomp.Frame {
		return stomp.New(stomp.Send, stomp.HeaderDestination, destination, stomp.HeaderContentType, contentType).WithBody([]byte(body))
	}
	subscribe := func(id string) {
		modes := c.version.AckModes()
		c.emit(c, stomp.New(stomp.Subscribe, stomp.HeaderID, id, stomp.HeaderDestination, destination+id, stomp.HeaderAck, modes[len(modes)-1]))
	}
	up := func() {
		switch action {
		case ActionPublish:
			c.emit(c, send("text/plain", "21 °C").With("taken", "12:00", "path", `sensors\a`))
			c.emit(c, send("application/xml;charset=utf-8", "<on/>"))
			c.emit(c, send("application/octet-stream", "\x01\x00\xff"))
		case ActionAcknowledge, ActionReject:
			subscribe("1")
		case ActionUnsubscribe:
			subscribe("1")
			subscribe("2")
			c.emit(c, stomp.New(stomp.Unsubscribe, stomp.HeaderID, "1"))
		case ActionTransact:
			for _, id := range []string{"kept", "dropped"} {
				c.emit(c, stomp.New(stomp.Begin, stomp.HeaderTransaction, id))
				c.emit(c, send("text/plain", id).With(stomp.HeaderTransaction, id))
			}
			c.emit(c, stomp.New(stomp.Commit, stomp.HeaderTransaction, "kept"))
			c.emit(c, stomp.New(stomp.Abort, stomp.HeaderTransaction, "dropped"))
		case ActionDisconnect:
			c.leave(c)
		}
	}
	answer := stomp.Ack
	if action == ActionReject {
		answer = stomp.Nack
	}
	c = dialClient(env, dial, time.Second, clientEvents{up: up, message: func(m stomp.Frame) { c.emit(c, c.version.Acknowledge(answer, m)) }})
}
