package mqtt

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// routingDefects are the defects in routing.
func routingDefects(q *sim.Quirks[Parts]) {
	const routes, lowerQoS, ordered = "MQTT-4.5.0-1", "mqtt311:MQTT-3.8.4-6 mqtt5:MQTT-3.8.4-8", "MQTT-4.6.0-5 MQTT-4.6.0-6"
	q.Defect("routes-nothing", "acknowledges everything, and routes nothing", routes, delivers(func(*Session, *Delivery) bool { return false }))
	q.Defect("drops-long-messages", "loses a message whose payload is over 127 bytes", routes, publishes(func(m *Message) bool { return len(m.Payload) < 128 }))
	q.Defect("drops-empty-messages", "loses a message with no payload", routes, publishes(func(m *Message) bool { return len(m.Payload) > 0 || m.Retain }))
	q.Defect("delivers-as-3.1.1", "leaves the Property Length out of each PUBLISH", "mqtt5:MQTT-4.5.0-1 mqtt5:MQTT-3.1.2-8", sends(func(c *Conn, m *mqtt.Publish) bool {
		c.Port.Send(mqtt.V311.Encode(m))
		return false
	}))
	q.Defect("payloads-end-at-null", "takes a payload for text that ends at its first zero byte", routes, publishes(func(m *Message) bool {
		m.Payload, _, _ = bytes.Cut(m.Payload, []byte{0})
		return true
	}))
	q.Defect("drops-for-slow-clients", "loses messages for a client that has not acknowledged an earlier one for a second", routes, func(p *Parts) {
		began := map[*Session]time.Duration{}
		delivers(func(s *Session, _ *Delivery) bool {
			if len(s.Unacked) == 0 {
				began[s] = p.Broker.Now()
			}
			return p.Broker.Now()-began[s] < time.Second
		})(p)
	})
	q.Defect("ignores-denied-publish", "neither acknowledges nor refuses a PUBLISH that it does not authorise", "mqtt311:MQTT-3.3.5-2 mqtt5:MQTT-3.3.4-1",
		receives(func(c *Conn, m *mqtt.Publish) bool {
			return c.Session == nil || c.Broker.Authorize(c.Session, Publishing, m.Topic)
		}))

	at := func(qos mqtt.QoS) func(*Parts) {
		return delivers(func(_ *Session, d *Delivery) bool { d.QoS = qos; return true })
	}
	q.Defect("delivers-at-qos0", "delivers every message at QoS 0", lowerQoS, at(mqtt.QoS0))
	q.Defect("delivers-at-qos1", "delivers every message at QoS 1", "MQTT-4.3.1-1 mqtt311:MQTT-3.8.4-6 mqtt5:MQTT-3.8.4-8", at(mqtt.QoS1))
	q.Defect("overlap-takes-lowest", "serves only the lowest of a client's overlapping subscriptions", "mqtt311:MQTT-3.3.5-1 mqtt5:MQTT-3.3.4-2", func(p *Parts) {
		route := p.Route
		p.Route = func(m *Message, matches []*Subscription) {
			route(m, slices.DeleteFunc(slices.Clone(matches), func(sub *Subscription) bool {
				return slices.ContainsFunc(matches, func(other *Subscription) bool { return other.Session == sub.Session && other.QoS < sub.QoS })
			}))
		}
	})

	q.Defect("swaps-messages", "routes on two workers, one a little slower than the other", ordered, func(p *Parts) {
		publish, turn := p.Publish, 0
		p.Publish = func(m *Message) bool {
			turn++
			p.Broker.After(time.Duration(turn%2)*100*time.Microsecond, func() { publish(m) })
			return true
		}
	})
	q.Defect("resumes-in-reverse", "sends a returning client its messages newest first", "mqtt311:MQTT-4.6.0-1 "+ordered, func(p *Parts) {
		resume := p.Resume
		p.Resume = func(c *Conn) { resume(c); slices.Reverse(c.Session.Queue) }
	})
	q.Defect("queue-comes-late", "sends a returning client its queue after 30 s, and newer messages at once", ordered, resumes(func(c *Conn) {
		s := c.Session
		queued := slices.DeleteFunc(slices.Clone(s.Queue), func(d *Delivery) bool { return d.ID != 0 })
		s.Queue = nil
		c.Broker.After(30*time.Second, func() {
			s.Queue = append(s.Queue, queued...)
			if s.Conn != nil {
				s.Conn.Flush()
			}
		})
	}))
	q.Defect("one-message-comes-late", "routes its 20th message after 30 s", "mqtt311:MQTT-4.6.0-6 mqtt5:MQTT-4.6.0-5", func(p *Parts) {
		publish, n := p.Publish, 0
		p.Publish = func(m *Message) bool {
			if n++; n != 20 {
				return publish(m)
			}
			p.Broker.After(30*time.Second, func() { publish(m) })
			return true
		}
	})
}

