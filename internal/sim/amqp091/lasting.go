package amqp091

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/internal/sim/queueing"
	"github.com/mqdrill/mqdrill/sim"
)

// lastingVisitor is a client of a [sim.Queue]. It declares the queue, and publishes to it through the default exchange, with confirms.
type lastingVisitor struct {
	queueing.Visit
	config      queueing.Config
	client      *Client
	published   uint64
	unconfirmed []unconfirmed
}

type unconfirmed struct {
	tag      uint64
	payload  string
	returned error
	done     func(error)
}

const (
	lastingChannel  = 1
	lastingPrefetch = 100
)

func newLasting(config queueing.Config) sim.Queue {
	return func(env *sim.Env, dial sim.Dialer, visit queueing.Visit) queueing.Visitor {
		login := loginOf(env)
		login.Tune.Heartbeat = clients.Seconds(config.KeepAlive)
		login.Capabilities = []string{"publisher_confirms", "basic.nack", "consumer_cancel_notify"}
		v := &lastingVisitor{Visit: visit, config: config, client: connect(env, dial, login)}
		v.client.OnCommand, v.client.OnClosed = v.react, visit.Ended
		v.client.Start()
		return v
	}
}

// argumentTable gives each argument the type that its text suggests.
func argumentTable(arguments map[string]string) (table wire.Table) {
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		text := arguments[name]
		field := wire.Field{Name: name, Value: wire.LongString(text)}
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			field.Value = wire.Int64(n)
		} else if text == "true" || text == "false" {
			field.Value = wire.Bool(text == "true")
		}
		table = append(table, field)
	}
	return table
}

func (v *lastingVisitor) call(method wire.Payload) { v.client.Call(lastingChannel, method) }

func (v *lastingVisitor) react(cmd Command) {
	switch m := cmd.Method.(type) {
	case *wire.ConnectionOpenOk:
		v.call(&wire.ChannelOpen{})
	case *wire.ChannelOpenOk:
		v.begin()
	case *wire.QueueDeclareOk:
		if v.Purpose == queueing.Sending {
			v.call(&wire.ConfirmSelect{})
		} else {
			v.call(&wire.BasicQos{PrefetchCount: lastingPrefetch})
		}
	case *wire.BasicQosOk:
		v.call(&wire.BasicConsume{Queue: v.config.Name})
	case *wire.ConfirmSelectOk, *wire.BasicConsumeOk, *wire.QueueDeleteOk:
		v.Ready()
	case *wire.BasicDeliver:
		v.call(&wire.BasicAck{DeliveryTag: m.DeliveryTag})
		v.Message(cmd.Body)
	case *wire.BasicReturn: // it is confirmed afterwards, though no queue has it
		if i := slices.IndexFunc(v.unconfirmed, func(u unconfirmed) bool { return u.payload == string(cmd.Body) }); i >= 0 {
			v.unconfirmed[i].returned = fmt.Errorf("the broker returned the message: %d %q", m.ReplyCode, m.ReplyText)
		}
	case *wire.BasicAck:
		v.confirm(m.DeliveryTag, m.Multiple, nil)
	case *wire.BasicNack:
		v.confirm(m.DeliveryTag, m.Multiple, errNacked)
	case *wire.BasicCancel:
		v.end(errors.New("the broker cancelled the consumer"))
	case *wire.ChannelClose:
		if v.Purpose == queueing.Removing && m.ReplyCode == wire.NotFound {
			v.Ready()
		}
		v.end(fmt.Errorf("the broker closed the channel: %d %q", m.ReplyCode, m.ReplyText))
	case *wire.ConnectionClose:
		v.Ended(fmt.Errorf("the broker closed the connection: %d %q", m.ReplyCode, m.ReplyText))
	}
}

func (v *lastingVisitor) begin() {
	switch c := v.config; {
	case v.Purpose == queueing.Removing:
		v.call(&wire.QueueDelete{Queue: c.Name})
	case c.ExactlyOnce:
		v.end(queueing.Unsupported("AMQP 0-9-1 has no way to deliver exactly once"))
	default:
		v.call(&wire.QueueDeclare{Queue: c.Name, Durable: !c.Transient, Arguments: argumentTable(c.Arguments)})
	}
}

func (v *lastingVisitor) Send(payload []byte, done func(error)) {
	v.published++
	v.unconfirmed = append(v.unconfirmed, unconfirmed{tag: v.published, payload: string(payload), done: done})
	cmd := Command{Channel: lastingChannel, Method: &wire.BasicPublish{RoutingKey: v.config.Name, Mandatory: true}, Body: payload}
	cmd.Properties.DeliveryMode = wire.Persistent
	v.client.Send(cmd)
}

func (v *lastingVisitor) confirm(tag uint64, multiple bool, refusal error) {
	v.unconfirmed = slices.DeleteFunc(v.unconfirmed, func(u unconfirmed) bool {
		meant := u.tag == tag || multiple && (u.tag < tag || tag == 0)
		if meant {
			u.done(errors.Join(refusal, u.returned))
		}
		return meant
	})
}

func (v *lastingVisitor) Leave() {
	if v.client.Running() {
		v.client.Send(goodbye())
	}
}

func (v *lastingVisitor) end(why error) {
	v.Ended(why)
	v.Leave()
}
