// Package mangle changes packets at random, and checks that a format keeps its contract whatever it is given.
package mangle

import (
	"math/rand/v2"
	"slices"

	"github.com/mqdrill/mqdrill/internal/vectors/chance"
)

// boundaries are the bytes at which lengths, flags and encodings change their meaning.
var boundaries = []byte{0, 1, 2, 0x0a, 0x0d, 0x0e, 0x0f, 0x3f, 0x40, 0x7d, 0x7e, 0x7f, 0x80, 0xc0, 0xed, 0xf0, 0xfe, 0xff, '#', '+', '/', ':', '\\'}

// Mutate returns a copy of a packet with one small change that knows nothing of
// its format. Most changes keep the length, so that the packet still gets past its framing.
func Mutate(r *rand.Rand, packet []byte) []byte {
	b := slices.Clone(packet)
	if len(b) == 0 {
		return chance.Bytes(r, 1+r.IntN(8))
	}
	// Structure comes first in a packet, and a long tail is mostly payload.
	i := r.IntN(min(len(b), chance.Pick(r, 4, 32, 256, len(b))))
	span := 1 + r.IntN(min(len(b)-i, 8))
	switch r.IntN(12) {
	case 0, 1, 2:
		b[i] ^= 1 << r.IntN(8)
	case 3, 4:
		b[i] = chance.Pick(r, boundaries...)
	case 5:
		b[i] += chance.Pick[byte](r, 1, 0xff, 2, 0xfe)
	case 6:
		copy(b[i:], slices.Repeat([]byte{chance.Pick[byte](r, 0, 0xff)}, span))
	case 7:
		copy(b[i:], chance.Bytes(r, span))
	case 8:
		copy(b[i:i+span], b[r.IntN(len(b)):])
	case 9:
		b = slices.Delete(b, i, i+span)
	case 10:
		b = slices.Insert(b, i, packet[i:i+span]...)
	default:
		b = b[:r.IntN(len(b))]
	}
	return b
}
