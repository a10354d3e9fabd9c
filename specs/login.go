package specs

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/mqdrill/mqdrill/netem"
)

// Hold marks the point in a suite's Hello at which the target has let us in. Usually it returns at once.
// A run keeps some hellos waiting here, as idle clients: if the target drops them all, it has restarted.
//
// On a stream, the latest connection shows that, and remembered may be nil. Over datagrams,
// remembered asks the target whether it still knows the login, as with an update of a registration.
func (s *Session) Hold(remembered func() bool) {
	login := s.job.login
	if login == nil || login.loop != nil || s.Target.Datagram() && (remembered == nil || !remembered()) {
		return
	}
	if conn := s.conns[len(s.conns)-1]; !s.Target.Datagram() {
		remembered = func() bool { return !conn.Ending() }
	}
	login.loop = s.loop
	close(login.held)
	for !login.released {
		s.run(netem.Forever, func() bool { return login.released || len(login.questions) > 0 })
		if questions := login.questions; len(questions) > 0 {
			login.questions = nil
			answer := remembered()
			for _, question := range questions {
				question <- answer
			}
		}
	}
}

// Login is a hello that waits at [Session.Hold].
type Login struct {
	held, ended chan struct{}
	cancel      context.CancelFunc

	// These belong to the hello's loop.
	loop      *netem.Loop
	questions []chan bool
	released  bool
}

// Login logs in to a server and stays until it is released. If it returns no login, the outcome says why: a pass means that there is nothing to hold.
func (t *Target) Login(ctx context.Context, prefix string) (*Login, *Outcome) {
	lasting, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cancel)()
	login := &Login{held: make(chan struct{}), ended: make(chan struct{}), cancel: cancel}
	spec := helloSpec(t)
	spec.Body = stayConnected
	var outcome *Outcome
	go func() {
		defer close(login.ended)
		defer cancel()
		outcome = Job{Spec: spec, Target: t, Prefix: prefix, Try: rand.Int(), login: login}.Run(lasting)
	}()
	select {
	case <-login.held:
		return login, nil
	case <-login.ended:
		return nil, outcome
	}
}

// stayConnected holds a bare connection where the suite's Hello holds no login, or where one would displace a spec's.
func stayConnected(s *Session) {
	if !s.Target.OneClient() {
		s.Target.Suite.Hello(s)
	}
	if s.job.login.loop != nil || s.Target.Datagram() {
		return
	}
	if n := len(s.conns); n == 0 || s.conns[n-1].Ending() {
		NewMailbox(s, func([]byte) (struct{}, error) { return struct{}{}, nil }).Dial("idle")
	}
	s.Hold(nil)
}

// OneClient reports whether every login to the target is the same client's, so that a second would displace the first.
func (t *Target) OneClient() bool { return t.Suite.OneClient != nil && t.Suite.OneClient(t) }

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
