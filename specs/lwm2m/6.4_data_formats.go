package lwm2m

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = describe("6.4 Data formats", func() {
	clientSpec("client/formats/tlv-supported", "has TLV, in 1.0",
		cites("LWM2M10-6.4-1").Against(peers.Version10).Covers("LightweightM2M-1.0-int-203"), func(s *session) {
			d := s.deviceOf10()
			d.expectFormat(lwm2m.Bindings, lwm2m.TLV)
		})

	clientSpec("client/formats/text-supported", "has plain text, from 1.2",
		cites("LWM2M12-7.5-1").Covers("LightweightM2M-1.0-int-201"), func(s *session) {
			d := s.deviceSince(lwm2m.V12)
			d.expectFormat(lwm2m.Bindings, lwm2m.Text)
		})

	clientSpec("client/formats/opaque-supported", "has the opaque format, from 1.2",
		cites("LWM2M12-7.5-4").Covers("LightweightM2M-1.0-int-202"), func(s *session) {
			d := s.deviceSince(lwm2m.V12)
			d.expectFormat(d.resourceOfType(lwm2m.Opaque), lwm2m.Octets)
		})

	clientSpec("client/formats/senml-supported", "has SenML or LwM2M CBOR, from 1.1", cites("LWM2M12-7.5-2"), func(s *session) {
		d := s.deviceSince(lwm2m.V11)
		_, ok := d.offered(lwm2m.Device, lwm2m.SenMLCBOR, lwm2m.SenMLJSON, lwm2m.LwM2MCBOR)
		s.Require(ok, "the Device Object in one of them", "none")
	})

	clientSpec("client/formats/old-json", "does not use the JSON of 1.0, from 1.1", cites(ruleOldJSON), func(s *session) {
		d := s.deviceSince(lwm2m.V11)
		d.expectNoInstanceIn(lwm2m.JSON)
	})

	clientSpec("client/formats/unacceptable", "answers 4.06 for a format that it lacks", cites("LWM2M10-8.1-2"), func(s *session) {
		d := s.device()
		_, own := d.read(lwm2m.Bindings)
		r := d.do(lwm2m.Read, lwm2m.Bindings, unknownFormat.Accept())
		if r.is(coap.Content) {
			others := []lwm2m.MediaType{lwm2m.Text, lwm2m.TLV, lwm2m.SenMLJSON, lwm2m.SenMLCBOR}
			others = slices.DeleteFunc(others, func(t lwm2m.MediaType) bool { return t == own })
			if _, heedsAccept := d.offered(lwm2m.Bindings, others...); !heedsAccept {
				s.NA("the client ignores Accept")
			}
		}
		s.Expect(r).To(haveCode(coap.NotAcceptable))
	})

	clientSpec("client/formats/text-for-instance", "does not give an Instance as plain text", cites(lwm2m.RuleSingular), func(s *session) {
		d := s.device()
		d.expectNoInstanceIn(lwm2m.Text)
	})

	for _, c := range []struct {
		format lwm2m.MediaType
		traits specs.Traits
	}{
		{lwm2m.TLV, cites(lwm2m.RuleTLV).Covers("LightweightM2M-1.0-int-203")},
		{lwm2m.JSON, cites(lwm2m.RuleJSON).Against(peers.Version10).Covers("LightweightM2M-1.0-int-204")},
		{lwm2m.CBOR, cites(lwm2m.RuleCBOR)},
		{lwm2m.SenMLJSON, cites(lwm2m.RuleSenMLJSON)},
		{lwm2m.SenMLCBOR, cites(lwm2m.RuleSenMLCBOR)},
		{lwm2m.LwM2MCBOR, cites(lwm2m.RuleLwM2MCBOR)},
	} {
		clientSpec("client/formats/"+c.format.String(), "gives the same value in "+c.format.String()+" at each level", c.traits, func(s *session) {
			d := s.device()
			if c.format == lwm2m.JSON && d.Version != lwm2m.V10 {
				s.NA("it applies only to 1.0")
			}
			paths := []lwm2m.Path{lwm2m.Bindings}
			if !c.format.Singular() {
				paths = []lwm2m.Path{lwm2m.Device, lwm2m.Bindings}
			}
			want := d.value(lwm2m.Bindings)
			for _, p := range paths {
				s.Expect(d.expectReadIn(p, c.format)).To(haveValue(lwm2m.Bindings, want))
			}
		})
	}

	clientSpec("client/formats/tlv-object", "puts an Object Instance TLV around a single Instance",
		cites(ruleInstanceTLV).Covers("LightweightM2M-1.0-int-203"), func(s *session) {
			d := s.device()
			s.Expect(d.expectReadIn(deviceObject, lwm2m.TLV)).To(haveValues(lwm2m.Device), "an Object Instance TLV with the ID 0")
		})

	clientSpec("client/formats/tlv-multiple", "uses a Multiple Resource TLV for a single error code",
		cites(lwm2m.RuleMultipleTLV).Covers("LightweightM2M-1.0-int-203"), func(s *session) {
			d := s.device()
			s.Expect(d.expectReadIn(lwm2m.ErrorCode, lwm2m.TLV)).To(haveValues(lwm2m.ErrorCode), "a Multiple Resource TLV with the ID 11")
		})

	clientSpec("client/formats/tlv-long-form", "reads a TLV with long fields, and ignores the spare bits",
		cites("LWM2M10-6.4.3-4").Covers("LightweightM2M-1.0-int-215"), func(s *session) {
			d := s.device()
			p := d.integer().Path
			if _, ok := d.tryReadIn(p, lwm2m.TLV); !ok {
				s.NA("the client has no TLV")
			}
			// A Resource with a 16-bit identifier and a 16-bit length, and 111 where a short length would be.
			entry := []byte{0b11_1_10_111, byte(p.Resource() >> 8), byte(p.Resource()), 0, 1, 42}
			s.Expect(d.tryWriteBytes(p, lwm2m.TLV, entry)).To(s.haveSuccess(coap.Changed))
			d.expectInteger(p, 42)
		})
})

// expectFormat requires the client to have a format. One that ignores Accept cannot show that by a Read.
func (d *device) expectFormat(p lwm2m.Path, t lwm2m.MediaType) {
	d.read(p)
	r := d.do(lwm2m.Read, p, t.Accept())
	d.s.Expect(r).To(haveCode(coap.Content), "the value in %v", t)
	if !r.Options.Is(coap.ContentFormat, uint32(t)) {
		d.s.Skip("the client ignores Accept, so a Read cannot show whether it has %v", t)
	}
}

// expectNoInstanceIn requires a client that gives its Device Object Instance not to give it in a format.
func (d *device) expectNoInstanceIn(t lwm2m.MediaType) {
	_, given := d.tryReadIn(lwm2m.Device, t)
	d.s.Require(!given, "4.06, or another format", "%v", t)
	if control := d.do(lwm2m.Read, lwm2m.Device); control.refused() {
		d.s.NA("the client gives the Instance in no format: %v", control)
	}
}

// expectReadIn returns the values at a path in an optional format, or makes the spec na.
func (d *device) expectReadIn(p lwm2m.Path, t lwm2m.MediaType) lwm2m.Records {
	r, ok := d.tryReadIn(p, t)
	if !ok {
		d.s.NA("the client does not give %v in %v: %v", p, t, r)
	}
	return d.s.expectValues(r, p)
}
