package lwm2m_test

import (
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	material "github.com/mqdrill/mqdrill/internal/vectors/lwm2m"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

func TestGolden(t *testing.T) {
	vectortest.Golden(t, lwm2m.UDP, func(from codec.Side, data []byte) (lwm2m.Packet, error) {
		return lwm2m.UDP.Unpack(from, new(coap.Message), data)
	}, material.Golden())
}

func TestGenerator(t *testing.T) {
	vectortest.Generator(t, lwm2m.UDP, material.Generator{}, vectors.Env{Prefix: "mqd", Datagram: true})
}

func FuzzDecode(f *testing.F) { vectortest.Fuzz(f, lwm2m.UDP, vectors.Plain(material.Golden())) }
