package mqtt

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

func retime5(timer Timer, change func(time.Duration) time.Duration) func(*Parts) {
	return func(p *Parts) { p.Retime(timer, change) }
}

func never5(time.Duration) time.Duration { return neverDue }

// onConnack5 runs f when a connection has been accepted, before anything is resent on it.
func onConnack5(f func(*Conn)) func(*Parts) {
	return onSend5(func(c *Conn, _ *mqtt.Connack) {
		if c.Session != nil {
			f(c)
		}
	})
}

// expiryDefects are the defects in sessions, wills and keep-alive.
func expiryDefects(q *sim.Quirks[Parts]) {
	q.Defect("sessions-never-expire", "keeps a session past its expiry", "mqtt5:MQTT-4.1.0-2", retime5(SessionExpiryTimer, never5))
	q.Defect("session-expiry-in-milliseconds", "reads the Session Expiry Interval as milliseconds", "mqtt5:MQTT-3.1.2-23",
		retime5(SessionExpiryTimer, func(d time.Duration) time.Duration { return d / 1000 }))
	q.Defect("keeps-sessions-without-expiry", "reads Clean Start 0 as 3.1.1 does, and keeps the session for good", "mqtt5:MQTT-4.1.0-2", onConnack5(func(c *Conn) {
		if !c.Connect.CleanStart && c.Session.Expiry == 0 {
			c.Session.Expiry = mqtt.NeverExpires
		}
	}))
	q.Defect("ignores-disconnect-expiry", "takes no notice of a Session Expiry Interval in DISCONNECT", "mqtt5:MQTT-4.1.0-2 mqtt5:MQTT-3.1.2-23 mqtt5:MQTT-3.1.2-8",
		onReceive5(func(_ *Conn, p *mqtt.Disconnect) { p.Props = p.Props.Without(mqtt.SessionExpiry) }))
	q.Defect("expires-connected-sessions", "counts a session's expiry from its CONNECT", "mqtt5:MQTT-4.1.0-1", onConnack5(func(c *Conn) {
		if s := c.Session; s.Expiry > 0 {
			c.Broker.After(seconds(s.Expiry), func() { c.Broker.Discard(s) })
		}
	}))
	q.Defect("ignores-will-delay", "publishes every will at once", "mqtt5:MQTT-3.1.2-8 mqtt5:MQTT-3.1.3-9", onConnack5(func(c *Conn) {
		if c.Will != nil {
			c.Will.Props = c.Will.Props.Without(mqtt.WillDelay)
		}
	}))
	q.Defect("forgets-delayed-wills", "never publishes a will that has a delay", "mqtt5:MQTT-3.1.2-8", onConnack5(func(c *Conn) {
		if c.Will != nil && c.Will.Props.Num(mqtt.WillDelay, 0) > 0 {
			c.Will = nil
		}
	}))
	q.Defect("any-disconnect-cancels-will", "drops the will whatever the code of DISCONNECT", "mqtt5:MQTT-3.1.2-8",
		onReceive5(func(_ *Conn, p *mqtt.Disconnect) { p.Code = mqtt.Success }))
	q.Defect("assigns-one-id", "assigns the same client identifier to everyone", "mqtt5:MQTT-3.2.2-16", func(p *Parts) { p.AssignID = func() string { return "anonymous" } })
	q.Defect("assigned-id-is-cosmetic", "reports another client identifier than it assigned", "mqtt5:MQTT-3.1.3-7", onSend5(func(_ *Conn, p *mqtt.Connack) {
		if id := p.Props.Text(mqtt.AssignedClientID); id != "" {
			p.Props = p.Props.With(mqtt.Text(mqtt.AssignedClientID, strings.ToUpper(id)))
		}
	}))
	q.Defect("hides-server-keep-alive", "imposes a Keep Alive of 1 s and does not say so", "mqtt5:MQTT-3.2.2-22", func(p *Parts) {
		p.ServerKeepAlive = 1
		onSend5(func(_ *Conn, ack *mqtt.Connack) { ack.Props = ack.Props.Without(mqtt.ServerKeepAlive) })(p)
	})
}

