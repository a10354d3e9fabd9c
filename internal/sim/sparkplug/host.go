package sparkplug

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/codec/sparkplug"
	simmqtt "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// hostConfig says what a host application is.
type hostConfig struct {
	ID        string
	KeepAlive uint16 // seconds
	// ReorderTimeout is how long a missing message is waited for, before a rebirth is asked for.
	ReorderTimeout time.Duration
	// OnMessage, which may be nil, takes each message of an edge node as it arrives.
	OnMessage func(sparkplug.Topic, *sparkplug.Payload)
}

// hostParts are the steps of a host application's work.
type hostParts struct {
	// Begin subscribes on a new connection, and then calls Announce, which publishes the birth.
	Begin, Announce func(*hostApp)
	// Contradict answers an offline STATE of the host's own.
	Contradict func(*hostApp)
	// Follows returns the seq that is expected after one.
	Follows func(uint64) uint64
	// Gap starts a node's reorder timer, and Healed stops it.
	Gap, Healed func(*hostApp, *knownNode)
	// Request asks a node for a rebirth.
	Request func(*hostApp, *knownNode)
	// Leave disconnects for good.
	Leave func(*hostApp)
}

func hostSteps() hostParts {
	return hostParts{
		Begin: (*hostApp).begin, Announce: (*hostApp).announce, Contradict: (*hostApp).announce,
		Follows: sparkplug.Next, Gap: (*hostApp).gap, Healed: func(_ *hostApp, e *knownNode) { e.stopTimer() },
		Request: (*hostApp).request, Leave: func(h *hostApp) { h.die(); h.Client.Close() },
	}
}

// hostApp is the reference host application, on one server.
type hostApp struct {
	peer
	hostConfig
	// Sibling is the same application on another server, if there is one.
	Sibling *hostApp

	since     uint64 // the timestamp of its will
	announced bool
	edges     map[sparkplug.Topic]*knownNode
}

// maxEdges bounds the edge nodes that a host follows.
const maxEdges = 1 << 17

// knownNode is what a host knows of an edge node.
type knownNode struct {
	Topic sparkplug.Topic
	// Online is set from an NBIRTH to the NDEATH that has its bdSeq.
	Online bool
	// Births are the latest, by device id. The node's own is under "".
	Births map[string]*sparkplug.Payload

	expected uint64
	early    []uint64 // the seqs that have overtaken the expected one
	timer    *netem.Timer
}

// newHostApp starts a host application.
func newHostApp(env *sim.Env, dial sim.Dialer, config hostConfig) *hostApp {
	h := &hostApp{hostConfig: config, edges: map[sparkplug.Topic]*knownNode{}}
	h.assemble(env)
	h.connect(dial, simmqtt.ClientConfig{
		Connect:   mqtt.Connect{KeepAlive: config.KeepAlive},
		OnConnect: func(*mqtt.Connack) { h.Host.Begin(h) },
		OnMessage: h.receive,
		OnDown: func(error) {
			for _, e := range h.edges {
				e.stopTimer()
			}
			clear(h.edges)
		},
	}, func() draft {
		h.since, h.announced = h.Now(), false
		return h.state(false, h.since)
	})
	return h
}

// Edge returns what is known of an edge node, or nil.
func (h *hostApp) Edge(group, node string) *knownNode {
	return h.edges[sparkplug.Topic{Group: group, Node: node}]
}

func (h *hostApp) state(online bool, timestamp uint64) draft {
	return draft{Topic: sparkplug.StateTopic(h.ID), QoS: mqtt.QoS1, Retain: true, State: sparkplug.State{Online: online, Timestamp: timestamp}}
}

func (h *hostApp) begin() {
	h.subscribe([]string{sparkplug.StateTopic(h.ID).String(), sparkplug.Namespace + "/+/+/+/#"}, func() { h.Host.Announce(h) })
}

