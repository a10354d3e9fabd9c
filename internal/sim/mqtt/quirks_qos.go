package mqtt

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// The rules that bind either side of a handshake.
const (
	answersQoS1     = "MQTT-3.3.4-1 mqtt311:MQTT-4.3.2-2 mqtt5:MQTT-4.3.2-4"
	answersQoS2     = "MQTT-3.3.4-1 mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-8"
	completes       = "mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-11"
	releases        = "mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.3-4"
	resendsAll      = "MQTT-4.4.0-1 mqtt311:MQTT-4.3.2-1 mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.2-3 mqtt5:MQTT-4.3.3-3 mqtt5:MQTT-4.3.3-5"
	staysReleased   = "mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.3-6"
	startsWithNoDup = "mqtt311:MQTT-4.3.2-1 mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.2-2 mqtt5:MQTT-4.3.3-2"
)

// receiverDefects are the defects of a broker that receives a message.
func receiverDefects(q *sim.Quirks[Parts]) {
	q.Defect("acknowledges-qos0", "answers a QoS 0 PUBLISH with PUBACK", "MQTT-3.3.4-1", receives(func(c *Conn, m *mqtt.Publish) bool {
		if m.QoS == mqtt.QoS0 {
			c.write(&mqtt.Ack{Kind: mqtt.PUBACK})
		}
		return true
	}))
	q.Defect("no-puback", "never sends PUBACK", answersQoS1, dropsAck(mqtt.PUBACK))
	q.Defect("puback-for-qos2", "answers a QoS 2 PUBLISH with PUBACK", answersQoS2, receives(func(_ *Conn, m *mqtt.Publish) bool { m.QoS = min(m.QoS, mqtt.QoS1); return true }))
	q.Defect("no-pubcomp", "never sends PUBCOMP", completes, dropsAck(mqtt.PUBCOMP))
	q.Defect("no-pubcomp-for-unknown-id", "ignores a PUBREL that it has already answered", completes,
		sends(func(_ *Conn, a *mqtt.Ack) bool { return a.Kind != mqtt.PUBCOMP || a.Code == mqtt.Success }))
	q.Defect("ignores-resent-publish", "ignores a PUBLISH that has DUP 1", "mqtt311:MQTT-4.3.2-2 mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.2-4 mqtt5:MQTT-4.3.3-8", receives(func(_ *Conn, m *mqtt.Publish) bool { return !m.Dup }))
	q.Defect("shares-ids-with-client", "ignores a PUBLISH whose identifier it is using itself", "mqtt311:MQTT-4.3.2-2 mqtt5:MQTT-4.3.2-4",
		receives(func(c *Conn, m *mqtt.Publish) bool { return c.Session == nil || c.Session.Unacked[m.ID] == nil }))

	// remembers takes a message for a repetition if its key has been seen.
	remembers := func(qos mqtt.QoS, everyClient bool) func(*Parts) {
		return func(p *Parts) {
			type key struct {
				*Session
				id uint16
			}
			seen := map[key]bool{}
			around(p, func(c *Conn, m *mqtt.Publish, handle func()) {
				k := key{c.Session, m.ID}
				if everyClient {
					k.Session = nil
				}
				if m.QoS == qos && seen[k] {
					c.Session.answer(m, mqtt.Success, c)
					return
				}
				seen[k] = seen[k] || m.QoS == qos
				handle()
			})
		}
	}
	q.Defect("never-frees-qos1-ids", "drops a QoS 1 message whose identifier it has seen before", "mqtt311:MQTT-4.3.2-2 mqtt5:MQTT-4.3.2-5", remembers(mqtt.QoS1, false))
	q.Defect("never-frees-qos2-ids", "drops a QoS 2 message whose identifier it has seen before", "mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-12", remembers(mqtt.QoS2, false))
	q.Defect("qos2-ids-are-global", "drops a QoS 2 message whose identifier any client has used", "mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-8", remembers(mqtt.QoS2, true))
	q.Defect("cut-forgets-qos2-ids", "delivers a QoS 2 message again when it is resent after a cut", "mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-10", resumes(func(c *Conn) { c.Session.Received = nil }))
	q.Defect("forwards-every-copy", "delivers each copy of a QoS 2 message", "mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-10", func(p *Parts) {
		around(p, func(c *Conn, m *mqtt.Publish, handle func()) { delete(c.Session.Received, m.ID); handle() })
	})
	q.Defect("drops-resent-publish", "takes every PUBLISH with DUP 1 for one that it has had, and only acknowledges it", "mqtt311:MQTT-4.3.2-2 mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.2-4 mqtt5:MQTT-4.3.2-5 mqtt5:MQTT-4.3.3-8",
		receives(func(c *Conn, m *mqtt.Publish) bool {
			if m.Dup && c.Session != nil {
				c.Session.answer(m, mqtt.Success, c)
			}
			return !m.Dup
		}))
}

