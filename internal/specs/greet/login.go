package greet

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// Login is a hello that waits at [specs.Session.Hold].
type Login struct {
	held, ended chan struct{}
	cancel      context.CancelFunc

	// These belong to the hello's loop.
	loop      *netem.Loop
	questions []chan bool
	released  bool
}

// LogIn logs in to a server and stays until it is released. If it returns no login, the outcome says why: a pass means that there is nothing to hold.
func LogIn(ctx context.Context, t *specs.Target, prefix string) (*Login, *specs.Outcome) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cancel)()
	login := &Login{held: make(chan struct{}), ended: make(chan struct{}), cancel: cancel}
	spec := t.HelloSpec()
	if OneClient(t) { // a login would displace a spec's, so a bare connection has to do
		spec.Body = func(*specs.Session) {}
	}
	var outcome *specs.Outcome
	go func() {
		defer close(login.ended)
		defer cancel()
		outcome = specs.Job{Spec: spec, Target: t, Prefix: prefix, Try: rand.Int(), Held: login.wait}.Run(lasting)
	}()
	select {
	case <-login.held:
		return login, nil
	case <-login.ended:
		return nil, outcome
	}
}

// OneClient reports whether every login to the target is the same client's, so that a second would displace the first.
func OneClient(t *specs.Target) bool {
	return t.Profile.Small() || t.Suite.OneClient != nil && t.Suite.OneClient(t)
}

// Held reports whether the target still has the login. If ctx ends first, it is taken to.
func (l *Login) Held(ctx context.Context) bool {
	answer := make(chan bool, 1)
	l.loop.Do(func() { l.questions = append(l.questions, answer) })
	select {
	case held := <-answer:
		return held
	case <-l.ended:
		return false
	case <-ctx.Done():
		return true
	}
}

// Release lets the hello go on to its goodbye, and waits for that, though not long.
func (l *Login) Release() {
	l.loop.Do(func() { l.released = true })
	defer time.AfterFunc(time.Second, l.cancel).Stop()
	<-l.ended
}

// wait keeps the hello where it is, and answers questions until it is released.
func (l *Login) wait(s *specs.Session, loop *netem.Loop, remembered func() bool) {
	l.loop = loop
	close(l.held)
	for !l.released {
		s.Wait(time.Hour, func() bool { return l.released || len(l.questions) > 0 })
		if questions := l.questions; len(questions) > 0 {
			l.questions = nil
			answer := remembered()
			for _, question := range questions {
				question <- answer
			}
		}
	}
}
