package mqtt

import (
	"cmp"
	"slices"
	"strings"
)

// node is one level of the topic tree, which holds the subscriptions and the retained messages.
type node struct {
	parent        *node
	level         string
	children      map[string]*node
	single, multi *node // the children "+" and "#"

	subscriptions []*Subscription
	groups        []*Group
	retained      *Message
}

// reach returns the node of a topic or filter, and makes it if need be.
func (n *node) reach(path string) *node {
	for level := range strings.SplitSeq(path, "/") {
		child := n.children[level]
		if child == nil {
			child = &node{parent: n, level: strings.Clone(level)}
			if n.children == nil {
				n.children = map[string]*node{}
			}
			n.children[child.level] = child
			n.single, n.multi = n.children["+"], n.children["#"]
		}
		n = child
	}
	return n
}

// prune removes the node, and those above it, while they hold nothing.
func (n *node) prune() {
	for n.parent != nil && len(n.children)+len(n.subscriptions)+len(n.groups) == 0 && n.retained == nil {
		delete(n.parent.children, n.level)
		n = n.parent
		n.single, n.multi = n.children["+"], n.children["#"]
	}
}

func (n *node) group(name string) *Group {
	i := slices.IndexFunc(n.groups, func(g *Group) bool { return g.Name == name })
	if i < 0 {
		i, n.groups = len(n.groups), append(n.groups, &Group{Name: name})
	}
	return n.groups[i]
}

// hides reports whether a wildcard below n must not match this level: it is a first level that starts with $.
func (n *node) hides(level string) bool { return n.parent == nil && strings.HasPrefix(level, "$") }

func (n *node) match(into []*Subscription, topic string) []*Subscription {
	level, rest, more := strings.Cut(topic, "/")
	next := [2]*node{n.children[level]}
	if !n.hides(level) {
		into, next[1] = n.multi.collect(into), n.single
	}
	for _, child := range next {
		switch {
		case child == nil:
		case more:
			into = child.match(into, rest)
		default:
			into = child.multi.collect(child.collect(into)) // "a/#" matches "a"
		}
	}
	return into
}

func (n *node) collect(into []*Subscription) []*Subscription {
	if n == nil {
		return into
	}
	into = append(into, n.subscriptions...)
	for _, g := range n.groups {
		into = append(into, g.next())
	}
	return into
}

// stored appends the nodes with a retained message that the remaining levels of a filter match.
func (n *node) stored(into []*node, levels []string) []*node {
	if n.retained != nil && (len(levels) == 0 || levels[0] == "#") {
		into = append(into, n)
	}
	if len(levels) == 0 {
		return into
	}
	rest := levels[1:]
	switch levels[0] {
	case "#":
		rest = levels
	case "+":
	default:
		if child := n.children[levels[0]]; child != nil {
			return child.stored(into, rest)
		}
		return into
	}
	for level, child := range n.children {
		if !n.hides(level) {
			into = child.stored(into, rest)
		}
	}
	return into
}

func (b *Broker) retain(m *Message) {
	n := b.topics.reach(m.Topic)
	if len(m.Payload) == 0 {
		m = nil
	}
	b.store(n, m)
}

// store sets or, with nil, clears a node's retained message.
func (b *Broker) store(n *node, m *Message) {
	if old := n.retained; old != nil {
		b.stored -= old.cost() + pathCost(old.Topic)
	}
	if n.retained = m; m != nil {
		b.stored += m.cost() + pathCost(m.Topic)
	}
	n.prune()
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
	for _, n := range b.topics.stored(nil, strings.Split(filter, "/")) {
		if _, expired := b.lifeLeft(n.retained); expired {
			b.store(n, nil)
		} else {
			messages = append(messages, n.retained)
		}
	}
	slices.SortFunc(messages, func(x, y *Message) int { return cmp.Compare(x.Topic, y.Topic) })
	return messages
}
