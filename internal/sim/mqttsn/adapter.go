package mqttsn

import (
	"errors"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/sim"
)

// startAdapter puts the reference client behind an adapter.
func startAdapter(env *sim.Env, dial sim.Dialer, tell func(adapter.Event)) func(adapter.Command) {
	tell(adapter.Event{Event: adapter.Hello, Suites: []string{"mqttsn"}, Can: []string{
		adapter.Connect, adapter.Subscribe, adapter.Publish, adapter.Sleep, adapter.Disconnect, adapter.Confirm,
	}})
	var c *device
	return func(command adapter.Command) {
		answer := func(err error) { tell(command.Answer(err)) }
		switch command.Do {
		case adapter.Connect:
			received := func(m sim.Message) {
				tell(adapter.Event{Event: adapter.Received, Message: adapter.Message{Topic: m.Topic, Payload: append([]byte{}, m.Payload...)}})
			}
			keepAlive := time.Duration(command.KeepAlive) * time.Second
			c = newDevice(env, dial, sim.DeviceConfig{KeepAlive: keepAlive, Persistent: !command.Clean, OnState: answer, OnMessage: received})
			c.connect()
		case adapter.Subscribe:
			c.Subscribe(command.Topic, command.QoS, answer)
		case adapter.Publish:
			if sn.HasWildcard(command.Topic) && adapted.Checks(env) {
				answer(errors.New("a topic name has no wildcard"))
				return
			}
			c.Publish(sim.Message{Topic: command.Topic, Payload: command.Payload, QoS: command.QoS, Retain: command.Retain}, answer)
		case adapter.Sleep:
			c.config.Sleep = time.Duration(command.Seconds) * time.Second
			c.pump()
			answer(nil)
		case adapter.Disconnect:
			c.Close()
			answer(nil)
		}
	}
}

// applicationDefects are the defects that only the client's application sees.
func applicationDefects(q *sim.Quirks[clientParts]) {
	const takesOver, once = "MQTTSN-6.6-12", "MQTTSN-6.6-13"
	adapted.Defects[clientParts](adapted.Rules{
		Kept: takesOver, Unchanged: takesOver, Once: once, InOrder: "MQTTSN-application-1",
		Sent: "MQTTSN-application-4", Refused: "MQTTSN-application-4", Legal: "MQTTSN-6.10-5", Unacknowledged: "MQTTSN-6.6-14", Told: "MQTTSN-application-2",
	})(q)
	q.Defect("hands-over-each-copy", "gives its application every copy of a QoS 2 message", once, func(p cl) {
		p.onReceive(func(c *device, m sn.Message, next pass) {
			if m.QoS == 2 && c.inbox.has(m.MsgID) {
				c.hand(sim.Message{Topic: c.topics.names[m.TopicID], Payload: m.Data})
			}
			next(m)
		}, sn.PUBLISH)
	})
	q.Defect("drops-marked-duplicates", "acknowledges a message that has DUP 1, and does not hand it over", takesOver,
		handsOverUnless(func(_ *device, m sn.Message) bool { return m.DUP }))
	q.Defect("drops-while-awake", "acknowledges what was kept for it while it slept, and does not hand it over", takesOver,
		handsOverUnless(func(c *device, _ sn.Message) bool { return c.state == awake }))
}

func handsOverUnless(drops func(*device, sn.Message) bool) func(cl) {
	return func(p cl) {
		p.onReceive(func(c *device, m sn.Message, next pass) {
			deliver := c.deliver
			if drops(c, m) {
				c.deliver = nil
			}
			next(m)
			c.deliver = deliver
		}, sn.PUBLISH, sn.PUBREL)
	}
}
