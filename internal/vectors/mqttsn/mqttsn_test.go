package mqttsn_test

import (
	"testing"

	"github.com/mqdrill/mqdrill/codec/mqttsn"
	golden "github.com/mqdrill/mqdrill/internal/vectors/mqttsn"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

func TestGolden(t *testing.T) { vectortest.Golden(t, mqttsn.Format{}, mqttsn.Decode, golden.Golden()) }

func TestGenerator(t *testing.T) {
	for _, fixtures := range []map[string]string{nil, {"short_topic": "ab", mqttsn.PredefinedKey: "1=a"}} {
		vectortest.Generator(t, mqttsn.Format{}, golden.Generator{}, vectors.Env{Prefix: "a123456789abcdef", Datagram: true, Fixtures: fixtures})
	}
}
