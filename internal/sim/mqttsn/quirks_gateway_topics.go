package mqttsn

import (
	"slices"
	"strings"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

func topicDefects(q *sim.Quirks[gatewayParts]) {
	q.Defect("plus-matches-levels", "lets + match several levels", "MQTTSN-6-1", func(p gw) {
		inner := p.subscribe
		p.subscribe = func(s *session, filter string, qos uint8) error {
			if head, _, wild := strings.Cut(filter, "+"); wild {
				filter = head + "#"
			}
			return inner(s, filter, qos)
		}
	})
	q.Defect("newest-first", "sends waiting messages in reverse", "MQTTSN-6-2", func(p gw) {
		inner := p.deliver
		p.deliver = func(s *session, m sim.Message) {
			inner(s, m)
			if len(s.queue) > 2 {
				slices.Reverse(s.queue[1:])
			}
		}
	})
	q.Defect("one-topic-id", "gives every name of a client the same id", "MQTTSN-6.5-1", func(p gw) {
		p.assign = func(s *session, name string) uint16 { s.topics.set(1, name); return 1 }
	})
	q.Defect("routes-nothing", "acknowledges messages and passes none on", "MQTTSN-6.6-1", func(p gw) { p.routes(func(*sim.Message) bool { return false }) })
	q.Defect("forwards-each-copy", "passes a QoS 2 message on each time that it comes", "MQTTSN-6.6-5", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			next(m)
			if held, ok := s.inbox.release(m.MsgID); ok {
				_ = p.publish(s.member, held) // PUBREC has been sent
			}
		}, sn.PUBLISH)
	})
	q.Defect("forwards-each-pubrel", "keeps a QoS 2 message after its PUBREL, and passes it on at the next", "MQTTSN-6.6-5", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			kept := slices.Clone(s.inbox)
			next(m)
			s.inbox = kept
		}, sn.PUBREL)
	})
	q.Defect("drops-dup-messages", "takes DUP to mean that it has the message already", "MQTTSN-6.6-1 MQTTSN-6.6-5", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if m.DUP {
				s.say(m.Reply([...]sn.Type{sn.PUBACK, sn.PUBACK, sn.PUBREC}[max(m.QoS, 0)], sn.Accepted))
			} else {
				next(m)
			}
		}, sn.PUBLISH)
	})
	q.Defect("never-frees-msgids", "takes a MsgId that it has seen before for a repeat", "MQTTSN-6.6-7", func(p gw) {
		type use struct {
			s  *session
			id uint16
		}
		seen := map[use]bool{}
		p.connected(func(s *session, m sn.Message, next pass) {
			if seen[use{s, m.MsgID}] {
				s.inbox.release(m.MsgID)
			}
			seen[use{s, m.MsgID}] = true
			next(m)
		}, sn.PUBREL)
	})
	q.Defect("accepts-unknown-topics", "acknowledges a PUBLISH whose topic id it does not know", "MQTTSN-6.6-8", func(p gw) {
		p.writes(func(m *sn.Message) { m.ReturnCode = sn.Accepted }, sn.PUBACK)
	})
	for kind, breaks := range [...]string{sn.Predefined: "MQTTSN-6.7-1", sn.Short: "MQTTSN-6.7-4"} {
		if kind := sn.TopicIDType(kind); breaks != "" {
			q.Defect("no-"+kind.String()+"-topics", "reads a "+kind.String()+" topic as a registered id", breaks, func(p gw) {
				p.reads(func(m *sn.Message) { m.TopicIDType &^= kind }, sn.PUBLISH)
			})
		}
	}
	q.Defect("predefined-for-all", "subscribes every client to the predefined topics", "MQTTSN-6.7-3", func(p gw) {
		p.onReceive(func(n *node, m sn.Message, next pass) {
			next(m)
			if n.session != nil {
				for id := range n.g.predefined.names {
					n.session.subscribe(sn.Message{TopicIDType: sn.Predefined, TopicID: id})
				}
			}
		}, sn.CONNECT)
	})
	q.Defect("minus-one-needs-connection", "drops QoS -1 from a client that has not connected", "MQTTSN-6.8-2", func(p gw) {
		p.onReceive(func(n *node, m sn.Message, next pass) {
			if n.session != nil {
				next(m)
			}
		}, sn.PUBLISH)
	})
	q.Defect("no-suback", "does not answer SUBSCRIBE", "MQTTSN-6.9-1", func(p gw) { p.withholds(always, sn.SUBACK) })
	q.Defect("silent-on-rejected-subscribe", "sends no SUBACK for a subscription that it rejects", "MQTTSN-6.9-7", func(p gw) {
		p.withholds(func(m sn.Message) bool { return m.ReturnCode != sn.Accepted }, sn.SUBACK)
	})
	q.Defect("id-for-wildcards", "gives a filter a topic id", "MQTTSN-6.9-3", func(p gw) {
		p.writes(func(m *sn.Message) { m.TopicID = max(m.TopicID, 0x100) }, sn.SUBACK)
	})
	q.Defect("never-registers", "publishes under an id that it has not announced", "MQTTSN-6.9-4", func(p gw) {
		p.delivers(func(s *session, m *sim.Message) bool { s.register(m.Topic); return true })
	})
	q.Defect("ignores-unsubscribe", "acknowledges UNSUBSCRIBE and goes on delivering", "MQTTSN-6.9-5", func(p gw) {
		p.connected(func(s *session, m sn.Message, _ pass) { s.say(m.Reply(sn.UNSUBACK, sn.Accepted)) }, sn.UNSUBSCRIBE)
	})
	q.Defect("unsubscribes-everybody", "ends every client's subscription to a filter on one client's UNSUBSCRIBE", "MQTTSN-6.9-5", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			for _, other := range s.g.sessions {
				other.unsubscribe(m.TopicName)
			}
			next(m)
		}, sn.UNSUBSCRIBE)
	})
	q.Defect("wrong-id-in-suback", "announces another topic id than it publishes under", "MQTTSN-6.10-1", func(p gw) {
		p.writes(func(m *sn.Message) { m.TopicID *= 2 }, sn.SUBACK)
	})
	q.Defect("publishes-before-regack", "does not wait for REGACK", "MQTTSN-6.10-3", func(p gw) {
		p.onSend(func(n *node, m sn.Message, next pass) {
			next(m)
			n.g.After(0, func() { p.receive(n, m.Reply(sn.REGACK, sn.Accepted)) })
		}, sn.REGISTER)
	})
	q.Defect("ignores-regack-code", "publishes after its REGISTER was rejected", "MQTTSN-6.10-4", func(p gw) {
		p.reads(func(m *sn.Message) { m.ReturnCode = sn.Accepted }, sn.REGACK)
	})
	q.Defect("ignores-puback-code", "goes on using a topic id that the client refused", "MQTTSN-6.10-7", func(p gw) {
		p.reads(func(m *sn.Message) { m.ReturnCode = sn.Accepted }, sn.PUBACK)
	})
	q.Defect("fire-and-forget", "never sends a delivery again", "MQTTSN-6.10-8", func(p gw) {
		sent := map[string]bool{}
		p.withholds(func(m sn.Message) bool {
			m.DUP = false
			again := sent[string(m.Encode())]
			sent[string(m.Encode())] = true
			return again
		}, sn.PUBLISH, sn.PUBREL)
	})
	q.Defect("renumbers-resends", "gives a retransmitted PUBLISH a new MsgId", "MQTTSN-6.10-8", func(p gw) {
		p.onSend(func(n *node, m sn.Message, next pass) {
			if out := &n.session.out; m.DUP {
				m.MsgID = out.nextID()
				out.open.MsgID, n.session.queue[0].id = m.MsgID, m.MsgID
			}
			next(m)
		}, sn.PUBLISH)
	})
	q.Defect("restarts-qos2", "sends the PUBLISH again when its PUBREL goes unanswered", "MQTTSN-6.10-8", func(p gw) {
		p.onSend(func(n *node, m sn.Message, next pass) {
			if s := n.session; s.out.resent > 0 {
				s.queue[0].released = false
				s.enter(s.state)
			} else {
				next(m)
			}
		}, sn.PUBREL)
	})
	q.Defect("shared-topic-table", "keeps one table of topic ids for all clients", "MQTTSN-7.3-1", func(p gw) {
		var all topics
		p.assign = func(s *session, name string) uint16 {
			if all.ids[name] == 0 {
				all.set(uint16(len(all.names)+1), name)
			}
			s.topics = all
			return all.ids[name]
		}
		p.connected(func(s *session, m sn.Message, next pass) { s.topics = all; next(m) }, sn.PUBLISH)
	})
}
