// Package health watches a server while it is tested, so that no crash, restart or hang goes unnoticed, and brings it back.
package health

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// Watch keeps two idle logins on a server, and renews them before it can mind their idleness. A restart takes both.
// It also sees a process of ours end and, over datagrams, a server go deaf.
type Watch struct {
	target *specs.Target
	prefix string
	// renewal is the time between logins, or 0 if the server cannot spare us any.
	renewal time.Duration
	// probes is set if hellos go out all the time, to notice deafness.
	probes bool
	tested tested

	ctx    context.Context
	cancel context.CancelFunc
	alarm  func(*Outage)
	tasks  sync.WaitGroup

	mu        sync.Mutex
	logins    []login // the oldest first
	inspected time.Time

	greeting greeting
	hearing  hearing
	strain   strain
}

// greeting is the latest hello that followed a spec.
type greeting struct {
	mu      sync.Mutex
	began   time.Time
	outcome *specs.Outcome
}

type login struct {
	*greet.Login
	since time.Time
}

// NewWatch returns the watch of one server, which has answered a hello.
func NewWatch(t *specs.Target, prefix string) *Watch {
	w := &Watch{target: t, prefix: prefix, cancel: func() {}}
	w.renewal = 2 * w.beat()
	// A sound DTLS server ignores a probe while it has many handshakes under way. Its reboot shows in the idle logins, whose keys it loses.
	w.probes = t.Datagram() && !greet.OneClient(t) && !t.Scheme.Secure
	if w.probes {
		t.Heard = w.hearing.silence.end
	}
	return w
}

// beat is the unit of the watch's times: a second, unless the profile is hastier.
func (w *Watch) beat() time.Duration {
	return min(w.target.Values.Duration(profiles.Quiet), time.Second) + 8*w.target.RTT
}

// Start watches until ctx ends or [Watch.Stop]. alarm is told of an outage, perhaps several times and from any goroutine.
func (w *Watch) Start(ctx context.Context, alarm func(*Outage)) {
	w.Stop()
	w.ctx, w.cancel = context.WithCancel(ctx)
	w.alarm, w.inspected = alarm, time.Now()
	w.hearing.silence.take()
	if process := w.target.Server.Process(); process != nil {
		w.tasks.Go(func() {
			select {
			case <-process.Ended:
				w.raise(Exited, Exit(w.target))
			case <-w.ctx.Done():
			}
		})
	}
	w.logInTwice()
	if w.renewal > 0 {
		w.every(w.renewal, w.renew)
	}
	if w.probes {
		w.every(w.beat()/2, func() { w.tasks.Go(w.probe) })
	}
}

// Stop ends the watch, and frees the server of its logins.
func (w *Watch) Stop() {
	w.cancel()
	w.tasks.Wait()
	release(w.logins)
	w.logins = nil
}

// Target returns the server.
func (w *Watch) Target() *specs.Target { return w.target }

// Holding reports whether the watch takes up any of the server's room. If not, it cannot see a quick restart.
func (w *Watch) Holding() bool { return w.renewal > 0 || w.probes }

// HoldNothing makes a watch that is stopped do without logins and probes from now on.
func (w *Watch) HoldNothing() { w.renewal, w.probes = 0, false }

func release(logins []login) {
	var all sync.WaitGroup
	for _, l := range logins {
		all.Go(l.Release)
	}
	all.Wait()
}

func (w *Watch) every(period time.Duration, f func()) {
	w.tasks.Go(func() {
		for sleep(w.ctx, w.paced(period)) {
			f()
		}
	})
}

