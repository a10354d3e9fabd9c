package mqttsn

import (
	"bytes"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

var (
	gatewayQuirks = sim.NewQuirks(sharedWithClients, formatDefects, connectionDefects, topicDefects, sleepDefects, historyDefects, volumeDefects, gatewayDiscoveryDefects, gatewayVariants)
	clientQuirks  = sim.NewQuirks(applicationDefects, sharedWithGateways, clientDefects, clientDiscoveryDefects, clientVariants)
)

// hook stands in for a step of a peer. It goes on, if at all, by calling next.
type hook[E any] func(e E, m sn.Message, next func(sn.Message))

func wrap[E any](step *func(E, sn.Message), h hook[E], types []sn.Type) {
	for _, t := range types {
		inner := *step
		*step = func(e E, m sn.Message) {
			if m.Type != t {
				inner(e, m)
				return
			}
			m.Data = bytes.Clone(m.Data)
			h(e, m, func(m sn.Message) { inner(e, m) })
		}
	}
}

func (w *wire[E]) onReceive(h hook[E], types ...sn.Type) { wrap(&w.receive, h, types) }
func (w *wire[E]) onSend(h hook[E], types ...sn.Type)    { wrap(&w.send, h, types) }

func (w *wire[E]) reads(change func(*sn.Message), types ...sn.Type) {
	w.onReceive(func(_ E, m sn.Message, next func(sn.Message)) { change(&m); next(m) }, types...)
}

func (w *wire[E]) writes(change func(*sn.Message), types ...sn.Type) {
	w.onSend(func(_ E, m sn.Message, next func(sn.Message)) { change(&m); next(m) }, types...)
}

func unless[E any](match func(sn.Message) bool) hook[E] {
	return func(_ E, m sn.Message, next func(sn.Message)) {
		if !match(m) {
			next(m)
		}
	}
}

func (w *wire[E]) ignores(match func(sn.Message) bool, types ...sn.Type) {
	w.onReceive(unless[E](match), types...)
}

func (w *wire[E]) withholds(match func(sn.Message) bool, types ...sn.Type) {
	w.onSend(unless[E](match), types...)
}

// garbles changes the bytes of each datagram that the peer sends.
func (w *wire[E]) garbles(change func(m sn.Message, datagram []byte) []byte) {
	w.Wrap(func(s *sim.Shim) {
		s.OnSend = func(datagram []byte) {
			m, _ := sn.Parse(datagram) // the peer's own
			s.Port.Send(change(m, bytes.Clone(datagram)))
		}
	})
}

func always(sn.Message) bool { return true }

// repeats returns a match for a message that is a copy of the one before.
func repeats() func(sn.Message) bool {
	var last string
	return func(m sn.Message) bool {
		m.DUP = false
		before := last
		last = string(m.Encode())
		return last == before
	}
}

func swapped(n uint16) uint16 { return n<<8 | n>>8 }

// shared adds the quirks that a gateway and a client can both have.
func shared[P, E any](q *sim.Quirks[P], wireOf func(*P) *wire[E]) {
	type W = *wire[E]
	defect := func(name, summary, breaks string, apply func(W)) {
		q.Defect(name, summary, breaks, func(p *P) { apply(wireOf(p)) })
	}
	defect("length-omits-itself", "leaves the Length octet out of a PUBLISH's Length", "MQTTSN-5.2.1-1", func(w W) {
		w.garbles(func(m sn.Message, b []byte) []byte {
			if m.Type == sn.PUBLISH {
				b[0]--
			}
			return b
		})
	})
	defect("long-form-only-from-256", "ignores a short message that has the 3-octet Length", "MQTTSN-5.2.1-3", func(w W) {
		w.ignores(func(m sn.Message) bool { return m.LongLength }, sn.PUBLISH)
	})
	defect("mistyped-pubrel", "sends PUBREL under a reserved type", "MQTTSN-5.2.2-1", func(w W) {
		w.writes(func(m *sn.Message) { m.Type++ }, sn.PUBREL)
	})
	defect("always-dup", "sets DUP on a first PUBLISH", "MQTTSN-5.3.4-1", func(w W) {
		w.writes(func(m *sn.Message) { m.DUP = m.QoS > 0 }, sn.PUBLISH)
	})
	defect("drops-dup-flag", "retransmits without DUP", "MQTTSN-5.3.4-2", func(w W) { w.writes(func(m *sn.Message) { m.DUP = false }, sn.PUBLISH) })
	defect("reserved-topic-id-type", "sets both bits of TopicIdType", "MQTTSN-5.3.4-4", func(w W) {
		w.writes(func(m *sn.Message) { m.TopicIDType = 3 }, sn.PUBLISH)
	})
	defect("mqtt-failure-code", "rejects with MQTT's code 0x80", "MQTTSN-5.3.10-1", func(w W) {
		w.writes(func(m *sn.Message) { m.ReturnCode = min(m.ReturnCode, 1) << 7 }, sn.PUBACK)
	})
	defect("latin1-names", "writes a topic name that is not UTF-8", "MQTTSN-5.3.12-1", func(w W) {
		w.writes(func(m *sn.Message) { m.TopicName += "\xb0" }, sn.REGISTER)
	})
	defect("puback-as-in-mqtt", "sends a PUBACK that has only a MsgId", "MQTTSN-5.4-1", func(w W) {
		w.garbles(func(m sn.Message, b []byte) []byte {
			if m.Type == sn.PUBACK {
				return []byte{4, b[1], b[4], b[5]}
			}
			return b
		})
	})
	defect("regack-without-msgid", "leaves the MsgId of REGACK at 0", "MQTTSN-5.4.11-1", func(w W) { w.writes(func(m *sn.Message) { m.MsgID = 0 }, sn.REGACK) })
	defect("msgid-at-qos0", "numbers its QoS 0 messages", "MQTTSN-5.4.12-1", func(w W) {
		w.writes(func(m *sn.Message) { m.MsgID = max(m.MsgID, 1) }, sn.PUBLISH)
	})
	defect("msgid-from-zero", "starts its MsgIds at 0", "MQTTSN-5.4.12-2", func(w W) {
		w.writes(func(m *sn.Message) { m.MsgID = 0 }, sn.PUBLISH)
	})
	defect("puback-without-topic", "leaves the TopicId of PUBACK at 0", "MQTTSN-5.4.13-1", func(w W) { w.writes(func(m *sn.Message) { m.TopicID = 0 }, sn.PUBACK) })
	defect("little-endian-acks", "swaps the octets of the MsgId that it echoes", "MQTTSN-5.4.13-2 MQTTSN-5.4.14-1", func(w W) {
		w.writes(func(m *sn.Message) { m.MsgID = swapped(m.MsgID) }, sn.PUBACK, sn.PUBREC, sn.PUBCOMP)
	})
	defect("wildcard-in-register", "registers a filter", "MQTTSN-6.10-5", func(w W) { w.writes(func(m *sn.Message) { m.TopicName += "/#" }, sn.REGISTER) })
	defect("no-puback", "never acknowledges QoS 1", "MQTTSN-6.6-2", func(w W) { w.withholds(always, sn.PUBACK) })
	defect("qos2-as-qos1", "answers QoS 2 with PUBACK", "MQTTSN-6.6-3", func(w W) {
		w.reads(func(m *sn.Message) { m.QoS = min(m.QoS, 1) }, sn.PUBLISH)
	})
	defect("no-pubrel", "never releases a QoS 2 message", "MQTTSN-6.6-4", func(w W) { w.withholds(always, sn.PUBREL) })
	defect("ignores-repeated-publish", "answers a PUBLISH or a PUBREL only the first time that it comes", "MQTTSN-6.6-6", func(w W) {
		w.ignores(repeats(), sn.PUBLISH, sn.PUBREL)
	})
	defect("silent-on-unknown-topic", "drops a PUBLISH whose topic id it does not know", "MQTTSN-6.7-2", func(w W) {
		w.withholds(func(m sn.Message) bool { return m.ReturnCode == sn.InvalidTopicID }, sn.PUBACK)
	})

	q.Variant("answers-late", "sends everything 300 ms late", func(p *P) { wireOf(p).Wrap(sim.Late(300 * time.Millisecond)) })
	q.Variant("long-lengths", "always uses the 3-octet Length", func(p *P) {
		wireOf(p).garbles(func(m sn.Message, _ []byte) []byte { m.LongLength = true; return m.Encode() })
	})
	q.Variant("sets-unused-flags", "sets flags that a message does not use", func(p *P) {
		wireOf(p).writes(func(m *sn.Message) { m.Will, m.CleanSession = true, true }, sn.PUBLISH, sn.SUBSCRIBE, sn.SUBACK)
	})
}

func sharedWithClients(q *sim.Quirks[gatewayParts]) {
	shared(q, func(p *gatewayParts) *wire[*node] { return &p.wire })
}

func sharedWithGateways(q *sim.Quirks[clientParts]) {
	shared(q, func(p *clientParts) *wire[*device] { return &p.wire })
}
