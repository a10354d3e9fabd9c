package certify

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/folder"
	"github.com/mqdrill/mqdrill/runner/internal/launch"
	"github.com/mqdrill/mqdrill/specs"
)

// run is the state of one call of [Run].
type run struct {
	Options
	report *results.Report
	prefix string
	began  time.Time
	tasks  []*task

	// planned are all the tasks, and resumed those of them that have their result from an earlier run.
	planned, resumed []*task
	nextSave         time.Time

	bench *bench // set if the target is a physical device
}

// Run runs the specs and fills in the report, which is complete as far as the
// run got, also when ctx ends it early. An error means that the options are wrong.
func Run(ctx context.Context, o Options, report *results.Report) error {
	r := &run{Options: o, report: report, prefix: greet.NewPrefix()}
	if r.Progress == nil {
		r.Progress = silent{}
	}
	var err error
	if r.tasks, report.Filtered, err = o.plan(); err != nil {
		return err
	}
	if err := r.resume(); err != nil {
		return err
	}
	launch.With(ctx, r.needed(), r.Wait, report, func() { r.certify(ctx) })
	if r.planned == nil && r.Earlier != nil { // the target never came up
		r.sumUp(report, r.resumed)
	}
	return nil
}

func (r *run) certify(ctx context.Context) {
	r.planned = slices.Clone(r.tasks)
	hellos, greeted := len(r.needed()), time.Now()
	r.greet(ctx)
	startUp := time.Since(greeted) / time.Duration(max(hellos, 1))
	r.setAside()
	r.timeRoutes(ctx, r.needed())
	if r.Shard.Count > 1 {
		r.report.Shard = r.Shard
		r.tasks, r.report.Shard.Plan = deal(r.tasks, r.Shard)
	}
	width := r.widthWanted()
	r.bench = r.newBench(ctx, startUp)
	r.Progress.Start(len(r.tasks), r.expected(r.tasks, width))
	defer r.openBench()()
	r.began = time.Now()
	newScheduler(r, width).runAll(ctx)
	r.gather()
}

// needed returns the targets that have tasks.
func (r *run) needed() []*specs.Target {
	return slices.DeleteFunc(slices.Clone(r.Targets), func(target *specs.Target) bool {
		return !slices.ContainsFunc(r.tasks, func(t *task) bool { return t.target == target })
	})
}

type silent struct{}

func (silent) Start(int, time.Duration) {}
func (silent) Done(results.Spec)        {}
func (silent) Announce(string)          {}

func (r *run) problem(format string, args ...any) {
	if p := fmt.Sprintf(format, args...); !slices.Contains(r.report.Problems, p) {
		r.report.Problems = append(r.report.Problems, p)
	}
}

func (r *run) note(format string, args ...any) {
	if n := fmt.Sprintf(format, args...); !slices.Contains(r.report.Notes, n) {
		r.report.Notes = append(r.report.Notes, n)
	}
}

// greet says hello to each target, and drops the tasks of those that cannot be judged.
func (r *run) greet(ctx context.Context) {
	for _, suite := range r.Reference {
		if slices.ContainsFunc(r.tasks, func(t *task) bool { return t.spec.Suite == suite }) {
			r.report.Targets = append(r.report.Targets, results.Target{URL: protocols.ReferenceURL, Suite: suite.Name, Standard: suite.Standard})
		}
	}
	greetings := Greet(ctx, r.needed(), r.prefix, r.Wait, r.Progress.Announce)
	for _, g := range greetings {
		t := g.Target
		switch {
		case g.Err == nil:
		case ctx.Err() != nil:
		case g.Unspoken && r.Claimed && t.Params["version"] != "":
			r.report.Unmet = append(r.report.Unmet, fmt.Sprintf("the profile claims %s, and %v", t.Suite.Standard, g.Err))
		case !g.Unspoken || !slices.ContainsFunc(greetings, func(h Greeting) bool { return h.Target.URL == t.URL && !h.Unspoken }):
			r.problem("%v", g.Err)
		}
		if g.Err != nil {
			r.tasks = slices.DeleteFunc(r.tasks, func(task *task) bool { return task.target == t })
		}
		r.report.Targets = append(r.report.Targets, g.Report())
	}
}

// The most specs at once. They mostly wait, but a command costs a process.
const (
	serverWidth  = 64
	commandWidth = 24
)

func (r *run) widthWanted() int {
	width := serverWidth
	for _, t := range r.Targets {
		switch {
		case t.Physical(), t.Side == codec.Client && t.Group.Address.Port() != 0: // every listener would hear every client
			return 1
		case t.Side == codec.Server && t.Profile.Small():
			return 1
		case t.Profile.Limits.Parallel > 0:
			width = t.Profile.Limits.Parallel
		case t.Side == codec.Client:
			width = min(width, commandWidth)
		case t.Datagram() && !t.Loopback(): // it may be a very small device
			width = 1
		case t.Suite.MostAtOnce != nil:
			width = min(width, t.Suite.MostAtOnce(t))
		}
	}
	if len(r.Targets) == 0 {
		width = 2 * runtime.GOMAXPROCS(0) // so that no core idles while a result is worded
	}
	return cmp.Or(r.Parallel, width)
}

