package specs

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/netem"
)

// Mailbox is a connection whose decoded packets wait for a spec to take them.
// Its verbs differ in what it means when the packet does not come:
//
//   - Get is set-up, and the spec is inconclusive.
//   - Expect is the duty on trial, and the spec fails. So it does for ExpectClose.
//   - GetOrSkip is what a device may or may not do, and the spec is skipped.
//   - ExpectNone is silence, and the spec fails if the packet does come.
//
// Within, Await and Take leave the meaning to their caller. A nil match accepts any packet.
type Mailbox[P any] struct {
	*netem.Conn
	// Intercept, if set, sees each packet as it arrives, and reports true to keep
	// it out of the mailbox. It may send, as for an acknowledgement, and must not wait.
	Intercept func(P) bool
	// Refuses, if set, knows a packet by which the target turns us down or gives up, such as an ERROR.
	// One that comes in the place of what Get, GetOrSkip or Expect wait for decides at once.
	Refuses func(P) bool
	// Show, if set, words a packet for a message. It must quote no secret.
	Show func(P) string
	// Excuse, if set, is called before the target is blamed for a packet that did not come.
	// It may end the spec another way, as when a device has left in good order.
	Excuse func()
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
	case len(m.Waiting) < memory.MaxEvents:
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

// Has reports whether a packet that matches is waiting.
func (m *Mailbox[P]) Has(match func(P) bool) bool {
	return slices.ContainsFunc(m.Waiting, func(l Letter[P]) bool { return match(l.Packet) })
}

// TakeAll removes every waiting packet that matches.
func (m *Mailbox[P]) TakeAll(match func(P) bool) (taken []P) {
	m.Waiting = slices.DeleteFunc(m.Waiting, func(l Letter[P]) bool {
		matches := match == nil || match(l.Packet)
		if matches {
			taken, m.TakenAt = append(taken, l.Packet), l.At
		}
		return matches
	})
	return taken
}

// Get waits for a packet that the spec needs in order to go on. needed names it, as in "a SUBACK".
func (m *Mailbox[P]) Get(needed string, match func(P) bool) P {
	p, instead := m.next(m.s.Patience(), match)
	m.s.Assume(instead == "", needed, "%s", instead)
	return p
}

// Expect waits for a packet that the target owes.
func (m *Mailbox[P]) Expect(acceptable string, match func(P) bool) P {
	p, instead := m.next(m.s.Patience(), match)
	m.s.Require(instead == "", acceptable, "%s", instead)
	return p
}

// GetOrSkip waits for something that a device does by itself, or never. did completes "the device never ...".
func (m *Mailbox[P]) GetOrSkip(did string, match func(P) bool) P {
	p, instead := m.next(m.s.Initiative(), match)
	if instead != "" {
		m.s.Idle("%s", did)
	}
	return p
}

// ExpectNone listens for a while, and requires that no packet that matches has come.
func (m *Mailbox[P]) ExpectNone(acceptable string, match func(P) bool) {
	p, came := m.Within(m.s.Quiet(), match)
	m.s.Require(!came, acceptable, "%s", m.Seen(p, came))
	m.s.Assume(!m.Ended(), "a connection to listen on", "%s", m.Silence())
}

// ExpectClose requires the target to close the connection, with no more prompting.
func (m *Mailbox[P]) ExpectClose(acceptable string) {
	m.s.Await(m.Ended)
	m.s.Assume(m.HungUp() || !m.Ended(), "a connection for the target to close", "%s", m.Silence())
	m.s.Require(m.HungUp(), acceptable, "the connection was still open after %v", m.s.Patience())
}

// next takes a packet that matches, or else says what happened instead.
func (m *Mailbox[P]) next(d time.Duration, match func(P) bool) (p P, instead string) {
	wanted := func(p P) bool { return match == nil || match(p) }
	p, came := m.Take(wanted)
	if !came {
		p, came = m.Within(d, func(p P) bool { return wanted(p) || m.Refuses != nil && m.Refuses(p) })
	}
	if came && wanted(p) {
		return p, ""
	}
	if m.Excuse != nil {
		m.Excuse()
	}
	return p, m.Seen(p, came)
}

// Seen words what a wait brought, for a failure's "seen".
func (m *Mailbox[P]) Seen(p P, came bool) string {
	switch {
	case !came:
		return m.Silence()
	case m.Show != nil:
		return m.Show(p)
	}
	return show(p)
}

// Silence words why no packet came, with the reason if the target gave one.
func (m *Mailbox[P]) Silence() string {
	var reason string
	for _, l := range m.Waiting {
		if m.Refuses != nil && m.Refuses(l.Packet) {
			reason = " after " + m.Seen(l.Packet, true)
			break
		}
	}
	switch {
	case m.Why == nil:
		return nothingCame + reason
	case errors.Is(m.Why, io.EOF):
		return targetClosed + reason
	}
	return connectionWas + m.Why.Error() + reason
}

// How [Mailbox.Silence] begins.
const (
	nothingCame   = "nothing of the kind came"
	targetClosed  = "the target closed the connection"
	connectionWas = "the connection was "
)

// isSilence reports whether all that a failure has seen is that no packet came.
func isSilence(seen string) bool {
	return strings.HasPrefix(seen, nothingCame) || strings.HasPrefix(seen, targetClosed) || strings.HasPrefix(seen, connectionWas+netem.ErrReset.Error())
}
