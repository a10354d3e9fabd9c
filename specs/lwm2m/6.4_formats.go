package lwm2m

import (
	"errors"
	"slices"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/sim/lwm2m"
	"github.com/mqdrill/mqdrill/specs"
)

// unknownFormat is from CoAP's range for experiments.
const unknownFormat lwm2m.MediaType = 65001

// in asks for a path in a format, and reports whether it came in that one.
func (d *Device) in(p lwm2m.Path, t lwm2m.MediaType) (reply, bool) {
	if (t == lwm2m.CBOR || t.Composite()) && d.Version == lwm2m.V10 {
		return reply{err: errors.New("the format came after 1.0")}, false
	}
	r := d.Do(lwm2m.Read, p, t.Accept())
	if r.err != nil {
		d.s.Inconclusive("Read of %v: %v", p, r)
	}
	return r, r.is(coap.Content) && r.Options.Is(coap.ContentFormat, uint32(t))
}

func (d *Device) offers(p lwm2m.Path, t lwm2m.MediaType) bool {
	_, ok := d.in(p, t)
	return ok
}

// supports fails the spec unless the client has a format. One that ignores Accept cannot show that by a Read.
func (d *Device) supports(p lwm2m.Path, t lwm2m.MediaType) {
	d.Get(p)
	r := d.Do(lwm2m.Read, p, t.Accept())
	d.s.Require(r.is(coap.Content), "the value in "+t.String(), "%v", r)
	if !r.Options.Is(coap.ContentFormat, uint32(t)) {
		d.s.Skip("the client ignores Accept, so a Read cannot show whether it has %v", t)
	}
}

// readIn returns the values at a path in an optional format, or makes the spec na.
func (d *Device) readIn(p lwm2m.Path, t lwm2m.MediaType) lwm2m.Records {
	r, ok := d.in(p, t)
	if !ok {
		d.s.NA("the client does not give %v in %v: %v", p, t, r)
	}
	return d.values(r, p)
}

// sample returns a single Resource of a type, or an Instance of a multiple one, from the core objects.
func (d *Device) sample(t lwm2m.Type) lwm2m.Path {
	for _, instance := range d.listed().Instances(root) {
		if _, core := lwm2m.Core[instance.Object()]; !core {
			continue
		}
		listing, _ := lwm2m.ParseDirectory(d.Do(lwm2m.Discover, instance).Payload)
		for _, l := range listing.Links {
			if def, _ := lwm2m.Core.Resource(l.Path); def.Type == t && def.Is(lwm2m.Readable) {
				return l.Path
			}
		}
	}
	d.s.NA("the client's core objects show no readable Resource of type %v", t)
	return root
}

