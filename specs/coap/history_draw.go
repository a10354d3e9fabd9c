package coap

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
)

// walk is one random history in the making.
type walk struct {
	r     *rand.Rand
	t     *specs.Target
	h     history.History
	names []string
}

// strand adds a few steps of one kind. A history has only some of the strands, so that a fault in one does not hide the rest.
type strand struct {
	oneIn   int
	applies bool
	add     func()
}

// draw returns a random walk, which may start from a story.
func draw(r *rand.Rand, t *specs.Target) history.History {
	w := &walk{r: r, t: t, names: []string{"ann", "bob", "pat", "cat"}[:2+r.IntN(3)]}
	answersSeparately := t.Values.Text(separatePath) != "" && !t.KnownToLack(separately.Key)
	lists := t.Values.Text(discovery) != "false" // that a hello has found no list may be a fault
	forwards := t.Datagram() && (t.Facts[proxying.Key] == "true" || t.Values.On(proxying))
	var chosen []func()
	for _, s := range []strand{
		{5, true, w.conditional},
		{8, true, w.large},
		{8, true, w.posting},
		{6, lists, w.reading},
		{4, true, w.signalling},
		{30, answersSeparately, w.waitingForOne},
		{2, forwards, w.proxying},
	} {
		if s.applies && r.IntN(s.oneIn) == 0 {
			chosen = append(chosen, s.add)
		}
	}

	// One history in eight writes nothing, and so suits any server.
	writes := r.IntN(8) > 0 || !lists
	if writes {
		w.open(answersSeparately)
	} else {
		chosen = []func(){w.reading, w.signalling}
	}
	if !writes && forwards {
		chosen = append(chosen, w.proxying, w.proxying, w.proxying)
	}
	opening := len(w.h)
	for length := opening/2 + 16 + r.IntN(12); len(w.h) < length; {
		if !writes || len(chosen) > 0 && r.IntN(2) == 0 {
			history.Pick(r, chosen...)()
		} else {
			w.common()
		}
	}
	if r.IntN(3) == 0 {
		w.hurry(opening)
	}
	if r.IntN(30) == 0 {
		var pause history.History
		pause.Add("pat", history.Waits, seconds(time.Duration(2+r.IntN(7))*time.Second))
		w.h = slices.Insert(w.h, 1+r.IntN(len(w.h)), pause...)
	}
	w.h.Adorn(r, manners)
	return slices.DeleteFunc(w.h, func(step history.Step) bool {
		inBlocks := step.Has("block") || step.Int("size", 0) > 1024
		return step.Verb == observes && t.KnownToLack(observing.Key) || inBlocks && t.KnownToLack(blockWise.Key)
	})
}

func seconds(d time.Duration) string { return fmt.Sprint(history.Seconds, "=", int(d.Seconds())) }

// add adds a step by any of the clients, and returns that one.
func (w *walk) add(verb string, options ...string) (client string) {
	client = history.Pick(w.r, w.names...)
	w.h.Add(client, verb, options...)
	return client
}

func (w *walk) sometimes(times int, option string) string {
	return history.Sometimes(w.r, times, option)
}

func (w *walk) oneOf(key string, values ...string) string {
	return key + "=" + history.Pick(w.r, values...)
}

// hurry lets half of the steps from some place on overlap the next.
func (w *walk) hurry(from int) {
	for i := from; i < len(w.h); i++ {
		if w.r.IntN(2) == 0 && !w.h[i].Has(history.Meanwhile) {
			w.h[i].Options = append(w.h[i].Options, history.Option{Key: history.Meanwhile})
		}
	}
}

// open creates the first resource, at times in a story or before something that takes long.
func (w *walk) open(answersSeparately bool) {
	if !w.t.Datagram() && w.r.IntN(4) == 0 {
		w.add(greets, w.oneOf("size", "256", "600", "9000"))
	}
	switch n := w.r.IntN(200); {
	case n < 50:
		s := history.Pick(w.r, stories...)
		s.Tell(&w.h, history.Choose(w.r, s.Dimensions))
	case n < 56 && w.t.Datagram():
		w.silence(answersSeparately)
	case n == 56 && w.t.Loopback():
		w.h.Add("pat", puts, "size=66000")
		w.add(gets, "block=16", w.oneOf("from", "65504", "65536"))
	case n == 57 && w.t.Loopback():
		w.h.Add("pat", puts)
		w.add(observes)
		w.h.Add("pat", puts, fmt.Sprint("count=", min(int(w.t.Values.Number(maxUnconfirmed))+2, 2000)))
	default:
		w.h.Add("pat", puts)
	}
}

