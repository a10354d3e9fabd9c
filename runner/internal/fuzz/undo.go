package fuzz

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/vectors"
)

// undo returns the case that removes what this one may leave on the target, which has no
// steps if that is nothing. It reports false if the case may leave what cannot be removed.
func (k *cook) undo(c Case) (Case, bool) {
	generator, can := k.target.Suite.Generator.(undoer)
	if !can {
		return Case{}, true
	}
	var packets [][]byte
	var stream []byte
	for _, step := range c.Steps {
		packets, stream = append(packets, step.Data), append(stream, step.Data...)
	}
	if !k.target.Datagram() { // a broken length makes the target cut the stream elsewhere
		packets = codec.SplitAll(k.target.Scheme.Format, stream)
	}
	steps, possible := generator.Undo(k.env(c.Prefix, false), packets)
	if !possible {
		return Case{}, false
	}
	undo := Case{Seed: c.Seed, Prefix: c.Prefix}
	for _, step := range steps {
		undo.Steps = append(undo.Steps, Step{Data: step.Data, Await: step.Await})
	}
	return undo, true
}

// chores are the clean-ups to do again: the target did not answer them, or may not have been done with their case.
type chores struct {
	mu      sync.Mutex
	pending []Case
}

func (c *chores) add(undo Case) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = append(c.pending, undo)
}

func (c *chores) take() []Case {
	c.mu.Lock()
	defer c.mu.Unlock()
	pending := c.pending
	c.pending = nil
	return pending
}

// play sends a case, and then removes what it may have left, even if ctx is done.
func (f *front) play(ctx context.Context, c Case, patience time.Duration, record bool) *result {
	res := f.player.play(ctx, c, patience, record)
	if f.cook.target.Reference || res.unreachable() {
		return res
	}
	undo, _ := f.undo(c)
	if len(undo.Steps) == 0 {
		return res
	}
	// A busy target may get to the rest of a case only after a clean-up that follows at once.
	finished := res.answered > 0 || res.why != nil
	if !finished || !f.clean(ctx, undo) {
		f.chores.add(undo)
	}
	return res
}

// clean plays a clean-up on a clean link, and reports whether the target answered. One that hangs up
// on a broken name has done the same to the case.
func (f *front) clean(ctx context.Context, undo Case) bool {
	cleaner := player{target: f.cook.target, brisk: true}
	res := cleaner.play(context.WithoutCancel(ctx), undo, max(f.careful(), time.Second), false)
	return len(res.replies) > 0 || res.why != nil && !res.unreachable()
}

// doChores does them a few at a time, until the target stops answering. It returns how many are left undone.
func (f *front) doChores(ctx context.Context, parallel int) int {
	const giveUp = 8
	var undone, silences atomic.Int64
	var wg sync.WaitGroup
	turns := make(chan struct{}, parallel)
	for _, undo := range f.chores.take() {
		turns <- struct{}{}
		wg.Go(func() {
			if silences.Load() < giveUp && f.clean(ctx, undo) {
				silences.Store(0)
			} else {
				undone.Add(1)
				silences.Add(1)
			}
			<-turns
		})
	}
	wg.Wait()
	return int(undone.Load())
}

// finishChores does the last of them, and notes what may be left.
func (f *front) finishChores(ctx context.Context, parallel int, report *results.Report) {
	f.undone += f.doChores(ctx, parallel)
	if f.undone > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("%s may have left a session, a message or a resource on %s, which did not answer the clean-up; their names hold \"mqf\"",
			words.Count(f.undone, "case"), f.cook.target.URL))
	}
}

// undoer is a [vectors.Generator] that knows what a conversation leaves on the target once the fuzzer has changed it.
type undoer interface {
	// Undo returns the steps of one more connection that removes what these packets may leave, legal or
	// not. It reports false if that cannot be done, or is not under env.Prefix. They are then not sent.
	Undo(env vectors.Env, packets [][]byte) (steps []vectors.Step, possible bool)
}
