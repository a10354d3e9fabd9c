package specs

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/traces"
	"github.com/mqdrill/mqdrill/internal/specs/callsite"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/seat"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
)

// Job is one try of one spec against one target.
type Job struct {
	Spec   *Spec
	Target *Target
	Seed   uint64
	Link   netem.Link
	// Prefix starts the names that the run creates. Try sets this try's apart.
	Prefix string
	Try    int
	// Announce, if set, tells the user what a physical device is expected to do.
	Announce func(string)

	// StuckAt, if set, is that of an earlier try. This one is cancelled unless it gets past there promptly.
	StuckAt int
	// Asked and Answered, if set, are called at our first packet and at the target's, and must not wait.
	Asked, Answered func()
	// Seat, if set, is shared by the jobs at a physical device.
	Seat *seat.Seat
	// Restart, if set, restarts a real target for a spec, and returns when it answers again.
	Restart func(context.Context) error

	// Quirks are applied to a reference target, and Peers, if set, stand in for the suite's own.
	Quirks []string
	Peers  *sim.Reference
	// Explorer is set when the job is one of a search through many histories.
	Explorer *history.Explorer
	// Asserted, if set, is told of each assertion that the spec makes, and whether it failed.
	Asserted func(at callsite.Location, failed bool)
	// Before, if set, comes before the body, and may end the spec.
	Before func(*Session)
	// Held, if set, keeps a hello waiting at [Session.Hold] until it returns.
	Held func(s *Session, loop *netem.Loop, remembered func() bool)
	// Rehearsal changes what the reference client does.
	Rehearsal seat.Rehearsal
}

func base36(n uint64) string {
	const span = 36 * 36 * 36 * 36 * 36
	return strconv.FormatUint(span+n%span, 36)[1:]
}

func digest(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return h.Sum64()
}

func (j Job) seed() uint64 { return j.Seed*0x9e3779b97f4a7c15 ^ digest(j.Spec.ID) }

// Run runs the spec, cleans up after it, and returns the outcome.
func (j Job) Run(ctx context.Context) *Outcome {
	if j.Target.Reference && j.Target.Side == codec.Server && j.Spec.Cited != nil && j.Target.Suite.Span == nil && j.Explorer == nil {
		// Variants change what a login shows, so the reference is asked each time.
		hello, target := j, *j.Target
		hello.Spec, hello.Link = j.Target.HelloSpec(), netem.Link{}
		hello.Spec.Variants = j.Spec.Variants
		target.Remember(hello.Run(ctx))
		j.Target = &target
	}
	if j.Seat != nil {
		return j.takeSeat(ctx)
	}
	return j.newSession(ctx).play()
}

// play runs the session's spec and cleans up. It ends the session, unless the device stays logged in for the next spec.
func (s *Session) play() *Outcome {
	j := s.job
	if !j.Target.Reference {
		defer s.out.Trace.Share()()
	}
	end := s.try(func() {
		if len(j.Spec.Schemes) > 0 && !slices.Contains(j.Spec.Schemes, j.Target.Scheme.Name) {
			s.NA("it applies only over %s", strings.Join(j.Spec.Schemes, ", "))
		}
		if j.Spec.Loads && !j.Target.Loopback() {
			s.Need(profiles.HeavyLoad)
		}
		if j.Target.Reference && j.Target.Side == codec.Server {
			s.reference.startServer(s)
		}
		if j.Before != nil {
			j.Before(s)
		}
		j.Spec.Body(s)
		s.holdBareConnection()
		s.checkFaults()
	})
	s.settle(end)
	s.judgeAdapter()
	if s.device.crash != "" && j.Spec.Cited != nil { // a hello leaves that to the specs
		s.out.Crash("a client that stays alive, or exits by itself", s.device.crash)
	}
	if !s.stay() {
		s.sitting = nil
		if !s.fleeting() {
			s.cleanUp()
		}
		s.loop.Close()
	}
	s.overrun.Stop()
	return s.out
}

func (j Job) newSession(ctx context.Context) *Session {
	t := j.Target
	s := &Session{
		Target: t, Values: t.Values, Rand: rand.New(rand.NewPCG(j.seed(), 0)),
		prefix: j.Prefix + base36(digest(fmt.Sprint(j.Spec.ID, t.URL, j.Try))),
		heard:  map[*netem.Flow]bool{}, asked: map[*netem.Flow]time.Duration{},
	}
	if j.Prefix == "" {
		s.prefix = "mqdrill0" + s.prefix
	}
	if t.Reference {
		s.loop = netem.NewVirtual(ctx)
		s.network = netem.NewVirtualNetwork(s.loop)
	} else {
		s.loop = netem.NewReal(ctx)
		s.network = netem.Sockets{Loop: s.loop, AcksAtOnce: true}
	}
	if s.Clock = s.loop; !j.Spec.Clean {
		s.link = j.Link
	}
	s.begin(ctx, j)
	return s
}

