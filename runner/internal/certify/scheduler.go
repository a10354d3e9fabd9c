package certify

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/internal/specs/stalls"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/health"
	"github.com/mqdrill/mqdrill/specs"
)

// scheduler runs tasks side by side. It trusts an outcome only if the target
// stayed sound until after the spec: a crash or a limit closes connections too, and
// would pass the specs that expect a close and fail the others.
type scheduler struct {
	*run
	pace
	queue []*task
	// watches are by the URL of a single server.
	watches map[string]*health.Watch
	// quiet is the longest timing.quiet of the real servers, or 0 if there is none.
	quiet time.Duration

	retries retries
	crashes crashes
}

// attempt is a try of a task.
type attempt struct {
	task         *task
	outcome      *specs.Outcome
	health       *specs.Outcome // the hello that followed, if the outcome needed one
	width        int            // how many specs could run when it began
	began, ended time.Time
	cost         time.Duration // from its start until the servers had been looked at after it
	cut          bool          // it was given only so long, and needed longer
	counts       bool          // it is to be the task's result
}

func newScheduler(r *run, width int) *scheduler {
	s := &scheduler{run: r, pace: newPace(width, r.overlaps()), queue: slices.Clone(r.tasks), watches: map[string]*health.Watch{}}
	for _, t := range s.queue {
		t.alone = t.spec.Exclusive && !t.target.Reference
		for _, target := range slices.Concat(t.servers(), []*specs.Target{t.target}) {
			if target.Waits == nil && !target.Reference {
				target.Waits = new(stalls.Ledger)
			}
		}
		var watches []*health.Watch
		for _, server := range t.servers() {
			if s.watches[server.URL] == nil {
				s.watches[server.URL] = health.NewWatch(server, r.prefix)
				s.quiet = max(s.quiet, server.Values.Duration(profiles.Quiet))
			}
			server.Strained = s.watches[server.URL].Strained
			watches = append(watches, s.watches[server.URL])
		}
		if watches != nil {
			t.target.Strained = func() bool { return slices.ContainsFunc(watches, (*health.Watch).Strained) }
		}
	}
	slices.SortStableFunc(s.queue, func(a, b *task) int { return byDuration(b, a) })
	if r.bench != nil {
		s.queue = slices.Clone(r.bench.order)
	}
	return s
}

// servers returns the real servers that a task talks to.
func (t *task) servers() []*specs.Target {
	if t.target.Reference || t.target.Side != codec.Server {
		return nil
	}
	return protocols.Servers(t.target)
}

func (s *scheduler) runAll(ctx context.Context) {
	for ctx.Err() == nil && (len(s.queue) > 0 || s.refill()) {
		if r := s.play(ctx, &s.queue); r.outage != nil {
			s.investigate(ctx, r)
		}
	}
	s.reportRetries()
	s.reportCrashes()
	s.reportCluster()
}

// round is the running of tasks until none is left or a server goes down.
type round struct {
	*scheduler
	pending *[]*task
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running map[*task]time.Time
	results chan attempt
	// recent are the attempts that ended so lately that a crash may yet turn out to be theirs.
	recent []attempt

	outage   *health.Outage
	suspects []attempt // of the outage, the likeliest first
}

// play runs a round. It is the main one if it takes its tasks from the scheduler's own queue.
func (s *scheduler) play(ctx context.Context, pending *[]*task) *round {
	r := &round{scheduler: s, pending: pending, running: map[*task]time.Time{}, results: make(chan attempt)}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	defer r.cancel(nil)
	r.watch()
	tick := time.NewTicker(100 * time.Millisecond)
	defer tick.Stop()
	for r.startMore(); len(r.running) > 0; r.startMore() {
		select {
		case <-tick.C:
		case a := <-r.results:
			delete(r.running, a.task)
			r.take(a)
		}
	}
	r.lastLook()
	r.unwatch()
	r.outage, _ = errors.AsType[*health.Outage](context.Cause(r.ctx))
	if r.outage == nil {
		r.confirm(time.Now())
		return r
	}
	r.suspects = r.withdraw()
	return r
}

// lag is how long after a spec a server may still die of it.
func (s *scheduler) lag() time.Duration { return min(s.quiet, time.Second) / 4 }

func (r *round) watch() {
	for _, w := range r.watches {
		w.Start(r.ctx, func(o *health.Outage) { r.cancel(o) })
	}
}

