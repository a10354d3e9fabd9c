package checker

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
)

// sending is a Confirmable response or notification, over all its transmissions (RFC 7252, 4.2).
type sending struct {
	to       *client
	id       uint16
	token    string
	notifies bool
	times    []time.Duration // until our first reply
	// repliedAt is when we replied to its latest transmission, or 0. ignored counts the replies that a resend followed.
	repliedAt time.Duration
	replied   bool
	ignored   int
	// misled is set once we have sent a reply that has only its Message ID, or only its endpoint.
	misled bool
	// copied is set once it has come again, and perhaps not for a timeout.
	copied bool
}

// series is what an observer has been sent since it last showed its interest (RFC 7641, 4.5 and 7).
type series struct {
	began              time.Duration
	tries, unconfirmed int
}

// copies is how the copies of a request have fared that we sent after its first answer (RFC 7252, 4.5).
type copies struct {
	acknowledged, promised bool
	lateCopies             int
	lateReplies            int
}

func (c *Checker) sending(cl *client, id uint16) *sending {
	for _, s := range slices.Backward(c.sendings) {
		if s.to == cl && s.id == id {
			return s
		}
	}
	return nil
}

// transmitted takes each transmission of a response that is not piggybacked.
func (c *Checker) transmitted(cl *client, r *request, m coap.Message) {
	p, now, fresh := c.Parameters, c.event.At, !cl.seen[m.ID]
	if m.Type == coap.NON {
		if fresh && m.Options.Has(coap.Observe) {
			c.notified(cl, m, fresh)
		}
		return
	}
	if fresh {
		c.sendings = append(c.sendings, &sending{to: cl, id: m.ID, token: string(m.Token), notifies: r.Options.Has(coap.Observe)})
	}
	switch s := c.sending(cl, m.ID); {
	case s == nil:
	case !fresh && r.repeated: // a server may answer a copy of the request with one of the response
		s.copied = true
	case s.replied:
		s.ignored += history.Bit(s.repliedAt > 0 && now-s.repliedAt > p.ACKTimeout/2)
		s.repliedAt = 0
		if s.ignored == 2 { // one of our replies may have been lost
			c.remark("RFC7252-4.2-12", "no more resends after a matching Acknowledgement or Reset", "two more, though each copy was answered")
		}
	case !fresh && now-s.times[len(s.times)-1] < p.ACKTimeout/8: // the network has doubled it
	default:
		s.times = append(s.times, now)
		c.host.Reached(2, len(s.times), history.Bit(s.notifies), history.Bit(s.misled))
		// A notification may have taken over the timer of the one that it supersedes, so its windows are unknown.
		if s.notifies {
			c.notified(cl, m, fresh)
		} else if c.Lossless && !Doubles(p, s.times, c.host.Slack()) {
			earliest, latest := p.Window(1)
			c.remark("RFC7252-4.2-8", fmt.Sprintf("a first timeout of %v to %v that doubles each time", earliest, latest), "%s", Resends(s.times))
		}
	}
}

// notified counts a transmission of a notification. A newer state may take the place of a resend.
func (c *Checker) notified(cl *client, m coap.Message, fresh bool) {
	p, s := c.Parameters, cl.series[string(m.Token)]
	if s == nil {
		s = new(series)
		cl.series[string(m.Token)] = s
	}
	if waited := c.event.At - s.began; fresh && p.NStart == 1 && s.tries > p.MaxRetransmit && waited > p.MaxTransmitSpan() {
		c.fail("RFC7641-4.5-3", reports.Leak, "no notification to "+cl.flow.Label+" after the last resend has timed out",
			"a new one, after %d transmissions in %.0f s that had no answer", s.tries, waited.Seconds())
	}
	switch {
	case m.Type == coap.NON:
		s.unconfirmed++
	case s.tries == 0:
		*s = series{began: c.event.At, tries: 1}
	default:
		s.tries++
	}
	if c.MostUnconfirmed > 0 && s.unconfirmed > c.MostUnconfirmed {
		c.remark("RFC7641-7-1", fmt.Sprintf("at most %d Non-confirmable notifications in a row", c.MostUnconfirmed), "more than that")
	}
}

// replied takes our Acknowledgement or Reset, which need not match anything (RFC 7252, 4.4).
func (c *Checker) replied(cl *client, m coap.Message) {
	s := c.sending(cl, m.ID)
	if s == nil {
		for _, other := range c.sendings {
			other.misled = other.misled || !other.replied && (other.to == cl || other.id == m.ID)
		}
		return
	}
	if !s.replied && s.misled && !s.copied {
		c.judgeMisled(s)
	}
	if series := cl.series[s.token]; series != nil && series.tries > c.Parameters.MaxRetransmit {
		for _, o := range cl.observations {
			o.atLastTry = o.atLastTry || o.token == s.token
		}
	}
	delete(cl.series, s.token)
	s.replied, s.repliedAt = true, c.event.At
}

// judgeMisled asks whether a reply that did not match has ended the resends of a response.
// A server may give up early, so it must have resent an earlier one.
func (c *Checker) judgeMisled(s *sending) {
	control := func(other *sending) bool {
		return !other.notifies && len(other.times) > 1 && other.times[0] <= s.times[0]
	}
	if c.Lossless && !s.notifies && len(s.times) == 1 && c.event.At-s.times[0] > c.Parameters.MaxTransmitSpan() && slices.ContainsFunc(c.sendings, control) {
		c.remark("RFC7252-4.4-3", "a resend to "+s.to.flow.Label+", as of the response before", "none after an Acknowledgement with another Message ID, or from another endpoint")
	}
}

// acknowledged takes the server's Acknowledgement or Reset of a request.
func (c *Checker) acknowledged(r *request, m coap.Message) {
	r.lateReplies += history.Bit(r.lateCopies > 0)
	switch {
	case m.Type == coap.ACK:
		r.acknowledged, r.promised = true, r.promised || m.Code == coap.Empty
	case r.promised && r.answered:
		c.remark("RFC7252-4.2-13", "an Acknowledgement of a request that is repeated after its separate response", "a Reset")
	case r.acknowledged:
		c.remark("RFC7252-4.5-1", "an Acknowledgement of each copy of a request", "a Reset for a later one")
	}
}

// acknowledgementDue looks for a request of which two copies, sent after its first answer, have drawn no reply.
func (c *Checker) acknowledgementDue(cl *client) *reports.Failure {
	for _, r := range cl.repeated {
		if !c.Lossless || r.Type != coap.CON || r.lateCopies < 2 || r.lateReplies > 0 {
			continue
		}
		if !r.acknowledged {
			return &reports.Failure{Requirement: Answered, Acceptable: "an Acknowledgement of a Confirmable " + r.Code.String(), Seen: "only its response, though it was repeated"}
		}
		return &reports.Failure{Requirement: "RFC7252-4.5-1", Acceptable: "an Acknowledgement of each copy of a " + r.Code.String(), Seen: "none for the two that followed the first"}
	}
	return nil
}
