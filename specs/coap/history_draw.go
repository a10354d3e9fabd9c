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

// drawing is one random history in the making.
type drawing struct {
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
	d := &drawing{r: r, t: t, names: []string{"ann", "bob", "pat", "cat"}[:2+r.IntN(3)]}
	answersSeparately := t.Values.Text(separatePath) != "" && !d.lacks(separately)
	lists := t.Values.Text(discovery) != "false" // that a hello has found no list may be a fault
	forwards := t.Datagram() && (t.Facts[proxying.Key] == "true" || t.Values.On(proxying))
	var chosen []func()
	for _, s := range []strand{
		{5, true, d.conditional},
		{8, true, d.large},
		{8, true, d.posting},
		{6, lists, d.reading},
		{4, true, d.signalling},
		{30, answersSeparately, d.waitingForOne},
		{2, forwards, d.proxying},
	} {
		if s.applies && r.IntN(s.oneIn) == 0 {
			chosen = append(chosen, s.add)
		}
	}

	// One history in eight writes nothing, and so suits any server.
	writes := r.IntN(8) > 0 || !lists
	if writes {
		d.open(answersSeparately)
	} else {
		chosen = []func(){d.reading, d.signalling}
	}
	if !writes && forwards {
		chosen = append(chosen, d.proxying, d.proxying, d.proxying)
	}
	opening := len(d.h)
	for length := opening/2 + 16 + r.IntN(12); len(d.h) < length; {
		if !writes || len(chosen) > 0 && r.IntN(2) == 0 {
			history.Pick(r, chosen...)()
		} else {
			d.common()
		}
	}
	if r.IntN(3) == 0 {
		d.hurry(opening)
	}
	if r.IntN(30) == 0 {
		var pause history.History
		pause.Add("pat", history.Waits, seconds(time.Duration(2+r.IntN(7))*time.Second))
		d.h = slices.Insert(d.h, 1+r.IntN(len(d.h)), pause...)
	}
	d.h.Adorn(r, manners)
	return slices.DeleteFunc(d.h, func(step history.Step) bool {
		inBlocks := step.Has("block") || step.Int("size", 0) > 1024
		return step.Verb == observes && d.lacks(observing) || inBlocks && d.lacks(blockWise)
	})
}

func (d *drawing) lacks(feature *specs.Setting) bool {
	return d.t.Facts[feature.Key] == "false" || d.t.Values.Text(feature) == "false"
}

func seconds(d time.Duration) string { return fmt.Sprint(history.Seconds, "=", int(d.Seconds())) }

// add adds a step by any of the clients, and returns that one.
func (d *drawing) add(verb string, options ...string) (client string) {
	client = history.Pick(d.r, d.names...)
	d.h.Add(client, verb, options...)
	return client
}

func (d *drawing) sometimes(times int, option string) string {
	return history.Sometimes(d.r, times, option)
}

func (d *drawing) oneOf(key string, values ...string) string {
	return key + "=" + history.Pick(d.r, values...)
}

// hurry lets half of the steps from some place on overlap the next.
func (d *drawing) hurry(from int) {
	for i := from; i < len(d.h); i++ {
		if d.r.IntN(2) == 0 && !d.h[i].Has(history.Meanwhile) {
			d.h[i].Options = append(d.h[i].Options, history.Option{Key: history.Meanwhile})
		}
	}
}

// open creates the first resource, at times in a story or before something that takes long.
func (d *drawing) open(answersSeparately bool) {
	if !d.t.Datagram() && d.r.IntN(4) == 0 {
		d.add(greets, d.oneOf("size", "256", "600", "9000"))
	}
	switch n := d.r.IntN(200); {
	case n < 50:
		s := history.Pick(d.r, stories...)
		s.tell(&d.h, history.Choose(d.r, s.dimensions))
	case n < 56 && d.t.Datagram():
		d.silence(answersSeparately)
	case n == 56 && d.t.Loopback():
		d.h.Add("pat", puts, "size=66000")
		d.add(gets, "block=16", d.oneOf("from", "65504", "65536"))
	case n == 57 && d.t.Loopback():
		d.h.Add("pat", puts)
		d.add(observes)
		d.h.Add("pat", puts, fmt.Sprint("count=", min(int(d.t.Values.Number(maxUnconfirmed))+2, 2000)))
	default:
		d.h.Add("pat", puts)
	}
}

