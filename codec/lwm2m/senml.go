package lwm2m

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/fxamacker/cbor/v2"

	"github.com/mqdrill/mqdrill/codec"
)

// entry is a SenML record (RFC 8428), in JSON or CBOR.
type entry struct {
	BaseName  *string `json:"bn,omitempty" cbor:"-2,keyasint,omitempty"`
	BaseTime  *number `json:"bt,omitempty" cbor:"-3,keyasint,omitempty"`
	BaseValue *number `json:"bv,omitempty" cbor:"-5,keyasint,omitempty"`
	Name      string  `json:"n,omitempty" cbor:"0,keyasint,omitempty"`
	Time      *number `json:"t,omitempty" cbor:"6,keyasint,omitempty"`
	Number    *number `json:"v,omitempty" cbor:"2,keyasint,omitempty"`
	String    *string `json:"vs,omitempty" cbor:"3,keyasint,omitempty"`
	Boolean   *bool   `json:"vb,omitempty" cbor:"4,keyasint,omitempty"`
	Data      *data   `json:"vd,omitempty" cbor:"8,keyasint,omitempty"`
	Link      *string `json:"vlo,omitempty" cbor:"vlo,omitempty"`
}

// document is the JSON format of 1.0, which follows an early draft of SenML (6.4.4).
type document struct {
	BaseName string        `json:"bn,omitempty"`
	BaseTime *number       `json:"bt,omitempty"`
	Entries  []legacyEntry `json:"e"`
}

type legacyEntry struct {
	Name    string  `json:"n,omitempty"`
	Time    *number `json:"t,omitempty"`
	Number  *number `json:"v,omitempty"`
	String  *string `json:"sv,omitempty"`
	Boolean *bool   `json:"bv,omitempty"`
	Link    *string `json:"ov,omitempty"`
}

// number keeps all 64 bits of an integer, which a float64 would not.
type number Value

func (n *number) UnmarshalJSON(text []byte) error {
	for _, t := range []Type{Integer, Unsigned, Float} {
		if v, ok := parsePlain(t, string(text)); ok {
			*n = number(v)
			return nil
		}
	}
	return ErrFormat
}

func (n *number) UnmarshalCBOR(item []byte) error {
	v, _ := parseCBOR(item)
	if _, ok := v.Number(); !ok {
		return ErrFormat
	}
	*n = number(v)
	return nil
}

func (n number) MarshalJSON() ([]byte, error) {
	if n.Type == Float {
		return json.Marshal(n.Float)
	}
	return []byte(Value(n).Plain()), nil
}

func (n number) MarshalCBOR() ([]byte, error) { return Value(n).cbor(), nil }

func (n *number) float() (f float64) {
	if n != nil {
		f, _ = Value(*n).Number()
	}
	return f
}

// data is a byte string in CBOR, and URL-safe Base64 in JSON.
type data []byte

func (d data) MarshalText() ([]byte, error) { return base64.RawURLEncoding.AppendEncode(nil, d), nil }

func (d *data) UnmarshalText(text []byte) error {
	v, ok := parseBase64(string(text))
	*d = data(v.Text)
	if !ok {
		return ErrFormat
	}
	return nil
}

// value returns the entry's value, and how many value fields it has.
func (e *entry) value() (v Value, fields int, ok bool) {
	ok = true
	if e.Number != nil {
		v, fields = Value(*e.Number), fields+1
	}
	if e.String != nil {
		v, fields = Str(*e.String), fields+1
	}
	if e.Boolean != nil {
		v, fields = Bool(*e.Boolean), fields+1
	}
	if e.Data != nil {
		v, fields = Bytes(*e.Data), fields+1
	}
	if e.Link != nil {
		v, ok = parsePlain(Objlnk, *e.Link)
		fields++
	}
	return v, fields, ok && fields <= 1
}

func parseName(name string) (Path, bool) {
	_, rest := cutRoot(name)
	p, err := ParsePath(rest)
	return p, err == nil && rest != ""
}

