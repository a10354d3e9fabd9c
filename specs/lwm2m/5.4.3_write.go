package lwm2m

import (
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var _ = describe("5.4.3 Write", func() {
	clientSpec("client/write/resource", "changes a Resource",
		cites("LWM2M10-5.4.3-1").Covers("LightweightM2M-1.0-int-205", "LightweightM2M-1.0-int-215"), func(s *session) {
			d := s.device()
			v := d.borrow(s.fixturePath(integer))
			for _, n := range []int64{42, 43} {
				s.Expect(v.tryWrite(lwm2m.Int(n))).To(s.haveSuccess(coap.Changed))
				d.expectInteger(v.Path, n)
			}
		})

	clientSpec("client/write/unknown-format", "refuses a format that it does not know",
		cites("LWM2M10-5.4.3-2").Also("LWM2M10-8.5-18"), func(s *session) {
			d := s.device()
			r := d.tryWriteBytes(d.integer().Path, unknownFormat, []byte("42"))
			s.CheckThat("LWM2M10-8.5-18", r).To(haveCode(coap.UnsupportedContentFormat, coap.NotAcceptable))
			s.Expect(r).To(beRefusal())
		})

	clientSpec("client/write/wrong-type", "refuses a value of another type", cites("LWM2M10-8.5-16"), func(s *session) {
		d := s.device()
		s.Expect(d.integer().tryWrite(lwm2m.Str("forty"))).To(haveCode(coap.BadRequest))
	})

	clientSpec("client/write/wrong-type-kept", "keeps its value when it is written one of another type", cites("LWM2M12-6.3.3-3"), func(s *session) {
		d := s.deviceSince(lwm2m.V12)
		v := d.integer()
		s.Expect(v.tryWrite(lwm2m.Str("forty"))).To(beRefusal())
		d.expectInteger(v.Path, 10)
	})

	clientSpec("client/write/instance-of-single", "refuses a Write to a Resource Instance of a single Resource", cites("LWM2M12-6.3.3-5"), func(s *session) {
		d := s.deviceSince(lwm2m.V12)
		v := d.integer()
		if v.Level != lwm2m.ResourceLevel {
			s.NA("fixtures.%s is of a Multiple Resource", integer.Key)
		}
		s.Expect(d.tryWriteBytes(v.Child(0), lwm2m.Text, []byte("42"))).To(beRefusal())
	})

	clientSpec("client/write/replace", "replaces an Instance",
		cites("LWM2M10-5.4.3-3").Covers("LightweightM2M-1.0-int-215", "LightweightM2M-1.0-int-220"), func(s *session) {
			d := s.device()
			p := d.create()
			r := d.doWith(lwm2m.Write, instanceOf(p), d.structured(), record(p, lwm2m.Int(42)))
			s.Expect(r).To(s.haveSuccess(coap.Changed))
			d.expectInteger(p, 42)
		})

	clientSpec("client/write/partial", "changes one Resource of an Instance, and keeps the others",
		cites("LWM2M10-5.4.3-4").Covers("LightweightM2M-1.0-int-215", "LightweightM2M-1.0-int-220"), func(s *session) {
			d := s.device()
			p := d.integer().Path
			before, _ := d.read(instanceOf(p))
			r := d.doWith(lwm2m.PartialUpdate, instanceOf(p), d.structured(), record(p, lwm2m.Int(42)))
			s.Expect(r).To(s.haveSuccess(coap.Changed))
			d.expectInteger(p, 42)
			// Values may change by themselves, so only their presence is compared.
			s.Expect(d.expectRead(instanceOf(p))).To(haveValues(before.Paths(lwm2m.ResourceLevel)...), "the other Resources still there")
		})

	clientSpec("client/write/unknown-resource", "ignores a Resource that it does not know", cites("LWM2M12-6.3.3-1"), func(s *session) {
		d := s.deviceSince(lwm2m.V12)
		p := d.integer().Path
		r := d.doWith(lwm2m.PartialUpdate, instanceOf(p), d.structured(), record(p, lwm2m.Int(42)), unknownIn(instanceOf(p)))
		s.Expect(r).To(s.haveSuccess(coap.Changed))
		d.expectInteger(p, 42)
	})

	clientSpec("client/write/link-to-nothing", "refuses a link to an Instance that it does not have", cites("LWM2M12-6.3.3-2"), func(s *session) {
		const apnLink = 10
		v := s.deviceSince(lwm2m.V12).setting(apnLink)
		s.assumeSuccess(v.tryWrite(lwm2m.ObjectLink(lwm2m.MaxID, lwm2m.MaxID)), "write the null link")
		s.Expect(v.tryWrite(lwm2m.ObjectLink(noObject, noInstance))).To(beRefusal())
	})
})
