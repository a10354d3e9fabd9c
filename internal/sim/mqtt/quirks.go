package mqtt

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// The suites that the peers serve.
const suite311, suite5 = "mqtt311", "mqtt5"

var (
	quirks = sim.NewQuirks(
		variants, variants5,
		leniencyDefects, streamDefects, connectDefects, requestDefects, receiverDefects, senderDefects,
		routingDefects, matchingDefects, sessionDefects, willDefects, retainDefects, subscriptionDefects,
		propertyDefects, optionDefects, sharingDefects, formDefects, refusalDefects, authenticationDefects, expiryDefects, limitDefects,
		combinationDefects, breadthDefects,
	)
	clientQuirks = sim.NewQuirks(clientVariants, clientConnectionDefects, clientHandshakeDefects, clientDefects5, applicationVariants, applicationDefects)
)

// cites reports whether a decoding error names one of the rules, which are written as a defect's are.
func cites(v mqtt.Version, err error, rules string) bool {
	suite, id := suite311, codec.RuleOf(err)
	if v == mqtt.V5 {
		suite = suite5
	}
	return slices.ContainsFunc(strings.Fields(rules), func(rule string) bool { return rule == id || rule == suite+":"+id })
}

// sends changes or, by returning false, drops the packets of one type that the broker writes.
func sends[P mqtt.Packet](f func(*Conn, P) bool) func(*Parts) { return func(p *Parts) { OnSend(p, f) } }

// receives is [sends] for the packets that it reads.
func receives[P mqtt.Packet](f func(*Conn, P) bool) func(*Parts) {
	return func(p *Parts) { OnReceive(p, f) }
}

// delivers is [sends] for the messages that it adds to a session.
func delivers(f func(*Session, *Delivery) bool) func(*Parts) {
	return func(p *Parts) {
		deliver := p.Deliver
		p.Deliver = func(s *Session, d *Delivery) {
			if f(s, d) {
				deliver(s, d)
			}
		}
	}
}

// altered passes changed copies of messages to a step, and drops those for which change returns false.
func altered(step *func(*Message), change func(*Message) bool) {
	next := *step
	*step = func(m *Message) {
		if own := *m; change(&own) {
			next(&own)
		}
	}
}

// publishes is [altered] for the messages that the broker takes over.
func publishes(change func(*Message) bool) func(*Parts) {
	return func(p *Parts) {
		publish := p.Publish
		p.Publish = func(m *Message) bool {
			own := *m
			return !change(&own) || publish(&own)
		}
	}
}

// resumes calls f before the broker resends what a session has in flight.
func resumes(f func(*Conn)) func(*Parts) {
	return func(p *Parts) {
		resume := p.Resume
		p.Resume = func(c *Conn) { f(c); resume(c) }
	}
}

// around wraps the handling of the packets of one type.
func around[P mqtt.Packet](p *Parts, f func(c *Conn, packet P, handle func())) {
	handle := p.Handle
	p.Handle = func(c *Conn, packet mqtt.Packet) {
		if typed, ok := packet.(P); ok && c.Session != nil {
			f(c, typed, func() { handle(c, packet) })
		} else {
			handle(c, packet)
		}
	}
}

// dropsAck leaves out one kind of acknowledgement.
func dropsAck(kind mqtt.Type) func(*Parts) {
	return sends(func(_ *Conn, a *mqtt.Ack) bool { return a.Kind != kind })
}

// abandon gives up on all that a side has in flight.
func abandon(f *Flow) {
	for _, d := range f.InOrder() {
		f.Finish(d, nil)
	}
}

// The mistakes below are open to either side of a session.

func withoutDup(m *mqtt.Publish) bool { m.Dup = false; return true }

func dupAtQoS0(m *mqtt.Publish) bool { m.Dup = m.Dup || m.QoS == mqtt.QoS0; return true }

func unrelease(f *Flow) {
	for _, d := range f.Unacked {
		d.Released = false
	}
}

// renumber makes a side resend its unacknowledged messages under other identifiers.
func renumber(f *Flow) {
	for _, d := range f.InOrder() {
		if !d.Released {
			delete(f.Unacked, d.ID)
			d.ID = f.FreeID()
			f.Unacked[d.ID] = d
		}
	}
}
