package specs

import (
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Span describes a suite that judges what holds between several protocols' servers, its ends.
// No URL leads to it: a profile gives it both its target and its specs.
type Span struct {
	// Plan returns the ends that a profile names, and the specs of what it claims. It returns no ends if the profile is silent.
	Plan func(*profiles.Profile) (ends []*Target, specs []*Spec, err error)
	// Serve starts the built-in peer that listens at the ends of a reference target.
	Serve func(*netem.Loop, netem.Network, *sim.Env, *Target) error
}

func (r *referencePeer) startSpan(s *Session) {
	if s.job.Peers == nil {
		if err := s.Target.Suite.Span.Serve(s.loop, s.network, r.env(s), s.Target); err != nil {
			panic(err)
		}
		return
	}
	server := s.job.Peers.NewServer(r.env(s))
	for _, end := range s.Target.Ends {
		if _, err := s.network.Listen(end.Endpoint, end.Scheme.Format, func(c *netem.Conn) { c.Handle(server.Accept(c)) }); err != nil {
			panic(err)
		}
	}
}

// EndDialer is [Session.Dialer] for one of the target's ends. It waits until the target may be dialled again.
func (s *Session) EndDialer(end *Target, label string, made func(*netem.Conn)) sim.Dialer {
	if wait := s.Target.Pacer.Reserve(); wait > 0 {
		s.Sleep(wait)
	}
	return func(h netem.Handler) netem.Port {
		c := s.adopt(s.network.Dial(s.overLink(end.Endpoint), end.Scheme.Format), label, h, nil)
		if flow := c.Flow(); flow != nil {
			flow.Format, flow.PlainPort = end.Scheme.Format, end.Suite.PlainPort(end.Datagram())
		}
		made(c)
		return c
	}
}
