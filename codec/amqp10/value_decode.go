package amqp10

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec"
)

// MaxEmptyElements is how many array elements of width zero one frame or message
// may hold. They cost their sender nothing, so no length bounds them.
const MaxEmptyElements = 4096

// DecodeValue reads the value at the start of data, and returns what follows it.
func DecodeValue(data []byte) (v Value, rest []byte, err error) {
	d := decoder{data: data, field: "value"}
	v = d.value()
	return v, d.data, d.err
}

// decoder reads values. It keeps the first fault, and reads on if the fault leaves the layout intact.
type decoder struct {
	data    []byte
	field   string // what is being read, for errors
	err     error
	lost    bool // the layout is broken, and nothing more can be read
	depth   int
	empties int
	texts   strings.Builder
}

// flag records a fault that does not hinder reading.
func (d *decoder) flag(rule, format string, args ...any) {
	if d.err == nil {
		d.err = codec.Errorf(rule, d.field, format, args...)
	}
}

// fail records a fault that ends reading.
func (d *decoder) fail(rule, format string, args ...any) {
	d.flag(rule, format, args...)
	d.lost, d.data = true, nil
}

func (d *decoder) overLimit(what string, limit int) {
	if d.err == nil {
		d.err = fmt.Errorf("%s: more than %d %s is %w", d.field, limit, what, codec.ErrLimit)
	}
	d.lost, d.data = true, nil
}

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.data)) {
		d.truncated()
		return nil
	}
	b := d.data[:n:n]
	d.data = d.data[n:]
	return b
}

func (d *decoder) truncated() {
	d.fail("AMQP10-1.2-2", "a value runs past the end of what holds it")
}

// code reads a constructor's first byte. After a fault it gives null.
func (d *decoder) code() Code {
	if len(d.data) > 0 {
		if c := Code(d.data[0]); c.Type() != 0 {
			d.data = d.data[1:]
			return c
		}
	}
	return d.noCode()
}

func (d *decoder) noCode() Code {
	if len(d.data) == 0 {
		d.truncated()
	} else {
		d.fail("AMQP10-1.2-1", "%#02x is not a format code", d.data[0])
	}
	return CodeNull
}

// bits reads a fixed-width value of up to eight bytes, or a size or count.
func (d *decoder) bits(c Code) uint64 {
	if c.width() == 1 && len(d.data) > 0 {
		n := d.data[0]
		d.data = d.data[1:]
		return uint64(n)
	}
	switch b := d.take(uint64(c.width())); len(b) {
	case 2:
		return uint64(binary.BigEndian.Uint16(b))
	case 4:
		return uint64(binary.BigEndian.Uint32(b))
	case 8:
		return binary.BigEndian.Uint64(b)
	}
	return bit(c == CodeTrue)
}

func (d *decoder) boolean(c Code) bool {
	n := d.bits(c)
	if n > 1 {
		d.flag("AMQP10-1.6.2-1", "a boolean is %#02x", n)
	}
	return n != 0
}

// sized reads a size and that many bytes.
func (d *decoder) sized(c Code) []byte {
	if b := d.data; c.width() == 1 && len(b) > 0 && int(b[0]) < len(b) {
		end := 1 + int(b[0])
		d.data = b[end:]
		return b[1:end:end]
	}
	return d.take(d.bits(c))
}

// variable reads a binary, string or symbol.
func (d *decoder) variable(c Code) []byte {
	b := d.sized(c)
	switch t := c.Type(); {
	case t == TypeBinary || isASCII(b):
	case t == TypeSymbol:
		d.flag("AMQP10-1.6.21-1", "a symbol is not ASCII")
	case !utf8.Valid(b):
		d.flag("AMQP10-1.6.20-1", "a string is not UTF-8")
	}
	return b
}

// text reads a string or symbol. Short ones share an allocation.
func (d *decoder) text(c Code) string {
	const block = 64
	b := d.variable(c)
	if len(b) > d.texts.Cap()-d.texts.Len() {
		d.texts.Reset()
		d.texts.Grow(max(len(b), block))
	}
	d.texts.Write(b)
	return d.texts.String()[d.texts.Len()-len(b):]
}

func isASCII(b []byte) bool {
	var all uint64
	for ; len(b) >= 8; b = b[8:] {
		all |= binary.LittleEndian.Uint64(b)
	}
	for _, c := range b {
		all |= uint64(c)
	}
	return all&0x8080808080808080 == 0
}

func (d *decoder) value() Value { return d.untyped(d.code()) }

// untyped reads what follows the format code c.
func (d *decoder) untyped(c Code) Value {
	switch c.Type() {
	case TypeNull:
		return nil
	case TypeString:
		return String(d.text(c))
	case TypeSymbol:
		return Symbol(d.text(c))
	case TypeBinary:
		return Binary(d.variable(c))
	case TypeBoolean:
		return Boolean(d.boolean(c))
	case TypeList:
		return d.list(c)
	case TypeMap:
		return d.pairs(c, nil)
	case TypeArray:
		return d.array(c)
	case TypeDescribed:
		d.descend()
		v := Described{d.value(), d.value()}
		d.depth--
		return v
	case TypeUUID:
		return UUID(d.sixteen())
	case TypeDecimal128:
		return Decimal128(d.sixteen())
	}
	return d.number(c)
}

