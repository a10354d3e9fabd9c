// Package vectors holds what the protocols' test material has in common: golden
// packets worked out from the standards, and the generators that fuzzing draws on.
package vectors

import (
	"encoding/hex"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// Vector is one packet with a known meaning.
type Vector struct {
	Name  string // a slug, unique among the suite's vectors
	From  codec.Side
	Bytes []byte
	// Rule is the requirement that the packet breaks, or "" if it is legal.
	Rule string
	// Alternative marks a legal packet that our encoder writes in another way.
	Alternative bool
	// Scheme is set where the packet is not in the suite's usual format, as with "coap+tcp".
	Scheme string
}

// Golden is a vector together with the packet that it decodes to, if it is legal.
type Golden[P any] struct {
	Vector
	Packet P
}

// Source gives a suite's vectors. Most commands need none, so they are built when they are asked for.
type Source func() []Vector

// All returns the vectors. A nil source has none.
func (s Source) All() []Vector {
	if s == nil {
		return nil
	}
	return s()
}

// Plain is the source of some vectors, without their decoded packets.
func Plain[P any](golden []Golden[P]) Source {
	return func() []Vector {
		plain := make([]Vector, len(golden))
		for i, g := range golden {
			plain[i] = g.Vector
		}
		return plain
	}
}

// Built is [Plain] for vectors that a function builds.
func Built[P any](build func() []Golden[P]) Source {
	return func() []Vector { return Plain(build())() }
}

// Legal returns a vector that decodes to packet and encodes back to data.
func Legal[P any](name string, from codec.Side, data []byte, packet P) Golden[P] {
	return Golden[P]{Vector{Name: name, From: from, Bytes: data}, packet}
}

// Alternative returns a legal vector that our encoder writes in another way.
func Alternative[P any](name string, from codec.Side, data []byte, packet P) Golden[P] {
	return Golden[P]{Vector{Name: name, From: from, Bytes: data, Alternative: true}, packet}
}

// Illegal returns a vector that breaks a rule.
func Illegal[P any](name string, from codec.Side, data []byte, rule string) Golden[P] {
	return Golden[P]{Vector: Vector{Name: name, From: from, Bytes: data, Rule: rule}}
}

// Hex reads a literal such as "30 05 0001 'a' 'hi'": hex digits, spaces, and
// text in single quotes. It panics on a mistake.
func Hex(literal string) []byte {
	var out []byte
	for i, part := range strings.Split(literal, "'") {
		if i%2 == 1 {
			out = append(out, part...)
			continue
		}
		b, err := hex.DecodeString(strings.Join(strings.Fields(part), ""))
		if err != nil {
			panic("vectors: " + err.Error() + " in " + literal)
		}
		out = append(out, b...)
	}
	return out
}
