package mqtt

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// combinationDefects each need two features at once, a third step or a bystander. Real brokers have had them.
func combinationDefects(q *sim.Quirks[Parts]) {
	const routes, retains = "MQTT-4.5.0-1", "mqtt311:MQTT-3.3.1-6 mqtt5:MQTT-3.3.1-9"
	q.Defect("takeover-resumes-without-will", "drops the will of a lasting session that a second connection resumes", "MQTT-3.1.2-8", func(p *Parts) {
		takeOver := p.TakeOver
		p.TakeOver = func(old *Conn) {
			if old.Session.Expiry > 0 {
				old.Will = nil
			}
			takeOver(old)
		}
	})
	q.Defect("lasting-sessions-lose-wills", "publishes only the wills of sessions that end with their connections", "MQTT-3.1.2-8", func(p *Parts) {
		altered(&p.PublishWill, func(m *Message) bool { return m.From.Expiry == 0 })
	})
	q.Defect("resumes-old-subscriptions", "restores on a resumption what the session had unsubscribed", "MQTT-3.10.4-2", func(p *Parts) {
		stored := map[*Session][]*Subscription{}
		unsubscribe := p.Unsubscribe
		p.Unsubscribe = func(s *Session, filter string) bool {
			if sub := s.Subscriptions[filter]; sub != nil {
				stored[s] = append(stored[s], sub)
			}
			return unsubscribe(s, filter)
		}
		resumes(func(c *Conn) {
			for _, sub := range stored[c.Session] {
				p.Subscribe(new(*sub))
			}
		})(p)
	})
	q.Defect("unsubscribes-the-filter-for-all", "removes a filter for every client when one unsubscribes", routes, func(p *Parts) {
		unsubscribe := p.Unsubscribe
		p.Unsubscribe = func(asker *Session, filter string) bool {
			existed := unsubscribe(asker, filter)
			for _, s := range p.Broker.Sessions() {
				unsubscribe(s, filter)
			}
			return existed
		}
	})
	q.Defect("no-retained-for-plus", "finds no retained message for a filter with a +", retains, func(p *Parts) {
		retained := p.Retained
		p.Retained = func(filter string) []*Message {
			if strings.Contains(filter, "+") {
				return nil
			}
			return retained(filter)
		}
	})
	q.Defect("retained-for-everybody", "sends the retained messages to each client that connects", "MQTT-3.3.2-3", sends(func(c *Conn, ack *mqtt.Connack) bool {
		b := c.Broker
		b.After(0, func() {
			for _, m := range b.Retained("#") {
				b.Write(c, &mqtt.Publish{Topic: m.Topic, Payload: m.Payload, Retain: true})
			}
		})
		return true
	}))
	q.Defect("drops-odd-topics", "acknowledges and drops a message whose topic has a space", "MQTT-4.7.3-4", publishes(func(m *Message) bool {
		return !strings.Contains(m.Topic, " ")
	}))
	q.Defect("damages-past-16-kib", "copies a payload through a buffer of 16 KiB, and repeats its first part", routes, publishes(func(m *Message) bool {
		m.Payload = repeatsAfter(16<<10, m.Payload)
		return true
	}))

	q.DefectUnderLoad("identifier-wraps-to-zero", "counts its packet identifiers on through 0", "mqtt311:MQTT-2.3.1-1 mqtt5:MQTT-2.2.1-4", func(p *Parts) {
		last := map[*Session]uint16{}
		p.NextID = func(s *Session) uint16 {
			last[s]++
			return last[s]
		}
	})
	q.DefectUnderLoad("identifier-wraps-onto-one-in-use", "counts its packet identifiers round without looking which are in use", "mqtt311:MQTT-2.3.1-4 mqtt5:MQTT-2.2.1-4 MQTT-4.3.2-1", func(p *Parts) {
		last := map[*Session]uint16{}
		p.NextID = func(s *Session) uint16 {
			last[s] = max(last[s]+1, 1)
			return last[s]
		}
	})
	q.DefectUnderLoad("drops-one-in-300", "loses every 300th delivery", routes+" mqtt311:MQTT-3.1.2-5 "+retains, func(p *Parts) {
		var n int
		delivers(func(*Session, *Delivery) bool {
			n++
			return n%300 != 0
		})(p)
	})
	q.DefectUnderLoad("damages-past-1-mib", "copies a payload through a buffer of 1 MiB, and repeats its first part", routes, publishes(func(m *Message) bool {
		m.Payload = repeatsAfter(1<<20, m.Payload)
		return true
	}))
}

// repeatsAfter returns a payload whose bytes from some offset on are those from its start.
func repeatsAfter(offset int, payload []byte) []byte {
	if len(payload) <= offset {
		return payload
	}
	return slices.Concat(payload[:offset], payload[:len(payload)-offset])
}