// silence leaves notifications and separate responses unacknowledged for a part of the back-off, or all of it.
func (d *drawing) silence(answersSeparately bool) {
	p := peers.ParametersOf(d.t.Values)
	d.h.Add("pat", puts)
	d.h.Add("ann", observes)
	if d.r.IntN(3) == 0 {
		d.h.Add("ann", misses, fmt.Sprint("count=", max(p.MaxRetransmit, 1)))
	} else {
		d.h.Add("ann", withholds)
	}
	if answersSeparately {
		d.h.Add("bob", gets, "resource="+slow, history.Meanwhile)
		d.h.Add("bob", withholds)
		d.h.Add("cat", gets, "resource="+slow, history.Meanwhile)
		d.h.Add("cat", withholds, d.sometimes(2, d.oneOf(strays, "id", "port")))
	}
	d.h.Add("pat", puts, history.Meanwhile)
	d.wait(history.Pick(d.r, 5*p.ACKTimeout, p.MaxTransmitSpan()+4*p.ACKTimeout, p.MaxTransmitWait()+p.ACKTimeout))
	d.h.Add("pat", puts)
	if d.r.IntN(2) == 0 {
		d.h.Add("ann", observes)
	}
	d.h.Add("ann", acknowledges)
	d.h.Add("pat", puts)
}

// wait lets some time pass, in as many steps as that takes.
func (d *drawing) wait(total time.Duration) {
	for ; total > 0; total -= time.Minute {
		d.h.Add("pat", history.Waits, seconds(min(total, time.Minute)))
	}
}

func (d *drawing) resource() string { return d.sometimes(4, "resource=b") }

func (d *drawing) common() {
	resource, twice := d.resource(), d.sometimes(8, "twice")
	block, pause := d.sometimes(2, d.oneOf("block", "16", "32", "64")), d.sometimes(3, "pause")
	switch n := d.r.IntN(100); {
	case n < 37:
		d.add(puts, resource, d.sometimes(2, d.oneOf("size", "16", "33", "64", "90", "90")), block, pause, twice)
	case n < 56:
		d.add(observes, resource, block, twice)
	case n < 69:
		d.add(gets, resource, block, pause, twice)
	case n < 75:
		d.add(deletes, resource, twice)
	case n < 81:
		d.add(deregisters, resource)
	case n < 85:
		d.add(rejects, resource)
	case n < 99:
		d.add(history.Pick(d.r, continues, continues, withholds, withholds, acknowledges))
	default:
		d.add(misses)
	}
}

// conditional makes requests that depend on what a client has seen.
func (d *drawing) conditional() {
	if resource := d.resource(); d.r.IntN(2) == 0 {
		d.add(gets, resource, "validates")
	} else {
		d.add(puts, resource, d.oneOf("if", conditions...), d.sometimes(8, "twice"))
	}
}

// large puts a body at the edge of some block size, and reads it in any way.
func (d *drawing) large() {
	resource, block := d.resource(), d.oneOf("block", blockSizes[2:]...)
	d.add(puts, resource, d.oneOf("size", "0", "257", "600", "1024", "1025", "1100", "2100"), d.sometimes(2, block), d.sometimes(4, "pause"))
	switch d.r.IntN(3) {
	case 0:
		d.add(gets, resource, block)
	case 1:
		d.add(gets, resource, block, d.oneOf("from", "256", "1024"))
	default:
		d.add(gets, resource, d.oneOf("shrinks", "16", "128", "512"))
	}
}

func (d *drawing) posting() { d.add(posts, fmt.Sprint("to=", d.r.IntN(6)), d.sometimes(3, "twice")) }

func (d *drawing) reading() {
	switch link := fmt.Sprint("link=", d.r.IntN(100)); d.r.IntN(8) {
	case 0:
		d.add(browses, "absent")
	case 1, 2:
		d.add(discovers, d.oneOf("filter", filterNames...), link)
	default:
		d.add(browses, link)
	}
}

func (d *drawing) signalling() {
	switch {
	case d.r.IntN(3) == 0:
		d.add(pings, d.sometimes(3, "custody"))
	case d.t.Datagram():
		d.add(strays, d.sometimes(2, "reset"))
	default:
		d.add(history.Pick(d.r, idles, greets, disconnects, isReset))
	}
}

// waitingForOne asks for a response that takes a while, and does something else in that time.
func (d *drawing) waitingForOne() {
	if d.r.IntN(3) > 0 {
		d.common()
		return
	}
	client := d.add(gets, "resource="+slow, d.sometimes(2, d.oneOf("repeated", early, late)), history.Meanwhile)
	if d.t.Datagram() {
		d.h.Add(client, history.Pick(d.r, withholds, acknowledges))
	} else if d.r.IntN(2) == 0 {
		d.h.Add(client, disconnects)
	} else {
		d.h.Add(client, pings, "custody")
	}
}

func (d *drawing) proxying() {
	resource := d.sometimes(6, "resource=b")
	switch n := d.r.IntN(20); {
	case n < 9:
		d.add(gets, proxied, resource, d.sometimes(6, "query"))
	case n < 13:
		d.add(history.Pick(d.r, puts, posts, deletes), proxied, resource)
	case n < 16:
		d.add(changes, resource, d.oneOf("max-age", "0", "0", "2", fmt.Sprint(10*coap.DefaultMaxAge)), d.sometimes(6, "unknown-code"))
	case n < 19:
		d.add(history.Pick(d.r, observes, observes, observes, deregisters, rejects), proxied, resource)
	default:
		d.add(browses, "itself", fmt.Sprint("link=", d.r.IntN(100)))
	}
}
