package specs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// Servers returns the single servers that a target is made of: its nodes, its ends, or itself.
func (t *Target) Servers() []*Target {
	if parts := slices.Concat(t.Nodes, t.Ends); len(parts) > 0 {
		return parts
	}
	return []*Target{t}
}

// parseCluster returns the suites of a profile's nodes. Each target is its first node, but for its URL and its Nodes.
func parseCluster(profile *Profile) (clusters []*Target, err error) {
	for i, node := range profile.Nodes {
		versions, err := parseServer(node.URL.Text, node.Port, node.Server, profile)
		if err != nil {
			return nil, fmt.Errorf("node %d: %w", i+1, err)
		}
		if i == 0 {
			for _, t := range versions {
				cluster := *t
				cluster.Server = nil
				clusters = append(clusters, &cluster)
			}
		}
		if !slices.EqualFunc(clusters, versions, func(a, b *Target) bool {
			return a.Suite == b.Suite && a.Scheme.Name == b.Scheme.Name && a.Path == b.Path && a.Username == b.Username && a.Password == b.Password
		}) {
			return nil, fmt.Errorf("node %d: its URL may differ from the first node's only in the host and the port", i+1)
		}
		for j, t := range versions {
			if slices.ContainsFunc(clusters[j].Nodes, func(n *Target) bool { return n.Endpoint.Address == t.Endpoint.Address }) {
				return nil, fmt.Errorf("node %d has the address of an earlier one", i+1)
			}
			t.Pacer, clusters[j].Nodes = clusters[j].Pacer, append(clusters[j].Nodes, t)
			t.URL = strings.Replace(t.URL, portPlaceholder, fmt.Sprintf("{port%d}", i+1), 1)
		}
	}
	for _, cluster := range clusters {
		var urls []string
		for _, node := range cluster.Nodes {
			urls = append(urls, node.URL)
		}
		cluster.URL = strings.Join(urls, " + ")
	}
	return clusters, nil
}

// helloNodes says hello to each node, and returns the first outcome that is no pass, or else the first.
// A version that only some nodes refuse is not known to be spoken or unspoken.
func (t *Target) helloNodes(ctx context.Context, prefix string) *Outcome {
	first := t.Nodes[0].Hello(ctx, prefix, nil)
	for _, node := range t.Nodes[1:] {
		if first.Verdict == reports.Inconclusive {
			break
		}
		switch o := node.Hello(ctx, prefix, nil); {
		case o.Verdict == reports.Inconclusive:
			return o
		case o.Verdict != first.Verdict:
			o.Verdict, o.Trouble, o.Message = reports.Inconclusive, None, "only some of the nodes speak "+t.Suite.Standard
			return o
		}
	}
	return first
}

// spread is how a session's connections lie over the nodes of a cluster.
type spread struct {
	turn    int
	byLabel map[string]int // the node of each client's latest connection
	changed map[int]time.Duration
}

// dial opens a connection to the target. In a cluster, each new client goes to the next
// node, and so does each further connection of one client. The label then names the node too.
func (s *Session) dial(e netem.Endpoint, label string, h netem.Handler, faults []*netem.Fault) *netem.Conn {
	e = s.overLink(e)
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
	return s.Values.Duration(Settle)
}
