package lwm2m

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var _ = describe("5.4.6 Create", func() {
	clientSpec("client/create", "creates an Instance", cites("LWM2M10-5.4.6-1").Covers("LightweightM2M-1.0-int-270"), func(s *session) {
		d := s.device()
		p := d.vacancy()
		s.Expect(d.tryCreate(record(p, lwm2m.Int(42)))).To(s.haveSuccess(coap.Created))
		d.expectInteger(p, 42)
	})

	clientSpec("client/create/no-id", "chooses the ID of an Instance, and returns it",
		cites("LWM2M10-5.4.6-2").Also("LWM2M10-5.4.6-1").Covers("LightweightM2M-1.0-int-270"), func(s *session) {
			d := s.device()
			p := d.vacancy()
			object, before := p.Up(lwm2m.ObjectLevel), *d.listed()
			p.IDs[1] = lwm2m.MaxID
			format, ok := d.offered(lwm2m.Bindings, lwm2m.TLV, lwm2m.LwM2MCBOR)
			if !ok {
				s.NA("the client has no format in which a Create can leave out the ID")
			}
			s.Judging("LWM2M10-5.4.6-1")
			r := d.doWith(lwm2m.Create, object, format, record(p, lwm2m.Int(42)))
			s.Expect(r).To(s.haveSuccess(coap.Created))

			made, err := lwm2m.ParsePath(strings.TrimPrefix(r.Options.Location(), d.listed().Root))
			named := err == nil && made.Level == lwm2m.InstanceLevel && object.Contains(made) && !before.Has(made)
			s.Defer(func() {
				if !named { // its Update names what it did not
					s.Sleep(s.Quiet())
					made = append(slices.DeleteFunc(d.listed().Instances(object), before.Has), object.Child(noInstance))[0]
				}
				d.do(lwm2m.Delete, made)
			})
			s.Judging("LWM2M10-5.4.6-2")
			s.Require(named, "the path of a new Instance as the location", "%q", r.Options.Location())
			s.Judging("LWM2M10-5.4.6-1")
			d.expectInteger(made.Child(p.Resource()), 42)
		})

	clientSpec("client/create/failed", "creates nothing if a value is wrong", cites("LWM2M10-5.4.6-3"), func(s *session) {
		d := s.device()
		p := d.provenVacancy()
		r := s.expectAnswer(d.tryCreate(record(p, lwm2m.Str("forty"))))
		if r.succeeded() {
			s.NA("the client takes text for an integer, so no Create of ours fails")
		}
		s.Expect(d.do(lwm2m.Read, instanceOf(p))).To(beRefusal(), "nothing to read at %v", instanceOf(p))
	})

	clientSpec("client/create/unknown-resource", "ignores a Resource that it does not know", cites("LWM2M10-5.4.6-4"), func(s *session) {
		d := s.device()
		p := d.provenVacancy()
		s.Expect(d.tryCreate(record(p, lwm2m.Int(42)), unknownIn(instanceOf(p)))).To(s.haveSuccess(coap.Created))
	})

	clientSpec("client/create/existing", "refuses to create an Instance that exists", cites("LWM2M10-7.3.2.4-3"), func(s *session) {
		d := s.device()
		p := d.create()
		s.Expect(d.tryCreate(record(p, lwm2m.Int(42)))).To(haveCode(coap.BadRequest))
		d.expectInteger(p, 10)
	})
})