// matchesBy gives the broker a matcher of its own.
func matchesBy(match func(filter, topic string) bool) func(*Parts) {
	return func(p *Parts) {
		p.Match = func(into []*Subscription, topic string) []*Subscription {
			for _, s := range p.Broker.Sessions() {
				for _, filter := range s.Filters() {
					if match(filter, topic) {
						into = append(into, s.Subscriptions[filter])
					}
				}
			}
			return into
		}
	}
}

// matchingDefects are the defects in matching topics.
func matchingDefects(q *sim.Quirks[Parts]) {
	// translated turns a filter into a regular expression, as many a first attempt does.
	translated := func(plus, hash string) func(*Parts) {
		replacer := strings.NewReplacer(`\+`, plus, "/#", hash)
		return matchesBy(func(filter, topic string) bool {
			matched, _ := regexp.MatchString("^"+replacer.Replace(regexp.QuoteMeta(filter))+"$", topic)
			return matched
		})
	}
	const multi, single = "mqtt311:MQTT-4.7.1-2 mqtt5:MQTT-4.7.1-1", "mqtt311:MQTT-4.7.1-3 mqtt5:MQTT-4.7.1-2"
	q.Defect("hash-needs-child", "does not match # with its parent level", multi, translated("[^/]*", "/.*"))
	q.Defect("hash-is-prefix", "matches a/# with ab", multi, translated("[^/]*", ".*"))
	q.Defect("plus-spans-levels", "matches + with several levels", single, translated(".*", "(/.*)?"))
	q.Defect("plus-needs-text", "does not match + with an empty level", single, translated("[^/]+", "(/.*)?"))
	q.Defect("matches-prefixes", "matches a filter with every topic that starts with it", "MQTT-3.3.2-3",
		matchesBy(func(filter, topic string) bool { return mqtt.Match(filter, topic) || strings.HasPrefix(topic, filter) }))
	q.Defect("wildcards-match-dollar", "matches a leading wildcard with a topic that starts with $", "MQTT-4.7.2-1",
		matchesBy(func(filter, topic string) bool { return mqtt.Match("/"+filter, "/"+topic) }))
	q.Defect("wildcards-are-literal", "grants a filter with a wildcard, and takes it for a plain one", "mqtt311:MQTT-3.8.3-2", func(p *Parts) {
		p.NoWildcards = false
		matchesBy(func(filter, topic string) bool { return filter == topic })(p)
	})

	ascii := func(r rune) rune { return min(r, 0x7F) }
	for _, d := range []struct {
		name, summary, rules string
		normalise            func(string) string
	}{
		{"strips-byte-order-mark", "strips U+FEFF from topics", "mqtt311:MQTT-1.5.3-3 mqtt5:MQTT-1.5.4-3", strings.NewReplacer("\uFEFF", "").Replace},
		{"folds-case", "takes no notice of case in topics", "MQTT-4.7.3-4", strings.ToLower},
		{"trims-topics", "trims the spaces around a topic", "MQTT-4.7.3-4", strings.TrimSpace},
		{"collapses-slashes", "drops the empty levels of a topic", "MQTT-4.7.3-4", strings.NewReplacer("//", "/").Replace},
		{"dots-are-slashes", "takes a dot in a topic for a separator", "MQTT-4.7.3-4", strings.NewReplacer(".", "/").Replace},
		{"ascii-topics", "replaces the characters of a topic that are not ASCII", "MQTT-4.7.3-4", func(s string) string { return strings.Map(ascii, s) }},
	} {
		q.Defect(d.name, d.summary, d.rules, matchesBy(func(filter, topic string) bool { return mqtt.Match(d.normalise(filter), d.normalise(topic)) }))
	}
	q.Defect("delivers-in-lower-case", "writes the topic of a delivery in lower case", "MQTT-4.7.3-4",
		sends(func(_ *Conn, m *mqtt.Publish) bool { m.Topic = strings.ToLower(m.Topic); return true }))
}