// limitDefects are the defects in keeping to the client's limits.
func limitDefects(q *sim.Quirks[Parts]) {
	q.Defect("ignores-receive-maximum", "sends without regard to the client's Receive Maximum", "mqtt5:MQTT-3.3.4-9 mqtt5:MQTT-4.9.0-1 mqtt5:MQTT-4.9.0-2",
		onConnack5(func(c *Conn) { c.Client.ReceiveMaximum = math.MaxUint16 }))
	q.Defect("stalls-at-receive-maximum", "answers nothing while its send quota is 0", "mqtt5:MQTT-3.3.4-10 mqtt5:MQTT-4.9.0-3", func(p *Parts) {
		OnSend(p, func(c *Conn, packet mqtt.Packet) bool {
			t := packet.Type()
			return t == mqtt.PUBLISH || t == mqtt.CONNACK || c.Session == nil || c.Session.flying < int(c.Client.ReceiveMaximum)
		})
	})
	q.Defect("ignores-failing-acks", "keeps a message in flight although the client has refused it", "mqtt5:MQTT-4.4.0-2", func(p *Parts) {
		OnReceive(p, func(_ *Conn, a *mqtt.Ack) bool { return !a.Code.Failed() })
	})
	q.Defect("remembers-refused-ids", "takes a PUBLISH for a repeat if it had refused one with that identifier", "mqtt5:MQTT-4.3.3-9", onSend5(func(c *Conn, a *mqtt.Ack) {
		if a.Kind == mqtt.PUBREC {
			c.Session.Received[a.ID] = true
		}
	}))
	q.Defect("size-limit-omits-header", "leaves a byte of the fixed header out of a packet's size", "mqtt5:MQTT-3.1.2-24", onConnack5(func(c *Conn) {
		if c.Client.MaximumPacketSize > 0 {
			c.Client.MaximumPacketSize++
		}
	}))
	q.Defect("oversized-message-blocks", "keeps a message that is too large in flight", "mqtt5:MQTT-3.1.2-25", func(p *Parts) {
		prepare := p.Prepare
		p.Prepare = func(c *Conn, d *Delivery) *mqtt.Publish {
			m := prepare(c, d)
			if m != nil && !c.Client.Fits(m) {
				c.Session.flying++
			}
			return m
		}
	})
	q.Defect("aliases-without-limit", "sends topic aliases whatever the client's maximum", "mqtt5:MQTT-3.1.2-26 mqtt5:MQTT-3.1.2-27 mqtt5:MQTT-3.3.2-11", func(p *Parts) {
		useAliases(p, func(*Conn) uint16 { return math.MaxUint16 }, false)
	})
	q.Defect("aliases-from-0", "numbers its topic aliases from 0", "mqtt5:MQTT-3.3.2-8", onSend5(func(c *Conn, m *mqtt.Publish) {
		if c.Client.TopicAliasMaximum > 0 {
			m.Props = m.Props.With(mqtt.Num(mqtt.TopicAlias, 0))
		}
	}))
	q.Defect("sends-old-aliases", "goes on using its topic aliases after a reconnect", "mqtt5:MQTT-3.3.2-7", func(p *Parts) {
		useAliases(p, func(c *Conn) uint16 { return c.Client.TopicAliasMaximum }, true)
	})
	q.Defect("keeps-old-aliases", "keeps a client's topic aliases with its session", "mqtt5:MQTT-3.3.2-7", func(p *Parts) {
		kept := map[*Session]Aliases{}
		onConnack5(func(c *Conn) {
			if kept[c.Session] == nil {
				kept[c.Session] = Aliases{}
			}
			c.Aliases = kept[c.Session]
		})(p)
	})
	q.Defect("drops-unknown-aliases", "acknowledges and drops a message whose alias is unknown", "mqtt5:MQTT-4.13.1-1", onReceive5(func(c *Conn, m *mqtt.Publish) {
		if m.Topic == "" && c.Aliases[uint16(m.Props.Num(mqtt.TopicAlias, 0))] == "" {
			m.Topic, m.Props = "$unknown", nil
		}
	}))
	q.Defect("overstates-alias-maximum", "takes one alias fewer than it states", "mqtt5:MQTT-3.3.2-12", onSend5(func(c *Conn, p *mqtt.Connack) {
		p.Props = p.Props.With(mqtt.Num(mqtt.TopicAliasMaximum, uint32(c.Broker.TopicAliasMaximum)+1))
	}))
	q.Defect("aliases-are-set-once", "keeps an alias's first topic when the client gives it another", "mqtt5:MQTT-3.3.2-12", onReceive5(func(c *Conn, m *mqtt.Publish) {
		if c.Aliases[uint16(m.Props.Num(mqtt.TopicAlias, 0))] != "" {
			m.Props = slices.DeleteFunc(m.Props, func(p mqtt.Property) bool { return p.ID == mqtt.TopicAlias && m.Topic != "" })
		}
	}))
	q.Defect("refills-quota-once", "stops sending after twice the client's Receive Maximum", "mqtt5:MQTT-4.5.0-1", func(p *Parts) {
		sent := map[*Conn]int{}
		OnSend(p, func(c *Conn, _ *mqtt.Publish) bool {
			sent[c]++
			return sent[c] <= 2*int(c.Client.ReceiveMaximum)
		})
	})
}
