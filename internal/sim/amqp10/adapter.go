package amqp10

import (
	"bytes"
	"encoding/base64"
	"errors"
	"strconv"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/sim"
)

var applicationDefects = adapted.Defects[parts](adapted.Rules{
	Kept: "AMQP10-3.4.2-1", Unchanged: "AMQP10-3.4.2-1", Once: "AMQP10-application-6", InOrder: "AMQP10-application-1", Properties: "AMQP10-application-3",
	Sent: "AMQP10-application-4", Unacknowledged: "AMQP10-application-5", Cut: "AMQP10-application-5", Told: "AMQP10-application-2",
})

// startAdapter puts the reference client behind an adapter. It has one link for each subscription, and one for each address that it publishes to.
func startAdapter(env *sim.Env, dial sim.Dialer, tell func(adapter.Event)) func(adapter.Command) {
	tell(adapter.Event{Event: adapter.Hello, Suites: []string{"amqp10"}, Can: []string{
		adapter.Connect, adapter.Subscribe, adapter.Publish, adapter.Confirm, adapter.Properties,
	}})
	var c *client
	var calls []adapter.Command
	subscriptions, senders := map[*link]adapter.Command{}, map[string]*link{}
	return func(command adapter.Command) {
		calls = append(calls, command)
		name := strconv.Itoa(command.ID)
		switch command.Do {
		case adapter.Connect:
			c = dialClient(env, newParts(env, clientQuirks), dial)
			c.onOpen = func() { tell(command.Answer(nil)) }
			c.onMessage = func(l *link, m *wire.Message) {
				tell(adapter.Event{Event: adapter.Received, Message: reported(subscriptions[l].Topic, m)})
			}
			c.onAttached = func(l *link) {
				if call, ok := subscriptions[l]; ok {
					tell(call.Answer(nil))
				}
			}
			c.onDetached = func(l *link) {
				if call, ok := subscriptions[l]; ok {
					tell(call.Answer(refusal{l.why}))
				}
			}
			c.onClosed = func(error) {
				for _, call := range calls {
					tell(call.Answer(errors.New("the connection has ended")))
				}
			}
		case adapter.Subscribe:
			subscriptions[c.receiver(name, wire.Node{Address: command.Topic}, wire.Unsettled)] = command
		case adapter.Publish:
			if senders[command.Topic] == nil {
				senders[command.Topic] = c.sender(name, &wire.Target{Node: wire.Node{Address: command.Topic}}, wire.Unsettled)
			}
			c.send(senders[command.Topic], &wire.Message{Data: [][]byte{command.Payload}}, nil, func(outcome wire.State) {
				var err error
				if wire.KindOf(outcome) != wire.DescAccepted {
					err = errors.New("the message was not accepted")
				}
				tell(command.Answer(err))
			})
		}
	}
}

func reported(address string, m *wire.Message) adapter.Message {
	r := adapter.Message{Topic: address, Payload: append([]byte{}, bytes.Join(m.Data, nil)...)}
	if p := m.Properties; p != nil {
		id, _ := p.CorrelationID.(wire.Binary)
		r.Properties = map[string]string{
			adapter.ContentType: string(p.ContentType), adapter.ResponseTopic: p.ReplyTo, adapter.CorrelationData: base64.StdEncoding.EncodeToString([]byte(id)),
		}
	}
	for _, pair := range m.ApplicationProperties {
		name, _ := pair.Key.(wire.String)
		value, _ := pair.Value.(wire.String)
		r.Headers = append(r.Headers, [2]string{string(name), string(value)})
	}
	return r
}
