package sparkplug

import (
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	simmqtt "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// passing lets a step have only the messages that edit approves. It is given a copy to change.
func passing(step *func(*simmqtt.Message), edit func(*simmqtt.Message) bool) {
	next := *step
	*step = func(m *simmqtt.Message) {
		if own := *m; edit(&own) {
			next(&own)
		}
	}
}

func awareBrokerQuirks(q *sim.Quirks[brokerParts]) {
	defect := defectsIn(q)
	q.Variant("answers-late", "takes 300 ms over everything", func(p *brokerParts) { p.Wrap(sim.Late(300 * time.Millisecond)) })
	q.Variant("keeps-ndeath-timestamp", "delivers an NDEATH as it was registered", func(p *brokerParts) { p.stamp = func(old uint64) uint64 { return old } })
	q.Variant("certifies-late", "takes 600 ms to store a birth", func(p *brokerParts) {
		certify := p.certify
		p.certify = func(kind sp.Type, m *simmqtt.Message) {
			p.Broker.After(600*time.Millisecond, func() { certify(kind, m) })
		}
	})
	q.Variant("certifies-quietly", "shows a stored birth only to later subscribers", func(p *brokerParts) {
		p.certify = func(_ sp.Type, m *simmqtt.Message) { p.Retain(m) }
	})

	defect("drops-qos0", "delivers nothing at QoS 0", func(p *brokerParts) {
		simmqtt.OnSend(p.Parts, func(_ *simmqtt.Conn, m *mqtt.Publish) bool { return m.QoS > mqtt.QoS0 })
	})
	defect("delivers-at-qos0", "delivers everything at QoS 0", func(p *brokerParts) {
		deliver := p.Deliver
		p.Deliver = func(s *simmqtt.Session, d *simmqtt.Delivery) { d.QoS = mqtt.QoS0; deliver(s, d) }
	})
	defect("grants-qos0", "grants every subscription at QoS 0", func(p *brokerParts) {
		simmqtt.OnReceive(p.Parts, func(_ *simmqtt.Conn, s *mqtt.Subscribe) bool {
			for i := range s.Filters {
				s.Filters[i].QoS = mqtt.QoS0
			}
			return true
		})
	})
	defect("ndeath-without-metrics", "leaves nothing of an NDEATH but its new timestamp", func(p *brokerParts) {
		passing(&p.PublishWill, func(m *simmqtt.Message) bool {
			if typeOf(m) == sp.NDEATH {
				m.Payload = (&sp.Payload{Timestamp: sp.Some[uint64](0)}).Marshal()
			}
			return true
		})
	})
	defect("forgets-wills", "publishes no will", func(p *brokerParts) { p.PublishWill = func(*simmqtt.Message) {} })
	defect("wills-not-retained", "ignores Will Retain", func(p *brokerParts) {
		passing(&p.PublishWill, func(m *simmqtt.Message) bool { m.Retain = false; return true })
	})
	defect("will-after-disconnect", "publishes a will after a DISCONNECT too", func(p *brokerParts) {
		simmqtt.OnReceive(p.Parts, func(*simmqtt.Conn, *mqtt.Disconnect) bool { return false })
	})
	defect("retains-nothing", "ignores RETAIN", func(p *brokerParts) { p.Retain = func(*simmqtt.Message) {} })
	defect("disclaims-retain", "has no retained messages, and says so on MQTT 5.0", func(p *brokerParts) {
		p.Retain = func(*simmqtt.Message) {}
		simmqtt.OnSend(p.Parts, func(_ *simmqtt.Conn, c *mqtt.Connack) bool {
			c.Props = append(c.Props, mqtt.Num(mqtt.RetainAvailable, 0))
			return true
		})
	})
	defect("retained-for-ever", "does not clear a retained message", func(p *brokerParts) {
		passing(&p.Retain, func(m *simmqtt.Message) bool { return len(m.Payload) > 0 })
	})

	defect("keeps-first-birth", "does not replace a stored birth", func(p *brokerParts) {
		passing(&p.Retain, func(m *simmqtt.Message) bool {
			return !strings.HasPrefix(m.Topic, sp.Certificates) || len(p.Retained(m.Topic)) == 0
		})
	})
	defect("ndeath-in-local-time", "stamps an NDEATH with the time two hours east of UTC", func(p *brokerParts) {
		p.stamp = func(uint64) uint64 { return sp.Millis(p.Broker.Time().Add(2 * time.Hour)) }
	})
	for _, birth := range []sp.Type{sp.NBIRTH, sp.DBIRTH} {
		certifies := func(edit func(*simmqtt.Message)) func(*brokerParts) {
			return func(p *brokerParts) {
				certify := p.certify
				p.certify = func(kind sp.Type, m *simmqtt.Message) {
					if kind == birth {
						edit(m)
					}
					certify(kind, m)
				}
			}
		}
		defect(birth.Slug()+"-stored-elsewhere", "leaves the namespace out of the topic of a stored "+birth.String(),
			certifies(func(m *simmqtt.Message) { m.Topic = strings.Replace(m.Topic, sp.Namespace+"/", "", 1) }))
		defect(birth.Slug()+"-not-stored", "passes each "+birth.String()+" on under $sparkplug, and does not retain it",
			certifies(func(m *simmqtt.Message) { m.Retain = false }))
	}
}
