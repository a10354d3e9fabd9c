package lwm2m

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
)

// Format is LwM2M over CoAP datagrams. A packet's type is CoAP's: "CON", "ACK".
type Format struct{ coap.Format }

// UDP is the wire format.
var UDP = Format{coap.UDP}

// Packet is a message with what it alone shows of LwM2M.
type Packet struct {
	Request
	// Records are the values of a request, or of a response whose format names their paths.
	Records Records
}

// Unpack decodes a datagram into m, which borrows its bytes, and holds it to the rules that it alone can show.
func (f Format) Unpack(from codec.Side, m *coap.Message, data []byte) (p Packet, err error) {
	if e, ok := errors.AsType[*codec.Error](f.Decode(m, data)); ok {
		return p, codec.Errorf(RuleCoAP, e.Field, "%s (%s)", e.Reason, e.Rule)
	}
	p.Request = Classify(from, m)
	if t, _ := MediaTypeOf(m); m.Code == coap.Content && from == codec.Client && t.Composite() && Legible(m) {
		p.Records, err = Core.Decode(t, Path{}, m.Payload)
	} else {
		p.Records, err = p.Check(m)
	}
	return p, err
}

// Recode decodes a message strictly and encodes the result.
func (f Format) Recode(from codec.Side, packet []byte) ([]byte, error) {
	var m coap.Message
	if _, err := f.Unpack(from, &m, packet); err != nil {
		return nil, err
	}
	return f.Encode(m), nil
}

// Dissect shows CoAP's fields, and then the operation and the values.
func (f Format) Dissect(from codec.Side, packet []byte) (codec.Dissection, error) {
	var m coap.Message
	d, _ := f.Format.Dissect(from, packet) // CoAP's finer rules are the coap suite's
	p, err := f.Unpack(from, &m, packet)
	if p.Op != Unknown {
		d.Summary = strings.Replace(d.Summary, " ", " "+p.Op.String()+" ", 1)
		d.Fields = append(d.Fields, codec.Field{Name: "Operation", Value: p.Op.String()})
	}
	t, _ := MediaTypeOf(&m)
	if len(p.Records) > 0 {
		values := codec.Field{Name: "Values", Value: t.String()}
		for _, r := range p.Records {
			def, _ := Core.Resource(r.Path)
			values.Fields = append(values.Fields, codec.Field{Name: strings.TrimSpace(r.Path.String() + " " + def.Name), Value: r.Value.String()})
		}
		head, _, _ := strings.Cut(d.Summary, " payload=")
		d.Summary, d.Fields = head+" "+p.Records.String(), append(d.Fields, values)
	} else if t == TLV && m.Code.IsResponse() {
		d.Fields = append(d.Fields, showTLVs(m.Payload, RootLevel)...)
	}
	return d, err
}

// showTLVs lays out entries whose Object, and so whose types, a response does not name.
func showTLVs(data []byte, depth Level) (fields []codec.Field) {
	for len(data) > 0 && depth < ResourceLevel {
		kind, id, value, rest, err := nextTLV(data)
		data = rest
		if err != nil {
			break
		}
		f := codec.Fieldf([...]string{"Object Instance", "Resource Instance", "Multiple Resource", "Resource"}[kind], "%d", id)
		if kind == tlvInstance || kind == tlvMultiple {
			f.Fields = showTLVs(value, depth+1)
		} else {
			f.Value += " = " + codec.Show(value)
		}
		fields = append(fields, f)
	}
	return fields
}

// Redact masks CoAP's secrets, and the keys that a Bootstrap-Server hands out.
// Where a key cannot be found in the bytes, the whole payload is masked.
func (f Format) Redact(from codec.Side, packet []byte) {
	f.Format.Redact(from, packet)
	var m coap.Message
	if f.Decode(&m, packet) != nil || len(m.Payload) == 0 {
		return
	}
	q := Classify(from, &m)
	if t, _ := MediaTypeOf(&m); !q.Path.Credentials() && (!t.Composite() || q.Path.Level > RootLevel) {
		return
	}
	rs, err := Core.Content(&m, q.Path)
	if (err != nil || partial(&m)) && q.Path.Credentials() {
		codec.Mask(m.Payload)
	}
	for _, r := range rs {
		keyed := r.Path.Object() != SecurityObject && r.Value.Type == Opaque || slices.Contains([]uint16{SecretKey, 7, 8}, r.Path.Resource())
		if !r.Path.Credentials() || !keyed || r.Value.Text == "" {
			continue
		}
		key := []byte(r.Value.Text)
		if at := bytes.Index(m.Payload, key); bytes.Count(m.Payload, key) == 1 && !m.Options.Is(coap.ContentFormat, uint32(SenMLJSON)) {
			codec.Mask(m.Payload[at : at+len(key)])
		} else if len(bytes.Trim(key, "*")) > 0 {
			codec.Mask(m.Payload)
		}
	}
}

// Recognise is certain of a Register that names its version, of a Bootstrap-Request,
// and of OMA's own formats. Any other CoAP message could be LwM2M's.
func (f Format) Recognise(from codec.Side, data []byte) codec.Confidence {
	var m coap.Message
	if f.Format.Recognise(from, data) == codec.Foreign || f.Decode(&m, data) != nil {
		return codec.Foreign
	}
	oma := func(n coap.Number) bool {
		t, _ := m.Options.Uint(n)
		return MediaType(t) >= TLV && MediaType(t) <= LwM2MCBOR
	}
	has := func(prefix string) bool {
		return slices.ContainsFunc(m.Options.Strings(coap.URIQuery), func(s string) bool { return strings.HasPrefix(s, prefix) })
	}
	switch q := Classify(from, &m); {
	case q.Op == Register && has("lwm2m="), q.Op == BootstrapRequest && has("ep="),
		q.Op >= Read && (oma(coap.Accept) || oma(coap.ContentFormat)),
		from == codec.Client && m.Code == coap.Content && oma(coap.ContentFormat):
		return codec.Certain
	}
	return codec.Plausible
}
