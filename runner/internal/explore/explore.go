// Package explore plays random histories against a server or a client, and confirms, shrinks and saves those that fail.
package explore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/search"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	maxCorpus = 5000
	// lookahead is how far the reference's histories are drawn ahead of those that have been learned from.
	lookahead = 256
)

// campaign is one search against the suites of one server.
type campaign struct {
	search.Options
	report *results.Report
	began  time.Time
	fronts []*front
	found  *findings
	room

	drawn, played int
	verdicts      map[reports.Verdict]int
	undecided     string // the message of a history that gave no verdict
	states        map[uint64]bool
	told          time.Time
	waited        atomic.Int64 // how long the histories with long waits have waited in all
}

// front is the search in one suite.
type front struct {
	*player
	// corpus holds the histories that reached new states of the checker.
	corpus   []history.History
	verdicts map[string]reports.Verdict
}

// Run explores targets that have answered a hello, or the built-in peers, and fills in the report.
func Run(ctx context.Context, o search.Options, targets []*specs.Target, report *results.Report) {
	c := &campaign{Options: o, report: report, began: time.Now(), verdicts: map[reports.Verdict]int{}, states: map[uint64]bool{}}
	c.found = newFindings(search.Files{Dir: o.Dir, Report: report})
	for _, t := range targets {
		c.fronts = append(c.fronts, &front{player: newPlayer(ctx, t, o), verdicts: map[string]reports.Verdict{}})
	}
	c.chooseWidth(targets[0])
	guard := newGuard(targets, o.Wait)
	for c.more() && ctx.Err() == nil {
		var suspects []played
		outage := guard.during(ctx, func(ctx context.Context) { suspects = c.round(ctx, guard) })
		if outage != nil && !c.recover(ctx, guard, outage, suspects) {
			break
		}
	}
	c.finish()
}

// more reports whether another history is to be drawn.
func (c *campaign) more() bool {
	return (c.Share() == 0 || c.drawn < c.Share()) && (c.Time == 0 || time.Since(c.began) < c.Time)
}

// round plays histories until the campaign or ctx ends. It returns the latest ones, in case the server has gone down.
func (c *campaign) round(ctx context.Context, guard *guard) (latest []played) {
	var inquiries sync.WaitGroup
	defer inquiries.Wait()
	work, results := make(chan func() played, c.workers), make(chan played, c.workers)
	defer close(work)
	for range c.workers { // a goroutine that is kept keeps its grown stack
		go func() {
			for play := range work {
				results <- play()
			}
		}()
	}
	// The reference's results are learned from in their order, so that a seed gives one campaign.
	ordered, early, next := c.fronts[0].target.Reference, map[int]played{}, c.drawn
	for running := 0; ; running-- {
		for ; running < c.Parallel && c.more() && ctx.Err() == nil; running++ {
			if p, ready := early[next]; ordered && c.drawn >= next+lookahead {
				if !ready {
					break
				}
				delete(early, next)
				c.learn(p)
				next++
			}
			draw := c.next()
			work <- func() played {
				p := draw()
				return guard.checked(ctx, p.front.search(ctx, p, c.found.patienceFor(p.front)))
			}
		}
		if running == 0 {
			return latest
		}
		p := <-results
		latest = append(latest[max(len(latest)-2*c.Parallel, 0):], p)
		if ctx.Err() != nil {
			continue
		}
		if ordered {
			early[p.number] = p
		} else {
			c.learn(p)
		}
		for _, inquiry := range c.weigh(p) {
			inquiry.shrinkUntil = c.shrinkingEnds()
			inquiries.Go(func() { inquiry.run(ctx, guard) })
		}
	}
}

// shrinkingEnds returns until when a failure that is seen now may be shrunk.
func (c *campaign) shrinkingEnds() time.Time {
	left := longestShrinking
	if c.Time > 0 {
		left = min(left, max(c.Time-time.Since(c.began), 0)+shrinkingAfterwards)
	}
	return time.Now().Add(left)
}

