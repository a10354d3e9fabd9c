package specs

import (
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// HelloSpec returns a session that judges nothing, and shows whether the target is there.
func (t *Target) HelloSpec() *Spec {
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
		s.end(reports.Inconclusive, trouble.Unreachable, "%s", []any{why})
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

// Hold marks the point in a suite's Hello at which the target has let us in. Usually it returns at once.
// A run keeps some hellos waiting here, as idle clients: if the target drops them all, it has restarted.
//
// On a stream, the latest connection shows that, and remembered may be nil. Over datagrams,
// remembered asks the target whether it still knows the login, as with an update of a registration.
func (s *Session) Hold(remembered func() bool) {
	held := s.job.Held
	if held == nil || s.Target.Datagram() && (remembered == nil || !remembered()) {
		return
	}
	if conn := s.conns[len(s.conns)-1]; !s.Target.Datagram() {
		remembered = func() bool { return !conn.Ending() }
	}
	s.job.Held = nil
	held(s, s.loop, remembered)
}

// holdBareConnection stands in for the login of a hello that was to be held, and never came to [Session.Hold].
func (s *Session) holdBareConnection() {
	if s.job.Held == nil || s.Target.Datagram() {
		return
	}
	if n := len(s.conns); n == 0 || s.conns[n-1].Ending() {
		NewMailbox(s, func([]byte) (struct{}, error) { return struct{}{}, nil }).Dial("idle")
	}
	s.Hold(nil)
}
