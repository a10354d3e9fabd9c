package sparkplug

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

// maxKept bounds the subscriptions, devices and metrics that are remembered of one flow. Past it, nothing is assumed of them.
const maxKept = 1 << 18

// monitor watches edge nodes and hosts. A broker only passes their messages on, so it is never blamed.
// The MQTT layer is for the carriers' monitors.
type monitor struct {
	rules.Inspector
	watch   *specs.Watch
	decoder mqtt.Decoder
	event   *netem.Event // the one at hand
	// wills has the bdSeq of each edge node's latest will.
	wills map[nodeAt]lastWill
}

func newMonitor(w *specs.Watch) specs.Monitor {
	m := &monitor{watch: w, wills: map[nodeAt]lastWill{}}
	m.Met = func(r *rules.Rule) {
		for _, id := range r.IDs {
			w.Pass(codec.Client, id)
		}
	}
	m.Broken = func(r *rules.Rule, field, reason string) {
		for _, id := range r.IDs {
			w.Fail(m.event, codec.Client, id, r.Acceptable(), "%s: %s", field, reason)
		}
	}
	return m
}

// flow is what the monitor knows of one connection.
type flow struct {
	*monitor
	version mqtt.Version // 0 until a CONNECT says
	role    sp.Role
	// whole is set while everything from the CONNECT on has been seen.
	whole               bool
	connect             *mqtt.Connect // until the role is known, by which it is judged
	admitted, published bool
	subscriptions       []mqtt.Subscription
	topicAliases        [2]map[uint32]string

	// will is the will's topic, if it is well formed, and willNumber its bdSeq or timestamp.
	will       sp.Topic
	willNumber sp.Opt[uint64]
	// born and dead are set by the client's own certificates.
	born, dead bool

	edge
	// delivered are the births that a host has been sent, by their topics.
	delivered map[sp.Topic]*source
	kept      int
}

// Flow implements [specs.Monitor]. A client on trial has the URL's role; any other shows its own.
func (m *monitor) Flow(*netem.Flow) func(*netem.Event) {
	f := &flow{monitor: m}
	switch w := m.watch; {
	case !w.Judges[codec.Client]:
		return func(*netem.Event) {}
	case w.Judges[codec.Server]:
	case w.Params["role"] == "host":
		f.role = sp.HostApplication
	default:
		f.role = sp.EdgeNode
	}
	return f.observe
}

func (f *flow) observe(e *netem.Event) {
	if e.Kind == netem.Gap {
		f.doubt()
	}
	if e.Kind != netem.Packet {
		return
	}
	f.event = e
	f.Begin()
	if f.decoder.Version = f.version; f.version == 0 {
		f.decoder.Version = sp.VersionOf(e.From, e.Data)
	}
	packet, err := f.decoder.Decode(e.From, e.Data)
	if err != nil {
		f.malformed(packet)
		return
	}
	switch p := packet.(type) {
	case *mqtt.Publish:
		f.publish(e.From, p)
	case *mqtt.Connect:
		f.open(e.Data)
	case *mqtt.Connack:
		f.admitted = p.Code == mqtt.Success
	case *mqtt.Subscribe:
		f.subscribe(p.Filters)
	case *mqtt.Unsubscribe:
		f.unsubscribe(p.Filters...)
	case *mqtt.Disconnect:
		// A reason from 0x80 up is no choice of the client's, and leaves the will standing.
		if e.From == codec.Client && !p.Code.Failed() {
			f.leave(p)
		}
	}
}

// doubt gives up what depends on having seen everything.
func (f *flow) doubt() {
	f.whole, f.connect, f.subscriptions, f.topicAliases, f.delivered, f.kept = false, nil, nil, [2]map[uint32]string{}, nil, 0
	f.edge = edge{}
}

// keep makes room for n more things to remember.
func (f *flow) keep(n int) bool {
	if f.kept += n; f.kept > maxKept {
		f.doubt()
		return false
	}
	return true
}

// malformed judges only the topic of a packet that MQTT forbids, as the ids in it may be the cause.
func (f *flow) malformed(packet mqtt.Packet) {
	topic := ""
	if p, ok := packet.(*mqtt.Publish); ok {
		topic = p.Topic
	} else if c, ok := packet.(*mqtt.Connect); ok && c.Will != nil {
		topic = c.Will.Topic
	}
	if f.event.From == codec.Client {
		f.Topic(topic)
	}
	f.doubt()
}