func decodeSenML(t MediaType, payload []byte) (Records, error) {
	var entries []entry
	var err error
	if t.Rule() == RuleSenMLCBOR {
		err = cborReader.Unmarshal(payload, &entries)
	} else if utf8.Valid(payload) {
		err = json.Unmarshal(payload, &entries)
	} else {
		err = ErrFormat
	}
	if err != nil || entries == nil { // the library's words could quote a key
		return nil, codec.Errorf(t.Rule(), "SenML Pack", "is not an array of records whose fields have SenML's types")
	}
	rs := make(Records, 0, len(entries))
	var base entry
	for i := range entries {
		e := &entries[i]
		base.BaseTime, base.BaseValue = cmp.Or(e.BaseTime, base.BaseTime), cmp.Or(e.BaseValue, base.BaseValue)
		if e.BaseName != nil {
			base.Name = *e.BaseName
		}
		v, fields, ok := e.value()
		p, named := parseName(base.Name + e.Name)
		switch {
		case fields == 0 && base.Name+e.Name == "":
			continue
		case !ok:
			return nil, codec.Errorf(t.Rule(), fmt.Sprint("record ", i+1), "has several values, or an Object Link of another form")
		case !named:
			return nil, codec.Errorf(t.Rule(), fmt.Sprint("record ", i+1), "has the name %s, which is no path", codec.Brief(base.Name+e.Name))
		case e.Number != nil && base.BaseValue != nil:
			v = Real(e.Number.float() + base.BaseValue.float())
		}
		rs = append(rs, Record{p, v, base.BaseTime.float() + e.Time.float()})
	}
	return rs, nil
}

func (m Model) decodeJSON(at Path, payload []byte) (Records, error) {
	var d document
	if json.Unmarshal(payload, &d) != nil || d.Entries == nil || !utf8.Valid(payload) {
		return nil, codec.Errorf(RuleJSON, "JSON", `is not an object with an array "e" whose fields have the right types`)
	}
	rs := make(Records, len(d.Entries))
	for i, e := range d.Entries {
		v, fields, ok := (&entry{Number: e.Number, String: e.String, Boolean: e.Boolean, Link: e.Link}).value()
		// The text calls a name both appended to the base and relative to it, so a slash may be implied.
		p, named := parseName(d.BaseName + e.Name)
		if joined, ok := parseName(d.BaseName + "/" + e.Name); ok && (!named || p.Level < ResourceLevel || !at.Contains(p)) {
			p, named = joined, true
		}
		if !ok || !named || fields == 0 {
			return nil, codec.Errorf(RuleJSON, fmt.Sprint("entry ", i+1), "needs a name that is a path, and one value")
		}
		if def, _ := m.Resource(p); def.Type == Opaque && v.Type == String {
			v, ok = parseBase64(v.Text)
			if !ok {
				return nil, mistyped(p, Opaque, "text that is not Base64")
			}
		}
		rs[i] = Record{p, v, d.BaseTime.float() + e.Time.float()}
	}
	return rs, nil
}

func entryOf(r Record) (e entry) {
	switch v := r.Value; v.Type {
	case None:
	case String:
		e.String = &v.Text
	case Boolean:
		e.Boolean = new(v.Int != 0)
	case Opaque:
		e.Data = new(append(data{}, v.Text...))
	case Objlnk:
		e.Link = new(v.Plain())
	default:
		e.Number = new(number(v))
	}
	if r.Time != 0 {
		e.Time = new(number(Real(r.Time)))
	}
	return e
}

func encodeSenML(t MediaType, at Path, rs Records) ([]byte, error) {
	base := at.String()
	for _, r := range rs {
		if !at.Contains(r.Path) {
			base, at = "/", Path{}
		}
	}
	if _, single := rs.Get(at); !single && at.Level > RootLevel {
		base += "/"
	}
	entries := make([]entry, 0, len(rs))
	for _, r := range rs {
		// An empty Instance or Resource is left out. At the root, a name alone asks for a path.
		if e := entryOf(r); r.Value.Type != None || at.Level == RootLevel {
			e.Name = r.Path.below(at.Level)
			if at.Level == RootLevel {
				e.Name, base = "/"+e.Name, ""
			}
			entries = append(entries, e)
		}
	}
	if t == JSON {
		d := document{BaseName: base, Entries: make([]legacyEntry, len(entries))}
		for i, e := range entries {
			d.Entries[i] = (legacyEntry{e.Name, e.Time, e.Number, e.String, e.Boolean, e.Link})
			if e.Data != nil {
				d.Entries[i].String = new(Bytes(*e.Data).Plain())
			}
		}
		return json.Marshal(d)
	}
	if len(entries) > 0 && base != "" {
		entries[0].BaseName = &base
	}
	if t.Rule() == RuleSenMLCBOR {
		return cbor.Marshal(entries)
	}
	return json.Marshal(entries)
}
