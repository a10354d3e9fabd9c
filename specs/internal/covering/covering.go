// Package covering adds a suite's fixed set of histories to it as specs.
package covering

import "github.com/mqdrill/mqdrill/specs"

// History is a history that a suite holds as an ordinary spec.
type History struct {
	Slug, Title string
	Traits      specs.Traits
	Steps       []string
}

// Add adds a spec for each of some histories.
func Add[S any](d *specs.DSL[S], all []History) {
	for _, h := range all {
		h.Traits.Generated = true
		d.History(h.Slug, h.Title, h.Traits, h.Steps...)
	}
}
