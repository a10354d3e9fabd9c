package specs

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
)

// Impair puts the connections that the spec makes from now on on a link of its own, in place of --net's.
func (s *Session) Impair(link netem.Link) { s.link = link }

// Dial connects to the target and waits until the connection is open. The label names it in the transcript.
func (s *Session) Dial(label string, h netem.Handler, faults ...*netem.Fault) *netem.Conn {
	c, err := s.DialEndpoint(s.Target.Endpoint, label, h, faults...)
	if err != nil {
		s.unconnected(err)
	}
	return c
}

// unconnected ends a spec whose connection never opened. A target that took it and then dropped it is there, and may be at a limit.
func (s *Session) unconnected(err error) {
	if errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) || errors.Is(err, io.EOF) {
		s.Busy("%v", err)
	}
	s.end(reports.Inconclusive, trouble.Unreachable, "%v", []any{err})
}

// DialEndpoint is [Session.Dial] with a changed copy of the target's endpoint, which the target may refuse.
func (s *Session) DialEndpoint(e netem.Endpoint, label string, h netem.Handler, faults ...*netem.Fault) (*netem.Conn, error) {
	if wait := s.Target.Pacer.Reserve(); wait > 0 {
		s.Sleep(wait)
	}
	opening := &opening{Handler: h}
	c := s.dial(e, label, opening, faults)
	s.run(netem.Forever, func() bool { return c.Opened() || opening.err != nil })
	if !c.Opened() {
		return nil, opening.err
	}
	return c, nil
}

// DialAside connects to the target, or one of its ends, in another format, off the record, as a clean-up may need to.
func (s *Session) DialAside(t *Target, format codec.Format, h netem.Handler) *netem.Conn {
	c := s.network.Dial(t.Endpoint, format)
	c.Handle(h)
	s.conns = append(s.conns, c)
	return c
}

// DialObserved connects to a target over the session's link, and gives the events of that flow to observe in place of the trace.
func (s *Session) DialObserved(t *Target, flow int, handler func(*netem.Conn) netem.Handler, observe func(*netem.Event)) {
	if wait := t.Pacer.Reserve(); wait > 0 {
		s.Sleep(wait)
	}
	c := s.network.Dial(s.overLink(t.Endpoint), t.Scheme.Format)
	opening := &opening{Handler: handler(c)}
	s.conns = append(s.conns, c)
	c.Handle(opening)
	c.Impair(s.link, s.job.seed()+uint64(flow))
	c.Record(flow, "", observe)
	s.run(netem.Forever, func() bool { return c.Opened() || opening.err != nil })
	if !c.Opened() {
		s.end(reports.Inconclusive, trouble.Unreachable, "%v", []any{opening.err})
	}
}

type opening struct {
	netem.Handler
	err error
}

func (o *opening) Closed(why error) {
	o.err = why
	o.Handler.Closed(why)
}

// Dialer lets a reference client of ours connect to the target, as often as it
// likes. Each connection is given to made, if that is not nil.
func (s *Session) Dialer(label string, made func(*netem.Conn), faults ...*netem.Fault) sim.Dialer {
	return func(h netem.Handler) netem.Port {
		c := s.dial(s.Target.Endpoint, label, h, faults)
		if made != nil {
			made(c)
		}
		return c
	}
}

// adopt puts a new connection on the session's link and in its trace.
func (s *Session) adopt(c *netem.Conn, label string, h netem.Handler, faults []*netem.Fault) *netem.Conn {
	s.conns = append(s.conns, c)
	c.Handle(h)
	c.Aim(faults...)
	if !s.Target.Reference {
		c.Ration()
	}
	if !s.settled {
		c.Impair(s.link, s.job.seed()+uint64(len(s.conns)))
		c.Record(len(s.conns), label, s.observe)
	}
	return c
}

// Serve opens a second listener of ours for the target to reach, such as a
// proxy's origin, and returns its URL. In a client spec its flows are judged like
// the others. In a server spec the target is their client, so they are not recorded.
func (s *Session) Serve(label string, accept func(*netem.Conn) netem.Handler) (url string) {
	e := s.Target.Endpoint
	host, _, _ := net.SplitHostPort(e.Address)
	judged := s.Target.Side == codec.Client
	if !judged {
		// The target can reach the address that we reach it from.
		if host = "127.0.0.1"; len(s.conns) > 0 {
			host = s.conns[0].Info().Client.Addr().String()
		}
		e.Secure = false
	}
	e.Address = net.JoinHostPort(host, "0")
	l := s.listen(e, func(c *netem.Conn) {
		if judged {
			s.adopt(c, label, nil, nil)
		} else {
			s.conns = append(s.conns, c)
		}
		c.Handle(accept(c))
	})
	scheme := s.Target.Scheme
	for _, other := range s.Target.Suite.Schemes {
		if other.Transport == e.Transport && other.Secure == e.Secure {
			scheme = other
			break
		}
	}
	return scheme.Name + "://" + l.Addr().String()
}

func (s *Session) listen(e netem.Endpoint, accept func(*netem.Conn)) netem.Listener {
	e = s.overLink(e)
	l, err := s.network.Listen(e, s.Target.Scheme.Format, accept)
	// The last spec's DTLS connections may hold the port for a moment.
	for deadline := s.Now() + 3*time.Second; err != nil && s.job.Spec.Cited != nil && s.Now() < deadline; {
		s.Sleep(100 * time.Millisecond)
		l, err = s.network.Listen(e, s.Target.Scheme.Format, accept)
	}
	if err != nil {
		s.end(reports.Inconclusive, trouble.Unreachable, "%v", []any{err})
	}
	s.listeners = append(s.listeners, l)
	return l
}

// CanRestart skips the spec unless the target can be restarted. Call it before setting anything up.
func (s *Session) CanRestart() {
	s.out.Needs = append(s.out.Needs, "hooks.restart or --start")
	if !s.job.Spec.Exclusive {
		panic("specs: a spec that restarts the target must be Alone")
	}
	if !s.Target.Reference && s.job.Restart == nil {
		s.Skip("give --start, a start for each node, or hooks.restart in a profile: a command that restarts the target")
	}
}

// Restart restarts the target, and returns when it answers again.
func (s *Session) Restart() {
	s.CanRestart()
	s.Step("the target is restarted")
	if s.Target.Reference {
		s.reference.restart(s)
		return
	}
	s.aside("the restart", s.job.Restart)
}

// aside does blocking work while the loop goes on.
func (s *Session) aside(what string, work func(context.Context) error) {
	var err error
	var finished bool
	ctx, cancel := context.WithCancel(s.ctx)
	worked := make(chan struct{})
	defer func() { // also when the spec is cut short
		cancel()
		<-worked
	}()
	go func() {
		result := work(ctx)
		close(worked)
		s.loop.Do(func() { err, finished = result, true })
	}()
	s.run(netem.Forever, func() bool { return finished })
	if err != nil {
		s.Inconclusive("%s: %v", what, err)
	}
}
