package sparkplug

import (
	"errors"
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/codec/sparkplug"
	simmqtt "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// nodeConfig says what an edge node is. Any callback may be nil.
type nodeConfig struct {
	Group, ID string
	// PrimaryHost, if set, is the host application without which the node publishes nothing.
	PrimaryHost string
	KeepAlive   uint16 // seconds
	// Metrics are the node's own, besides bdSeq and Node Control/Rebirth. Each needs a name, a datatype and a value.
	Metrics []sparkplug.Metric
	Devices []attachedDevice
	// Aliases gives each metric an alias, by which its data then goes.
	Aliases bool

	// OnBorn is called after each birth sequence, and OnDown when a connection fails or ends.
	OnBorn func()
	OnDown func(why error)
	// OnMessage takes each message but STATE and the node's own commands. It is valid during the call only.
	OnMessage func(sparkplug.Topic, *sparkplug.Payload)
	// Filters are further subscriptions of each session.
	Filters []string
}

// attachedDevice is a device of an edge node.
type attachedDevice struct {
	ID      string
	Metrics []sparkplug.Metric
	// Lost is set while the node cannot reach it.
	Lost bool
}

// nodeParts are the steps of an edge node's work.
type nodeParts struct {
	// FirstBdSeq is that of the first CONNECT.
	FirstBdSeq uint64
	// NextBdSeq and NextSeq return the number that follows one.
	NextBdSeq, NextSeq func(uint64) uint64
	// Made is called once, when the node has its MQTT client.
	Made func(*edgeNode)
	// Begin subscribes on a new connection, and is followed by the births when they are due.
	Begin func(*edgeNode)
	// Birth publishes the NBIRTH and every DBIRTH. Rebirth answers a request for them.
	Birth, Rebirth func(*edgeNode)
	// Heed acts on a STATE.
	Heed func(n *edgeNode, host string, s sparkplug.State)
	// Walk leaves a server whose primary host is offline.
	Walk func(*edgeNode)
	// Command acts on an NCMD, or on a device's DCMD.
	Command func(n *edgeNode, device string, p *sparkplug.Payload)
	// Leave disconnects for good.
	Leave func(*edgeNode)
}

func nodeSteps() nodeParts {
	return nodeParts{
		NextBdSeq: sparkplug.Next, NextSeq: sparkplug.Next, Made: func(*edgeNode) {}, Begin: (*edgeNode).begin,
		Birth: (*edgeNode).birth, Rebirth: func(n *edgeNode) { n.Node.Birth(n) },
		Heed: (*edgeNode).heed, Walk: (*edgeNode).walk, Command: (*edgeNode).command, Leave: (*edgeNode).leave,
	}
}

// edgeNode is the reference edge node. It connects at once, and again whenever it has to.
// Every metric can be written to.
type edgeNode struct {
	peer
	nodeConfig
	// Born is set from the births to the end of their session.
	Born bool

	topic      sparkplug.Topic
	own        attachedDevice // the node's own metrics, as a device without an id
	bdSeq, seq uint64
	aliases    uint64
	stateTime  uint64 // the timestamp of the last STATE on this connection
	incoming   sparkplug.Payload
}

// newEdgeNode starts an edge node.
func newEdgeNode(env *sim.Env, dial sim.Dialer, config nodeConfig) *edgeNode {
	n := &edgeNode{nodeConfig: config, topic: sparkplug.Topic{Group: config.Group, Node: config.ID}}
	n.assemble(env)
	n.own, n.Devices = n.adopt(attachedDevice{Metrics: config.Metrics}), nil
	for _, d := range config.Devices {
		n.Devices = append(n.Devices, n.adopt(d))
	}
	n.connect(dial, simmqtt.ClientConfig{
		Connect:   mqtt.Connect{KeepAlive: config.KeepAlive},
		OnConnect: func(*mqtt.Connack) { n.stateTime = 0; n.Node.Begin(n) },
		OnMessage: n.receive,
		OnDown: func(why error) {
			if n.Born = false; n.OnDown != nil {
				n.OnDown(why)
			}
		},
	}, func() draft {
		if n.session > 1 {
			n.bdSeq = n.Node.NextBdSeq(n.bdSeq)
		} else {
			n.bdSeq = n.Node.FirstBdSeq
		}
		death := n.death()
		death.QoS = mqtt.QoS1
		return death
	})
	n.Node.Made(n)
	return n
}

// adopt copies a device, with an alias and a timestamp for each metric.
func (n *edgeNode) adopt(d attachedDevice) attachedDevice {
	d.Metrics = slices.Clone(d.Metrics)
	for i := range d.Metrics {
		if d.Metrics[i].Timestamp = sparkplug.Some(n.Now()); n.Aliases {
			n.aliases++
			d.Metrics[i].Alias = sparkplug.Some(n.aliases)
		}
	}
	return d
}

// Attach adds a device. A first DBIRTH may not follow data, so the node is born again.
func (n *edgeNode) Attach(d attachedDevice) {
	if n.Devices = append(n.Devices, n.adopt(d)); n.Born {
		n.Node.Birth(n)
	}
}

func (n *edgeNode) death() draft {
	return draft{Topic: n.topic.As(sparkplug.NDEATH, ""), Payload: sparkplug.Death(n.bdSeq, n.Now())}
}

func (n *edgeNode) begin() {
	filters := []string{n.topic.As(sparkplug.NCMD, "").String(), n.topic.As(sparkplug.DCMD, "+").String()}
	if n.PrimaryHost != "" {
		filters = append(filters, sparkplug.StateTopic(n.PrimaryHost).String())
	}
	n.subscribe(append(filters, n.Filters...), func() {
		if n.PrimaryHost == "" {
			n.Node.Birth(n)
		}
	})
}

func (n *edgeNode) birth() {
	if !n.Client.Up {
		return
	}
	n.Born, n.seq = true, 0
	control := []sparkplug.Metric{
		sparkplug.NewMetric(sparkplug.BdSeq, sparkplug.Int64, sparkplug.Long(n.bdSeq)),
		sparkplug.NewMetric(sparkplug.Rebirth, sparkplug.Boolean, sparkplug.Bool(false)),
	}
	for i := range control {
		control[i].Timestamp = sparkplug.Some(n.Now())
	}
	n.report(sparkplug.NBIRTH, "", append(control, n.own.Metrics...), nil)
	for _, d := range n.Devices {
		if !d.Lost {
			n.report(sparkplug.DBIRTH, d.ID, d.Metrics, nil)
		}
	}
	if n.OnBorn != nil {
		n.OnBorn()
	}
}

// report publishes a message under the next seq.
func (n *edgeNode) report(kind sparkplug.Type, device string, metrics []sparkplug.Metric, done func(error)) {
	p := &sparkplug.Payload{Timestamp: sparkplug.Some(n.Now()), Seq: sparkplug.Some(n.seq), Metrics: metrics}
	n.seq = n.Node.NextSeq(n.seq)
	n.send(draft{Topic: n.topic.As(kind, device), Payload: p}, done)
}

// device returns a device, or the node itself for "", or nil.
func (n *edgeNode) device(id string) *attachedDevice {
	if id == "" {
		return &n.own
	}
	if i := slices.IndexFunc(n.Devices, func(d attachedDevice) bool { return d.ID == id }); i >= 0 {
		return &n.Devices[i]
	}
	return nil
}

// Set changes a metric of a device, or of the node itself for "". If the value is new, it is reported.
func (n *edgeNode) Set(device, name string, v sparkplug.Value) {
	n.write(device, &sparkplug.Metric{Name: sparkplug.Some(name), Value: v})
}

func (n *edgeNode) write(device string, w *sparkplug.Metric) {
	d := n.device(device)
	if d == nil || d.Lost {
		return
	}
	i := slices.IndexFunc(d.Metrics, func(m sparkplug.Metric) bool {
		return w.Alias.Set && m.Alias == w.Alias || w.Name.Set && m.Name == w.Name
	})
	// A structured value from outside could break the rules of templates, so those are read-only.
	if i < 0 || w.Value.Kind == sparkplug.NoValue || w.Value.Kind > sparkplug.BytesValue {
		return
	}
	if m := &d.Metrics[i]; m.Value != w.Value && w.Value.Fits(m.Type.V) {
		n.change(d, m, w.Value, nil)
	}
}

func (n *edgeNode) change(d *attachedDevice, m *sparkplug.Metric, v sparkplug.Value, done func(error)) {
	m.Value, m.IsNull, m.Timestamp = v, sparkplug.Opt[bool]{}, sparkplug.Some(n.Now())
	if !n.Born {
		return
	}
	news := sparkplug.Metric{Alias: m.Alias, Timestamp: m.Timestamp, Value: v}
	if !m.Alias.Set {
		news.Name = m.Name
	}
	n.report(sparkplug.NDATA, d.ID, []sparkplug.Metric{news}, done)
}

// Reach says whether the node can reach a device. A change is reported, as a DDEATH or a DBIRTH.
func (n *edgeNode) Reach(device string, reachable bool) {
	d := n.device(device)
	if d == nil || device == "" || d.Lost != reachable {
		return
	}
	switch d.Lost = !reachable; {
	case !n.Born:
	case d.Lost:
		n.report(sparkplug.DDEATH, device, nil, nil)
	default:
		n.report(sparkplug.DBIRTH, device, d.Metrics, nil)
	}
}

func (n *edgeNode) receive(p *mqtt.Publish) {
	switch t := sparkplug.ParseTopic(p.Topic); {
	case t.Type == sparkplug.STATE:
		if s, err := sparkplug.UnmarshalState(p.Payload); err == nil {
			n.Node.Heed(n, t.Host, s)
		}
	case t.Type.IsCommand() && t.SameNode(n.topic):
		if command, err := sparkplug.Unmarshal(p.Payload); err == nil && n.Born {
			n.Node.Command(n, t.Device, command)
		}
	case n.OnMessage != nil && n.incoming.Borrow(p.Payload) == nil:
		n.OnMessage(t, &n.incoming)
	}
}

func (n *edgeNode) command(device string, p *sparkplug.Payload) {
	if m := p.Metric(sparkplug.Rebirth); m != nil && device == "" && m.Value == sparkplug.Bool(true) {
		n.Node.Rebirth(n)
	}
	for i := range p.Metrics {
		n.write(device, &p.Metrics[i])
	}
}

func (n *edgeNode) heed(host string, s sparkplug.State) {
	if host != n.PrimaryHost || s.Timestamp < n.stateTime {
		return
	}
	switch n.stateTime = s.Timestamp; {
	case s.Online && !n.Born:
		n.Node.Birth(n)
	case !s.Online && n.Born:
		n.Node.Walk(n)
	}
}

var errHostOffline = errors.New("the primary host application is offline")

func (n *edgeNode) walk() {
	n.Client.Write(n.Client, n.farewell())
	n.Client.Drop(errHostOffline)
}

func (n *edgeNode) leave() { n.Client.Disconnect(n.farewell()) }

// farewell publishes the NDEATH, and returns the DISCONNECT that follows it.
func (n *edgeNode) farewell() *mqtt.Disconnect {
	if n.Born {
		n.send(n.death(), nil)
	}
	n.Born = false
	return &mqtt.Disconnect{Code: mqtt.DisconnectWithWill}
}

// Close publishes the NDEATH and disconnects, for good.
func (n *edgeNode) Close() { n.Node.Leave(n) }
