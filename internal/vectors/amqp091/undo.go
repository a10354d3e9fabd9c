package amqp091

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/vectors"
)

// Undo tidies up after the fuzzer. It rules out whatever would outlive the connection, or reach a queue that is not the case's.
func (g Generator) Undo(env vectors.Env, packets [][]byte) ([]vectors.Step, bool) {
	for _, packet := range packets {
		frame, _ := g.Format.Decode(codec.Client, packet)
		if !harmless(frame.Payload, env.Prefix) {
			return nil, false
		}
	}
	return nil, true
}

func harmless(method wire.Payload, prefix string) bool {
	ours := func(name string) bool { return name == "" || strings.Contains(name, prefix) }
	switch m := method.(type) {
	case *wire.QueueDeclare:
		return m.Passive || m.Exclusive
	case *wire.ExchangeDeclare:
		return m.Passive || m.Exchange == "" || strings.HasPrefix(m.Exchange, "amq.") // a client cannot create those
	case *wire.ExchangeBind, *wire.ExchangeDelete:
		return false
	case *wire.QueueDelete:
		return ours(m.Queue)
	case *wire.QueuePurge:
		return ours(m.Queue)
	case *wire.BasicPublish:
		return ours(m.RoutingKey)
	}
	return true
}
