package sparkplug

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"
)

// DataType is a Sparkplug datatype.
type DataType uint32

// The datatypes. Those up to Text are the basic ones.
const (
	Unknown DataType = iota
	Int8
	Int16
	Int32
	Int64
	UInt8
	UInt16
	UInt32
	UInt64
	Float
	Double
	Boolean
	String
	DateTime
	Text
	UUID
	DataSetType
	Bytes
	File
	TemplateType
	PropertySetType
	PropertySetListType
	Int8Array
	Int16Array
	Int32Array
	Int64Array
	UInt8Array
	UInt16Array
	UInt32Array
	UInt64Array
	FloatArray
	DoubleArray
	BooleanArray
	StringArray
	DateTimeArray
)

// dataTypes gives each datatype's field, and the size of a number or of an array's element.
var dataTypes = [...]struct {
	name string
	kind Kind
	size int
}{
	{"Unknown", NoValue, 0}, {"Int8", IntValue, 1}, {"Int16", IntValue, 2}, {"Int32", IntValue, 4}, {"Int64", LongValue, 8},
	{"UInt8", IntValue, 1}, {"UInt16", IntValue, 2}, {"UInt32", IntValue, 4}, {"UInt64", LongValue, 8},
	{"Float", FloatValue, 4}, {"Double", DoubleValue, 8}, {"Boolean", BooleanValue, 0}, {"String", StringValue, 0},
	{"DateTime", LongValue, 8}, {"Text", StringValue, 0}, {"UUID", StringValue, 0}, {"DataSet", DataSetValue, 0},
	{"Bytes", BytesValue, 1}, {"File", BytesValue, 1}, {"Template", TemplateValue, 0},
	{"PropertySet", PropertySetValue, 0}, {"PropertySetList", PropertySetsValue, 0},
	{"Int8Array", BytesValue, 1}, {"Int16Array", BytesValue, 2}, {"Int32Array", BytesValue, 4}, {"Int64Array", BytesValue, 8},
	{"UInt8Array", BytesValue, 1}, {"UInt16Array", BytesValue, 2}, {"UInt32Array", BytesValue, 4}, {"UInt64Array", BytesValue, 8},
	{"FloatArray", BytesValue, 4}, {"DoubleArray", BytesValue, 8}, {"BooleanArray", BytesValue, 1}, {"StringArray", BytesValue, 1},
	{"DateTimeArray", BytesValue, 8},
}

func (t DataType) String() string {
	if t > DateTimeArray {
		return "datatype " + strconv.FormatUint(uint64(t), 10)
	}
	return dataTypes[t].name
}

// Kind says which field of a oneof holds a value.
type Kind uint8

// The fields, named as in the schema.
const (
	NoValue Kind = iota
	IntValue
	LongValue
	FloatValue
	DoubleValue
	BooleanValue
	StringValue
	BytesValue
	DataSetValue
	TemplateValue
	PropertySetValue
	PropertySetsValue
	ExtensionValue
)

func (k Kind) String() string {
	return [...]string{
		"no value", "int_value", "long_value", "float_value", "double_value", "boolean_value", "string_value", "bytes_value",
		"dataset_value", "template_value", "propertyset_value", "propertysets_value", "extension_value",
	}[k]
}

// Value is the value of a metric, property, parameter or cell. Its Kind says which other field is in use.
type Value struct {
	Kind     Kind
	Bits     uint64 // a number or a boolean, as on the wire
	Data     string // a string, bytes, a packed array, or an extension's encoding
	DataSet  *DataSet
	Template *Template
	Set      *PropertySet
	List     *PropertySetList
}

// Int returns the value of a datatype of up to 32 bits.
func Int[T ~int | ~int8 | ~int16 | ~int32 | ~uint8 | ~uint16 | ~uint32](n T) Value {
	return Value{Kind: IntValue, Bits: uint64(uint32(n))}
}

// Long returns the value of an Int64, UInt64 or DateTime.
func Long[T ~int | ~int64 | ~uint64](n T) Value { return Value{Kind: LongValue, Bits: uint64(n)} }

// Float32 returns the value of a Float.
func Float32(f float32) Value { return Value{Kind: FloatValue, Bits: uint64(math.Float32bits(f))} }

