// Package fuzztest holds a Go decoder against mqdrill's, in a native fuzz target.
package fuzztest

import (
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/runner/internal/fuzz"
	"github.com/mqdrill/mqdrill/specs"
)

// generated is how many inputs follow the golden vectors in the seed corpus.
const generated = 200

// Decoder fails wherever decode accepts a packet that the suite's standard
// forbids, or rejects one that it allows. decode gets one packet, or the start
// of one, and may return [errors.ErrUnsupported] for those that it leaves to others.
func Decoder(f *testing.F, suite *specs.Suite, decode func(from codec.Side, packet []byte) error) {
	f.Helper()
	inputs := fuzz.NewInputs(suite, suite.Schemes[0])
	for n := range len(inputs.Corpus) + generated {
		in := inputs.Nth(1, n)
		f.Add(in.From == codec.Server, in.Packet)
	}
	f.Fuzz(func(t *testing.T, fromServer bool, packet []byte) {
		in := fuzz.Input{Packet: packet}
		if fromServer {
			in.From = codec.Server
		}
		in = inputs.Frame(in)
		if how, _ := inputs.Disagreement(in, decode(in.From, append([]byte(nil), in.Packet...))); how != "" {
			t.Errorf("%x: %s", in.Packet, how)
		}
	})
}
