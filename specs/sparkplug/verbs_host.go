package sparkplug

import (
	. "github.com/onsi/gomega"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

// host is a host application under test, once it has published its birth.
type host struct {
	*peer
	birth *message
}

// host waits for the host application to connect and to publish its online STATE.
func (s *session) host() *host { return s.device().onlineOrSkip() }

func (p *peer) onlineOrSkip() *host {
	return &host{p, p.GetOrSkip("published an online STATE", isOnline)}
}

// will returns the STATE in the connection's will, or skips the spec.
func (p *peer) will() sp.State {
	if p.connect.Will != nil {
		if state, err := sp.UnmarshalState(p.connect.Will.Payload); err == nil {
			return state
		}
	}
	p.s.Idle("put a STATE in its will")
	return sp.State{}
}

// expectContradiction delivers an offline STATE of the host's own, and requires its birth again, with its will's timestamp.
func (h *host) expectContradiction(timestamp uint64, timeRule *rules.Rule) {
	s := h.s
	if !h.follows(h.birth.Topic) {
		s.Idle("subscribed to its own STATE")
	}
	h.drain()
	h.sendState(h.birth.Host, false, timestamp)
	s.Judging(rules.HostContradicts.ID)
	again := h.Expect(rules.HostContradicts.Acceptable(), isOnline)
	s.Judging(timeRule.ID)
	s.Expect(again.state.Timestamp).To(Equal(h.will().Timestamp), "the timestamp of this connection's will")
}

// monitoredHost adds a spec of the host's will or birth that leaves the judging to the monitor.
func monitoredHost(slug, title string, judged ...*rules.Rule) {
	hostSpec(slug, title, cites(rules.IDs(judged...)...), func(s *session) {
		p := s.device()
		s.Wait(s.Initiative(), func() bool { return s.witnessed(judged...) || p.Ended() })
		s.witnessedOrSkip("sent a STATE that could be read", judged...)
	})
}

// ourNode is the edge node that we play towards a host. The spec chooses each seq.
type ourNode struct {
	*host
	topic   sp.Topic
	aliases bool
	count   int
}

// ourNode waits for the host's birth, and returns a node that it listens to. The node is not yet born.
func (s *session) ourNode() *ourNode {
	n := &ourNode{host: s.host(), topic: sp.Topic{Group: s.Values.Text(groupID), Node: "node"}}
	if !n.follows(n.topic.As(sp.NBIRTH, "")) || !n.follows(n.topic.As(sp.NDATA, "")) {
		s.Skip("the host does not follow %v: set fixtures.group_id in a profile to a group that it does", n.topic.As(sp.NBIRTH, ""))
	}
	return n
}

func (n *ourNode) publish(kind sp.Type, device string, seq uint64, metrics ...sp.Metric) {
	now := sp.Some(n.s.stamp())
	for i := range metrics {
		metrics[i].Timestamp = now
	}
	n.send(n.topic.As(kind, device), &sp.Payload{Timestamp: now, Seq: sp.Some(seq % (sp.MaxSeq + 1)), Metrics: metrics})
}

// publishBirths publishes the NBIRTH and one DBIRTH, under seq 0 and 1.
func (n *ourNode) publishBirths() {
	node, device := sp.NewMetric("Setpoint", sp.Int32, sp.Int(20)), sp.NewMetric("Setpoint", sp.Int32, sp.Int(20))
	if n.aliases {
		node.Alias, device.Alias = sp.Some[uint64](1), sp.Some[uint64](2)
	}
	n.publish(sp.NBIRTH, "", 0, sp.NewMetric(sp.BdSeq, sp.Int64, sp.Long(0)), sp.NewMetric(sp.Rebirth, sp.Boolean, sp.Bool(false)),
		sp.NewMetric("Count", sp.Int64, sp.Long(n.count)), node)
	n.publish(sp.DBIRTH, "device", 1, device)
}

// publishData publishes an NDATA under each seq.
func (n *ourNode) publishData(seqs ...uint64) {
	for _, seq := range seqs {
		n.count++
		n.publish(sp.NDATA, "", seq, sp.Metric{Name: sp.Some("Count"), Value: sp.Long(n.count)})
	}
}

// isForUs picks what the host sends to our node or its device.
func (n *ourNode) isForUs(m *message) bool { return m.Type != sp.STATE && m.SameNode(n.topic) }

func (n *ourNode) isRebirthRequest(m *message) bool {
	rebirth := m.payload.Metric(sp.Rebirth)
	return m.Type == sp.NCMD && n.isForUs(m) && rebirth != nil && rebirth.Value == sp.Bool(true)
}

// startInOrder publishes the births and one NDATA, under seq 2, until the host is content with them.
// Then a rebirth request has no cause but what the spec does next.
func (n *ourNode) startInOrder() *ourNode {
	asked := true
	for try := 0; asked && try < 3; try++ {
		n.publishBirths()
		n.publishData(2)
		_, asked = n.Within(n.s.Quiet(), n.isRebirthRequest)
	}
	n.s.Assume(!asked, "a host that is content with messages in order", "it keeps asking for rebirths")
	n.s.Assume(!n.Ended(), "the host's connection", "%s", n.Silence())
	n.drain()
	return n
}
