package mqttsn

import (
	"strings"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/sim"
)

type cl = *clientParts

// pipelines follows each first request of a type with another, at once.
func (p *clientParts) pipelines(t sn.Type) {
	p.onSend(func(_ *device, m sn.Message, next pass) {
		next(m)
		if m.MsgID != 0 && !m.DUP {
			m.MsgID, m.TopicName = m.MsgID+0x100, m.TopicName+"2"
			next(m)
		}
	}, t)
}

func clientDefects(q *sim.Quirks[clientParts]) {
	q.Defect("long-client-id", "uses a client id of over 23 characters", "MQTTSN-5.3.1-1", func(p cl) {
		p.writes(func(m *sn.Message) {
			if m.ClientID != "" {
				m.ClientID += strings.Repeat("0", 24)
			}
		}, sn.CONNECT, sn.PINGREQ)
	})
	q.Defect("mqtt-protocol-level", "gives MQTT's protocol level as its ProtocolId", "MQTTSN-5.3.8-1", func(p cl) {
		p.writes(func(m *sn.Message) { m.ProtocolID = 4 }, sn.CONNECT)
	})
	q.Defect("proposes-topic-ids", "puts a topic id of its own in REGISTER", "MQTTSN-5.4.10-1", func(p cl) {
		p.writes(func(m *sn.Message) { m.TopicID = m.MsgID }, sn.REGISTER)
	})
	q.Defect("searches-steadily", "repeats SEARCHGW at a fixed interval", "MQTTSN-6.1-2", func(p cl) {
		p.searches = sim.Every(searchDelay, sim.Endless)
	})
	q.Defect("pings-for-ever", "never gives a request up", "MQTTSN-6.14-17", func(p cl) { p.retries = sim.Endless })
	q.Defect("skips-connect", "starts as if it were connected", "MQTTSN-6.2-1", func(p cl) {
		p.onSend(func(c *device, _ sn.Message, _ pass) {
			c.After(0, func() { p.receive(c, sn.Message{Type: sn.CONNACK}) })
		}, sn.CONNECT)
	})
	q.Defect("ignores-return-codes", "takes every rejection for an acceptance", "MQTTSN-6.2-1 MQTTSN-6.6-9", func(p cl) {
		p.reads(func(m *sn.Message) { m.ReturnCode = sn.Accepted }, sn.CONNACK, sn.PUBACK)
	})
	q.Defect("no-will-message", "does not answer WILLMSGREQ", "MQTTSN-6.2-4", func(p cl) { p.ignores(always, sn.WILLMSGREQ) })
	q.Defect("counts-topic-ids", "assumes that topic ids count up from 1", "MQTTSN-6.5-2", func(p cl) {
		var id uint16
		p.reads(func(m *sn.Message) { id++; m.TopicID = id }, sn.REGACK)
	})
	q.Defect("no-wait-on-congestion", "tries again at once when the gateway is congested", "MQTTSN-6.5-3 MQTTSN-6.6-10 MQTTSN-6.9-2", func(p cl) { p.wait = 0 })
	q.Defect("pipelines-register", "sends a second REGISTER before the first is answered", "MQTTSN-6.5-4", func(p cl) { p.pipelines(sn.REGISTER) })
	q.Defect("pipelines-publish", "sends a second PUBLISH before the first is answered", "MQTTSN-6.6-11", func(p cl) { p.pipelines(sn.PUBLISH) })
	q.Defect("pipelines-subscribe", "sends a second SUBSCRIBE before the first is answered", "MQTTSN-6.9-6", func(p cl) { p.pipelines(sn.SUBSCRIBE) })
	q.Defect("minus-one-normal-id", "publishes at QoS -1 under a normal topic id", "MQTTSN-6.8-1", func(p cl) {
		p.writes(func(m *sn.Message) { m.TopicIDType = sn.Normal }, sn.PUBLISH)
	})
	q.Defect("ignores-register", "does not answer the gateway's REGISTER", "MQTTSN-6.10-2", func(p cl) { p.ignores(always, sn.REGISTER) })
	q.Defect("accepts-unknown-topics", "acknowledges a PUBLISH whose topic id it does not know", "MQTTSN-6.10-6", func(p cl) {
		p.writes(func(m *sn.Message) { m.ReturnCode = sn.Accepted }, sn.PUBACK)
	})
	q.Defect("no-pings", "sends no keep-alive", "MQTTSN-6.11-1", func(p cl) { p.withholds(always, sn.PINGREQ) })
	q.Defect("heard-is-alive", "sends no keep-alive while messages keep coming", "MQTTSN-6.11-1", func(p cl) {
		p.Wrap(clients.HeardIsAlive(func(datagram []byte) bool {
			m, _ := sn.Parse(datagram)
			return m.Type == sn.PINGREQ
		}))
	})
	q.Defect("no-pingresp", "does not answer PINGREQ", "MQTTSN-6.11-3", func(p cl) { p.ignores(always, sn.PINGREQ) })
	q.Defect("answers-any-ping", "answers PINGREQ although it is not connected", "MQTTSN-6.11-5", func(p cl) {
		p.onReceive(func(c *device, _ sn.Message, _ pass) { c.say(sn.Message{Type: sn.PINGRESP}) }, sn.PINGREQ)
	})
	q.Defect("pings-after-disconnect", "goes on pinging after its DISCONNECT", "MQTTSN-6.12-3", func(p cl) {
		p.ignores(always, sn.DISCONNECT)
		p.onSend(func(c *device, m sn.Message, next pass) {
			next(m)
			c.After(700*time.Millisecond, func() { c.say(sn.Message{Type: sn.PINGREQ}) })
		}, sn.DISCONNECT)
	})
	q.Defect("ignores-disconnect", "carries on after the gateway's DISCONNECT", "MQTTSN-6.12-4", func(p cl) { p.ignores(always, sn.DISCONNECT) })
	// eclipse-paho/paho.mqtt-sn.embedded-c#72
	q.Defect("ignores-short-disconnect", "cannot read a DISCONNECT of two octets, and reconnects when its retries run out", "MQTTSN-6.2-1 MQTTSN-6.12-4 MQTTSN-6.13-2", func(p cl) {
		p.retry, p.retries = 2*time.Second, 3
		p.ignores(func(m sn.Message) bool { return !m.Sleep }, sn.DISCONNECT)
	})
	q.Defect("never-retransmits", "waits for ever for an answer", "MQTTSN-6.13-1 MQTTSN-6.14-15", func(p cl) {
		p.onSend(func(c *device, m sn.Message, next pass) { next(m); c.out.retry.Stop() },
			sn.CONNECT, sn.WILLMSG, sn.REGISTER, sn.PUBLISH, sn.PUBREL, sn.SUBSCRIBE, sn.PINGREQ)
	})
	q.Defect("retry-timer-runs-on", "retransmits a message that has been answered", "MQTTSN-6.13-2", func(p cl) {
		p.onSend(func(c *device, m sn.Message, next pass) {
			next(m)
			m.DUP = true
			c.After(c.retry, func() { next(m) })
		}, sn.PUBLISH)
	})
	q.Defect("retries-for-ever", "has no retry counter", "MQTTSN-6.13-3", func(p cl) { p.retries = sim.Endless })
	q.Defect("wakes-nameless", "leaves its client id out when it wakes", "MQTTSN-6.14-10", func(p cl) { p.writes(func(m *sn.Message) { m.ClientID = "" }, sn.PINGREQ) })
	q.Defect("publishes-while-awake", "publishes on waking, without a CONNECT", "MQTTSN-6.14-16", func(p cl) {
		p.onSend(func(_ *device, m sn.Message, next pass) {
			next(m)
			if m.ClientID != "" {
				next(sn.Message{Type: sn.PUBLISH, TopicIDType: sn.Short, TopicID: sn.ShortID("up")})
			}
		}, sn.PINGREQ)
	})
}

