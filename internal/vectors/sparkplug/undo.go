package sparkplug

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
	carrier "github.com/mqdrill/mqdrill/internal/vectors/mqtt"
	"github.com/mqdrill/mqdrill/vectors"
)

// Undo tidies up after the fuzzer. What a node can leave is MQTT's.
func (Generator) Undo(env vectors.Env, packets [][]byte) ([]vectors.Step, bool) {
	return carrier.Generator{Version: mqtt.V311}.Undo(env, packets)
}
