package mqtt

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// breadthDefects are right for the usual values of something, and wrong for the others.
func breadthDefects(q *sim.Quirks[Parts]) {
	const routes5 = "mqtt5:MQTT-4.5.0-1"
	q.Defect("cannot-read-wills", "closes on a CONNECT that has a will", "MQTT-3.1.3-1", closesOn(func(p *mqtt.Connect) bool { return p.Will != nil }))
	q.Defect("cannot-read-empty-wills", "closes on a CONNECT whose will has no payload", "MQTT-3.1.3-1",
		closesOn(func(p *mqtt.Connect) bool { return p.Will != nil && len(p.Will.Payload) == 0 }))
	q.Defect("hides-retain-unavailable", "closes on RETAIN, and does not say that it lacks it", "MQTT-3.3.1-5", closesOn(func(m *mqtt.Publish) bool { return m.Retain }))
	q.Defect("short-acknowledgements-only", "closes on an acknowledgement that spells its success out", routes5,
		closesOn(func(a *mqtt.Ack) bool { return a.Code == mqtt.Success && (a.Form != mqtt.Shortest || len(a.Props) > 0) }))
	q.Defect("basic-plane-only", "closes on a User Property with a character of four bytes", routes5, closesOn(func(m *mqtt.Publish) bool {
		return slices.ContainsFunc(m.Props.Only(mqtt.UserProperty), func(p mqtt.Property) bool {
			return strings.ContainsFunc(p.Text, func(r rune) bool { return r > 0xFFFF })
		})
	}))
	q.Defect("miscounts-long-properties", "sends a byte too many when the Property Length takes two", routes5, onSend5(func(_ *Conn, m *mqtt.Publish) {
		if mqtt.V5.Size(&mqtt.Publish{Props: m.Props}) > 0x80+4 {
			m.Payload = append(slices.Clip(m.Payload), 0)
		}
	}))
	q.Defect("garbles-long-identifiers", "writes only the low seven bits of a Subscription Identifier", routes5, onSend5(func(_ *Conn, m *mqtt.Publish) {
		if id := m.Props.Num(mqtt.SubscriptionID, 0); id >= 0x80 {
			m.Props = m.Props.With(mqtt.Num(mqtt.SubscriptionID, id%0x80))
		}
	}))
	q.Defect("counts-no-subscribers", "says of each message that no subscription matches it", "mqtt5:MQTT-3.4.2-1 mqtt5:MQTT-3.5.2-1", onSend5(func(_ *Conn, a *mqtt.Ack) {
		if a.Code == mqtt.Success && (a.Kind == mqtt.PUBACK || a.Kind == mqtt.PUBREC) {
			a.Code = mqtt.NoMatchingSubscribers
		}
	}))
	q.Defect("plus-hides-hash", "looks for no filter with # once one with + has matched", "MQTT-4.5.0-1", func(p *Parts) {
		match := p.Match
		has := func(wildcard string) func(*Subscription) bool {
			return func(sub *Subscription) bool { return strings.HasSuffix(sub.Filter, wildcard) }
		}
		p.Match = func(into []*Subscription, topic string) []*Subscription {
			matches := match(into, topic)
			if slices.ContainsFunc(matches, has("+")) {
				return slices.DeleteFunc(matches, has("#"))
			}
			return matches
		}
	})
	q.Defect("timers-in-order-of-arrival", "lets no will's delay end before one that began earlier", "mqtt5:MQTT-3.1.2-8", func(p *Parts) {
		var last time.Duration
		p.Retime(WillDelayTimer, func(d time.Duration) time.Duration {
			last = max(last, p.Broker.Now()+d)
			return last - p.Broker.Now()
		})
	})
	q.Defect("expires-while-resumed", "lets a session's timer run on when it is resumed", routes5, receives(func(c *Conn, p *mqtt.Connect) bool {
		if s := c.Broker.Lookup(c.front, p.ClientID); s != nil && !p.CleanStart {
			s.expiry = nil
		}
		return true
	}))
	q.Defect("cleans-before-login", "discards a kept session for a clean start before it checks the login", "mqtt311:MQTT-3.1.2-4 mqtt5:MQTT-3.1.2-23",
		receives(func(c *Conn, p *mqtt.Connect) bool {
			if s := c.Broker.Lookup(c.front, p.ClientID); s != nil && s.Conn == nil && p.CleanStart {
				c.Broker.Discard(s)
			}
			return true
		}))
}

// closesOn makes the broker close the connection over some legal packets.
func closesOn[P mqtt.Packet](match func(P) bool) func(*Parts) {
	return receives(func(c *Conn, packet P) bool {
		if match(packet) {
			c.Broker.Close(c)
		}
		return !c.Ended
	})
}
