package queues

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
)

// draw returns a random walk, which may start with a plot.
func (p *Protocol) draw(r *rand.Rand, t *specs.Target) history.History {
	w := &walk{
		r: r, online: map[string]bool{}, open: map[string]bool{}, hurried: r.IntN(3) == 0, routes: p.has(binds) && r.IntN(2) == 0, timed: r.IntN(12) == 0,
		names: []string{"ann", "bob", "cat", "dan"}[:2+r.IntN(3)], queues: []string{"", "", "queue=b"}[:2+r.IntN(2)],
	}
	w.chooseThemes(p, t)
	if r.IntN(4) == 0 {
		plot := history.Pick(r, p.plots()...)
		// Few histories may wait for a timer, as they take a hundred times as long.
		if h := p.history(plot, history.Choose(r, plot.dimensions)); h.Waiting() == 0 || r.IntN(4) == 0 {
			w.History, w.names = h, h.Clients()
		}
	} else if p.has(declares) && r.IntN(3) == 0 {
		w.Add("ann", connects)
		w.Add("ann", declares, pick(w.timed, w.sometimes(2, "ttl=1"), ""), w.sometimes(3, "limit="+history.Pick(r, "1", "3")), history.Pick(r, "", "dead-letters", "dead-letters"))
		w.deadLetters = true
	}
	if w.has("priorities") || w.has("server-named") {
		w.declareAll()
	}
	for length := len(w.History)/2 + 24 + r.IntN(12); len(w.History) < length; {
		w.step()
	}
	h := without(w.History, func(word string) bool {
		feature := p.Features[word]
		return p.lacks(word) || feature != nil && (!p.extends(t) || cmp.Or(t.Values[feature.Key], t.Facts[feature.Key]) == "false")
	})
	if t.Loopback() {
		h.Enlarge(r, publishes)
	}
	h.Adorn(r, p.manners())
	return h
}

// walk uses few names and queues, so that its steps often meet.
type walk struct {
	history.History
	r                          *rand.Rand
	hurried                    bool // many of its steps overlap
	routes, deadLetters, timed bool
	names, queues              []string
	online, open               map[string]bool // who is connected, and who has begun a transaction
	themes, exchanges          []string
}

// themes are the words that only one history in so many has. Those that common brokers refuse are the rarest, as a refusal ends it.
var themes = []struct {
	word  string
	oneIn int
}{
	{deletes, 4}, {counts, 5}, {"on", 4}, {"mandatory", 5}, {"priorities", 6}, {"server-named", 8}, {"consumers", 10},
	{pauses, 20}, {"no-local", 20}, {"prefetch-size", 25}, {"resend", 15},
}

func (w *walk) chooseThemes(p *Protocol, t *specs.Target) {
	for _, theme := range themes {
		if p.has(theme.word) && w.r.IntN(theme.oneIn) == 0 {
			w.themes = append(w.themes, theme.word)
		}
	}
	if w.routes {
		all := []string{"direct", "fanout", "topic", "topic", Headers, pick(p.extends(t), "direct", Nameless)}
		w.exchanges = []string{history.Pick(w.r, all...), history.Pick(w.r, all...)}
	}
}

func (w *walk) has(theme string) bool { return slices.Contains(w.themes, theme) }

// themed returns an option every other time, if its key is one of the history's themes.
func (w *walk) themed(key string, values ...string) string {
	if !w.has(key) {
		return ""
	}
	if len(values) > 0 {
		key += "=" + history.Pick(w.r, values...)
	}
	return w.sometimes(2, key)
}

// declaration returns the options of a queue, which only its first declaration and one after a deletion heed.
func (w *walk) declaration() string {
	return pick(w.has("priorities"), "priorities ", "") + pick(w.has("server-named"), "server-named", "")
}

func (w *walk) declareAll() {
	w.Add(w.names[0], connects)
	for _, queue := range []string{"", "queue=b"} {
		w.Add(w.names[0], declares, queue, w.declaration())
	}
}

// manage takes a step that one of the history's themes calls for, and reports whether there was one.
func (w *walk) manage(name, queue, source string) bool {
	switch theme := history.Pick(w.r, w.themes...); {
	case theme == deletes && w.r.IntN(3) == 0:
		w.Add(name, declares, queue, w.declaration())
	case theme == deletes:
		if w.routes && w.r.IntN(3) == 0 {
			queue = strings.Replace(w.exchange(), Nameless, "direct", 1)
		}
		w.Add(name, deletes, queue)
	case theme == counts:
		w.Add(name, counts, source)
	case theme == pauses:
		w.Add(name, history.Pick(w.r, pauses, resumes))
	case theme == "resend":
		w.Add(name, recovers, "resend")
	default:
		return false
	}
	return true
}

