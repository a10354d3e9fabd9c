package lwm2m

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var _ = describe("5.4.1 Read", func() {
	clientSpec("client/read/resource", "returns a Resource",
		cites("LWM2M10-5.4.1-1").Covers("LightweightM2M-1.0-int-201", "LightweightM2M-1.0-int-651"), func(s *session) {
			d := s.device()
			s.Expect(d.expectRead(lwm2m.Bindings)).To(haveValues(lwm2m.Bindings))
		})

	clientSpec("client/read/instance", "returns the readable Resources of an Instance",
		cites("LWM2M10-5.4.1-2", ruleReadable).Covers("LightweightM2M-1.0-int-651", "LightweightM2M-1.0-int-652"), func(s *session) {
			d := s.device()
			s.Judging("LWM2M10-5.4.1-2")
			rs := d.expectRead(lwm2m.Device)
			s.Expect(rs).To(haveMandatoryDeviceValues())
			s.Judging(ruleReadable)
			s.Expect(rs).NotTo(haveValues(lwm2m.Reboot), "no executable Resource")
		})

	clientSpec("client/read/object", "returns the Instances of an Object", cites("LWM2M10-5.4.1-3"), func(s *session) {
		d := s.device()
		s.Expect(d.expectRead(deviceObject)).To(haveMandatoryDeviceValues())
	})

	clientSpec("client/read/multiple", "returns all Instances of a Multiple Resource",
		cites("LWM2M10-5.4.1-4").Covers("LightweightM2M-1.0-int-657"), func(s *session) {
			d := s.device()
			const level = lwm2m.ResourceInstanceLevel
			p, instances := d.multipleResource()
			s.Expect(d.expectRead(p).Paths(level)).To(Equal(instances.Paths(level)), "the Instances that a Read of the whole Instance has")
		})

	clientSpec("client/read/resource-instance", "returns one Instance of a Multiple Resource", cites("LWM2M12-6.3.1-1"), func(s *session) {
		d := s.deviceSince(lwm2m.V11)
		_, instances := d.multipleResource()
		p := instances[len(instances)-1].Path
		s.Expect(d.expectRead(p)).To(And(haveValues(p), HaveLen(1)), "that value alone")
	})

	clientSpec("client/read/instance-of-single", "refuses a Resource Instance of a single Resource", cites("LWM2M12-6.3.1-2"), func(s *session) {
		d := s.deviceSince(lwm2m.V11)
		d.read(lwm2m.Bindings)
		s.Expect(d.do(lwm2m.Read, lwm2m.Bindings.Child(0))).To(beRefusal())
	})
})
