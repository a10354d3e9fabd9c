package mqtt

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/internal/sim/queueing"
	"github.com/mqdrill/mqdrill/sim"
)

// lasting is a [sim.Queue]: the receiver's session, with one subscription.
type lasting struct {
	queueing.Config
	qos mqtt.QoS
	// receiver is the latest client of that session, whose state the next takes over.
	receiver *Client
}

func newLasting(config queueing.Config) sim.Queue {
	q := &lasting{Config: config, qos: mqtt.QoS1}
	if config.ExactlyOnce {
		q.qos = mqtt.QoS2
	}
	return q.open
}

type lastingVisitor struct {
	queueing.Visit
	client *Client
	qos    mqtt.QoS
	topic  string
	// inherited are the QoS 2 messages that awaited their PUBREL when it connected.
	inherited map[uint16]bool
}

func (q *lasting) open(env *sim.Env, dial sim.Dialer, visit queueing.Visit) queueing.Visitor {
	root := strings.TrimSuffix(cmp.Or(env.Settings["topic_prefix"], "mqdrill"), "/")
	v := &lastingVisitor{Visit: visit, qos: q.qos, topic: root + "/" + q.Name}
	config := ClientConfig{
		Connect:   mqtt.Connect{CleanStart: visit.Purpose != queueing.Receiving, KeepAlive: clients.Seconds(q.KeepAlive)},
		OnConnect: func(*mqtt.Connack) { v.connected(q) },
		OnMessage: v.receive,
		OnDown:    v.end,
	}
	if visit.Purpose == queueing.Receiving {
		config.Connect.Props = mqtt.Properties{mqtt.Num(mqtt.SessionExpiry, deviceSessionExpiry)}
	}
	v.client = NewClient(env, dial, config)
	if visit.Purpose == queueing.Receiving {
		if q.receiver != nil {
			v.client.joined, v.client.Received = q.receiver.joined, q.receiver.Received
		}
		q.receiver, v.inherited = v.client, maps.Clone(v.client.Received)
	}
	return v
}

func (v *lastingVisitor) connected(q *lasting) {
	switch {
	case v.Purpose == queueing.Removing: // a clean connection has done that
		v.Ready()
	case q.Transient || len(q.Arguments) > 0:
		v.end(queueing.Unsupported("MQTT has no transient queues and no queue arguments"))
	case v.client.Server.MaximumQoS < v.qos:
		v.end(queueing.Unsupported(fmt.Sprintf("the broker takes no messages at QoS %d", v.qos)))
	case v.Purpose == queueing.Sending:
		v.Ready()
	default:
		v.client.Subscribe(&mqtt.Subscribe{Filters: []mqtt.Subscription{{Filter: v.topic, QoS: v.qos}}}, v.subscribed)
	}
}

func (v *lastingVisitor) subscribed(codes []mqtt.Code, err error) {
	switch {
	case err != nil:
		v.end(err)
	case len(codes) != 1 || codes[0] < mqtt.Code(v.qos):
		v.end(queueing.Unsupported(fmt.Sprintf("the broker grants no subscription at QoS %d", v.qos)))
	default:
		v.Ready()
	}
}

func (v *lastingVisitor) receive(p *mqtt.Publish) {
	delete(v.inherited, p.ID)
	v.Message(p.Payload)
}

func (v *lastingVisitor) Send(payload []byte, done func(error)) {
	v.client.Publish(&mqtt.Publish{Topic: v.topic, Payload: payload, QoS: v.qos}, done)
}

// Leave lets the broker close, as one that finds the connection gone may not read our last acknowledgements.
func (v *lastingVisitor) Leave() {
	c := v.client
	// What the broker has not released in a whole connection it has lost, and that would hide the next message with its identifier.
	maps.DeleteFunc(c.Received, func(id uint16, _ bool) bool { return v.inherited[id] })
	c.Write(c, &mqtt.Disconnect{})
	c.Write, c.Handle = func(*Client, mqtt.Packet) {}, func(*Client, mqtt.Packet) {}
}

func (v *lastingVisitor) end(why error) {
	v.Ended(why)
	v.client.Close()
}
