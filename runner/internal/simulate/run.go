package simulate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/simulation"
	"github.com/mqdrill/mqdrill/internal/sim/fleet"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/internal/certify"
	"github.com/mqdrill/mqdrill/runner/internal/serving"
	"github.com/mqdrill/mqdrill/runner/serve"
	"github.com/mqdrill/mqdrill/specs"
)

// Options are what the command line adds to a scenario or a benchmark.
type Options struct {
	// URLs are the servers. With none, a scenario runs against the built-in gateway, in virtual time.
	URLs    []string
	Profile *profiles.Profile
	// Net, if set, is the link of every group.
	Net  string
	Seed uint64
	Wait time.Duration
	// Memory is the budget in bytes, or 0 for one that suits the fleet.
	Memory int
	// Defects are the built-in gateway's.
	Defects []string
	Shard   results.Shard
	// Announce, if set, is told of each stretch of real time before it starts.
	Announce func(string)
}

// How long a fleet waits by default. Virtual time costs little, so there it outlasts any back-off.
const (
	virtualDrain, realDrain       = 5 * time.Minute, 10 * time.Second
	virtualPatience, realPatience = 5 * time.Minute, 10 * time.Second
	// realPace keeps a fleet's first connections within a server's listen queue.
	realPace = 500 * time.Microsecond
	// maxRealDevices is below the number of ports that one address can connect from.
	maxRealDevices = 60_000
)

// Run runs a scenario and fills in the report. Its error is for a scenario or options that cannot be used.
func Run(ctx context.Context, s *Scenario, o Options, report *results.Report) error {
	p := new(planner)
	if err := p.read(s, o.Net); err != nil {
		return err
	}
	o.Profile = cmp.Or(o.Profile, new(profiles.Profile))
	if o.Shard.Count > 1 {
		whole, _ := json.Marshal(s) // it holds nothing that JSON lacks
		report.Shard = o.Shard
		report.Shard.Plan = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(whole, o.Seed, o.Defects, len(o.URLs) > 0)))
		p.plan.Shard, p.plan.Shards = o.Shard.Index-1, o.Shard.Count
	}
	report.Simulation = p.simulation(string(s.Name), len(o.URLs) == 0)
	run := p.runReal
	if len(o.URLs) == 0 {
		run = p.runVirtual
	}
	ctx, stop := p.withinBudget(ctx, o, report)
	defer stop()
	err := run(ctx, s, o, report)
	return err
}

func (p *planner) simulation(name string, virtual bool) *simulation.Simulation {
	s := &simulation.Simulation{
		Name: name, Virtual: virtual, Seconds: p.plan.Duration.Seconds(), StepSeconds: p.plan.Duration.Seconds() / fleet.Steps,
		Thresholds: p.thresholds, Groups: []simulation.Group{}, Traffic: []simulation.Traffic{},
	}
	for _, o := range p.plan.Outages {
		s.Outages = append(s.Outages, simulation.Outage{At: o.At.Seconds(), Length: o.Length.Seconds(), Groups: o.Groups, Silent: o.Silent})
	}
	return s
}

func (p *planner) runVirtual(ctx context.Context, s *Scenario, o Options, report *results.Report) error {
	var urls []string
	var chosen []*specs.Target
	for i, g := range s.Groups {
		targets, err := named(g, 1000+i)
		if err != nil {
			return err
		}
		t := usual(targets)
		if t.Scheme.Secure {
			return fmt.Errorf("group %s: virtual time has no TLS or DTLS; use the plain scheme, or give a URL", g.Name)
		}
		if j := slices.IndexFunc(chosen, func(u *specs.Target) bool { return u.Suite == t.Suite && u.Scheme.Name == t.Scheme.Name }); j >= 0 {
			t = chosen[j]
		} else {
			chosen, urls = append(chosen, t), append(urls, t.URL)
			report.Targets = append(report.Targets, results.Target{URL: protocols.ReferenceURL, Suite: t.Suite.Name, Standard: t.Suite.Standard})
		}
		p.plan.Groups[i].Protocol = protocolOf(t)
	}
	config, err := serving.FromURLs(urls, new(profiles.Profile), true)
	if err != nil {
		return err
	}
	for i := range config.Gateways {
		config.Gateways[i].Limits = s.Limits
	}
	loop := netem.NewVirtual(ctx)
	network := netem.NewVirtualNetwork(loop)
	if _, err := serve.Start(loop, network, config, serve.Options{Seed: o.Seed, Defects: o.Defects}); err != nil {
		return err
	}
	p.plan.Seed, p.plan.Prefix, p.plan.Root = o.Seed, "mqdvirtu", "mqdrill/mqdvirtu"
	p.plan.Drain, p.plan.Patience = cmp.Or(p.plan.Drain, virtualDrain), virtualPatience
	f, err := fleet.New(loop, network, p.plan)
	if err == nil {
		result := f.Run()
		p.record(result, report)
		report.Simulation.Trace = fmt.Sprintf("%016x", result.Trace)
	}
	return err
}

