package coap

import (
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = describe("RFC 7641, 4.5 Transmission", func() {
	spec("observe/reset", "stops notifying when a notification is rejected", cites("RFC7641-4.5-2").Over(datagrams...).Covers("TD_COAP_OBS_06").Takes(10*time.Second), func(s *session) {
		o := s.observeChanging(observablePath, coap.CON)
		o.withhold = true
		o.reset(o.confirmableOrSkip())
		if _, goesOn := o.tryLater(); goesOn {
			s.Step("our Reset may have been lost, so the notifications since then are rejected too")
			for _, l := range o.logged(o.TakenAt-s.Quiet(), o.isNotification) {
				o.reset(l.Packet)
			}
			o.expectNoMore("no more notifications")
		}
	})

	spec("observe/one-at-a-time", "sends no further notification while one is unacknowledged",
		cites("RFC7641-4.5.1-1").Over(datagrams...).Also("RFC7641-4.4-3").Covers("TD_COAP_OBS_11").Takes(15*time.Second).CleanLink(), func(s *session) {
			u := s.unacknowledgedNotification()
			changes := u.observer.period * time.Duration(s.parameters.NStart)
			if changes > s.parameters.MaxTransmitSpan()/3 {
				s.Skip("set fixtures.%s in a profile to a resource that changes more often", observablePath.Key)
			}
			// The monitor judges each resend against what was sent since the message first was.
			u.resendOrSkip()
			s.Sleep(changes)
			u.tryResend(len(u.transmissions()))
		})

	spec("observe/non-confirmable", "puts Confirmable notifications among Non-confirmable ones",
		cites("RFC7641-7-1").Over("coap").Covers("TD_COAP_OBS_02").Takes(10*time.Second), func(s *session) {
			o := s.observeChanging(unconfirmedPath, coap.NON)
			most := int(s.Values.Number(maxUnconfirmed))
			confirmable := func() bool { return o.logged(0, both(o.isNotification, ofType(coap.CON))) != nil }
			if !s.Await(func() bool { return confirmable() || len(o.log) > most+1 }) {
				s.Skip("its notifications stayed Non-confirmable: raise timing.patience in a profile until a Confirmable one comes")
			}
			s.Require(confirmable(), fmt.Sprintf("at most %d Non-confirmable notifications in a row", most), "more than that")
		})
})
