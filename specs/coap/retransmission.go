package coap

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/specs"
)

// series is a Confirmable message of the target's that we leave unacknowledged.
type series struct {
	*Peer
	what  string
	first coap.Message
	start time.Duration
	// belongs picks its transmissions. A notification's may carry a newer state under a new Message ID.
	belongs match
	// observation is set for a notification.
	observation *watch
}

func (p *Peer) seriesOf(what string, m coap.Message) series {
	return series{Peer: p, what: what, first: m, start: p.logged(0, p.copyOf(m))[0].At, belongs: p.copyOf(m)}
}

func (r series) transmissions() []specs.Letter[coap.Message] { return r.logged(r.start, r.belongs) }

// resent waits for the nth resend, which may be as late as the window after its own, and returns it.
func (r series) resent(n int) (coap.Message, bool) {
	s := r.s
	until := r.start + s.timeout(min(n+1, max(s.parameters.MaxRetransmit, n)))
	if !s.Wait(until-s.Now(), func() bool { return len(r.transmissions()) > n }) {
		return coap.Message{}, false
	}
	return r.transmissions()[n].Packet, true
}

// resends returns the first resend. A sender may give up before it, and then there is nothing to judge.
func (r series) resends() coap.Message {
	m, ok := r.resent(1)
	if !ok {
		r.s.Skip("the target never resent %s: it may give up early, but its back-off can be judged only if it does not", r.what)
	}
	return m
}

func (s *Session) unacknowledgedResponse() series {
	path := s.separate()
	p := s.Client()
	p.Withhold = true
	response := p.Prepare(get(path))
	s.answersLater(path, response)
	if response.Type != coap.CON {
		s.NA("its separate responses are Non-confirmable")
	}
	s.Defer(func() { p.Acknowledge(response) })
	return p.seriesOf("a separate response", response)
}

func (s *Session) unacknowledgedNotification() series {
	o := s.changing(observablePath)
	o.Withhold = true
	r := o.seriesOf("a notification", o.confirmable())
	if r.observation = o; s.parameters.NStart == 1 {
		r.belongs = func(m coap.Message) bool { return m.Type == coap.CON && responseTo(o.registration)(m) }
	}
	return r
}

func (s *Session) unacknowledgedRequest() series {
	p, request := s.confirmableRequest()
	return p.seriesOf("a request", request)
}

// measure waits until the sender must have given up, and judges all that it sent.
func (r series) measure() {
	s, p := r.s, r.s.parameters
	wait := s.timeout(p.MaxRetransmit + 1)
	if r.observation != nil {
		wait += r.observation.period // for the notification that follows if we are still on the list
	}
	s.Wait(r.start+wait-s.Now(), func() bool { return len(r.transmissions()) > p.MaxRetransmit+1 || s.Exited() })
	all := r.transmissions()
	times := []time.Duration{r.start}
	for i, l := range all[1:] {
		fresh, gap := l.Packet.ID != all[i].Packet.ID, l.At-times[len(times)-1]
		if fresh && len(times) > p.MaxRetransmit {
			s.Check("RFC7641-4.5-3", false, "no notification after the last resend has timed out", "a new one came after %s", resends(times))
			break
		}
		if fresh && gap < p.ACKTimeout-margin(p.ACKTimeout, s.Slack()) {
			s.Judging("RFC7641-4.5.1-1")
			s.Fail("no new notification while one is unacknowledged and has not timed out", "one came %.2f s after the last", gap.Seconds())
		}
		if gap > 10*time.Millisecond { // or the network has doubled it
			times = append(times, l.At)
		}
	}
	if len(times) == 1 {
		r.resends()
		s.Inconclusive("only copies of the first transmission came")
	}
	s.Plot(plot(p, r.what, times))
	s.Note("%s", resends(times))
	for _, f := range judgeBackoff(p, times, s.Slack()) {
		s.Check(f.id, f.ok, f.acceptable, "%s", resends(times))
	}
	earliest, latest := p.Window(1)
	s.Check("RFC7252-4.2-8", doubles(p, times, s.Slack()),
		fmt.Sprintf("a first timeout of %v to %v that doubles each time", earliest, latest), "%s", resends(times))
	if r.observation != nil {
		late := r.logged(r.start+s.timeout(p.MaxRetransmit+1), responseTo(r.first))
		s.Check("RFC7641-4.5-3", len(late) == 0, "no notification after the last resend has timed out", "%d more came", len(late))
	}
}

