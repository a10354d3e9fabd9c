package fuzz

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/vectors"
)

// undo returns the case that removes what this one may leave on the target, which has no
// steps if that is nothing. It reports false if the case may leave what cannot be removed.
func (k *cook) undo(c Case) (Case, bool) {
	undoer, can := k.target.Suite.Generator.(vectors.Undoer)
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
	steps, possible := undoer.Undo(k.env(c.Prefix, false), packets)
	if !possible {
		return Case{}, false
	}
	undo := Case{Seed: c.Seed, Prefix: c.Prefix}
	for _, step := range steps {
		undo.Steps = append(undo.Steps, Step{Data: step.Data, Await: step.Await})
	}
	return undo, true
}

// chores are the clean-ups that the target did not answer, as when it had crashed.
type chores struct {
	mu      sync.Mutex
	pending []Case
	dropped int
}

const maxChores = 1000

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
	// A target that hung up on the case without a word may do the same to its clean-up.
	cleaned := f.clean(ctx, undo)
	refused := len(res.replies) == 0 && cleaned.why != nil && !cleaned.unreachable()
	if len(cleaned.replies) == 0 && !refused {
		f.chores.add(undo)
	}
	return res
}

func (f *front) clean(ctx context.Context, undo Case) *result {
	cleaner := player{target: f.cook.target, brisk: true} // on a clean link
	return cleaner.play(context.WithoutCancel(ctx), undo, f.careful(), false)
}

func (c *chores) add(undo Case) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.pending) < maxChores {
		c.pending = append(c.pending, undo)
	} else {
		c.dropped++
	}
}

// finishChores tries each once more, until the target stops answering, and notes what may be left.
func (f *front) finishChores(ctx context.Context, report *reports.Report) {
	const giveUp = 3
	left, silences := f.chores.dropped, 0
	for _, undo := range f.chores.pending {
		if silences < giveUp && len(f.clean(ctx, undo).replies) > 0 {
			silences = 0
		} else {
			left, silences = left+1, silences+1
		}
	}
	if left > 0 {
		report.Notes = append(report.Notes, fmt.Sprintf("%s may have left a session, a message or a resource on %s, which did not answer the clean-up; their names hold %.7s",
			reports.Count(left, "case"), f.cook.target.URL, f.chores.pending[0].Prefix))
	}
}