func (r *round) unwatch() {
	for _, w := range r.watches {
		w.Stop()
	}
}

// lastLook gives the last specs the time to take effect.
func (r *round) lastLook() {
	if len(r.recent) == 0 || len(r.watches) == 0 {
		return
	}
	select {
	case <-r.ctx.Done():
	case <-time.After(r.lag()):
		for _, w := range r.watches {
			w.Check(true)
		}
	}
}

func (r *round) take(a attempt) {
	switch t := a.task; {
	case r.ctx.Err() != nil && (a.outcome.Trouble == trouble.Cancelled || errors.As(context.Cause(r.ctx), new(*health.Outage))):
		a.outcome.Doubt("cut short: " + context.Cause(r.ctx).Error())
		r.shelve(a)
	case t.recheck:
		r.rechecked(a)
	case a.cut && t.lastTry && t.earlier != nil:
		a.outcome = t.unshelve()
		a.counts = r.weigh(a)
	case a.cut:
		r.queue = append(r.queue, t)
	default:
		a.counts = r.weigh(a)
	}
	r.recent = append(r.recent, a)
	if r.ctx.Err() == nil {
		// The check that followed this attempt vouches for those before it.
		r.confirm(a.ended.Add(-r.lag()))
	}
}

// confirm commits the recent attempts that ended by a time at which the servers were still well.
func (r *round) confirm(well time.Time) {
	r.recent = slices.DeleteFunc(r.recent, func(a attempt) bool {
		if a.counts && !a.ended.After(well) {
			r.commit(a.task, a.outcome)
		}
		return !a.ended.After(well)
	})
}

// withdraw takes back the recent attempts, and whatever was to follow from them, and returns the last of each task.
func (r *round) withdraw() (suspects []attempt) {
	for _, a := range slices.Backward(r.recent) {
		t := a.task
		if a.counts {
			a.outcome.Doubt("in doubt: " + r.outage.Error())
			r.shelve(a)
			t.recheck = false
		}
		if !slices.ContainsFunc(suspects, func(b attempt) bool { return b.task == t }) {
			suspects, t.undecided = append(suspects, a), nil
			r.queue = slices.DeleteFunc(r.queue, func(u *task) bool { return u == t })
		}
	}
	var illegal, legal, idle []attempt
	for _, a := range suspects {
		switch {
		case r.wasIdle(a):
			idle = append(idle, a)
		case a.sentIllegal():
			illegal = append(illegal, a)
		default:
			legal = append(legal, a)
		}
	}
	return slices.Concat(illegal, legal, idle)
}

func (r *round) startMore() {
	for r.ctx.Err() == nil {
		if len(r.running) == 0 && len(r.queue) == 0 && r.pending == &r.queue {
			r.refill()
		}
		i := r.next()
		if i < 0 {
			return
		}
		t := (*r.pending)[i]
		*r.pending = slices.Delete(*r.pending, i, i+1)
		r.start(t)
	}
}

// next returns the index of the first task that can start now, or -1. Those that run alone go last.
func (r *round) next() int {
	held := map[string]bool{}
	for t := range r.running {
		if t.alone {
			return -1
		}
		if t.spec.Resource != "" && !t.target.Reference && (t.spec.Shared == nil || t.spec.Shared(t.target)) {
			held[t.spec.Resource] = true
		}
	}
	if !r.hasRoom() {
		return -1
	}
	i := slices.IndexFunc(*r.pending, func(t *task) bool { return !t.alone && !held[t.spec.Resource] })
	if i < 0 && len(r.running) == 0 && len(*r.pending) > 0 {
		return 0
	}
	return i
}

