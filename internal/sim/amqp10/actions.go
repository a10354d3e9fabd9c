package amqp10

import (
	"bytes"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/sim"
)

// startClient carries out one of the suite's actions, and then stays connected.
func startClient(env *sim.Env, dial sim.Dialer, action string) {
	if action == "subscribe" {
		clients.Reconnecting(env, dial, func(dial sim.Dialer) { act(env, dial, action) })
	} else {
		act(env, dial, action)
	}
}

func act(env *sim.Env, dial sim.Dialer, action string) {
	c := dialClient(env, newParts(env, clientQuirks), dial)
	node := wire.Node{Address: "readings"}
	reading := &wire.Message{
		Properties: &wire.Properties{ContentType: "text/plain"},
		Data:       [][]byte{bytes.Repeat([]byte("21.5 "), 300)},
	}
	ignore := func(wire.State) {}
	// A link that is forced off comes back by resuming (2.6.5).
	c.onDetached = func(l *link) {
		if l.why.Is(wire.DetachForced) {
			again := *l.local
			again.Unsettled = []wire.UnsettledDelivery{}
			c.session.attach(&again)
		}
	}
	c.onOpen = func() {
		switch action {
		case "subscribe":
			c.receiver("in", node, c.conn.sendMode).grant() // without waiting for the answer
		case "dynamic_node":
			c.receiver("in", wire.Node{Dynamic: true}, wire.Mixed)
			c.sender("out", &wire.Target{Node: wire.Node{Dynamic: true}}, wire.Mixed)
		case "transaction":
			out, control := c.sender("out", &wire.Target{Node: node}, wire.Unsettled), c.sender("control", &wire.Coordinator{}, wire.Unsettled)
			c.send(control, &wire.Message{Value: wire.Encode(&wire.Declare{})}, nil, func(outcome wire.State) {
				if declared, ok := outcome.(*wire.Declared); ok {
					c.send(out, reading, &wire.TransactionalState{TxnID: declared.TxnID}, func(wire.State) {
						c.send(control, &wire.Message{Value: wire.Encode(&wire.Discharge{TxnID: declared.TxnID})}, nil, ignore)
					})
				}
			})
		default:
			out := c.sender("out", &wire.Target{Node: node}, c.conn.sendMode)
			for range 3 {
				c.send(out, reading, nil, ignore)
			}
		}
	}
}
