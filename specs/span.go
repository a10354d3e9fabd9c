package specs

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
)

// Span describes a suite that judges what holds between several protocols' servers, its ends.
// No URL leads to it: a profile gives it both its target and its specs.
type Span struct {
	// Plan returns the ends that a profile names, and the specs of what it claims. It returns no ends if the profile is silent.
	Plan func(*Profile) (ends []*Target, specs []*Spec, err error)
	// Serve starts the built-in peer that listens at the ends of a reference target.
	Serve func(*netem.Loop, netem.Network, *sim.Env, *Target) error

	once    sync.Once
	builtIn *Target
}

// Spanning returns a target for each suite with a [Span] that the profile has claims for.
func Spanning(p *Profile) (targets []*Target, err error) {
	for _, suite := range spans {
		t, err := suite.Span.target(suite, p)
		if err != nil && p.Path != "" {
			return nil, fmt.Errorf("%s: %w", p.Path, err)
		} else if err != nil {
			return nil, err
		}
		if len(t.Ends) > 0 {
			targets = append(targets, t)
		}
	}
	return targets, nil
}

func (span *Span) target(suite *Suite, p *Profile) (t *Target, err error) {
	t = &Target{Suite: suite, Side: codec.Server, Profile: p, Values: p.Values(suite), Secrets: p.Secrets(), Pacer: NewPacer(p.Limits.ConnectRate)}
	if t.Ends, t.planned, err = span.Plan(p); err != nil {
		return nil, err
	}
	for _, spec := range t.planned {
		spec.Suite, spec.ID, spec.Side = suite, suite.Name+"/"+spec.ID, codec.Server
	}
	var urls []string
	for _, end := range t.Ends {
		urls, t.Secrets = append(urls, end.URL), append(t.Secrets, end.Password)
	}
	for _, end := range t.Ends {
		end.Secrets, end.Pacer = slices.Clip(t.Secrets), t.Pacer
	}
	t.URL = strings.Join(urls, " + ")
	return t, nil
}

// reference returns the target that the suite's ReferenceProfile describes. It waits until it is needed, when the table is whole.
func (span *Span) reference(suite *Suite) *Target {
	span.once.Do(func() {
		p, err := ParseProfile(suite.ReferenceProfile)
		if err == nil {
			span.builtIn, err = span.target(suite, p)
		}
		if err != nil {
			panic(fmt.Sprintf("specs: the reference profile of %s: %v", suite.Name, err))
		}
		t := span.builtIn
		t.Reference, t.URL, t.RTT, t.Pacer = true, ReferenceURL, 2*netem.Latency, nil
	})
	return span.builtIn
}

// helloEnds says hello to each end in its own protocol, and returns the first outcome that is no pass, or else the last.
func (t *Target) helloEnds(ctx context.Context, prefix string) (o *Outcome) {
	for _, end := range t.Ends {
		if o = end.Hello(ctx, prefix, nil); o.Verdict != reports.Pass {
			break
		}
	}
	o.Facts = nil // they are of one end only
	return o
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

// EndAside is [Session.DialAside] for one of the target's ends, as [sim.Env.Aside].
func (s *Session) EndAside(end *Target) func(codec.Format) sim.Dialer {
	return func(format codec.Format) sim.Dialer {
		return func(h netem.Handler) netem.Port {
			c := s.network.Dial(end.Endpoint, format)
			c.Handle(h)
			s.conns = append(s.conns, c)
			return c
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