func (r *round) start(t *task) {
	job := specs.Job{Spec: t.spec, Target: t.target, Seed: r.Seed, Link: r.Link, Prefix: r.prefix, Try: t.tries, Announce: r.Progress.Announce, Quirks: r.Quirks}
	if t.recheck && t.oneNode {
		job.Target = t.target.Nodes[0]
	}
	if t.recheck && !t.oneNode {
		job.StuckAt = t.stuckAt
	}
	if t.lastTry && t.earlier != nil && !t.recheck {
		job.StuckAt = t.earlier.StuckAt
	}
	if t.clean {
		job.Link = netem.Link{}
	}
	if t.target.Reference {
		job.Prefix = "" // so that a seed gives one trace
	}
	if t.spec.Exclusive && health.Restartable(t.target) {
		job.Restart = func(ctx context.Context) error {
			r.unwatch()
			defer r.watch()
			return health.Restart(ctx, t.target, shell.Stop)
		}
	}
	t.tries++
	r.running[t] = time.Now()
	a := attempt{task: t, width: r.width, began: time.Now()}
	limit, unwatched := t.limit, t.unwatched
	t.limit = 0
	go func() {
		if unwatched {
			r.unwatch()
		}
		r.try(&a, job, limit)
		hello := r.needsHello(a)
		if unwatched && hello { // before the watch takes the room again
			a.health, hello = greet.Hello(r.ctx, t.target, r.prefix, nil), false
		}
		if unwatched {
			r.watch()
		}
		for _, server := range t.servers() {
			if o := r.watches[server.URL].Check(hello); o != nil && (a.health == nil || a.health.Verdict == reports.Pass) {
				a.health = o
			}
		}
		a.cost = time.Since(a.began)
		r.results <- a
	}()
}

// try runs a job, for no longer than limit unless that is 0.
func (r *round) try(a *attempt, job specs.Job, limit time.Duration) {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	if limit > 0 {
		defer time.AfterFunc(limit, cancel).Stop()
	}
	if job.Target.Physical() {
		a.outcome = r.bench.Run(ctx, job)
	} else {
		a.outcome = job.Run(ctx)
	}
	a.ended, a.cut = time.Now(), a.outcome.Trouble == trouble.Cancelled
}

// needsHello reports whether a crash or a limit could explain an outcome.
func (r *round) needsHello(a attempt) bool {
	o := a.outcome
	doubtful := o.Dropped || o.Verdict != reports.Pass && len(o.Trace.Events) > 0 || a.task.target.Datagram()
	return doubtful && a.task.servers() != nil && r.ctx.Err() == nil
}

// weigh reports whether an attempt counts. If not, it has seen to what becomes of the task.
func (s *scheduler) weigh(a attempt) bool {
	t, o := a.task, a.outcome
	s.observe(a)
	switch {
	case o.Verdict == reports.Error:
	case o.Disturbed && !s.weighDisturbed(a):
		return false
	case a.turnedAway():
		return !s.makeRoom(a)
	case o.ResetUnanswered && a.health != nil && a.width > 1 && !t.alone:
		// A kernel does that when its queue of new connections is full, and is well again at once.
		t.alone = true
		s.retry(a, "the target reset a connection before its first word, so the spec was run again alone")
		return false
	case o.Verdict == reports.Inconclusive && !t.target.Reference && !t.alone && !t.lastTry:
		t.undecided = &a
		return false
	}
	s.noteResult(a)
	return true
}

// weighDisturbed reports whether an attempt counts although --net upset it: it has
// failed twice with one seed, and both times the link let through what the target needed.
func (s *scheduler) weighDisturbed(a attempt) bool {
	t, o := a.task, a.outcome
	failed := o.GotThrough && (o.Verdict == reports.Fail || o.Verdict == reports.Warn)
	switch {
	case failed && t.failedOnLink:
		o.Notes = append(o.Notes, "it failed twice on this link, which let through all that the target needed")
		return true
	case failed:
		t.failedOnLink = true
		s.retry(a, "the link may have upset the exchange, so it was run again with the same seed")
	default:
		t.clean = true
		s.retry(a, "the link upset the exchange, so it was run again on a clean one")
	}
	return false
}

// shelve keeps an attempt that does not count.
func (s *scheduler) shelve(a attempt) {
	t, o := a.task, a.outcome
	if t.recheck && !a.counts {
		return
	}
	if t.earlier != nil {
		o.Inherit(t.earlier)
	}
	r := evidence.Report(o)
	const kept = 3
	if len(t.history) >= kept {
		t.history = t.history[:kept-1]
	}
	t.earlier, t.history = o, append(t.history, results.Attempt{Verdict: r.Verdict, Message: r.Message, Transcript: r.Transcript})
}

// unshelve takes back the attempt that was shelved last.
func (t *task) unshelve() *specs.Outcome {
	o := t.earlier
	t.earlier, t.history = nil, t.history[:len(t.history)-1]
	return o
}

// retry withdraws an attempt, and queues its task again.
func (s *scheduler) retry(a attempt, why string) {
	a.outcome.Doubt(why)
	s.shelve(a)
	s.queue = append(s.queue, a.task)
}
