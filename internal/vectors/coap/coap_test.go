package coap

import (
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

func TestGolden(t *testing.T) {
	for f, all := range map[coap.Format][]golden{coap.UDP: datagrams(), coap.TCP: frames(), coap.WebSocket: messages()} {
		vectortest.Golden(t, f, func(_ codec.Side, data []byte) (coap.Message, error) {
			m, err := f.Parse(data)
			if err == nil {
				err = f.Check(&m)
			}
			return m, err
		}, all)
	}
}

func TestGenerator(t *testing.T) {
	for _, f := range []coap.Format{coap.UDP, coap.TCP, coap.WebSocket} {
		vectortest.Generator(t, f, Generator{}, vectors.Env{Prefix: "mq1", Datagram: !f.Stream, WholeMessages: f.WebSocket, Fixtures: map[string]string{"creatable_path": "/"}})
	}
}

func FuzzDatagram(f *testing.F) { vectortest.Fuzz(f, coap.UDP, vectors.Plain(datagrams())) }

func FuzzFrame(f *testing.F) { vectortest.Fuzz(f, coap.TCP, vectors.Plain(frames())) }
