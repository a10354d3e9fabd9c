package coap

import (
	"bytes"
	"fmt"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = Describe("RFC 7641, 4.1 Registration", func() {
	const slow = 10 * time.Second

	Spec("observe/notifications", "notifies an observer of a resource that changes",
		cites("RFC7641-4.1-1", "RFC7641-4.2-1", "RFC7641-4.2-2", "RFC7641-4.2-7").Also("RFC7641-4.4-1").Covers(etsi("OBS_01")...).Takes(slow),
		func(s *Session) {
			o, all := s.firstToNotify(s.candidates(observablePath), coap.CON)
			for _, silent := range all {
				if o != nil {
					break
				}
				if stray, came := silent.Take(func(m coap.Message) bool { return m.Options.Has(coap.Observe) }); came {
					s.Judging("RFC7641-4.2-1")
					s.Fail("notifications with the registration's token", "%s", s.show(stray))
				}
				// A state that is only computed when it is read, such as a clock's, may differ without having changed.
				if now := s.setup().Prepare(get(silent.path)); s.Values.Text(observablePath) != "" && !bytes.Equal(now.Payload, silent.response.Payload) {
					s.Judging("RFC7641-4.1-1")
					s.Fail("a notification", "none in %v, though a GET now gives %s", s.Patience(), s.show(now))
				}
			}
			s.paced(o, all)
		})

	Spec("observe/plain-get", "serves a plain GET without Observe, and goes on notifying",
		cites("RFC7641-4.1-1", "RFC7641-4.1-3").Covers(etsi("OBS_10")...).Takes(slow), func(s *Session) {
			o := s.changing(observablePath)
			o.Prepare(get(o.path), coap.Content)
			s.Judging("RFC7641-4.1-1")
			_, ceased := o.ceases()
			if ceased {
				_, ok := o.next()
				s.Require(ok, "further notifications", "none came after the GET")
			}
		})

	Spec("observe/deregister", "stops notifying when the observer deregisters",
		cites("RFC7641-4.1-4", "RFC7641-4.1-5").Covers(etsi("OBS_12")...).Takes(slow), func(s *Session) {
			o := s.changing(observablePath)
			got := o.deregister()
			s.Check("RFC7641-4.1-5", !got.Options.Has(coap.Observe), "a response without Observe", "%s", s.show(got))
			s.Judging("RFC7641-4.1-4")
			s.Require(got.Code == coap.Content, "2.05, as for any GET", "%s", s.show(got))
			m, ceased := o.ceases()
			s.Require(ceased, "no more notifications", "%s", s.show(m))
		})

	Spec("observe/register-again", "keeps one entry for an observer that registers twice",
		cites("RFC7641-4.1-2").Covers(etsi("OBS_04")...).Takes(2*slow), func(s *Session) {
			o := s.changing(observablePath)
			if o.deregister(); !second(o.ceases()) {
				s.Skip("it takes a server that stops notifying on a deregistration")
			}
			for range 2 {
				if !o.register() {
					s.Inconclusive("it declined a registration, as it may: %s", s.show(o.response))
				}
			}
			o.Waiting = nil
			s.Require(second(o.next()), "notifications after registering again", "%s", o.Silence())
			o.deregister()
			m, ceased := o.ceases()
			s.Require(ceased, "no entry left after one deregistration", "%s", s.show(m))
		})
})

func second(_ coap.Message, ok bool) bool { return ok }

var _ = Describe("RFC 7641, 4.2 Notifications", func() {
	Spec("observe/update", "notifies an observer of a PUT",
		writes(cites("RFC7641-4.1-1", "RFC7641-4.3.1-1")).Covers(etsi("OBS_09")...), func(s *Session) {
			o := s.observeScratch(s.scratch("first"))
			for _, state := range []string{"second", "third"} {
				s.overwrite(o.path, state)
				o.reaches([]byte(state))
			}
		})

	Spec("observe/burst", "lets an observer end up with the last of several quick changes",
		writes(cites("RFC7641-4.5-1", "RFC7641-4.3.1-1")), func(s *Session) {
			o := s.observeScratch(s.scratch("state 0"))
			o.Withhold = true
			for n := 1; n <= 4; n++ {
				s.overwrite(o.path, fmt.Sprint("state ", n))
			}
			o.Withhold = false
			for _, l := range o.Waiting {
				o.Acknowledge(l.Packet)
			}
			o.reaches([]byte("state 4"))
		})

	// ended checks that an error notification was the last, whatever the resource does next.
	ended := func(o *watch) {
		s := o.s
		s.overwrite(o.path, "back")
		m, came := o.Within(s.Quiet(), func(m coap.Message) bool { return o.notifies(m) && m.Code.IsSuccess() })
		s.Check("RFC7641-4.2-4", !came, "no notification after the error", "%s", s.show(m))
	}
	// notified shows that the resource notifies at all.
	notified := func(o *watch) {
		o.s.overwrite(o.path, "second")
		if !second(o.next()) {
			o.s.Inconclusive("a PUT to %s drew no notification", o.path)
		}
		o.s.Sleep(o.s.Quiet() / 2) // for our Acknowledgement, which the next change could overtake
	}

	Spec("observe/deleted", "ends an observation with 4.04 when the resource is deleted",
		cites("RFC7641-4.2-3").Also("RFC7641-4.2-4", "RFC7641-4.2-8").Covers(etsi("OBS_07")...), func(s *Session) {
			path := s.vacant("observed")
			s.overwrite(path, "first")
			o := s.observeScratch(path)
			notified(o)
			s.setup().Prepare(coap.Request(coap.DELETE, path), coap.Deleted)
			s.Require(second(o.Await(func(m coap.Message) bool { return o.notifies(m) && m.Code.IsError() })), "an error notification, such as 4.04", "%s", o.Silence())
			ended(o)
		})

	Spec("observe/format-changed", "ends an observation with 4.06 when its Content-Format is no longer available",
		writes(cites("RFC7641-4.2-5", "RFC7641-4.2-6")).Also("RFC7641-4.2-4").Covers(etsi("OBS_08")...), func(s *Session) {
			o := s.observeScratch(s.scratch("first"))
			notified(o)
			s.setup().Prepare(put(o.path, "[3]", coap.ContentFormat.Uint(coap.JSON)))
			if !s.setup().Read(o.path).Options.Is(coap.ContentFormat, coap.JSON) {
				s.NA("%s keeps its Content-Format", o.path)
			}
			m, ok := o.Await(func(m coap.Message) bool { return o.notifies(m) && string(m.Payload) != "second" })
			if ok && m.Code.IsSuccess() {
				s.Judging("RFC7641-4.2-5")
				s.Require(formatOf(m.Options) == formatOf(o.response.Options), "the Content-Format of the first response, or 4.06", "%s", s.show(m))
				return
			}
			if s.Check("RFC7641-4.2-6", m.Code == coap.NotAcceptable, "4.06", "%s", o.outcome(m, ok)); ok {
				ended(o)
			}
		})
})

var _ = Describe("RFC 7641, 4.5 Transmission", func() {
	Spec("observe/reset", "stops notifying when a notification is rejected",
		datagrams("RFC7641-4.5-2").Covers(etsi("OBS_06")...).Takes(10*time.Second), func(s *Session) {
			o := s.changing(observablePath)
			o.Withhold = true
			o.Reset(o.confirmable())
			// Our Reset may be lost, and one for a Non-confirmable message may be taken as lost.
			m, ceased := o.ceases()
			if !ceased {
				for _, l := range o.logged(o.TakenAt-s.Quiet(), o.notifies) {
					o.Reset(l.Packet)
				}
				m, ceased = o.ceases()
			}
			s.Require(ceased, "no more notifications", "%s", s.show(m))
		})

	Spec("observe/one-at-a-time", "sends no further notification while one is unacknowledged",
		datagrams("RFC7641-4.5.1-1").Also("RFC7641-4.4-3").Covers(etsi("OBS_11")...).Takes(15*time.Second).CleanLink(), func(s *Session) {
			r := s.unacknowledgedNotification()
			if r.observation.period*time.Duration(s.parameters.NStart) > s.parameters.MaxTransmitSpan()/3 {
				s.Skip("set fixtures.%s in a profile to a resource that changes more often", observablePath.Key)
			}
			// The monitor judges each resend against what was sent since the message first was.
			r.resends()
			s.Sleep(r.observation.period * time.Duration(s.parameters.NStart))
			r.resent(len(r.transmissions()))
		})

	Spec("observe/non-confirmable", "puts Confirmable notifications among Non-confirmable ones",
		cites("RFC7641-7-1").Over("coap").Covers(etsi("OBS_02")...).Takes(10*time.Second), func(s *Session) {
			o := s.paced(s.firstToNotify(s.candidates(unconfirmedPath), coap.NON))
			limit := int(s.Values.Number(maxUnconfirmed))
			if len(o.logged(0, func(m coap.Message) bool { return o.notifies(m) && m.Type == coap.CON })) > 0 {
				return
			}
			deadline := s.Now() + s.Patience()
			for inRow := 2; inRow <= limit; inRow++ {
				m, ok := o.Within(deadline-s.Now(), o.notifies)
				if !ok {
					s.Skip("its notifications stayed Non-confirmable: raise timing.patience in a profile until a Confirmable one comes")
				}
				if m.Type == coap.CON {
					return
				}
			}
			s.Fail(fmt.Sprintf("at most %d Non-confirmable notifications in a row", limit), "more than that")
		})
})
