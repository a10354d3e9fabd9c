package amqp10

import (
	"cmp"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/vectors"
)

// Undo tidies up after the fuzzer. AMQP 1.0 cannot delete a node, and brokers make one of any
// address that they do not know, so it rules out each link but the conversation's own two.
func (Generator) Undo(env vectors.Env, packets [][]byte) ([]vectors.Step, bool) {
	scratch := strings.ReplaceAll(cmp.Or(env.Fixtures[ScratchKey], DefaultScratch), "{name}", env.Prefix)
	for _, packet := range packets {
		p, _ := wire.Decode(packet)
		if attach, ok := p.Body.(*wire.Attach); ok {
			source, target := wire.NodeOf(attach.Source), wire.NodeOf(attach.Target)
			if source.Address != "" || target.Address != "" && target.Address != scratch {
				return nil, false
			}
		}
	}
	return nil, true
}
