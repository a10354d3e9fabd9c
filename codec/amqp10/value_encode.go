package amqp10

import (
	"bytes"
	"encoding/binary"
	"math"
)

// AppendValue appends the shortest encoding of v.
func AppendValue(b []byte, v Value) []byte {
	switch v := v.(type) {
	case nil:
		return append(b, byte(CodeNull))
	case String:
		return appendVariable(b, CodeStr8, v)
	case Symbol:
		return appendVariable(b, CodeSym8, v)
	case Binary:
		return appendVariable(b, CodeVbin8, v)
	case Map:
		return appendMap(b, v)
	case List:
		return appendList(b, v)
	case Array:
		return closeCompound(appendElements(openCompound(b, CodeArray8), v), len(b), len(v.Items))
	case Described:
		return AppendValue(AppendValue(append(b, byte(CodeDescribed)), v.Descriptor), v.Value)
	case Raw:
		return append(b, v...)
	case UUID:
		return append(append(b, byte(CodeUUID)), v[:]...)
	case Decimal128:
		return append(append(b, byte(CodeDecimal128)), v[:]...)
	}
	return appendNumber(b, v.Type(), bitsOf(v))
}

// As encodes v under a format code of the caller's choice. What does not fit the code is cut.
func As(code Code, v Value) Raw { return appendUntyped([]byte{byte(code)}, code, v) }

// Wide encodes v, and every value within it, in the longest encoding of its type.
func Wide(v Value) Raw {
	switch v := v.(type) {
	case Raw:
		return v
	case Described:
		return AppendValue(nil, Described{Wide(v.Descriptor), Wide(v.Value)})
	case List:
		items := make(List, len(v))
		for i := range v {
			items[i] = Wide(v[i])
		}
		return As(CodeList32, items)
	case Map:
		pairs := make(Map, len(v))
		for i := range v {
			pairs[i] = Pair{Wide(v[i].Key), Wide(v[i].Value)}
		}
		return As(CodeMap32, pairs)
	}
	return As(longest[TypeOf(v)], v)
}

// longest is each type's most general encoding, which has the highest of its codes.
var longest = func() (codes [TypeDescribed + 1]Code) {
	for code, t := range codeTypes {
		codes[t] = Code(code)
	}
	return codes
}()

// Equal reports whether two values have the same type and content, whatever their encodings.
func Equal(a, b Value) bool {
	if TypeOf(a) != TypeOf(b) {
		return false
	}
	switch a.(type) {
	case String, Symbol, Ulong:
		if _, raw := b.(Raw); !raw {
			return a == b
		}
	}
	return bytes.Equal(AppendValue(nil, a), AppendValue(nil, b))
}

// appendUntyped appends what follows a constructor, as an array's element has it.
func appendUntyped(b []byte, code Code, v Value) []byte {
	var content []byte
	count := -1
	switch v := v.(type) {
	case Raw:
		return append(b, v...)
	case UUID:
		return append(b, v[:]...)
	case Decimal128:
		return append(b, v[:]...)
	case Binary:
		content = v
	case String:
		content = []byte(v)
	case Symbol:
		content = []byte(v)
	case List:
		content, count = appendItems(nil, v), len(v)
	case Map:
		content, count = appendPairs(nil, v), 2*len(v)
	case Array:
		content, count = appendElements(nil, v), len(v.Items)
	default:
		return appendBits(b, code.width(), bitsOf(v))
	}
	width := code.width()
	if count < 0 {
		return append(appendBits(b, width, uint64(len(content))), content...)
	}
	b = appendBits(b, width, uint64(width+len(content)))
	return append(appendBits(b, width, uint64(count)), content...)
}

