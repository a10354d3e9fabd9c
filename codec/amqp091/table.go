package amqp091

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
)

// Value is what a field table holds: one of the types below, an [Array] or a [Table].
type Value interface {
	// appendTo writes the value's type octet and its data.
	appendTo(dst []byte, f Format) []byte
}

// The scalar values. Only the letter has Uint64 and ShortString, and only the
// default dialect has ByteArray (erratum 3).
type (
	Bool        bool
	Int8        int8
	Uint8       uint8
	Int16       int16
	Uint16      uint16
	Int32       int32
	Uint32      uint32
	Int64       int64
	Uint64      uint64
	Float32     float32
	Float64     float64
	ShortString string
	LongString  string
	ByteArray   string
	Timestamp   uint64 // seconds since 1970
	Void        struct{}
	// Decimal is Value divided by ten to the power of Scale.
	Decimal struct {
		Scale uint8
		Value int32
	}
)

// Array is a list of values.
type Array []Value

// Table is a field table, in the order of the wire.
type Table []Field

// Field is an entry of a table.
type Field struct {
	Name  string
	Value Value
}

// Get returns the value of a field, or nil.
func (t Table) Get(name string) Value {
	for _, f := range t {
		if f.Name == name {
			return f.Value
		}
	}
	return nil
}

// With returns a copy of the table in which name has this value.
func (t Table) With(name string, v Value) Table { return append(t.Without(name), Field{name, v}) }

// Without returns a copy of the table that lacks a field.
func (t Table) Without(name string) Table {
	return slices.DeleteFunc(slices.Clone(t), func(f Field) bool { return f.Name == name })
}

// Integer returns the number in a value of any integer type.
func Integer(v Value) (int64, bool) {
	switch v := v.(type) {
	case Int8:
		return int64(v), true
	case Uint8:
		return int64(v), true
	case Int16:
		return int64(v), true
	case Uint16:
		return int64(v), true
	case Int32:
		return int64(v), true
	case Uint32:
		return int64(v), true
	case Int64:
		return int64(v), true
	case Uint64:
		return int64(v), v <= math.MaxInt64
	}
	return 0, false
}

// Equivalent reports whether two values mean the same: the width of an
// integer, the kind of a string and the order of a table do not count.
func Equivalent(a, b Value) bool {
	if n, ok := Integer(a); ok {
		m, ok := Integer(b)
		return ok && n == m
	}
	switch a := a.(type) {
	case ShortString:
		return b == a || b == LongString(a)
	case LongString:
		return b == a || b == ShortString(a)
	case Array:
		b, ok := b.(Array)
		return ok && slices.EqualFunc(a, b, Equivalent)
	case Table:
		b, ok := b.(Table)
		if !ok || len(a) != len(b) {
			return false
		}
		other := make(map[string]Value, len(b))
		for _, f := range b {
			other[f.Name] = f.Value
		}
		return !slices.ContainsFunc(a, func(f Field) bool { return !Equivalent(f.Value, other[f.Name]) })
	}
	return a == b
}

var be = binary.BigEndian

// octetOf picks a type octet on which the dialects differ.
func (f Format) octetOf(letter, amended byte) byte {
	if f.Strict {
		return letter
	}
	return amended
}

func (v Bool) appendTo(b []byte, _ Format) []byte {
	if v {
		return append(b, 't', 1)
	}
	return append(b, 't', 0)
}

func (v Int8) appendTo(b []byte, _ Format) []byte  { return append(b, 'b', byte(v)) }
func (v Uint8) appendTo(b []byte, _ Format) []byte { return append(b, 'B', byte(v)) }
func (v Int16) appendTo(b []byte, f Format) []byte {
	return be.AppendUint16(append(b, f.octetOf('U', 's')), uint16(v))
}
func (v Uint16) appendTo(b []byte, _ Format) []byte {
	return be.AppendUint16(append(b, 'u'), uint16(v))
}
func (v Int32) appendTo(b []byte, _ Format) []byte { return be.AppendUint32(append(b, 'I'), uint32(v)) }
func (v Uint32) appendTo(b []byte, _ Format) []byte {
	return be.AppendUint32(append(b, 'i'), uint32(v))
}
func (v Int64) appendTo(b []byte, f Format) []byte {
	return be.AppendUint64(append(b, f.octetOf('L', 'l')), uint64(v))
}
func (v Uint64) appendTo(b []byte, _ Format) []byte {
	return be.AppendUint64(append(b, 'l'), uint64(v))
}
func (v Float32) appendTo(b []byte, _ Format) []byte {
	return be.AppendUint32(append(b, 'f'), math.Float32bits(float32(v)))
}
func (v Float64) appendTo(b []byte, _ Format) []byte {
	return be.AppendUint64(append(b, 'd'), math.Float64bits(float64(v)))
}
func (v Decimal) appendTo(b []byte, _ Format) []byte {
	return be.AppendUint32(append(b, 'D', v.Scale), uint32(v.Value))
}
func (v ShortString) appendTo(b []byte, _ Format) []byte {
	return appendShort(append(b, 's'), string(v))
}
func (v LongString) appendTo(b []byte, _ Format) []byte { return appendLong(append(b, 'S'), string(v)) }
func (v ByteArray) appendTo(b []byte, _ Format) []byte  { return appendLong(append(b, 'x'), string(v)) }
func (v Timestamp) appendTo(b []byte, _ Format) []byte {
	return be.AppendUint64(append(b, 'T'), uint64(v))
}
func (Void) appendTo(b []byte, _ Format) []byte    { return append(b, 'V') }
func (t Table) appendTo(b []byte, f Format) []byte { return f.AppendTable(append(b, 'F'), t) }

