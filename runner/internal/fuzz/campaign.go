package fuzz

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/search"
	"github.com/mqdrill/mqdrill/specs"
)

// Options bound a campaign.
type Options struct {
	search.Options
	// Seeds are packets to mix into the conversations, by suite.
	Seeds map[*specs.Suite][][]byte
}

const (
	// A generation's cases depend only on what earlier generations drew, so a seed gives the same cases in any order.
	generationPerWorker = 24
	defaultParallel     = 64
	minPatience         = 3 * time.Millisecond
	maxCorpus           = 20_000
	maxChanges          = 4
)

// campaign fuzzes the suites of one address in turn.
type campaign struct {
	Options
	report *results.Report
	began  time.Time
	cases  int
	states map[string]bool
	found  findings
}

// front is the campaign against one suite.
type front struct {
	cook
	player
	lookout *lookout
	corpus  []recipe
	// patience follows the target's answers, and stays above least, which legal conversations have shown to be enough.
	patience, least time.Duration
	chores          chores
	undone          int // clean-ups that were given up
	// verdicts hold what the monitor passed, and what confirmed findings broke. The findings' lock guards them.
	verdicts map[string]reports.Verdict
}

// Live fuzzes targets that have answered a hello, and fills in the report.
func Live(ctx context.Context, o Options, targets []*specs.Target, report *results.Report) {
	c := &campaign{Options: o, report: report, began: time.Now(), states: map[string]bool{}, found: findings{Files: search.Files{Dir: o.Dir, Report: report}}}
	if t := targets[0]; o.Parallel == 0 && t.Datagram() && !t.Loopback() {
		c.Parallel = 1 // it may be a very small device
	}
	c.Parallel = cmp.Or(c.Parallel, targets[0].Profile.Limits.Parallel, defaultParallel)
	var fronts []*front
	lookouts := map[string]*lookout{}
	for _, t := range targets {
		if lookouts[t.URL] == nil {
			lookouts[t.URL] = newLookout(ctx, t)
			defer lookouts[t.URL].stop()
		}
		f := &front{lookout: lookouts[t.URL], cook: cook{t, o.Seeds[t.Suite]}, player: player{target: t, link: o.Link, quirks: o.Quirks}, verdicts: map[string]reports.Verdict{}}
		f.calibrate(ctx, o.Seed)
		fronts = append(fronts, f)
	}
	stop, cancel := context.WithCancel(ctx)
	defer cancel()
	if o.Time > 0 {
		defer time.AfterFunc(o.Time, cancel).Stop()
	}
	var confirming sync.WaitGroup
	for turn := 0; stop.Err() == nil && (c.Share() == 0 || c.cases < c.Share()); turn++ {
		f := fronts[turn%len(fronts)]
		played := c.generation(stop, f, len(fronts))
		if health := f.health(ctx); health != nil {
			confirming.Wait()
			if ctx.Err() != nil || !c.outage(ctx, f, played, health) {
				break
			}
			continue
		}
		f.undone += f.doChores(ctx, c.Parallel)
		for _, s := range c.learn(f, played) {
			confirming.Go(func() { c.confirm(ctx, f, s) })
		}
	}
	report.Stats = results.Stats{Cases: c.cases, Seconds: time.Since(c.began).Seconds()}
	confirming.Wait()
	c.found.finish()
	c.tell()
	for _, f := range fronts {
		f.finishChores(ctx, c.Parallel, report)
		report.Requirements = append(report.Requirements, evidence.Requirements(f.cook.target.Suite, f.verdicts)...)
	}
}

func (c *campaign) tell() {
	if c.Status != nil {
		c.Status(search.Status{Cases: c.cases, States: len(c.states), Findings: c.found.count(), Elapsed: time.Since(c.began)})
	}
}

