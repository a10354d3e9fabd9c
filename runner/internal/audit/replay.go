package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/capture"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/netem/pcap"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/health"
	"github.com/mqdrill/mqdrill/specs"
)

// MaxDifferences is how many differences are shown for one flow. The last counts the rest.
const MaxDifferences = 10

// Replay says what to play, where and how.
type Replay struct {
	Source Source
	// Targets are the suites at one URL.
	Targets []*specs.Target
	// Flows chooses flows by their number in `check`, or by an address with or without its port. None chooses all.
	Flows    []string
	Verbatim bool
	// Credentials allows the recorded passwords and tokens to be sent.
	Credentials bool
	Speed       float64
	// Wait is how long the target may take to come up.
	Wait time.Duration
	// Job gives the seed and the link.
	Job specs.Job
	// Capture, if set, is given the live traffic as a pcapng file.
	Capture io.Writer
}

// Run replays the capture, and adds what it finds to r. An error means that nothing was sent.
func (p Replay) Run(ctx context.Context, r *results.Report) error {
	flows, err := p.load(ctx, r)
	if err != nil || len(flows) == 0 {
		return err
	}
	target := flows[0].Target
	if p.Wait > 0 {
		// Whatever the login shows, the replay's own will show again.
		health.Reach(ctx, target, greet.NewPrefix(), p.Wait)
	}
	ledger := &Ledger{Profile: target.Profile, Secrets: target.Secrets, Prepare: func(w *specs.Watch) {
		for _, t := range p.Targets {
			if t.Suite == w.Suite {
				maps.Copy(w.Params, t.Params)
			}
		}
		// The client's packets are the recording's, which `check` judges.
		w.Judges[target.Side.Other()] = false
	}}
	ledger.Witness.OneServer = true
	accounts, differences := map[*replays.RecordedFlow]*Account{}, map[*replays.RecordedFlow][]replays.Difference{}
	live := p.liveCapture(target)
	recording := &replays.Recording{
		Flows: flows, Verbatim: p.Verbatim, Credentials: p.Credentials, Speed: p.Speed,
		Open: func(recorded *replays.RecordedFlow, flow *netem.Flow) func(*netem.Event) {
			account := ledger.Open(flow, Reading{recorded.Target.Suite, recorded.Target.Scheme.Format})
			accounts[recorded] = account
			return func(e *netem.Event) {
				account.Observe(e)
				live.add(account, e)
			}
		},
		Differ: func(f *replays.RecordedFlow, d replays.Difference) { differences[f] = append(differences[f], d) },
	}
	job := p.Job
	job.Spec, job.Target, job.Prefix = recording.Spec(), target, greet.NewPrefix()
	outcome := job.Run(ctx)

	for _, f := range flows {
		if accounts[f] != nil {
			accounts[f].differ(f, differences[f])
		}
	}
	for _, suite := range ledger.Fill(r) {
		r.Targets = append(r.Targets, results.Target{
			URL: target.URL, Suite: suite.Name, Standard: suite.Standard, Side: "server", Facts: map[string]string{"replayed": p.Source.Name},
		})
	}
	r.Notes = append(r.Notes, evidence.Report(outcome).Notes...)
	if outcome.Verdict != reports.Pass && ctx.Err() == nil {
		r.Problems = append(r.Problems, outcome.Err().Error())
	}
	return live.close()
}

func (a *Account) differ(f *replays.RecordedFlow, differences []replays.Difference) {
	for i := range f.Events { // the recorded server may have repeated the recorded secrets
		a.learn(&f.Events[i])
	}
	scrub := a.secrets.Scrub
	for i, d := range differences[:min(len(differences), MaxDifferences)] {
		finding := results.Finding{
			Suite: f.Target.Suite.Name, Level: reports.Must, Side: "server", Frame: d.Frame, Kind: "difference",
			Acceptable: "as recorded: " + scrub(d.Recorded), Seen: scrub(d.Live), Transcript: a.around(d.At),
		}
		if rest := len(differences) - MaxDifferences; i == MaxDifferences-1 && rest > 0 {
			finding.Seen += "\n(" + words.Count(rest, "later difference") + " on this flow not shown)"
		}
		a.Add(finding)
	}
}

// around returns the part of the flow's start that leads up to a time.
func (a *Account) around(at time.Duration) []results.Line {
	end := slices.IndexFunc(a.head, func(l results.Line) bool { return l.AtMS > float64(at)/float64(time.Millisecond) })
	if end < 0 && a.events > len(a.head) {
		return nil
	} else if end < 0 {
		end = len(a.head)
	}
	end = min(end+2, len(a.head))
	return a.head[max(end-leadLines, 0):end:end]
}

// errTooLarge refuses a recording that would not fit in memory.
var errTooLarge = fmt.Errorf("a replay holds at most %d packets and %d MiB; choose fewer flows with --flow", memory.MaxEvents, memory.MaxTraceBytes>>20)

