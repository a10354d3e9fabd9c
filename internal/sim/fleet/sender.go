package fleet

import (
	"errors"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// sender is one device's sending of one kind of message.
type sender struct {
	*kind
	device  *device
	streams []*stream
	done    func(error)
	timer   *netem.Timer

	// Its streams take turns, spread evenly over the period that begins at begin.
	phase float64
	begin time.Duration
	turn  int

	// Flat out, ahead is the number of deliveries that are on their way, but for those that were given up as lost.
	ahead, givenUp int
	unflushed      int
	moved, pumping bool
}

// stream is one sender's messages on one topic, which are to arrive in order.
type stream struct {
	sender  *sender
	id, seq uint32
	topic   string
	tag     int
	to      *device
	pairs   []pair // by their ears
}

// What a device may have waiting. Beyond that its messages fail, as with a full buffer.
const (
	maxPending = 20_000
	maxBacklog = 8 << 20
)

var errBehind = errors.New("the device's buffer is full")

func (k *kind) render(b []byte, v *values) []byte {
	const spaces = "                                                                "
	for b = k.payload.append(b, v); len(b) < k.Size; {
		b = append(b, spaces[:min(len(spaces), k.Size-len(b))]...)
	}
	return b
}

// publish sends the stream's next message, which was due at that time.
func (st *stream) publish(given *values, due time.Duration) {
	s := st.sender
	d, f, t := s.device, s.device.fleet, s.traffic
	if s.Count > 0 && int(st.seq) >= s.Count {
		return
	}
	v := &f.values
	*v = *given
	v.device, v.tag, v.to, v.stamp = d, st.tag, st.to, stamp{st.id, st.seq, due}
	// The buffer is lent out, as sending may lead to more sending.
	buffer := s.render(f.buffer[:0], v)
	f.buffer = nil
	m := sim.Message{Topic: st.topic, Payload: buffer, QoS: s.QoS, Retain: s.Retain}
	if s.wrap != nil {
		m.Payload = s.wrap(buffer)
	}
	t.Sent++
	*cell(&t.SentBy, f.step(due))++
	done := st.expect(due)
	st.seq++

	d.pending++
	f.outstanding++
	if d.switchOn(); d.pending > maxPending || d.conn != nil && d.conn.Backlog() > maxBacklog {
		done(errBehind)
	} else {
		d.peer.Publish(m, done)
	}
	f.buffer = buffer
	d.stayAwake()
}

// expect notes whom the next message is due to, and returns what takes its acknowledgement.
func (st *stream) expect(due time.Duration) func(error) {
	s := st.sender
	f := s.device.fleet
	if s.UntilAck {
		s.traffic.Expected++
		*s.undelivered(due)++
		return func(err error) {
			if err == nil && f.phase != leaving {
				s.traffic.Received++
				*cell(&s.traffic.ReceivedBy, f.step(f.loop.Turn()))++
				s.delivered(due, f.loop.Turn())
			}
			s.finished(err)
		}
	}
	for i := 0; !s.Unstamped && i < len(st.pairs); i++ {
		p := &st.pairs[i]
		if !p.open && p.ear.open {
			p.open, p.first, p.next = true, st.seq, st.seq
		}
		if p.open {
			s.traffic.Expected++
			*s.undelivered(due)++
			f.outstanding++
			s.ahead++
		}
	}
	if s.done == nil {
		s.done = s.finished
	}
	return s.done
}

// finished takes the end of the device's own work on a message.
func (s *sender) finished(err error) {
	f := s.device.fleet
	if f.phase == leaving {
		return
	}
	s.device.pending--
	if f.outstanding--; f.phase == draining {
		f.progress = f.loop.Now()
	}
	if err == nil {
		s.pump()
	} else if s.traffic.Failed++; s.traffic.failure == nil {
		s.traffic.failure = err
	}
}

// arrive counts a message at a subscriber. It returns nil if the stream is not for that one.
func (st *stream) arrive(d *device, m *sim.Message, at stamp, now time.Duration) *Traffic {
	s := st.sender
	f, t := d.fleet, s.traffic
	var p *pair
	for _, e := range d.ears {
		// With several ears, the message goes to one that still lacks it.
		i, found := slices.BinarySearchFunc(st.pairs, e.index, func(p pair, index int) int { return p.ear.index - index })
		if found && (p == nil || at.seq < p.next && at.seq >= st.pairs[i].next) {
			p = &st.pairs[i]
		}
	}
	if p == nil || at.seq >= st.seq {
		return nil
	}
	// Such a protocol may repeat a value on another topic, as Sparkplug does in a birth.
	if from := s.device; from.traits.Outside != nil && d.traits != from.traits && m.Topic != from.traits.Outside(from.env(), st.topic) {
		return nil
	}
	before := p.next
	switch p.take(at.seq, f.mostGaps()) {
	case undue:
	case forgotten:
		t.forgotten++
	case duplicate:
		if !m.Retain { // each new subscription is given the retained message
			t.Duplicated++
		}
	case reordered:
		t.Reordered++
		fallthrough
	case inOrder:
		if len(d.filters) == 1 && d.Protocol.Reference == s.device.Protocol.Reference && m.QoS < min(s.QoS, d.filters[0].QoS) {
			t.downgraded++
		}
		f.outstanding--
		s.delivered(at.due, now)
		s.advance(int(p.next - before))
	}
	return t
}

// undelivered is the count for the step in which a message was sent, by the time that its stamp can hold.
func (s *sender) undelivered(due time.Duration) *int64 {
	return cell(&s.traffic.LostBy, s.device.fleet.step(due.Truncate(time.Microsecond)))
}

func (s *sender) delivered(due, now time.Duration) {
	f, t := s.device.fleet, s.traffic
	latency := now.Microseconds() - due.Microseconds()
	worst := cell(&t.WorstBy, f.step(now))
	*worst = max(*worst, latency)
	t.Delivered++
	*s.undelivered(due)--
	t.Latency.add(latency)
	t.Span, f.progress = now-f.start, now
}

// start begins the sender's schedule, as from a time.
func (s *sender) start(from time.Duration) {
	loop := s.device.fleet.loop
	switch {
	case s.Every > 0:
		s.begin = from + time.Duration(s.phase*float64(s.Every/time.Duration(s.topics)))
		s.timer = loop.After(s.due()-loop.Now(), s.tick)
	case s.Window > 0:
		s.timer = loop.After(0, s.unblock)
	}
}

func (s *sender) due() time.Duration {
	return s.begin + s.Every/time.Duration(s.topics)*time.Duration(s.streams[s.turn].tag)
}

// In real time, sockets get their turn after a batch, and between timers.
const (
	batch  = 1000
	breath = 100 * time.Microsecond
)

// tick sends all that is due. The schedule never slips, so a delay of ours or the server's shows in the latency.
func (s *sender) tick() {
	f := s.device.fleet
	now := f.loop.Now()
	for n := 0; f.phase != leaving; n++ {
		due, st := s.due(), s.streams[s.turn]
		if due >= f.end || s.Count > 0 && int(st.seq) >= s.Count {
			return
		}
		if due > now || n == batch {
			if wait := due - now; f.loop.Virtual() {
				s.timer.Reset(wait)
			} else {
				s.timer.Reset(max(due-f.loop.Now(), breath))
			}
			return
		}
		f.result.Lateness, f.progress = max(f.result.Lateness, now-due), now
		st.publish(&values{}, due)
		if s.turn++; s.turn == len(s.streams) {
			s.turn, s.begin = 0, s.begin+s.Every
		}
	}
}

// smallestPart is the fewest messages that are worth a write of their own.
const smallestPart = 128

// pump keeps a flat-out sender's window full.
func (s *sender) pump() {
	f := s.device.fleet
	if s.Window == 0 || s.pumping || f.phase != running {
		return
	}
	s.pumping = true
	for n := 0; n < s.Window && s.device.pending < s.Window && s.ahead < s.Window*max(len(s.streams[0].pairs), 1); n++ {
		now := f.loop.Turn()
		if now >= f.end && s.streams[0].seq > 0 {
			break
		}
		s.streams[s.turn].publish(&values{}, now)
		if s.turn++; s.turn == len(s.streams) {
			s.turn = 0
		}
		// The server starts on one part of the window while we work on the next.
		if s.unflushed++; s.unflushed >= max(s.Window/4, smallestPart) {
			s.unflushed = 0
			f.loop.Flush()
		}
	}
	s.pumping = false
}

// advance takes so many messages out of the window: one that has come, and those that it shows to be missing.
func (s *sender) advance(n int) {
	old := min(n, s.givenUp)
	s.ahead, s.givenUp, s.moved = s.ahead-(n-old), s.givenUp-old, true
	s.pump()
}

// unblock opens the window again if all that was in it seems lost.
func (s *sender) unblock() {
	d := s.device
	if !s.moved {
		s.ahead, s.givenUp = 0, s.givenUp+s.ahead
	}
	s.moved = false
	if s.pump(); d.fleet.phase == running {
		s.timer.Reset(time.Second + 4*(d.link.Up.Delay+d.link.Down.Delay))
	}
}