func (w *walk) sometimes(times int, option string) string {
	return history.Sometimes(w.r, times, option)
}

func (w *walk) step() {
	r := w.r
	name, queue := history.Pick(r, w.names...), history.Pick(r, w.queues...)
	source := pick(w.deadLetters && r.IntN(4) == 0, "queue=a"+deadSuffix, queue)
	some := w.sometimes(2, "count="+history.Pick(r, "1", "2", "3")) + " " + w.sometimes(3, "newest")
	add := func(verb string, options ...string) {
		w.Add(name, verb, append(options, pick(w.hurried, w.sometimes(2, history.Meanwhile), ""))...)
	}
	switch n := r.IntN(100); {
	case !w.online[name]:
		w.online[name] = true
		add(connects, w.sometimes(2, "prefetch="+history.Pick(r, "1", "2", "3")), w.sometimes(3, "confirms"),
			w.themed("on", w.names...), w.themed("prefetch-size", "10", "100", "4000"), pick(w.has(deletes), w.sometimes(2, "notified"), ""))
		if r.IntN(2) == 0 {
			add(withholds)
		}
	case w.themes != nil && r.IntN(5) == 0 && w.manage(name, queue, source):
	case w.routes && r.IntN(6) == 0:
		w.bind(name, queue)
	case w.timed && r.IntN(20) == 0:
		w.Add(name, history.Waits, "seconds=3")
	case w.open[name] && r.IntN(5) == 0:
		w.open[name] = false
		add(history.Pick(r, commits, commits, aborts))
	case n < 18:
		add(subscribes, source, history.Pick(r, "", "", "auto", "cumulative", "cumulative"), w.themed("no-local"), w.themed("consumers", "2", "3"))
	case n < 23:
		add(unsubscribes, source)
	case n < 50:
		add(publishes, w.publishOptions(queue)...)
	case n < 53:
		add(withholds)
	case n < 62:
		add(acknowledges, some)
	case n < 70:
		add(rejects, some, history.Pick(r, "", "failed", "discard", "discard"))
	case n < 81:
		w.open[name] = true
		add(begins)
	case n < 84:
		add(commits)
	case n < 89:
		add(gets, source, w.sometimes(4, "auto"))
	case n < 91:
		add(recovers)
	case n < 93:
		add(purges, queue)
	default:
		w.online[name] = false
		add(history.Pick(r, disconnects, disconnects, isCut, isReset))
	}
}

// bind adds a binding, or removes one that an earlier step made.
func (w *walk) bind(name, queue string) {
	made := slices.DeleteFunc(slices.Clone(w.History), func(s history.Step) bool { return s.Verb != binds })
	if len(made) > 0 && w.r.IntN(3) == 0 {
		w.History = append(w.History, history.Step{Client: name, Verb: unbinds, Options: slices.Clone(history.Pick(w.r, made...).Options)})
		return
	}
	exchange, key := w.exchange(), history.Pick(w.r, "x", "x.y", "a")
	switch exchange {
	case "exchange=topic":
		key = history.Pick(w.r, "x", "x.y", "*", "#", "x.*", "x.#", "#.y", "*.*", "x.#.y", "#.#")
	case "exchange=" + Headers:
		key = history.Pick(w.r, "x", "x.y", "y.y", "*", "x.*", "y.*", "x.#", "#.y", "x.#.y") + " " + w.sometimes(2, "any")
	}
	w.Add(name, binds, queue, exchange, "key="+key)
}

func (w *walk) exchange() string {
	return "exchange=" + history.Pick(w.r, w.exchanges...)
}

func (w *walk) publishOptions(queue string) []string {
	r := w.r
	if w.routes && r.IntN(3) > 0 {
		queue = w.exchange() + " key=" + history.Pick(r, "x", "x", "x.y", "x.y", "y", "x.z.y", "X", "a")
	}
	return []string{
		queue, w.sometimes(2, "count="+history.Pick(r, "2", "3", "5")), w.sometimes(4, "header"), w.sometimes(4, "durable"), w.sometimes(8, "presettled"),
		w.sometimes(15, "length="+history.Pick(r, "255", "256", "3000", "9000", "140000")), w.sometimes(8, "binary"), pick(w.timed, w.sometimes(3, "ttl="+history.Pick(r, "1", "600")), ""),
		w.themed("mandatory"), pick(w.has("priorities"), w.sometimes(3, "urgent"), ""),
	}
}
