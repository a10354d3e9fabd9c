package fuzz

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/health"
	"github.com/mqdrill/mqdrill/specs"
)

// supervised is how long a target that we cannot restart is given to come back by itself, if --wait is shorter.
const supervised = 3 * time.Second

// lookout tells whether a server has stayed up, also if it is back before we ask. The versions at one address share one.
// A nil lookout is that of the reference.
type lookout struct {
	watch  *health.Watch
	outage atomic.Pointer[health.Outage]
}

func newLookout(ctx context.Context, t *specs.Target) *lookout {
	if t.Reference {
		return nil
	}
	l := &lookout{watch: health.NewWatch(protocols.Servers(t)[0], greet.NewPrefix())}
	l.start(ctx)
	return l
}

func (l *lookout) start(ctx context.Context) {
	l.watch.Stop()
	l.outage.Store(nil)
	l.watch.Start(ctx, func(o *health.Outage) {
		switch o.Sign {
		case health.Exited:
			l.outage.Store(o)
		case health.Dropped, health.Deaf: // a hello of our own shows the rest
			l.outage.CompareAndSwap(nil, o)
		}
	})
}

func (l *lookout) stop() {
	if l != nil {
		l.watch.Stop()
	}
}

// health returns the hello that failed, or nil if the target has been well since it was last asked.
func (f *front) health(ctx context.Context) *specs.Outcome {
	l, t := f.lookout, f.cook.target
	if l == nil {
		return nil
	}
	hello := l.watch.Check(true)
	if hello.Trouble == trouble.Busy { // our own connections may not have been freed yet
		hello = health.Reach(ctx, t, greet.NewPrefix(), time.Second)
	}
	outage := l.outage.Load()
	if hello.Err() == nil && outage != nil {
		l.watch.Stop()
		harmless := outage.Recover(ctx, 2*defaultParallel, 0) == nil && (outage.Sign == health.Full || outage.Sign == health.Impatient)
		if outage.Sign == health.Full {
			l.watch.HoldNothing()
		}
		l.start(ctx)
		if harmless {
			return nil
		}
	}
	switch {
	case outage != nil && (hello.Err() == nil || outage.Sign == health.Exited):
		hello.Verdict, hello.Trouble, hello.Message = reports.Inconclusive, trouble.Unreachable, outage.Seen
	case hello.Err() == nil:
		return nil
	default:
		hello.Message = "a new login failed: " + hello.Message
	}
	return hello
}

// revive brings the target back, and returns why it does not answer.
func (f *front) revive(ctx context.Context, wait time.Duration) error {
	t := f.cook.target
	if f.lookout != nil {
		f.lookout.stop()
		defer f.lookout.start(ctx)
	}
	if health.Restartable(t) {
		return health.Restart(ctx, t, shell.Kill)
	}
	return health.Reach(ctx, t, greet.NewPrefix(), max(wait, supervised)).Err()
}
