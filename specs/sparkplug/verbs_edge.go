package sparkplug

import (
	"maps"
	"slices"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

// node is an edge node under test, once it has been born.
type node struct {
	*peer
	birth *message
}

// node waits for the edge node to connect and to publish its NBIRTH.
func (s *session) node(faults ...*netem.Fault) *node { return s.device(faults...).birthOrSkip() }

func (p *peer) birthOrSkip() *node {
	birth, born := p.Within(p.s.Initiative(), is(sp.NBIRTH))
	if !born && p.host == "" && !p.Ended() {
		p.s.Skip("the edge node published no NBIRTH: if it waits for a primary host, set fixtures.primary_host in a profile")
	}
	if !born {
		p.s.Idle("published an NBIRTH")
	}
	return p.bornWith(birth)
}

// bornWith returns the node as of a birth. What came before that no longer waits.
func (p *peer) bornWith(birth *message) *node {
	p.TakeAll(func(m *message) bool { return m.index < birth.index })
	return &node{p, birth}
}

// awaitBirths waits for the rest of the births: until data follows them, or for a while.
func (n *node) awaitBirths() *node {
	n.s.Wait(n.s.Quiet(), func() bool { return n.Ended() || n.hasPublished(isData) })
	return n
}

// firstDevice returns the node's first DBIRTH. The spec is na if there is none, unless the profile claims devices.
func (n *node) firstDevice() *message {
	s := n.s
	s.Uses(featureDevices)
	hasOne := func() bool { return n.hasPublished(is(sp.DBIRTH)) }
	if !s.Values.On(featureDevices) && !s.Wait(2*s.Quiet(), hasOne) {
		s.Lacks(featureDevices, "no DBIRTH followed its NBIRTH")
	}
	return n.firstOrSkip("published a DBIRTH", is(sp.DBIRTH))
}

// livingDevices returns the devices whose latest certificate on the connection is a birth.
func (p *peer) livingDevices() []string {
	alive := map[string]bool{}
	for _, m := range p.published {
		switch m.Type {
		case sp.DBIRTH:
			alive[m.Device] = true
		case sp.DDEATH:
			delete(alive, m.Device)
		}
	}
	return slices.Sorted(maps.Keys(alive))
}

// willBdSeq returns the bdSeq in the connection's will, or skips the spec.
func (p *peer) willBdSeq() uint64 {
	if p.connect.Will != nil {
		if death, err := sp.Unmarshal(p.connect.Will.Payload); err == nil && death.BdSeq().Set {
			return death.BdSeq().V
		}
	}
	p.s.Idle("put a bdSeq in its will")
	return 0
}

// command sends the node or a device one metric.
func (n *node) command(device string, m sp.Metric) {
	n.send(n.birth.As(sp.NCMD, device), &sp.Payload{Timestamp: sp.Some(n.s.stamp()), Metrics: []sp.Metric{m}})
}

func (n *node) takesCommands(device string) bool { return n.follows(n.birth.As(sp.NCMD, device)) }

// These bring about what the monitor needs to see.

func connects(s *session) { s.device() }

func isBorn(s *session) { s.node().awaitBirths() }

func hasDevice(s *session) {
	n := s.node()
	n.firstDevice()
	n.awaitBirths()
}

// monitoredEdge adds a spec of an edge node that leaves the judging to the monitor. provoke brings about the premise of the rules.
func monitoredEdge(slug, title, action string, provoke func(*session), judged ...*rules.Rule) {
	edgeSpec(slug, title, cites(rules.IDs(judged...)...).Does(action), func(s *session) {
		provoke(s)
		s.witnessedOrSkip("sent a message that could be read", judged...)
	})
}

// monitoredBirths is [monitoredEdge] for something that births need not have. The spec is na if they do not.
func monitoredBirths(slug, title, what string, judged ...*rules.Rule) {
	edgeSpec(slug, title, cites(rules.IDs(judged...)...), func(s *session) {
		s.node().awaitBirths()
		if !s.witnessed(judged...) {
			s.NA("its births have no %s", what)
		}
	})
}
