package mqtt

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// onFilter5 changes each filter of a SUBSCRIBE before the broker acts on it.
func onFilter5(change func(*Conn, *mqtt.Subscription)) func(*Parts) {
	return onReceive5(func(c *Conn, s *mqtt.Subscribe) {
		for i := range s.Filters {
			change(c, &s.Filters[i])
		}
	})
}

// onDeliver5 changes each delivery before it joins its session.
func onDeliver5(change func(*Session, *Delivery)) func(*Parts) {
	return func(p *Parts) {
		deliver := p.Deliver
		p.Deliver = func(s *Session, d *Delivery) { change(s, d); deliver(s, d) }
	}
}

// propertyDefects are the defects in the properties and expiry of messages.
func propertyDefects(q *sim.Quirks[Parts]) {
	for _, c := range []struct {
		id    mqtt.PropertyID
		rules string
	}{
		{mqtt.PayloadFormat, "mqtt5:MQTT-3.3.2-4"}, {mqtt.MessageExpiry, "mqtt5:MQTT-3.3.2-6"}, {mqtt.ResponseTopic, "mqtt5:MQTT-3.3.2-15"},
		{mqtt.CorrelationData, "mqtt5:MQTT-3.3.2-16"}, {mqtt.UserProperty, "mqtt5:MQTT-3.3.2-17"}, {mqtt.ContentType, "mqtt5:MQTT-3.3.2-20"},
		{mqtt.SubscriptionID, "mqtt5:MQTT-3.3.4-3 mqtt5:MQTT-3.3.4-4 mqtt5:MQTT-3.3.4-5"},
	} {
		q.Defect("drops-"+strings.ToLower(strings.ReplaceAll(c.id.String(), " ", "-")), "forwards messages without their "+c.id.String(), c.rules,
			onSend5(func(_ *Conn, m *mqtt.Publish) { m.Props = m.Props.Without(c.id) }))
	}
	q.Defect("sorts-user-properties", "forwards User Properties in the order of their names", "mqtt5:MQTT-3.3.2-18 mqtt5:MQTT-3.1.3-10", onSend5(func(_ *Conn, m *mqtt.Publish) {
		m.Props = slices.SortedStableFunc(slices.Values(m.Props), func(a, b mqtt.Property) int { return cmp.Compare(a.Name, b.Name) })
	}))
	q.Defect("messages-never-age", "does not count the time that a message waits", "mqtt5:MQTT-3.3.2-5 mqtt5:MQTT-3.3.2-6", func(p *Parts) {
		p.Age = func(*Message) time.Duration { return 0 }
	})
	q.Defect("expires-messages-in-flight", "does not resend a message that has expired since it was sent", "mqtt5:MQTT-4.3.3-7", func(p *Parts) {
		prepare := p.Prepare
		p.Prepare = func(c *Conn, d *Delivery) *mqtt.Publish {
			if _, expired := p.Broker.lifeLeft(d.Message); expired {
				return nil
			}
			return prepare(c, d)
		}
	})
	q.Defect("expiry-ends-handshake", "does not answer the PUBREL of a message that has expired", "mqtt5:MQTT-4.3.3-13", func(p *Parts) {
		type exchange struct {
			*Conn
			id uint16
		}
		deadlines := map[exchange]time.Duration{}
		onReceive5(func(c *Conn, m *mqtt.Publish) {
			if interval, ok := m.Props.Get(mqtt.MessageExpiry); ok {
				deadlines[exchange{c, m.ID}] = p.Broker.Now() + seconds(interval.Num)
			}
		})(p)
		OnReceive(p, func(c *Conn, a *mqtt.Ack) bool {
			deadline, ok := deadlines[exchange{c, a.ID}]
			return a.Kind != mqtt.PUBREL || !ok || p.Broker.Now() < deadline
		})
	})
	q.Defect("keeps-versions-apart", "does not route between 5.0 clients and older ones", "mqtt5:MQTT-4.5.0-1", func(p *Parts) {
		deliver := p.Deliver
		p.Deliver = func(s *Session, d *Delivery) {
			if d.From == nil || d.From.Conn == nil || s.Conn == nil || d.From.Conn.Version == s.Conn.Version {
				deliver(s, d)
			}
		}
	})
}

