package secure

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// attempt is our end of a handshake, which has nothing to say.
type attempt struct {
	conns []*netem.Conn
	heard bool  // the target has sent it a packet
	why   error // its latest connection ended
	since int   // how many datagrams the relay had seen before it
}

func (a *attempt) Receive([]byte)   { a.heard = true }
func (a *attempt) Closed(why error) { a.why = why }

// start begins a handshake, or has the device begin one, and does not wait for its end.
func (r *relay) start(label string) {
	s, a, again := r.s, &attempt{since: len(r.seen)}, r.attempt != nil
	r.attempt = a
	join := func(conn *netem.Conn) netem.Handler {
		a.conns = append(a.conns, conn)
		return a
	}
	s.Defer(func() { r.hangUp(a) })
	if r.target == codec.Server {
		s.Dialer(label, func(conn *netem.Conn) { join(conn) })(a)
		return
	}
	began := func() bool { return r.countSince(codec.Client, firstHello) > 0 }
	beganOrExited := func() bool { return began() || s.Exited() }
	s.Accept(label, 0, join)
	s.AcceptRest(label, join)
	if again {
		s.Wait(s.Initiative(), beganOrExited)
	}
	if again && !began() && !s.Relaunch() {
		s.Idle("shook hands again after we had closed its association")
	}
	s.Wait(max(s.Initiative(), s.Patience()), beganOrExited)
	if !began() {
		s.Idle("began a DTLS handshake")
	}
}

// hangUp closes an attempt's connections.
func (r *relay) hangUp(a *attempt) {
	for _, conn := range a.conns {
		if conn.Opened() && !conn.Ending() {
			r.leave(conn)
		}
	}
}

// complete reports whether the latest attempt has succeeded. A device shows by its first packet that it has taken our Finished.
func (r *relay) complete() bool {
	a := r.attempt
	if r.target == codec.Client && !r.handshake.resumed {
		return a.heard
	}
	return slices.ContainsFunc(a.conns, (*netem.Conn).Opened)
}

// await waits for something that a handshake leads to, unless that ends first.
func (r *relay) await(d time.Duration, done func() bool) bool {
	over := func() bool { return r.target == codec.Server && r.attempt.why != nil || r.s.Exited() || r.gone != nil }
	r.s.Wait(d, func() bool { return done() || over() })
	r.s.Assume(r.gone == nil, "a target that listens", "%v", r.gone)
	return done()
}

// tryHandshake reports whether a new handshake succeeds, or else how far it got. It has not before each of the conditions holds too.
func (r *relay) tryHandshake(label string, conditions ...func() bool) (ok bool, seen string) {
	r.start(label)
	return r.outcome(conditions...)
}

// outcome is [relay.tryHandshake] for one that has been started.
func (r *relay) outcome(conditions ...func() bool) (ok bool, seen string) {
	ok = r.await(r.s.Patience(), func() bool {
		return r.complete() && !slices.ContainsFunc(conditions, func(holds func() bool) bool { return !holds() })
	})
	if ok && r.refusesAfterAll() {
		return false, "an alert after our Finished"
	}
	return ok, r.standing()
}

// refusesAfterAll reports whether a server sends an alert on our Finished of a resumed session, which it need not answer.
func (r *relay) refusesAfterAll() bool {
	alerted := func() bool { return r.countSince(codec.Server, alert) > 0 }
	return r.target == codec.Server && r.handshake.resumed && r.s.Wait(r.s.Quiet()/2, alerted)
}

// countSince is how many datagrams of a flight one side has sent since the latest attempt began.
func (r *relay) countSince(from codec.Side, f flight) (n int) {
	for _, d := range r.seen[r.attempt.since:] {
		if d.from == from && d.flight == f {
			n++
		}
	}
	return n
}

// lastWord names what the target last sent.
func (r *relay) lastWord() string {
	for _, d := range slices.Backward(r.seen) {
		if d.from == r.target && d.handshake == r.handshake {
			return "the last that it sent was " + d.flight.String()
		}
	}
	return "it sent nothing"
}

