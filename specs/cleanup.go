package specs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// cleanUpTime bounds the clean-up of a spec that was interrupted.
const cleanUpTime = 8 * time.Second

// DeferRemoval is [Session.Defer] for a step that logs in afresh to remove what the spec has stored on the target. These steps come last,
// in the order given, once every connection has ended: a request that the target took late would store again what has been removed.
func (s *Session) DeferRemoval(f func()) { s.removals = append(s.removals, f) }

// closeAll ends every connection, and waits for up to limit until the target has read all that we sent.
func (s *Session) closeAll(limit time.Duration) {
	for _, c := range s.conns {
		c.Close()
	}
	open := func(c *netem.Conn) bool { return !c.Finished() && !datagram(c) || c.Backlog() > 0 }
	s.Wait(limit, func() bool { return !slices.ContainsFunc(s.conns, open) })
}

// remove runs the removals, and whatever they defer in turn.
func (s *Session) remove() {
	for len(s.removals) > 0 {
		steps := s.removals
		s.removals = nil
		for _, step := range slices.Backward(steps) {
			s.Defer(step)
		}
		s.Defer(func() {
			for _, c := range s.conns {
				c.Heal()
			}
			s.closeAll(cleanUpTime / 2)
		})
		s.undo(0)
	}
}

// insist tries a step of the clean-up again while the target turns us away, as it may when all specs clean up at once.
func (s *Session) insist(step func()) ending {
	end := s.try(step)
	for pause := 100 * time.Millisecond; end.trouble == trouble.Busy && pause < time.Second; pause *= 2 {
		end = s.try(func() {
			s.Sleep(pause)
			step()
		})
	}
	return end
}

// bound gives the clean-up its own time, also when the spec was interrupted.
func (s *Session) bound() (cancel func()) {
	if s.Target.Reference && len(s.deferred)+len(s.removals) == 0 {
		return func() {}
	}
	outer, limit := s.ctx, s.Values.Duration(profiles.Patience)
	if outer.Err() != nil {
		limit = cleanUpTime
	}
	ctx, end := context.WithTimeout(context.WithoutCancel(outer), limit)
	stop := context.AfterFunc(outer, func() { time.AfterFunc(cleanUpTime, end) })
	s.ctx = ctx
	s.loop.Revive(ctx)
	return func() {
		stop()
		end()
		s.ctx = outer
	}
}

// undo runs what was deferred, all but the first few.
func (s *Session) undo(left int) {
	for len(s.deferred) > left {
		f := s.deferred[len(s.deferred)-1]
		s.deferred = s.deferred[:len(s.deferred)-1]
		switch end := s.insist(f); end.verdict {
		case reports.Pass:
		case reports.Error:
			s.out.Verdict, s.out.Message = s.out.Verdict.Combine(reports.Error), end.message
		default:
			s.out.CleanUpErr = errors.Join(s.out.CleanUpErr, errors.New(end.message))
		}
	}
}

func (s *Session) cleanUp() {
	defer s.bound()()
	for _, c := range s.conns {
		c.Impair(netem.Link{}, 0)
	}
	s.undo(0)
	s.remove()
	if err := s.out.CleanUpErr; err != nil {
		s.Note("the clean-up failed, so something may be left on the target: %v", err)
	}
	if p := s.device.process; p != nil {
		p.Kill()
	}
	if s.Target.Reference {
		return
	}
	// Let the last packets out, and let the target free our connections before the next spec needs them.
	s.try(func() {
		for _, c := range s.conns {
			c.Handle(nil)
		}
		s.closeAll(s.Quiet() / 2)
	})
	for _, c := range s.conns {
		c.Discard()
	}
	for _, l := range s.listeners {
		l.Close()
	}
}
