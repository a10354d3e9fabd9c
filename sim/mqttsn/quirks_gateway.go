package mqttsn

import (
	"bytes"
	"slices"
	"strings"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

type (
	gw   = *gatewayParts
	pass = func(sn.Message)
)

func gatewayDefect(name, summary, breaks string, apply func(gw)) {
	gatewayQuirks.Defect(name, summary, rules(breaks), apply)
}

// connected is onReceive for the messages of clients that have a session.
func (p *gatewayParts) connected(h hook[*session], types ...sn.Type) {
	p.onReceive(func(n *node, m sn.Message, next pass) {
		if n.session == nil {
			next(m)
		} else {
			h(n.session, m, next)
		}
	}, types...)
}

// routes changes each message on its way to the hub, and drops it on false.
func (p *gatewayParts) routes(change func(*sim.Message) bool) {
	inner := p.publish
	p.publish = func(member sim.Member, m sim.Message) error {
		if !change(&m) {
			return nil
		}
		return inner(member, m)
	}
}

// delivers changes each message that comes from the hub, and drops it on false.
func (p *gatewayParts) delivers(change func(*session, *sim.Message) bool) {
	inner := p.deliver
	p.deliver = func(s *session, m sim.Message) {
		if change(s, &m) {
			inner(s, m)
		}
	}
}

// times changes the supervision of one state.
func (p *gatewayParts) times(state state, change func(*session, time.Duration) time.Duration) {
	inner := p.timeout
	p.timeout = func(s *session) time.Duration {
		if s.state != state {
			return inner(s)
		}
		return change(s, inner(s))
	}
}

// keepsWill puts a client's old will back after each CONNECT that matches.
func (p *gatewayParts) keepsWill(match func(sn.Message) bool, types ...sn.Type) {
	wills := map[string]sim.Message{}
	p.onReceive(func(n *node, m sn.Message, next pass) {
		next(m)
		if s := n.session; s != nil {
			if old := wills[s.clientID]; old.Topic != "" && match(m) {
				s.will = old
			}
			wills[s.clientID] = s.will
		}
	}, append(types, sn.WILLMSG)...)
}

func never(*session, time.Duration) time.Duration { return 0 }

func init() {
	formatDefects()
	connectionDefects()
	topicDefects()
	sleepDefects()
	gatewayVariants()
}

func formatDefects() {
	gatewayDefect("no-long-messages", "ignores a message over 255 octets", "5.2.1-2", func(p gw) {
		p.ignores(func(m sn.Message) bool { return len(m.Encode()) > 255 }, sn.PUBLISH)
	})
	gatewayDefect("cuts-client-ids", "keeps 22 characters of a client id", "5.3.1-2", func(p gw) {
		p.reads(func(m *sn.Message) { m.ClientID = m.ClientID[:min(len(m.ClientID), 22)] }, sn.CONNECT)
	})
	gatewayDefect("data-as-c-string", "cuts data at a zero octet", "5.3.2-1", func(p gw) {
		p.routes(func(m *sim.Message) bool { m.Payload, _, _ = bytes.Cut(m.Payload, []byte{0}); return true })
	})
	gatewayDefect("delivers-at-minus-one", "marks QoS 0 deliveries as -1", "5.3.4-3", func(p gw) {
		p.writes(func(m *sn.Message) {
			if m.QoS == 0 {
				m.QoS = sn.QoSMinusOne
			}
		}, sn.PUBLISH)
	})
	gatewayDefect("ignores-retain", "retains nothing", "5.3.4-5", func(p gw) { p.reads(func(m *sn.Message) { m.Retain = false }, sn.PUBLISH) })
	gatewayDefect("retain-on-live-copies", "sets Retain on every delivery", "5.3.4-6", func(p gw) { p.writes(func(m *sn.Message) { m.Retain = true }, sn.PUBLISH) })
	gatewayDefect("keeps-first-retained", "never replaces or clears a retained message", "5.3.4-7", func(p gw) {
		kept := map[string]bool{}
		p.routes(func(m *sim.Message) bool {
			m.Retain = m.Retain && !kept[m.Topic]
			kept[m.Topic] = kept[m.Topic] || m.Retain
			return true
		})
	})
	gatewayDefect("strict-flags", "ignores a PUBLISH that has unused flags set", "5.3.4-8", func(p gw) {
		p.ignores(func(m sn.Message) bool { return m.Will || m.CleanSession }, sn.PUBLISH)
	})
	gatewayDefect("gateway-id-counts", "gives a new GwId each time", "5.3.6-1", func(p gw) {
		var id uint8
		p.writes(func(m *sn.Message) { id++; m.GwID = id }, sn.GWINFO)
	})
	gatewayDefect("topic-ids-from-zero", "gives its first topic the id 0", "5.3.11-1", func(p gw) {
		p.writes(func(m *sn.Message) { m.TopicID-- }, sn.REGACK)
	})
	gatewayDefect("echoes-searchgw", "sends SEARCHGW back", "5.4-2", func(p gw) { p.writes(func(m *sn.Message) { m.Type = sn.SEARCHGW }, sn.GWINFO) })
	gatewayDefect("gwinfo-with-address", "puts its address in GWINFO", "5.4.3-1", func(p gw) {
		p.writes(func(m *sn.Message) { m.Data = []byte{127, 0, 0, 1} }, sn.GWINFO)
	})
	gatewayDefect("ignores-will-flags", "publishes every will at QoS 0, not retained", "5.4.7-1", func(p gw) {
		p.reads(func(m *sn.Message) { m.QoS, m.Retain = 0, false }, sn.WILLTOPIC)
	})
	gatewayDefect("never-deletes-will", "keeps the will after an empty WILLTOPIC or WILLTOPICUPD", "5.4.7-2 5.4.22-1", func(p gw) {
		p.keepsWill(func(m sn.Message) bool { return m.Empty }, sn.WILLTOPIC, sn.WILLTOPICUPD)
	})
	gatewayDefect("own-msgids-in-subacks", "numbers SUBACK and UNSUBACK itself", "5.4.16-1 5.4.18-1", func(p gw) {
		p.writes(func(m *sn.Message) { m.MsgID = 1 }, sn.SUBACK, sn.UNSUBACK)
	})
	gatewayDefect("ignores-granted-qos", "delivers at the publisher's QoS", "5.4.16-2", func(p gw) {
		inner := p.subscribe
		p.subscribe = func(s *session, filter string, _ uint8) error { return inner(s, filter, 2) }
	})
	gatewayDefect("echoes-duration", "repeats the Duration in its DISCONNECT", "5.4.21-1", func(p gw) {
		p.writes(func(m *sn.Message) { m.Sleep = true }, sn.DISCONNECT)
	})
	gatewayDefect("envelope-counts-message", "gives an encapsulation the length of the whole datagram", "5.5-1", func(p gw) {
		p.garbles(func(m sn.Message, b []byte) []byte {
			if m.Forwarded {
				b[0] = byte(len(b))
			}
			return b
		})
	})
	gatewayDefect("answers-unwrapped", "answers a forwarder without the encapsulation", "5.5-2", func(p gw) {
		p.writes(func(m *sn.Message) { m.Forwarded = false }, sn.CONNACK)
	})
	gatewayDefect("one-client-per-forwarder", "tells clients apart by their UDP address alone", "5.5-3", func(p gw) {
		p.onReceive(func(n *node, m sn.Message, next pass) {
			for _, other := range n.forwarded {
				if other.session != nil {
					other.session.disconnect()
				}
			}
			next(m)
		}, sn.CONNECT)
	})
	gatewayDefect("lenient", "acts on malformed messages", "6-3 5.2.1-1 5.3.4-4 5.3.8-1 6.8-1", func(p gw) {
		p.decode = func(b []byte) (sn.Message, error) {
			if b = bytes.Clone(b); len(b) > 1 && len(b) < 256 && b[0] != 1 && b[1] == byte(sn.PUBLISH) {
				b[0] = byte(len(b))
			}
			return sn.Parse(b)
		}
	})
}

func connectionDefects() {
	gatewayDefect("one-connection-per-id", "turns away a client that comes back from another address", "6-4", func(p gw) {
		p.onReceive(func(n *node, m sn.Message, next pass) {
			if s := n.g.sessions[m.ClientID]; s != nil && s.state == active && s.node != n {
				n.say(sn.Message{Type: sn.CONNACK, ReturnCode: sn.NotSupported})
			} else {
				next(m)
			}
		}, sn.CONNECT)
	})
	gatewayDefect("no-offline-queue", "keeps no messages for a disconnected client", "6-5", func(p gw) {
		p.delivers(func(s *session, _ *sim.Message) bool { return s.state != disconnected })
	})
	gatewayDefect("ignores-searchgw", "does not answer SEARCHGW", "6.1-1", func(p gw) { p.ignores(always, sn.SEARCHGW) })
	gatewayDefect("ignores-will-flag", "does not prompt for a will", "6.2-2", func(p gw) { p.reads(func(m *sn.Message) { m.Will = false }, sn.CONNECT) })
	gatewayDefect("prompts-on-resume", "prompts for a will whenever a session is resumed", "6.2-3", func(p gw) {
		p.reads(func(m *sn.Message) { m.Will = m.Will || !m.CleanSession }, sn.CONNECT)
	})
	gatewayDefect("always-clean", "keeps no session", "6.3-1 6.3-5", func(p gw) { p.reads(func(m *sn.Message) { m.CleanSession = true }, sn.CONNECT) })
	gatewayDefect("never-clean", "ignores CleanSession", "6.3-2 6.3-3", func(p gw) { p.reads(func(m *sn.Message) { m.CleanSession = false }, sn.CONNECT) })
	gatewayDefect("keeps-first-will", "keeps a stored will in place of a new one", "6.3-4", func(p gw) { p.keepsWill(always) })
	gatewayDefect("ignores-will-updates", "acknowledges a will update and does not store it", "6.4-1 6.4-2", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) { will := s.will; next(m); s.will = will }, sn.WILLTOPICUPD, sn.WILLMSGUPD)
	})
	gatewayDefect("no-pingresp", "does not answer an active client's PINGREQ", "6.11-2", func(p gw) {
		p.ignores(func(m sn.Message) bool { return m.ClientID == "" }, sn.PINGREQ)
	})
	gatewayDefect("silent-disconnect", "does not acknowledge DISCONNECT", "6.12-1 6.14-4", func(p gw) { p.withholds(always, sn.DISCONNECT) })
	gatewayDefect("serves-after-disconnect", "acknowledges DISCONNECT and keeps the client active", "6.12-2 6.14-3 6.14-12", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if m.Sleep {
				next(m)
			} else {
				s.say(m)
			}
		}, sn.DISCONNECT)
	})
	gatewayDefect("ignores-repeated-requests", "answers a request only the first time that it comes", "6.13-4", func(p gw) {
		p.ignores(repeats(), sn.CONNECT, sn.WILLTOPIC, sn.WILLMSG, sn.REGISTER, sn.SUBSCRIBE, sn.UNSUBSCRIBE, sn.DISCONNECT, sn.PINGREQ)
	})
	gatewayDefect("one-connect", "ignores CONNECT from a client that is connected", "6.13-4", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if s.state != active {
				next(m)
			}
		}, sn.CONNECT)
	})
	gatewayDefect("no-keep-alive", "never finds an active client lost", "6.14-1", func(p gw) { p.times(active, never) })
	gatewayDefect("only-pings-count", "restarts the keep-alive timer on PINGREQ alone", "6.14-2", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			timer := s.silence
			s.silence = nil
			next(m)
			s.silence.Stop()
			s.silence = timer
		}, sn.PUBLISH)
	})
	gatewayDefect("hasty-keep-alive", "finds a client lost after half of its period", "6.14-2", func(p gw) {
		p.times(active, func(_ *session, d time.Duration) time.Duration { return d / 3 })
	})
}

