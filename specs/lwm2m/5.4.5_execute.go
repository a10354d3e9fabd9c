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

	spec("server/execute/arguments", "gives an Execute arguments that follow the grammar", cites(lwm2m.RuleArguments).Against("manages-clients"), func(s *session) {
		if len(s.getOwnRequest(lwm2m.Execute).m.Payload) == 0 {
			s.NA("its Execute has no arguments")
		}
	})
})