// standing says how far the latest attempt got.
func (r *relay) standing() string {
	a, seen := r.attempt, r.lastWord()
	switch {
	case a.why != nil:
		return seen + "; " + a.why.Error()
	case r.s.Exited():
		return seen + ", and its command ended"
	}
	return seen + ", and no handshake was complete after " + r.s.Patience().String()
}

// handshakeFirst completes a handshake that is left alone.
func (r *relay) handshakeFirst() {
	ok, seen := r.tryHandshake(r.s.label())
	r.s.Assume(ok, "a handshake", "%s", seen)
}

// expectHandshake requires a handshake to succeed although [relay.intercept] meddles with one flight.
// A device that starts afresh meets the same again.
func (r *relay) expectHandshake(f flight, conditions ...func() bool) {
	met := func() bool { return r.countSince(codec.Client, f)+r.countSince(codec.Server, f) > 0 }
	for i, holds := range conditions {
		conditions[i] = func() bool { return !met() || holds() }
	}
	ok, seen := r.tryHandshake(r.s.label(), conditions...)
	if !met() && ok {
		r.s.NA("its handshake has no %v", f)
	}
	r.s.Assume(met(), f.String(), "%s", seen)
	r.s.Require(ok, "a complete handshake", "%s", seen)
}

// lose makes the relay lose a flight the first time. It returns whether that has been sent again.
func (r *relay) lose(f flight) (resent func() bool) {
	var again bool
	r.intercept = func(d datagram) bool {
		again = again || d.flight == f && d.resent
		return d.flight == f && !d.resent
	}
	return func() bool { return again }
}

// expectPromptResend requires the target to have sent its last flight again by our second resend. The first may be lost, or come too soon for it.
func (r *relay) expectPromptResend(last flight) {
	var lost bool
	var resends int
	for _, d := range r.seen[r.attempt.since:] {
		if d.flight == last && d.resent {
			break
		}
		lost = lost || d.flight == last
		if lost && d.from == r.ours && slices.ContainsFunc(d.records, record.isFinished) {
			resends++
		}
	}
	r.s.Require(resends <= 2, "its last flight again whenever ours comes again", "no answer until we had resent ours %d times", resends)
}

// duplicate makes the relay deliver a flight of ours twice.
func (r *relay) duplicate(f flight) {
	r.intercept = func(d datagram) bool {
		if d.flight == f {
			r.ends[r.target].Send(d.bytes)
		}
		return false
	}
}

// reverse makes the relay deliver the records of a flight of ours backwards. The target may discard what comes too early, so the resends are left in order.
func (r *relay) reverse(f flight) {
	var held []record
	r.intercept = func(d datagram) bool {
		if d.flight != f || d.resent {
			return false
		}
		held = append(held, d.records...)
		if held[len(held)-1].endsFlight() {
			slices.Reverse(held)
			r.send(held...)
			held = nil
		}
		return true
	}
}

// delay makes the relay hold the first copy of a flight of ours back, until our last flight is due.
func (r *relay) delay(f flight) {
	var held []record
	r.intercept = func(d datagram) bool {
		if d.flight == f && !d.resent {
			held = append(held, d.records...)
			return true
		}
		if d.flight == flightsOf[r.ours][2] {
			r.send(held...)
			held = nil
		}
		return false
	}
}

// cutting is a way to cut messages into fragments.
type cutting struct {
	overlap   int
	backwards bool // the first time
}

// fragment makes the relay halve each message of a flight of ours. All our records in the clear are numbered anew, to make room for the second halves.
func (r *relay) fragment(f flight, how cutting) {
	r.intercept = func(d datagram) bool {
		if d.from != r.ours || d.flight >= applicationData {
			return false
		}
		for _, whole := range d.records {
			if whole.Epoch == 0 {
				whole.SequenceNumber *= 2
			}
			pieces := []record{whole}
			if d.flight == f && whole.message.FragmentLength > 1 {
				pieces = whole.halves(how.overlap)
			}
			if how.backwards && !d.resent {
				slices.Reverse(pieces)
			}
			r.send(pieces...)
		}
		return true
	}
}
