package specs

import (
	"math/rand/v2"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/specs/callsite"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/internal/specs/stalls"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// Histories is what a suite needs for `explore`, and for specs that play histories.
type Histories struct {
	Vocabulary history.Vocabulary
	// Cites is the requirement that any history puts to the test, such as the duty to deliver.
	Cites string
	// Traits are those of the spec that plays a history against a client.
	Traits Traits
	// Draw returns a random history that keeps to the features which the target is known to have.
	Draw func(*rand.Rand, *Target) history.History
	// Play has reference clients take the steps while a checker follows the trace, and then accounts for every message.
	Play func(*Session, history.History)
}

// History adds a spec that plays a history, given as one step a line. `mqdrill explore --spec FILE` writes such a call.
// With [Traits.Adapted], it is a history of a client.
func (d *DSL[S]) History(slug, title string, traits Traits, steps ...string) {
	spec := Spec{ID: slug, Title: title, Side: codec.Server, Traits: traits, callers: callsite.Stack(), Body: func(s *Session) {
		histories := s.Target.Suite.HistoriesOf(s.Target.Side)
		h, err := histories.Vocabulary.Parse(steps)
		if err != nil {
			panic(err)
		}
		histories.Play(s, h)
	}}
	if traits.Abilities == nil {
		d.add(spec)
		return
	}
	d.Describe(d.heading, func() {
		own := d.suite.ClientHistories.Traits
		spec.Side, spec.Traits = codec.Client, traits.Also(own.Secondary...).Does(own.Action)
		d.add(spec)
	})
}

// HistoriesOf returns the suite's histories for a target on one side, or nil.
func (s *Suite) HistoriesOf(side codec.Side) *Histories {
	if side == codec.Client {
		return s.ClientHistories
	}
	return s.Histories
}

func (s *Session) fleeting() bool { return s.job.Explorer != nil && s.job.Explorer.Fleeting }

// Follow shows each event of the trace to a checker, before [Session.Foreign] is asked about it.
func (s *Session) Follow(checker func(*netem.Event)) { s.checker = checker }

// Breach records what a checker found, under any requirement of the catalogue, and goes on. e shows it, or is nil.
func (s *Session) Breach(e *netem.Event, f reports.Failure) {
	r := s.Target.Suite.requirement(f.Requirement)
	f.Level, f.Impact = r.Level, impactOf(f, r.Impact)
	if !s.settled && s.out.fail(f) && e != nil {
		s.out.Breaks[e.Frame] = append(s.out.Breaks[e.Frame], f.Requirement)
	}
}

// Breached reports whether the spec's own checks have found something.
func (s *Session) Breached() bool {
	return slices.ContainsFunc(s.out.Failures, func(f reports.Failure) bool { return !f.Monitor })
}

// EndIfBreached ends a history whose checker has found something, as the state of the target is then unknown.
func (s *Session) EndIfBreached() {
	if s.Breached() {
		panic(ending{verdict: reports.Fail})
	}
}

// AwaitOwed waits until the target owes nothing, and reports whether that came about. owed returns the requirement
// of something that is due, or "", and a count that grows as the target delivers. Patience starts again each time it does.
func (s *Session) AwaitOwed(owed func() (requirement string, progress int)) bool {
	for {
		requirement, before := owed()
		if requirement == "" {
			return true
		}
		moved := func() bool {
			requirement, progress := owed()
			return requirement == "" || progress > before
		}
		for stalled, lately := s.carried, s.carried; !s.awaitProgress(requirement, moved); lately = s.carried {
			if !s.mayBeStreaming(stalled, lately) {
				return false
			}
		}
	}
}

// awaitProgress waits for one patience, or for as much of it as a search can spare.
func (s *Session) awaitProgress(requirement string, moved func() bool) bool {
	step := stalls.Step{Owed: requirement}
	if s.settled {
		step.After = s.lastSent()
	}
	record := s.Target.Waits.Of(step)
	patient := func(overdue bool) bool { return s.job.Explorer == nil || s.job.Explorer.Patient(requirement, overdue) }
	moment := s.Quiet() / 8
	switch {
	case s.Wait(moment, moved):
	case !patient(false):
		return false
	case !s.Wait(s.Quiet()-moment, moved):
		return patient(true) && s.waitAt(record, s.Patience()-s.Quiet(), moved)
	}
	record.Answered.Add(1)
	return true
}

// mayBeStreaming reports whether a long message in small frames, which shows no progress until its last, may be under way.
// It is given the bytes that had been carried at the last progress, and when the last wait began.
func (s *Session) mayBeStreaming(stalled, lately [2]int) bool {
	// Pings and resends come to far less than a stream. What we have sent bounds what the receivers can be owed.
	const stream, receivers = 16 << 10, 8
	theirs, ours := s.Target.Side, s.Target.Side.Other()
	sending := s.carried[ours]-lately[ours] >= stream && s.carried[ours]-lately[ours] > s.carried[theirs]-lately[theirs]
	receiving := s.carried[theirs]-lately[theirs] >= stream && s.carried[theirs]-stalled[theirs] < receivers*stalled[ours]
	return sending || receiving
}

// Linger listens at the end of a history for what must not come. A search makes up in numbers for listening briefly.
func (s *Session) Linger() {
	if s.job.Explorer != nil {
		s.Sleep(s.Quiet() / 20)
	} else {
		s.Sleep(s.Quiet() / 4)
	}
}

// Reached names a state of the checker by a few small numbers. A search prefers the histories that reach new ones.
func (s *Session) Reached(state ...int) {
	if s.job.Explorer == nil {
		return
	}
	var digest uint64
	for _, n := range state {
		digest = (digest + uint64(n) + 1) * 0x9e3779b97f4a7c15
	}
	s.job.Explorer.Reached(digest)
}

// Abridge keeps only the start and the latest part of the trace, so that a spec can send more than a trace holds.
// Monitors still see everything.
func (s *Session) Abridge() { s.abridged = true }

// abridge drops the middle of a long trace, until there is a failure to show.
func (s *Session) abridge() {
	const kept = 500
	events := s.out.Trace.Events
	if !s.abridged || len(events) < 8*kept || len(s.out.Failures) > 0 && len(events) < memory.MaxEvents/2 {
		return
	}
	middle, latest := events[kept:len(events)-kept], slices.Clone(events[len(events)-kept:])
	events = events[:kept]
	for _, e := range middle {
		gap := netem.Event{Flow: e.Flow, Kind: netem.Gap, At: e.At, From: e.From, Frame: e.Frame, Note: "many packets, not recorded"}
		marked := func(g netem.Event) bool { return g.Kind == netem.Gap && g.Flow == e.Flow && g.From == e.From }
		switch {
		case e.Kind != netem.Packet:
			events = append(events, e)
		case !slices.ContainsFunc(events[kept:], marked):
			events = append(events, gap)
		}
	}
	s.out.Trace.Keep(append(events, latest...))
}