// begin sets up what belongs to one spec.
func (s *Session) begin(ctx context.Context, j Job) {
	t := j.Target
	s.job, s.ctx, s.focus, s.settled, s.frames = j, ctx, slices.Concat(j.Spec.Cited, j.Spec.Enforced), false, 0
	s.spare, s.earlierLag = usualSpare, s.loop.Lag()
	if s.sitting != nil {
		s.began = s.Now()
	}
	s.out = &Outcome{
		Spec: j.Spec, Target: t, Prefix: s.prefix, Judged: map[string]reports.Verdict{}, Epoch: s.loop.Epoch(),
		Trace: traces.Trace{Format: t.Scheme.Format, Secrets: t.Secrets, Learns: t.Side == codec.Client && !t.Reference, Subprotocols: t.Suite.Subprotocols}, Breaks: map[int][]string{},
	}
	s.watch = NewWatch(t.Suite, t.Values, func(v Violation) {
		if j.Spec.Cited != nil && s.out.fail(v.Failure) {
			s.out.Breaks[v.Frame] = append(s.out.Breaks[v.Frame], v.Requirement)
		}
	})
	s.watch.Params, s.watch.Slack, s.watch.Judges[t.Side.Other()] = t.Params, s.Slack, false

	// No spec needs this long. It ends one whose target keeps it busy for ever.
	deadline := 4*j.Spec.Duration + 10*(s.Patience()+s.Initiative()) + 2*shell.HookTimeout
	s.overrun = s.loop.After(deadline, func() { s.loop.Abort(fmt.Errorf("the spec was still running after %v", deadline)) })
}

// try runs part of a spec, and returns how it ended.
func (s *Session) try(f func()) (end ending) {
	defer func() {
		switch p := recover().(type) {
		case nil:
		case ending:
			end = p
		default:
			end = ending{verdict: reports.Error, message: fmt.Sprintf("a fault in mqdrill: %v\n%s", p, debug.Stack())}
		}
	}()
	f()
	return ending{verdict: reports.Pass}
}

// checkFaults denies a pass to a spec whose premise never occurred.
func (s *Session) checkFaults() {
	for _, c := range s.conns {
		for _, f := range c.Faults() {
			if f.Missed() {
				s.Inconclusive("the fault %q never met its packet", f)
			}
		}
	}
}

// settle ends the trace and gives the verdict.
func (s *Session) settle(end ending) {
	if !s.undisturbed() {
		s.sitting = nil
	}
	closing := s.try(func() {
		for _, c := range s.conns {
			if s.sitting != nil { // the flow goes on, and ends only for this spec's monitor
				s.watch.Observe(&netem.Event{Flow: c.Flow(), Kind: netem.Ended, At: s.Now()})
				continue
			}
			s.out.Disturbed = s.out.Disturbed || c.Hindrance().Disturbed && datagram(c)
			c.StopRecording()
		}
	})
	if closing.verdict == reports.Error {
		end = closing
	}
	s.settled, s.out.Duration, s.out.Connections = true, s.Now()-s.began, len(s.conns)
	// Even a spec that resends waits in vain if the link loses every try.
	tolerated := s.job.Spec.Tolerates && (end.verdict == reports.Pass || s.Now() < s.Values.Duration(profiles.Patience))
	s.out.Disturbed = s.out.Disturbed && !s.job.Link.Clean() && !s.job.Spec.Clean && !tolerated
	s.out.GotThrough = s.out.Disturbed && s.gotThrough()
	if s.device.process != nil {
		s.try(s.noteCrash)
		end = s.startedProperly(end)
	}
	if note := s.device.describe(); note != "" && end.verdict != reports.Pass {
		s.Note("%s", note)
	}
	s.out.conclude(end, s.watch.Verdicts())
	if s.job.Spec.Cited != nil {
		s.doubtIfHeldUp()
	}
	if !s.job.Link.Clean() && s.handshakesMislead(s.out.Verdict) {
		s.out.Disturbed, s.out.GotThrough = true, false
	}
}

// gotThrough reports whether the spec ran out of patience, although the link had long since let through all that the target needed.
// An answer that the link lost counts as let through if we asked again, and the target has been silent from that answer on.
// A spec that does not tolerate loss may be misled by it in other ways, so it needs such a silence.
func (s *Session) gotThrough() bool {
	patience := s.Values.Duration(profiles.Patience)
	var lastHeard int // the flow's number
	for _, e := range s.Events() {
		if e.Kind == netem.Packet && e.From == s.Target.Side {
			lastHeard = e.Flow.ID
		}
	}
	shown := s.job.Spec.Tolerates
	for i, c := range s.conns {
		lost := c.Hindrance()
		silent := lost.ResentInVain && i+1 == lastHeard
		shown = shown || silent
		if lost.Ours || lost.Corrupted || lost.Theirs && !silent || s.Now()-lost.Latest < patience*2/3 {
			return false
		}
	}
	return shown && s.Now() >= patience
}

func datagram(c *netem.Conn) bool { return c.Info().Transport == netem.UDP }
