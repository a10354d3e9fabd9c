package amqp10_test

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/vectors/amqp10"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

func TestFrames(t *testing.T) {
	decode := func(_ codec.Side, data []byte) (wire.Packet, error) { return wire.Decode(data) }
	vectortest.Golden(t, wire.Format{}, decode, amqp10.Golden())
}

func TestMessages(t *testing.T) {
	var got wire.Message // reused, so that nothing may be left over from the last
	for _, g := range amqp10.Messages() {
		err := got.Decode(g.Bytes)
		if codec.RuleOf(err) != g.Rule {
			t.Errorf("%s: got error %v, want rule %q", g.Name, err, g.Rule)
		}
		if g.Rule != "" {
			continue
		}
		if diff := cmp.Diff(g.Packet, got, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s: decoded wrongly (-want +got):\n%s", g.Name, diff)
		}
		if again := got.Bytes(); bytes.Equal(again, g.Bytes) == g.Alternative {
			t.Errorf("%s: %x is encoded as %x", g.Name, g.Bytes, again)
		}
	}
}

func TestValuesUseEveryFormatCode(t *testing.T) {
	var used [256]bool
	for _, g := range amqp10.Values() {
		used[g.Bytes[0]] = used[g.Bytes[0]] || g.Rule == ""
	}
	for code, seen := range used {
		if defined := wire.Code(code).Type() != 0; defined != seen {
			t.Errorf("format code %#02x: defined %t, in a legal vector %t", code, defined, seen)
		}
	}
}

func TestGenerator(t *testing.T) {
	vectortest.Generator(t, wire.Format{}, amqp10.Generator{}, vectors.Env{Prefix: "p", Username: "u", Password: "w", Host: "h"})
}
