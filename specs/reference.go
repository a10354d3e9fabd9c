package specs

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/internal/sim/hosted"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// referencePeer is the built-in target of a session in virtual time.
type referencePeer struct {
	server sim.Server
	conns  []*netem.Conn
	starts uint64 // of the client, which draws other random numbers each time
	unplug func()
	output shell.Tail
}

func (r *referencePeer) env(s *Session) *sim.Env {
	env := s.Target.Env(s.loop, rand.New(rand.NewPCG(s.job.seed(), 1+r.starts)))
	env.Quirks = slices.Concat(s.job.Spec.Variants, s.job.Quirks)
	env.Login.ClientID, env.Out = "device", &r.output
	env.Reach = func(raw string) (sim.Dialer, error) {
		u, err := url.Parse(raw)
		if err != nil {
			return nil, err
		}
		// A layered protocol reaches its servers by its carrier's schemes.
		for _, suite := range append([]*Suite{s.Target.Suite}, table...) {
			if scheme, ok := suite.Scheme(u.Scheme); ok {
				return r.dialer(s, netem.Endpoint{Transport: scheme.Transport, Secure: scheme.Secure, Address: u.Host}, scheme), nil
			}
		}
		return nil, fmt.Errorf("unknown scheme %q", u.Scheme)
	}
	return env
}

func (r *referencePeer) dialer(s *Session, e netem.Endpoint, scheme Scheme) sim.Dialer {
	return func(h netem.Handler) netem.Port {
		c := s.network.Dial(e, scheme.Format)
		c.Handle(h)
		return c
	}
}

func (r *referencePeer) peers(s *Session) *sim.Reference {
	if s.job.Peers != nil {
		return s.job.Peers
	}
	return s.Target.Suite.Reference
}

func (r *referencePeer) startServer(s *Session) {
	if s.Target.Suite.Span != nil {
		r.startSpan(s)
		return
	}
	r.server = r.peers(s).NewServer(r.env(s))
	e := s.Target.Endpoint
	e.Group = s.Target.Group
	if own, ok := r.server.(hosted.Listener); ok {
		own.Listening(&e)
	}
	s.listen(e, func(c *netem.Conn) {
		r.conns = append(r.conns, c)
		c.Handle(r.server.Accept(c))
	})
}

// clientDialer reaches us until [referencePeer.stopClient].
func (r *referencePeer) clientDialer(s *Session) sim.Dialer {
	e := s.Target.Endpoint
	e.Group = s.Target.Group
	r.unplug = func() { e.Address = "" }
	return func(h netem.Handler) netem.Port { return r.dialer(s, e, s.Target.Scheme)(h) }
}

func (r *referencePeer) stopClient() {
	if r.unplug != nil {
		r.unplug()
	}
}

func (r *referencePeer) startClient(s *Session, action string) {
	r.peers(s).StartClient(r.env(s), r.clientDialer(s), action)
	r.starts++
}

func (r *referencePeer) startAdapter(s *Session) func(adapter.Command) {
	start := r.peers(s).StartAdapter
	if start == nil {
		s.Skip("%s", results.NoAdapter)
	}
	env := r.env(s)
	r.starts++
	return start(env, r.clientDialer(s), s.hear)
}

func (r *referencePeer) restart(s *Session) {
	s.Sleep(time.Second) // as a hook would take, so that what was sent has arrived
	for _, c := range r.conns {
		c.Reset()
	}
	r.conns = nil
	s.Sleep(netem.Latency)
	if server, ok := r.server.(hosted.Restarter); ok {
		server.Restart()
	}
	s.Sleep(time.Second)
}