// stopsOn answers the first resend, and fails the spec if the sender goes on after two such answers.
func (r series) stopsOn(reply coap.Message) {
	s := r.s
	if s.parameters.MaxRetransmit < 3 {
		s.NA("with a MAX_RETRANSMIT of %d, too few resends are left to show that it stops early", s.parameters.MaxRetransmit)
	}
	r.resends()
	all := r.transmissions()
	m, answered := all[len(all)-1].Packet, s.Now()
	r.Withhold = false
	r.Reply(m, reply)
	// One more may cross our answer, or follow its loss. It is answered too.
	more := func() int { return len(r.logged(answered+1, r.copyOf(m))) }
	if !s.Wait(r.start+s.timeout(2)-s.Now(), func() bool { return more() > 0 }) {
		return
	}
	s.Require(!s.Wait(r.start+s.timeout(4)-s.Now(), func() bool { return more() > 1 }),
		"no more resends after a matching "+reply.Type.String(), "two more came, though each copy was answered")
}

// lastTry returns the last resend that MAX_RETRANSMIT allows.
func (r series) lastTry() coap.Message {
	r.resends()
	m, ok := r.resent(r.s.parameters.MaxRetransmit)
	if !ok {
		r.s.NA("it gave up after %d of %d resends, as it may", len(r.transmissions())-1, r.s.parameters.MaxRetransmit)
	}
	r.Withhold = false
	return m
}

var _ = Describe("RFC 7252, 4.2 Retransmission", func() {
	limits := datagrams("RFC7252-4.2-9", "RFC7252-4.2-10", "RFC7252-4.2-11", "RFC7252-4.8.1-3", "RFC7252-4.2-8", "RFC7252-4.4-2").
		Also("RFC7252-4.2-7").Takes(95 * time.Second).CleanLink()
	for _, c := range []struct {
		add          func(string, string, specs.Traits, func(*Session))
		slug, what   string
		begin        func(*Session) series
		backoff      specs.Traits
		stop         specs.Traits
		lossyCovered []string
	}{
		{Spec, "backoff/separate", "a separate response", (*Session).unacknowledgedResponse,
			limits, datagrams("RFC7252-4.2-12", "RFC7252-5.2.2-3"), etsi("CORE_16")},
		{Spec, "backoff/notification", "a notification", (*Session).unacknowledgedNotification,
			limits.Also("RFC7641-4.5-3", "RFC7641-4.5.1-1").Covers(etsi("OBS_05")...), datagrams("RFC7252-4.2-12"), etsi("OBS_11")},
		{ClientSpec, "client/backoff/request", "a request", (*Session).unacknowledgedRequest,
			limits, datagrams("RFC7252-4.2-12"), etsi("CORE_15")},
	} {
		c.add(c.slug, "resends "+c.what+" unchanged, with exponential back-off, and gives up in time", c.backoff,
			func(s *Session) { c.begin(s).measure() })
		stop := c.stop.Takes(12 * time.Second).CleanLink()
		c.add(c.slug+"-acknowledged", "resends "+c.what+" until it is acknowledged", stop.Covers(c.lossyCovered...),
			func(s *Session) { c.begin(s).stopsOn(coap.Message{Type: coap.ACK}) })
		c.add(c.slug+"-reset", "stops resending "+c.what+" on a Reset", stop,
			func(s *Session) { c.begin(s).stopsOn(coap.Message{Type: coap.RST}) })
	}

	Spec("backoff/separate-odd-ack", "stops resending a separate response on an Acknowledgement that is not Empty",
		datagrams("RFC7252-5.2.2-3").Takes(12*time.Second).CleanLink(), func(s *Session) {
			r := s.unacknowledgedResponse()
			r.stopsOn(coap.Message{Type: coap.ACK, Code: coap.Content, Token: r.first.Token, Payload: []byte("x")})
		})

	last := datagrams("RFC7252-4.2-16").Takes(50 * time.Second).CleanLink()
	Spec("backoff/notification-last-try", "keeps an observer that acknowledges only the last resend", last, func(s *Session) {
		r := s.unacknowledgedNotification()
		r.Acknowledge(r.lastTry())
		r.Waiting = nil
		_, ok := r.observation.next()
		s.Require(ok, "further notifications", "none came after the Acknowledgement")
	})
	ClientSpec("client/backoff/request-last-try", "takes an Acknowledgement of its last resend", last, func(s *Session) {
		r := s.unacknowledgedRequest()
		r.Acknowledge(r.lastTry())
		got, ok := r.Confirm(r.Stamp(plausible(r.first)))
		s.Require(ok && got.Type == coap.ACK, "an Acknowledgement of the response that follows", "%s", r.outcome(got, ok))
	})

	ClientSpec("client/backoff/random", "varies its first timeout", datagrams("RFC7252-4.8.1-4").Takes(25*time.Second).CleanLink(), func(s *Session) {
		if s.parameters.ACKRandomFactor == 1 {
			s.Fail("an ACK_RANDOM_FACTOR above 1", "the profile gives 1")
		}
		p, request := s.downloading()
		var timeouts []time.Duration
		// Timeouts that differ by no more than the error of measuring them may all be the same.
		earliest, latest := s.parameters.Window(1)
		noise := func() time.Duration { return (latest-earliest)/50 + s.Slack() }
		for n := uint32(2); len(timeouts) < 8; n++ {
			if request.Type != coap.CON {
				s.Idle("asked for blocks in Confirmable requests")
			}
			r := p.seriesOf("a request", request)
			r.resends()
			timeouts = append(timeouts, (r.transmissions()[1].At - r.start).Round(time.Millisecond))
			if slices.Max(timeouts)-slices.Min(timeouts) > noise() {
				return
			}
			p.Respond(request, nextBlock(request))
			request = p.continues(n)
		}
		if noise() > (latest-earliest)/3 {
			s.Skip("times are known only to %v, too roughly for a window of %v: lower timing.tolerance, or use a quieter machine", noise().Round(time.Millisecond), latest-earliest)
		}
		s.Fail("first timeouts that differ from one message to the next", "%v", timeouts)
	})
})

