package coap

import (
	"fmt"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
)

var _ = describe("RFC 7641, 4.2 Notifications", func() {
	spec("observe/update", "notifies an observer of a PUT", cites("RFC7641-4.1-1", "RFC7641-4.3.1-1").Holds(scratchResource).Covers("TD_COAP_OBS_09"), func(s *session) {
		o := s.observeScratch(s.scratch("first"))
		for _, state := range []string{"second", "third"} {
			s.overwrite(o.path, state)
			o.expectState([]byte(state))
		}
	})

	spec("observe/burst", "lets an observer end up with the last of several quick changes",
		cites("RFC7641-4.5-1", "RFC7641-4.3.1-1").Holds(scratchResource), func(s *session) {
			o := s.observeScratch(s.scratch("state 0"))
			o.withhold = true
			for n := 1; n <= 4; n++ {
				s.overwrite(o.path, fmt.Sprint("state ", n))
			}
			o.withhold = false
			for _, l := range o.Waiting {
				o.acknowledge(l.Packet)
			}
			o.expectState([]byte("state 4"))
		})

	spec("observe/deleted", "ends an observation with 4.04 when the resource is deleted",
		cites("RFC7641-4.2-3").Also("RFC7641-4.2-4", "RFC7641-4.2-8").Covers("TD_COAP_OBS_07"), func(s *session) {
			path := s.vacant("observed")
			s.overwrite(path, "first")
			o := s.observeScratch(path)
			o.getNotified("second")
			s.client().prepare(coap.Request(coap.DELETE, path), coap.Deleted)
			o.Expect("an error notification, such as 4.04", both(o.isNotification, isError))
			o.checkEnded()
		})

	spec("observe/format-changed", "ends an observation with 4.06 when its Content-Format is no longer available",
		cites("RFC7641-4.2-5", "RFC7641-4.2-6").Also("RFC7641-4.2-4").Holds(scratchResource).Covers("TD_COAP_OBS_08"), func(s *session) {
			o := s.observeScratch(s.scratch("first"))
			o.getNotified("second")
			s.client().prepare(put(o.path, "[3]", coap.ContentFormat.Uint(coap.JSON)))
			if !s.read(o.path).Options.Is(coap.ContentFormat, coap.JSON) {
				s.NA("%s keeps its Content-Format", o.path)
			}
			s.Judging("RFC7641-4.2-6")
			m := o.Expect("a notification of 4.06", func(m coap.Message) bool { return o.isNotification(m) && string(m.Payload) != "second" })
			if m.Code.IsSuccess() {
				s.Judging("RFC7641-4.2-5")
				s.Expect(formatOf(m.Options)).To(Equal(formatOf(o.response.Options)), "4.06, or the Content-Format of the first response")
				return
			}
			s.CheckThat("RFC7641-4.2-6", m).To(s.haveCode(coap.NotAcceptable))
			o.checkEnded()
		})
})

// getNotified changes the resource, to show that it notifies at all.
func (o *observer) getNotified(state string) {
	o.s.overwrite(o.path, state)
	o.Get("a notification of a PUT to "+o.path, o.isNotification)
	o.s.Sleep(o.s.Quiet() / 2) // for our Acknowledgement, which the next change could overtake
}

// checkEnded judges whether an error notification was the last, whatever the resource does next.
func (o *observer) checkEnded() {
	o.s.overwrite(o.path, "back")
	m, came := o.Within(o.s.Quiet(), both(o.isNotification, isSuccess))
	o.s.Check("RFC7641-4.2-4", !came, "no notification after the error", "%s", o.s.show(m))
}
