package mqttsn

import (
	"math"
	"strings"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
)

type cl = *clientParts

func clientDefect(name, summary, breaks string, apply func(cl)) {
	clientQuirks.Defect(name, summary, rules(breaks), apply)
}

// pipelines follows each first request of a type with another, at once.
func (p *clientParts) pipelines(t sn.Type) {
	p.onSend(func(_ *client, m sn.Message, next pass) {
		if next(m); m.MsgID != 0 && !m.DUP {
			m.MsgID, m.TopicName = m.MsgID+0x100, m.TopicName+"2"
			next(m)
		}
	}, t)
}

func init() {
	clientDefect("long-client-id", "uses a client id of over 23 characters", "5.3.1-1", func(p cl) {
		p.writes(func(m *sn.Message) {
			if m.ClientID != "" {
				m.ClientID += strings.Repeat("0", 24)
			}
		}, sn.CONNECT, sn.PINGREQ)
	})
	clientDefect("mqtt-protocol-level", "gives MQTT's protocol level as its ProtocolId", "5.3.8-1", func(p cl) {
		p.writes(func(m *sn.Message) { m.ProtocolID = 4 }, sn.CONNECT)
	})
	clientDefect("proposes-topic-ids", "puts a topic id of its own in REGISTER", "5.4.10-1", func(p cl) {
		p.writes(func(m *sn.Message) { m.TopicID = m.MsgID }, sn.REGISTER)
	})
	clientDefect("searches-steadily", "repeats SEARCHGW at a fixed interval", "6.1-2", func(p cl) {
		p.onSend(func(c *client, m sn.Message, next pass) {
			next(m)
			c.After(0, func() { c.later.Reset(searchDelay) })
		}, sn.SEARCHGW)
	})
	clientDefect("skips-connect", "starts as if it were connected", "6.2-1", func(p cl) {
		p.onSend(func(c *client, _ sn.Message, _ pass) {
			c.After(0, func() { p.receive(c, sn.Message{Type: sn.CONNACK}) })
		}, sn.CONNECT)
	})
	clientDefect("ignores-return-codes", "takes every rejection for an acceptance", "6.2-1 6.6-9", func(p cl) {
		p.reads(func(m *sn.Message) { m.ReturnCode = sn.Accepted }, sn.CONNACK, sn.PUBACK)
	})
	clientDefect("no-will-message", "does not answer WILLMSGREQ", "6.2-4", func(p cl) { p.ignores(always, sn.WILLMSGREQ) })
	clientDefect("counts-topic-ids", "assumes that topic ids count up from 1", "6.5-2", func(p cl) {
		var id uint16
		p.reads(func(m *sn.Message) { id++; m.TopicID = id }, sn.REGACK)
	})
	clientDefect("no-wait-on-congestion", "tries again at once when the gateway is congested", "6.5-3 6.6-10 6.9-2", func(p cl) { p.wait = 0 })
	clientDefect("pipelines-register", "sends a second REGISTER before the first is answered", "6.5-4", func(p cl) { p.pipelines(sn.REGISTER) })
	clientDefect("pipelines-publish", "sends a second PUBLISH before the first is answered", "6.6-11", func(p cl) { p.pipelines(sn.PUBLISH) })
	clientDefect("pipelines-subscribe", "sends a second SUBSCRIBE before the first is answered", "6.9-6", func(p cl) { p.pipelines(sn.SUBSCRIBE) })
	clientDefect("minus-one-normal-id", "publishes at QoS -1 under a normal topic id", "6.8-1", func(p cl) {
		p.writes(func(m *sn.Message) { m.TopicIDType = sn.Normal }, sn.PUBLISH)
	})
	clientDefect("ignores-register", "does not answer the gateway's REGISTER", "6.10-2", func(p cl) { p.ignores(always, sn.REGISTER) })
	clientDefect("accepts-unknown-topics", "acknowledges a PUBLISH whose topic id it does not know", "6.10-6", func(p cl) {
		p.writes(func(m *sn.Message) { m.ReturnCode = sn.Accepted }, sn.PUBACK)
	})
	clientDefect("no-pings", "sends no keep-alive", "6.11-1", func(p cl) { p.withholds(always, sn.PINGREQ) })
	clientDefect("no-pingresp", "does not answer PINGREQ", "6.11-3", func(p cl) { p.ignores(always, sn.PINGREQ) })
	clientDefect("answers-any-ping", "answers PINGREQ although it is not connected", "6.11-5", func(p cl) {
		p.onReceive(func(c *client, _ sn.Message, _ pass) { c.say(sn.Message{Type: sn.PINGRESP}) }, sn.PINGREQ)
	})
	clientDefect("pings-after-disconnect", "goes on pinging after its DISCONNECT", "6.12-3", func(p cl) {
		p.ignores(always, sn.DISCONNECT)
		p.onSend(func(c *client, m sn.Message, next pass) {
			next(m)
			c.After(700*time.Millisecond, func() { c.say(sn.Message{Type: sn.PINGREQ}) })
		}, sn.DISCONNECT)
	})
	clientDefect("ignores-disconnect", "carries on after the gateway's DISCONNECT", "6.12-4", func(p cl) { p.ignores(always, sn.DISCONNECT) })
	clientDefect("never-retransmits", "waits for ever for an answer", "6.13-1 6.14-15", func(p cl) {
		p.onSend(func(c *client, m sn.Message, next pass) { next(m); c.out.timer.Stop() },
			sn.CONNECT, sn.WILLMSG, sn.REGISTER, sn.PUBLISH, sn.PUBREL, sn.SUBSCRIBE, sn.PINGREQ)
	})
	clientDefect("retry-timer-runs-on", "retransmits a message that has been answered", "6.13-2", func(p cl) {
		p.onSend(func(c *client, m sn.Message, next pass) {
			next(m)
			m.DUP = true
			c.After(c.out.interval, func() { next(m) })
		}, sn.PUBLISH)
	})
	clientDefect("retries-for-ever", "has no retry counter", "6.13-3", func(p cl) { p.retries = math.MaxInt })
	clientDefect("wakes-nameless", "leaves its client id out when it wakes", "6.14-10", func(p cl) { p.writes(func(m *sn.Message) { m.ClientID = "" }, sn.PINGREQ) })
	clientDefect("publishes-while-awake", "publishes on waking, without a CONNECT", "6.14-16", func(p cl) {
		p.onSend(func(_ *client, m sn.Message, next pass) {
			if next(m); m.ClientID != "" {
				next(sn.Message{Type: sn.PUBLISH, TopicIDType: sn.Short, TopicID: sn.ShortID("up")})
			}
		}, sn.PINGREQ)
	})

	clientQuirks.Variant("retries-quickly", "retransmits after 400 ms", func(p cl) {
		p.onSend(func(c *client, m sn.Message, next pass) { c.out.interval = 400 * time.Millisecond; next(m) }, sn.CONNECT)
	})
	clientQuirks.Variant("new-sockets", "wakes, and repeats its CONNECT, from a new port", func(p cl) {
		p.onSend(func(c *client, m sn.Message, next pass) {
			if port := c.port; port != nil && (c.state == awake || m.Type == sn.CONNECT && c.out.resent > 0) {
				c.port = nil
				port.Close()
			}
			next(m)
		}, sn.CONNECT, sn.PINGREQ)
	})
	clientQuirks.Variant("has-message-in-flight", "starts by repeating a PUBLISH of its previous connection", func(p cl) {
		first := true
		p.writes(func(m *sn.Message) { m.DUP, first = m.DUP || first && m.QoS > 0, false }, sn.PUBLISH)
	})
	clientQuirks.Variant("names-itself-in-pings", "puts its client id in every PINGREQ", func(p cl) {
		p.onSend(func(c *client, m sn.Message, next pass) { m.ClientID = c.Login.ClientID; next(m) }, sn.PINGREQ)
	})
	clientQuirks.Variant("one-msgid", "uses the same MsgId for every exchange", func(p cl) {
		p.onSend(func(c *client, m sn.Message, next pass) { c.out.lastID = 0; next(m) }, sn.REGISTER, sn.PUBLISH, sn.SUBSCRIBE)
	})
	clientQuirks.Variant("subscribes-without-dup", "sets DUP only in PUBLISH, as 5.3.4 has it", func(p cl) {
		p.writes(func(m *sn.Message) { m.DUP = false }, sn.SUBSCRIBE)
	})
	clientQuirks.Variant("restarts-will-dialogue", "sends CONNECT again when a step of the will dialogue goes unanswered", func(p cl) {
		p.onSend(func(c *client, m sn.Message, next pass) {
			if c.out.resent > 0 {
				c.connect()
			} else {
				next(m)
			}
		}, sn.WILLTOPIC, sn.WILLMSG)
	})
}
