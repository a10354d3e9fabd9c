package specs

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// Mailbox is a connection whose decoded packets wait for a spec to take them.
// A protocol's verbs are built on it.
type Mailbox[P any] struct {
	*netem.Conn
	// Intercept, if set, sees each packet as it arrives, and reports true to keep
	// it out of the mailbox. It may send, as for an acknowledgement, and must not wait.
	Intercept func(P) bool
	// Waiting are the packets that have not been taken, oldest first.
	Waiting []Letter[P]
	// TakenAt is when the packet that was last taken had arrived.
	TakenAt time.Duration
	// Why is set once the connection has ended, at EndedAt.
	Why     error
	EndedAt time.Duration

	s       *Session
	decode  func([]byte) (P, error)
	illegal error
}

// Letter is a packet with its time of arrival.
type Letter[P any] struct {
	Packet P
	At     time.Duration
}

// NewMailbox returns a mailbox with no connection yet. decode may keep the bytes that it is given.
func NewMailbox[P any](s *Session, decode func([]byte) (P, error)) *Mailbox[P] {
	return &Mailbox[P]{s: s, decode: decode}
}

// Dial connects the mailbox to a server.
func (m *Mailbox[P]) Dial(label string, faults ...*netem.Fault) *Mailbox[P] {
	m.Conn = m.s.Dial(label, m, faults...)
	return m
}

// Accept gives the mailbox the device's next connection, and reports whether one came within d.
func (m *Mailbox[P]) Accept(label string, d time.Duration, faults ...*netem.Fault) bool {
	return m.s.Accept(label, d, func(c *netem.Conn) netem.Handler { m.Conn = c; return m }, faults...) != nil
}

// Receive implements [netem.Handler].
func (m *Mailbox[P]) Receive(packet []byte) {
	p, err := m.decode(bytes.Clone(packet))
	switch {
	case err != nil:
		m.illegal = err
	case m.Intercept != nil && m.Intercept(p):
	case len(m.Waiting) < netem.MaxEvents:
		m.Waiting = append(m.Waiting, Letter[P]{p, m.s.Now()})
	}
}

// Closed implements [netem.Handler].
func (m *Mailbox[P]) Closed(why error) { m.Why, m.EndedAt = why, m.s.Now() }

// Ended reports whether the connection has ended, for any reason.
func (m *Mailbox[P]) Ended() bool { return m.Why != nil }

// HungUp reports whether the target closed or reset the connection.
func (m *Mailbox[P]) HungUp() bool {
	return errors.Is(m.Why, io.EOF) || errors.Is(m.Why, netem.ErrReset)
}

// Take removes the oldest waiting packet that matches. A nil match accepts any.
func (m *Mailbox[P]) Take(match func(P) bool) (p P, ok bool) {
	return m.takeFrom(0, match)
}

func (m *Mailbox[P]) takeFrom(start int, match func(P) bool) (p P, ok bool) {
	for i := start; i < len(m.Waiting); i++ {
		if l := m.Waiting[i]; match == nil || match(l.Packet) {
			if m.TakenAt = l.At; i == 0 {
				m.Waiting = m.Waiting[1:]
			} else {
				m.Waiting = slices.Delete(m.Waiting, i, i+1)
			}
			return l.Packet, true
		}
	}
	return p, false
}

// Within takes the oldest packet that matches, waiting up to d for one unless
// the connection ends. If the target sends an illegal packet in its place, the
// monitor reports that, and the spec ends here, as it cannot read its answer.
func (m *Mailbox[P]) Within(d time.Duration, match func(P) bool) (p P, ok bool) {
	var seen int
	m.s.Wait(d, func() bool {
		if !ok {
			p, ok = m.takeFrom(seen, match)
			seen = len(m.Waiting)
		}
		return ok || m.Ended() || m.illegal != nil
	})
	switch {
	case ok:
	case m.illegal != nil:
		m.s.Inconclusive("the target sent what %s cannot read: %v", m.s.Target.Suite.Standard, m.illegal)
	case errors.Is(m.Why, netem.ErrUnreachable):
		m.s.unconnected(m.Why)
	case errors.Is(m.Why, codec.ErrLimit):
		m.s.Inconclusive("%v", m.Why)
	}
	return p, ok
}

// Await is [Mailbox.Within] for as long as [Session.Patience].
func (m *Mailbox[P]) Await(match func(P) bool) (P, bool) { return m.Within(m.s.Patience(), match) }

// Silence words why no packet came, for a failure's "seen".
func (m *Mailbox[P]) Silence() string {
	switch {
	case m.Why == nil:
		return "nothing of the kind came"
	case errors.Is(m.Why, io.EOF):
		return "the target closed the connection"
	}
	return "the connection was " + m.Why.Error()
}
