package mqttsn

import (
	"cmp"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/covering"
	"github.com/mqdrill/mqdrill/specs/mqttsn/internal/checker"
)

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

// In each story, ann subscribes and sleeps, and bob listens beside her.
var stories = []covering.Story{
	{Name: "buffered", Promise: "gives a sleeping client what came for it", Traits: cites(checker.Buffered, checker.Fetched, checker.FetchedOnLogin), Dimensions: []history.Dimension{
		{Name: "before it", Values: []string{"nothing", "a waking", "a resumed session", "an unanswered message", "a second subscription"}}, byQoS, byFilter, byReturn,
	}, Tell: func(h *history.History, choice history.Choice) {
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
	{Name: "queued", Promise: "keeps messages for a stored session", Traits: cites(checker.Stored, checker.Resumed), Dimensions: []history.Dimension{
		{Name: "it left", Values: []string{"while active", "from its sleep"}}, byQoS, byFilter,
	}, Tell: func(h *history.History, choice history.Choice) {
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
	{Name: "ended", Promise: "buffers nothing for a subscription that has ended", Traits: cites(checker.Unsubscribed, checker.Cleaned), Dimensions: []history.Dimension{
		{Name: "ended by", Values: []string{"UNSUBSCRIBE", "CleanSession in its sleep"}}, byFilter, byReturn,
	}, Tell: func(h *history.History, choice history.Choice) {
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
	{Name: "will", Promise: "gives a sleeping client the will of one that oversleeps", Traits: cites(checker.Overslept, checker.Fetched).Takes(untilLost), Dimensions: []history.Dimension{
		{Name: "the will was", Values: []string{"given", "kept in a sleep", "replaced in a sleep", "updated"}}, byQoS, byFilter,
	}, Tell: func(h *history.History, choice history.Choice) {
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
	covering.Add(dsl, covering.Tell(stories, func(traits specs.Traits, _ history.History) specs.Traits { return traits.CleanLink() }))
})
