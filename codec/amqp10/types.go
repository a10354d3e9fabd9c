// Package amqp10 is the wire format of AMQP 1.0 (OASIS, 2012): its type system,
// its frames and performatives, the SASL frames, and message format 0.
//
// [Decode] and [Packet.Append] handle what travels on a connection. A message may
// span frames, so it has a pair of its own: [DecodeMessage] and [Message.Append].
// Decoded binaries alias the input. The encoder picks the shortest encoding of
// each value; [As] and [Raw] choose another.
package amqp10

// Value is a value of the type system (part 1). The null value is nil.
type Value interface{ Type() Type }

// Type is a primitive type, whichever encoding it has.
type Type uint8

// The primitive types of 1.6. The zero Type stands for an undefined format code.
const (
	TypeNull Type = iota + 1
	TypeBoolean
	TypeUbyte
	TypeUshort
	TypeUint
	TypeUlong
	TypeByte
	TypeShort
	TypeInt
	TypeLong
	TypeFloat
	TypeDouble
	TypeDecimal32
	TypeDecimal64
	TypeDecimal128
	TypeChar
	TypeTimestamp
	TypeUUID
	TypeBinary
	TypeString
	TypeSymbol
	TypeList
	TypeMap
	TypeArray
	TypeDescribed
)

var typeNames = [...]string{"undefined", "null", "boolean", "ubyte", "ushort", "uint", "ulong", "byte", "short", "int",
	"long", "float", "double", "decimal32", "decimal64", "decimal128", "char", "timestamp", "uuid", "binary",
	"string", "symbol", "list", "map", "array", "described"}

func (t Type) String() string { return typeNames[t] }

// The scalar types.
type (
	Boolean    bool
	Ubyte      uint8
	Ushort     uint16
	Uint       uint32
	Ulong      uint64
	Byte       int8
	Short      int16
	Int        int32
	Long       int64
	Float      float32
	Double     float64
	Decimal32  uint32 // the bits of an IEEE 754 decimal, as are the next two
	Decimal64  uint64
	Decimal128 [16]byte
	Char       rune
	Timestamp  int64 // milliseconds since 1970
	UUID       [16]byte
	Binary     []byte
	String     string
	Symbol     string
)

// List is a sequence of values of any types.
type List []Value

// Map keeps its pairs in order, which is significant (1.6.23).
type Map []Pair

// Pair is one entry of a map.
type Pair struct{ Key, Value Value }

// Get returns the value under a key, or nil.
func (m Map) Get(key Value) Value {
	for _, p := range m {
		if Equal(p.Key, key) {
			return p.Value
		}
	}
	return nil
}

// Array is a sequence of values that share one constructor.
type Array struct {
	Descriptors []Value // of each element, outermost first, if the elements are described
	Code        Code
	Items       []Value
}

// Described is a value with a descriptor that says what it stands for (1.1.2).
type Described struct{ Descriptor, Value Value }

// Raw is a value that is already encoded, well or badly. The decoder never returns one.
type Raw []byte

// Opt is a field that may be null where null differs from the zero value.
type Opt[T comparable] struct {
	Value T
	Set   bool
}

// Some returns a field that is set.
func Some[T comparable](v T) Opt[T] { return Opt[T]{v, true} }

// Or returns the field's value, or its default if it is null.
func (o Opt[T]) Or(fallback T) T {
	if o.Set {
		return o.Value
	}
	return fallback
}

// TypeOf is [Value.Type] for a value that may be null.
func TypeOf(v Value) Type {
	if v == nil {
		return TypeNull
	}
	return v.Type()
}

func (Boolean) Type() Type    { return TypeBoolean }
func (Ubyte) Type() Type      { return TypeUbyte }
func (Ushort) Type() Type     { return TypeUshort }
func (Uint) Type() Type       { return TypeUint }
func (Ulong) Type() Type      { return TypeUlong }
func (Byte) Type() Type       { return TypeByte }
func (Short) Type() Type      { return TypeShort }
func (Int) Type() Type        { return TypeInt }
func (Long) Type() Type       { return TypeLong }
func (Float) Type() Type      { return TypeFloat }
func (Double) Type() Type     { return TypeDouble }
func (Decimal32) Type() Type  { return TypeDecimal32 }
func (Decimal64) Type() Type  { return TypeDecimal64 }
func (Decimal128) Type() Type { return TypeDecimal128 }
func (Char) Type() Type       { return TypeChar }
func (Timestamp) Type() Type  { return TypeTimestamp }
func (UUID) Type() Type       { return TypeUUID }
func (Binary) Type() Type     { return TypeBinary }
func (String) Type() Type     { return TypeString }
func (Symbol) Type() Type     { return TypeSymbol }
func (List) Type() Type       { return TypeList }
func (Map) Type() Type        { return TypeMap }
func (Array) Type() Type      { return TypeArray }
func (Described) Type() Type  { return TypeDescribed }

