package application

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
)

// The verbs of a client's history. The application publishes, and the server takes the other steps.
const (
	sends     = "sends"
	publishes = "publishes"
	withholds = "withholds"
	accepts   = "accepts"
	refuses   = "refuses"
	cuts      = "cuts"
)

// mostAtOnce bounds the messages of one step.
const mostAtOnce = 100

func (p *Protocol[S]) histories(suite *specs.Suite) *specs.Histories {
	judged := []string{p.InOrder, p.Told, p.Sent}
	for _, level := range p.Levels {
		judged = append(judged, level.Kept, level.Once, level.Unacknowledged)
	}
	return &specs.Histories{
		Vocabulary: p.vocabulary(), Cites: within(suite, p.Levels[0].Kept)[0], Draw: p.draw,
		Traits: specs.Traits{}.Also(slices.Compact(slices.Sorted(slices.Values(within(suite, judged...))))...).Does(p.Action).Adapted(),
		Play:   func(s *specs.Session, h history.History) { (&Trial[S]{Session: s, protocol: p}).play(h) },
	}
}

// lastingWays returns the ways after which a history can go on.
func (p *Protocol[S]) lastingWays() []Way[S] {
	return slices.DeleteFunc(slices.Clone(p.Ways), func(w Way[S]) bool { return w.Final || w.Payloads != nil })
}

func (p *Protocol[S]) refusesAndGoesOn() bool { return p.Levels[0].Refusal != "" && !p.RefusalEnds }

func (p *Protocol[S]) vocabulary() history.Vocabulary {
	var levels, ways []string
	for _, level := range p.Levels {
		levels = append(levels, strconv.Itoa(int(level.QoS)))
	}
	for _, way := range p.lastingWays() {
		ways = append(ways, way.Slug)
	}
	messages := func() map[string]history.Value {
		return map[string]history.Value{
			"qos": history.OneOf(levels...), "count": history.Between(1, mostAtOnce), "length": history.Between(0, p.Long), "binary": history.Flag,
		}
	}
	v := history.Vocabulary{sends: messages()}
	if p.Values {
		delete(v[sends], "binary")
	}
	v[sends]["way"] = history.OneOf(ways...)
	if p.Readings != "" {
		v[publishes], v[withholds] = messages(), nil
		v[accepts] = map[string]history.Value{"count": history.Between(1, mostAtOnce), "newest": history.Flag}
	}
	if p.refusesAndGoesOn() {
		v[refuses] = map[string]history.Value{"newest": history.Flag}
	}
	if p.Resume != nil {
		v[cuts] = nil
	}
	return v
}

func (p *Protocol[S]) draw(r *rand.Rand, _ *specs.Target) (h history.History) {
	sometimes := func(oneIn int, option string) string {
		if r.IntN(oneIn) > 0 {
			return ""
		}
		return option
	}
	messages := func() string {
		// A length just beside a power of two finds the edge of a buffer, or of a length field.
		length := max(min(1<<r.IntN(15)+r.IntN(9)-8, p.Long), 0)
		binary := sometimes(4, "binary")
		if p.Values {
			binary = ""
		}
		return strings.Join([]string{
			sometimes(2, fmt.Sprint("qos=", p.Levels[len(p.Levels)-1].QoS)), sometimes(3, fmt.Sprint("count=", history.Pick(r, 2, 3, 5, 25))),
			sometimes(3, fmt.Sprint("length=", length)), binary, sometimes(3, history.Meanwhile),
		}, " ")
	}
	// A client takes a second or so to come back, so a history has few cuts.
	ways, cutsLeft := p.lastingWays(), r.IntN(3)
	for steps := 4 + r.IntN(16); len(h) < steps; {
		switch kind := r.IntN(12); {
		case kind < 3:
			h.Add("server", sends, messages())
		case kind < 5 && len(ways) > 0:
			way := history.Pick(r, ways...)
			if way.Cuts {
				cutsLeft--
			}
			if !way.Cuts || cutsLeft >= 0 {
				h.Add("server", sends, "way="+way.Slug, sometimes(3, fmt.Sprint("length=", r.IntN(400))))
			}
		case p.Readings == "":
		case kind < 8:
			h.Add("app", publishes, messages())
		case kind == 8:
			h.Add("server", withholds)
			h.Add("app", publishes, messages())
		case kind == 9:
			h.Add("server", accepts, sometimes(2, "count=1"), sometimes(2, "newest"))
		case kind == 10 && p.refusesAndGoesOn():
			h.Add("server", refuses, sometimes(2, "newest"))
		case kind == 11 && p.Resume != nil && cutsLeft > 0:
			cutsLeft--
			h.Add("server", cuts)
		}
	}
	return h
}

// play takes a history's steps, and then accounts for every message and every call.
func (t *Trial[S]) play(h history.History) {
	t.accept()
	if t.AdapterCan(t.protocol.receiving()...) {
		t.subscribe()
	}
	for _, step := range h {
		t.Step("%v", step)
		t.take(step)
		if !step.Has(history.Meanwhile) {
			t.catchUp()
		}
		t.Reached(len(step.Verb), step.Int("qos", 0), len(step.Text("way")), len(step.Options), min(len(t.withheld()), 3))
	}
	t.Step("every message is accounted for")
	t.waitFor(t.Quiet()/20, func() bool { return false })
	t.finishCalls()
	t.checkMessages()
	if len(t.calls)+len(t.due) == 0 {
		t.NA("the adapter takes none of the history's steps")
	}
}

