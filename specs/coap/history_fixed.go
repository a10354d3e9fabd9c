package coap

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
	"github.com/mqdrill/mqdrill/specs/internal/covering"
)

// story is a kind of history, which its dimensions vary.
type story struct {
	name, promise string
	traits        specs.Traits
	dimensions    []history.Dimension
	tell          func(h *history.History, choice history.Choice)
}

// The options that give a state, and an observer, one block or several.
var (
	bodies   = map[string]string{"small": "", "in blocks": "size=90 block=32"}
	wishes   = map[string]string{"small": "", "in blocks": "block=32"}
	bodySize = history.Dimension{Name: "states", Values: []string{"small", "in blocks"}}
	company  = history.Dimension{Name: "beside", Values: []string{"nobody", "another observer", "another resource"}}
)

// watch creates the resource a, and has ann observe it in some company.
func watch(h *history.History, choice history.Choice) {
	h.Add("pat", puts, bodies[choice["states"]])
	h.Add("ann", observes, wishes[choice["states"]])
	switch choice["beside"] {
	case "another observer":
		h.Add("bob", observes)
	case "another resource":
		h.Add("pat", puts, "resource=b")
		h.Add("ann", observes, "resource=b")
	}
}

// change puts a new state in each resource that is observed.
func change(h *history.History, writer string, choice history.Choice) {
	h.Add(writer, puts, bodies[choice["states"]])
	if choice["beside"] == "another resource" {
		h.Add(writer, puts, "resource=b")
	}
}

var stories = []story{
	{"changed", "keeps each observer up to date", cites(checker.Updated, checker.Latest), []history.Dimension{
		{Name: "the observer", Values: []string{"listens", "registers again", "changes it", "withholds", "misses one"}}, company, bodySize,
	}, func(h *history.History, choice history.Choice) {
		watch(h, choice)
		writer := "pat"
		switch choice["the observer"] {
		case "registers again":
			h.Add("ann", observes)
		case "changes it":
			writer = "ann"
		case "withholds":
			h.Add("ann", withholds)
		case "misses one":
			h.Add("ann", misses)
			h.Add("pat", puts, history.Meanwhile)
		}
		change(h, writer, choice)
		change(h, "pat", choice)
	}},
	{"left", "stops notifying the observer that leaves, and no other", cites(checker.Deregistered, checker.Rejected, checker.Updated), []history.Dimension{
		{Name: "the observer", Values: []string{deregisters, rejects}}, company, bodySize,
	}, func(h *history.History, choice history.Choice) {
		watch(h, choice)
		change(h, "pat", choice)
		h.Add("ann", choice["the observer"])
		for range 4 {
			change(h, "pat", choice)
		}
	}},
	{"deleted", "tells each observer of a DELETE, and notifies only new ones of what follows", cites(checker.ToldOfError, checker.EndedByError, checker.Updated), []history.Dimension{
		{Name: "the observer", Values: []string{"listens", "withholds"}}, company, bodySize,
	}, func(h *history.History, choice history.Choice) {
		watch(h, choice)
		if choice["the observer"] == "withholds" {
			h.Add("ann", withholds)
		}
		change(h, "pat", choice)
		h.Add("cat", deletes)
		h.Add("ann", acknowledges)
		h.Add("cat", gets)
		change(h, "pat", choice)
		h.Add("cat", observes)
		change(h, "pat", choice)
	}},
	{"downloaded", "never lets blocks of two states pass for one", cites(checker.InPlace), []history.Dimension{
		{Name: "meanwhile", Values: []string{"a PUT", "a DELETE and a PUT", "another download"}},
	}, func(h *history.History, choice history.Choice) {
		h.Add("pat", puts, "size=90")
		h.Add("ann", gets, "block=16 pause")
		switch choice["meanwhile"] {
		case "a DELETE and a PUT":
			h.Add("pat", deletes)
		case "another download":
			h.Add("pat", puts, "resource=b size=90")
			h.Add("ann", gets, "resource=b block=16 pause")
			h.Add("bob", gets, "block=32 pause")
		}
		h.Add("pat", puts, "size=90")
		h.Add("ann", continues)
	}},
	{"uploaded", "keeps an upload apart from all else until its last block", cites(checker.InPlace, checker.Atomic), []history.Dimension{
		{Name: "meanwhile", Values: []string{"another client's upload", "an upload to another resource", "a DELETE", "a new start"}},
	}, func(h *history.History, choice history.Choice) {
		h.Add("pat", puts)
		h.Add("ann", puts, "size=90 block=16 pause")
		h.Add("cat", gets)
		switch choice["meanwhile"] {
		case "another client's upload":
			h.Add("bob", puts, "size=70 block=16 pause")
		case "an upload to another resource":
			h.Add("ann", puts, "resource=b size=70 block=16 pause")
			h.Add("cat", gets, "resource=b")
		case "a DELETE":
			h.Add("bob", deletes)
		default:
			h.Add("ann", puts, "size=70 block=16 pause")
		}
		h.Add("ann", continues)
		h.Add("cat", gets, "block=16")
	}},
}

// Most bugs need two features at once, or a second client. For each story, every pair of its dimensions' values occurs in one spec.
var _ = describe("Histories", func() {
	var fixed []covering.History
	for _, s := range stories {
		for i, choice := range s.choices() {
			var h history.History
			s.tell(&h, choice)
			traits := s.traits
			if slices.ContainsFunc(h, func(step history.Step) bool { return step.Verb == misses }) {
				traits = traits.Takes(3 * time.Second)
			}
			if slices.ContainsFunc(h, func(step history.Step) bool { return slices.Contains([]string{misses, withholds, rejects}, step.Verb) }) {
				traits = traits.Over(datagrams...).CleanLink() // a delay of ours would let the server's state move on
			}
			title := s.promise + " (" + history.Describe(s.dimensions, choice) + ")"
			fixed = append(fixed, covering.History{Slug: fmt.Sprintf("history/%s/%02d", s.name, i+1), Title: title, Traits: traits, Steps: h.Lines()})
		}
	}
	covering.Add(dsl, fixed)
})

var _ = describe("Volume", func() {
	dsl.History("volume/block-numbers", "takes and gives a body whose block numbers need one, two and three bytes", cites(checker.InPlace).Heavy().Takes(time.Minute),
		"pat puts size=66000 block=16", "ann gets block=16")
})

func (s story) choices() (choices []history.Choice) {
	if len(s.dimensions) > 1 {
		return history.Cover(s.dimensions)
	}
	for _, value := range s.dimensions[0].Values {
		choices = append(choices, history.Choice{s.dimensions[0].Name: value})
	}
	return choices
}