// load reads the chosen flows that the target can take, and says in r why it leaves out any others.
func (p Replay) load(ctx context.Context, r *results.Report) ([]*replays.RecordedFlow, error) {
	opts, _, err := p.Source.options()
	if err != nil {
		return nil, err
	}
	var flows []*replays.RecordedFlow
	var events, size int
	leftOut, matched := map[string]int{}, map[string]bool{}
	reading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	opts.Open = func(f *capture.Flow) func(*netem.Event) {
		target, why := p.place(f, matched)
		if target == nil {
			leftOut[why]++
			return func(*netem.Event) {}
		}
		flow := &replays.RecordedFlow{Target: target, Number: f.ID}
		flows = append(flows, flow)
		return func(e *netem.Event) {
			if events, size = events+1, size+len(e.Data); events > memory.MaxEvents || size > memory.MaxTraceBytes {
				stop(errTooLarge)
			} else if e.Kind != netem.Ended {
				kept := *e
				kept.Data = bytes.Clone(e.Data)
				flow.Events = append(flow.Events, kept)
			}
		}
	}
	summary, err := p.Source.read(reading, opts, r)
	switch cause := context.Cause(reading); {
	case errors.Is(cause, errTooLarge):
		return nil, cause
	case err != nil || cause != nil:
		return nil, err
	}
	for _, choice := range p.Flows {
		if !matched[choice] {
			return nil, fmt.Errorf("--flow %q matches no flow; `mqdrill check` lists them", choice)
		}
	}
	flows = slices.DeleteFunc(flows, func(f *replays.RecordedFlow) bool {
		headless := lacksLogin(f)
		if headless {
			leftOut["whose login is not in the capture"]++
		}
		return headless
	})
	delete(leftOut, "")
	for _, why := range slices.Sorted(maps.Keys(leftOut)) {
		r.Notes = append(r.Notes, "not replayed: "+words.Count(leftOut[why], "flow")+" "+why)
	}
	switch {
	case len(flows) == 0 && len(leftOut) == 0:
		r.Problems = append(r.Problems, errNothing(p.Source, summary).Error())
	case len(flows) == 0:
		r.Problems = append(r.Problems, "no flow of "+p.Source.Name+" can be replayed against "+p.Targets[0].URL)
	}
	return p.oneProtocol(flows)
}

// lacksLogin reports whether a connection's first packets are missing. TCP's own handshake may be.
func lacksLogin(f *replays.RecordedFlow) bool {
	if !f.Events[0].Flow.Midstream || f.Target.Datagram() {
		return false
	}
	first := f.Events[min(1, len(f.Events)-1)]
	return first.From != codec.Client || !slices.ContainsFunc(protocols.Table(), func(s *specs.Suite) bool {
		return s.Format.Recognise(codec.Client, first.Data) == codec.Certain
	})
}

// oneProtocol refuses flows that share a scheme and no replayer, as the two AMQPs do.
func (p Replay) oneProtocol(flows []*replays.RecordedFlow) ([]*replays.RecordedFlow, error) {
	for _, f := range flows {
		first, suite := flows[0].Target.Suite, f.Target.Suite
		if reflect.TypeOf(first.Format) != reflect.TypeOf(suite.Format) {
			return nil, fmt.Errorf("the capture holds both %s and %s; choose one with ?version= in the URL", first.Standard, suite.Standard)
		}
		if suite.Replay == nil && !p.Verbatim {
			return nil, fmt.Errorf("%s can be replayed only with --verbatim, which sends the recorded names", suite.Standard)
		}
	}
	return flows, nil
}

// place returns the target that a flow is played against, or why there is none: "" if it was not chosen.
func (p Replay) place(f *capture.Flow, matched map[string]bool) (*specs.Target, string) {
	names := []string{strconv.Itoa(f.ID), f.Client.String(), f.Client.Addr().String(), f.Server.String(), f.Server.Addr().String()}
	chosen := len(p.Flows) == 0
	for _, choice := range p.Flows {
		if slices.Contains(names, strings.TrimPrefix(strings.TrimSpace(choice), "#")) {
			chosen, matched[choice] = true, true
		}
	}
	if !chosen {
		return nil, ""
	}
	readings := readingsOf(f)
	for _, reading := range readings {
		for _, t := range p.Targets {
			if (t.Suite == reading.Suite || slices.Contains(reading.Suite.Carriers, t.Suite.Name)) && framedAlike(t, f) {
				return t, ""
			}
		}
	}
	// A Sparkplug broker also serves the plain MQTT clients that the recorded nodes talked with.
	for _, t := range p.Targets {
		if slices.Contains(t.Suite.Carriers, readings[0].Suite.Name) && framedAlike(t, f) {
			return t, ""
		}
	}
	return nil, "of " + readings[0].Suite.Standard + ", which the URL does not name"
}

// framedAlike reports whether a flow's packets can go to a target as they are.
func framedAlike(t *specs.Target, f *capture.Flow) bool {
	return t.Datagram() == (f.Transport == netem.UDP) && t.Scheme.WholeMessages == f.WholeMessages
}

// liveCapture writes the replay's own traffic, without its secrets.
type liveCapture struct{ out *pcap.Writer }

func (p Replay) liveCapture(t *specs.Target) liveCapture {
	if p.Capture == nil {
		return liveCapture{}
	}
	return liveCapture{pcap.NewWriter(p.Capture, time.Now(), "", t.Suite.PlainPort(t.Datagram()))}
}

func (c liveCapture) add(a *Account, e *netem.Event) {
	if c.out == nil {
		return
	}
	masked := a.Redacted(e)
	c.out.Add(&masked)
}

func (c liveCapture) close() error {
	if c.out == nil {
		return nil
	}
	return c.out.Close()
}
