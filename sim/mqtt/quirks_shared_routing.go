package mqtt

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// Defects in routing.
func init() {
	const routes, lowerQoS, ordered = "4.5.0-1", "3.8.4-6 | 3.8.4-8", "4.6.0-5 4.6.0-6"
	defect("routes-nothing", "acknowledges everything, and routes nothing", routes, delivers(func(*Session, *Delivery) bool { return false }))
	defect("drops-long-messages", "loses a message whose payload is over 127 bytes", routes, publishes(func(m *Message) bool { return len(m.Payload) < 128 }))
	defect("drops-empty-messages", "loses a message with no payload", routes, publishes(func(m *Message) bool { return len(m.Payload) > 0 || m.Retain }))
	defect("payloads-end-at-null", "takes a payload for text that ends at its first zero byte", routes, publishes(func(m *Message) bool {
		m.Payload, _, _ = bytes.Cut(m.Payload, []byte{0})
		return true
	}))
	defect("drops-for-slow-clients", "loses messages for a client that has not acknowledged an earlier one for a second", routes, func(p *Parts) {
		began := map[*Session]time.Duration{}
		delivers(func(s *Session, _ *Delivery) bool {
			if len(s.Unacked) == 0 {
				began[s] = p.Broker.Now()
			}
			return p.Broker.Now()-began[s] < time.Second
		})(p)
	})
	defect("ignores-denied-publish", "neither acknowledges nor refuses a PUBLISH that it does not authorise", "3.3.5-2 | 3.3.4-1",
		receives(func(c *Conn, m *mqtt.Publish) bool {
			return c.Session == nil || c.Broker.Authorize(c.Session, Publishing, m.Topic)
		}))

	at := func(qos mqtt.QoS) func(*Parts) {
		return delivers(func(_ *Session, d *Delivery) bool { d.QoS = qos; return true })
	}
	defect("delivers-at-qos0", "delivers every message at QoS 0", lowerQoS, at(mqtt.QoS0))
	defect("delivers-at-qos1", "delivers every message at QoS 1", "3.8.4-6 4.3.1-1 | 3.8.4-8 4.3.1-1", at(mqtt.QoS1))
	defect("overlap-takes-lowest", "serves only the lowest of a client's overlapping subscriptions", "3.3.5-1 | 3.3.4-2", func(p *Parts) {
		route := p.Route
		p.Route = func(m *Message, matches []*Subscription) {
			route(m, slices.DeleteFunc(slices.Clone(matches), func(sub *Subscription) bool {
				return slices.ContainsFunc(matches, func(other *Subscription) bool { return other.Session == sub.Session && other.QoS < sub.QoS })
			}))
		}
	})

	defect("swaps-messages", "routes on two workers, one a little slower than the other", ordered, func(p *Parts) {
		publish, turn := p.Publish, 0
		p.Publish = func(m *Message) bool {
			turn++
			p.Broker.After(time.Duration(turn%2)*100*time.Microsecond, func() { publish(m) })
			return true
		}
	})
	defect("resumes-in-reverse", "sends a returning client its messages newest first", "4.6.0-1 "+ordered+" | "+ordered, func(p *Parts) {
		resume := p.Resume
		p.Resume = func(c *Conn) { resume(c); slices.Reverse(c.Session.Queue) }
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

// Defects in matching topics.
func init() {
	// translated turns a filter into a regular expression, as many a first attempt does.
	translated := func(plus, hash string) func(*Parts) {
		replacer := strings.NewReplacer(`\+`, plus, "/#", hash)
		return matchesBy(func(filter, topic string) bool {
			matched, _ := regexp.MatchString("^"+replacer.Replace(regexp.QuoteMeta(filter))+"$", topic)
			return matched
		})
	}
	const multi, single = "4.7.1-2 | 4.7.1-1", "4.7.1-3 | 4.7.1-2"
	defect("hash-needs-child", "does not match # with its parent level", multi, translated("[^/]*", "/.*"))
	defect("hash-is-prefix", "matches a/# with ab", multi, translated("[^/]*", ".*"))
	defect("plus-spans-levels", "matches + with several levels", single, translated(".*", "(/.*)?"))
	defect("plus-needs-text", "does not match + with an empty level", single, translated("[^/]+", "(/.*)?"))
	defect("matches-prefixes", "matches a filter with every topic that starts with it", "3.3.2-3",
		matchesBy(func(filter, topic string) bool { return mqtt.Match(filter, topic) || strings.HasPrefix(topic, filter) }))
	defect("wildcards-match-dollar", "matches a leading wildcard with a topic that starts with $", "4.7.2-1",
		matchesBy(func(filter, topic string) bool { return mqtt.Match("/"+filter, "/"+topic) }))
	defect("wildcards-are-literal", "grants a filter with a wildcard, and takes it for a plain one", "3.8.3-2 |", func(p *Parts) {
		p.NoWildcards = false
		matchesBy(func(filter, topic string) bool { return filter == topic })(p)
	})

	ascii := func(r rune) rune { return min(r, 0x7F) }
	for _, d := range []struct {
		name, summary, rules string
		normalise            func(string) string
	}{
		{"strips-byte-order-mark", "strips U+FEFF from topics", "1.5.3-3 | 1.5.4-3", strings.NewReplacer("\uFEFF", "").Replace},
		{"folds-case", "takes no notice of case in topics", "4.7.3-4", strings.ToLower},
		{"trims-topics", "trims the spaces around a topic", "4.7.3-4", strings.TrimSpace},
		{"collapses-slashes", "drops the empty levels of a topic", "4.7.3-4", strings.NewReplacer("//", "/").Replace},
		{"dots-are-slashes", "takes a dot in a topic for a separator", "4.7.3-4", strings.NewReplacer(".", "/").Replace},
		{"ascii-topics", "replaces the characters of a topic that are not ASCII", "4.7.3-4", func(s string) string { return strings.Map(ascii, s) }},
	} {
		defect(d.name, d.summary, d.rules, matchesBy(func(filter, topic string) bool { return mqtt.Match(d.normalise(filter), d.normalise(topic)) }))
	}
}
