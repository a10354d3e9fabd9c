package coap

import (
	"bytes"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = describe("RFC 7641, 4.1 Registration", func() {
	const slow = 10 * time.Second

	spec("observe/notifications", "notifies an observer of a resource that changes",
		cites("RFC7641-4.1-1", "RFC7641-4.2-1", "RFC7641-4.2-2", "RFC7641-4.2-7").Also("RFC7641-4.4-1").Covers("TD_COAP_OBS_01").Takes(slow), func(s *session) {
			all := s.observeCandidates(observablePath, coap.CON)
			if s.firstToNotify(all).tryTwoNotifications() {
				return // the monitor judges what they hold
			}
			for _, o := range all {
				s.Judging("RFC7641-4.2-1")
				stray, came := o.Take(both(has(coap.Observe), not(responseTo(o.registration))))
				s.Require(!came, "notifications with the registration's token", "%s", s.show(stray))

				// A state that is only computed when it is read, such as a clock's, may differ without having changed.
				if s.Values.Text(observablePath) != "" {
					told := o.logged(0, responseTo(o.registration))
					now := s.setup().prepare(get(o.path))
					s.Judging("RFC7641-4.1-1")
					s.Require(bytes.Equal(now.Payload, told[len(told)-1].Packet.Payload),
						"a notification of each change", "none in %v, though a GET now gives %s", s.Patience(), s.show(now))
				}
			}
			s.unsuitable(observablePath, "fewer than two notifications came")
		})

	spec("observe/plain-get", "serves a plain GET without Observe, and goes on notifying",
		cites("RFC7641-4.1-1", "RFC7641-4.1-3").Covers("TD_COAP_OBS_10").Takes(slow), func(s *session) {
			o := s.observeChanging(observablePath, coap.CON)
			s.Judging("RFC7641-4.1-3")
			got := o.expectResponse(get(o.path))
			s.CheckThat("RFC7641-4.1-3", got).To(s.haveNoOption(coap.Observe))

			s.Sleep(s.Quiet()) // for the notifications that were on their way
			o.drain()
			s.Judging("RFC7641-4.1-1")
			o.Expect("further notifications after the GET", o.isNotification)
		})

	spec("observe/deregister", "stops notifying when the observer deregisters",
		cites("RFC7641-4.1-4", "RFC7641-4.1-5").Covers("TD_COAP_OBS_12").Takes(slow), func(s *session) {
			o := s.observeChanging(observablePath, coap.CON)
			s.Judging("RFC7641-4.1-4")
			got := o.deregister(o.expectResponse)
			s.CheckThat("RFC7641-4.1-5", got).To(s.haveNoOption(coap.Observe))
			s.Expect(got).To(s.haveCode(coap.Content), "the same answer as for any GET")
			o.expectNoMore("no more notifications")
		})

	spec("observe/register-again", "keeps one entry for an observer that registers twice", cites("RFC7641-4.1-2").Covers("TD_COAP_OBS_04").Takes(2*slow), func(s *session) {
		o := s.observeChanging(observablePath, coap.CON)
		o.deregister(o.prepareAny)
		if _, goesOn := o.tryLater(); goesOn {
			s.Skip("it takes a server that stops notifying on a deregistration")
		}

		s.Step("two registrations, and one deregistration")
		for range 2 {
			if !o.tryRegister() {
				s.NA("it declined a registration, as it may: %s", s.show(o.response))
			}
		}
		o.drain()
		o.Expect("notifications after registering again", o.isNotification)
		o.deregister(o.expectResponse)
		o.expectNoMore("no entry left after one deregistration")
	})
})
