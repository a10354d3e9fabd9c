package certify

import (
	"context"
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/health"
	"github.com/mqdrill/mqdrill/specs"
)

// staysUp is what is acceptable of a server, whatever a spec does.
const staysUp = "the target goes on serving other clients"

// mostUnexplained is how often a server may go down for no cause that we can find, before the run gives it up.
const mostUnexplained = 8

// crashes are the outages for which no spec was blamed at the time.
type crashes []*round

// investigate finds the specs that brought a server down, and queues the others again.
func (s *scheduler) investigate(ctx context.Context, r *round) {
	if !s.recover(ctx, r) {
		return
	}
	s.Progress.Announce(r.outage.Error() + "; looking for the cause among " + words.Count(len(r.suspects), "spec"))
	if s.search(ctx, r) || ctx.Err() != nil {
		return
	}
	// It may take several specs at once.
	s.narrow(len(s.tasks))
	if s.crashes = append(s.crashes, r); len(s.crashes) >= mostUnexplained {
		s.problem("%s went down %d times, so the run gave it up", r.outage.Target.URL, len(s.crashes))
		s.giveUp(r.outage.Target)
	}
}

// recover brings the server back after a round. It reports true if the outage was no
// mere limit, and the server is there to look for its cause. Otherwise it has dealt with the suspects.
func (s *scheduler) recover(ctx context.Context, r *round) bool {
	var connections int
	for _, a := range r.suspects {
		connections += a.outcome.Connections
	}
	o := r.outage
	err := o.Recover(ctx, connections, s.Wait)
	watch := s.watches[o.Target.URL]
	switch {
	case ctx.Err() != nil:
	case err != nil:
		s.lose(r, err)
	case o.Sign == health.Impatient:
		s.requeue(r.suspects)
	case o.Sign == health.Full && s.width > 1 && len(r.suspects) > 1:
		s.limited = true
		s.narrow(len(r.suspects))
		s.requeue(r.suspects)
	case o.Sign == health.Full && watch.Holding():
		watch.HoldNothing()
		s.requeue(r.suspects)
	default:
		return true
	}
	return false
}

func (s *scheduler) requeue(suspects []attempt) {
	for _, a := range suspects {
		if !a.task.lost && !a.task.recheck {
			s.queue = append(s.queue, a.task)
		}
	}
}

// lose gives up a server that did not come back.
func (s *scheduler) lose(r *round, why error) {
	var ids []string
	for _, a := range r.suspects {
		ids = append(ids, a.task.spec.ID)
	}
	var during string
	if len(ids) > 0 {
		during = ", during " + someOf(ids)
	}
	s.problem("%v%s. It did not come back: %v%s", r.outage, during, why, r.outage.Advice())
	s.giveUp(r.outage.Target)
	// A server that is lost once may have been switched off, or cut off.
	if len(r.suspects) == 1 && (r.outage.Sign == health.Exited || r.pending != &s.queue) {
		s.blame(r)
	} else {
		s.requeue(r.suspects)
	}
}

func (s *scheduler) giveUp(server *specs.Target) {
	for _, t := range s.tasks {
		t.lost = t.lost || slices.ContainsFunc(t.servers(), func(u *specs.Target) bool { return u.URL == server.URL })
		if t.lost && t.undecided != nil {
			s.commit(t, t.undecided.outcome)
			t.undecided = nil
		}
	}
	s.queue = slices.DeleteFunc(s.queue, func(t *task) bool { return t.lost })
	delete(s.watches, server.URL)
}

// search runs each half of a round's suspects again, and so on, down to a spec that
// brings the server down twice by itself. It reports whether it found one, or need not look further.
func (s *scheduler) search(ctx context.Context, r *round) (found bool) {
	if len(r.suspects) == 1 {
		return s.convict(ctx, r)
	}
	half := len(r.suspects) / 2
	// Those that had long been waiting would make every round as long.
	if idle := slices.IndexFunc(r.suspects, s.wasIdle); idle > 0 {
		half = idle
	}
	for _, group := range [][]attempt{r.suspects[:half], r.suspects[half:]} {
		if found { // most are innocent, and need no round of their own
			s.requeue(group)
		} else if again := s.repeat(ctx, group); again != nil {
			found = !s.recover(ctx, again) || s.search(ctx, again) || found
		}
	}
	return found
}

