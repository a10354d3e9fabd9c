package lwm2m

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/mqdrill/mqdrill/codec"
)

// The options are constants that the library accepts, so neither can fail.
var (
	cborReader, _ = cbor.DecOptions{MaxNestedLevels: codec.MaxDepth}.DecMode()
	cborWriter, _ = cbor.EncOptions{Sort: cbor.SortBytewiseLexical, ShortestFloat: cbor.ShortestFloat16}.EncMode()
)

// parseCBOR reads one item that is a value.
func parseCBOR(item []byte) (Value, bool) {
	var decoded any // CBOR's own type is not known beforehand
	if cborReader.Unmarshal(item, &decoded) != nil {
		return Value{}, false
	}
	switch v := decoded.(type) {
	case uint64:
		if v > math.MaxInt64 {
			return Value{Type: Unsigned, Int: int64(v)}, true
		}
		return Int(int64(v)), true
	case int64:
		return Int(v), true
	case float64:
		return Real(v), true
	case string:
		return Str(v), true
	case []byte:
		return Bytes(v), true
	case bool:
		return Bool(v), true
	case time.Time:
		return Value{Type: Time, Int: v.Unix()}, true
	}
	return Value{}, false
}

func marshal[T int64 | uint64 | float64 | bool | string | []byte | []uint16](v T) []byte {
	item, _ := cborWriter.Marshal(v) // none of these types can fail
	return item
}

func (v Value) cbor() []byte {
	switch v.Type {
	case Integer, Time:
		return marshal(v.Int)
	case Unsigned:
		return marshal(uint64(v.Int))
	case Float:
		return marshal(v.Float)
	case Boolean:
		return marshal(v.Int != 0)
	case Opaque:
		return marshal(append([]byte{}, v.Text...))
	default:
		return marshal(v.Plain())
	}
}

// cborUnsigned is the major type of an unsigned integer, in the top bits of its first byte.
const cborUnsigned = 0

// branch is a key of LwM2M CBOR: one identifier, or an array of several (7.5.4 of Core).
type branch Path

func (b *branch) UnmarshalCBOR(item []byte) (err error) {
	ids := make([]uint16, 1, 4)
	if item[0]>>5 == cborUnsigned {
		err = cborReader.Unmarshal(item, &ids[0])
	} else {
		err = cborReader.Unmarshal(item, &ids)
	}
	*b = branch(At(ids...))
	if err == nil && (len(ids) == 0 || len(ids) > int(ResourceInstanceLevel)) {
		return ErrFormat
	}
	return err
}

func (b branch) MarshalCBOR() ([]byte, error) { return marshal(b.IDs[:b.Level]), nil }

func decodeTree(rs *Records, at Path, item []byte) error {
	var tree map[branch]cbor.RawMessage
	if cborReader.Unmarshal(item, &tree) != nil || tree == nil {
		return codec.Errorf(RuleLwM2MCBOR, at.String(), "is not a CBOR map whose keys are identifiers")
	}
	for _, key := range slices.SortedFunc(maps.Keys(tree), func(a, b branch) int { return Path(a).Compare(Path(b)) }) {
		if key.Level == RootLevel || at.Level+key.Level > ResourceInstanceLevel {
			return codec.Errorf(RuleLwM2MCBOR, at.String(), "has a key that makes no path")
		}
		p := At(slices.Concat(at.IDs[:at.Level], key.IDs[:key.Level])...)
		if v, ok := parseCBOR(tree[key]); ok {
			*rs = append(*rs, Record{Path: p, Value: v})
		} else if err := decodeTree(rs, p, tree[key]); err != nil {
			return err
		}
	}
	return nil
}

func encodeTree(rs Records) ([]byte, error) {
	tree := make(map[branch]cbor.RawMessage, len(rs))
	for _, r := range rs {
		if r.Value.Type != None {
			tree[branch(r.Path)] = r.Value.cbor()
		}
	}
	return cborWriter.Marshal(tree)
}
