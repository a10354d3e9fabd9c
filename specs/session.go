package specs

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/seat"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
)

// Session is one run of a spec. Its verbs block by running the spec's own loop,
// so a body reads as plain code, in real and in virtual time alike.
type Session struct {
	netem.Clock
	Target *Target
	// Values are the profile's settings.
	Values Values
	// Rand is derived from the run's seed and the spec's id.
	Rand *rand.Rand
	// StandIn, if set, names the requirement that is judged in the place of another, or "" for none. It is for a
	// rule that the target's version has only on weaker authority. The spec must name the stand-in with [Traits.Also].
	StandIn func(id string) string

	job     Job
	ctx     context.Context
	loop    *netem.Loop
	network netem.Network
	link    netem.Link
	prefix  string
	out     *Outcome
	watch   *Watch
	focus   []string
	settled bool // the verdict is in, and only the clean-up is left

	conns      []*netem.Conn
	handshakes []*netem.Handshake // those on a bad link
	interposed func(device, listener *netem.Conn)
	listeners  []netem.Listener
	heard      map[*netem.Flow]bool
	asked      map[*netem.Flow]time.Duration // when we last sent on a flow that has not answered yet
	foreign    func(*netem.Event) bool
	checker    func(*netem.Event)
	frames     int    // how many events there have been
	carried    [2]int // the bytes of all packets so far, by their sender
	longWaits  int
	abridged   bool
	deferred   []func()
	pooled     []string // the labels that have taken a client id of the profile's
	removals   []func()
	spread     spread
	device     device
	reference  referencePeer

	sitting *sitting      // set while the device may stay logged in for the next spec
	words   any           // the protocol's own session, which such a spec takes over
	began   time.Duration // when the spec did, if it is not the sitting's first
	overrun *netem.Timer

	spare      time.Duration // see [Session.KeepsAlive]
	earlierLag time.Duration // the loop's, when the spec began
}

// maxLabel keeps a name within the 23 characters that every MQTT broker accepts.
const maxLabel = 10

// Name returns a name of letters and digits that is this session's alone. The
// same label, of at most 10 letters and digits, gives the same name.
func (s *Session) Name(label string) string {
	if len(label) > maxLabel {
		panic(fmt.Sprintf("specs: the label %q is longer than %d characters", label, maxLabel))
	}
	return s.prefix + label
}

// Fresh returns a random source that differs, as names do, between runs and tries with one seed. It is
// for numbers by which a target tells duplicates, and remembers for a port that we may be given again.
func (s *Session) Fresh() *rand.Rand { return rand.New(rand.NewPCG(s.Rand.Uint64(), digest(s.prefix))) }

// Env returns the surroundings for a reference peer of our own to run in.
func (s *Session) Env() *sim.Env { return s.Target.Env(s.loop, s.Rand) }

// Patience is how long a duty with no deadline may take. Only a failing target uses it up.
func (s *Session) Patience() time.Duration {
	patience := s.Values.Duration(profiles.Patience)
	if s.hasBriefPatience() {
		patience = min(patience, briefPatience+(4*s.Target.RTT).Round(time.Second))
	}
	// A server that has ignored the spec, while it let others in promptly, is not waited for a second time.
	if stuck := s.out.StuckAt > 0 || s.job.StuckAt > 0; stuck && s.settled && s.Target.Strained != nil && !s.strained() {
		patience = min(patience, s.Quiet())
	}
	return patience
}

func (s *Session) hasBriefPatience() bool { return s.settled || s.job.Spec.Cited == nil }

// briefPatience is for a hello and for the clean-up, which must end promptly when the target hangs.
const briefPatience = 8 * time.Second

// Quiet is how long to listen to show that nothing comes. It grows when a server has been slow to answer this spec's logins.
func (s *Session) Quiet() time.Duration {
	const mostAdded = 8 * time.Second
	return s.Values.Duration(profiles.Quiet) + max(4*s.Target.RTT, min(3*s.out.SlowestLogin, mostAdded)) + 2*s.settleTime()
}

// Slack bounds the error of a measured time. It grows when this machine is busy, so ask after measuring.
func (s *Session) Slack() time.Duration {
	return s.Values.Duration(profiles.Tolerance) + s.Target.RTT + 2*s.loop.Lag() + 2*s.settleTime()
}

// KeepsAlive says that the target may give up on us if a sign of life of ours is later than spare.
// Once this machine has held us up for that long, the spec can pass, and is otherwise inconclusive.
func (s *Session) KeepsAlive(spare time.Duration) { s.spare = min(s.spare, spare) }

// usualSpare is for the timeouts that a target has and does not state, as for a login.
const usualSpare = 5 * time.Second

// doubtIfHeldUp withdraws what the body concluded from a target that may have given up on us rightly.
func (s *Session) doubtIfHeldUp() {
	lag := s.loop.Lag()
	blames := slices.Contains([]reports.Verdict{reports.Fail, reports.Warn, reports.NA, reports.Skip}, s.out.Verdict)
	if blames && !s.out.Declined && lag > max(s.spare, s.earlierLag) {
		s.out.Doubt(fmt.Sprintf("this machine held us up for %v, so the target may have taken us for gone: %s", lag.Round(time.Millisecond), s.out.Message))
		s.out.Trouble = trouble.HeldUp
	}
}

// Sleep lets exactly d pass, while packets are still handled.
func (s *Session) Sleep(d time.Duration) { s.run(s.Now()+d, nil) }

