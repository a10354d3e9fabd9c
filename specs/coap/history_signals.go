package coap

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
)

// signal takes a step that is about the transport and no resource. One that the transport does not have is passed over.
func (c *client) signal(step history.Step) {
	if !c.s.format.Stream {
		switch step.Verb {
		case pings:
			c.ask(&errand{request: coap.Message{Type: coap.CON}, tolerant: true})
		case strays:
			c.stray(step.Has("reset"))
		}
		return
	}
	switch step.Verb {
	case pings:
		c.sendPing(step)
	case idles:
		c.write(coap.Message{})
	case greets:
		csm := coap.Message{Code: coap.CSM}
		if step.Has("size") && len(c.stamped) == 0 { // a later limit could cut into a transfer
			csm = csm.With(coap.MaxMessageSize.Uint(uint32(step.Int("size", 0))))
		}
		c.write(csm)
	case disconnects, isReset:
		c.disconnect(step.Verb == disconnects)
	}
}

func (c *client) sendPing(step history.Step) {
	ping := coap.Message{Code: coap.Ping}
	if step.Has("custody") {
		ping = ping.With(coap.Custody.Bytes(nil))
	}
	if step.Has("elective") {
		ping = ping.With(unknownElective.Text("x"))
	}
	if step.Has("split") {
		c.Aim(netem.Split(netem.From(codec.Client, ""), 1).Optional())
	}
	c.send(ping)
}

// disconnect ends the client's connection, in good order with a Release. Its next step makes a new one.
func (c *client) disconnect(orderly bool) {
	c.abandon()
	c.released = true
	if orderly {
		c.write(coap.Message{Code: coap.Release})
		c.s.Await(func() bool { return len(c.errands) == 0 || c.Ended() })
		c.Close()
	} else {
		c.Reset()
	}
	c.p.clients = slices.DeleteFunc(c.p.clients, func(other *client) bool { return other == c })
	c.p.connections++
}

// stray sends a reply whose Message ID is far from the server's latest. A Reset needs such a message, so as not to meet one by chance.
func (c *client) stray(reset bool) {
	reply := ackOfAnother(coap.Message{ID: c.lastID})
	if heard := c.logged(0, ofType(coap.CON, coap.NON)); len(heard) > 0 {
		reply = ackOfAnother(heard[len(heard)-1].Packet)
		if reset {
			reply.Type = coap.RST
		}
	}
	c.write(reply)
}

// strayFor sends what is almost an Acknowledgement of a message that the client withholds.
func (c *client) strayFor(m coap.Message) {
	other := slices.IndexFunc(c.p.clients, func(other *client) bool { return other != c && !other.withholding })
	switch {
	case c.straying == "id":
		c.write(ackOfAnother(m))
	case c.straying == "port" && other >= 0:
		c.p.clients[other].write(coap.Message{Type: coap.ACK, ID: m.ID})
	}
}
