package explore

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/search"
	"github.com/mqdrill/mqdrill/specs"
)

// player plays histories against one suite's target.
type player struct {
	target *specs.Target
	link   netem.Link
	quirks []string
	prefix string
	tries  atomic.Int64 // each has names of its own
	// turns, if set, bounds how many histories are under way, those of inquiries included. A client may be one board.
	turns chan struct{}
}

func newPlayer(ctx context.Context, t *specs.Target, o search.Options) *player {
	p := &player{target: t, link: o.Link, quirks: o.Quirks}
	if !t.Reference {
		p.prefix = greet.NewPrefix()
		if t.Side == codec.Server {
			greet.Learn(t, greet.Probe(ctx, t, p.prefix))
		}
		return p
	}
	// A job greets the reference, quirks and all, before its spec. What that shows holds for every history.
	probe := specs.Job{Spec: p.spec(func(*specs.Session) {}), Target: t, Quirks: o.Quirks}
	if t.Suite.Probe != nil {
		probe.Spec.Body = t.Suite.Probe
	}
	probed := probe.Run(ctx)
	p.target = probed.Target
	greet.Learn(p.target, probed)
	return p
}

func (p *player) spec(body func(*specs.Session)) *specs.Spec {
	suite := p.target.Suite
	traits := p.histories().Traits
	traits.Cited, traits.Tolerates = []string{}, true
	return &specs.Spec{Suite: suite, ID: suite.Name + "/history", Side: p.target.Side, Traits: traits, Body: body}
}

func (p *player) histories() *specs.Histories { return p.target.Suite.HistoriesOf(p.target.Side) }

// played is a history and, once it has been played, how that went.
type played struct {
	front  *front
	number int
	seed   uint64
	steps  history.History
	width  int // how many could run when it began

	*specs.Outcome
	states []uint64
	// presumed is set if the history did not wait the whole patience for something, which may then only have been late.
	presumed bool
	overdue  bool           // something took longer than it should
	health   *specs.Outcome // the hello that followed, if one was needed
}

// patience is [history.Explorer.Patient]. A history that waits calls done when it ends.
// With nil, a history waits and listens as long as it would in `run`.
type patience func(requirement string, overdue bool) (waits bool, done func())

func patient(string, bool) (bool, func()) { return true, func() {} }

// hasty is for trying many candidates. The reference's patience costs nothing.
func (p *player) hasty(_ string, overdue bool) (bool, func()) {
	return p.target.Reference || !overdue, func() {}
}

// search is play for a history that will most likely pass. The reference does the same
// each time, so it gets a trace only if it does not.
func (p *player) search(ctx context.Context, h played, patience patience) played {
	if p.target.Reference {
		h = p.run(ctx, h, patience, true)
		if h.Verdict == reports.Pass && len(h.Failures) == 0 {
			return h
		}
	}
	return p.play(ctx, h, patience)
}

func (p *player) play(ctx context.Context, h played, patience patience) played {
	return p.run(ctx, h, patience, false)
}

func (p *player) run(ctx context.Context, h played, patience patience, fleeting bool) played {
	h.states, h.presumed, h.overdue = nil, false, false
	var waiting []func()
	explorer := &history.Explorer{
		Fleeting: fleeting,
		Reached:  func(state uint64) { h.states = append(h.states, state) },
		Patient: func(requirement string, overdue bool) bool {
			waits, done := patience(requirement, overdue)
			h.presumed, h.overdue, waiting = h.presumed || !waits, h.overdue || overdue, append(waiting, done)
			return waits
		},
	}
	job := specs.Job{Target: p.target, Seed: h.seed, Link: p.link, Prefix: p.prefix, Quirks: p.quirks, Explorer: explorer}
	job.Spec = p.spec(func(s *specs.Session) { p.histories().Play(s, h.steps) })
	if !p.target.Reference {
		job.Try = int(p.tries.Add(1))
	}
	if patience == nil {
		job.Explorer = nil
	}
	if p.turns != nil {
		p.turns <- struct{}{}
		defer func() { <-p.turns }()
	}
	h.Outcome = job.Run(ctx)
	for _, done := range waiting {
		done()
	}
	return h
}

// playAll plays histories side by side.
func (p *player) playAll(ctx context.Context, all []played, patience patience) []played {
	results := make([]played, len(all))
	var plays sync.WaitGroup
	for i, h := range all {
		plays.Go(func() { results[i] = p.play(ctx, h, patience) })
	}
	plays.Wait()
	return results
}

// turnedAway reports whether the server was at a limit during the history.
func (p played) turnedAway() bool {
	return p.Trouble == trouble.Busy || p.Trouble == trouble.Unreachable || p.health != nil && p.health.Trouble == trouble.Busy
}

// shows returns the history's failure of a cause, if it has one.
func (p played) shows(c cause) (reports.Failure, bool) {
	i := slices.IndexFunc(p.Failures, func(f reports.Failure) bool { return causeOf(p, f) == c })
	if i < 0 || p.Trouble != trouble.None {
		return reports.Failure{}, false
	}
	return p.Failures[i], true
}

// finding words one of the history's failures.
func (p played) finding(f reports.Failure) results.Finding {
	r := evidence.Report(p.Outcome)
	for _, scrubbed := range slices.Concat(r.Failures, r.InPassing) {
		if causeOf(p, scrubbed) == causeOf(p, f) {
			f = scrubbed
		}
	}
	kind := violation
	if f.Requirement == "" { // a client has died
		kind = crash
	}
	return results.Finding{
		Suite: r.Suite, Requirement: f.Requirement, Level: f.Level, Impact: f.Impact, Side: r.Side, Kind: kind,
		Acceptable: f.Acceptable, Seen: f.Seen, Transcript: r.Transcript,
	}
}
