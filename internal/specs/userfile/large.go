package userfile

import (
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
)

// The YAML library compares each key of a mapping with every other. These two steps keep the time linear.

// checkUnique refuses a key that a mapping has twice.
func checkUnique(mapping *yaml.Node) error {
	lines := make(map[string]int, len(mapping.Content)/2)
	for pair := range slices.Chunk(mapping.Content, 2) {
		key := pair[0]
		if first, repeated := lines[key.Value]; repeated {
			return fmt.Errorf("line %d: mapping key %q already defined at line %d", key.Line, key.Value, first)
		}
		lines[key.Value] = key.Line
	}
	return nil
}

// divide rewrites a large mapping as a merge of small ones, which means the same.
func divide(mapping *yaml.Node) {
	const most = 2 * 64
	if len(mapping.Content) <= most {
		return
	}
	var own, merged []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		switch {
		case pair[0].Tag != "!!merge":
			own = append(own, pair...)
		case pair[1].Kind == yaml.SequenceNode:
			merged = pair[1].Content
		default:
			merged = pair[1:]
		}
	}
	parts := &yaml.Node{Kind: yaml.SequenceNode}
	for part := range slices.Chunk(own, most) {
		parts.Content = append(parts.Content, &yaml.Node{Kind: yaml.MappingNode, Content: part})
	}
	parts.Content = append(parts.Content, merged...) // the mapping's own keys come first, and so prevail
	mapping.Content = []*yaml.Node{{Kind: yaml.ScalarNode, Tag: "!!merge", Value: "<<"}, parts}
}
