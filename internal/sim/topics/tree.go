// Package topics holds MQTT's topics and filters by their levels, so that a match costs no more as they grow in number.
package topics

import "strings"

// Node is one level of a tree of topics or filters. The zero value is an empty root.
type Node[T any] struct {
	Value T

	parent        *Node[T]
	level         string
	children      map[string]*Node[T]
	single, multi *Node[T] // the children "+" and "#"
}

// Reach returns the node of a topic or filter, and makes it if need be.
func (n *Node[T]) Reach(path string) *Node[T] {
	for level := range strings.SplitSeq(path, "/") {
		child := n.children[level]
		if child == nil {
			child = &Node[T]{parent: n, level: strings.Clone(level)}
			if n.children == nil {
				n.children = map[string]*Node[T]{}
			}
			n.children[child.level] = child
			n.single, n.multi = n.children["+"], n.children["#"]
		}
		n = child
	}
	return n
}

// Child returns the node one level below, or nil.
func (n *Node[T]) Child(level string) *Node[T] { return n.children[level] }

// Leaf reports whether nothing lies below the node.
func (n *Node[T]) Leaf() bool { return len(n.children) == 0 }

// Prune removes the node, and those above it, while they hold nothing.
func (n *Node[T]) Prune(empty func(*T) bool) {
	for n.parent != nil && n.Leaf() && empty(&n.Value) {
		delete(n.parent.children, n.level)
		n = n.parent
		n.single, n.multi = n.children["+"], n.children["#"]
	}
}

// hides reports whether a wildcard below n must not match this level: it is a first level that starts with $.
func (n *Node[T]) hides(level string) bool { return n.parent == nil && strings.HasPrefix(level, "$") }

// Filters visits the filters that match a topic.
func (n *Node[T]) Filters(topic string, visit func(*T)) { n.filters(topic, false, visit) }

// PossibleFilters is [Node.Filters] for a topic in which a level that holds "+" is not known yet.
func (n *Node[T]) PossibleFilters(topic string, visit func(*T)) { n.filters(topic, true, visit) }

func (n *Node[T]) filters(topic string, open bool, visit func(*T)) {
	level, rest, more := strings.Cut(topic, "/")
	descend := func(child *Node[T]) {
		switch {
		case child == nil:
		case more:
			child.filters(rest, open, visit)
		default:
			visit(&child.Value)
			if child.multi != nil { // "a/#" matches "a"
				visit(&child.multi.Value)
			}
		}
	}
	hidden := n.hides(level)
	if n.multi != nil && !hidden {
		visit(&n.multi.Value)
	}
	if open && strings.Contains(level, "+") {
		for _, child := range n.children {
			if child != n.multi && child != n.single {
				descend(child)
			}
		}
	} else {
		descend(n.children[level])
	}
	if !hidden {
		descend(n.single)
	}
}

// Topics visits, in no fixed order, the nodes of the topics that a filter matches.
func (n *Node[T]) Topics(filter string, visit func(*Node[T])) {
	n.topics(strings.Split(filter, "/"), visit)
}

func (n *Node[T]) topics(levels []string, visit func(*Node[T])) {
	if len(levels) == 0 || levels[0] == "#" {
		visit(n)
	}
	if len(levels) == 0 {
		return
	}
	rest := levels[1:]
	switch levels[0] {
	case "#":
		rest = levels
	case "+":
	default:
		if child := n.children[levels[0]]; child != nil {
			child.topics(rest, visit)
		}
		return
	}
	for level, child := range n.children {
		if !n.hides(level) {
			child.topics(rest, visit)
		}
	}
}
