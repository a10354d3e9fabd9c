package mqtt

import (
	"maps"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// accepts calls f with the session of each connection that the broker accepts.
func accepts(f func(*Conn, *mqtt.Connack)) func(*Parts) {
	return sends(func(c *Conn, a *mqtt.Connack) bool {
		if c.Session != nil {
			f(c, a)
		}
		return true
	})
}

func unsubscribeAll(b *Broker, s *Session) {
	for _, filter := range s.Filters() {
		b.unsubscribe(s, filter)
	}
}

// sessionDefects are the defects in keeping sessions.
func sessionDefects(q *sim.Quirks[Parts]) {
	q.Defect("forgets-sessions", "ends every session with its connection", "mqtt311:MQTT-3.1.2-4 mqtt311:MQTT-3.2.2-2 mqtt311:MQTT-4.1.0-1 mqtt5:MQTT-3.1.2-5 mqtt5:MQTT-3.1.2-23 mqtt5:MQTT-3.2.2-3",
		accepts(func(c *Conn, _ *mqtt.Connack) { c.Session.Expiry = 0 }))
	q.Defect("keeps-clean-sessions", "keeps every session", "mqtt311:MQTT-3.1.2-6 mqtt5:MQTT-4.1.0-2", accepts(func(c *Conn, _ *mqtt.Connack) { c.Session.Expiry = mqtt.NeverExpires }))
	q.Defect("resume-loses-subscriptions", "resumes a session without its subscriptions", "MQTT-4.5.0-1 mqtt311:MQTT-3.1.2-4 mqtt5:MQTT-3.1.2-5",
		resumes(func(c *Conn) { unsubscribeAll(c.Broker, c.Session) }))
	q.Defect("no-offline-queue", "keeps nothing for a client that is away", "mqtt311:MQTT-3.1.2-5 mqtt5:MQTT-4.5.0-1", delivers(func(s *Session, _ *Delivery) bool { return s.Conn != nil }))
	q.Defect("ignores-clean-start", "resumes a session although asked to start afresh", `mqtt311:MQTT-3.1.2-6 mqtt311:MQTT-3.1.4-3 mqtt311:MQTT-3.2.2-1 mqtt311:MQTT-3.2.2-3 mqtt5:MQTT-3.1.2-4 mqtt5:MQTT-3.1.4-4 mqtt5:MQTT-3.2.2-2`, func(p *Parts) {
		OnReceive(p, func(_ *Conn, c *mqtt.Connect) bool { c.CleanStart = c.ClientID == ""; return true })
	})
	q.Defect("always-session-present", "sets Session Present whenever a client asks to resume", "MQTT-3.2.2-3 mqtt5:MQTT-3.1.2-6",
		accepts(func(c *Conn, a *mqtt.Connack) { a.SessionPresent = !c.Connect.CleanStart }))
	q.Defect("sweeps-live-sessions", "drops the subscriptions of a session after 2 s, connected or not", "mqtt311:MQTT-4.1.0-2 mqtt5:MQTT-4.1.0-1",
		accepts(func(c *Conn, _ *mqtt.Connack) {
			c.Broker.After(2*time.Second, func() { unsubscribeAll(c.Broker, c.Session) })
		}))

	loses := func(what func(*Broker, *Session)) func(*Parts) {
		return func(p *Parts) {
			p.Reboot = func() {
				for _, s := range p.Broker.Sessions() {
					what(p.Broker, s)
				}
			}
		}
	}
	q.Defect("restart-loses-queues", "stores sessions without their queues", "mqtt311:MQTT-4.1.0-1 mqtt5:MQTT-3.1.2-23", loses(func(_ *Broker, s *Session) { s.Queue = nil }))
	q.Defect("restart-loses-in-flight", "stores sessions without their unacknowledged messages", "MQTT-4.4.0-1", loses(func(_ *Broker, s *Session) { abandon(&s.Flow) }))
	q.Defect("restart-loses-qos2-ids", "stores sessions without the identifiers of the QoS 2 messages received", "mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-10",
		loses(func(_ *Broker, s *Session) { s.Received = nil }))
	q.Defect("restart-loses-retained", "stores sessions, and no retained messages", "MQTT-3.3.1-5", func(p *Parts) {
		p.Reboot = func() { clearRetained(p, func(*Message) bool { return true }) }
	})
}

func clearRetained(p *Parts, which func(*Message) bool) {
	for _, m := range p.Retained("#") {
		if which(m) {
			p.Retain(&Message{Topic: m.Topic})
		}
	}
}

// willDefects are the defects in publishing wills.
func willDefects(q *sim.Quirks[Parts]) {
	wills := func(change func(*Message) bool) func(*Parts) {
		return func(p *Parts) { altered(&p.PublishWill, change) }
	}
	const publishesWill = "MQTT-3.1.2-8 mqtt5:MQTT-3.1.2-7"
	q.Defect("no-wills", "publishes no will", publishesWill, wills(func(*Message) bool { return false }))
	q.Defect("no-will-on-takeover", "drops the will of a connection that another takes over", publishesWill, func(p *Parts) {
		takeOver := p.TakeOver
		p.TakeOver = func(old *Conn) { old.Will = nil; takeOver(old) }
	})
	q.Defect("no-will-on-violation", "drops the will of a connection that it closes over an error", publishesWill, func(p *Parts) {
		refuse := p.Refuse
		p.Refuse = func(c *Conn, code mqtt.Code) {
			if code == mqtt.MalformedPacket || code == mqtt.ProtocolError {
				c.Will = nil
			}
			refuse(c, code)
		}
	})
	q.Defect("will-keeps-length", "publishes a will with the two bytes of its length", "MQTT-3.1.3-1", wills(func(m *Message) bool {
		m.Payload = append([]byte{byte(len(m.Payload) >> 8), byte(len(m.Payload))}, m.Payload...)
		return true
	}))
	q.Defect("wills-at-qos0", "publishes every will at QoS 0", "mqtt311:MQTT-3.1.2-9 mqtt5:MQTT-3.8.4-8", wills(func(m *Message) bool { m.QoS = mqtt.QoS0; return true }))
	q.Defect("retains-all-wills", "retains every will", "mqtt311:MQTT-3.1.2-16 mqtt5:MQTT-3.1.2-14", wills(func(m *Message) bool { m.Retain = true; return true }))
	q.Defect("retains-no-wills", "retains no will", "mqtt311:MQTT-3.1.2-17 mqtt5:MQTT-3.1.2-15", wills(func(m *Message) bool { m.Retain = false; return true }))
	q.Defect("will-after-disconnect", "publishes the will after DISCONNECT too", "MQTT-3.1.2-10 MQTT-3.14.4-3",
		receives(func(c *Conn, _ *mqtt.Disconnect) bool { c.Broker.Close(c); return false }))
	q.Defect("will-stays-in-session", "gives a connection without a will that of an earlier one", "MQTT-3.1.2-10 mqtt311:MQTT-3.1.2-12", func(p *Parts) {
		last := map[*Session]*mqtt.Will{}
		accepts(func(c *Conn, _ *mqtt.Connack) {
			if c.Will == nil {
				c.Will = last[c.Session]
			}
			last[c.Session] = c.Will
		})(p)
	})
}

// retainDefects are the defects in retaining messages.
func retainDefects(q *sim.Quirks[Parts]) {
	retains := func(keep func(*Parts, *Message) bool) func(*Parts) {
		return func(p *Parts) { altered(&p.Retain, func(m *Message) bool { return keep(p, m) }) }
	}
	const stores = "MQTT-3.3.1-5 mqtt311:MQTT-3.3.1-6 mqtt5:MQTT-3.3.1-9"
	q.Defect("retains-nothing", "stores no retained message", stores, retains(func(*Parts, *Message) bool { return false }))
	q.Defect("retains-first-only", "never replaces a retained message", stores, retains(func(p *Parts, m *Message) bool {
		return len(m.Payload) == 0 || len(p.Retained(m.Topic)) == 0
	}))
	q.Defect("retain-ignores-qos0", "takes no notice of RETAIN at QoS 0", "mqtt311:MQTT-3.3.1-7 mqtt5:MQTT-3.3.1-5", retains(func(_ *Parts, m *Message) bool { return m.QoS > mqtt.QoS0 }))
	q.Defect("empty-does-not-clear", "keeps a retained message when an empty one follows it", "mqtt311:MQTT-3.3.1-10 mqtt5:MQTT-3.3.1-6",
		retains(func(_ *Parts, m *Message) bool { return len(m.Payload) > 0 }))
	q.Defect("retains-empty", "stores an empty retained message like any other", "mqtt311:MQTT-3.3.1-11 mqtt5:MQTT-3.3.1-7", func(p *Parts) {
		empty, retained := map[string]*Message{}, p.Retained
		retains(func(_ *Parts, m *Message) bool {
			delete(empty, m.Topic)
			if len(m.Payload) == 0 {
				empty[m.Topic] = m
			}
			return true
		})(p)
		p.Retained = func(filter string) []*Message {
			found := retained(filter)
			for _, topic := range slices.Sorted(maps.Keys(empty)) {
				if mqtt.Match(filter, topic) {
					found = append(found, empty[topic])
				}
			}
			return found
		}
	})
	q.Defect("retains-everything", "retains every message", "mqtt311:MQTT-3.3.1-12 mqtt5:MQTT-3.3.1-8", func(p *Parts) {
		publishes(func(m *Message) bool { p.Retain(m); return true })(p)
	})
	q.Defect("retained-needs-plain-filter", "sends no retained message to a wildcard subscription", "mqtt311:MQTT-3.3.1-6 mqtt5:MQTT-3.3.1-9", func(p *Parts) {
		retained := p.Retained
		p.Retained = func(filter string) []*Message {
			return slices.DeleteFunc(retained(filter), func(m *Message) bool { return m.Topic != filter })
		}
	})
	q.Defect("retained-ends-with-session", "deletes a retained message with its publisher's session", "mqtt311:MQTT-3.1.2-7 mqtt311:MQTT-retain-1 mqtt5:MQTT-3.3.1-5", func(p *Parts) {
		discard := p.Discard
		p.Discard = func(s *Session) {
			discard(s)
			clearRetained(p, func(m *Message) bool { return m.From == s })
		}
	})
	q.Defect("never-sets-retain", "sends retained messages with RETAIN 0", "mqtt311:MQTT-3.3.1-8 mqtt5:MQTT-3.3.1-9", delivers(func(_ *Session, d *Delivery) bool { d.Retain = false; return true }))
	q.Defect("passes-retain-on", "sends a live message with its publisher's RETAIN", "mqtt311:MQTT-3.3.1-9 mqtt5:MQTT-3.3.1-12",
		delivers(func(_ *Session, d *Delivery) bool { d.Retain = d.Message.Retain; return true }))
}

// subscriptionDefects are the defects in making and removing subscriptions.
func subscriptionDefects(q *sim.Quirks[Parts]) {
	// again decides what becomes of a subscription whose filter the session already has.
	again := func(f func(p *Parts, sub *Subscription, subscribe func(*Subscription) bool)) func(*Parts) {
		return func(p *Parts) {
			subscribe := p.Subscribe
			p.Subscribe = func(sub *Subscription) bool {
				if sub.Session.Subscriptions[sub.Filter] == nil {
					return subscribe(sub)
				}
				f(p, sub, subscribe)
				return true
			}
		}
	}
	q.Defect("resubscribe-keeps-qos", "keeps the old subscription when a filter is given again", "MQTT-3.8.4-3", again(func(*Parts, *Subscription, func(*Subscription) bool) {}))
	q.Defect("resubscribe-leaves-gap", "removes a subscription a moment before it adds the new one", "mqtt311:MQTT-3.8.4-3 mqtt5:MQTT-3.8.4-4",
		again(func(p *Parts, sub *Subscription, subscribe func(*Subscription) bool) {
			p.Unsubscribe(sub.Session, sub.Filter)
			p.Broker.After(100*time.Microsecond, func() { subscribe(sub) })
		}))
	q.Defect("resubscribe-skips-retained", "sends retained messages only for a filter that is new", "mqtt311:MQTT-3.8.4-3 mqtt5:MQTT-3.8.4-4", receives(func(_ *Conn, s *mqtt.Subscribe) bool {
		for i := range s.Filters {
			s.Filters[i].RetainHandling = max(s.Filters[i].RetainHandling, mqtt.SendRetainedIfNew)
		}
		return true
	}))
	q.Defect("subscribes-first-filter-only", "acknowledges every filter of a SUBSCRIBE, and keeps the first", "mqtt311:MQTT-3.8.4-4 mqtt5:MQTT-3.8.4-5", func(p *Parts) {
		around(p, func(c *Conn, s *mqtt.Subscribe, handle func()) {
			handle()
			for _, f := range s.Filters[1:] {
				p.Unsubscribe(c.Session, f.Filter)
			}
		})
	})
	q.Defect("ignores-unsubscribe", "acknowledges an UNSUBSCRIBE and removes nothing", "MQTT-3.10.4-1 MQTT-3.10.4-2 MQTT-3.10.4-6", func(p *Parts) {
		p.Unsubscribe = func(*Session, string) bool { return true }
	})
	q.Defect("unsubscribes-by-matching", "removes every subscription that overlaps the filter", "MQTT-3.10.4-1", func(p *Parts) {
		unsubscribe := p.Unsubscribe
		p.Unsubscribe = func(s *Session, filter string) (existed bool) {
			for _, own := range s.Filters() {
				if mqtt.Match(own, filter) || mqtt.Match(filter, own) {
					existed = unsubscribe(s, own)
				}
			}
			return existed
		}
	})
	q.Defect("unsubscribe-drops-in-flight", "abandons the deliveries that have begun at an UNSUBSCRIBE", "MQTT-3.10.4-3", func(p *Parts) {
		around(p, func(c *Conn, _ *mqtt.Unsubscribe, handle func()) { abandon(&c.Session.Flow); handle() })
		OnSend(p, func(_ *Conn, a *mqtt.Ack) bool { return a.Kind != mqtt.PUBREL || a.Code == mqtt.Success })
	})
	q.Defect("unsubscribes-everybody", "removes a filter from every client that has it", "MQTT-4.5.0-1", func(p *Parts) {
		unsubscribe := p.Unsubscribe
		p.Unsubscribe = func(_ *Session, filter string) bool {
			for _, s := range p.Broker.Sessions() {
				unsubscribe(s, filter)
			}
			return true
		}
	})
	q.Defect("refuses-resubscribe", "refuses a filter that the client already has", "MQTT-3.8.4-3", func(p *Parts) {
		authorize := p.Authorize
		p.Authorize = func(s *Session, a Access, topic string) bool {
			return (a != Subscribing || s.Subscriptions[topic] == nil) && authorize(s, a, topic)
		}
	})
	q.Defect("closes-after-last-unsubscribe", "closes the connection of a client that has removed its last subscription", "MQTT-3.10.4-1", func(p *Parts) {
		around(p, func(c *Conn, _ *mqtt.Unsubscribe, handle func()) {
			handle()
			if len(c.Session.Subscriptions) == 0 {
				p.Close(c)
			}
		})
	})
}
