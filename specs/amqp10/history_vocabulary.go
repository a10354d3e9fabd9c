package amqp10

import (
	"math/rand/v2"
	"slices"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// manners are the ways in which a history's frames may differ.
var manners = []history.Manner{
	{Verb: "connects", Key: "encoding", Values: []string{"wide", "padded", "symbolic", "extended", "sasl-extended", "empty-arrays", "lone-symbols", "typed"}},
	{Verb: "connects", Key: "open", Values: []string{"small-frames", "no-hostname", "other-locale", "largest", "one-channel", "pipelined", "after-other-layer"}},
	{Verb: "connects", Key: "high-numbers"},
	{Verb: "connects", Key: "narrow-window"},
	{Verb: "connects", Key: "ends-session"},
	{Verb: "connects", Key: "empty-frames"},
	{Verb: "connects", Key: "shared-names"},
	{Verb: "connects", Key: queues.HeartBeats, Timed: true},
	{Verb: "subscribes", Key: "session", Values: []string{"own", "ended"}},
	{Verb: "subscribes", Key: "source", Values: []string{"plain", "filtered"}},
	{Verb: "subscribes", Key: "pipelined"},
	{Verb: "subscribes", Key: "second"},
	{Verb: "subscribes", Key: "cumulative"},
	{Verb: "publishes", Key: "sections", Values: []string{"bare", "all", "wide"}},
	{Verb: "publishes", Key: "body", Values: []string{"value", "sequences", "two-data"}},
	{Verb: "publishes", Key: "typed", Values: typeNames()},
	{Verb: "publishes", Key: "priority", Values: []string{"0", "5", "9", "255"}},
	{Verb: "publishes", Key: "in-pieces"},
	{Verb: "publishes", Key: "after-abort", Values: []string{"plain", "with-payload", "with-more"}},
	{Verb: "publishes", Key: "second"},
	{Verb: "publishes", Key: "stopped"},
	{Verb: "publishes", Key: "resumed", Values: []string{"half-sent", "given-up", "accepted", "forgotten", "unheard"}},
	{Verb: "rejects", Key: "modified", Values: []string{"annotations", "undeliverable"}},
	{Verb: "disconnects", Key: "closing", Values: []string{"awaited", "with-error", "other-channel", "links-first"}},
}

// The verbs that only AMQP 1.0 has. None of them moves a message of the history's queues.
const (
	echoes    = "echoes"
	drains    = "drains"
	browses   = "browses"
	makesNode = "makes-node"
)

// ownSteps are those verbs, each with the option that it may have.
var ownSteps = []history.Manner{
	{Verb: echoes, Key: "state", Values: []string{"session", "links"}},
	{Verb: drains, Key: "queue", Values: []string{"a", "b", "c"}},
	{Verb: browses, Key: "queue", Values: []string{"a", "b", "c"}},
	{Verb: makesNode, Key: "as", Values: []string{"source", "target"}},
}

// A resumable client's receivers are suspended during a step that has this option, and then resumed in one of these ways.
var (
	suspendable = []string{"acknowledges", "rejects", "publishes"}
	resumptions = []string{"plain", "incomplete", "with-stranger"}
)

// features are what some verbs and options need.
var features = map[string]*specs.Setting{
	"begins": transactions, "resumed": resumption, "resumable": resumption, "suspended": resumption, browses: copyingLinks, makesNode: dynamicNodes,
}

func addOwnWords(v history.Vocabulary) {
	for _, step := range ownSteps {
		v[step.Verb] = map[string]history.Value{}
	}
	v.Allow(ownSteps)
	v["connects"]["resumable"] = history.Flag
	for _, verb := range suspendable {
		v[verb]["suspended"] = history.OneOf(resumptions...)
	}
}

type generator = func(*rand.Rand, *specs.Target) history.History

// withOwnSteps mixes AMQP 1.0's own steps into what a generator draws, as far as the target is known to have their features.
func withOwnSteps(draw generator) generator {
	return func(r *rand.Rand, t *specs.Target) history.History {
		h := draw(r, t)
		if r.IntN(5) == 0 {
			addSuspensions(r, h)
		}
		for _, own := range ownSteps {
			if r.IntN(6) == 0 {
				h = insertSome(r, h, own)
			}
		}
		unknown := func(word string) bool {
			feature := features[word]
			return feature != nil && feature != transactions && (t.Facts[feature.Key] != "true" || t.Values[feature.Key] == "false")
		}
		h = slices.DeleteFunc(h, func(step history.Step) bool { return unknown(step.Verb) })
		for i := range h {
			h[i].Options = slices.DeleteFunc(h[i].Options, func(o history.Option) bool { return unknown(o.Key) })
		}
		return h
	}
}

func addSuspensions(r *rand.Rand, h history.History) {
	way := history.Pick(r, resumptions...)
	for i, step := range h {
		switch {
		case step.Verb == "connects":
			h[i].Options = append(slices.Clip(step.Options), history.Option{Key: "resumable"})
		case slices.Contains(suspendable, step.Verb) && r.IntN(2) == 0:
			h[i].Options = append(slices.Clip(step.Options), history.Option{Key: "suspended", Value: way})
		}
	}
}

// insertSome has a few clients take a step, each straight after another of its own.
func insertSome(r *rand.Rand, h history.History, own history.Manner) history.History {
	option := history.Option{Key: own.Key, Value: history.Pick(r, own.Values...)}
	if own.Key == "queue" {
		option.Value = history.Pick(r, "a", "a", "b")
	}
	for range 3 {
		i := r.IntN(len(h))
		h = slices.Insert(h, i+1, history.Step{Client: h[i].Client, Verb: own.Verb, Options: []history.Option{option}})
	}
	return h
}
