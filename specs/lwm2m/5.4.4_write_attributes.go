package lwm2m

import (
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var _ = describe("5.4.4 Write-Attributes", func() {
	clientSpec("client/attributes/supported", "takes pmin and pmax", cites("LWM2M10-5.1.2-1").Covers("LightweightM2M-1.0-int-301"), func(s *session) {
		d := s.device()
		s.Expect(d.tryWriteAttributes(lwm2m.Bindings, "pmin=5&pmax=77")).To(s.haveSuccess(coap.Changed))
	})

	clientSpec("client/attributes/several", "sets several attributes at once", cites("LWM2M10-5.4.4-1"), func(s *session) {
		d := s.device()
		d.writeAttributes(lwm2m.Bindings, "pmin=5&pmax=77")
		s.Expect(d.expectDiscover(lwm2m.Bindings)).To(haveAttributes(lwm2m.Bindings, "pmin=5", "pmax=77"))
	})

	clientSpec("client/attributes/unset", "unsets an attribute that has no value", cites("LWM2M10-5.4.4-2"), func(s *session) {
		d := s.device()
		d.writeAttributes(lwm2m.Bindings, "pmax=77")
		havePMax := haveAttributes(lwm2m.Bindings, "pmax=77")
		shown, links := havePMax.Test(d.discover(lwm2m.Bindings))
		s.Assume(shown, "a Discover that shows the attribute while it is set", "%s", links)
		s.Expect(d.tryWriteAttributes(lwm2m.Bindings, "pmax")).To(s.haveSuccess(coap.Changed))
		s.Expect(d.expectDiscover(lwm2m.Bindings)).NotTo(havePMax)
	})

	clientSpec("client/attributes/malformed", "refuses a period that is no number", cites("LWM2M10-8.5-17"), func(s *session) {
		d := s.device()
		d.writeAttributes(lwm2m.Bindings, "pmin=5")
		s.Expect(d.tryWriteAttributes(lwm2m.Bindings, "pmin=soon")).To(haveCode(coap.BadRequest))
	})

	for _, c := range []struct{ slug, query string }{{"lt-above-gt", "gt=20&lt=90"}, {"step-too-wide", "gt=50&lt=30&st=15"}} {
		clientSpec("client/attributes/"+c.slug, "refuses "+c.query, cites("LWM2M12-7.3.2-1"), func(s *session) {
			d := s.deviceSince(lwm2m.V12)
			p := s.fixturePath(integer)
			d.writeAttributes(p, "gt=90&lt=20")
			s.Expect(d.tryWriteAttributes(p, c.query)).To(beRefusal())
		})
	}

	spec("server/attributes/well-formed", "writes only notification attributes, with thresholds that fit together",
		cites(lwm2m.RuleAttribute).Also(lwm2m.RuleThresholds).Against("manages-clients"), func(s *session) {
			s.getOwnRequest(lwm2m.WriteAttributes)
		})
})