func topicDefects() {
	gatewayDefect("plus-matches-levels", "lets + match several levels", "6-1", func(p gw) {
		inner := p.subscribe
		p.subscribe = func(s *session, filter string, qos uint8) error {
			if head, _, wild := strings.Cut(filter, "+"); wild {
				filter = head + "#"
			}
			return inner(s, filter, qos)
		}
	})
	gatewayDefect("newest-first", "sends waiting messages in reverse", "6-2", func(p gw) {
		inner := p.deliver
		p.deliver = func(s *session, m sim.Message) {
			if inner(s, m); len(s.queue) > 2 {
				slices.Reverse(s.queue[1:])
			}
		}
	})
	gatewayDefect("one-topic-id", "gives every name of a client the same id", "6.5-1", func(p gw) {
		p.assign = func(s *session, name string) uint16 { s.topics.set(1, name); return 1 }
	})
	gatewayDefect("routes-nothing", "acknowledges messages and passes none on", "6.6-1", func(p gw) { p.routes(func(*sim.Message) bool { return false }) })
	gatewayDefect("forwards-each-copy", "passes a QoS 2 message on each time that it comes", "6.6-5", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			next(m)
			if held, ok := s.inbox.release(m.MsgID); ok {
				_ = p.publish(s.member, held) // PUBREC has been sent
			}
		}, sn.PUBLISH)
	})
	gatewayDefect("forwards-each-pubrel", "keeps a QoS 2 message after its PUBREL, and passes it on at the next", "6.6-5", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			kept := slices.Clone(s.inbox)
			next(m)
			s.inbox = kept
		}, sn.PUBREL)
	})
	gatewayDefect("drops-dup-messages", "takes DUP to mean that it has the message already", "6.6-1 6.6-5", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if m.DUP {
				s.say(m.Reply([...]sn.Type{sn.PUBACK, sn.PUBACK, sn.PUBREC}[max(m.QoS, 0)], sn.Accepted))
			} else {
				next(m)
			}
		}, sn.PUBLISH)
	})
	gatewayDefect("never-frees-msgids", "takes a MsgId that it has seen before for a repeat", "6.6-7", func(p gw) {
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
	gatewayDefect("accepts-unknown-topics", "acknowledges a PUBLISH whose topic id it does not know", "6.6-8", func(p gw) {
		p.writes(func(m *sn.Message) { m.ReturnCode = sn.Accepted }, sn.PUBACK)
	})
	for kind, breaks := range [...]string{sn.Predefined: "6.7-1", sn.Short: "6.7-4"} {
		if kind := sn.TopicIDType(kind); breaks != "" {
			gatewayDefect("no-"+kind.String()+"-topics", "reads a "+kind.String()+" topic as a registered id", breaks, func(p gw) {
				p.reads(func(m *sn.Message) { m.TopicIDType &^= kind }, sn.PUBLISH)
			})
		}
	}
	gatewayDefect("predefined-for-all", "subscribes every client to the predefined topics", "6.7-3", func(p gw) {
		p.onReceive(func(n *node, m sn.Message, next pass) {
			if next(m); n.session != nil {
				for id := range n.g.predefined.names {
					n.session.subscribe(sn.Message{TopicIDType: sn.Predefined, TopicID: id})
				}
			}
		}, sn.CONNECT)
	})
	gatewayDefect("minus-one-needs-connection", "drops QoS -1 from a client that has not connected", "6.8-2", func(p gw) {
		p.onReceive(func(n *node, m sn.Message, next pass) {
			if n.session != nil {
				next(m)
			}
		}, sn.PUBLISH)
	})
	gatewayDefect("no-suback", "does not answer SUBSCRIBE", "6.9-1", func(p gw) { p.withholds(always, sn.SUBACK) })
	gatewayDefect("silent-on-rejected-subscribe", "sends no SUBACK for a subscription that it rejects", "6.9-7", func(p gw) {
		p.withholds(func(m sn.Message) bool { return m.ReturnCode != sn.Accepted }, sn.SUBACK)
	})
	gatewayDefect("id-for-wildcards", "gives a filter a topic id", "6.9-3", func(p gw) {
		p.writes(func(m *sn.Message) { m.TopicID = max(m.TopicID, 0x100) }, sn.SUBACK)
	})
	gatewayDefect("never-registers", "publishes under an id that it has not announced", "6.9-4", func(p gw) {
		p.delivers(func(s *session, m *sim.Message) bool { s.register(m.Topic); return true })
	})
	gatewayDefect("ignores-unsubscribe", "acknowledges UNSUBSCRIBE and goes on delivering", "6.9-5", func(p gw) {
		p.connected(func(s *session, m sn.Message, _ pass) { s.say(m.Reply(sn.UNSUBACK, sn.Accepted)) }, sn.UNSUBSCRIBE)
	})
	gatewayDefect("wrong-id-in-suback", "announces another topic id than it publishes under", "6.10-1", func(p gw) {
		p.writes(func(m *sn.Message) { m.TopicID *= 2 }, sn.SUBACK)
	})
	gatewayDefect("publishes-before-regack", "does not wait for REGACK", "6.10-3", func(p gw) {
		p.onSend(func(n *node, m sn.Message, next pass) {
			next(m)
			n.g.After(0, func() { p.receive(n, m.Reply(sn.REGACK, sn.Accepted)) })
		}, sn.REGISTER)
	})
	gatewayDefect("ignores-regack-code", "publishes after its REGISTER was rejected", "6.10-4", func(p gw) {
		p.reads(func(m *sn.Message) { m.ReturnCode = sn.Accepted }, sn.REGACK)
	})
	gatewayDefect("ignores-puback-code", "goes on using a topic id that the client refused", "6.10-7", func(p gw) {
		p.reads(func(m *sn.Message) { m.ReturnCode = sn.Accepted }, sn.PUBACK)
	})
	gatewayDefect("fire-and-forget", "never sends a delivery again", "6.10-8", func(p gw) {
		sent := map[string]bool{}
		p.withholds(func(m sn.Message) bool {
			m.DUP = false
			again := sent[string(m.Encode())]
			sent[string(m.Encode())] = true
			return again
		}, sn.PUBLISH, sn.PUBREL)
	})
	gatewayDefect("shared-topic-table", "keeps one table of topic ids for all clients", "7.3-1", func(p gw) {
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

func sleepDefects() {
	gatewayDefect("no-sleep-timer", "never finds a sleeping client lost", "6.14-5", func(p gw) { p.times(asleep, never) })
	gatewayDefect("keep-alive-in-sleep", "holds a sleeping client to its keep-alive", "6.14-5", func(p gw) {
		p.times(asleep, func(s *session, _ time.Duration) time.Duration {
			return time.Duration(s.keepAlive) * 1500 * time.Millisecond
		})
	})
	gatewayDefect("publishes-to-sleepers", "sends messages to a sleeping client", "6.14-6", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if next(m); m.Sleep {
				s.state = active
			}
		}, sn.DISCONNECT)
	})
	gatewayDefect("no-sleep-buffer", "drops messages for a sleeping client", "6.14-6 6.14-11", func(p gw) {
		p.delivers(func(s *session, _ *sim.Message) bool { return s.state != asleep })
	})
	// emqx/emqx#4434
	gatewayDefect("pingresp-before-messages", "answers a waking client before it sends the buffered messages", "6.14-7", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if s.state == asleep && len(s.queue) > 0 {
				s.say(sn.Message{Type: sn.PINGRESP})
			}
			next(m)
		}, sn.PINGREQ)
	})
	gatewayDefect("ping-ends-sleep", "takes a client that has woken once for active", "6.14-8", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) { next(m); s.enter(active) }, sn.PINGREQ)
	})
	gatewayDefect("sleep-timer-runs-on", "does not restart the sleep timer after PINGRESP", "6.14-8", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if len(s.queue) == 0 {
				s.say(sn.Message{Type: sn.PINGRESP})
			} else {
				next(m)
			}
		}, sn.PINGREQ)
	})
	gatewayDefect("silent-when-empty", "does not answer a waking client for which it has nothing", "6.14-9", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if s.state != asleep || len(s.queue) > 0 {
				next(m)
			}
		}, sn.PINGREQ)
	})
	gatewayDefect("keeps-first-duration", "ignores a new sleep duration", "6.14-13", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if s.state == asleep && m.Sleep {
				m.Duration = s.sleep
			}
			next(m)
		}, sn.DISCONNECT)
	})
	gatewayDefect("wakes-by-address", "ignores the client id in PINGREQ", "6.14-14", func(p gw) { p.reads(func(m *sn.Message) { m.ClientID = "" }, sn.PINGREQ) })
}

