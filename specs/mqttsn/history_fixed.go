package mqttsn

import (
	"cmp"
	"fmt"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/covering"
	"github.com/mqdrill/mqdrill/specs/mqttsn/internal/checker"
)

// story is a kind of history, which its dimensions vary. In each, ann subscribes and sleeps, and bob listens beside her.
type story struct {
	name, promise string
	traits        specs.Traits
	dimensions    []history.Dimension
	tell          func(h *history.History, choice history.Choice)
}

var (
	byQoS    = history.Dimension{Name: "QoS", Values: []string{"1", "2"}}
	byFilter = history.Dimension{Name: "filter", Values: []string{"a/b", "a/+"}}
	byReturn = history.Dimension{Name: "it then", Values: []string{verbWakes, verbConnects}}
)

// gather connects ann and bob, with their subscriptions.
func gather(h *history.History, choice history.Choice) (qos string) {
	qos = "qos=" + cmp.Or(choice["QoS"], "1")
	h.Add("ann", verbConnects, "lasting")
	h.Add("ann", verbSubscribes, "filter="+cmp.Or(choice["filter"], "a/b"), qos)
	h.Add("bob", verbConnects)
	h.Add("bob", verbSubscribes, "filter=a/b", qos)
	return qos
}

func comeBack(h *history.History, choice history.Choice) {
	if choice["it then"] == verbConnects {
		h.Add("ann", verbConnects, "lasting")
	} else {
		h.Add("ann", verbWakes)
	}
}

var stories = []story{
	{"buffered", "gives a sleeping client what came for it", cites(checker.Buffered, checker.Fetched, checker.FetchedOnLogin), []history.Dimension{
		{Name: "before it", Values: []string{"nothing", "a waking", "a resumed session", "an unanswered message", "a second subscription"}}, byQoS, byFilter, byReturn,
	}, func(h *history.History, choice history.Choice) {
		qos := gather(h, choice)
		h.Add("pat", verbConnects)
		switch choice["before it"] {
		case "a waking":
			h.Add("ann", verbSleeps)
			h.Add("pat", verbPublishes, "topic=a/b", qos)
			h.Add("ann", verbWakes)
		case "a resumed session":
			h.Add("pat", verbPublishes, "topic=a/b", qos)
			h.Add("ann", verbDisconnects)
			h.Add("ann", verbConnects, "lasting")
		case "an unanswered message":
			h.Add("ann", verbWithholds)
			h.Add("pat", verbPublishes, "topic=a/b", qos)
		case "a second subscription":
			h.Add("ann", verbSubscribes, "filter=a/c", qos)
		}
		if choice["before it"] != "a waking" {
			h.Add("ann", verbSleeps)
		}
		h.Add("pat", verbPublishes, "topic=a/c", qos)
		h.Add("pat", verbPublishes, "topic=a/b count=2", qos)
		comeBack(h, choice)
	}},
	{"queued", "keeps messages for a stored session", cites(checker.Stored, checker.Resumed), []history.Dimension{
		{Name: "it left", Values: []string{"while active", "from its sleep"}}, byQoS, byFilter,
	}, func(h *history.History, choice history.Choice) {
		qos := gather(h, choice)
		if choice["it left"] == "from its sleep" {
			h.Add("ann", verbSleeps)
			h.Add("bob", verbPublishes, "topic=a/b", qos)
		}
		h.Add("ann", verbDisconnects)
		h.Add("bob", verbPublishes, "topic=a/b count=2", qos)
		h.Add("ann", verbConnects, "lasting")
		h.Add("bob", verbPublishes, "topic=a/b", qos)
	}},
	{"ended", "buffers nothing for a subscription that has ended", cites(checker.Unsubscribed, checker.Cleaned), []history.Dimension{
		{Name: "ended by", Values: []string{"UNSUBSCRIBE", "CleanSession in its sleep"}}, byFilter, byReturn,
	}, func(h *history.History, choice history.Choice) {
		qos := gather(h, choice)
		if choice["ended by"] == "UNSUBSCRIBE" {
			h.Add("ann", verbUnsubscribes, "filter="+choice["filter"])
		} else {
			h.Add("ann", verbSleeps)
			h.Add("ann", verbConnects)
		}
		h.Add("ann", verbSubscribes, "filter=c", qos)
		h.Add("ann", verbSleeps)
		h.Add("bob", verbPublishes, "topic=c", qos)
		h.Add("bob", verbPublishes, "topic=a/b", qos)
		comeBack(h, choice)
	}},
	{"will", "gives a sleeping client the will of one that oversleeps", cites(checker.Overslept, checker.Fetched).Takes(untilLost), []history.Dimension{
		{Name: "the will was", Values: []string{"given", "kept in a sleep", "replaced in a sleep", "updated"}}, byQoS, byFilter,
	}, func(h *history.History, choice history.Choice) {
		will := "will=a/b will-" + gather(h, choice)
		h.Add("pat", verbConnects, "lasting", will)
		switch choice["the will was"] {
		case "kept in a sleep":
			h.Add("pat", verbSleeps)
			h.Add("pat", verbWakes)
			h.Add("pat", verbConnects, "lasting")
		case "replaced in a sleep":
			h.Add("pat", verbSleeps)
			h.Add("pat", verbConnects, "lasting", will)
		case "updated":
			h.Add("pat", verbUpdatesWill)
		}
		h.Add("ann", verbSleeps)
		h.Add("pat", verbOversleeps)
		h.Add("ann", verbWakes)
	}},
}

// Most bugs need two features at once, or a third step. For each story, every pair of its dimensions' values occurs in one spec.
var _ = describe("Histories", func() {
	var fixed []covering.History
	for _, s := range stories {
		for i, choice := range history.Cover(s.dimensions) {
			var h history.History
			s.tell(&h, choice)
			title := s.promise + " (" + history.Describe(s.dimensions, choice) + ")"
			fixed = append(fixed, covering.History{Slug: fmt.Sprintf("history/%s/%02d", s.name, i+1), Title: title, Traits: s.traits.CleanLink(), Steps: h.Lines()})
		}
	}
	covering.Add(dsl, fixed)
})