// bitsOf returns a fixed-width value as an unsigned number, signed ones sign-extended.
func bitsOf(v Value) uint64 {
	switch v := v.(type) {
	case Boolean:
		return bit(bool(v))
	case Ubyte:
		return uint64(v)
	case Ushort:
		return uint64(v)
	case Uint:
		return uint64(v)
	case Ulong:
		return uint64(v)
	case Byte:
		return uint64(v)
	case Short:
		return uint64(v)
	case Int:
		return uint64(v)
	case Long:
		return uint64(v)
	case Float:
		return uint64(math.Float32bits(float32(v)))
	case Double:
		return math.Float64bits(float64(v))
	case Decimal32:
		return uint64(v)
	case Decimal64:
		return uint64(v)
	case Char:
		return uint64(v)
	case Timestamp:
		return uint64(v)
	}
	return 0
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// appendNumber appends the shortest encoding of a fixed-width value of up to eight bytes.
func appendNumber(b []byte, t Type, bits uint64) []byte {
	small := int64(bits) == int64(int8(bits))
	switch {
	case t == TypeBoolean:
		return append(b, byte(CodeFalse)-byte(bits))
	case t == TypeUint && bits == 0:
		return append(b, byte(CodeUint0))
	case t == TypeUlong && bits == 0:
		return append(b, byte(CodeUlong0))
	case t == TypeUint && bits <= math.MaxUint8:
		return append(b, byte(CodeSmallUint), byte(bits))
	case t == TypeUlong && bits <= math.MaxUint8:
		return append(b, byte(CodeSmallUlong), byte(bits))
	case t == TypeInt && small:
		return append(b, byte(CodeSmallInt), byte(bits))
	case t == TypeLong && small:
		return append(b, byte(CodeSmallLong), byte(bits))
	}
	code := longest[t]
	return appendBits(append(b, byte(code)), code.width(), bits)
}

func appendBits(b []byte, width int, bits uint64) []byte {
	switch width {
	case 1:
		return append(b, byte(bits))
	case 2:
		return binary.BigEndian.AppendUint16(b, uint16(bits))
	case 4:
		return binary.BigEndian.AppendUint32(b, uint32(bits))
	case 8:
		return binary.BigEndian.AppendUint64(b, bits)
	}
	return b
}

func appendVariable[T ~string | ~[]byte](b []byte, short Code, v T) []byte {
	if len(v) <= math.MaxUint8 {
		return append(append(b, byte(short), byte(len(v))), v...)
	}
	return append(binary.BigEndian.AppendUint32(append(b, byte(short+wide)), uint32(len(v))), v...)
}

func appendList(b []byte, l List) []byte {
	return closeCompound(appendItems(openCompound(b, CodeList8), l), len(b), len(l))
}

func appendMap(b []byte, m Map) []byte {
	return closeCompound(appendPairs(openCompound(b, CodeMap8), m), len(b), 2*len(m))
}

func appendItems(b []byte, l List) []byte {
	for _, v := range l {
		b = AppendValue(b, v)
	}
	return b
}

func appendPairs(b []byte, m Map) []byte {
	for _, p := range m {
		b = AppendValue(AppendValue(b, p.Key), p.Value)
	}
	return b
}

func appendElements(b []byte, a Array) []byte {
	for _, d := range a.Descriptors {
		b = AppendValue(append(b, byte(CodeDescribed)), d)
	}
	b = append(b, byte(a.Code))
	for _, v := range a.Items {
		b = appendUntyped(b, a.Code, v)
	}
	return b
}

// shortHead is the length of the constructor, size and count of an 8-bit list, map or array.
const shortHead = 3

// openCompound starts a list, map or array in its 8-bit form.
func openCompound(b []byte, short Code) []byte { return append(b, byte(short), 0, 0) }

// closeCompound fills in the size and count of the compound at start, and widens it if need be.
func closeCompound(b []byte, start, count int) []byte {
	const longHead = 9
	n := len(b) - start - shortHead
	switch {
	case count == 0 && Code(b[start]) == CodeList8:
		return append(b[:start], byte(CodeList0))
	case n < math.MaxUint8 && count <= math.MaxUint8:
		b[start+1], b[start+2] = byte(n+1), byte(count)
		return b
	}
	b = append(b, make([]byte, longHead-shortHead)...)
	copy(b[start+longHead:], b[start+shortHead:])
	b[start] += wide
	binary.BigEndian.PutUint32(b[start+1:], uint32(n+4))
	binary.BigEndian.PutUint32(b[start+5:], uint32(count))
	return b
}
