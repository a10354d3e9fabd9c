package lwm2m

import (
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var _ = describe("5.4.5 Execute", func() {
	clientSpec("client/execute/instance", "refuses to execute an Instance", cites("LWM2M10-5.4.5-2"), func(s *session) {
		d := s.device()
		s.Need(mayWrite)
		s.Expect(d.do(lwm2m.Execute, lwm2m.Device)).To(beRefusal())
	})
})
