package lwm2m

import (
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/specs"
)

// beDisallowed matches the refusal of an operation. The access right is checked first, so with several servers 4.01 may come before 4.05.
func beDisallowed() specs.Matcher[reply] { return haveCode(coap.MethodNotAllowed, coap.Unauthorized) }

// readOnlyRecord returns a read-only Resource with the value that it has, so that a client which wrongly takes a Write of it loses nothing.
func (d *device) readOnlyRecord() lwm2m.Record {
	return record(lwm2m.Bindings, d.value(lwm2m.Bindings))
}

var _ = describe("7.3.2 Authorization", func() {
	clientSpec("client/authorization/read-executable", "refuses to read an executable Resource",
		cites("LWM2M10-7.3.2.2-1").Covers("LightweightM2M-1.0-int-651"), func(s *session) {
			d := s.device()
			d.uses(lwm2m.Reboot) // its absence is another requirement's
			s.Expect(d.do(lwm2m.Read, lwm2m.Reboot)).To(beDisallowed())
		})

	clientSpec("client/authorization/write-read-only", "refuses to write a read-only Resource",
		cites("LWM2M10-7.3.2.2-2").Covers("LightweightM2M-1.0-int-651"), func(s *session) {
			d := s.device()
			s.Need(mayWrite)
			value, format := d.valueAndFormat(lwm2m.Bindings)
			s.Expect(d.doWith(lwm2m.Write, lwm2m.Bindings, format, record(lwm2m.Bindings, value))).To(beDisallowed())
		})

	clientSpec("client/authorization/execute-value", "refuses to execute a Resource that holds a value",
		cites("LWM2M10-7.3.2.2-3").Covers("LightweightM2M-1.0-int-651"), func(s *session) {
			d := s.device()
			s.Need(mayWrite)
			s.Expect(d.do(lwm2m.Execute, lwm2m.Bindings)).To(beDisallowed())
		})

	clientSpec("client/authorization/update-read-only", "refuses a Partial Update with a read-only Resource",
		cites("LWM2M10-7.3.2.3-1").Covers("LightweightM2M-1.0-int-651"), func(s *session) {
			d := s.device()
			s.Need(mayWrite)
			s.Expect(d.doWith(lwm2m.PartialUpdate, lwm2m.Device, d.structured(), d.readOnlyRecord())).To(beDisallowed())
		})

	clientSpec("client/authorization/write-object", "refuses a Write to an Object",
		cites("LWM2M10-7.3.2.4-1").Covers("LightweightM2M-1.0-int-651"), func(s *session) {
			d := s.device()
			s.Need(mayChange)
			s.Expect(d.doWith(lwm2m.Write, deviceObject, d.structured(), d.readOnlyRecord())).To(beDisallowed())
		})

	clientSpec("client/authorization/delete-object", "refuses to delete an Object",
		cites("LWM2M10-7.3.2.4-2").Covers("LightweightM2M-1.0-int-651"), func(s *session) {
			d := s.device()
			s.Need(mayChange)
			s.Expect(d.do(lwm2m.Delete, deviceObject)).To(beDisallowed())
		})

	clientSpec("client/authorization/security-object", "shows its server nothing of the Security Object", cites("LWM2M10-E.1-1"), func(s *session) {
		d := s.device()
		for instance := range uint16(2) { // the URI, as no key must reach a report
			s.Expect(d.do(lwm2m.Read, securityObject.Child(instance).Child(lwm2m.ServerURI))).To(beRefusal())
		}
	})
})