// paced lengthens a period so that the watch takes only a small share of a limited rate of connections.
func (w *Watch) paced(period time.Duration) time.Duration {
	return max(period, 8*w.target.Pacer.Interval())
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

func (w *Watch) raise(sign Sign, seen string) {
	if w.ctx.Err() == nil {
		w.alarm(&Outage{Target: w.target, Sign: sign, Seen: seen, watch: w})
	}
}

func (w *Watch) logIn() (*greet.Login, *specs.Outcome) {
	defer w.strain.time(w.beat() / 2)()
	return greet.LogIn(w.ctx, w.target, w.prefix)
}

func (w *Watch) logInTwice() {
	for w.renewal > 0 && len(w.logins) < 2 {
		l, hello := w.logIn()
		if l != nil {
			w.logins = append(w.logins, login{l, time.Now()})
			continue
		}
		// The protocol has nothing to hold, or the server takes one connection at a time and leaves the next waiting.
		if hello.Verdict == reports.Pass || len(w.logins) == 1 && hello.Trouble == trouble.None && !w.target.Datagram() {
			release(w.logins)
			w.logins, w.renewal = nil, 0
		}
		return
	}
}

// renew replaces the older login. If the server has no room, the old ones stay, though not until they time out.
func (w *Watch) renew() {
	fresh, hello := w.logIn()
	w.inspect()
	if fresh == nil && !w.target.Datagram() {
		w.judge(hello)
	}
	w.mu.Lock()
	if fresh != nil {
		w.logins = append(w.logins, login{fresh, time.Now()})
	}
	var stale []login
	if len(w.logins) > 2 || len(w.logins) > 0 && time.Since(w.logins[0].since) > 10*w.paced(w.renewal) {
		stale, w.logins = w.logins[:1], w.logins[1:]
	}
	w.mu.Unlock()
	release(stale)
}

// inspect raises the alarm if the server has dropped every login. To drop only the older is no restart.
func (w *Watch) inspect() {
	asked := time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.logins) == 0 || w.inspected.After(asked) {
		return
	}
	began, youngest := time.Now(), w.logins[len(w.logins)-1]
	dropped := slices.DeleteFunc(slices.Clone(w.logins), func(l login) bool { return l.Held(w.ctx) })
	switch {
	case len(dropped) < len(w.logins):
		// One that was dropped stays, so that a restart which is half seen now is seen whole next time.
		w.inspected = began
	case w.ctx.Err() == nil:
		seen := "it dropped the connections of other, idle clients, as a restart does"
		if w.target.Datagram() {
			seen = "it forgot other, idle clients, as a restart does"
		}
		w.alarm(&Outage{Target: w.target, Sign: Dropped, Seen: seen, watch: w, idle: time.Since(youngest.since)})
	}
}

// Check looks at the server after a spec. If hello is set, it also logs in once more, and returns how that went.
// Any alarm is raised before it returns.
func (w *Watch) Check(hello bool) (o *specs.Outcome) {
	if hello {
		o = w.hello()
	}
	w.inspect()
	if hello {
		w.judge(o)
	}
	return o
}

// hello returns a hello that began after it was asked for. Specs that end together share one, as hundreds would strain the server.
func (w *Watch) hello() *specs.Outcome {
	asked, g := time.Now(), &w.greeting
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.began.After(asked) {
		return g.outcome
	}
	g.began = time.Now()
	g.outcome = greet.Hello(w.ctx, w.target, w.prefix, nil)
	w.strain.note(g.outcome.SlowestLogin, w.beat()/2)
	if w.target.Datagram() && g.outcome.Verdict == reports.Pass {
		w.heard()
	}
	return g.outcome
}

// judge raises the alarm over a hello that failed, unless the server was there to turn it away.
func (w *Watch) judge(hello *specs.Outcome) {
	if hello.Verdict == reports.Pass || hello.Trouble == trouble.Busy {
		return
	}
	sign := Unanswered
	if hello.Trouble == trouble.Unreachable {
		sign = Unreachable
	}
	if !w.target.Datagram() && sleep(w.ctx, w.beat()/10) { // a dying server may close its port before its connections
		w.inspect()
	}
	w.raise(sign, fmt.Sprintf("a new login failed: %v", hello.Err()))
}