// convict blames the only suspect of a round if it brings the server down again. It gets two chances to.
func (s *scheduler) convict(ctx context.Context, r *round) bool {
	for chance := range 2 {
		t := r.suspects[0].task
		if chance > 0 {
			s.queue, t.undecided = slices.DeleteFunc(s.queue, func(u *task) bool { return u == t }), nil
		}
		if again := s.repeat(ctx, r.suspects); again != nil {
			if !s.recover(ctx, again) {
				return true
			}
			if len(again.suspects) == 1 {
				s.blame(again)
				return true
			}
		}
	}
	return false
}

// repeat runs some suspects again, each for a little longer than it had run, and returns the round if the server went down in it.
func (s *scheduler) repeat(ctx context.Context, group []attempt) *round {
	var tasks []*task
	for _, a := range group {
		if t := a.task; !t.lost && ctx.Err() == nil {
			t.limit = a.outcome.Duration + s.quiet + s.quiet/2
			tasks = append(tasks, t)
		}
	}
	if len(tasks) == 0 {
		return nil
	}
	r := s.play(ctx, &tasks)
	for _, t := range tasks { // those that never started
		t.limit = 0
		s.requeue([]attempt{{task: t}})
	}
	if r.outage == nil {
		return nil
	}
	return r
}

// blame fails the only suspect of a round.
func (s *scheduler) blame(r *round) {
	a := r.suspects[0]
	t := a.task
	if t.earlier == a.outcome {
		t.unshelve()
	}
	a.outcome.Crash(staysUp, r.outage.Seen)
	t.crashed, t.failedInCompany, t.closedUnanswered, t.passedAlone = true, false, false, false
	t.wrongOnCluster, t.wentDown = false, r.outage.Examined
	s.commit(t, a.outcome)
	if !s.limited {
		s.width = s.widest
	}
}

// reportCrashes reports the outages that no spec explains.
func (s *scheduler) reportCrashes() {
	for i, r := range s.crashes {
		switch o := r.outage; {
		case slices.ContainsFunc(r.suspects, func(a attempt) bool { return a.task.crashed }):
		case o.Sign == health.Exited:
			s.report.Findings = append(s.report.Findings, results.Finding{
				Suite: o.Target.Suite.Name, Level: reports.Must, Side: codec.Server.String(), Kind: string(reports.Crash),
				Acceptable: staysUp, Seen: o.Seen + "; no spec does that alone",
			})
		case o.Sign == health.Deaf && i == 0 && !o.Target.Loopback():
			s.note("%v; no spec does that alone, so it is put down to the network", o)
		default:
			s.problem("%v; no spec does that alone", o)
		}
	}
	for _, url := range slices.Sorted(maps.Keys(s.watches)) {
		w := s.watches[url]
		if target := w.Target(); !w.Holding() && target.Server.Process() == nil {
			s.note("%s has no room for a client of ours beside the specs, so a quick restart may have gone unnoticed; --start sees every one", target.URL)
		}
	}
}

// wasIdle reports whether an attempt had sent nothing for a good while when it ended.
func (s *scheduler) wasIdle(a attempt) bool {
	for _, e := range slices.Backward(a.outcome.Trace.Events) {
		if e.From == codec.Client && e.Flow != nil {
			return a.outcome.Duration-e.At > 5*s.quiet
		}
	}
	return false
}

// sentIllegal reports whether a spec sent a packet that is not well formed, which is what most crashes come of.
func (a attempt) sentIllegal() bool {
	trace := &a.outcome.Trace
	return slices.ContainsFunc(trace.Events, func(e netem.Event) bool {
		if e.Kind != netem.Packet || e.From != codec.Client {
			return false
		}
		_, err := e.Format(trace.Format).Dissect(e.From, e.Data)
		return err != nil
	})
}
