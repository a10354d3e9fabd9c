package coap

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
	"github.com/mqdrill/mqdrill/specs/internal/covering"
)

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

var stories = []covering.Story{
	{Name: "changed", Promise: "keeps each observer up to date", Traits: cites(checker.Updated, checker.Latest), Dimensions: []history.Dimension{
		{Name: "the observer", Values: []string{"listens", "registers again", "changes it", "withholds", "misses one"}}, company, bodySize,
	}, Tell: func(h *history.History, choice history.Choice) {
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
	{Name: "left", Promise: "stops notifying the observer that leaves, and no other", Traits: cites(checker.Deregistered, checker.Rejected, checker.Updated), Dimensions: []history.Dimension{
		{Name: "the observer", Values: []string{deregisters, rejects}}, company, bodySize,
	}, Tell: func(h *history.History, choice history.Choice) {
		watch(h, choice)
		change(h, "pat", choice)
		h.Add("ann", choice["the observer"])
		for range 4 {
			change(h, "pat", choice)
		}
	}},
	{Name: "deleted", Promise: "tells each observer of a DELETE, and notifies only new ones of what follows", Traits: cites(checker.ToldOfError, checker.EndedByError, checker.Updated), Dimensions: []history.Dimension{
		{Name: "the observer", Values: []string{"listens", "withholds"}}, company, bodySize,
	}, Tell: func(h *history.History, choice history.Choice) {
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
	{Name: "downloaded", Promise: "never lets blocks of two states pass for one", Traits: cites(checker.InPlace), Dimensions: []history.Dimension{
		{Name: "meanwhile", Values: []string{"a PUT", "a DELETE and a PUT", "another download"}},
	}, Tell: func(h *history.History, choice history.Choice) {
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
	{Name: "uploaded", Promise: "keeps an upload apart from all else until its last block", Traits: cites(checker.InPlace, checker.Atomic), Dimensions: []history.Dimension{
		{Name: "meanwhile", Values: []string{"another client's upload", "an upload to another resource", "a DELETE", "a new start"}},
	}, Tell: func(h *history.History, choice history.Choice) {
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
	covering.Add(dsl, covering.Tell(stories, withNeeds))
})

// withNeeds adds the time and the link that the steps of a history need.
func withNeeds(traits specs.Traits, h history.History) specs.Traits {
	if slices.ContainsFunc(h, func(step history.Step) bool { return step.Verb == misses }) {
		traits = traits.Takes(3 * time.Second)
	}
	if slices.ContainsFunc(h, func(step history.Step) bool { return slices.Contains([]string{misses, withholds, rejects}, step.Verb) }) {
		traits = traits.Over(datagrams...).CleanLink() // a delay of ours would let the server's state move on
	}
	return traits
}

var _ = describe("Volume", func() {
	dsl.History("volume/block-numbers", "takes and gives a body whose block numbers need one, two and three bytes", cites(checker.InPlace).Heavy().Takes(time.Minute),
		"pat puts size=66000 block=16", "ann gets block=16")
})
