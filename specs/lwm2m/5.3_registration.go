package lwm2m

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
)

// shortLifetime is one that a spec can wait out, in seconds.
const shortLifetime = 2

var _ = describe("5.3 Client Registration Interface", func() {
	spec("server/lifetime/expires", "removes a registration whose lifetime is over", cites("LWM2M10-5.3-1").Takes(5*time.Second), func(s *session) {
		c := s.loginBriefly(shortLifetime)
		// Only an Update shows whether it has gone, and that renews what is still there.
		s.Sleep(shortLifetime*time.Second + tick + s.Quiet())
		r := c.tryUpdate()
		if r.succeeded() {
			s.Step("once more, with time for a period of grace")
			s.Sleep(shortLifetime*time.Second + s.Patience())
			r = c.tryUpdate()
		}
		s.Expect(r).To(beRefusal(), "no Update taken, %v after the lifetime was over", s.Patience())
	})

	spec("server/lifetime/renewed", "keeps a registration that is updated in time",
		cites("LWM2M10-5.3-2").Takes(6*time.Second).CleanLink(), func(s *session) {
			const seconds = 4
			c := s.login("client")
			renewed := s.Now()
			c.shorten(seconds)
			for range 6 {
				s.Sleep(time.Second)
				sent := s.Now()
				r := s.expectAnswer(c.tryUpdate())
				s.Assume(r.succeeded() || s.Now()-renewed <= (seconds-1)*time.Second, "an Update within the lifetime", "one so slow that it may have run out")
				s.Expect(r).To(s.haveSuccess(coap.Changed))
				renewed = sent
			}
		})

	spec("server/lifetime/lengthened", "keeps a registration for the lifetime that an Update gives",
		cites("LWM2M10-5.3-7").Takes(6*time.Second).CleanLink(), func(s *session) {
			const seconds = 3
			c := s.loginBriefly(seconds)
			s.assumeSuccess(s.expectAnswer(c.tryUpdate(lifetime(120))), "update the lifetime")
			s.Sleep((seconds + 3) * time.Second)
			s.Expect(c.tryUpdate()).To(s.haveSuccess(coap.Changed))
		})
})

// loginBriefly returns a client that has registered for a few seconds.
func (s *session) loginBriefly(seconds uint32) *client {
	c := s.login("client")
	c.shorten(seconds)
	return c
}

// shorten registers again, for a few seconds. It skips the spec if the server has a floor for lifetimes.
func (c *client) shorten(seconds uint32) {
	r := c.tryRegister(lifetime(seconds))
	if r.refused() {
		c.s.Skip("the server refuses a lifetime of a few seconds (%v): lower its minimum", r)
	}
	c.s.assumeSuccess(r, "set a short lifetime")
}
