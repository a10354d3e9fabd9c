package lwm2m

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
)

// MediaType is a data format, by its CoAP Content-Format.
type MediaType uint32

// The data formats (7.5 of Core).
const (
	Text      MediaType = coap.TextPlain
	Links     MediaType = coap.LinkFormat
	Octets    MediaType = coap.OctetStream
	CBOR      MediaType = coap.CBOR
	SenMLJSON MediaType = 110
	SenMLCBOR MediaType = 112
	EtchJSON  MediaType = 320
	EtchCBOR  MediaType = 322
	TLV       MediaType = 11542
	JSON      MediaType = 11543
	LwM2MCBOR MediaType = 11544
)

var mediaNames = map[MediaType]string{
	Text: "text", Links: "links", Octets: "opaque", CBOR: "cbor", SenMLJSON: "senml-json", SenMLCBOR: "senml-cbor",
	EtchJSON: "senml-etch-json", EtchCBOR: "senml-etch-cbor", TLV: "tlv", JSON: "json", LwM2MCBOR: "lwm2m-cbor",
}

func (t MediaType) String() string {
	if name, ok := mediaNames[t]; ok {
		return name
	}
	return "format " + strconv.Itoa(int(t))
}

// UnmarshalText reads a format's name, such as "senml-json".
func (t *MediaType) UnmarshalText(text []byte) error {
	for known, name := range mediaNames {
		if name == string(text) {
			*t = known
			return nil
		}
	}
	return fmt.Errorf("%.40q is none of text, opaque, tlv, json, cbor, senml-json, senml-cbor and lwm2m-cbor", text)
}

// Rule returns the requirement on the format's syntax, or "" if it carries no Resource values.
func (t MediaType) Rule() string {
	switch t {
	case Text, Octets:
		return RuleSingular
	case CBOR:
		return RuleCBOR
	case SenMLJSON, EtchJSON:
		return RuleSenMLJSON
	case SenMLCBOR, EtchCBOR:
		return RuleSenMLCBOR
	case TLV:
		return RuleTLV
	case JSON:
		return RuleJSON
	case LwM2MCBOR:
		return RuleLwM2MCBOR
	default:
		return ""
	}
}

// Singular reports whether the format holds just one value, and not its path.
func (t MediaType) Singular() bool { return t == Text || t == Octets || t == CBOR }

// Composite reports whether the format names whole paths, as Send and the composite operations need.
func (t MediaType) Composite() bool { return t.Rule() != "" && !t.Singular() && t != TLV && t != JSON }

// ContentFormat returns the option that labels a payload with the format.
func (t MediaType) ContentFormat() coap.Option { return coap.ContentFormat.Uint(uint32(t)) }

// Accept returns the option that asks for the format.
func (t MediaType) Accept() coap.Option { return coap.Accept.Uint(uint32(t)) }

// MediaTypeOf returns the format that a message's Content-Format names.
func MediaTypeOf(m *coap.Message) (MediaType, bool) {
	n, ok := m.Options.Uint(coap.ContentFormat)
	return MediaType(n), ok
}

// ErrFormat is a format that is none of LwM2M's, or that cannot hold the values.
var ErrFormat = errors.New("not a data format for these values")

// Decode reads a payload that was asked for, or written, at a path. Values have the
// model's types. Those of other Resources have the type that the format shows: Opaque in TLV, String in text.
func (m Model) Decode(t MediaType, at Path, payload []byte) (rs Records, err error) {
	switch t {
	case Text, Octets, CBOR:
		return m.decodeSingular(t, at, payload)
	case TLV:
		return m.decodeTLV(at, payload)
	case JSON:
		rs, err = m.decodeJSON(at, payload)
	case SenMLJSON, SenMLCBOR, EtchJSON, EtchCBOR:
		rs, err = decodeSenML(t, payload)
	case LwM2MCBOR:
		err = decodeTree(&rs, Path{}, payload)
	default:
		return nil, ErrFormat
	}
	for i := 0; i < len(rs) && err == nil; i++ {
		err = m.conform(t, &rs[i])
	}
	return rs, err
}

// conform gives a record of a self-describing format its Resource's type.
func (m Model) conform(t MediaType, r *Record) error {
	def, known := m.Resource(r.Path)
	v, ok := r.Value.As(def.Type)
	switch {
	case r.Value.Type == None:
		return nil
	case r.Path.Level < ResourceLevel || known && def.Is(Multiple) != (r.Path.Level == ResourceInstanceLevel):
		return codec.Errorf(t.Rule(), r.Path.String(), "names nothing that has one value")
	case !ok:
		return mistyped(r.Path, def.Type, "a value of type "+r.Value.Type.String())
	}
	r.Value = v
	return nil
}

func mistyped(p Path, want Type, seen string) error {
	return codec.Errorf(want.Rule(), p.String(), "has the type %v, and holds %s", want, seen)
}

func (m Model) decodeSingular(t MediaType, at Path, payload []byte) (Records, error) {
	def, _ := m.Resource(at)
	r := Record{Path: at}
	var ok bool
	switch {
	case at.Level < ResourceLevel || at.Level == ResourceLevel && def.Is(Multiple):
		return nil, codec.Errorf(RuleSingular, at.String(), "is not one value, which is all that %v can hold", t)
	case t == Text:
		r.Value, ok = parsePlain(def.Type, string(payload))
		if !ok {
			return nil, mistyped(at, def.Type, "text of another form")
		}
	case t == Octets:
		r.Value = Bytes(payload)
		if def.Type != None && def.Type != Opaque {
			return nil, codec.Errorf(RuleSingular, at.String(), "has the type %v, and the opaque format is for bytes", def.Type)
		}
	default:
		r.Value, ok = parseCBOR(payload)
		if !ok {
			return nil, codec.Errorf(RuleCBOR, at.String(), "is not one CBOR number, string or Boolean")
		}
		if err := m.conform(t, &r); err != nil {
			return nil, err
		}
	}
	return Records{r}, nil
}

// Encode writes records as the payload for a path. They need not fit any model, and must be in order for TLV.
func Encode(t MediaType, at Path, rs Records) ([]byte, error) {
	switch {
	case t.Rule() == "", t.Singular() && (len(rs) != 1 || rs[0].Path != at || rs[0].Value.Type == None),
		t == Octets && rs[0].Value.Type != Opaque:
		return nil, ErrFormat
	case t == Text:
		return []byte(rs[0].Value.Plain()), nil
	case t == Octets:
		return []byte(rs[0].Value.Text), nil
	case t == CBOR:
		return rs[0].Value.cbor(), nil
	case t == TLV:
		return appendTLV(make([]byte, 0, 16*len(rs)), max(at.Level, ObjectLevel), rs, true), nil
	case t == LwM2MCBOR:
		return encodeTree(rs)
	}
	return encodeSenML(t, at, rs)
}

// Carrying returns m with records as its payload.
func Carrying(m coap.Message, t MediaType, at Path, rs Records) (_ coap.Message, err error) {
	m.Payload, err = Encode(t, at, rs)
	return m.With(t.ContentFormat()), err
}

// Content decodes the payload of a message by its Content-Format.
func (m Model) Content(message *coap.Message, at Path) (Records, error) {
	t, labelled := MediaTypeOf(message)
	switch {
	case labelled:
		return m.Decode(t, at, message.Payload)
	case len(message.Payload) > 0:
		return nil, codec.Errorf(RuleContentFormat, "Content-Format", "is missing")
	}
	return nil, nil
}
