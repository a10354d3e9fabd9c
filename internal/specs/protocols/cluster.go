package protocols

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/specs"
)

// Servers returns the single servers that a target is made of: its nodes, its ends, or itself.
func Servers(t *specs.Target) []*specs.Target {
	if parts := slices.Concat(t.Nodes, t.Ends); len(parts) > 0 {
		return parts
	}
	return []*specs.Target{t}
}

// parseCluster returns the suites of a profile's nodes. Each target is its first node, but for its URL and its Nodes.
func parseCluster(profile *profiles.Profile) (clusters []*specs.Target, err error) {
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
		if !slices.EqualFunc(clusters, versions, func(a, b *specs.Target) bool {
			return a.Suite == b.Suite && a.Scheme.Name == b.Scheme.Name && a.Path == b.Path && a.Username == b.Username && a.Password == b.Password
		}) {
			return nil, fmt.Errorf("node %d: its URL may differ from the first node's only in the host and the port", i+1)
		}
		for j, t := range versions {
			if slices.ContainsFunc(clusters[j].Nodes, func(n *specs.Target) bool { return n.Endpoint.Address == t.Endpoint.Address }) {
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
