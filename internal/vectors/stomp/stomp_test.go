package stomp_test

import (
	"testing"

	"github.com/mqdrill/mqdrill/codec/stomp"
	material "github.com/mqdrill/mqdrill/internal/vectors/stomp"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

func TestGolden(t *testing.T) {
	for _, v := range stomp.Versions {
		t.Run(string(v), func(t *testing.T) { vectortest.Golden(t, v, v.Decode, material.Golden(v)) })
	}
}

func TestGenerator(t *testing.T) {
	for _, v := range stomp.Versions {
		t.Run(string(v), func(t *testing.T) {
			vectortest.Generator(t, v, material.Generator{Version: v}, vectors.Env{Prefix: "p", Username: "u", Password: "s"})
		})
	}
}
