package specs

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/witness"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// Monitor holds the rules that traffic alone can show. It is passive, and the
// same one runs under specs, on captures, in the proxy and for the fuzzer.
//
// It must never blame a side wrongly. Packets cross in flight, so one that is in
// the trace was sent to the other side, and was received only once something
// answers it. A datagram may have been lost or repeated out of sight. After a
// [netem.Gap], or in a flow that is Midstream, what came before is unknown. A side
// owes nothing to a packet that was itself illegal. What it keeps must be
// bounded, and it quotes no secret.
type Monitor interface {
	// Flow returns what watches a new flow. That sees each of the flow's events,
	// from Opened to Ended, and must copy any data that it keeps.
	Flow(*netem.Flow) func(*netem.Event)
}

// Violation is a requirement that a monitor saw broken.
type Violation struct {
	reports.Failure
	Side  codec.Side
	Flow  *netem.Flow
	Frame int
	At    time.Duration
}

// Watch runs a suite's monitor over one trace, and takes its verdicts.
type Watch struct {
	Suite  *Suite
	Params map[string]string
	Values Values
	// Judges says which sides are on trial. Verdicts on the other are dropped.
	Judges [2]bool
	// Captured is set when the trace was not taken at our own socket.
	Captured bool
	// Slack returns the bound on the error of a measured time.
	Slack func() time.Duration
	// Report is told of each violation.
	Report func(Violation)
	// Witness is set where the traffic is of other people's clients, and is shared by the watches of all suites there.
	Witness *witness.Record

	monitor  Monitor
	flows    map[*netem.Flow]func(*netem.Event)
	lastFlow *netem.Flow
	last     func(*netem.Event)
	verdicts map[string]reports.Verdict
}

// NewWatch returns a watch on both sides, with the suite's default parameters. Change its fields before the first event.
func NewWatch(suite *Suite, values Values, report func(Violation)) *Watch {
	w := &Watch{
		Suite: suite, Params: map[string]string{}, Values: values, Judges: [2]bool{true, true}, Report: report,
		flows: map[*netem.Flow]func(*netem.Event){}, verdicts: map[string]reports.Verdict{},
	}
	for name, choices := range suite.Params {
		w.Params[name] = choices[0]
	}
	tolerance := values.Duration(profiles.Tolerance)
	w.Slack = func() time.Duration { return tolerance }
	return w
}

// Observe shows the monitor an event.
func (w *Watch) Observe(e *netem.Event) {
	if e.Flow == nil || w.Suite.Monitor == nil {
		return
	}
	if e.Flow != w.lastFlow {
		if w.monitor == nil {
			w.monitor = w.Suite.Monitor(w)
		}
		if w.lastFlow, w.last = e.Flow, w.flows[e.Flow]; w.last == nil {
			w.last = w.monitor.Flow(e.Flow)
			w.flows[e.Flow] = w.last
		}
	}
	w.last(e)
	if e.Kind == netem.Ended {
		delete(w.flows, e.Flow)
		w.lastFlow, w.last = nil, nil
	}
}

// Verdicts returns the verdict of each requirement that the monitor has judged.
func (w *Watch) Verdicts() map[string]reports.Verdict { return w.verdicts }

// Pass records that a requirement's premise occurred and that side met it. The id "" is no requirement.
func (w *Watch) Pass(side codec.Side, id string) {
	if w.Judges[side] && id != "" && w.verdicts[id] == "" {
		w.verdicts[id] = reports.Pass
	}
}

// Broken passes a requirement if ok, and otherwise reports true, for the caller to [Watch.Fail] it.
// That keeps the cost of wording a failure off the common path.
func (w *Watch) Broken(side codec.Side, id string, ok bool) bool {
	if ok {
		w.Pass(side, id)
	}
	return !ok
}

// Fail records that side broke a requirement, as event e shows.
func (w *Watch) Fail(e *netem.Event, side codec.Side, id, acceptable, seen string, args ...any) {
	w.fail(e, side, id, reports.Failure{Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)})
}

// Breach records what the checker of histories has found against the server.
func (w *Watch) Breach(e *netem.Event, f reports.Failure) { w.fail(e, codec.Server, f.Requirement, f) }

// Unenforced records that side went on as usual after the other had broken the
// sender's rule id. duty is the requirement to refuse it.
func (w *Watch) Unenforced(e *netem.Event, side codec.Side, duty, id, acceptable, seen string, args ...any) {
	f := reports.Failure{Impact: reports.Leniency, Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)}
	w.fail(e, side, duty, f)
	if id != duty {
		f.Unenforced, f.Level = true, w.Suite.requirement(duty).Level
		w.fail(e, side, id, f)
	}
}

// Illegal records a decoder's refusal of the packet in e.
func (w *Watch) Illegal(e *netem.Event, err error) {
	if illegal, ok := errors.AsType[*codec.Error](err); ok {
		f := reports.Failure{Acceptable: "a well-formed packet", Seen: illegal.Field + ": " + illegal.Reason}
		if illegal.Rule != "" && w.Suite.requirement(illegal.Rule).Impact == reports.Leniency { // that is for the side which lets it through
			f.Impact = reports.Interop
		}
		w.fail(e, e.From, illegal.Rule, f)
	}
}

func (w *Watch) fail(e *netem.Event, side codec.Side, id string, f reports.Failure) {
	if !w.Judges[side] || id == "" {
		return
	}
	f.Requirement, f.Monitor = id, true
	requirement := w.Suite.requirement(id)
	f.Level, f.Impact = cmp.Or(f.Level, requirement.Level), cmp.Or(f.Impact, requirement.Impact)
	w.verdicts[id] = w.verdicts[id].Combine(f.Level.Broken())
	w.Report(Violation{Failure: f, Side: side, Flow: e.Flow, Frame: e.Frame, At: e.At})
}

// requirement panics on an id that the catalogue lacks, which is our own fault.
func (s *Suite) requirement(id string) reports.Requirement {
	r, ok := s.Catalogue.Lookup(id)
	if !ok {
		panic(fmt.Sprintf("specs: the catalogue of %s has no %q", s.Name, id))
	}
	return r
}