func (a Array) appendTo(b []byte, f Format) []byte {
	b = append(b, 'A', 0, 0, 0, 0)
	start := len(b)
	for _, v := range a {
		b = v.appendTo(b, f)
	}
	be.PutUint32(b[start-4:], uint32(len(b)-start))
	return b
}

// AppendTable writes a table, with its length, after dst.
func (f Format) AppendTable(dst []byte, t Table) []byte {
	dst = append(dst, 0, 0, 0, 0)
	start := len(dst)
	for _, field := range t {
		dst = field.Value.appendTo(appendShort(dst, field.Name), f)
	}
	be.PutUint32(dst[start-4:], uint32(len(dst)-start))
	return dst
}

// DecodeFields reads a table that has no length before it, as the AMQPLAIN mechanism sends one.
func (f Format) DecodeFields(data string) (Table, error) {
	d := newDecoder(f, appendLong(nil, data), RuleTable)
	t := d.table("response", 0)
	return t, d.finish()
}

// open reads the length of a table or an array, and returns how much of the payload lies after it.
func (d *decoder) open(field string, depth int) (after int) {
	n := d.Uint32(field)
	if uint64(n) > uint64(len(d.Data)) {
		d.Bytes(field, -1)
		return 0
	}
	after = len(d.Data) - int(n)
	if depth > codec.MaxDepth {
		d.fail(fmt.Errorf("a table nested over %d deep is %w", codec.MaxDepth, codec.ErrLimit))
		d.Bytes(field, int(n))
	}
	return after
}

func (d *decoder) close(field string, after int) {
	if len(d.Data) < after {
		d.fail(codec.Errorf(RuleTable, field, "has a value that runs past its length"))
	}
}

func (d *decoder) table(field string, depth int) Table {
	var t Table
	after := d.open(field, depth)
	for len(d.Data) > after && d.err == nil {
		if t == nil {
			t = make(Table, 0, 4)
		}
		t = append(t, Field{d.shortString(field), d.value(field, depth)})
	}
	d.close(field, after)
	if name, twice := t.duplicate(); twice {
		d.fail(codec.Errorf(RuleDuplicateField, field, "holds %s twice", codec.Brief(name)))
	}
	return t
}

func (t Table) duplicate() (string, bool) {
	const few = 12 // up to here, comparing every pair is quicker than a map
	if len(t) <= few {
		for i, f := range t {
			if t[:i].Get(f.Name) != nil {
				return f.Name, true
			}
		}
		return "", false
	}
	seen := make(map[string]bool, len(t))
	for _, f := range t {
		if seen[f.Name] {
			return f.Name, true
		}
		seen[f.Name] = true
	}
	return "", false
}

// value reads the letter's U and L in both dialects, since the errata give them no other meaning.
func (d *decoder) value(field string, depth int) Value {
	switch kind := d.Uint8(field); {
	case kind == 'S':
		return LongString(d.longString(field))
	case kind == 't':
		return Bool(d.Uint8(field) != 0)
	case kind == 'b':
		return Int8(d.Uint8(field))
	case kind == 'B':
		return Uint8(d.Uint8(field))
	case kind == 's' && d.strict:
		return ShortString(d.shortString(field))
	case kind == 's', kind == 'U':
		return Int16(d.Uint16(field))
	case kind == 'u':
		return Uint16(d.Uint16(field))
	case kind == 'I':
		return Int32(d.Uint32(field))
	case kind == 'i':
		return Uint32(d.Uint32(field))
	case kind == 'l' && d.strict:
		return Uint64(d.Uint64(field))
	case kind == 'l', kind == 'L':
		return Int64(d.Uint64(field))
	case kind == 'f':
		return Float32(math.Float32frombits(d.Uint32(field)))
	case kind == 'd':
		return Float64(math.Float64frombits(d.Uint64(field)))
	case kind == 'D':
		return Decimal{d.Uint8(field), int32(d.Uint32(field))}
	case kind == 'T':
		return Timestamp(d.Uint64(field))
	case kind == 'x' && !d.strict:
		return ByteArray(d.longString(field))
	case kind == 'F':
		return d.table(field, depth+1)
	case kind == 'A':
		var a Array
		after := d.open(field, depth+1)
		for len(d.Data) > after && d.err == nil {
			a = append(a, d.value(field, depth+1))
		}
		d.close(field, after)
		return a
	case kind != 'V':
		d.fail(codec.Errorf(RuleTable, field, "holds a value of the unknown type 0x%02X", kind))
	}
	return Void{}
}