var _ = Describe("RFC 7252, 4.4 Message Correlation", func() {
	matching := datagrams("RFC7252-4.4-3").Takes(10 * time.Second).CleanLink()
	fromStranger := func(r series) { r.s.connect("stranger").Acknowledge(r.first) }
	// Each spec first shows that the target resends at all, as it may give up early.
	goesOn := func(r series, after string) {
		_, ok := r.resent(1)
		r.s.Require(ok, "a resend, as for the message before", "none came after %s", after)
	}
	for _, c := range []struct {
		slug, what string
		traits     specs.Traits
		mislead    func(series)
	}{
		{"other-id", "with another Message ID", matching, func(r series) { r.Write(coap.Message{Type: coap.ACK, ID: r.first.ID ^ 0x4000}) }},
		{"other-port", "from another port", matching.Over("coap"), fromStranger},
		{"other-session", "in another DTLS session", cites("RFC7252-9.1.1-2").Over("coaps").Takes(10 * time.Second).CleanLink(), fromStranger},
	} {
		Spec("correlation/ack-"+c.slug, "goes on resending after an Acknowledgement "+c.what, c.traits, func(s *Session) {
			control := s.unacknowledgedResponse()
			control.Acknowledge(control.resends())
			r := s.unacknowledgedResponse()
			c.mislead(r)
			goesOn(r, "an Acknowledgement "+c.what)
		})
	}
	ClientSpec("client/correlation/ack-other-id", "goes on resending after an Acknowledgement with another Message ID", matching, func(s *Session) {
		p, first := s.Device("sent a Confirmable GET", func(m coap.Message) bool { return isGet(m) && m.Type == coap.CON })
		p.Respond(p.seriesOf("a request", first).resends(), nextBlock(first))
		r := p.seriesOf("a request", p.continues(1))
		p.Write(coap.Message{Type: coap.ACK, ID: r.first.ID ^ 0x4000})
		goesOn(r, "an Acknowledgement with another Message ID")
	})
})

// outcome words an answer, or the lack of one.
func (p *Peer) outcome(got coap.Message, came bool) string {
	if came {
		return p.s.show(got)
	}
	return p.Silence()
}
