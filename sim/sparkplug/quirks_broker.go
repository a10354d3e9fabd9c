package sparkplug

import (
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/sim"
	simmqtt "github.com/mqdrill/mqdrill/sim/mqtt"
)

func brokerDefect(name, summary string, apply func(*brokerParts), breaks ...*sp.Rule) {
	brokerQuirks.Defect(name, summary, strings.Join(sp.IDs(breaks...), " "), apply)
}

// passing lets a step have only the messages that edit approves. It is given a copy to change.
func passing(step *func(*simmqtt.Message), edit func(*simmqtt.Message) bool) {
	next := *step
	*step = func(m *simmqtt.Message) {
		if own := *m; edit(&own) {
			next(&own)
		}
	}
}

func init() {
	brokerQuirks.Variant("answers-late", "takes 300 ms over everything", func(p *brokerParts) { p.Wrap(sim.Late(300 * time.Millisecond)) })
	brokerQuirks.Variant("keeps-ndeath-timestamp", "delivers an NDEATH as it was registered", func(p *brokerParts) { p.stamp = func(old uint64) uint64 { return old } })
	brokerQuirks.Variant("certifies-late", "takes 600 ms to store a birth", func(p *brokerParts) {
		certify := p.certify
		p.certify = func(kind sp.Type, m *simmqtt.Message) {
			p.Broker.After(600*time.Millisecond, func() { certify(kind, m) })
		}
	})
	brokerQuirks.Variant("certifies-quietly", "shows a stored birth only to later subscribers", func(p *brokerParts) {
		p.certify = func(_ sp.Type, m *simmqtt.Message) { p.Retain(m) }
	})

	brokerDefect("drops-qos0", "delivers nothing at QoS 0", func(p *brokerParts) {
		simmqtt.OnSend(p.Parts, func(_ *simmqtt.Conn, m *mqtt.Publish) bool { return m.QoS > mqtt.QoS0 })
	}, sp.CarriesQoS0)
	brokerDefect("delivers-at-qos0", "delivers everything at QoS 0", func(p *brokerParts) {
		deliver := p.Deliver
		p.Deliver = func(s *simmqtt.Session, d *simmqtt.Delivery) { d.QoS = mqtt.QoS0; deliver(s, d) }
	}, sp.CarriesQoS1, sp.KeepsWills, sp.AwareComplies)
	brokerDefect("forgets-wills", "publishes no will", func(p *brokerParts) { p.PublishWill = func(*simmqtt.Message) {} }, sp.KeepsWills)
	brokerDefect("wills-not-retained", "ignores Will Retain", func(p *brokerParts) {
		passing(&p.PublishWill, func(m *simmqtt.Message) bool { m.Retain = false; return true })
	}, sp.KeepsWills)
	brokerDefect("will-after-disconnect", "publishes a will after a DISCONNECT too", func(p *brokerParts) {
		simmqtt.OnReceive(p.Parts, func(*simmqtt.Conn, *mqtt.Disconnect) bool { return false })
	}, sp.KeepsWills)
	brokerDefect("retains-nothing", "ignores RETAIN", func(p *brokerParts) { p.Retain = func(*simmqtt.Message) {} }, sp.Retains)
	brokerDefect("retained-for-ever", "does not clear a retained message", func(p *brokerParts) {
		passing(&p.Retain, func(m *simmqtt.Message) bool { return len(m.Payload) > 0 })
	}, sp.Retains)

	brokerDefect("keeps-first-birth", "does not replace a stored birth", func(p *brokerParts) {
		passing(&p.Retain, func(m *simmqtt.Message) bool {
			return !strings.HasPrefix(m.Topic, sp.Certificates) || len(p.Retained(m.Topic)) == 0
		})
	}, sp.AwareStores)
	brokerDefect("ndeath-in-local-time", "stamps an NDEATH with the time two hours east of UTC", func(p *brokerParts) {
		p.stamp = func(uint64) uint64 { return sp.Millis(p.Broker.Time().Add(2 * time.Hour)) }
	}, sp.AwareTime)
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
		brokerDefect(birth.Slug()+"-stored-elsewhere", "leaves the namespace out of the topic of a stored "+birth.String(),
			certifies(func(m *simmqtt.Message) { m.Topic = strings.Replace(m.Topic, sp.Namespace+"/", "", 1) }), sp.AwareTopic[birth])
		brokerDefect(birth.Slug()+"-not-stored", "passes each "+birth.String()+" on under $sparkplug, and does not retain it",
			certifies(func(m *simmqtt.Message) { m.Retain = false }), sp.AwareRetains[birth])
	}
}