// Type returns the type that the first byte announces.
func (r Raw) Type() Type {
	if len(r) == 0 {
		return 0
	}
	return Code(r[0]).Type()
}

// Code is a format code: one encoding of a type. Its upper four bits give the layout (figure 1.5).
type Code uint8

// The format codes of 1.6.
const (
	CodeDescribed  Code = 0x00
	CodeNull       Code = 0x40
	CodeTrue       Code = 0x41
	CodeFalse      Code = 0x42
	CodeUint0      Code = 0x43
	CodeUlong0     Code = 0x44
	CodeList0      Code = 0x45
	CodeUbyte      Code = 0x50
	CodeByte       Code = 0x51
	CodeSmallUint  Code = 0x52
	CodeSmallUlong Code = 0x53
	CodeSmallInt   Code = 0x54
	CodeSmallLong  Code = 0x55
	CodeBoolean    Code = 0x56
	CodeUshort     Code = 0x60
	CodeShort      Code = 0x61
	CodeUint       Code = 0x70
	CodeInt        Code = 0x71
	CodeFloat      Code = 0x72
	CodeChar       Code = 0x73
	CodeDecimal32  Code = 0x74
	CodeUlong      Code = 0x80
	CodeLong       Code = 0x81
	CodeDouble     Code = 0x82
	CodeTimestamp  Code = 0x83
	CodeDecimal64  Code = 0x84
	CodeDecimal128 Code = 0x94
	CodeUUID       Code = 0x98
	CodeVbin8      Code = 0xa0
	CodeStr8       Code = 0xa1
	CodeSym8       Code = 0xa3
	CodeVbin32     Code = 0xb0
	CodeStr32      Code = 0xb1
	CodeSym32      Code = 0xb3
	CodeList8      Code = 0xc0
	CodeMap8       Code = 0xc1
	CodeList32     Code = 0xd0
	CodeMap32      Code = 0xd1
	CodeArray8     Code = 0xe0
	CodeArray32    Code = 0xf0
)

var codeTypes = [256]Type{
	CodeDescribed: TypeDescribed, CodeNull: TypeNull,
	CodeTrue: TypeBoolean, CodeFalse: TypeBoolean, CodeBoolean: TypeBoolean,
	CodeUbyte: TypeUbyte, CodeUshort: TypeUshort, CodeByte: TypeByte, CodeShort: TypeShort,
	CodeUint0: TypeUint, CodeSmallUint: TypeUint, CodeUint: TypeUint,
	CodeUlong0: TypeUlong, CodeSmallUlong: TypeUlong, CodeUlong: TypeUlong,
	CodeSmallInt: TypeInt, CodeInt: TypeInt, CodeSmallLong: TypeLong, CodeLong: TypeLong,
	CodeFloat: TypeFloat, CodeDouble: TypeDouble,
	CodeDecimal32: TypeDecimal32, CodeDecimal64: TypeDecimal64, CodeDecimal128: TypeDecimal128,
	CodeChar: TypeChar, CodeTimestamp: TypeTimestamp, CodeUUID: TypeUUID,
	CodeVbin8: TypeBinary, CodeVbin32: TypeBinary, CodeStr8: TypeString, CodeStr32: TypeString,
	CodeSym8: TypeSymbol, CodeSym32: TypeSymbol,
	CodeList0: TypeList, CodeList8: TypeList, CodeList32: TypeList,
	CodeMap8: TypeMap, CodeMap32: TypeMap, CodeArray8: TypeArray, CodeArray32: TypeArray,
}

// Type returns the type that the code encodes, or 0 if the standard does not define the code.
func (c Code) Type() Type { return codeTypes[c] }

// wide is what the code of a type's 32-bit size adds to that of its 8-bit size.
const wide = 0x10

var widths = [16]uint8{0x5: 1, 0x6: 2, 0x7: 4, 0x8: 8, 0x9: 16, 0xa: 1, 0xb: 4, 0xc: 1, 0xd: 4, 0xe: 1, 0xf: 4}

// width is the size of a fixed-width value, or of the size field of any other.
func (c Code) width() int { return int(widths[c>>4]) }
