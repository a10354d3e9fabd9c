package amqp10

import (
	"cmp"
	"slices"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

const (
	levels = 10
	// What one queue and all queues may hold, in bytes. Each message counts for some more than its length.
	maxQueued, maxStored, messageOverhead = 32 << 20, 256 << 20, 256
)

// message is a message at a node. Only its header and annotations are ever decoded again.
type message struct {
	serial      uint64
	size        int
	header      wire.Header
	expires     time.Duration // 0 for never
	annotations []byte
	bare        []byte      // and the footer
	atMostOnce  bool        // it came through the gateway at QoS 0
	barred      []*terminus // by the outcome modified
}

func (b *broker) newMessage(decoded *wire.Message, payload []byte) *message {
	m := &message{size: len(payload) + messageOverhead, header: wire.Header{FirstAcquirer: true}}
	if decoded.Header != nil {
		m.header = *decoded.Header
	}
	if ttl := m.header.TTL; ttl.Set {
		m.expires = b.env.Now() + max(b.lifetime(time.Duration(ttl.Value)*time.Millisecond), 1)
	}
	sections, _ := wire.Sections(payload)
	for _, s := range sections {
		if s.Descriptor >= wire.DescProperties {
			break
		}
		payload = payload[len(s.Bytes):]
		if s.Descriptor == wire.DescMessageAnnotations {
			m.annotations = s.Bytes
		}
	}
	m.bare = payload
	return m
}

func (m *message) encode(now time.Duration) []byte {
	h := m.header
	if m.expires > 0 {
		h.TTL.Value = uint32(min((m.expires - now).Milliseconds(), int64(h.TTL.Value)))
	}
	return slices.Concat(wire.Encode(&h), m.annotations, m.bare)
}

// annotate merges the annotations of a modified outcome into the message's (3.4.5).
func (m *message) annotate(changes wire.Map) {
	section, _, _ := wire.DecodeValue(m.annotations)
	described, _ := section.(wire.Described)
	merged, _ := described.Value.(wire.Map)
	changed := map[wire.Value]bool{}
	for _, p := range changes {
		changed[p.Key] = true
	}
	merged = append(slices.DeleteFunc(merged, func(p wire.Pair) bool { return changed[p.Key] }), changes...)
	// Annotations that grow without end would escape the queue's limit.
	if encoded := wire.AppendValue(nil, wire.Described{Descriptor: wire.Ulong(wire.DescMessageAnnotations), Value: merged}); len(encoded) <= 4*m.size {
		m.annotations = encoded
	}
}

// queue is a distribution node (3.3). It exists while it has a terminus or a message.
type queue struct {
	b       *broker
	address string
	lanes   [levels][]*message // the available messages, oldest first
	size    int                // with those that are acquired
	users   int
	sources []*terminus
	turn    int
	waking  bool
	dynamic bool // it goes with its last terminus, whatever it holds
}

func (b *broker) queue(address string) *queue {
	if b.queues[address] == nil {
		b.queues[address] = &queue{b: b, address: address}
	}
	return b.queues[address]
}

func (q *queue) account(bytes int) {
	q.size += bytes
	q.b.stored += bytes
	if q.size == 0 && q.users == 0 && q.b.queues[q.address] == q {
		delete(q.b.queues, q.address)
	}
}

func (q *queue) fits(bytes int) bool {
	if len(q.sources) == 0 && q.b.env.Memory.Spent() { // it would only be stored
		return false
	}
	return q.size+bytes <= q.b.env.Room(maxQueued) && q.b.stored+bytes <= maxStored
}

func (q *queue) put(m *message) wire.State {
	if !q.fits(m.size) {
		return &wire.Rejected{Error: fault(wire.ResourceLimitExceeded, "the queue is full")}
	}
	if q.b.keeps(m) {
		q.b.serial++
		m.serial = q.b.serial
		q.account(m.size)
		if lag := q.b.lag(m); lag > 0 {
			q.b.env.After(lag, func() { q.offer(m) })
		} else {
			q.offer(m)
		}
	}
	return &wire.Accepted{}
}

func (q *queue) lane(m *message) *[]*message {
	return &q.lanes[q.b.level(m.header.Priority.Or(wire.DefaultPriority))]
}

func position(lane []*message, serial uint64) int {
	i, _ := slices.BinarySearchFunc(lane, serial, func(m *message, serial uint64) int { return cmp.Compare(m.serial, serial) })
	return i
}

// offer makes a message available. It goes out on the loop's next turn, so that no link is entered twice.
func (q *queue) offer(m *message) {
	lane := q.lane(m)
	*lane = slices.Insert(*lane, position(*lane, m.serial), m)
	if !q.waking && len(q.sources) > 0 {
		q.waking = true
		q.b.env.After(0, q.wake)
	}
}

// wake gives the links a message each, in turn, until none takes any.
func (q *queue) wake() {
	q.waking = false
	for idle := 0; idle < len(q.sources); idle++ {
		q.turn = (q.turn + 1) % len(q.sources)
		if l := q.sources[q.turn].link; l != nil && l.step() {
			idle = -1
		}
	}
}

// peek returns the message that a source would send next, and discards those that have expired.
func (q *queue) peek(t *terminus) (next *message) {
	for level := levels - 1; level >= 0; level-- {
		lane := &q.lanes[level]
		for i := position(*lane, t.cursor+1); i < len(*lane); {
			switch m := (*lane)[i]; {
			case m.expires > 0 && m.expires <= q.b.env.Now():
				q.remove(m)
				q.account(-m.size)
			case slices.Contains(m.barred, t):
				i++
			case !t.copies:
				return m
			default: // a copying link goes by age, so that one number says what it has sent
				i = len(*lane)
				if next == nil || m.serial < next.serial {
					next = m
				}
			}
		}
	}
	return next
}

func (q *queue) remove(m *message) {
	lane := q.lane(m)
	if i := position(*lane, m.serial); i > 0 {
		*lane = slices.Delete(*lane, i, i+1)
	} else {
		(*lane)[0], *lane = nil, (*lane)[1:]
	}
}

func (q *queue) acquire(m *message) {
	q.remove(m)
	m.header.FirstAcquirer = false
}

// retire applies the outcome of an acquired message (3.4).
func (q *queue) retire(m *message, from *terminus, outcome wire.State) {
	switch outcome := outcome.(type) {
	case *wire.Released:
	case *wire.Modified:
		if outcome.DeliveryFailed {
			m.header.DeliveryCount++
		}
		if outcome.UndeliverableHere {
			m.barred = append(slices.DeleteFunc(m.barred, func(t *terminus) bool { return t.destroyed }), from)
		}
		if len(outcome.MessageAnnotations) > 0 {
			m.annotate(outcome.MessageAnnotations)
		}
	default:
		q.account(-m.size)
		return
	}
	q.offer(m)
}

// keep discards the available messages that do not match.
func (q *queue) keep(match func(*message) bool) {
	for level := range q.lanes {
		q.lanes[level] = slices.DeleteFunc(q.lanes[level], func(m *message) bool {
			if match(m) {
				return false
			}
			q.account(-m.size)
			return true
		})
	}
}
