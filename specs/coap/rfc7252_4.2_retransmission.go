package coap

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
)

var _ = describe("RFC 7252, 4.2 Retransmission", func() {
	const backsOff = " unchanged, with exponential back-off, and gives up in time"
	backoff := cites("RFC7252-4.2-9", "RFC7252-4.2-10", "RFC7252-4.2-11", "RFC7252-4.8.1-3", "RFC7252-4.2-8", "RFC7252-4.4-2").Over(datagrams...).
		Also("RFC7252-4.2-7").Takes(95 * time.Second).CleanLink()

	spec("backoff/separate", "resends a separate response"+backsOff, backoff, func(s *session) {
		u := s.unacknowledgedResponse()
		u.awaitGivingUp()
		u.checkBackoff(u.attempts().times)
	})

	spec("backoff/notification", "resends a notification"+backsOff, backoff.Also("RFC7641-4.1-1", "RFC7641-4.5-3", "RFC7641-4.5.1-1").Covers("TD_COAP_OBS_05"), func(s *session) {
		u := s.unacknowledgedNotification()
		u.awaitGivingUp()
		sent := u.attempts()
		timeout := s.parameters.ACKTimeout - checker.Margin(s.parameters.ACKTimeout, s.Slack())
		s.Judging("RFC7641-4.5.1-1")
		s.Expect(sent.soonestNew).To(BeNumerically(">=", timeout), "no new notification until the unacknowledged one has timed out")
		u.checkBackoff(sent.times)
		s.CheckThat("RFC7641-4.5-3", sent.afterwards).To(BeZero(), "no notification after the last resend has timed out")
		s.Step("the client comes back, and registers again")
		u.withhold = false
		u.observer.registration = u.stamp(u.observer.registration)
		if u.observer.tryRegister() {
			m, came := u.Await(u.observer.isNotification)
			s.Check("RFC7641-4.1-1", came, "notifications for the new registration", "%s", u.Seen(m, came))
		}
	})

	clientSpec("client/backoff/request", "resends a request"+backsOff, backoff, func(s *session) {
		u := s.unacknowledgedRequest()
		u.awaitGivingUp()
		u.checkBackoff(u.attempts().times)
	})

	for _, c := range []struct {
		add                     func(string, string, specs.Traits, func(*session))
		slug, what, ids, covers string
		begin                   func(*session) unacknowledged
	}{
		{spec, "backoff/separate", "a separate response", "RFC7252-4.2-12 RFC7252-5.2.2-3", "TD_COAP_CORE_16", (*session).unacknowledgedResponse},
		{spec, "backoff/notification", "a notification", "RFC7252-4.2-12", "TD_COAP_OBS_11", (*session).unacknowledgedNotification},
		{clientSpec, "client/backoff/request", "a request", "RFC7252-4.2-12", "TD_COAP_CORE_15", (*session).unacknowledgedRequest},
	} {
		stops := cites(c.ids).Over(datagrams...).Takes(12 * time.Second).CleanLink()
		c.add(c.slug+"-acknowledged", "resends "+c.what+" until it is acknowledged", stops.Covers(c.covers), func(s *session) {
			c.begin(s).expectNoResendAfter(coap.Message{Type: coap.ACK})
		})
		c.add(c.slug+"-reset", "stops resending "+c.what+" on a Reset", stops, func(s *session) {
			c.begin(s).expectNoResendAfter(coap.Message{Type: coap.RST})
		})
	}

	spec("backoff/separate-odd-ack", "stops resending a separate response on an Acknowledgement that is not Empty",
		cites("RFC7252-5.2.2-3").Over(datagrams...).Takes(12*time.Second).CleanLink(), func(s *session) {
			u := s.unacknowledgedResponse()
			u.expectNoResendAfter(coap.Message{Type: coap.ACK, Code: coap.Content, Token: u.first.Token, Payload: []byte("x")})
		})

	several := cites("RFC7252-4.2-12").Also("RFC7252-4.2-7", "RFC7252-4.2-8", "RFC7252-4.2-9", "RFC7252-4.2-10", "RFC7252-4.2-11", "RFC7252-4.8.1-3")
	spec("backoff/several-clients", "keeps the timers of three clients apart", several.Over(datagrams...).Takes(40*time.Second).CleanLink(), func(s *session) {
		// The responses for the others come soon after the first client's third resend. A resend that waits for its timer is then too late by any reading.
		path := s.separate()
		ask := func() *peer {
			p := s.login("client")
			p.withhold = true
			p.requestSeparately(path)
			return p
		}
		first := ask()
		asked := s.Now()
		earliest, thirdResend := s.parameters.Window(3)
		if s.Wait(thirdResend, func() bool { return len(first.logged(0, isResponse)) > 2 }) {
			sent := first.logged(0, isResponse)
			thirdResend = min(max((sent[2].At-sent[0].At)*7/3, earliest), thirdResend)
		}
		s.Sleep(asked + thirdResend + s.parameters.ACKTimeout - s.Now())
		clients := []*peer{first, ask()}
		s.Sleep(s.parameters.ACKTimeout / 3)
		clients = append(clients, ask())
		var waiting []unacknowledged
		for _, p := range clients {
			response := p.Get("a separate response", isResponse)
			if response.Type != coap.CON {
				s.NA("its separate responses are Non-confirmable")
			}
			s.Defer(func() { p.acknowledge(response) })
			waiting = append(waiting, p.leaveUnacknowledged("a separate response", response))
		}

		s.Step("the second client acknowledges its response")
		second, third := waiting[1], waiting[2]
		s.Sleep(s.parameters.ACKTimeout / 10) // so that a resend which this sets off is told from a duplicate
		second.acknowledge(second.first)
		answered := s.Now()
		s.Wait(third.untilResend(4), func() bool { return len(third.transmissions()) > 1 })
		third.tryResend(2)
		s.Sleep(answered + s.timeout(2) - s.Now())
		late := second.logged(answered+s.Quiet(), copyOf(second.first))
		s.Expect(len(late)).To(BeZero(), "no more resends after an Acknowledgement")
		third.checkBackoff(third.attempts().times)
	})

	lastTry := cites("RFC7252-4.2-16").Over(datagrams...).Takes(50 * time.Second).CleanLink()

	spec("backoff/notification-last-try", "keeps an observer that acknowledges only the last resend", lastTry, func(s *session) {
		u := s.unacknowledgedNotification()
		u.acknowledge(u.lastResend())
		u.drain()
		u.Expect("further notifications after the Acknowledgement", u.observer.isNotification)
	})

	clientSpec("client/backoff/request-last-try", "takes an Acknowledgement of its last resend", lastTry, func(s *session) {
		u := s.unacknowledgedRequest()
		u.acknowledge(u.lastResend())
		s.Step("the response follows")
		u.expectAcknowledgement(u.stamp(plausible(u.first)))
	})

	clientSpec("client/backoff/random", "varies its first timeout", cites("RFC7252-4.8.1-4").Over(datagrams...).Takes(25*time.Second).CleanLink(), func(s *session) {
		// Timeouts that differ by no more than the error of measuring them may all be the same.
		earliest, latest := s.parameters.Window(1)
		noise := func() time.Duration { return (latest-earliest)/50 + s.Slack() }
		p, request := s.downloadingConfirmably()
		var timeouts []time.Duration
		for n := uint32(2); len(timeouts) < 8 && latest > earliest; n++ {
			u := p.leaveUnacknowledged("a request", request)
			u.resendOrSkip()
			timeouts = append(timeouts, (u.transmissions()[1].At - u.start).Round(time.Millisecond))
			if slices.Max(timeouts)-slices.Min(timeouts) > noise() {
				return
			}
			p.respond(request, nextBlock(request))
			request = p.blockRequestOrSkip(n)
		}
		seen := fmt.Sprint(timeouts)
		if latest == earliest {
			seen = "the profile gives an ACK_RANDOM_FACTOR of 1"
		} else if noise() > (latest-earliest)/3 {
			s.Skip("times are known only to %v, too roughly for a window of %v: lower timing.tolerance, or use a quieter machine", noise().Round(time.Millisecond), latest-earliest)
		}
		s.Fail("first timeouts that differ from one message to the next", "%s", seen)
	})
})
