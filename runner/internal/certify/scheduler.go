package certify

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	// watchdog is how long specs may all be waiting before we ask whether the target still answers.
	watchdog = 4 * time.Second
	// recovery is how long a lost target is given to come back, if --wait is shorter.
	recovery = 3 * time.Second
	// slowestPace is the longest that we space connections before giving up on a spec.
	slowestPace = 2 * time.Second
	// fruitlessRetries is how long retries that change nothing may take in all.
	fruitlessRetries = 60 * time.Second
)

// scheduler runs tasks side by side. It trusts an outcome only if the target
// was sound when the spec ended: a crash or a limit closes connections too, and
// would pass the specs that expect a close and fail the others.
type scheduler struct {
	*run
	width   int
	queue   []*task
	running map[*task]bool
	results chan attempt

	limited   bool            // the target has turned us away
	gone      map[string]bool // the URLs that were lost for good
	fruitless time.Duration
}

// attempt is a try of a task, or with no task, the watchdog's question.
type attempt struct {
	task    *task
	target  *specs.Target
	outcome *specs.Outcome
	health  *specs.Outcome // the hello that followed, if the outcome needed one
	width   int            // how many specs could run when it began
}

func newScheduler(r *run, width int) *scheduler {
	s := &scheduler{run: r, width: width, queue: slices.Clone(r.tasks), running: map[*task]bool{}, results: make(chan attempt), gone: map[string]bool{}}
	for _, t := range s.queue {
		t.alone = t.spec.Exclusive && !t.target.Reference
	}
	slices.SortStableFunc(s.queue, func(a, b *task) int { return cmp.Compare(b.spec.Duration, a.spec.Duration) })
	return s
}

func (s *scheduler) runAll(ctx context.Context) {
	s.drain(ctx)
	if s.limited {
		// A close without a word may have been the limit's doing.
		for _, t := range s.tasks {
			if t.closedUnanswered && t.result != nil && !t.alone && !s.gone[t.target.URL] && t.target.Side == codec.Server {
				t.alone = true
				s.queue = append(s.queue, t)
			}
		}
		s.drain(ctx)
	}
}

func (s *scheduler) drain(ctx context.Context) {
	for len(s.queue) > 0 && ctx.Err() == nil {
		if lost, suspects := s.round(ctx); lost.target != nil && ctx.Err() == nil {
			s.recover(ctx, lost, suspects)
		}
	}
}

// round runs tasks until none is left or a target is lost. Then it returns the attempt that showed it, and the tasks that were in flight.
func (s *scheduler) round(ctx context.Context) (lost attempt, suspects []*task) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	idle := time.NewTimer(watchdog)
	defer idle.Stop()
	asking := false
	for {
		for ctx.Err() == nil && s.startNext(ctx) {
		}
		if len(s.running) == 0 {
			if cancel(nil); asking {
				<-s.results
			}
			return lost, suspects
		}
		select {
		case <-idle.C:
			if target := s.watched(); target != nil && !asking && ctx.Err() == nil {
				asking = true
				go func() { s.results <- attempt{target: target, health: target.Hello(ctx, s.prefix, nil)} }()
			}
		case a := <-s.results:
			asking = asking && a.task != nil
			delete(s.running, a.task)
			if a.unanswered() && ctx.Err() == nil {
				lost = a
				cancel(errors.New("the target stopped answering"))
			}
			switch {
			case a.task == nil:
			case a.outcome.Trouble == specs.Cancelled || a.unanswered():
				a.outcome.Doubt("cut short: " + context.Cause(ctx).Error())
				s.shelve(a)
				suspects = append(suspects, a.task)
			default:
				s.weigh(a)
			}
		}
		idle.Reset(watchdog)
	}
}

func (a attempt) unanswered() bool {
	return a.health != nil && a.health.Verdict != reports.Pass && a.health.Trouble != specs.Busy
}

// watched returns a server that the running specs wait for. One that is being restarted is left in peace.
func (s *scheduler) watched() *specs.Target {
	for t := range s.running {
		if !t.spec.Exclusive && !t.target.Reference && t.target.Side == codec.Server {
			return t.target
		}
	}
	return nil
}

// next returns the index of the first task that can start now, or -1. Those that run alone go last.
func (s *scheduler) next() int {
	held := map[string]bool{}
	for t := range s.running {
		if t.alone {
			return -1
		}
		if t.spec.Resource != "" && !t.target.Reference && (t.spec.Shared == nil || t.spec.Shared(t.target)) {
			held[t.spec.Resource] = true
		}
	}
	if len(s.running) >= s.width {
		return -1
	}
	i := slices.IndexFunc(s.queue, func(t *task) bool { return !t.alone && !held[t.spec.Resource] })
	if i < 0 && len(s.running) == 0 && len(s.queue) > 0 {
		return 0
	}
	return i
}

func (s *scheduler) startNext(ctx context.Context) bool {
	i := s.next()
	if i < 0 {
		return false
	}
	t := s.queue[i]
	s.queue, s.running[t] = slices.Delete(s.queue, i, i+1), true
	job := specs.Job{Spec: t.spec, Target: t.target, Seed: s.Seed, Link: s.Link, Prefix: s.prefix, Try: t.tries, Announce: s.Progress.Announce, Quirks: s.Quirks}
	if t.tries++; t.clean {
		job.Link = netem.Link{}
	}
	if t.target.Reference {
		job.Prefix = "" // so that a seed gives one trace
	}
	a := attempt{task: t, target: t.target, width: s.width}
	go func() {
		o := job.Run(ctx)
		doubtful := o.Dropped || o.Verdict != reports.Pass && len(o.Trace.Events) > 0 || t.target.Datagram()
		if a.outcome = o; doubtful && !t.target.Reference && t.target.Side == codec.Server && o.Trouble != specs.Cancelled {
			a.health = t.target.Hello(ctx, s.prefix, nil)
		}
		s.results <- a
	}()
	return true
}