// calibrate plays legal conversations, to learn how soon the target answers and what it answers the probe with.
func (f *front) calibrate(ctx context.Context, seed uint64) {
	const rounds = 9
	votes := map[string]int{}
	var slowest time.Duration
	var mu sync.Mutex
	var wg sync.WaitGroup
	for i := range rounds {
		wg.Go(func() {
			c := f.conversation(seed+uint64(i), prefixOf(seed, -1-i))
			c.Steps[max(len(c.Steps)-2, 0)].Await = true
			res := f.play(ctx, c, f.careful(), false)
			mu.Lock()
			defer mu.Unlock()
			slowest = max(slowest, res.slowest)
			if n := len(res.replies); n > 0 && res.why == nil {
				votes[res.replies[n-1]]++
			}
		})
	}
	wg.Wait()
	var answer string
	for kind, n := range votes {
		if n > votes[answer] || n == votes[answer] && kind < answer {
			answer = kind
		}
	}
	f.answer, f.least = answer, minPatience+min(slowest, 10*minPatience)+4*f.cook.target.RTT
	f.patience = 4 * f.least
}

// careful is the patience for a case whose outcome matters.
func (f *front) careful() time.Duration {
	t := f.cook.target
	return t.Values.Duration(profiles.Quiet)/4 + 4*t.RTT
}

// played is a case of a generation and what it drew.
type played struct {
	recipe recipe
	Case
	*result
	state string
}

func (c *campaign) recipe(f *front, number int) recipe {
	r := rand.New(rand.NewPCG(c.Seed, uint64(number)))
	if len(f.corpus) == 0 || r.IntN(4) > 0 {
		rec := recipe{conversation: r.Uint64()}
		if r.IntN(16) > 0 {
			rec.changes = []uint64{r.Uint64()}
		}
		return rec
	}
	// The latest finds have been followed up least.
	rec := chance.Pick(r, f.corpus[r.IntN(len(f.corpus)):]...)
	keep := min(len(rec.changes), maxChanges-1)
	if keep > 0 && r.IntN(2) == 0 {
		keep--
	}
	rec.changes = append(slices.Clone(rec.changes[:keep]), r.Uint64())
	return rec
}

// generation plays a batch of cases side by side, and stops early if the target falls silent.
func (c *campaign) generation(ctx context.Context, f *front, fronts int) []played {
	size := generationPerWorker * c.Parallel
	if c.Share() > 0 {
		size = min(size, c.Share()-c.cases, (c.Share()+fronts-1)/fronts)
	}
	batch := make([]played, size)
	var next, silent atomic.Int64
	var wg sync.WaitGroup
	for range min(c.Parallel, size) {
		wg.Go(func() {
			for ctx.Err() == nil && silent.Load() < int64(2*c.Parallel+8) {
				i := int(next.Add(1)) - 1
				if i >= size {
					return
				}
				p, number := &batch[i], c.Number(c.cases+i)
				p.recipe = c.recipe(f, number)
				p.Case = f.make(p.recipe, prefixOf(c.Seed, number))
				p.result = f.play(ctx, p.Case, f.patience, false)
				if p.state = p.result.state(f.firstFault(p.Case)); len(p.replies) > 0 {
					silent.Store(0)
				} else {
					silent.Add(1)
				}
			}
		})
	}
	wg.Wait()
	batch = batch[:min(int(next.Load()), size)]
	c.cases += len(batch)
	c.tell()
	return batch
}

// learn keeps the recipes that drew something new, and returns the violations that are new.
func (c *campaign) learn(f *front, batch []played) (fresh []suspicion) {
	suite := f.cook.target.Suite.Name
	var latencies []time.Duration
	for _, p := range batch {
		if key := suite + p.state; !c.states[key] && len(f.corpus) < maxCorpus {
			c.states[key], f.corpus = true, append(f.corpus, p.recipe)
		}
		if len(p.replies) > 0 {
			latencies = append(latencies, p.slowest)
		}
		c.found.mu.Lock()
		for id, v := range p.verdicts {
			if v == reports.Pass && f.verdicts[id] == "" {
				f.verdicts[id] = v
			}
		}
		c.found.mu.Unlock()
		if s, ok := suspect(suite, p); ok && c.found.claim(s.key) {
			fresh = append(fresh, s)
		}
	}
	if slices.Sort(latencies); len(latencies) > 0 {
		f.patience = min(max(2*latencies[len(latencies)*9/10], f.least), f.careful())
	}
	return fresh
}
