package mqttsn

import (
	"bytes"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

type (
	gw   = *gatewayParts
	pass = func(sn.Message)
)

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

// rejects answers the requests that match with "not supported".
func (p *gatewayParts) rejects(match func(sn.Message) bool, request, answer sn.Type) {
	p.onReceive(func(n *node, m sn.Message, next pass) {
		if match(m) {
			n.say(m.Reply(answer, sn.NotSupported))
		} else {
			next(m)
		}
	}, request)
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

func formatDefects(q *sim.Quirks[gatewayParts]) {
	q.Defect("no-long-messages", "ignores a message over 255 octets", "MQTTSN-5.2.1-2", func(p gw) {
		p.ignores(func(m sn.Message) bool { return len(m.Encode()) > 255 }, sn.PUBLISH)
	})
	q.Defect("cuts-client-ids", "keeps 22 characters of a client id", "MQTTSN-5.3.1-2", func(p gw) {
		p.reads(func(m *sn.Message) { m.ClientID = m.ClientID[:min(len(m.ClientID), 22)] }, sn.CONNECT)
	})
	q.Defect("short-client-ids", "rejects a client id of over 20 characters", "MQTTSN-5.3.1-2", func(p gw) {
		p.rejects(func(m sn.Message) bool { return len(m.ClientID) > 20 }, sn.CONNECT, sn.CONNACK)
	})
	q.Defect("data-as-c-string", "cuts data at a zero octet", "MQTTSN-5.3.2-1", func(p gw) {
		p.routes(func(m *sim.Message) bool { m.Payload, _, _ = bytes.Cut(m.Payload, []byte{0}); return true })
	})
	q.Defect("delivers-at-minus-one", "marks QoS 0 deliveries as -1", "MQTTSN-5.3.4-3", func(p gw) {
		p.writes(func(m *sn.Message) {
			if m.QoS == 0 {
				m.QoS = sn.QoSMinusOne
			}
		}, sn.PUBLISH)
	})
	q.Defect("ignores-retain", "retains nothing", "MQTTSN-5.3.4-5", func(p gw) { p.reads(func(m *sn.Message) { m.Retain = false }, sn.PUBLISH) })
	q.Defect("retain-on-live-copies", "sets Retain on every delivery", "MQTTSN-5.3.4-6", func(p gw) { p.writes(func(m *sn.Message) { m.Retain = true }, sn.PUBLISH) })
	q.Defect("never-sets-retain", "delivers a retained message without Retain", "MQTTSN-5.3.4-5 MQTTSN-5.4.7-1", func(p gw) {
		p.writes(func(m *sn.Message) { m.Retain = false }, sn.PUBLISH)
	})
	q.Defect("keeps-first-retained", "never replaces or clears a retained message", "MQTTSN-5.3.4-7", func(p gw) {
		kept := map[string]bool{}
		p.routes(func(m *sim.Message) bool {
			m.Retain = m.Retain && !kept[m.Topic]
			kept[m.Topic] = kept[m.Topic] || m.Retain
			return true
		})
	})
	q.Defect("strict-flags", "ignores a PUBLISH that has unused flags set", "MQTTSN-5.3.4-8", func(p gw) {
		p.ignores(func(m sn.Message) bool { return m.Will || m.CleanSession }, sn.PUBLISH)
	})
	q.Defect("gateway-id-counts", "gives a new GwId each time", "MQTTSN-5.3.6-1", func(p gw) {
		var id uint8
		p.writes(func(m *sn.Message) { id++; m.GwID = id }, sn.GWINFO)
	})
	q.Defect("topic-ids-from-zero", "gives its first topic the id 0", "MQTTSN-5.3.11-1", func(p gw) {
		p.writes(func(m *sn.Message) { m.TopicID-- }, sn.REGACK)
	})
	q.Defect("echoes-searchgw", "sends SEARCHGW back", "MQTTSN-5.4-2", func(p gw) { p.writes(func(m *sn.Message) { m.Type = sn.SEARCHGW }, sn.GWINFO) })
	q.Defect("gwinfo-with-address", "puts its address in GWINFO", "MQTTSN-5.4.3-1", func(p gw) {
		p.writes(func(m *sn.Message) { m.Data = []byte{127, 0, 0, 1} }, sn.GWINFO)
	})
	q.Defect("ignores-will-flags", "publishes every will at QoS 0, not retained", "MQTTSN-5.4.7-1", func(p gw) {
		p.reads(func(m *sn.Message) { m.QoS, m.Retain = 0, false }, sn.WILLTOPIC)
	})
	q.Defect("never-deletes-will", "keeps the will after an empty WILLTOPIC or WILLTOPICUPD", "MQTTSN-5.4.7-2 MQTTSN-5.4.22-1", func(p gw) {
		p.keepsWill(func(m sn.Message) bool { return m.Empty }, sn.WILLTOPIC, sn.WILLTOPICUPD)
	})
	q.Defect("own-msgids-in-subacks", "numbers SUBACK and UNSUBACK itself", "MQTTSN-5.4.16-1 MQTTSN-5.4.18-1", func(p gw) {
		p.writes(func(m *sn.Message) { m.MsgID = 1 }, sn.SUBACK, sn.UNSUBACK)
	})
	q.Defect("ignores-granted-qos", "delivers at the publisher's QoS", "MQTTSN-5.4.16-2", func(p gw) {
		inner := p.subscribe
		p.subscribe = func(s *session, filter string, _ uint8) error { return inner(s, filter, 2) }
	})
	q.Defect("echoes-duration", "repeats the Duration in its DISCONNECT", "MQTTSN-5.4.21-1", func(p gw) {
		p.writes(func(m *sn.Message) { m.Sleep = true }, sn.DISCONNECT)
	})
	q.Defect("envelope-counts-message", "gives an encapsulation the length of the whole datagram", "MQTTSN-5.5-1", func(p gw) {
		p.garbles(func(m sn.Message, b []byte) []byte {
			if m.Forwarded {
				b[0] = byte(len(b))
			}
			return b
		})
	})
	q.Defect("answers-unwrapped", "answers a forwarder without the encapsulation", "MQTTSN-5.5-2", func(p gw) {
		p.writes(func(m *sn.Message) { m.Forwarded = false }, sn.CONNACK)
	})
	q.Defect("one-client-per-forwarder", "tells clients apart by their UDP address alone", "MQTTSN-5.5-3", func(p gw) {
		p.onReceive(func(n *node, m sn.Message, next pass) {
			for _, other := range n.forwarded {
				if other.session != nil {
					other.session.disconnect()
				}
			}
			next(m)
		}, sn.CONNECT)
	})
	q.Defect("delivers-to-latest-node", "addresses every delivery to the node that it last heard from", "MQTTSN-5.5-3", func(p gw) {
		latest := map[*address]string{}
		p.onReceive(func(n *node, m sn.Message, next pass) { latest[n.address] = m.NodeID; next(m) }, sn.CONNECT, sn.SUBSCRIBE)
		p.onSend(func(n *node, m sn.Message, next pass) { m.NodeID = latest[n.address]; next(m) }, sn.PUBLISH)
	})
	q.Defect("lenient", "acts on malformed messages", "MQTTSN-6-3 MQTTSN-5.2.1-1 MQTTSN-5.3.4-4 MQTTSN-5.3.8-1 MQTTSN-6.8-1", func(p gw) {
		p.decode = func(b []byte) (sn.Message, error) {
			if b = bytes.Clone(b); len(b) > 1 && len(b) < 256 && b[0] != 1 && b[1] == byte(sn.PUBLISH) {
				b[0] = byte(len(b))
			}
			return sn.Parse(b)
		}
	})
}
