package mqttsn

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/specs"
)

var cast = []string{"ann", "bob", "pat"}

// walk draws one history. Each has only some of the features, so that those meet often, and a fault in one does not hide the rest.
type walk struct {
	history.History
	r      *rand.Rand
	t      *specs.Target
	latest map[string]string // each client's latest change of state
	topics []string
	lent   string // the kind of topic that it uses beside its own, or ""

	hurried, retains, refuses, searches, takesOver bool
}

// draw returns a random walk of three clients, which may start from a story.
func draw(r *rand.Rand, t *specs.Target) history.History {
	w := &walk{r: r, t: t, latest: map[string]string{}, topics: []string{"a", "a/b", "a/b", "a/c", "b/b"}}
	w.hurried, w.retains, w.refuses, w.takesOver = w.oneIn(3), w.oneIn(4), w.oneIn(8), w.oneIn(8)
	w.searches = w.oneIn(8)
	if w.oneIn(3) {
		w.topics = []string{"a/b", "a/b", "a/c"}
	}
	if topic := history.Pick(r, shortTopicName, predefinedTopic); w.oneIn(6) && t.Values.Text(topic.fixture) != "" {
		w.lent = topic.kind.String()
	}
	// Few histories may wait for a timer or have hundreds of messages, as they take ten times as long.
	timed, large := w.oneIn(7), w.oneIn(60) && t.Loopback()
	switch s := history.Pick(r, stories...); {
	case timed || large || w.retains: // somebody has to see what is routed
		w.add("ann", verbConnects, "lasting")
		w.add("ann", verbSubscribes, "filter=#", "qos="+history.Pick(r, "1", "2"))
	case w.oneIn(3) && s.Name != "will":
		s.Tell(&w.History, history.Choose(r, s.Dimensions))
	}
	steps := 20 + r.IntN(12)
	turn := r.IntN(steps)
	for i := range steps {
		switch {
		case i == turn && timed:
			w.passTime(history.Pick(r, "bob", "pat"))
		case i == turn && large:
			w.load(history.Pick(r, "bob", "pat"))
		default:
			w.step(history.Pick(r, cast...))
		}
	}
	w.Adorn(r, manners)
	if t.Values.On(forwarders) && w.oneIn(8) {
		w.mark("forwarded", cast[r.IntN(2):])
	}
	if w.oneIn(40) {
		w.mark("long-id", cast[:longIDs])
	}
	lacked := func(feature *specs.Setting) bool { return t.KnownToLack(feature.Key) }
	return slices.DeleteFunc(w.History, func(step history.Step) bool { return slices.ContainsFunc(featuresOf(step), lacked) })
}

func (w *walk) oneIn(n int) bool { return w.r.IntN(n) == 0 }

func (w *walk) add(name, verb string, options ...string) {
	if slices.Contains([]string{verbConnects, verbSleeps, verbDisconnects, verbOversleeps, verbFallsSilent}, verb) {
		w.latest[name] = verb
	}
	if w.hurried {
		options = append(options, history.Sometimes(w.r, 2, history.Meanwhile))
	}
	w.Add(name, verb, options...)
}

// mark gives an option to each CONNECT of some clients.
func (w *walk) mark(option string, names []string) {
	for i, step := range w.History {
		if step.Verb == verbConnects && slices.Contains(names, step.Client) {
			w.History[i].Options = append(step.Options, history.Option{Key: option})
		}
	}
}

func (w *walk) topic() string { return history.Pick(w.r, w.topics...) }
func (w *walk) qos() string   { return "qos=" + history.Pick(w.r, "0", "1", "1", "1", "2", "2") }

func (w *walk) filter() string {
	if w.lent != "" && w.oneIn(2) {
		return "on=" + w.lent
	}
	return "filter=" + history.Pick(w.r, "a", "a/b", "a/b", "a/+", "a/#", "+/b", "#")
}

func (w *walk) will() string {
	will := "will=" + w.topic() + " will-" + w.qos()
	if w.retains && w.oneIn(2) {
		will += " will-retain"
	}
	return will
}

// step adds one that suits a client's latest change of state.
func (w *walk) step(name string) {
	r, latest := w.r, w.latest[name]
	switch n := r.IntN(100); {
	case latest == verbSleeps && n < 65:
		w.add(name, history.Pick(r, verbWakes, verbWakes, verbWakes, verbWakes, verbSleeps, verbDisconnects))
	case w.searches && w.oneIn(8):
		w.search(name)
	case w.lent != "" && w.t.Values.On(minusOne) && w.oneIn(6):
		w.add(name, verbPublishes, "on="+w.lent, "qos=-1", history.Sometimes(r, 2, "insists"))
	case latest != verbConnects:
		w.connect(name)
	case w.takesOver && w.oneIn(8):
		w.connect(name, "again", history.Sometimes(r, 2, "moved"))
	case w.refuses && w.oneIn(10):
		w.add(name, verbRejects, "topic="+w.topic())
	case w.refuses && w.oneIn(10):
		w.add(name, verbForgets)
	case w.retains && w.oneIn(15):
		w.add(name, verbClears, "topic="+w.topic())
	case n < 27:
		w.add(name, verbSubscribes, w.filter(), w.qos())
	case n < 33:
		w.add(name, verbUnsubscribes, w.filter())
	case n < 72:
		w.publish(name)
	case n < 87:
		w.add(name, verbSleeps)
	case n < 91:
		w.add(name, verbWithholds, history.Sometimes(r, 2, "only="+history.Pick(r, "REGISTER", "PUBLISH", "PUBREL")))
	case n < 93:
		w.changeWill(name)
	default:
		w.add(name, history.Pick(r, verbAcknowledges, verbPings, verbDisconnects, verbDisconnects))
	}
}

