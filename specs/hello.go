package specs

import (
	"context"
	"maps"
	"math/rand/v2"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// helloSpec is a session that judges nothing, and shows whether the target is there.
func helloSpec(t *Target) *Spec {
	spec := &Spec{Suite: t.Suite, ID: t.Suite.Name + "/hello", Side: t.Side, Body: t.Suite.Hello}
	if t.Side == codec.Client {
		spec.Body, spec.Action = greetDevice, t.Suite.Actions[0].Name
		if t.Adapter != "" {
			spec.Abilities = []string{adapter.Connect}
			return spec
		}
		for _, a := range t.Suite.Actions {
			if t.Exec == "" && t.Profile.Actions[a.Name].Text != "" {
				spec.Action = a.Name
				break
			}
		}
	}
	return spec
}

// greetDevice looks at the device's first bytes, to see whether it speaks this version.
func greetDevice(s *Session) {
	m := NewMailbox(s, func(b []byte) ([]byte, error) { return b, nil })
	if !m.Accept("device", s.Initiative()) {
		why := s.device.describe()
		if why == "" && s.Exited() {
			why = "the client ended without connecting: " + s.device.process.Output.String()
		} else if why == "" {
			why = "no device connected in " + s.Initiative().String()
		}
		s.end(reports.Inconclusive, Unreachable, "%s", []any{why})
	}
	first, ok := m.Await(nil)
	// Some clients first open a connection only to see the certificate, or whether the port is open.
	for deadline := s.Now() + s.Initiative(); !ok && m.HungUp() && s.Now() < deadline; {
		if m = NewMailbox(s, m.decode); m.Accept("device", deadline-s.Now()) {
			first, ok = m.Await(nil)
		}
	}
	if !ok {
		s.Inconclusive("the device sent no packet of %s", s.Target.Suite.Standard)
	}
	// A device that sends an illegal first packet is still to be judged, unless it is plainly of another kind.
	ours := s.Target.Scheme.Format.Recognise(codec.Client, first)
	for _, other := range table {
		if scheme, ok := other.Scheme(s.Target.Scheme.Name); ok && ours == codec.Foreign && scheme.Format.Recognise(codec.Client, first) >= codec.Likely {
			s.Unspoken("the device speaks %s", other.Standard)
		}
	}
}

// Hello asks once whether the target is there and speaks the suite's protocol.
func (t *Target) Hello(ctx context.Context, prefix string, announce func(string)) *Outcome {
	if t.Suite.Span != nil {
		return t.helloEnds(ctx, prefix)
	}
	if len(t.Nodes) > 0 {
		return t.helloNodes(ctx, prefix)
	}
	ask := func(ctx context.Context) *Outcome {
		return Job{Spec: helloSpec(t), Target: t, Prefix: prefix, Try: rand.Int(), Announce: announce}.Run(ctx)
	}
	if t.Reference || t.Side == codec.Client || !t.Datagram() {
		return ask(ctx)
	}
	return hedged(ctx, hedgeAfter+4*t.RTT, ask)
}

// hedgeAfter is how long a hello over datagrams goes unanswered before a second is sent. One burst of loss can take all of its few tries.
const hedgeAfter = 3 * time.Second

// hedged asks, and asks again beside that if it takes longer than wait. A pass of either counts.
func hedged(ctx context.Context, wait time.Duration, ask func(context.Context) *Outcome) *Outcome {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	outcomes := make(chan *Outcome, 2)
	start := func() { outcomes <- ask(ctx) }
	second := time.AfterFunc(wait, start)
	go start()
	first := <-outcomes
	if second.Stop() {
		return first
	}
	if first.Verdict == reports.Pass {
		cancel()
	}
	if other := <-outcomes; first.Verdict != reports.Pass && other.Verdict == reports.Pass {
		return other
	}
	return first
}

// Probe runs the suite's probe, if it has one.
func (t *Target) Probe(ctx context.Context, prefix string) *Outcome {
	spec := helloSpec(t)
	if t.Suite.Probe != nil {
		spec.Body = t.Suite.Probe
	}
	return Job{Spec: spec, Target: t, Prefix: prefix}.Run(ctx)
}

// Remember keeps what a successful hello showed: the facts, and the time to the first answer.
func (t *Target) Remember(hello *Outcome) {
	for _, node := range t.Nodes {
		node.Remember(hello)
	}
	t.Facts = hello.Facts
	sent := map[*netem.Flow]time.Duration{}
	for _, e := range hello.Trace.Events {
		if e.Kind != netem.Packet {
			continue
		}
		if at, asked := sent[e.Flow]; e.From != t.Side {
			sent[e.Flow] = e.At
		} else if asked && (t.RTT == 0 || e.At-at < t.RTT) {
			t.RTT = e.At - at
		}
	}
}

// Learn adds what a probe showed to the facts. A fixture that it found takes the place of the default.
func (t *Target) Learn(probe *Outcome) {
	if t.Facts == nil {
		t.Facts = map[string]string{}
	}
	maps.Copy(t.Facts, probe.Facts)
	for _, s := range t.Suite.Settings {
		if found := probe.Facts[s.Key]; found != "" && s.Section == profiles.Fixtures && t.Profile.Fixtures[s.Key].Line == 0 {
			t.Values[s.Key] = found
		}
	}
}
