package mqttsn

import (
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

// volumeDefects take many messages or topics to show.
func volumeDefects(q *sim.Quirks[gatewayParts]) {
	q.DefectUnderLoad("drops-one-in-300", "loses every 300th delivery", "MQTTSN-6.6-1 MQTTSN-6.14-6", func(p gw) {
		var n int
		p.delivers(func(*session, *sim.Message) bool {
			n++
			return n%300 != 0
		})
	})
	q.DefectUnderLoad("msgid-wraps-to-zero", "counts its MsgIds on through 0", "MQTTSN-5.4.12-2", func(p gw) {
		var sent uint16
		p.writes(func(m *sn.Message) {
			sent++
			if sent == 0 {
				m.MsgID = 0
			}
		}, sn.PUBLISH)
	})
	q.DefectUnderLoad("topic-ids-of-one-byte", "writes only the low byte of the topic id in a PUBLISH", "MQTTSN-6.10-1", func(p gw) {
		p.writes(func(m *sn.Message) { m.TopicID &= 0xff }, sn.PUBLISH)
	})
}