func (w *walk) search(name string) {
	switch {
	case w.t.Group.Address.IsValid() && w.t.Values.On(multicast) && w.oneIn(2):
		w.add(name, verbSearches, "in-group")
	case w.t.Values.On(discovery) || w.t.Facts[discovery.Key] == "true":
		w.add(name, verbSearches)
	}
}

func (w *walk) connect(name string, options ...string) {
	will := history.Pick(w.r, w.will(), w.will(), w.will(), w.will(), "empty-will")
	w.add(name, verbConnects, append(options, history.Pick(w.r, "lasting", "lasting", "lasting", ""), history.Sometimes(w.r, 3, will))...)
}

func (w *walk) publish(name string) {
	qos := w.qos()
	options := []string{"topic=" + w.topic(), qos, history.Sometimes(w.r, 5, "count=3")}
	switch {
	case w.lent != "" && w.oneIn(2):
		options[0] = "on=" + w.lent
	case w.retains && w.oneIn(2):
		options = append(options, "retain")
	case qos == "qos=0":
		options = append(options, history.Sometimes(w.r, 4, "insists"))
	}
	w.add(name, verbPublishes, options...)
}

func (w *walk) changeWill(name string) {
	if w.oneIn(3) {
		w.add(name, verbDeletesWill)
	} else {
		w.add(name, verbUpdatesWill, history.Sometimes(w.r, 2, w.will()))
	}
}

// passTime has a client leave a will, perhaps change it, and then live with a short period, or lets the gateway's retry timer run out.
func (w *walk) passTime(name string) {
	r := w.r
	w.add(name, verbDisconnects)
	w.add(name, verbConnects, "lasting", w.will())
	if retry := w.t.Values.Duration(retryTime); w.oneIn(8) && retry <= 20*time.Second {
		w.add("ann", verbWithholds, "only="+history.Pick(r, "REGISTER", "PUBLISH", "PUBREL", "PUBREL"))
		w.add(name, verbPublishes, "topic="+w.topic(), "qos="+history.Pick(r, "1", "2", "2"))
		w.add(name, history.Waits, fmt.Sprint("seconds=", int(retry/time.Second)+1))
		w.add("ann", verbAcknowledges)
		return
	}
	for range r.IntN(3) {
		if w.oneIn(2) {
			w.changeWill(name)
		} else {
			w.step(name)
		}
	}
	if w.oneIn(2) {
		w.add(name, history.Pick(r, verbDisconnects, verbSleeps))
		w.connect(name, fmt.Sprint("keep-alive=", shortPeriod))
	} else {
		w.add(name, verbSleeps, history.Sometimes(r, 2, fmt.Sprint("duration=", shortPeriod+r.IntN(2))))
	}
	if w.oneIn(3) {
		w.add(name, verbStays, "by="+history.Pick(r, verbPings, verbPublishes, verbSubscribes))
	}
	switch {
	case w.oneIn(6):
		w.add(name, verbDisconnects)
		w.add(name, history.Waits, fmt.Sprint("seconds=", 2*shortPeriod))
	case w.latest[name] == verbSleeps || w.oneIn(4):
		w.add(name, verbOversleeps)
	default:
		w.add(name, verbFallsSilent)
	}
}

// load has a client send more messages, on one topic or on as many, than one octet counts.
func (w *walk) load(name string) {
	const count = "count=320"
	w.connect(name)
	w.add("ann", verbConnects, "lasting")
	spread := history.Sometimes(w.r, 2, "spread")
	if spread != "" && w.oneIn(2) {
		w.add(name, verbSubscribes, count, "qos=1")
	}
	if w.oneIn(3) {
		w.add("ann", verbSleeps)
	}
	w.add(name, verbPublishes, count, spread, "qos="+history.Pick(w.r, "1", "2"))
	w.add("ann", verbWakes)
}

// featuresOf returns the optional features that a step needs.
func featuresOf(step history.Step) (features []*specs.Setting) {
	need := func(feature *specs.Setting, needed bool) {
		if needed {
			features = append(features, feature)
		}
	}
	need(sleeping, step.Verb == verbSleeps || step.Verb == verbOversleeps)
	need(wills, step.Has("will") || step.Has("empty-will"))
	need(willUpdates, step.Verb == verbUpdatesWill || step.Verb == verbDeletesWill)
	need(forwarders, step.Has("forwarded"))
	need(minusOne, step.Text("qos") == "-1")
	need(profiles.FeatureRetain, step.Has("retain") || step.Has("will-retain") || step.Verb == verbClears)
	need(profiles.FeatureWildcards, sn.HasWildcard(step.Text("filter")))
	need(profiles.FeatureQoS1, step.Text("qos") == "1" || step.Text("will-qos") == "1" || step.Verb == verbClears || step.Verb == verbStays)
	need(profiles.FeatureQoS2, step.Text("qos") == "2" || step.Text("will-qos") == "2")
	return features
}
