package mqtt

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/sim/topics"
)

// place is what the topic tree holds at one topic or filter.
type place struct {
	subscriptions []*Subscription
	groups        []*Group
	retained      *Message
}

type node = topics.Node[place]

func (p *place) empty() bool { return len(p.subscriptions)+len(p.groups) == 0 && p.retained == nil }

func (p *place) group(name string) *Group {
	i := slices.IndexFunc(p.groups, func(g *Group) bool { return g.Name == name })
	if i < 0 {
		i, p.groups = len(p.groups), append(p.groups, &Group{Name: name})
	}
	return p.groups[i]
}

func (b *Broker) match(into []*Subscription, topic string) []*Subscription {
	b.topics.Filters(topic, func(p *place) {
		into = append(into, p.subscriptions...)
		for _, g := range p.groups {
			into = append(into, g.next())
		}
	})
	return into
}

func (b *Broker) retain(m *Message) {
	n := b.topics.Reach(m.Topic)
	if len(m.Payload) == 0 {
		m = nil
	}
	b.store(n, m)
}

// store sets or, with nil, clears a node's retained message.
func (b *Broker) store(n *node, m *Message) {
	if old := n.Value.retained; old != nil {
		b.stored -= old.cost() + pathCost(old.Topic)
	}
	if n.Value.retained = m; m != nil {
		b.stored += m.cost() + pathCost(m.Topic)
	}
	n.Prune((*place).empty)
}

// storeFull reports whether a message is one to retain for which there is no room.
func (b *Broker) storeFull(retain bool, payload []byte) bool {
	return retain && len(payload) > 0 && b.stored >= b.Room(b.MaxRetained)
}

// pathCost is roughly the most memory that a topic or filter takes in the tree.
func pathCost(path string) int {
	const perLevel = 384
	return 2*len(path) + perLevel*(1+strings.Count(path, "/"))
}

func (b *Broker) retained(filter string) (messages []*Message) {
	var stored []*node
	b.topics.Topics(filter, func(n *node) {
		if n.Value.retained != nil {
			stored = append(stored, n)
		}
	})
	for _, n := range stored {
		if _, expired := b.lifeLeft(n.Value.retained); expired {
			b.store(n, nil)
		} else {
			messages = append(messages, n.Value.retained)
		}
	}
	slices.SortFunc(messages, func(x, y *Message) int { return cmp.Compare(x.Topic, y.Topic) })
	return messages
}
