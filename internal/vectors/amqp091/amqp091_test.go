package amqp091

import (
	"testing"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

var strict = wire.Format{Strict: true}

func TestGolden(t *testing.T) {
	vectortest.Golden(t, wire.Format{}, wire.Format{}.Decode, Golden())
	vectortest.Golden(t, strict, strict.Decode, strictGolden())
}

func TestEveryMethodHasAVector(t *testing.T) {
	seen := map[*wire.Info]bool{}
	for _, g := range Golden() {
		seen[wire.InfoOf(g.Packet.Payload)] = true
	}
	for _, info := range wire.Methods() {
		if !seen[info] {
			t.Errorf("%s has no vector", info.Name)
		}
	}
}

func TestGenerator(t *testing.T) {
	for _, f := range []wire.Format{{}, strict} {
		vectortest.Generator(t, f, Generator{f}, vectors.Env{Prefix: "p", Username: "u", Password: "pw"})
	}
}

func FuzzDecode(f *testing.F)       { vectortest.Fuzz(f, wire.Format{}, vectors.Plain(Golden())) }
func FuzzDecodeStrict(f *testing.F) { vectortest.Fuzz(f, strict, vectors.Plain(strictGolden())) }