func (p *planner) runReal(ctx context.Context, s *Scenario, o Options, report *results.Report) error {
	if len(o.Defects) > 0 {
		return errors.New("--defect is for the built-in gateway, and does not go with a URL")
	}
	all, err := o.targets()
	if err != nil {
		return err
	}
	var candidates [][]*specs.Target
	for _, g := range s.Groups {
		fitting := all[0]
		if g.Protocol != "" {
			if fitting, err = among(all, g); err != nil {
				return err
			}
		}
		candidates = append(candidates, fitting)
	}
	if s.Limits != (serve.Limits{}) {
		report.Notes = append(report.Notes, "gateway_limits are those of the built-in gateway, and were not applied")
	}
	if ok, err := p.connect(ctx, candidates, o, report); !ok {
		return err
	}
	o.announce("running for %v in real time", p.plan.Duration)
	return p.runOnSockets(ctx, report)
}

func (o *Options) announce(format string, args ...any) {
	if o.Announce != nil {
		o.Announce(fmt.Sprintf(format, args...))
	}
}

// connect gives each group the usual version among its candidates that the server speaks. It checks
// the plan first, so that a mistake in it shows with no server. If it fails with no error, the report says why.
func (p *planner) connect(ctx context.Context, candidates [][]*specs.Target, o Options, report *results.Report) (ok bool, err error) {
	var devices int
	var delay time.Duration
	for i, targets := range candidates {
		g := &p.plan.Groups[i]
		g.Protocol, devices = protocolOf(usual(targets)), devices+g.Count/max(p.plan.Shards, 1)
		delay = max(delay, g.Link.Up.Delay+g.Link.Down.Delay)
	}
	if devices > maxRealDevices {
		return false, fmt.Errorf("one process connects at most %d devices to a server; split the fleet with --shard", maxRealDevices)
	}
	first := candidates[0][0]
	p.plan.Seed, p.plan.Pace = o.Seed, max(first.Pacer.Interval(), realPace)
	p.plan.Drain, p.plan.Patience = cmp.Or(p.plan.Drain, realDrain+10*delay), realPatience+10*delay
	p.plan.Root = cmp.Or(o.Profile.Fixtures[profiles.TopicPrefix.Key].Text, "mqdrill")
	p.plan.Prefix = greet.NewPrefix()
	if _, err := fleet.New(nil, nil, p.plan); err != nil {
		return false, err
	}
	greeted := map[*specs.Target]certify.Greeting{}
	for i, targets := range candidates {
		var greetings []certify.Greeting
		for _, t := range append([]*specs.Target{usual(targets)}, targets...) {
			if _, done := greeted[t]; !done {
				greeted[t] = certify.Greet(ctx, []*specs.Target{t}, p.plan.Prefix, o.Wait, nil)[0]
				if o.Wait = 0; greeted[t].Err == nil {
					report.Targets = append(report.Targets, greeted[t].Report())
				}
			}
			if greetings = append(greetings, greeted[t]); !greeted[t].Unspoken {
				break
			}
		}
		spoken, why := certify.Spoken(greetings)
		if why != nil && len(targets) > 1 && ctx.Err() == nil {
			why = fmt.Errorf("%w; if it lacks that version, name another with ?version= in the URL", why)
		}
		if len(spoken) == 0 {
			if ctx.Err() == nil {
				report.Problems = append(report.Problems, why.Error())
			}
			return false, nil
		}
		p.plan.Groups[i].Protocol = protocolOf(spoken[0])
	}
	return true, nil
}

// runOnSockets runs the plan under names that no other run has.
func (p *planner) runOnSockets(ctx context.Context, report *results.Report) error {
	plan := p.plan
	plan.Prefix = greet.NewPrefix()
	plan.Root = strings.TrimSuffix(plan.Root, "/") + "/" + plan.Prefix
	loop := netem.NewReal(ctx)
	defer loop.Close()
	f, err := fleet.New(loop, netem.Sockets{Loop: loop}, plan)
	if err == nil {
		p.record(f.Run(), report)
	}
	return err
}

// record adds a fleet's result to the report.
func (p *planner) record(result *fleet.Result, report *results.Report) {
	s := report.Simulation
	for i, g := range result.Groups {
		s.Groups = append(s.Groups, simulation.Group{
			Name: g.Name, Protocol: p.plan.Groups[i].Protocol.Name, Link: p.links[i], Wire: simulation.Wire(g.Wire), Online: g.Online, Dials: g.Dials,
		})
	}
	for _, t := range result.Traffic {
		entry := simulation.Traffic{
			Name: t.Name, Group: t.Group, QoS: t.QoS, Mode: t.Mode, Stamped: t.Stamped,
			Counts: simulation.Counts(t.Counts), Seconds: t.Span.Seconds(), Timeline: simulation.Timeline(t.Timeline),
		}
		entry.Latency.Max = float64(t.Latency.Max) / 1000
		entry.Latency.Micros, entry.Latency.Counts = t.Latency.Buckets()
		s.Traffic = append(s.Traffic, entry)
	}
	report.Problems, report.Notes = append(report.Problems, result.Problems...), append(report.Notes, result.Notes...)
	const saturated = 0.85
	if result.Busy > saturated && len(result.Traffic) > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("%s: mqdrill was busy for %.0f%% of the time, so it was the limit, and the server may carry more",
			result.Traffic[0].Name, 100*min(result.Busy, 1)))
	}
	const noticeable = 50 * time.Millisecond
	if result.Lateness > noticeable {
		report.Notes = append(report.Notes, fmt.Sprintf("this machine sent up to %v behind schedule, which the latencies include",
			result.Lateness.Round(time.Millisecond)))
	}
}