func (t *Trial[S]) take(step history.Step) {
	p := t.protocol
	level := p.level(uint8(step.Int("qos", 0)))
	switch step.Verb {
	case history.Waits:
		t.waitFor(time.Duration(step.Int(history.Seconds, 0))*time.Second, func() bool { return false })
	case sends:
		t.send(step, level)
	case publishes:
		t.publishAll(level, t.payloadsOf(step))
	case withholds:
		t.withholds = true
	case accepts:
		if !step.Has("count") {
			t.acceptAll()
		}
		for range step.Int("count", 0) {
			t.answerOne(step, accepted)
		}
	case refuses:
		t.answerOne(step, refused)
	case cuts:
		t.doubtCalls()
		p.Cut(t.server)
		p.Resume(t.server)
	}
}

// publishAll passes over what the adapter cannot do. A payload that may not overlap with another has its call to itself.
func (t *Trial[S]) publishAll(level *Level, payloads []string) {
	if !t.AdapterCan(adapter.Publish) {
		return
	}
	for _, payload := range payloads {
		alone := t.protocol.Overlapping > 0 && len(payload) > t.protocol.Overlapping
		if alone {
			t.finishCalls()
		}
		t.publish(level, payload)
		if alone {
			t.finishCalls()
		}
	}
}

// finishCalls accepts every message, and waits until its call has ended.
func (t *Trial[S]) finishCalls() {
	t.acceptAll()
	t.checkCalls()
}

// send passes over what the client cannot take.
func (t *Trial[S]) send(step history.Step, level *Level) {
	p := t.protocol
	if !t.AdapterCan(p.receiving()...) {
		return
	}
	if len(p.Receives) > 0 { // the application has to ask for the message, and a client may make one request at a time
		t.finishCalls()
	}
	if !step.Has("way") {
		t.deliver(level, t.payloadsOf(step)...)
		return
	}
	way := p.Ways[slices.IndexFunc(p.Ways, func(w Way[S]) bool { return w.Slug == step.Text("way") })]
	fits := len(way.Over) == 0 || slices.Contains(way.Over, t.Target.Scheme.Name)
	if !fits || !t.AdapterCan(way.Needs...) || t.lacks(way) != "" {
		return
	}
	if way.Cuts {
		t.doubtCalls()
	}
	t.deliverBy(way, min(step.Int("length", 0), p.Long/2))
}

// payloadsOf makes up the payloads of a step. Each is its number, filled up to the length that the step asks for.
func (t *Trial[S]) payloadsOf(step history.Step) []string {
	payloads := t.numbered(step.Int("count", 1))
	for i := range payloads {
		if step.Has("binary") {
			payloads[i] += binary
		}
		if room := step.Int("length", 0) - len(payloads[i]); room > 0 {
			payloads[i] += " " + filler(room-1)
		}
	}
	return payloads
}

// withheld returns the calls whose messages have come, and have no answer yet, in the order in which they came.
func (t *Trial[S]) withheld() []*publishCall {
	return slices.DeleteFunc(slices.Clone(t.arrived), func(c *publishCall) bool { return c.answer != unanswered })
}

func (t *Trial[S]) answerOne(step history.Step, with answer) {
	t.serve()
	waiting := t.withheld()
	if step.Has("newest") && t.protocol.AnyOrder {
		slices.Reverse(waiting)
	}
	if len(waiting) > 0 {
		t.answer(waiting[0], with)
	}
}

func (t *Trial[S]) acceptAll() {
	t.withholds = false
	for _, call := range t.withheld() {
		t.answer(call, accepted)
	}
}

func (t *Trial[S]) doubtCalls() {
	for _, call := range t.calls {
		call.inDoubt = call.inDoubt || !call.Answered()
	}
}

// catchUp lets the client finish what the steps so far have begun. One that waits for an answer of ours need send nothing more.
func (t *Trial[S]) catchUp() {
	t.server.Drain()
	if len(t.calls) == 0 {
		return
	}
	t.awaitOwed(t.protocol.Sent, func() int {
		if len(t.withheld()) > 0 {
			return 0
		}
		return missing(t.sending())
	})
	if len(t.withheld()) > 0 {
		t.waitFor(t.Quiet()/20, func() bool { return false }) // for a success that comes too early
	} else {
		t.checkSentSoFar()
	}
}

func (t *Trial[S]) checkCalls() {
	if len(t.calls) == 0 {
		return
	}
	t.checkSent()
	if !t.AdapterCan(adapter.Confirm) {
		return
	}
	for _, call := range t.calls {
		early := call.early || call.Done && call.answer == unanswered
		t.CheckThat(call.level.Unacknowledged, early).To(beNoSuccess(call, "before "+call.level.Acknowledgement))
	}
	t.EndIfBreached()
	t.checkTold()
}

func (t *Trial[S]) checkMessages() {
	p := t.protocol
	var used []*Level
	for i := range p.Levels {
		if slices.ContainsFunc(t.due, func(d due) bool { return d.level == &p.Levels[i] }) {
			used = append(used, &p.Levels[i])
		}
	}
	for _, level := range used {
		t.checkHandedOver(level, level.Kept, level.Once)
		if p.InOrder != "" {
			t.checkOrder(level)
		}
	}
}