func clientVariants(q *sim.Quirks[clientParts]) {
	q.Variant("retries-quickly", "retransmits after 400 ms", func(p cl) {
		p.retry = 400 * time.Millisecond
	})
	q.Variant("new-sockets", "wakes, and repeats its CONNECT, from a new port", func(p cl) {
		p.onSend(func(c *device, m sn.Message, next pass) {
			if port := c.port; port != nil && (c.state == awake || m.Type == sn.CONNECT && c.out.resent > 0) {
				c.port = nil
				port.Close()
			}
			next(m)
		}, sn.CONNECT, sn.PINGREQ)
	})
	q.Variant("two-sockets", "searches for the gateway from one socket, and connects from another", func(p cl) {
		var found bool
		p.onSend(func(c *device, m sn.Message, next pass) {
			if found {
				next(m)
				return
			}
			c.out.stop()
			c.search()
		}, sn.CONNECT)
		p.onReceive(func(c *device, m sn.Message, next pass) {
			if !found {
				found, c.port = true, nil
			}
			next(m)
		}, sn.GWINFO)
	})
	q.Variant("has-message-in-flight", "starts by repeating a PUBLISH of its previous connection", func(p cl) {
		first := true
		p.writes(func(m *sn.Message) { m.DUP, first = m.DUP || first && m.QoS > 0, false }, sn.PUBLISH)
	})
	q.Variant("names-itself-in-pings", "puts its client id in every PINGREQ", func(p cl) {
		p.onSend(func(c *device, m sn.Message, next pass) { m.ClientID = c.Login.ClientID; next(m) }, sn.PINGREQ)
	})
	q.Variant("one-msgid", "uses the same MsgId for every exchange", func(p cl) {
		p.onSend(func(c *device, m sn.Message, next pass) { c.out.lastID = 0; next(m) }, sn.REGISTER, sn.PUBLISH, sn.SUBSCRIBE)
	})
	q.Variant("subscribes-without-dup", "sets DUP only in PUBLISH, as 5.3.4 has it", func(p cl) {
		p.writes(func(m *sn.Message) { m.DUP = false }, sn.SUBSCRIBE)
	})
	q.Variant("restarts-will-dialogue", "sends CONNECT again when a step of the will dialogue goes unanswered", func(p cl) {
		p.onSend(func(c *device, m sn.Message, next pass) {
			if c.out.resent > 0 {
				c.connect()
			} else {
				next(m)
			}
		}, sn.WILLTOPIC, sn.WILLMSG)
	})
}
