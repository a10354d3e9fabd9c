// Package mqtt holds the golden packets of MQTT 3.1.1 and 5.0, and the
// generator that fuzzing draws on.
package mqtt

import (
	"bytes"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/vectors"
)

// Vector is a golden MQTT packet.
type Vector = vectors.Golden[mqtt.Packet]

// Golden returns the vectors of 5.0, or else those of 3.1.1.
func Golden(v mqtt.Version) []Vector {
	if v == mqtt.V5 {
		return append(legal5(), illegal5()...)
	}
	return append(legal311(), illegal311()...)
}

const (
	client = codec.Client
	server = codec.Server
)

func legal(name string, from codec.Side, hex string, p mqtt.Packet) Vector {
	return vectors.Legal(name, from, vectors.Hex(hex), p)
}

func illegal(name string, from codec.Side, hex, number string) Vector {
	return vectors.Illegal[mqtt.Packet](name, from, vectors.Hex(hex), "MQTT-"+number)
}

// sized is a PUBLISH to "a" whose payload of n bytes follows the head.
func sized(name, head string, n int) Vector {
	payload := bytes.Repeat([]byte{'x'}, n)
	return vectors.Legal[mqtt.Packet](name, client, append(vectors.Hex(head), payload...), &mqtt.Publish{Topic: "a", Payload: payload})
}
