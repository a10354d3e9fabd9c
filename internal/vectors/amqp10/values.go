// Package amqp10 holds golden AMQP 1.0 values, frames and messages, worked out from the
// standard, and the generator that fuzzing draws on.
package amqp10

import (
	"math"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/vectors"
)

func shortest(name, literal string, v wire.Value) vectors.Golden[wire.Value] {
	return vectors.Legal(name, codec.Client, vectors.Hex(literal), v)
}

func longer(name, literal string, v wire.Value) vectors.Golden[wire.Value] {
	return vectors.Alternative(name, codec.Client, vectors.Hex(literal), v)
}

func badValue(name, literal, rule string) vectors.Golden[wire.Value] {
	return vectors.Illegal[wire.Value](name, codec.Client, vectors.Hex(literal), "AMQP10-"+rule)
}

// Values returns each encoding of each type (1.6), and each way to get one wrong.
func Values() []vectors.Golden[wire.Value] {
	const count = "000102030405060708090a0b0c0d0e0f"
	sixteen := [16]byte(vectors.Hex(count))
	x255, x256 := strings.Repeat("x", 255), strings.Repeat("x", 256)
	one := []wire.Value{wire.Uint(1)}
	return []vectors.Golden[wire.Value]{
		shortest("null", "40", nil),
		shortest("true", "41", wire.Boolean(true)),
		shortest("false", "42", wire.Boolean(false)),
		longer("boolean-true", "56 01", wire.Boolean(true)),
		longer("boolean-false", "56 00", wire.Boolean(false)),
		shortest("ubyte", "50 ff", wire.Ubyte(255)),
		shortest("ushort", "60 ff fe", wire.Ushort(65534)),
		shortest("uint0", "43", wire.Uint(0)),
		shortest("smalluint", "52 ff", wire.Uint(255)),
		shortest("uint", "70 00000100", wire.Uint(256)),
		longer("uint-holding-zero", "70 00000000", wire.Uint(0)),
		shortest("ulong0", "44", wire.Ulong(0)),
		shortest("smallulong", "53 80", wire.Ulong(128)),
		shortest("ulong", "80 ffffffffffffffff", wire.Ulong(math.MaxUint64)),
		shortest("byte", "51 80", wire.Byte(-128)),
		shortest("short", "61 8000", wire.Short(-32768)),
		shortest("smallint", "54 80", wire.Int(-128)),
		shortest("int", "71 00000080", wire.Int(128)),
		longer("int-holding-minus-one", "71 ffffffff", wire.Int(-1)),
		shortest("smalllong", "55 ff", wire.Long(-1)),
		shortest("long", "81 ffffffffffffff7f", wire.Long(-129)),
		shortest("float", "72 3fc00000", wire.Float(1.5)),
		shortest("double", "82 c004000000000000", wire.Double(-2.5)),
		shortest("decimal32", "74 32800001", wire.Decimal32(0x32800001)),
		shortest("decimal64", "84 31c0000000000001", wire.Decimal64(0x31c0000000000001)),
		shortest("decimal128", "94"+count, wire.Decimal128(sixteen)),
		shortest("char", "73 0001f600", wire.Char(0x1f600)),
		shortest("timestamp", "83 0000013167adb8a1", wire.Timestamp(1311704463521)),
		shortest("uuid", "98"+count, wire.UUID(sixteen)),
		shortest("vbin8", "a0 02 00ff", wire.Binary{0, 0xff}),
		longer("vbin32", "b0 00000001 00", wire.Binary{0}),
		shortest("str8", "a1 03 e282ac", wire.String("€")),
		shortest("str8-empty", "a1 00", wire.String("")),
		shortest("str8-longest", "a1 ff '"+x255+"'", wire.String(x255)),
		shortest("str32", "b1 00000100 '"+x256+"'", wire.String(x256)),
		shortest("sym8", "a3 02 'ab'", wire.Symbol("ab")),
		longer("sym32", "b3 00000002 'ab'", wire.Symbol("ab")),
		shortest("list0", "45", wire.List{}),
		longer("list8-empty", "c0 01 00", wire.List{}),
		shortest("list8", "c0 05 03 40 41 5201", wire.List{nil, wire.Boolean(true), wire.Uint(1)}),
		longer("list32", "d0 00000006 00000001 5201", wire.List(one)),
		shortest("map8-empty", "c1 01 00", wire.Map{}),
		shortest("map8", "c1 09 04 a101'b' 41 a101'a' 40", wire.Map{{Key: wire.String("b"), Value: wire.Boolean(true)}, {Key: wire.String("a")}}),
		shortest("map8-keys-differ-in-type", "c1 07 04 5201 40 5301 40", wire.Map{{Key: wire.Uint(1)}, {Key: wire.Ulong(1)}}),
		longer("map32", "d1 00000006 00000002 43 40", wire.Map{{Key: wire.Uint(0)}}),
		shortest("array8", "e0 06 01 70 00000001", wire.Array{Code: wire.CodeUint, Items: one}),
		shortest("array8-empty", "e0 02 00 a3", wire.Array{Code: wire.CodeSym8}),
		shortest("array8-no-width", "e0 02 02 41", wire.Array{Code: wire.CodeTrue, Items: []wire.Value{wire.Boolean(true), wire.Boolean(true)}}),
		shortest("array8-of-lists", "e0 06 01 c0 03 01 5201", wire.Array{Code: wire.CodeList8, Items: []wire.Value{wire.List(one)}}),
		shortest("array8-described", "e0 09 01 00 a303'a:b' 52 01", wire.Array{Descriptors: []wire.Value{wire.Symbol("a:b")}, Code: wire.CodeSmallUint, Items: one}),
		longer("array32", "f0 00000006 00000001 52 01", wire.Array{Code: wire.CodeSmallUint, Items: one}),
		shortest("described", "00 a303'a:b' a101'c'", wire.Described{Descriptor: wire.Symbol("a:b"), Value: wire.String("c")}),
		shortest("described-twice", "00 80 0000000100000001 00 a303'a:b' 40",
			wire.Described{Descriptor: wire.Ulong(1<<32 | 1), Value: wire.Described{Descriptor: wire.Symbol("a:b")}}),

		badValue("reserved-code", "46", "1.2-1"),
		badValue("no-code", "01", "1.2-1"),
		badValue("short-uint", "70 0000", "1.2-2"),
		badValue("short-string", "b1 ffffffff 'a'", "1.2-2"),
		badValue("list-without-count", "c0 00", "1.2.3-1"),
		badValue("list-count-too-high", "d0 00000005 ffffffff 40", "1.2.3-1"),
		badValue("list-count-too-low", "c0 03 01 40 40", "1.2.3-1"),
		badValue("array-without-constructor", "e0 01 00", "1.2.4-1"),
		badValue("array-count-too-high", "f0 00000006 ffffffff 50 01", "1.2.4-1"),
		badValue("array-count-too-low", "e0 04 01 50 01 02", "1.2.4-1"),
		badValue("boolean-two", "56 02", "1.6.2-1"),
		badValue("char-surrogate", "73 0000d800", "1.6.16-1"),
		badValue("char-too-high", "73 00110000", "1.6.16-1"),
		badValue("string-overlong", "a1 02 c080", "1.6.20-1"),
		badValue("symbol-not-ascii", "a3 02 c3a9", "1.6.21-1"),
		badValue("map-odd", "c1 02 01 40", "1.6.23-1"),
		badValue("map-key-twice", "c1 0a 04 5201 40 7000000001 41", "1.6.23-2"),
	}
}