func (h *hostApp) announce() {
	h.announced = true
	h.send(h.state(true, h.since), nil)
}

func (h *hostApp) die() {
	if h.announced {
		h.send(h.state(false, h.Now()), nil)
	}
}

// Close publishes the host's death and disconnects, for good.
func (h *hostApp) Close() { h.Host.Leave(h) }

func (h *hostApp) receive(p *mqtt.Publish) {
	t := sparkplug.ParseTopic(strings.Clone(p.Topic))
	if t == sparkplug.StateTopic(h.ID) {
		if s, err := sparkplug.UnmarshalState(p.Payload); err == nil && !s.Online && h.announced {
			h.Host.Contradict(h)
		}
	}
	if t.Type.Sender() != sparkplug.EdgeNode {
		return
	}
	payload, err := sparkplug.Unmarshal(p.Payload)
	key := t.As(0, "")
	if h.edges[key] == nil && len(h.edges) < maxEdges {
		h.edges[key] = &knownNode{Topic: key, Births: map[string]*sparkplug.Payload{}}
	}
	e := h.edges[key]
	if err != nil || e == nil {
		return
	}
	h.follow(e, t, payload)
	if h.OnMessage != nil {
		h.OnMessage(t, payload)
	}
}

func (h *hostApp) follow(e *knownNode, t sparkplug.Topic, p *sparkplug.Payload) {
	switch t.Type {
	case sparkplug.NDEATH: // a will may come after the next session's birth
		if e.Online && e.Births[""].BdSeq() == p.BdSeq() {
			e.Online, e.early = false, nil
			e.stopTimer()
		}
		return
	case sparkplug.NBIRTH:
		if e.Online {
			e.early = nil
		}
		e.Online, e.expected, e.Births[""] = true, p.Seq.V, p
	case sparkplug.DBIRTH:
		e.Births[t.Device] = p
	case sparkplug.DDEATH:
		if t.Device != "" {
			delete(e.Births, t.Device)
		}
	default:
	}
	if len(e.early) <= sparkplug.MaxSeq {
		e.early = append(e.early, p.Seq.V)
	}
	for e.Online && slices.Contains(e.early, e.expected) {
		e.early = slices.DeleteFunc(e.early, func(seq uint64) bool { return seq == e.expected })
		e.expected = h.Host.Follows(e.expected)
	}
	if len(e.early) == 0 {
		h.Host.Healed(h, e)
	} else if e.timer == nil {
		h.Host.Gap(h, e)
	}
}

func (h *hostApp) gap(e *knownNode) {
	e.timer = h.Env.After(h.ReorderTimeout, func() {
		e.Online, e.early, e.timer = false, nil, nil
		h.Host.Request(h, e)
	})
}

func (e *knownNode) stopTimer() {
	if e.timer != nil {
		e.timer.Stop()
		e.timer = nil
	}
}

func (h *hostApp) request(e *knownNode) {
	h.send(draft{Topic: e.Topic.As(sparkplug.NCMD, ""), Payload: sparkplug.RebirthRequest(h.Now())}, nil)
}

// Write sends a command to the node or device of a topic, and reports whether its birth has such a metric.
func (h *hostApp) Write(to sparkplug.Topic, name string, v sparkplug.Value) bool {
	e := h.Edge(to.Group, to.Node)
	if e == nil || !e.Online || e.Births[to.Device] == nil {
		return false
	}
	declared := e.Births[to.Device].Metric(name)
	if declared == nil || !v.Fits(declared.Type.V) {
		return false
	}
	m := sparkplug.Metric{Alias: declared.Alias, Value: v}
	if !m.Alias.Set {
		m.Name = declared.Name
	}
	p := &sparkplug.Payload{Timestamp: sparkplug.Some(h.Now()), Metrics: []sparkplug.Metric{m}}
	h.send(draft{Topic: to.As(sparkplug.NCMD, to.Device), Payload: p}, nil)
	return true
}
