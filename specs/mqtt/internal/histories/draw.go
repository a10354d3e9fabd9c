package histories

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
)

// The few names and topics that a random history uses, so that its steps often meet.
var (
	names   = []string{"ann", "bob", "cat", "dan"}
	topics  = []string{"a", "a", "a/b", "a/b", "a/b", "a/", "a/b/c", "b/b", "A/b", "a//b"}
	filters = []string{"a", "a/b", "a/b", "a/#", "a/+", "+/b", "#", "+", "+/+", "a/b/#", "a/+/b", "a/", "+/#", "b/b"}

	// lookalikes are topics that a broker might take for one another.
	lookalikes = []string{"a", "a%20", "%EF%BB%BFa", "a.b", "a/b", "é", "ê"}
)

// drawFor returns the generator of a version. A history is a path with random values, or a random walk.
func drawFor(v mqtt.Version) func(*rand.Rand, *specs.Target) history.History {
	paths, manners := pathsOf(v), mannersOf(v)
	return func(r *rand.Rand, t *specs.Target) history.History {
		w := &walk{r: r, v5: v == mqtt.V5, online: map[string]bool{}, names: names[:2+r.IntN(len(names)-1)], hurried: r.IntN(3) == 0}
		w.chooseTheme()
		if w.theme == plain && r.IntN(3) == 0 {
			p := history.Pick(r, paths...)
			// Few histories may wait for a timer, as they take a hundred times as long.
			if h := p.history(v, history.Choose(r, p.allDimensions(v))); h.Waiting() == 0 || r.IntN(4) == 0 {
				w.History, w.names = h, h.Clients()
				w.Adorn(r, overlaps)
			}
		}
		for length := 20 + r.IntN(12); len(w.History) < length; {
			w.step()
		}
		if t.Loopback() {
			w.Enlarge(r, publishes)
		}
		w.Adorn(r, manners)
		return within(v, w.History, t)
	}
}

// overlaps make some of a path's steps concurrent.
var overlaps = []history.Manner{{Verb: connects, Key: history.Meanwhile}, {Verb: subscribes, Key: history.Meanwhile}, {Verb: publishes, Key: history.Meanwhile}}

// theme is what a walk does much more of than others, so that its rarer steps meet too.
type theme int

const (
	plain theme = iota
	retaining
	sharing
	resembling // its topics are lookalikes
	timing     // its timers are short, and it waits for them
)

func (w *walk) chooseTheme() {
	w.topics, w.filters = topics, filters
	switch n := w.r.IntN(100); {
	case n < 10:
		w.theme = retaining
	case n < 20 && w.v5:
		w.theme = sharing
	case n >= 20 && n < 25:
		w.theme, w.topics, w.filters = resembling, lookalikes, lookalikes
		return
	case n >= 25 && n < 30:
		w.theme = timing
	default:
		return
	}
	w.topics, w.filters = []string{"a/b"}, []string{"a/b", "a/b", "a/#"}
}

// oneIn returns how rare something is: not very, in a walk of its theme.
func (w *walk) oneIn(times int, its theme) int {
	if w.theme == its {
		return 2
	}
	return times
}

// within takes out what needs a feature that the target lacks.
func within(v mqtt.Version, h history.History, t *specs.Target) history.History {
	for i := range h {
		h[i].Options = slices.DeleteFunc(h[i].Options, func(o history.Option) bool {
			switch o.Key {
			case "client-id":
				return len(t.Profile.Limits.ClientIDPool) > 0
			case "authenticates":
				return t.Values[fixtureAuthMethod] == "" || t.KnownToLack(featureAuth)
			case "asks-for-more": // only 5.0 says that a broker without QoS 2 must grant less
				return v != mqtt.V5 && t.KnownToLack(featureQoS2)
			}
			return t.KnownToLack(featureOf(v, o))
		})
	}
	return h
}

type walk struct {
	history.History
	r                      *rand.Rand
	v5                     bool
	hurried                bool // many of its steps overlap
	theme                  theme
	names, topics, filters []string
	online                 map[string]bool
}

func (w *walk) sometimes(times int, option string) string {
	return history.Sometimes(w.r, times, option)
}

// sometimes5 is for an option of 5.0, with any of some values.
func (w *walk) sometimes5(times int, key string, values ...int) string {
	if !w.v5 {
		return ""
	}
	if values != nil {
		key += "=" + strconv.Itoa(history.Pick(w.r, values...))
	}
	return w.sometimes(times, key)
}

