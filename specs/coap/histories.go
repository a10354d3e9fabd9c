package coap

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
	"github.com/mqdrill/mqdrill/specs/internal/covering"
)

// The verbs of a history.
const (
	puts         = "puts"
	gets         = "gets"
	deletes      = "deletes"
	continues    = "continues" // it goes on with the transfers that it has paused
	observes     = "observes"
	deregisters  = "deregisters"
	rejects      = "rejects"   // it forgets an observation, and resets what still comes
	withholds    = "withholds" // it stops acknowledging what it gets
	acknowledges = "acknowledges"
	discovers    = "discovers"
	misses       = "misses" // the next Confirmable message to it is lost
)

const largestState = 128 << 10

func newHistories() *specs.Histories {
	resource, block, flag := history.OneOf("a", "b", "c"), history.OneOf("16", "32", "64", "128", "256", "512", "1024"), history.Flag
	vocabulary := history.Vocabulary{
		puts:         {"resource": resource, "size": history.Between(8, largestState), "block": block, "pause": flag, "twice": flag},
		gets:         {"resource": resource, "block": block, "pause": flag, "twice": flag},
		deletes:      {"resource": resource, "twice": flag},
		observes:     {"resource": resource, "block": block, "twice": flag},
		deregisters:  {"resource": resource},
		rejects:      {"resource": resource},
		continues:    {},
		withholds:    {},
		acknowledges: {},
		misses:       {},
		discovers:    {},
	}
	vocabulary.Allow(manners)
	return &specs.Histories{Cites: checker.Updated, Draw: draw, Play: play, Vocabulary: vocabulary}
}

// manners are the ways in which a history's GET may differ.
var manners = []history.Manner{{Verb: gets, Key: "non-confirmable"}, {Verb: gets, Key: "elective"}, {Verb: gets, Key: "split", Slow: true}}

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

// draw returns a random walk, which may start from a story.
func draw(r *rand.Rand, t *specs.Target) (h history.History) {
	if r.IntN(4) == 0 {
		s := history.Pick(r, stories...)
		s.tell(&h, history.Choose(r, s.dimensions))
	} else {
		h.Add("pat", puts)
	}
	names, hurried := []string{"ann", "bob", "pat", "cat"}[:2+r.IntN(3)], r.IntN(3) == 0
	for length := 16 + r.IntN(12); len(h) < length; {
		verb, options := drawStep(r)
		if hurried {
			options = append(options, history.Sometimes(r, 2, history.Meanwhile))
		}
		h.Add(history.Pick(r, names...), verb, options...)
	}
	h.Adorn(r, manners)
	lacks := func(feature *specs.Setting) bool {
		return t.Facts[feature.Key] == "false" || t.Values.Text(feature) == "false"
	}
	return slices.DeleteFunc(h, func(step history.Step) bool {
		return step.Verb == observes && lacks(observing) || (step.Has("block") || step.Int("size", 0) > 1024) && lacks(blockWise)
	})
}

func drawStep(r *rand.Rand) (verb string, options []string) {
	resource, twice := history.Sometimes(r, 4, "resource=b"), history.Sometimes(r, 8, "twice")
	block, pause := history.Sometimes(r, 2, "block="+history.Pick(r, "16", "32", "64")), history.Sometimes(r, 3, "pause")
	switch n := r.IntN(100); {
	case n < 1:
		return puts, []string{resource, "size=" + history.Pick(r, "1024", "1025", "2100"), pause}
	case n < 38:
		return puts, []string{resource, history.Sometimes(r, 2, "size="+history.Pick(r, "16", "33", "64", "90", "90")), block, pause, twice}
	case n < 58:
		return observes, []string{resource, block, twice}
	case n < 68:
		return gets, []string{resource, block, pause, twice}
	case n < 74:
		return deletes, []string{resource, twice}
	case n < 80:
		return deregisters, []string{resource}
	case n < 84:
		return rejects, []string{resource}
	case n < 85:
		return discovers, nil
	case n < 99:
		return history.Pick(r, continues, continues, withholds, withholds, acknowledges), nil
	}
	return misses, nil
}