// silence leaves notifications and separate responses unacknowledged for a part of the back-off, or all of it.
func (w *walk) silence(answersSeparately bool) {
	p := peers.ParametersOf(w.t.Values)
	w.h.Add("pat", puts)
	w.h.Add("ann", observes)
	if w.r.IntN(3) == 0 {
		w.h.Add("ann", misses, fmt.Sprint("count=", max(p.MaxRetransmit, 1)))
	} else {
		w.h.Add("ann", withholds)
	}
	if answersSeparately {
		w.h.Add("bob", gets, "resource="+slow, history.Meanwhile)
		w.h.Add("bob", withholds)
		w.h.Add("cat", gets, "resource="+slow, history.Meanwhile)
		w.h.Add("cat", withholds, w.sometimes(2, w.oneOf(strays, "id", "port")))
	}
	w.h.Add("pat", puts, history.Meanwhile)
	w.wait(history.Pick(w.r, 5*p.ACKTimeout, p.MaxTransmitSpan()+4*p.ACKTimeout, p.MaxTransmitWait()+p.ACKTimeout))
	w.h.Add("pat", puts)
	if w.r.IntN(2) == 0 {
		w.h.Add("ann", observes)
	}
	w.h.Add("ann", acknowledges)
	w.h.Add("pat", puts)
}

// wait lets some time pass, in as many steps as that takes.
func (w *walk) wait(total time.Duration) {
	for ; total > 0; total -= time.Minute {
		w.h.Add("pat", history.Waits, seconds(min(total, time.Minute)))
	}
}

func (w *walk) resource() string { return w.sometimes(4, "resource=b") }

func (w *walk) common() {
	resource, twice := w.resource(), w.sometimes(8, "twice")
	block, pause := w.sometimes(2, w.oneOf("block", "16", "32", "64")), w.sometimes(3, "pause")
	switch n := w.r.IntN(100); {
	case n < 37:
		w.add(puts, resource, w.sometimes(2, w.oneOf("size", "16", "33", "64", "90", "90")), block, pause, twice)
	case n < 56:
		w.add(observes, resource, block, twice)
	case n < 69:
		w.add(gets, resource, block, pause, twice)
	case n < 75:
		w.add(deletes, resource, twice)
	case n < 81:
		w.add(deregisters, resource)
	case n < 85:
		w.add(rejects, resource)
	case n < 99:
		w.add(history.Pick(w.r, continues, continues, withholds, withholds, acknowledges))
	default:
		w.add(misses)
	}
}

// conditional makes requests that depend on what a client has seen.
func (w *walk) conditional() {
	if resource := w.resource(); w.r.IntN(2) == 0 {
		w.add(gets, resource, "validates")
	} else {
		w.add(puts, resource, w.oneOf("if", conditions...), w.sometimes(8, "twice"))
	}
}

// large puts a body at the edge of some block size, and reads it in any way.
func (w *walk) large() {
	resource, block := w.resource(), w.oneOf("block", blockSizes[2:]...)
	w.add(puts, resource, w.oneOf("size", "0", "257", "600", "1024", "1025", "1100", "2100"), w.sometimes(2, block), w.sometimes(4, "pause"))
	switch w.r.IntN(3) {
	case 0:
		w.add(gets, resource, block)
	case 1:
		w.add(gets, resource, block, w.oneOf("from", "256", "1024"))
	default:
		w.add(gets, resource, w.oneOf("shrinks", "16", "128", "512"))
	}
}

func (w *walk) posting() { w.add(posts, fmt.Sprint("to=", w.r.IntN(6)), w.sometimes(3, "twice")) }

func (w *walk) reading() {
	switch link := fmt.Sprint("link=", w.r.IntN(100)); w.r.IntN(8) {
	case 0:
		w.add(browses, "absent")
	case 1, 2:
		w.add(discovers, w.oneOf("filter", filterNames...), link)
	default:
		w.add(browses, link)
	}
}

func (w *walk) signalling() {
	switch {
	case w.r.IntN(3) == 0:
		w.add(pings, w.sometimes(3, "custody"))
	case w.t.Datagram():
		w.add(strays, w.sometimes(2, "reset"))
	default:
		w.add(history.Pick(w.r, idles, greets, disconnects, isReset))
	}
}

// waitingForOne asks for a response that takes a while, and does something else in that time.
func (w *walk) waitingForOne() {
	if w.r.IntN(3) > 0 {
		w.common()
		return
	}
	client := w.add(gets, "resource="+slow, w.sometimes(2, w.oneOf("repeated", early, late)), history.Meanwhile)
	if w.t.Datagram() {
		w.h.Add(client, history.Pick(w.r, withholds, acknowledges))
	} else if w.r.IntN(2) == 0 {
		w.h.Add(client, disconnects)
	} else {
		w.h.Add(client, pings, "custody")
	}
}

func (w *walk) proxying() {
	resource := w.sometimes(6, "resource=b")
	switch n := w.r.IntN(20); {
	case n < 9:
		w.add(gets, proxied, resource, w.sometimes(6, "query"))
	case n < 13:
		w.add(history.Pick(w.r, puts, posts, deletes), proxied, resource)
	case n < 16:
		w.add(changes, resource, w.oneOf("max-age", "0", "0", "2", fmt.Sprint(10*coap.DefaultMaxAge)), w.sometimes(6, "unknown-code"))
	case n < 19:
		w.add(history.Pick(w.r, observes, observes, observes, deregisters, rejects), proxied, resource)
	default:
		w.add(browses, "itself", fmt.Sprint("link=", w.r.IntN(100)))
	}
}
