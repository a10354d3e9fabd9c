package sparkplug

import (
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

func TestGolden(t *testing.T) {
	vectortest.Golden(t, sp.Format, func(from codec.Side, data []byte) (Message, error) {
		p, err := sp.Decode(from, data)
		return Message{p.Payload, p.State}, err
	}, Golden)
}

func TestGenerator(t *testing.T) {
	for _, births := range []string{"false", "true"} {
		vectortest.Generator(t, sp.Format, Generator{}, vectors.Env{Prefix: "mqdrill", Fixtures: map[string]string{Births: births}})
	}
}

func FuzzFormat(f *testing.F) { vectortest.Fuzz(f, sp.Format, vectors.Plain(Golden)) }
