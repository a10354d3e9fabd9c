package lwm2m

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
)

var _ = describe("5.3.3 De-register", func() {
	spec("server/deregister", "removes a registration on request",
		cites("LWM2M10-5.3.3-1", "LWM2M10-8.2.4-5").Covers("LightweightM2M-1.0-int-103"), func(s *session) {
			c := s.login("client")
			answer := c.request(coap.Request(coap.DELETE, c.location))
			s.Sleep(s.Quiet() / 4)
			s.Judging("LWM2M10-5.3.3-1")
			s.Expect(c.tryUpdate()).To(beRefusal(), "no Update taken afterwards")
			s.Judging("LWM2M10-8.2.4-5")
			s.Expect(answer).To(haveCode(coap.Deleted))
		})

	spec("server/deregister/unknown-location", "answers 4.04 where there is no registration", cites("LWM2M10-8.5-6"), func(s *session) {
		r := s.login("client").request(coap.Request(coap.DELETE, "/rd/"+s.Name("none")))
		s.Expect(r).To(haveCode(coap.NotFound))
	})

	clientSpec("client/deregister", "de-registers when it shuts down",
		cites("LWM2M10-5.3-6").Also("LWM2M10-8.2.4-3").Does(peers.Deregister).Covers("LightweightM2M-1.0-int-103"), func(s *session) {
			d := s.device()
			location := d.location
			q := d.nextRequest(s.Initiative(), lwm2m.Deregister)
			// Only a command's end, or silence, shows that the device has shut down.
			if q == nil && !s.Exited() && d.do(lwm2m.Read, lwm2m.Bindings).err == nil {
				s.Idle("shut down")
			}
			s.Require(q != nil, "a De-register", "the client went without one")
			s.CheckThat("LWM2M10-8.2.4-3", q.m.Options.Path()).To(Equal(location), "a DELETE of its location")
		})
})
