// Package certify runs specs against targets and gathers the report: it picks
// the specs, runs them side by side, and copes with limits and lost targets.
package certify

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/glob"
	"github.com/mqdrill/mqdrill/specs"
)

// Options say what to run and how.
type Options struct {
	// Targets are the real targets. Reference lists the suites to run against the built-in peers.
	Targets   []*specs.Target
	Reference []*specs.Suite
	// Quirks are applied to the built-in peers.
	Quirks []string
	// Claimed is set when a profile names the targets, so that a version that one names and lacks fails the gate.
	Claimed bool

	Only, Skip []string
	Shard      results.Shard
	Seed       uint64
	Link       netem.Link
	// Shuffle starts the specs in an order that the seed picks.
	Shuffle bool
	// Parallel is the most specs at once, or 0 for what suits the target.
	Parallel int
	// Wait is how long a target may take to come up.
	Wait time.Duration

	// Captures is the report's folder, in which the captures of specs that did not pass are written. It may be "".
	Captures string
	// AllCaptures writes those of the others too.
	AllCaptures bool
	// Earlier, if set, is the report that the run goes on from.
	Earlier *results.Report
	// Save, if set, is given the results as they come.
	Save func(*results.Report) error
	// Progress, if set, is told how the run goes.
	Progress Progress
	// Keyboard, if set, has what a person at a physical device types.
	Keyboard io.Reader
}

// Progress follows a run. Only Announce may be called from several goroutines.
type Progress interface {
	// Start is told how many specs will run, and about how long they will take.
	Start(specs int, expected time.Duration)
	Done(results.Spec)
	Announce(string)
}

// task is one spec against one target.
type task struct {
	spec   *specs.Spec
	target *specs.Target

	// How its next try is to run.
	alone     bool
	clean     bool          // --net is off
	unwatched bool          // no idle login takes up a connection beside it
	limit     time.Duration // it is cut short after this long, and queued again
	lastTry   bool          // it is not retried if it is inconclusive
	recheck   bool          // it has failed, and the try only shows whether it does so alone

	oneNode bool // the recheck is on the first node of its cluster

	// What its tries have shown.
	wrongOnCluster, passedOnOneNode bool
	wentDown                        time.Time // when the target had, if it has crashed it
	tries, refusals                 int
	stuckAt                         int // as in the outcome of its result
	took                            time.Duration
	paced                           bool     // it made us space out connections
	regrouped                       bool     // it was run again beside fewer others
	undecided                       *attempt // an inconclusive try, until it is known whether to run it again
	cause                           *cause   // of the inconclusive try before this one
	closedUnanswered                bool
	failedOnLink                    bool
	failedInCompany                 bool
	passedAlone                     bool
	crashed                         bool           // it brings the target down
	lost                            bool           // its target is gone
	earlier                         *specs.Outcome // the last try, with what the monitor saw in all before it
	history                         []results.Attempt

	result *results.Spec
	judged map[string]reports.Verdict
	unmet  []string
}

func matchesSpec(match glob.Pattern, spec *specs.Spec) bool {
	return match(spec.ID) || slices.ContainsFunc(spec.Cases, match) ||
		slices.ContainsFunc(spec.Requirements(), func(id string) bool { return match.Requirement(spec.Suite.Name, id) })
}

// plan picks the tasks, and reports whether the filters left any out.
func (o *Options) plan() (tasks []*task, filtered bool, err error) {
	for _, suite := range o.Reference {
		for _, spec := range protocols.Specs(suite) {
			tasks = append(tasks, &task{spec: spec, target: protocols.ReferenceTarget(spec)})
		}
	}
	for _, target := range o.Targets {
		for _, spec := range target.Specs() {
			tasks = append(tasks, &task{spec: spec, target: target})
		}
	}
	only, err := matching("--only", o.Only, tasks)
	if err != nil {
		return nil, false, err
	}
	skip, err := matching("--skip", o.Skip, tasks)
	if err != nil {
		return nil, false, err
	}
	all := len(tasks)
	tasks = slices.DeleteFunc(tasks, func(t *task) bool { return skip[t] || len(o.Only) > 0 && !only[t] })
	if len(tasks) == 0 {
		return nil, false, fmt.Errorf("no spec is left to run, of %d that apply", all)
	}
	if o.Shuffle {
		rand.New(rand.NewPCG(o.Seed, 0)).Shuffle(len(tasks), func(i, j int) { tasks[i], tasks[j] = tasks[j], tasks[i] })
	}
	return tasks, len(tasks) < all, nil
}

func matching(flag string, patterns []string, tasks []*task) (map[*task]bool, error) {
	matched := map[*task]bool{}
	for _, pattern := range patterns {
		match, found := glob.ID(pattern), false
		for _, t := range tasks {
			if matchesSpec(match, t.spec) {
				matched[t], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("%s %q matches no spec that applies; `mqdrill list` shows them, and * matches any part of an id", flag, pattern)
		}
	}
	return matched, nil
}

// deal returns a shard's tasks, and a digest of the whole plan.
func deal(tasks []*task, shard results.Shard) ([]*task, string) {
	var dealt []*task
	digest := sha256.New()
	for i, t := range tasks {
		fmt.Fprintln(digest, t.spec.ID)
		if i%shard.Count == shard.Index-1 {
			dealt = append(dealt, t)
		}
	}
	return dealt, fmt.Sprintf("%.8x", digest.Sum(nil))
}
