package lwm2m

import (
	"encoding/base64"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec"
)

// Type is a Resource's data type (Appendix C).
type Type uint8

// The data types. None is that of an executable Resource, and of one that a model lacks.
const (
	None Type = iota
	String
	Integer
	Unsigned
	Float
	Boolean
	Opaque
	Time
	Objlnk
)

func (t Type) String() string {
	return [...]string{"none", "String", "Integer", "Unsigned Integer", "Float", "Boolean", "Opaque", "Time", "Objlnk"}[t]
}

// Rule returns the requirement on how values of the type are written.
func (t Type) Rule() string {
	return [...]string{"", RuleString, RuleInteger, RuleInteger, RuleFloat, RuleBoolean, RuleOpaque, RuleInteger, RuleObjlnk}[t]
}

// Value is the value of a Resource or of a Resource Instance. Values can be compared with ==.
type Value struct {
	Type Type
	// Int holds an Integer or a Time, the bits of an Unsigned, a Boolean as 0 or 1, and an Objlnk's two halves.
	Int   int64
	Float float64
	// Text holds a String, or the bytes of an Opaque.
	Text string
}

// Int returns an Integer.
func Int(n int64) Value { return Value{Type: Integer, Int: n} }

// Real returns a Float.
func Real(f float64) Value { return Value{Type: Float, Float: f} }

// Str returns a String.
func Str(s string) Value { return Value{Type: String, Text: s} }

// Bytes returns an Opaque.
func Bytes(b []byte) Value { return Value{Type: Opaque, Text: string(b)} }

// Bool returns a Boolean.
func Bool(b bool) Value {
	if b {
		return Value{Type: Boolean, Int: 1}
	}
	return Value{Type: Boolean}
}

// ObjectLink returns an Objlnk.
func ObjectLink(object, instance uint16) Value {
	return Value{Type: Objlnk, Int: int64(object)<<16 | int64(instance)}
}

// Number returns the value as a number, if it is one.
func (v Value) Number() (float64, bool) {
	switch v.Type {
	case Integer, Time:
		return float64(v.Int), true
	case Unsigned:
		return float64(uint64(v.Int)), true
	default:
		return v.Float, v.Type == Float
	}
}

// Plain returns the value in the plain text format.
func (v Value) Plain() string {
	switch v.Type {
	case Integer, Time, Boolean:
		return strconv.FormatInt(v.Int, 10)
	case Unsigned:
		return strconv.FormatUint(uint64(v.Int), 10)
	case Float:
		return strconv.FormatFloat(v.Float, 'f', -1, 64)
	case Opaque:
		return base64.StdEncoding.EncodeToString([]byte(v.Text))
	case Objlnk:
		return fmt.Sprintf("%d:%d", v.Int>>16, v.Int&MaxID)
	default:
		return v.Text
	}
}

func (v Value) String() string {
	switch v.Type {
	case None:
		return "no value"
	case String, Opaque:
		return codec.Brief(v.Text)
	case Boolean:
		return strconv.FormatBool(v.Int != 0)
	default:
		return v.Plain()
	}
}

// parsePlain reads the plain text form of a type. Text of an unknown type is taken as it comes.
func parsePlain(t Type, text string) (v Value, ok bool) {
	var err error
	v.Type = t
	switch t {
	case Integer, Time:
		v.Int, err = strconv.ParseInt(text, 10, 64)
	case Unsigned:
		var n uint64
		n, err = strconv.ParseUint(text, 10, 64)
		v.Int = int64(n)
	case Float:
		v.Float, ok = parseDecimal(text)
		return v, ok
	case Boolean:
		return Bool(text == "1"), text == "0" || text == "1"
	case Opaque:
		return parseBase64(text)
	case Objlnk:
		left, right, _ := strings.Cut(text, ":")
		object, err1 := strconv.ParseUint(left, 10, 16)
		instance, err2 := strconv.ParseUint(right, 10, 16)
		return ObjectLink(uint16(object), uint16(instance)), err1 == nil && err2 == nil
	default:
		return Str(text), t == None || utf8.ValidString(text)
	}
	return v, err == nil
}

func parseDecimal(text string) (float64, bool) {
	f, err := strconv.ParseFloat(text, 64)
	return f, err == nil && strings.Trim(text, "0123456789+-.eE") == "" && !strings.ContainsAny(text, "xX_")
}

// parseBase64 takes both alphabets of RFC 4648, with or without padding.
func parseBase64(text string) (Value, bool) {
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	b, err := encoding.DecodeString(strings.TrimRight(text, "="))
	return Bytes(b), err == nil
}

// As converts a value of a format that has fewer types than LwM2M to the type of its Resource.
func (v Value) As(t Type) (Value, bool) {
	whole := v.Type == Float && v.Float == math.Trunc(v.Float) && math.Abs(v.Float) < 1<<63
	if whole && t != Float && t != None {
		v = Int(int64(v.Float))
	}
	switch {
	case t == None || t == v.Type:
		return v, true
	case t == Float:
		f, ok := v.Number()
		return Real(f), ok
	case t == Integer || t == Time || t == Unsigned:
		integer := v.Type == Integer || v.Type == Time || v.Type == Unsigned
		return Value{Type: t, Int: v.Int}, integer && (v.Int >= 0 || v.Type != Unsigned && t != Unsigned)
	case v.Type == String && t == Objlnk:
		return parsePlain(Objlnk, v.Text)
	}
	return v, false
}

// Record is one value with its place. Without a value it only names a path, or an empty Instance or Resource.
type Record struct {
	Path  Path
	Value Value
	// Time is when the value was current, in SenML's seconds, or 0.
	Time float64
}

// Records are the content of a payload.
type Records []Record

// Get returns the last value at a path.
func (rs Records) Get(p Path) (Value, bool) {
	for _, r := range slices.Backward(rs) {
		if r.Path == p && r.Value.Type != None {
			return r.Value, true
		}
	}
	return Value{}, false
}

// Has reports whether a record lies at or below a path.
func (rs Records) Has(p Path) bool {
	return slices.ContainsFunc(rs, func(r Record) bool { return p.Contains(r.Path) })
}

// Filter returns a new list of the records to keep.
func (rs Records) Filter(keep func(Record) bool) (kept Records) {
	for _, r := range rs {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

// Under returns the records at or below a path.
func (rs Records) Under(p Path) Records {
	return rs.Filter(func(r Record) bool { return p.Contains(r.Path) })
}

// Sort puts the records in the order of their paths.
func (rs Records) Sort() {
	slices.SortStableFunc(rs, func(a, b Record) int { return a.Path.Compare(b.Path) })
}

// Paths returns the distinct paths of the records that reach a level, cut off there.
func (rs Records) Paths(l Level) (paths []Path) {
	for _, r := range rs {
		if r.Path.Level >= l {
			paths = append(paths, r.Path.Up(l))
		}
	}
	slices.SortFunc(paths, Path.Compare)
	return slices.Compact(paths)
}

func (rs Records) String() string {
	const most = 12
	var words []string
	for _, r := range rs[:min(len(rs), most)] {
		words = append(words, strings.TrimSuffix(r.Path.String()+"="+r.Value.String(), "=no value"))
	}
	if len(rs) > most {
		words = append(words, "…")
	}
	return "{" + strings.Join(words, " ") + "}"
}
