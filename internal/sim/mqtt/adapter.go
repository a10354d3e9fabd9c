package mqtt

import (
	"encoding/base64"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/sim"
)

// startAdapter puts the reference client behind an adapter.
func startAdapter(env *sim.Env, dial sim.Dialer, tell func(adapter.Event)) func(adapter.Command) {
	tell(adapter.Event{Event: adapter.Hello, Suites: []string{suite311, suite5}, Can: []string{
		adapter.Connect, adapter.Subscribe, adapter.Publish, adapter.Disconnect, adapter.Confirm, adapter.Properties,
	}})
	var c *Client
	return func(command adapter.Command) {
		answer := func(err error) { tell(command.Answer(err)) }
		switch command.Do {
		case adapter.Connect:
			c = NewClient(env, dial, ClientConfig{
				Connect:   connectFor(command.Connection),
				OnConnect: func(*mqtt.Connack) { answer(nil) },
				OnDown:    answer,
				OnMessage: func(p *mqtt.Publish) { tell(adapter.Event{Event: adapter.Received, Message: Reported(p)}) },
			})
		case adapter.Subscribe:
			filters := []mqtt.Subscription{{Filter: command.Topic, QoS: mqtt.QoS(command.QoS)}}
			c.Subscribe(&mqtt.Subscribe{Filters: filters}, func(_ []mqtt.Code, err error) { answer(err) })
		case adapter.Publish:
			m := &mqtt.Publish{Topic: command.Topic, Payload: command.Payload, QoS: mqtt.QoS(command.QoS), Retain: command.Retain}
			if adapted.Checks(env) {
				c.Submit(c, m, answer)
				return
			}
			c.push(&Delivery{Message: newMessage(m.Topic, m.Payload, m.QoS, m.Retain), QoS: m.QoS, done: answer})
			c.pump(c)
		case adapter.Disconnect:
			c.Close()
			answer(nil)
		}
	}
}

func connectFor(c *adapter.Connection) mqtt.Connect {
	connect := mqtt.Connect{ClientID: c.ClientID, CleanStart: c.Clean, KeepAlive: c.KeepAlive, Props: mqtt.Properties{mqtt.Num(mqtt.TopicAliasMaximum, 4)}}
	if !c.Clean {
		connect.Props = connect.Props.With(mqtt.Num(mqtt.SessionExpiry, 300))
	}
	return connect
}

// Reported returns a copy of a message, as a sound client's adapter reports it.
func Reported(p *mqtt.Publish) adapter.Message {
	m := adapter.Message{Topic: strings.Clone(p.Topic), Payload: append([]byte{}, p.Payload...), QoS: uint8(p.QoS), Retain: p.Retain, Properties: map[string]string{}}
	for _, property := range p.Props.Clone() {
		switch property.ID {
		case mqtt.ContentType:
			m.Properties[adapter.ContentType] = property.Text
		case mqtt.ResponseTopic:
			m.Properties[adapter.ResponseTopic] = property.Text
		case mqtt.CorrelationData:
			m.Properties[adapter.CorrelationData] = base64.StdEncoding.EncodeToString([]byte(property.Text))
		case mqtt.UserProperty:
			m.Headers = append(m.Headers, [2]string{property.Name, property.Text})
		default:
		}
	}
	return m
}
