package lwm2m

import (
	"encoding/binary"
	"math"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec"
)

// The kinds of TLV, in the top bits of the Type byte (6.4.3).
const (
	tlvInstance = iota
	tlvResourceInstance
	tlvMultiple
	tlvResource
)

// nextTLV cuts one entry off the data.
func nextTLV(data []byte) (kind byte, id uint16, value, rest []byte, err error) {
	idSize, lengthSize := 1+int(data[0]>>5&1), int(data[0]>>3&3)
	header := 1 + idSize + lengthSize
	if len(data) < header {
		return 0, 0, nil, nil, codec.Errorf(RuleTLV, "TLV", "ends within a header")
	}
	n := int(data[0] & 7)
	if lengthSize > 0 {
		n = int(bigEndian(data[1+idSize : header]))
	}
	if n > len(data)-header {
		return 0, 0, nil, nil, codec.Errorf(RuleTLV, "Length", "is %d, and %d bytes follow", n, len(data)-header)
	}
	return data[0] >> 6, uint16(bigEndian(data[1 : 1+idSize])), data[header : header+n], data[header+n:], nil
}

func bigEndian(b []byte) (n uint64) {
	for _, c := range b {
		n = n<<8 | uint64(c)
	}
	return n
}

func (m Model) decodeTLV(at Path, payload []byte) (Records, error) {
	if at.Level == RootLevel {
		return nil, codec.Errorf(RuleTLV, "TLV", "cannot name an Object")
	}
	rs := make(Records, 0, min(len(payload)/4+1, 64))
	return m.readTLVs(rs, at, false, payload)
}

// readTLVs reads the entries within a path: that of the request, or if nested that of the entry around them.
func (m Model) readTLVs(rs Records, within Path, nested bool, data []byte) (Records, error) {
	for len(data) > 0 {
		kind, id, value, rest, err := nextTLV(data)
		data = rest
		if err != nil {
			return nil, err
		}
		level := [...]Level{InstanceLevel, ResourceInstanceLevel, ResourceLevel, ResourceLevel}[kind]
		parent := within.Up(level - 1)
		if !nested && parent.Level == ObjectLevel && level == ResourceLevel {
			parent = parent.Child(MaxID) // a Create that names no Instance
		}
		if parent.Level != level-1 || nested && parent != within {
			return nil, codec.Errorf(RuleTLV, "Type", "is %02b, which cannot stand within %v", kind, within)
		}
		p := parent.Child(id)
		def, known := m.Resource(p)
		switch container := kind == tlvInstance || kind == tlvMultiple; {
		case known && kind == tlvResource && def.Is(Multiple):
			return nil, codec.Errorf(RuleMultipleTLV, p.String(), "is a Multiple Resource, and is written as a single one")
		case known && kind != tlvResource && !def.Is(Multiple):
			return nil, codec.Errorf(RuleTLV, p.String(), "is a single Resource, and is written as a multiple one")
		case container && len(value) > 0:
			rs, err = m.readTLVs(rs, p, true, value)
			if err != nil {
				return nil, err
			}
		case container:
			rs = append(rs, Record{Path: p})
		default:
			v, ok := parseBinary(def.Type, value)
			if !ok {
				return nil, mistyped(p, def.Type, "bytes of another length or form")
			}
			rs = append(rs, Record{Path: p, Value: v})
		}
	}
	return rs, nil
}

func parseBinary(t Type, b []byte) (Value, bool) {
	n := len(b)
	switch t {
	case String:
		return Str(string(b)), utf8.Valid(b)
	case Integer, Time, Unsigned:
		if n != 1 && n != 2 && n != 4 && n != 8 {
			return Value{}, false
		}
		v := Value{Type: t, Int: int64(bigEndian(b))}
		if unused := 64 - 8*n; t != Unsigned {
			v.Int = v.Int << unused >> unused
		}
		return v, true
	case Float:
		if n == 4 {
			return Real(float64(math.Float32frombits(uint32(bigEndian(b))))), true
		}
		return Real(math.Float64frombits(bigEndian(b))), n == 8
	case Boolean:
		return Bool(bigEndian(b) == 1), n == 1 && b[0] <= 1
	case Objlnk:
		return Value{Type: t, Int: int64(bigEndian(b))}, n == 4
	default:
		return Bytes(b), true
	}
}

// appendBinary writes a value in the fewest bytes that hold it.
func (v Value) appendBinary(dst []byte) []byte {
	size, bits := 1, uint64(v.Int)
	switch v.Type {
	case Integer, Time:
		for size < 8 && v.Int != v.Int<<(64-8*size)>>(64-8*size) {
			size *= 2
		}
	case Unsigned:
		for size < 8 && bits>>(8*size) != 0 {
			size *= 2
		}
	case Float:
		size, bits = 8, math.Float64bits(v.Float)
		if float64(float32(v.Float)) == v.Float {
			size, bits = 4, uint64(math.Float32bits(float32(v.Float)))
		}
	case Objlnk:
		size = 4
	case Boolean:
	default:
		return append(dst, v.Text...)
	}
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], bits)
	return append(dst, b[8-size:]...)
}

// appendTLV writes the entries below a level. At the top, a Resource or a Resource Instance is written itself.
func appendTLV(dst []byte, above Level, rs Records, top bool) []byte {
	level := above + 1
	if top && above >= ResourceLevel {
		level = above
	}
	for len(rs) > 0 {
		p, n := rs[0].Path.Up(level), 1
		for n < len(rs) && p.Level == level && level < ResourceInstanceLevel && p.Contains(rs[n].Path) && rs[n].Path != p {
			n++
		}
		group, start := rs[:n], len(dst)
		rs = rs[n:]
		kind := byte(tlvInstance)
		switch {
		case p.Level < level:
			continue
		case level == ResourceInstanceLevel:
			kind, dst = tlvResourceInstance, group[0].Value.appendBinary(dst)
		case level == ResourceLevel && group[0].Path == p && group[0].Value.Type != None:
			kind, dst = tlvResource, group[0].Value.appendBinary(dst)
		case level == ResourceLevel:
			kind, dst = tlvMultiple, appendTLV(dst, level, group, false)
		default:
			dst = appendTLV(dst, level, group, false)
			if p.Instance() == MaxID {
				continue
			}
		}
		dst = insertHeader(dst, start, kind, p.IDs[level-1])
	}
	return dst
}

// insertHeader puts an entry's header before its value, which is dst[start:].
func insertHeader(dst []byte, start int, kind byte, id uint16) []byte {
	n := len(dst) - start
	header := append(make([]byte, 0, 6), kind<<6)
	if id > 0xff {
		header[0] |= 1 << 5
		header = append(header, byte(id>>8))
	}
	header = append(header, byte(id))
	if n < 8 {
		header[0] |= byte(n)
	}
	for shift := 16; shift >= 0 && n >= 8; shift -= 8 {
		if n>>shift != 0 {
			header[0] += 1 << 3
			header = append(header, byte(n>>shift))
		}
	}
	dst = append(dst, header...)
	copy(dst[start+len(header):], dst[start:start+n])
	copy(dst[start:], header)
	return dst
}
