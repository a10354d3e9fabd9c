package sparkplug

import (
	"net/netip"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

// edge is what the monitor knows of an edge node's session.
type edge struct {
	// node has the ids of the latest NBIRTH, and bdSeq its number.
	node       sp.Topic
	bdSeq, seq sp.Opt[uint64]
	// model is nil unless all the births since the NBIRTH have been read.
	model  *model
	bornAt time.Duration
	// reported notes whether NDATA and DDATA have followed the NBIRTH.
	reported [sp.STATE]bool
	// commanded is set while a command may still be echoed.
	commanded bool
}

// birthSpan is how soon after an NBIRTH a DBIRTH counts as one of its sequence. A later
// one is of a device that has only now come online, which chapter 5 allows at any time.
const birthSpan = time.Second

// nodeAt is an edge node at one server. It may count bdSeq apart for each.
type nodeAt struct {
	will   sp.Topic
	server netip.AddrPort
}

// lastWill is a bdSeq, and how many CONNECTs in a row have had it.
type lastWill struct {
	bdSeq    uint64
	connects int
}

// judgeNextBdSeq blames only a bdSeq that stands still. One that jumps may follow CONNECTs that were not seen,
// and a node that is restarted may start at 0 again, so 0 is let pass a second time.
func (f *flow) judgeNextBdSeq() {
	if f.will.Type != sp.NDEATH || !f.willNumber.Set || f.event.Flow.Info == nil {
		return
	}
	node, bdSeq := nodeAt{f.will, f.watch.Witness.Server(f.event.Flow)}, f.willNumber.V
	last, known := f.wills[node]
	if !known && len(f.wills) >= maxKept {
		clear(f.wills)
	}
	now := lastWill{bdSeq, 1}
	if bdSeq == last.bdSeq {
		now.connects += last.connects
	}
	f.wills[node] = now
	stuck := now.connects > 2 || now.connects == 2 && bdSeq != 0
	if (stuck || known && bdSeq == sp.Next(last.bdSeq)) && f.Breaks(rules.NextBdSeq, !stuck) {
		f.Fail(rules.NextBdSeq, sp.BdSeq, "it is %d in %d CONNECTs in a row", bdSeq, now.connects)
	}
}

func (f *flow) fromEdge(m *rules.Message) {
	// A node that is still waiting for its host may take its leave.
	if f.whole && !f.published && m.Type != sp.NDEATH {
		if f.published = true; f.Breaks(rules.EdgeBirthFirst, m.Type == sp.NBIRTH) {
			f.Fail(rules.EdgeBirthFirst, "the first message", "it is of %v", m.Type)
		}
	}
	if m.Type.Sender() != sp.EdgeNode {
		return
	}
	if m.Type.IsBirth() && f.whole && !f.watch.Captured {
		f.Check(rules.SessionFirst, f.admitted, m.Type.String(), "it came before the CONNACK")
	}
	if m.Type == sp.NBIRTH {
		f.nodeBirth(m)
		return
	}
	if f.node.Type != 0 && !f.ofNode(m) {
		f.seq = sp.Opt[uint64]{}
		return
	}
	if m.Type == sp.NDEATH {
		f.dead = true
		if got := m.Payload.BdSeq(); m.Legible && got.Set && f.bdSeq.Set && f.Breaks(rules.DeathBdSeq, got == f.bdSeq) {
			f.Fail(rules.DeathBdSeq, sp.BdSeq, "it is %v, and the NBIRTH had %v", got, f.bdSeq)
		}
		return
	}
	f.count(m)
	switch {
	case m.Type == sp.DBIRTH:
		f.deviceBirth(m)
	case m.Type.IsData():
		f.data(m)
	case f.model != nil:
		f.model.lose(m.Device)
	}
}

// ofNode judges whether a message has the ids of the NBIRTH.
func (f *flow) ofNode(m *rules.Message) bool {
	same, rule := m.SameNode(f.node), rules.Of[m.Type].Topic
	if m.Type == sp.DBIRTH {
		rule = rules.DeviceOfNode
	}
	if f.Breaks(rule, same) {
		f.Fail(rule, "topic", "it is %s, after %s", codec.Brief(m.String()), codec.Brief(f.node.String()))
	}
	return same
}

// count judges a seq against the one before it.
func (f *flow) count(m *rules.Message) {
	last, rule := f.seq, rules.Of[m.Type].NextSeq
	if f.seq = m.Payload.Seq; !m.Legible || f.seq.V > sp.MaxSeq {
		f.seq = sp.Opt[uint64]{}
	}
	if m.Type != sp.NBIRTH && last.Set && f.seq.Set && f.Breaks(rule, f.seq.V == sp.Next(last.V)) {
		f.Fail(rule, "seq", "it is %d, after %d", f.seq.V, last.V)
	}
}

func (f *flow) nodeBirth(m *rules.Message) {
	rule, earlier := rules.BirthMatches, f.model
	if f.born {
		rule = rules.RebirthMatches
	}
	f.born, f.dead, f.kept = true, false, 0
	f.edge = edge{node: sp.Topic{Type: sp.NBIRTH, Group: strings.Clone(m.Group), Node: strings.Clone(m.Node)}, bornAt: f.event.At}
	f.count(m)
	if f.will.Type == sp.NDEATH && f.Breaks(rules.EdgeWillTopic, m.SameNode(f.will)) {
		f.Fail(rules.EdgeWillTopic, "the will's topic", "it is %s, and the NBIRTH's %s", codec.Brief(f.will.String()), codec.Brief(f.node.String()))
	}
	if f.whole {
		if atAll, atQoS1 := following(f.subscriptions, m.As(sp.NCMD, "")); f.Check(rules.NodeSubscribes, atAll, "NBIRTH", "no subscription to NCMD came before it") {
			f.Check(rules.NodeSubscribes, atQoS1, "the subscription to NCMD", "its QoS is not 1")
		}
	}
	if !m.Legible {
		return
	}
	if f.bdSeq = m.Payload.BdSeq(); f.bdSeq.Set && f.willNumber.Set && f.Breaks(rule, f.bdSeq == f.willNumber) {
		f.Fail(rule, sp.BdSeq, "it is %v, and the will has %v", f.bdSeq, f.willNumber)
	}
	f.model = newModel(earlier, m.Payload.Metrics)
	f.declare(m)
}

func (f *flow) deviceBirth(m *rules.Message) {
	if f.whole {
		f.Check(rules.NodeBeforeDevice, f.born, "DBIRTH", "no NBIRTH came before it")
		if atAll, atQoS1 := following(f.subscriptions, m.As(sp.DCMD, m.Device)); atAll {
			f.Check(rules.DeviceSubscribes, atQoS1, "the subscription to DCMD", "its QoS is not 1")
		}
	}
	if !m.Legible {
		f.model = nil
	}
	if f.model == nil {
		return
	}
	if f.model.sources[m.Device] == nil && !f.model.lost[m.Device] && f.event.At-f.bornAt <= birthSpan {
		const overtaken = "data came between the NBIRTH and it"
		f.Check(rules.Of[sp.DBIRTH].Order, !f.reported[sp.NDATA] && !f.reported[sp.DDATA], "DBIRTH", overtaken)
		f.Check(rules.Of[sp.NDATA].Order, !f.reported[sp.NDATA], "DBIRTH", overtaken)
		if f.reported[sp.DDATA] {
			f.Fail(rules.Of[sp.DDATA].Order, "DBIRTH", overtaken)
		}
	}
	f.declare(m)
}

func (f *flow) data(m *rules.Message) {
	rules, name := &rules.Of[m.Type], m.Type.String()
	echo := f.commanded
	f.reported[m.Type], f.commanded = true, false
	if f.whole && !f.born {
		f.Fail(rules.Order, name, "no NBIRTH came before it")
	}
	if f.model == nil || m.Type.OfDevice() != (m.Device != "") {
		return
	}
	source := f.model.sources[m.Device]
	if !f.Check(rules.Order, source != nil, name, "no DBIRTH of its device has followed the NBIRTH") || !m.Legible {
		return
	}
	news := echo || len(m.Payload.Metrics) == 0
	for i := range m.Payload.Metrics {
		metric := &m.Payload.Metrics[i]
		d := f.lookUp(source, metric, rules)
		news = d == nil || d.update(metric) || news
		f.instances(metric, false)
	}
	f.Check(rules.Changed, news, name, "each of its values is the one last reported")
}