// optionDefects are the defects in subscription options and identifiers.
func optionDefects(q *sim.Quirks[Parts]) {
	q.Defect("ignores-no-local", "sends a client its own messages", "mqtt5:MQTT-3.8.3-3", onFilter5(func(_ *Conn, f *mqtt.Subscription) { f.NoLocal = false }))
	q.Defect("ignores-retain-as-published", "always clears RETAIN", "mqtt5:MQTT-3.3.1-13", onFilter5(func(_ *Conn, f *mqtt.Subscription) { f.RetainAsPublished = false }))
	q.Defect("ignores-retain-handling", "sends retained messages on every subscribe", "mqtt5:MQTT-3.3.1-10 mqtt5:MQTT-3.3.1-11",
		onFilter5(func(_ *Conn, f *mqtt.Subscription) { f.RetainHandling = mqtt.SendRetained }))
	q.Defect("resubscribe-keeps-options", "changes only the QoS of a subscription that is made again", "mqtt5:MQTT-3.8.4-3", func(p *Parts) {
		subscribe := p.Subscribe
		p.Subscribe = func(sub *Subscription) bool {
			if old := sub.Session.Subscriptions[sub.Filter]; old != nil {
				sub.NoLocal, sub.RetainAsPublished, sub.ID = old.NoLocal, old.RetainAsPublished, old.ID
			}
			return subscribe(sub)
		}
	})
	q.Defect("one-subscription-id", "sends one copy for overlapping subscriptions, with one of their identifiers", "mqtt5:MQTT-3.3.4-3 mqtt5:MQTT-3.3.4-4",
		onDeliver5(func(_ *Session, d *Delivery) { d.SubscriptionIDs = d.SubscriptionIDs[:min(1, len(d.SubscriptionIDs))] }))
	q.Defect("retain-as-published-sets-flag", "sets RETAIN on every message for a subscription with Retain As Published", "mqtt5:MQTT-3.3.1-13",
		onDeliver5(func(s *Session, d *Delivery) {
			sub := s.Subscriptions[d.Topic]
			d.Retain = d.Retain || sub != nil && sub.RetainAsPublished
		}))
	q.Defect("resubscribe-keeps-identifier", "keeps the old identifier when a filter is given again with none", "mqtt5:MQTT-3.8.4-3", func(p *Parts) {
		subscribe := p.Subscribe
		p.Subscribe = func(sub *Subscription) bool {
			if old := sub.Session.Subscriptions[sub.Filter]; old != nil && sub.ID == 0 {
				sub.ID = old.ID
			}
			return subscribe(sub)
		}
	})
	q.Defect("unsubscribe-forgets-ids", "answers a PUBREC with 0x92 once the subscription has been removed", "mqtt5:MQTT-3.10.4-3", func(p *Parts) {
		around(p, func(c *Conn, _ *mqtt.Unsubscribe, handle func()) { abandon(&c.Session.Flow); handle() })
	})
}

// sharingDefects are the defects in shared subscriptions.
func sharingDefects(q *sim.Quirks[Parts]) {
	q.Defect("shares-with-all", "gives a shared subscription's messages to every member", "mqtt5:MQTT-4.8.2-6", func(p *Parts) {
		rematch(p, func(sub *Subscription) []*Subscription {
			if sub.Group != nil {
				return sub.Group.Members
			}
			return []*Subscription{sub}
		})
	})
	q.Defect("shared-are-lost", "grants shared subscriptions and routes nothing to them", "mqtt5:MQTT-4.5.0-1", func(p *Parts) {
		rematch(p, func(sub *Subscription) []*Subscription {
			return slices.DeleteFunc([]*Subscription{sub}, func(s *Subscription) bool { return s.Group != nil })
		})
	})
	q.Defect("shared-keep-published-qos", "delivers shared messages at the QoS of their publisher", "mqtt5:MQTT-4.8.2-3", onDeliver5(func(_ *Session, d *Delivery) {
		if d.Group != nil {
			d.QoS = d.Message.QoS
		}
	}))
	q.Defect("shared-move-on-cut", "gives a shared QoS 2 message to another member when its client is cut off", "mqtt5:MQTT-4.8.2-4", func(p *Parts) {
		p.Wrap(func(shim *sim.Shim) {
			closed := shim.OnClosed
			shim.OnClosed = func(why error) {
				closed(why)
				for _, s := range p.Broker.Sessions() {
					if s.Conn == nil {
						passOn5(p, s, s.InOrder()...)
					}
				}
			}
		})
	})
	q.Defect("shared-move-on-session-end", "gives a shared QoS 2 message to another member when its session ends", "mqtt5:MQTT-4.8.2-5", func(p *Parts) {
		discard := p.Discard
		p.Discard = func(s *Session) { passOn5(p, s, s.InOrder()...); discard(s) }
	})
	q.Defect("shared-move-on-refusal", "gives a shared message that one member refuses to another", "mqtt5:MQTT-4.8.2-6", func(p *Parts) {
		onReceive5(func(c *Conn, a *mqtt.Ack) {
			if s := c.Session; s != nil && a.Code.Failed() && s.Unacked[a.ID] != nil {
				passOn5(p, s, s.Unacked[a.ID])
			}
		})(p)
	})
}

// passOn5 takes shared deliveries from a session, and gives each to another member of its group.
func passOn5(p *Parts, from *Session, deliveries ...*Delivery) {
	for _, d := range deliveries {
		if d.Group == nil {
			continue
		}
		if i := slices.IndexFunc(d.Group.Members, func(m *Subscription) bool { return m.Session != from }); i >= 0 {
			from.Finish(d, nil)
			p.Route(d.Message, d.Group.Members[i:i+1])
		}
	}
}
