// Package fuzztest holds a Go decoder against mqdrill's, in a native fuzz target.
package fuzztest

import (
	"bytes"
	"errors"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/runner/internal/fuzz"
	"github.com/mqdrill/mqdrill/specs"
)

// generated is how many inputs follow the golden vectors in the seed corpus.
const generated = 200

// Decoder fails wherever decode accepts a packet that the suite's standard
// forbids, or rejects one that it allows. decode gets one packet, or the start
// of one, and may return [errors.ErrUnsupported] for those that it leaves to others,
// though not for all the legal ones, or all the illegal ones.
func Decoder(f *testing.F, suite *specs.Suite, decode func(from codec.Side, packet []byte) error) {
	f.Helper()
	inputs := fuzz.NewInputs(suite, suite.Schemes[0])
	answered := map[bool]bool{} // by whether the packet is legal
	for n := range len(inputs.Corpus) + generated {
		in := inputs.Nth(1, n)
		f.Add(in.From == codec.Server, in.Packet)
		if !errors.Is(ask(decode, in), errors.ErrUnsupported) {
			_, ours := suite.Schemes[0].Format.Recode(in.From, in.Packet)
			answered[ours == nil] = true
		}
	}
	if len(answered) < 2 {
		f.Fatal("the decoder has to answer for at least one legal and one illegal packet; it returned errors.ErrUnsupported for all of one kind")
	}
	f.Fuzz(func(t *testing.T, fromServer bool, packet []byte) {
		in := fuzz.Input{Packet: packet}
		if fromServer {
			in.From = codec.Server
		}
		in = inputs.Frame(in)
		if how, _ := inputs.Disagreement(in, ask(decode, in)); how != "" {
			t.Errorf("%x: %s", in.Packet, how)
		}
	})
}

// ask gives the decoder a copy, which it may change.
func ask(decode func(codec.Side, []byte) error, in fuzz.Input) error {
	return decode(in.From, bytes.Clone(in.Packet))
}
