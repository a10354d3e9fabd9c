package mqttsn

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"

	topics "github.com/mqdrill/mqdrill/codec/mqtt"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/covering"
	"github.com/mqdrill/mqdrill/specs/mqttsn/internal/checker"
)

// The verbs of a history.
const (
	verbConnects     = "connects"
	verbSubscribes   = "subscribes"
	verbUnsubscribes = "unsubscribes"
	verbPublishes    = "publishes"
	verbUpdatesWill  = "updates-will"
	verbWithholds    = "withholds" // it stops acknowledging what it gets
	verbAcknowledges = "acknowledges"
	verbSleeps       = "sleeps"
	verbWakes        = "wakes"
	verbOversleeps   = "oversleeps" // it sleeps briefly, and is lost
	verbPings        = "pings"
	verbDisconnects  = "disconnects"
)

func newHistories() *specs.Histories {
	qos := history.Between(0, 2)
	vocabulary := history.Vocabulary{
		verbConnects:     {"lasting": history.Flag, "will": topicName, "will-qos": qos},
		verbSubscribes:   {"filter": topicFilter, "qos": qos},
		verbUnsubscribes: {"filter": topicFilter},
		verbPublishes:    {"topic": topicName, "qos": qos, "count": history.Between(1, 20)},
		verbUpdatesWill:  {}, verbWithholds: {}, verbAcknowledges: {}, verbSleeps: {}, verbWakes: {}, verbOversleeps: {}, verbDisconnects: {}, verbPings: {},
	}
	vocabulary.Allow(manners)
	return &specs.Histories{Cites: checker.Routed, Draw: draw, Play: play, Vocabulary: vocabulary}
}

// manners are the ways in which a history's datagrams may differ, or go astray.
var manners = []history.Manner{
	{Verb: verbPublishes, Key: "form", Values: []string{"long-length", "unused-flags", "binary"}},
	{Verb: verbPublishes, Key: "repeats", Values: []string{"PUBLISH", "PUBREL"}, Slow: true},
	{Verb: verbPublishes, Key: "loses", Values: []string{"PUBLISH", "PUBREL"}, Slow: true},
	{Verb: verbPublishes, Key: "misses", Values: []string{"PUBACK", "PUBREC", "PUBCOMP"}, Slow: true},
	{Verb: verbSubscribes, Key: "misses", Values: []string{"PUBLISH", "PUBREL", "REGISTER"}, Slow: true},
	{Verb: verbConnects, Key: "misses", Values: []string{"CONNACK"}, Slow: true},
}

// plainTopic keeps to the characters and the length that every gateway takes.
var plainTopic = regexp.MustCompile(`^[A-Za-z0-9/+#]{1,16}$`)

func topicName(text string) error {
	if !plainTopic.MatchString(text) || sn.HasWildcard(text) {
		return errors.New("up to 16 letters, digits and slashes")
	}
	return nil
}

func topicFilter(text string) error {
	if !plainTopic.MatchString(text) || topics.V311.CheckFilter(text) != nil {
		return errors.New("a filter of up to 16 letters, digits, slashes and wildcards")
	}
	return nil
}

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

// draw returns a random walk of three clients, which may start from a story.
func draw(r *rand.Rand, t *specs.Target) (h history.History) {
	// Few histories may wait for a will, as they take ten times as long.
	if s := history.Pick(r, stories...); r.IntN(4) == 0 && (s.name != "will" || r.IntN(4) == 0) {
		s.tell(&h, history.Choose(r, s.dimensions))
	}
	names := []string{"ann", "bob", "pat"}
	latest, hurried := map[string]string{}, r.IntN(3) == 0
	for length := len(h) + 20 + r.IntN(12); len(h) < length; {
		name := history.Pick(r, names...)
		verb, options := drawStep(r, latest[name])
		if slices.Contains([]string{verbConnects, verbSleeps, verbDisconnects, verbOversleeps}, verb) {
			latest[name] = verb
		}
		if hurried {
			options = append(options, history.Sometimes(r, 2, history.Meanwhile))
		}
		h.Add(name, verb, options...)
	}
	h.Adorn(r, manners)
	return slices.DeleteFunc(h, func(step history.Step) bool {
		return slices.ContainsFunc(featuresOf(step), func(f *specs.Setting) bool { return t.Facts[f.Key] == "false" || t.Values.Text(f) == "false" })
	})
}

// drawStep draws a step that suits a client's latest change of state.
func drawStep(r *rand.Rand, latest string) (verb string, options []string) {
	topic, qos := history.Pick(r, "a", "a/b", "a/b", "a/c", "b/b"), "qos="+history.Pick(r, "0", "1", "1", "1", "2", "2")
	filter := "filter=" + history.Pick(r, "a", "a/b", "a/b", "a/+", "a/#", "+/b", "#")
	switch n := r.IntN(100); {
	case latest == verbSleeps && n < 65:
		return history.Pick(r, verbWakes, verbWakes, verbWakes, verbWakes, verbSleeps, verbDisconnects), nil
	case latest != verbConnects:
		return verbConnects, []string{history.Pick(r, "lasting", "lasting", "lasting", ""), history.Sometimes(r, 3, "will="+topic+" will-"+qos)}
	case n < 27:
		return verbSubscribes, []string{filter, qos}
	case n < 33:
		return verbUnsubscribes, []string{filter}
	case n < 72:
		return verbPublishes, []string{"topic=" + topic, qos, history.Sometimes(r, 5, "count=3")}
	case n < 87:
		return verbSleeps, nil
	case n < 99:
		return history.Pick(r, verbWithholds, verbWithholds, verbAcknowledges, verbUpdatesWill, verbPings, verbDisconnects, verbDisconnects), nil
	}
	return verbOversleeps, nil
}

// featuresOf returns the optional features that a step needs.
func featuresOf(step history.Step) (features []*specs.Setting) {
	for feature, needed := range map[*specs.Setting]bool{
		sleeping: step.Verb == verbSleeps || step.Verb == verbOversleeps, wills: step.Has("will"), willUpdates: step.Verb == verbUpdatesWill,
		profiles.FeatureWildcards: sn.HasWildcard(step.Text("filter")),
		profiles.FeatureQoS1:      step.Text("qos") == "1" || step.Text("will-qos") == "1",
		profiles.FeatureQoS2:      step.Text("qos") == "2" || step.Text("will-qos") == "2",
	} {
		if needed {
			features = append(features, feature)
		}
	}
	return features
}