// overlaps reports whether specs that only wait may be joined by more. They may not where the user has set the width.
func (r *run) overlaps() bool {
	return r.Parallel == 0 && len(r.Targets) > 0 && r.widthWanted() == serverWidth &&
		!slices.ContainsFunc(r.Targets, func(t *specs.Target) bool { return t.Profile.Limits.Parallel > 0 })
}

// expected estimates how long the run takes against a sound target.
func (r *run) expected(tasks []*task, width int) time.Duration {
	if r.bench != nil {
		return r.bench.expected(tasks)
	}
	var longest, shared, alone time.Duration
	for _, t := range tasks {
		if t.target.Reference || len(t.spec.Schemes) > 0 && !slices.Contains(t.spec.Schemes, t.target.Scheme.Name) {
			continue
		}
		d := max(t.spec.Duration, t.target.Values.Duration(profiles.Quiet)/2+10*t.target.RTT)
		if t.target.Side == codec.Client && t.target.Profile.Timing[profiles.DeviceStart.Key].Line > 0 {
			d += t.target.Values.Duration(profiles.DeviceStart)
		}
		if t.spec.Exclusive {
			alone += d
		} else {
			longest, shared = max(longest, d), shared+d
		}
	}
	return max(longest, shared/time.Duration(width)) + alone
}

// commit makes an outcome the task's result.
func (r *run) commit(t *task, o *specs.Outcome) {
	if t.earlier != nil {
		o.Inherit(t.earlier)
	}
	result := evidence.Report(o)
	result.Attempts = t.history
	quiet := result.Verdict == reports.Pass || result.Verdict == reports.NA || result.Verdict == reports.Skip
	if !quiet && t.servers() != nil {
		const lastWords = 100 * time.Millisecond
		alone := t.alone || t.crashed || len(r.tasks) == 1 || r.Parallel == 1
		result.Transcript = launch.WithOutput(result.Transcript, o, alone, cmp.Or(t.wentDown, o.Epoch.Add(o.Duration+lastWords)))
	}
	if r.Captures != "" && len(o.Trace.Events) > 0 && (r.AllCaptures || !quiet || len(result.InPassing) > 0) {
		result.Capture = r.capture(t, o)
	}
	first := t.result == nil
	t.result, t.judged, t.unmet = &result, o.Judged, o.Unmet
	if first {
		r.Progress.Done(result)
		r.tellTimeLeft()
	}
	r.save()
}

// CaptureFolder is where captures go, within the report's folder.
const CaptureFolder = "captures"

func (r *run) capture(t *task, o *specs.Outcome) string {
	name := strings.ReplaceAll(t.spec.ID, "/", "_")
	if first := slices.IndexFunc(r.Targets, func(u *specs.Target) bool { return u.Suite == t.target.Suite }); first >= 0 && r.Targets[first] != t.target {
		name += fmt.Sprintf("_%d", slices.Index(r.Targets, t.target)+1)
	}
	name, err := folder.Write(r.Captures, path.Join(CaptureFolder, name+".pcapng"), func(w io.Writer) error { return evidence.WriteCapture(o, w) })
	if err != nil {
		r.report.Notes = append(r.report.Notes, "a capture was not written: "+err.Error())
		return ""
	}
	return name
}

// gather puts the results in the plan's order, and sums them up by requirement.
func (r *run) gather() {
	r.Save = nil
	for _, t := range r.tasks {
		if t.result == nil {
			o := &specs.Outcome{Spec: t.spec, Target: t.target, Verdict: reports.Skip, Message: "not run: the run ended early", Judged: map[string]reports.Verdict{}}
			if t.earlier != nil {
				o = t.unshelve()
			}
			r.Progress = silent{}
			r.commit(t, o)
		}
	}
	r.sumUp(r.report, r.reported())
}

// sumUp gives a report the results of some tasks, and the verdict of each requirement.
func (r *run) sumUp(report *results.Report, tasks []*task) {
	verdicts := map[string]map[string]reports.Verdict{}
	for _, target := range report.Targets {
		if target.Unspoken == "" {
			verdicts[target.Suite] = map[string]reports.Verdict{}
		}
	}
	for _, t := range r.resumed {
		verdicts[t.spec.Suite.Name] = map[string]reports.Verdict{}
	}
	if r.Earlier != nil {
		for _, q := range r.Earlier.Requirements {
			if q.Verdict.Judged() && verdicts[q.Suite] != nil {
				verdicts[q.Suite][q.ID] = q.Verdict
			}
		}
	}
	report.Unmet = slices.Clone(report.Unmet)
	for _, t := range tasks {
		report.Specs = append(report.Specs, *t.result)
		for id, v := range t.judged {
			verdicts[t.spec.Suite.Name][id] = verdicts[t.spec.Suite.Name][id].Combine(v)
		}
		report.Unmet = append(report.Unmet, t.unmet...)
	}
	slices.Sort(report.Unmet)
	report.Unmet = slices.Compact(report.Unmet)
	for _, suite := range specs.Suites() {
		if v, ran := verdicts[suite.Name]; ran {
			report.Requirements = append(report.Requirements, evidence.Requirements(suite, v)...)
		}
	}
	report.Stats.Cases = len(report.Specs)
}
