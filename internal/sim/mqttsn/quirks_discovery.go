package mqttsn

import (
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

func gatewayDiscoveryDefects(q *sim.Quirks[gatewayParts]) {
	q.Defect("gwinfo-to-searcher", "sends GWINFO to the searcher alone", "MQTTSN-5.4.3-2", func(p gw) {
		p.onSend(func(n *node, m sn.Message, _ pass) { n.port.Send(m.Encode()) }, sn.GWINFO)
	})
	q.Defect("advertises-late", "advertises half as often as it says", "MQTTSN-5.4.1-1", func(p gw) { p.advertised /= 2 })
	q.Defect("advertises-early", "advertises twice as often as it says", "MQTTSN-5.4.1-1", func(p gw) { p.period /= 2 })
	q.Defect("advertises-another-id", "has one GwId in ADVERTISE and another in GWINFO", "MQTTSN-5.3.6-1", func(p gw) {
		p.writes(func(m *sn.Message) { m.GwID++ }, sn.ADVERTISE)
	})
	q.Variant("misses-an-advertise", "has its second ADVERTISE lost on the way", func(p gw) {
		var count int
		p.withholds(func(sn.Message) bool { count++; return count == 2 }, sn.ADVERTISE)
	})
	q.Variant("never-advertises", "sends no ADVERTISE", func(p gw) { p.withholds(always, sn.ADVERTISE) })
}

func clientDiscoveryDefects(q *sim.Quirks[clientParts]) {
	q.Defect("searches-at-once", "sends SEARCHGW and GWINFO with no delay", "MQTTSN-6.1-6 MQTTSN-6.1-8", func(p cl) {
		p.delay = func() time.Duration { return 0 }
	})
	q.Defect("deaf-to-searches", "takes no notice of another client's SEARCHGW", "MQTTSN-6.1-5 MQTTSN-6.1-6", func(p cl) { p.ignores(always, sn.SEARCHGW) })
	q.Defect("never-cancels-gwinfo", "sends its GWINFO although the gateway has answered", "MQTTSN-6.1-8", func(p cl) {
		p.onReceive(func(c *device, m sn.Message, next pass) {
			if c.known == nil {
				next(m)
			}
		}, sn.GWINFO)
	})
	q.Defect("gwinfo-without-address", "leaves the gateway's address out of GWINFO", "MQTTSN-5.4.3-3", func(p cl) {
		p.writes(func(m *sn.Message) { m.Data = nil }, sn.GWINFO)
	})
	q.Defect("gwinfo-with-other-id", "gives a GwId in GWINFO that no gateway has", "MQTTSN-6.1-5", func(p cl) {
		p.writes(func(m *sn.Message) { m.GwID += 7 }, sn.GWINFO)
	})
	q.Defect("gwinfo-to-searcher", "sends GWINFO to the searcher alone", "MQTTSN-5.4.3-2", func(p cl) {
		p.onSend(func(c *device, m sn.Message, _ pass) { c.open().Send(m.Encode()) }, sn.GWINFO)
	})
}
