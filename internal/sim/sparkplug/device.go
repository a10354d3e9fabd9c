package sparkplug

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	simmqtt "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// What a fleet's device holds at most.
const (
	maxTopics = 256
	maxQueued = 1024
)

var (
	errTopics = fmt.Errorf("an edge node of a fleet publishes on at most %d topics", maxTopics)
	errQueue  = errors.New("the edge node's queue is full")
)

// fleetNode is an edge node as a [sim.Device]. Each topic is one of its devices, with one metric, of Bytes,
// that has the topic as its name. A subscription reads the DDATA of the group. Everything goes at QoS 0.
type fleetNode struct {
	*edgeNode
	filters []string
	queue   []outgoing
	closed  bool
}

type outgoing struct {
	sim.Message
	done func(error)
}

var deviceTraits = sim.DeviceTraits{Modes: [3]string{"DDATA"}, Outside: func(env *sim.Env, topic string) string {
	return sparkplug.Topic{Type: sparkplug.DDATA, Group: groupOf(env), Node: level(env.Login.ClientID), Device: level(topic)}.String()
}}

func groupOf(env *sim.Env) string { return cmp.Or(env.Settings["group_id"], "mqdrill") }

// newDevice starts an edge node for fleets and benchmarks. Its id is its client identifier.
func newDevice(env *sim.Env, dial sim.Dialer, config sim.DeviceConfig) sim.Device {
	f := &fleetNode{}
	c := nodeConfig{
		Group: groupOf(env), ID: level(cmp.Or(env.Login.ClientID, fmt.Sprintf("node%08x", env.Rand.Uint32()))),
		PrimaryHost: env.Settings["primary_host"], KeepAlive: clients.Seconds(config.KeepAlive),
	}
	up := false
	c.OnDown = func(why error) {
		up = false
		clients.Tell(config.OnState, why)
	}
	c.OnBorn = func() {
		if !up {
			up = true
			f.flush()
			clients.Tell(config.OnState, nil)
		}
	}
	c.OnMessage = func(_ sparkplug.Topic, p *sparkplug.Payload) {
		for _, m := range p.Metrics {
			if config.OnMessage != nil && slices.ContainsFunc(f.filters, func(filter string) bool { return mqtt.Match(filter, m.Name.V) }) {
				config.OnMessage(sim.Message{Topic: strings.Clone(m.Name.V), Payload: []byte(m.Value.Data)})
			}
		}
	}
	f.edgeNode = newEdgeNode(env, dial, c)
	return f
}

// level makes any text one level of a topic.
func level(text string) string { return strings.ReplaceAll(url.PathEscape(text), "+", "%2B") }

func (f *fleetNode) Publish(m sim.Message, done func(error)) {
	i := slices.IndexFunc(f.Devices, func(d attachedDevice) bool { return d.Metrics[0].Name.V == m.Topic })
	if i < 0 {
		if err := f.declare(m.Topic); err != nil {
			clients.Tell(done, err)
			return
		}
		i = len(f.Devices) - 1
	}
	switch {
	case f.closed:
		clients.Tell(done, simmqtt.ErrClosed)
	case f.Born:
		f.change(&f.Devices[i], &f.Devices[i].Metrics[0], sparkplug.Blob(m.Payload), done)
	case len(f.queue) >= maxQueued:
		clients.Tell(done, errQueue)
	default:
		m.Payload = bytes.Clone(m.Payload)
		f.queue = append(f.queue, outgoing{m, done})
	}
}

func (f *fleetNode) declare(topic string) error {
	if len(f.Devices) >= maxTopics {
		return errTopics
	}
	err := mqtt.V5.CheckTopic(topic)
	if err == nil {
		null := sparkplug.Metric{Name: sparkplug.Some(topic), Type: sparkplug.Some(sparkplug.Bytes), IsNull: sparkplug.Some(true)}
		f.Attach(attachedDevice{ID: level(topic), Metrics: []sparkplug.Metric{null}})
	}
	return err
}

func (f *fleetNode) flush() {
	queue := f.queue
	f.queue = nil
	for _, q := range queue {
		f.Publish(q.Message, q.done)
	}
}

func (f *fleetNode) Subscribe(filter string, _ uint8, done func(error)) {
	if err := mqtt.V311.CheckFilter(filter); err != nil {
		clients.Tell(done, err)
		return
	}
	data := sparkplug.Topic{Type: sparkplug.DDATA, Group: f.Group, Node: "+", Device: "+"}
	if !mqtt.HasWildcard(filter) {
		data.Device = level(filter)
	}
	f.filters, f.Filters = append(f.filters, filter), append(f.Filters, data.String())
	f.Client.Subscribe(&mqtt.Subscribe{Filters: []mqtt.Subscription{{Filter: data.String()}}}, func(_ []mqtt.Code, err error) { clients.Tell(done, err) })
}

func (f *fleetNode) Close() {
	f.closed = true
	f.flush()
	f.edgeNode.Close()
}