// next returns what draws the next history: a new one, or a variation of one that has reached a new state.
func (c *campaign) next() (draw func() played) {
	f := c.fronts[c.drawn%len(c.fronts)]
	p, corpus := played{front: f, number: c.drawn, width: c.Parallel}, f.corpus
	r := rand.New(rand.NewPCG(c.Seed, uint64(c.Number(c.drawn))))
	c.drawn++
	return func() played {
		for admitted := false; !admitted; admitted = c.admits(p) {
			p.steps = f.histories().Draw(r, f.target)
			if len(corpus) > 0 && r.IntN(3) == 0 {
				p.steps = history.Vary(r, history.Pick(r, corpus...), p.steps)
			}
		}
		p.seed = r.Uint64()
		return p
	}
}

// admits reports whether there is time for a history. One that waits long in real time has to end
// within the campaign, and such histories together get at most an eighth of the time of all.
func (c *campaign) admits(p played) bool {
	const long, share = 15 * time.Second, 8
	waiting, elapsed := p.steps.Waiting(), time.Since(c.began)
	if waiting <= long || p.front.target.Reference {
		return true
	}
	if c.Time > 0 && elapsed+waiting > c.Time || time.Duration(c.waited.Load()) > (elapsed+waiting)*time.Duration(p.width)/share {
		return false
	}
	c.waited.Add(int64(waiting))
	return true
}

func (c *campaign) learn(p played) {
	var novel bool
	for _, state := range p.states {
		if !c.states[state] {
			c.states[state], novel = true, true
		}
	}
	// A history that fails, or is costly, would pass that on to its variations.
	if novel && p.Verdict == reports.Pass && !p.steps.Costly() && len(p.front.corpus) < maxCorpus {
		p.front.corpus = append(p.front.corpus, p.steps)
	}
}

// weigh counts a history, and returns the failures in it that are to be looked into.
func (c *campaign) weigh(p played) []*inquiry {
	if p.turnedAway() && c.makeRoom(p) {
		return nil
	}
	c.widen(p)
	c.played++
	c.verdicts[p.Verdict]++
	if p.Verdict == reports.Error || p.Verdict == reports.Inconclusive && c.verdicts[reports.Error] == 0 {
		c.undecided = p.Err().Error()
	}
	for id, verdict := range p.Judged {
		if verdict == reports.Pass {
			p.front.verdicts[id] = reports.Pass
		}
	}
	c.report.Stats = results.Stats{Cases: c.played, Seconds: time.Since(c.began).Seconds()}
	inquiries := c.found.note(p)
	if len(inquiries) > 0 || time.Since(c.told) > time.Second/4 {
		c.tell()
	}
	return inquiries
}

func (c *campaign) tell() {
	if c.told = time.Now(); c.Status != nil {
		c.Status(search.Status{Cases: c.played, States: len(c.states), Findings: c.found.count(), Elapsed: time.Since(c.began)})
	}
}

func (c *campaign) finish() {
	c.tell()
	c.found.finish()
	for _, f := range c.fronts {
		for _, finding := range c.report.Findings {
			if finding.Suite == f.target.Suite.Name {
				f.verdicts[finding.Requirement] = finding.Level.Broken()
			}
		}
		c.report.Requirements = append(c.report.Requirements, evidence.Requirements(f.target.Suite, f.verdicts)...)
	}
	// A few histories may come to nothing on a busy machine. Many may hide a fault.
	const tolerated = 100
	judged := c.verdicts[reports.Pass] + c.verdicts[reports.Warn] + c.verdicts[reports.Fail]
	undecided := c.verdicts[reports.Inconclusive] + c.verdicts[reports.Error]
	remark := fmt.Sprintf("%d of %d histories gave no verdict, such as: %s", undecided, c.played, c.undecided)
	switch {
	case c.verdicts[reports.Error] > 0 || undecided*tolerated > c.played:
		c.report.Problems = append(c.report.Problems, remark)
	case undecided > 0:
		c.report.Notes = append(c.report.Notes, remark)
	case judged == 0 && c.played > 0:
		c.report.Problems = append(c.report.Problems, "no history applied to the target")
	}
	if unfit := c.played - judged - undecided; unfit > 0 {
		c.report.Notes = append(c.report.Notes, fmt.Sprintf("%d of %d histories needed more than the target has or allows", unfit, c.played))
	}
}
