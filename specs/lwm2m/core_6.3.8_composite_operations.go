package lwm2m

import (
	"slices"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var _ = describe("Core 6.3.8 Composite operations", func() {
	for _, c := range []struct {
		slug, title, id string
		also            []lwm2m.Path
	}{
		{"read", "returns Resources of several Objects", "LWM2M12-6.3.8-1", nil},
		{"read-missing", "leaves out what it does not have", "LWM2M12-6.3.8-2", []lwm2m.Path{lwm2m.Device.Child(noResource)}},
		{"read-unreadable", "leaves out what cannot be read", "LWM2M12-6.3.8-3", []lwm2m.Path{lwm2m.Reboot}},
	} {
		clientSpec("client/composite/"+c.slug, c.title, cites(c.id), func(s *session) {
			d := s.device()
			paths := []lwm2m.Path{d.account().Child(lwm2m.Lifetime), lwm2m.Bindings}
			r := s.usesOperation(lwm2m.ReadComposite, d.request(d.composite(lwm2m.ReadComposite, paths...)))
			if c.also != nil {
				r = d.request(d.composite(lwm2m.ReadComposite, slices.Concat(paths, c.also)...))
			}
			rs := s.expectValues(r, root)
			rs.Sort()
			s.Expect(rs.Paths(lwm2m.ResourceLevel)).To(Equal(paths), "the Resources that have values, and no others")
		})
	}

	clientSpec("client/composite/write", "changes what a Write-Composite carries", cites("LWM2M12-6.3.9-1"), func(s *session) {
		d := s.device()
		format, p := d.senML(), d.integer().Path
		s.usesOperation(lwm2m.WriteComposite, d.doWith(lwm2m.WriteComposite, root, format, record(p, lwm2m.Int(42))))
		d.expectInteger(p, 42)
	})

	clientSpec("client/composite/write-atomic", "changes nothing if one Resource cannot be written", cites("LWM2M12-6.3.9-2"), func(s *session) {
		d := s.device()
		format, p := d.senML(), d.integer().Path
		s.usesOperation(lwm2m.WriteComposite, d.doWith(lwm2m.WriteComposite, root, format, record(p, lwm2m.Int(10))))
		r := d.doWith(lwm2m.WriteComposite, root, format, record(p, lwm2m.Int(42)), d.readOnlyRecord())
		s.Expect(r).To(beRefusal())
		d.expectInteger(p, 10)
	})

	clientSpec("client/composite/etch", "takes a Read-Composite in SenML-ETCH", cites("LWM2M12-7.5.6-3"), func(s *session) {
		d := s.deviceSince(lwm2m.V12)
		s.usesOperation(lwm2m.ReadComposite, d.request(d.composite(lwm2m.ReadComposite, lwm2m.Bindings)))
		r := d.doWith(lwm2m.ReadComposite, root, lwm2m.EtchCBOR, lwm2m.Record{Path: lwm2m.Bindings})
		if !r.succeeded() {
			r = d.doWith(lwm2m.ReadComposite, root, lwm2m.EtchJSON, lwm2m.Record{Path: lwm2m.Bindings})
		}
		s.Expect(r).To(haveCode(coap.Content), "the value, for a request in SenML-ETCH CBOR or JSON")
	})
})