// Wait runs until done reports true, or for d, and returns which. Time that
// packets spend stalled in a bad link of ours is not held against the target.
func (s *Session) Wait(d time.Duration, done func() bool) bool {
	if s.Target.Side == codec.Client && done != nil && !s.settled && d >= s.Initiative() {
		return s.waitForDevice(d, done)
	}
	return s.waitAsAsked(d, done)
}

func (s *Session) waitAsAsked(d time.Duration, done func() bool) bool {
	// A verb that waits in a loop asks for what is left of its patience.
	if left := s.Patience() - d; done != nil && left >= 0 && left < s.Patience()/200 {
		return s.waitPatiently(d, done)
	}
	return s.wait(d, done)
}

func (s *Session) wait(d time.Duration, done func() bool) bool {
	if s.run(s.Now()+d, done) {
		return true
	}
	if done != nil && s.shakingHands() {
		s.run(netem.Forever, func() bool { return done() || !s.shakingHands() })
		if s.run(s.Now()+d, done) {
			return true
		}
	}
	const handshakeSteps = 6
	for range handshakeSteps {
		var horizon time.Duration
		for _, c := range s.conns {
			horizon = max(horizon, c.Hindrance().Horizon)
		}
		for _, h := range s.handshakes {
			horizon = max(horizon, h.Hindrance().Horizon)
		}
		until := horizon + min(d, s.Quiet())/2
		if horizon == 0 || until <= s.Now() {
			break
		}
		if s.run(until, done) {
			return true
		}
	}
	return false
}

// Await is [Session.Wait] for as long as [Session.Patience].
func (s *Session) Await(done func() bool) bool { return s.Wait(s.Patience(), done) }

// run does not ask done while the last packets of a client that has exited may be on their way.
func (s *Session) run(deadline time.Duration, done func() bool) bool {
	dev := &s.device
	ok := s.loop.Run(deadline, func() bool {
		return s.skippedByHand() || done != nil && (dev.app.fault != "" || !dev.draining && done())
	})
	if s.skippedByHand() {
		s.Skip(seat.SkippedByHand)
	}
	if dev.app.fault != "" && !s.settled {
		s.Inconclusive("%s", dev.app.fault)
	}
	if done != nil && dev.draining {
		ok = s.loop.Run(netem.Forever, func() bool { return !dev.draining }) && done()
	}
	if err := s.loop.Err(); err != nil {
		why := trouble.Cancelled
		if s.ctx.Err() == nil {
			why = trouble.Overrun
		}
		panic(ending{reports.Inconclusive, why, err.Error()})
	}
	return ok
}

// Defer runs f after the verdict, also when the spec failed or was interrupted,
// to remove what it created. Its traffic is on a clean link and is not judged.
func (s *Session) Defer(f func()) { s.deferred = append(s.deferred, f) }

// Foreign keeps the packets that match out of the trace, as they are other clients' messages.
func (s *Session) Foreign(match func(*netem.Event) bool) { s.foreign = match }

// Step writes a remark into the transcript.
func (s *Session) Step(format string, args ...any) {
	if s.fleeting() {
		return
	}
	s.observe(&netem.Event{Kind: netem.Remark, At: s.Now(), Note: fmt.Sprintf(format, args...)})
}

// Note adds a remark to the result, such as the legal choice that the target took.
func (s *Session) Note(format string, args ...any) {
	s.out.Notes = append(s.out.Notes, fmt.Sprintf(format, args...))
}

// Plot adds measured times to the result.
func (s *Session) Plot(p reports.Plot) { s.out.Plots = append(s.out.Plots, p) }

// Events returns the trace so far: what crossed our socket and when, dropped or not.
func (s *Session) Events() []netem.Event { return s.out.Trace.Events }

func (s *Session) observe(e *netem.Event) {
	s.sitting.record(e)
	if s.Target.Heard != nil && e.Kind == netem.Packet && e.From == s.Target.Side {
		s.Target.Heard()
	}
	if s.settled {
		return
	}
	if e.From == s.Target.Side && e.Flow != nil {
		switch e.Kind {
		case netem.Packet:
			if at, ok := s.asked[e.Flow]; ok && !s.heard[e.Flow] {
				s.out.SlowestLogin = max(s.out.SlowestLogin, e.At-at)
			}
			if s.job.Answered != nil && len(s.heard) == 0 {
				s.job.Answered()
			}
			s.heard[e.Flow] = true
		case netem.Closed:
			s.out.Dropped, s.out.ClosedUnanswered = true, s.out.ClosedUnanswered || !s.heard[e.Flow]
			s.out.ResetUnanswered = s.out.ResetUnanswered || e.Reset && !s.heard[e.Flow]
		default:
		}
	} else if e.Kind == netem.Packet && e.From == codec.Client && !s.heard[e.Flow] && !s.Target.Reference {
		if s.job.Asked != nil && len(s.asked) == 0 {
			s.job.Asked()
		}
		s.asked[e.Flow] = e.At
	}
	kept := e
	s.frames++
	s.carried[e.From] += len(e.Data)
	e.Frame = s.frames
	if s.checker != nil && e.Flow != nil {
		s.checker(e)
	}
	if s.fleeting() && s.frames < memory.MaxEvents {
		s.watch.Observe(e)
		return
	}
	s.abridge()
	if s.foreign != nil && (e.Kind == netem.Fragment && e.From == s.Target.Side || e.Kind == netem.Packet && s.foreign(e)) {
		kept = &netem.Event{Flow: e.Flow, Kind: netem.Gap, At: e.At, From: e.From, Frame: e.Frame, Note: "another client's message, not recorded"}
	}
	if err := s.out.Trace.Add(kept); err != nil {
		s.loop.Abort(fmt.Errorf("the target floods us: %w", err))
		return
	}
	s.watch.Observe(e)
}
