package mqtt

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/sim"
)

// handsOver changes or, by returning false, drops the messages that the client gives to its application.
func handsOver(f func(*Client, *mqtt.Publish) bool) func(*ClientParts) {
	return func(p *ClientParts) {
		handOver := p.HandOver
		p.HandOver = func(c *Client, m *mqtt.Publish) {
			if f(c, m) {
				handOver(c, m)
			}
		}
	}
}

// submits wraps the application's call to publish.
func submits(f func(c *Client, m *mqtt.Publish, done func(error))) func(*ClientParts) {
	return func(p *ClientParts) { p.Submit = f }
}

// applicationVariants are the legal choices that only a client's application sees.
func applicationVariants(q *sim.Quirks[ClientParts]) {
	q.Variant("hands-over-at-pubrel", "gives a QoS 2 message to its application only at the PUBREL", func(p *ClientParts) {
		held, handOver := map[uint16]*mqtt.Publish{}, p.HandOver
		handsOver(func(_ *Client, m *mqtt.Publish) bool {
			if m.QoS == mqtt.QoS2 {
				held[m.ID] = m
			}
			return m.QoS != mqtt.QoS2
		})(p)
		onClientReceive(p, func(c *Client, a *mqtt.Ack) bool {
			if m := held[a.ID]; m != nil && a.Kind == mqtt.PUBREL {
				delete(held, a.ID)
				handOver(c, m)
			}
			return true
		})
	})
	q.Variant("refuses-unsupported-calls", "refuses to publish with a QoS or RETAIN that the server lacks", submits(func(c *Client, m *mqtt.Publish, done func(error)) {
		if m.QoS > c.Server.MaximumQoS || m.Retain && c.Server.NoRetain {
			done(errors.New("the server does not support that"))
			return
		}
		c.Publish(m, done)
	}), suite5)
}

// applicationDefects are the defects between a client and its application. Most leave the wire as it is.
func applicationDefects(q *sim.Quirks[ClientParts]) {
	const (
		ownsQoS1 = "mqtt311:MQTT-4.3.2-2 mqtt5:MQTT-4.3.2-4"
		ownsQoS2 = "mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-8"
		once     = "mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-10"

		unacknowledged = "mqtt311:MQTT-4.3.2-1 mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.2-3 mqtt5:MQTT-4.3.3-3"
	)
	adapted.Defects[ClientParts](adapted.Rules{
		Kept: ownsQoS1 + " " + ownsQoS2, Unchanged: ownsQoS1, Once: once, InOrder: "MQTT-application-1", Properties: "mqtt5:MQTT-4.3.2-4",
		Sent: "MQTT-application-4", Refused: "MQTT-application-4", Legal: "MQTT-3.3.2-2", Unacknowledged: unacknowledged, Cut: unacknowledged, Told: "MQTT-application-2",
	})(q)
	q.Defect("hands-over-each-copy", "gives its application every copy of a QoS 2 message", once, clientReceives(func(c *Client, m *mqtt.Publish) bool {
		if c.repeated(m) {
			c.HandOver(c, m)
		}
		return true
	}))
	q.Defect("forgets-received-ids", "forgets at a reconnect which QoS 2 messages it has handed over", once, clientResumes(func(f *Flow) { f.Received = nil }))
	q.Defect("drops-marked-duplicates", "acknowledges a message that has DUP 1, and does not hand it over", ownsQoS1+" "+ownsQoS2,
		handsOver(func(_ *Client, m *mqtt.Publish) bool { return !m.Dup }))
	q.Defect("loses-inbox-at-cut", "empties its application's inbox when a connection ends, and takes what is resent for seen", ownsQoS1+" "+ownsQoS2, handsOver(func(c *Client, m *mqtt.Publish) bool {
		port := c.Port
		c.After(time.Second, func() {
			if c.Port == port && !m.Dup {
				c.handOver(m)
			}
		})
		return false
	}))
	q.Defect("filters-by-last-id", "acknowledges and drops a message that has the identifier of the one before", "mqtt311:MQTT-4.3.2-2 mqtt5:MQTT-4.3.2-5 mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-12", func(p *ClientParts) {
		var last uint16
		handsOver(func(_ *Client, m *mqtt.Publish) bool {
			fresh := m.ID != last
			last = m.ID
			return fresh
		})(p)
	})
	q.Defect("strips-bom-for-application", "hands a topic over without its leading U+FEFF", "mqtt311:MQTT-1.5.3-3 mqtt5:MQTT-1.5.4-3", handsOver(func(_ *Client, m *mqtt.Publish) bool {
		m.Topic = strings.TrimPrefix(m.Topic, "\uFEFF")
		return true
	}))
	q.Defect("keeps-first-alias", "keeps an alias's first topic when the server gives it another", "mqtt5:MQTT-3.3.2-10", clientReceives(func(c *Client, m *mqtt.Publish) bool {
		if first := c.Aliases[uint16(m.Props.Num(mqtt.TopicAlias, 0))]; first != "" {
			m.Topic = first
		}
		return true
	}))
	q.Defect("user-properties-in-a-map", "hands over only the last User Property of each name", "mqtt5:MQTT-4.3.2-4", handsOver(func(_ *Client, m *mqtt.Publish) bool {
		var kept mqtt.Properties
		for _, p := range m.Props {
			kept = append(slices.DeleteFunc(kept, func(old mqtt.Property) bool { return old.ID == p.ID && old.Name == p.Name }), p)
		}
		m.Props = kept
		return true
	}))
}