func gatewayVariants() {
	variant := gatewayQuirks.Variant
	variant("routes-late", "passes messages on after 300 ms", func(p gw) {
		inner := p.deliver
		p.deliver = func(s *session, m sim.Message) {
			m.Payload = bytes.Clone(m.Payload)
			s.g.After(300*time.Millisecond, func() { inner(s, m) })
		}
	})
	variant("forwards-at-publish", "passes a QoS 2 message on before its PUBREL", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			repeat := slices.ContainsFunc(s.inbox, func(h held) bool { return h.id == m.MsgID })
			next(m)
			if message, ok := s.inbox.release(m.MsgID); ok {
				if !repeat {
					_ = p.publish(s.member, message) // PUBREC has been sent
				}
				s.inbox.hold(m.MsgID, sim.Message{})
			}
		}, sn.PUBLISH)
	})
	variant("scattered-ids", "counts its topic ids and MsgIds from elsewhere than 1", func(p gw) {
		p.assign = func(s *session, name string) uint16 {
			if id := uint16(0xfffe - len(s.topics.names)); id != 0 && s.topics.set(id, name) {
				return id
			}
			return 0
		}
		p.connected(func(s *session, m sn.Message, next pass) { s.out.lastID = max(s.out.lastID, 0x7000); next(m) }, sn.SUBSCRIBE)
	})
	variant("grants-qos1", "grants at most QoS 1", func(p gw) { p.reads(func(m *sn.Message) { m.QoS = min(m.QoS, 1) }, sn.SUBSCRIBE) })
	variant("registers-subscriptions", "announces a topic id again before it first uses it", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) { next(m); clear(s.known) }, sn.SUBSCRIBE)
	})
	variant("keeps-ids-on-resume", "does not register topics again for a resumed session", func(p gw) {
		p.onSend(func(n *node, m sn.Message, next pass) {
			if next(m); n.session != nil {
				for id := range n.session.topics.names {
					put(&n.session.known, id, true)
				}
			}
		}, sn.CONNACK)
	})
	variant("resends-on-resume", "sends a delivery again only when the client reconnects", func(p gw) {
		p.onReceive(func(n *node, m sn.Message, next pass) {
			if next(m); n.session != nil {
				n.session.out.interval = 24 * time.Hour
			}
		}, sn.CONNECT)
	})
	variant("lax-timers", "allows a client three times its period", func(p gw) {
		inner := p.timeout
		p.timeout = func(s *session) time.Duration { return 2 * inner(s) }
	})
	variant("pings-clients", "pings a client that has connected", func(p gw) {
		p.onSend(func(n *node, m sn.Message, next pass) { next(m); n.say(sn.Message{Type: sn.PINGREQ}) }, sn.CONNACK)
	})
	variant("advertises", "sends ADVERTISE to a client that connects", func(p gw) {
		p.onReceive(func(n *node, m sn.Message, next pass) {
			n.say(sn.Message{Type: sn.ADVERTISE, GwID: gatewayID, Duration: 900})
			next(m)
		}, sn.CONNECT)
	})
	variant("always-asks-will-message", "prompts for a will message after an empty WILLTOPIC too", func(p gw) {
		p.onReceive(func(n *node, m sn.Message, next pass) {
			if m.Empty && n.login != nil {
				n.login.will = &sim.Message{}
				n.say(sn.Message{Type: sn.WILLMSGREQ})
			} else {
				next(m)
			}
		}, sn.WILLTOPIC)
	})
	variant("no-will-updates", "rejects will updates as not supported", func(p gw) {
		p.connected(func(s *session, m sn.Message, _ pass) { s.say(m.Reply(m.Type+1, sn.NotSupported)) }, sn.WILLTOPICUPD, sn.WILLMSGUPD)
	})
	variant("no-wills", "rejects a CONNECT with a will as not supported", func(p gw) {
		p.onSend(func(_ *node, _ sn.Message, next pass) {
			next(sn.Message{Type: sn.CONNACK, ReturnCode: sn.NotSupported})
		}, sn.WILLTOPICREQ)
	})
}
