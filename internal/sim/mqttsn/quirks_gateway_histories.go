package mqttsn

import (
	"slices"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

// historyDefects need two features at once, or a third step.
func historyDefects(q *sim.Quirks[gatewayParts]) {
	q.Defect("sleep-drops-will", "forgets the will of a client that connects from its sleep", "MQTTSN-6.14-5", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if s.state == asleep {
				s.will = sim.Message{}
			}
			next(m)
		}, sn.CONNECT)
	})
	q.Defect("sleep-buffers-qos1-only", "buffers no QoS 2 message for a sleeping client", "MQTTSN-6.14-7 MQTTSN-6.14-11", func(p gw) {
		p.delivers(func(s *session, m *sim.Message) bool { return s.state != asleep || m.QoS < 2 })
	})
	q.Defect("sleep-drops-unanswered", "drops the message that is under way when its client goes to sleep", "MQTTSN-6.10-8", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if m.Sleep && s.out.open.Type == sn.PUBLISH {
				s.pop()
			}
			next(m)
		}, sn.DISCONNECT)
	})
	q.Defect("disconnect-drops-buffer", "drops what is buffered when a sleeping client disconnects", "MQTTSN-6-5", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if s.state == asleep && !m.Sleep {
				s.queue, s.queued = nil, 0
			}
			next(m)
		}, sn.DISCONNECT)
	})
	q.Defect("sleep-buffer-is-a-stack", "sends a waking client its messages in reverse", "MQTTSN-6-2", func(p gw) {
		p.connected(func(s *session, m sn.Message, next pass) {
			if s.state == asleep {
				slices.Reverse(s.queue)
			}
			next(m)
		}, sn.PINGREQ)
	})
}
