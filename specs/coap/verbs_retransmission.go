package coap

import (
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
)

// unacknowledged is a Confirmable message of the target's that we leave without a reply.
type unacknowledged struct {
	*peer
	what  string
	first coap.Message
	start time.Duration
	// belongs picks its transmissions. A notification's may carry a newer state under a new Message ID.
	belongs match
	// observer is set for a notification.
	observer *observer
}

func (p *peer) leaveUnacknowledged(what string, m coap.Message) unacknowledged {
	return unacknowledged{peer: p, what: what, first: m, start: p.logged(0, copyOf(m))[0].At, belongs: copyOf(m)}
}

func (s *session) unacknowledgedResponse() unacknowledged {
	path := s.separate()
	p := s.login("client")
	p.withhold = true
	response := p.prepare(get(path))
	s.skipIfPiggybacked(path, response)
	if response.Type != coap.CON {
		s.NA("its separate responses are Non-confirmable")
	}
	s.Defer(func() { p.acknowledge(response) })
	return p.leaveUnacknowledged("a separate response", response)
}

func (s *session) unacknowledgedNotification() unacknowledged {
	o := s.observeChanging(observablePath, coap.CON)
	o.withhold = true
	u := o.leaveUnacknowledged("a notification", o.confirmableOrSkip())
	u.observer = o
	if s.parameters.NStart == 1 {
		u.belongs = both(ofType(coap.CON), responseTo(o.registration))
	}
	return u
}

func (s *session) unacknowledgedRequest() unacknowledged {
	p, request := s.confirmableRequest()
	return p.leaveUnacknowledged("a request", request)
}

func (u unacknowledged) transmissions() []letter { return u.logged(u.start, u.belongs) }

// untilResend is how long it is until the nth resend must have come.
func (u unacknowledged) untilResend(n int) time.Duration { return u.start + u.s.timeout(n) - u.s.Now() }

// tryResend waits for the nth resend, which may be as late as the window after its own.
func (u unacknowledged) tryResend(n int) (coap.Message, bool) {
	window := min(n+1, max(u.s.parameters.MaxRetransmit, n))
	if !u.s.Wait(u.untilResend(window), func() bool { return len(u.transmissions()) > n }) {
		return coap.Message{}, false
	}
	return u.transmissions()[n].Packet, true
}

// resendOrSkip returns the first resend. A sender may give up before it, and then there is nothing to judge.
func (u unacknowledged) resendOrSkip() coap.Message {
	m, came := u.tryResend(1)
	if !came {
		u.s.Skip("the target never resent %s: it may give up early, but its back-off can be judged only if it does not", u.what)
	}
	return m
}

// lastResend returns the last resend that MAX_RETRANSMIT allows.
func (u unacknowledged) lastResend() coap.Message {
	u.resendOrSkip()
	m, came := u.tryResend(u.s.parameters.MaxRetransmit)
	if !came {
		u.s.NA("it gave up after %d of %d resends, as it may", len(u.transmissions())-1, u.s.parameters.MaxRetransmit)
	}
	u.withhold = false
	return m
}

// expectResend requires a resend from a target that has been seen to make them. One that is late still counts.
func (u unacknowledged) expectResend(after string) {
	came := u.s.Wait(u.untilResend(u.s.parameters.MaxRetransmit), func() bool { return len(u.transmissions()) > 1 })
	u.s.Require(came, "a resend, as for the message before", "none came after %s", after)
}

// expectNoResendAfter answers the first resend, and fails the spec if the sender goes on after two such answers.
func (u unacknowledged) expectNoResendAfter(reply coap.Message) {
	s := u.s
	if s.parameters.MaxRetransmit < 3 {
		s.NA("with a MAX_RETRANSMIT of %d, too few resends are left to show that it stops early", s.parameters.MaxRetransmit)
	}
	u.resendOrSkip()
	all := u.transmissions()
	m, answered := all[len(all)-1].Packet, s.Now()
	u.withhold = false
	u.reply(m, reply)
	// One more may cross our answer, or follow its loss. It is answered too.
	more := func() int { return len(u.logged(answered+1, copyOf(m))) }
	if s.Wait(u.untilResend(2), func() bool { return more() > 0 }) {
		s.Wait(u.untilResend(4), func() bool { return more() > 1 })
	}
	s.Require(more() <= 1, "no more resends after a matching "+reply.Type.String(), "two more came, though each copy was answered")
}

// awaitGivingUp waits until the sender must have given up, or has sent too much.
func (u unacknowledged) awaitGivingUp() {
	most := u.s.parameters.MaxRetransmit + 1
	wait := u.untilResend(most)
	if u.observer != nil {
		wait += u.observer.period // for the notification that follows if we are still on the list
	}
	u.s.Wait(wait, func() bool { return len(u.transmissions()) > most || u.s.Exited() })
}

// attempts are the transmissions of one message.
type attempts struct {
	times []time.Duration
	// soonestNew is the shortest gap before a transmission under a new Message ID.
	soonestNew time.Duration
	// afterwards counts the notifications that came when the attempts were used up.
	afterwards int
}

func (u unacknowledged) attempts() attempts {
	most, all := u.s.parameters.MaxRetransmit+1, u.transmissions()
	a := attempts{times: []time.Duration{u.start}, soonestNew: netem.Forever}
	a.afterwards = len(u.logged(u.start+u.s.timeout(most), responseTo(u.first)))
	for i, l := range all[1:] {
		gap := l.At - a.times[len(a.times)-1]
		if l.Packet.ID != all[i].Packet.ID {
			if len(a.times) >= most {
				a.afterwards = len(all) - 1 - i
				break
			}
			a.soonestNew = min(a.soonestNew, gap)
		}
		if gap > 10*time.Millisecond { // or the network has doubled it
			a.times = append(a.times, l.At)
		}
	}
	return a
}

// checkBackoff holds the times of the transmissions to RFC 7252, 4.2.
func (u unacknowledged) checkBackoff(times []time.Duration) {
	s, p := u.s, u.s.parameters
	u.resendOrSkip()
	s.Assume(len(times) > 1, "a resend", "only copies of the first transmission")
	s.Plot(plot(p, u.what, times))
	s.Note("%s", checker.Resends(times))
	for _, f := range judgeBackoff(p, times, s.Slack()) {
		s.Check(f.id, f.ok, f.acceptable, "%s", checker.Resends(times))
	}
	earliest, latest := p.Window(1)
	s.Check("RFC7252-4.2-8", checker.Doubles(p, times, s.Slack()),
		fmt.Sprintf("a first timeout of %v to %v that doubles each time", earliest, latest), "%s", checker.Resends(times))
}

// requestSeparately sends a GET, and returns it once an Empty Acknowledgement has promised the response.
func (p *peer) requestSeparately(path string) coap.Message {
	m := p.stamp(get(path))
	ack, came := p.confirm(m)
	p.s.endIfBusy(ack)
	p.s.Assume(came && ack.Type == coap.ACK, "an Acknowledgement of GET "+path, "%s", p.Seen(ack, came))
	p.s.skipIfPiggybacked(path, ack)
	return m
}