func (w *walk) qos(key string) string { return key + "=" + history.Pick(w.r, "0", "1", "1", "2", "2") }

func (w *walk) step() {
	r := w.r
	name := history.Pick(r, w.names...)
	add := func(verb string, options ...string) {
		if w.hurried {
			options = append(options, w.sometimes(2, history.Meanwhile))
		}
		w.Add(name, verb, options...)
	}
	switch n := r.IntN(100); {
	case w.theme == timing && len(w.History) > 8 && w.Waiting() < 5*time.Second && r.IntN(8) == 0:
		w.Add(name, history.Waits, "seconds="+history.Pick(r, "2", "2", "3", "3", "4", "13"))
	case w.theme == timing && n < 2:
		w.online[name] = false
		w.Add(name, connects, append(w.connectOptions(), "silent")...)
	case !w.online[name] && r.IntN(3) == 0: // it stays away for a while
	case !w.online[name] || n < 5:
		w.online[name] = true
		add(connects, w.connectOptions()...)
	case n < 27:
		add(subscribes, "filter="+history.Pick(r, w.filters...), w.qos("qos"), w.sometimes(6, "first="+history.Pick(r, w.filters...)), w.sometimes5(w.oneIn(6, sharing), "share=g"),
			w.sometimes5(6, "no-local"), w.sometimes5(6, "as-published"), w.sometimes5(6, "handling", 1, 2), w.sometimes5(3, "id", 1, 2, 200, 20000))
	case n < 33:
		add(unsubscribes, append(w.subscribedBy(name), w.sometimes(4, "first="+history.Pick(r, w.filters...)))...)
	case n < 34:
		add(pings)
	case n < 74:
		add(publishes, w.publishOptions()...)
	case n < 81:
		add(withholds, w.sometimes(4, "only=pubcomp"))
	case n < 86:
		add(acknowledges, w.sometimes(2, "count=1"))
	case n < 92:
		w.online[name] = false
		add(disconnects, w.sometimes5(4, "with-will"), w.sometimes5(8, "expiry", 0, 1))
	default:
		w.online[name] = false
		add(history.Pick(r, isCut, isCut, isReset))
	}
}

func (w *walk) connectOptions() []string {
	options := []string{w.sometimes5(4, "receive-maximum", 1, 2, 3), w.sometimes5(12, "packet-size", 200), w.sometimes5(5, "aliases", 1, 3)}
	options = append(options, w.sometimes(2, "ids="+history.Pick(w.r, "reused", "high")), w.sometimes5(4, "uses-aliases"), w.sometimes5(6, "spells-out"))
	if w.r.IntN(3) > 0 {
		options = append(options, "lasting", w.sometimes5(8, "fresh"), w.sometimes5(w.oneIn(10, timing), "expiry", 0, 2, 2))
	}
	if w.r.IntN(3) == 0 {
		options = append(options, "will="+history.Pick(w.r, w.topics...), w.qos("will-qos"), w.sometimes(6, "will-retain"),
			w.sometimes5(6, "will-delay", 1, 60, 60, 60), w.sometimes5(4, "will-properties"))
	}
	return options
}

func (w *walk) publishOptions() []string {
	r := w.r
	options := []string{
		"topic=" + history.Pick(r, w.topics...), w.qos("qos"), w.sometimes5(5, "properties"), w.sometimes5(w.oneIn(10, timing), "expiry", 1, 1, 600),
		w.sometimes(5, "count="+history.Pick(r, "2", "3", "6")), w.sometimes(20, "cut="+history.Pick(r, cuts...)),
		w.sometimes(12, "length="+history.Pick(r, "127", "128", "200", "200", "300", "17000")),
	}
	options = append(options, w.sometimes(60, "split"), w.sometimes(40, "empty"))
	if r.IntN(w.oneIn(8, retaining)) == 0 {
		options = append(options, "retain", w.sometimes(5, "empty"))
	}
	return options
}

// subscribedBy returns the options that name one of a client's earlier subscriptions, or else some filter.
func (w *walk) subscribedBy(name string) []string {
	choices := [][]string{{"filter=" + history.Pick(w.r, w.filters...)}}
	for _, step := range w.History {
		if step.Client == name && step.Verb == subscribes {
			choice := []string{"filter=" + step.Text("filter")}
			if step.Has("share") {
				choice = append(choice, "share="+step.Text("share"))
			}
			choices = append(choices, choice, choice)
		}
	}
	return history.Pick(w.r, choices...)
}