// senderDefects are the defects of a broker that sends a message.
func senderDefects(q *sim.Quirks[Parts]) {
	q.Defect("id-at-qos0", "writes a packet identifier into a QoS 0 PUBLISH", "mqtt311:MQTT-2.3.1-5 mqtt5:MQTT-2.2.1-2", sends(func(c *Conn, m *mqtt.Publish) bool {
		if m.QoS > mqtt.QoS0 {
			return true
		}
		data := c.Version.Encode(&mqtt.Publish{QoS: mqtt.QoS1, ID: 1, Retain: m.Retain, Topic: m.Topic, Props: m.Props, Payload: m.Payload})
		data[0] &^= 6
		c.write(mqtt.Raw(data))
		return false
	}))
	q.Defect("dup-at-qos0", "sets DUP at QoS 0", "MQTT-3.3.1-2", sends(func(_ *Conn, m *mqtt.Publish) bool { return dupAtQoS0(m) }))
	q.Defect("passes-dup-on", "copies a publisher's DUP to subscribers", "MQTT-3.3.1-3 mqtt311:MQTT-4.3.2-1 mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.2-2 mqtt5:MQTT-4.3.3-2", func(p *Parts) {
		var dup bool
		around(p, func(_ *Conn, m *mqtt.Publish, handle func()) { dup = m.Dup; handle(); dup = false })
		OnSend(p, func(_ *Conn, m *mqtt.Publish) bool { m.Dup = m.Dup || dup && m.QoS > mqtt.QoS0; return true })
	})
	q.Defect("reuses-packet-ids", "sends every message under the identifier 1", "MQTT-4.3.2-1 MQTT-4.3.3-1 mqtt311:MQTT-2.3.1-4 mqtt5:MQTT-2.2.1-4", func(p *Parts) {
		p.NextID = func(*Session) uint16 { return 1 }
	})
	q.Defect("no-pubrel", "never sends PUBREL", releases, dropsAck(mqtt.PUBREL))
	q.Defect("early-pubrel", "sends PUBREL without waiting for PUBREC", releases, sends(func(c *Conn, m *mqtt.Publish) bool {
		c.write(m)
		if m.QoS == mqtt.QoS2 {
			c.write(&mqtt.Ack{Kind: mqtt.PUBREL, ID: m.ID})
		}
		return false
	}))
	q.Defect("never-resends", "forgets its unacknowledged messages when a connection ends", resendsAll, resumes(func(c *Conn) { abandon(&c.Session.Flow) }))
	q.Defect("drops-dup-flag", "resends a PUBLISH with DUP 0", "MQTT-3.3.1-1", sends(func(_ *Conn, m *mqtt.Publish) bool { return withoutDup(m) }))
	q.Defect("resends-under-new-ids", "resends a PUBLISH under another identifier", "MQTT-4.4.0-1", resumes(func(c *Conn) { renumber(&c.Session.Flow) }))
	q.Defect("restarts-from-publish", "resends the PUBLISH in place of the PUBREL", staysReleased, resumes(func(c *Conn) { unrelease(&c.Session.Flow) }))
	q.Defect("resends-completed", "resends the latest QoS 2 message on each new connection, finished or not", staysReleased, func(p *Parts) {
		latest := map[*Session]mqtt.Publish{}
		OnSend(p, func(c *Conn, m *mqtt.Publish) bool {
			if m.QoS == mqtt.QoS2 {
				latest[c.Session] = *m
			}
			return true
		})
		resumes(func(c *Conn) {
			if m, ok := latest[c.Session]; ok && !slices.ContainsFunc(c.Session.InOrder(), func(d *Delivery) bool { return d.ID == m.ID }) {
				m.Dup = true
				c.write(&m)
			}
		})(p)
	})
	q.Defect("retries-while-connected", "resends an unacknowledged PUBLISH every second, as 3.1.1 allowed", "mqtt5:MQTT-4.4.0-1", resendOnTimer)
	q.Defect("skips-to-pubrel", "resends a PUBREL for a message whose PUBREC never came", "mqtt311:MQTT-4.3.3-1 mqtt5:MQTT-4.3.3-3", resumes(func(c *Conn) {
		for _, d := range c.Session.Unacked {
			d.Released = d.QoS == mqtt.QoS2
		}
	}))
	q.Defect("repeats-qos0", "delivers each QoS 0 message twice", "MQTT-4.3.1-1", sends(func(c *Conn, m *mqtt.Publish) bool {
		if m.QoS == mqtt.QoS0 {
			c.write(m)
		}
		return true
	}))
}