// Float64 returns the value of a Double.
func Float64(f float64) Value { return Value{Kind: DoubleValue, Bits: math.Float64bits(f)} }

// Bool returns the value of a Boolean.
func Bool(b bool) Value {
	if b {
		return Value{Kind: BooleanValue, Bits: 1}
	}
	return Value{Kind: BooleanValue}
}

// Str returns the value of a String, Text or UUID.
func Str(s string) Value { return Value{Kind: StringValue, Data: s} }

// Blob returns the value of Bytes or a File.
func Blob(b []byte) Value { return Value{Kind: BytesValue, Data: string(b)} }

// Table returns the value of a DataSet.
func Table(d *DataSet) Value { return Value{Kind: DataSetValue, DataSet: d} }

// Structure returns the value of a Template.
func Structure(t *Template) Value { return Value{Kind: TemplateValue, Template: t} }

// Element is what an array of numbers holds. A DateTimeArray holds uint64.
type Element interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// Array packs numbers, little-endian. The standard's examples of FloatArray and DoubleArray contradict its rule; the rule holds.
func Array[T Element](elements ...T) Value {
	packed, _ := binary.Append(nil, binary.LittleEndian, elements) // every Element has a fixed size
	return Blob(packed)
}

// Elements unpacks an array of numbers, and reports whether the bytes are one.
func Elements[T Element](v Value) ([]T, bool) {
	size := binary.Size(T(0))
	elements := make([]T, len(v.Data)/size)
	_, _ = binary.Decode([]byte(v.Data), binary.LittleEndian, elements) // they fit, by their count
	return elements, v.Kind == BytesValue && len(v.Data)%size == 0
}

// Bools packs a BooleanArray: a count, and then the bits from the highest down.
func Bools(elements ...bool) Value {
	packed := make([]byte, 4+(len(elements)+7)/8)
	binary.LittleEndian.PutUint32(packed, uint32(len(elements)))
	for i, b := range elements {
		if b {
			packed[4+i/8] |= 0x80 >> (i % 8)
		}
	}
	return Blob(packed)
}

// Bools unpacks a BooleanArray.
func (v Value) Bools() ([]bool, bool) {
	if !v.Fits(BooleanArray) {
		return nil, false
	}
	elements := make([]bool, v.boolCount())
	for i := range elements {
		elements[i] = v.Data[4+i/8]&(0x80>>(i%8)) != 0
	}
	return elements, true
}

func (v Value) boolCount() uint64 { return uint64(binary.LittleEndian.Uint32([]byte(v.Data[:4]))) }

// Strings packs a StringArray.
func Strings(elements ...string) Value {
	if len(elements) == 0 {
		return Blob(nil)
	}
	return Value{Kind: BytesValue, Data: strings.Join(elements, "\x00") + "\x00"}
}

// Strings unpacks a StringArray.
func (v Value) Strings() ([]string, bool) {
	elements := strings.Split(v.Data, "\x00")
	return elements[:len(elements)-1], v.Fits(StringArray)
}

// IsInteger reports whether the value is in int_value or long_value.
func (v Value) IsInteger() bool { return v.Kind == IntValue || v.Kind == LongValue }

// Fits reports whether the value can be one of that datatype. An integer may be in either integer
// field, as no normative statement assigns one, and a negative one need not have its sign extended.
func (v Value) Fits(t DataType) bool {
	if t == Unknown || t > DateTimeArray || v.Kind == ExtensionValue {
		return true
	}
	switch want := dataTypes[t]; {
	case want.kind == IntValue && v.IsInteger():
		bits := 8 * want.size
		return v.Bits>>bits == 0 || t <= Int32 && (v.Bits>>(bits-1) == math.MaxUint32>>(bits-1) || int64(v.Bits)>>(bits-1) == -1)
	case want.kind == LongValue:
		return v.IsInteger()
	case want.kind != v.Kind:
		return false
	case t == BooleanArray:
		return len(v.Data) >= 4 && v.boolCount() <= 8*uint64(len(v.Data)-4)
	case t == StringArray:
		return v.Data == "" || v.Data[len(v.Data)-1] == 0
	case want.kind == BytesValue:
		return len(v.Data)%want.size == 0
	}
	return true
}
