package lwm2m

import (
	"fmt"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var _ = describe("5.4.2 Discover", func() {
	for _, c := range []struct {
		level, id string
		at        lwm2m.Path
	}{{"object", "LWM2M10-5.4.2-1", deviceObject}, {"instance", "LWM2M10-5.4.2-2", lwm2m.Device}} {
		clientSpec("client/discover/"+c.level, "lists the Resources of an "+c.level, cites(c.id).Covers("LightweightM2M-1.0-int-260"), func(s *session) {
			d := s.device()
			s.Expect(d.expectDiscover(c.at)).To(haveLinks(lwm2m.ErrorCode, lwm2m.Bindings))
		})
	}

	clientSpec("client/discover/instance-links", "has a link for an Object and for its Instance", cites("LWM2M12-6.3.2-1"), func(s *session) {
		d := s.deviceSince(lwm2m.V12)
		s.Expect(d.expectDiscover(deviceObject)).To(linksMatcher("links to /3 and /3/0 themselves", func(d lwm2m.Directory) bool {
			_, object := d.Find(deviceObject)
			_, instance := d.Find(lwm2m.Device)
			return object && instance
		}))
	})

	clientSpec("client/discover/depth", "keeps to a depth, or ignores it", cites("LWM2M12-6.3.2-2"), func(s *session) {
		d := s.deviceSince(lwm2m.V12)
		usual := d.discover(deviceObject)
		shallow := d.expectDiscover(deviceObject, coap.URIQuery.Text("depth=1"))
		s.Expect(len(shallow.Links)).To(BeElementOf(2, len(usual.Links)), "as many links as /3 and /3/0, or as without a depth")
	})

	clientSpec("client/discover/dimension", "gives the size of a Multiple Resource",
		cites("LWM2M10-5.1.2-9").Covers("LightweightM2M-1.0-int-260"), func(s *session) {
			d := s.device()
			p, instances := d.multipleResource()
			s.Expect(d.expectDiscover(p)).To(haveAttributes(p, fmt.Sprint("dim=", len(instances))))
		})

	for _, c := range []struct {
		slug, title, id string
		set, asked      lwm2m.Path
	}{
		{"resource-attributes", "gives the attributes of a Resource", "LWM2M10-5.4.2-3", lwm2m.Bindings, lwm2m.Bindings},
		{"inherited-attributes", "gives the attributes that a Resource inherits", "LWM2M10-5.4.2-4", lwm2m.Device, lwm2m.Bindings},
		{"instance-attributes", "gives the attributes of an Instance", "LWM2M10-5.4.2-5", lwm2m.Device, lwm2m.Device},
		{"object-attributes", "gives the attributes of an Object", "LWM2M10-5.4.2-6", deviceObject, deviceObject},
	} {
		clientSpec("client/discover/"+c.slug, c.title, cites(c.id).Covers("LightweightM2M-1.0-int-260"), func(s *session) {
			d := s.device()
			d.writeAttributes(c.set, "pmax=77")
			s.Expect(d.expectDiscover(c.asked)).To(haveAttributes(c.asked, "pmax=77"))
		})
	}

	clientSpec("client/discover/thresholds", "gives the thresholds of a Resource",
		cites("LWM2M10-5.4.2-3").Covers("LightweightM2M-1.0-int-260"), func(s *session) {
			d := s.device()
			p := s.fixturePath(integer)
			d.writeAttributes(p, "gt=90&lt=20&st=5")
			s.Expect(d.expectDiscover(p)).To(haveAttributes(p, "gt=90", "lt=20", "st=5"))
		})
})
