package specs

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// sitting is one login of a physical device, which several specs use in turn.
type sitting struct {
	s     *Session
	job   Job // the first
	login string
	peer  any         // what [Shared] returns; nil until the device has logged in
	renew func() bool // makes the peer as it was then

	// events are all that have happened, and loginEvents how many of them led to the login.
	events      []netem.Event
	loginEvents int
	// How the session stood at the login.
	conns, ended, deferred int
}

// longestSitting bounds the events of a sitting, as each spec's monitor reads them all.
const longestSitting = 5000

// Shared returns the peer of a device that login has brought to a plain, settled state. At a physical device, specs that start
// with the same name and need the same action share that login, and so one reset: the spec before has passed, has cleaned up, and
// has neither aimed a fault nor lost or made a connection. renew then clears what that spec has left in the peer, and reports whether
// the device is as login left it. A spec that neither passes nor is na on a shared login is run again after a reset.
func Shared[P any](s *Session, name string, login func() P, renew func(P) bool) P {
	sit := s.sitting
	if s.device.handedOn {
		s.device.handedOn = false
		return sit.peer.(P)
	}
	if s.device.started || s.device.divert != nil {
		return login()
	}
	p := login()
	s.out.Course.Login = name
	if sit != nil {
		sit.peer, sit.renew, sit.loginEvents = p, func() bool { return renew(p) }, len(sit.events)
		sit.conns, sit.ended, sit.deferred = len(s.conns), s.endedConns(), len(s.deferred)
	}
	return p
}

// takeSeat runs a job on the login that has been kept if it can, and keeps its session if the next job can go on in it.
func (j Job) takeSeat(ctx context.Context) *Outcome {
	var s *Session
	if sit, kept := j.Seat.Kept.(*sitting); kept && sit.suits(j) {
		s, j.Seat.Kept = sit.s, nil
		s.goOn(ctx, j)
	} else {
		j.Seat.Vacate()
		s = j.newSession(ctx)
		if j.Seat.Login != "" && j.Link.Clean() {
			s.sitting = &sitting{s: s, job: j, login: j.Seat.Login}
		}
	}
	o := s.play()
	if s.sitting != nil {
		j.Seat.Kept = s.sitting
	}
	return o
}

func (s *Session) skippedByHand() bool {
	return s.job.Seat != nil && s.job.Seat.Skipped.Load() && !s.settled
}

func (s *Session) endedConns() (n int) {
	for _, c := range s.conns {
		if c.Ending() {
			n++
		}
	}
	return n
}

func (sit *sitting) record(e *netem.Event) {
	if sit != nil && len(sit.events) < longestSitting {
		kept := *e
		kept.Data, kept.Pieces = bytes.Clone(e.Data), slices.Clone(e.Pieces)
		sit.events = append(sit.events, kept)
	}
}

// suits reports whether a job can go on from the sitting's login.
func (sit *sitting) suits(j Job) bool {
	first := sit.job
	samePeer := !j.Target.Reference || slices.Equal(j.Spec.Variants, first.Spec.Variants)
	return j.Seat.Login == sit.login && j.Spec.Suite == first.Spec.Suite && j.Spec.Action == first.Spec.Action && j.Link.Clean() && samePeer
}

// undisturbed reports whether the session's connections are as they were at a shared login.
func (s *Session) undisturbed() bool {
	sit := s.sitting
	if sit == nil || sit.peer == nil || len(sit.events) == longestSitting || len(s.conns) != sit.conns || s.endedConns() != sit.ended {
		return false
	}
	upset := func(c *netem.Conn) bool { return len(c.Faults()) > 0 || c.Info().Unfinished || c.Hindrance().Disturbed }
	injected := func(e netem.Event) bool { return e.Kind == netem.Injected }
	return !slices.ContainsFunc(s.conns, upset) && !slices.ContainsFunc(sit.events, injected)
}

// stay cleans up after the spec alone, and reports whether the device is then fit for another.
func (s *Session) stay() bool {
	o := s.out
	uneventful := o.Verdict == reports.Pass || o.Verdict == reports.NA || o.Verdict == reports.Skip && o.Course.Idle == ""
	if !s.undisturbed() || !uneventful || s.job.Seat.Skipped.Load() || s.ctx.Err() != nil {
		return false
	}
	defer s.bound()()
	s.undo(s.sitting.deferred)
	return s.out.CleanUpErr == nil && len(s.removals) == 0 && s.renewed() && s.undisturbed()
}

// renewed reports whether the shared peer is as the login left it. To find out may take a wait, which an interruption ends.
func (s *Session) renewed() (ok bool) {
	s.try(func() { ok = s.sitting.renew() })
	return ok
}

// goOn starts another spec in a session. Its trace has the login, and its monitor is told of all that has happened since, but judges none of that.
func (s *Session) goOn(ctx context.Context, j Job) {
	sit := s.sitting
	s.loop.Revive(ctx)
	s.begin(ctx, j)
	s.sitting = nil
	for _, e := range sit.events[:sit.loginEvents] {
		s.observe(&e)
	}
	verdicts, report := maps.Clone(s.watch.verdicts), s.watch.Report
	s.watch.Report = func(Violation) {}
	for _, e := range sit.events[sit.loginEvents:] {
		s.watch.Observe(&e)
	}
	s.watch.verdicts, s.watch.Report = verdicts, report
	s.Step("the connection is that of %s; what has crossed it since the login is left out", sit.job.Spec.ID)
	s.sitting, s.device.handedOn, s.out.Course.TookOver = sit, true, true
}

// Leave ends the sitting, with the clean-up of its login.
func (sit *sitting) Leave() {
	s := sit.s
	s.sitting, s.out = nil, &Outcome{Spec: s.out.Spec, Target: s.Target}
	s.ctx = context.WithoutCancel(s.ctx)
	s.cleanUp()
	s.loop.Close()
}
