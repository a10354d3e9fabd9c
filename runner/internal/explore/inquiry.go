package explore

import (
	"context"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/history"
)

// inquiry looks into the first history that shows a cause.
type inquiry struct {
	found *findings
	cause cause
	first played
	// shrinkUntil is when the smallest history so far is taken as it is. It does not bind the reference, whose findings must repeat.
	shrinkUntil time.Time
}

const (
	// A history is played again a few times, or many if it then does not fail.
	fewPlays  = 4
	mostPlays = 20
	// candidatesAtOnce is how many plays of smaller histories run side by side.
	candidatesAtOnce = 64
	longestShrinking = time.Minute
	// shrinkingAfterwards is how long shrinking may outlast the campaign's time.
	shrinkingAfterwards = 15 * time.Second
)

// run confirms the failure, shrinks its history, and confirms that with the whole patience.
func (q *inquiry) run(ctx context.Context, guard *guard) {
	hasty := q.first.front.hasty
	failing, tried := q.repeat(ctx, q.first, fewPlays, hasty), fewPlays
	if len(failing) < tried {
		failing, tried = q.repeat(ctx, q.first, mostPlays, hasty), mostPlays
	}
	if len(failing) > 0 {
		failing = q.shrinkAndConfirm(ctx, (tried+len(failing)-1)/len(failing), tried)
	}
	if len(failing) > 0 {
		guard.checked(ctx, failing[0])
	}
	q.found.mu.Lock()
	defer q.found.mu.Unlock()
	e := q.found.entries[q.cause]
	e.open = false
	switch {
	case ctx.Err() != nil:
	case len(failing) > 0:
		failure, _ := failing[0].shows(q.cause)
		e.best, e.finding, e.confirmed = &failing[0], failing[0].finding(failure), true
		e.failed, e.tried = len(failing), tried
	case e.best == nil:
		delete(q.found.established, cause{suite: q.cause.suite, requirement: q.cause.requirement})
	default:
		e.tried += tried
	}
}

// sideBySide reports whether plays may overlap, and gain by it.
func (q *inquiry) sideBySide() bool { return !q.first.front.target.Reference && q.first.width > 1 }

// shrinkAndConfirm returns the patient plays of the smallest history that show the cause. Those
// start as soon as a smaller history is found, so that they wait while the search for a yet smaller one goes on.
func (q *inquiry) shrinkAndConfirm(ctx context.Context, playsEach, confirmingPlays int) []played {
	small := q.first
	var running *confirmation
	for steps := range history.Shrink(small.steps, func(candidates []history.History) []int { return q.failing(ctx, candidates, playsEach) }) {
		small.steps = steps
		if q.sideBySide() {
			running.abandon()
			running = q.confirm(ctx, small, confirmingPlays)
		}
	}
	if running == nil {
		running = q.confirm(ctx, small, confirmingPlays)
	}
	defer running.cancel()
	return <-running.failing
}

// confirmation is patient plays of one history that are under way.
type confirmation struct {
	cancel  context.CancelFunc
	failing chan []played
}

func (q *inquiry) confirm(ctx context.Context, h played, times int) *confirmation {
	ctx, cancel := context.WithCancel(ctx)
	c := &confirmation{cancel, make(chan []played, 1)}
	go func() { c.failing <- q.repeat(ctx, h, times, patient) }()
	return c
}

// abandon ends the plays, if there are any, and waits for them to clean up.
func (c *confirmation) abandon() {
	if c != nil {
		c.cancel()
		<-c.failing
	}
}

// repeat plays a history several times, and returns the plays that show the cause.
func (q *inquiry) repeat(ctx context.Context, h played, times int, patience patience) []played {
	plays := h.front.playAll(ctx, slices.Repeat([]played{h}, times), patience)
	return slices.DeleteFunc(plays, func(p played) bool {
		_, fails := p.shows(q.cause)
		return !fails
	})
}

// failing returns candidates that show the cause in one of so many plays: those of the first batch that has any.
func (q *inquiry) failing(ctx context.Context, candidates []history.History, times int) (indexes []int) {
	front, batch := q.first.front, 1
	if q.sideBySide() {
		batch = max(min(candidatesAtOnce, q.first.width)/times, 1)
	}
	for from := 0; from < len(candidates) && indexes == nil && ctx.Err() == nil; from += batch {
		if !front.target.Reference && time.Now().After(q.shrinkUntil) {
			break
		}
		var all []played
		for _, steps := range candidates[from:min(from+batch, len(candidates))] {
			h := q.first
			h.steps = steps
			all = append(all, slices.Repeat([]played{h}, times)...)
		}
		for i, p := range front.playAll(ctx, all, front.hasty) {
			if _, fails := p.shows(q.cause); fails {
				indexes = append(indexes, from+i/times)
			}
		}
	}
	return slices.Compact(indexes)
}
