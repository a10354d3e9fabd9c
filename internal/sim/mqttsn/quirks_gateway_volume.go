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
	q.DefectUnderLoad("silent-when-table-full", "ignores a REGISTER or SUBSCRIBE once a client has 100 topics", "MQTTSN-6.6-1", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if len(s.topics.names) < 100 {
				next(m)
			}
		}, sn.REGISTER, sn.SUBSCRIBE)
	})
	q.DefectUnderLoad("forgets-late-subscriptions", "grants a client's subscriptions past the 100th, and does not serve them", "MQTTSN-6.6-1", func(p gw) {
		inner, counts := p.subscribe, map[*session]int{}
		p.subscribe = func(s *session, filter string, qos uint8) error {
			counts[s]++
			if counts[s] > 100 {
				return nil
			}
			return inner(s, filter, qos)
		}
	})
	q.DefectUnderLoad("stalls-in-backlog", "falls silent after 100 messages for a client that is awake", "MQTTSN-6.14-6", func(p gw) {
		var n int
		p.onSend(func(to *node, m sn.Message, next pass) {
			if to.session != nil && to.session.state == awake {
				n++
			}
			if n <= 100 {
				next(m)
			}
		}, sn.PUBLISH)
	})
}
