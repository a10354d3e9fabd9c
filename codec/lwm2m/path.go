// Package lwm2m reads and writes what Lightweight M2M 1.0 to 1.2 carries in CoAP
// messages: paths, operations, registrations, attributes, and resource values in
// the text, opaque, TLV, JSON, CBOR, SenML and LwM2M CBOR formats.
//
// TLV and text do not say what type a value has, so payloads are read through a
// [Model] of the objects. [Core] holds objects 0 to 7.
package lwm2m

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// MaxID is no identifier. As an Object Instance ID in a Create, it leaves the choice to the client.
const MaxID = 65535

// Level is how deep a path reaches.
type Level uint8

// The levels of the resource model.
const (
	RootLevel Level = iota
	ObjectLevel
	InstanceLevel
	ResourceLevel
	ResourceInstanceLevel
)

// Path names an Object, an Object Instance, a Resource or a Resource Instance. The zero Path is "/".
type Path struct {
	IDs   [4]uint16
	Level Level
}

// At returns the path with these identifiers, of which there are at most four.
func At(ids ...uint16) (p Path) {
	p.Level = Level(copy(p.IDs[:], ids))
	return p
}

// ParsePath reads a path such as "/3/0/9". The slashes at its ends are optional.
func ParsePath(text string) (p Path, err error) {
	rest := strings.TrimSuffix(strings.TrimPrefix(text, "/"), "/")
	if rest == "" {
		return p, nil
	}
	for segment := range strings.SplitSeq(rest, "/") {
		id, ok := parseID(segment)
		if !ok || p.Level == ResourceInstanceLevel {
			return Path{}, fmt.Errorf("%.40q is not a path of up to four numbers, such as /3/0/9", text)
		}
		p = p.Child(id)
	}
	return p, nil
}

func parseID[T string | []byte](segment T) (uint16, bool) {
	n := 0
	for i := range len(segment) {
		if c := segment[i]; c < '0' || c > '9' || i > 4 || i == 1 && n == 0 {
			return 0, false
		}
		n = n*10 + int(segment[i]-'0')
	}
	return uint16(n), len(segment) > 0 && n <= MaxID
}

// cutRoot splits a name into its alternate path, which has no numbers (8.2.2), and the rest.
func cutRoot(name string) (root, rest string) {
	rest = name
	for len(rest) > 1 && rest[0] == '/' {
		segment, _, _ := strings.Cut(rest[1:], "/")
		if strings.Trim(segment, "0123456789") == "" {
			break
		}
		rest = rest[1+len(segment):]
	}
	return name[:len(name)-len(rest)], rest
}

// Object returns the Object ID.
func (p Path) Object() uint16 { return p.IDs[0] }

// Instance returns the Object Instance ID.
func (p Path) Instance() uint16 { return p.IDs[1] }

// Resource returns the Resource ID.
func (p Path) Resource() uint16 { return p.IDs[2] }

// Child returns the path one level down.
func (p Path) Child(id uint16) Path {
	if p.Level < ResourceInstanceLevel {
		p.IDs[p.Level] = id
		p.Level++
	}
	return p
}

// Up returns the path cut off at a level.
func (p Path) Up(l Level) Path { return At(p.IDs[:min(l, p.Level)]...) }

// Contains reports whether other is p or lies below it.
func (p Path) Contains(other Path) bool { return other.Up(p.Level) == p }

// Compare orders paths as a walk of the tree meets them.
func (p Path) Compare(other Path) int {
	return cmp.Or(slices.Compare(p.IDs[:], other.IDs[:]), cmp.Compare(p.Level, other.Level))
}

func (p Path) String() string { return "/" + p.below(RootLevel) }

// below returns the identifiers after a level, as "0/9".
func (p Path) below(l Level) string {
	out := make([]byte, 0, 24)
	for i := l; i < p.Level; i++ {
		if i > l {
			out = append(out, '/')
		}
		out = strconv.AppendUint(out, uint64(p.IDs[i]), 10)
	}
	return string(out)
}

// MarshalText writes the path as [Path.String] does.
func (p Path) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText is [ParsePath].
func (p *Path) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePath(string(text))
	return err
}
