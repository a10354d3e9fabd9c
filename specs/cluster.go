package specs

import (
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
)

// spread is how a session's connections lie over the nodes of a cluster.
type spread struct {
	turn    int
	byLabel map[string]int // the node of each client's latest connection
	changed map[int]time.Duration
}

// dial opens a connection to the target. In a cluster, each new client goes to the next
// node, and so does each further connection of one client. The label then names the node too.
func (s *Session) dial(e netem.Endpoint, label string, h netem.Handler, faults []*netem.Fault) *netem.Conn {
	e = s.fromSourcePort(s.overLink(e))
	nodes := s.Target.Nodes
	if len(nodes) == 0 || e.Address != s.Target.Endpoint.Address {
		return s.adopt(s.network.Dial(e, s.Target.Scheme.Format), label, h, faults)
	}
	node := s.spread.next(label, len(nodes), s.job.seed())
	e.Address = nodes[node].Endpoint.Address
	c := s.adopt(s.network.Dial(e, s.Target.Scheme.Format), fmt.Sprintf("%s@%d", label, node+1), h, faults)
	if settle := s.settleTime(); settle > 0 {
		s.spread.settle(c, node, settle, s)
	}
	return c
}

func (p *spread) next(label string, nodes int, seed uint64) int {
	if p.byLabel == nil {
		p.turn, p.byLabel, p.changed = int(seed%uint64(nodes)), map[string]int{}, map[int]time.Duration{}
	}
	last, known := p.byLabel[label]
	if !known {
		last = p.turn
		p.turn++
	}
	p.byLabel[label] = (last + 1) % nodes
	return p.byLabel[label]
}

// settle holds back what a connection sends until the other nodes' changes have had their time to spread. The first few
// packets of each type count as changes, as a login or a subscription is among them, and so a long stream is not slowed.
func (p *spread) settle(c *netem.Conn, node int, settle time.Duration, s *Session) {
	const changes = 3
	sent := map[string]int{}
	c.NotBefore = func(packet []byte) (at time.Duration) {
		for other, changed := range p.changed {
			if other != node {
				at = max(at, changed+settle)
			}
		}
		kind := "close"
		if packet != nil {
			kind = s.Target.Scheme.Format.Type(codec.Client, packet)
		}
		if sent[kind]++; sent[kind] <= changes {
			p.changed[node] = max(at, s.Now()) + s.Target.RTT
		}
		return at
	}
}

func (s *Session) settleTime() time.Duration {
	if len(s.Target.Nodes) == 0 {
		return 0
	}
	return s.Values.Duration(profiles.Settle)
}