func (f *flow) open(packet []byte) {
	if f.version != 0 {
		return
	}
	f.version, f.whole = f.decoder.Version, true
	own, _ := f.version.Decode(codec.Client, packet) // it has just been read
	f.connect = own.(*mqtt.Connect)
	f.connect.Password = nil
	if f.role == 0 {
		f.role = sp.RoleOf(f.connect)
	}
	f.judgeConnect()
}

func (f *flow) judgeConnect() {
	if f.role == 0 || f.connect == nil {
		return
	}
	c := f.connect
	f.connect = nil
	will := f.Connect(c, f.role)
	if will == nil {
		return
	}
	if will.String() == c.Will.Topic {
		f.will = sp.ParseTopic(strings.Clone(c.Will.Topic))
	}
	if will.Legible && will.Type == sp.STATE {
		f.willNumber = sp.Some(will.State.Timestamp)
	} else if will.Legible {
		f.willNumber = will.Payload.BdSeq()
		f.judgeNextBdSeq()
	}
}

func (f *flow) subscribe(filters []mqtt.Subscription) {
	for _, s := range filters {
		// Only so many are looked through for each birth.
		if len(f.subscriptions) >= 4096 {
			f.doubt()
		}
		f.unsubscribe(s.Filter)
		s.Filter = strings.Clone(s.Filter)
		f.subscriptions = append(f.subscriptions, s)
	}
}

func (f *flow) unsubscribe(filters ...string) {
	f.subscriptions = slices.DeleteFunc(f.subscriptions, func(s mqtt.Subscription) bool { return slices.Contains(filters, s.Filter) })
}

// following reports whether any subscription takes in a topic, and whether one at QoS 1 does.
func following(subscriptions []mqtt.Subscription, topic sp.Topic) (atAll, atQoS1 bool) {
	name := topic.String()
	for _, s := range subscriptions {
		if _, filter, _ := mqtt.SplitShared(s.Filter); mqtt.Match(filter, name) {
			atAll, atQoS1 = true, atQoS1 || s.QoS == mqtt.QoS1
		}
	}
	return atAll, atQoS1
}

// resolve fills in a topic that MQTT 5.0 has replaced by an alias, and reports whether it is known.
func (f *flow) resolve(from codec.Side, p *mqtt.Publish) bool {
	alias := p.Props.Num(mqtt.TopicAlias, 0)
	switch aliases := &f.topicAliases[from]; {
	case alias == 0:
	case p.Topic == "":
		p.Topic = (*aliases)[alias]
	case *aliases == nil:
		*aliases = map[uint32]string{alias: strings.Clone(p.Topic)}
	case (*aliases)[alias] != p.Topic:
		(*aliases)[alias] = strings.Clone(p.Topic)
	}
	return p.Topic != ""
}

func (f *flow) publish(from codec.Side, p *mqtt.Publish) {
	switch {
	case !f.resolve(from, p):
		f.doubt()
		return
	case from == codec.Server:
		f.deliver(p)
		return
	case f.role == 0:
		f.role = sp.ParseTopic(p.Topic).Type.Sender()
		f.judgeConnect()
	}
	switch f.role {
	case sp.EdgeNode:
		f.fromEdge(f.Publish(from, p))
	case sp.HostApplication:
		f.fromHost(p)
	default:
		f.Topic(p.Topic)
	}
}

// leave judges a DISCONNECT. A client that was never born has no death to tell of.
func (f *flow) leave(p *mqtt.Disconnect) {
	if !f.whole || !f.born {
		return
	}
	const field, none = "DISCONNECT", "no death certificate came before it"
	if f.role == sp.HostApplication {
		f.Check(rules.HostDies, f.dead, field, none)
		return
	}
	// Chapter 6 lets a 5.0 node have the broker publish the will in its stead.
	byWill := p.Code == mqtt.DisconnectWithWill
	f.Check(rules.DeathOnLeaving, f.dead || byWill, field, none)
	f.Check(rules.DeathNotLeftOver, f.dead, field, none)
	if f.version != mqtt.V5 {
		f.Check(rules.DeathBefore311, f.dead, field, none)
	} else if f.Breaks(rules.DisconnectsWill5, byWill) {
		f.Fail(rules.DisconnectsWill5, field, "its reason is %s", mqtt.V5.Explain(mqtt.DISCONNECT, p.Code))
	}
}
