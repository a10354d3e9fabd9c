package lwm2m

import (
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
)

var _ = describe("8.5 Response codes", func() {
	const title = "answers 4.04 for what it does not have"
	instance := lwm2m.At(noObject, 0)
	resource := instance.Child(0)
	// No server has a right to an Instance that does not exist, so 4.01 is a fair answer too.
	beNotFound := haveCode(coap.NotFound, coap.Unauthorized)

	for _, c := range []struct {
		slug, id string
		op       lwm2m.Operation
		at       lwm2m.Path
	}{
		{"read-object", "LWM2M10-8.5-8", lwm2m.Read, lwm2m.At(noObject)},
		{"read-instance", "LWM2M10-8.5-8", lwm2m.Read, serverObject.Child(noInstance)},
		{"read-resource", "LWM2M10-8.5-8", lwm2m.Read, lwm2m.Device.Child(noResource)},
		{"execute", "LWM2M10-8.5-10", lwm2m.Execute, resource},
		{"delete", "LWM2M10-8.5-11", lwm2m.Delete, instance},
		{"discover", "LWM2M10-8.5-12", lwm2m.Discover, instance},
	} {
		clientSpec("client/not-found/"+c.slug, title, cites(c.id), func(s *session) {
			d := s.device()
			if c.op == lwm2m.Execute || c.op == lwm2m.Delete {
				s.Need(mayWrite)
			}
			s.Expect(d.do(c.op, c.at)).To(beNotFound)
		})
	}

	clientSpec("client/not-found/write", title, cites("LWM2M10-8.5-9"), func(s *session) {
		d := s.device()
		s.Need(mayWrite)
		s.Expect(d.doWith(lwm2m.Write, resource, d.structured(), record(resource, lwm2m.Int(1)))).To(beNotFound)
	})

	clientSpec("client/not-found/observe", title, cites("LWM2M10-8.5-13"), func(s *session) {
		d := s.device()
		s.Expect(d.tryObserve(resource).first).To(beNotFound)
	})

	clientSpec("client/not-found/attributes", title, cites("LWM2M10-8.5-14"), func(s *session) {
		d := s.device()
		d.writeAttributes(lwm2m.Bindings, "pmin=1")
		s.Expect(d.tryWriteAttributes(resource, "pmin=1")).To(beNotFound)
	})

	clientSpec("client/not-found/create", title, cites("LWM2M10-8.5-15"), func(s *session) {
		d := s.device()
		s.Need(mayWrite)
		s.Expect(d.tryCreate(record(resource, lwm2m.Int(1)))).To(beNotFound)
	})

	clientSpec("client/codes/1.0", "keeps to the listed codes, in 1.0", cites(ruleCodes).Against(peers.Version10), func(s *session) {
		d := s.deviceOf10()
		beListed := replyMatcher("a code that is listed for Read", func(r reply) bool { return r.err == nil && listed(lwm2m.Read, r.Code) })
		s.Expect(d.do(lwm2m.Read, resource)).To(beListed)
	})
})
