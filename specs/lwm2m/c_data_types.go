package lwm2m

import (
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var _ = describe("Appendix C Data types", func() {
	for _, c := range []struct {
		slug string
		kind lwm2m.Type
	}{
		{"string", lwm2m.String}, {"integer", lwm2m.Integer}, {"float", lwm2m.Float},
		{"boolean", lwm2m.Boolean}, {"opaque", lwm2m.Opaque}, {"objlnk", lwm2m.Objlnk},
	} {
		clientSpec("client/types/"+c.slug, "writes a value of type "+c.kind.String()+" properly in each of its formats",
			cites(c.kind.Rule()), func(s *session) {
				d := s.device()
				p := d.resourceOfType(c.kind)
				var values int
				for _, format := range []lwm2m.MediaType{lwm2m.Text, lwm2m.TLV, lwm2m.CBOR, lwm2m.SenMLJSON, lwm2m.SenMLCBOR, lwm2m.LwM2MCBOR} {
					if r, ok := d.tryReadIn(p, format); ok {
						values += len(s.expectValues(r, p))
					}
				}
				if values == 0 {
					s.NA("the client gives no value for %v", p)
				}
			})
	}
})
