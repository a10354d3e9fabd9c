package lwm2m

import (
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var _ = describe("5.4.7 Delete", func() {
	clientSpec("client/delete", "deletes an Instance", cites("LWM2M10-5.4.7-1").Covers("LightweightM2M-1.0-int-290"), func(s *session) {
		d := s.device()
		instance := instanceOf(d.create())
		d.read(instance)
		s.Expect(d.do(lwm2m.Delete, instance)).To(s.haveSuccess(coap.Deleted))
		s.Expect(d.do(lwm2m.Read, instance)).To(beRefusal(), "nothing to read at %v", instance)
	})

	clientSpec("client/delete/device", "keeps its Device Object", cites("LWM2M12-6.3.7-1").Covers("LightweightM2M-1.0-int-685"), func(s *session) {
		d := s.deviceSince(lwm2m.V11)
		s.Need(mayChange)
		d.read(lwm2m.Device)
		d.do(lwm2m.Delete, lwm2m.Device)
		d.expectRead(lwm2m.Device)
		d.expectRead(lwm2m.Bindings)
	})
})
