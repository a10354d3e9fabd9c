package mqtt_test

import (
	"math/rand/v2"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	golden "github.com/mqdrill/mqdrill/internal/vectors/mqtt"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

func TestVectorsAndGenerator(t *testing.T) {
	for _, v := range []mqtt.Version{mqtt.V311, mqtt.V5} {
		t.Run(v.String(), func(t *testing.T) {
			vectortest.Golden(t, v, v.Decode, golden.Golden(v))
			vectortest.Generator(t, v, golden.Generator{Version: v}, vectors.Env{Prefix: "case1", Username: "u", Password: "p"})
		})
	}
}

// A vector with a wrong Remaining Length would be refused for that, not for the fault that it names.
func TestVectorsAreFramed(t *testing.T) {
	for _, v := range []mqtt.Version{mqtt.V311, mqtt.V5} {
		for _, g := range golden.Golden(v) {
			if n, err := v.Split(g.Bytes, 0); err == nil && n != len(g.Bytes) {
				t.Errorf("%v %s: %d bytes are framed as %d", v, g.Name, len(g.Bytes), n)
			}
		}
	}
}

func TestBreakCoversTheGrammar(t *testing.T) {
	g, r := golden.Generator{Version: mqtt.V5}, rand.New(rand.NewPCG(1, 0))
	broken := map[string]bool{}
	for range 3000 {
		for _, step := range g.Conversation(r, vectors.Env{Prefix: "case1"}) {
			_, err := mqtt.V5.Decode(codec.Client, g.Break(r, step.Data))
			broken[codec.RuleOf(err)] = true
		}
	}
	for _, number := range []string{
		"1.5.4-1", "1.5.4-2", "1.5.5-1", "2.1.3-1", "2.2.1-3", "3.1.2-1", "3.1.2-2", "3.1.2-3", "3.1.2-9", "3.1.2-11", "3.1.2-17",
		"3.3.1-2", "3.3.1-4", "3.3.2-2", "3.3.2-8", "3.3.2-14", "3.3.4-6", "3.6.1-1", "3.6.2-1", "3.8.1-1", "3.8.3-2",
		"3.8.3-4", "3.8.3-5", "3.10.1-1", "3.10.3-2", "4.7.0-1", "4.7.1-1", "4.7.1-2", "4.7.3-1", "4.13.1-1",
	} {
		if !broken["MQTT-"+number] {
			t.Errorf("no case broke MQTT-%s", number)
		}
	}
}
