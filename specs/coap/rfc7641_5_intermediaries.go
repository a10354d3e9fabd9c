package coap

import (
	"maps"
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
)

var _ = describe("RFC 7641, 5 Intermediaries", func() {
	spec("proxy/observe", "registers once with the origin for all its observers",
		cites("RFC7641-5-4", "RFC7641-5-3", "RFC7641-2-1").Over(datagrams...).Against(peers.Proxying).Also("RFC7641-5-1").Takes(5*time.Second).CleanLink(), func(s *session) {
			o := s.behindProxy()
			registrations := map[string]*peers.Observer{} // at the origin, by token
			o.answer = func(x *peers.Exchange) coap.Message {
				if registration := x.Observe(nil); registration != nil {
					registrations[string(x.Request.Token)] = registration
				}
				return text("first", coap.MaxAge.Uint(30))
			}
			request := o.proxied(coap.GET, "observed")
			early := s.tryObserve(coap.CON, "", request.Options...)
			if early == nil {
				s.NA("it does not let resources be observed through it")
			}
			if !s.Check("RFC7641-5-1", len(registrations) > 0, "a registration at the origin", "only plain requests") {
				s.NA("it polls the origin")
			}

			s.Sleep(3 * time.Second)
			s.Step("a second observer")
			asked := len(o.requests)
			late := s.tryObserve(coap.CON, "", request.Options...)
			if late == nil {
				s.NA("it declines a second observer")
			}
			s.CheckThat("RFC7641-5-4", len(registrations)).To(Equal(1), "one registration at the origin")
			if len(o.requests) == asked {
				s.CheckThat("RFC7641-5-3", maxAge(late.response)).To(BeNumerically("<=", 28), "a Max-Age of about 27, after 3 of 30 s")
			}
			s.CheckThat("RFC7641-2-1", o.expectResponse(request)).To(s.haveNoOption(coap.Observe), "a plain answer to a plain GET")

			s.Step("the resource changes")
			for _, token := range slices.Sorted(maps.Keys(registrations)) {
				registrations[token].Notify(text("second"))
			}
			s.Judging("RFC7641-5-4")
			early.expectState([]byte("second"))
			late.expectState([]byte("second"))
		})
})
