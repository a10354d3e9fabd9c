package jt808_test

import (
	"testing"

	"github.com/mqdrill/mqdrill/codec/jt808"
	golden "github.com/mqdrill/mqdrill/internal/vectors/jt808"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

func TestGolden(t *testing.T) { vectortest.Golden(t, jt808.Format{}, jt808.Decode, golden.Golden()) }

func TestGenerator(t *testing.T) {
	for _, env := range []vectors.Env{
		{Prefix: "a1"},
		{Username: "13800138000", Password: "code", Datagram: true, Fixtures: map[string]string{"edition_2019": "true"}},
	} {
		vectortest.Generator(t, jt808.Format{}, golden.Generator{}, env)
	}
}
