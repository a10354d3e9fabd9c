package fuzztest_test

import (
	"errors"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/runner/fuzz/fuzztest"
	"github.com/mqdrill/mqdrill/specs/mqtt311"
)

// decodePuback stands for your decoder. It knows one packet.
func decodePuback(packet []byte) error {
	switch {
	case len(packet) < 2 || packet[0]>>4 != 4 || packet[1] >= 0x80:
		return errors.ErrUnsupported
	case packet[0] != 0x40:
		return errors.New("reserved flags are set")
	case packet[1] != 2 || len(packet) != 4:
		return errors.New("the length is not 2")
	case packet[2]|packet[3] == 0:
		return errors.New("the packet id is 0")
	}
	return nil
}

// Run it with: go test -fuzz FuzzPuback
func FuzzPuback(f *testing.F) {
	fuzztest.Decoder(f, mqtt311.Suite, func(_ codec.Side, packet []byte) error { return decodePuback(packet) })
}
