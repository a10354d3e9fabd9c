package sparkplug

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

// inFlight is how long a birth in a capture may take to reach a host, whose command may cross it.
const inFlight = 2 * time.Second

// deliver notes what a client was sent.
func (f *flow) deliver(p *mqtt.Publish) {
	t := sp.ParseTopic(p.Topic)
	if f.commanded = f.commanded || t.Type.IsCommand(); f.role != sp.HostApplication || !t.Type.IsBirth() {
		return
	}
	m := f.Read(p.Topic, p.Payload)
	earlier := f.delivered[t]
	if earlier == nil && !f.keep(1+len(m.Payload.Metrics)) {
		return
	}
	s := newSource(m.Payload.Metrics, f.event.At)
	alike := func(a, b *declared) bool { return a.dataType == b.dataType && a.aliased == b.aliased }
	s.shaky = !m.Legible || earlier != nil && (earlier.shaky || !maps.EqualFunc(earlier.byName, s.byName, alike) || !maps.EqualFunc(earlier.byAlias, s.byAlias, alike))
	if f.delivered == nil {
		f.delivered = map[sp.Topic]*source{}
	}
	f.delivered[sp.ParseTopic(strings.Clone(p.Topic))] = s
}

func (f *flow) fromHost(p *mqtt.Publish) {
	first := f.whole && !f.published
	f.published = true
	switch t := sp.ParseTopic(p.Topic); t.Type {
	case sp.NDATA, sp.NCMD:
		f.Check(rules.NodeCommandVerb, t.Type == sp.NCMD, "topic", "a host published NDATA")
	case sp.DDATA, sp.DCMD:
		f.Check(rules.DeviceCommandVerb, t.Type == sp.DCMD, "topic", "a host published DDATA")
	default:
	}
	m := &rules.Message{}
	if sp.ParseTopic(p.Topic).Type.Sender() != sp.EdgeNode {
		m = f.Publish(codec.Client, p)
	}
	if first && f.Breaks(rules.HostBirthFirst, m.Type == sp.STATE && m.State.Online) {
		f.Fail(rules.HostBirthFirst, "the first message", "it is %s on %s", codec.Brief(p.Payload), codec.Brief(p.Topic))
	}
	if m.Type == sp.STATE {
		f.state(m)
	} else if m.Type.IsCommand() && m.Legible {
		f.command(m)
	}
}

func (f *flow) state(m *rules.Message) {
	rule := rules.HostDeathTopic
	if m.State.Online {
		rule = rules.HostBirthTopic
	}
	if f.will.Type == sp.STATE && f.Breaks(rule, m.Host == f.will.Host) {
		f.Fail(rule, "topic", "it names %s, and the will %s", codec.Brief(m.Host), codec.Brief(f.will.Host))
	}
	if f.dead = !m.State.Online; f.dead {
		return
	}
	if f.whole && !f.born {
		own, _ := following(f.subscriptions, m.Topic)
		f.Check(rules.HostFollowsSelf, own, "STATE", "no subscription to it came before it")
		f.Check(rules.HostFollowsNodes, slices.ContainsFunc(f.subscriptions, reachesNodes), "STATE", "no subscription to an edge node's topics came before it")
	}
	if f.born = true; m.Legible && f.willNumber.Set && f.Breaks(rules.HostBirthTime, m.State.Timestamp == f.willNumber.V) {
		f.Fail(rules.HostBirthTime, "timestamp", "it is %d, and the will has %v", m.State.Timestamp, f.willNumber)
	}
}

// reachesNodes reports whether a subscription can bring some edge node's messages.
func reachesNodes(s mqtt.Subscription) bool {
	_, filter, _ := mqtt.SplitShared(s.Filter)
	levels := strings.Split(filter, "/")
	inside := levels[0] == sp.Namespace || levels[0] == "+" || levels[0] == "#"
	return inside && (len(levels) >= 4 || levels[len(levels)-1] == "#") && (len(levels) < 2 || levels[1] != "STATE")
}

func (f *flow) command(m *rules.Message) {
	key := m.Topic
	key.Type = m.Type.Birth()
	s := f.delivered[key]
	if s == nil || s.shaky || f.watch.Captured && f.event.At-s.at < inFlight {
		return
	}
	for i := range m.Payload.Metrics {
		// Any node may be asked for a rebirth, whatever it declared.
		if metric := &m.Payload.Metrics[i]; metric.Name.V == sp.Rebirth && m.Type == sp.NCMD {
			f.CheckValue(rules.Of[m.Type].Values, metric, sp.Boolean)
		} else {
			f.lookUp(s, metric, &rules.Of[m.Type])
		}
	}
}
