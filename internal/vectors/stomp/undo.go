package stomp

import (
	"cmp"
	"strings"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/vectors"
)

// exclusive is the header that makes RabbitMQ delete a subscription's queue with the connection, even if the subscription fails.
const exclusive = "exclusive"

// Undo tidies up after the fuzzer. STOMP cannot delete a queue, and brokers make one of any
// destination that they do not know, so it rules out each destination but the scratch one.
func (g Generator) Undo(env vectors.Env, packets [][]byte) ([]vectors.Step, bool) {
	scratch := strings.ReplaceAll(cmp.Or(env.Fixtures[FixtureScratch], "/topic/{name}"), "{name}", env.Prefix)
	for _, packet := range packets {
		frame, _ := g.Version.Parse(packet)
		if frame.Command == stomp.Subscribe && frame.Has(stomp.HeaderDestination) && frame.Get(exclusive) != "true" {
			return nil, false
		}
		// The lines are read as they stand, since a lenient broker goes on past a header that our decoder stops at.
		for line := range strings.Lines(string(packet)) {
			destination, named := strings.CutPrefix(strings.TrimSpace(line), stomp.HeaderDestination+":")
			if named && destination != "" && destination != scratch {
				return nil, false
			}
		}
	}
	return nil, true
}
