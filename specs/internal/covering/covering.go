// Package covering adds a suite's fixed set of histories to it as specs.
package covering

import (
	"fmt"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
)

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

// Story is a kind of history, which its dimensions vary.
type Story struct {
	Name, Promise string
	Traits        specs.Traits
	Dimensions    []history.Dimension
	Tell          func(h *history.History, choice history.Choice)
}

// Tell returns histories of each story, among which every pair of its dimensions' values occurs.
// withNeeds adds to the story's traits what the steps of one history need.
func Tell(stories []Story, withNeeds func(specs.Traits, history.History) specs.Traits) (all []History) {
	for _, s := range stories {
		for i, choice := range history.Cover(s.Dimensions) {
			var h history.History
			s.Tell(&h, choice)
			title := s.Promise + " (" + history.Describe(s.Dimensions, choice) + ")"
			all = append(all, History{Slug: fmt.Sprintf("history/%s/%02d", s.Name, i+1), Title: title, Traits: withNeeds(s.Traits, h), Steps: h.Lines()})
		}
	}
	return all
}
