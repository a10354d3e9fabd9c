package stomp

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// message is what a SEND carried.
type message struct {
	id, destination string
	headers         []stomp.Header // the application's own
	body            []byte
	size            int
	admitted        bool // it was counted against the limits within a transaction
}

// weight is about how much memory a frame takes.
func weight(headers []stomp.Header, body []byte) int {
	n := 256 + len(body)
	for _, h := range headers {
		n += 32 + len(h.Name) + len(h.Value)
	}
	return n
}

func (b *broker) newMessage(send stomp.Frame) *message {
	return &message{
		id: b.nextID(), destination: send.Get(stomp.HeaderDestination), body: bytes.Clone(send.Body),
		size: weight(send.Headers, send.Body), admitted: send.Has(stomp.HeaderTransaction),
		headers: send.Without(stomp.HeaderDestination, stomp.HeaderContentLength, stomp.HeaderReceipt, stomp.HeaderTransaction,
			stomp.HeaderMessageID, stomp.HeaderSubscription, stomp.HeaderAck).Headers,
	}
}

// router knows what a destination means.
type router interface {
	join(*session, sim.Login) error
	publish(*session, *message) error
	// subscribe gives a subscription its queue.
	subscribe(*subscription) error
	unsubscribe(*subscription)
}

// destinations is the router of a broker that stands alone.
type destinations struct {
	queues map[string]*queue
	topics map[string][]*subscription
}

const topicPrefix = "/topic/"

func (*destinations) join(c *session, login sim.Login) error {
	if !c.broker.env.Admits(login) {
		return sim.ErrDenied
	}
	return nil
}

func (d *destinations) publish(c *session, m *message) error {
	if strings.HasPrefix(m.destination, topicPrefix) {
		for _, s := range d.topics[m.destination] {
			s.queue.offer(m) // a subscriber that has fallen too far behind misses it
		}
		return nil
	}
	q := d.queue(c.broker, m.destination)
	defer d.tidy(m.destination)
	if !q.offer(m) {
		return errFull
	}
	return nil
}

func (d *destinations) subscribe(s *subscription) error {
	if strings.HasPrefix(s.destination, topicPrefix) {
		s.queue, d.topics[s.destination] = &queue{broker: s.session.broker}, append(d.topics[s.destination], s)
	} else {
		s.queue = d.queue(s.session.broker, s.destination)
	}
	return nil
}

func (d *destinations) unsubscribe(s *subscription) {
	name := s.destination
	if !strings.HasPrefix(name, topicPrefix) {
		d.tidy(name)
		return
	}
	s.queue.purge()
	// A copy, as a publication may be walking the list.
	if d.topics[name] = slices.DeleteFunc(slices.Clone(d.topics[name]), func(t *subscription) bool { return t == s }); len(d.topics[name]) == 0 {
		delete(d.topics, name)
	}
}

func (d *destinations) queue(b *broker, name string) *queue {
	if d.queues[name] == nil {
		d.queues[name] = &queue{broker: b}
	}
	return d.queues[name]
}

// tidy forgets a queue that holds nothing and that nobody listens to.
func (d *destinations) tidy(name string) {
	if q := d.queues[name]; q != nil && q.size == 0 && len(q.consumers) == 0 {
		delete(d.queues, name)
	}
}

// queue deals messages to its consumers in turn.
type queue struct {
	broker    *broker
	ready     []*message
	returned  []*message // to go out before the ready ones, last first
	size      int        // of all that is not yet consumed
	consumers []*subscription
	turn      int
	retry     *netem.Timer
}

// offer adds a message unless there is no room.
func (q *queue) offer(m *message) bool {
	if !m.admitted && q.size+m.size > q.room() || q.broker.stored+m.size > maxStored {
		return false
	}
	q.ready = append(q.ready, m)
	q.count(m.size)
	q.dispatch()
	return true
}

// room is how much the queue may hold. With no consumer, it only stores.
func (q *queue) room() int {
	if len(q.consumers) == 0 && q.broker.env.Memory.Spent() {
		return 0
	}
	return q.broker.env.Room(maxQueued)
}

func (q *queue) count(size int) {
	q.size += size
	q.broker.stored += size
}

func (q *queue) putBack(m *message) { q.returned = append(q.returned, m) }

func (q *queue) purge() {
	q.count(-q.size)
	q.ready, q.returned = nil, nil
}

// maxBacklog is how many unsent bytes make a connection wait for its next message.
const maxBacklog = 1 << 20

func (q *queue) dispatch() {
	congested := false
	for passed := 0; passed < len(q.consumers) && len(q.ready)+len(q.returned) > 0; {
		q.turn = (q.turn + 1) % len(q.consumers)
		switch s := q.consumers[q.turn]; {
		case s.session.ended || len(s.unacked) >= q.broker.prefetch:
			passed++
		case s.session.port.Backlog() > maxBacklog:
			passed, congested = passed+1, true
		default:
			passed = 0
			s.deliver(q.take())
		}
	}
	if congested && !q.retry.Pending() {
		q.retry = q.broker.env.After(5*time.Millisecond, q.dispatch)
	}
}

func (q *queue) take() (m *message) {
	if last := len(q.returned) - 1; last >= 0 {
		m, q.returned[last], q.returned = q.returned[last], nil, q.returned[:last]
	} else {
		m, q.ready[0], q.ready = q.ready[0], nil, q.ready[1:]
	}
	return m
}

type subscription struct {
	session     *session
	id          string
	named       bool // in 1.0 it need not have an id
	destination string
	mode        string
	queue       *queue
	unacked     []delivery
}

// delivery is a message that awaits its ACK, and what the client calls it there.
type delivery struct {
	message *message
	handle  string
}

func (s *subscription) deliver(m *message) {
	c := s.session
	headers := append(make([]stomp.Header, 0, 5+len(m.headers)),
		stomp.Header{Name: stomp.HeaderDestination, Value: m.destination},
		stomp.Header{Name: stomp.HeaderMessageID, Value: m.id},
		stomp.Header{Name: stomp.HeaderContentLength, Value: strconv.Itoa(len(m.body))})
	if s.named {
		headers = append(headers, stomp.Header{Name: stomp.HeaderSubscription, Value: s.id})
	}
	switch {
	case s.mode == stomp.AckAuto:
		s.queue.count(-m.size)
	case c.version == stomp.V12:
		handle := c.broker.nextID()
		s.unacked, headers = append(s.unacked, delivery{m, handle}), append(headers, stomp.Header{Name: stomp.HeaderAck, Value: handle})
	default:
		s.unacked = append(s.unacked, delivery{m, m.id})
	}
	for _, h := range m.headers {
		if c.carries(h) {
			headers = append(headers, h)
		}
	}
	c.broker.emit(c, stomp.Frame{Command: stomp.Message, Headers: headers, Body: m.body})
}

// settle carries out an ACK or NACK of the ith unacknowledged message. A refused message goes out again.
func (s *subscription) settle(command stomp.Command, i int) {
	b := s.session.broker
	from, to := b.covered(command, s, i)
	for _, d := range slices.Backward(s.unacked[from:to]) {
		if command == stomp.Nack {
			b.unconsumed(s.queue, d.message)
		} else {
			s.queue.count(-d.message.size)
		}
	}
	s.unacked = slices.Delete(s.unacked, from, to)
	s.queue.dispatch()
}