// weigh commits an attempt, or queues its task again.
func (s *scheduler) weigh(a attempt) {
	t, o := a.task, a.outcome
	busy := a.health != nil && (a.health.Trouble == specs.Busy || o.Trouble == specs.Busy || o.Trouble == specs.Unreachable)
	switch {
	case o.Verdict == reports.Error:
	case o.Disturbed:
		o.Doubt("the link upset the exchange, so it was run again on a clean one")
		t.clean = true
		s.retry(a)
		return
	case busy:
		why := o.Message
		if o.Trouble == specs.None {
			why = a.health.Message
		}
		if s.relent(a) {
			o.Doubt("the target turned us away: " + why)
			s.retry(a)
			return
		}
		o.Doubt("the target turned us away, also with the spec alone and its connections spaced out: " + why +
			"; if that is a limit, raise it for this run, or set limits.connect_rate in a profile")
	case o.ResetUnanswered && a.health != nil && a.width > 1 && !t.alone:
		// A kernel does that when its queue of new connections is full, and is well again at once.
		o.Doubt("the target reset a connection before its first word, so the spec was run again alone")
		t.alone = true
		s.retry(a)
		return
	case o.Verdict != reports.Inconclusive || t.target.Reference:
	case !t.alone && s.fruitless < fruitlessRetries:
		t.alone = true
		s.fruitless += o.Duration
		s.retry(a)
		return
	}
	s.commit(t, o)
}

// relent eases off after the target turned a spec away, and reports whether there was any way left to.
func (s *scheduler) relent(a attempt) bool {
	t, pacer := a.task, a.target.Pacer
	switch {
	case t.tries == 1 && a.health.Trouble != specs.Busy && !s.limited:
		// One refusal, with the target well straight after, may be a chance.
	case a.width > s.width:
		// It began before we last eased off.
	case a.width > 1 && !t.alone:
		s.limited, s.width = true, max(min(s.width, len(s.tasks))/2, 1)
		// A spec that is turned away again and again may need more than its share.
		t.refusals++
		t.alone = t.refusals > 1
	case pacer.Interval() < slowestPace && (a.health.Trouble == specs.Busy || pacer.Interval() < slowestPace/8):
		s.limited = true
		pacer.SetInterval(max(2*pacer.Interval(), 10*time.Millisecond))
		t.paced = true
		return true
	default:
		if t.paced && a.health.Trouble != specs.Busy { // the pace was not the cause, so the others need not keep it
			pacer.SetInterval(specs.NewPacer(a.target.Profile.Limits.ConnectRate).Interval())
		}
		return false
	}
	return true
}

// shelve keeps an attempt that does not count.
func (s *scheduler) shelve(a attempt) {
	t, o := a.task, a.outcome
	if t.earlier != nil {
		o.Inherit(t.earlier)
	}
	r := o.Report()
	const kept = 3
	if len(t.history) >= kept {
		t.history = t.history[:kept-1]
	}
	t.earlier, t.history = o, append(t.history, reports.Attempt{Verdict: r.Verdict, Message: r.Message, Transcript: r.Transcript})
}

func (s *scheduler) retry(a attempt) {
	s.shelve(a)
	s.queue = append(s.queue, a.task)
}

// recover deals with a target that stopped answering. If it comes back, the specs that were in flight run one by one, to find the cause.
func (s *scheduler) recover(ctx context.Context, lost attempt, suspects []*task) {
	t := lost.target
	began := time.Now()
	brief, cancel := context.WithTimeout(ctx, recovery+8*t.RTT)
	defer cancel()
	hello := t.Hello(brief, s.prefix, nil)
	if hello.Err() == nil && s.width > 1 && len(suspects) > 1 && time.Since(began) < time.Second {
		// It answers as soon as we let go, which is how some limits look.
		s.limited, s.width = true, max(min(s.width, len(suspects))/2, 1)
		s.queue = append(s.queue, suspects...)
		return
	}
	if hello.Err() != nil && t.Profile.Hooks.Restart.Text != "" {
		if err := t.Profile.Hooks.Restart.Run(ctx); err != nil {
			s.problem("the restart hook: %s", t.Secrets.Scrub(err.Error()))
		}
		hello = t.Reach(ctx, s.prefix, max(s.Wait, t.Values.Duration(specs.Patience)))
	} else if left := max(s.Wait, recovery) - time.Since(began); hello.Err() != nil && left > 0 {
		hello = t.Reach(ctx, s.prefix, left)
	}
	if ctx.Err() != nil {
		return
	}
	if len(suspects) == 1 && (suspects[0].alone || s.width == 1) {
		s.problem("%s stopped answering during %s, which ran alone: %v", t.URL, suspects[0].spec.ID, lost.health.Err())
		suspects = nil
	} else {
		s.problem("%s stopped answering: %v", t.URL, lost.health.Err())
	}
	for _, task := range suspects {
		task.alone = true
	}
	if s.queue = append(s.queue, suspects...); hello.Err() != nil {
		s.gone[t.URL] = true
		s.queue = slices.DeleteFunc(s.queue, func(task *task) bool { return task.target.URL == t.URL })
	}
}