func (d *decoder) sixteen() (v [16]byte) {
	copy(v[:], d.take(16))
	return v
}

func (d *decoder) number(c Code) Value {
	n := d.bits(c)
	if c == CodeSmallInt || c == CodeSmallLong {
		n = uint64(int8(n))
	}
	switch c.Type() {
	case TypeUbyte:
		return Ubyte(n)
	case TypeUshort:
		return Ushort(n)
	case TypeUint:
		return Uint(n)
	case TypeUlong:
		return Ulong(n)
	case TypeByte:
		return Byte(n)
	case TypeShort:
		return Short(n)
	case TypeInt:
		return Int(n)
	case TypeLong:
		return Long(n)
	case TypeFloat:
		return Float(math.Float32frombits(uint32(n)))
	case TypeDouble:
		return Double(math.Float64frombits(n))
	case TypeDecimal32:
		return Decimal32(n)
	case TypeDecimal64:
		return Decimal64(n)
	case TypeTimestamp:
		return Timestamp(n)
	}
	if !utf8.ValidRune(rune(n)) {
		d.flag("AMQP10-1.6.16-1", "%#x is not a Unicode character", n)
	}
	return Char(n)
}

func (d *decoder) descend() {
	d.depth++
	if d.depth > codec.MaxDepth {
		d.overLimit("levels of nesting", codec.MaxDepth)
	}
}

// enter narrows the decoder to the content of a list, map or array. It returns the
// count, and what follows the compound, which the caller hands to leave.
func (d *decoder) enter(c Code) (count int, after []byte) {
	d.descend()
	content := d.sized(c)
	after, d.data = d.data, content
	if len(content) < c.width() {
		d.fail(sizeRule(c), "the size of a %s leaves no room for its count", c.Type())
	}
	n := d.bits(c)
	if c.Type() != TypeArray && n > uint64(len(d.data)) {
		d.fail(sizeRule(c), "a %s of %d bytes cannot hold %d items", c.Type(), len(d.data), n)
		return 0, nil
	}
	return int(min(n, math.MaxInt32)), after
}

func (d *decoder) leave(c Code, after []byte) {
	if len(d.data) > 0 {
		d.fail(sizeRule(c), "a %s is %d bytes longer than its items", c.Type(), len(d.data))
	}
	d.depth--
	if !d.lost {
		d.data = after
	}
}

func sizeRule(c Code) string {
	if c.Type() == TypeArray {
		return "AMQP10-1.2.4-1"
	}
	return "AMQP10-1.2.3-1"
}

// room bounds what a count may reserve, as nested compounds could each claim the same bytes.
func room(count int) int { return min(count, 64) }

func (d *decoder) list(c Code) List {
	count, after := d.enter(c)
	l := make(List, 0, room(count))
	for len(l) < count && !d.lost {
		l = append(l, d.value())
	}
	d.leave(c, after)
	return l
}

// enterMap is enter for a map. It returns the number of pairs.
func (d *decoder) enterMap(c Code) (pairs int, after []byte) {
	count, after := d.enter(c)
	if count%2 == 1 {
		d.fail("AMQP10-1.6.23-1", "a map has %d items, an odd number", count)
	}
	return count / 2, after
}

// pairs reads a map, into the storage of m if there is any.
func (d *decoder) pairs(c Code, m Map) Map {
	count, after := d.enterMap(c)
	m = m[:0]
	if m == nil || cap(m) < room(count) {
		m = make(Map, 0, room(count))
	}
	for len(m) < count && !d.lost {
		m = append(m, Pair{d.value(), d.value()})
	}
	d.leave(c, after)
	d.distinct(m)
	return m
}

func (d *decoder) distinct(m Map) {
	if len(m) > 1 && d.err == nil && repeatsKey(m) {
		d.flag("AMQP10-1.6.23-2", "a map has the same key twice")
	}
}

func repeatsKey(m Map) bool {
	const few = 8
	if len(m) <= few {
		for i, p := range m {
			for _, earlier := range m[:i] {
				if Equal(p.Key, earlier.Key) {
					return true
				}
			}
		}
		return false
	}
	seen := make(map[string]struct{}, len(m))
	var key []byte
	for _, p := range m {
		key = AppendValue(key[:0], p.Key)
		seen[string(key)] = struct{}{}
	}
	return len(seen) < len(m)
}

func (d *decoder) array(c Code) Array {
	count, after := d.enter(c)
	if len(d.data) == 0 {
		d.fail(sizeRule(c), "an array has no element constructor")
	}
	var a Array
	for a.Code = d.code(); a.Code == CodeDescribed; a.Code = d.code() {
		a.Descriptors = append(a.Descriptors, d.value())
	}
	if width := a.Code.width(); width == 0 {
		d.empties += min(count, MaxEmptyElements+1)
		if d.empties > MaxEmptyElements {
			d.overLimit("array elements of no width", MaxEmptyElements)
		}
	} else if count > len(d.data)/width {
		d.fail(sizeRule(c), "an array of %d bytes cannot hold %d elements", len(d.data), count)
	}
	a.Items = make([]Value, 0, room(count))
	for len(a.Items) < count && !d.lost {
		a.Items = append(a.Items, d.untyped(a.Code))
	}
	d.leave(c, after)
	return a
}
