package mqttsn

import (
	"bytes"
	"slices"
	"time"
	"unicode/utf8"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

func gatewayVariants(q *sim.Quirks[gatewayParts]) {
	q.Variant("routes-late", "passes messages on after 300 ms", func(p gw) {
		inner := p.deliver
		p.deliver = func(s *session, m sim.Message) {
			m.Payload = bytes.Clone(m.Payload)
			s.g.After(300*time.Millisecond, func() { inner(s, m) })
		}
	})
	q.Variant("routes-very-late", "acknowledges a message at once, and routes it after 5 s", func(p gw) {
		var g *gateway
		var router sim.Member // the publisher may have left by then
		p.onReceive(func(n *node, m sn.Message, next pass) {
			if g == nil {
				g = n.g
				router, _ = g.hub.Join(sim.Login{}, new(stranger)) // a hub that wants a password admits no client either
			}
			next(m)
		}, sn.CONNECT)
		inner := p.publish
		p.publish = func(member sim.Member, m sim.Message) error {
			if router == nil {
				return inner(member, m)
			}
			m.Payload = bytes.Clone(m.Payload)
			g.After(5*time.Second, func() { _ = inner(router, m) }) // it is too late to refuse
			return nil
		}
	})
	q.Variant("remembers-30-ids", "never forgets a client id, and ignores the CONNECT of a 31st", func(p gw) {
		known := map[string]bool{}
		p.ignores(func(m sn.Message) bool {
			if len(known) < 30 {
				known[m.ClientID] = true
			}
			return !known[m.ClientID]
		}, sn.CONNECT)
	})
	q.Variant("short-keep-alives", "rejects a keep-alive of over 30 s", func(p gw) {
		p.rejects(func(m sn.Message) bool { return m.Duration > 30 }, sn.CONNECT, sn.CONNACK)
	})
	q.Variant("long-keep-alives", "rejects a keep-alive of under 10 s", func(p gw) {
		p.rejects(func(m sn.Message) bool { return m.Duration < 10 }, sn.CONNECT, sn.CONNACK)
	})
	q.Variant("ascii-topics", "rejects a topic name that is not ASCII", func(p gw) {
		p.rejects(func(m sn.Message) bool { return utf8.RuneCountInString(m.TopicName) < len(m.TopicName) }, sn.REGISTER, sn.REGACK)
	})
	q.Variant("zigbee-sized", "carries no message of over 60 octets, as in 7.4", func(p gw) {
		p.ignores(func(m sn.Message) bool { return len(m.Encode()) > 60 }, sn.PUBLISH, sn.REGISTER, sn.SUBSCRIBE)
	})
	q.Variant("forwards-at-publish", "passes a QoS 2 message on before its PUBREL", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			repeat := s.inbox.has(m.MsgID)
			next(m)
			if message, ok := s.inbox.release(m.MsgID); ok {
				if !repeat {
					_ = p.publish(s.member, message) // PUBREC has been sent
				}
				s.inbox.hold(m.MsgID, sim.Message{})
			}
		}, sn.PUBLISH)
	})
	q.Variant("scattered-ids", "counts its topic ids and MsgIds from elsewhere than 1", func(p gw) {
		p.assign = func(s *session, name string) uint16 {
			if id := uint16(0xfffe - len(s.topics.names)); id != 0 && s.topics.set(id, name) {
				return id
			}
			return 0
		}
		p.connected(func(s *session, m sn.Message, next pass) { s.out.lastID = max(s.out.lastID, 0x7000); next(m) }, sn.SUBSCRIBE)
	})
	q.Variant("grants-qos1", "grants at most QoS 1", func(p gw) { p.reads(func(m *sn.Message) { m.QoS = min(m.QoS, 1) }, sn.SUBSCRIBE) })
	q.Variant("registers-subscriptions", "announces a topic id again before it first uses it", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) { next(m); clear(s.known) }, sn.SUBSCRIBE)
	})
	q.Variant("keeps-ids-on-resume", "does not register topics again for a resumed session", func(p gw) {
		p.onSend(func(n *node, m sn.Message, next pass) {
			next(m)
			if n.session != nil {
				for id := range n.session.topics.names {
					put(&n.session.known, id, true)
				}
			}
		}, sn.CONNACK)
	})
	q.Variant("resends-on-resume", "sends a delivery again only when the client reconnects", func(p gw) {
		p.retry = sim.Every(24*time.Hour, retries)
	})
	q.Variant("lax-timers", "allows a client three times its period", func(p gw) {
		inner := p.timeout
		p.timeout = func(s *session) time.Duration { return 2 * inner(s) }
	})
	q.Variant("pings-clients", "pings a client that has connected", func(p gw) {
		p.onSend(func(n *node, m sn.Message, next pass) { next(m); n.say(sn.Message{Type: sn.PINGREQ}) }, sn.CONNACK)
	})
	q.Variant("advertises", "sends ADVERTISE to a client that connects", func(p gw) {
		p.onReceive(func(n *node, m sn.Message, next pass) {
			n.say(sn.Message{Type: sn.ADVERTISE, GwID: gatewayID, Duration: 900})
			next(m)
		}, sn.CONNECT)
	})
	q.Variant("always-asks-will-message", "prompts for a will message after an empty WILLTOPIC too", func(p gw) {
		p.onReceive(func(n *node, m sn.Message, next pass) {
			if m.Empty && n.login != nil {
				n.login.will = &sim.Message{}
				n.say(sn.Message{Type: sn.WILLMSGREQ})
			} else {
				next(m)
			}
		}, sn.WILLTOPIC)
	})
	q.Variant("no-will-updates", "rejects will updates as not supported", func(p gw) {
		p.connected(func(s *session, m sn.Message, _ pass) { s.say(m.Reply(m.Type+1, sn.NotSupported)) }, sn.WILLTOPICUPD, sn.WILLMSGUPD)
	})
	q.Variant("few-topics", "has room for 50 topic names of a client", func(p gw) {
		const room = 50
		inner := p.assign
		p.assign = func(s *session, name string) uint16 {
			if len(s.topics.names) >= room && s.topics.ids[name] == 0 {
				return 0
			}
			return inner(s, name)
		}
	})
	q.Variant("short-queue", "keeps 200 messages for a client, and then drops the oldest but ten", func(p gw) {
		const room, inFlight = 200, 10
		inner := p.deliver
		p.deliver = func(s *session, m sim.Message) {
			if len(s.queue) >= room {
				s.queued -= len(s.queue[inFlight].Topic) + len(s.queue[inFlight].Payload)
				s.queue = slices.Delete(s.queue, inFlight, inFlight+1)
			}
			inner(s, m)
		}
	})
	q.Variant("no-wills", "rejects a CONNECT with a will as not supported", func(p gw) {
		p.onSend(func(_ *node, _ sn.Message, next pass) {
			next(sn.Message{Type: sn.CONNACK, ReturnCode: sn.NotSupported})
		}, sn.WILLTOPICREQ)
	})
}
