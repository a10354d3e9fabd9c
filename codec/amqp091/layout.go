package amqp091

import (
	"encoding/binary"
	"reflect"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec"
)

// native is one of the data types of section 4.2.5.
type native uint8

const (
	bit native = iota
	octet
	short
	long
	longlong
	shortstr
	longstr
	table
)

var natives = map[reflect.Type]native{
	reflect.TypeFor[bool](): bit, reflect.TypeFor[uint8](): octet, reflect.TypeFor[uint16](): short,
	reflect.TypeFor[Code](): short, reflect.TypeFor[uint32](): long, reflect.TypeFor[uint64](): longlong,
	reflect.TypeFor[string](): shortstr, reflect.TypeFor[LongString](): longstr, reflect.TypeFor[Table](): table,
}

// slot is how one field of a struct is encoded.
type slot struct {
	name string // as the standard spells it
	kind native
	mask uint8 // a bit's place in its octet; the bit with mask 1 starts the octet
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z0-9])`)

// layoutOf derives an encoding from a struct. Neighbouring bits share an octet (4.2.5.2).
func layoutOf(t reflect.Type) []slot {
	var layout []slot
	var mask uint8
	for field := range t.Fields() {
		kind, ok := natives[field.Type]
		if !ok {
			continue
		}
		mask = max(mask<<1, 1)
		if kind != bit {
			mask = 0
		}
		layout = append(layout, slot{strings.ToLower(wordStart.ReplaceAllString(field.Name, "$1-$2")), kind, mask})
	}
	return layout
}

func (f Format) appendSlot(dst []byte, s slot, v reflect.Value) []byte {
	switch s.kind {
	case bit:
		if s.mask == 1 {
			dst = append(dst, 0)
		}
		if v.Bool() {
			dst[len(dst)-1] |= s.mask
		}
		return dst
	case octet:
		return append(dst, byte(v.Uint()))
	case short:
		return binary.BigEndian.AppendUint16(dst, uint16(v.Uint()))
	case long:
		return binary.BigEndian.AppendUint32(dst, uint32(v.Uint()))
	case longlong:
		return binary.BigEndian.AppendUint64(dst, v.Uint())
	case shortstr:
		return appendShort(dst, v.String())
	case longstr:
		return appendLong(dst, v.String())
	}
	return f.AppendTable(dst, *tableAt(v))
}

func tableAt(v reflect.Value) *Table { return v.Addr().Interface().(*Table) }

func appendShort(dst []byte, s string) []byte {
	s = s[:min(len(s), 255)]
	return append(append(dst, byte(len(s))), s...)
}

func appendLong(dst []byte, s string) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(s))), s...)
}

// decoder reads one payload, and keeps the first fault that it meets.
type decoder struct {
	codec.Reader
	strict bool
	whole  []byte
	text   string // a copy of whole, made once, that every string is cut from
	bits   uint8
	rule   string // broken if the payload is too short or too long
	err    error
}

func newDecoder(f Format, data []byte, rule string) decoder {
	return decoder{Reader: codec.Reader{Data: data}, strict: f.Strict, whole: data, rule: rule}
}

func (d *decoder) fail(err error) {
	if d.err == nil && d.Short == "" {
		d.err = err
	}
}

func (d *decoder) finish() error {
	switch {
	case d.err != nil:
		return d.err
	case d.Short != "":
		return codec.Errorf(d.rule, d.Short, "runs past the end of the frame")
	case len(d.Data) > 0:
		return codec.Errorf(d.rule, "payload", "has %d octets after its last field", len(d.Data))
	}
	return nil
}

func (d *decoder) arguments(layout []slot, fields reflect.Value) {
	for i, s := range layout {
		d.slot(s, fields.Field(i))
	}
}

func (d *decoder) slot(s slot, v reflect.Value) {
	switch s.kind {
	case bit:
		if s.mask == 1 {
			d.bits = d.Uint8(s.name)
		}
		v.SetBool(d.bits&s.mask != 0)
	case octet:
		v.SetUint(uint64(d.Uint8(s.name)))
	case short:
		v.SetUint(uint64(d.Uint16(s.name)))
	case long:
		v.SetUint(uint64(d.Uint32(s.name)))
	case longlong:
		v.SetUint(d.Uint64(s.name))
	case shortstr:
		v.SetString(d.shortString(s.name))
	case longstr:
		v.SetString(d.longString(s.name))
	case table:
		*tableAt(v) = d.table(s.name, 0)
	}
}

func (d *decoder) take(field string, n int) string {
	at := len(d.whole) - len(d.Data)
	if len(d.Bytes(field, n)) == 0 {
		return ""
	}
	if d.text == "" {
		d.text = string(d.whole)
	}
	return d.text[at : at+n]
}

func (d *decoder) longString(field string) string { return d.take(field, int(d.Uint32(field))) }

func (d *decoder) shortString(field string) string {
	s := d.take(field, int(d.Uint8(field)))
	if strings.IndexByte(s, 0) >= 0 {
		d.fail(codec.Errorf(RuleShortString, field, "holds a zero octet"))
	} else if d.strict && !utf8.ValidString(s) { // erratum 16 leaves the encoding open
		d.fail(codec.Errorf(RuleShortString, field, "is not UTF-8"))
	}
	return s
}
