package mqttsn

import (
	"bytes"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/sim"
)

// What may wait for one client, or in one. A gateway drops what comes after that.
const (
	maxQueue      = 10000
	maxQueueBytes = 4 << 20
)

// Deliver implements [sim.Guest].
func (s *session) Deliver(m sim.Message) { s.g.deliver(s, m) }

// Held implements [guests.Holder].
func (s *session) Held() int { return s.queued }

func (s *session) enqueue(m sim.Message) {
	size := len(m.Topic) + len(m.Payload)
	tooLong := max(len(m.Topic), len(m.Payload)) > maxData // dropped in silence (6.10)
	if tooLong || s.state == disconnected && m.QoS == 0 || len(s.queue) >= maxQueue || s.queued+size > s.g.Room(maxQueueBytes) {
		return
	}
	m.Payload = bytes.Clone(m.Payload)
	s.queue, s.queued = append(s.queue, outgoing{Message: m}), s.queued+size
	s.pump()
}

func (s *session) pop() {
	s.queued -= len(s.queue[0].Topic) + len(s.queue[0].Payload)
	s.queue = shift(s.queue)
}

// shift drops a queue's head, and keeps the array of one that becomes empty.
func shift[T any](queue []T) []T {
	clear(queue[:1])
	if len(queue) == 1 {
		return queue[:0]
	}
	return queue[1:]
}

// pump sends the queue in order, one exchange at a time, and ends an awake client's turn when it is empty.
func (s *session) pump() {
	for (s.state == active || s.state == awake) && !s.out.waiting {
		if len(s.queue) == 0 {
			if s.state == awake {
				s.say(sn.Message{Type: sn.PINGRESP})
				s.enter(asleep)
			}
			return
		}
		head := &s.queue[0]
		address, fixed := s.fixed[head.Topic]
		if !fixed {
			address.TopicID = s.idOf(head.Topic)
		}
		switch {
		case !fixed && (address.TopicID == 0 || s.refused[address.TopicID]):
			s.pop()
		case !fixed && !s.known[address.TopicID] && !head.released:
			s.out.start(sn.Message{Type: sn.REGISTER, TopicID: address.TopicID, MsgID: s.out.nextID(), TopicName: head.Topic})
		case head.QoS == 0:
			s.say(head.next(&s.out, address))
			s.pop()
		default:
			s.out.start(head.next(&s.out, address))
		}
	}
}

// acknowledged takes the client's answer to a step of a delivery.
func (s *session) acknowledged(m sn.Message) {
	open := s.out.open
	invalid := m.Type == sn.PUBACK && m.ReturnCode == sn.InvalidTopicID
	if invalid {
		delete(s.known, m.TopicID)
	}
	switch {
	case m.Type == sn.REGACK && s.out.settle(sn.REGISTER, m.MsgID):
		if m.ReturnCode == sn.Accepted {
			put(&s.known, open.TopicID, true)
		} else {
			put(&s.refused, open.TopicID, true)
			s.unsubscribe(open.TopicName)
		}
	case m.Type == sn.PUBACK && m.ReturnCode != sn.Congestion && s.out.settle(sn.PUBLISH, m.MsgID):
		if head := &s.queue[0]; invalid && open.TopicIDType == sn.Normal && !head.bounced {
			delete(s.known, open.TopicID)
			head.id, head.bounced = 0, true
		} else {
			s.pop()
		}
	case m.Type == sn.PUBREC && open.QoS == 2 && s.out.settle(sn.PUBLISH, m.MsgID):
		s.queue[0].released = true
	case m.Type == sn.PUBCOMP && s.out.settle(sn.PUBREL, m.MsgID):
		s.pop()
	}
	s.pump()
}