var _ = Describe("6.4 Data formats", func() {
	DeviceSpec("formats/tlv-supported", "has TLV, in 1.0", cites("LWM2M10-6.4-1").Against(peers.Version10).Covers(oma(203)...), func(_ *Session, d *Device) {
		d.Only10()
		d.supports(lwm2m.Bindings, lwm2m.TLV)
	})

	DeviceSpec("formats/text-supported", "has plain text, from 1.2", cites("LWM2M12-7.5-1").Covers(oma(201)...), func(_ *Session, d *Device) {
		d.Since(lwm2m.V12)
		d.supports(lwm2m.Bindings, lwm2m.Text)
	})

	DeviceSpec("formats/opaque-supported", "has the opaque format, from 1.2", cites("LWM2M12-7.5-4").Covers(oma(202)...), func(_ *Session, d *Device) {
		d.Since(lwm2m.V12)
		d.supports(d.sample(lwm2m.Opaque), lwm2m.Octets)
	})

	DeviceSpec("formats/senml-supported", "has SenML or LwM2M CBOR, from 1.1", cites("LWM2M12-7.5-2"), func(s *Session, d *Device) {
		d.Since(lwm2m.V11)
		s.Require(slices.ContainsFunc([]lwm2m.MediaType{lwm2m.SenMLCBOR, lwm2m.SenMLJSON, lwm2m.LwM2MCBOR}, func(t lwm2m.MediaType) bool {
			return d.offers(lwm2m.Device, t)
		}), "the Device Object in one of them", "none")
	})

	DeviceSpec("formats/old-json", "does not use the JSON of 1.0, from 1.1", cites(ruleOldJSON), func(s *Session, d *Device) {
		d.Since(lwm2m.V11)
		s.Require(!d.offers(lwm2m.Device, lwm2m.JSON), "4.06, or another format", "the JSON of 1.0")
	})

	DeviceSpec("formats/unacceptable", "answers 4.06 for a format that it lacks", cites("LWM2M10-8.1-2"), func(s *Session, d *Device) {
		_, own := d.Get(lwm2m.Bindings)
		r := d.Do(lwm2m.Read, lwm2m.Bindings, unknownFormat.Accept())
		if r.is(coap.Content) && !slices.ContainsFunc([]lwm2m.MediaType{lwm2m.Text, lwm2m.TLV, lwm2m.SenMLJSON, lwm2m.SenMLCBOR}, func(t lwm2m.MediaType) bool {
			return t != own && d.offers(lwm2m.Bindings, t)
		}) {
			s.NA("the client ignores Accept")
		}
		s.want(r, coap.NotAcceptable)
	})

	DeviceSpec("formats/text-for-instance", "does not give an Instance as plain text", cites(lwm2m.RuleSingular), func(s *Session, d *Device) {
		s.Require(!d.offers(lwm2m.Device, lwm2m.Text), "4.06, or another format", "plain text")
	})

	for _, c := range []struct {
		format lwm2m.MediaType
		traits specs.Traits
	}{
		{lwm2m.TLV, cites(lwm2m.RuleTLV).Covers(oma(203)...)},
		{lwm2m.JSON, cites(lwm2m.RuleJSON).Against(peers.Version10).Covers(oma(204)...)},
		{lwm2m.CBOR, cites(lwm2m.RuleCBOR)},
		{lwm2m.SenMLJSON, cites(lwm2m.RuleSenMLJSON)},
		{lwm2m.SenMLCBOR, cites(lwm2m.RuleSenMLCBOR)},
		{lwm2m.LwM2MCBOR, cites(lwm2m.RuleLwM2MCBOR)},
	} {
		DeviceSpec("formats/"+c.format.String(), "gives the same value in "+c.format.String()+" at each level", c.traits, func(s *Session, d *Device) {
			if c.format == lwm2m.JSON {
				d.Only10()
			}
			paths := []lwm2m.Path{lwm2m.Bindings}
			if !c.format.Singular() {
				paths = []lwm2m.Path{lwm2m.Device, lwm2m.Bindings}
			}
			for _, p := range paths {
				rs := d.readIn(p, c.format)
				got, _ := rs.Get(lwm2m.Bindings)
				want := d.Value(lwm2m.Bindings)
				s.Require(got == want, "the value "+want.String()+" at /3/0/16", "%v", rs)
			}
		})
	}

	DeviceSpec("formats/tlv-object", "puts an Object Instance TLV around a single Instance", cites(ruleInstanceTLV).Covers(oma(203)...), func(s *Session, d *Device) {
		rs := d.readIn(deviceObject, lwm2m.TLV)
		s.Require(rs.Has(lwm2m.Device), "an Object Instance TLV with the ID 0", "%v", rs)
	})

	DeviceSpec("formats/tlv-multiple", "uses a Multiple Resource TLV for a single error code", cites(lwm2m.RuleMultipleTLV).Covers(oma(203)...), func(s *Session, d *Device) {
		rs := d.readIn(lwm2m.ErrorCode, lwm2m.TLV)
		s.Require(rs.Has(lwm2m.ErrorCode), "a Multiple Resource TLV with the ID 11", "%v", rs)
	})

	DeviceSpec("formats/tlv-long-form", "reads a TLV with long fields, and ignores the spare bits", cites("LWM2M10-6.4.3-4").Covers(oma(215)...), func(s *Session, d *Device) {
		p := d.Integer().Path
		if !d.offers(p, lwm2m.TLV) {
			s.NA("the client has no TLV")
		}
		// A Resource with a 16-bit identifier and a 16-bit length, and 111 where a short length would be.
		entry := []byte{0b11_1_10_111, byte(p.Resource() >> 8), byte(p.Resource()), 0, 1, 42}
		s.want(d.Raw(lwm2m.Write, p, lwm2m.TLV, entry), coap.Changed)
		d.Holds(p, 42)
	})
})

var _ = Describe("Appendix C Data types", func() {
	for _, t := range []lwm2m.Type{lwm2m.String, lwm2m.Integer, lwm2m.Float, lwm2m.Boolean, lwm2m.Opaque, lwm2m.Objlnk} {
		slug := [...]string{lwm2m.String: "string", lwm2m.Integer: "integer", lwm2m.Float: "float", lwm2m.Boolean: "boolean", lwm2m.Opaque: "opaque", lwm2m.Objlnk: "objlnk"}[t]
		DeviceSpec("types/"+slug, "writes a value of type "+t.String()+" properly in each of its formats", cites(t.Rule()), func(s *Session, d *Device) {
			p := d.sample(t)
			var read int
			for _, format := range []lwm2m.MediaType{lwm2m.Text, lwm2m.TLV, lwm2m.CBOR, lwm2m.SenMLJSON, lwm2m.SenMLCBOR, lwm2m.LwM2MCBOR} {
				if r, ok := d.in(p, format); ok {
					read += len(d.values(r, p))
				}
			}
			if read == 0 {
				s.NA("the client gives no value for %v", p)
			}
		})
	}
})
